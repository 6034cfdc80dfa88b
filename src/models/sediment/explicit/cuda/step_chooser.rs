//! Chooses the automatic time step on the GPU. The largest rate of all ranks stays there, and a kernel of one
//! thread chooses each step from it, so the host waits only after a batch.

use std::rc::Rc;

use super::layout::{Instants, Setup, Task};
use super::march::March;
use crate::clock::SAFETY;
use crate::explicit::kernels::Findings;
use crate::explicit::schedule::Instant;
use crate::fields::{Array, Fields};
use crate::gpu_lattice::GpuLattice;
use crate::params::{MAX_INFLUXES, Params, STRETCH};
use crate::progress::{Progress, Sum};
use crate::stepper::{Ground, Parts};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::cuda::{Cuda, DeviceBuffer, Kernel, Launch, Pointer};
use halite_device::mirror;
use halite_grid::{X, Y};

mirror! {
    /// What is fixed for a batch of steps.
    struct Batch as Batch {
        last_step: u64,
        last_time: f64,
        stop: f64,
        max_dt: f64,
        safety: f64,
        stretch: f64,
        compaction: [f64; 2],
        spacing: [f64; 2],
        source_volumes: [f64; 2],
        open_lengths: [f64; MAX_INFLUXES],
    }

    #[derive(bytemuck::Pod, bytemuck::Zeroable)]
    struct ProgressLayout as Progress {
        step: u64,
        time: f64,
        supplied: [[f64; 2]; 2],
    }
}

type ChooseStep =
    Kernel<(Pointer<ProgressLayout>, Pointer<Instants>, Pointer<Findings>, Pointer<f64>, Batch)>;

pub struct StepChooser {
    choose: ChooseStep,
    update: March<Pointer<Instants>>,
    /// For the classic scheme, whose update does not find the rate of the state that it leaves.
    rate: Option<March<Pointer<Instants>>>,
    curves: DeviceBuffer<f64>,
    progress: DeviceBuffer<ProgressLayout>,
    now: DeviceBuffer<Instants>,
}

/// The source of `forcing.cuh`, and the rows of the curves that it reads.
fn forcing_source(params: &Params) -> (String, Vec<f64>) {
    let mut source = "#include \"elementary.cuh\"\n".to_owned();
    let mut curves = Vec::new();
    source += "__device__ double forcing(int n, double t, const double* curves) {\n";
    for (n, function) in (usize::from(params.sea_level.is_none())..).zip(params.time_functions()) {
        source += &format!("if (n == {n}) {{ {} }}\n", function.to_cuda(&mut curves));
    }
    (source + "return 0;\n}\n", curves)
}

impl StepChooser {
    pub fn load(setup: &Rc<Setup>, parts: Parts<'_>) -> Result<Self> {
        let GpuLattice { cuda, params, .. } = &setup.lattice;
        let (forcing, curves) = forcing_source(params);
        let program = setup
            .program("sediment/step_chooser.cu", Task::default())
            .define("MAX_INFLUXES", MAX_INFLUXES as i64)
            .with_generated("sediment/forcing.cuh", forcing);
        let march = |steps, finds_rate| March::load(setup, parts, Task { steps, finds_rate });
        Ok(Self {
            choose: Kernel::load(cuda, program, "choose_step")?,
            update: march(1, !params.is_classic())?,
            rate: params.is_classic().then(|| march(0, true)).transpose()?,
            curves: DeviceBuffer::holding(cuda, &curves)?,
            progress: DeviceBuffer::zeros(cuda, 1)?,
            now: DeviceBuffer::zeros(cuda, 1)?,
        })
    }

    /// Takes steps toward `end`, and waits for them. It stops before any that lands on a stop or fails.
    pub fn take_batch(&self, now: &Instant, end: Moment, ground: &mut Ground<Cuda>) -> Result<()> {
        let setup = &self.update.setup;
        let Ground { params, histories, reach, halos, largest_rate, fields, progress, .. } = ground;
        let Progress { clock, supplied, .. } = progress;
        let mut share_rate = || largest_rate.max(&mut *setup.findings.borrow_mut(), 0);
        share_rate()?;
        // The host takes the steps that a history may shorten.
        let (horizon, longest) = histories.horizon(clock.time);
        let batch = Batch {
            last_step: end.step,
            last_time: end.time,
            stop: params.pace.layer_end(clock.layer).min(horizon),
            max_dt: params.pace.max_dt.min(longest),
            safety: SAFETY,
            stretch: STRETCH,
            compaction: params.compaction,
            spacing: [X, Y].map(|axis| params.grid.spacing[axis]),
            source_volumes: reach.source_volumes,
            open_lengths: reach.open_lengths,
        };
        // The number of steps is a guess. Those that are queued beyond the last one do nothing.
        let (dt, _) = clock.tick(&params.pace, f64::from_bits(setup.findings()?.largest_rate), histories);
        let queued = (((batch.stop.min(end.time) - clock.time) / dt) as u64).min(end.step - clock.step);
        let progress = ProgressLayout {
            step: clock.step,
            time: clock.time,
            supplied: supplied.map(|Sum(sum, lost)| [sum, lost]),
        };
        self.progress.upload(0, &[progress])?;
        self.now.upload(0, &[Instants::new(params, &[*now])])?;

        let (now, findings) = (self.now.pointer(), setup.findings.borrow().pointer().cast());
        let arguments = (self.progress.pointer(), now, findings, self.curves.pointer(), batch);
        let mut sweep = |march: &March<_>, fields: &mut Fields<Cuda>| {
            // SAFETY: `choose_step` leaves the layer of `now` as `Instants::new` checked it.
            halos.overlap(
                fields,
                |fields| &mut fields[Array::State],
                |fields, part| unsafe { march.launch(&part, fields, now) },
            )
        };
        for _ in 0..queued {
            // SAFETY: one thread reads the curves that its source was printed with, and writes only the
            // values behind the other pointers.
            unsafe { self.choose.launch(setup.lattice.cuda.stream(), Launch::over(1, 1), arguments) }?;
            sweep(&self.update, fields)?;
            fields.swap(Array::State, Array::Next);
            self.rate.iter().try_for_each(|rate| sweep(rate, fields))?;
            share_rate()?;
        }
        let [reached] = self.progress.first()?;
        // Steps that did nothing have swapped the fields too.
        if (queued - (reached.step - clock.step)) % 2 == 1 {
            fields.swap(Array::State, Array::Next);
        }
        (clock.step, clock.time, *supplied) =
            (reached.step, reached.time, reached.supplied.map(|[sum, lost]| Sum(sum, lost)));
        Ok(())
    }
}

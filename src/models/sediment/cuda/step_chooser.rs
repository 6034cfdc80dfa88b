//! Chooses the automatic time step on the GPU. A rank that is alone needs no maximum over ranks, so a
//! kernel of one thread can choose each step, and the host waits only after a batch.

use std::rc::Rc;

use super::layout::{Instants, Setup, Task};
use super::march::March;
use crate::clock::{SAFETY, STRETCH};
use crate::kernels::{Fields, Findings, Parts};
use crate::params::{MAX_RIVERS, Params};
use crate::schedule::{Progress, Schedule};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::cuda::{Cuda, DeviceBuffer, Kernel, Launch, Pointer};
use halite_device::{Real, mirror};
use halite_exchange::Part;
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
        open_lengths: [f64; MAX_RIVERS],
    }

    #[derive(bytemuck::Pod, bytemuck::Zeroable)]
    struct ProgressLayout as Progress {
        step: u64,
        time: f64,
        supplied: [[f64; 2]; 2],
    }
}

type ChooseStep<T> =
    Kernel<(Pointer<ProgressLayout>, Pointer<Instants<T>>, Pointer<Findings>, Pointer<f64>, Batch)>;

pub struct StepChooser<T> {
    choose: ChooseStep<T>,
    update: March<T, Pointer<Instants<T>>>,
    /// For the classic scheme, whose update does not find the rate of the state that it leaves.
    rate: Option<March<T, Pointer<Instants<T>>>>,
    curves: DeviceBuffer<f64>,
    progress: DeviceBuffer<ProgressLayout>,
    now: DeviceBuffer<Instants<T>>,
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

impl<T: Real> StepChooser<T> {
    pub fn load(setup: &Rc<Setup>, parts: Parts<'_>) -> Result<Self> {
        let (Setup { cuda, params, .. }, (forcing, curves)) = (&**setup, forcing_source(&setup.params));
        let program = setup
            .program::<T>("sediment/step_chooser.cu", Task::default())
            .define("MAX_RIVERS", MAX_RIVERS as i64)
            .with_generated("sediment/forcing.cuh", forcing);
        let march = |steps, finds_rate| March::load(setup, parts, Task { steps, finds_rate });
        Ok(Self {
            choose: Kernel::load(cuda, program, "choose_step")?,
            update: march(1, !params.classic)?,
            rate: params.classic.then(|| march(0, true)).transpose()?,
            curves: DeviceBuffer::holding(cuda, &curves)?,
            progress: DeviceBuffer::zeros(cuda, 1)?,
            now: DeviceBuffer::zeros(cuda, 1)?,
        })
    }

    /// Takes steps toward `end`, and waits for them. It stops before any that lands on a stop or fails.
    pub fn take_batch(&self, run: &mut Schedule, end: Moment, fields: &mut Fields<Cuda, T>) -> Result<()> {
        let setup = &self.update.setup;
        let (params, Progress { clock, supplied, .. }) = (&setup.params, &mut run.progress);
        let batch = Batch {
            last_step: end.step,
            last_time: end.time,
            stop: params.pace.layer_end(clock.layer),
            max_dt: params.pace.max_dt,
            safety: SAFETY,
            stretch: STRETCH,
            compaction: params.compaction,
            spacing: [X, Y].map(|axis| params.grid.spacing[axis]),
            source_volumes: run.source_volumes,
            open_lengths: run.open_lengths,
        };
        // The number of steps is a guess. Those that are queued beyond the last one do nothing.
        let (dt, _) = clock.tick(&params.pace, f64::from_bits(setup.findings()?.largest_rate));
        let queued = (((batch.stop.min(end.time) - clock.time) / dt) as u64).min(end.step - clock.step);
        let progress = ProgressLayout { step: clock.step, time: clock.time, supplied: *supplied };
        self.progress.upload(0, &[progress])?;
        self.now.upload(0, &[Instants::new(params, &[run.now])])?;

        // A rank that is alone has no interior.
        let part = Part { is_border: true, queue: setup.cuda.stream(), progress: &mut || () };
        let (now, findings) = (self.now.pointer(), setup.findings.borrow().pointer().cast());
        let arguments = (self.progress.pointer(), now, findings, self.curves.pointer(), batch);
        for _ in 0..queued {
            // SAFETY: one thread reads the curves that its source was printed with, and writes only the
            // values behind the other pointers. It leaves the layer of `now` as `Instants::new` checked it.
            unsafe {
                self.choose.launch(part.queue, Launch::over(1, 1), arguments)?;
                self.update.launch(&part, fields, now)?;
                fields.swap();
                self.rate.as_ref().map_or(Ok(()), |rate| rate.launch(&part, fields, now))?;
            }
        }
        let [reached] = self.progress.first()?;
        // Steps that did nothing have swapped the fields too.
        if (queued - (reached.step - clock.step)) % 2 == 1 {
            fields.swap();
        }
        (clock.step, clock.time, *supplied) = (reached.step, reached.time, reached.supplied);
        Ok(())
    }
}

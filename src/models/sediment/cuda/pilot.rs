//! Automatic steps whose length stays on the GPU. One rank alone needs no maximum over ranks, so a
//! kernel of one thread can choose each step, and the host waits only after a batch.

use super::march::{March, Marches, Task};
use super::{Sweeps, program};
use crate::backend::{Backend, Fields, Memo, Supply};
use crate::clock::{SAFETY, STRETCH};
use crate::params::{MAX_RIVERS, Params};
use crate::scheme::Instant;
use halite_base::Result;
use halite_case::TimeFunction;
use halite_case::tables::Moment;
use halite_device::Real;
use halite_device::cuda::{DeviceBuffer, Kernel, Launch, Module};
use halite_grid::{X, Y};

/// This and `Log` are the twins of those in `pilot.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Course {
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

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Log {
    step: u64,
    time: f64,
    supplied: [[f64; 2]; 2],
}

pub struct Pilot<T> {
    choose: Kernel,
    /// One step, and the rate of the state that it leaves: in one pass or in two.
    passes: Vec<March>,
    curves: DeviceBuffer<f64>,
    log: DeviceBuffer<Log>,
    now: DeviceBuffer<Instant<T>>,
}

impl<T: Real> Pilot<T> {
    pub fn new(params: &Params, marches: &Marches<'_, T>) -> Result<Self> {
        let &Marches { cuda, scheme, varying, .. } = marches;
        let (mut cases, mut curves) = (String::new(), Vec::new());
        let fluxes = params.influxes.iter().flat_map(|influx| &influx.flux).map(Some);
        for (n, function) in [params.sea_level.as_ref()].into_iter().chain(fluxes).enumerate() {
            let body = function.map_or("return 0;".into(), |it: &TimeFunction| it.to_cuda(&mut curves));
            cases += &format!("if (n == {n}) {{ {body} }}\n");
        }
        let forcing = format!(
            "#include \"elementary.cuh\"\n\
             __device__ double forcing(int n, double t, const double* curves) {{\n{cases}return 0;\n}}\n"
        );
        let choose = program("sediment/pilot.cu", scheme, varying, false)
            .define("MAX_RIVERS", MAX_RIVERS as i64)
            .with_generated("sediment/forcing.cuh", forcing);
        let passes: &[_] = if scheme.classic { &[(1, false), (0, true)] } else { &[(1, true)] };
        let passes = passes
            .iter()
            .map(|&(steps, finds_rate)| marches.load(Task { steps, finds_rate, is_piloted: true }));
        Ok(Self {
            choose: Module::load(cuda, &choose)?.kernel("pilot")?,
            passes: passes.collect::<Result<_>>()?,
            curves: DeviceBuffer::holding(cuda, &curves)?,
            log: DeviceBuffer::zeros(cuda, 1)?,
            now: DeviceBuffer::zeros(cuda, 1)?,
        })
    }

    /// Takes plain steps toward `target`, and waits for them.
    pub fn fly(
        &self,
        sweeps: &Sweeps<T>,
        (params, supply, now): (&Params, &Supply, &Instant<T>),
        target: Moment,
        memo: &mut Memo,
        fields: &mut Fields<DeviceBuffer<T>>,
    ) -> Result<()> {
        let (clock, pace) = (memo.clock, &params.pace);
        let course = Course {
            last_step: target.step,
            last_time: target.time,
            stop: pace.layer_end(clock.layer),
            max_dt: pace.max_dt,
            safety: SAFETY,
            stretch: STRETCH,
            compaction: params.compaction,
            spacing: [X, Y].map(|axis| params.grid.spacing[axis]),
            source_volumes: supply.source_volumes,
            open_lengths: std::array::from_fn(|n| supply.open_lengths.get(n).copied().unwrap_or(0.0)),
        };
        // Steps that are queued beyond the last one find the pilot idle, and do nothing.
        let (dt, _) = clock.tick(pace, f64::from_bits(sweeps.findings()?.largest_rate));
        let guess = ((course.stop.min(target.time) - clock.time) / dt) as u64;
        let log = Log { step: clock.step, time: clock.time, supplied: memo.supplied };
        self.log.upload(0, &[log])?;
        self.now.upload(0, &[*now])?;

        let (on_gpu, stream) = (self.now.address(), &sweeps.main);
        let [log, findings, curves] = [self.log.address(), sweeps.findings.address(), self.curves.address()];
        let mut buffers = [fields.state.address(), fields.next.address()];
        for _ in 0..guess.min(target.step - clock.step) {
            let arguments = &mut [
                (&log).into(),
                (&on_gpu).into(),
                (&findings).into(),
                (&curves).into(),
                (&course).into(),
            ];
            self.choose.launch(stream, Launch { blocks: [1, 1], threads: [1, 1] }, arguments)?;
            for (n, pass) in self.passes.iter().enumerate() {
                // A rank alone has no interior.
                pass.launch(sweeps, (true, stream), [buffers[n], buffers[1 - n]], (&on_gpu).into())?;
            }
            buffers.reverse();
        }
        let [log] = self.log.first()?;
        if (log.step - clock.step) % 2 == 1 {
            std::mem::swap(&mut fields.state, &mut fields.next);
        }
        (memo.clock.step, memo.clock.time, memo.supplied) = (log.step, log.time, log.supplied);
        Ok(())
    }
}

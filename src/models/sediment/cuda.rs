//! The GPU backend: specializes `kernels/sediment/` for a case, cuts the block into strips, and launches.

mod march;
mod pilot;

use self::march::{March, Marches, Task};
use self::pilot::Pilot;
use super::backend::{Backend, Derived, Fields, Findings, Memo, Pass, Supply};
use super::params::{Given, Params};
use super::physics::Constants;
use super::scheme::{Instant, Scheme};
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::Real;
use halite_device::cuda::{
    Address, BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, Shortened, Stream, TileLayout,
    launch,
};
use halite_exchange::Part;
use halite_grid::Region;

const DERIVE_THREADS: usize = 256;
/// A failure's stage lies above its cell, from this bit on.
const STAGE_SHIFT: u32 = 56;

/// `Scheme` in `scheme.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
struct SchemeLayout<T> {
    block: BlockLayout,
    free_box: TileLayout,
    layers: i32,
    constants: Constants<T>,
    uniform: [T; 10],
    stored: [Address; 10],
    record: Address,
}

pub struct Sweeps<T> {
    main: Stream,
    layout: SchemeLayout<T>,
    cells: usize,
    instant_bytes: usize,
    update: March,
    /// With more steps than one in a pass.
    updates: Option<March>,
    /// With the automatic step.
    rate: Option<March>,
    update_finds_rate: bool,
    derive: Kernel,
    pilot: Option<Pilot<T>>,
    findings: DeviceBuffer<u64>,
}

fn program<T: Real>(source: &'static str, scheme: &Scheme<T>, varying: i64, is_piloted: bool) -> Program {
    let has = |given: Given| varying >> given as usize & 1 == 1 || scheme.uniform[given as usize] != T::ZERO;
    Program::new::<T>(source)
        .define("RECORD", scheme.layers > 0)
        .define("MARINE_SAND", scheme.marine[0])
        .define("MARINE_MUD", scheme.marine[1])
        .define("SOURCES", has(Given::SandSource) || has(Given::MudSource))
        .define("SUBSIDES", has(Given::Subsidence))
        .define("FIXED_SIDES", scheme.has_fixed_sides())
        .define("PILOTED", is_piloted)
        .define("VARYING", varying)
        .define("RIVERS", scheme.influxes.len() as i64)
}

impl<T: Real> Backend<T> for Sweeps<T> {
    type Device = Cuda;

    fn new(
        cuda: &Cuda,
        params: &Params,
        scheme: Scheme<T>,
        fields: &Fields<DeviceBuffer<T>>,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
    ) -> Result<Self> {
        let varying = fields.given.iter().rfold(0, |bits, stored| bits << 1 | i64::from(stored.is_some()));
        let marches = Marches { cuda, scheme: &scheme, varying, parts: &parts };
        let march = |steps, finds_rate| marches.load(Task { steps, finds_rate, is_piloted: false });
        let update_finds_rate = scheme.is_automatic && !scheme.classic;
        let is_alone = scheme.block.local() == params.grid.region();
        let record = fields.record.address();
        let layout = SchemeLayout {
            block: (&scheme.block).into(),
            free_box: (&scheme.free_box).into(),
            layers: scheme.layers as i32,
            constants: scheme.constants,
            uniform: scheme.uniform,
            stored: std::array::from_fn(|n| fields.given[n].as_ref().map_or(record, DeviceBuffer::address)),
            record,
        };
        Ok(Self {
            main: cuda.stream.clone(),
            layout,
            cells: scheme.block.local().cells(),
            instant_bytes: Instant::<T>::bytes(scheme.influxes.len()),
            update: march(1, update_finds_rate)?,
            updates: (scheme.steps_per_pass > 1).then(|| march(scheme.steps_per_pass, false)).transpose()?,
            rate: scheme.is_automatic.then(|| march(0, true)).transpose()?,
            derive: Module::load(cuda, &program("sediment/derive.cu", &scheme, varying, false))?
                .kernel("derive")?,
            update_finds_rate,
            pilot: (scheme.is_automatic && is_alone).then(|| Pilot::new(params, &marches)).transpose()?,
            findings: DeviceBuffer::holding(cuda, &[0, u64::MAX, u64::MAX, 0])?,
        })
    }

    fn update_finds_rate(&self) -> bool {
        self.update_finds_rate
    }

    fn sweep(
        &mut self,
        pass: Pass,
        fields: &mut Fields<DeviceBuffer<T>>,
        instants: &[Instant<T>],
        part: Part<'_, Stream>,
    ) -> Result<()> {
        let march = if pass == Pass::Rate {
            self.rate.as_ref()
        } else {
            self.updates.as_ref().filter(|_| instants.len() > 1)
        };
        let (buffers, instants) =
            ([fields.state.address(), fields.next.address()], Shortened::new(instants, self.instant_bytes));
        march.unwrap_or(&self.update).launch(self, (part.is_border, part.queue), buffers, instants.argument())
    }

    fn has_pilot(&self) -> bool {
        self.pilot.is_some()
    }

    fn fly(
        &self,
        case: (&Params, &Supply, &Instant<T>),
        target: Moment,
        memo: &mut Memo,
        fields: &mut Fields<DeviceBuffer<T>>,
    ) -> Result<()> {
        self.pilot.as_ref().map_or(Ok(()), |pilot| pilot.fly(self, case, target, memo, fields))
    }

    fn findings(&self) -> Result<Findings> {
        let [largest_rate, pass, place, left_range] = self.findings.first()?;
        let failure = if pass == u64::MAX {
            Findings::NONE.failure
        } else {
            [pass + (place >> STAGE_SHIFT), place % (1 << STAGE_SHIFT)]
        };
        Ok(Findings { largest_rate, failure, left_range: left_range == 1 })
    }

    fn forget_rate(&mut self) -> Result<()> {
        self.findings.clear_first(1)
    }

    fn derive(
        &mut self,
        kind: Derived,
        layer: usize,
        time: f64,
        fields: &mut Fields<DeviceBuffer<T>>,
    ) -> Result<()> {
        launch!(self.derive, &self.main, Launch::over(self.cells, DERIVE_THREADS);
            fields.state.address(), fields.next.address(), self.layout, kind as i32, layer as i32, time)?;
        self.main.synchronize()
    }
}

//! The GPU backend: specializes `kernels/sediment/` for a case, cuts the block into strips, and launches.

mod pilot;

use self::pilot::Pilot;
use super::backend::{Backend, Derived, Fields, Findings, Memo, Pass, Supply};
use super::params::Params;
use super::physics::Constants;
use super::scheme::{Instant, Scheme};
use crate::case::tables::Moment;
use crate::device::Real;
use crate::device::cuda::{
    Address, Argument, BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, Source, Stream,
    TileLayout, kernel_source,
};
use crate::error::Result;
use crate::exchange::Part;
use crate::grid::{Region, Tiles};

const HEADERS: [Source; 2] = [kernel_source!("sediment/physics.cuh"), kernel_source!("sediment/scheme.cuh")];
/// The columns that a warp's inner lanes own.
const STRIP_WIDTH: usize = 28;
/// Longer strips read fewer rows twice; shorter ones leave less of the card idle at the end.
const STRIP_ROWS: [usize; 2] = [6, 64];
const WARPS: usize = 4;
const DERIVE_THREADS: usize = 256;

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
    update: Kernel,
    /// With the automatic step.
    rate: Option<Kernel>,
    update_finds_rate: bool,
    derive: Kernel,
    pilot: Option<Pilot<T>>,
    parts: [DeviceBuffer<TileLayout>; 2],
    findings: DeviceBuffer<u64>,
}

fn program<T: Real>(
    source: Source,
    scheme: &Scheme<T>,
    varying: i64,
    [updates, finds_rate, piloted]: [bool; 3],
) -> Program {
    Program::new::<T>(source, &HEADERS)
        .define("CLASSIC", scheme.classic && updates)
        .define("RECORD", scheme.layers > 0)
        .define("MARINE_SAND", scheme.marine[0])
        .define("MARINE_MUD", scheme.marine[1])
        .define("UPDATE", updates)
        .define("RATE", finds_rate)
        .define("PILOTED", piloted)
        .define("VARYING", varying)
        .define("RIVERS", scheme.influxes.len() as i64)
        .define("WARPS", WARPS as i64)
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
        let kernel = |source: Source, name, updates: bool, finds_rate: bool| {
            Module::load(cuda, &program(source, &scheme, varying, [updates, finds_rate, false]))?.kernel(name)
        };
        let (step, update_finds_rate) =
            (kernel_source!("sediment/step.cu"), scheme.is_automatic && !scheme.classic);
        let update = kernel(step, "sweep", true, update_finds_rate)?;

        let resident = update.resident_blocks(32 * WARPS)? * WARPS;
        let strips = |regions: &[Region]| {
            let rows = |region: &Region| {
                (region.size()[0].div_ceil(STRIP_WIDTH) * region.size()[1]).div_ceil(resident)
            };
            let tiles = Tiles::cut(regions, |region| {
                [STRIP_WIDTH, rows(region).clamp(STRIP_ROWS[0], STRIP_ROWS[1]), 1]
            });
            DeviceBuffer::holding(cuda, &tiles.iter().map(TileLayout::from).collect::<Vec<_>>())
        };
        let [interior, border] = parts([STRIP_WIDTH, 2, 0]).map(|regions| strips(&regions));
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
            rate: scheme.is_automatic.then(|| kernel(step, "sweep", false, true)).transpose()?,
            derive: kernel(kernel_source!("sediment/derive.cu"), "derive", false, false)?,
            update,
            update_finds_rate,
            pilot: (scheme.is_automatic && is_alone)
                .then(|| Pilot::new(cuda, params, &scheme, varying))
                .transpose()?,
            parts: [interior?, border?],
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
        now: &Instant<T>,
        part: Part<'_, Stream>,
    ) -> Result<()> {
        let kernel = self.rate.as_ref().filter(|_| pass == Pass::Rate).unwrap_or(&self.update);
        self.launch(
            kernel,
            part.of(&self.parts),
            [fields.state.address(), fields.next.address()],
            now.into(),
            part.queue,
        )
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
        let [largest_rate, step, cell, left_range] = self.findings.first()?;
        Ok(Findings { largest_rate, failure: [step, cell], left_range: left_range == 1 })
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
        let launch =
            Launch { blocks: [self.cells.div_ceil(DERIVE_THREADS), 1], threads: [DERIVE_THREADS, 1] };
        let (state, result, kind, layer) =
            (fields.state.address(), fields.next.address(), kind as i32, layer as i32);
        let arguments = &mut [
            (&state).into(),
            (&result).into(),
            (&self.layout).into(),
            (&kind).into(),
            (&layer).into(),
            (&time).into(),
        ];
        self.derive.launch(&self.main, launch, arguments)?;
        self.main.synchronize()
    }
}

impl<T: Real> Sweeps<T> {
    fn launch(
        &self,
        sweep: &Kernel,
        tiles: &DeviceBuffer<TileLayout>,
        [old, new]: [Address; 2],
        now: Argument<'_>,
        stream: &Stream,
    ) -> Result<()> {
        sweep.launch(
            stream,
            Launch { blocks: [tiles.len().div_ceil(WARPS), 1], threads: [32, WARPS] },
            &mut [
                (&old).into(),
                (&new).into(),
                (&tiles.address()).into(),
                (&(tiles.len() as u32)).into(),
                (&self.findings.address()).into(),
                (&self.layout).into(),
                now,
            ],
        )
    }
}

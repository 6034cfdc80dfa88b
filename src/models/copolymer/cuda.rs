//! The GPU backend: specializes `kernels/copolymer/` for a case, cuts the block into tiles, and launches.

use std::array::from_fn;
use std::cmp::Reverse;

use super::backend::Backend;
use super::flow::Flow;
use super::physics::Coefficients;
use super::scheme::{Instant, Scheme, Strip, at_seam};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{
    Address, BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, Stream, TileLayout, launch,
};
use halite_exchange::Part;
use halite_grid::{Block, Boundary, Precision, Region, X, Y, Z, march_length};

/// The cells that a warp's 30 inner lanes own along x.
const TILE_WIDTH: usize = 60;
const WARPS: usize = 4;
/// With fewer cells to a multiprocessor, smaller tiles fill the GPU better.
const AMPLE_CELLS: usize = 1 << 18;
/// A tile's march reads this many planes beyond those that it writes.
const EXTRA_PLANES: usize = 4;
/// An exchange's kernels start only when a tile ends, so tiles must not run long.
const MAX_DEPTH: usize = 96;
const SEAM_THREADS: usize = 128;
const ENERGY_THREADS: usize = 128;

/// `Scheme` in `scheme.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
struct SchemeLayout<T> {
    block: BlockLayout,
    coefficients: Coefficients<T>,
    seed: u64,
    walls: [[Address; 2]; 3],
    seam_walls: [Address; 2],
    at_seam: [i32; 2],
}

pub struct Sweeps<T> {
    flow: Flow,
    layout: SchemeLayout<T>,
    step: Kernel,
    seam: Option<Seam>,
    energy: Option<(Kernel, Launch, Stream)>,
    parts: [DeviceBuffer<TileLayout>; 2],
    row_weights: Vec<DeviceBuffer<T>>,
    first_non_finite_step: DeviceBuffer<u64>,
    _wall_tables: Vec<DeviceBuffer<T>>,
}

struct Seam {
    strip: Strip,
    potential: (Kernel, Launch),
    ghosts: (Kernel, Launch),
}

/// Whether the options take many of a thread's registers.
fn is_crowded<T>(scheme: &Scheme<T>) -> bool {
    let walled = scheme.block.axes.iter().any(|axis| axis.boundary == Boundary::Wall);
    scheme.noise || walled || scheme.electric_axis == Some(Z)
}

fn tile_rows<T: Real>(cuda: &Cuda, scheme: &Scheme<T>) -> usize {
    let is_ample = scheme.block.local().cells() >= AMPLE_CELLS * cuda.gpu().multiprocessors;
    match (scheme.block.grid.dimensions, T::PRECISION) {
        (2, _) => 8,
        (_, Precision::F32) => 6,
        (_, Precision::F64) if is_ample && !is_crowded(scheme) => 5,
        (_, Precision::F64) => 4,
    }
}

fn program<T: Real>(source: &'static str, scheme: &Scheme<T>) -> Program {
    let axes = &scheme.block.axes;
    let walled: [bool; 3] = from_fn(|axis| axes[axis].boundary == Boundary::Wall);
    let plane_is_small = axes[X].stored() * axes[Y].stored() <= i32::MAX as usize;
    Program::new::<T>(source)
        .define("THREE_D", scheme.block.grid.dimensions == 3)
        .define("SEAM", scheme.flow.has_seam())
        .define("NOISE", scheme.noise)
        .define("WALLS_X", walled[X])
        .define("WALLS_Y", walled[Y])
        .define("WALLS_Z", walled[Z])
        .define("ADVECTION_REACH", scheme.flow.advection.map_or(0, |scheme| scheme as i64))
        .define("ELECTRIC_AXIS", scheme.electric_axis.map_or(-1, |axis| axis as i64))
        .define("PAIRED_ACCESS", axes[X].cells % 2 == 0 && !walled[X])
        .define_type("PlaneOffset", if plane_is_small { "int" } else { "i64" })
}

fn energy_kernel<T: Real>(cuda: &Cuda, block: &Block) -> Result<(Kernel, Launch, Stream)> {
    let program = Program::new::<T>("copolymer/energy.cu");
    let program = ["THREE_D", "WALLS_X", "WALLS_Y", "WALLS_Z"]
        .into_iter()
        .fold(program, |program, name| program.define(name, true));
    let kernel = Module::load(cuda, &program)?.kernel("energy")?;
    let blocks =
        block.local().cells().div_ceil(8 * ENERGY_THREADS).min(kernel.resident_blocks(ENERGY_THREADS)?);
    Ok((kernel, Launch { blocks: [blocks, 1], threads: [ENERGY_THREADS, 1] }, cuda.stream.clone()))
}

/// How many teams share the planes of a region's last tile along x, as `Share` in `step.cu` has it.
fn teams_in_last(region: &Region) -> usize {
    let ([width, _, planes], lanes) = (region.size(), |width: usize| width.div_ceil(2) + 2);
    if planes > 1 { 32 / lanes((width + TILE_WIDTH - 1) % TILE_WIDTH + 1) } else { 1 }
}

/// Cuts regions into tiles for a GPU that runs `resident` warps at once.
fn cut_tiles(regions: &[Region], rows: usize, resident: usize) -> Vec<TileLayout> {
    let mut tiles = Vec::new();
    for region in regions.iter().filter(|region| !region.is_empty()) {
        let ([width, height, planes], teams) = (region.size(), teams_in_last(region));
        let (wide, bands) = (width.div_ceil(TILE_WIDTH) - 1, height.div_ceil(rows));
        let count = |layers: usize| bands * (wide * layers + layers.div_ceil(teams));
        let depth =
            march_length(MAX_DEPTH, EXTRA_PLANES, |depth| count(planes.div_ceil(depth)).div_ceil(resident));
        for tile in region.pieces([TILE_WIDTH, rows, depth]) {
            let teams = if tile.end[X] == region.end[X] { teams } else { 1 };
            if ((tile.start[Z] - region.start[Z]) as usize).is_multiple_of(teams * depth) {
                let tile =
                    tile.with(Z, tile.start[Z]..region.end[Z].min(tile.start[Z] + (teams * depth) as isize));
                tiles.push((tile.size()[Z].div_ceil(teams), tile));
            }
        }
    }
    // Long marches first; the sort is stable, so neighbors, which share cells in L2, stay together.
    tiles.sort_by_key(|&(planes, _)| Reverse(planes));
    tiles.iter().map(|(_, tile)| tile.into()).collect()
}

impl<T: Real> Backend<T> for Sweeps<T> {
    type Device = Cuda;
    type Tally = super::analysis::cuda::GpuTally;

    fn new(cuda: &Cuda, scheme: Scheme<T>, parts: impl Fn([usize; 3]) -> [Vec<Region>; 2]) -> Result<Self> {
        let (block, rows) = (&scheme.block, tile_rows(cuda, &scheme));
        // A thinner border would cost as much, as it would leave rows idle.
        let parts = parts([TILE_WIDTH, rows, super::HALO]);
        let has_narrow_tiles =
            parts.iter().flatten().any(|region| !region.is_empty() && teams_in_last(region) > 1);
        // In plain f32, the registers of three blocks fit a multiprocessor, if the compiler is told to make them.
        let is_light = T::PRECISION == Precision::F32
            && block.grid.dimensions == 3
            && !is_crowded(&scheme)
            && !scheme.flow.has_seam();
        let step = program("copolymer/step.cu", &scheme)
            .define("ROWS", rows as i64)
            .define("WARPS", WARPS as i64)
            .define("BLOCKS", if is_light { 3 } else { 1 })
            .define("NARROW_TILES", has_narrow_tiles);
        let step = Module::load(cuda, &step)?.kernel("step")?;
        let resident = step.resident_blocks(32 * WARPS)? * WARPS;
        let [interior, border] =
            parts.map(|regions| DeviceBuffer::holding(cuda, &cut_tiles(&regions, rows, resident)));

        let upload = |tables: &[Vec<T>]| {
            tables.iter().map(|table| DeviceBuffer::holding(cuda, table)).collect::<Result<Vec<_>>>()
        };
        let wall_tables = upload(&[scheme.walls.as_flattened(), &scheme.seam_walls].concat())?;
        let layout = SchemeLayout {
            block: block.into(),
            coefficients: scheme.coefficients,
            seed: scheme.seed,
            walls: from_fn(|axis| from_fn(|side| wall_tables[2 * axis + side].address())),
            seam_walls: from_fn(|side| wall_tables[6 + side].address()),
            at_seam: at_seam(block).map(i32::from),
        };
        Ok(Self {
            flow: scheme.flow,
            layout,
            step,
            seam: at_seam(block).contains(&true).then(|| Seam::new(cuda, block, &scheme)).transpose()?,
            energy: scheme.has_energy.then(|| energy_kernel::<T>(cuda, block)).transpose()?,
            parts: [interior?, border?],
            row_weights: upload(&scheme.row_weights.each_ref().map(|weights| weights.concat()))?,
            first_non_finite_step: DeviceBuffer::holding(cuda, &[u64::MAX])?,
            _wall_tables: wall_tables,
        })
    }

    fn update(
        &mut self,
        old: &DeviceBuffer<T>,
        new: &mut DeviceBuffer<T>,
        now: &Instant<T>,
        part: Part<'_, Stream>,
    ) -> Result<()> {
        let tiles = part.of(&self.parts);
        self.step.launch(
            part.queue,
            Launch { blocks: [tiles.len().div_ceil(WARPS), 1], threads: [32, WARPS] },
            &mut [
                (&old.address()).into(),
                (&new.address()).into(),
                (&tiles.address()).into(),
                (&(tiles.len() as u32)).into(),
                (&self.row_weights[now.phase(&self.flow)].address()).into(),
                (&self.first_non_finite_step.address()).into(),
                (&self.layout).into(),
                now.into(),
            ],
        )
    }

    fn fill_seam(&mut self, psi: &mut DeviceBuffer<T>, now: &Instant<T>, stream: &Stream) -> Result<()> {
        let Some(Seam { strip, potential, ghosts }) = &self.seam else { return Ok(()) };
        let (psi, layout) = (psi.address(), &self.layout);
        let strip = psi.advanced(strip.start * size_of::<T>());
        potential.0.launch(stream, potential.1, &mut [(&strip).into(), layout.into(), now.into()])?;
        ghosts.0.launch(stream, ghosts.1, &mut [(&strip).into(), (&psi).into(), layout.into(), now.into()])
    }

    fn fill_energy(&self, psi: &DeviceBuffer<T>, energy: &mut DeviceBuffer<T>) -> Result<()> {
        let (kernel, shape, stream) =
            self.energy.as_ref().expect("the scheme said that it would be asked for");
        launch!(kernel, stream, *shape; psi.address(), energy.address(), self.layout)
    }

    fn first_non_finite_step(&self) -> Result<u64> {
        self.first_non_finite_step.first().map(|[step]| step)
    }
}

impl Seam {
    fn new<T: Real>(cuda: &Cuda, block: &Block, scheme: &Scheme<T>) -> Result<Self> {
        let (strip, module) = (Strip::of(block), Module::load(cuda, &program("copolymer/seam.cu", scheme))?);
        let over = |width: usize| Launch {
            blocks: [(width * strip.planes).div_ceil(SEAM_THREADS), 2],
            threads: [SEAM_THREADS, 1],
        };
        Ok(Self {
            strip,
            potential: (module.kernel("seam_potential")?, over(strip.width)),
            ghosts: (module.kernel("seam_ghosts")?, over(block.axes[X].stored())),
        })
    }
}

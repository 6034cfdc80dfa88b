//! The passes on a GPU: specializes `kernels/heat/` for a case, cuts the block into tiles, and launches.

#![allow(unsafe_code)]

mod arguments;
mod dense;
mod layouts;
mod march;
mod padded_index;
mod patterns;

use std::rc::Rc;

use self::arguments::PassLayout;
pub use self::arguments::{StencilLayout, program};
use self::dense::DenseSweeper;
use self::layouts::LayoutSweeper;
use self::march::March;
use super::kernels::{AnySweeper, Arrays, Kernels, Lattice, Pass};
use super::params::{Method, Params};
use super::physics::Kind;
use super::stencil;
use super::weighing::Weighing;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cuda::{Cuda, DeviceBuffer, Kernel, Launch, Module, Pointer, Program, Stream, TileLayout};
use halite_device::{Device, Real};
use halite_exchange::{Halos, Part};
use halite_grid::{Block, Region, Split, Tiles, X, Z};

/// By `Kind`.
const PASSES: [&str; 11] = [
    "pass_RELAX",
    "pass_RELAX_CHANGE",
    "pass_RELAX_VALUE",
    "pass_RESIDUAL",
    "pass_BALANCE",
    "pass_HISTORY",
    "pass_RESET",
    "pass_ADD_OFFSET",
    "pass_SUBTRACT_OFFSET",
    "pass_NORM",
    "pass_ROUNDING",
];
const WARPS: usize = 4;
const LIST_THREADS: usize = 256;

type PassParameters<T> = (StencilLayout<T>, PassLayout<T>, Pointer<TileLayout>, u32);
type WeighParameters<T> = (Pointer<T>, usize, Weighing, Pointer<u64>);

pub struct CudaKernels<T: Real> {
    cuda: Cuda,
    params: Rc<Params>,
    block: Block,
    /// By `Kind`, each with the most blocks that it runs with.
    passes: Vec<(Kernel<PassParameters<T>>, usize)>,
    parts: [DeviceBuffer<TileLayout>; 2],
    weigh: Kernel<WeighParameters<T>>,
    weighed: DeviceBuffer<u64>,
    occupancy: f64,
}

/// Of a warp's tile: the most that fit the registers.
fn tile_rows(block: &Block) -> usize {
    if block.grid.dimensions == 2 { 4 } else { 3 }
}

fn upload_tiles(cuda: &Cuda, regions: &[Region], rows: usize) -> Result<DeviceBuffer<TileLayout>> {
    let mut tiles = Vec::new();
    // The warps of a thread block take planes that touch, and find each other's in the first-level cache.
    for stack in Tiles::cut(regions, |_| [32, rows, WARPS]).iter() {
        tiles.extend(stack.range(Z).map(|k| TileLayout::from(&stack.with(Z, k..k + 1))));
    }
    DeviceBuffer::holding(cuda, &tiles)
}

impl<T: Real> Kernels<Cuda, T> for CudaKernels<T> {
    fn new(
        cuda: &Cuda,
        params: &Rc<Params>,
        block: Block,
        [interior, border]: [Vec<Region>; 2],
    ) -> Result<Self> {
        let upload = |regions| upload_tiles(cuda, regions, tile_rows(&block));
        let has_loads = params.method == Method::Multigrid
            || params.implicit().is_some()
            || params.design.fields.has_timed_loads();
        let of_passes = program::<T>("heat/pass.cu", params)
            .define("ROWS", tile_rows(&block) as i64)
            .define("WARPS", WARPS as i64)
            .define("BLOCKS", if has_loads { 6 } else { 8 })
            .define("HAS_LOADS", has_loads);
        let module =
            Module::load(cuda, &PASSES.into_iter().fold(of_passes, Program::expecting::<PassParameters<T>>))?;
        let mut passes = Vec::new();
        for name in PASSES {
            // SAFETY: the program expects each of these kernels with these parameters.
            let kernel = unsafe { module.find::<PassParameters<T>>(name) }?;
            let resident = kernel.resident_blocks(32 * WARPS)?;
            passes.push((kernel, resident));
        }
        let occupancy = passes[Kind::Relax as usize].0.occupancy(32 * WARPS)?;
        Ok(Self {
            cuda: cuda.clone(),
            params: params.clone(),
            block,
            passes,
            parts: [upload(&interior)?, upload(&border)?],
            weigh: Kernel::load(cuda, program::<T>("heat/weigh.cu", params), "weigh")?,
            weighed: cuda.zeros(3)?,
            occupancy,
        })
    }

    fn weigh(&self, bricks: &mut DeviceBuffer<T>, weighing: Weighing) -> Result<[u64; 3]> {
        let lanes = bricks.len() / stencil::columns(&self.params);
        self.weighed.upload(0, &[0; 3])?;
        let arguments = (bricks.pointer(), lanes, weighing, self.weighed.pointer());
        // SAFETY: the kernel keeps to the lanes of the bricks.
        unsafe { self.weigh.launch(self.cuda.stream(), Launch::over(lanes, LIST_THREADS), arguments) }?;
        self.weighed.first()
    }

    fn pass(&self, pass: &Pass, arrays: &mut Arrays<Cuda, T>, part: Part<'_, Stream>) -> Result<()> {
        let (kernel, resident) = &self.passes[pass.kind as usize];
        let tiles = part.of(&self.parts);
        let blocks =
            tiles.len().div_ceil(WARPS).min(if pass.kind.tallies() { *resident } else { usize::MAX });
        let stencil = StencilLayout::new(&arrays.lattice);
        let arguments = (stencil, PassLayout::new(pass, arrays), tiles.pointer(), tiles.len() as u32);
        // SAFETY: the tiles lie in the lattice, which the vectors cover. The interior reads no halo that is in flight.
        unsafe { kernel.launch(part.queue, Launch { blocks: [blocks, 1], threads: [32, WARPS] }, arguments) }
    }

    fn sweeper(
        &self,
        comm: &Comm,
        split: &Split,
        lattice: &Lattice<Cuda, T>,
        halos: &Halos<Cuda, T>,
    ) -> Result<AnySweeper<Cuda, T>> {
        let Self { cuda, params, block, .. } = self;
        Ok(Some(match params.named_kernel() {
            Some(kernel) if params.is_dense() => Box::new(DenseSweeper::new(cuda, params, kernel, lattice)?),
            Some(kernel) => Box::new(LayoutSweeper::new(cuda, params, kernel, *block)?),
            None if block.axes[X].halo > 1 => {
                Box::new(March::new(cuda, comm, split, params, lattice, halos)?)
            }
            None => return Ok(None),
        }))
    }

    fn occupancy(&self) -> Option<f64> {
        Some(self.occupancy)
    }
}

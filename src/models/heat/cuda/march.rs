//! Several sweeps of a 2D lattice in one launch of `kernels/heat/march.cu`.

use super::{PASSES, StencilLayout, WARPS, program};
use crate::device::Real;
use crate::device::cuda::{
    Address, Cuda, DeviceBuffer, Kernel, Launch, Module, Stream, TileLayout, kernel_source,
};
use crate::error::Result;
use crate::grid::{Block, Tiles, X, Y};
use crate::models::heat::backend::{Arrays, Pass};
use crate::models::heat::params::{Method, Params};
use crate::models::heat::physics::Kind;

pub const STAGES: usize = 4;
const STRIP_WIDTH: usize = 32 - 2 * STAGES;
/// Longer strips compute fewer rows twice; shorter ones leave less of the card idle at the end.
const STRIP_ROWS: [usize; 2] = [10, 124];

/// `Stages` in `march.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Stages {
    tallies: [Address; STAGES],
    colors: [i32; STAGES],
    number: f64,
}

pub struct March {
    /// By `Kind`.
    kernels: Vec<Kernel>,
    strips: DeviceBuffer<TileLayout>,
    pub occupancy: f64,
}

impl March {
    /// For a block that is the whole lattice, and passes with no loads but the stencil's.
    pub fn new<T: Real>(cuda: &Cuda, params: &Params, block: &Block) -> Result<Self> {
        let program = program::<T>(kernel_source!("heat/march.cu"), params)
            .define("STAGES", STAGES as i64)
            .define("WARPS", WARPS as i64)
            .define("COLORED", matches!(params.method, Method::Sor { .. }));
        let module = Module::load(cuda, &program)?;
        let kernels: Vec<_> = PASSES[..=Kind::RelaxValue as usize]
            .iter()
            .map(|name| module.kernel(name))
            .collect::<Result<_>>()?;
        let (size, resident) = (block.local().size(), kernels[0].resident_blocks(32 * WARPS)? * WARPS);
        let rows =
            (size[X].div_ceil(STRIP_WIDTH) * size[Y]).div_ceil(resident).clamp(STRIP_ROWS[0], STRIP_ROWS[1]);
        let strips: Vec<_> =
            Tiles::cut(&[block.local()], |_| [STRIP_WIDTH, rows, 1]).iter().map(TileLayout::from).collect();
        Ok(Self {
            occupancy: kernels[0].occupancy(32 * WARPS)?,
            kernels,
            strips: DeviceBuffer::holding(cuda, &strips)?,
        })
    }

    /// The passes differ only in their colors and tallies.
    pub fn launch<T: Real>(&self, stream: &Stream, passes: &[Pass], arrays: &Arrays<Cuda, T>) -> Result<()> {
        let stages = Stages {
            number: passes[0].number,
            tallies: std::array::from_fn(|n| arrays.tallies.at(passes[n].tally)),
            colors: std::array::from_fn(|n| passes[n].color.unwrap_or(0) as i32),
        };
        let (stencil, [from, to]) = (
            StencilLayout::new(&arrays.lattices[0]),
            [passes[0].from, passes[0].to].map(|vector| arrays.vectors[vector].address()),
        );
        let (strips, count) = (self.strips.address(), self.strips.len() as u32);
        let arguments = &mut [
            (&stencil).into(),
            (&from).into(),
            (&to).into(),
            (&stages).into(),
            (&strips).into(),
            (&count).into(),
        ];
        let launch = Launch { blocks: [self.strips.len().div_ceil(WARPS), 1], threads: [32, WARPS] };
        self.kernels[passes[0].kind as usize].launch(stream, launch, arguments)
    }
}

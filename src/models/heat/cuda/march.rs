//! Several sweeps of a 2D lattice in one launch of `kernels/heat/march.cu`.

use super::program;
use super::textures::{Survey, Texture, common_brick};
use crate::apron::Apron;
use crate::backend::{Arrays, Pass};
use crate::params::{MOST_SWEEPS_PER_PASS, Method, Params};
use crate::physics::Kind;
use crate::stencil::{LANES, LINKS, LOAD, SINK, Stencil, WEIGHT};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{
    Address, BlockLayout, Cuda, DeviceBuffer, Kernel, Module, Stream, Strips, TileLayout, launch,
};
use halite_exchange::Part;
use halite_grid::{Region, Y};

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct TexturedTile {
    tile: TileLayout,
    texture: i32,
    padding: i32,
}

/// `Sweeps` in `march.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct SweepsLayout<T> {
    block: BlockLayout,
    bricks: Address,
    index: Address,
    tallies: [Address; MOST_SWEEPS_PER_PASS],
    colors: [i32; MOST_SWEEPS_PER_PASS],
    number: f64,
    common: [T; 8],
}

pub struct March {
    kernel: Kernel,
    /// The same with the stopping measure, if a sweep can tally that.
    tallying: Option<Kernel>,
    index: DeviceBuffer<u32>,
    /// As `Node` in `physics.cuh`.
    common: [f64; 8],
    parts: [DeviceBuffer<TexturedTile>; 2],
    pub occupancy: f64,
}

impl March {
    /// For passes with no loads but the stencil's. It takes as many as the halo is deep.
    pub fn new<T: Real>(
        cuda: &Cuda,
        params: &Params,
        stencil: &Stencil,
        apron: &Apron,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
    ) -> Result<Self> {
        let strips =
            Strips { cells: 4, reach: stencil.block.axes[Y].halo as usize, ahead: 3, most_rows: 1024 };
        let load = |kind: Kind| {
            let program = strips
                .specialize::<T>(program::<T>("heat/march.cu", params), &stencil.block)
                .define("MOST_STAGES", MOST_SWEEPS_PER_PASS as i64)
                .define("PASS_KIND", kind as i64)
                .define("COLORED", matches!(params.method, Method::Sor { .. }));
            Module::load(cuda, &program)?.kernel("sweeps")
        };
        let (kernel, measured) = (load(Kind::Relax)?, params.stop.kind_of_sweep());
        let survey = Survey { apron, reach: strips.reach, common: common_brick(stencil) };
        let textured = |&(tile, texture): &(Region, Texture)| TexturedTile {
            tile: (&tile).into(),
            texture: texture as i32,
            padding: 0,
        };
        let [interior, border] = strips
            .tiles(&kernel, parts, |strip| survey.stretches(&strip), Texture::cost)?
            .map(|tiles| DeviceBuffer::holding(cuda, &tiles.iter().map(textured).collect::<Vec<_>>()));
        let value = |column: usize| survey.common.map_or(0.0, |brick| stencil.brick(brick)[column * LANES]);
        Ok(Self {
            occupancy: kernel.occupancy(32)?,
            kernel,
            tallying: measured.tallies().then(|| load(measured)).transpose()?,
            index: DeviceBuffer::holding(cuda, &apron.index)?,
            common: [SINK, LOAD, WEIGHT, SINK, LINKS, LINKS + 1, LINKS + 2, LINKS + 3].map(value),
            parts: [interior?, border?],
        })
    }

    /// The passes differ only in their colors and tallies.
    pub fn launch<T: Real>(
        &self,
        passes: &[Pass],
        arrays: &Arrays<Cuda, T>,
        part: Part<'_, Stream>,
    ) -> Result<()> {
        let (pass, lattice, tiles) =
            (|n: usize| passes[n.min(passes.len() - 1)], &arrays.lattices[0], part.of(&self.parts));
        let stages = SweepsLayout {
            block: (&lattice.block).into(),
            bricks: lattice.bricks.address(),
            index: self.index.address(),
            tallies: std::array::from_fn(|n| arrays.tallies.at(pass(n).tally).cast()),
            colors: std::array::from_fn(|n| pass(n).color.unwrap_or(0) as i32),
            number: passes[0].number,
            common: self.common.map(|value| T::from_f64(value) + T::ZERO),
        };
        let [from, to] = [passes[0].from, passes[0].to].map(|vector| arrays.vectors[vector].address());
        let kernel = self.tallying.as_ref().filter(|_| passes[0].kind.tallies()).unwrap_or(&self.kernel);
        launch!(kernel, part.queue, Strips::launch(tiles.len()); stages, from, to, tiles.address())
    }
}

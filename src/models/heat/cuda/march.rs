//! Several sweeps of a 2D lattice in one launch of `kernels/heat/march.cu`.

use std::collections::HashMap;

use super::program;
use crate::device::Real;
use crate::device::cuda::{
    Address, BlockLayout, Cuda, DeviceBuffer, Kernel, Module, Stream, Strips, TileLayout, kernel_source,
    launch,
};
use crate::error::Result;
use crate::exchange::Part;
use crate::grid::{Region, X, Y};
use crate::models::heat::apron::Apron;
use crate::models::heat::backend::{Arrays, Pass};
use crate::models::heat::params::{MOST_SWEEPS_PER_PASS, Method, Params};
use crate::models::heat::stencil::{LANES, LINKS, LOAD, SINK, Stencil, WEIGHT};

/// The twin of the type in `march.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Texture {
    Plain,
    Striped,
    Mixed,
}

impl Texture {
    /// The time of a row, over a plain one's.
    fn cost(self) -> f64 {
        match self {
            Self::Plain => 1.0,
            Self::Striped => 2.0,
            Self::Mixed => 4.0,
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct TexturedTile {
    tile: TileLayout,
    texture: i32,
    padding: i32,
}

/// `Stages` in `march.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Stages<T> {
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
        let program = strips
            .specialize::<T>(program::<T>(kernel_source!("heat/march.cu"), params), &stencil.block)
            .define("MOST_STAGES", MOST_SWEEPS_PER_PASS as i64)
            .define("PASS_KIND", params.stop.kind_of_sweep() as i64)
            .define("COLORED", matches!(params.method, Method::Sor { .. }));
        let kernel = Module::load(cuda, &program)?.kernel("sweeps")?;
        let survey = Survey { apron, reach: strips.reach, common: common_brick(stencil) };
        let [interior, border] = parts(strips.margin()).map(|regions| {
            let stretches: Vec<_> = regions
                .iter()
                .flat_map(|region| strips.across(region).to_vec())
                .flat_map(|strip| survey.stretches(&strip))
                .collect();
            let tiles = strips.cut(&kernel, &stretches, Texture::cost)?.into_iter();
            DeviceBuffer::holding(
                cuda,
                &tiles
                    .map(|(tile, texture)| TexturedTile {
                        tile: (&tile).into(),
                        texture: texture as i32,
                        padding: 0,
                    })
                    .collect::<Vec<_>>(),
            )
        });
        let value = |column: usize| survey.common.map_or(0.0, |brick| stencil.brick(brick)[column * LANES]);
        Ok(Self {
            occupancy: kernel.occupancy(32)?,
            kernel,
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
        let stages = Stages {
            block: (&lattice.block).into(),
            bricks: lattice.bricks.address(),
            index: self.index.address(),
            tallies: std::array::from_fn(|n| arrays.tallies.at(pass(n).tally)),
            colors: std::array::from_fn(|n| pass(n).color.unwrap_or(0) as i32),
            number: passes[0].number,
            common: self.common.map(|value| T::from_f64(value) + T::ZERO),
        };
        let [from, to] = [passes[0].from, passes[0].to].map(|vector| arrays.vectors[vector].address());
        launch!(self.kernel, part.queue, Strips::launch(tiles.len()); stages, from, to, tiles.address())
    }
}

/// The most frequent brick whose nodes are alike, free, and without a sink.
fn common_brick(stencil: &Stencil) -> Option<u32> {
    let mut counts: HashMap<u32, usize> = HashMap::new();
    for run in stencil.index.chunk_by(|a, b| a == b).filter(|run| run.len() > 1) {
        *counts.entry(run[0]).or_default() += run.len();
    }
    counts.retain(|&brick, _| {
        stencil.is_level(brick)
            && stencil.weights(brick)[0] > 0.0
            && stencil.brick(brick)[SINK * LANES] == 0.0
    });
    counts.into_iter().max_by_key(|&(brick, count)| (count, brick)).map(|(brick, _)| brick)
}

struct Survey<'a> {
    apron: &'a Apron,
    reach: usize,
    common: Option<u32>,
}

impl Survey<'_> {
    /// Cuts a strip where its texture changes.
    fn stretches(&self, strip: &Region) -> Vec<(Region, Texture)> {
        let reach = self.reach as isize;
        let [first, last] =
            [strip.start[X] - reach, strip.end[X] + reach - 1].map(|i| (i + LANES as isize) as usize / LANES);
        let rows: Vec<_> = (strip.start[Y] - reach..strip.end[Y] + reach)
            .map(|j| (j, &self.apron.index[(j + reach) as usize * self.apron.segments..][first..=last]))
            .collect();
        let (mut stretches, mut done) = (Vec::new(), strip.start[Y]);
        // A shorter one would not repay the rows that it reads twice.
        for run in rows.chunk_by(|a, b| a.1 == b.1).filter(|run| run.len() >= 4 * self.reach) {
            let (start, end) = (run[0].0 + reach, run[run.len() - 1].0 + 1 - reach);
            let texture = if run[0].1.iter().all(|&brick| Some(brick) == self.common) {
                Texture::Plain
            } else {
                Texture::Striped
            };
            stretches
                .extend([(strip.with(Y, done..start), Texture::Mixed), (strip.with(Y, start..end), texture)]);
            done = end;
        }
        stretches.push((strip.with(Y, done..strip.end[Y]), Texture::Mixed));
        stretches.retain(|(stretch, _)| !stretch.is_empty());
        stretches
    }
}

//! The CPU backend: passes in whole segments, which the compiler makes vectors of.

mod forcing;

use std::array::from_fn;
use std::sync::Mutex;

use super::backend::{Arrays, Backend, Forcing, Pass, Tally, Vector, merged};
use super::multigrid::HostAlgebra;
use super::params::Params;
use super::physics::{Kind, Node, UNITS, split_square, visit};
use super::stencil::{self, LANES, LINKS, LOAD, SINK, Stencil, WEIGHT};
use super::study::{AnyStudy, HostDense};
use crate::device::Real;
use crate::device::cpu::simd::widened;
use crate::device::cpu::{Cpu, TileWriter};
use crate::error::Result;
use crate::exchange::Part;
use crate::grid::{Block, Region, Tiles, X, Y, Z};

/// A tile has about this many nodes in each plane, so that three planes of it stay in a second-level cache.
const TILE_NODES: usize = 1 << 13;
const TILE_PLANES: usize = 16;

pub struct Passes {
    cpu: Cpu,
    params: Params,
    block: Block,
    parts: [Tiles; 2],
}

/// What the threads read during a pass.
struct Walk<'a, T> {
    pass: &'a Pass,
    block: &'a Block,
    columns: usize,
    bricks: &'a [[T; LANES]],
    index: &'a [u32],
    from: &'a [T],
    loads: [Option<&'a [T]>; 2],
}

impl<T: Real> Backend<T> for Passes {
    type Device = Cpu;
    type Algebra = HostAlgebra;

    fn new(cpu: &Cpu, params: &Params, block: Block, parts: [Vec<Region>; 2]) -> Result<Self> {
        let size = |region: &Region| {
            let width = region.size()[X].min(TILE_NODES);
            [width, TILE_NODES / width * if params.grid.dimensions == 2 { 4 } else { 1 }, TILE_PLANES]
        };
        Ok(Self {
            cpu: cpu.clone(),
            params: params.clone(),
            block,
            parts: parts.map(|regions| Tiles::cut(&regions, size)),
        })
    }

    fn pass(&self, pass: &Pass, arrays: &mut Arrays<Cpu, T>, part: Part<'_, ()>) -> Result<()> {
        let (before, rest) = arrays.vectors.split_at_mut(pass.to);
        let (to, after) = rest.split_first_mut().expect("the vector exists");
        let (before, after) = (&*before, &*after);
        let input = |vector: Vector| &before.get(vector).unwrap_or_else(|| &after[vector - pass.to - 1])[..];
        let walk = Walk {
            pass,
            block: &self.block,
            columns: stencil::columns(&self.params),
            bricks: arrays.bricks.as_chunks().0,
            index: &arrays.index,
            from: input(pass.from),
            loads: pass.loads.map(|load| load.map(input)),
        };
        let (tally, simd, to) =
            (Mutex::new(&mut arrays.tallies[pass.tally]), self.cpu.simd, &mut to[..self.block.stored()]);
        self.cpu.update_tiles(part.of(&self.parts), [to], &self.block, part.progress, |_, [to]| {
            let found = widened(
                simd,
                #[inline(always)]
                || if walk.block.grid.dimensions == 2 { walk.tile::<4>(to) } else { walk.tile::<6>(to) },
            );
            let tally = &mut **tally.lock().expect("a panic ends the job");
            *tally = merged(*tally, found);
        });
        Ok(())
    }

    fn force(&self, forcing: Forcing, time: f64, arrays: &mut Arrays<Cpu, T>) -> Result<()> {
        forcing::apply(&self.cpu.pool, &self.params.design, &self.block, forcing, time, arrays);
        Ok(())
    }

    fn pick(&self, from: Vector, arrays: &mut Arrays<Cpu, T>) -> Result<()> {
        arrays
            .picked
            .iter_mut()
            .zip(&*arrays.watched)
            .for_each(|(value, &node)| *value = arrays.vectors[from][node]);
        Ok(())
    }

    fn study(
        &self,
        params: &Params,
        stencil: &Stencil,
        _: &Arrays<Cpu, T>,
    ) -> Result<Option<AnyStudy<Cpu, T>>> {
        if params.is_dense() {
            return Ok(Some(Box::new(HostDense::new(&self.cpu, params, stencil)?)));
        }
        params.study().inspect(|_| log::info!("run.kernel names a layout of GPU threads; the CPU takes its own sweep, which has the same bits"));
        Ok(None)
    }
}

#[inline(always)]
fn lanes<T>(values: &[T], start: usize) -> &[T; LANES] {
    values[start..].first_chunk().expect("a field has room for its last segment")
}

impl<T: Real> Walk<'_, T> {
    /// Makes a loop of its own for each kind. `N` is twice the dimensions.
    #[inline(always)]
    fn tile<const N: usize>(&self, to: TileWriter<'_, T>) -> Tally {
        macro_rules! for_kinds {
            ($($kind:ident)*) => { match self.pass.kind { $(Kind::$kind => self.tile_of::<N>(Kind::$kind, to),)* } };
        }
        for_kinds!(Relax RelaxChange RelaxValue Start Residual Balance History Reset Show Absorb Norm Rounding)
    }

    #[inline(always)]
    fn tile_of<const N: usize>(&self, kind: Kind, mut to: TileWriter<'_, T>) -> Tally {
        let (tile, block, pass, number) = (to.tile(), self.block, self.pass, T::from_f64(self.pass.number));
        let (zeros, mut largest, mut limbs) = ([T::ZERO; LANES], [0i64; LANES], [[0.0; LANES]; UNITS.len()]);
        for (j, k) in tile.rows() {
            let (view, row) = (block.view_from([tile.start[X], j, k]), to.row(j, k));
            let index = &self.index[(k * block.axes[Y].cells + j) as usize
                * stencil::segments_in_row(block)
                + tile.start[X] as usize / LANES..];
            let parity = (block.origin()[X] + block.origin()[Y] + block.origin()[Z] + j + k) as usize;
            // Numbers of the width of T keep the masks in its vectors.
            let colors: [T; LANES] = from_fn(|lane| {
                if pass.color.is_none_or(|color| (parity + lane) % 2 == color) { T::ONE } else { T::ZERO }
            });
            for ((out, &brick), at) in row.chunks_mut(LANES).zip(index).zip((view.start..).step_by(LANES)) {
                let brick = &self.bricks[brick as usize * self.columns..][..self.columns];
                let (own, links, inertia) =
                    (&brick[..LINKS], &brick[LINKS..][..N], brick.get(LINKS + N).unwrap_or(&zeros));
                let steps = [1, view.row, view.plane];
                let around: [_; N] = from_fn(|link| {
                    lanes(self.from, if link % 2 == 0 { at - steps[link / 2] } else { at + steps[link / 2] })
                });
                let (center, load) =
                    (lanes(self.from, at), if pass.has_own_load { &own[LOAD] } else { &zeros });
                let added = [
                    self.loads[0].map_or(&zeros, |load| lanes(load, at)),
                    self.loads[1].map_or(&zeros, |load| lanes(load, at)),
                ];
                let mut values = zeros;
                for lane in 0..LANES {
                    let node = Node {
                        sink: own[SINK][lane],
                        weight: own[WEIGHT][lane],
                        inertia: inertia[lane],
                        links: from_fn::<_, N, _>(|link| links[link][lane]),
                    };
                    let (load, around) =
                        (load[lane] + (added[0][lane] + added[1][lane]), from_fn(|link| around[link][lane]));
                    let (value, tallied) =
                        visit(kind, &node, load, center[lane], around, number, colors[lane] > T::ZERO);
                    values[lane] = value;
                    if kind.tallies() {
                        largest[lane] = largest[lane].max(tallied.to_f64().abs().to_bits() as i64);
                    }
                    if kind.sums_squares() {
                        let parts = split_square(tallied.to_f64() * pass.scale);
                        (0..UNITS.len()).for_each(|limb| limbs[limb][lane] += parts[limb]);
                    }
                }
                match out.first_chunk_mut() {
                    _ if kind.sums_squares() => {}
                    Some(whole) => *whole = values,
                    None => out.copy_from_slice(&values[..out.len()]),
                }
            }
        }
        let of_lane = |lane: usize| {
            from_fn(
                |n| if n == 0 { largest[lane] } else { (limbs[n - 1][lane] / UNITS[n - 1]) as i64 } as u64,
            )
        };
        (0..LANES).map(of_lane).fold(Tally::default(), merged)
    }
}

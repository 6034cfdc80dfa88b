//! The CPU backend: passes in whole segments, which the compiler makes vectors of.

mod forcing;

use std::array::from_fn;
use std::sync::Mutex;

use super::backend::{Arrays, Backend, Forcing, Lattice, Pass, Tally, Vector, merged};
use super::multigrid::HostAlgebra;
use super::named_kernels::{AnyNamedSweep, HostDense};
use super::params::Params;
use super::physics::{Kind, Node, UNITS, split_square, visit};
use super::stencil::{self, LANES, LINKS, LOAD, SINK, Stencil, WEIGHT};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, TileWriter};
use halite_exchange::Part;
use halite_grid::{Block, Region, Tiles, X, Y, Z};

/// A tile has about this many nodes in each plane, so that three planes of it stay in a second-level cache.
const TILE_NODES: usize = 1 << 13;
const TILE_PLANES: usize = 8;

pub struct Passes {
    cpu: Cpu,
    params: Params,
    /// By lattice.
    parts: Vec<[Tiles; 2]>,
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

    fn new(cpu: &Cpu, params: &Params, _: Block) -> Result<Self> {
        Ok(Self { cpu: cpu.clone(), params: params.clone(), parts: Vec::new() })
    }

    fn add_lattice(&mut self, parts: [Vec<Region>; 2]) -> Result<()> {
        let size = |region: &Region| {
            let width = region.size()[X].min(TILE_NODES);
            [width, TILE_NODES / width * if self.params.grid.dimensions == 2 { 2 } else { 1 }, TILE_PLANES]
        };
        self.parts.push(parts.map(|regions| Tiles::cut(&regions, size)));
        Ok(())
    }

    fn pass(&self, pass: &Pass, arrays: &mut Arrays<Cpu, T>, part: Part<'_, ()>) -> Result<()> {
        let Lattice { block, bricks, index } = &arrays.lattices[pass.lattice];
        let (before, rest) = arrays.vectors.split_at_mut(pass.to);
        let (to, after) = rest.split_first_mut().expect("the vector exists");
        let (before, after) = (&*before, &*after);
        let input = |vector: Vector| &before.get(vector).unwrap_or_else(|| &after[vector - pass.to - 1])[..];
        let walk = Walk {
            pass,
            block,
            columns: stencil::columns(&self.params),
            bricks: bricks.as_chunks().0,
            index,
            from: input(pass.from),
            loads: pass.loads.map(|load| load.map(input)),
        };
        let (tally, simd, to) =
            (Mutex::new(&mut arrays.tallies[pass.tally]), self.cpu.simd, &mut to[..block.stored()]);
        self.cpu.update_tiles(part.of(&self.parts[pass.lattice]), [to], block, part.progress, |_, [to]| {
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
        forcing::apply(
            &self.cpu.pool,
            &self.params.design,
            &arrays.lattices[0].block.clone(),
            forcing,
            time,
            arrays,
        );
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

    fn named_sweep(
        &self,
        params: &Params,
        stencil: &Stencil,
        _: &Arrays<Cpu, T>,
    ) -> Result<Option<AnyNamedSweep<Cpu, T>>> {
        if params.is_dense() {
            return Ok(Some(Box::new(HostDense::new(&self.cpu, params, stencil)?)));
        }
        params.named_kernel().inspect(|_| log::info!("run.kernel names a layout of GPU threads; the CPU takes its own sweep, which has the same bits"));
        Ok(None)
    }
}

/// A field has room for its last segment to be read whole.
#[inline(always)]
fn segments<T>(values: &[T], start: usize, count: usize) -> &[[T; LANES]] {
    &values[start..].as_chunks().0[..count]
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
        let (tile, block, pass, number) = (to.tile(), self.block, *self.pass, T::from_f64(self.pass.number));
        let (zeros, mut largest, mut limbs) = ([T::ZERO; LANES], [0i64; LANES], [[0.0; LANES]; UNITS.len()]);
        let (bricks, columns, mut last) = (self.bricks, self.columns, zeros);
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
            let (count, steps, at) = (row.len().div_ceil(LANES), [1, view.row, view.plane], view.start);
            let mut around = [segments(self.from, at, count); N];
            for (link, around) in around.iter_mut().enumerate() {
                *around = segments(
                    self.from,
                    if link % 2 == 0 { at - steps[link / 2] } else { at + steps[link / 2] },
                    count,
                );
            }
            let (centers, (whole, rest)) = (segments(self.from, at, count), row.as_chunks_mut());
            let added = [
                self.loads[0].map(|load| segments(load, at, count)),
                self.loads[1].map(|load| segments(load, at, count)),
            ];
            for (segment, &brick) in index[..count].iter().enumerate() {
                let brick = &bricks[brick as usize * columns..][..columns];
                let (own, links, inertia) =
                    (&brick[..LINKS], &brick[LINKS..][..N], brick.get(LINKS + N).unwrap_or(&zeros));
                // Corrections are 0 where no node is free, and stay so.
                if !pass.has_own_load
                    && !own[WEIGHT].iter().fold(false, |any, &weight| any | (weight > T::ZERO))
                {
                    continue;
                }
                let (center, load) = (&centers[segment], if pass.has_own_load { &own[LOAD] } else { &zeros });
                let added = [
                    added[0].map_or(&zeros, |load| &load[segment]),
                    added[1].map_or(&zeros, |load| &load[segment]),
                ];
                let mut values = zeros;
                for lane in 0..LANES {
                    let node = Node {
                        sink: own[SINK][lane],
                        weight: own[WEIGHT][lane],
                        inertia: inertia[lane],
                        links: from_fn::<_, N, _>(|link| links[link][lane]),
                    };
                    let (load, around) = (
                        load[lane] + (added[0][lane] + added[1][lane]),
                        from_fn(|link| around[link][segment][lane]),
                    );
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
                if !kind.sums_squares() {
                    *whole.get_mut(segment).unwrap_or(&mut last) = values;
                }
                if !kind.sums_squares() && segment == whole.len() {
                    rest.copy_from_slice(&last[..rest.len()]);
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

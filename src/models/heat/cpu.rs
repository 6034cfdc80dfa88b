//! The passes on the CPU.

mod dense;
mod pass;
mod weigh;

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Mutex;

use self::dense::DenseSweeper;
use self::pass::Walk;
pub use self::weigh::check_range;
use super::kernels::{AnySweeper, Arrays, Kernels, Lattice, Pass, split_off};
use super::params::Params;
use super::stencil;
use super::weighing::Weighing;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Real;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_exchange::{Halos, Part};
use halite_grid::{Block, Region, Split, Tiles, X};

/// A tile has about this many nodes in each plane, so that three planes of it stay in a second-level cache.
const TILE_NODES: usize = 1 << 13;
const TILE_PLANES: usize = 8;

pub struct CpuKernels<T> {
    cpu: Cpu,
    params: Rc<Params>,
    parts: [Tiles; 2],
    precision: PhantomData<T>,
}

impl<T: Real> Kernels<Cpu, T> for CpuKernels<T> {
    fn new(cpu: &Cpu, params: &Rc<Params>, _: Block, parts: [Vec<Region>; 2]) -> Result<Self> {
        let size = |region: &Region| {
            let width = region.size()[X].min(TILE_NODES);
            [width, TILE_NODES / width * if params.grid.dimensions == 2 { 2 } else { 1 }, TILE_PLANES]
        };
        let parts = parts.map(|regions| Tiles::cut(&regions, size));
        Ok(Self { cpu: cpu.clone(), params: params.clone(), parts, precision: PhantomData })
    }

    fn weigh(&self, bricks: &mut HostBuffer<T>, weighing: Weighing) -> Result<[u64; 3]> {
        Ok(weigh::weigh(&self.cpu.pool, &self.params, bricks, weighing))
    }

    fn pass(&self, pass: &Pass, arrays: &mut Arrays<Cpu, T>, part: Part<'_, ()>) -> Result<()> {
        let Lattice { block, bricks, index } = &arrays.lattice;
        let (to, inputs) = split_off(&mut arrays.vectors, pass.to);
        let (from, loads) = (inputs.get(pass.from), pass.loads.map(|load| load.map(|load| inputs.get(load))));
        let (columns, bricks) = (stencil::columns(&self.params), bricks.as_chunks().0);
        let walk =
            Walk { pass, block, columns, bricks, index, inertia: T::from_f64(arrays.inertia), from, loads };
        let (tally, simd) = (Mutex::new(&mut arrays.tallies[pass.tally]), self.cpu.simd);
        let tiles = part.of(&self.parts);
        self.cpu.update_tiles(tiles, [&mut to[..block.stored()]], block, part.progress, |_, [to]| {
            let found = widened(
                simd,
                #[inline(always)]
                || if block.grid.dimensions == 2 { walk.tile::<4>(to) } else { walk.tile::<6>(to) },
            );
            if pass.kind.tallies() {
                found.add_to(&mut tally.lock().expect("a panic ends the job"));
            }
        });
        Ok(())
    }

    fn sweeper(
        &self,
        _: &Comm,
        _: &Split,
        lattice: &Lattice<Cpu, T>,
        _: &Halos<Cpu, T>,
    ) -> Result<AnySweeper<Cpu, T>> {
        if self.params.is_dense() {
            return Ok(Some(Box::new(DenseSweeper::new(
                &self.cpu,
                &self.params,
                &lattice.download(&self.cpu, &self.params)?,
            )?)));
        }
        if self.params.named_kernel().is_some() {
            log::info!(
                "run.kernel names a layout of GPU threads; the CPU takes its own sweep, which has the same bits"
            );
        }
        Ok(None)
    }
}

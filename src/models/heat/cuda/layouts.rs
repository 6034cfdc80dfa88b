//! The stencil kernels `plain`, `strided`, `shared` and `regrouped` of Gummadi (2014): a study of memory
//! layouts, which no default uses. `docs/heat.md` compares them.

use std::array::from_fn;
use std::time::Instant;

use super::arguments::{PassLayout, StencilLayout, named_program};
use crate::kernels::{Arrays, NEXT, Pass, STATE, Sweeper};
use crate::params::{Layout, NamedKernel, Params};
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Kernel, Launch, Pointer};
use halite_device::{Device, Real};
use halite_exchange::Halos;
use halite_grid::{Block, Region, X};

type Parameters<T> = (StencilLayout<T>, PassLayout<T>, i32, Pointer<T>, Pointer<T>, i32);

pub struct LayoutSweeper<T> {
    cuda: Cuda,
    block: Block,
    sweep: Kernel<Parameters<T>>,
    launch: Launch,
    occupancy: f64,
    /// The size of a tile without its halo.
    tile: [usize; 3],
    /// For `regrouped`: the old and the new state, tile after tile.
    regrouped: Vec<DeviceBuffer<T>>,
    is_regrouped: bool,
    regroup_seconds: f64,
}

impl<T: Real> LayoutSweeper<T> {
    pub fn new(cuda: &Cuda, params: &Params, kernel: NamedKernel, block: Block) -> Result<Self> {
        let program = named_program::<T>("heat/named_kernels/layouts.cu", params, kernel);
        let (sweep, dimensions) = (Kernel::load(cuda, program, "sweep")?, params.grid.dimensions);
        let tile = from_fn(|axis| if axis < dimensions { kernel.tile } else { 1 });
        let tiles: usize = (0..3).map(|axis| block.local().size()[axis].div_ceil(tile[axis])).product();
        let launch = match kernel.layout {
            Layout::Plain | Layout::Strided => Launch::over(block.local().cells(), kernel.threads),
            _ => Launch { blocks: [tiles, 1], threads: [kernel.threads, 1] },
        };
        let mut regrouped = Vec::new();
        if kernel.layout == Layout::Regrouped {
            let length = tiles * (kernel.tile + 2).pow(dimensions as u32);
            regrouped.extend([cuda.zeros(length)?, cuda.zeros(length)?]);
        }
        let (cuda, occupancy) = (cuda.clone(), sweep.occupancy(kernel.threads)?);
        Ok(Self {
            cuda,
            block,
            sweep,
            launch,
            occupancy,
            tile,
            regrouped,
            is_regrouped: false,
            regroup_seconds: 0.0,
        })
    }

    /// On the host, as Gummadi does it. The time includes the copies to and fro.
    fn regroup(&mut self, state: &DeviceBuffer<T>) -> Result<()> {
        self.cuda.stream().synchronize()?;
        let (start, padded) = (Instant::now(), self.block.padded());
        let state = self.cuda.read(state, 0..self.block.stored())?;
        let mut tiles = vec![T::ZERO; self.regrouped[0].len()];
        let halo = self.block.axes.map(|axis| axis.halo);
        let size = from_fn(|axis| self.tile[axis] + 2 * halo[axis] as usize);
        let with_halo = |tile: Region| Region::of_size(size).moved(tile.start).relative_to(halo);
        for (n, tile) in self.block.local().pieces(self.tile).map(with_halo).enumerate() {
            let known = tile.intersection(&padded);
            for first in known.rows().map(|(y, z)| [known.start[X], y, z]) {
                let row = &state[padded.index_of(first)..][..known.size()[X]];
                tiles[n * tile.cells() + tile.index_of(first)..][..row.len()].copy_from_slice(row);
            }
        }
        self.regrouped[0].upload(0, &tiles)?;
        self.regroup_seconds += start.elapsed().as_secs_f64();
        Ok(())
    }
}

impl<T: Real> Sweeper<Cuda, T> for LayoutSweeper<T> {
    fn relax(
        &mut self,
        passes: &[Pass],
        arrays: &mut Arrays<Cuda, T>,
        halos: &mut Halos<Cuda, T>,
    ) -> Result<usize> {
        for (n, pass) in passes.iter().enumerate() {
            halos.exchange(&mut arrays.vectors[STATE])?;
            if !self.regrouped.is_empty() && !std::mem::replace(&mut self.is_regrouped, true) {
                self.regroup(&arrays.vectors[STATE])?;
            }
            let (stencil, layout) = (StencilLayout::new(&arrays.lattice), PassLayout::new(pass, arrays));
            let [old, new] =
                [0, 1].map(|n| self.regrouped.get(n).map_or(Pointer::NULL, DeviceBuffer::pointer));
            // Until the last sweep, `regrouped` writes only the faces of the block to the plain vector.
            let arguments = (stencil, layout, pass.kind as i32, old, new, i32::from(n + 1 == passes.len()));
            // SAFETY: the launch and the regrouped copies were sized for the block, which the vectors cover.
            unsafe { self.sweep.launch(self.cuda.stream(), self.launch, arguments) }?;
            self.regrouped.reverse();
            arrays.vectors.swap(STATE, NEXT);
        }
        Ok(passes.len())
    }

    fn forget_state(&mut self) {
        self.is_regrouped = false;
    }

    fn occupancy(&self) -> Option<f64> {
        Some(self.occupancy)
    }

    fn regroup_seconds(&self) -> f64 {
        self.regroup_seconds
    }
}

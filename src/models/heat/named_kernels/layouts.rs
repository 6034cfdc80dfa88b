//! The stencil kernels `plain`, `strided`, `shared` and `regrouped`.

use std::array::from_fn;
use std::time::Instant;

use super::{NamedSweep, named_program};
use crate::backend::{Arrays, Pass};
use crate::cuda::{PassLayout, StencilLayout};
use crate::params::{Layout, NamedKernel, Params};
use halite_base::Result;
use halite_device::cuda::{Address, Cuda, DeviceBuffer, Kernel, Launch, Module};
use halite_device::{Device, Real};
use halite_grid::{Block, Region, X};
use halite_output::summary::Results;

pub struct Layouts<T> {
    cuda: Cuda,
    block: Block,
    sweep: Kernel,
    launch: Launch,
    occupancy: f64,
    /// The size of a tile without its halo.
    tile: [usize; 3],
    /// For `regrouped`: the old and the new state, tile after tile.
    regrouped: Vec<DeviceBuffer<T>>,
    is_regrouped: bool,
    regroup_seconds: f64,
}

impl<T: Real> Layouts<T> {
    pub fn new(cuda: &Cuda, params: &Params, kernel: NamedKernel, block: Block) -> Result<Self> {
        let program = named_program::<T>("heat/named_kernels/layouts.cu", params, kernel);
        let (sweep, dimensions) = (Module::load(cuda, &program)?.kernel("sweep")?, params.grid.dimensions);
        let tile = from_fn(|axis| if axis < dimensions { kernel.tile } else { 1 });
        let tiles: usize = (0..3).map(|axis| block.local().size()[axis].div_ceil(tile[axis])).product();
        let launch = match kernel.layout {
            Layout::Plain | Layout::Strided => Launch::over(block.local().cells(), kernel.threads),
            _ => Launch { blocks: [tiles, 1], threads: [kernel.threads, 1] },
        };
        let copies = (0..2).filter(|_| kernel.layout == Layout::Regrouped);
        Ok(Self {
            cuda: cuda.clone(),
            block,
            occupancy: sweep.occupancy(kernel.threads)?,
            sweep,
            launch,
            tile,
            regrouped: copies
                .map(|_| cuda.zeros(tiles * (kernel.tile + 2).pow(dimensions as u32)))
                .collect::<Result<_>>()?,
            is_regrouped: false,
            regroup_seconds: 0.0,
        })
    }

    /// On the host, as Gummadi does it. The time includes the copies to and fro.
    fn regroup(&mut self, state: &DeviceBuffer<T>) -> Result<()> {
        self.cuda.stream.synchronize()?;
        let (start, padded) = (Instant::now(), self.block.padded());
        let (state, mut tiles) =
            (self.cuda.read(state, 0..self.block.stored())?, vec![T::ZERO; self.regrouped[0].len()]);
        let halo = self.block.axes.map(|axis| axis.halo);
        let with_halo = |tile: Region| {
            Region::new(from_fn(|axis| {
                tile.start[axis] - halo[axis]..tile.start[axis] + self.tile[axis] as isize + halo[axis]
            }))
        };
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

impl<T: Real> NamedSweep<Cuda, T> for Layouts<T> {
    fn sweep(&mut self, pass: &Pass, arrays: &mut Arrays<Cuda, T>, publish: bool) -> Result<()> {
        if !self.regrouped.is_empty() && !std::mem::replace(&mut self.is_regrouped, true) {
            self.regroup(&arrays.vectors[pass.from])?;
        }
        let (stencil, layout) = (StencilLayout::new(&arrays.lattices[0]), PassLayout::new(pass, arrays));
        let [old, new] = [0, 1].map(|n| self.regrouped.get(n).map_or(Address::NULL, DeviceBuffer::address));
        let (kind, publish) = (pass.kind as i32, i32::from(publish));
        self.regrouped.reverse();
        let arguments = &mut [
            (&stencil).into(),
            (&layout).into(),
            (&kind).into(),
            (&old).into(),
            (&new).into(),
            (&publish).into(),
        ];
        self.sweep.launch(&self.cuda.stream, self.launch, arguments)
    }

    fn forget_state(&mut self) {
        self.is_regrouped = false;
    }

    fn performance(&self) -> Results {
        Results::from_iter([
            ("regroup_seconds".into(), self.regroup_seconds.into()),
            ("occupancy".into(), self.occupancy.into()),
        ])
    }
}

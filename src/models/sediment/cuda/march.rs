//! The kernels that pass over the lattice, each with its own tiles.

use super::{Sweeps, program};
use crate::params::Given;
use crate::scheme::Scheme;
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{
    Address, Argument, Cuda, DeviceBuffer, Kernel, Module, Stream, Strips, TileLayout,
};
use halite_grid::{Region, X, Y};

#[derive(Clone, Copy)]
pub struct Task {
    pub steps: usize,
    /// Of the state that it leaves. The classic scheme needs a pass of its own for that.
    pub finds_rate: bool,
    pub is_piloted: bool,
}

/// What all of a case's marches are made from.
pub struct Marches<'a, T> {
    pub cuda: &'a Cuda,
    pub scheme: &'a Scheme<T>,
    /// A bit for each `Given` that is stored.
    pub varying: i64,
    pub parts: &'a dyn Fn([usize; 3]) -> [Vec<Region>; 2],
}

pub struct March {
    kernel: Kernel,
    parts: [DeviceBuffer<TileLayout>; 2],
}

impl<T: Real> Marches<'_, T> {
    pub fn load(&self, Task { steps, finds_rate, is_piloted }: Task) -> Result<March> {
        let is_lean = self.scheme.layers == 0
            && (self.varying % (1 << Given::Basement as usize)) >> Given::SeaSand as usize == 0;
        let (source, cells, reach) = match self.scheme.classic && steps > 0 {
            true => ("sediment/classic.cu", 1, 2),
            false => ("sediment/conservative.cu", 2, steps + usize::from(finds_rate)),
        };
        // Many stages need all the registers. One is bound by memory, and gains from more warps.
        let (warps, most_rows) = match steps {
            2.. => (8, 512),
            _ => (12, 128),
        };
        let strips = Strips { cells, reach, ahead: if is_lean { 3 } else { 2 }, most_rows };
        let program = strips
            .specialize::<T>(program(source, self.scheme, self.varying, is_piloted), &self.scheme.block)
            .define("STEPS", steps as i64)
            .define("RATE", finds_rate)
            .define("BLOCKS", warps as i64);
        let kernel = Module::load(self.cuda, &program)?.kernel("sweep")?;
        let cost = |is_at_side| if is_at_side { 1.5 } else { 1.0 };
        let [interior, border] =
            strips.tiles(&kernel, self.parts, |strip| self.stretches(strip, reach), cost)?.map(|tiles| {
                let tiles: Vec<_> = tiles.iter().map(|(tile, _)| TileLayout::from(tile)).collect();
                DeviceBuffer::holding(self.cuda, &tiles)
            });
        Ok(March { kernel, parts: [interior?, border?] })
    }

    /// Parts a strip into those that have rivers or fixed cells within reach, and so take longer, and the rest.
    fn stretches(&self, strip: Region, reach: usize) -> Vec<(Region, bool)> {
        let (block, reach) = (&self.scheme.block, reach as isize);
        let inner = |axis: usize| {
            reach + 1 - block.origin()[axis]..block.axes[axis].total - reach - 1 - block.origin()[axis]
        };
        let plain = strip.intersection(&strip.with(Y, inner(Y)));
        match self.scheme.has_fixed_sides() || !self.scheme.influxes.is_empty() {
            false => vec![(strip, false)],
            _ if plain.is_empty() || strip.start[X] < inner(X).start || strip.end[X] > inner(X).end => {
                vec![(strip, true)]
            }
            _ => strip
                .around(&plain)
                .into_iter()
                .filter(|side| !side.is_empty())
                .map(|side| (side, true))
                .chain([(plain, false)])
                .collect(),
        }
    }
}

impl March {
    pub fn launch<T: Real>(
        &self,
        sweeps: &Sweeps<T>,
        (is_border, stream): (bool, &Stream),
        [old, new]: [Address; 2],
        now: Argument<'_>,
    ) -> Result<()> {
        let tiles = &self.parts[usize::from(is_border)];
        let (list, findings) = (tiles.address(), sweeps.findings.address());
        let arguments = &mut [
            (&old).into(),
            (&new).into(),
            (&list).into(),
            (&findings).into(),
            (&sweeps.layout).into(),
            now,
        ];
        self.kernel.launch(stream, Strips::launch(tiles.len()), arguments)
    }
}

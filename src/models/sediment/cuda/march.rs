//! A kernel that passes over the lattice, with its tiles.

use std::rc::Rc;

use super::layout::{SchemeLayout, Setup, Task};
use crate::kernels::{Fields, Findings, Parts};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Cuda, CudaType, DeviceBuffer, Kernel, Pointer, Stream, Strips, TileLayout};
use halite_exchange::Part;
use halite_grid::{Region, X, Y};

type Sweep<T, I> =
    Kernel<(Pointer<T>, Pointer<T>, Pointer<TileLayout>, Pointer<Findings>, SchemeLayout<T>, I)>;

/// `I` is `Instants`, or a pointer to them if the GPU chooses the step.
pub struct March<T, I> {
    pub setup: Rc<Setup>,
    kernel: Sweep<T, I>,
    parts: [DeviceBuffer<TileLayout>; 2],
}

impl<T: Real, I: CudaType> March<T, I> {
    pub fn load(setup: &Rc<Setup>, parts: Parts<'_>, task: Task) -> Result<Self> {
        let Setup { cuda, params, block, .. } = &**setup;
        let (source, cells, reach) = match params.classic && task.steps > 0 {
            true => ("sediment/classic.cu", 1, 2),
            false => ("sediment/conservative.cu", 2, task.steps + usize::from(task.finds_rate)),
        };
        // Many stages need all the registers. One is bound by memory, and gains from more warps.
        let (warps, most_rows) = if task.steps > 1 { (8, 512) } else { (12, 128) };
        let is_lean = params.pace.layers == 0 && params.further_varying_fields() == 0;
        let strips = Strips { cells, reach, ahead: if is_lean { 3 } else { 2 }, most_rows };
        let is_pointer = size_of::<I>() == size_of::<Pointer<T>>();
        let program = strips.specialize::<T>(setup.program::<T>(source, task), block).define("BLOCKS", warps);
        let kernel = Kernel::load(cuda, program.define("DT_ON_GPU", is_pointer), "sweep")?;
        let cost = |is_at_side| if is_at_side { 1.5 } else { 1.0 };
        let tiles = strips.tiles(&kernel, parts, |strip| stretches(setup, strip, reach), cost)?;
        Ok(Self { setup: setup.clone(), kernel, parts: [upload(cuda, &tiles[0])?, upload(cuda, &tiles[1])?] })
    }

    /// Queues the pass from `fields.state` to `fields.next`.
    ///
    /// # Safety
    /// If `now` is a pointer, it must lead to allocated instants whose layers lie in the record.
    pub unsafe fn launch(&self, part: &Part<'_, Stream>, fields: &Fields<Cuda, T>, now: I) -> Result<()> {
        let (tiles, findings) = (part.of(&self.parts), self.setup.findings.borrow().pointer().cast());
        let (old, new) = (fields.state.pointer(), fields.next.pointer());
        let arguments = (old, new, tiles.pointer(), findings, self.setup.scheme(fields), now);
        // SAFETY: there is a thread block for each tile, and `scheme` has checked the fields' lengths. A tile
        // lies in the block, and reads no further than its halo; an interior one reads none of the halo.
        unsafe { self.kernel.launch(part.queue, Strips::launch(tiles.len()), arguments) }
    }
}

fn upload(cuda: &Cuda, tiles: &[(Region, bool)]) -> Result<DeviceBuffer<TileLayout>> {
    DeviceBuffer::holding(cuda, &tiles.iter().map(|(tile, _)| tile.into()).collect::<Vec<_>>())
}

/// Parts a strip into those that have rivers or fixed cells within reach, and so take longer, and the rest.
fn stretches(Setup { params, block, .. }: &Setup, strip: Region, reach: usize) -> Vec<(Region, bool)> {
    let (origin, margin) = (block.origin(), reach as isize + 1);
    let inner = |axis: usize| margin - origin[axis]..block.axes[axis].total - margin - origin[axis];
    let plain = strip.intersection(&strip.with(Y, inner(Y)));
    if !params.has_fixed_sides() && params.influxes.is_empty() {
        vec![(strip, false)]
    } else if plain.is_empty() || strip.start[X] < inner(X).start || strip.end[X] > inner(X).end {
        vec![(strip, true)]
    } else {
        strip.around(&plain).into_iter().map(|side| (side, true)).chain([(plain, false)]).collect()
    }
}

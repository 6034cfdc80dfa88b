//! A kernel that passes over the lattice, with its tiles.

use std::rc::Rc;

use super::layout::{Setup, Task};
use crate::explicit::kernels::Findings;
use crate::fields::{Array, Fields};
use crate::gpu_lattice::{GpuLattice, SchemeLayout};
use crate::stepper::Parts;
use halite_base::Result;
use halite_device::cuda::{Cuda, CudaType, DeviceBuffer, Kernel, Pointer, Stream, Strips, TileLayout};
use halite_exchange::Part;
use halite_grid::{Region, X, Y};

type Sweep<I> = Kernel<(Pointer<f64>, Pointer<f64>, Pointer<TileLayout>, Pointer<Findings>, SchemeLayout, I)>;

/// `I` is `Instants`, or a pointer to them if the GPU chooses the step.
pub struct March<I> {
    pub setup: Rc<Setup>,
    kernel: Sweep<I>,
    parts: [DeviceBuffer<TileLayout>; 2],
}

impl<I: CudaType> March<I> {
    pub fn load(setup: &Rc<Setup>, parts: Parts<'_>, task: Task) -> Result<Self> {
        let GpuLattice { cuda, params, block } = &setup.lattice;
        let (source, cells, reach) = match params.is_classic() && task.steps > 0 {
            true => ("sediment/classic.cu", 1, 2),
            false => ("sediment/conservative.cu", 2, task.steps + usize::from(task.finds_rate)),
        };
        // Many stages need all the registers. One is bound by memory, and gains from more warps.
        let (warps, most_rows) = match task.steps {
            2.. => (8, 512),
            // Strata make some tiles slower than others, and short tiles even that out.
            1 if params.pace.layers > 0 => (12, 16 * reach),
            _ => (12, 128),
        };
        let is_lean = params.pace.layers == 0 && params.further_varying_fields() == 0;
        let strips = Strips { cells, reach, ahead: if is_lean { 3 } else { 2 }, most_rows };
        let is_pointer = size_of::<I>() == size_of::<Pointer<f64>>();
        let program = strips.specialize::<f64>(setup.program(source, task), block).define("BLOCKS", warps);
        let kernel = Kernel::load(cuda, program.define("DT_ON_GPU", is_pointer), "sweep")?;
        let cost = |is_at_side| if is_at_side { 1.5 } else { 1.0 };
        let tiles = strips.tiles(&kernel, parts, |strip| stretches(&setup.lattice, strip, reach), cost)?;
        Ok(Self { setup: setup.clone(), kernel, parts: [upload(cuda, &tiles[0])?, upload(cuda, &tiles[1])?] })
    }

    /// Queues the pass from the state to the next.
    ///
    /// # Safety
    /// If `now` is a pointer, it must lead to allocated instants whose layers lie in the record.
    pub unsafe fn launch(&self, part: &Part<'_, Stream>, fields: &Fields<Cuda>, now: I) -> Result<()> {
        let (tiles, findings) = (part.of(&self.parts), self.setup.findings.borrow().pointer().cast());
        let (old, new) = (fields[Array::State].pointer(), fields[Array::Next].pointer());
        let arguments = (old, new, tiles.pointer(), findings, self.setup.lattice.scheme(fields), now);
        // SAFETY: there is a thread block for each tile, and `scheme` has checked the fields' lengths. A tile
        // lies in the block, and reads no further than its halo; an interior one reads none of the halo.
        unsafe { self.kernel.launch(part.queue, Strips::launch(tiles.len()), arguments) }
    }
}

fn upload(cuda: &Cuda, tiles: &[(Region, bool)]) -> Result<DeviceBuffer<TileLayout>> {
    DeviceBuffer::holding(cuda, &tiles.iter().map(|(tile, _)| tile.into()).collect::<Vec<_>>())
}

/// Parts a strip into those that have influxes or fixed sides within reach, and so take longer, and the rest.
fn stretches(
    GpuLattice { params, block, .. }: &GpuLattice,
    strip: Region,
    reach: usize,
) -> Vec<(Region, bool)> {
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

//! The passes of a long step on a GPU, which are the kernels of `kernels/sediment/long/`.

#![allow(unsafe_code)]

use std::sync::Arc;

use super::kernels::{Inlet, Kernels, Pass, Problem, Round, Stages, Step, Tally};
use crate::fields::{Array, Fields};
use crate::gpu_lattice::{GpuLattice, SchemeLayout};
use crate::params::Params;
use crate::stepper::Parts;
use halite_base::{Error, Result};
use halite_device::cuda::{
    BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Pointer, Program, Stream, Strips, TileLayout,
};
use halite_exchange::Part;
use halite_grid::{Block, Region, X, Y};

const LANES: usize = 32;
/// In a thread block of a pass, as in `passes.cuh`.
const PASS_WARPS: usize = 8;
/// In a thread block of a sweep, as in `sweep.cuh`.
const SWEEP_WARPS: usize = 2;

halite_device::mirror! {
    struct ForcingLayout as Forcing {
        inlets: Pointer<Inlet>,
        factors: Pointer<f64>,
        tally: Pointer<Tally>,
    }

    struct SweepTile as SweepTile {
        due: [u32; LANES],
        awaited: [[u32; LANES]; 4],
        wake_round: u64,
        last_round: u64,
    }
}

halite_device::kernels! {
    struct StepKernels {
        find_power(scheme: SchemeLayout, step: Step, forcing: ForcingLayout),
        find_faces(scheme: SchemeLayout, step: Step, forcing: ForcingLayout),
        move_volume(scheme: SchemeLayout, step: Step, forcing: ForcingLayout),
        finish_step(scheme: SchemeLayout, step: Step, forcing: ForcingLayout),
        start_sweep(scheme: SchemeLayout, step: Step, forcing: ForcingLayout, problem: i32, tiles: Pointer<SweepTile>, first_round: u64),
        take_round(scheme: SchemeLayout, step: Step, forcing: ForcingLayout, problem: i32, tiles: Pointer<SweepTile>, round: Round),
    }
}

// SAFETY: a tally is only words of one size, so it has no padding and takes any bits.
unsafe impl bytemuck::Pod for Tally {}
// SAFETY: as above.
unsafe impl bytemuck::Zeroable for Tally {}

type Numbers = Pointer<f64>;
type TakeStages = Kernel<(BlockLayout, Pointer<TileLayout>, Numbers, Numbers, Numbers, Numbers, Stages)>;

pub struct CudaKernels {
    lattice: GpuLattice,
    kernels: StepKernels,
    take_stages: TakeStages,
    /// Of the stages, in the interior and on the border.
    strips: [DeviceBuffer<TileLayout>; 2],
    tiles: DeviceBuffer<SweepTile>,
    inlets: DeviceBuffer<Inlet>,
    factors: DeviceBuffer<f64>,
    tally: DeviceBuffer<Tally>,
}

impl CudaKernels {
    /// Checks that the buffers hold all that a kernel reaches in this step.
    fn arguments(&self, step: &Step, fields: &Fields<Cuda>) -> (SchemeLayout, Step, ForcingLayout) {
        assert!(step.inlets as usize == self.inlets.len() && step.tectonics as usize == self.factors.len());
        assert!((step.layer as u64) < self.lattice.params.pace.layers.max(1));
        let (inlets, factors, tally) = (self.inlets.pointer(), self.factors.pointer(), self.tally.pointer());
        (self.lattice.scheme(fields), *step, ForcingLayout { inlets, factors, tally })
    }

    /// A warp for each tile.
    fn sweep_launch(&self) -> Launch {
        Launch { blocks: [self.tiles.len().div_ceil(SWEEP_WARPS), 1], threads: [LANES, SWEEP_WARPS] }
    }
}

impl Kernels<Cuda> for CudaKernels {
    fn new(cuda: &Cuda, params: &Arc<Params>, block: Block, stages: usize, parts: Parts<'_>) -> Result<Self> {
        if i32::try_from(block.stored()).is_err() {
            return Err(Error::refused("long steps take at most 2^31 cells on each GPU; use more ranks"));
        }
        let lattice = GpuLattice::new(cuda, params, block);
        let program = lattice
            .program("sediment/long/step.cu")
            .define("RIVERS", params.rivers.is_some())
            .define("UNIFORM_RATIO", params.has_uniform_ratio());
        let strips = Strips { cells: 2, reach: stages, ahead: 3, most_rows: 128 };
        let of_stages = strips.specialize::<f64>(Program::new::<f64>("sediment/long/stages.cu"), &block);
        let take_stages = Kernel::load(cuda, of_stages, "take_stages")?;
        let [interior, border] = strips.tiles(&take_stages, parts, |strip| vec![(strip, ())], |()| 1.0)?;
        let upload = |tiles: Vec<(Region, ())>| {
            DeviceBuffer::holding(cuda, &tiles.iter().map(|(tile, ())| tile.into()).collect::<Vec<_>>())
        };
        let size = block.local().size();
        Ok(Self {
            kernels: StepKernels::load(cuda, program)?,
            take_stages,
            strips: [upload(interior)?, upload(border)?],
            tiles: DeviceBuffer::zeros(cuda, size[X].div_ceil(LANES) * size[Y].div_ceil(LANES))?,
            inlets: DeviceBuffer::zeros(cuda, params.loads().count())?,
            factors: DeviceBuffer::zeros(cuda, params.tectonics.len())?,
            tally: DeviceBuffer::zeros(cuda, 1)?,
            lattice,
        })
    }

    fn begin(&mut self, inlets: &[Inlet], factors: &[f64]) -> Result<()> {
        self.inlets.upload(0, inlets)?;
        self.factors.upload(0, factors)?;
        self.tally.clear_first(1)
    }

    fn pass(&mut self, pass: Pass, step: &Step, fields: &mut Fields<Cuda>) -> Result<()> {
        let kernel = match pass {
            Pass::Power => &self.kernels.find_power,
            Pass::Faces => &self.kernels.find_faces,
            Pass::Volume => &self.kernels.move_volume,
            Pass::Finish => &self.kernels.finish_step,
        };
        let ([width, height, _], threads) = (self.lattice.block.local().size(), LANES * PASS_WARPS);
        let blocks = kernel.resident_blocks(threads)?.min(width.div_ceil(threads) * height);
        let launch = Launch { blocks: [blocks, 1], threads: [LANES, PASS_WARPS] };
        // SAFETY: `arguments` has checked the buffers. A thread reaches its cell and that cell's neighbors, for which the
        // block has a halo.
        unsafe { kernel.launch(self.lattice.cuda.stream(), launch, self.arguments(step, fields)) }
    }

    fn take_stages(
        &mut self,
        stages: &Stages,
        fields: &mut Fields<Cuda>,
        part: Part<'_, Stream>,
    ) -> Result<()> {
        let (block, strips) = (&self.lattice.block, part.of(&self.strips));
        let [offsets, conductances, rises, next] =
            [Array::Offset, Array::Conductance, Array::Budget, Array::NextOffset].map(|array| {
                assert_eq!(fields[array].len(), 2 * block.stored());
                fields[array].pointer()
            });
        let arguments = (block.into(), strips.pointer(), offsets, conductances, rises, next, *stages);
        // SAFETY: there is a thread block for each strip, and each array has two fields. A strip lies in the block, and
        // reads no further than its halo; an interior one reads none of the halo.
        unsafe { self.take_stages.launch(part.queue, Strips::launch(strips.len()), arguments) }
    }

    fn start_sweep(
        &mut self,
        problem: Problem,
        step: &Step,
        first_round: u64,
        fields: &mut Fields<Cuda>,
    ) -> Result<()> {
        let (scheme, step, forcing) = self.arguments(step, fields);
        let arguments = (scheme, step, forcing, problem as i32, self.tiles.pointer(), first_round);
        // SAFETY: as for a pass. Warps beyond the last tile do nothing.
        unsafe { self.kernels.start_sweep.launch(self.lattice.cuda.stream(), self.sweep_launch(), arguments) }
    }

    fn take_round(
        &mut self,
        problem: Problem,
        step: &Step,
        round: Round,
        fields: &mut Fields<Cuda>,
    ) -> Result<()> {
        let (scheme, step, forcing) = self.arguments(step, fields);
        let arguments = (scheme, step, forcing, problem as i32, self.tiles.pointer(), round);
        // SAFETY: as for the start. A tile's bits stand only for cells of the block, and it wakes only tiles of the block.
        unsafe { self.kernels.take_round.launch(self.lattice.cuda.stream(), self.sweep_launch(), arguments) }
    }

    fn tally(&self) -> Result<Tally> {
        self.tally.first().map(|[tally]| tally)
    }
}

//! A field's values on a region, computed or widened by a GPU.

#![allow(unsafe_code)]

use halite_base::Result;
use halite_device::cpu::Pool;
use halite_device::cuda::{Cuda, DeviceBuffer, GpuSlice, Kernel, Launch, PinnedBuffer, Pointer, Program};
use halite_device::mirror;
use halite_grid::{Grid, Precision, Region, View, X};
use halite_readers::PlainPart;

use super::host::{Computed, START_STEP};

const THREADS: usize = 256;
/// The numbers that a thread reads from a file at once.
const READ_CELLS: usize = 1 << 16;
const NO_FAULT: u64 = u64::MAX;

/// The sources that `kernels/sample.cu` has after the types of stored number.
const UNIFORM: i32 = 11;
const FORMULA: i32 = 12;
const RANDOM: i32 = 13;

mirror! {
    struct Sampling as Sampling {
        first: [isize; 3],
        size: [usize; 3],
        shape: [usize; 3],
        spacing: [f64; 3],
        within: f64,
        source: i32,
        is_single: bool,
        number: f64,
        seed: u64,
        step: u64,
        start: usize,
        row: usize,
        plane: usize,
    }
}

/// Where a region's values go.
pub struct GpuTarget<'a> {
    pub memory: &'a GpuSlice<'a>,
    pub view: View,
    pub precision: Precision,
}

/// Pinned memory on the way to a GPU, which is kept for the next slab.
#[derive(Default)]
pub struct Staging(Option<PinnedBuffer>);

impl Staging {
    pub fn room(&mut self, cuda: &Cuda, bytes: usize) -> Result<&mut [u8]> {
        let kept = self.0.take().and_then(|mut kept| (kept.as_mut_slice().len() >= bytes).then_some(kept));
        let buffer = self.0.insert(kept.map_or_else(|| PinnedBuffer::new(cuda, bytes), Ok)?);
        Ok(&mut buffer.as_mut_slice()[..bytes])
    }
}

impl GpuTarget<'_> {
    /// From dense values in its precision.
    pub fn upload(&self, values: &[u8], mut size: [usize; 3]) -> Result<()> {
        let (View { start, row, plane }, bytes) = (self.view, self.precision.bytes());
        size[X] *= bytes;
        self.memory.upload_box(
            values,
            View { start: start * bytes, row: row * bytes, plane: plane * bytes },
            size,
        )
    }
}

/// The sampling, the stored numbers, the target, and the first place whose value is not finite.
type SampleKernel = Kernel<(Sampling, Pointer<u8>, Pointer<u8>, Pointer<u64>)>;

pub struct GpuSampler {
    grid: Grid,
    kernel: SampleKernel,
    fault: DeviceBuffer<u64>,
    stored: DeviceBuffer<u8>,
}

impl GpuSampler {
    /// Only a formula has a kernel of its own.
    pub fn load(cuda: &Cuda, grid: Grid, computed: Option<Computed<'_>>) -> Result<Self> {
        let (header, body) = match computed {
            Some(Computed::Formula(formula)) => ("#include \"elementary.cuh\"\n", formula.to_cuda()),
            _ => ("", "return 0;".into()),
        };
        let formula = format!(
            "{header}__device__ double formula(double x, double y, double z, double t) {{\n{body}\n}}\n"
        );
        let program = Program::new::<f64>("sample.cu").with_generated("formula.cuh", formula);
        let kernel = Kernel::load(cuda, program, "sample")?;
        Ok(Self { grid, kernel, fault: DeviceBuffer::zeros(cuda, 1)?, stored: DeviceBuffer::zeros(cuda, 0)? })
    }

    /// Returns the first place in the region whose value is not finite in the target's precision.
    pub fn compute(
        &self,
        computed: Computed<'_>,
        region: &Region,
        to: &GpuTarget<'_>,
    ) -> Result<Option<usize>> {
        match computed {
            Computed::Uniform(value) => self.run((UNIFORM, value, 0), region, to),
            Computed::Formula(_) => self.run((FORMULA, 0.0, 0), region, to),
            Computed::Random { amplitude, seed } => self.run((RANDOM, amplitude, seed), region, to),
        }
    }

    /// The same for a file's numbers, which travel in their own type.
    pub fn widen(
        &mut self,
        (pool, staging): (&Pool, &mut Staging),
        part: &PlainPart<'_>,
        region: &Region,
        to: &GpuTarget<'_>,
    ) -> Result<Option<usize>> {
        let (cuda, width) = (to.memory.cuda, part.number_type().bytes());
        let stored = staging.room(cuda, region.cells() * width)?;
        let reads = pool.map_chunks(stored, READ_CELLS * width, 1, |n, run| part.read(n * READ_CELLS, run));
        reads.into_iter().collect::<Result<()>>()?;
        if self.stored.len() < stored.len() {
            self.stored = DeviceBuffer::zeros(cuda, stored.len())?;
        }
        self.stored.upload(0, stored)?;
        self.run((part.number_type() as i32, 0.0, 0), region, to)
    }

    fn run(
        &self,
        (source, number, seed): (i32, f64, u64),
        region: &Region,
        to: &GpuTarget<'_>,
    ) -> Result<Option<usize>> {
        let (grid, size, View { start, row, plane }) = (self.grid, region.size(), to.view);
        let sampling = Sampling {
            first: region.start,
            size,
            shape: grid.shape,
            spacing: std::array::from_fn(
                |axis| if axis < grid.dimensions { grid.spacing[axis] } else { 0.0 },
            ),
            within: if grid.on_nodes { 0.0 } else { 0.5 },
            source,
            is_single: to.precision == Precision::F32,
            number,
            seed,
            step: START_STEP,
            start,
            row,
            plane,
        };
        let target = to.memory.pointer(to.view.end(size).saturating_mul(to.precision.bytes()));
        self.fault.upload(0, &[NO_FAULT])?;
        let arguments = (sampling, self.stored.pointer(), target, self.fault.pointer());
        // SAFETY: `pointer` has checked that the target holds the box, and `widen` has stored a number for each cell.
        unsafe {
            self.kernel.launch(to.memory.cuda.stream(), Launch::over(region.cells(), THREADS), arguments)
        }?;
        let [fault] = self.fault.first()?;
        Ok((fault != NO_FAULT).then_some(fault as usize))
    }
}

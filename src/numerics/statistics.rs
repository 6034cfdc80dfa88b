//! A field's mean, deviation, extremes and checksum. The twin of `kernels/statistics.cu`.
//!
//! Every total is an integer, so the order of summing does not matter, and the results have the
//! same bits for any split and backend. A first pass finds the range; a second sums in fixed point
//! within that range.

use std::marker::PhantomData;

use rayon::prelude::*;

use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_device::cuda::{Argument, BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Module, Program};
use halite_device::{Device, Real};
use halite_grid::{Block, X};

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub mean: f64,
    pub std: f64,
    pub min: f64,
    pub max: f64,
}

/// The two passes over one rank's block.
pub trait Reducer<D: Device, T: Real>: Sized {
    fn new(device: &D, block: &Block) -> Result<Self>;
    /// The complement of the lowest ordered key, the highest key, and the sum of the cells' hashes.
    fn survey(&mut self, field: (&D::Buffer<T>, usize)) -> Result<[u64; 3]>;
    /// The fixed-point sums of (value - center) * scale, and of its square.
    fn moments(&mut self, field: (&D::Buffer<T>, usize), center: f64, scale: f64) -> Result<[u128; 2]>;
}

pub trait HasReducer: Device {
    type Reducer<T: Real>: Reducer<Self, T>;
}

pub struct Statistics<D: HasReducer, T: Real> {
    reducer: D::Reducer<T>,
    cells: u64,
    /// The cells that are not NaN.
    pub active_cells: u64,
}

impl<D: HasReducer, T: Real> Statistics<D, T> {
    pub fn new(device: &D, block: &Block) -> Result<Self> {
        Ok(Self {
            reducer: D::Reducer::new(device, block)?,
            cells: block.grid.cells(),
            active_cells: block.grid.cells(),
        })
    }

    /// A field is a buffer and an index in it. It must be finite, or NaN where it is inactive. Collective.
    pub fn summarize(&mut self, comm: &Comm, field: (&D::Buffer<T>, usize)) -> Result<Summary> {
        let [not_lowest, highest, _] = comm.or_abort(self.reducer.survey(field))?;
        let [not_lowest, highest] = comm.max([not_lowest, highest]);
        let (min, max) = (from_ordered_key(!not_lowest), from_ordered_key(highest));

        let center = min.midpoint(max);
        let scale = libm::ldexp(1.0, -libm::frexp((max - center).max(center - min)).1.clamp(-1000, 1022));
        let [first, second] = comm.or_abort(self.reducer.moments(field, center, scale))?;
        let [first, second] = [first, second].map(|total| sum_over_ranks(comm, total));
        let [mean, mean_square] = [first, second].map(|total| {
            (total as i128 - i128::from(self.cells) * i128::from(FIXED_OFFSET)) as f64
                / self.active_cells as f64
                / FIXED_ONE
        });
        let std = mean.mul_add(-mean, mean_square).max(0.0).sqrt() / scale;
        Ok(Summary { mean: center + mean / scale, std, min, max })
    }

    /// A hash of every value and its place. Collective.
    pub fn checksum(&mut self, comm: &Comm, field: (&D::Buffer<T>, usize)) -> Result<u64> {
        let [.., hashes] = comm.or_abort(self.reducer.survey(field))?;
        Ok(sum_over_ranks(comm, hashes.into()) as u64)
    }
}

pub fn sum_over_ranks(comm: &Comm, total: u128) -> u128 {
    from_limbs(&comm.sum([0, 32, 64, 96].map(|shift| u64::from((total >> shift) as u32))), 32)
}

/// The least and the largest value of each of `count` groups; NaN for an empty one. Collective.
pub fn extremes_over_ranks(
    comm: &Comm,
    count: usize,
    values: impl Iterator<Item = (usize, f64)>,
) -> Vec<[f64; 2]> {
    let mut keys = vec![[0; 2]; count];
    for (group, key) in values.map(|(group, value)| (group, ordered_key(value))) {
        keys[group] = [keys[group][0].max(!key), keys[group][1].max(key)];
    }
    comm.max_each(keys.as_flattened_mut());
    keys.into_iter().map(|[not_lowest, highest]| [!not_lowest, highest].map(from_ordered_key)).collect()
}

fn from_limbs(limbs: &[u64], bits: u32) -> u128 {
    limbs.iter().rfold(0, |total, &limb| (total << bits) + u128::from(limb))
}

/// An integer that sorts as the value does.
#[inline(always)]
fn ordered_key(value: f64) -> u64 {
    value.to_bits() ^ ((value.to_bits() as i64 >> 63) as u64 | 1 << 63)
}

fn from_ordered_key(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}

/// The finalizer of SplitMix64, on a value and its place.
#[inline(always)]
pub fn cell_hash(value: f64, cell: u64) -> u64 {
    let hash = value.to_bits().wrapping_add((cell + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let hash = (hash ^ hash >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let hash = (hash ^ hash >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    hash ^ hash >> 31
}

const FIXED_ONE: f64 = (1u64 << 60) as f64;
/// Keeps every term positive.
const FIXED_OFFSET: i64 = 1 << 61;

#[inline(always)]
fn fixed_point(unit_value: f64) -> u64 {
    ((unit_value * FIXED_ONE) as i64).wrapping_add(FIXED_OFFSET) as u64
}

pub struct HostReducer {
    cpu: Cpu,
    block: Block,
}

impl HasReducer for Cpu {
    type Reducer<T: Real> = HostReducer;
}

impl HostReducer {
    /// Combines `total(values, number of the first cell)` over all rows.
    fn over_rows<T: Real, R: Default + Send>(
        &self,
        field: &[T],
        total: impl Fn(&[T], u64) -> R + Sync,
        combine: impl Fn(R, R) -> R + Sync,
    ) -> R {
        let (block, simd, [width, height, depth]) = (&self.block, self.cpu.simd, self.block.local().size());
        let row_total = |row: usize| {
            let (j, k, origin) = ((row % height) as isize, (row / height) as isize, block.origin());
            let values = &field[block.view_from([0, j, k]).start..][..width];
            let first_cell = block.grid.cell_number([origin[X], origin[1] + j, origin[2] + k]);
            widened(
                simd,
                #[inline(always)]
                || total(values, first_cell),
            )
        };
        let rows = (0..height * depth).into_par_iter().with_min_len((1usize << 16).div_ceil(width));
        self.cpu.pool.install(|| rows.map(row_total).reduce(R::default, &combine))
    }
}

impl<T: Real> Reducer<Cpu, T> for HostReducer {
    fn new(cpu: &Cpu, block: &Block) -> Result<Self> {
        Ok(Self { cpu: cpu.clone(), block: *block })
    }

    fn survey(&mut self, (buffer, index): (&HostBuffer<T>, usize)) -> Result<[u64; 3]> {
        #[inline(always)]
        fn combine(a: [u64; 3], b: [u64; 3]) -> [u64; 3] {
            [a[0].max(b[0]), a[1].max(b[1]), a[2].wrapping_add(b[2])]
        }
        #[inline(always)]
        fn total<T: Real>(values: &[T], first_cell: u64) -> [u64; 3] {
            let mut totals = [0; 3];
            for (cell, value) in (first_cell..).zip(values) {
                let key = ordered_key(value.to_f64());
                let own = [!key, key, cell_hash(value.to_f64(), cell)];
                totals = combine(totals, if value.is_nan() { [0; 3] } else { own });
            }
            totals
        }
        Ok(self.over_rows(&buffer[index * self.block.stored()..], total, combine))
    }

    fn moments(
        &mut self,
        (buffer, index): (&HostBuffer<T>, usize),
        center: f64,
        scale: f64,
    ) -> Result<[u128; 2]> {
        let total = |values: &[T], _| {
            let mut sums = [0; 2];
            for value in values {
                let deviation = if value.is_nan() { 0.0 } else { (value.to_f64() - center) * scale };
                sums[0] += u128::from(fixed_point(deviation));
                sums[1] += u128::from(fixed_point(deviation * deviation));
            }
            sums
        };
        Ok(self.over_rows(&buffer[index * self.block.stored()..], total, |a, b| [a[0] + b[0], a[1] + b[1]]))
    }
}

pub struct GpuReducer<T> {
    cuda: Cuda,
    block: BlockLayout,
    field_bytes: usize,
    survey: Kernel,
    moments: Kernel,
    launch: Launch,
    totals: DeviceBuffer<u64>,
    values: PhantomData<T>,
}

impl HasReducer for Cuda {
    type Reducer<T: Real> = GpuReducer<T>;
}

impl<T: Real> GpuReducer<T> {
    const WARPS: usize = 8;
    const LIMB_BITS: u32 = 21;

    fn program() -> Program {
        Program::new::<T>("statistics.cu")
    }

    fn run<const N: usize>(
        &self,
        kernel: &Kernel,
        field: (&DeviceBuffer<T>, usize),
        more: &[f64],
    ) -> Result<[u64; N]> {
        let (field, totals) = (field.0.address().advanced(field.1 * self.field_bytes), self.totals.address());
        let mut arguments: Vec<Argument<'_>> = vec![(&field).into(), (&self.block).into()];
        arguments.extend(more.iter().map(Argument::from).chain([(&totals).into()]));
        kernel.launch(&self.cuda.stream, self.launch, &mut arguments)?;
        self.totals.first()
    }
}

impl<T: Real> Reducer<Cuda, T> for GpuReducer<T> {
    fn new(cuda: &Cuda, block: &Block) -> Result<Self> {
        let module = Module::load(cuda, &Self::program())?;
        let (survey, moments) = (module.kernel("survey")?, module.kernel("moments")?);
        let blocks = block
            .local()
            .cells()
            .div_ceil(1024 * Self::WARPS)
            .min(moments.resident_blocks(32 * Self::WARPS)?);
        let launch = Launch { blocks: [blocks, 1], threads: [32, Self::WARPS] };
        let totals = DeviceBuffer::zeros(cuda, 6)?;
        Ok(Self {
            cuda: cuda.clone(),
            block: block.into(),
            field_bytes: block.stored() * size_of::<T>(),
            survey,
            moments,
            launch,
            totals,
            values: PhantomData,
        })
    }

    fn survey(&mut self, field: (&DeviceBuffer<T>, usize)) -> Result<[u64; 3]> {
        self.totals.clear_first(self.totals.len())?;
        self.run(&self.survey, field, &[])
    }

    fn moments(&mut self, field: (&DeviceBuffer<T>, usize), center: f64, scale: f64) -> Result<[u128; 2]> {
        self.totals.clear_first(self.totals.len())?;
        let limbs: [u64; 6] = self.run(&self.moments, field, &[center, scale])?;
        Ok([&limbs[..3], &limbs[3..]].map(|limbs| from_limbs(limbs, Self::LIMB_BITS)))
    }
}

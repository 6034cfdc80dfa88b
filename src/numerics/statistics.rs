//! A field's mean, deviation, extremes and checksum. The twin of `kernels/statistics.cu`.
//!
//! Every total is an integer, so the order of summing does not matter, and the results have the
//! same bits for any split and backend. A first pass finds the range; a second sums in fixed point
//! within that range.

#![allow(unsafe_code)]

use std::sync::Mutex;

use crate::FixedPoint;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_device::cuda::{BlockLayout, Cuda, DeviceBuffer, Launch, Pointer, Program};
use halite_device::{Device, Real};
use halite_grid::{Block, X, Y, Z};

/// A deviation, scaled to at most 1, is cut to a whole number of these parts of 1.
const ONE: f64 = (1u64 << 60) as f64;
/// Three limbs of 20 bits hold the sum of those numbers for 2⁴³ cells of a rank.
const LIMBS: usize = 3;
const LIMB_BITS: i32 = 20;
const FIXED: FixedPoint = FixedPoint::new(2 * LIMB_BITS, LIMB_BITS);
/// Adding these rounds a number to a whole count of 2³⁰, or of 1.
const HIGH_ROUNDER: f64 = LOW_ROUNDER * (1 << 30) as f64;
const LOW_ROUNDER: f64 = (3u64 << 51) as f64;

/// The sums of the deviations and of their squares.
type Moments = [[u64; LIMBS]; 2];

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub mean: f64,
    pub std: f64,
    pub min: f64,
    pub max: f64,
    /// It comes with the pass that finds the range.
    pub checksum: u64,
}

/// The two passes over one rank's block.
pub trait Reducer<D: Device, T: Real>: Sized {
    fn new(device: &D, block: &Block) -> Result<Self>;
    /// The complement of the lowest ordered key, the highest key, and the sum of the cells' hashes.
    fn range_and_hash(&mut self, field: (&D::Buffer<T>, usize)) -> Result<[u64; 3]>;
    /// The fixed-point sums of (value - center) * scale, and of its square.
    fn moments(&mut self, field: (&D::Buffer<T>, usize), center: f64, scale: f64) -> Result<Moments>;

    /// The first two of `range_and_hash`. A backend that is bound by its arithmetic leaves out the rest.
    fn range(&mut self, field: (&D::Buffer<T>, usize)) -> Result<[u64; 2]> {
        self.range_and_hash(field).map(|[not_lowest, highest, _]| [not_lowest, highest])
    }

    /// Likewise, the first of `moments`.
    fn sum(&mut self, field: (&D::Buffer<T>, usize), center: f64, scale: f64) -> Result<[u64; LIMBS]> {
        self.moments(field, center, scale).map(|[sum, _]| sum)
    }
}

pub trait HasReducer: Device {
    type Reducer<T: Real>: Reducer<Self, T>;
}

pub struct Statistics<D: HasReducer, T: Real> {
    reducer: D::Reducer<T>,
    /// The cells that are not NaN.
    pub active_cells: u64,
}

impl<D: HasReducer, T: Real> Statistics<D, T> {
    pub fn new(device: &D, block: &Block) -> Result<Self> {
        Ok(Self { reducer: D::Reducer::new(device, block)?, active_cells: block.grid.cells() })
    }

    /// A field is a buffer and an index in it. It must be finite, or NaN where it is inactive. Collective.
    pub fn summarize(&mut self, comm: &Comm, field: (&D::Buffer<T>, usize)) -> Result<Summary> {
        let [not_lowest, highest, hashes] = comm.or_abort(self.reducer.range_and_hash(field))?;
        let Span { min, max, center, scale } = Span::over_ranks(comm, [not_lowest, highest]);
        let moments = comm.or_abort(self.reducer.moments(field, center, scale))?;
        let [mean, mean_square] = moments.map(|limbs| self.mean_over_ranks(comm, limbs));
        let std = mean.mul_add(-mean, mean_square).max(0.0).sqrt() / scale;
        Ok(Summary { mean: center + mean / scale, std, min, max, checksum: comm.sum([hashes])[0] })
    }

    /// The least, the mean and the greatest value, as `summarize` gives them but sooner. Collective.
    pub fn survey(&mut self, comm: &Comm, field: (&D::Buffer<T>, usize)) -> Result<[f64; 3]> {
        let Span { min, max, center, scale } =
            Span::over_ranks(comm, comm.or_abort(self.reducer.range(field))?);
        let sum = comm.or_abort(self.reducer.sum(field, center, scale))?;
        Ok([min, center + self.mean_over_ranks(comm, sum) / scale, max])
    }

    /// Only the least and the greatest value. Collective.
    pub fn range(&mut self, comm: &Comm, field: (&D::Buffer<T>, usize)) -> Result<[f64; 2]> {
        let Span { min, max, .. } = Span::over_ranks(comm, comm.or_abort(self.reducer.range(field))?);
        Ok([min, max])
    }

    /// The sum of all values, each cut at 2⁻⁶⁰ of the largest magnitude; or NaN if one is infinite. Collective.
    pub fn total(&mut self, comm: &Comm, field: (&D::Buffer<T>, usize)) -> Result<f64> {
        let [min, max] = self.range(comm, field)?;
        if !(min.is_finite() && max.is_finite()) {
            return Ok(f64::NAN);
        }
        let scale = scale_for(max.max(-min));
        Ok(total_over_ranks(comm, comm.or_abort(self.reducer.sum(field, 0.0, scale))?) / ONE / scale)
    }

    fn mean_over_ranks(&self, comm: &Comm, limbs: [u64; LIMBS]) -> f64 {
        total_over_ranks(comm, limbs) / self.active_cells as f64 / ONE
    }

    /// A hash of every value and its place. Collective.
    pub fn checksum(&mut self, comm: &Comm, field: (&D::Buffer<T>, usize)) -> Result<u64> {
        let [.., hashes] = comm.or_abort(self.reducer.range_and_hash(field))?;
        Ok(sum_over_ranks(comm, hashes.into()) as u64)
    }
}

/// A field's extremes, and what brings its deviations within ±1.
struct Span {
    min: f64,
    max: f64,
    center: f64,
    scale: f64,
}

impl Span {
    fn over_ranks(comm: &Comm, keys: [u64; 2]) -> Self {
        let [not_lowest, highest] = comm.max(keys);
        let (min, max) = (from_ordered_key(!not_lowest), from_ordered_key(highest));
        let center = min.midpoint(max);
        Self { min, max, center, scale: scale_for((max - center).max(center - min)) }
    }
}

/// The power of two that brings a magnitude to at most 1.
fn scale_for(magnitude: f64) -> f64 {
    libm::ldexp(1.0, -libm::frexp(magnitude).1.clamp(-1000, 1022))
}

fn total_over_ranks(comm: &Comm, limbs: [u64; LIMBS]) -> f64 {
    let own = limbs.iter().fold(0, |upper, &limb| (upper << LIMB_BITS) + i128::from(limb as i64));
    sum_over_ranks(comm, own as u128) as i128 as f64
}

/// Modulo 2¹²⁸. Collective.
pub fn sum_over_ranks(comm: &Comm, total: u128) -> u128 {
    let words = comm.sum([96, 64, 32, 0].map(|shift| u64::from((total >> shift) as u32)));
    words.iter().fold(0, |upper, &word| (upper << 32).wrapping_add(word.into()))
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

/// An integer that sorts as the value does.
#[inline(always)]
fn ordered_key(value: f64) -> u64 {
    value.to_bits() ^ ((value.to_bits() as i64 >> 63) as u64 | 1 << 63)
}

/// The value that a kernel's `ordered_key` stands for.
pub fn from_ordered_key(key: u64) -> f64 {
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

pub struct HostReducer {
    cpu: Cpu,
    block: Block,
}

impl HasReducer for Cpu {
    type Reducer<T: Real> = HostReducer;
}

impl HostReducer {
    /// The cells that are worth a thread's while.
    const GRAIN: usize = 1 << 16;

    /// Threads `add` a row's values, with the number of its first cell, to totals of their own, and then
    /// `merge` those. One set of totals takes under 2³⁰ cells, so sums of `FIXED`'s parts are exact.
    fn over_rows<T: Real, Own: Default, All: Default + Send>(
        &self,
        (buffer, index): (&HostBuffer<T>, usize),
        add: impl Fn(&mut Own, &[T], u64) + Sync,
        merge: impl Fn(&mut All, Own) + Sync,
    ) -> All {
        let (block, [width, height, depth]) = (&self.block, self.block.local().size());
        let (field, origin, simd) = (&buffer[index * block.stored()..], block.origin(), self.cpu.simd);
        let (rows, band, all) = (height * depth, Self::GRAIN.div_ceil(width), Mutex::default());
        self.cpu.pool.for_each(rows.div_ceil(band), 1, |number| {
            let own = widened(
                simd,
                #[inline(always)]
                || {
                    let mut own = Own::default();
                    for row in number * band..rows.min((number + 1) * band) {
                        let (j, k) = ((row % height) as isize, (row / height) as isize);
                        let first_cell = block.grid.cell_number([origin[X], origin[Y] + j, origin[Z] + k]);
                        add(&mut own, &field[block.view_from([0, j, k]).start..][..width], first_cell);
                    }
                    own
                },
            );
            merge(&mut all.lock().expect("merging does not panic"), own);
        });
        all.into_inner().expect("merging does not panic")
    }
}

impl<T: Real> Reducer<Cpu, T> for HostReducer {
    fn new(cpu: &Cpu, block: &Block) -> Result<Self> {
        Ok(Self { cpu: cpu.clone(), block: *block })
    }

    fn range_and_hash(&mut self, field: (&HostBuffer<T>, usize)) -> Result<[u64; 3]> {
        #[inline(always)]
        fn merge(all: &mut [u64; 3], own: [u64; 3]) {
            *all = [all[0].max(own[0]), all[1].max(own[1]), all[2].wrapping_add(own[2])];
        }
        Ok(self.over_rows(
            field,
            #[inline(always)]
            |totals, values, first_cell| {
                for (cell, value) in (first_cell..).zip(values) {
                    let key = ordered_key(value.to_f64());
                    let own = [!key, key, cell_hash(value.to_f64(), cell)];
                    merge(totals, if value.is_nan() { [0; 3] } else { own });
                }
            },
            merge,
        ))
    }

    fn range(&mut self, field: (&HostBuffer<T>, usize)) -> Result<[u64; 2]> {
        Ok(self.over_rows(
            field,
            #[inline(always)]
            |totals: &mut [u64; 2], values, _| {
                // The loop is vectorized only with totals of its own, and with a mask in place of a choice.
                let [mut not_lowest, mut highest] = *totals;
                for value in values {
                    let key = ordered_key(value.to_f64());
                    let magnitude = value.to_f64().abs().to_bits();
                    let is_number = !(f64::INFINITY.to_bits().wrapping_sub(magnitude) as i64 >> 63) as u64;
                    (not_lowest, highest) = (not_lowest.max(!key & is_number), highest.max(key & is_number));
                }
                *totals = [not_lowest, highest];
            },
            |all: &mut [u64; 2], own| *all = [all[0].max(own[0]), all[1].max(own[1])],
        ))
    }

    fn sum(&mut self, field: (&HostBuffer<T>, usize), center: f64, scale: f64) -> Result<[u64; LIMBS]> {
        Ok(self.over_rows(
            field,
            #[inline(always)]
            move |totals: &mut [i64; 2], values, _| {
                let ([mut high, mut low], center, scale) = (*totals, center, scale);
                for value in values {
                    let whole = ((value.to_f64() - center) * scale * ONE).trunc();
                    // The sum of a part and its rounder has the part's count in its last bits, so nothing is converted.
                    let upper = whole + HIGH_ROUNDER;
                    let lower = (whole - (upper - HIGH_ROUNDER)) + LOW_ROUNDER;
                    let count = |sum: f64, rounder: f64| sum.to_bits().wrapping_sub(rounder.to_bits()) as i64;
                    high += if value.is_nan() { 0 } else { count(upper, HIGH_ROUNDER) };
                    low += if value.is_nan() { 0 } else { count(lower, LOW_ROUNDER) };
                }
                *totals = [high, low];
            },
            |limbs: &mut [u64; LIMBS], [high, low]| {
                let (sum, mask) = ((i128::from(high) << 30) + i128::from(low), (1 << LIMB_BITS) - 1);
                let counts = [sum >> (2 * LIMB_BITS), sum >> LIMB_BITS & mask, sum & mask];
                FixedPoint::add(limbs, &counts.map(|count| count as u64));
            },
        ))
    }

    fn moments(&mut self, field: (&HostBuffer<T>, usize), center: f64, scale: f64) -> Result<Moments> {
        const LANES: usize = 4;
        type Parts = [[[f64; LANES]; LIMBS]; 2];
        #[inline(always)]
        fn add(parts: &mut Parts, lane: usize, deviation: f64) {
            let deviation = if deviation.is_nan() { 0.0 } else { deviation };
            for (limbs, term) in parts.iter_mut().zip([deviation, deviation * deviation]) {
                for (limb, part) in limbs.iter_mut().zip(FIXED.split::<LIMBS>((term * ONE).trunc())) {
                    limb[lane] += part;
                }
            }
        }
        Ok(self.over_rows(
            field,
            #[inline(always)]
            |parts: &mut Parts, values, _| {
                let (vectors, rest) = values.as_chunks::<LANES>();
                for vector in vectors {
                    for (lane, value) in vector.iter().enumerate() {
                        add(parts, lane, (value.to_f64() - center) * scale);
                    }
                }
                for value in rest {
                    add(parts, 0, (value.to_f64() - center) * scale);
                }
            },
            |moments: &mut Moments, parts| {
                for (moment, limbs) in moments.iter_mut().zip(parts) {
                    FixedPoint::add(moment, &FIXED.counts(limbs.map(|lanes| lanes.iter().sum())));
                }
            },
        ))
    }
}

halite_device::kernels! {
    struct Passes<T> {
        range_and_hash(field: Pointer<T>, block: BlockLayout, totals: Pointer<u64>),
        moments(field: Pointer<T>, block: BlockLayout, center: f64, scale: f64, totals: Pointer<u64>),
    }
}

pub struct GpuReducer<T: Real> {
    cuda: Cuda,
    block: Block,
    passes: Passes<T>,
    launch: Launch,
    totals: DeviceBuffer<u64>,
}

impl HasReducer for Cuda {
    type Reducer<T: Real> = GpuReducer<T>;
}

impl<T: Real> GpuReducer<T> {
    const WARPS: usize = 8;

    /// Clears the totals, and gives the start of a field that is checked to hold the block.
    fn begin(&mut self, (buffer, index): (&DeviceBuffer<T>, usize)) -> Result<Pointer<T>> {
        assert!(index < buffer.len() / self.block.stored(), "the buffer has no such field");
        self.totals.clear_first(self.totals.len())?;
        Ok(buffer.at(index * self.block.stored()))
    }
}

impl<T: Real> Reducer<Cuda, T> for GpuReducer<T> {
    fn new(cuda: &Cuda, block: &Block) -> Result<Self> {
        let passes = Passes::load(cuda, Program::new::<T>("statistics.cu"))?;
        let resident = passes.moments.resident_blocks(32 * Self::WARPS)?;
        let blocks = block.local().cells().div_ceil(1024 * Self::WARPS).min(resident);
        let launch = Launch { blocks: [blocks, 1], threads: [32, Self::WARPS] };
        let totals = DeviceBuffer::zeros(cuda, 2 * LIMBS)?;
        Ok(Self { cuda: cuda.clone(), block: *block, passes, launch, totals })
    }

    fn range_and_hash(&mut self, field: (&DeviceBuffer<T>, usize)) -> Result<[u64; 3]> {
        let arguments = (self.begin(field)?, (&self.block).into(), self.totals.pointer());
        // SAFETY: `begin` checked that the field holds the block, and there are three totals or more.
        unsafe { self.passes.range_and_hash.launch(self.cuda.stream(), self.launch, arguments) }?;
        self.totals.first()
    }

    fn moments(&mut self, field: (&DeviceBuffer<T>, usize), center: f64, scale: f64) -> Result<Moments> {
        let arguments = (self.begin(field)?, (&self.block).into(), center, scale, self.totals.pointer());
        // SAFETY: `begin` checked that the field holds the block, and there is a total for each limb.
        unsafe { self.passes.moments.launch(self.cuda.stream(), self.launch, arguments) }?;
        self.totals.first::<{ 2 * LIMBS }>().map(bytemuck::cast)
    }
}

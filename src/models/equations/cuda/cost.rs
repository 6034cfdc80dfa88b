//! Estimates the cycles that a march would take in each shape.
//!
//! The estimate knows a pass only by its counts of instructions, bytes and registers. Its constants were fitted to the
//! times of 500 kernels for 19 cases on an H100, which it gives to 12%.

use super::schedule::Schedule;
use super::shape::{LANES, Shape, Tiling};
use super::work::{Arithmetic, Work};
use halite_device::Real;
use halite_device::cuda::Gpu;
use halite_grid::{Block, X, Y, Z};

const REGISTERS_OF_MULTIPROCESSOR: usize = 1 << 16;
const MOST_REGISTERS: usize = 255;
/// The driver keeps this much shared memory for each thread block.
const RESERVED_SHARED_BYTES: usize = 1024;
/// What memory and the second-level cache give a multiprocessor in a cycle. That has changed little since the V100.
const MEMORY_BYTES_PER_CYCLE: f64 = 13.2;
const CACHE_BYTES_PER_CYCLE: f64 = 15.2;
/// Arrays of up to this many bytes stay in the cache.
const CACHE_BYTES: f64 = 24e6;
/// In cycles.
const MEMORY_LATENCY: f64 = 1740.0;
const BARRIER: f64 = 370.0;
const LAUNCH: f64 = 8300.0;
/// For each warp, plane and byte that a thread spills.
const SPILL: f64 = 0.46;
/// The instructions of the unrolled loop that would double its time, as they outgrow the instruction cache.
const SLOW_CODE: f64 = 17_000.0;
/// More would take seconds to compile.
const MOST_CODE: f64 = 5500.0;
/// Longer tiles would save little more of their run-in, and leave more of the GPU idle at the end.
const LONG_PLANES: usize = 400;

/// Rows, warps and blocks, for tiles with neighbors along y, and for strips without.
const TILES: &[[usize; 3]] = &[
    [1, 8, 1],
    [1, 8, 2],
    [1, 8, 4],
    [1, 16, 1],
    [1, 16, 2],
    [2, 4, 4],
    [2, 8, 1],
    [2, 8, 2],
    [2, 8, 3],
    [2, 12, 1],
    [2, 16, 1],
    [3, 8, 1],
    [3, 12, 1],
    [3, 16, 1],
    [4, 4, 2],
    [4, 4, 4],
    [4, 8, 1],
    [4, 8, 2],
    [4, 12, 1],
    [4, 16, 1],
    [5, 8, 1],
    [6, 8, 1],
];
const STRIPS: &[[usize; 3]] = &[[1, 1, 8], [1, 1, 12], [1, 1, 16], [1, 1, 24]];
/// Planes ahead, and unrolling. Most queues hold three planes, and a loop of four makes the compiler spill them.
const TILE_RINGS: &[[usize; 2]] = &[[1, 1], [1, 2], [2, 1], [2, 3], [2, 6], [2, 9]];
const STRIP_RINGS: &[[usize; 2]] = &[[1, 1], [3, 1], [3, 2], [2, 3], [5, 3], [5, 6]];

pub struct Estimator<'a> {
    gpu: &'a Gpu,
    value_bytes: usize,
    size: [usize; 3],
    /// The most values of a row that are aligned to move at once.
    piece: usize,
    /// A march counts the places in a plane with 32 bits.
    has_small_planes: bool,
}

/// The largest of some times that overlap, but not perfectly.
fn overlapped(times: &[f64]) -> f64 {
    times.iter().map(|time| time.powi(5)).sum::<f64>().powf(0.2)
}

fn registers(shape: Shape) -> usize {
    MOST_REGISTERS.min(REGISTERS_OF_MULTIPROCESSOR / (LANES * shape.warps * shape.blocks) / 8 * 8)
}

/// How long a march would take in one shape.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub shape: Shape,
    /// The longest tiles that suit it.
    pub most_planes: usize,
    /// Cycles for each step of the pass.
    unspilled: f64,
    per_spilled_byte: f64,
    /// The registers that a thread would like, in a pass like most.
    usual_need: f64,
}

impl Estimate {
    pub fn cycles_of_step(&self, spilled_bytes: f64) -> f64 {
        self.unspilled + self.per_spilled_byte * spilled_bytes
    }

    /// The bytes that a thread will spill, if it needs `crowding` times the usual registers. They set in gradually,
    /// since that is not known exactly.
    pub fn likely_spill(&self, crowding: f64) -> f64 {
        let excess = crowding * self.usual_need - registers(self.shape) as f64;
        11.0 * (excess / 4.0).exp().ln_1p()
    }

    /// The crowding that a spill suggests. It is put low, since shapes differ.
    pub fn crowding(&self, spilled_bytes: f64) -> f64 {
        1.0 + (spilled_bytes - self.likely_spill(1.0)).max(0.0) / 5.0 / self.usual_need
    }
}

impl<'a> Estimator<'a> {
    pub fn new<T: Real>(gpu: &'a Gpu, size: [usize; 3]) -> Self {
        let value_bytes = size_of::<T>();
        let piece = 1 << (size[X] | (16 / value_bytes)).trailing_zeros();
        Self { gpu, value_bytes, size, piece, has_small_planes: size[X] * size[Y] < 1 << 30 }
    }

    pub fn stored_as(self, block: &Block) -> Self {
        let piece = 1 << (self.piece | block.axes[X].halo as usize).trailing_zeros();
        let has_small_planes = block.axes[X].stored() * block.axes[Y].stored() < 1 << 31;
        Self { piece, has_small_planes, ..self }
    }

    /// One for each shape in which the pass can be marched.
    pub fn estimates(&self, schedule: &Schedule<'_>) -> Vec<Estimate> {
        let rim = schedule.pass.rim();
        let wraps_once = (0..3).all(|axis| rim[axis] <= self.size[axis]);
        if !wraps_once
            || !self.has_small_planes
            || schedule.inputs.is_empty()
            || schedule.pass.stores.is_empty()
        {
            return Vec::new();
        }
        let arithmetic = Arithmetic::of(schedule);
        let (tiles, rings) = if rim[Y] == 0 { (STRIPS, STRIP_RINGS) } else { (TILES, TILE_RINGS) };
        let widths: &[usize] = if self.value_bytes == 8 { &[1, 2, 3, 4] } else { &[1, 2, 4, 8] };
        let mut estimates = Vec::new();
        for (&cells, &[rows, warps, blocks]) in
            widths.iter().flat_map(|cells| tiles.iter().map(move |it| (cells, it)))
        {
            for &[ahead, unroll] in rings {
                let piece = self.piece.min(1 << cells.ilog2());
                let shape = Shape { cells, rows, warps, blocks, ahead, unroll, piece };
                let tiling = Tiling::of(schedule, shape, self.value_bytes);
                let work = Work::of(schedule, arithmetic, shape, self.value_bytes);
                if self.fits(shape, &tiling, &work) {
                    estimates.push(self.estimate(schedule, shape, &tiling, &work));
                }
            }
        }
        estimates
    }

    fn fits(&self, shape: Shape, tiling: &Tiling, work: &Work) -> bool {
        tiling.owned[X] >= LANES * shape.cells / 3
            && 3 * tiling.owned[Y] >= shape.rows * shape.warps
            && shape.rows * shape.cells.div_ceil(shape.piece) <= 32
            && (tiling.shared_bytes + RESERVED_SHARED_BYTES) * shape.blocks
                <= self.gpu.shared_bytes + RESERVED_SHARED_BYTES
            && LANES * shape.warps * shape.blocks <= self.gpu.threads_per_multiprocessor
            && work.queued + work.plane + 32 <= registers(shape)
            && work.code <= MOST_CODE
    }

    fn estimate(&self, schedule: &Schedule<'_>, shape: Shape, tiling: &Tiling, work: &Work) -> Estimate {
        let (pass, multiprocessors) = (schedule.pass, self.gpu.multiprocessors);
        let resident = shape.blocks * multiprocessors;
        // Tiles at walls take longer than others, which only many short tiles even out.
        let most_planes = if schedule.has_side_walls() { shape.short_planes() } else { LONG_PLANES };
        let planes = tiling.planes(&[self.size], resident, most_planes);
        let (tile, count) = (tiling.tile(self.size, planes), tiling.count(self.size, planes));
        let blocks = count.div_ceil(multiprocessors).min(shape.blocks) as f64;
        let (warps, trips) = (blocks * shape.warps as f64, tiling.trips(tile[Z]) as f64);

        let bytes_within = |rim: [usize; 3]| {
            (0..3).map(|axis| tile[axis] + 2 * rim[axis]).product::<usize>() * self.value_bytes
        };
        let fetched: usize = schedule.inputs.iter().map(|&input| bytes_within(pass.stages[input].rim)).sum();
        let (arrays, own) = (schedule.inputs.len() + pass.stores.len(), bytes_within([0; 3]));
        let through_cache = (fetched + pass.stores.len() * own) as f64;
        let is_cached = ((arrays * own * count) as f64) < CACHE_BYTES;
        // Tiles side by side find their rims in the cache.
        let from_memory = if is_cached { 0.0 } else { (arrays * own) as f64 };

        // Only the cards for data centers do f64 at half the rate of f32.
        let cycles_of_double =
            if matches!(self.gpu.architecture, 60 | 70 | 80 | 90 | 100) { 0.44 } else { 16.0 };
        let on_chip = overlapped(&[
            warps * work.doubles * cycles_of_double,
            warps * work.issue_slots * 0.24,
            warps * work.shared_cycles * 1.1,
            // One warp by itself, whose instructions wait for each other.
            2.4 * work.issue_slots + if shape.warps > 1 { BARRIER } else { 0.0 },
        ]);
        let in_memory = overlapped(&[
            blocks * from_memory / trips / MEMORY_BYTES_PER_CYCLE,
            blocks * through_cache / trips / CACHE_BYTES_PER_CYCLE,
            MEMORY_LATENCY / (shape.ahead as f64 + 0.5),
        ]);
        // Tiles that wait for memory drift apart, and then miss each other's rims in the cache. Fetching less far ahead
        // and ending sooner both help.
        let drift = if shape.warps > 1 { 1.0 + 0.015 * shape.ahead as f64 } else { 1.0 };
        let most_planes = if in_memory > 1.5 * on_chip { shape.short_planes() } else { most_planes };

        let planes = count.div_ceil(resident) as f64 * trips * (1.0 + (work.code / SLOW_CODE).powi(2));
        let steps = pass.steps.max(1) as f64;
        Estimate {
            shape,
            most_planes,
            unspilled: (LAUNCH + planes * overlapped(&[on_chip, drift * in_memory])) / steps,
            per_spilled_byte: planes * warps * SPILL / steps,
            usual_need: 1.5 * work.queued as f64 + 2.0 * work.plane as f64,
        }
    }
}

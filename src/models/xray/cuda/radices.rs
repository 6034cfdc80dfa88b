//! How the fused kernel factors a line's transform and shapes its blocks, and the tables that go with that.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;

use num_complex::Complex64;

use halite_device::cuda::Program;

/// What a thread's registers can hold.
const RADICES: [usize; 16] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 15, 16, 18, 20, 24];
const STAGES: [&str; 4] = ["R0", "R1", "R2", "R3"];
const REGISTERS: usize = 1 << 16;
const MAX_THREADS: usize = 1024;
const MAX_BLOCKS: usize = 16;
/// The driver's own, and the list of nearby bodies.
const RESERVED_SHARED_BYTES: usize = 2048;

#[derive(Clone, Debug)]
pub struct Factoring {
    radices: Vec<usize>,
    /// Whether a padded transform is taken as two of half its length, which need half the shared memory.
    in_halves: bool,
    /// In a block.
    pub lines: usize,
    /// For each line.
    pub threads: usize,
    /// On a multiprocessor.
    blocks: usize,
    pub shared_bytes: usize,
}

impl Factoring {
    /// The cheapest of `sizes`, whose least is a line's length, if any fits in a block's shared memory.
    /// Halves are a last resort.
    pub fn best(
        sizes: RangeInclusive<usize>,
        sample_bytes: usize,
        most_lines: usize,
        shared_bytes: usize,
    ) -> Option<Self> {
        let (mut lists, mut best) = (vec![Vec::new()], ((true, f64::INFINITY), None));
        for stage in 0..STAGES.len() {
            let longer = |list: &Vec<usize>| RADICES.map(|radix| [&list[..], &[radix]].concat());
            lists = lists.iter().flat_map(longer).collect();
            for radices in lists.iter().filter(|_| stage > 0) {
                let size: usize = radices.iter().product();
                if !sizes.contains(&size) {
                    continue;
                }
                let in_halves = (sizes.start() + 1..2 * sizes.start() - 1).contains(&size);
                let in_rounds = |radix: &usize| [1, 2, 3, 4].map(|rounds| (size / radix).div_ceil(rounds));
                for threads in radices.iter().flat_map(in_rounds) {
                    for lines in 1..=if in_halves { 1 } else { most_lines } {
                        let shape = Self::new(radices, in_halves, lines, threads, sample_bytes, shared_bytes);
                        let rank = shape.as_ref().map(|shape| (in_halves, shape.cost(sample_bytes)));
                        if let Some(rank) = rank.filter(|&rank| rank < best.0) {
                            best = (rank, shape);
                        }
                    }
                }
            }
        }
        best.1
    }

    fn new(
        radices: &[usize],
        in_halves: bool,
        lines: usize,
        threads: usize,
        sample_bytes: usize,
        available: usize,
    ) -> Option<Self> {
        let (size, last, largest): (usize, _, _) =
            (radices.iter().product(), *radices.last()?, *radices.iter().max()?);
        let shared_bytes = (size + if last % 2 == 0 { size / last } else { 0 }) * lines * sample_bytes;
        let in_block = (lines * threads).next_multiple_of(32);
        let registers = (largest * sample_bytes / 4 + 40 + sample_bytes).next_multiple_of(8);
        let blocks = (available / (shared_bytes + RESERVED_SHARED_BYTES))
            .min(REGISTERS / (in_block * registers))
            .min(MAX_BLOCKS);
        let fits = blocks > 0 && in_block <= MAX_THREADS;
        fits.then(|| Self { radices: radices.to_vec(), in_halves, lines, threads, blocks, shared_bytes })
    }

    pub fn defined_in(&self, mut program: Program) -> Program {
        for (stage, name) in STAGES.into_iter().enumerate() {
            program = program.define(name, *self.radices.get(stage).unwrap_or(&1) as i64);
        }
        let program = program.define("IN_HALVES", self.in_halves).define("LINES", self.lines as i64);
        program.define("THREADS", self.threads as i64).define("BLOCKS", self.blocks as i64)
    }

    pub fn filter_length(&self) -> usize {
        self.size() << u8::from(self.in_halves)
    }

    fn size(&self) -> usize {
        self.radices.iter().product()
    }

    /// Of a line, in multiply-adds. A trip through shared memory costs 16 a sample, and few resident
    /// blocks or busy threads leave latency unhidden.
    fn cost(&self, sample_bytes: usize) -> f64 {
        let (size, in_block) = (self.size(), (self.lines * self.threads).next_multiple_of(32));
        let stage = |&radix: &usize| {
            let per_factor = [(2usize, 3.0), (3, 5.3), (5, 7.2), (7, 9.1)];
            let factors =
                |prime: usize| (1..).take_while(|&power| radix % prime.pow(power) == 0).count() as f64;
            let work = 18.0 + per_factor.iter().map(|&(prime, cost)| factors(prime) * cost).sum::<f64>();
            let (groups, rounds) = (self.lines * size / radix, (size / radix).div_ceil(self.threads));
            let lanes = (groups.div_ceil(rounds).next_multiple_of(32) * rounds) as f64 / groups as f64;
            let busy = (self.blocks * groups.div_ceil(rounds).min(in_block)) as f64
                * radix.min(16) as f64
                * sample_bytes as f64;
            work * lanes * (1.0 + 16_384.0 / busy) * if radix > 16 { 1.1 } else { 1.0 }
        };
        // A short last stride meets bank conflicts, and a line alone fills no sector in f32.
        let conflicts = if self.radices[self.radices.len() - 1].is_multiple_of(8) { 1.0 } else { 1.06 };
        let sectors = if self.lines * sample_bytes < 16 { 1.2 } else { 1.0 };
        let per_sample = self.radices.iter().map(stage).sum::<f64>() - 16.0;
        size as f64 * per_sample * (1.0 + 0.25 / self.blocks as f64) * conflicts * sectors
    }

    /// After each stage, the lowest frequency of each run of samples that the later stages transform.
    fn frequencies(&self) -> Vec<Vec<usize>> {
        let mut stages = vec![vec![0]];
        for &radix in &self.radices {
            let runs = &stages[stages.len() - 1];
            stages.push(
                runs.iter().flat_map(|&lowest| (0..radix).map(move |n| lowest + runs.len() * n)).collect(),
            );
        }
        stages
    }

    /// As [stage][forward, inverse][power][group], and then the ramp of the odd half.
    pub fn twiddles(&self) -> Vec<Complex64> {
        let (size, mut table) = (self.size(), Vec::new());
        let root = |turns: usize, of: usize| Complex64::cis(TAU * (turns % of) as f64 / of as f64);
        for (&radix, runs) in self.radices.iter().zip(self.frequencies()) {
            let (groups, stride) = (size / radix, size / (radix * runs.len()));
            let places = || (0..radix).flat_map(|power| (0..groups).map(move |group| (power, group)));
            let forward =
                |(power, run): (usize, usize)| root(power * runs.get(run).unwrap_or(&0), runs.len() * radix);
            table.extend(places().map(|place| forward(place).conj()));
            table.extend(places().map(|(power, place)| root(power * place, stride * radix)));
        }
        table.extend((0..size).filter(|_| self.in_halves).map(|place| root(place, 2 * size).conj()));
        table
    }

    /// A filter in the order that the last stage holds the spectrum.
    pub fn arranged(&self, filter: &[Complex64]) -> Vec<Complex64> {
        let (frequencies, last) =
            (self.frequencies().pop().unwrap_or_default(), self.radices[self.radices.len() - 1]);
        let halves = filter.len() / self.size();
        let order = || (0..last).flat_map(|entry| frequencies[entry..].iter().step_by(last));
        (0..halves).flat_map(|half| order().map(move |frequency| filter[halves * frequency + half])).collect()
    }
}

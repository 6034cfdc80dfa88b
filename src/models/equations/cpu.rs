//! Passes on the CPU.
//!
//! A thread marches a tile along the last axis, and keeps each stage's latest planes in its cache; in 2D a plane is a row.
//! So memory is read and written once for all the steps of a pass. A plane is stored with its rim as one flat run,
//! in which every neighbor lies at a fixed distance, and a small program computes it in vector registers.

mod arrays;
mod machine;
mod march;
mod plan;
mod prefetch;
mod program;
mod schedule;
mod tiles;

use std::sync::atomic::Ordering;

use self::arrays::Arrays;
use self::march::March;
use self::plan::Plan;
use crate::kernels::{Kernels, Launch};
use crate::pass::Pass;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Cpu;
use halite_exchange::Part;
use halite_grid::{Block, Region, Tiles};

/// The tiles of the interior or of the border.
struct Work {
    /// One for each box of the part.
    plans: Vec<(Region, Plan)>,
    tiles: Tiles,
}

pub struct CpuKernels<T> {
    cpu: Cpu,
    pass: Pass,
    block: Block,
    /// From the cell that lies the pass's rim before the block.
    profiles: Vec<Vec<T>>,
    parts: [Work; 2],
}

impl<T: Real> Kernels<Cpu, T> for CpuKernels<T> {
    fn steps_per_pass(_: &Cpu, pass_of: &dyn Fn(usize) -> Pass, size: [usize; 3], most: usize) -> usize {
        tiles::steps_per_pass(&pass_of(1), size).min(most)
    }

    fn new(cpu: &Cpu, pass: &Pass, block: &Block, parts: [Vec<Region>; 2]) -> Result<Self> {
        let profile = |profile: usize| {
            let margin = pass.rim()[pass.profiles[profile].axis];
            pass.profile_values(profile, block, margin).into_iter().map(T::from_f64).collect()
        };
        // Messages move on only between tiles, so even one thread needs several.
        let threads = cpu
            .pool
            .threads()
            .max(if parts.iter().all(|part| part.iter().any(|it| !it.is_empty())) { 2 } else { 1 });
        let work = |boxes: Vec<Region>| {
            let plan = |&region: &Region| {
                (region, Plan::new(pass, block.grid.dimensions, region.size(), size_of::<T>(), threads))
            };
            let plans: Vec<_> = boxes.iter().filter(|region| !region.is_empty()).map(plan).collect();
            Work { tiles: Tiles::cut(&boxes, |region| Work::plan_of(&plans, region).tile), plans }
        };
        let profiles = (0..pass.profiles.len()).map(profile).collect();
        Ok(Self { cpu: cpu.clone(), pass: pass.clone(), block: *block, profiles, parts: parts.map(work) })
    }

    fn run(&mut self, launch: &mut Launch<'_, Cpu, T>, part: Part<'_, ()>) -> Result<()> {
        let Work { plans, tiles } = part.of(&self.parts);
        let Launch { scalars, seed, step, first_peak, .. } = *launch;
        let peaks = if self.pass.peaks.is_empty() { &[] } else { &launch.peaks.atomics()[first_peak..] };
        let arrays = Arrays::new(launch.banks, &self.pass, &self.block);
        self.cpu.pool.share_out(tiles.len(), part.progress, &|_, number| {
            let march = March {
                pass: &self.pass,
                plan: Work::plan_of(plans, &tiles[number]),
                block: &self.block,
                simd: self.cpu.simd,
                profiles: &self.profiles,
                scalars,
                seed,
                step,
                raise_peak: &|peak, bits| {
                    // Reading leaves the word in every thread's cache.
                    if peaks[peak].load(Ordering::Relaxed) < bits {
                        peaks[peak].fetch_max(bits, Ordering::Relaxed);
                    }
                },
            };
            march.run(arrays.tile(tiles, number));
        });
        Ok(())
    }
}

impl Work {
    fn plan_of<'a>(plans: &'a [(Region, Plan)], tile: &Region) -> &'a Plan {
        &plans.iter().find(|(region, _)| region.contains(tile.start)).expect("a tile lies in a box").1
    }
}

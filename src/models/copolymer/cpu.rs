//! The CPU backend: cuts the block into tiles whose running sums stay in a core's cache.

mod accumulator;
mod energy;
mod local_terms;
mod march;
mod noise;
mod passes;
mod seam;

use std::sync::atomic::{AtomicU64, Ordering};

use self::accumulator::CpuAccumulator;
use self::local_terms::Setting;
use self::march::March;
use self::seam::Seam;
use crate::kernels::Kernels;
use crate::scheme::{HALO, Scheme};
use crate::spectrum::{Accumulator, Modes};
use crate::timetable::Now;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::{Cpu, HostBuffer, PerThread};
use halite_exchange::{Halos, Part};
use halite_grid::{Region, Tiles, X, Y};

/// Seven rows of this length stay in a first-level cache.
const MAX_ROW_BYTES: usize = 4096;
/// A tile's four planes of running sums stay in a second-level cache.
const MAX_SUMS_BYTES: usize = 320 << 10;
/// With less work than this, waking a thread costs more than it gives.
const MIN_CELLS_PER_THREAD: usize = 1 << 15;

pub struct CpuKernels<T> {
    cpu: Cpu,
    scheme: Scheme<T>,
    template: Option<HostBuffer<T>>,
    parts: [Tiles; 2],
    scratch: PerThread<march::Scratch<T>>,
    seam: Seam<T>,
    first_non_finite_step: AtomicU64,
}

/// The size of even tiles that fit the caches and give the busiest thread the least work.
fn tile_size<T>(region: &Region, threads: usize) -> [usize; 3] {
    let [width, height, depth] = region.size();
    let threads = threads.min(region.cells().div_ceil(MIN_CELLS_PER_THREAD));
    let columns = width.div_ceil(MAX_ROW_BYTES / size_of::<T>());
    let tile_width = width.div_ceil(columns);
    let fewest_bands = height.div_ceil(MAX_SUMS_BYTES / (4 * (tile_width + 32) * size_of::<T>()));
    let cuts = (fewest_bands..fewest_bands + threads)
        .flat_map(|bands| (1..=threads).map(move |layers| (bands, layers)));
    let sizes = cuts.map(|(bands, layers)| [tile_width, height.div_ceil(bands), depth.div_ceil(layers)]);
    let cost = |&[_, rows, planes]: &[usize; 3]| {
        let tiles = columns * height.div_ceil(rows) * depth.div_ceil(planes);
        tiles.div_ceil(threads) * (rows + 2) * (planes + 4)
    };
    sizes.min_by_key(cost).expect("a region has cells")
}

impl<T: Real> CpuKernels<T> {
    fn setting<'a>(&'a self, now: &'a Now<'_, Cpu, T>) -> Setting<'a, T> {
        let (simd, template) = (self.cpu.simd, self.template.as_deref());
        Setting { simd, scheme: &self.scheme, template, now: &now.instant, lines: now.lines }
    }
}

impl<T: Real> Kernels<Cpu, T> for CpuKernels<T> {
    fn new(
        cpu: &Cpu,
        scheme: Scheme<T>,
        template: Option<HostBuffer<T>>,
        halos: &Halos<Cpu, T>,
    ) -> Result<Self> {
        let parts = halos.parts(&scheme.block, [HALO; 3]);
        let parts =
            parts.map(|regions| Tiles::cut(&regions, |region| tile_size::<T>(region, cpu.pool.threads())));
        let [width, rows] = [X, Y].map(|axis| {
            parts.iter().flat_map(|tiles| &**tiles).map(|tile| tile.size()[axis]).max().unwrap_or(0)
        });
        Ok(Self {
            scratch: PerThread::new(&cpu.pool, || march::Scratch::new(width, rows))?,
            seam: Seam::new(cpu, &scheme.block)?,
            cpu: cpu.clone(),
            scheme,
            template,
            parts,
            first_non_finite_step: u64::MAX.into(),
        })
    }

    fn accumulator(&self, _: &Modes, _: usize) -> Result<Box<dyn Accumulator<Cpu>>> {
        Ok(Box::new(CpuAccumulator::new(&self.cpu)?))
    }

    fn update(
        &self,
        old: &HostBuffer<T>,
        new: &mut HostBuffer<T>,
        now: &Now<'_, Cpu, T>,
        part: Part<()>,
    ) -> Result<()> {
        let Self { scheme, scratch, first_non_finite_step, .. } = self;
        let (setting, old) = (&self.setting(now), &**old);
        self.cpu.update_tiles(part.of(&self.parts), [new], &scheme.block, part.progress, |thread, [new]| {
            let march = March { setting, old, new, scratch: &mut scratch.of(thread) };
            if !T::vectorize(setting.simd, march) {
                first_non_finite_step.fetch_min(setting.now.step + 1, Ordering::Relaxed);
            }
        });
        Ok(())
    }

    fn fill_seam(&self, psi: &mut HostBuffer<T>, now: &Now<'_, Cpu, T>, (): &()) -> Result<()> {
        self.seam.fill(&self.cpu, &self.setting(now), psi);
        Ok(())
    }

    fn fill_energy(
        &mut self,
        psi: &HostBuffer<T>,
        energy: &mut HostBuffer<T>,
        now: &Now<'_, Cpu, T>,
    ) -> Result<()> {
        energy::fill(&self.cpu, &self.setting(now), psi, energy);
        Ok(())
    }

    fn first_non_finite_step(&self) -> Result<u64> {
        Ok(self.first_non_finite_step.load(Ordering::Relaxed))
    }
}

//! The CPU backend: cuts the block into bands of rows for the threads.

mod band;
mod crosses;
mod loops;
mod record;
mod stages;

use std::sync::Mutex;

use self::band::Band;
use self::stages::Stages;
use super::backend::{Backend, Derived, Fields, Findings, Pass};
use super::params::{Given, Params};
use super::physics::{larger, smaller};
use super::scheme::{Instant, Scheme};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, HostBuffer, PerThread};
use halite_exchange::Part;
use halite_grid::{Region, Tiles, X, Y};

/// The rows of every stage stay in a second-level cache.
const MAX_WIDTH: usize = 1024;
/// A pass of several steps computes rows beyond its band, which must be many more for each step.
const MIN_ROWS_PER_STEP: usize = 8;
const MIN_BAND_CELLS: usize = 1 << 14;
/// For each thread, so that one that is late can be helped.
const BANDS: usize = 8;

pub struct Sweeps<T> {
    cpu: Cpu,
    scheme: Scheme<T>,
    /// By `Given`: a row of each uniform field.
    uniform_rows: Vec<Vec<T>>,
    parts: [Tiles; 2],
    scratch: PerThread<(crosses::Scratch<T>, stages::Scratch<T>)>,
    findings: Mutex<Findings>,
}

impl<T: Real> Backend<T> for Sweeps<T> {
    type Device = Cpu;

    fn new(
        cpu: &Cpu,
        _: &Params,
        scheme: Scheme<T>,
        _: &Fields<HostBuffer<T>>,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
    ) -> Result<Self> {
        let (steps, halo) = (scheme.steps_per_pass, scheme.block.axes[X].halo as usize);
        let band = |region: &Region| {
            let [width, height, _] = region.size();
            let columns = width.div_ceil(MAX_WIDTH);
            let (width, bands) = (width.div_ceil(columns), (BANDS * cpu.pool.threads()).div_ceil(columns));
            [width, height.div_ceil(bands).max(MIN_BAND_CELLS / width).max(MIN_ROWS_PER_STEP * steps), 1]
        };
        let width = scheme.block.local().size()[X].min(MAX_WIDTH) + 2 * halo;
        Ok(Self {
            cpu: cpu.clone(),
            uniform_rows: scheme.uniform.iter().map(|&value| vec![value; width]).collect(),
            scheme,
            parts: parts([halo, halo, 0]).map(|regions| Tiles::cut(&regions, band)),
            scratch: PerThread::new(&cpu.pool, || {
                Ok((crosses::Scratch::new(width)?, stages::Scratch::new(width, steps)?))
            })?,
            findings: Mutex::new(Findings::NONE),
        })
    }

    fn update_finds_rate(&self) -> bool {
        false
    }

    fn sweep(
        &mut self,
        pass: Pass,
        fields: &mut Fields<HostBuffer<T>>,
        instants: &[Instant<T>],
        part: Part<'_, ()>,
    ) -> Result<()> {
        let (Self { scheme, uniform_rows, scratch, findings, .. }, simd) = (&*self, self.cpu.simd);
        let Fields { given, record, state, next } = fields;
        let (given, state) = (&*given, &**state);
        self.cpu.update_tiles(
            part.of(&self.parts),
            [next, record],
            &scheme.block,
            part.progress,
            |thread, [new, record]| {
                let band = Band { scheme, now: &instants[0], given, uniform_rows, state, tile: new.tile() };
                let (of_band, of_stages) = &mut *scratch.of(thread);
                let found = if pass == Pass::Rate || scheme.classic {
                    widened(
                        simd,
                        #[inline(always)]
                        || band.sweep(pass, of_band, new),
                    )
                } else {
                    widened(
                        simd,
                        #[inline(always)]
                        || Stages::new(band, instants, of_stages).sweep(new, record),
                    )
                };
                findings.lock().expect("a panic ends the job").merge(found);
            },
        );
        Ok(())
    }

    fn findings(&self) -> Result<Findings> {
        Ok(*self.findings.lock().expect("a panic ends the job"))
    }

    fn forget_rate(&mut self) -> Result<()> {
        self.findings.get_mut().expect("a panic ends the job").largest_rate = 0;
        Ok(())
    }

    fn derive(
        &mut self,
        kind: Derived,
        layer: usize,
        time: f64,
        fields: &mut Fields<HostBuffer<T>>,
    ) -> Result<()> {
        let (Fields { given, record, state, next }, scheme) = (fields, &self.scheme);
        let (given, record, state, field) = (&*given, &**record, &**state, scheme.block.stored());
        let value_at = |i: isize, j: isize| {
            let (at, nothing) = (scheme.block.view_from([i, j, 0]).start, T::from_f32(f32::NAN));
            let given = |name: Given| {
                given[name as usize]
                    .as_ref()
                    .map_or(scheme.uniform[name as usize], |stored| stored[at])
                    .to_f64()
            };
            let recorded = |index: usize| record[index * field + at];
            match kind {
                _ if state[at].is_nan() => nothing,
                Derived::LayerFraction if recorded(2 * layer) > T::ZERO => {
                    smaller(larger(recorded(2 * layer + 1) / recorded(2 * layer), T::ZERO), T::ONE)
                }
                Derived::LayerFraction => nothing,
                _ if !(scheme.free_box.range(X).contains(&i) && scheme.free_box.range(Y).contains(&j)) => {
                    T::ZERO
                }
                Derived::Deposit => T::from_f64(
                    (state[at].to_f64() - given(Given::FirstElevation)) + given(Given::Subsidence) * time,
                ),
                Derived::SandDeposit => {
                    let on_top = scheme.constants.top_layer.to_f64()
                        * (state[field + at].to_f64() - given(Given::FirstFraction));
                    let sand = (0..scheme.layers)
                        .fold(on_top, |sand, layer| sand + recorded(2 * layer + 1).to_f64());
                    T::from_f64(sand - recorded(2 * scheme.layers).to_f64() * given(Given::Basement))
                }
            }
        };
        for tiles in &self.parts {
            self.cpu.update_tiles(tiles, [next], &scheme.block, &mut || (), |_, [mut result]| {
                let tile = result.tile();
                tile.range(Y).for_each(|j| {
                    result
                        .row(j, 0)
                        .iter_mut()
                        .zip(tile.range(X))
                        .for_each(|(value, i)| *value = value_at(i, j))
                });
            });
        }
        Ok(())
    }
}

//! The CPU backend: cuts the block into bands of rows for the threads.

mod band;

use std::sync::Mutex;

use self::band::{Band, Scratch};
use super::backend::{Backend, Derived, Fields, Findings, Pass};
use super::params::{Given, Params};
use super::physics::{larger, smaller};
use super::scheme::{Instant, Scheme};
use crate::device::Real;
use crate::device::cpu::simd::widened;
use crate::device::cpu::{Cpu, HostBuffer, PerThread};
use crate::error::Result;
use crate::exchange::Part;
use crate::grid::{Region, Tiles, X, Y};

/// Three rows of every field stay in a second-level cache.
const MAX_WIDTH: usize = 4096;
const MIN_BAND_CELLS: usize = 1 << 14;
/// For each thread, so that one that is late can be helped.
const BANDS: usize = 8;

pub struct Sweeps<T> {
    cpu: Cpu,
    scheme: Scheme<T>,
    /// By `Given`: a row of each uniform field.
    uniform_rows: Vec<Vec<T>>,
    parts: [Tiles; 2],
    scratch: PerThread<Scratch<T>>,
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
        let band = |region: &Region| {
            let [width, height, _] = region.size();
            let width = width.div_ceil(width.div_ceil(MAX_WIDTH));
            [width, height.div_ceil(BANDS * cpu.pool.threads()).max(MIN_BAND_CELLS / width), 1]
        };
        let width = scheme.block.local().size()[X].min(MAX_WIDTH) + 4;
        Ok(Self {
            cpu: cpu.clone(),
            uniform_rows: scheme.uniform.iter().map(|&value| vec![value; width]).collect(),
            scheme,
            parts: parts([2, 2, 0]).map(|regions| Tiles::cut(&regions, band)),
            scratch: PerThread::new(&cpu.pool, || Scratch::new(width))?,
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
        now: &Instant<T>,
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
                let (band, scratch) = (
                    Band { scheme, now, given, uniform_rows, state, tile: new.tile() },
                    &mut scratch.of(thread),
                );
                let found = widened(
                    simd,
                    #[inline(always)]
                    || band.sweep(pass, scratch, new, record),
                );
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

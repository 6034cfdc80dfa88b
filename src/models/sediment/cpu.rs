//! The passes on the CPU: cuts the block into bands of rows for the threads.

mod band;
mod crosses;
mod loops;
mod record;
mod stages;

use std::sync::{Arc, Mutex};

use self::band::{Band, Scheme};
use self::stages::Stages;
use crate::inputs::Slab;
use crate::kernels::{Derived, Fields, Findings, Kernels, Parts, Pass};
use crate::params::{InputField::*, Params};
use crate::physics::{larger, smaller};
use crate::schedule::{Forcing, Instant};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::{Cpu, PerThread, simd::Simd};
use halite_exchange::Part;
use halite_grid::{Block, Region, Tiles, X, Y};

/// The rows of every stage stay in a second-level cache.
const MAX_WIDTH: usize = 1024;
/// A pass of several steps computes rows beyond its band, which must be many more for each step.
const MIN_ROWS_PER_STEP: usize = 8;
const MIN_BAND_CELLS: usize = 1 << 14;
/// For each thread, so that one that is late can be helped.
const BANDS: usize = 8;

pub struct CpuKernels<T> {
    cpu: Cpu,
    block: Block,
    scheme: Scheme<T>,
    parts: [Tiles; 2],
    scratch: PerThread<(crosses::Scratch<T>, stages::Scratch<T>)>,
    findings: Mutex<Findings>,
}

/// The largest rate of the initial state in a part of a slab, so that `check` can show the first step.
pub fn initial_rate(params: &Arc<Params>, slab: &Slab, tile: Region) -> Result<f64> {
    let width = slab.region.size()[X];
    let scheme = &Scheme::new(params, slab.region, [0; 3], width, Simd::Scalar);
    let now = &Instant { start: Forcing::at(params, 0.0)?, ..Instant::default() };
    let inputs = &slab.values.each_ref().map(Vec::as_slice);
    let state = [inputs[InitialElevation as usize], inputs[InitialFraction as usize]];
    let band = Band { scheme, now, inputs, state, tile };
    Ok(f64::from_bits(band.find_rate(&mut crosses::Scratch::new(width)?)))
}

impl<T: Real> Kernels<Cpu, T> for CpuKernels<T> {
    fn new(cpu: &Cpu, params: &Arc<Params>, block: Block, steps: usize, parts: Parts<'_>) -> Result<Self> {
        let band = |region: &Region| {
            let [width, height, _] = region.size();
            let columns = width.div_ceil(MAX_WIDTH);
            let (width, bands) = (width.div_ceil(columns), (BANDS * cpu.pool.threads()).div_ceil(columns));
            [width, height.div_ceil(bands).max(MIN_BAND_CELLS / width).max(MIN_ROWS_PER_STEP * steps), 1]
        };
        let halo = block.axes[X].halo as usize;
        let width = block.local().size()[X].min(MAX_WIDTH) + 2 * halo;
        let scratch = || Ok((crosses::Scratch::new(width)?, stages::Scratch::new(width, steps)?));
        Ok(Self {
            cpu: cpu.clone(),
            block,
            scheme: Scheme::new(params, block.padded(), block.origin(), width, cpu.simd),
            parts: parts([halo, halo, 0]).map(|regions| Tiles::cut(&regions, band)),
            scratch: PerThread::new(&cpu.pool, scratch)?,
            findings: Mutex::new(Findings::NONE),
        })
    }

    fn sweep(&mut self, pass: Pass<'_>, fields: &mut Fields<Cpu, T>, part: Part<'_, ()>) -> Result<()> {
        let Fields { inputs, record, state, next } = fields;
        let Self { cpu, block, scheme, parts, scratch, findings } = &*self;
        let (inputs, state) = (&std::array::from_fn(|n| &*inputs[n]), state.split_at(block.stored()).into());
        cpu.update_tiles(part.of(parts), [next, record], block, part.progress, |thread, [new, record]| {
            let tile = new.tile();
            let band = |now| Band { scheme, now, inputs, state, tile };
            let (of_crosses, of_stages) = &mut *scratch.of(thread);
            let found = match pass {
                Pass::Rate(at) => Findings { largest_rate: band(at).find_rate(of_crosses), ..Findings::NONE },
                Pass::Update([now]) if scheme.params.classic => band(now).classic_step(of_crosses, new),
                Pass::Update(steps) => Stages::new(band(&steps[0]), steps, of_stages).sweep(new, record),
            };
            let mut all = findings.lock().expect("a panic ends the job");
            all.largest_rate = all.largest_rate.max(found.largest_rate);
            all.failure = all.failure.min(found.failure);
            all.left_range |= found.left_range;
        });
        Ok(())
    }

    fn findings(&self) -> Result<Findings> {
        Ok(*self.findings.lock().expect("a panic ends the job"))
    }

    fn forget_rate(&mut self) -> Result<()> {
        self.findings.get_mut().expect("a panic ends the job").largest_rate = 0;
        Ok(())
    }

    fn derive(&mut self, kind: Derived, layer: usize, time: f64, fields: &mut Fields<Cpu, T>) -> Result<()> {
        let Fields { inputs, record, state, next } = fields;
        let (scheme, field, nothing) = (&self.scheme, self.block.stored(), T::from_f32(f32::NAN));
        let layers = scheme.params.pace.layers as usize;
        let value_at = |at: usize, is_fixed: bool| {
            let input = |name: usize| inputs[name].get(at).unwrap_or(&scheme.uniform_rows[name][0]).to_f64();
            let recorded = |index: usize| record[index * field + at];
            match kind {
                _ if state[at].is_nan() => nothing,
                Derived::LayerFraction if recorded(2 * layer) > T::ZERO => {
                    smaller(larger(recorded(2 * layer + 1) / recorded(2 * layer), T::ZERO), T::ONE)
                }
                Derived::LayerFraction => nothing,
                _ if is_fixed => T::ZERO,
                Derived::Deposit => {
                    let risen = state[at].to_f64() - input(InitialElevation as usize);
                    T::from_f64(risen + input(Subsidence as usize) * time)
                }
                Derived::SandDeposit => {
                    let enriched = state[field + at].to_f64() - input(InitialFraction as usize);
                    let on_top = scheme.constants.top_layer.to_f64() * enriched;
                    let sand = (0..layers).fold(on_top, |sand, n| sand + recorded(2 * n + 1).to_f64());
                    T::from_f64(sand - recorded(2 * layers).to_f64() * input(Basement as usize))
                }
            }
        };
        for tiles in &self.parts {
            self.cpu.update_tiles(tiles, [next], &self.block, &mut || (), |_, [mut result]| {
                let (columns, rows) = (&result.tile().range(X), result.tile().range(Y));
                for j in rows {
                    let (first, unfixed) = (scheme.index(columns.start, j), scheme.unfixed(j, columns));
                    for (n, value) in result.row(j, 0).iter_mut().enumerate() {
                        *value = value_at(first + n, !unfixed.contains(&n));
                    }
                }
            });
        }
        Ok(())
    }
}

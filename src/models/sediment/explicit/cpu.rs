//! The passes on the CPU: cuts the block into bands of rows for the threads.

mod band;
mod crosses;
mod loops;
mod record;
mod stages;

use std::sync::{Arc, Mutex};

use self::band::{Band, Scheme};
use self::stages::Stages;
use crate::explicit::kernels::{Findings, Kernels, Pass};
use crate::explicit::schedule::{Forcing, Instant};
use crate::fields::{Array, Fields};
use crate::inputs::Slab;
use crate::params::{InputField::*, Params};
use crate::record::Record;
use crate::shared::{Input, Shared};
use crate::stepper::Parts;
use halite_base::Result;
use halite_device::cpu::{Cpu, PerThread, simd::Simd};
use halite_exchange::Part;
use halite_grid::{Block, Region, Tiles, X};

/// The rows of every stage stay in a second-level cache.
const MAX_WIDTH: usize = 1024;
/// A pass of several steps computes rows beyond its band, which must be many more for each step.
const MIN_ROWS_PER_STEP: usize = 8;
const MIN_BAND_CELLS: usize = 1 << 14;
/// For each thread, so that one that is late can be helped.
const BANDS: usize = 8;

pub struct CpuKernels {
    cpu: Cpu,
    block: Block,
    scheme: Scheme,
    parts: [Tiles; 2],
    scratch: PerThread<(crosses::Scratch, stages::Scratch)>,
    findings: Mutex<Findings>,
}

/// The largest rate of the initial state in a part of a slab, so that `check` can show the first step.
pub fn initial_rate(params: &Arc<Params>, slab: &Slab, tile: Region) -> Result<f64> {
    let width = slab.region.size()[X];
    let scheme = &Scheme::new(params, slab.region, [0; 3], width, Simd::Scalar);
    let now = &Instant { start: Forcing::at(params, 0.0)?, ..Instant::default() };
    let inputs = &std::array::from_fn(|n| &slab.values[n][..]);
    let state = [inputs[InitialElevation as usize], inputs[InitialFraction as usize]];
    let band = Band { scheme, now, inputs, state, tile };
    Ok(f64::from_bits(band.find_rate(&mut crosses::Scratch::new(width)?)))
}

impl Kernels<Cpu> for CpuKernels {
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

    fn sweep(&mut self, pass: Pass<'_>, fields: &mut Fields<Cpu>, part: Part<'_, ()>) -> Result<()> {
        let (Fields { inputs, arrays, marks, .. }, Self { cpu, block, scheme, parts, scratch, findings }) =
            (fields, &*self);
        let used = [Array::State, Array::Next, Array::Record, Array::Exposed, Array::Gains]
            .map(|array| array as usize);
        let ([state, next, strata, exposed, gains], field) =
            (arrays.get_disjoint_mut(used).expect("they differ"), block.stored());
        let (inputs, state) = (&std::array::from_fn(|n| &*inputs[n]), state.split_at(field).into());
        let record = &Record {
            layers: scheme.params.pace.layers as usize,
            strata: Shared::numbers(strata, field),
            exposed: Shared::numbers(exposed, field),
            marks: Shared::words(marks, field),
            basement: Input(inputs[Basement as usize], scheme.uniform_rows[Basement as usize][0]),
        };
        let gains = Shared::numbers(gains, field);
        cpu.update_tiles(part.of(parts), [next], block, part.progress, |thread, [new]| {
            let tile = new.tile();
            let band = |now| Band { scheme, now, inputs, state, tile };
            let (of_crosses, of_stages) = &mut *scratch.of(thread);
            let found = match pass {
                Pass::Rate(at) => Findings { largest_rate: band(at).find_rate(of_crosses), ..Findings::NONE },
                Pass::Update([now]) if scheme.params.is_classic() => band(now).classic_step(of_crosses, new),
                Pass::Update(steps) => {
                    Stages::new(band(&steps[0]), steps, of_stages).sweep(new, record, gains)
                }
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
}

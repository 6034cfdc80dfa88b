//! What changes from step to step, worked out on the host for many steps at once.
//!
//! Numbers go to the passes as arguments. Lines of numbers, which are tau along its axis and the rows'
//! advection weights, lie on the backend. A case that does not vary in time makes them once.

use std::ops::Range;
use std::sync::Arc;

use crate::flow::Shift;
use crate::params::{MAX_SUBSTEPS, Params};
use crate::physics::Coefficients;
use crate::stability::{Allowed, Conditions};
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_device::cpu::simd::{Simd, widened};
use halite_device::{Real, mirror};
use halite_grid::{Block, Y};
use halite_model::Backend;

/// At most this many steps are worked out at once, and fewer if their lines would have more values than this.
const MOST_STEPS: usize = 512;
const MOST_VALUES: usize = 1 << 20;
/// The values that are worth a thread's while.
const GRAIN_VALUES: usize = 1 << 12;

mirror! {
    /// What a pass is told of its sub-step.
    pub struct Instant<T> as Instant {
        /// Steps already done.
        pub step: u64,
        /// The same, counted from `noise_start`.
        pub noise_step: u64,
        pub substep: u32,
        /// Where the line of tau starts. It is whole, with the image of a cell before and after.
        pub tau_start: u32,
        /// Where the weights of the block's rows start. Each row has those of the old cells from two west to two
        /// east, and the middle one includes the retention.
        pub weights_start: u32,
        pub coefficients: Coefficients<T>,
        /// Give row -1 from row Ny-1, and row Ny from row 0.
        pub shifts: [Shift<T>; 2],
    }
}

/// A sub-step, with the lines that it points into.
pub struct Now<'a, B: Backend, T: Real> {
    pub instant: Instant<T>,
    pub lines: &'a B::Buffer<T>,
}

/// One step.
#[derive(Clone, Copy)]
pub struct Entry<T> {
    pub substeps: u32,
    pub courant: f64,
    coefficients: Coefficients<T>,
    tau_start: usize,
    /// The first sub-step's set of weights. If the flow is unsteady, each further sub-step has the next.
    weight_set: usize,
}

pub struct Timetable<B: Backend, T: Real> {
    backend: B,
    pool: Arc<Pool>,
    params: Params,
    /// The block's global rows, if the melt flows.
    rows: Range<isize>,
    /// The least and the greatest affinity of any cell.
    affinities: [f64; 2],
    pub noise_start: u64,
    /// The step of the first entry. Without variation in time, the entries are for before the flow and during it.
    first_step: u64,
    entries: Vec<Allowed<Entry<T>>>,
    lines: B::Buffer<T>,
    room: usize,
    /// The weights follow the lines of tau.
    tau_values: usize,
}

/// The values in the lines of one step without sub-steps, on a block.
fn line_lengths(params: &Params, block_rows: usize) -> [usize; 2] {
    let tau = params.tau.axis().map_or(0, |axis| params.grid.shape[axis] + 2);
    [tau, params.flow.advection.map_or(0, |_| 5 * block_rows)]
}

/// About the most values that lie on the backend.
pub fn values(params: &Params, block: &Block) -> usize {
    let each: usize = line_lengths(params, block.local().size()[Y]).iter().sum();
    if params.varies_in_time() { (each * MOST_STEPS).min(MOST_VALUES).max(each) } else { 2 * each }
}

impl<B: Backend, T: Real> Timetable<B, T> {
    pub fn new(
        backend: &B,
        pool: &Arc<Pool>,
        params: &Params,
        block: &Block,
        affinities: [f64; 2],
    ) -> Result<Self> {
        let y = &block.axes[Y];
        let mut timetable = Self {
            backend: backend.clone(),
            pool: pool.clone(),
            params: params.clone(),
            rows: y.origin..y.origin + params.flow.advection.map_or(0, |_| y.cells),
            affinities,
            noise_start: params.noise_start.unwrap_or(0),
            first_step: 0,
            entries: Vec::new(),
            lines: backend.zeros(0)?,
            room: 0,
            tau_values: 0,
        };
        if !params.varies_in_time() {
            timetable.work_out(&[0, params.flow.first_step])?;
        }
        Ok(timetable)
    }

    /// Works out as many of some steps as it has room for, and says whether that is all. It may wait for queued steps.
    pub fn cover(&mut self, steps: Range<u64>) -> Result<bool> {
        let params = &self.params;
        let end = steps.end.min(params.clock.steps.max(steps.start) + 1);
        let has_all =
            |own: &Self| own.first_step <= steps.start && end <= own.first_step + own.entries.len() as u64;
        if !params.varies_in_time() || has_all(self) {
            return Ok(true);
        }
        // The sub-steps of the last entry are the best guess at those to come.
        let substeps = self.entries.iter().flatten().last().map_or(MAX_SUBSTEPS, |entry| entry.substeps);
        let [tau, weights] = line_lengths(params, self.rows.len());
        let count = (MOST_VALUES / (1 + tau + weights * substeps as usize)).clamp(1, MOST_STEPS);
        self.work_out(&Vec::from_iter((steps.start..=params.clock.steps.max(steps.start)).take(count)))?;
        Ok(has_all(self))
    }

    /// This may wait for queued steps, unless the step is covered.
    pub fn entry(&mut self, step: u64) -> Result<Allowed<Entry<T>>> {
        self.cover(step..step + 1)?;
        let place = match self.params.varies_in_time() {
            true => (step - self.first_step) as usize,
            false => usize::from(step >= self.params.flow.first_step),
        };
        Ok(self.entries[place].clone())
    }

    /// `entry` must be the last that was asked for.
    pub fn now(&self, step: u64, substep: u32, entry: &Entry<T>) -> Now<'_, B, T> {
        let flow = &self.params.flow;
        let weight_set = entry.weight_set + flow.unsteady.as_ref().map_or(0, |_| substep as usize);
        let instant = Instant {
            step,
            noise_step: self.noise_start.wrapping_add(step),
            substep,
            tau_start: entry.tau_start as u32,
            weights_start: (self.tau_values + weight_set * 5 * self.rows.len()) as u32,
            coefficients: entry.coefficients,
            shifts: flow.shifts(step, f64::from(substep) / f64::from(entry.substeps)),
        };
        Now { instant, lines: &self.lines }
    }

    fn work_out(&mut self, steps: &[u64]) -> Result<()> {
        let (params, affinities, flow) = (&self.params, self.affinities, &self.params.flow);
        let [tau_length, _] = line_lengths(params, self.rows.len());
        let planned = self.pool.map(steps.len(), GRAIN_VALUES.div_ceil(tau_length.max(16)), |n| {
            let conditions = Conditions::checked(params, steps[n])?;
            conditions.substeps(params, affinities, steps[n]).map(|substeps| (conditions, substeps))
        });

        // A set of weights follows from the strain's increment and the retention. Steps in a row may share one.
        let (mut lines, mut weight_sets) = (Vec::new(), Vec::new());
        let enter = |(planned, &step): (Allowed<(Conditions, u32)>, &u64)| {
            let (conditions, substeps) = planned?;
            let (coefficients, tau_start) =
                (Coefficients::<T>::new(params, &conditions, substeps), lines.len());
            if let Some(axis) = params.tau.axis() {
                let ends = [conditions.tau[0], conditions.tau[conditions.tau.len() - 1]];
                let [before, after] = if params.walls[axis].is_some() { ends } else { [ends[1], ends[0]] };
                lines.extend([before].into_iter().chain(conditions.tau).chain([after]).map(T::from_f64));
            }
            let count = flow.unsteady.as_ref().map_or(1, |_| substeps);
            let sets = (0..count)
                .map(|substep| (flow.increment(step, substep, substeps), coefficients.retention.to_f64()));
            let sets: Vec<_> = sets.collect();
            if !weight_sets.ends_with(&sets) {
                weight_sets.extend(&sets);
            }
            let weight_set = weight_sets.len() - sets.len();
            Ok(Entry { substeps, courant: conditions.courant, coefficients, tau_start, weight_set })
        };
        self.entries = planned.into_iter().zip(steps).map(enter).collect();
        (self.first_step, self.tau_values) = (steps[0], lines.len());

        let (rows, set_length) = (self.rows.clone(), 5 * self.rows.len());
        lines.resize(self.tau_values + weight_sets.len() * set_length, T::ZERO);
        if set_length > 0 {
            let grain = GRAIN_VALUES.div_ceil(set_length);
            self.pool.for_chunks(&mut lines[self.tau_values..], set_length, grain, |set, values| {
                let (increment, retention) = weight_sets[set];
                widened(
                    Simd::widest(),
                    #[inline(always)]
                    || {
                        for (j, row) in rows.clone().zip(values.as_chunks_mut().0) {
                            let mut weights = flow.advection_weights::<T>(flow.courant(increment, j));
                            weights[2] = retention + (weights[2] - 1.0);
                            *row = weights.map(T::from_f64);
                        }
                    },
                );
            });
        }
        if lines.len() > self.room {
            self.backend.drain()?;
            (self.lines, self.room) = (self.backend.zeros(lines.len())?, lines.len());
        }
        if lines.is_empty() { Ok(()) } else { self.backend.write(&mut self.lines, 0, &lines) }
    }
}

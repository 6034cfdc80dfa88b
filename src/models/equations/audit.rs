//! Equations can stiffen as they run, and an instability can stay bounded. So some steps are measured on a scale that
//! reaches 1 where stability ends.

use serde::{Deserialize, Serialize};

use crate::schemes::Scheme;
use crate::sources::is_driven;
use crate::system::System;

/// The steps that are audited double from the first to the interval, and then come at that interval.
const FIRST: u64 = 32;
const INTERVAL: u64 = 1024;
pub const PEAKS_PER_FIELD: usize = 3;
/// Rounding is followed from field to field through so many right sides.
const MOST_LINKS: usize = 3;
/// A field that grows by this factor in a step may be blowing up.
const RAPID_GROWTH: f64 = 1.1;
/// Its last step may then have this part of `max_step_error`, which a step up to a pole exceeds.
const SHARE_NEAR_POLE: f64 = 0.25;
/// Between two audits at which it is calm, no field outgrows all that it has been and read by this factor.
const LEAP: f64 = 1e9;

/// What the audit has found, as a checkpoint keeps it. Step n leads from state n − 1 to state n.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Audit {
    /// How much of each field's rounding one step passes on to each field, by the receiver.
    couplings: Vec<Vec<f64>>,
    /// Each field's largest magnitude before the latest measured step, and before any audited one.
    sizes: Vec<f64>,
    largest: Vec<f64>,
    /// The latest audited step, and the change in the logarithm of each field's size in the step before it.
    growth: (u64, Vec<f64>),
    /// The latest step that was measured, and each field's measure.
    latest: Option<(u64, Vec<f64>)>,
    /// The largest error so far, its field and its step.
    pub worst: (f64, usize, u64),
}

/// The first step after `done` that is audited, in a run of `steps`.
fn next_audited(done: u64, steps: u64) -> u64 {
    let regular = if done < INTERVAL {
        (done + 1).next_power_of_two().max(FIRST)
    } else {
        (done + 1).next_multiple_of(INTERVAL)
    };
    if done < steps { regular.min(steps) } else { regular }
}

/// The first step after `done` that is measured: an audited one, or the one before.
pub fn next_measured(done: u64, steps: u64) -> u64 {
    (next_audited(done, steps) - 1).max(done + 1)
}

impl Audit {
    /// `bounds` say how strongly each right side depends on each field.
    pub fn new(mut bounds: Vec<Vec<f64>>, scheme: Scheme, dt: f64) -> Self {
        let factor = if scheme == Scheme::Leapfrog { dt * dt } else { dt };
        for bound in bounds.iter_mut().flatten() {
            *bound = Some(factor * *bound).filter(|coupling| coupling.is_finite()).unwrap_or(1.0);
        }
        Self { couplings: bounds, ..Self::default() }
    }

    /// For each field, the magnitude whose rounding reaches it. Fields have units of their own, so only couplings compare them.
    fn rounded_sizes(&self, mut sizes: Vec<f64>) -> Vec<f64> {
        for _ in 0..MOST_LINKS.min(sizes.len() - 1) {
            let before = sizes.clone();
            for (size, couplings) in sizes.iter_mut().zip(&self.couplings) {
                *size = couplings
                    .iter()
                    .zip(&before)
                    .map(|(coupling, size)| coupling * size)
                    .fold(*size, f64::max);
            }
        }
        sizes
    }

    /// Each field's measure, from the peaks of `Lowering::audit`.
    pub fn measures(&self, peaks: &[f64], scheme: Scheme, dt: f64, epsilon: f64) -> Vec<f64> {
        let measure = |(&[first, second, size], rounded_size): (&[f64; PEAKS_PER_FIELD], f64)| {
            // Below this, differences are rounding.
            let floor = 1000.0 * epsilon * rounded_size;
            let (error, scale) = match scheme {
                Scheme::Leapfrog => (dt * dt * first, 4.0 * size.max(second) + floor),
                _ => (first, second + size / 1000.0 + floor),
            };
            match scale {
                _ if !(first + second + size).is_finite() => f64::NAN,
                0.0 => 0.0,
                _ => error / scale,
            }
        };
        let fields = peaks.as_chunks::<PEAKS_PER_FIELD>().0;
        fields.iter().zip(self.rounded_sizes(sizes_in(peaks))).map(measure).collect()
    }

    /// Takes in a measured step. A sudden source upsets one step, and an instability both, so the smaller of two counts.
    /// Gives any field that shows another sign of instability, and that sign.
    pub fn add(
        &mut self,
        (system, max_step_error): (&System, f64),
        step: u64,
        steps: u64,
        measures: Vec<f64>,
        peaks: &[f64],
    ) -> Option<(usize, &'static str)> {
        let (sizes, mut sign) = (sizes_in(peaks), None);
        if next_audited(step - 1, steps) == step {
            let before = self.latest.take().filter(|latest| latest.0 + 1 == step).map(|latest| latest.1);
            for (field, (now, before)) in
                measures.iter().zip(before.as_ref().unwrap_or(&measures)).enumerate()
            {
                if now.min(*before) > self.worst.0 {
                    self.worst = (now.min(*before), field, step);
                }
                // No later step can confirm what the last one shows.
                let is_growing = self.sizes.get(field).is_some_and(|size| sizes[field] > RAPID_GROWTH * size);
                let allowed = (2.0 * before).max(SHARE_NEAR_POLE * max_step_error);
                if step == steps && is_growing && *now > allowed {
                    sign = Some((field, "it grows ever faster, and the last step cannot follow it"));
                }
            }
            if before.is_some() && !self.sizes.is_empty() {
                let leap = self.leaping_field(system, step, &sizes);
                sign = sign
                    .or(leap
                        .map(|field| (field, "it has leapt by a factor of over 1e9 since the last audit")));
            }
        }
        (self.latest, self.sizes) = (Some((step, measures)), sizes);
        sign
    }

    /// An instability may come and go between two audits, and leave a smooth field of absurd size.
    fn leaping_field(&mut self, system: &System, step: u64, sizes: &[f64]) -> Option<usize> {
        // A size of 0 gives the most that a checkpoint can hold.
        let change = |(now, before): (&f64, &f64)| libm::log(now / before).abs().min(f64::MAX);
        let growth: Vec<f64> = sizes.iter().zip(&self.sizes).map(change).collect();
        let has_leapt = |&field: &usize| {
            let read = system.symbols.kinds(system.fields[field].right_side) | 1 << field;
            let known = self.largest.iter().enumerate().filter(|(other, _)| read >> other & 1 == 1);
            let known = known.map(|(_, &size)| size).fold(0.0, f64::max);
            let explained = (step - self.growth.0) as f64 * growth[field].max(self.growth.1[field]);
            sizes[field] > LEAP * known && explained < libm::log(LEAP)
        };
        // A source in t may do anything between two audits.
        let field = (0..self.largest.len()).find(has_leapt).filter(|_| !is_driven(system));
        self.largest.resize(sizes.len(), 0.0);
        self.largest.iter_mut().zip(sizes).for_each(|(largest, size)| *largest = size.max(*largest));
        self.growth = (step, growth);
        field
    }
}

fn sizes_in(peaks: &[f64]) -> Vec<f64> {
    peaks.as_chunks::<PEAKS_PER_FIELD>().0.iter().map(|&[.., size]| size).collect()
}

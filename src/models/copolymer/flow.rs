//! Simple shear: the strain, each row's advection, and the offset at the sheared boundary (Lees and Edwards 1972).

use std::f64::consts::TAU;
use std::ops::Range;

use crate::schedule::Schedule;
use halite_device::{Real, mirror};
use halite_grid::{Grid, X, Y};
use halite_numerics::lagrange;

mirror! {
    /// Reads a periodic row at x + `whole` + a fraction, from the four cells around that place.
    pub struct Shift<T> as Shift {
        pub whole: i32,
        pub weights: [T; 4],
    }
}

/// The value is how many cells the scheme reaches along x.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advection {
    Centered = 1,
    Quartic = 2,
}

#[derive(Clone, Copy, Debug)]
pub struct Oscillation {
    pub amplitude: f64,
    /// The period, in steps.
    pub steps: u64,
}

impl Oscillation {
    /// In radians, `part` of a step after `steps` whole ones.
    pub fn phase(&self, steps: u64, part: f64) -> f64 {
        TAU * ((steps % self.steps) as f64 + part) / self.steps as f64
    }
}

/// The strain besides that of the steady rate.
#[derive(Clone, Debug)]
pub enum Unsteady {
    Oscillation(Oscillation),
    /// F(t) − F(0).
    Formula(Schedule),
}

/// A time is given as the steps that are done, and a part of the next.
#[derive(Clone, Debug)]
pub struct Flow {
    pub grid: Grid,
    pub dt: f64,
    pub rate: f64,
    pub unsteady: Option<Unsteady>,
    /// The melt is at rest until this many steps are done.
    pub first_step: u64,
    /// The y of zero velocity.
    pub origin: f64,
    pub offset: f64,
    /// `None` without flow.
    pub advection: Option<Advection>,
    /// Whether y is periodic, so that the box slides past its images.
    pub slides: bool,
}

impl Flow {
    /// Whether the rows beyond the ends of y are ever shifted.
    pub fn has_seam(&self) -> bool {
        self.slides && (self.advection.is_some() || self.offset != 0.0)
    }

    pub fn oscillation(&self) -> Option<Oscillation> {
        if let Some(Unsteady::Oscillation(oscillation)) = self.unsteady { Some(oscillation) } else { None }
    }

    fn sheared_steps(&self, step: u64, part: f64) -> f64 {
        step.checked_sub(self.first_step).map_or(0.0, |steps| steps as f64 + part)
    }

    fn unsteady_strain(&self, step: u64, part: f64) -> f64 {
        match (&self.unsteady, step.checked_sub(self.first_step)) {
            (Some(Unsteady::Oscillation(oscillation)), Some(steps)) => {
                oscillation.amplitude * libm::sin(oscillation.phase(steps, part))
            }
            (Some(Unsteady::Formula(strain)), _) => {
                strain.at((step as f64 + part) * self.dt) - strain.at(0.0)
            }
            _ => 0.0,
        }
    }

    /// The shear strain γ at the time of a step.
    pub fn strain_at(&self, time: f64) -> f64 {
        let step = (time / self.dt).round() as u64;
        self.rate * self.dt * self.sheared_steps(step, 0.0) + self.unsteady_strain(step, 0.0)
    }

    /// What the strain gains in one of a step's `substeps`.
    pub fn increment(&self, step: u64, substep: u32, substeps: u32) -> f64 {
        let count = f64::from(substeps);
        let [before, after] =
            [0, 1].map(|done| self.unsteady_strain(step, f64::from(substep + done) / count));
        let steady = if step < self.first_step { 0.0 } else { self.rate * (self.dt / count) };
        steady + (after - before)
    }

    /// How far global row `j` moves, in cells, as the strain gains `increment`.
    #[inline(always)]
    pub fn courant(&self, increment: f64, j: isize) -> f64 {
        increment * (j as f64 + 0.5 - self.origin)
    }

    pub fn follows_formula(&self) -> bool {
        matches!(self.unsteady, Some(Unsteady::Formula(_)))
    }

    /// A step in `steps` at which the unsteady strain changes fast. Halving finds any jump that stands out.
    pub fn fast_step(&self, mut steps: Range<u64>) -> u64 {
        while steps.end - steps.start > 1 {
            let middle = steps.start.midpoint(steps.end);
            let [first, between, last] =
                [steps.start, middle, steps.end].map(|step| self.unsteady_strain(step, 0.0));
            steps = if (between - first).abs() >= (last - between).abs() {
                steps.start..middle
            } else {
                middle..steps.end
            };
        }
        steps.start
    }

    /// Of the fastest row in a whole step.
    pub fn max_courant(&self, step: u64) -> f64 {
        let farthest = (0.5 - self.origin).abs().max((self.grid.shape[Y] as f64 - 0.5 - self.origin).abs());
        self.increment(step, 0, 1).abs() * farthest
    }

    /// The weights of the old cells from two west to two east in a cell's advected value.
    #[inline(always)]
    pub fn advection_weights<T: Real>(&self, courant: f64) -> [f64; 5] {
        let weights = match self.advection {
            Some(Advection::Quartic) => lagrange::weights(-2, -courant),
            _ => [0.0, courant / 2.0, 1.0, -courant / 2.0, 0.0],
        };
        lagrange::conserving::<T, 5>(weights, 2)
    }

    /// S, in [0, Nx), once `step` steps are done.
    pub fn offset_at(&self, step: u64) -> f64 {
        self.offset_within(step, 0.0)
    }

    fn offset_within(&self, step: u64, part: f64) -> f64 {
        if !self.slides {
            return 0.0;
        }
        let (width, height) = (self.grid.shape[X] as f64, self.grid.shape[Y] as f64);
        let slid = self.rate * height * self.dt * self.sheared_steps(step, part)
            + height * self.unsteady_strain(step, part);
        // A tiny negative sum rounds up to the width itself.
        let offset = (self.offset + slid).rem_euclid(width);
        if offset < width { offset.abs() } else { 0.0 }
    }

    /// The shifts that give row -1 from row Ny-1, and row Ny from row 0.
    pub fn shifts<T: Real>(&self, step: u64, part: f64) -> [Shift<T>; 2] {
        let offset = self.offset_within(step, part);
        [offset, -offset].map(|by| Shift {
            whole: (by.floor() as i64).rem_euclid(self.grid.shape[X] as i64) as i32,
            weights: lagrange::conserving::<T, 4>(lagrange::weights(-1, by - by.floor()), 1).map(T::from_f64),
        })
    }
}

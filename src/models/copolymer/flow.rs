//! Simple shear: each row's advection, and the offset at the sheared boundary (Lees and Edwards 1972).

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
pub struct Flow {
    pub grid: Grid,
    pub dt: f64,
    pub rate: f64,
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
        self.slides && (self.rate != 0.0 || self.offset != 0.0)
    }

    /// How far global row `j` moves in one step, in cells.
    pub fn courant(&self, j: isize) -> f64 {
        self.rate * self.dt * (j as f64 + 0.5 - self.origin)
    }

    pub fn max_courant(&self) -> f64 {
        self.courant(0).abs().max(self.courant(self.grid.shape[Y] as isize - 1).abs())
    }

    /// The weights of the old cells from two west to two east in a cell's advected value.
    pub fn advection_weights<T: Real>(&self, courant: f64) -> [f64; 5] {
        let weights = match self.advection {
            Some(Advection::Quartic) => lagrange::weights(-2, -courant),
            _ => [0.0, courant / 2.0, 1.0, -courant / 2.0, 0.0],
        };
        lagrange::conserving::<T, 5>(weights, 2)
    }

    /// The shear strain γ at a time.
    pub fn strain_at(&self, time: f64) -> f64 {
        self.rate * (time - self.first_step as f64 * self.dt).max(0.0)
    }

    /// S, in [0, Nx), once `step` steps are done.
    pub fn offset_at(&self, step: u64) -> f64 {
        if !self.slides {
            return 0.0;
        }
        let (width, height) = (self.grid.shape[X] as f64, self.grid.shape[Y] as f64);
        let slid = self.rate * height * self.dt * step.saturating_sub(self.first_step) as f64;
        // A tiny negative sum rounds up to the width itself.
        let offset = (self.offset + slid).rem_euclid(width);
        if offset < width { offset.abs() } else { 0.0 }
    }

    /// The shifts that give row -1 from row Ny-1, and row Ny from row 0.
    pub fn shifts<T: Real>(&self, step: u64) -> [Shift<T>; 2] {
        let offset = self.offset_at(step);
        [offset, -offset].map(|by| Shift {
            whole: (by.floor() as i64).rem_euclid(self.grid.shape[X] as i64) as i32,
            weights: lagrange::conserving::<T, 4>(lagrange::weights(-1, by - by.floor()), 1).map(T::from_f64),
        })
    }
}

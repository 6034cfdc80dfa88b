//! The strata of one cell. `kernels/sediment/record.cuh` is the twin.
//!
//! Nearly every step changes only a cell's highest stratum, so that is kept apart, where neighboring cells have theirs
//! side by side whatever its age. The record proper is touched when a stratum is covered or worn through, and is
//! brought up to date before it is read. A bit for each layer tells the next that is not empty. So a step costs the
//! same however many layers there are.

use std::sync::atomic::AtomicU32;

use crate::physics;
use crate::shared::{Input, Shared};

/// Layer m has the number m + 1. The basement has the number 0; its thickness is the depth cut into it, and its sand is
/// its sand fraction, so that erosion need not wait for another field.
#[derive(Clone, Copy)]
pub struct Stratum {
    pub thickness: f64,
    pub sand: f64,
    pub number: usize,
}

/// See `Fields` and `Array`.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub layers: usize,
    pub strata: Shared<'a>,
    pub exposed: Shared<'a>,
    pub marks: Shared<'a, AtomicU32>,
    pub basement: Input<'a>,
}

impl Record<'_> {
    #[inline(always)]
    pub fn top(&self, at: usize) -> Stratum {
        let number = self.marks.get(0, at) as usize;
        Stratum { thickness: self.exposed.get(0, at), sand: self.exposed.get(1, at), number }
    }

    #[inline(always)]
    fn store(&self, at: usize, top: Stratum) {
        self.exposed.set(0, at, top.thickness);
        self.exposed.set(1, at, top.sand);
    }

    fn thickness_field(&self, number: usize) -> usize {
        2 * number.checked_sub(1).unwrap_or(self.layers)
    }

    /// As the record proper has it.
    pub fn stratum(&self, at: usize, number: usize) -> Stratum {
        let sand = if number > 0 { self.strata.get(2 * number - 1, at) } else { self.basement.at(at) };
        Stratum { thickness: self.strata.get(self.thickness_field(number), at), sand, number }
    }

    pub fn write_back(&self, at: usize, top: Stratum) {
        self.strata.set(self.thickness_field(top.number), at, top.thickness);
        if top.number > 0 {
            self.strata.set(2 * top.number - 1, at, top.sand);
        }
    }

    /// Puts `stratum` on `top`, and gives it back.
    #[cold]
    fn cover(&self, at: usize, top: Stratum, stratum: Stratum) -> Stratum {
        self.write_back(at, top);
        if let Some(layer) = top.number.checked_sub(1) {
            self.marks.set(1 + layer / 32, at, self.marks.get(1 + layer / 32, at) | 1 << (layer % 32));
            self.exposed.set(2, at, self.exposed.get(2, at) + top.sand);
        }
        self.marks.set(0, at, stratum.number as u32);
        stratum
    }

    /// Gives what lies beneath a layer that is worn through.
    #[cold]
    fn uncover(&self, at: usize, top: Stratum) -> Stratum {
        self.write_back(at, top);
        let mut words = (0..=(top.number - 1) / 32).rev().map(|word| (word, self.marks.get(1 + word, at)));
        let number = words.find(|&(_, bits)| bits != 0).map_or(0, |(word, bits)| {
            self.marks.set(1 + word, at, bits ^ 1 << bits.ilog2());
            32 * word + bits.ilog2() as usize + 1
        });
        self.marks.set(0, at, number as u32);
        // Subtracting would round otherwise than adding did, so the buried sand is summed anew when it is needed.
        self.exposed.set(2, at, if number > 0 { f64::NAN } else { 0.0 });
        self.stratum(at, number)
    }

    /// Takes `depth` off the layers, youngest first, and then off the basement. Gives the sand freed.
    #[inline(always)]
    pub fn erode(&self, at: usize, mut depth: f64) -> f64 {
        let (mut top, mut freed) = (self.top(at), 0.0);
        while top.number > 0 && depth > 0.0 {
            freed += physics::strip(&mut depth, &mut top.thickness, &mut top.sand);
            top = if top.thickness > 0.0 { top } else { self.uncover(at, top) };
        }
        if depth > 0.0 {
            top.thickness += depth;
            freed += depth * top.sand;
        }
        self.store(at, top);
        freed
    }

    #[inline(always)]
    pub fn deposit(&self, at: usize, open_layer: usize, rise: f64, fraction: f64) {
        let mut top = self.top(at);
        if top.number != open_layer + 1 {
            top = self.cover(at, top, Stratum { thickness: 0.0, sand: 0.0, number: open_layer + 1 });
        }
        self.store(at, Stratum { thickness: top.thickness + rise, sand: top.sand + fraction * rise, ..top });
    }

    /// Exposes the basement, where the record proper and the marks are empty.
    pub fn expose_basement(&self, at: usize) {
        self.store(at, self.stratum(at, 0));
    }

    /// Finds the rest from the record proper.
    pub fn rebuild(&self, at: usize) {
        (0..=self.layers.div_ceil(32)).for_each(|index| self.marks.set(index, at, 0));
        self.exposed.set(2, at, 0.0);
        let filled = (1..=self.layers).map(|number| self.stratum(at, number)).filter(|it| it.thickness > 0.0);
        self.store(at, filled.fold(self.stratum(at, 0), |top, stratum| self.cover(at, top, stratum)));
    }

    /// The sand of the layers and `on_top`, less what the basement has lost.
    #[inline(always)]
    pub fn sand_gained(&self, at: usize, on_top: f64) -> f64 {
        let top = self.top(at);
        if self.exposed.get(2, at).is_nan() {
            self.exposed.set(
                2,
                at,
                (1..top.number).fold(0.0, |sum, number| sum + self.stratum(at, number).sand),
            );
        }
        let (basement, exposed_sand) =
            if top.number > 0 { (self.stratum(at, 0), top.sand) } else { (top, 0.0) };
        ((on_top + self.exposed.get(2, at)) + exposed_sand) - basement.thickness * basement.sand
    }
}

//! The strata of one cell. The twin of `kernels/sediment/record.cuh`.

use crate::physics::{self, Mix};
use halite_device::Real;
use halite_device::cpu::TileWriter;

/// A cell of a tile's row `j`.
pub struct Strata<'a, 'b, T> {
    pub record: &'a mut TileWriter<'b, T>,
    pub j: isize,
    pub column: usize,
    pub layers: usize,
    pub open_layer: usize,
    pub basement: T,
}

impl<T: Real> Strata<'_, '_, T> {
    #[inline(always)]
    fn stored(&mut self, field: usize) -> &mut T {
        &mut self.record.row(self.j, field as isize)[self.column]
    }

    #[inline(always)]
    fn add(&mut self, field: usize, added: T) {
        let stored = self.stored(field);
        *stored = *stored + added;
    }

    /// Lays down or digs up the rise. Gives the top layer, with what that has uncovered.
    #[inline(always)]
    pub fn remix(&mut self, layer: Mix<T>, rise: T) -> Mix<T> {
        if rise < T::ZERO {
            return physics::with_uncovered(layer, -rise, self.erode(-rise));
        }
        if rise > T::ZERO {
            self.add(2 * self.open_layer, rise);
            self.add(2 * self.open_layer + 1, physics::sand_fraction(layer) * rise);
        }
        layer
    }

    /// Takes `depth` off the layers, youngest first, and then off the basement. Gives the sand freed.
    #[inline(always)]
    fn erode(&mut self, mut depth: T) -> T {
        let mut freed = T::ZERO;
        for layer in (0..=self.open_layer).rev() {
            let mut thickness = *self.stored(2 * layer);
            if thickness > T::ZERO {
                freed = freed + physics::strip(&mut depth, &mut thickness, self.stored(2 * layer + 1));
                *self.stored(2 * layer) = thickness;
            }
            if depth <= T::ZERO {
                return freed;
            }
        }
        self.add(2 * self.layers, depth);
        freed + depth * self.basement
    }
}

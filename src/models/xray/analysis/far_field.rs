//! The spectrum of the exit wave. One axis is transformed and cropped before the other, so the padded
//! square never exists.

use std::f64::consts::TAU;

use super::Analysis;
use crate::planes::{Slot, Wave};
use crate::sweep::{Placing, Sweep, View, Work};
use halite_base::Result;
use halite_grid::{X, Y};

impl Analysis<'_, '_> {
    pub(super) fn show_far_field(&mut self) -> Result<()> {
        let Some(far) = self.params.far_field.as_ref().filter(|_| !self.beam.is_flat) else { return Ok(()) };
        let window = &self.params.window;
        let scale = (self.beam.wavenumber() / TAU).powi(window.axes as i32) * window.sample_area().powi(2);
        let [rows, columns] = [X, Y].map(|axis| Sweep {
            first_kept: far.kept[axis].start.rem_euclid(far.points[axis] as isize) as usize,
            ..Sweep::new(axis, far.points[axis], Work::Forward)
        });
        let wave = Wave(Slot::Wave, far.subtracts_reference.then_some(self.reference));
        self.planes.sweep(&rows, wave, Slot::FarField, Placing::TRANSPOSED)?;
        self.planes.exchange(Slot::FarField)?;
        self.show_columns("far_field", &columns, Slot::FarField, far.kept[Y].len(), View::intensity(scale))
    }
}

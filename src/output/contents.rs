//! What a model declares of its output.

use crate::grid::{AXIS_NAMES, Grid, Precision};

#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    pub name: &'static str,
    pub long_name: &'static str,
    pub units: &'static str,
}

/// What a file stores.
#[derive(Clone, Debug)]
pub struct Contents {
    pub grid: Grid,
    pub precision: Precision,
    /// The deflate level of the fields.
    pub compression: u8,
    pub length_units: &'static str,
    pub time_units: &'static str,
    /// Arrays over the lattice, in each frame.
    pub fields: Vec<Quantity>,
    /// Numbers that a frame's fields cannot be used without.
    pub frame_scalars: Vec<Quantity>,
    pub series: Vec<Quantity>,
}

impl Contents {
    /// Every name that `fields.h5` may have at its root.
    pub fn dataset_names(&self) -> Vec<&'static str> {
        let quantities = self.fields.iter().chain(&self.frame_scalars).chain(&self.series);
        quantities
            .map(|quantity| quantity.name)
            .chain(AXIS_NAMES)
            .chain(["time", "step", "series_time", "series_step"])
            .collect()
    }

    /// Before compression.
    pub fn bytes(&self, frames: u64, series_entries: u64) -> u64 {
        let row_bytes = |columns: &[Quantity]| 8 * (2 + columns.len() as u64);
        let frame = self.grid.cells() * (self.fields.len() * self.precision.bytes()) as u64
            + row_bytes(&self.frame_scalars);
        let entry = if self.series.is_empty() { 0 } else { row_bytes(&self.series) };
        frame.saturating_mul(frames).saturating_add(entry.saturating_mul(series_entries))
    }
}

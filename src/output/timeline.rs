//! A time axis of `fields.h5`, with its step numbers and the scalars that lie over it.

use hdf5::File;

use super::Quantity;
use super::table::Table;
use halite_case::tables::Moment;

const CHUNK_ENTRIES: usize = 512;

/// The names of a timeline's times and steps.
pub type Names = [&'static str; 2];
pub const FRAMES: Names = ["time", "step"];
pub const SERIES: Names = ["series_time", "series_step"];

pub struct Timeline {
    pub table: Table,
    pub last_step: Option<u64>,
}

fn columns([time, step]: Names, time_units: &'static str, quantities: &[Quantity]) -> Vec<Quantity> {
    [&[Quantity::new(time, "time", time_units), Quantity::count(step, "steps done")], quantities].concat()
}

impl Timeline {
    pub fn create(
        file: &File,
        names: Names,
        time_units: &'static str,
        quantities: &[Quantity],
    ) -> hdf5::Result<()> {
        Table::create(file, &columns(names, time_units, quantities), CHUNK_ENTRIES)
    }

    pub fn open(file: &File, names: Names, quantities: &[Quantity]) -> hdf5::Result<Self> {
        let (table, steps) = (Table::open(file, &columns(names, "", quantities))?, file.dataset(names[1])?);
        let last_step =
            table.rows().checked_sub(1).map(|last| steps.read_slice_1d::<u64, _>(last..)).transpose()?;
        Ok(Self { table, last_step: last_step.map(|last| last[0]) })
    }

    /// A run has at most 2⁵³ steps, which floats hold exactly.
    pub fn push(&mut self, Moment { step, time }: Moment, values: &[f64]) {
        self.last_step = Some(step);
        self.table.push(1, [time, step as f64].into_iter().chain(values.iter().copied()));
    }
}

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

fn columns([time, step]: Names, time_units: &'static str, quantities: &[Quantity]) -> Vec<Quantity> {
    [&[Quantity::new(time, "time", time_units), Quantity::count(step, "steps done")], quantities].concat()
}

pub fn create(
    file: &File,
    names: Names,
    time_units: &'static str,
    quantities: &[Quantity],
) -> hdf5::Result<()> {
    Table::create(file, &columns(names, time_units, quantities), CHUNK_ENTRIES)
}

pub fn open(file: &File, names: Names, quantities: &[Quantity]) -> hdf5::Result<Table> {
    Table::open(file, &columns(names, "", quantities))
}

/// A run has at most 2⁵³ steps, which floats hold exactly.
pub fn push(table: &mut Table, Moment { step, time }: Moment, values: &[f64]) {
    table.push(1, [time, step as f64].into_iter().chain(values.iter().copied()));
}

/// The number of entries and the last one's moment, if there are any.
pub fn last(file: &File, [time, step]: Names) -> hdf5::Result<Option<(usize, Moment)>> {
    let count = if file.link_exists(step) { file.dataset(step)?.size() } else { 0 };
    let Some(last) = count.checked_sub(1) else { return Ok(None) };
    let value = |name| hdf5::Result::<f64>::Ok(file.dataset(name)?.read_slice_1d::<f64, _>(last..count)?[0]);
    Ok(Some((count, Moment { step: value(step)? as u64, time: value(time)? })))
}

//! A measured curve, from two columns of a text table.

use std::path::Path;

use super::columns::{Column, TwoColumns, listed};
use super::format::Format;
use super::table::Table;
use halite_base::text::counted;
use halite_base::{Error, Result};

const TWO_COLUMNS: &str = "keep two columns, time and value";

/// The rows of a curve that have data.
#[derive(Clone, Debug)]
pub struct Measurements {
    /// At least two, ascending. One that comes twice is a jump.
    pub times: Vec<f64>,
    pub values: Vec<f64>,
    /// Empty if the times have none.
    pub time_heading: String,
}

impl Measurements {
    /// `columns` are those of the times and of the values. A table of two columns needs neither.
    pub fn read(path: &Path, columns: [Option<Column>; 2]) -> Result<Self> {
        let read = || match (Format::of(path)?, columns) {
            (Format::Table, [None, None]) => Self::of_rows(only_columns(path)?),
            (Format::Table, [time, value]) => {
                let is_chosen = value.is_some();
                let columns = [time.unwrap_or(Column::Number(1)), value.unwrap_or(Column::Number(2))];
                match TwoColumns::read(path, &columns)? {
                    rows if rows.width > 2 && !is_chosen => Err(unchosen(rows.width, &rows.heading)),
                    rows => Self::of_rows(rows),
                }
            }
            _ => Err(Error::refused("this is not a text table; save the curve as CSV, with time and value")),
        };
        read().map_err(|error| error.prefixed(path.display()))
    }

    /// Whether a file is more like a curve than like an array: text, and not many columns of bare numbers.
    pub fn seem_to_be_in(path: &Path) -> bool {
        let is_array = |table: Table| table.columns > 2 && table.heading.is_empty();
        matches!(Format::of(path), Ok(Format::Table)) && !Table::read(path, "").is_ok_and(is_array)
    }

    fn of_rows(TwoColumns { mut rows, heading, places, .. }: TwoColumns) -> Result<Self> {
        let refuse = |cause: String| Err(Error::refused(cause));
        rows.retain(|(_, pair)| !pair.iter().any(|number| number.is_nan()));
        if let Some((line, _)) = rows.iter().find(|(_, pair)| pair.iter().any(|number| number.is_infinite()))
        {
            return refuse(format!(
                "line {line} has an infinite number; give a finite one, or delete the line"
            ));
        }
        let time = |row: usize| rows[row].1[0];
        if rows.len() < 2 || (1..rows.len()).all(|row| time(row) == time(0)) {
            return refuse(
                "a curve needs at least two rows with data, at different times; for a constant, give a number".into(),
            );
        }
        let descending = time(0) > time(rows.len() - 1);
        for (row, &(line, [now, _])) in rows.iter().enumerate().skip(1) {
            let before = time(row - 1);
            if now != before && (now < before) != descending {
                return refuse(format!(
                    "line {line}: time {now} follows {before}, so the times both rise and fall; sort the rows by \
                     time, or name the right `time_column`"
                ));
            }
            if row > 1 && now == time(row - 2) {
                return refuse(format!(
                    "line {line}: time {now} comes a third time; give it once, or twice for a jump"
                ));
            }
        }
        if descending {
            rows.reverse();
        }
        let (times, values) = rows.iter().map(|&(_, [time, value])| (time, value)).unzip();
        Ok(Self { times, values, time_heading: heading.get(places[0]).cloned().unwrap_or_default() })
    }
}

/// The rows of a table that must have just two columns.
fn only_columns(path: &Path) -> Result<TwoColumns> {
    let table = Table::read(path, TWO_COLUMNS).map_err(|error| {
        // Words may belong to further columns.
        match TwoColumns::read(path, &[Column::Number(1), Column::Number(2)]) {
            Ok(rows) if rows.width > 2 && rows.heading.len() == rows.width => {
                unchosen(rows.width, &rows.heading)
            }
            _ => error,
        }
    })?;
    if table.columns != 2 {
        return Err(unchosen(table.columns, &table.heading));
    }
    if let [first, second] = &table.heading[..]
        && names_time(second)
        && !names_time(first)
    {
        return Err(Error::refused(format!(
            "`{second}` is the second column; put time first, or set `time_column = 2` and `column = 1`"
        )));
    }
    let rows = table.lines.into_iter().zip(table.values.as_chunks().0.iter().copied()).collect();
    // Between spaces, a heading's words cannot be told from its cells.
    let heading = if table.heading.len() == 2 { table.heading } else { Vec::new() };
    Ok(TwoColumns { rows, heading, places: [0, 1], width: 2 })
}

fn unchosen(width: usize, heading: &[String]) -> Error {
    let names = if heading.len() == width { format!(" ({})", listed(heading)) } else { String::new() };
    let choice = if width > 2 { "choose the values with `column`, by number or heading, or " } else { "" };
    Error::refused(format!(
        "the curve has {}{names}; {choice}{TWO_COLUMNS}, and with decimal commas separate them by semicolons",
        counted(width, "column")
    ))
}

fn names_time(heading: &str) -> bool {
    let word = heading.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default();
    ["time", "year", "years", "age"].iter().any(|name| word.eq_ignore_ascii_case(name))
}

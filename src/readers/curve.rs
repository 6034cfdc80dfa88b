//! A value through time, from a table of two columns.

use std::path::Path;

use super::format::Format;
use super::table::Table;
use halite_base::text::counted;
use halite_base::{Error, Result};

const TWO_COLUMNS: &str = "keep two columns, time and value";

#[derive(Clone, Debug)]
pub struct Curve {
    /// At least two, strictly ascending.
    pub times: Vec<f64>,
    pub values: Vec<f64>,
}

impl Curve {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || match Format::of(path)? {
            Format::Table => Self::of_table(&Table::read(path, TWO_COLUMNS)?),
            _ => Err(Error::refused("this is not a text table; save the curve as CSV, with time and value")),
        };
        read().map_err(|error| error.prefixed(path.display()))
    }

    fn of_table(table: &Table) -> Result<Self> {
        let refuse = |cause: String| Err(Error::refused(cause));
        if table.columns != 2 {
            return refuse(format!(
                "the curve has {}; {TWO_COLUMNS}, and with decimal commas separate them by semicolons",
                counted(table.columns, "column")
            ));
        }
        if let [first, second] = &table.heading[..]
            && names_time(second)
            && !names_time(first)
        {
            return refuse(format!("`{second}` is the second column; put time first and the value second"));
        }
        if let Some(index) = table.values.iter().position(|value| !value.is_finite()) {
            let (line, what) = (table.lines[index / 2], ["time", "value"][index % 2]);
            return refuse(format!("line {line} has no finite {what}; give one, or delete the line"));
        }
        let (mut times, mut values): (Vec<_>, Vec<_>) =
            table.values.chunks(2).map(|row| (row[0], row[1])).unzip();
        if times.len() < 2 {
            return refuse("a curve needs at least two rows; for a constant, give a number".into());
        }
        let descending = times[0] > times[times.len() - 1];
        let in_order = |pair: &[f64]| if descending { pair[0] > pair[1] } else { pair[0] < pair[1] };
        if let Some(row) = times.windows(2).position(|pair| !in_order(pair)) {
            return refuse(format!(
                "line {}: time {} follows {}; put time in the first column, sort by it, and give each time once",
                table.lines[row + 1],
                times[row + 1],
                times[row]
            ));
        }
        if descending {
            times.reverse();
            values.reverse();
        }
        Ok(Self { times, values })
    }
}

fn names_time(heading: &str) -> bool {
    let word = heading.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default();
    ["time", "year", "years", "age"].iter().any(|name| word.eq_ignore_ascii_case(name))
}

//! Rows of named figures, as CSV or for the eye.

use serde::Serialize;
use serde_json::{Value, json};

use halite_base::text::{bytes, joined, rounded};

pub struct Table {
    pub names: Vec<String>,
    rows: Vec<Value>,
}

impl Table {
    /// With a column for each field of the rows.
    pub fn of(rows: &[impl Serialize]) -> Self {
        let rows: Vec<Value> = rows.iter().map(|row| json!(row)).collect();
        let fields = rows.first().and_then(Value::as_object);
        Self { names: fields.iter().flat_map(|fields| fields.keys().cloned()).collect(), rows }
    }

    pub fn without(mut self, column: &str) -> Self {
        self.names.retain(|name| name != column);
        self
    }

    /// Whether a column has anything but zeros and gaps.
    pub fn has_values(&self, column: &str) -> bool {
        self.rows.iter().map(|row| &row[column]).any(|value| !value.is_null() && value != "" && value != 0.0)
    }

    pub fn varies(&self, column: &str) -> bool {
        self.rows.iter().any(|row| row[column] != self.rows[0][column])
    }

    /// As `cells`, for a reader: with three digits, and bytes in their units.
    pub fn readable(&self, columns: &[&str]) -> Vec<Vec<String>> {
        let mut rows = self.cells(columns, 3);
        for (cell, name) in rows.iter_mut().flat_map(|cells| cells.iter_mut().zip(columns)) {
            if let Some(count) = cell.parse().ok().filter(|_| name.contains("bytes")) {
                *cell = bytes(count);
            }
        }
        rows
    }

    /// Numbers are rounded to `digits`, and one that is not known is empty.
    pub fn cells(&self, columns: &[impl AsRef<str>], digits: usize) -> Vec<Vec<String>> {
        let shown = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Number(number) if number.is_f64() => rounded(number.as_f64().unwrap_or_default(), digits),
            other => other.to_string(),
        };
        self.rows.iter().map(|row| columns.iter().map(|name| shown(&row[name.as_ref()])).collect()).collect()
    }

    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for cells in [self.names.clone()].into_iter().chain(self.cells(&self.names, 9)) {
            writer.write_record(cells).expect("all rows are equally long");
        }
        String::from_utf8_lossy(&writer.into_inner().expect("memory takes any text")).into()
    }

    /// `heading` gives what stands above the column of that name.
    pub fn to_text(&self, columns: &[&str], heading: fn(&str) -> String) -> String {
        let lines = [vec![columns.iter().copied().map(heading).collect()], self.cells(columns, 3)].concat();
        let width =
            |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
        let padded = |(column, cell): (usize, &String)| format!("{cell:0$}", width(column));
        let line = |cells: &Vec<String>| joined(cells.iter().enumerate().map(padded), "  ");
        lines.iter().map(|cells| line(cells).trim_end().to_owned() + "\n").collect()
    }
}

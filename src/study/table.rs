//! Rows of named figures, as CSV or for the eye.

use serde::Serialize;
use serde_json::Value;

use halite_base::text::{joined, rounded};

pub struct Table {
    pub names: Vec<String>,
    rows: Vec<Vec<Value>>,
}

impl Table {
    /// With a column for each field of the rows.
    pub fn of(rows: &[impl Serialize]) -> Self {
        let fields =
            |row| serde_json::to_value(row).ok().and_then(|row| row.as_object().cloned()).unwrap_or_default();
        Self {
            names: rows.iter().take(1).flat_map(fields).map(|field| field.0).collect(),
            rows: rows.iter().map(|row| fields(row).into_values().collect()).collect(),
        }
    }

    pub fn only(self, names: &[&str]) -> Self {
        let columns: Vec<usize> =
            names.iter().filter_map(|name| self.names.iter().position(|own| own == name)).collect();
        Self {
            names: columns.iter().map(|&column| self.names[column].clone()).collect(),
            rows: self
                .rows
                .iter()
                .map(|row| columns.iter().map(|&column| row[column].clone()).collect())
                .collect(),
        }
    }

    /// Numbers are rounded to `digits`, and one that is not known is empty.
    pub fn cells(&self, digits: usize) -> impl Iterator<Item = Vec<String>> {
        let shown = move |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Number(number) if number.is_f64() => rounded(number.as_f64().unwrap_or_default(), digits),
            other => other.to_string(),
        };
        self.rows.iter().map(move |row| row.iter().map(shown).collect())
    }

    pub fn to_csv(&self) -> String {
        let quoted = |cell: String| {
            if cell.contains([',', '"', '\n']) { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
        };
        let lines = [self.names.clone()].into_iter().chain(self.cells(9));
        lines.map(|cells| joined(cells.into_iter().map(quoted), ",") + "\n").collect()
    }

    pub fn to_text(&self) -> String {
        let lines: Vec<_> = [self.names.clone()].into_iter().chain(self.cells(3)).collect();
        let width =
            |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
        let padded = |(column, cell): (usize, &String)| format!("{cell:0$}", width(column));
        lines
            .iter()
            .map(|cells| joined(cells.iter().enumerate().map(padded), "  ").trim_end().to_owned() + "\n")
            .collect()
    }
}

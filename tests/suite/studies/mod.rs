//! `halite plot`, `scale` and `bench`.

mod bench;
mod plot;
mod scale;

use std::collections::HashMap;

/// The rows of a CSV without quotes, by column name.
pub fn rows(csv: &str) -> Vec<HashMap<String, String>> {
    let mut lines = csv.lines().map(|line| line.split(',').map(String::from));
    let names: Vec<String> = lines.next().unwrap().collect();
    lines.map(|cells| names.iter().cloned().zip(cells).collect()).collect()
}

pub fn column(csv: &str, name: &str) -> Vec<String> {
    rows(csv).into_iter().map(|mut row| row.remove(name).unwrap()).collect()
}

fn numbers(csv: &str, name: &str) -> Vec<f64> {
    column(csv, name).iter().map(|cell| cell.parse().unwrap_or(f64::NAN)).collect()
}

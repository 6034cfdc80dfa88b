//! The inverse of the coarsest level's matrix.

use super::graph::{Graph, Sparse};

/// Gauss–Jordan elimination in which each pivot is a sink plus links (Grassmann, Taksar and Heyman 1985).
/// Nothing is ever subtracted, so a weak film keeps all its digits.
pub fn inverse(level: &Sparse) -> Vec<f64> {
    let size = level.sinks.len();
    // Before its column is eliminated an entry is a link, and afterwards one of the inverse.
    let (mut entries, mut sinks) = (vec![0.0; size * size], level.sinks.to_vec());
    for node in 0..size {
        level.row(node, |other, link| entries[node * size + other] = link);
    }
    let mut pivot_row = vec![0.0; size];
    for pivot in 0..size {
        pivot_row.copy_from_slice(&entries[pivot * size..][..size]);
        let per_diagonal = 1.0 / pivot_row[pivot + 1..].iter().fold(sinks[pivot], |sum, link| sum + link);
        pivot_row[pivot] = 1.0;
        pivot_row.iter_mut().for_each(|entry| *entry *= per_diagonal);
        let pivot_sink = sinks[pivot] * per_diagonal;
        for (row, sink) in entries.chunks_mut(size).zip(&mut sinks) {
            let link = std::mem::take(&mut row[pivot]);
            if link > 0.0 {
                row.iter_mut().zip(&pivot_row).for_each(|(entry, part)| *entry += link * part);
                *sink += link * pivot_sink;
            }
        }
        entries[pivot * size..][..size].copy_from_slice(&pivot_row);
    }
    entries
}

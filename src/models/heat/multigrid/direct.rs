//! The inverse of the coarsest level's matrix.

use super::level::{Matrix, SLICE, column_of, link_of};
use halite_base::Result;
use halite_model::Backend;

pub fn inverse<B: Backend>(backend: &B, matrix: &Matrix<B>) -> Result<B::Buffer<f64>> {
    let size = matrix.nodes;
    let starts = backend.read(&matrix.starts, 0..size / SLICE + 1)?;
    let slots = backend.read(&matrix.slots, 0..starts[size / SLICE] as usize)?;
    let mut entries = vec![0.0; size * size];
    for (node, row) in entries.chunks_mut(size).enumerate() {
        for slot in &slots[starts[node / SLICE] as usize..starts[node / SLICE + 1] as usize] {
            row[column_of(slot[node % SLICE])] += link_of(slot[node % SLICE]);
        }
    }
    factor(&mut entries, backend.read(&matrix.sinks, 0..size)?.into_owned());
    invert(&mut entries, size);
    backend.holding(&entries)
}

fn add_multiple(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// Turns the links above the diagonal into multipliers, and the diagonal into one over the pivots. A pivot is a
/// sink plus links (Grassmann, Taksar and Heyman 1985), so nothing is subtracted, and a weak film keeps its digits.
/// The last pivot of a part without a sink is exactly 0, and that node is held at 0.
fn factor(entries: &mut [f64], mut sinks: Vec<f64>) {
    let size = sinks.len();
    for pivot in 0..size {
        let (row, below) = entries[pivot * size..].split_at_mut(size);
        let diagonal = sinks[pivot] + row[pivot + 1..].iter().sum::<f64>();
        row[pivot] = if diagonal > 0.0 { 1.0 / diagonal } else { 0.0 };
        for (node, other_row) in (pivot + 1..).zip(below.chunks_mut(size)) {
            if row[node] > 0.0 {
                row[node] *= row[pivot];
                add_multiple(&mut other_row[node + 1..], row[node], &row[node + 1..]);
                sinks[node] += row[node] * sinks[pivot];
            }
        }
    }
}

/// From the last row up, each row of the inverse is a sum of those below it (Takahashi et al. 1973).
fn invert(entries: &mut [f64], size: usize) {
    for pivot in (0..size).rev() {
        let (row, below) = entries[pivot * size..].split_at_mut(size);
        let multipliers = row[pivot + 1..].to_vec();
        row[pivot + 1..].fill(0.0);
        for (&multiplier, other_row) in multipliers.iter().zip(below.chunks(size)).filter(|it| *it.0 > 0.0) {
            add_multiple(&mut row[pivot + 1..], multiplier, &other_row[pivot + 1..]);
        }
        for ((node, other_row), multiplier) in (pivot + 1..).zip(below.chunks_mut(size)).zip(multipliers) {
            other_row[pivot] = row[node];
            row[pivot] += multiplier * row[node];
        }
    }
}

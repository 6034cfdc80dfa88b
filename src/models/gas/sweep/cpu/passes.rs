//! The passes that do not depend on the march's precision: the moments, and the diffusion correction.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::sweep::diffusion::Shape;
use crate::sweep::kernels::{Arrays, Sweep};
use crate::sweep::physics::{Layout, Terms};
use halite_device::cpu::{Cpu, Pool};

/// The fewest values that are worth a thread's while.
pub const PIECE: usize = 1 << 13;

/// Runs `work(j, row)` for the rows of an array, and gives what they return.
pub fn for_rows<V: Send, R: Send>(
    pool: &Pool,
    values: &mut [V],
    length: usize,
    work: impl Fn(usize, &mut [V]) -> R + Sync,
) -> Vec<R> {
    pool.map_chunks(values, length, PIECE.div_ceil(length), work)
}

/// Says whether u has changed by more than the tolerance.
pub fn finish(pool: &Pool, layout: &Layout, arrays: &mut Arrays<Cpu>, sweep: &Sweep, from: &[f64]) -> bool {
    let (terms, nodes, sums) = (&sweep.terms, layout.nodes(), &arrays.sums[..]);
    let moments = &mut arrays.moments[..sweep.moments * nodes];
    let changed = for_rows(pool, moments, layout.nx + 1, |row, values| {
        let (sums, j) = (&sums[row / (layout.ny + 1) * nodes..], row % (layout.ny + 1));
        let mut has_changed = false;
        for (i, value) in values.iter_mut().enumerate() {
            let new = layout.mirrored([i, j], |node| sums[layout.node(node)]);
            has_changed |= (new - std::mem::replace(value, new)).abs() > terms.tolerance * new.abs();
        }
        has_changed
    });
    for_rows(pool, &mut arrays.result[..layout.first_inflow()], layout.nx, |row, cells| {
        let (moments, j) = (&moments[row / layout.rows() * nodes..], row % layout.rows());
        for (i, (cell, old)) in cells.iter_mut().zip(&from[row * layout.nx..]).enumerate() {
            *cell = layout.cell_mean([i, j], |node| moments[layout.node(node)]) - terms.minus_old * old;
        }
    });
    changed[..=layout.ny].contains(&true)
}

pub fn correct(pool: &Pool, layout: &Layout, arrays: &mut Arrays<Cpu>, terms: &Terms) {
    let [eigenvectors, off_diagonals, pivots] = arrays.diffusion.each_ref().map(|table| &table[..]);
    let [nodes, modes] = arrays.correction.each_mut().map(|values| &mut values[..]);
    let (shape, rays) = (Shape::of(layout), &arrays.rays[..]);
    let (residual, fluxes) = (&mut arrays.result[..], &arrays.sums[2 * layout.nodes()..]);
    for_rows(pool, nodes, shape.short_nodes, |along, row| {
        for (across, value) in row.iter_mut().enumerate() {
            let node = if layout.nx <= layout.ny { [across, along] } else { [along, across] };
            *value = layout.diffusion_source(node, terms.delta, residual, fluxes);
        }
    });
    let eigenvectors = ArrayView2::from_shape((shape.short_nodes, shape.modes), eigenvectors);
    let eigenvectors = eigenvectors.expect("one entry for each node and mode");
    multiply(pool, nodes, eigenvectors, modes);
    solve_modes(off_diagonals, pivots, modes);
    multiply(pool, modes, eigenvectors.t(), nodes);

    // Rounding must not break the symmetry that the march assumes, or the iteration stalls.
    let phi = |node| layout.mirrored(node, |image| nodes[shape.index(image)]) / layout.images();
    for_rows(pool, &mut residual[..layout.cells()], layout.nx, |j, row| {
        row.iter_mut().enumerate().for_each(|(i, cell)| *cell += layout.cell_mean([i, j], phi));
    });
    for_rows(pool, &mut residual[layout.first_inflow()..], layout.rays, |wall_node, row| {
        let added = terms.reflection.abs() * phi(layout.wall_position(wall_node));
        row.iter_mut().zip(rays).for_each(|(unknown, ray)| *unknown += ray.norm * added);
    });
}

/// to ← from × matrix, for `from` with any number of rows.
fn multiply(pool: &Pool, from: &[f64], matrix: ArrayView2<'_, f64>, to: &mut [f64]) {
    let (inner, columns) = matrix.dim();
    let rows = (to.len() / columns).div_ceil(pool.threads()).max(PIECE.div_ceil(inner));
    pool.for_chunks(to, rows * columns, 1, |piece, to| {
        let mut to = ArrayViewMut2::from_shape((to.len() / columns, columns), to).expect("whole rows");
        let from = ArrayView2::from_shape((to.nrows(), inner), &from[piece * rows * inner..]);
        general_mat_mul(1.0, &from.expect("as many rows"), &matrix, 0.0, &mut to);
    });
}

/// Thomas's algorithm, for all modes at once.
fn solve_modes(off_diagonals: &[f64], pivots: &[f64], values: &mut [f64]) {
    let modes = off_diagonals.len();
    for first in (0..values.len()).step_by(modes) {
        for (n, off_diagonal) in (first..).zip(off_diagonals) {
            let before = if first == 0 { 0.0 } else { off_diagonal * values[n - modes] };
            values[n] = (values[n] - before) * pivots[n];
        }
    }
    for first in (0..values.len() - modes).step_by(modes).rev() {
        for (n, off_diagonal) in (first..).zip(off_diagonals) {
            values[n] -= off_diagonal * pivots[n] * values[n + modes];
        }
    }
}

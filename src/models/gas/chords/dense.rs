//! Dense factorizations, from linfa-linalg.

use linfa_linalg::eigh::EighInto;
use linfa_linalg::qr::QRInto;
use ndarray::{Array1, Array2, ArrayView2, Axis};

/// A combination of unit functions whose squared norm is below this share of the largest is mostly rounding.
const DEPENDENT: f64 = 1e-12;

/// The factorizations walk down columns, so those are made contiguous.
fn by_columns(matrix: ArrayView2<'_, f64>) -> Option<Array2<f64>> {
    let is_finite = matrix.iter().all(|value| value.is_finite());
    is_finite.then(|| matrix.t().as_standard_layout().into_owned().reversed_axes())
}

/// From the overlaps of some functions: as columns, nearly orthonormal combinations that span them.
pub fn orthonormal_basis(overlaps: Array2<f64>) -> Option<Array2<f64>> {
    let norms = overlaps.diag().mapv(f64::sqrt).insert_axis(Axis(1));
    let scaled = overlaps / &norms / norms.t();
    let (_, vectors) = by_columns(scaled.view())?.eigh_into().ok()?;
    // The crate may swap two eigenvalues that are barely coupled, so each is taken from its vector.
    let sizes = (scaled.dot(&vectors) * &vectors).sum_axis(Axis(0));
    let least = DEPENDENT * sizes.fold(0.0, |largest, size| size.max(largest));
    let kept: Vec<usize> = (0..sizes.len()).filter(|&n| sizes[n] > least).collect();
    Some(vectors.select(Axis(1), &kept) / sizes.select(Axis(0), &kept).mapv(f64::sqrt) / norms)
}

pub fn solve(matrix: ArrayView2<'_, f64>, right: &Array1<f64>) -> Option<Array1<f64>> {
    let right = by_columns(right.view().insert_axis(Axis(1)))?;
    Some(by_columns(matrix)?.qr_into().ok()?.solve_into(right).ok()?.into_iter().collect())
}

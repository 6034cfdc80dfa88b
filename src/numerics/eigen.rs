//! The largest eigenpair of a symmetric 3 × 3 matrix, by Jacobi's rotations.
//!
//! It is our own because tracks depend on which vector is chosen where the largest eigenvalue is double,
//! as for a triangle of three cells. linfa-linalg 0.3 chooses another there, 30° away, and takes 1.4 µs
//! where this takes 0.5. glamx takes 11 CPU-seconds to build.

/// They converge quadratically, in four or five sweeps.
const SWEEPS: usize = 8;

/// The vector has unit length, and its largest component is positive.
pub fn largest(mut matrix: [[f64; 3]; 3]) -> (f64, [f64; 3]) {
    let mut vectors = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    for [p, q] in [[0, 1], [0, 2], [1, 2]].repeat(SWEEPS) {
        if matrix[p][q].abs() <= f64::EPSILON * f64::EPSILON * (matrix[p][p].abs() + matrix[q][q].abs()) {
            continue;
        }
        let ratio = (matrix[q][q] - matrix[p][p]) / (2.0 * matrix[p][q]);
        let tangent = ratio.signum() / (ratio.abs() + (ratio * ratio + 1.0).sqrt());
        let cosine = 1.0 / (tangent * tangent + 1.0).sqrt();
        let turn = |a: f64, b: f64| (cosine * (a - tangent * b), cosine * (tangent * a + b));
        for row in &mut matrix {
            (row[p], row[q]) = turn(row[p], row[q]);
        }
        for n in 0..3 {
            (matrix[p][n], matrix[q][n]) = turn(matrix[p][n], matrix[q][n]);
            (vectors[p][n], vectors[q][n]) = turn(vectors[p][n], vectors[q][n]);
        }
        (matrix[p][q], matrix[q][p]) = (0.0, 0.0);
    }
    let first_largest = |value: &dyn Fn(usize) -> f64| {
        (1..3).fold(0, |best, n| if value(n) > value(best) { n } else { best })
    };
    let best = first_largest(&|n| matrix[n][n]);
    let sign = vectors[best][first_largest(&|n| vectors[best][n].abs())].signum();
    (matrix[best][best], vectors[best].map(|part| sign * part + 0.0))
}

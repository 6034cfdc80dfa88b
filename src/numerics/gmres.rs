//! The small least-squares problem of GMRES (Saad and Schultz 1986). The vectors stay with the caller.

/// The Hessenberg matrix so far, made triangular by Givens rotations.
pub struct Hessenberg {
    columns: Vec<Vec<f64>>,
    rotations: Vec<(f64, f64)>,
    /// The first residual, rotated likewise.
    target: Vec<f64>,
}

impl Hessenberg {
    pub fn new(residual: f64) -> Self {
        Self { columns: Vec::new(), rotations: Vec::new(), target: vec![residual] }
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    /// Adds a new vector's parts along the basis, and the length of its rest. Gives the residual's new norm.
    pub fn push(&mut self, mut column: Vec<f64>, rest: f64) -> f64 {
        for (n, &(cos, sin)) in self.rotations.iter().enumerate() {
            (column[n], column[n + 1]) =
                (cos * column[n] + sin * column[n + 1], cos * column[n + 1] - sin * column[n]);
        }
        let last = self.len();
        let length = column[last].hypot(rest);
        let (cos, sin) = (column[last] / length, rest / length);
        column[last] = length;
        self.target.push(-sin * self.target[last]);
        self.target[last] *= cos;
        self.rotations.push((cos, sin));
        self.columns.push(column);
        self.target[last + 1].abs()
    }

    /// The share of each basis vector in the best correction.
    pub fn solution(&self) -> Vec<f64> {
        let mut shares = self.target[..self.len()].to_vec();
        for (n, column) in self.columns.iter().enumerate().rev() {
            shares[n] /= column[n];
            (0..n).for_each(|row| shares[row] -= shares[n] * column[row]);
        }
        shares
    }
}

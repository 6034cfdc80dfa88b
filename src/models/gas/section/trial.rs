//! The parts of trial functions: polynomials, and layers at the walls.

/// Of the polynomials that stand alone, and of those that multiply a layer.
pub const DEGREE: usize = 8;
pub const LAYER_DEGREE: usize = 4;

/// Legendre's polynomials, from degree 0 up.
pub fn legendre(x: f64) -> [f64; DEGREE + 1] {
    let mut values = [1.0; DEGREE + 1];
    values[1] = x;
    for n in 1..DEGREE {
        let order = n as f64;
        values[n + 1] = ((2.0 * order + 1.0) * x * values[n] - order * values[n - 1]) * (1.0 / (order + 1.0));
    }
    values
}

/// exp(−depth/width). It is cut off below rounding, as subnormal numbers would slow the matrix products.
pub fn layer(depth: f64, width: f64) -> f64 {
    if depth < 40.0 * width { libm::exp(-depth / width) } else { 0.0 }
}

/// Products of Legendre's polynomials, at a point of the square from −1 to 1.
pub struct Products {
    along: [[f64; DEGREE + 1]; 2],
    /// Between the degrees in `along`.
    step: usize,
}

impl Products {
    /// A section that is its own mirror image needs only the even ones.
    pub fn at(point: [f64; 2], is_even: bool) -> Self {
        let mut along = point.map(legendre);
        for values in along.iter_mut().filter(|_| is_even) {
            (1..=DEGREE / 2).for_each(|n| values[n] = values[2 * n]);
        }
        Self { along, step: 1 + usize::from(is_even) }
    }

    /// Appends all up to a total `degree`, each times `factor`.
    #[inline(always)]
    pub fn append(&self, degree: usize, factor: f64, values: &mut Vec<f64>) {
        let ([along_x, along_y], last) = (&self.along, degree / self.step);
        for (i, x) in along_x[..=last].iter().enumerate() {
            values.extend(along_y[..=last - i].iter().map(|y| factor * x * y));
        }
    }
}

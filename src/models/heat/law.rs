//! A conductivity that depends on the temperature.

use std::path::PathBuf;

use halite_case::{Curve, Formula, Input, Point};

#[derive(Clone, Debug)]
pub enum Law {
    /// In x, y, z, t and T, of which it does not use t.
    Formula(Formula),
    Curve(PathBuf, Curve),
}

impl Law {
    pub fn at(&self, [x, y, z]: Point, temperature: f64) -> f64 {
        match self {
            Self::Formula(formula) => formula.evaluate([x, y, z, 0.0, temperature]),
            Self::Curve(_, curve) => curve.at(temperature),
        }
    }

    /// The same along x.
    pub fn along(&self, xs: &[f64], [y, z]: [f64; 2], temperatures: &[f64], values: &mut [f64]) {
        match self {
            Self::Formula(formula) => {
                let inputs = [
                    Input::Row(xs),
                    Input::Same(y),
                    Input::Same(z),
                    Input::Same(0.0),
                    Input::Row(temperatures),
                ];
                formula.evaluate_rows(&inputs, values);
            }
            Self::Curve(_, curve) => {
                values.iter_mut().zip(temperatures).for_each(|(value, &at)| *value = curve.at(at))
            }
        }
    }

    /// The body of a CUDA function of x, y, z, T and `curves`, to which a curve adds its rows.
    pub fn to_cuda(&self, curves: &mut Vec<f64>) -> String {
        match self {
            Self::Formula(formula) => formula.to_cuda(),
            Self::Curve(_, Curve { times, values }) => {
                let start = curves.len();
                curves.extend(times.iter().chain(values));
                format!("return twin::curve(curves + {start}, {}, T);", times.len())
            }
        }
    }

    pub fn path(&self) -> Option<&PathBuf> {
        if let Self::Curve(path, _) = self { Some(path) } else { None }
    }
}

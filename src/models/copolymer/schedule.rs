//! A parameter that may change from step to step, and along one axis.

use halite_base::Result;
use halite_case::{FieldKind, Formula, Input, Limit, Section};
use halite_grid::{AXIS_NAMES, Grid};

#[derive(Clone, Debug)]
pub enum Schedule {
    Constant(f64),
    Formula { formula: Formula, text: String, axis: Option<usize> },
}

impl Schedule {
    /// A number within `limit`, or a formula in t and in at most one of the first `axes` axes.
    pub fn read(table: &mut Section<'_>, key: &str, limit: Limit, default: f64, axes: usize) -> Result<Self> {
        if table.text(key).is_err() || !table.has(key) {
            return table.number_or(key, limit, default).map(Self::Constant);
        }
        let Some(FieldKind::Formula(formula)) =
            table.field_in(&["x", "y", "z", "t"], key)?.map(|field| field.kind)
        else {
            unreachable!("text is a formula")
        };
        let used: Vec<usize> = (0..3).filter(|&axis| formula.uses(AXIS_NAMES[axis])).collect();
        let text = table.text(key)?.unwrap_or_default();
        match used[..] {
            [] if !formula.uses("t") => Ok(Self::Constant(formula.evaluate([0.0; 4]))),
            [] => Ok(Self::Formula { formula, text, axis: None }),
            [axis] if axis < axes => Ok(Self::Formula { formula, text, axis: Some(axis) }),
            _ if axes == 0 => {
                Err(table.refuse(key, "is the same in every cell, so its formula may use only t"))
            }
            _ => {
                let names = AXIS_NAMES[..axes].join(", ");
                Err(table.refuse(
                    key,
                    format_args!("may vary along one axis, so its formula may use t and one of {names}"),
                ))
            }
        }
    }

    pub fn axis(&self) -> Option<usize> {
        if let Self::Formula { axis, .. } = self { *axis } else { None }
    }

    pub fn varies_in_time(&self) -> bool {
        matches!(self, Self::Formula { formula, .. } if formula.uses("t"))
    }

    /// The text of a formula that follows this one until `end`, and then keeps its values.
    pub fn held_after(&self, end: f64) -> Option<String> {
        let Self::Formula { text, .. } = self else { return None };
        let in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let pieces =
            text.split_inclusive(|letter| !in_word(letter)).map(|piece| match piece.strip_prefix('t') {
                Some(rest) if !rest.starts_with(in_word) => format!("min(t, {end:?}){rest}"),
                _ => piece.into(),
            });
        Some(pieces.collect())
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Constant(0.0))
    }

    /// For a schedule without an axis.
    pub fn at(&self, time: f64) -> f64 {
        match self {
            Self::Constant(value) => *value,
            Self::Formula { formula, .. } => formula.evaluate([0.0, 0.0, 0.0, time]),
        }
    }

    /// The value of each cell along its axis, or the one value if it has no axis.
    pub fn line_at(&self, grid: &Grid, time: f64) -> Vec<f64> {
        let Self::Formula { formula, axis: Some(axis), .. } = self else { return vec![self.at(time)] };
        let centers: Vec<f64> = (0..grid.shape[*axis]).map(|cell| cell as f64 + 0.5).collect();
        let mut line = vec![0.0; centers.len()];
        let along = Input::Row(&centers);
        formula.evaluate_rows(&[along, along, along, Input::Same(time)], &mut line);
        line
    }
}

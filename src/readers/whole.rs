//! Grids in formats that can only be read whole.

use std::cell::LazyCell;
use std::ops::Range;

use ndarray::{ArrayD, ArrayView2, s};

use super::variable::Variable;
use halite_base::Result;
use halite_grid::{X, Y};

type Load = Box<dyn FnOnce() -> Result<Vec<f64>>>;

pub struct WholeGrid {
    /// Columns and rows.
    size: [usize; 2],
    values: LazyCell<Result<Vec<f64>>, Load>,
}

impl WholeGrid {
    /// `load` gives the rows, when they are first needed.
    pub fn new(size: [usize; 2], load: impl FnOnce() -> Result<Vec<f64>> + 'static) -> Self {
        Self { size, values: LazyCell::new(Box::new(load)) }
    }
}

impl Variable for WholeGrid {
    fn shape(&self) -> Vec<usize> {
        vec![self.size[Y], self.size[X]]
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let values = self.values.as_ref().map_err(Clone::clone)?;
        let all =
            ArrayView2::from_shape((self.size[Y], self.size[X]), values).expect("a value for each cell");
        Ok(all.slice(s![ranges[0].clone(), ranges[1].clone()]).to_owned().into_dyn())
    }
}

//! Grids in formats that can only be read whole.

use std::cell::LazyCell;
use std::ops::Range;

use ndarray::{ArrayD, ArrayView2, s};

use super::placement::{MapAxis, Placement};
use super::{Dimension, Variable};
use halite_base::Result;
use halite_grid::{X, Y};

/// Rows from the top down, as in pictures.
const TOP_FIRST: [Dimension; 2] =
    [Dimension::Space { axis: Y, descending: true }, Dimension::Space { axis: X, descending: false }];

type Load = Box<dyn FnOnce() -> Result<Vec<f64>>>;

pub struct Raster {
    /// Columns and rows.
    size: [usize; 2],
    dimensions: [Dimension; 2],
    map_axes: Option<[MapAxis; 2]>,
    values: LazyCell<Result<Vec<f64>>, Load>,
}

impl Raster {
    /// `load` gives the rows from the top down, when they are first needed.
    pub fn top_first(
        size: [usize; 2],
        map_axes: Option<[MapAxis; 2]>,
        load: impl FnOnce() -> Result<Vec<f64>> + 'static,
    ) -> Self {
        Self { size, dimensions: TOP_FIRST, map_axes, values: LazyCell::new(Box::new(load)) }
    }

    pub fn of_table(size: [usize; 2], values: Vec<f64>) -> Self {
        Self { dimensions: [Dimension::Unknown; 2], ..Self::top_first(size, None, || Ok(values)) }
    }
}

impl Variable for Raster {
    fn shape(&self) -> Vec<usize> {
        vec![self.size[Y], self.size[X]]
    }

    fn dimensions(&self) -> Vec<Dimension> {
        self.dimensions.into()
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let values = self.values.as_ref().map_err(Clone::clone)?;
        let all =
            ArrayView2::from_shape((self.size[Y], self.size[X]), values).expect("a value for each cell");
        Ok(all.slice(s![ranges[0].clone(), ranges[1].clone()]).to_owned().into_dyn())
    }

    fn placement(&self, _axes: [usize; 2]) -> Result<Placement> {
        Ok(Placement { map_axes: self.map_axes.clone(), ..Placement::default() })
    }
}

//! Where a field's values lie: in its file, and among the ranks.

use std::array::from_fn;

use super::{Contents, Quantity};
use halite_grid::{AXIS_NAMES, Grid, Region, Split, X, Y};

pub const CELL_AXIS_NAMES: [&str; 3] = ["cell_x", "cell_y", "cell_z"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Lattice,
    /// The cells between a lattice's nodes.
    Cells,
    /// One layer of the lattice.
    Layer {
        axis: usize,
        index: usize,
    },
    /// Two of `Contents::number_axes`, fastest first. The ranks share it as `Split::by_rows` says.
    Plane([&'static str; 2]),
}

pub struct Place {
    /// The lattice that ranks are asked for regions of.
    pub grid: Grid,
    /// The part of it that is stored.
    pub region: Region,
    /// The stored axes with their names, slowest first.
    pub axes: Vec<(usize, &'static str)>,
    is_by_rows: bool,
}

impl Contents {
    pub fn place_of(&self, field: &Quantity) -> Place {
        let (grid, names) = match field.support {
            Support::Lattice | Support::Layer { .. } => (self.grid, AXIS_NAMES),
            Support::Cells => (self.grid.case_cells(), CELL_AXIS_NAMES),
            Support::Plane(names) => {
                let [width, height] = names.map(|name| self.axis(name).coordinates.len());
                (Grid::of_cells([width, height, 1], [1.0; 3], 2), [names[X], names[Y], ""])
            }
        };
        let (mut region, mut axes): (_, Vec<_>) =
            (grid.region(), names.into_iter().enumerate().take(grid.dimensions).rev().collect());
        if let Support::Layer { axis, index } = field.support {
            region = region.with(axis, index as isize..index as isize + 1);
            axes.remove(grid.dimensions - 1 - axis);
        }
        Place { grid, region, axes, is_by_rows: matches!(field.support, Support::Plane(_)) }
    }
}

impl Place {
    /// Who has which values, in a run with this split of its lattice.
    pub fn split(&self, lattice: &Split) -> Split {
        if self.is_by_rows { Split::by_rows(self.grid, lattice.ranks()) } else { *lattice }
    }

    /// The stored axes' entries of a triple.
    pub fn stored<T: Copy>(&self, triple: [T; 3]) -> Vec<T> {
        self.axes.iter().map(|&(axis, _)| triple[axis]).collect()
    }

    /// The reverse, for a size. It is whole along the other axes.
    pub fn widened(&self, size: &[usize]) -> [usize; 3] {
        from_fn(|axis| {
            self.axes.iter().position(|stored| stored.0 == axis).map_or(self.grid.shape[axis], |n| size[n])
        })
    }

    /// A box, cut to the stored layer along the axis that is not stored.
    pub fn flattened(&self, region: Region) -> Region {
        self.axes.iter().fold(self.region, |flat, &(axis, _)| flat.with(axis, region.range(axis)))
    }
}

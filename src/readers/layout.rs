//! How the axes of a stored array lie on a grid.
//!
//! Axes that their file names x, y, z or time are taken at their word, in any order and direction.
//! Others run (time), z, y, x.

use std::ops::Range;

use ndarray::{ArrayD, Axis};

use super::variable::{Dimension, Variable};
use halite_base::Error;
use halite_base::text::joined;
use halite_grid::{AXIS_NAMES, Grid, Region, X, Y, Z};

/// What a field must cover.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub grid: Grid,
    /// If only one layer across this axis is needed, an array may hold that layer alone.
    pub layer: Option<usize>,
}

impl Wanted {
    /// The axes of each form that an array may have, slowest first.
    fn forms(&self) -> Vec<Vec<usize>> {
        let without = |absent| (0..self.grid.dimensions).rev().filter(|&axis| Some(axis) != absent).collect();
        [None].into_iter().chain(self.layer.map(Some)).map(without).collect()
    }

    pub(super) fn shape_error(&self, variable: &dyn Variable) -> Error {
        let shape_of = |form: &Vec<usize>| form.iter().map(|&axis| self.grid.shape[axis]).collect::<Vec<_>>();
        let (shape, dimensions) = (variable.shape(), variable.dimensions());
        let is_reversed = self.forms().iter().any(|form| shape_of(form).iter().rev().eq(&shape));
        let names = dimensions.iter().map(|dimension| match dimension {
            Dimension::Unknown => "?",
            Dimension::Time => "time",
            Dimension::Space { axis, .. } => AXIS_NAMES[*axis],
        });
        let is_named = dimensions.iter().any(|&dimension| dimension != Dimension::Unknown);
        let form_text = |form: Vec<usize>| {
            format!(
                "{} over ({})",
                shape_text(&shape_of(&form)),
                joined(form.iter().map(|&axis| AXIS_NAMES[axis]), ", ")
            )
        };
        Error::refused(format!(
            "the array has shape {}{}, but the grid needs {}; {}",
            shape_text(&shape),
            if is_named { format!(" over ({})", joined(names, ", ")) } else { String::new() },
            joined(self.forms().into_iter().map(form_text), " or "),
            if is_reversed && !is_named {
                "reverse the order of grid.shape, which starts with x, or transpose the array"
            } else {
                "change the array or grid.shape"
            }
        ))
    }
}

pub(super) fn shape_text(shape: &[usize]) -> String {
    format!("({})", joined(shape, ", "))
}

/// Each axis of the array, in the file's order, with its length. Only a lone channel is `Unknown`.
pub(super) struct Layout(Vec<(Dimension, usize)>);

impl Layout {
    pub fn of(variable: &dyn Variable, wanted: Wanted) -> Option<Self> {
        let fit = |shape: &[usize], named: &[Dimension]| Self::fitting(shape, named, wanted);
        // A column of a table is a line with a lone channel.
        let least_axes = if wanted.grid.dimensions == 1 { 1 } else { 3 };
        fit(&variable.shape(), &variable.dimensions())
            .or_else(|| Self::with_channel(variable, least_axes, fit))
    }

    /// For `least_axes` or more, and then a lone channel, as programs for segmentation save a volume.
    fn with_channel(
        variable: &dyn Variable,
        least_axes: usize,
        fit: impl Fn(&[usize], &[Dimension]) -> Option<Self>,
    ) -> Option<Self> {
        let (mut shape, mut named) = (variable.shape(), variable.dimensions());
        let channel = named
            .pop()
            .zip(shape.pop())
            .filter(|&last| last == (Dimension::Unknown, 1) && shape.len() >= least_axes)?;
        Some(Self(fit(&shape, &named)?.0.into_iter().chain([channel]).collect()))
    }

    fn fitting(shape: &[usize], named: &[Dimension], wanted: Wanted) -> Option<Self> {
        let forms = [false, true]
            .into_iter()
            .flat_map(|timed| wanted.forms().into_iter().map(move |axes| (timed, axes)));
        forms.into_iter().find_map(|(timed, axes)| {
            let roles = timed
                .then_some(Dimension::Time)
                .into_iter()
                .chain(axes.iter().map(|&axis| Dimension::Space { axis, descending: false }));
            let roles: Vec<_> = roles.collect();
            let mut unclaimed = roles.iter().filter(|role| {
                !named.iter().any(|name| name.axis() == role.axis() && *name != Dimension::Unknown)
            });
            let dimensions = named
                .iter()
                .map(|&name| if name == Dimension::Unknown { unclaimed.next().copied() } else { Some(name) });
            let layout =
                Self(dimensions.collect::<Option<Vec<_>>>()?.into_iter().zip(shape.to_vec()).collect());
            let has = |role: &Dimension| {
                let fits = |length: usize| {
                    role.axis().is_none_or(|axis| {
                        length == wanted.grid.shape[axis] || (length == 1 && wanted.layer == Some(axis))
                    })
                };
                layout.0.iter().any(|&(dimension, length)| dimension.axis() == role.axis() && fits(length))
            };
            (roles.len() == shape.len() && roles.iter().all(has)).then_some(layout)
        })
    }

    /// For an array of any size over x and y.
    pub fn of_plane(variable: &dyn Variable) -> Option<Self> {
        let shape = Some(variable.shape()).filter(|shape| (2..=3).contains(&shape.len()))?;
        let named = variable.dimensions();
        shape.iter().flat_map(|&x| shape.iter().map(move |&y| [x, y, 1])).find_map(|cells| {
            Self::fitting(&shape, &named, Wanted { grid: Grid::of_cells(cells, [1.0; 3], 2), layer: None })
        })
    }

    /// For an array of any size over x, z and perhaps y.
    pub fn of_voxels(variable: &dyn Variable) -> Option<Self> {
        Self::with_channel(variable, 3, Self::fitting_voxels)
            .or_else(|| Self::fitting_voxels(&variable.shape(), &variable.dimensions()))
    }

    fn fitting_voxels(shape: &[usize], named: &[Dimension]) -> Option<Self> {
        if shape.len() > 4 || shape.contains(&0) {
            return None;
        }
        // A picture's rows are its y, which here runs along z.
        let as_depth = |dimension| match dimension {
            Dimension::Space { axis: Y, descending } if shape.len() == 2 => {
                Dimension::Space { axis: Z, descending }
            }
            other => other,
        };
        let named: Vec<Dimension> = named.iter().copied().map(as_depth).collect();
        // Three unnamed axes are z, y and x, and not time, z and x.
        let heights = shape.iter().copied().filter(|&y| y > 1).chain([1]);
        let mut sizes = heights.flat_map(|y| {
            shape.iter().flat_map(|&x| shape.iter().map(move |&z| [x, 0, z])).map(move |[x, _, z]| [x, y, z])
        });
        sizes.find_map(|size| {
            let wanted =
                Wanted { grid: Grid::of_cells(size, [1.0; 3], 3), layer: (size[Y] == 1).then_some(Y) };
            Self::fitting(shape, &named, wanted)
        })
    }

    /// For frames of any shape. Three axes that are not named are time, y and x, unless
    /// `dimensions` is 3.
    pub fn of_stack(variable: &dyn Variable, dimensions: Option<usize>) -> Option<Self> {
        let fit = |shape: &[usize], named: &[Dimension]| Self::fitting_stack(shape, named, dimensions);
        Self::with_channel(variable, 3, fit).or_else(|| fit(&variable.shape(), &variable.dimensions()))
    }

    fn fitting_stack(shape: &[usize], named: &[Dimension], dimensions: Option<usize>) -> Option<Self> {
        dimensions.map_or(2..=3, |count| count..=count).find_map(|dimensions| {
            let mut unclaimed =
                (0..dimensions).filter(|&axis| named.iter().all(|name| name.axis() != Some(axis)));
            let mut size = [1; 3];
            for (name, &length) in named.iter().zip(shape).rev() {
                let axis = if *name == Dimension::Unknown { unclaimed.next() } else { name.axis() };
                axis.into_iter().for_each(|axis| size[axis] = length);
            }
            let grid = Grid::of_cells(size, [1.0; 3], dimensions);
            Self::fitting(shape, named, Wanted { grid, layer: None }).filter(|_| !size.contains(&0))
        })
    }

    /// The array's own cells, at unit spacing.
    pub fn grid(&self) -> Grid {
        let length =
            |axis| self.0.iter().find(|entry| entry.0.axis() == Some(axis)).map_or(1, |entry| entry.1);
        Grid::of_cells([X, Y, Z].map(length), [1.0; 3], self.spatial_axes().count())
    }

    /// Which of the array's axes is time.
    pub fn time_axis(&self) -> Option<usize> {
        self.0.iter().position(|axis| axis.0 == Dimension::Time)
    }

    /// Which of the array's axes are x and y.
    pub fn x_and_y(&self) -> Option<[usize; 2]> {
        Some([self.index_of(X)?, self.index_of(Y)?])
    }

    /// Which of the array's axes is one of the grid's.
    pub fn index_of(&self, axis: usize) -> Option<usize> {
        self.0.iter().position(|(dimension, _)| dimension.axis() == Some(axis))
    }

    /// Which of the array's axes run through space.
    pub fn spatial_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&index| self.0[index].0.axis().is_some())
    }

    pub fn frames(&self) -> Option<usize> {
        self.0.iter().find(|axis| axis.0 == Dimension::Time).map(|axis| axis.1)
    }

    pub fn starts_with_x(&self) -> bool {
        self.0.iter().find_map(|axis| axis.0.axis()) == Some(X)
    }

    /// Where a region of one frame lies in the array.
    pub fn ranges(&self, region: &Region, frame: usize) -> Vec<Range<usize>> {
        let range = |&(dimension, length): &(Dimension, usize)| match dimension {
            Dimension::Space { .. } if length == 1 => 0..1,
            Dimension::Space { axis, descending } => {
                let (start, end) = (region.start[axis] as usize, region.end[axis] as usize);
                if descending { length - end..length - start } else { start..end }
            }
            Dimension::Time => frame..frame + 1,
            Dimension::Unknown => 0..1,
        };
        self.0.iter().map(range).collect()
    }

    /// Turns a part of the array so that its axes ascend and run z, y, x.
    pub fn in_grid_order(&self, mut part: ArrayD<f64>) -> ArrayD<f64> {
        for (index, (dimension, _)) in self.0.iter().enumerate() {
            if let Dimension::Space { descending: true, .. } = dimension {
                part.invert_axis(Axis(index));
            }
        }
        let mut order: Vec<usize> = (0..self.0.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(self.0[index].0.axis()));
        part.permuted_axes(order)
    }
}

impl Dimension {
    fn axis(&self) -> Option<usize> {
        if let Self::Space { axis, .. } = self { Some(*axis) } else { None }
    }
}

//! A box and its periodic images, of which those above and below may have slid along x.

use std::array::from_fn;

use super::settings::Slice;
use halite_grid::{Grid, Region, X, Y, Z};

pub type Point = [f64; 3];
/// How many of each box vector lead to an image: (Nx, 0, 0), (offset, Ny, 0) and (0, 0, Nz).
pub type Image = [i32; 3];

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub grid: Grid,
    /// The whole lattice, or a slice of it.
    pub cells: Region,
    pub periodic: [bool; 3],
    pub offset: f64,
}

impl Space {
    pub fn new(grid: Grid, periodic: [bool; 3], offset: f64) -> Self {
        let periodic = from_fn(|axis| periodic[axis] && axis < grid.dimensions);
        Self { grid, cells: grid.region(), periodic, offset }
    }

    pub fn sliced(mut self, Slice { axis, index }: Slice) -> Self {
        self.periodic[axis] = false;
        Self { cells: self.cells.with(axis, index as isize..index as isize + 1), ..self }
    }

    /// A slice or a 2D lattice as a 2D box of its own, and the axis that becomes its y.
    pub fn plane(&self) -> (Self, usize) {
        let up = if self.grid.dimensions == 3 && self.cells.size()[Z] > 1 { Z } else { Y };
        let grid = Grid::of_cells([self.grid.shape[X], self.grid.shape[up], 1], [1.0; 3], 2);
        let offset = if up == Y { self.offset } else { 0.0 };
        (Self::new(grid, [self.periodic[X], self.periodic[up], false], offset), up)
    }

    /// The offset by which cells touch across the ends of y.
    pub fn whole_offset(&self) -> isize {
        (self.offset + 0.5).floor() as isize
    }

    pub fn length(&self, axis: usize) -> f64 {
        self.grid.shape[axis] as f64
    }

    /// How far a point lies outside the box along an axis.
    #[inline]
    pub fn gap(&self, point: Point, axis: usize) -> f64 {
        (-point[axis]).max(point[axis] - self.length(axis)).max(0.0)
    }

    /// The box itself and those beside it, counted in box vectors.
    #[inline]
    pub fn images_along(&self, axis: usize) -> impl Iterator<Item = f64> + use<> {
        [0.0, -1.0, 1.0].into_iter().take(if self.periodic[axis] { 3 } else { 1 })
    }

    /// A point, and its images on either side.
    #[inline]
    pub fn images_along_x(&self, [x, y, z]: Point) -> impl Iterator<Item = Point> + use<> {
        let width = self.length(X);
        self.images_along(X).map(move |count| [x + count * width, y, z])
    }

    /// The image of a point that lies `above` boxes higher, and within the box's width.
    #[inline]
    pub fn row_image(&self, [x, y, z]: Point, above: f64) -> Point {
        let slid = x + above * self.offset;
        let boxes = if self.periodic[X] && slid != x { (slid / self.length(X)).floor() } else { 0.0 };
        [slid - boxes * self.length(X), y + above * self.length(Y), z]
    }

    /// The image of a point that lies in the box.
    pub fn wrap(&self, point: Point) -> Point {
        let boxes = |at: f64, length| if (0.0..length).contains(&at) { 0.0 } else { (at / length).floor() };
        let mut wrapped = self.reduce(point, boxes);
        // A tiny negative coordinate rounds up to the length itself.
        for axis in (0..3).filter(|&axis| self.periodic[axis]) {
            wrapped[axis] = wrapped[axis].clamp(0.0, self.length(axis).next_down());
        }
        wrapped
    }

    /// From one point to the nearest image of another. The reverse is its exact negative.
    #[inline]
    pub fn displacement(&self, from: Point, to: Point) -> Point {
        let boxes = |at: f64, length: f64| {
            if 2.0 * at.abs() <= length { 0.0 } else { (at / length).round_ties_even() }
        };
        self.reduce(from_fn(|axis| to[axis] - from[axis]), boxes)
    }

    /// Takes away `boxes(coordinate, length)` box vectors along z, then y, then x.
    #[inline]
    fn reduce(&self, mut point: Point, boxes: impl Fn(f64, f64) -> f64) -> Point {
        for axis in [Z, Y, X].into_iter().filter(|&axis| self.periodic[axis]) {
            let count = boxes(point[axis], self.length(axis));
            point[axis] -= count * self.length(axis);
            if axis == Y {
                point[X] -= count * self.offset;
            }
        }
        point
    }
}

//! Lattices, their split among ranks, and how a rank stores its block. Plain data.
//!
//! Triples run x, y, z, and x is contiguous in memory. A 2D lattice has one cell along z.

mod block;
mod boxes;
mod nodes;
mod region;
mod split;
mod teams;
mod tiles;

pub use block::{Axis, Block, Boundary};
pub use boxes::{BoxCopy, View};
pub use nodes::{NodeBoxes, common_divisor};
pub use region::Region;
pub use split::Split;
pub use teams::Teams;
pub use tiles::{Tiles, march_length};

pub const X: usize = 0;
pub const Y: usize = 1;
pub const Z: usize = 2;
pub const AXIS_NAMES: [&str; 3] = ["x", "y", "z"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// Values along each axis. The engine calls their places cells, also where they are nodes.
    pub shape: [usize; 3],
    pub spacing: [f64; 3],
    pub dimensions: usize,
    /// Whether values sit on the corners of the case's cells, and not at their centers.
    pub on_nodes: bool,
    /// Axes whose last node is the first again, and so is not counted.
    pub periodic: [bool; 3],
}

impl Grid {
    /// Kernels index an axis with 32 bits, and add two such indices.
    pub const MAX_AXIS_CELLS: u64 = 1 << 29;
    /// Keeps every count of bytes far inside 64 bits.
    pub const MAX_CELLS: u64 = 1 << 48;

    pub fn of_cells(shape: [usize; 3], spacing: [f64; 3], dimensions: usize) -> Self {
        Self { shape, spacing, dimensions, on_nodes: false, periodic: [false; 3] }
    }

    /// With cells of unit size.
    pub fn of_shape(shape: [usize; 3]) -> Self {
        Self::of_cells(shape, [1.0; 3], if shape[Z] == 1 { 2 } else { 3 })
    }

    /// The corners of these cells.
    pub fn nodes(self) -> Self {
        let shape = std::array::from_fn(|axis| self.shape[axis] + self.closing_nodes(axis));
        Self { shape, on_nodes: true, ..self }
    }

    /// The cells that the case counts.
    pub fn case_cells(self) -> Self {
        let shape = std::array::from_fn(|axis| {
            self.shape[axis] - if self.on_nodes { self.closing_nodes(axis) } else { 0 }
        });
        Self { shape, on_nodes: false, ..self }
    }

    /// How many more nodes than cells an axis has.
    fn closing_nodes(&self, axis: usize) -> usize {
        usize::from(axis < self.dimensions && !self.periodic[axis])
    }

    /// The place on the lattice of which a place beyond a periodic side is an image.
    #[inline]
    pub fn wrapped(&self, place: [isize; 3]) -> [isize; 3] {
        std::array::from_fn(|axis| match self.periodic[axis] {
            true => place[axis].rem_euclid(self.shape[axis] as isize),
            false => place[axis],
        })
    }

    #[inline]
    pub fn cells(&self) -> u64 {
        self.shape.iter().map(|&n| n as u64).product()
    }

    pub fn cell_volume(&self) -> f64 {
        self.used(&self.spacing).iter().product()
    }

    pub fn region(&self) -> Region {
        Region::of_size(self.shape)
    }

    /// The outermost cells at the low or high end of an axis.
    pub fn layer(&self, axis: usize, side: usize) -> Region {
        let index = (side * (self.shape[axis] - 1)) as isize;
        self.region().with(axis, index..index + 1)
    }

    /// The entries of a triple that this lattice has axes for.
    pub fn used<'a, T>(&self, triple: &'a [T; 3]) -> &'a [T] {
        &triple[..self.dimensions]
    }

    /// The shape as files hold it, slowest axis first.
    pub fn file_shape(&self) -> Vec<usize> {
        self.used(&self.shape).iter().rev().copied().collect()
    }

    /// The coordinate of a cell's center, or of a node; z is 0 on a 2D lattice.
    #[inline]
    pub fn center(&self, axis: usize, index: isize) -> f64 {
        let within = if self.on_nodes { 0.0 } else { 0.5 };
        if axis < self.dimensions { (index as f64 + within) * self.spacing[axis] } else { 0.0 }
    }

    /// A cell's place in C order.
    #[inline]
    pub fn cell_number(&self, [x, y, z]: [isize; 3]) -> u64 {
        (z as u64 * self.shape[Y] as u64 + y as u64) * self.shape[X] as u64 + x as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    F32,
    F64,
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// Whether `value` is still finite once rounded to this precision.
    pub fn holds(self, value: f64) -> bool {
        match self {
            Self::F32 => (value as f32).is_finite(),
            Self::F64 => value.is_finite(),
        }
    }
}

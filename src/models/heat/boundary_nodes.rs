//! The nodes that boundaries and fixed regions act on. Heat flows and the forcing in t are computed from them.
//!
//! A `node` is an offset into a stored field, and a `boundary` is a place among `Design::boundaries`.

use super::case_fields::FieldId;
use super::rule::Exchange;
use halite_case::Point;

/// A piece of a boundary that belongs to one node, or with no area the touch of a fixed region.
#[derive(Clone, Copy, Debug, Default)]
pub struct Piece {
    pub node: usize,
    pub boundary: usize,
    /// The global cell behind it, which may be a periodic image. Files are read there, and formulas at the point.
    pub cell: [isize; 3],
    pub point: Point,
    /// Outward.
    pub normal: Point,
    pub area: f64,
    /// R_s, the resistance of unit area between the surface and the node.
    pub depth: f64,
    /// What its film limits a negative R_s to.
    pub least_depth: f64,
    /// On a whole face of a cell with an unknown at its center, the length that R_s stands for. Otherwise 0.
    pub half_cell: f64,
    /// Its part of H, and of b apart from what depends on t.
    pub film: f64,
    pub load: f64,
    /// The temperature at which it passes no heat, or NaN if it has a flux.
    pub ambient: f64,
}

impl Piece {
    /// That of a whole face's normal.
    pub fn axis(&self) -> usize {
        self.normal.iter().position(|&along| along != 0.0).unwrap_or(0)
    }

    pub fn exchange(&self) -> Exchange {
        let resistance = if self.area > 0.0 { self.depth.max(self.least_depth) / self.area } else { 0.0 };
        Exchange { node: self.node, boundary: self.boundary, film: self.film, load: self.load, resistance }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FixedNode {
    pub node: usize,
    /// At t = 0.
    pub temperature: f64,
    pub capacity: f64,
}

halite_device::mirror! {
    /// A formula in t, at one point, that adds to a node's load or is its temperature.
    #[derive(bytemuck::Pod, bytemuck::Zeroable)]
    pub struct Term as Term {
        pub node: usize,
        pub boundary: usize,
        /// For a boundary's load, a place among the pieces.
        pub piece: usize,
        pub field: FieldId,
        pub point: Point,
        pub factor: f64,
    }
}

/// Each list is in the order of its nodes.
#[derive(Clone, Debug, Default)]
pub struct BoundaryNodes {
    pub pieces: Vec<Piece>,
    pub fixed: Vec<FixedNode>,
    pub timed_loads: Vec<Term>,
    pub timed_temperatures: Vec<Term>,
    /// Of the nodes beside cut cells.
    pub timed_sources: Vec<Term>,
}

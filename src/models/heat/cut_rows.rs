//! What replaces the plain rule at the nodes beside a cut cell or a contact.
//!
//! Places and cells are global. Beyond a periodic side, a place has the row of the node whose image it is.

use serde::{Deserialize, Serialize};

use halite_case::Point;

#[derive(Clone, Copy, Debug)]
pub struct CutNode {
    pub place: [isize; 3],
    /// G toward −x, +x, −y and so on. NaN leaves a link to the plain rule.
    pub links: [f64; 6],
    /// A place among `Design::boundaries`.
    pub fixed_by: Option<usize>,
    /// Such a node's temperature is extrapolated, and counts in no extreme.
    pub is_in_void: bool,
}

/// The volume that a node has of one material in one cell. A node without any does not exist.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub place: [isize; 3],
    pub material: u16,
    pub cell: [isize; 3],
    pub volume: f64,
}

/// A piece of a boundary, or with no area the touch of a fixed region.
#[derive(Clone, Copy, Debug)]
pub struct Face {
    pub place: [isize; 3],
    pub boundary: usize,
    /// Where files are read, and where formulas are.
    pub cell: [isize; 3],
    pub point: Point,
    /// Outward.
    pub normal: Point,
    pub area: f64,
    /// R_s, between the surface and the node.
    pub depth: f64,
}

/// What a node's temperature adds to a probe that lies beside another solid.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Tap {
    pub probe: usize,
    pub place: [isize; 3],
    pub weight: f64,
}

/// A temperature that counts in the extremes: a node's, plus shares of its neighbors' excess over that.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    pub place: [isize; 3],
    /// Toward −x, +x, −y and so on.
    pub weights: [f64; 6],
}

/// Each list is in the C order of its places.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub nodes: Vec<CutNode>,
    pub shares: Vec<Share>,
    pub pieces: Vec<Face>,
    /// Of the own nodes.
    pub gauges: Vec<Gauge>,
    /// Of the probes in their boxes, in the order of those.
    pub taps: Vec<Tap>,
    /// The materials that any ray has met, also where a later one covers them.
    pub materials_met: Vec<usize>,
    /// The boundaries and fixed regions whose selectors have matched, also where a later one wins.
    pub boundaries_met: Vec<usize>,
}

//! What replaces the plain rule at the nodes beside a cut cell or a contact.
//!
//! A `node` is an offset into a stored field. Beyond a periodic side, it has the row of the node whose image it is.

use serde::{Deserialize, Serialize};

use super::boundary_nodes::Piece;
use super::circuit::Resistor;

#[derive(Clone, Copy, Debug)]
pub struct CutNode {
    pub node: usize,
    /// G toward −x, +x, −y and so on.
    pub links: [f64; 6],
    /// Such a node's temperature is extrapolated, and counts in no extreme.
    pub is_in_void: bool,
}

/// The volume that a node has of one material in one global cell. A node without any does not exist.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub node: usize,
    pub material: u16,
    pub cell: [isize; 3],
    pub volume: f64,
}

/// One of the resistors that make up a link which depends on the temperatures.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub node: usize,
    pub link: usize,
    pub resistor: Resistor,
}

/// What a global node's temperature adds to a probe that lies beside another solid.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Tap {
    pub probe: usize,
    pub place: [isize; 3],
    pub weight: f64,
}

/// A temperature that counts in the extremes: a node's, plus shares of its neighbors' excess over that.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    pub node: usize,
    /// Toward −x, +x, −y and so on.
    pub weights: [f64; 6],
}

/// Each list is in the order of its nodes. Only the first two reach into the halo.
#[derive(Debug, Default)]
pub struct Rows {
    pub nodes: Vec<CutNode>,
    pub branches: Vec<Branch>,
    pub shares: Vec<Share>,
    pub pieces: Vec<Piece>,
    /// If any conductivity depends on T: the node and R_s of each piece.
    pub depths: Vec<(usize, Resistor)>,
    /// Nodes, each with the last boundary that fixes it.
    pub fixed: Vec<(usize, usize)>,
    pub gauges: Vec<Gauge>,
    /// Of the probes in the own boxes, in the order of the probes.
    pub taps: Vec<Tap>,
    /// The materials that any ray has met, also where a later one covers them.
    pub materials_met: Vec<usize>,
}

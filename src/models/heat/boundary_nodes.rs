//! The nodes that boundaries and fixed regions act on. Heat flows and the forcing in t are computed from them.
//!
//! A `node` is an offset into a stored field, and a `boundary` is a place among `Design::boundaries`.

use super::case_fields::FieldId;
use super::design::Design;
use halite_case::Point;

/// What a boundary or a fixed region has to do with one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Contact {
    pub node: usize,
    pub boundary: usize,
    /// Its part of H, and of b apart from what depends on t.
    pub film: f64,
    pub load: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct FixedNode {
    pub node: usize,
    pub boundary: usize,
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
        pub field: FieldId,
        pub point: Point,
        pub factor: f64,
    }
}

impl Term {
    pub fn value(&self, design: &Design, time: f64) -> f64 {
        let [x, y, z] = self.point;
        self.factor * design.fields.timed(self.field).expect("a term depends on t").evaluate([x, y, z, time])
    }
}

/// Each list is in the order of its nodes.
#[derive(Clone, Debug, Default)]
pub struct BoundaryNodes {
    pub contacts: Vec<Contact>,
    pub fixed: Vec<FixedNode>,
    pub timed_loads: Vec<Term>,
    pub timed_temperatures: Vec<Term>,
}

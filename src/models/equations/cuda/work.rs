//! Counts what a warp does for one plane of a march.

use std::collections::HashSet;

use super::schedule::{Group, Schedule, Span};
use super::shape::Shape;
use crate::pass::{DrawKind, Leaf, Pass};
use halite_case::formula::{Binary, Node, Ternary, Unary};
use halite_grid::Z;

/// The instructions of Philox's ten rounds with the cell's number, and of a pair of normals.
const PHILOX: f64 = 55.0;
const NORMAL_PAIR: f64 = 60.0;

/// The f64 instructions of a function from `elementary.cuh` that is more than a few.
fn function_length(node: Node) -> Option<f64> {
    use Unary::*;
    match node {
        Node::Unary(Exp | Sin | Cos | Log, _) => Some(70.0),
        Node::Unary(Tan | Asin | Acos | Atan | Log10, _) | Node::Binary(Binary::Atan2, ..) => Some(120.0),
        Node::Unary(Sinh | Cosh | Tanh, _) | Node::Binary(Binary::Power, ..) => Some(170.0),
        _ => None,
    }
}

pub fn is_long_function(node: Node) -> bool {
    function_length(node).is_some()
}

/// The instructions for one cell, whatever the shape.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arithmetic {
    /// In the run's precision.
    pub reals: f64,
    /// In f64, whatever the precision.
    pub functions: f64,
    pub others: f64,
}

impl Arithmetic {
    pub fn of(schedule: &Schedule<'_>) -> Self {
        let mut all = Self::default();
        schedule.groups.iter().for_each(|group| all.add(schedule.pass, group));
        all
    }

    fn add(&mut self, pass: &Pass, group: &Group) {
        let (mut draws, mut pairs) = (HashSet::new(), HashSet::new());
        for &id in &group.nodes {
            let node = pass.graph.node(id);
            let (reals, others) = match node {
                _ if is_long_function(node) => (0.0, 20.0),
                Node::Constant(_) | Node::Variable(_) | Node::Unary(Unary::Negative | Unary::Abs, _) => {
                    (0.0, 0.0)
                }
                Node::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, ..) => (1.0, 0.0),
                Node::Ternary(Ternary::Fma, ..) => (1.0, 0.0),
                Node::Binary(Binary::Divide, ..) | Node::Unary(Unary::Sqrt, _) => (9.0, 10.0),
                _ => (1.5, 2.0),
            };
            self.reals += reals;
            self.others += others;
            self.functions += function_length(node).unwrap_or(0.0);
            if let Some(Leaf::Draw(draw)) = pass.leaf(id) {
                draws.insert((draw.stream, draw.later));
                if let DrawKind::Normal(place) = draw.kind {
                    pairs.insert((draw.stream, draw.later, place / 2));
                }
            }
        }
        self.others += PHILOX * draws.len() as f64 + NORMAL_PAIR * pairs.len() as f64;
    }
}

/// A warp's instructions for a plane, and what it holds meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub doubles: f64,
    /// For all instructions, those on doubles included. Those on integers and those at side walls take longer than most.
    pub issue_slots: f64,
    /// The instructions of the unrolled loop.
    pub code: f64,
    /// The cycles for which shuffles, loads and stores hold the multiprocessor's shared memory.
    pub shared_cycles: f64,
    /// A thread's registers that the queues hold from plane to plane, and those of one plane of one stage.
    pub queued: usize,
    pub plane: usize,
}

fn length([low, high]: Span) -> usize {
    (low + high) as usize
}

impl Work {
    pub fn of(schedule: &Schedule<'_>, arithmetic: Arithmetic, shape: Shape, value_bytes: usize) -> Self {
        let (words, cells) = (value_bytes / 4, shape.cells * shape.rows);
        let (plane, pieces) = (words * cells, shape.cells.div_ceil(shape.piece));
        let (mut shuffles, mut edge_rows, mut queued, mut moves, mut at_sides, mut at_ends) =
            (0, 0, 0, 0, 0, 0);
        for (stage, queue) in schedule.queues.iter().enumerate() {
            for reading in queue.readings.values() {
                shuffles += words * length(reading.along_x) * (shape.rows + length(reading.diagonal));
                edge_rows += length(reading.along_y);
            }
            edge_rows += queue.edges().map_or(0, |edges| edges.rows(shape.rows).len());
            queued += plane * (queue.ages - 1);
            if shape.unroll < queue.ages {
                moves += plane * (queue.ages - 1) / shape.unroll;
            }
            for (axis, _) in schedule.mirrors(stage) {
                match axis {
                    Z => at_ends += 2 * plane * schedule.pass.stages[stage].depth[Z],
                    _ => at_sides += 2 * plane + 10,
                }
            }
        }
        let (inputs, outputs) = (schedule.inputs.len(), schedule.pass.stores.len());
        let trades = if shape.cells == shape.piece { 0 } else { 2 * outputs };
        let shared_rows = edge_rows + (inputs + trades) * shape.rows;
        let moved_rows = (inputs + outputs) * shape.rows;
        // A trip to memory also needs its address and its condition.
        let moving = shuffles + moves + (shared_rows + 3 * moved_rows) * pieces + 20;
        let Arithmetic { reals, functions, others } = arithmetic;
        let instructions = cells as f64 * (reals + functions + others) + moving as f64;
        Self {
            doubles: cells as f64 * (functions + if words == 2 { reals } else { 0.0 }),
            issue_slots: instructions + 0.85 * cells as f64 * others + 1.5 * at_sides as f64,
            code: (instructions + (at_sides + at_ends) as f64) * shape.unroll as f64,
            shared_cycles: (shuffles + (shared_rows + moved_rows) * words * shape.cells) as f64,
            queued,
            plane,
        }
    }
}

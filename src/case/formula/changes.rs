//! Where a formula changes suddenly along one variable.

use super::graph::{Node, NodeId};
use super::operations::Binary;
use super::program::Program;
use super::{Formula, Input};

/// Between two times, a formula's jumps are looked for on this many even parts.
const JUMP_PARTS: usize = 1024;
/// A search gives up on a node that changes more often than this for each even part.
const MAX_CHANGES_PER_PART: usize = 4;

impl Formula {
    /// Where a comparison, `floor` or `ceil` in `variable` alone changes, after `start` and up to `end`, in order.
    /// Each is the first number that gives the new value.
    pub fn jumps(&self, variable: &str, start: f64, end: f64) -> Vec<f64> {
        let Some(place) = self.place_of(variable) else { return Vec::new() };
        let nodes = self.nodes_in(place);
        let Some(last) = nodes.iter().rposition(|&id| self.graph.node(id).is_stepped()) else {
            return Vec::new();
        };
        self.search(place, &nodes[..=last], &mut even_times([start, end], JUMP_PARTS))
    }

    /// Adds to ascending `times` both sides of each jump, and the middle of each pulse, along the first variable.
    pub(crate) fn add_landmarks(&self, times: &mut Vec<f64>) {
        self.search(0, &self.nodes_in(0), times);
    }

    /// Those that depend on this variable alone.
    fn nodes_in(&self, place: usize) -> Vec<NodeId> {
        let mut nodes = self.graph.needed_for(&[self.root]);
        nodes.retain(|&id| self.graph.variables(id) == 1 << place);
        nodes
    }

    /// Gives the jumps. A pulse that is shorter than a part lies where a sum changes sign, as in `abs(t - 5) < 0.1`,
    /// or at an inner jump. So both sides of each such change join `times`, at which the later nodes are tried.
    fn search(&self, place: usize, nodes: &[NodeId], times: &mut Vec<f64>) -> Vec<f64> {
        let (mut jumps, limit) = (Vec::new(), MAX_CHANGES_PER_PART * times.len());
        for &id in nodes {
            let node = self.graph.node(id);
            let level: fn(f64) -> f64 = match node {
                _ if node.is_stepped() => |value| value,
                Node::Binary(Binary::Add | Binary::Subtract, ..) => |value| f64::from(value < 0.0),
                _ => continue,
            };
            let changes = find_changes((&Program::new(&self.graph, id), place + 1), level, times, limit);
            if !changes.is_empty() {
                times.extend(changes.iter().flat_map(|&time| [time.next_down(), time]));
                sort_distinct(times);
            }
            if node.is_stepped() {
                jumps.extend(changes);
            }
        }
        sort_distinct(&mut jumps);
        jumps
    }
}

pub(crate) fn even_times([start, end]: [f64; 2], parts: usize) -> Vec<f64> {
    (0..parts).map(|n| start + (end - start) * (n as f64 / parts as f64)).chain([end]).collect()
}

fn sort_distinct(times: &mut Vec<f64>) {
    times.sort_by(f64::total_cmp);
    times.dedup();
}

/// The first `limit` changes in the `level` of a program, along the last of its `variables`.
fn find_changes(
    (program, variables): (&Program, usize),
    level: fn(f64) -> f64,
    times: &[f64],
    limit: usize,
) -> Vec<f64> {
    let differ = |a: f64, b: f64| level(a) != level(b) && !(a.is_nan() && b.is_nan());
    let (mut changes, mut values, mut point) = (Vec::new(), vec![0.0; times.len()], vec![0.0; variables]);
    program.run(&vec![Input::Row(times); variables], &mut values);
    for n in 1..times.len() {
        let (mut low, mut before) = (times[n - 1], values[n - 1]);
        while differ(before, values[n]) && changes.len() < limit {
            let (mut high, mut after) = (times[n], values[n]);
            while low.next_up() < high {
                let middle = low.midpoint(high);
                point.fill(middle);
                let value = program.value_at(&point);
                if differ(value, before) { (high, after) = (middle, value) } else { low = middle }
            }
            changes.push(high);
            (low, before) = (high, after);
        }
    }
    changes
}

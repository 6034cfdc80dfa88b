//! When a march computes each stage, and how long it keeps it. None of this depends on the tile's shape.
//!
//! While the outputs are at plane k, a stage is computed at plane k + *lead*. A plane's *age* is the number of planes
//! that the stage has had since.

use std::collections::{BTreeMap, HashMap};

use crate::pass::{Leaf, Offset, Pass, StageId};
use halite_case::formula::{Node, NodeId};
use halite_grid::{X, Y, Z};

/// Stages that are computed together, as they share work; or one array; or the outputs, which have no stage.
pub struct Group {
    pub stages: Vec<StageId>,
    pub roots: Vec<NodeId>,
    /// All that the roots need, in order.
    pub nodes: Vec<NodeId>,
    pub lead: i32,
}

/// How far to the low and to the high side.
pub type Span = [i32; 2];

/// How a stage's plane of one age is read.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub along_x: Span,
    pub along_y: Span,
    /// Along y, of the reads that also go along x.
    pub diagonal: Span,
}

#[derive(Clone, Default)]
pub struct Queue {
    pub lead: i32,
    /// How many planes it holds.
    pub ages: usize,
    pub readings: BTreeMap<usize, Reading>,
}

/// The rows that a stage shows to other warps, through a ring in shared memory.
pub struct Edges {
    /// A plane is written at this age, which is one less than that of its first reading.
    pub first_age: usize,
    pub slots: usize,
    pub along_y: Span,
}

fn widened(span: Span, [low, high]: Span) -> Span {
    [span[0].max(low), span[1].max(high)]
}

impl Queue {
    pub fn edges(&self) -> Option<Edges> {
        let across = || self.readings.iter().filter(|(_, reading)| reading.along_y != [0, 0]);
        let (first, last) = (*across().next()?.0, *across().next_back()?.0);
        let along_y = across().fold([0, 0], |span, (_, reading)| widened(span, reading.along_y));
        Some(Edges { first_age: first - 1, slots: last - first + 2, along_y })
    }
}

impl Edges {
    /// Those of a lane's `rows` that other warps read.
    pub fn rows(&self, rows: usize) -> Vec<usize> {
        let [below, above] = self.along_y.map(|reach| reach as usize);
        (0..rows).filter(|row| *row < above || row + below >= rows).collect()
    }
}

pub struct Schedule<'a> {
    pub pass: &'a Pass,
    /// In the order in which they are computed. The outputs come last.
    pub groups: Vec<Group>,
    /// One for each stage.
    pub queues: Vec<Queue>,
    /// The stages that are arrays.
    pub inputs: Vec<StageId>,
}

/// A read by a stage or by the outputs.
struct Use {
    /// The plane that is read, counted from that of the outputs.
    plane: i32,
    offset: Offset,
    /// The age before which that plane may be a ghost whose image has not come.
    settled: i32,
}

/// For each stage, the longest chain of stages that leads to it.
pub fn levels(pass: &Pass) -> Vec<usize> {
    let mut levels: Vec<usize> = Vec::new();
    for stage in &pass.stages {
        let reads = pass.reads(stage.source.node().as_slice());
        levels.push(reads.iter().map(|&(read, _)| levels[read] + 1).max().unwrap_or(0));
    }
    levels
}

/// Joins the stages of a level that share an operation or a draw, and sorts the groups by level.
fn groups(pass: &Pass) -> Vec<Vec<StageId>> {
    #[derive(PartialEq, Eq, Hash)]
    enum Work {
        Operation(NodeId),
        Draw(u8, u32),
    }
    let work_of = |id| match (pass.graph.node(id), pass.leaf(id)) {
        (_, Some(Leaf::Draw(draw))) => Some(Work::Draw(draw.stream, draw.later)),
        (Node::Constant(_) | Node::Variable(_), _) => None,
        _ => Some(Work::Operation(id)),
    };
    let levels = levels(pass);
    let mut leaders: Vec<StageId> = (0..pass.stages.len()).collect();
    let mut first_users = HashMap::new();
    for (id, stage) in pass.stages.iter().enumerate() {
        for work in pass.graph.needed_for(stage.source.node().as_slice()).into_iter().filter_map(work_of) {
            let other = *first_users.entry((levels[id], work)).or_insert(id);
            let (kept, joined) = (leaders[other], leaders[id]);
            if kept != joined {
                leaders.iter_mut().filter(|leader| **leader == joined).for_each(|leader| *leader = kept);
            }
        }
    }
    let mut groups: BTreeMap<_, Vec<StageId>> = BTreeMap::new();
    for (id, stage) in pass.stages.iter().enumerate() {
        groups.entry((levels[id], stage.source.node().is_some(), leaders[id])).or_default().push(id);
    }
    groups.into_values().collect()
}

/// The least lead that serves a stage's readers.
fn least_lead(uses: &[Use]) -> i32 {
    let is_across = |it: &&Use| it.offset[Y] != 0;
    // Edge rows are written once, a plane before their first reading, and must be right by then for every reading.
    let edge_age = 1 + uses.iter().filter(is_across).map(|it| it.settled).max().unwrap_or(0);
    uses.iter().map(|it| it.plane + if is_across(&it) { edge_age } else { it.settled }).fold(0, i32::max)
}

fn queue(lead: i32, uses: &[Use], depth_in_walls: usize) -> Queue {
    let mut readings: BTreeMap<usize, Reading> = BTreeMap::new();
    for &Use { plane, offset, .. } in uses {
        let reading = readings.entry((lead - plane) as usize).or_default();
        reading.along_x = widened(reading.along_x, [-offset[X], offset[X]]);
        reading.along_y = widened(reading.along_y, [-offset[Y], offset[Y]]);
        if offset[X] != 0 {
            reading.diagonal = widened(reading.diagonal, [-offset[Y], offset[Y]]);
        }
    }
    let oldest = readings.keys().next_back().copied().unwrap_or(0);
    Queue { lead, ages: (oldest + 1).max(2 * depth_in_walls), readings }
}

impl<'a> Schedule<'a> {
    pub fn of(pass: &'a Pass) -> Self {
        let group = |stages: Vec<StageId>, roots: Vec<NodeId>| Group {
            stages,
            nodes: pass.graph.needed_for(&roots),
            roots,
            lead: 0,
        };
        let roots_of =
            |stages: &[StageId]| stages.iter().filter_map(|&id| pass.stages[id].source.node()).collect();
        let mut groups: Vec<Group> = groups(pass).iter().map(|it| group(it.clone(), roots_of(it))).collect();
        groups.push(group(Vec::new(), pass.outputs()));

        let is_mirrored = |id: StageId| pass.stages[id].ghosts[Z].is_some();
        let mut uses: Vec<Vec<Use>> = pass.stages.iter().map(|_| Vec::new()).collect();
        let mut queues = vec![Queue::default(); pass.stages.len()];
        for group in groups.iter_mut().rev() {
            group.lead = group.stages.iter().map(|&id| least_lead(&uses[id])).max().unwrap_or(0);
            for &id in &group.stages {
                queues[id] =
                    queue(group.lead, &uses[id], if is_mirrored(id) { pass.stages[id].depth[Z] } else { 0 });
            }
            for (place, &root) in group.roots.iter().enumerate() {
                // How far below the low wall the reader itself is computed.
                let reader = group.stages.get(place).filter(|&&id| !is_mirrored(id));
                let below = reader.map_or(0, |&id| pass.stages[id].depth[Z] as i32);
                for (stage, offset) in pass.reads(&[root]) {
                    // The ghost that lies d deep gets its image 2d - 1 planes later.
                    let settled = if is_mirrored(stage) { (2 * (below - offset[Z]) - 1).max(0) } else { 0 };
                    uses[stage].push(Use { plane: group.lead + offset[Z], offset, settled });
                }
            }
        }
        let inputs = (0..pass.stages.len()).filter(|&id| pass.stages[id].source.array().is_some()).collect();
        Self { pass, groups, queues, inputs }
    }

    /// The planes that a tile takes before its first output.
    pub fn run_in(&self) -> usize {
        let planes = self
            .queues
            .iter()
            .zip(&self.pass.stages)
            .map(|(queue, stage)| queue.lead as usize + stage.rim[Z]);
        planes.max().unwrap_or(0)
    }

    /// Whether some tiles must make ghosts in every plane.
    pub fn has_side_walls(&self) -> bool {
        (0..self.queues.len()).any(|stage| self.mirrors(stage).any(|(axis, _)| axis != Z))
    }

    /// The axes on which a stage's ghosts must be made, with their rules.
    pub fn mirrors(&self, stage: StageId) -> impl Iterator<Item = (usize, [NodeId; 2])> + use<'a> {
        let stage = &self.pass.stages[stage];
        (0..3).filter_map(|axis| Some((axis, stage.ghosts[axis].filter(|_| stage.depth[axis] > 0)?)))
    }
}

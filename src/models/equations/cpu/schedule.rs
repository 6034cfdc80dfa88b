//! What a march computes when: each stage runs some planes ahead of its readers.

use super::machine::Program;
use crate::pass::{Draw, Pass, Source, StageId};

/// A program, and the numbers that it needs anew for each plane.
#[derive(Default)]
pub struct Routine {
    pub program: Program,
    /// Each is a number and its profile.
    pub profiles: Vec<(usize, usize)>,
    /// Each with its place. A pair of normals has two places, from that one on.
    pub draws: Vec<(Draw, usize)>,
}

/// An array that is loaded, or stages and outputs that are computed together, as none of them reads another.
pub struct Task {
    pub stages: Vec<StageId>,
    /// Each is an output's number and its place.
    pub outputs: Vec<(usize, usize)>,
    /// None for an array.
    pub routine: Option<Routine>,
    /// How many planes it is ahead of the march.
    pub lead: usize,
    pub rim: [usize; 3],
}

/// The stages and the outputs of a pass, which are numbered after them.
pub fn sources(pass: &Pass) -> Vec<Source> {
    pass.stages.iter().map(|stage| stage.source).chain(pass.outputs().into_iter().map(Source::Node)).collect()
}

/// The tasks in their order, without their routines; and the planes that each stage keeps.
pub fn schedule(pass: &Pass, march: usize) -> (Vec<Task>, Vec<usize>) {
    let (sources, stages) = (sources(pass), pass.stages.len());
    let reads: Vec<_> = sources
        .iter()
        .map(|source| if let Source::Node(node) = source { pass.reads(&[*node]) } else { Vec::new() })
        .collect();
    let mut levels: Vec<usize> = Vec::new();
    for (source, reads) in sources.iter().zip(&reads) {
        let deepest = reads.iter().map(|read| levels[read.0]).max().unwrap_or(0);
        levels.push(if matches!(source, Source::Array(_)) { 0 } else { deepest + 1 });
    }
    let mut order: Vec<usize> = (0..sources.len()).collect();
    order.sort_by_key(|&id| levels[id]);

    // From the last task to the first, each stage gets the least lead that serves its readers.
    let (mut leads, mut oldest) = (vec![0; sources.len()], vec![isize::MAX; stages]);
    let mut tasks = Vec::new();
    for members in order.chunk_by(|&one, &other| levels[one] == levels[other] && levels[one] > 0).rev() {
        let lead = members.iter().map(|&id| leads[id]).max().unwrap_or(0);
        for &id in members {
            leads[id] = lead;
            // Below a low wall, a reader needs ghosts whose images lie that much further ahead.
            let depth = pass
                .stages
                .get(id)
                .filter(|stage| stage.ghosts[march].is_none())
                .map_or(0, |stage| stage.depth[march]);
            for &(stage, offset) in &reads[id] {
                let extra = if pass.stages[stage].ghosts[march].is_some() {
                    (2 * depth).saturating_sub(1)
                } else {
                    0
                };
                leads[stage] = leads[stage].max(lead + offset[march].unsigned_abs() as usize + extra);
                oldest[stage] = oldest[stage].min(lead as isize + offset[march] as isize);
            }
        }
        let own: Vec<StageId> = members.iter().copied().filter(|&id| id < stages).collect();
        tasks.push(Task {
            rim: std::array::from_fn(|axis| {
                own.iter().map(|&id| pass.stages[id].rim[axis]).max().unwrap_or(0)
            }),
            outputs: members.iter().filter_map(|&id| Some((id.checked_sub(stages)?, 0))).collect(),
            stages: own,
            routine: (levels[members[0]] > 0).then(Routine::default),
            lead,
        });
    }
    tasks.reverse();
    let planes =
        |id: StageId| ((leads[id] as isize - oldest[id]) as usize + 1).max(2 * pass.stages[id].depth[march]);
    (tasks, (0..stages).map(planes).collect())
}

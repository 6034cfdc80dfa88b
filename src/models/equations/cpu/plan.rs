//! The programs that march the tiles of a box, and where their values lie in a thread's memory.

use std::ops::Range;

use super::machine::{MAX_CHUNK, OVERRUN, Operand};
use super::prefetch::LINE_BYTES;
use super::program::{Memory, compile};
use super::schedule::{Routine, Task, schedule, sources};
use super::tiles::tile_size;
use crate::pass::{Draw, DrawKind, Leaf, Pass, Source};
use halite_case::formula::NodeId;
use halite_grid::{X, Y, Z};

/// Arrays that are smaller in all stay in the cache from pass to pass.
const CACHED_BYTES: usize = 1 << 20;

/// The places that every plan has. Each stage's planes follow, the newest first, and then those of profiles and draws.
pub const NUMBERS: usize = 0;
const TEMPORARIES: usize = 1;
/// The plane whose ghosts are being set, and the plane that their rule writes.
pub const IMAGES: usize = 2;
pub const GHOSTS: usize = 3;

/// A value that is the same in a whole plane.
#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Constant(u64),
    Scalar(usize),
    /// Along the march.
    Profile(usize),
}

pub struct Plan {
    /// The axis along which a plane has its rows, and that of the march.
    pub axes: [usize; 2],
    pub tile: [usize; 3],
    pub rim: [usize; 3],
    /// From one row of a plane to the next.
    pub stride: usize,
    /// Whether the arrays are too large to stay in the cache.
    pub prefetches: bool,
    pub tasks: Vec<Task>,
    /// The places of each stage's planes.
    pub rings: Vec<Range<usize>>,
    /// For each stage, axis and side: the rule of its ghosts, unless they are plain images.
    pub rules: Vec<[[Option<Routine>; 2]; 3]>,
    pub numbers: Vec<Number>,
    /// The profiles that vary within a plane, with their places.
    pub profiles: Vec<(usize, usize)>,
    /// Where each place lies as a tile begins.
    pub places: Vec<usize>,
    pub memory: usize,
}

impl Plan {
    /// For a box of this `size`, and values of so many `bytes`.
    pub fn new(pass: &Pass, dimensions: usize, size: [usize; 3], bytes: usize, threads: usize) -> Self {
        let axes @ [rows, march] = if dimensions == 3 { [Y, Z] } else { [Z, Y] };
        let ((mut tasks, planes), rim, line) = (schedule(pass, march), pass.rim(), LINE_BYTES / bytes);
        // What is on its way from and to memory takes room too.
        let all_planes = planes.iter().sum::<usize>() + 3 * pass.outputs().len() + pass.profiles.len();
        let tile = tile_size(pass, size, axes, all_planes * bytes, threads);
        let stride = (tile[X] + 2 * rim[X]).next_multiple_of(line);

        let mut layout = Layout { pass, axes, stride, places: GHOSTS + 1, ..Layout::empty(pass) };
        layout.rings = planes.iter().map(|&planes| layout.add_places(planes)).collect();
        layout.leads = vec![0; planes.len()];
        tasks.iter().for_each(|task| task.stages.iter().for_each(|&stage| layout.leads[stage] = task.lead));
        let sources = sources(pass);
        for task in tasks.iter_mut().filter(|task| task.routine.is_some()) {
            task.outputs.iter_mut().for_each(|output| output.1 = layout.add_places(1).start);
            let stages = task.stages.iter().map(|&stage| (stage, layout.rings[stage].start));
            let outputs = task.outputs.iter().map(|&(output, place)| (planes.len() + output, place));
            let roots = stages.chain(outputs).map(|(id, place)| match sources[id] {
                Source::Node(node) => (node, place),
                Source::Array(_) => unreachable!("an array has a task of its own"),
            });
            task.routine = Some(layout.routine(roots.collect(), task.lead));
        }
        let mut rule = |node: Option<NodeId>| {
            node.filter(|&node| pass.leaf(node) != Some(Leaf::Image))
                .map(|node| layout.routine(vec![(node, GHOSTS)], 0))
        };
        let rules = pass
            .stages
            .iter()
            .map(|stage| stage.ghosts.map(|sides| [0, 1].map(|side| rule(sides.map(|nodes| nodes[side])))));
        let rules = rules.collect();

        // A task computes all its stages within its widest rim, where some read junk that lies beyond their planes.
        let margin = (rim[rows] + 1) * stride + MAX_CHUNK;
        // With an odd number of lines, planes do not compete for the same sets of a cache.
        let plane = (((tile[rows] + 2 * rim[rows]) * stride + OVERRUN).div_ceil(line) | 1) * line;
        let temporaries = layout.numbers.len().next_multiple_of(line);
        let first = temporaries + layout.temporaries + margin;
        let places = [0, temporaries]
            .into_iter()
            .chain((0..layout.places - IMAGES).map(|n| first + n * plane))
            .collect();
        let Layout { rings, numbers, profiles, places: count, .. } = layout;
        Self {
            axes,
            tile,
            rim,
            stride,
            prefetches: size.iter().product::<usize>() * bytes * pass.outputs().len() > CACHED_BYTES,
            tasks,
            rings,
            rules,
            numbers,
            profiles,
            places,
            memory: first + count * plane + margin,
        }
    }
}

/// Hands out places as the programs ask for them.
struct Layout<'a> {
    pass: &'a Pass,
    axes: [usize; 2],
    stride: usize,
    places: usize,
    rings: Vec<Range<usize>>,
    leads: Vec<usize>,
    numbers: Vec<Number>,
    profiles: Vec<(usize, usize)>,
    temporaries: usize,
    /// That which is being compiled, and its lead.
    routine: Routine,
    lead: usize,
}

impl<'a> Layout<'a> {
    fn empty(pass: &'a Pass) -> Self {
        let (axes, stride, places, rings, leads, numbers, profiles, temporaries, routine, lead) =
            Default::default();
        Self { pass, axes, stride, places, rings, leads, numbers, profiles, temporaries, routine, lead }
    }

    fn add_places(&mut self, count: usize) -> Range<usize> {
        self.places += count;
        self.places - count..self.places
    }

    /// It puts each node into a place.
    fn routine(&mut self, roots: Vec<(NodeId, usize)>, lead: usize) -> Routine {
        self.lead = lead;
        let roots: Vec<_> = roots.into_iter().map(|(node, place)| (node, Operand::row(place, 0))).collect();
        self.routine.program = compile(self.pass, &roots, self);
        std::mem::take(&mut self.routine)
    }

    fn number(&mut self, number: Number) -> usize {
        self.numbers.iter().position(|&known| known == number).unwrap_or_else(|| {
            self.numbers.push(number);
            self.numbers.len() - 1
        })
    }
}

impl Memory for Layout<'_> {
    fn leaf(&mut self, leaf: Leaf) -> Operand {
        let [rows, march] = self.axes;
        match leaf {
            Leaf::Read { stage, offset } => {
                let age = (self.leads[stage] - self.lead) as i32 - offset[march];
                Operand::row(
                    self.rings[stage].start + age as usize,
                    offset[X] as isize + offset[rows] as isize * self.stride as isize,
                )
            }
            Leaf::Scalar(scalar) => Operand::number(NUMBERS, self.number(Number::Scalar(scalar))),
            Leaf::Profile(profile) if self.pass.profiles[profile].axis == march => {
                let number = self.number(Number::Profile(profile));
                self.routine.profiles.push((number, profile));
                Operand::number(NUMBERS, number)
            }
            Leaf::Profile(profile) => {
                let known = self.profiles.iter().find(|known| known.0 == profile).map(|known| known.1);
                let place = known.unwrap_or_else(|| self.add_places(1).start);
                self.profiles.extend(known.is_none().then_some((profile, place)));
                Operand::row(place, 0)
            }
            Leaf::Draw(draw) => {
                let (kind, within) = match draw.kind {
                    DrawKind::Normal(number) => (DrawKind::Normal(number & !1), usize::from(number & 1)),
                    DrawKind::Uniform => (draw.kind, 0),
                };
                let draw = Draw { kind, ..draw };
                let known = self.routine.draws.iter().find(|known| known.0 == draw).map(|known| known.1);
                let place = known.unwrap_or_else(|| self.add_places(2).start);
                self.routine.draws.extend(known.is_none().then_some((draw, place)));
                Operand::row(place + within, 0)
            }
            Leaf::Image => Operand::row(IMAGES, 0),
        }
    }

    fn constant(&mut self, value: f64) -> Operand {
        Operand::number(NUMBERS, self.number(Number::Constant(value.to_bits())))
    }

    fn temporaries(&mut self, values: usize) -> usize {
        self.temporaries = self.temporaries.max(values);
        TEMPORARIES
    }
}

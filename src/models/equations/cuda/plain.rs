//! Prints a pass for `kernels/equations/plain.cu`, cuts the block into pieces, and launches their jobs.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::collections::BTreeMap;

use super::printer::{Cell, Printer, array, cell};
use super::program::{Arguments, Printed, PrintedKernel};
use super::schedule::levels;
use super::work::is_long_function;
use crate::pass::{Array, Leaf, Offset, Pass, StageId};
use halite_base::Result;
use halite_case::formula::NodeId;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer, Program, Stream, TileLayout};
use halite_device::{Real, mirror};
use halite_exchange::Part;
use halite_grid::{AXIS_NAMES, Axis, Block, Boundary, Region, X, Y, Z};

/// Of both parts together, unless thousands of stages need more. One part's half fits the second-level cache.
pub const SCRATCH_BYTES: usize = 64 << 20;
/// No side of a piece is cut below this, as its rims would be most of the work.
const LEAST_SIDE: usize = 8;
const THREADS: usize = 256;
/// A thread takes several planes, so that its neighbors along z are in the first-level cache.
const MOST_PLANES: usize = 16;
/// With more long functions than this, they are called.
const MOST_COPIED_FUNCTIONS: usize = 24;
const MOST_UNROLLED_NODES: usize = 24;

mirror! {
    struct JobLayout<T> as Job {
        cells: TileLayout,
        held: TileLayout,
        number: i32,
        planes: i32,
        scratch: Pointer<T>,
        peaks: Pointer<u64>,
    }
}

/// Stages that one launch computes, as none reads another and they are needed in the same cells; or the outputs.
#[derive(Default)]
struct Job {
    stages: Vec<StageId>,
    rim: [usize; 3],
    depth: [usize; 3],
    /// Along which axes its stages are computed at a ghost's image.
    is_mirrored: [bool; 3],
}

/// One part of the block.
struct Pieces<T> {
    regions: Vec<Region>,
    scratch: DeviceBuffer<T>,
}

pub struct Plain<T: Real> {
    kernel: PrintedKernel<T, JobLayout<T>>,
    block: Block,
    jobs: Vec<Job>,
    rim: [usize; 3],
    parts: [Pieces<T>; 2],
    /// How many threads the GPU runs at once.
    resident: usize,
}

/// The array, if the stage is read where it lies. That needs its ghosts to be their bare images.
fn read_in_place(pass: &Pass, stage: StageId) -> Option<Array> {
    let stage = &pass.stages[stage];
    let is_bare = |axis: usize| {
        stage.depth[axis] == 0
            || stage.ghosts[axis].iter().flatten().all(|&rule| pass.leaf(rule) == Some(Leaf::Image))
    };
    stage.source.array().filter(|_| (0..3).all(is_bare))
}

/// In order, with the outputs last.
fn jobs(pass: &Pass) -> Vec<Job> {
    let levels = levels(pass);
    let mut alike: BTreeMap<_, Vec<StageId>> = BTreeMap::new();
    for (id, stage) in pass.stages.iter().enumerate().filter(|&(id, _)| read_in_place(pass, id).is_none()) {
        let is_mirrored = from_fn(|axis| stage.ghosts[axis].is_some() && stage.depth[axis] > 0);
        alike.entry((levels[id], stage.rim, stage.depth, is_mirrored)).or_default().push(id);
    }
    let jobs = alike.into_iter().map(|((_, rim, depth, is_mirrored), stages)| Job {
        stages,
        rim,
        depth,
        is_mirrored,
    });
    jobs.chain([Job::default()]).collect()
}

fn grown(region: &Region, rim: [usize; 3]) -> Region {
    Region::new(from_fn(|axis| {
        region.start[axis] - rim[axis] as isize..region.end[axis] + rim[axis] as isize
    }))
}

/// Pieces that with their rims have at most `most_cells`. Long rows coalesce, so x is cut last.
fn pieces(region: &Region, rim: [usize; 3], most_cells: usize) -> impl Iterator<Item = Region> + use<> {
    let mut size = region.size();
    while grown(&Region::of_size(size), rim).cells() > most_cells {
        let may_be_cut = (0..3).filter(|&axis| size[axis] >= 2 * LEAST_SIDE);
        let Some(longest) = may_be_cut.max_by_key(|&axis| size[axis] * if axis == X { 1 } else { 4 }) else {
            break;
        };
        size[longest] = size[longest].div_ceil(2);
    }
    region.pieces(size)
}

impl<T: Real> Plain<T> {
    pub fn new(cuda: &Cuda, pass: &Pass, block: &Block, parts: &[Vec<Region>; 2]) -> Result<Self> {
        let jobs = jobs(pass);
        let bits = |holds: fn(&Axis) -> bool| {
            (0..3).map(|axis| i64::from(holds(&block.axes[axis])) << axis).sum::<i64>()
        };
        let plane_is_small = block.axes[X].stored() * block.axes[Y].stored() <= u32::MAX as usize;
        let program = Program::new::<T>("equations/plain.cu")
            .define(
                "SHORT_AXES",
                block.axes.iter().zip(pass.rim()).any(|(axis, rim)| rim as isize > axis.total),
            )
            .define("PEAKS", pass.peaks.len() as i64)
            .define("WRAPPED", bits(|axis| axis.boundary != Boundary::Wall && axis.halo == 0))
            .define("WALLED", bits(|axis| axis.boundary == Boundary::Wall))
            .define_type("PlaneOffset", if plane_is_small { "unsigned" } else { "u64" });
        let kernel = PrintedKernel::load(cuda, program, Text::new(pass, &jobs).print(), 0)?;
        log::debug!("a pass of {} steps is plain, with {} jobs", pass.steps, jobs.len());

        let stages: usize = jobs.iter().map(|job| job.stages.len()).sum();
        let rim = from_fn(|axis| jobs.iter().map(|job| job.rim[axis]).max().unwrap_or(0));
        let most_cells = (SCRATCH_BYTES / 2 / size_of::<T>()).checked_div(stages).unwrap_or(usize::MAX);
        let [interior, border] = parts.each_ref().map(|regions| {
            let regions: Vec<Region> =
                regions.iter().flat_map(|region| pieces(region, rim, most_cells)).collect();
            let held = regions.iter().map(|piece| grown(piece, rim).cells()).max().unwrap_or(0);
            DeviceBuffer::zeros(cuda, stages * held).map(|scratch| Pieces { regions, scratch })
        });
        let resident = kernel.resident_blocks(THREADS)? * THREADS;
        Ok(Self { kernel, block: *block, jobs, rim, parts: [interior?, border?], resident })
    }

    /// The cells around a piece that a job computes.
    fn cells(&self, piece: &Region, job: &Job) -> Region {
        let around = grown(piece, job.rim);
        around.intersection(&Region::new(from_fn(|axis| {
            let (along, depth) = (&self.block.axes[axis], job.depth[axis] as isize);
            match along.boundary {
                Boundary::Wall => -along.origin - depth..along.total - along.origin + depth,
                _ => around.range(axis),
            }
        })))
    }

    /// # Safety
    /// The arguments must be those of the pass and the block, `peaks` must have a word for each peak, and no other
    /// work may write what the part reaches.
    pub unsafe fn queue(
        &self,
        arguments: Arguments<T>,
        scalars: &[T],
        peaks: Pointer<u64>,
        part: &Part<'_, Stream>,
    ) -> Result<()> {
        let Pieces { regions, scratch } = part.of(&self.parts);
        for piece in regions {
            for (number, job) in self.jobs.iter().enumerate() {
                let cells = self.cells(piece, job);
                let size = cells.size();
                let rows = if size[Y] == 1 {
                    1
                } else if size[X] > 32 {
                    4
                } else {
                    8
                };
                let planes = (cells.cells() / (4 * self.resident)).clamp(1, MOST_PLANES);
                let blocks =
                    size[X].div_ceil(THREADS / rows) * size[Y].div_ceil(rows) * size[Z].div_ceil(planes);
                let job = JobLayout {
                    number: number as i32,
                    cells: (&cells).into(),
                    held: (&grown(piece, self.rim)).into(),
                    planes: planes as i32,
                    scratch: scratch.pointer(),
                    peaks,
                };
                let launch = Launch { blocks: [blocks, 1], threads: [THREADS / rows, rows] };
                // SAFETY: a job stays within the pass's rim of the piece, and the part's own scratch holds all stages of that.
                unsafe { self.kernel.launch(part.queue, launch, (arguments, scalars, job)) }?;
            }
        }
        Ok(())
    }
}

/// Prints `compute`.
struct Text<'a> {
    pass: &'a Pass,
    jobs: &'a [Job],
    /// The place of each stage that the scratch buffer holds.
    places: BTreeMap<StageId, usize>,
}

const CELL: [&str; 3] = ["i", "j", "k"];
const IMAGE: [&str; 3] = ["image_i", "image_j", "image_k"];

impl<'a> Text<'a> {
    fn new(pass: &'a Pass, jobs: &'a [Job]) -> Self {
        let places = jobs.iter().flat_map(|job| job.stages.iter().copied()).zip(0..).collect();
        Self { pass, jobs, places }
    }

    fn print(&self) -> Printed {
        let (pass, mut printer) = (self.pass, Printer::new(self.pass));
        let rules = pass.stages.iter().flat_map(|stage| stage.ghosts.into_iter().flatten().flatten());
        let roots: Vec<NodeId> = pass
            .stages
            .iter()
            .filter_map(|stage| stage.source.node())
            .chain(rules)
            .chain(pass.outputs())
            .collect();
        let nodes = pass.graph.needed_for(&roots);
        let functions = nodes.iter().filter(|&&id| is_long_function(pass.graph.node(id))).count();
        printer.calls_functions = functions > MOST_COPIED_FUNCTIONS;
        // A short pass needs the loads of several planes under way to keep the memory busy.
        let unroll = if functions == 0 && nodes.len() <= MOST_UNROLLED_NODES { 4 } else { 1 };

        printer.line("__device__ __forceinline__ void compute(");
        printer.line("const Arguments& a, const Numbers& numbers, const Job& job, u64* peaks, int i, int j, int first, int end) {");
        for (number, job) in self.jobs.iter().enumerate() {
            printer.line(format!("if (job.number == {number})\n#pragma unroll {unroll}"));
            printer.scope(["for (int k = first; k < end; k++) {", "}"], |printer| match job.stages[..] {
                [] => self.outputs(printer),
                _ => self.stages(printer, job),
            });
        }
        printer.line("}");
        printer.finish()
    }

    fn values(&self, printer: &mut Printer<'_>, roots: &[NodeId], at: &Cell) -> Vec<String> {
        let read = |printer: &mut Printer<'_>, stage: StageId, offset: Offset| {
            let cell = [X, Y, Z].map(|axis| format!("{} + {}", at[axis], offset[axis]));
            match read_in_place(self.pass, stage) {
                Some(from) => load(printer, from, &cell),
                None => {
                    let here = printer.name("int", format!("job.place({})", at.join(", ")));
                    let (place, [x, y, z]) = (self.places[&stage], offset);
                    let row = format!("kept(job.stage({place}) + ({here} + job.further(0, {y}, {z})))");
                    let row = printer.name("real*", row);
                    printer.name("real", format!("__ldg({row} + {x})"))
                }
            }
        };
        printer.values(&self.pass.graph.needed_for(roots), roots, at, &read)
    }

    /// An array may be written in place, so all values come before the first store.
    fn outputs(&self, printer: &mut Printer<'_>) {
        let mut values = self.values(printer, &self.pass.outputs(), &cell(CELL)).into_iter();
        for (&(to, _), value) in self.pass.stores.iter().zip(&mut values) {
            printer.line(format!("plane_of(a.block, {}, k)[in_plane(a.block, i, j)] = {value};", array(to)));
        }
        values.enumerate().for_each(|(n, value)| printer.line(format!("raise_peak(peaks[{n}], {value});")));
    }

    /// A ghost computes its image, and takes that through the rules of x, y and z.
    fn stages(&self, printer: &mut Printer<'_>, job: &Job) {
        let mirrored = || (0..3).filter(|&axis| job.is_mirrored[axis]);
        for axis in mirrored() {
            printer.line(format!(
                "const int {} = image_of(a.block.{}, {});",
                IMAGE[axis], AXIS_NAMES[axis], CELL[axis]
            ));
        }
        // The cell whose first axes are the ghost's own.
        let between = |axes: usize| {
            cell(from_fn(|axis| if axis >= axes && job.is_mirrored[axis] { IMAGE } else { CELL }[axis]))
        };
        let roots: Vec<NodeId> =
            job.stages.iter().filter_map(|&id| self.pass.stages[id].source.node()).collect();
        let mut computed = self.values(printer, &roots, &between(0)).into_iter();
        for &id in &job.stages {
            let stage = &self.pass.stages[id];
            let value = match stage.source.array() {
                Some(from) => load(printer, from, &between(0)),
                None => computed.next().expect("each root has a value"),
            };
            printer.line(format!("real s{id} = {value};"));
            for (axis, rules) in mirrored().filter_map(|axis| Some((axis, stage.ghosts[axis]?))) {
                let place = format!("a.block.{}, {}", AXIS_NAMES[axis], CELL[axis]);
                let arguments = format!("(is_high({place}), s{id}, {});", between(axis + 1).join(", "));
                printer.rule([&format!("if (is_ghost({place})) s{id} = "), &arguments], rules);
            }
        }
        for id in &job.stages {
            printer.line(format!("job.stage({})[job.place(i, j, k)] = s{id};", self.places[id]));
        }
    }
}

/// Only the cell's own thread may write it meanwhile, and does so after reading it.
fn load(printer: &mut Printer<'_>, from: Array, [i, j, k]: &Cell) -> String {
    let plane = printer.name("real*", format!("plane_of(a.block, {}, {k})", array(from)));
    let place = printer.name("PlaneOffset", format!("in_plane(a.block, {i}, {j})"));
    printer.name("real", format!("__ldg({plane} + {place})"))
}

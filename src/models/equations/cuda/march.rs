//! Prints a pass for `kernels/equations/march.cu`, cuts the block into tiles, and launches.

#![allow(unsafe_code)]

use super::cost::Estimate;
use super::printer::{Printer, array};
use super::program::{Arguments, Printed, PrintedKernel};
use super::schedule::{Group, Schedule};
use super::shape::{LANES, Shape, Tiling};
use crate::pass::{Offset, StageId};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer, Program, Stream, TileLayout};
use halite_exchange::Part;
use halite_grid::{Block, Region, X, Y, Z};

pub type MarchKernel<T> = PrintedKernel<T, Pointer<TileLayout>>;

pub struct March<T: Real> {
    kernel: MarchKernel<T>,
    warps: usize,
    tiles: [DeviceBuffer<TileLayout>; 2],
}

/// The kernel serves any block whose rows are aligned to the shape's pieces, and whose axes are no shorter than the rim.
pub fn compile<T: Real>(cuda: &Cuda, schedule: &Schedule<'_>, shape: Shape) -> Result<MarchKernel<T>> {
    let tiling = Tiling::of(schedule, shape, size_of::<T>());
    let definitions = [
        ("CELLS", shape.cells),
        ("ROWS", shape.rows),
        ("WARPS", shape.warps),
        ("BLOCKS", shape.blocks),
        ("AHEAD", shape.ahead),
        ("UNROLL", shape.unroll),
        ("PIECE", shape.piece),
        ("INPUTS", schedule.inputs.len()),
        ("EDGE_ROWS", tiling.edge_rows),
        ("MARGIN_X", tiling.margins[X]),
        ("MARGIN_Y", tiling.margins[Y]),
        ("RUN_IN", tiling.run_in),
    ];
    let program = Program::new::<T>("equations/march.cu").define("SHORT_AXES", false);
    let program = definitions.iter().fold(program, |it, &(name, value)| it.define(name, value as i64));
    PrintedKernel::load(cuda, program, Text::new(schedule, shape).print(), tiling.shared_bytes)
}

/// Draws the interior in to a whole tile from the halos along x and y. A thinner border would cost as much.
fn with_whole_tiles(block: &Block, parts: &[Vec<Region>; 2], tiling: &Tiling) -> [Vec<Region>; 2] {
    if parts.iter().any(Vec::is_empty) {
        return parts.clone();
    }
    // Whole tiles keep the interior's start on a whole piece.
    let margin = [X, Y].map(|axis| tiling.margins[axis].max(1).next_multiple_of(tiling.owned[axis]));
    let interior = block.interior([margin[X], margin[Y], 0]).with(Z, parts[0][0].range(Z));
    if interior.is_empty() {
        [Vec::new(), vec![block.local()]]
    } else {
        [vec![interior], block.local().around(&interior)]
    }
}

impl<T: Real> March<T> {
    /// The parts must make up the block, and the interior must be one box or none.
    pub fn new(
        cuda: &Cuda,
        schedule: &Schedule<'_>,
        (kernel, estimate): (MarchKernel<T>, Estimate),
        block: &Block,
        parts: &[Vec<Region>; 2],
    ) -> Result<Self> {
        let Estimate { shape, most_planes, .. } = estimate;
        log::debug!("a pass of {} steps is marched in {shape:?}", schedule.pass.steps);
        let tiling = Tiling::of(schedule, shape, size_of::<T>());
        let resident = kernel.resident_blocks(LANES * shape.warps)?;
        // An exchange's kernels start only when a tile ends.
        let most = if parts.iter().any(Vec::is_empty) { most_planes } else { shape.short_planes() };
        let [interior, border] = with_whole_tiles(block, parts, &tiling).map(|regions| {
            let tiles: Vec<TileLayout> =
                tiling.cut(&regions, resident, most).iter().map(Into::into).collect();
            DeviceBuffer::holding(cuda, &tiles)
        });
        Ok(Self { kernel, warps: shape.warps, tiles: [interior?, border?] })
    }

    /// # Safety
    /// The arguments must be those of the pass and the block, and no other work may write what the part reaches.
    pub unsafe fn queue(
        &self,
        arguments: Arguments<T>,
        scalars: &[T],
        part: &Part<'_, Stream>,
    ) -> Result<()> {
        let tiles = part.of(&self.tiles);
        let launch = Launch { blocks: [tiles.len(), 1], threads: [LANES, self.warps] };
        // SAFETY: each thread block has a tile, writes only that, and reads no further from it than the pass's rim.
        unsafe { self.kernel.launch(part.queue, launch, (arguments, scalars, tiles.pointer())) }
    }
}

/// Prints `compute`. Stage n has the queue `sn`, and input n the extent `en`.
struct Text<'a> {
    schedule: &'a Schedule<'a>,
    shape: Shape,
    /// Where each stage's ring begins among the edge rows.
    first_edges: Vec<usize>,
}

/// The first input's plane in the ring, which is free once it has been taken.
const SPARE: &str = "planes[0]";

impl<'a> Text<'a> {
    fn new(schedule: &'a Schedule<'a>, shape: Shape) -> Self {
        let mut taken = 0;
        let first_edges = schedule.queues.iter().map(|queue| {
            let rows = queue.edges().map_or(0, |edges| edges.slots * edges.rows(shape.rows).len());
            taken += rows;
            taken - rows
        });
        Self { schedule, shape, first_edges: first_edges.collect() }
    }

    fn print(&self) -> Printed {
        let Schedule { pass, queues, inputs, groups } = self.schedule;
        let mut printer = Printer::new(pass);
        let head = "__device__ __forceinline__ void compute(const Arguments& a, const Numbers& numbers, const March& march) {";
        printer.line(head);
        printer.line("const Extent own = march.extent(0, 0, 0);");
        for (n, &stage) in inputs.iter().enumerate() {
            let [x, y, z] = pass.stages[stage].rim;
            printer.line(format!("const Extent e{n} = march.extent({x}, {y}, {z});"));
        }
        for (stage, queue) in queues.iter().enumerate() {
            printer.line(format!("Queue<{}> s{stage};", queue.ages));
        }
        printer.scope(["const auto fetch = [&](Plane* planes, int k) {", "};"], |printer| {
            for (n, &stage) in inputs.iter().enumerate() {
                let from = array(pass.stages[stage].source.array().expect("an input is an array"));
                printer.line(format!("march.fetch(planes[{n}], {from}, e{n}, k + {});", queues[stage].lead));
            }
        });
        printer.scope(["march.run(fetch, [&](Plane* planes, Turn turn, int k) {", "});"], |printer| {
            (0..queues.len()).for_each(|stage| printer.line(format!("s{stage}.age();")));
            groups.iter().for_each(|group| self.group(printer, group));
        });
        printer.line("}");
        printer.finish()
    }

    fn group(&self, printer: &mut Printer<'_>, group: &Group) {
        let pass = self.schedule.pass;
        let targets: Vec<String> = match group.stages[..] {
            [] => (0..group.roots.len()).map(|n| format!("output{n}")).collect(),
            _ => group.stages.iter().map(|stage| format!("s{stage}.at[0]")).collect(),
        };
        if group.stages.is_empty() {
            printer.line(format!("Rows {};", targets.join(", ")));
        }
        if let Some(n) = self.schedule.inputs.iter().position(|input| group.stages == [*input]) {
            printer.line(format!("march.take({}, planes[{n}]);", targets[0]));
        }
        for (row, column) in (0..self.shape.rows).flat_map(|row| (0..self.shape.cells).map(move |c| (row, c)))
        {
            let cell =
                [format!("march.x + {column}"), format!("march.y + {row}"), format!("k + {}", group.lead)];
            let read = |printer: &mut Printer<'_>, stage: StageId, offset: Offset| {
                let age = self.schedule.queues[stage].lead - group.lead - offset[Z];
                self.held(printer, stage, age as usize, [column as i32 + offset[X], row as i32 + offset[Y]])
            };
            for (target, value) in
                targets.iter().zip(printer.values(&group.nodes, &group.roots, &cell, &read))
            {
                printer.line(format!("{target}[{row}].at[{column}] = {value};"));
            }
        }
        group.stages.iter().for_each(|&stage| self.complete(printer, stage));
        if group.stages.is_empty() {
            for (target, &(to, _)) in targets.iter().zip(&pass.stores) {
                printer.line(format!("march.store({}, own, k, {target}, {SPARE});", array(to)));
            }
        }
    }

    /// Gives a stage's new plane its ghosts, and shows its edge rows to the other warps.
    fn complete(&self, printer: &mut Printer<'_>, stage: StageId) {
        let queue = &self.schedule.queues[stage];
        let (lead, depth) = (queue.lead, self.schedule.pass.stages[stage].depth[Z]);
        for (axis, rules) in self.schedule.mirrors(stage) {
            let call = match axis {
                X => format!("march.mirror_x(s{stage}.at[0], k + {lead}, {SPARE}, "),
                Y => format!("march.mirror_y(s{stage}.at[0], k + {lead}, {SPARE}, "),
                _ => format!("march.mirror_z<{depth}>(s{stage}, k + {lead}, "),
            };
            printer.rule([&call, ");"], rules);
        }
        let Some(edges) = queue.edges() else { return };
        for row in edges.rows(self.shape.rows) {
            let edge = self.edge(stage, edges.first_age, row as i32);
            printer.line(format!("{edge} = s{stage}.at[{}][{row}];", edges.first_age));
        }
    }

    /// The place in shared memory of a row, which is counted from the lane's first.
    fn edge(&self, stage: StageId, age: usize, row: i32) -> String {
        let edges = self.schedule.queues[stage].edges().expect("a stage that is read along y has edges");
        let (rows, count) = (edges.rows(self.shape.rows), self.shape.rows as i32);
        let place =
            rows.iter().position(|&it| it as i32 == row.rem_euclid(count)).expect("the row is an edge");
        let slot = format!("turn.slot({}, {})", edges.slots - (age - edges.first_age), edges.slots);
        format!(
            "march.edge({} + {slot} * {}, {})",
            self.first_edges[stage] + place,
            rows.len(),
            row.div_euclid(count)
        )
    }

    /// A stage's value at a column and a row, which are counted from the lane's first.
    fn held(&self, printer: &mut Printer<'_>, stage: StageId, age: usize, [column, row]: [i32; 2]) -> String {
        let cells = self.shape.cells as i32;
        let (lanes, column) = (column.div_euclid(cells), column.rem_euclid(cells));
        let value = if (0..self.shape.rows as i32).contains(&row) {
            format!("s{stage}.at[{age}][{row}].at[{column}]")
        } else {
            format!("{}.at[{column}]", printer.name("Cells", self.edge(stage, age, row)))
        };
        match lanes {
            0 => value,
            1.. => printer.name("real", format!("__shfl_down_sync(WHOLE_WARP, {value}, {lanes})")),
            _ => printer.name("real", format!("__shfl_up_sync(WHOLE_WARP, {value}, {})", -lanes)),
        }
    }
}

//! The assembler's passes on a GPU, where each is a launch or a few of `kernels/heat/assembly.cu`.

#![allow(unsafe_code)]

use std::borrow::Cow;

use super::*;
use crate::body::Regions;
use crate::rule::{CutRow, Interface, Metric, PROPERTIES, Properties, SOURCE};
use crate::stencil::{LANES, segments_in_row};
use halite_device::cuda::{BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Parameters, Pointer, Program};
use halite_device::{Value, kernels};
use halite_numerics::from_ordered_key;

const THREADS: usize = 128;
/// Sums and counts are kept in about so many words or sums in all, as copies that different threads add to.
const COPIED_SUMS: usize = 512;

mirror! {
    struct RuleLayout as Rule {
        block: BlockLayout,
        metric: Metric,
        materials: Pointer<u16>,
        table: Pointer<Properties>,
        varying: [Pointer<f64>; PROPERTIES],
        flags: Pointer<u8>,
        interfaces: Pointer<Interface>,
        exchanges: Pointer<Exchange>,
        cut_rows: Pointer<CutRow>,
        table_count: usize,
        interface_count: usize,
        exchange_count: usize,
        cut_count: usize,
    }

    struct PaletteLayout as Palette {
        values: Pointer<f64>,
        materials: Pointer<u16>,
        labels_met: Pointer<u8>,
        materials_met: Pointer<u8>,
        count: usize,
    }

    struct SumsLayout as Sums {
        words: Pointer<u64>,
        count: usize,
        copies: usize,
    }
}

kernels! {
    struct Passes<T> {
        paint(slab: Slab, canvas: Pointer<u16>, is_blank: bool, marks: Pointer<f64>, palette: PaletteLayout, row_starts: Pointer<u32>, spans: Pointer<Span>),
        copy_where(rule: RuleLayout, slab: Slab, values: Pointer<f64>, wanted: Pointer<u8>, above: f64, to: Pointer<f64>, fault: Pointer<u64>),
        count_cells(rule: RuleLayout, cells: Slab, corners: Pointer<u64>, copies: usize, sums: SumsLayout),
        list_nodes(rule: RuleLayout, nodes: Slab, wanted: Pointer<u8>, sides: u32, wants_all: bool, list: Pointer<Around>, count: Pointer<u64>),
        weigh_stairs(rule: RuleLayout, slab: Slab, canvas: Pointer<u16>, stairs: Pointer<Stair>, count: usize, weights: Pointer<f64>),
        terms_at(rule: RuleLayout, nodes: Pointer<usize>, count: usize, terms: Pointer<Terms>),
        join_nodes(rule: RuleLayout, nodes: Slab, gaps: Pointer<u32>),
        name_parts(rule: RuleLayout, nodes: Slab, gaps: Pointer<u32>, roots: Pointer<u32>, fates: Pointer<u8>),
        settle(rule: RuleLayout, nodes: Slab, roots: Pointer<u32>, fates: Pointer<u8>, may_drop: bool, fault: Pointer<u64>),
        measure(rule: RuleLayout, nodes: Slab, inertia: f64, is_for_sor: bool, words: Pointer<u64>, sums: SumsLayout),
        hash_segments(rule: RuleLayout, segments: usize, hashes: Pointer<u64>),
        claim_bricks(segments: usize, hashes: Pointer<u64>, slots: Pointer<u32>, index: Pointer<u32>, numbers: Pointer<u32>, owners: Pointer<u32>, count: Pointer<u32>),
        number_bricks(segments: usize, numbers: Pointer<u32>, index: Pointer<u32>),
        fill_bricks(rule: RuleLayout, owners: Pointer<u32>, count: usize, columns: i32, offset: f64, bricks: Pointer<T>),
        start(rule: RuleLayout, nodes: Slab, values: Pointer<f64>, held: Held, to: Pointer<T>, fault: Pointer<u64>),
        cell_field(rule: RuleLayout, cells: Slab, state: Pointer<T>, axis: i32, to: Pointer<T>),
        extremes(rule: RuleLayout, nodes: Slab, state: Pointer<T>, range: Pointer<u64>),
        integrate(rule: RuleLayout, nodes: Slab, state: Pointer<T>, wants_links: bool, sums: SumsLayout),
        add_flows(exchanges: Pointer<Exchange>, count: usize, timed: Pointer<f64>, values: Pointer<T>, offset: f64, sums: SumsLayout, ranges: Pointer<u64>),
    }
}

struct CudaAssembler<T: Real> {
    cuda: Cuda,
    passes: Passes<T>,
}

impl HasAssembler for Cuda {
    fn assembler<T: Real>(&self, dimensions: usize) -> Result<Box<dyn Assembler<Self, T>>> {
        let program = Program::new::<T>("heat/assembly.cu").define("DIMENSIONS", dimensions as i64);
        Ok(Box::new(CudaAssembler { cuda: self.clone(), passes: Passes::load(self, program)? }))
    }
}

/// With the block's own nodes.
fn layout(body: &Body<Cuda>) -> (RuleLayout, Slab) {
    let rule = RuleLayout {
        block: (&body.block).into(),
        metric: body.metric,
        materials: body.materials.pointer(),
        table: body.table.pointer(),
        varying: std::array::from_fn(|property| or_null(body.varying(property))),
        flags: body.flags.pointer(),
        interfaces: body.interfaces.pointer(),
        exchanges: body.exchanges.pointer(),
        cut_rows: body.cut_rows.pointer(),
        table_count: body.table.len(),
        interface_count: body.interfaces.len(),
        exchange_count: body.exchanges.len(),
        cut_count: body.cut_rows.len(),
    };
    (rule, Slab::new(&body.block.own_nodes(), &body.block.stored_region()))
}

fn own_cells(body: &Body<Cuda>) -> Slab {
    Slab::new(&body.block.own_cells(), &body.block.stored_region())
}

fn or_null<V: Value>(buffer: Option<&DeviceBuffer<V>>) -> Pointer<V> {
    buffer.map_or(Pointer::NULL, DeviceBuffer::pointer)
}

/// Of an array that a slab must lie in.
fn covering<V: Value>(buffer: &DeviceBuffer<V>, slab: &Slab) -> Pointer<V> {
    assert!(slab.cells() == 0 || slab.row_start(slab.rows() - 1) + slab.size[0] <= buffer.len());
    buffer.pointer()
}

/// Of an array that must have so many values.
fn holding<V: Value>(buffer: &DeviceBuffer<V>, count: usize) -> Pointer<V> {
    assert!(count <= buffer.len());
    buffer.pointer()
}

/// For `count` sums that `threads` add to.
fn copies_of(count: usize, threads: usize) -> usize {
    (COPIED_SUMS.min(threads / THREADS) / count.max(1)).clamp(1, THREADS)
}

/// From the two words that a kernel has widened.
fn extremes_of(keys: &[u64]) -> Extremes {
    if keys[1] == 0 { NO_VALUES } else { [!keys[0], keys[1]].map(from_ordered_key) }
}

impl<T: Real> CudaAssembler<T> {
    /// With a thread for each of `count` items.
    fn run<P: Parameters>(&self, kernel: &Kernel<P>, count: usize, arguments: P) -> Result<()> {
        // SAFETY: a body's arrays cover its stored block, whose halo holds all that the rule reads around an own
        // node, and its lists name only nodes of that block. Every other array is made here for its launch, or has
        // its length asserted. All work is on the main stream.
        unsafe { kernel.launch(self.cuda.stream(), Launch::over(count, THREADS), arguments) }
    }

    /// The values that `work` leaves in an array of zeros.
    fn filled<V: Value>(&self, count: usize, work: impl FnOnce(Pointer<V>) -> Result<()>) -> Result<Vec<V>> {
        let values = self.cuda.zeros(count)?;
        work(values.pointer())?;
        self.cuda.read(&values, 0..count).map(Cow::into_owned)
    }

    fn fault(&self, work: impl FnOnce(Pointer<u64>) -> Result<()>) -> Result<Option<usize>> {
        let not_least = self.filled(1, work)?[0];
        Ok((not_least != 0).then_some(!not_least as usize))
    }

    fn sums(
        &self,
        count: usize,
        threads: usize,
        work: impl FnOnce(SumsLayout) -> Result<()>,
    ) -> Result<Vec<ExactSum>> {
        let copies = copies_of(count, threads);
        let words =
            self.filled(copies * count * ExactSum::WORDS, |words| work(SumsLayout { words, count, copies }))?;
        let mut sums = vec![ExactSum::default(); count];
        for (n, words) in words.chunks(ExactSum::WORDS).enumerate() {
            sums[n % count] = ExactSum::of_words(words).plus(std::mem::take(&mut sums[n % count]));
        }
        Ok(sums)
    }
}

impl<T: Real> Assembler<Cuda, T> for CudaAssembler<T> {
    fn paint(
        &self,
        canvas: &mut DeviceBuffer<u16>,
        stroke: &Stroke<'_, Cuda>,
        palette: &mut Palette<Cuda>,
    ) -> Result<()> {
        let (slab, count) = (stroke.slab, palette.values.len());
        let (row_starts, spans) = (self.cuda.holding(stroke.row_starts)?, self.cuda.holding(stroke.spans)?);
        assert!(stroke.spans.iter().all(|span| (span.material as usize) < palette.materials_met.len()));
        let palette = PaletteLayout {
            values: palette.values.pointer(),
            materials: holding(&palette.materials, count),
            labels_met: holding(&palette.labels_met, count),
            materials_met: palette.materials_met.pointer(),
            count,
        };
        let marks = stroke.marks.map_or(Pointer::NULL, |marks| holding(marks, slab.cells()));
        let (canvas, row_starts) = (covering(canvas, &slab), holding(&row_starts, slab.rows() + 1));
        self.run(
            &self.passes.paint,
            slab.cells(),
            (slab, canvas, stroke.is_blank, marks, palette, row_starts, spans.pointer()),
        )
    }

    fn copy_where(
        &self,
        body: &Body<Cuda>,
        (slab, values): (Slab, &DeviceBuffer<f64>),
        wanted: &DeviceBuffer<u8>,
        above: f64,
        to: &mut DeviceBuffer<f64>,
    ) -> Result<Option<usize>> {
        let (values, wanted) = (holding(values, slab.cells()), holding(wanted, body.table.len()));
        let (rule, to) = (layout(body).0, covering(to, &slab));
        self.fault(|fault| {
            self.run(&self.passes.copy_where, slab.cells(), (rule, slab, values, wanted, above, to, fault))
        })
    }

    fn count_cells(&self, body: &Body<Cuda>) -> Result<(Vec<u64>, Vec<ExactSum>)> {
        let (rule, cells, count) = (layout(body).0, own_cells(body), body.table.len());
        let (copies, mut copied) = (copies_of(count, cells.cells()), Vec::new());
        let sums = self.sums(SOURCE + 1, cells.cells(), |sums| {
            let launch = |corners| {
                self.run(&self.passes.count_cells, cells.cells(), (rule, cells, corners, copies, sums))
            };
            self.filled(copies * count, launch).map(|corners| copied = corners)
        })?;
        Ok(((0..count).map(|entry| copied[entry..].iter().step_by(count).sum()).collect(), sums))
    }

    fn list_nodes(&self, body: &Body<Cuda>, nodes: Slab, wanted: &Wanted<'_, Cuda>) -> Result<Vec<Around>> {
        let (rule, materials) = (layout(body).0, holding(wanted.materials, body.table.len()));
        let list_into = |list| {
            let arguments = |count| (rule, nodes, materials, wanted.sides, wanted.all, list, count);
            self.filled(1, |count| self.run(&self.passes.list_nodes, nodes.cells(), arguments(count)))
        };
        self.filled(list_into(Pointer::NULL)?[0] as usize, |list| list_into(list).map(drop))
    }

    fn weigh_stairs(
        &self,
        body: &Body<Cuda>,
        (slab, canvas): (Slab, &DeviceBuffer<u16>),
        stairs: &[Stair],
    ) -> Result<Vec<f64>> {
        let (rule, canvas, count) = (layout(body).0, covering(canvas, &slab), stairs.len());
        let stairs = self.cuda.holding(stairs)?;
        self.filled(count, |weights| {
            self.run(&self.passes.weigh_stairs, count, (rule, slab, canvas, stairs.pointer(), count, weights))
        })
    }

    fn terms_at(&self, body: &Body<Cuda>, nodes: &[usize]) -> Result<Vec<Terms>> {
        let (rule, count, nodes) = (layout(body).0, nodes.len(), self.cuda.holding(nodes)?);
        self.filled(count, |terms| {
            self.run(&self.passes.terms_at, count, (rule, nodes.pointer(), count, terms))
        })
    }

    fn find_parts(&self, body: &Body<Cuda>) -> Result<Parts<Cuda>> {
        let ((rule, nodes), count) = (layout(body), body.block.stored());
        let (gaps, roots, fates) =
            (self.cuda.zeros(count)?, self.cuda.zeros(count)?, self.cuda.zeros(count)?);
        self.run(&self.passes.join_nodes, nodes.cells(), (rule, nodes, gaps.pointer()))?;
        self.run(
            &self.passes.name_parts,
            nodes.cells(),
            (rule, nodes, gaps.pointer(), roots.pointer(), fates.pointer()),
        )?;
        Ok(Parts { roots, fates })
    }

    fn settle(&self, body: &mut Body<Cuda>, parts: &Parts<Cuda>, may_drop: bool) -> Result<Option<usize>> {
        let (rule, nodes) = layout(body);
        let (roots, fates) = (covering(&parts.roots, &nodes), covering(&parts.fates, &nodes));
        self.fault(|fault| {
            self.run(&self.passes.settle, nodes.cells(), (rule, nodes, roots, fates, may_drop, fault))
        })
    }

    fn measure(&self, body: &Body<Cuda>, sor_inertia: Option<f64>) -> Result<Measures> {
        let ((rule, nodes), mut words) = (layout(body), Vec::new());
        let sums = self.sums(3, nodes.cells(), |sums| {
            let arguments =
                |words| (rule, nodes, sor_inertia.unwrap_or(0.0), sor_inertia.is_some(), words, sums);
            let launch = |words| self.run(&self.passes.measure, nodes.cells(), arguments(words));
            self.filled(3 * sums.copies, launch).map(|found| words = found)
        })?;
        let copies = |word: usize| words[word..].iter().step_by(3).copied();
        let least = copies(2).map(|not_least| !not_least).fold(f64::INFINITY.to_bits(), u64::min);
        Ok(Measures {
            nodes: copies(0).sum(),
            unknowns: copies(1).sum(),
            explicit_limit: f64::from_bits(least),
            sums,
        })
    }

    fn share_bricks(&self, body: &Body<Cuda>) -> Result<Sharing<Cuda>> {
        let (Self { cuda, passes }, (rule, nodes)) = (self, layout(body));
        let segments = nodes.rows() * segments_in_row(&body.block);
        let (hashes, slots) = (cuda.zeros(2 * segments)?, cuda.zeros(2 * segments)?);
        let (index, numbers, owners) = (cuda.zeros(segments)?, cuda.zeros(segments)?, cuda.zeros(segments)?);
        self.run(&passes.hash_segments, segments * LANES, (rule, segments, hashes.pointer()))?;
        let count = self.filled(1, |count| {
            let [slots, index, numbers, owners] =
                [&slots, &index, &numbers, &owners].map(DeviceBuffer::pointer);
            self.run(
                &passes.claim_bricks,
                segments,
                (segments, hashes.pointer(), slots, index, numbers, owners, count),
            )
        })?;
        self.run(&passes.number_bricks, segments, (segments, numbers.pointer(), index.pointer()))?;
        Ok(Sharing { index, owners, count: count[0] as usize })
    }

    fn fill_bricks(
        &self,
        body: &Body<Cuda>,
        owners: &DeviceBuffer<u32>,
        columns: usize,
        offset: f64,
        bricks: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        let count = owners.len().min(bricks.len() / (columns * LANES));
        let arguments = (layout(body).0, owners.pointer(), count, columns as i32, offset, bricks.pointer());
        self.run(&self.passes.fill_bricks, count * LANES, arguments)
    }

    fn start(
        &self,
        body: &Body<Cuda>,
        (nodes, values): (Slab, Option<&DeviceBuffer<f64>>),
        held: Held,
        to: &mut DeviceBuffer<T>,
    ) -> Result<Option<usize>> {
        let values = values.map_or(Pointer::NULL, |values| holding(values, nodes.cells()));
        let (rule, to) = (layout(body).0, covering(to, &nodes));
        self.fault(|fault| {
            self.run(&self.passes.start, nodes.cells(), (rule, nodes, values, held, to, fault))
        })
    }
}

impl<T: Real> Meter<Cuda, T> for CudaAssembler<T> {
    fn cell_field(
        &self,
        body: &Body<Cuda>,
        field: CellField,
        state: &DeviceBuffer<T>,
        to: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        let (cells, axis) =
            (own_cells(body), if let CellField::Flux(axis) = field { axis as i32 } else { 3 });
        let arguments =
            (layout(body).0, cells, holding(state, body.block.stored()), axis, covering(to, &cells));
        self.run(&self.passes.cell_field, cells.cells(), arguments)
    }

    fn integrate(
        &self,
        body: &Body<Cuda>,
        state: &DeviceBuffer<T>,
        wants_links: bool,
    ) -> Result<Vec<ExactSum>> {
        let ((rule, nodes), state) = (layout(body), holding(state, body.block.stored()));
        self.sums(5, nodes.cells(), |sums| {
            self.run(&self.passes.integrate, nodes.cells(), (rule, nodes, state, wants_links, sums))
        })
    }

    fn extremes(&self, body: &Body<Cuda>, state: &DeviceBuffer<T>) -> Result<Extremes> {
        let ((rule, nodes), state) = (layout(body), holding(state, body.block.stored()));
        let keys = self
            .filled(2, |range| self.run(&self.passes.extremes, nodes.cells(), (rule, nodes, state, range)))?;
        Ok(extremes_of(&keys))
    }

    fn flows(
        &self,
        exchanges: &DeviceBuffer<Exchange>,
        timed: Option<&DeviceBuffer<f64>>,
        (values, offset): (&DeviceBuffer<T>, f64),
        boundaries: usize,
    ) -> Result<(Vec<ExactSum>, Vec<Extremes>)> {
        let (count, mut keys) = (exchanges.len(), Vec::new());
        let timed = timed.map_or(Pointer::NULL, |timed| holding(timed, count));
        let sums = self.sums(boundaries, count, |sums| {
            let arguments =
                |ranges| (exchanges.pointer(), count, timed, values.pointer(), offset, sums, ranges);
            let launch = |ranges| self.run(&self.passes.add_flows, count, arguments(ranges));
            self.filled(2 * boundaries, launch).map(|found| keys = found)
        })?;
        Ok((sums, keys.chunks(2).map(extremes_of).collect()))
    }
}

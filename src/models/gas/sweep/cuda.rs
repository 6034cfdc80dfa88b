//! The sweep and the solvers' passes on a GPU. The host reads only a batch's count of changes, and GMRES's dot products.

#![allow(unsafe_code)]

mod march;

use std::ops::Range;

pub use self::march::march_bytes;
use self::march::{Batch, MarchKernels, Plan};
use super::diffusion::Shape;
use super::kernels::{Arrays, Kernels, RESTART, Sweep};
use super::physics::{Layout, Ray, Terms};
use super::timing::Phase;
use crate::params::Params;
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer, Program};
use halite_device::{Device, Real, kernels, mirror};

const THREADS: usize = 256;
const TILE: usize = 32;
const DOT_BLOCKS: usize = 128;
const MOST_VECTORS: usize = RESTART + 2;

type Vector = DeviceBuffer<f64>;
type Values = Pointer<f64>;

mirror! {
    struct Basis as Basis {
        vectors: [Values; MOST_VECTORS],
        factors: [f64; MOST_VECTORS],
    }
}

impl Basis {
    /// The vectors must have this length.
    fn of<'a>(length: usize, terms: impl Iterator<Item = (f64, &'a Vector)>) -> Self {
        let mut basis = Self { vectors: [Pointer::NULL; MOST_VECTORS], factors: [0.0; MOST_VECTORS] };
        for (n, (factor, vector)) in terms.enumerate() {
            assert_eq!(vector.len(), length);
            (basis.factors[n], basis.vectors[n]) = (factor, vector.pointer());
        }
        basis
    }
}

kernels! {
    /// The kernels of `solver.cu`.
    struct Passes<T> {
        find_inflow(layout: Layout, terms: Terms, batch: Batch, rays: Pointer<Ray>, from: Values, to: Pointer<T>),
        reflect(layout: Layout, terms: Terms, batch: Batch, rays: Pointer<Ray>, from: Values,
            outflow: Pointer<T>, result: Values, sums: Values),
        finish(layout: Layout, terms: Terms, batch: Batch, sums: Values, from: Values, moments: Values,
            result: Values),
        diffusion_source(layout: Layout, terms: Terms, shape: Shape, residual: Values, sums: Values,
            nodes: Values),
        transform(shape: Shape, eigenvectors: Values, to_modes: u32, from: Values, to: Values),
        solve_modes(shape: Shape, off_diagonals: Values, pivots: Values, values: Values),
        add_correction(layout: Layout, terms: Terms, shape: Shape, rays: Pointer<Ray>, nodes: Values,
            residual: Values),
        dots(vector: Values, basis: Basis, first: i64, end: i64, parts: Values),
        combine(vector: Values, own: f64, basis: Basis, count: u32, length: i64),
    }
}

pub struct CudaKernels<T: Real> {
    cuda: Cuda,
    plan: Plan,
    /// For each count of moments, from those among the unknowns up to two.
    marches: Vec<MarchKernels<T>>,
    passes: Passes<T>,
    sources: DeviceBuffer<T>,
    partial_sums: DeviceBuffer<T>,
    /// Bytes, as the march takes a value whose bits are all ones for one that is not yet written.
    edges: DeviceBuffer<u8>,
    inflow: DeviceBuffer<T>,
    outflow: DeviceBuffer<T>,
    dots: Vector,
    /// The batch's changes, and the march's tickets.
    counters: DeviceBuffer<u32>,
}

/// The rays, and the sums, moments and result, once all arrays are known to have the layout's lengths.
fn checked(layout: &Layout, arrays: &Arrays<Cuda>) -> (Pointer<Ray>, [Values; 3]) {
    let values = [&arrays.sums, &arrays.moments, &arrays.result];
    let tables = arrays.diffusion.iter().chain(&arrays.correction);
    let lengths = [layout.sums(), 2 * layout.nodes(), layout.unknowns()];
    assert_eq!(values.map(Vector::len), lengths);
    assert!(arrays.rays.len() == layout.rays && tables.map(Vector::len).eq(Shape::of(layout).lengths()));
    (arrays.rays.pointer(), values.map(Vector::pointer))
}

fn blocks_of(along_x: usize, along_y: usize) -> Launch {
    Launch { blocks: [along_x, along_y], threads: [THREADS, 1] }
}

impl<T: Real> CudaKernels<T> {
    /// What a sweep's kernels share, once the sweep and its unknowns are known to fit the layout.
    fn inputs(&self, sweep: &Sweep, from: &Vector) -> (Layout, Terms, Batch, Values) {
        assert!(sweep.moments <= 2 && from.len() == self.plan.layout.unknowns());
        let batch = Batch { changes: self.counters.pointer(), sweep: sweep.number as u32 };
        (self.plan.layout, sweep.terms, batch, from.pointer())
    }
}

impl<T: Real> Kernels<Cuda> for CudaKernels<T> {
    fn new(cuda: &Cuda, params: &Params, rays: usize) -> Result<(Self, Layout)> {
        let plan = Plan::new(Layout::of(params, rays), params.has_heat(), cuda.gpu().multiprocessors);
        let (layout, bytes) = (plan.layout, size_of::<T>());
        let marches = (layout.solved_moments..=2).map(|moments| plan.load(cuda, moments));
        let program = Program::new::<T>("gas/solver.cu").define("THREADS", THREADS as i64);
        let kernels = Self {
            cuda: cuda.clone(),
            plan,
            marches: marches.collect::<Result<_>>()?,
            passes: Passes::load(cuda, program.define("MOST_VECTORS", MOST_VECTORS as i64))?,
            sources: cuda.zeros(2 * plan.skewed)?,
            partial_sums: cuda.zeros(plan.partial_sum_values(bytes))?,
            edges: cuda.holding(&vec![u8::MAX; plan.edge_values(bytes) * bytes])?,
            inflow: cuda.zeros(layout.wall_nodes * layout.rays)?,
            outflow: cuda.zeros(layout.wall_nodes * layout.rays)?,
            dots: cuda.zeros(DOT_BLOCKS * MOST_VECTORS)?,
            counters: cuda.zeros(2)?,
        };
        Ok((kernels, layout))
    }

    fn march(&mut self, arrays: &mut Arrays<Cuda>, sweep: &Sweep, from: &Vector) -> Result<()> {
        let (layout, terms, batch, from) = self.inputs(sweep, from);
        let (rays, [sums, _, result]) = checked(&layout, arrays);
        let (plan, passes, stream) = (&self.plan, &self.passes, self.cuda.stream());
        let kernels = &self.marches[sweep.moments - layout.solved_moments];
        let (inflow, outflow) = (self.inflow.pointer(), self.outflow.pointer());
        let (sources, partial) = (self.sources.pointer(), self.partial_sums.pointer());
        let (tickets, edges) = (self.counters.at(1), self.edges.pointer().cast());
        let (groups, skewed_blocks) = (layout.rays / plan.group, plan.skewed.div_ceil(THREADS));
        let launches = groups.div_ceil(plan.groups_at_once(size_of::<T>(), sweep.moments));
        let at_once = groups.div_ceil(launches);

        arrays.sums.clear_first(layout.sums())?;
        let arguments = (layout, terms, batch, rays, from, inflow);
        // SAFETY: the arrays fit the layout, and the inflow has a value for each wall node and ray.
        unsafe { passes.find_inflow.launch(stream, Launch::over(self.inflow.len(), THREADS), arguments) }?;
        let arguments = (layout, terms, batch, from, sources);
        // SAFETY: the sources were sized by the plan that the kernel was compiled for.
        unsafe { kernels.sources.launch(stream, blocks_of(skewed_blocks, 1), arguments) }?;
        arrays.stopwatch.lap(Phase::Sources)?;
        for first in (0..groups).step_by(at_once) {
            let (count, first_ray) = (at_once.min(groups - first), (first * plan.group) as i64);
            let blocks = Launch { blocks: [count * plan.panels, 1], threads: [plan.threads, 1] };
            let arguments =
                (layout, batch, sources, rays, first_ray, inflow, outflow, tickets, edges, partial);
            // SAFETY: the groups lie among the rays, and the edges and partial sums have room for that many.
            unsafe { kernels.march.launch(stream, blocks, arguments) }?;
            arrays.stopwatch.lap(Phase::March)?;
            let arguments = (layout, batch, partial, count as u32, sums);
            // SAFETY: it reads what the march wrote, and the sums have two moments at each node.
            unsafe { kernels.gather.launch(stream, blocks_of(skewed_blocks, sweep.moments), arguments) }?;
            arrays.stopwatch.lap(Phase::Moments)?;
        }
        let arguments = (layout, terms, batch, rays, from, outflow, result, sums);
        // SAFETY: the outflow is as long as the inflow, and there is a block for each wall node.
        unsafe { passes.reflect.launch(stream, blocks_of(layout.wall_nodes, 1), arguments) }
    }

    fn finish(&mut self, arrays: &mut Arrays<Cuda>, sweep: &Sweep, from: &Vector) -> Result<()> {
        let (layout, terms, batch, from) = self.inputs(sweep, from);
        let (_, [sums, moments, result]) = checked(&layout, arrays);
        let blocks = blocks_of(layout.nodes().div_ceil(THREADS), sweep.moments);
        let arguments = (layout, terms, batch, sums, from, moments, result);
        // SAFETY: the arrays fit the layout, which has two moments.
        unsafe { self.passes.finish.launch(self.cuda.stream(), blocks, arguments) }
    }

    fn take_changes(&mut self) -> Result<usize> {
        let [changes] = self.counters.first()?;
        self.counters.clear_first(1).map(|()| changes as usize)
    }

    fn correct(&self, arrays: &mut Arrays<Cuda>, &terms: &Terms) -> Result<()> {
        let (layout, passes, stream) = (self.plan.layout, &self.passes, self.cuda.stream());
        let (shape, (rays, [sums, _, residual])) = (Shape::of(&layout), checked(&layout, arrays));
        let [vectors, off_diagonals, pivots] = arrays.diffusion.each_ref().map(Vector::pointer);
        let [nodes, modes] = arrays.correction.each_ref().map(Vector::pointer);
        let tiles = |columns: usize| blocks_of(shape.long_nodes.div_ceil(TILE), columns.div_ceil(TILE));
        let over_unknowns = Launch::over(layout.cells() + self.inflow.len(), THREADS);
        // SAFETY: the arrays fit the layout and its shape. `solve_modes` has a block for each mode, and the other
        // kernels check their threads' indices.
        unsafe {
            let arguments = (layout, terms, shape, residual, sums, nodes);
            passes.diffusion_source.launch(stream, Launch::over(layout.nodes(), THREADS), arguments)?;
            passes.transform.launch(stream, tiles(shape.modes), (shape, vectors, 1, nodes, modes))?;
            let arguments = (shape, off_diagonals, pivots, modes);
            passes.solve_modes.launch(stream, blocks_of(shape.modes, 1), arguments)?;
            passes.transform.launch(stream, tiles(shape.short_nodes), (shape, vectors, 0, modes, nodes))?;
            passes.add_correction.launch(stream, over_unknowns, (layout, terms, shape, rays, nodes, residual))
        }
    }

    fn dots(&self, vector: &Vector, basis: &[Vector], over: Range<usize>) -> Result<Vec<f64>> {
        assert!(over.start <= over.end && over.end <= vector.len());
        let (blocks, count) = (over.len().div_ceil(4 * THREADS).clamp(1, DOT_BLOCKS), basis.len() + 1);
        let all = Basis::of(vector.len(), basis.iter().chain([vector]).map(|other| (1.0, other)));
        let arguments = (vector.pointer(), all, over.start as i64, over.end as i64, self.dots.pointer());
        // SAFETY: the range lies in every vector, and `dots` has room for the most blocks and vectors.
        unsafe { self.passes.dots.launch(self.cuda.stream(), blocks_of(blocks, count), arguments) }?;
        let parts = self.cuda.read(&self.dots, 0..blocks * count)?;
        Ok(parts.chunks(blocks).map(|parts| parts.iter().sum()).collect())
    }

    fn combine(&self, to: &mut Vector, own: f64, terms: &[(f64, &Vector)]) -> Result<()> {
        let basis = Basis::of(to.len(), terms.iter().copied());
        let arguments = (to.pointer(), own, basis, terms.len() as u32, to.len() as i64);
        // SAFETY: all the vectors have that length.
        unsafe { self.passes.combine.launch(self.cuda.stream(), Launch::over(to.len(), THREADS), arguments) }
    }

    fn outflow(&self) -> Result<Vec<f64>> {
        let outflow = self.cuda.read(&self.outflow, 0..self.plan.layout.rays)?;
        Ok(outflow.iter().map(|value| value.to_f64()).collect())
    }

    fn traffic(&self, moments: usize) -> f64 {
        let arrays = self.plan.layout.rays / self.plan.group * (1 + 2 * moments);
        arrays as f64 * (self.plan.skewed * size_of::<T>()) as f64
    }
}

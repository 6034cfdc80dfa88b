//! The sweep and the solvers' passes on a GPU. The host reads only a batch's verdict, and GMRES's dot products.

mod march;

use std::ops::Range;

pub use self::march::march_bytes;
use self::march::{Kernels, Plan};
use super::backend::{Backend, Phase, RESTART, Sweep};
use super::diffusion::{Diffusion, Shape};
use super::params::Params;
use super::physics::{Layout, Ray, Terms};
use halite_base::Result;
use halite_device::cuda::{Address, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, launch};
use halite_device::{Device, Real, Stopwatch};

const THREADS: usize = 256;
const TILE: usize = 32;
const DOT_BLOCKS: usize = 128;
const MOST_VECTORS: usize = RESTART + 2;

#[repr(C)]
#[derive(Clone, Copy)]
struct Gate {
    changes: Address,
    turn: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Basis {
    vectors: [Address; MOST_VECTORS],
    shares: [f64; MOST_VECTORS],
}

impl Basis {
    fn of<'a>(vectors: impl IntoIterator<Item = &'a DeviceBuffer<f64>>, shares: &[f64]) -> Self {
        let mut basis = Self { vectors: [Address::NULL; MOST_VECTORS], shares: [0.0; MOST_VECTORS] };
        basis.vectors.iter_mut().zip(vectors).for_each(|(address, vector)| *address = vector.address());
        basis.shares[..shares.len()].copy_from_slice(shares);
        basis
    }
}

/// The kernels of `solver.cu`.
struct Passes {
    admit: Kernel,
    reflect: Kernel,
    finish: Kernel,
    diffusion_source: Kernel,
    transform: Kernel,
    solve_modes: Kernel,
    add_correction: Kernel,
    dots: Kernel,
    combine: Kernel,
}

impl Passes {
    fn load<T: Real>(cuda: &Cuda) -> Result<Self> {
        let program = Program::new::<T>("gas/solver.cu");
        let module = Module::load(
            cuda,
            &program.define("THREADS", THREADS as i64).define("MOST_VECTORS", MOST_VECTORS as i64),
        )?;
        Ok(Self {
            admit: module.kernel("admit")?,
            reflect: module.kernel("reflect")?,
            finish: module.kernel("finish")?,
            diffusion_source: module.kernel("diffusion_source")?,
            transform: module.kernel("transform")?,
            solve_modes: module.kernel("solve_modes")?,
            add_correction: module.kernel("add_correction")?,
            dots: module.kernel("dots")?,
            combine: module.kernel("combine")?,
        })
    }
}

pub struct Sweeps<T> {
    cuda: Cuda,
    layout: Layout,
    plan: Plan,
    /// From the count of moments that the unknowns need, up to two.
    marches: Vec<Kernels>,
    passes: Passes,
    shares: DeviceBuffer<f64>,
    rays: DeviceBuffer<Ray>,
    has_correction: bool,
    /// The eigenvectors, sides and pivots; and the correction at the nodes and in modes.
    diffusion: [DeviceBuffer<f64>; 5],
    sources: DeviceBuffer<T>,
    moments_so_far: DeviceBuffer<u8>,
    edges: DeviceBuffer<u8>,
    inflow: DeviceBuffer<T>,
    outflow: DeviceBuffer<T>,
    sums: DeviceBuffer<f64>,
    moments: DeviceBuffer<f64>,
    dots: DeviceBuffer<f64>,
    /// The batch's changes, and the march's tickets.
    counters: DeviceBuffer<u32>,
    stopwatch: Stopwatch<Phase>,
}

impl<T: Real> Sweeps<T> {
    fn gate(&self, sweep: &Sweep) -> Gate {
        Gate { changes: self.counters.address(), turn: sweep.turn as u32 }
    }

    fn march_quadrant(&mut self, sweep: &Sweep, unknowns: Address, quadrant: u32) -> Result<()> {
        let (gate, Self { layout, plan, .. }, stream) = (self.gate(sweep), &*self, &self.cuda.stream);
        let (kernels, over_skewed) =
            (&self.marches[sweep.moments - layout.carried], Launch::over(plan.skewed, THREADS));
        let (layout, plan, sources, moments_so_far) =
            (*layout, *plan, self.sources.address(), self.moments_so_far.address());
        launch!(kernels.sources, stream, over_skewed; layout, sweep.terms, gate, quadrant, self.shares.address(), unknowns, sources)?;
        self.stopwatch.lap(Phase::Sources)?;

        let groups = layout.rays / plan.group;
        let at_once =
            groups.div_ceil(groups.div_ceil(plan.groups_at_once(&layout, size_of::<T>(), sweep.moments)));
        for first in (0..groups).step_by(at_once) {
            let count = at_once.min(groups - first);
            let blocks = Launch { blocks: [count * plan.panels, 1], threads: [kernels.threads, 1] };
            launch!(kernels.march, stream, blocks; layout, gate, sources, self.rays.address(), first * plan.group,
                self.inflow.address(), self.outflow.address(), self.counters.at(1), self.edges.address(), moments_so_far)?;
            self.stopwatch.lap(Phase::March)?;
            let over_moments = Launch { blocks: [over_skewed.blocks[0], sweep.moments], ..over_skewed };
            launch!(kernels.gather, stream, over_moments; layout, gate, quadrant, moments_so_far, count as u32, self.sums.address())?;
            self.stopwatch.lap(Phase::Moments)?;
        }
        Ok(())
    }
}

impl<T: Real> Backend<T> for Sweeps<T> {
    type Device = Cuda;
    const BATCH_UPDATES: u64 = 1 << 38;

    fn new(cuda: &Cuda, params: &Params, rays: usize, shares: &[f64]) -> Result<Self> {
        let plan = Plan::new(&Layout::of(params, rays), params.has_heat(), cuda.gpu().multiprocessors);
        let layout = Layout::of(params, rays.next_multiple_of(plan.group));
        let Shape { short, long, modes, .. } = Shape::of(&layout);
        let [vectors, sides, pivots, nodes, transform] =
            [short * modes, modes, long * modes, long * short, long * modes].map(|length| cuda.zeros(length));
        Ok(Self {
            cuda: cuda.clone(),
            layout,
            plan,
            marches: (layout.carried..=2)
                .map(|moments| Kernels::load::<T>(cuda, params, &layout, &plan, moments))
                .collect::<Result<_>>()?,
            passes: Passes::load::<T>(cuda)?,
            shares: cuda.holding(shares)?,
            rays: cuda.zeros(layout.rays)?,
            has_correction: false,
            diffusion: [vectors?, sides?, pivots?, nodes?, transform?],
            sources: cuda.zeros(2 * plan.skewed)?,
            moments_so_far: cuda.zeros(plan.moment_bytes(&layout, size_of::<T>()))?,
            edges: cuda
                .holding(&vec![u8::MAX; plan.edge_values(&layout, size_of::<T>()) * size_of::<T>()])?,
            inflow: cuda.zeros(layout.places * layout.rays)?,
            outflow: cuda.zeros(layout.places * layout.rays)?,
            sums: cuda.zeros(layout.sums())?,
            moments: cuda.zeros(2 * layout.nodes())?,
            dots: cuda.zeros(DOT_BLOCKS * MOST_VECTORS)?,
            counters: cuda.zeros(2)?,
            stopwatch: Stopwatch::new(Some(cuda)),
        })
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn prepare(&mut self, rays: Vec<Ray>, diffusion: Option<Diffusion>) -> Result<()> {
        self.has_correction = diffusion.is_some();
        let tables =
            diffusion.iter().flat_map(|diffusion| [&diffusion.vectors, &diffusion.sides, &diffusion.pivots]);
        self.diffusion.iter().zip(tables).try_for_each(|(buffer, table)| buffer.upload(0, table))?;
        self.moments.clear_first(self.layout.nodes())?;
        self.counters.clear_first(1)?;
        self.rays.upload(0, &rays)
    }

    fn march(
        &mut self,
        sweep: &Sweep,
        unknowns: &DeviceBuffer<f64>,
        result: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        let (layout, gate, stream, unknowns, rays) = (
            self.layout,
            self.gate(sweep),
            &self.cuda.stream.clone(),
            unknowns.address(),
            self.rays.address(),
        );
        self.sums.clear_first(layout.sums())?;
        launch!(self.passes.admit, stream, Launch::over(layout.places * layout.rays, THREADS); layout, sweep.terms, gate, rays, unknowns, self.inflow.address())?;
        (0..layout.quadrants() as u32)
            .try_for_each(|quadrant| self.march_quadrant(sweep, unknowns, quadrant))?;
        launch!(self.passes.reflect, stream, Launch::over(layout.places * THREADS, THREADS);
            layout, sweep.terms, gate, rays, unknowns, self.outflow.address(), result.address(), self.sums.address())
    }

    fn sums(&mut self) -> &mut DeviceBuffer<f64> {
        &mut self.sums
    }

    fn finish(
        &mut self,
        sweep: &Sweep,
        unknowns: &DeviceBuffer<f64>,
        result: &mut DeviceBuffer<f64>,
    ) -> Result<()> {
        let blocks =
            Launch { blocks: [self.layout.nodes().div_ceil(THREADS), sweep.moments], threads: [THREADS, 1] };
        launch!(self.passes.finish, &self.cuda.stream, blocks;
            self.layout, sweep.terms, self.gate(sweep), self.sums.address(), unknowns.address(), self.moments.address(), result.address())
    }

    fn take_changes(&mut self) -> Result<usize> {
        let [changes] = self.counters.first()?;
        self.counters.clear_first(1).map(|()| changes as usize)
    }

    fn correct(&mut self, terms: &Terms, residual: &mut DeviceBuffer<f64>) -> Result<()> {
        if !self.has_correction {
            return Ok(());
        }
        let (layout, shape, passes, stream) =
            (self.layout, Shape::of(&self.layout), &self.passes, &self.cuda.stream);
        let ([vectors, sides, pivots, nodes, modes], residual) =
            (self.diffusion.each_ref().map(DeviceBuffer::address), residual.address());
        let tiles = |columns: usize| Launch {
            blocks: [shape.long.div_ceil(TILE), columns.div_ceil(TILE)],
            threads: [THREADS, 1],
        };
        launch!(passes.diffusion_source, stream, Launch::over(layout.nodes(), THREADS);
            layout, *terms, shape, self.shares.address(), residual, self.sums.address(), nodes)?;
        launch!(passes.transform, stream, tiles(shape.modes); shape, vectors, 1u32, nodes, modes)?;
        launch!(passes.solve_modes, stream, Launch::over(shape.modes * THREADS, THREADS); shape, sides, pivots, modes)?;
        launch!(passes.transform, stream, tiles(shape.short); shape, vectors, 0u32, modes, nodes)?;
        launch!(passes.add_correction, stream, Launch::over(layout.cells() + layout.places * layout.rays, THREADS);
            layout, *terms, shape, self.rays.address(), nodes, residual)
    }

    fn dots(
        &mut self,
        vector: &DeviceBuffer<f64>,
        basis: &[DeviceBuffer<f64>],
        over: Range<usize>,
    ) -> Result<Vec<f64>> {
        let blocks = [over.len().div_ceil(4 * THREADS).clamp(1, DOT_BLOCKS), basis.len() + 1];
        launch!(self.passes.dots, &self.cuda.stream, Launch { blocks, threads: [THREADS, 1] };
            vector.address(), Basis::of(basis.iter().chain([vector]), &[]), over.start, over.end, self.dots.address())?;
        Ok(self
            .cuda
            .read(&self.dots, 0..blocks[0] * blocks[1])?
            .chunks(blocks[0])
            .map(|parts| parts.iter().sum())
            .collect())
    }

    fn combine(
        &mut self,
        vector: &mut DeviceBuffer<f64>,
        own: f64,
        basis: &[DeviceBuffer<f64>],
        shares: &[f64],
    ) -> Result<()> {
        launch!(self.passes.combine, &self.cuda.stream, Launch::over(vector.len(), THREADS);
            vector.address(), own, Basis::of(basis, shares), basis.len() as u32, vector.len())
    }

    fn moments(&self) -> Result<Vec<f64>> {
        Ok(self.cuda.read(&self.moments, 0..self.moments.len())?.into_owned())
    }

    fn outflow(&self) -> Result<Vec<f64>> {
        let count = if self.layout.ny == 0 { self.layout.rays } else { 0 };
        Ok(self.cuda.read(&self.outflow, 0..count)?.iter().map(|value| value.to_f64()).collect())
    }

    fn traffic(&self, moments: usize) -> f64 {
        let arrays = self.layout.quadrants() * self.layout.rays / self.plan.group * (1 + 2 * moments);
        arrays as f64 * (self.plan.skewed * size_of::<T>()) as f64
    }

    fn stopwatch(&mut self) -> &mut Stopwatch<Phase> {
        &mut self.stopwatch
    }
}

//! Solving for one δ, a few sweeps at a time, on a team whose ranks share the rays. A sweep maps x to Tx + x₀.

use std::mem::swap;
use std::ops::Range;

use super::kernels::{Arrays, Kernels, RESTART, Sweep};
use super::physics::{Layout, Ray, Terms, widths};
use super::timing::{Phase, Timing};
use super::velocities::{self, Velocities};
use super::{diffusion, moments};
use crate::params::{Method, Params, Scheme};
use crate::results::Rates;
use crate::solver::{DeltaSolver, Outcome, not_finite};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cuda::Graph;
use halite_model::Backend;
use halite_numerics::gmres::Hessenberg;
use halite_output::summary::Results;

/// The most source iterations that are queued before their changes are read.
const BATCH: usize = 32;
/// The updates that take a rank a fraction of a second.
const CPU_UPDATES: u128 = 1 << 31;
const GPU_UPDATES: u128 = 1 << 38;
/// However small the grid, a sweep takes some microseconds.
const MAX_SWEEPS_AT_ONCE: u128 = 4096;

/// Shakhov's vectors are twice as long, so on a large grid its cycles are shorter, to stay within 100 values a node.
pub fn cycle_length(layout: &Layout) -> usize {
    if layout.solved_moments == 2 && layout.cells() > 1 << 18 { 28 } else { RESTART }
}

/// A dense gas's heat flow is δ² times smaller than its flow, so above this δ the automatic scheme converges further.
const DENSE_DELTA: f64 = 3000.0;
const DENSE_TOLERANCE: f64 = 1e-11;

enum Stage {
    /// Source iteration, or the start of a cycle of GMRES.
    Fresh,
    Cycle,
    /// Whether it has converged.
    Done(bool),
}

/// Methods are collective in the team.
pub struct TeamSolver<B: Backend> {
    /// First, so that it is dropped before the memory that it names.
    graph: Option<Graph>,
    params: Params,
    backend: B,
    /// The numbers of this rank's rays.
    share: Range<usize>,
    /// Of the whole team, for this δ.
    updates_in_sweep: u128,
    updates: u128,
    kernels: Box<dyn Kernels<B>>,
    arrays: Arrays<B>,
    layout: Layout,
    team: Comm,
    timing: Timing,
    iterations: u64,
    delta: f64,
    has_correction: bool,
    stage: Stage,
    first_residual: Option<f64>,
    hessenberg: Hessenberg,
    unknowns: B::Buffer<f64>,
    /// It grows as far as a cycle needs.
    basis: Vec<B::Buffer<f64>>,
}

impl<B: Backend> TeamSolver<B> {
    pub fn new<K: Kernels<B>>(params: &Params, team: Comm, backend: &B) -> Result<Self> {
        let share = velocities::share(params, &team);
        let (kernels, layout) = K::new(backend, params, share.len())?;
        Ok(Self {
            graph: None,
            params: params.clone(),
            backend: backend.clone(),
            share,
            updates_in_sweep: 0,
            updates: 0,
            kernels: Box::new(kernels),
            arrays: Arrays::new(backend, &layout)?,
            layout,
            team,
            timing: Timing::default(),
            iterations: 0,
            delta: 0.0,
            has_correction: false,
            stage: Stage::Done(false),
            first_residual: None,
            hessenberg: Hessenberg::new(0.0),
            unknowns: backend.zeros(layout.unknowns())?,
            basis: Vec::new(),
        })
    }

    /// Between plates, from the momentum that the molecules bring to a wall.
    fn shear_stress(&self) -> Result<f64> {
        if self.params.is_duct() {
            return Ok(0.0);
        }
        let rays = self.backend.read(&self.arrays.rays, 0..self.layout.rays)?;
        let leaving = rays.iter().zip(self.kernels.outflow()?).filter(|(ray, _)| ray.scale > 0.0);
        let mut momentum: [f64; 1] =
            [leaving.map(|(ray, value)| ray.fluxes[0] * ray.norm * (0.5 - value / ray.scale)).sum()];
        self.team.sum_each(&mut momentum);
        Ok(2.0 * self.params.accommodation * widths(&self.params)[0] * momentum[0])
    }

    /// From the unknowns, or from a vector of the basis, to the result.
    fn sweep(&mut self, from: Option<usize>, sweep: Sweep) -> Result<()> {
        let from = from.map_or(&self.unknowns, |n| &self.basis[n]);
        self.kernels.march(&mut self.arrays, &sweep, from)?;
        if self.team.size() > 1 {
            let mut sums = self.backend.read(&self.arrays.sums, 0..self.layout.sums())?.into_owned();
            self.team.sum_each(&mut sums);
            self.backend.write(&mut self.arrays.sums, 0, &sums)?;
        }
        self.kernels.finish(&mut self.arrays, &sweep, from)?;
        self.arrays.stopwatch.lap(Phase::Moments)
    }

    /// Counts `count` sweeps, each like the one that was timed.
    fn count_sweeps(&mut self, count: u64, moments: usize) -> Result<()> {
        self.iterations += count;
        self.updates += u128::from(count) * self.updates_in_sweep;
        self.arrays.stopwatch.stop();
        self.timing.add(&self.arrays.stopwatch.laps()?, count, moments, self.kernels.traffic(moments));
        Ok(())
    }

    /// A batch of source iterations.
    fn iterate(&mut self, limit: u64) -> Result<Stage> {
        let most = self.params.scheme.max_iterations;
        let count = (limit.min(most) - self.iterations).min(BATCH as u64) as usize;
        self.arrays.stopwatch.start()?;
        self.source_sweeps(0..1)?;
        // The first is timed, and a team adds its moments on the host.
        match self.backend.as_cuda().filter(|_| count == BATCH && self.team.size() == 1).cloned() {
            Some(cuda) => {
                let mut graph = self.graph.take();
                Graph::replay(&mut graph, cuda.stream(), || self.source_sweeps(1..count))?;
                self.graph = graph;
            }
            None => self.source_sweeps(1..count)?,
        }
        let changes = self.team.min(self.kernels.take_changes()? as u64) as usize;
        let taken = count.min(changes + 1);
        self.count_sweeps(taken as u64, self.layout.solved_moments)?;
        if changes == count && self.iterations < most {
            return Ok(Stage::Fresh);
        }
        // BGK needs q only at the end, so the last sweep is taken again to find it. The sweeps that did
        // nothing swapped the vectors too.
        if self.layout.solved_moments == 1 {
            if (count - taken).is_multiple_of(2) {
                swap(&mut self.unknowns, &mut self.arrays.result);
            }
            // It has been counted once.
            self.iterations -= 1;
            return self.end(changes < count);
        }
        Ok(Stage::Done(changes < count))
    }

    fn source_sweeps(&mut self, numbers: Range<usize>) -> Result<()> {
        let (terms, moments) = (Terms::of(&self.params, self.delta), self.layout.solved_moments);
        for number in numbers {
            self.sweep(None, Sweep { terms, moments, number })?;
            self.arrays.stopwatch.stop();
            swap(&mut self.unknowns, &mut self.arrays.result);
        }
        Ok(())
    }

    /// The last sweep gives both moments.
    fn end(&mut self, converged: bool) -> Result<Stage> {
        self.arrays.stopwatch.start()?;
        self.sweep(None, Sweep { terms: Terms::of(&self.params, self.delta), moments: 2, number: 0 })?;
        self.count_sweeps(1, 2).map(|()| Stage::Done(converged))
    }

    /// The limit counts the last sweep, which gives the fields.
    fn is_out_of_sweeps(&self) -> bool {
        self.iterations + 1 >= self.params.scheme.max_iterations
    }

    /// Finds the corrected change that a sweep makes, less its parts along the first `count` vectors of the basis,
    /// and appends it to them. Gives those parts and its length.
    fn next_direction(&mut self, count: usize) -> Result<(Vec<f64>, f64)> {
        let terms = Terms { minus_old: 1.0, ..Terms::of(&self.params, self.delta) };
        // Without the drive a sweep is linear.
        let terms =
            if count == 0 { terms } else { Terms { half_pressure: 0.0, theta: 0.0, wall: 0.0, ..terms } };
        self.arrays.stopwatch.start()?;
        self.sweep(count.checked_sub(1), Sweep { terms, moments: self.layout.solved_moments, number: 0 })?;
        let Self { kernels, arrays, basis, layout, .. } = self;
        if self.has_correction {
            kernels.correct(arrays, &terms)?;
        }
        arrays.stopwatch.lap(Phase::Correction)?;

        // Every rank has the cells, and its own rays' inflow.
        let over = if self.team.is_root() { 0 } else { layout.first_inflow() }..layout.unknowns();
        let (mut parts, mut length) = (vec![0.0; count], 0.0);
        // Gram and Schmidt's sums all at once, and again for what rounding has left.
        for _ in 0..if count == 0 { 1 } else { 2 } {
            let mut dots = kernels.dots(&arrays.result, &basis[..count], over.clone())?;
            self.team.sum_each(&mut dots);
            if !dots[count].is_finite() {
                return Err(not_finite(self.delta));
            }
            length = (dots[count] - dots[..count].iter().map(|dot| dot * dot).sum::<f64>()).max(0.0).sqrt();
            parts.iter_mut().zip(&dots).for_each(|(part, dot)| *part += dot);
            kernels.combine(&mut arrays.result, 1.0, &subtracting(&dots[..count], basis))?;
        }
        if basis.len() == count {
            basis.push(self.backend.zeros(layout.unknowns())?);
        }
        kernels.combine(&mut arrays.result, if length > 0.0 { 1.0 / length } else { 0.0 }, &[])?;
        swap(&mut basis[count], &mut arrays.result);
        arrays.stopwatch.lap(Phase::Krylov)?;
        self.count_sweeps(1, self.layout.solved_moments).map(|()| (parts, length))
    }

    /// Beside the first residual of all.
    fn is_small(&mut self, residual: f64) -> bool {
        let Scheme { tolerance, is_automatic, .. } = self.params.scheme;
        let tolerance =
            if is_automatic && self.delta > DENSE_DELTA { tolerance.min(DENSE_TOLERANCE) } else { tolerance };
        residual <= tolerance * *self.first_residual.get_or_insert(residual)
    }

    fn start_cycle(&mut self) -> Result<Stage> {
        if self.is_out_of_sweeps() {
            return self.end(false);
        }
        let (_, residual) = self.next_direction(0)?;
        self.hessenberg = Hessenberg::new(residual);
        if self.is_small(residual) { self.end(true) } else { Ok(Stage::Cycle) }
    }

    fn extend_cycle(&mut self) -> Result<Stage> {
        let mut converged = false;
        if !self.is_out_of_sweeps() {
            let (parts, rest) = self.next_direction(self.hessenberg.len() + 1)?;
            let residual = self.hessenberg.push(parts, rest);
            converged = self.is_small(residual);
            if !converged && self.hessenberg.len() < cycle_length(&self.layout) {
                return Ok(Stage::Cycle);
            }
        }
        // The cycle's operator is T − I, the negative of the one to invert.
        self.kernels.combine(
            &mut self.unknowns,
            1.0,
            &subtracting(&self.hessenberg.solution(), &self.basis),
        )?;
        if converged { self.end(true) } else { Ok(Stage::Fresh) }
    }
}

impl<B: Backend> DeltaSolver for TeamSolver<B> {
    fn begin(&mut self, delta: f64) -> Result<()> {
        let velocities = Velocities::of(&self.params, delta);
        let numbers = self.share.start..self.share.end.min(velocities.rays());
        let mut rays: Vec<Ray> =
            numbers.map(|number| velocities.ray(&self.params, &self.layout, delta, number)).collect();
        rays.resize(self.layout.rays, Ray::default());
        self.updates_in_sweep = self.layout.cells() as u128 * velocities.rays() as u128;
        self.kernels.set_rays(&rays);
        self.backend.write(&mut self.arrays.rays, 0, &rays)?;
        let tables = diffusion::tables(&self.params, &self.layout, delta);
        self.has_correction = tables.is_some();
        for (buffer, table) in self.arrays.diffusion.iter_mut().zip(tables.iter().flatten()) {
            self.backend.write(buffer, 0, table)?;
        }
        (self.delta, self.stage, self.iterations, self.first_residual) = (delta, Stage::Fresh, 0, None);
        self.kernels.take_changes()?;
        self.kernels.combine(&mut self.arrays.moments, 0.0, &[])?;
        self.kernels.combine(&mut self.unknowns, 0.0, &[])
    }

    fn work(&mut self) -> Result<Option<bool>> {
        let updates = if self.backend.as_cuda().is_some() { GPU_UPDATES } else { CPU_UPDATES };
        let sweeps = updates * self.team.size() as u128 / self.updates_in_sweep;
        let limit = self.iterations.saturating_add(sweeps.clamp(1, MAX_SWEEPS_AT_ONCE) as u64);
        loop {
            self.stage = match self.stage {
                Stage::Done(converged) => return Ok(Some(converged)),
                _ if self.iterations >= limit => return Ok(None),
                Stage::Fresh if self.params.scheme.method == Method::Source => self.iterate(limit)?,
                Stage::Fresh => self.start_cycle()?,
                Stage::Cycle => self.extend_cycle()?,
            };
        }
    }

    fn outcome(&mut self) -> Result<Option<Outcome>> {
        let shear_stress = self.shear_stress()?;
        if !self.team.is_root() {
            return Ok(None);
        }
        let moments = self.backend.read(&self.arrays.moments, 0..2 * self.layout.nodes())?.into_owned();
        let [flow_rate, heat_flow_rate] = moments::rates(&self.layout, &moments);
        Ok(Some(Outcome {
            rates: Rates { flow_rate, heat_flow_rate, shear_stress },
            iterations: self.iterations,
            fields: moments::fields(&self.layout, moments, self.params.scheme.refinement),
        }))
    }

    fn take_updates(&mut self) -> u128 {
        std::mem::take(&mut self.updates)
    }

    fn performance(&self) -> Results {
        let flops = if self.params.is_duct() { 6.0 } else { 2.0 } + 2.0 * f64::from(self.params.has_heat());
        self.timing.figures(self.layout.cells() as f64 * self.share.len() as f64, flops)
    }
}

/// The terms of a combination that takes away so much of each vector.
fn subtracting<'a, V>(factors: &[f64], vectors: &'a [V]) -> Vec<(f64, &'a V)> {
    factors.iter().map(|factor| -factor).zip(vectors).collect()
}

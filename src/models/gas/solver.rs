//! Solving for one δ, a few sweeps at a time, on a team whose ranks share the rays. A sweep maps x to Tx + x₀.

use std::mem::swap;
use std::ops::Range;
use std::sync::Arc;

use super::backend::{BATCH, Backend, Phase, Sweep, Vector, cycle_length};
use super::diffusion::Diffusion;
use super::params::{Method, Params};
use super::physics::{Ray, Terms};
use super::timing::Timing;
use super::velocities::Velocities;
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cuda::Graph;
use halite_device::{Device, Real};
use halite_grid::Precision;
use halite_numerics::gmres::Hessenberg;

pub fn not_finite(delta: f64, precision: Precision) -> Error {
    Error::failed(format!(
        "the flow at δ = {delta} is not finite in {}; use f64, or less extreme values",
        precision.name()
    ))
}

enum Stage {
    /// Source iteration, or the start of a cycle of GMRES.
    Fresh,
    Cycle(Hessenberg),
    Done {
        converged: bool,
    },
}

/// Methods are collective in the team.
pub struct Solver<T: Real, B: Backend<T>> {
    /// First, so that it is dropped before the memory that it names.
    graph: Option<Graph>,
    params: Arc<Params>,
    device: B::Device,
    pub team: Comm,
    pub backend: B,
    pub rays: Vec<Ray>,
    pub timing: Timing,
    pub iterations: u64,
    delta: f64,
    stage: Stage,
    first_residual: Option<f64>,
    unknowns: Vector<B::Device>,
    /// What the latest sweep gave.
    latest: Vector<B::Device>,
    /// It grows as far as a cycle needs.
    basis: Vec<Vector<B::Device>>,
}

impl<T: Real, B: Backend<T>> Solver<T, B> {
    pub fn new(params: &Arc<Params>, device: &B::Device, team: Comm, backend: B) -> Result<Self> {
        let length = backend.layout().unknowns();
        Ok(Self {
            params: params.clone(),
            device: device.clone(),
            team,
            backend,
            rays: Vec::new(),
            timing: Timing::default(),
            iterations: 0,
            delta: 0.0,
            stage: Stage::Done { converged: false },
            graph: None,
            first_residual: None,
            unknowns: device.zeros(length)?,
            latest: device.zeros(length)?,
            basis: Vec::new(),
        })
    }

    pub fn begin(&mut self, velocities: &Velocities, delta: f64) -> Result<()> {
        let (params, layout) = (&self.params, *self.backend.layout());
        self.rays = velocities
            .share(self.team.rank(), self.team.size())
            .map(|number| velocities.ray(params, &layout, delta, number))
            .collect();
        self.rays.resize(layout.rays, Ray::default());
        let diffusion =
            (params.method == Method::Accelerated).then(|| Diffusion::new(params, &layout, delta)).flatten();
        (self.delta, self.stage, self.iterations, self.first_residual) = (delta, Stage::Fresh, 0, None);
        self.backend.prepare(self.rays.clone(), diffusion)?;
        self.backend.combine(&mut self.unknowns, 0.0, &[], &[])
    }

    /// Whether it has converged, once it has ended.
    pub fn verdict(&self) -> Option<bool> {
        if let Stage::Done { converged } = self.stage { Some(converged) } else { None }
    }

    /// Takes about this many sweeps, or fewer if it ends. The backend then has the moments.
    pub fn work(&mut self, sweeps: u64) -> Result<()> {
        let limit = self.iterations.saturating_add(sweeps);
        while self.iterations < limit {
            self.stage = match std::mem::replace(&mut self.stage, Stage::Fresh) {
                Stage::Fresh if self.params.method == Method::Source => self.iterate(limit)?,
                Stage::Fresh => self.start_cycle()?,
                Stage::Cycle(hessenberg) => self.extend_cycle(hessenberg)?,
                done => {
                    self.stage = done;
                    break;
                }
            };
        }
        Ok(())
    }

    /// From the unknowns, or from a vector of the basis, to `latest`.
    fn sweep(&mut self, from: Option<usize>, gives_change: bool, moments: usize, turn: usize) -> Result<()> {
        let sweep =
            Sweep { terms: Terms::of(&self.params, self.delta, from.is_none(), gives_change), moments, turn };
        let (from, backend) = (from.map_or(&self.unknowns, |n| &self.basis[n]), &mut self.backend);
        backend.march(&sweep, from, &mut self.latest)?;
        if self.team.size() > 1 {
            let length = backend.layout().sums();
            let mut sums = self.device.read(backend.sums(), 0..length)?.into_owned();
            self.team.sum_each(&mut sums);
            self.device.write(backend.sums(), 0, &sums)?;
        }
        backend.finish(&sweep, from, &mut self.latest)?;
        backend.stopwatch().lap(Phase::Moments)
    }

    /// Counts the sweep that was timed for `count` alike.
    fn note_time(&mut self, count: u64, moments: usize) -> Result<()> {
        self.backend.stopwatch().stop();
        self.timing.add(&self.backend.stopwatch().laps()?, count, moments, self.backend.traffic(moments));
        Ok(())
    }

    /// A batch of source iterations.
    fn iterate(&mut self, limit: u64) -> Result<Stage> {
        let (carried, most) = (self.backend.layout().carried, self.params.max_iterations);
        let count = (limit.min(most) - self.iterations).min(BATCH as u64) as usize;
        self.backend.stopwatch().start()?;
        self.source_sweeps(0..1)?;
        // The first is timed, and a team adds its moments on the host.
        match self.device.as_cuda().filter(|_| count == BATCH && self.team.size() == 1).cloned() {
            Some(cuda) => {
                let mut graph = self.graph.take();
                Graph::replay(&mut graph, &cuda.stream, || self.source_sweeps(1..count))?;
                self.graph = graph;
            }
            None => self.source_sweeps(1..count)?,
        }
        let changes = self.team.min(self.backend.take_changes()? as u64) as usize;
        let taken = count.min(changes + 1);
        self.iterations += taken as u64;
        self.note_time(taken as u64, carried)?;
        if changes == count && self.iterations < most {
            return Ok(Stage::Fresh);
        }
        // BGK needs q only at the end, so the last sweep is taken again to find it. The sweeps that did
        // nothing swapped the vectors too.
        if carried == 1 {
            if (count - taken).is_multiple_of(2) {
                swap(&mut self.unknowns, &mut self.latest);
            }
            self.last_sweep()?;
        }
        Ok(Stage::Done { converged: changes < count })
    }

    fn source_sweeps(&mut self, turns: Range<usize>) -> Result<()> {
        for turn in turns {
            self.sweep(None, false, self.backend.layout().carried, turn)?;
            self.backend.stopwatch().stop();
            swap(&mut self.unknowns, &mut self.latest);
        }
        Ok(())
    }

    fn last_sweep(&mut self) -> Result<()> {
        self.backend.stopwatch().start()?;
        self.sweep(None, false, 2, 0)?;
        self.note_time(1, 2)
    }

    fn end(&mut self, converged: bool) -> Result<Stage> {
        self.iterations += 1;
        self.last_sweep().map(|()| Stage::Done { converged })
    }

    /// The limit counts the last sweep, which gives the fields.
    fn is_out_of_sweeps(&self) -> bool {
        self.iterations + 1 >= self.params.max_iterations
    }

    /// Puts the corrected change that a sweep makes in `latest`, less its parts along the first `count` vectors of
    /// the basis, and appends it to them. Gives those parts and its length.
    fn next_direction(&mut self, count: usize) -> Result<(Vec<f64>, f64)> {
        let layout = *self.backend.layout();
        self.backend.stopwatch().start()?;
        self.sweep(count.checked_sub(1), true, layout.carried, 0)?;
        self.iterations += 1;
        self.backend.correct(&Terms::of(&self.params, self.delta, false, true), &mut self.latest)?;
        self.backend.stopwatch().lap(Phase::Correction)?;

        // Every rank has the cells, and its own rays' inflow.
        let over = if self.team.is_root() { 0 } else { layout.first_inflow() }..layout.unknowns();
        let (mut parts, mut length) = (vec![0.0; count], 0.0);
        // Gram and Schmidt's sums all at once, and again for what rounding has left.
        for _ in 0..if count == 0 { 1 } else { 2 } {
            let mut dots = self.backend.dots(&self.latest, &self.basis[..count], over.clone())?;
            self.team.sum_each(&mut dots);
            if !dots[count].is_finite() {
                return Err(not_finite(self.delta, T::PRECISION));
            }
            let shares: Vec<f64> = dots[..count].iter().map(|dot| -dot).collect();
            length = (dots[count] - shares.iter().map(|share| share * share).sum::<f64>()).max(0.0).sqrt();
            parts.iter_mut().zip(&dots).for_each(|(part, dot)| *part += dot);
            self.backend.combine(&mut self.latest, 1.0, &self.basis[..count], &shares)?;
        }
        if self.basis.len() == count {
            self.basis.push(self.device.zeros(layout.unknowns())?);
        }
        self.backend.combine(&mut self.latest, if length > 0.0 { 1.0 / length } else { 0.0 }, &[], &[])?;
        swap(&mut self.basis[count], &mut self.latest);
        self.backend.stopwatch().lap(Phase::Krylov)?;
        self.note_time(1, layout.carried).map(|()| (parts, length))
    }

    fn is_small(&self, residual: f64) -> bool {
        residual <= self.params.tolerance * self.first_residual.unwrap_or_default()
    }

    fn start_cycle(&mut self) -> Result<Stage> {
        if self.is_out_of_sweeps() {
            return self.end(false);
        }
        let (_, residual) = self.next_direction(0)?;
        self.first_residual.get_or_insert(residual);
        if self.is_small(residual) { self.end(true) } else { Ok(Stage::Cycle(Hessenberg::new(residual))) }
    }

    fn extend_cycle(&mut self, mut hessenberg: Hessenberg) -> Result<Stage> {
        let mut converged = false;
        if !self.is_out_of_sweeps() {
            let (parts, rest) = self.next_direction(hessenberg.len() + 1)?;
            converged = self.is_small(hessenberg.push(parts, rest));
            if !converged && hessenberg.len() < cycle_length(self.backend.layout()) {
                return Ok(Stage::Cycle(hessenberg));
            }
        }
        // The cycle's operator is T − I, the negative of the one to invert.
        let shares: Vec<f64> = hessenberg.solution().into_iter().map(|share| -share).collect();
        self.backend.combine(&mut self.unknowns, 1.0, &self.basis[..shares.len()], &shares)?;
        if converged { self.end(true) } else { Ok(Stage::Fresh) }
    }
}

//! The loads and the fixed temperatures that depend on t, as each stage of a step takes them; and the
//! conductivities that depend on T.
//!
//! For each stage the host fills a small table, with a row for each field. A field that is a product has
//! only its factor in t there. Any other has times and weights, at which the backend evaluates its formula.

mod cpu;
mod cuda;

use std::rc::Rc;
use std::sync::Arc;

use super::assembly::Assembly;
use super::body::{Body, Regions};
use super::boundary_nodes::Term;
use super::case_fields::{FieldId, Rule, point_of, point_text};
use super::kernels::{STATE, Vector};
use super::params::{Method, Params};
use super::timing::{Breaks, Sample, Timing, When};
use super::workspace::Workspace;
use halite_base::{Error, Result};
use halite_case::Point;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::Block;
use halite_model::Backend;

/// The intervals over which an implicit step integrates its loads. An explicit one is short enough for one.
const PARTS: usize = 32;
/// The terms that are worth a thread's while.
const GRAIN: usize = 1 << 12;

/// When each kind of field is taken.
#[derive(Clone, Copy, Debug)]
pub struct Stage {
    /// Sources and fluxes.
    pub heat: When,
    pub ambient: When,
    pub fixed: When,
}

impl Stage {
    pub fn new(loads: When, fixed: When) -> Self {
        Self { heat: loads, ambient: loads, fixed }
    }
}

halite_device::mirror! {
    /// A field's value is the factor, times the sum over its samples if it has any.
    #[derive(Default, bytemuck::Pod, bytemuck::Zeroable)]
    pub struct Row as Row {
        factor: f64,
        field: FieldId,
        first: usize,
        count: usize,
    }
}

#[derive(Default)]
pub struct Table {
    /// By field, and then by material for what a cell of it gives each of its nodes.
    rows: Vec<Row>,
    samples: Vec<Sample>,
}

impl Table {
    fn samples_of(&self, row: &Row) -> &[Sample] {
        &self.samples[row.first..][..row.count]
    }

    /// Without a product's part in space.
    fn value(&self, params: &Params, term: &Term) -> f64 {
        let row = &self.rows[term.field];
        let timing = (row.count > 0).then(|| params.design.fields.timed(term.field)).flatten();
        term.factor * (row.factor * timing.map_or(1.0, |it| it.sum_at(term.point, self.samples_of(row))))
    }
}

/// The passes of `kernels/heat/forcing.cu`. Each reads the table that was last given.
pub trait ForcingKernels<B: Backend, T: Real> {
    fn set_table(&mut self, table: &Rc<Table>) -> Result<()>;
    /// Sets each cell whose material has samples to their sum.
    fn sample_cells(&self, body: &Body<B>, cells: &mut B::Buffer<T>) -> Result<()>;
    /// Sets each node to the sum over its cells of their values, each times its material's factor; to 0 if it has a cut row.
    /// Without values, each cell has 1.
    fn spread(&self, body: &Body<B>, cells: Option<&B::Buffer<T>>, to: &mut B::Buffer<T>) -> Result<()>;
    /// Sets each node that has terms to their sum plus `start`, or else plus its old value.
    fn add_terms(&self, terms: &B::Buffer<Term>, to: &mut B::Buffer<T>, start: Option<f64>) -> Result<()>;
    /// Sets each piece that has terms to their sum.
    fn sum_by_piece(&self, terms: &B::Buffer<Term>, to: &mut B::Buffer<f64>) -> Result<()>;
    /// Sets the conductivities along an axis that depend on T, from the mean of each cell's temperatures that are not
    /// NaN. Gives the first cell whose conductivity is unusable, and leaves its temperature there.
    fn conduct(&self, body: &mut Body<B>, axis: usize, temperatures: &B::Buffer<T>) -> Result<Option<usize>>;
}

pub trait HasForcing: Backend {
    fn forcing<T: Real>(&self, params: &Rc<Params>, block: Block)
    -> Result<Box<dyn ForcingKernels<Self, T>>>;
}

/// A list of terms, in which a product's factor holds its part in space.
struct Terms<B: Backend> {
    on_host: Vec<Term>,
    on_backend: B::Buffer<Term>,
}

pub struct Forcing<B: Backend, T: Real> {
    params: Rc<Params>,
    pool: Arc<Pool>,
    /// `None` if nothing depends on t or T.
    kernels: Option<Box<dyn ForcingKernels<B, T>>>,
    /// By field, in the present step.
    breaks: Vec<Breaks>,
    table: Rc<Table>,
    /// By material, what a source makes of each of a cell's nodes' loads.
    shares: Vec<f64>,
    /// Of the sources in t, the parts that vary in space, if there are any.
    cells: Option<B::Buffer<T>>,
    /// By piece of surface, what its loads in t let in, if there are any.
    pub inflows: Option<B::Buffer<f64>>,
    cut_sources: Terms<B>,
    loads: Terms<B>,
    temperatures: Terms<B>,
}

impl<B: Backend> Terms<B> {
    fn new<T: Real>(work: &Workspace<B, T>, pool: &Pool, terms: &[Term]) -> Result<Self> {
        let fields = &work.params.design.fields;
        let on_host = pool.map(terms.len(), GRAIN, |n| match (terms[n], fields.timed(terms[n].field)) {
            (term, Some(product @ Timing::Product(..))) => {
                Term { factor: term.factor * product.sum_at(term.point, &[[0.0, 1.0]]), ..term }
            }
            (term, _) => term,
        });
        Ok(Self { on_backend: work.backend.holding(&on_host)?, on_host })
    }
}

impl<B: Backend, T: Real> Forcing<B, T> {
    pub fn new(work: &Workspace<B, T>, assembly: &Assembly<B, T>) -> Result<Self>
    where
        B: HasForcing,
    {
        let (Assembly { params, boundary_nodes, body, pool, .. }, backend) = (assembly, &work.backend);
        let fields = &params.design.fields;
        let needs_kernels = fields.depend_on_time() || fields.laws().next().is_some();
        let has_inflows = !boundary_nodes.timed_loads.is_empty();
        let mut forcing = Self {
            params: params.clone(),
            pool: pool.clone(),
            kernels: needs_kernels.then(|| backend.forcing(params, work.block)).transpose()?,
            breaks: vec![Breaks::default(); fields.list.len()],
            table: Rc::default(),
            shares: assembly.source_scales.iter().map(|scale| scale * body.metric.share).collect(),
            cells: None,
            inflows: has_inflows.then(|| backend.zeros(boundary_nodes.pieces.len())).transpose()?,
            cut_sources: Terms::new(work, pool, &boundary_nodes.timed_sources)?,
            loads: Terms::new(work, pool, &boundary_nodes.timed_loads)?,
            temperatures: Terms::new(work, pool, &boundary_nodes.timed_temperatures)?,
        };
        if params.design.has_shaped_timed_sources() {
            let once = (0..fields.list.len()).map(|field| Row { factor: 1.0, field, first: 0, count: 1 });
            forcing.set_table(Table { rows: once.collect(), samples: vec![[0.0, 1.0]] })?;
            let cells = forcing.cells.insert(backend.zeros(work.block.stored())?);
            forcing.kernels.iter().try_for_each(|kernels| kernels.sample_cells(body, cells))?;
        }
        Ok(forcing)
    }

    /// Readies the stages of one step, and gives the times in it at which anything jumps.
    pub fn survey(&mut self, step: [f64; 2]) -> Vec<f64> {
        let fields = &self.params.design.fields;
        let breaks = |field| fields.timed(field).map(|timing| timing.breaks(step)).unwrap_or_default();
        self.breaks = self.pool.map(fields.list.len(), 64, breaks);
        let mut jumps: Vec<f64> = self.breaks.iter().flat_map(|breaks| &breaks.jumps).copied().collect();
        jumps.sort_by(f64::total_cmp);
        jumps
    }

    fn table(&self, stage: Stage) -> Table {
        let Params { design, transient, method, .. } = &*self.params;
        let dt = transient.map_or(0.0, |transient| transient.clock.dt);
        let mut table = Table::default();
        for (field, ((_, rule), breaks)) in design.fields.list.iter().zip(&self.breaks).enumerate() {
            let when = match rule {
                Rule::Load => stage.heat,
                Rule::Ambient => stage.ambient,
                _ => stage.fixed,
            };
            let samples = || breaks.samples(when, dt, if *method == Method::Explicit { 1 } else { PARTS });
            let (first, mut factor) = (table.samples.len(), 1.0);
            match design.fields.timed(field) {
                Some(Timing::Product(_, course)) => {
                    // A value that is not finite spoils the state, and all ranks report that together.
                    let term = |[time, weight]: Sample| weight * course.at(time).unwrap_or(f64::NAN);
                    factor = samples().into_iter().map(term).sum();
                }
                Some(Timing::General(_)) => table.samples.extend(samples()),
                None => {}
            }
            table.rows.push(Row { factor, field, first, count: table.samples.len() - first });
        }
        table
    }

    /// Makes `stage` the one that the other methods read.
    pub fn choose(&mut self, stage: Stage) -> Result<()> {
        if self.params.design.fields.depend_on_time() { self.set_table(self.table(stage)) } else { Ok(()) }
    }

    /// Adds the materials' rows to those of the fields.
    fn set_table(&mut self, mut table: Table) -> Result<()> {
        let fields = table.rows.len();
        table.rows.resize(fields + self.shares.len(), Row::default());
        for (material, field) in self.params.design.timed_sources() {
            let row = table.rows[field];
            table.rows[fields + material] = Row { factor: row.factor * self.shares[material], ..row };
        }
        self.table = Rc::new(table);
        self.kernels.iter_mut().try_for_each(|kernels| kernels.set_table(&self.table))
    }

    /// Sets a vector to the part of b that sources in t give, if there are any, and says whether there are.
    pub fn set_sources(&mut self, work: &mut Workspace<B, T>, body: &Body<B>, to: Vector) -> Result<bool> {
        let (Some(kernels), Some(_)) = (&self.kernels, self.params.design.timed_sources().next()) else {
            return Ok(false);
        };
        if self.table.rows[self.breaks.len()..].iter().any(|row| row.count > 0) {
            self.cells.iter_mut().try_for_each(|cells| kernels.sample_cells(body, cells))?;
        }
        kernels.spread(body, self.cells.as_ref(), &mut work.arrays.vectors[to])?;
        kernels.add_terms(&self.cut_sources.on_backend, &mut work.arrays.vectors[to], None).map(|()| true)
    }

    /// Sets a vector that was 0 at first to the part of b that depends on t.
    pub fn set_loads(&mut self, work: &mut Workspace<B, T>, body: &Body<B>, to: Vector) -> Result<()> {
        let start = if self.set_sources(work, body, to)? { None } else { Some(0.0) };
        self.add_terms(&self.loads, &mut work.arrays.vectors[to], start)
    }

    /// Sets the state's fixed nodes, and the inflows.
    pub fn set_surface(&mut self, work: &mut Workspace<B, T>) -> Result<()> {
        if let Some((kernels, inflows)) = self.kernels.as_ref().zip(self.inflows.as_mut()) {
            kernels.sum_by_piece(&self.loads.on_backend, inflows)?;
        }
        self.set_fixed(work, STATE)
    }

    pub fn set_fixed(&self, work: &mut Workspace<B, T>, to: Vector) -> Result<()> {
        self.add_terms(&self.temperatures, &mut work.arrays.vectors[to], Some(-work.offset))
    }

    fn add_terms(&self, terms: &Terms<B>, to: &mut B::Buffer<T>, start: Option<f64>) -> Result<()> {
        self.kernels.iter().try_for_each(|kernels| kernels.add_terms(&terms.on_backend, to, start))
    }

    pub fn moves_fixed_nodes(&self) -> bool {
        let fields = &self.params.design.fields;
        fields.timings().any(|(field, _)| fields.list[field].1.is_on_nodes())
    }

    /// Of a field in t.
    pub fn value_at(&self, field: FieldId, point: Point) -> f64 {
        let row = &self.table.rows[field];
        let samples = if row.count > 0 { self.table.samples_of(row) } else { &[[0.0, 1.0]] };
        row.factor
            * self.params.design.fields.timed(field).map_or(1.0, |timing| timing.sum_at(point, samples))
    }

    /// Sets the conductivities that depend on T, from temperatures with their halos that are NaN where no node exists.
    pub fn conduct(&self, work: &Workspace<B, T>, body: &mut Body<B>, temperatures: Vector) -> Result<()> {
        let (Some(kernels), design) = (&self.kernels, &self.params.design) else { return Ok(()) };
        for axis in 0..3 {
            let Some(cell) = kernels.conduct(body, axis, &work.arrays.vectors[temperatures])? else {
                continue;
            };
            let temperature = work.backend.gather(body.varying(axis).expect("it was set"), &[cell])?[0];
            let solid = design.solid(work.backend.gather(&body.materials, &[cell])?[0]).expect("it conducts");
            let (id, cells) = (solid.conductivity_along(axis), self.params.grid.case_cells());
            let point = point_of(&cells, cells.wrapped(body.block.stored_region().cell_at(cell)));
            let value = design.fields.law(id).map_or(f64::NAN, |law| law.at(point, temperature));
            return Err(Error::failed(format!(
                "{} is {value:?} at T = {}, which the solver reaches at {}; keep it finite and above 0, as with max(…, 0.1)",
                design.fields.list[id].0.key,
                temperature as f32,
                point_text(&cells, point)
            )));
        }
        Ok(())
    }

    /// For each fixed node that depends on t, a weighted sum of its temperatures.
    pub fn fixed_sums(&self, weights: &[(When, f64)]) -> Vec<(&Term, f64)> {
        let mut sums: Vec<_> = self.temperatures.on_host.iter().map(|term| (term, 0.0)).collect();
        for &(when, weight) in weights.iter().filter(|_| self.moves_fixed_nodes()) {
            let table = self.table(Stage::new(when, when));
            sums.iter_mut().for_each(|(term, sum)| *sum += weight * table.value(&self.params, term));
        }
        sums
    }
}

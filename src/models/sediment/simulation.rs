//! A rank's part of a run, told once for both backends.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::inputs::{InputReader, slabs};
use crate::kernels::{Derived, Fields, Kernels, Pass};
use crate::outputs::{self, Group, Place};
use crate::params::{InputField, InputField::*, Params};
use crate::schedule::{Instant, Progress, Schedule};
use crate::totals::Totals;
use crate::warnings::warnings;
use halite_base::{Context, Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::{Real, StoredField, cpu::Pool};
use halite_exchange::{Connections, Halos, Plan, Window};
use halite_grid::{Block, Grid, X, Y};
use halite_model::{self as model, Backend, Conclusion, FieldSource, Series, Simulation, Site, Stepping};
use halite_numerics::{Statistics, Summary};
use halite_output::{Due, Numbers, Quantity};

pub struct Basin<B: Backend, T: Real> {
    comm: Comm,
    backend: B,
    pool: Arc<Pool>,
    block: Block,
    params: Arc<Params>,
    series: Vec<Group>,
    kernels: Box<dyn Kernels<B, T>>,
    halos: Halos<B, T>,
    statistics: Statistics<B, T>,
    fields: Fields<B, T>,
    schedule: Schedule,
    steps_per_pass: usize,
    /// Steps that the clock has counted, and that wait to fill a pass.
    planned: Vec<Instant>,
    /// Whether the kernels' findings hold the rate of the state.
    knows_rate: bool,
    /// Whether the engine has had the fields, and so may have changed them.
    was_exposed: bool,
    /// What `next` holds.
    derived: Option<(Derived, usize)>,
    /// Met by all ranks alike, and reported when they settle.
    failure: Option<Error>,
}

impl<B: Backend, T: Real> Basin<B, T> {
    pub fn start<K: Kernels<B, T>>(
        params: &Arc<Params>,
        series: &[Quantity],
        site: &Site<'_>,
        backend: &B,
    ) -> Result<Self> {
        let (comm, pool) = (site.comm, site.cpu.pool.clone());
        let block_of = |rank| params.block(&site.split, rank);
        let block = block_of(comm.rank());
        let zeros = |count: usize| comm.agree(backend.zeros::<T>(count * block.stored()));
        let mut inputs = Vec::new();
        for field in InputField::ALL {
            inputs.push(zeros(params.stores(field).into())?);
        }
        let record = zeros(params.record_fields())?;
        let mut fields = Fields { inputs, record, state: zeros(2)?, next: zeros(2)? };
        let totals = comm.agree(load(params, &pool, backend, block, &mut fields))?.over_ranks(params, comm);
        totals.check(params)?;

        let mut statistics = comm.agree(Statistics::new(backend, &block))?;
        let mut source_volumes = [0.0; 2];
        for (volume, source) in source_volumes.iter_mut().zip([SandSource, MudSource]) {
            let stored = (&fields.inputs[source as usize], 0);
            let sum = match params.uniform(source) {
                Some(value) => T::from_f64(value).to_f64() * totals.free_cells as f64,
                None => statistics.summarize(comm, stored)?.mean * params.grid.cells() as f64,
            };
            *volume = sum * params.grid.spacing[X] * params.grid.spacing[Y];
        }
        statistics.active_cells = totals.active_cells;

        let plan = Plan::new(&site.split, &block_of, &halo_windows, comm.rank());
        let halos = Halos::connect(backend, comm, plan, site.halos)?;
        let steps_per_pass = params.steps_per_pass(&site.split);
        let kernels = K::new(backend, params, block, steps_per_pass, &|margin| halos.parts(&block, margin));
        Ok(Self {
            comm: comm.clone(),
            backend: backend.clone(),
            pool,
            block,
            params: params.clone(),
            series: Group::needed_for(series),
            kernels: Box::new(comm.agree(kernels)?),
            halos,
            statistics,
            fields,
            schedule: Schedule::new(params, totals.open_lengths(params), source_volumes),
            steps_per_pass,
            planned: Vec::new(),
            knows_rate: false,
            was_exposed: false,
            derived: None,
            failure: None,
        })
    }

    /// An outer error is this rank's alone; an inner one is met by all.
    fn plan_step(&mut self) -> Result<Result<()>> {
        let begun = self.schedule.begin_step();
        let rate = if begun.is_ok() && self.params.pace.dt.is_none() { self.largest_rate()? } else { 0.0 };
        if let Err(error) = begun.and_then(|()| self.schedule.count_step(rate)) {
            return Ok(Err(error));
        }
        // If the forcing fails at the step's end, the next step says so.
        self.knows_rate = self.kernels.update_finds_rate() && self.schedule.end_step().is_ok();
        let dt = T::from_f64(self.schedule.now.dt);
        if self.planned.first().is_some_and(|first| T::from_f64(first.dt) != dt) {
            self.take_planned()?;
        }
        self.planned.push(self.schedule.now);
        self.derived = None;
        Ok(Ok(()))
    }

    /// Steps that do not fill a pass are taken one by one.
    fn take_planned(&mut self) -> Result<()> {
        let mut planned = std::mem::take(&mut self.planned);
        for instants in planned.chunks(if planned.len() == self.steps_per_pass { planned.len() } else { 1 }) {
            self.sweep(Pass::Update(instants))?;
            self.fields.swap();
        }
        planned.clear();
        self.planned = planned;
        Ok(())
    }

    fn sweep(&mut self, pass: Pass<'_>) -> Result<()> {
        let Self { kernels, halos, fields, .. } = self;
        halos.overlap(fields, |fields| &mut fields.state, |fields, part| kernels.sweep(pass, fields, part))
    }

    fn find_rate(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.knows_rate, true) {
            let now = self.schedule.now;
            self.kernels.forget_rate()?;
            self.sweep(Pass::Rate(&now))?;
        }
        Ok(())
    }

    /// Over all ranks.
    fn largest_rate(&mut self) -> Result<f64> {
        self.find_rate()?;
        self.knows_rate = false;
        let [bits] = self.comm.max([self.kernels.findings()?.largest_rate]);
        self.kernels.forget_rate().map(|()| f64::from_bits(bits))
    }

    fn derive(&mut self, kind: Derived, layer: usize) -> Result<()> {
        if self.derived.replace((kind, layer)) == Some((kind, layer)) {
            return Ok(());
        }
        self.kernels.derive(kind, layer, self.moment().time, &mut self.fields)
    }

    /// Collective.
    fn summarize_derived(&mut self, kind: Derived) -> Result<Summary> {
        let derived = self.derive(kind, 0);
        self.comm.or_abort(derived)?;
        self.statistics.summarize(&self.comm, (&self.fields.next, 0))
    }

    fn active_area(&self) -> f64 {
        self.statistics.active_cells as f64 * self.params.grid.spacing[X] * self.params.grid.spacing[Y]
    }

    fn lend(&mut self, place: Place, layer: usize) -> Result<StoredField<'_>> {
        self.was_exposed = true;
        let (buffer, index) = match place {
            Place::State(index) => (&mut self.fields.state, index),
            Place::Record(first) => (&mut self.fields.record, first + 2 * layer),
            Place::Derived(kind) => self.derive(kind, layer).map(|()| (&mut self.fields.next, 0))?,
        };
        Ok(self.backend.stored(buffer, self.block, index))
    }
}

/// The halos of both fields of the state.
fn halo_windows(block: &Block) -> Vec<Window> {
    Window::halos(block).into_iter().flat_map(|window| [window, window.of_field(1, block)]).collect()
}

/// Sets every field to what the case gives, halos included.
fn load<B: Backend, T: Real>(
    params: &Params,
    pool: &Pool,
    backend: &B,
    block: Block,
    fields: &mut Fields<B, T>,
) -> Result<Totals> {
    let (mut reader, mut totals) = (InputReader::open(params, pool)?, Totals::default());
    let mut values = Vec::new();
    for region in slabs(block.padded().moved(block.origin())) {
        let slab = reader.read(&region)?;
        totals.add_cells(params, pool, slab, &region.intersection(&block.local().moved(block.origin())));
        let write = |buffer: &mut B::Buffer<T>, index, values: &[T]| {
            backend.stored(buffer, block, index).write(&region, bytemuck::cast_slice(values))
        };
        for field in InputField::ALL.into_iter().filter(|&field| params.stores(field)) {
            slab.copy_part(pool, field, &region, &mut values);
            write(&mut fields.inputs[field as usize], 0, &values)?;
        }
        for (index, field) in [(1, InitialFraction), (0, InitialElevation)] {
            slab.copy_part(pool, field, &region, &mut values);
            write(&mut fields.state, index, &values)?;
        }
        // The record starts empty, and is NaN where the elevation is.
        if params.pace.layers > 0 {
            values.iter_mut().filter(|h| !h.is_nan()).for_each(|h| *h = T::ZERO);
            (0..params.record_fields()).try_for_each(|index| write(&mut fields.record, index, &values))?;
        }
    }
    backend.copy(&fields.state, &mut fields.next).map(|()| totals)
}

fn emptied_top_layer(grid: &Grid, step: u64, cell: u64) -> Error {
    let [i, j, _] = grid.region().cell_at(cell as usize);
    let (x, y) = (grid.center(X, i), grid.center(Y, j));
    Error::failed(format!(
        "step {step} empties the top layer, or gives a value that is not finite, in cell ({i}, {j}) at x = {x}, y = {y}; \
         omit run.dt, or raise sediment.top_layer_thickness"
    ))
}

impl<B: Backend, T: Real> Simulation for Basin<B, T> {
    fn connections(&self) -> &Connections {
        &self.halos.connections
    }

    fn initialize(&mut self) -> Result<()> {
        // `start` has set the initial state, unless a damaged checkpoint has been read over it.
        if self.was_exposed {
            self.comm.agree(load(&self.params, &self.pool, &self.backend, self.block, &mut self.fields))?;
            (self.schedule.progress, self.derived) = (Progress::default(), None);
        }
        if self.params.pace.dt.is_none() {
            self.schedule.begin_step()?;
            let rate = self.largest_rate();
            self.params.pace.first_step(self.comm.or_abort(rate)?)?;
        }
        Ok(())
    }

    fn restart_data(&self) -> Value {
        serde_json::json!(self.schedule.progress)
    }

    fn restore(&mut self, _step: u64, data: &Value) -> Result<()> {
        let progress = Progress::deserialize(data).or_refuse("the checkpoint's clock cannot be read");
        progress.map(|progress| self.schedule.progress = progress)
    }

    fn moment(&self) -> Moment {
        Moment { step: self.schedule.progress.clock.step, time: self.schedule.progress.clock.time }
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps) * u128::from(self.statistics.active_cells)
    }

    fn stepping(&self) -> Stepping {
        Stepping { steps_per_pass: self.steps_per_pass as u64, only_queues: self.params.pace.dt.is_some() }
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        let goes_on = |basin: &Self| basin.failure.is_none() && !basin.moment().reaches(target);
        while goes_on(self) {
            self.failure = self.plan_step()?.err();
            if self.planned.len() == self.steps_per_pass {
                self.take_planned()?;
            }
            // If the forcing fails here, the next `plan_step` says so.
            if self.params.pace.dt.is_none() && goes_on(self) && self.schedule.begin_step().is_ok() {
                self.find_rate()?;
                self.kernels.take_batch(&mut self.schedule, target, &mut self.fields)?;
            }
        }
        self.take_planned()
    }

    fn settle(&mut self) -> Result<f64> {
        let found = self.comm.or_abort(self.kernels.findings())?;
        let wait_seconds = self.comm.or_abort(self.halos.take_wait_seconds())?;
        let [step, cell] = found.failure;
        // The largest complement is that of the least number.
        let [not_first, left_range] = self.comm.max([!step, found.left_range]);
        self.schedule.progress.left_range |= left_range == 1;
        if not_first == 0 {
            return self.failure.take().map_or(Ok(wait_seconds), Err);
        }
        let [not_cell] = self.comm.max([if step == !not_first { !cell } else { 0 }]);
        Err(emptied_top_layer(&self.params.grid, !not_first, !not_cell))
    }

    fn checksum(&mut self) -> Result<u64> {
        let mut hash = 0u64;
        for (buffer, count) in [(&self.fields.state, 2), (&self.fields.record, self.params.record_fields())] {
            for index in 0..count {
                let of_field = self.statistics.checksum(&self.comm, (buffer, index))?;
                hash = hash.rotate_left(7).wrapping_mul(31) ^ of_field;
            }
        }
        Ok(hash)
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let deposit = self.summarize_derived(Derived::Deposit)?;
        let warnings = warnings(&self.params, &self.schedule.progress, deposit, self.active_area());
        let results = [("active_cells".into(), self.statistics.active_cells.into())].into_iter().collect();
        Ok(Conclusion { results, warnings, ..Conclusion::default() })
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.halos.close()
    }

    halite_model::offers!(as_series: Series, as_fields: model::Fields);
}

impl<B: Backend, T: Real> model::Fields for Basin<B, T> {
    fn sources(&self) -> Vec<FieldSource> {
        let source = |(name, place)| FieldSource::stored(name, move |it, layer| Self::lend(it, place, layer));
        outputs::places(&self.params).into_iter().map(source).collect()
    }
}

impl<B: Backend, T: Real> Series for Basin<B, T> {
    fn analyze(&mut self, due: Due) -> Result<Numbers> {
        let mut entry = Numbers::default();
        for group in if due.series { self.series.clone() } else { Vec::new() } {
            let ([[sand, _], [mud, _]], area) = (self.schedule.progress.supplied, self.active_area());
            let values = match group {
                Group::Elevation | Group::SandFraction => {
                    let field =
                        self.statistics.summarize(&self.comm, (&self.fields.state, group as usize))?;
                    [field.min, field.mean, field.max]
                }
                Group::Volumes => [sand, mud, self.summarize_derived(Derived::Deposit)?.mean * area],
                Group::SandDeposited => [self.summarize_derived(Derived::SandDeposit)?.mean * area; 3],
            };
            entry.add_scalars(group.quantities().iter().copied().zip(values));
        }
        Ok(entry)
    }
}

//! A rank's part of a run, and one step, told once for both backends.

mod results;

use serde::Deserialize;
use serde_json::Value;

use super::Sediment;
use super::backend::{Backend, Buffer, Derived, Fields, Findings, Memo, Pass, Supply, record_fields};
use super::clock::remedy_for_step;
use super::outputs::{
    BASEMENT_EROSION, DEPOSIT, ELEVATION, LAYER_FRACTION, LAYER_SAND, LAYER_THICKNESS, SAND_FRACTION,
};
use super::params::{Given, Params};
use super::scheme::{Instant, Scheme};
use super::survey::{SLAB_CELLS, Survey, Totals};
use halite_base::{Context, Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_device::{Device, Real, StoredField};
use halite_exchange::{Connections, Halos, Plan, Window};
use halite_grid::{Block, X, Y};
use halite_model::{Conclusion, FieldSource, Series, Simulation, Site, Stepping};
use halite_numerics::Statistics;
use halite_output::Quantity;
use halite_output::summary::Results;
use halite_output::{Due, Numbers};

struct Basin<T: Real, B: Backend<T>> {
    comm: Comm,
    device: B::Device,
    pool: std::rc::Rc<Pool>,
    block: Block,
    params: Params,
    series: Vec<Quantity>,
    backend: B,
    halos: Halos<B::Device, T>,
    statistics: Statistics<B::Device, T>,
    fields: Fields<Buffer<B, T>>,
    supply: Supply,
    memo: Memo,
    now: Instant<T>,
    steps_per_pass: usize,
    /// Steps that the clock has counted, and that wait to fill a pass.
    planned: Vec<Instant<T>>,
    knows_rate: bool,
    /// Whether the engine has had the fields, and so may have changed them.
    was_exposed: bool,
    /// What `next` holds.
    derived: Option<(Derived, usize)>,
    /// Met by all ranks alike, and reported when they settle.
    failure: Option<Error>,
}

pub fn start<T: Real, B: Backend<T>>(
    model: &Sediment,
    site: &Site<'_>,
    device: &B::Device,
) -> Result<Box<dyn Simulation>> {
    let (params, comm) = (&model.params, site.comm);
    let block_of = |rank| model.block(&site.split, rank);
    let block = block_of(comm.rank());
    let zeros = |count: usize| comm.agree(device.zeros::<T>(count * block.stored()));
    let given = Given::ALL
        .iter()
        .map(|&given| params.stores(given).then(|| zeros(1)).transpose())
        .collect::<Result<_>>()?;
    let mut fields = Fields {
        given,
        record: zeros(record_fields(params.pace.layers as usize))?,
        state: zeros(2)?,
        next: zeros(2)?,
    };
    let totals =
        comm.agree(load::<T, _>(params, &site.cpu.pool, device, block, &mut fields))?.over_ranks(comm);
    totals.check(params)?;

    let steps_per_pass = model.steps_per_pass(&site.split);
    let (scheme, mut statistics) =
        (Scheme::<T>::new(params, block, steps_per_pass), comm.agree(Statistics::new(device, &block))?);
    let mut source_volumes = [0.0; 2];
    for (volume, source) in source_volumes.iter_mut().zip([Given::SandSource, Given::MudSource]) {
        let sum = match &fields.given[source as usize] {
            Some(stored) => statistics.summarize(comm, (stored, 0))?.mean * params.grid.cells() as f64,
            None => scheme.uniform[source as usize].to_f64() * totals.free_cells as f64,
        };
        *volume = sum * params.grid.spacing[X] * params.grid.spacing[Y];
    }
    statistics.active_cells = totals.active_cells;

    let windows_of = |block: &Block| {
        Window::halos(block).into_iter().flat_map(|window| [window, window.of_field(1, block)]).collect()
    };
    let halos = Halos::connect(
        device,
        comm,
        Plan::new(&site.split, &block_of, &windows_of, comm.rank()),
        site.halos,
    )?;
    let backend =
        comm.agree(B::new(device, params, scheme, &fields, |margin| halos.parts(&block, margin)))?;
    Ok(Box::new(Basin {
        comm: comm.clone(),
        device: device.clone(),
        pool: site.cpu.pool.clone(),
        block,
        params: params.clone(),
        series: model.outline.contents.series.clone(),
        backend,
        halos,
        statistics,
        fields,
        supply: Supply { open_lengths: totals.open_lengths(params), source_volumes },
        memo: Memo::default(),
        now: Instant::new(params),
        steps_per_pass,
        planned: Vec::new(),
        knows_rate: false,
        was_exposed: false,
        derived: None,
        failure: None,
    }))
}

/// Sets every field to what the case gives, halos included.
fn load<T: Real, D: Device>(
    params: &Params,
    pool: &Pool,
    device: &D,
    block: Block,
    fields: &mut Fields<D::Buffer<T>>,
) -> Result<Totals> {
    let (mut survey, mut values) = (Survey::open(params, pool)?, Vec::new());
    for region in block.padded().moved(block.origin()).slabs(SLAB_CELLS) {
        let slab = survey.read(&region, &block.local().moved(block.origin()))?;
        let write = |buffer: &mut D::Buffer<T>, index, values: &[T]| {
            device.stored(buffer, block, index).write(&region, bytemuck::cast_slice(values))
        };
        for (given, buffer) in Given::ALL
            .into_iter()
            .zip(&mut fields.given)
            .filter_map(|(given, buffer)| Some((given, buffer.as_mut()?)))
        {
            slab.copy_part(pool, given, &region, &mut values);
            write(buffer, 0, &values)?;
        }
        for (index, given) in [(1, Given::FirstFraction), (0, Given::FirstElevation)] {
            slab.copy_part(pool, given, &region, &mut values);
            write(&mut fields.state, index, &values)?;
        }
        if params.pace.layers > 0 {
            values.iter_mut().filter(|h| !h.is_nan()).for_each(|h| *h = T::ZERO);
            (0..record_fields(params.pace.layers as usize))
                .try_for_each(|index| write(&mut fields.record, index, &values))?;
        }
    }
    device.copy(&fields.state, &mut fields.next)?;
    Ok(survey.totals)
}

impl<T: Real, B: Backend<T>> Basin<T, B> {
    fn lend(
        &mut self,
        pick: fn(&mut Fields<Buffer<B, T>>) -> &mut Buffer<B, T>,
        index: usize,
    ) -> Result<StoredField<'_>> {
        self.was_exposed = true;
        Ok(self.device.stored(pick(&mut self.fields), self.block, index))
    }

    fn lend_derived(&mut self, kind: Derived, layer: usize) -> Result<StoredField<'_>> {
        self.derive(kind, layer)?;
        self.lend(|fields| &mut fields.next, 0)
    }

    /// An outer error is this rank's alone; an inner one is met by all.
    fn plan_step(&mut self) -> Result<Result<()>> {
        let clock = self.memo.clock;
        let river_volumes = match self.now.set_forcing(&self.params, 0, clock.time, &self.supply.open_lengths)
        {
            Ok(volumes) => volumes,
            Err(error) => return Ok(Err(error)),
        };
        let largest_rate = if self.params.pace.dt.is_none() { self.largest_rate()? } else { 0.0 };
        let (dt, after) = clock.tick(&self.params.pace, largest_rate);
        if !(after.time.is_finite() && after.time > clock.time) {
            return Ok(Err(Error::failed(format!(
                "step {} would last {dt:e} years; {}",
                after.step,
                remedy_for_step(dt)
            ))));
        }
        // If the forcing fails at the step's end, the next step says so.
        self.knows_rate = self.backend.update_finds_rate()
            && self.now.set_forcing(&self.params, 1, after.time, &self.supply.open_lengths).is_ok();
        (self.now.step, self.now.layer, self.now.dt) = (clock.step, clock.layer as i32, T::from_f64(dt));
        if self.planned.first().is_some_and(|first| first.dt != self.now.dt) {
            self.take_planned()?;
        }
        self.planned.push(self.now);
        (self.memo.clock, self.derived) = (after, None);
        for (kind, [sum, lost]) in self.memo.supplied.iter_mut().enumerate() {
            let (before, added) =
                (*sum, dt * (self.supply.source_volumes[kind] + river_volumes[kind]) + *lost);
            *sum += added;
            *lost = added - (*sum - before);
        }
        Ok(Ok(()))
    }

    fn take_planned(&mut self) -> Result<()> {
        let mut planned = std::mem::take(&mut self.planned);
        for instants in planned.chunks(if planned.len() == self.steps_per_pass { planned.len() } else { 1 }) {
            self.sweep(Pass::Update, instants)?;
            std::mem::swap(&mut self.fields.state, &mut self.fields.next);
        }
        planned.clear();
        self.planned = planned;
        Ok(())
    }

    fn sweep(&mut self, pass: Pass, instants: &[Instant<T>]) -> Result<()> {
        let Self { backend, halos, fields, .. } = self;
        halos.overlap(
            fields,
            |fields| &mut fields.state,
            |fields, part| backend.sweep(pass, fields, instants, part),
        )
    }

    fn fly(&mut self, target: Moment) -> Result<()> {
        // The host's next step reports a forcing that fails.
        if self.now.set_forcing(&self.params, 0, self.memo.clock.time, &self.supply.open_lengths).is_err() {
            return Ok(());
        }
        self.find_rate()?;
        (self.now.layer, self.derived) = (self.memo.clock.layer as i32, None);
        self.backend.fly((&self.params, &self.supply, &self.now), target, &mut self.memo, &mut self.fields)
    }

    fn find_rate(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.knows_rate, true) {
            self.backend.forget_rate()?;
            self.sweep(Pass::Rate, &[self.now])?;
        }
        Ok(())
    }

    /// Over all ranks.
    fn largest_rate(&mut self) -> Result<f64> {
        self.find_rate()?;
        self.knows_rate = false;
        let [bits] = self.comm.max([self.backend.findings()?.largest_rate]);
        self.backend.forget_rate().map(|()| f64::from_bits(bits))
    }

    fn derive(&mut self, kind: Derived, layer: usize) -> Result<()> {
        if self.derived.replace((kind, layer)) == Some((kind, layer)) {
            return Ok(());
        }
        self.backend.derive(kind, layer, self.memo.clock.time, &mut self.fields)
    }
}

impl<T: Real, B: Backend<T>> Simulation for Basin<T, B> {
    fn connections(&self) -> &Connections {
        &self.halos.connections
    }

    fn initialize(&mut self) -> Result<()> {
        // `start` has set the initial state, unless a damaged checkpoint has been read over it.
        if self.was_exposed {
            self.comm.agree(load::<T, _>(
                &self.params,
                &self.pool,
                &self.device,
                self.block,
                &mut self.fields,
            ))?;
            (self.memo, self.derived) = (Memo::default(), None);
        }
        if self.params.pace.dt.is_none() {
            self.now.set_forcing(&self.params, 0, 0.0, &self.supply.open_lengths)?;
            let rate = self.largest_rate();
            self.params.pace.first_step(self.comm.or_abort(rate)?)?;
        }
        Ok(())
    }

    fn restart_data(&self) -> Value {
        serde_json::json!(self.memo)
    }

    fn restore(&mut self, _step: u64, data: &Value) -> Result<()> {
        self.memo = Memo::deserialize(data).or_refuse("the checkpoint's clock cannot be read")?;
        Ok(())
    }

    fn moment(&self) -> Moment {
        Moment { step: self.memo.clock.step, time: self.memo.clock.time }
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps) * u128::from(self.statistics.active_cells)
    }

    fn stepping(&self) -> Stepping {
        Stepping { steps_per_pass: self.steps_per_pass as u64, only_queues: self.params.pace.dt.is_some() }
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        while self.failure.is_none() && !self.moment().reaches(target) {
            self.failure = self.plan_step()?.err();
            if self.planned.len() == self.steps_per_pass {
                self.take_planned()?;
            }
            if self.backend.has_pilot() && self.failure.is_none() && !self.moment().reaches(target) {
                self.fly(target)?;
            }
        }
        self.take_planned()
    }

    fn settle(&mut self) -> Result<f64> {
        let Findings { failure: [step, cell], left_range, .. } =
            self.comm.or_abort(self.backend.findings())?;
        let wait_seconds = self.comm.or_abort(self.halos.take_wait_seconds())?;
        let [not_first, left_range] = self.comm.max([!step, left_range.into()]);
        self.memo.left_range |= left_range == 1;
        if not_first == 0 {
            return self.failure.take().map_or(Ok(wait_seconds), Err);
        }
        let cell = !self.comm.max([if step == !not_first { !cell } else { 0 }])[0];
        let (grid, width) = (self.params.grid, self.params.grid.shape[X] as u64);
        let [i, j] = [cell % width, cell / width].map(|index| index as isize);
        Err(Error::failed(format!(
            "step {} empties the top layer, or gives a value that is not finite, in cell ({i}, {j}) at x = {}, y = {}; \
             omit run.dt, or raise sediment.top_layer_thickness",
            !not_first,
            grid.center(X, i),
            grid.center(Y, j)
        )))
    }

    fn checksum(&mut self) -> Result<u64> {
        let record =
            (0..record_fields(self.params.pace.layers as usize)).map(|index| (&self.fields.record, index));
        let mut fields = [(&self.fields.state, 0), (&self.fields.state, 1)].into_iter().chain(record);
        fields.try_fold(0u64, |hash, field| {
            Ok(hash.rotate_left(7).wrapping_mul(31) ^ self.statistics.checksum(&self.comm, field)?)
        })
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let warnings = self.warnings()?;
        let results = Results::from_iter([("active_cells".into(), self.statistics.active_cells.into())]);
        Ok(Conclusion { results, warnings, ..Conclusion::default() })
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.halos.close()
    }

    fn as_series(&mut self) -> Option<&mut dyn Series> {
        Some(self)
    }

    fn as_fields(&mut self) -> Option<&mut dyn halite_model::Fields> {
        Some(self)
    }
}

impl<T: Real, B: Backend<T>> halite_model::Fields for Basin<T, B> {
    fn sources(&self) -> Vec<FieldSource> {
        let basement = 2 * self.params.pace.layers as usize;
        vec![
            FieldSource::stored(ELEVATION, |basin: &mut Self, _| basin.lend(|fields| &mut fields.state, 0)),
            FieldSource::stored(SAND_FRACTION, |basin: &mut Self, _| {
                basin.lend(|fields| &mut fields.state, 1)
            }),
            FieldSource::stored(LAYER_THICKNESS, |basin: &mut Self, layer| {
                basin.lend(|fields| &mut fields.record, 2 * layer)
            }),
            FieldSource::stored(LAYER_SAND, |basin: &mut Self, layer| {
                basin.lend(|fields| &mut fields.record, 2 * layer + 1)
            }),
            FieldSource::stored(BASEMENT_EROSION, move |basin: &mut Self, _| {
                basin.lend(|fields| &mut fields.record, basement)
            }),
            FieldSource::stored(DEPOSIT, |basin: &mut Self, layer| {
                basin.lend_derived(Derived::Deposit, layer)
            }),
            FieldSource::stored(LAYER_FRACTION, |basin: &mut Self, layer| {
                basin.lend_derived(Derived::LayerFraction, layer)
            }),
        ]
    }
}

impl<T: Real, B: Backend<T>> Series for Basin<T, B> {
    fn analyze(&mut self, due: Due) -> Result<Numbers> {
        if due.series { self.chosen_series() } else { Ok(Numbers::default()) }
    }
}

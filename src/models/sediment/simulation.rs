//! A rank's part of a run, told once for all schemes and both backends.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::chores::{Chore, Chores, CpuChores, CudaChores};
use crate::explicit::{self, Explicit};
use crate::fields::{Array, Fields};
use crate::handover::Handover;
use crate::histories::Histories;
use crate::long::{self, Long};
use crate::outputs::{self, DISCHARGE, Group, LAKE_DEPTH, Place};
use crate::params::{InputField::*, Params};
use crate::progress::{Progress, Reach};
use crate::stepper::{Ground, Stepper};
use crate::warnings::warnings;
use halite_base::{Context, Result};
use halite_case::tables::Moment;
use halite_device::StoredField;
use halite_device::cpu::Cpu;
use halite_device::cuda::Cuda;
use halite_exchange::{AllReduce, Connections, Halos, Plan, Window};
use halite_grid::{Block, X, Y};
use halite_model::{self as model, Backend, Conclusion, FieldSource, Series, Simulation, Site, Stepping};
use halite_numerics::{Statistics, Summary};
use halite_output::summary::Results;
use halite_output::{Contents, Due, Numbers};

/// A backend's passes over the lattice.
pub trait HasKernels: Backend {
    type Chores: Chores<Self>;
    type Explicit: explicit::Kernels<Self>;
    type Long: long::Kernels<Self>;
}

impl HasKernels for Cpu {
    type Chores = CpuChores;
    type Explicit = explicit::CpuKernels;
    type Long = long::CpuKernels;
}

impl HasKernels for Cuda {
    type Chores = CudaChores;
    type Explicit = explicit::CudaKernels;
    type Long = long::CudaKernels;
}

pub struct Basin<B: HasKernels> {
    stepper: Box<dyn Stepper<B>>,
    ground: Ground<B>,
    cpu: Cpu,
    series: Vec<Group>,
    statistics: Statistics<B, f64>,
    is_closed: bool,
    /// Whether frames have the discharge or the lakes.
    shows_water: bool,
    /// Whether the engine has had the fields, and so may have changed them.
    was_exposed: bool,
    fresh: Fresh,
}

/// What has been worked out since the last step.
#[derive(Default)]
struct Fresh {
    /// What `Array::Next` holds.
    derived: Option<(Chore, usize)>,
    record: bool,
    water: bool,
}

impl<B: HasKernels> Basin<B> {
    pub fn start(params: &Arc<Params>, contents: &Contents, site: &Site<'_>, backend: &B) -> Result<Self> {
        let (comm, block_of) = (site.comm, |rank| params.block(&site.split, rank));
        let (block, histories) = (block_of(comm.rank()), Histories::new(params, 0.0)?);
        let mut fields = comm.agree(Fields::zeros(params, backend, block))?;
        let totals = fields.load(params, (comm, &site.cpu.pool), backend, block)?;
        totals.check(params)?;
        let chores = comm.agree(B::Chores::new(backend, params, block))?;
        comm.agree(chores.run(Chore::Clear, 0, 0.0, &mut fields))?;

        let mut statistics = comm.agree(Statistics::new(backend, &block))?;
        let mut reach = Reach { source_volumes: [0.0; 2], open_lengths: totals.open_lengths(params) };
        for (volume, source) in reach.source_volumes.iter_mut().zip([SandSource, MudSource]) {
            let stored = (&fields.inputs[source as usize], 0);
            let sum = match params.uniform(source) {
                Some(value) => value * totals.free_cells as f64,
                None => statistics.summarize(comm, stored)?.mean * params.grid.cells() as f64,
            };
            *volume = sum * params.grid.spacing[X] * params.grid.spacing[Y];
        }
        statistics.active_cells = totals.active_cells;

        let plan = Plan::new(&site.split, &block_of, &halo_windows, comm.rank());
        let rates = usize::from(site.cuda.is_some() && params.pace.dt.is_none());
        let ground = Ground {
            comm: comm.clone(),
            backend: backend.clone(),
            block,
            params: params.clone(),
            histories,
            reach,
            halos: Halos::connect(backend, comm, plan, site.halos)?,
            largest_rate: AllReduce::connect(backend, comm, rates, site.halos)?,
            fields,
            chores: Box::new(chores),
            progress: Progress::default(),
            failure: None,
        };
        let steps_per_pass = params.steps_per_pass(&site.split);
        let long = || comm.agree(Long::new::<B::Long>(&ground, steps_per_pass));
        let stepper: Box<dyn Stepper<B>> = if params.may_hand_over() {
            Box::new(Handover::new::<B::Explicit>(long()?))
        } else if params.is_long() {
            Box::new(long()?)
        } else {
            Box::new(comm.agree(Explicit::new::<B::Explicit>(&ground, steps_per_pass))?)
        };
        Ok(Self {
            stepper,
            ground,
            cpu: site.cpu.clone(),
            series: Group::needed_for(&contents.series),
            statistics,
            is_closed: !totals.has_fixed_cells(),
            shows_water: [DISCHARGE, LAKE_DEPTH].iter().any(|field| contents.fields.contains(field)),
            was_exposed: false,
            fresh: Fresh::default(),
        })
    }

    fn update_record(&mut self) -> Result<()> {
        let is_stale = self.ground.params.pace.layers > 0 && !std::mem::replace(&mut self.fresh.record, true);
        if is_stale { self.ground.run_chore(Chore::WriteBack, 0) } else { Ok(()) }
    }

    /// Brings a field up to date, and says where it is.
    fn locate(&mut self, place: Place, layer: usize) -> Result<(Array, usize)> {
        if matches!(place, Place::Stored(Array::Record, _) | Place::Derived(Chore::LayerFraction)) {
            self.update_record()?;
        }
        match place {
            Place::Stored(array, first) => Ok((array, first + 2 * layer)),
            Place::Derived(chore) if self.fresh.derived.replace((chore, layer)) == Some((chore, layer)) => {
                Ok((Array::Next, 0))
            }
            Place::Derived(chore) => self.ground.run_chore(chore, layer).map(|()| (Array::Next, 0)),
        }
    }

    /// The least, the mean and the greatest value. Collective.
    fn survey(&mut self, place: Place) -> Result<[f64; 3]> {
        let located = self.locate(place, 0);
        let (array, index) = self.ground.comm.or_abort(located)?;
        self.statistics.survey(&self.ground.comm, (&self.ground.fields[array], index))
    }

    /// The volume of sand (0) or mud (1) that has entered fixed cells. Collective.
    fn exported(&mut self, kind: usize) -> Result<f64> {
        let Progress { long, handover, .. } = self.ground.progress;
        let mut volume = long.exported[kind].0;
        if self.ground.params.sums_exports() && handover.explicit_steps > 0 {
            volume += self.summarize(Place::Derived(Chore::Exported), kind)?.mean * self.active_area();
        }
        Ok(volume)
    }

    /// Collective.
    fn summarize(&mut self, place: Place, layer: usize) -> Result<Summary> {
        let located = self.locate(place, layer);
        let (array, index) = self.ground.comm.or_abort(located)?;
        self.statistics.summarize(&self.ground.comm, (&self.ground.fields[array], index))
    }

    fn active_area(&self) -> f64 {
        let spacing = self.ground.params.grid.spacing;
        self.statistics.active_cells as f64 * spacing[X] * spacing[Y]
    }

    fn lend(&mut self, place: Place, layer: usize) -> Result<StoredField<'_>> {
        self.was_exposed = true;
        let (array, index) = self.locate(place, layer)?;
        let Ground { backend, fields, block, .. } = &mut self.ground;
        Ok(backend.stored(&mut fields[array], *block, index))
    }
}

/// The halos of an array of two fields.
fn halo_windows(block: &Block) -> Vec<Window> {
    Window::halos(block).into_iter().flat_map(|window| [window, window.of_field(1, block)]).collect()
}

impl<B: HasKernels> Simulation for Basin<B> {
    fn connections(&self) -> &Connections {
        &self.ground.halos.connections
    }

    fn initialize(&mut self) -> Result<()> {
        // `start` has set the initial state, unless a damaged checkpoint has been read over it.
        if self.was_exposed {
            let Ground { comm, backend, block, params, fields, chores, histories, progress, .. } =
                &mut self.ground;
            fields.load(params, (comm, &self.cpu.pool), backend, *block)?;
            comm.agree(chores.run(Chore::Clear, 0, 0.0, fields))?;
            *histories = Histories::new(params, 0.0)?;
            (*progress, self.fresh) = Default::default();
        }
        self.stepper.check_start(&mut self.ground)
    }

    fn restart_data(&self) -> Value {
        serde_json::json!(self.ground.progress)
    }

    fn restore(&mut self, _step: u64, data: &Value) -> Result<()> {
        self.ground.progress =
            Progress::deserialize(data).or_refuse("the checkpoint's clock cannot be read")?;
        if self.ground.progress.outlook > 0.0 {
            self.ground.histories = Histories::new(&self.ground.params, self.ground.progress.outlook)?;
        }
        let rebuilt = if self.ground.params.pace.layers > 0 {
            self.ground.run_chore(Chore::Rebuild, 0)
        } else {
            Ok(())
        };
        self.ground.comm.or_abort(rebuilt)
    }

    fn moment(&self) -> Moment {
        self.ground.moment()
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps) * u128::from(self.statistics.active_cells)
    }

    fn stepping(&self) -> Stepping {
        self.stepper.stepping(&self.ground.params)
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        if self.ground.is_before(target) {
            self.fresh = Fresh::default();
        }
        self.stepper.advance(&mut self.ground, target)
    }

    fn settle(&mut self) -> Result<f64> {
        let settled = self.stepper.settle(&mut self.ground);
        let Ground { comm, halos, failure, .. } = &mut self.ground;
        let wait_seconds = comm.or_abort(halos.take_wait_seconds())?;
        settled.and(failure.take().map_or(Ok(wait_seconds), Err))
    }

    fn checksum(&mut self) -> Result<u64> {
        let (updated, mut hash) = (self.update_record(), 0u64);
        let Ground { comm, params, fields, .. } = &self.ground;
        comm.or_abort(updated)?;
        for array in [Array::State, Array::Record, Array::Gains] {
            for index in 0..array.fields(params) {
                hash = hash.rotate_left(7).wrapping_mul(31)
                    ^ self.statistics.checksum(comm, (&fields[array], index))?;
            }
        }
        Ok(hash)
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        let deposit = self.summarize(outputs::deposit_place(&self.ground.params), 0)?;
        let mut results = Results::from_iter([("active_cells".into(), self.statistics.active_cells.into())]);
        if self.ground.params.is_long() {
            results.insert("stages".into(), self.ground.progress.long.stages.into());
            results.insert("explicit_steps".into(), self.ground.progress.handover.explicit_steps.into());
            results.insert("sand_exported".into(), self.exported(0)?.into());
            results.insert("mud_exported".into(), self.exported(1)?.into());
        }
        let Ground { params, progress, .. } = &self.ground;
        let warnings = warnings(params, progress, deposit, self.active_area(), self.is_closed);
        Ok(Conclusion { results, warnings, ..Conclusion::default() })
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.ground.largest_rate.close()?;
        self.ground.halos.close()
    }

    halite_model::offers!(as_series: Series, as_fields: model::Fields);
}

impl<B: HasKernels> model::Fields for Basin<B> {
    fn sources(&self) -> Vec<FieldSource> {
        let source = |(name, place)| FieldSource::stored(name, move |it, layer| Self::lend(it, place, layer));
        outputs::places(&self.ground.params).into_iter().map(source).collect()
    }

    fn prepare_frame(&mut self) -> Result<Numbers> {
        if self.shows_water && !std::mem::replace(&mut self.fresh.water, true) {
            let routed = self.stepper.route_water(&mut self.ground);
            self.ground.comm.or_abort(routed)?;
        }
        Ok(Numbers::default())
    }
}

impl<B: HasKernels> Series for Basin<B> {
    fn analyze(&mut self, due: Due) -> Result<Numbers> {
        let mut entry = Numbers::default();
        for group in if due.series { self.series.clone() } else { Vec::new() } {
            let ([sand, mud], area) = (self.ground.progress.supplied.map(|sum| sum.0), self.active_area());
            let values = match group {
                Group::Elevation | Group::SandFraction => {
                    self.survey(Place::Stored(Array::State, group as usize))?
                }
                Group::Volumes => {
                    [sand, mud, self.survey(outputs::deposit_place(&self.ground.params))?[1] * area]
                }
                Group::SandDeposited => [self.survey(Place::Derived(Chore::SandDeposit))?[1] * area; 3],
            };
            entry.add_scalars(group.quantities().iter().copied().zip(values));
        }
        Ok(entry)
    }
}

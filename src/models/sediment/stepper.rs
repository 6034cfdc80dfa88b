//! What a scheme works on, and what the simulation asks of it.

use std::sync::Arc;

use crate::chores::{Chore, Chores};
use crate::fields::{Array, Fields};
use crate::histories::Histories;
use crate::params::{Params, tidy};
use crate::progress::{Progress, Reach};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_exchange::{AllReduce, Halos};
use halite_grid::{Block, Region, X, Y};
use halite_model::{Backend, Stepping};
use halite_readers::Map;

/// `Halos::parts`, given the margin.
pub type Parts<'a> = &'a dyn Fn([usize; 3]) -> [Vec<Region>; 2];

/// A rank's part of the basin.
pub struct Ground<B: Backend> {
    pub comm: Comm,
    pub backend: B,
    pub block: Block,
    pub params: Arc<Params>,
    pub histories: Histories,
    pub reach: Reach,
    /// For any array of two fields.
    pub halos: Halos<B, f64>,
    /// For a GPU that chooses its own steps.
    pub largest_rate: AllReduce<B>,
    pub fields: Fields<B>,
    pub chores: Box<dyn Chores<B>>,
    pub progress: Progress,
    /// Met by all ranks alike, and reported when they settle.
    pub failure: Option<Error>,
}

impl<B: Backend> Ground<B> {
    pub fn moment(&self) -> Moment {
        Moment { step: self.progress.clock.step, time: self.progress.clock.time }
    }

    pub fn is_before(&self, target: Moment) -> bool {
        self.failure.is_none() && !self.moment().reaches(target)
    }

    pub fn run_chore(&mut self, chore: Chore, layer: usize) -> Result<()> {
        self.chores.run(chore, layer, self.progress.clock.time, &mut self.fields)
    }

    pub fn exchange(&mut self, array: Array) -> Result<()> {
        self.halos.exchange(&mut self.fields[array])
    }
}

/// Every method is collective. Unless it says otherwise, an error is this rank's alone.
pub trait Stepper<B: Backend> {
    fn stepping(&self, params: &Params) -> Stepping;
    /// Refuses an initial state from which no step can be taken, on all ranks.
    fn check_start(&mut self, _: &mut Ground<B>) -> Result<()> {
        Ok(())
    }
    fn advance(&mut self, ground: &mut Ground<B>, target: Moment) -> Result<()>;
    /// Waits for the steps, and fails on all ranks if any went wrong.
    fn settle(&mut self, ground: &mut Ground<B>) -> Result<()> {
        ground.comm.or_abort(ground.backend.drain())
    }
    /// Finds the discharge and the lakes of the present state, for a frame.
    fn route_water(&mut self, _: &mut Ground<B>) -> Result<()> {
        Ok(())
    }
}

/// Names a cell by its number, for a message.
pub fn describe_cell(params: &Params, cell: u64) -> String {
    let ([i, j, _], grid) = (params.grid.region().cell_at(cell as usize), params.grid);
    let on_map = params.map().map_or(String::new(), |Map { axes: [x, y], .. }| {
        format!(" ({}, {} on the map)", tidy(x.centers[i as usize]), tidy(y.centers[j as usize]))
    });
    format!("cell ({i}, {j}) at x = {}, y = {}{on_map}", grid.center(X, i), grid.center(Y, j))
}

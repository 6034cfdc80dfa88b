//! What a run reports: its series, and its warnings at the end.

use super::Basin;
use crate::backend::{Backend, Derived};
use crate::clock::Clock;
use crate::outputs::SERIES;
use crate::params::Params;
use halite_base::Result;
use halite_device::Real;
use halite_grid::{Precision, X, Y};
use halite_output::Numbers;

/// A closed basin that is further than this from its supply has lost deposits to rounding.
const MAX_IMBALANCE: f64 = 1e-3;
/// In meters. Where next to nothing moves, any rounding would be a large part of it.
const NEGLIGIBLE_THICKNESS: f64 = 1e-9;

/// Fewer readings than this cannot resolve a forcing that varies.
const FEWEST_FORCED_STEPS: u64 = 20;

impl<T: Real, B: Backend<T>> Basin<T, B> {
    /// Collective.
    pub(super) fn chosen_series(&mut self) -> Result<Numbers> {
        let mut entry = Numbers::default();
        for (group, quantities) in SERIES.chunks(3).enumerate() {
            if quantities.iter().any(|quantity| self.series.iter().any(|chosen| chosen.name == quantity.name))
            {
                entry.add_scalars(quantities.iter().copied().zip(self.series_group(group)?));
            }
        }
        Ok(entry)
    }

    /// Collective.
    pub(super) fn warnings(&mut self) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        if self.memo.left_range {
            warnings.push("the sand fraction left [0, 1], as the classic scheme allows; the conservative one keeps it within".into());
        }
        let Params { pace, .. } = &self.params;
        let is_forced = self.params.time_functions().any(|function| !function.is_constant());
        if is_forced
            && pace.dt.is_none()
            && pace.max_dt.is_infinite()
            && pace.end.time.is_finite()
            && self.memo.clock.step < pace.layers + FEWEST_FORCED_STEPS
        {
            warnings.push(format!(
                "the sea level and the rivers were read only {} times, once in each automatic step, which does not follow them; set run.max_dt to resolve them",
                self.memo.clock.step
            ));
        }
        let Clock { time, step, .. } = self.memo.clock;
        let mean_step = time / step.max(1) as f64;
        warnings.extend(self.params.time_functions().find(|it| it.has_peak_within(mean_step, time)).map(|it| {
            let key = if pace.dt.is_some() { "dt" } else { "max_dt" };
            format!("{} has a peak that is shorter than the mean step of {mean_step:.3e}, so the run may have missed it; resolve it with run.{key}", it.key)
        }));
        let (supplied, [deposited, moved]) =
            (self.memo.supplied[0][0] + self.memo.supplied[1][0], self.volume(Derived::Deposit)?);
        let area = self.active_area();
        let allowed =
            (MAX_IMBALANCE * if supplied > 0.0 { supplied } else { moved }).max(NEGLIGIBLE_THICKNESS * area);
        if self.params.free_box == self.params.grid.region() && (deposited - supplied).abs() > allowed {
            let in_f64 = if self.params.precision == Precision::F32 { "run in f64, and " } else { "" };
            warnings.push(format!(
                "the closed basin's volume is off: {deposited:.4e} m3 deposited, but {supplied:.4e} m3 supplied; small \
                 changes vanish against large elevations, so {in_f64}measure elevations from near the basin"
            ));
        }
        Ok(warnings)
    }

    fn active_area(&self) -> f64 {
        self.statistics.active_cells as f64 * self.params.grid.spacing[X] * self.params.grid.spacing[Y]
    }

    /// The net volume of a derived thickness, and a scale to judge its rounding by. Collective.
    fn volume(&mut self, kind: Derived) -> Result<[f64; 2]> {
        let derived = self.derive(kind, 0);
        self.comm.or_abort(derived)?;
        let thickness = self.statistics.summarize(&self.comm, (&self.fields.next, 0))?;
        let area = self.active_area();
        Ok([thickness.mean * area, thickness.std * area])
    }

    /// The three entries of `SERIES` from `3 * group` on.
    fn series_group(&mut self, group: usize) -> Result<[f64; 3]> {
        let [[sand, _], [mud, _]] = self.memo.supplied;
        match group {
            0 | 1 => self
                .statistics
                .summarize(&self.comm, (&self.fields.state, group))
                .map(|field| [field.min, field.mean, field.max]),
            2 => Ok([sand, mud, self.volume(Derived::Deposit)?[0]]),
            _ => Ok([self.volume(Derived::SandDeposit)?[0]; 3]),
        }
    }
}

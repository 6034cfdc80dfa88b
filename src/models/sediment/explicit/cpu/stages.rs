//! Steps of the conservative scheme over one band, all in one trip through memory.
//!
//! As in `kernels/sediment/conservative.cu`, each stage finishes the row south of the one that it is given, and an
//! inactive cell takes part at zero behind closed faces. The loops over a row are in `loops.rs`.

use std::ops::Range;

use super::band::Band;
use super::loops::{Row, Step, conductances, cut, slot, vectorized, without_nan};
use super::record::record_row;
use crate::explicit::kernels::Findings;
use crate::explicit::schedule::Instant;
use crate::params::InputField::*;
use crate::record::Record;
use crate::shared::Shared;
use halite_base::Result;
use halite_device::cpu::{Rows, TileWriter};
use halite_grid::{X, Y};

/// Pairs of rows hold h and s, or sand and mud. A ring of n holds row j as its number j mod n.
pub struct Scratch {
    /// For each stage and for the result, a ring of two pairs.
    states: Vec<Rows<f64>>,
    /// Likewise, for each stage.
    diffusivities: Vec<Rows<f64>>,
    /// A pair for each stage, of the row that it was given last.
    gains: Rows<f64>,
    /// A ring of the eastern and the southern conductances.
    faces: Vec<Rows<f64>>,
    /// A ring of 1 for an active cell, and else 0.
    active: Rows<f64>,
    supply: Rows<f64>,
    /// A row's gains, kept for the record.
    kept: Rows<f64>,
}

impl Scratch {
    pub fn new(width: usize, steps: usize) -> Result<Self> {
        // A step leaves out the first column.
        let rows = |count| Rows::aligned_at(1, width, count);
        let fours = |count| (0..count).map(|_| rows(4)).collect::<Result<_>>();
        Ok(Self {
            states: fours(steps + 1)?,
            diffusivities: fours(steps)?,
            gains: rows(2 * steps)?,
            faces: fours(steps)?,
            active: rows(steps + 1)?,
            supply: rows(2)?,
            kept: rows(2)?,
        })
    }
}

pub struct Stages<'a> {
    band: Band<'a>,
    instants: &'a [Instant],
    /// The band's, and those within reach.
    columns: Range<isize>,
    scratch: &'a mut Scratch,
    found: Findings,
}

impl<'a> Stages<'a> {
    pub fn new(band: Band<'a>, instants: &'a [Instant], scratch: &'a mut Scratch) -> Self {
        let reach = instants.len() as isize;
        let columns = band.tile.start[X] - reach..band.tile.end[X] + reach;
        Self { band, instants, columns, scratch, found: Findings::NONE }
    }

    /// `exports` is `Array::Gains`.
    pub fn sweep(
        mut self,
        mut new: TileWriter<'_, f64>,
        record: &Record<'_>,
        exports: Shared<'_>,
    ) -> Findings {
        let (rows, steps) = (self.band.tile.range(Y), self.instants.len());
        let first = rows.start - steps as isize;
        for row in first..rows.end + steps as isize {
            self.admit(row);
            let upcoming = self.upcoming(row + 1, &new);
            // Each stage needs a row less at either end.
            for stage in 0..steps.min((row - first) as usize / 2 + 1) {
                let j = row - stage as isize;
                self.band.now = &self.instants[stage];
                if stage == 0 || self.band.scheme.params.sea_level.is_some() {
                    self.find_conductances(stage, j);
                }
                let share = stage * upcoming.len() / steps..(stage + 1) * upcoming.len() / steps;
                self.step(stage, j, &upcoming[share], record, exports);
            }
            if row - steps as isize >= rows.start {
                self.store(row - steps as isize, &mut new);
            }
        }
        self.found
    }

    /// What is read and written when row j is admitted.
    fn upcoming(&self, j: isize, new: &TileWriter<'_, f64>) -> [*const f64; 6] {
        let (band, columns, steps) = (&self.band, &self.columns, self.instants.len() as isize);
        let j = j.min(band.tile.end[Y] + steps - 1);
        let new_h = new.array_start().wrapping_add(band.scheme.index(columns.start, (j - steps).max(0)));
        let (h, s) = (band.old(0, j, columns).as_ptr(), band.old(1, j, columns).as_ptr());
        let (sand, mud) = (band.input(Sand, j, columns).as_ptr(), band.input(Mud, j, columns).as_ptr());
        [h, s, sand, mud, new_h, new_h.wrapping_add(band.state[0].len())]
    }

    fn admit(&mut self, j: isize) {
        let (old_h, old_s) = (self.band.old(0, j, &self.columns), self.band.old(1, j, &self.columns));
        let [h, s] = self.scratch.states[0].pair_mut(slot(j, 2));
        let active = self.scratch.active.row_mut(slot(j, self.instants.len() + 1));
        vectorized!(self.band.scheme.simd, without_nan(old_h, old_s, h, s, active));
    }

    fn find_conductances(&mut self, stage: usize, j: isize) {
        let Scratch { states, diffusivities, faces, active, .. } = &mut *self.scratch;
        let (band, steps, count) = (&self.band, self.instants.len(), self.columns.len());
        let [own, south] = if band.scheme.params.sea_level.is_some() {
            let ([h, _], ring) = (states[stage].pair(slot(j, 2)), &mut diffusivities[stage]);
            band.diffusivities(j, &self.columns, h, ring.pair_mut(slot(j, 2)));
            [ring.pair(slot(j, 2)), ring.pair(slot(j - 1, 2))]
        } else {
            let on_land = |j| [band.input(Sand, j, &self.columns), band.input(Mud, j, &self.columns)];
            [on_land(j), on_land((j - 1).max(band.tile.start[Y] - steps as isize))]
        };
        let is_active = &active.row(slot(j, steps + 1))[..count];
        let eastern = ([&is_active[1..], is_active], cut(own, 1, count - 1));
        let southern = ([is_active, active.row(slot(j - 1, steps + 1))], south);
        for (axis, (active, other)) in [(X, eastern), (Y, southern)] {
            let weight = band.now.dt * band.scheme.constants.half_weights[axis];
            let [sand, mud] = faces[slot(j, steps)].pair_mut(axis);
            vectorized!(band.scheme.simd, conductances(weight, active, [own, other], sand, mud));
        }
    }

    /// Takes row `north`, and puts the new state of the row before it where the next stage finds that.
    fn step(
        &mut self,
        stage: usize,
        north: isize,
        upcoming: &[*const f64],
        record: &Record<'_>,
        exports: Shared<'_>,
    ) {
        let (band, columns, scratch) = (&self.band, &self.columns, &mut *self.scratch);
        let (j, count, constants) = (north - 1, columns.len(), band.scheme.constants);
        let steps = self.instants.len();
        let [taken, finished] = scratch.states.get_disjoint_mut([stage, stage + 1]).expect("they differ");
        let (own, old) = (taken.pair(slot(north, 2)), taken.pair(slot(j, 2)));
        let faces = &scratch.faces[slot(north, steps)];
        let step = Step { constants, own, south: old, faces: [faces.pair(0), faces.pair(1)], upcoming };
        let (gains, [h, s]) = (scratch.gains.pair_mut(stage), finished.pair_mut(slot(j, 2)));
        let (unfixed, is_own_row) = (band.scheme.unfixed(j, columns), band.tile.range(Y).contains(&j));
        let (simd, result) = (band.scheme.simd, [&mut *h, &mut *s]);

        // The row before the first is of no use, and may not be stored.
        let is_sound = if j < band.tile.start[Y] - steps as isize || band.only_transports(j, columns) {
            vectorized!(simd, step.take::<true>(count, gains, result))
        } else {
            vectorized!(simd, step.take::<false>(count, gains, result));
            if is_own_row && band.scheme.params.sums_exports() {
                band.add_exports(j, [&h[steps..], &s[steps..]], exports);
            }
            [h[0], s[0], h[count - 1], s[count - 1]] = [0.0; 4];
            let supply = band.supply(j, columns, &mut scratch.supply);
            let subsidence = band.input(Subsidence, j, columns);
            let row = Row { constants, dt: band.now.dt, old, supply, subsidence };
            let is_recorded = is_own_row && band.scheme.params.pace.layers > 0;
            if is_recorded {
                scratch.kept.row_mut(0).copy_from_slice(h);
                scratch.kept.row_mut(1).copy_from_slice(s);
            }
            let (new_h, new_s) = (&mut h[..count], &mut *s);
            let is_finite = vectorized!(simd, row.finish_all(new_h, new_s));
            if is_recorded {
                record_row(band, j, &row, scratch.kept.pair(0), record, s);
            }
            is_finite
        };
        if !is_sound && is_own_row {
            band.find_failure(j, [&h[steps..], &s[steps..]], &mut self.found);
        }
        for kept in [0..unfixed.start.max(1), unfixed.end.min(count - 1)..count] {
            h[kept.clone()].copy_from_slice(&old[0][kept.clone()]);
            s[kept.clone()].copy_from_slice(&old[1][kept]);
        }
        if j >= band.tile.start[Y] - steps as isize {
            band.keep_marked(j, columns, old[0], h);
            band.keep_marked(j, columns, old[1], s);
        }
    }

    fn store(&self, j: isize, new: &mut TileWriter<'_, f64>) {
        let (steps, nothing) = (self.instants.len(), f64::NAN);
        let active = &self.scratch.active.row(slot(j, steps + 1))[steps..];
        for (field, values) in self.scratch.states[steps].pair(slot(j, 2)).into_iter().enumerate() {
            let row = new.row(j, field as isize);
            vectorized!(self.band.scheme.simd, {
                for ((stored, &value), &active) in row.iter_mut().zip(&values[steps..]).zip(active) {
                    *stored = if active > 0.0 { value } else { nothing };
                }
            });
        }
    }
}

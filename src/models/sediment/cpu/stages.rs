//! Steps of the conservative scheme over one band, all in one trip through memory.
//!
//! As in `kernels/sediment/conservative.cu`, each stage finishes the row south of the one that it is given, and an
//! inactive cell takes part at zero behind closed faces. The loops over a row are in `loops.rs`.

use std::ops::Range;

use super::band::Band;
use super::loops::{Row, Step, conductances, cut, without_nan};
use super::record::Strata;
use crate::backend::Findings;
use crate::params::Given;
use crate::physics::Mix;
use crate::scheme::Instant;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::{Rows, TileWriter};
use halite_grid::{X, Y};

/// Pairs of rows hold h and s, or sand and mud. A ring of n holds row j as its number j mod n.
pub struct Scratch<T> {
    /// For each stage and for the result, a ring of two pairs.
    states: Vec<Rows<T>>,
    /// Likewise, for each stage.
    diffusivities: Vec<Rows<T>>,
    /// A pair for each stage, of the row that it was given last.
    gains: Rows<T>,
    /// A ring of the eastern and the southern conductances.
    faces: Vec<Rows<T>>,
    /// A ring of 1 for an active cell, and else 0.
    active: Rows<T>,
    supply: Rows<T>,
}

impl<T: Real> Scratch<T> {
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
        })
    }
}

fn slot(j: isize, length: usize) -> usize {
    j.rem_euclid(length as isize) as usize
}

pub struct Stages<'a, T> {
    band: Band<'a, T>,
    instants: &'a [Instant<T>],
    /// The band's, and those within reach.
    columns: Range<isize>,
    scratch: &'a mut Scratch<T>,
    found: Findings,
}

impl<'a, T: Real> Stages<'a, T> {
    pub fn new(band: Band<'a, T>, instants: &'a [Instant<T>], scratch: &'a mut Scratch<T>) -> Self {
        let columns =
            band.tile.start[X] - instants.len() as isize..band.tile.end[X] + instants.len() as isize;
        Self { band, instants, columns, scratch, found: Findings::NONE }
    }

    #[inline(always)]
    pub fn sweep(mut self, mut new: TileWriter<'_, T>, mut record: TileWriter<'_, T>) -> Findings {
        let (rows, steps) = (self.band.tile.range(Y), self.instants.len());
        let first = rows.start - steps as isize;
        for row in first..rows.end + steps as isize {
            self.admit(row);
            let upcoming = self.upcoming(row + 1, &new);
            // Each stage needs a row less at either end.
            for stage in 0..steps.min((row - first) as usize / 2 + 1) {
                let j = row - stage as isize;
                self.band.now = &self.instants[stage];
                if stage == 0 || self.band.scheme.marine.contains(&true) {
                    self.find_conductances(stage, j);
                }
                let share = stage * upcoming.len() / steps..(stage + 1) * upcoming.len() / steps;
                self.step(stage, j, &upcoming[share], &mut record);
            }
            if row - steps as isize >= rows.start {
                self.store(row - steps as isize, &mut new);
            }
        }
        self.found
    }

    /// What is read and written when row j is admitted.
    #[inline(always)]
    fn upcoming(&self, j: isize, new: &TileWriter<'_, T>) -> [*const T; 6] {
        let (band, block, steps) = (&self.band, &self.band.scheme.block, self.instants.len() as isize);
        let j = j.min(band.tile.end[Y] + steps - 1);
        let written = new
            .array_start()
            .wrapping_add(block.view_from([self.columns.start, (j - steps).max(0), 0]).start);
        let [h, s] = [0, 1].map(|field| band.old(field, j, &self.columns).as_ptr());
        let [sand, mud] = [Given::Sand, Given::Mud].map(|name| band.given(name, j, &self.columns).as_ptr());
        [h, s, sand, mud, written, written.wrapping_add(block.stored())]
    }

    #[inline(always)]
    fn admit(&mut self, j: isize) {
        let (old_h, old_s) = (self.band.old(0, j, &self.columns), self.band.old(1, j, &self.columns));
        let [h, s] = self.scratch.states[0].pair_mut(slot(j, 2));
        without_nan(old_h, old_s, h, s, self.scratch.active.row_mut(slot(j, self.instants.len() + 1)));
    }

    #[inline(always)]
    fn find_conductances(&mut self, stage: usize, j: isize) {
        let (Scratch { states, diffusivities, faces, active, .. }, count) =
            (&mut *self.scratch, self.columns.len());
        let (band, steps) = (&self.band, self.instants.len());
        let [own, south] = if band.scheme.marine.contains(&true) {
            let [a, b] = diffusivities[stage].pair_mut(slot(j, 2));
            band.diffusivities(
                j,
                &self.columns,
                states[stage].pair(slot(j, 2))[0],
                [&mut a[..count], &mut b[..count]],
            );
            [j, j - 1].map(|j| diffusivities[stage].pair(slot(j, 2)))
        } else {
            let rows = [j, (j - 1).max(band.tile.start[Y] - steps as isize)];
            rows.map(|j| [Given::Sand, Given::Mud].map(|name| band.given(name, j, &self.columns)))
        };
        let [is_active, is_south_active] = [j, j - 1].map(|j| &active.row(slot(j, steps + 1))[..count]);
        let ([east_sand, east_mud, south_sand, south_mud], weights) = (
            faces[slot(j, steps)].first_mut(),
            self.band.scheme.constants.half_weights.map(|weight| self.band.now.dt * weight),
        );
        conductances(
            weights[X],
            [&is_active[1..], is_active],
            [own, cut(own, 1, count - 1)],
            east_sand,
            east_mud,
        );
        conductances(weights[Y], [is_active, is_south_active], [own, south], south_sand, south_mud);
    }

    /// Takes row `north`, and puts the new state of the row before it where the next stage finds that.
    #[inline(always)]
    fn step(&mut self, stage: usize, north: isize, upcoming: &[*const T], record: &mut TileWriter<'_, T>) {
        let (steps, Self { band, columns, scratch, found, .. }) = (self.instants.len(), self);
        let (j, count, constants) = (north - 1, columns.len(), band.scheme.constants);
        let [given, finished] = scratch.states.get_disjoint_mut([stage, stage + 1]).expect("they differ");
        let (old, faces) = (given.pair(slot(j, 2)), &scratch.faces[slot(north, steps)]);
        let step = Step {
            constants,
            own: given.pair(slot(north, 2)),
            south: old,
            faces: [faces.pair(0), faces.pair(1)],
            upcoming,
        };
        let (gains, [h, s]) = (scratch.gains.pair_mut(stage), finished.pair_mut(slot(j, 2)));
        let unfixed = band.unfixed(j, columns);
        let active = scratch.active.row(slot(j, steps + 1));
        let is_own_row = band.tile.range(Y).contains(&j);
        let own = (unfixed.start.max(steps)..unfixed.end.min(count - steps))
            .filter(|&n| is_own_row && active[n] > T::ZERO);

        // The row before the first is of no use, and may not be stored.
        let is_sound = if j < band.tile.start[Y] - steps as isize || band.only_transports(j, columns) {
            step.take::<true>(count, gains, [h, s])
        } else {
            step.take::<false>(count, gains, [h, s]);
            [h[0], s[0], h[count - 1], s[count - 1]] = [T::ZERO; 4];
            let (supply, subsidence) =
                (band.supply(j, columns, &mut scratch.supply), band.given(Given::Subsidence, j, columns));
            let row = Row { constants, dt: band.now.dt, old, supply, subsidence };
            if band.scheme.layers > 0 {
                let (basement, layers, open_layer) =
                    (band.given(Given::Basement, j, columns), band.scheme.layers, band.now.layer as usize);
                for n in own.clone() {
                    let mut strata =
                        Strata { record, j, n: n - steps, layers, open_layer, basement: basement[n] };
                    (h[n], s[n]) = row.finish(
                        n,
                        Mix { sand: h[n], mud: s[n] },
                        #[inline(always)]
                        |layer, rise| strata.remix(layer, rise),
                    );
                }
            }
            band.scheme.layers == 0 && row.finish_all(&mut h[..count], s)
        };
        if !is_sound
            && is_own_row
            && let Some(n) = own.clone().find(|&n| !(h[n].is_finite() && s[n].is_finite()))
        {
            found.failure = found.failure.min(band.failure_at(columns.start + n as isize, j));
        }
        for kept in [0..unfixed.start.max(1), unfixed.end.min(count - 1)..count] {
            h[kept.clone()].copy_from_slice(&old[0][kept.clone()]);
            s[kept.clone()].copy_from_slice(&old[1][kept]);
        }
    }

    #[inline(always)]
    fn store(&self, j: isize, new: &mut TileWriter<'_, T>) {
        let (steps, nothing) = (self.instants.len(), T::from_f32(f32::NAN));
        let active = &self.scratch.active.row(slot(j, steps + 1))[steps..];
        for (field, values) in self.scratch.states[steps].pair(slot(j, 2)).into_iter().enumerate() {
            for ((stored, &value), &active) in
                new.row(j, field as isize).iter_mut().zip(&values[steps..]).zip(active)
            {
                *stored = if active > T::ZERO { value } else { nothing };
            }
        }
    }
}

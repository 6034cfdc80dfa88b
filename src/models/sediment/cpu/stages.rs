//! Steps of the conservative scheme over one band, all in one trip through memory.
//!
//! As in `kernels/sediment/conservative.cu`, each stage finishes the row south of the one that it is given, and an
//! inactive cell takes part at zero behind closed faces. Each loop is a function of its own, so that the
//! compiler knows that its results overlap no input, and vectorizes it.

use std::ops::Range;

use super::band::Band;
use super::record::Strata;
use crate::device::Real;
use crate::device::cpu::{Rows, TileWriter};
use crate::error::Result;
use crate::grid::{X, Y};
use crate::models::sediment::backend::Findings;
use crate::models::sediment::params::Given;
use crate::models::sediment::physics::{self, Constants, Mix};
use crate::models::sediment::scheme::Instant;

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
    westward: Rows<T>,
    supply: Rows<T>,
}

impl<T: Real> Scratch<T> {
    pub fn new(width: usize, steps: usize) -> Result<Self> {
        let fours = |count| (0..count).map(|_| Rows::new(width, 4)).collect::<Result<_>>();
        Ok(Self {
            states: fours(steps + 1)?,
            diffusivities: fours(steps)?,
            gains: Rows::new(width, 2 * steps)?,
            faces: fours(steps)?,
            active: Rows::new(width, steps + 1)?,
            westward: Rows::new(width, 2)?,
            supply: Rows::new(width, 2)?,
        })
    }
}

fn slot(j: isize, length: usize) -> usize {
    j.rem_euclid(length as isize) as usize
}

#[inline(always)]
fn mix<T: Copy>([sand, mud]: [&[T]; 2], n: usize) -> Mix<T> {
    Mix { sand: sand[n], mud: mud[n] }
}

#[inline(always)]
fn cut<T>([first, second]: [&[T]; 2], start: usize, count: usize) -> [&[T]; 2] {
    [&first[start..][..count], &second[start..][..count]]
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
            // Each stage needs a row less at either end.
            for stage in 0..steps.min((row - first) as usize / 2 + 1) {
                let j = row - stage as isize;
                self.band.now = &self.instants[stage];
                if stage == 0 || self.band.scheme.marine.contains(&true) {
                    self.find_conductances(stage, j);
                }
                self.gather(stage, j);
                self.finish(stage, j - 1, &mut record);
            }
            if row - steps as isize >= rows.start {
                self.store(row - steps as isize, &mut new);
            }
        }
        self.found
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
        let (steps, [a, b]) = (self.instants.len(), diffusivities[stage].pair_mut(slot(j, 2)));
        self.band.diffusivities(
            j,
            &self.columns,
            states[stage].pair(slot(j, 2))[0],
            [&mut a[..count], &mut b[..count]],
        );
        let ([own, south], [is_active, is_south_active]) = (
            [j, j - 1].map(|j| diffusivities[stage].pair(slot(j, 2))),
            [j, j - 1].map(|j| &active.row(slot(j, steps + 1))[..count]),
        );
        let ([east_sand, east_mud, south_sand, south_mud], weights) = (
            faces[slot(j, steps)].first_mut(),
            self.band.scheme.constants.half_weights.map(|weight| self.band.now.dt * weight),
        );
        conductances(
            weights[X],
            [&is_active[1..], is_active],
            [own, cut(own, 1, count)],
            east_sand,
            east_mud,
        );
        conductances(weights[Y], [is_active, is_south_active], [own, south], south_sand, south_mud);
    }

    /// Takes row j, and puts the gains of row j − 1 where the next stage finds that row.
    #[inline(always)]
    fn gather(&mut self, stage: usize, j: isize) {
        let (Scratch { states, gains, faces, westward, .. }, count) =
            (&mut *self.scratch, self.columns.len());
        let ([given, finished], faces) = (
            states.get_disjoint_mut([stage, stage + 1]).expect("they differ"),
            &faces[slot(j, self.instants.len())],
        );
        let ([own, south], [sand, mud]) = ([j, j - 1].map(|j| given.pair(slot(j, 2))), westward.pair_mut(0));
        cross_eastern_faces(own, faces.pair(0), &mut sand[1..count], &mut mud[1..count]);
        sand[count] = T::ZERO;
        mud[count] = T::ZERO;
        let ([sand, mud], [whole_sand, whole_mud]) =
            (gains.pair_mut(stage), finished.pair_mut(slot(j - 1, 2)));
        cross_southern_faces(
            [south, own, faces.pair(1), westward.pair(0)],
            &mut sand[..count],
            mud,
            whole_sand,
            whole_mud,
        );
    }

    /// Turns the gains of row j into its new state.
    #[inline(always)]
    fn finish(&mut self, stage: usize, j: isize, record: &mut TileWriter<'_, T>) {
        let (steps, Self { band, columns, scratch, found, .. }) = (self.instants.len(), self);
        if j < band.tile.start[Y] - steps as isize {
            return;
        }
        let [given, finished] = scratch.states.get_disjoint_mut([stage, stage + 1]).expect("they differ");
        let (old, [h, s], unfixed) =
            (given.pair(slot(j, 2)), finished.pair_mut(slot(j, 2)), band.unfixed(j, columns));
        let row = Row {
            constants: band.scheme.constants,
            dt: band.now.dt,
            old,
            supply: band.supply(j, columns, &mut scratch.supply),
            subsidence: band.given(Given::Subsidence, j, columns),
        };
        let active = scratch.active.row(slot(j, steps + 1));
        let is_own_row = band.tile.range(Y).contains(&j);
        let own = (unfixed.start.max(steps)..unfixed.end.min(columns.len() - steps))
            .filter(|&n| is_own_row && active[n] > T::ZERO);
        let has_doubt = band.scheme.layers > 0 || !row.finish_all(&mut h[..columns.len()], s);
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
        if has_doubt && let Some(n) = own.clone().find(|&n| !(h[n].is_finite() && s[n].is_finite())) {
            found.failure = found.failure.min(band.failure_at(columns.start + n as isize, j));
        }
        for fixed in [0..unfixed.start, unfixed.end..columns.len()] {
            h[fixed.clone()].copy_from_slice(&old[0][fixed.clone()]);
            s[fixed.clone()].copy_from_slice(&old[1][fixed]);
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

/// What turns a row's gains into its new state.
struct Row<'a, T> {
    constants: Constants<T>,
    dt: T,
    old: [&'a [T]; 2],
    supply: [&'a [T]; 2],
    subsidence: &'a [T],
}

impl<T: Real> Row<'_, T> {
    /// The sand fraction is NaN if the top layer has run out.
    #[inline(always)]
    fn finish(&self, n: usize, gained: Mix<T>, remix: impl FnOnce(Mix<T>, T) -> Mix<T>) -> (T, T) {
        let gained = physics::with_supply(gained, self.dt, mix(self.supply, n));
        let rise = gained.sand + gained.mud;
        let layer = remix(physics::top_layer(&self.constants, self.old[1][n], gained), rise);
        let fraction = physics::sand_fraction(layer);
        (
            physics::subsided(self.old[0][n] + rise, self.dt, self.subsidence[n]),
            if physics::is_sound(layer) { fraction } else { T::from_f32(f32::NAN) },
        )
    }

    /// Without a record. Gives whether all results are finite.
    #[inline(always)]
    fn finish_all(&self, h: &mut [T], s: &mut [T]) -> bool {
        let (count, mut is_finite) = (h.len(), true);
        let (row, s) = (
            Row {
                old: cut(self.old, 0, count),
                supply: cut(self.supply, 0, count),
                subsidence: &self.subsidence[..count],
                ..*self
            },
            &mut s[..count],
        );
        for n in 0..count {
            (h[n], s[n]) = row.finish(n, Mix { sand: h[n], mud: s[n] }, |layer, _| layer);
            is_finite &= (h[n] + s[n]).is_finite();
        }
        is_finite
    }
}

#[inline(always)]
fn without_nan<T: Real>(old_h: &[T], old_s: &[T], h: &mut [T], s: &mut [T], active: &mut [T]) {
    for ((((&old_h, &old_s), h), s), active) in old_h.iter().zip(old_s).zip(h).zip(s).zip(active) {
        (*h, *s, *active) = if old_h.is_nan() { (T::ZERO, T::ZERO, T::ZERO) } else { (old_h, old_s, T::ONE) };
    }
}

/// For as many faces as the first of `active` has cells.
#[inline(always)]
fn conductances<T: Real>(
    weight: T,
    active: [&[T]; 2],
    [one, other]: [[&[T]; 2]; 2],
    sand: &mut [T],
    mud: &mut [T],
) {
    let count = active[0].len();
    let (active, one, other, sand, mud) = (
        cut(active, 0, count),
        cut(one, 0, count),
        cut(other, 0, count),
        &mut sand[..count],
        &mut mud[..count],
    );
    for n in 0..count {
        let face = physics::conductance(weight * (active[0][n] * active[1][n]), mix(one, n), mix(other, n));
        (sand[n], mud[n]) = (face.sand, face.mud);
    }
}

#[inline(always)]
fn cross_eastern_faces<T: Real>(state: [&[T]; 2], faces: [&[T]; 2], sand: &mut [T], mud: &mut [T]) {
    let count = sand.len();
    let ([h, s], [next_h, next_s], faces, mud) =
        (cut(state, 0, count), cut(state, 1, count), cut(faces, 0, count), &mut mud[..count]);
    for n in 0..count {
        let flux = physics::carried(mix(faces, n), physics::split_rise([h[n], s[n]], [next_h[n], next_s[n]]));
        (sand[n], mud[n]) = (flux.sand, flux.mud);
    }
}

/// Completes the southern row's gains, and replaces them with the start of this row's.
#[inline(always)]
fn cross_southern_faces<T: Real>(
    [south, own, faces, westward]: [[&[T]; 2]; 4],
    sand: &mut [T],
    mud: &mut [T],
    whole_sand: &mut [T],
    whole_mud: &mut [T],
) {
    let count = sand.len();
    let ([south_h, south_s], [h, s], faces) =
        (cut(south, 0, count), cut(own, 0, count), cut(faces, 0, count));
    let (west, east) = (cut(westward, 0, count), cut(westward, 1, count));
    let (mud, whole_sand, whole_mud) = (&mut mud[..count], &mut whole_sand[..count], &mut whole_mud[..count]);
    for n in 0..count {
        let (face, rise) = (mix(faces, n), physics::split_rise([south_h[n], south_s[n]], [h[n], s[n]]));
        let whole = physics::with_north(Mix { sand: sand[n], mud: mud[n] }, face, rise);
        let begun = physics::without_north([mix(west, n), mix(east, n)], face, rise);
        (whole_sand[n], whole_mud[n], sand[n], mud[n]) = (whole.sand, whole.mud, begun.sand, begun.mud);
    }
}

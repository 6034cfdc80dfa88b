//! The passes that take a cell with its four neighbors: the classic scheme's step, and the rate.
//! The loops are plain, and the compiler vectorizes them.

use std::ops::Range;

use super::band::Band;
use super::loops::{RUN, cut, request};
use crate::backend::{Findings, Pass};
use crate::params::Given;
use crate::physics::{self, Cross, Mix};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::{Rows, TileWriter};
use halite_grid::{X, Y};

/// Rings hold row j as their row j mod 3.
pub struct Scratch<T> {
    /// Rings of what the first stage needs: K and p, or k.
    coefficients: [Rows<T>; 2],
    /// Rings of the classic scheme's H, p and Δh.
    risen: [Rows<T>; 3],
    supply: Rows<T>,
    /// The new h and s.
    result: Rows<T>,
}

impl<T: Real> Scratch<T> {
    pub fn new(width: usize) -> Result<Self> {
        let rows = || Rows::new(width, 3);
        Ok(Self {
            coefficients: [rows()?, rows()?],
            risen: [rows()?, rows()?, rows()?],
            supply: rows()?,
            result: rows()?,
        })
    }
}

fn slot(j: isize) -> usize {
    j.rem_euclid(3) as usize
}

/// A run of cells and their four neighbors, all cut to one length so that loops need no bounds checks.
struct Crosses<'a, T>([&'a [T]; 5]);

impl<'a, T: Copy> Crosses<'a, T> {
    /// The rows start one cell before the run.
    #[inline(always)]
    fn new([south, middle, north]: [&'a [T]; 3], count: usize) -> Self {
        Self([
            &middle[1..][..count],
            &middle[..count],
            &middle[2..][..count],
            &south[1..][..count],
            &north[1..][..count],
        ])
    }

    #[inline(always)]
    fn cut(&self, start: usize, count: usize) -> Self {
        let ([center, west], [east, south]) =
            (cut([self.0[0], self.0[1]], start, count), cut([self.0[2], self.0[3]], start, count));
        Self([center, west, east, south, &self.0[4][start..][..count]])
    }

    #[inline(always)]
    fn at(&self, n: usize) -> Cross<T> {
        Cross { center: self.0[0][n], around: [self.0[1][n], self.0[2][n], self.0[3][n], self.0[4][n]] }
    }
}

impl<T: Real> Band<'_, T> {
    #[inline(always)]
    pub fn sweep(&self, pass: Pass, scratch: &mut Scratch<T>, mut new: TileWriter<'_, T>) -> Findings {
        let mut found = Findings::NONE;
        let (columns, rows) = (self.tile.range(X), self.tile.range(Y));
        let reach = 1 + isize::from(pass == Pass::Update);
        for row in rows.start - reach..rows.end + reach {
            self.coefficients(pass, row, columns.start - reach..columns.end + reach, scratch);
            if pass == Pass::Update && row >= rows.start {
                self.classic_rise(row - 1, scratch);
            }
            let j = row - reach;
            match pass {
                _ if j < rows.start => {}
                Pass::Rate => found.largest_rate = found.largest_rate.max(self.largest_rate(j, scratch)),
                Pass::Update => {
                    self.classic_fraction(j, scratch);
                    self.store(j, &scratch.result, &mut new, &mut found);
                }
            }
        }
        found
    }

    #[inline(always)]
    fn old_crosses(&self, field: usize, j: isize, columns: &Range<isize>) -> Crosses<'_, T> {
        let wider = &(columns.start - 1..columns.end + 1);
        Crosses::new(
            [self.old(field, j - 1, wider), self.old(field, j, wider), self.old(field, j + 1, wider)],
            columns.len(),
        )
    }

    #[inline(always)]
    fn coefficients(&self, pass: Pass, j: isize, columns: Range<isize>, scratch: &mut Scratch<T>) {
        let (count, [first, second]) = (columns.len(), &mut scratch.coefficients);
        let (a, b) = (&mut first.row_mut(slot(j))[..count], &mut second.row_mut(slot(j))[..count]);
        let s = self.old(1, j, &columns);
        self.diffusivities(j, &columns, self.old(0, j, &columns), [a, b]);
        if pass == Pass::Rate {
            (0..count).for_each(|n| a[n] = physics::larger(a[n], b[n]));
        } else {
            (0..count)
                .for_each(|n| (a[n], b[n]) = (physics::mixed_diffusivity(s[n], a[n], b[n]), a[n] * s[n]));
        }
    }

    /// As the bits of an f64, which sort as the rates do.
    #[inline(always)]
    fn largest_rate(&self, j: isize, scratch: &mut Scratch<T>) -> u64 {
        let (columns, count) = (&self.tile.range(X), self.tile.size()[X]);
        let (h, k) =
            (self.old_crosses(0, j, columns), Crosses::new(scratch.coefficients[0].ring(slot(j - 1)), count));
        let [sand, mud] = self.supply(j, columns, &mut scratch.supply);
        let (subsidence, unfixed) = (self.given(Given::Subsidence, j, columns), self.unfixed(j, columns));
        // The next row to be read arrives meanwhile.
        let next = (j + 2).min(self.tile.end[Y]);
        let upcoming = [
            self.old(0, next, columns),
            self.given(Given::Sand, next, columns),
            self.given(Given::Mud, next, columns),
        ]
        .map(<[T]>::as_ptr);
        let mut largest = 0;
        for start in unfixed.clone().step_by(RUN) {
            request(&upcoming, start);
            let count = RUN.min(unfixed.end - start);
            let (h, k, [sand, mud]) =
                (h.cut(start, count), k.cut(start, count), cut([sand, mud], start, count));
            let subsidence = &subsidence[start..][..count];
            for n in 0..count {
                let supply = Mix { sand: sand[n], mud: mud[n] };
                let rate = physics::rate(&self.scheme.constants, &h.at(n), &k.at(n), supply, subsidence[n]);
                let rate = if h.at(n).center.is_nan() { T::ZERO } else { physics::larger(rate, T::ZERO) };
                largest = rate.to_f64().to_bits().max(largest);
            }
        }
        largest
    }

    /// The classic scheme's first stage, one cell beyond the band.
    #[inline(always)]
    fn classic_rise(&self, j: isize, scratch: &mut Scratch<T>) {
        let (columns, count) = (&(self.tile.start[X] - 1..self.tile.end[X] + 1), self.tile.size()[X] + 2);
        let (h, k) =
            (self.old_crosses(0, j, columns), Crosses::new(scratch.coefficients[0].ring(slot(j - 1)), count));
        let [sand, mud] = self.supply(j, columns, &mut scratch.supply).map(|row| &row[..count]);
        let [risen, p, rise] = scratch.risen.each_mut().map(|ring| &mut ring.row_mut(slot(j))[..count]);
        for n in 0..count {
            rise[n] = physics::classic_rise(
                &self.scheme.constants,
                self.now.dt,
                &h.at(n),
                &k.at(n),
                Mix { sand: sand[n], mud: mud[n] },
            );
        }
        p.copy_from_slice(&scratch.coefficients[1].row(slot(j))[1..][..count]);
        risen.copy_from_slice(self.old(0, j, columns));
        self.unfixed(j, columns).for_each(|n| risen[n] = risen[n] + rise[n]);
    }

    #[inline(always)]
    fn classic_fraction(&self, j: isize, scratch: &mut Scratch<T>) {
        let (c, dt, columns, count) =
            (&self.scheme.constants, self.now.dt, &self.tile.range(X), self.tile.size()[X]);
        let (h, p) = (
            Crosses::new(scratch.risen[0].ring(slot(j - 1)), count),
            Crosses::new(scratch.risen[1].ring(slot(j - 1)), count),
        );
        let (rise, sand) = (
            &scratch.risen[2].row(slot(j))[1..][..count],
            &self.supply(j, columns, &mut scratch.supply)[0][..count],
        );
        let (s, subsidence) = (self.old(1, j, columns), self.given(Given::Subsidence, j, columns));
        let [new_h, new_s] = scratch.result.first_mut().map(|row| &mut row[..count]);
        for n in 0..count {
            let mixed = physics::classic_fraction(c, dt, &[h.at(n), p.at(n)], s[n], rise[n], sand[n]);
            new_s[n] = if c.top_layer + rise[n] > T::ZERO { mixed } else { T::from_f32(f32::NAN) };
            new_h[n] = physics::subsided(h.at(n).center, dt, subsidence[n]);
        }
    }

    /// Free cells take their results, and the others keep their values.
    #[inline(always)]
    fn store(&self, j: isize, result: &Rows<T>, new: &mut TileWriter<'_, T>, found: &mut Findings) {
        let (columns, unfixed) = (&self.tile.range(X), self.unfixed(j, &self.tile.range(X)));
        let (h, mut is_sound) = (&self.old(0, j, columns)[unfixed.clone()], true);
        for field in 0..2 {
            let (row, old) = (new.row(j, field as isize), self.old(field, j, columns));
            row[..unfixed.start].copy_from_slice(&old[..unfixed.start]);
            row[unfixed.end..].copy_from_slice(&old[unfixed.end..]);
            for ((stored, &value), &h) in
                row[unfixed.clone()].iter_mut().zip(&result.row(field)[unfixed.clone()]).zip(h)
            {
                *stored = if h.is_nan() { h } else { value };
                is_sound &= h.is_nan() | value.is_finite();
            }
        }
        found.left_range |=
            new.row(j, 1)[unfixed.clone()].iter().fold(false, |left, &s| left | (s < T::ZERO) | (s > T::ONE));
        if !is_sound {
            let has_failed = |&(n, h): &(usize, &T)| {
                !(h.is_nan() || result.row(0)[n].is_finite() && result.row(1)[n].is_finite())
            };
            let first = unfixed.zip(h).find(has_failed).map_or(0, |failed| failed.0) as isize;
            found.failure = found.failure.min(self.failure_at(columns.start + first, j));
        }
    }
}

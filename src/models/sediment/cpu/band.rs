//! One pass over one band of rows. The loops are plain, and the compiler vectorizes them.

use std::ops::Range;

use crate::device::Real;
use crate::device::cpu::{HostBuffer, Rows, TileWriter};
use crate::error::Result;
use crate::grid::{Region, X, Y};
use crate::models::sediment::backend::{Findings, Pass};
use crate::models::sediment::params::{Given, unfixed_columns};
use crate::models::sediment::physics::{self, Cross, Mix};
use crate::models::sediment::scheme::{Instant, Scheme};

/// Rings hold row j as their row j mod 3.
pub struct Scratch<T> {
    /// Rings of what the first stage needs: a and b, or K and p, or k.
    coefficients: [Rows<T>; 2],
    /// Rings of the classic scheme's H, p and Δh.
    risen: [Rows<T>; 3],
    supply: Rows<T>,
    /// ΔS and ΔM, and then the new h and s.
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
    fn at(&self, n: usize) -> Cross<T> {
        Cross { center: self.0[0][n], around: [self.0[1][n], self.0[2][n], self.0[3][n], self.0[4][n]] }
    }
}

pub struct Band<'a, T> {
    pub scheme: &'a Scheme<T>,
    pub now: &'a Instant<T>,
    pub given: &'a [Option<HostBuffer<T>>],
    pub uniform_rows: &'a [Vec<T>],
    pub state: &'a [T],
    pub tile: Region,
}

impl<T: Real> Band<'_, T> {
    #[inline(always)]
    pub fn sweep(
        &self,
        pass: Pass,
        scratch: &mut Scratch<T>,
        mut new: TileWriter<'_, T>,
        mut record: TileWriter<'_, T>,
    ) -> Findings {
        let mut found = Findings::NONE;
        let (columns, rows) = (self.tile.range(X), self.tile.range(Y));
        let is_classic = pass == Pass::Update && self.scheme.classic;
        let reach = 1 + isize::from(is_classic);
        let keeps_coefficients = pass == Pass::Rate || is_classic || self.scheme.marine.contains(&true);
        for row in rows.start - reach..rows.end + reach {
            if keeps_coefficients {
                self.coefficients(pass, row, columns.start - reach..columns.end + reach, scratch);
            }
            if is_classic && row >= rows.start {
                self.classic_rise(row - 1, scratch);
            }
            let j = row - reach;
            match pass {
                _ if j < rows.start => continue,
                Pass::Rate => found.largest_rate = found.largest_rate.max(self.largest_rate(j, scratch)),
                Pass::Update if is_classic => self.classic_fraction(j, scratch),
                Pass::Update => self.conservative(j, keeps_coefficients, scratch, &mut record),
            }
            if pass == Pass::Update {
                self.store(j, &scratch.result, &mut new, &mut found);
            }
        }
        found
    }

    /// A row of the elevation (0) or the sand fraction (1).
    #[inline(always)]
    fn old(&self, field: usize, j: isize, columns: &Range<isize>) -> &[T] {
        let block = &self.scheme.block;
        &self.state[field * block.stored() + block.view_from([columns.start, j, 0]).start..][..columns.len()]
    }

    #[inline(always)]
    fn given(&self, name: Given, j: isize, columns: &Range<isize>) -> &[T] {
        let start = self.scheme.block.view_from([columns.start, j, 0]).start;
        &self.given[name as usize]
            .as_ref()
            .map_or(&self.uniform_rows[name as usize][..], |stored| &stored[start..])[..columns.len()]
    }

    #[inline(always)]
    fn old_crosses(&self, field: usize, j: isize, columns: &Range<isize>) -> Crosses<'_, T> {
        let wider = &(columns.start - 1..columns.end + 1);
        Crosses::new(
            [self.old(field, j - 1, wider), self.old(field, j, wider), self.old(field, j + 1, wider)],
            columns.len(),
        )
    }

    /// The cells of a row that no fixed side holds, counted from the first of `columns`.
    #[inline(always)]
    fn unfixed(&self, j: isize, columns: &Range<isize>) -> Range<usize> {
        let free = unfixed_columns(&self.scheme.free_box, columns.clone(), j);
        (free.start - columns.start) as usize..(free.end - columns.start) as usize
    }

    #[inline(always)]
    fn coefficients(&self, pass: Pass, j: isize, columns: Range<isize>, scratch: &mut Scratch<T>) {
        let (c, count, [first, second]) = (&self.scheme.constants, columns.len(), &mut scratch.coefficients);
        let (a, b) = (&mut first.row_mut(slot(j))[..count], &mut second.row_mut(slot(j))[..count]);
        let (h, s) = (self.old(0, j, &columns), self.old(1, j, &columns));
        for (row, land, marine, has_marine) in [
            (&mut *a, Given::Sand, Given::SeaSand, self.scheme.marine[0]),
            (b, Given::Mud, Given::SeaMud, self.scheme.marine[1]),
        ] {
            let (land, marine) = (self.given(land, j, &columns), self.given(marine, j, &columns));
            for n in 0..count {
                row[n] = if has_marine {
                    physics::blend(land[n], marine[n], physics::wetness(c, self.now.sea_level[0], h[n]))
                } else {
                    land[n]
                };
            }
        }
        let b = &mut second.row_mut(slot(j))[..count];
        if pass == Pass::Rate {
            (0..count).for_each(|n| a[n] = physics::larger(a[n], b[n]));
        } else if self.scheme.classic {
            (0..count)
                .for_each(|n| (a[n], b[n]) = (physics::mixed_diffusivity(s[n], a[n], b[n]), a[n] * s[n]));
        }
    }

    /// The sources, and the rivers on the grid's sides.
    #[inline(always)]
    fn supply<'a>(&'a self, j: isize, columns: &Range<isize>, rows: &'a mut Rows<T>) -> [&'a [T]; 2] {
        let sources = [self.given(Given::SandSource, j, columns), self.given(Given::MudSource, j, columns)];
        let (origin, count, mut copied) = (self.scheme.block.origin(), columns.len(), false);
        let [sand, mud] = rows.first_mut().map(|row| &mut row[..count]);
        for (influx, river) in self.scheme.influxes.iter().zip(&self.now.rivers) {
            let index = influx.index - origin[influx.axis];
            let fed = match influx.axis {
                X => index.max(columns.start)..(index + 1).min(columns.end),
                _ => {
                    if index == j {
                        columns.clone()
                    } else {
                        0..0
                    }
                }
            };
            for i in fed {
                let (n, cover) = ((i - columns.start) as usize, influx.cover([origin[X] + i, origin[Y] + j]));
                if cover > 0.0 {
                    if !std::mem::replace(&mut copied, true) {
                        sand.copy_from_slice(sources[0]);
                        mud.copy_from_slice(sources[1]);
                    }
                    sand[n] = sand[n] + river.supply[0].sand * T::from_f64(cover);
                    mud[n] = mud[n] + river.supply[0].mud * T::from_f64(cover);
                }
            }
        }
        if copied { [sand, mud] } else { sources }
    }

    /// As the bits of an f64, which sort as the rates do.
    #[inline(always)]
    fn largest_rate(&self, j: isize, scratch: &mut Scratch<T>) -> u64 {
        let (columns, count) = (&self.tile.range(X), self.tile.size()[X]);
        let (h, k) =
            (self.old_crosses(0, j, columns), Crosses::new(scratch.coefficients[0].ring(slot(j - 1)), count));
        let [sand, mud] = self.supply(j, columns, &mut scratch.supply).map(|row| &row[..count]);
        let (subsidence, rates) =
            (self.given(Given::Subsidence, j, columns), &mut scratch.result.row_mut(0)[..count]);
        for n in 0..count {
            let rate = physics::rate(
                &self.scheme.constants,
                &h.at(n),
                &k.at(n),
                Mix { sand: sand[n], mud: mud[n] },
                subsidence[n],
            );
            rates[n] = if h.at(n).center.is_nan() { T::ZERO } else { physics::larger(rate, T::ZERO) };
        }
        rates[self.unfixed(j, columns)].iter().fold(0, |largest, rate| largest.max(rate.to_f64().to_bits()))
    }

    #[inline(always)]
    fn conservative(&self, j: isize, kept: bool, scratch: &mut Scratch<T>, record: &mut TileWriter<'_, T>) {
        let (c, dt, columns, count) =
            (self.scheme.constants, self.now.dt, &self.tile.range(X), self.tile.size()[X]);
        let wider = &(columns.start - 1..columns.end + 1);
        let rows_of = |name: Given| match kept {
            true => scratch.coefficients[name as usize].ring(slot(j - 1)),
            false => [j - 1, j, j + 1].map(|j| self.given(name, j, wider)),
        };
        let (a, b) = (Crosses::new(rows_of(Given::Sand), count), Crosses::new(rows_of(Given::Mud), count));
        let (h, s) = (self.old_crosses(0, j, columns), self.old_crosses(1, j, columns));
        let [sand, mud] = self.supply(j, columns, &mut scratch.supply).map(|row| &row[..count]);
        let [first, second] = scratch.result.first_mut().map(|row| &mut row[..count]);
        gains(&c, dt, [h, s, a, b], [sand, mud], first, second);

        let (h, s, subsidence) =
            (self.old(0, j, columns), self.old(1, j, columns), self.given(Given::Subsidence, j, columns));
        let finish = |n: usize, gained: Mix<T>, layer: Mix<T>| {
            let fraction =
                if physics::is_sound(layer) { physics::sand_fraction(layer) } else { T::from_f32(f32::NAN) };
            (physics::subsided(h[n] + (gained.sand + gained.mud), dt, subsidence[n]), fraction)
        };
        if self.scheme.layers == 0 {
            for n in 0..count {
                let gained = Mix { sand: first[n], mud: second[n] };
                (first[n], second[n]) = finish(n, gained, physics::top_layer(&c, s[n], gained));
            }
            return;
        }
        let (basement, open_layer) = (self.given(Given::Basement, j, columns), self.now.layer as isize);
        for n in self.unfixed(j, columns).filter(|&n| !h[n].is_nan()) {
            let gained = Mix { sand: first[n], mud: second[n] };
            let (rise, mut layer) = (gained.sand + gained.mud, physics::top_layer(&c, s[n], gained));
            if rise < T::ZERO {
                layer = physics::with_uncovered(layer, -rise, self.erode(record, (j, n), basement[n], -rise));
            } else if rise > T::ZERO {
                for (field, added) in
                    [(2 * open_layer, rise), (2 * open_layer + 1, physics::sand_fraction(layer) * rise)]
                {
                    let stored = &mut record.row(j, field)[n];
                    *stored = *stored + added;
                }
            }
            (first[n], second[n]) = finish(n, gained, layer);
        }
    }

    /// Takes `depth` off the layers, youngest first, and then off the basement. Gives the sand freed.
    #[inline(always)]
    fn erode(&self, record: &mut TileWriter<'_, T>, (j, n): (isize, usize), basement: T, mut depth: T) -> T {
        let mut freed = T::ZERO;
        for layer in (0..=self.now.layer as isize).rev() {
            let mut thickness = record.row(j, 2 * layer)[n];
            if thickness > T::ZERO {
                freed =
                    freed + physics::strip(&mut depth, &mut thickness, &mut record.row(j, 2 * layer + 1)[n]);
                record.row(j, 2 * layer)[n] = thickness;
            }
            if depth <= T::ZERO {
                return freed;
            }
        }
        let eroded = &mut record.row(j, 2 * self.scheme.layers as isize)[n];
        *eroded = *eroded + depth;
        freed + depth * basement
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
        if self.scheme.classic {
            found.left_range |= new.row(j, 1)[unfixed.clone()]
                .iter()
                .fold(false, |left, &s| left | (s < T::ZERO) | (s > T::ONE));
        }
        if !is_sound {
            let has_failed = |&(n, h): &(usize, &T)| {
                !(h.is_nan() || result.row(0)[n].is_finite() && result.row(1)[n].is_finite())
            };
            let first = unfixed.zip(h).find(has_failed).map_or(0, |failed| failed.0) as isize;
            let (block, origin) = (&self.scheme.block, self.scheme.block.origin());
            let cell = block.grid.cell_number([origin[X] + columns.start + first, origin[Y] + j, 0]);
            found.failure = found.failure.min([self.now.step + 1, cell]);
        }
    }
}

/// A function of its own, so that the compiler knows that the results overlap no input.
#[inline(always)]
fn gains<T: Real>(
    c: &physics::Constants<T>,
    dt: T,
    [h, s, a, b]: [Crosses<'_, T>; 4],
    supply: [&[T]; 2],
    sand: &mut [T],
    mud: &mut [T],
) {
    for n in 0..sand.len() {
        let gained = physics::gain(
            c,
            dt,
            &[h.at(n), s.at(n), a.at(n), b.at(n)],
            Mix { sand: supply[0][n], mud: supply[1][n] },
        );
        (sand[n], mud[n]) = (gained.sand, gained.mud);
    }
}

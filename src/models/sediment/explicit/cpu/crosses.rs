//! The passes that take a cell with its four neighbors: the classic scheme's step, and the rate.
//! The loops are plain, and the compiler vectorizes them.

use std::ops::Range;

use super::band::Band;
use super::loops::{RUN, cut, mix, prefetch_run, slot, vectorized};
use crate::explicit::kernels::Findings;
use crate::params::InputField::*;
use crate::physics::{self, Cross, larger};
use halite_base::Result;
use halite_device::cpu::{Rows, TileWriter};
use halite_grid::{X, Y};

/// Rings hold row j as their row j mod 3.
pub struct Scratch {
    /// Rings of what the first stage needs: K and p, or k.
    coefficients: [Rows<f64>; 2],
    /// Rings of the classic scheme's H, p and Δh.
    risen: [Rows<f64>; 3],
    supply: Rows<f64>,
    /// The new h and s.
    result: Rows<f64>,
}

impl Scratch {
    pub fn new(width: usize) -> Result<Self> {
        let rows = || Rows::new(width, 3);
        let (coefficients, risen) = ([rows()?, rows()?], [rows()?, rows()?, rows()?]);
        Ok(Self { coefficients, risen, supply: rows()?, result: rows()? })
    }
}

/// A run of cells and their four neighbors. A loop first cuts all to one length, so that it needs no bounds checks.
struct Crosses<'a>([&'a [f64]; 5]);

impl<'a> Crosses<'a> {
    /// The rows start one cell before the run.
    fn new([south, middle, north]: [&'a [f64]; 3]) -> Self {
        Self([&middle[1..], middle, &middle[2..], &south[1..], &north[1..]])
    }

    #[inline(always)]
    fn cut(&self, start: usize, count: usize) -> Self {
        let [center, west] = cut([self.0[0], self.0[1]], start, count);
        let [east, south] = cut([self.0[2], self.0[3]], start, count);
        Self([center, west, east, south, &self.0[4][start..][..count]])
    }

    #[inline(always)]
    fn at(&self, n: usize) -> Cross {
        Cross { center: self.0[0][n], around: [self.0[1][n], self.0[2][n], self.0[3][n], self.0[4][n]] }
    }
}

impl Band<'_> {
    /// As the bits of an f64, which sort as the rates do.
    pub fn find_rate(&self, scratch: &mut Scratch) -> u64 {
        let (mut largest, rows) = (0, self.tile.range(Y));
        let columns = &(self.tile.start[X] - 1..self.tile.end[X] + 1);
        for j in rows.start - 1..rows.end + 1 {
            let [a, b] = self.coefficients(j, columns, scratch);
            vectorized!(self.scheme.simd, a.iter_mut().zip(b).for_each(|(a, b)| *a = larger(*a, *b)));
            if j > rows.start {
                largest = largest.max(self.largest_rate(j - 1, scratch));
            }
        }
        largest
    }

    pub fn classic_step(&self, scratch: &mut Scratch, mut new: TileWriter<'_, f64>) -> Findings {
        let (mut found, rows) = (Findings::NONE, self.tile.range(Y));
        let columns = &(self.tile.start[X] - 2..self.tile.end[X] + 2);
        for j in rows.start - 2..rows.end + 2 {
            let ([a, b], s) = (self.coefficients(j, columns, scratch), self.old(1, j, columns));
            vectorized!(self.scheme.simd, {
                for ((a, b), &s) in a.iter_mut().zip(b).zip(s) {
                    (*a, *b) = (physics::mixed_diffusivity(s, *a, *b), *a * s);
                }
            });
            if j >= rows.start {
                self.classic_rise(j - 1, scratch);
            }
            if j - 2 >= rows.start {
                self.classic_fraction(j - 2, scratch);
                for (field, new) in scratch.result.pair_mut(0).into_iter().enumerate() {
                    self.keep_marked(
                        j - 2,
                        &self.tile.range(X),
                        self.old(field, j - 2, &self.tile.range(X)),
                        new,
                    );
                }
                self.store(j - 2, scratch.result.pair(0), &mut new, &mut found);
            }
        }
        found
    }

    fn elevations(&self, j: isize, columns: &Range<isize>) -> Crosses<'_> {
        let wider = &(columns.start - 1..columns.end + 1);
        Crosses::new([self.old(0, j - 1, wider), self.old(0, j, wider), self.old(0, j + 1, wider)])
    }

    /// Fills row `j` of both rings with the diffusivities, from which the coefficients are then made.
    fn coefficients<'a>(&self, j: isize, columns: &Range<isize>, of: &'a mut Scratch) -> [&'a mut [f64]; 2] {
        let ([a, b], count) = (&mut of.coefficients, columns.len());
        let (a, b) = (&mut a.row_mut(slot(j, 3))[..count], b.row_mut(slot(j, 3)));
        self.diffusivities(j, columns, self.old(0, j, columns), [a, b]);
        [a, b]
    }

    fn largest_rate(&self, j: isize, scratch: &mut Scratch) -> u64 {
        let (columns, h) = (&self.tile.range(X), self.elevations(j, &self.tile.range(X)));
        let k = Crosses::new(scratch.coefficients[0].ring(slot(j - 1, 3)));
        let supply = self.supply(j, columns, &mut scratch.supply);
        let (subsidence, unfixed) = (self.input(Subsidence, j, columns), self.scheme.unfixed(j, columns));
        // The next row to be read arrives meanwhile.
        let next = (j + 2).min(self.tile.end[Y]);
        let (sand, mud) = (self.input(Sand, next, columns), self.input(Mud, next, columns));
        let upcoming = [self.old(0, next, columns).as_ptr(), sand.as_ptr(), mud.as_ptr()];
        let (constants, marks) = (self.scheme.constants, self.input(Fixed, j, columns));
        vectorized!(self.scheme.simd, {
            let mut largest = 0;
            for start in unfixed.clone().step_by(RUN) {
                prefetch_run(&upcoming, start);
                let count = RUN.min(unfixed.end - start);
                let (h, k, supply) = (h.cut(start, count), k.cut(start, count), cut(supply, start, count));
                let [subsidence, marks] = cut([subsidence, marks], start, count);
                for n in 0..count {
                    let faces = physics::face_rates(&constants, &h.at(n), &k.at(n));
                    let rate = physics::rate(&constants, faces, mix(supply, n), subsidence[n]);
                    let rate =
                        if h.at(n).center.is_nan() | (marks[n] != 0.0) { 0.0 } else { larger(rate, 0.0) };
                    largest = rate.to_bits().max(largest);
                }
            }
            largest
        })
    }

    /// The classic scheme's first stage, one cell beyond the band.
    fn classic_rise(&self, j: isize, scratch: &mut Scratch) {
        let (constants, dt) = (self.scheme.constants, self.now.dt);
        let columns = &(self.tile.start[X] - 1..self.tile.end[X] + 1);
        let (count, h) = (columns.len(), self.elevations(j, columns));
        let k = Crosses::new(scratch.coefficients[0].ring(slot(j - 1, 3)));
        let supply = self.supply(j, columns, &mut scratch.supply);
        let [risen, p, rise] = scratch.risen.each_mut().map(|ring| &mut ring.row_mut(slot(j, 3))[..count]);
        p.copy_from_slice(&scratch.coefficients[1].row(slot(j, 3))[1..][..count]);
        risen.copy_from_slice(self.old(0, j, columns));
        let unfixed = self.scheme.unfixed(j, columns);
        vectorized!(self.scheme.simd, {
            let (h, k, supply) = (h.cut(0, rise.len()), k.cut(0, rise.len()), cut(supply, 0, rise.len()));
            for (n, rise) in (0..rise.len()).zip(&mut *rise) {
                *rise = physics::classic_rise(&constants, dt, &h.at(n), &k.at(n), mix(supply, n));
            }
            risen[unfixed.clone()].iter_mut().zip(&rise[unfixed]).for_each(|(h, &rise)| *h += rise);
        });
        let risen = scratch.risen[0].row_mut(slot(j, 3));
        self.keep_marked(j, columns, self.old(0, j, columns), risen);
    }

    fn classic_fraction(&self, j: isize, scratch: &mut Scratch) {
        let (c, dt) = (self.scheme.constants, self.now.dt);
        let (columns, count) = (&self.tile.range(X), self.tile.size()[X]);
        let ([h, p, rise], south) = (&scratch.risen, slot(j - 1, 3));
        let (h, p, rise) = (Crosses::new(h.ring(south)), Crosses::new(p.ring(south)), rise.row(slot(j, 3)));
        let [sand, _] = self.supply(j, columns, &mut scratch.supply);
        let (s, subsidence) = (self.old(1, j, columns), self.input(Subsidence, j, columns));
        let [new_h, new_s] = scratch.result.pair_mut(0);
        vectorized!(self.scheme.simd, {
            let (h, p, rise) = (h.cut(0, count), p.cut(0, count), &rise[1..][..count]);
            let ([s, sand], subsidence) = (cut([s, sand], 0, count), &subsidence[..count]);
            let (new_h, new_s) = (&mut new_h[..count], &mut new_s[..count]);
            for n in 0..count {
                let mixed = physics::classic_fraction(&c, dt, &[h.at(n), p.at(n)], s[n], rise[n], sand[n]);
                new_s[n] = if c.top_layer + rise[n] > 0.0 { mixed } else { f64::NAN };
                new_h[n] = physics::subsided(h.at(n).center, dt, subsidence[n]);
            }
        });
    }

    /// Free cells take their results, and the others keep their values.
    fn store(&self, j: isize, result: [&[f64]; 2], new: &mut TileWriter<'_, f64>, found: &mut Findings) {
        let (columns, unfixed) = (&self.tile.range(X), self.scheme.unfixed(j, &self.tile.range(X)));
        let h = &self.old(0, j, columns)[unfixed.clone()];
        for (field, values) in cut(result, unfixed.start, unfixed.len()).into_iter().enumerate() {
            let (row, old) = (new.row(j, field as isize), self.old(field, j, columns));
            row[..unfixed.start].copy_from_slice(&old[..unfixed.start]);
            row[unfixed.end..].copy_from_slice(&old[unfixed.end..]);
            let row = &mut row[unfixed.clone()];
            let (is_sound, left_range) = vectorized!(self.scheme.simd, {
                let (mut is_sound, mut left_range) = (true, false);
                for ((stored, &value), &h) in row.iter_mut().zip(values).zip(h) {
                    *stored = if h.is_nan() { h } else { value };
                    is_sound &= h.is_nan() | value.is_finite();
                    left_range |= (*stored < 0.0) | (*stored > 1.0);
                }
                (is_sound, left_range)
            });
            found.left_range |= u64::from(field == 1 && left_range);
            if !is_sound {
                self.find_failure(j, result, found);
            }
        }
    }
}

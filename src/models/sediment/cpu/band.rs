//! A band of rows, and what the passes over it read.

use std::ops::Range;

use crate::params::{Given, unfixed_columns};
use crate::physics;
use crate::scheme::{Instant, Scheme};
use halite_device::Real;
use halite_device::cpu::{HostBuffer, Rows};
use halite_grid::{Region, X, Y};

#[derive(Clone, Copy)]
pub struct Band<'a, T> {
    pub scheme: &'a Scheme<T>,
    pub now: &'a Instant<T>,
    pub given: &'a [Option<HostBuffer<T>>],
    pub uniform_rows: &'a [Vec<T>],
    pub state: &'a [T],
    pub tile: Region,
}

impl<T: Real> Band<'_, T> {
    /// A row of the elevation (0) or the sand fraction (1).
    #[inline(always)]
    pub fn old(&self, field: usize, j: isize, columns: &Range<isize>) -> &[T] {
        let block = &self.scheme.block;
        &self.state[field * block.stored() + block.view_from([columns.start, j, 0]).start..][..columns.len()]
    }

    #[inline(always)]
    pub fn given(&self, name: Given, j: isize, columns: &Range<isize>) -> &[T] {
        let start = self.scheme.block.view_from([columns.start, j, 0]).start;
        &self.given[name as usize]
            .as_ref()
            .map_or(&self.uniform_rows[name as usize][..], |stored| &stored[start..])[..columns.len()]
    }

    /// The cells of a row that no fixed side holds, counted from the first of `columns`.
    #[inline(always)]
    pub fn unfixed(&self, j: isize, columns: &Range<isize>) -> Range<usize> {
        let free = unfixed_columns(&self.scheme.free_box, columns.clone(), j);
        (free.start - columns.start) as usize..(free.end - columns.start) as usize
    }

    #[inline(always)]
    pub fn diffusivities(&self, j: isize, columns: &Range<isize>, h: &[T], rows: [&mut [T]; 2]) {
        let (c, sea_level) = (self.scheme.constants, self.now.sea_level[0]);
        let kinds =
            [[Given::Sand, Given::SeaSand], [Given::Mud, Given::SeaMud]].into_iter().zip(self.scheme.marine);
        for (row, ([land, marine], has_marine)) in rows.into_iter().zip(kinds) {
            let (land, marine) = (self.given(land, j, columns), self.given(marine, j, columns));
            if !has_marine {
                row.copy_from_slice(land);
                continue;
            }
            for (((value, &land), &marine), &h) in row.iter_mut().zip(land).zip(marine).zip(h) {
                *value = physics::blend(land, marine, physics::wetness(&c, sea_level, h));
            }
        }
    }

    /// Whether these cells have no supply, subsidence or record.
    #[inline(always)]
    pub fn only_transports(&self, j: isize, columns: &Range<isize>) -> bool {
        let (scheme, origin) = (self.scheme, self.scheme.block.origin());
        let is_zero =
            |name: Given| self.given[name as usize].is_none() && scheme.uniform[name as usize] == T::ZERO;
        let has_river = scheme.influxes.iter().any(|influx| match influx.axis {
            X => columns.contains(&(influx.index - origin[X])),
            _ => influx.index - origin[Y] == j,
        });
        scheme.layers == 0
            && !has_river
            && [Given::SandSource, Given::MudSource, Given::Subsidence].into_iter().all(is_zero)
    }

    /// The sources, and the rivers on the grid's sides.
    #[inline(always)]
    pub fn supply<'a>(&'a self, j: isize, columns: &Range<isize>, rows: &'a mut Rows<T>) -> [&'a [T]; 2] {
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

    pub fn failure_at(&self, i: isize, j: isize) -> [u64; 2] {
        let (block, origin) = (&self.scheme.block, self.scheme.block.origin());
        [self.now.step + 1, block.grid.cell_number([origin[X] + i, origin[Y] + j, 0])]
    }
}

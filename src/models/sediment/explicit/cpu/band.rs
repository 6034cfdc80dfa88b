//! A band of rows, and what the passes over it read.

use std::ops::Range;
use std::sync::Arc;

use super::loops::vectorized;
use crate::explicit::kernels::Findings;
use crate::explicit::schedule::Instant;
use crate::params::{Influx, InputField, InputField::*, Params, unfixed_columns};
use crate::physics::{self, Constants};
use crate::shared::Shared;
use halite_device::cpu::{Rows, simd::Simd};
use halite_grid::{Region, X, Y};

/// What is fixed for the run.
pub struct Scheme {
    pub params: Arc<Params>,
    pub simd: Simd,
    pub constants: Constants,
    /// By `InputField`: a row of each field that is one number.
    pub uniform_rows: Vec<Vec<f64>>,
    /// The local cells that a field holds.
    stored: Region,
    /// The global cell that is local cell 0.
    origin: [isize; 3],
    /// The local cells that no fixed side holds.
    free_box: Region,
}

impl Scheme {
    pub fn new(params: &Arc<Params>, stored: Region, origin: [isize; 3], width: usize, simd: Simd) -> Self {
        let uniform_rows = params.uniform_values().iter().map(|&value| vec![value; width]).collect();
        let (constants, free_box) = (params.constants(), params.free_box.relative_to(origin));
        Self { params: params.clone(), simd, constants, uniform_rows, stored, origin, free_box }
    }

    pub fn index(&self, i: isize, j: isize) -> usize {
        let Region { start, end } = &self.stored;
        ((j - start[Y]) * (end[X] - start[X]) + (i - start[X])) as usize
    }

    /// The cells of a row that no fixed side holds, counted from the first of `columns`.
    pub fn unfixed(&self, j: isize, columns: &Range<isize>) -> Range<usize> {
        let free = unfixed_columns(&self.free_box, columns.clone(), j);
        (free.start - columns.start) as usize..(free.end - columns.start) as usize
    }

    /// Those of `columns` in row `j` that lie on an influx's side.
    fn along_side(&self, influx: &Influx, j: isize, columns: &Range<isize>) -> Range<isize> {
        match (influx.axis, influx.index - self.origin[influx.axis]) {
            (X, i) => i.max(columns.start)..(i + 1).min(columns.end),
            (_, row) if row == j => columns.clone(),
            _ => 0..0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Band<'a> {
    pub scheme: &'a Scheme,
    pub now: &'a Instant,
    /// By `InputField`. One that is not stored is empty.
    pub inputs: &'a [&'a [f64]; InputField::COUNT],
    pub state: [&'a [f64]; 2],
    pub tile: Region,
}

impl Band<'_> {
    /// A row of the elevation (0) or the sand fraction (1).
    pub fn old(&self, field: usize, j: isize, columns: &Range<isize>) -> &[f64] {
        &self.state[field][self.scheme.index(columns.start, j)..][..columns.len()]
    }

    pub fn input(&self, field: InputField, j: isize, columns: &Range<isize>) -> &[f64] {
        match self.inputs[field as usize] {
            [] => &self.scheme.uniform_rows[field as usize][..columns.len()],
            stored => &stored[self.scheme.index(columns.start, j)..][..columns.len()],
        }
    }

    pub fn diffusivities(&self, j: isize, columns: &Range<isize>, h: &[f64], rows: [&mut [f64]; 2]) {
        let (constants, sea_level) = (self.scheme.constants, self.now.start.sea_level);
        for (row, (land, marine)) in rows.into_iter().zip([(Sand, MarineSand), (Mud, MarineMud)]) {
            let land = self.input(land, j, columns);
            if self.scheme.params.field(marine).is_none() {
                row[..land.len()].copy_from_slice(land);
                continue;
            }
            let marine = self.input(marine, j, columns);
            vectorized!(self.scheme.simd, {
                for (((value, &land), &marine), &h) in row.iter_mut().zip(land).zip(marine).zip(h) {
                    *value = physics::blend(land, marine, physics::wetness(&constants, sea_level, h));
                }
            });
        }
    }

    /// Whether these cells have no supply, subsidence, record or exports to sum.
    pub fn only_transports(&self, j: isize, columns: &Range<isize>) -> bool {
        let Scheme { params, uniform_rows, .. } = self.scheme;
        let is_zero = |field: usize| self.inputs[field].is_empty() && uniform_rows[field][0] == 0.0;
        params.pace.layers == 0
            && !params.sums_exports()
            && params.influxes.iter().all(|influx| self.scheme.along_side(influx, j, columns).is_empty())
            && [SandSource, MudSource, Subsidence].into_iter().all(|field| is_zero(field as usize))
    }

    /// The sources, and the influxes on the grid's sides.
    pub fn supply<'a>(&'a self, j: isize, columns: &Range<isize>, rows: &'a mut Rows<f64>) -> [&'a [f64]; 2] {
        let Scheme { params, origin, .. } = self.scheme;
        let sources = [self.input(SandSource, j, columns), self.input(MudSource, j, columns)];
        let ([sand, mud], count, mut copied) = (rows.pair_mut(0), columns.len(), false);
        for (influx, &flux) in params.influxes.iter().zip(&self.now.start.fluxes) {
            for i in self.scheme.along_side(influx, j, columns) {
                let (n, cover) = ((i - columns.start) as usize, influx.cover([origin[X] + i, origin[Y] + j]));
                if cover > 0.0 {
                    if !std::mem::replace(&mut copied, true) {
                        sand[..count].copy_from_slice(sources[0]);
                        mud[..count].copy_from_slice(sources[1]);
                    }
                    let supply = params.influx_supply(influx, flux);
                    sand[n] += supply.sand * cover;
                    mud[n] += supply.mud * cover;
                }
            }
        }
        if copied { [sand, mud] } else { sources }
    }

    /// Gives outlets and `fixed_cells` their old values back.
    pub fn keep_marked(&self, j: isize, columns: &Range<isize>, old: &[f64], new: &mut [f64]) {
        if !self.inputs[Fixed as usize].is_empty() {
            for ((new, &old), &mark) in new.iter_mut().zip(old).zip(self.input(Fixed, j, columns)) {
                *new = if mark == 0.0 { *new } else { old };
            }
        }
    }

    /// Adds the sand and the mud that the fixed cells of the band's row `j` have `gained` to `Array::Gains`.
    pub fn add_exports(&self, j: isize, gained: [&[f64]; 2], exports: Shared<'_>) {
        let columns = &self.tile.range(X);
        let (unfixed, first) = (self.scheme.unfixed(j, columns), self.scheme.index(columns.start, j));
        let (h, marks) = (self.old(0, j, columns), self.inputs[Fixed as usize].get(first..).unwrap_or(&[]));
        let marked = unfixed.clone().take(marks.len()).filter(|&n| marks[n] != 0.0);
        for n in
            (0..unfixed.start).chain(marked).chain(unfixed.end..columns.len()).filter(|&n| !h[n].is_nan())
        {
            for (field, gained) in (1..).zip(gained) {
                exports.set(field, first + n, exports.get(field, first + n) + gained[n]);
            }
        }
    }

    /// Notes the first free cell of the band's row `j` whose new state is not finite.
    pub fn find_failure(&self, j: isize, [h, s]: [&[f64]; 2], found: &mut Findings) {
        let (Scheme { params, origin, .. }, columns) = (self.scheme, &self.tile.range(X));
        let (old, marks) = (self.old(0, j, columns), self.input(Fixed, j, columns));
        let has_failed =
            |&n: &usize| !(old[n].is_nan() || marks[n] != 0.0 || h[n].is_finite() && s[n].is_finite());
        if let Some(n) = self.scheme.unfixed(j, columns).find(has_failed) {
            let cell = params.grid.cell_number([origin[X] + columns.start + n as isize, origin[Y] + j, 0]);
            found.failure = found.failure.min([self.now.step + 1, cell]);
        }
    }
}

//! The passes of a long step in which cells do not wait for each other. The twin of `kernels/sediment/long/passes.cuh`.

use std::ops::Range;

use super::cell::{Cell, Scene};
use crate::fields::{ACTIVE, Array::*, FREE};
use crate::long::kernels::{Pass, Step};
use crate::long::physics::{Bank, each_side, face_between, sum};
use crate::params::InputField::*;
use crate::physics::{Mix, blend, face_rate, larger, rate, smaller, wetness};
use halite_device::cpu::simd::{Simd, widened};
use halite_grid::{X, Y};
use halite_numerics::ExactSum;

/// No scaled term of the error counts for more.
const LARGEST_TERM: f64 = (1u64 << 52) as f64;
/// The part of the volume in transit that counts toward the size of the gains, so that a steady river takes long steps.
const TRANSIT_WEIGHT: f64 = 1e-6;

/// As in `Tally`.
#[derive(Default)]
pub struct Found {
    pub stiffness: u64,
    pub largest_rate: u64,
    pub largest_flow: u64,
    pub largest_gain: u64,
    pub not_failed_cell: u64,
    pub undrained_cells: u64,
    pub not_undrained_cell: u64,
    pub sums: [u128; 2],
    pub exported: [ExactSum; 2],
}

impl Found {
    pub fn merge(&mut self, other: Self) {
        self.stiffness = self.stiffness.max(other.stiffness);
        self.largest_rate = self.largest_rate.max(other.largest_rate);
        self.largest_flow = self.largest_flow.max(other.largest_flow);
        self.largest_gain = self.largest_gain.max(other.largest_gain);
        self.not_failed_cell = self.not_failed_cell.max(other.not_failed_cell);
        self.undrained_cells += other.undrained_cells;
        self.not_undrained_cell = self.not_undrained_cell.max(other.not_undrained_cell);
        for (n, exported) in other.exported.into_iter().enumerate() {
            self.sums[n] += other.sums[n];
            self.exported[n] = exported.plus(self.exported[n].clone());
        }
    }
}

pub fn run(pass: Pass, scene: &Scene<'_>, rows: Range<usize>, simd: Simd) -> Found {
    let (mut found, mut southern) = (Found::default(), Vec::new());
    for j in rows {
        widened(
            simd,
            #[inline(always)]
            || run_row(pass, scene, j as isize, &mut southern, &mut found),
        );
    }
    found
}

#[inline(always)]
fn run_row(pass: Pass, scene: &Scene<'_>, j: isize, southern: &mut Vec<Face>, found: &mut Found) {
    let cells = (0..scene.lattice.block.axes[X].cells).map(|i| scene.cell(i, j));
    match pass {
        Pass::Power => {
            for cell in cells {
                find_power(cell, found);
            }
        }
        Pass::Faces => find_faces(scene, j, southern, found),
        Pass::Volume => {
            for cell in cells {
                move_volume(cell, found);
            }
        }
        Pass::Finish => {
            for cell in cells {
                finish_step(cell, found);
            }
        }
    }
}

/// Numbers that are not negative sort as their bits do, and NaN comes last.
#[inline(always)]
fn raise(most: &mut u64, value: f64) {
    *most = value.abs().to_bits().max(*most);
}

#[inline(always)]
fn bank(cell: Cell<'_>) -> Bank {
    let (scene, h) = (cell.scene, cell.get(State, 0));
    let wet = wetness(&scene.constants, scene.step.sea_level, h);
    let (sand, mud) = (cell.input(Sand), cell.input(Mud));
    let diffusivities = Mix {
        sand: if scene.is_marine[0] { blend(sand, cell.input(MarineSand), wet) } else { sand },
        mud: if scene.is_marine[1] { blend(mud, cell.input(MarineMud), wet) } else { mud },
    };
    let river = Mix { sand: cell.input(RiverSand), mud: cell.input(RiverMud) };
    let power = if scene.has_rivers { cell.get(Power, 0) } else { 0.0 };
    Bank { h, s: cell.get(State, 1), diffusivities, river, power }
}

#[derive(Clone, Copy)]
struct Face {
    conductance: f64,
    /// What an explicit step would bring through it, to the cell west or south of it.
    pull: f64,
    ratio: f64,
    /// What it adds to the rates of the cell west or south of it, and of the other.
    rates: [f64; 2],
}

#[inline(always)]
fn face(scene: &Scene<'_>, axis: usize, own: &Bank, next: &Bank) -> Face {
    let ((diffusivity, ratio), rise) = (face_between(own, next), next.h - own.h);
    let conductance = scene.step.dt * (2.0 * scene.constants.half_weights[axis]) * diffusivity;
    if rise.is_nan() {
        Face { conductance: 0.0, pull: 0.0, ratio, rates: [0.0; 2] }
    } else {
        let bound = |bank: &Bank| larger(bank.diffusivities.sand, bank.diffusivities.mud);
        let face = scene.constants.half_weights[axis] * (bound(own) + bound(next));
        let rates = [face_rate(&scene.constants, face, -rise), face_rate(&scene.constants, face, rise)];
        Face { conductance, pull: conductance * rise, ratio, rates }
    }
}

/// Each face is found once. `southern` has the faces south of the row, unless it is the first, and gets those north of it.
#[inline(always)]
fn find_faces(scene: &Scene<'_>, j: isize, southern: &mut Vec<Face>, found: &mut Found) {
    if southern.is_empty() {
        let columns = 0..scene.lattice.block.axes[X].cells;
        southern
            .extend(columns.map(|i| face(scene, Y, &bank(scene.cell(i, j - 1)), &bank(scene.cell(i, j)))));
    }
    let mut own = bank(scene.cell(0, j));
    let mut west = face(scene, X, &bank(scene.cell(-1, j)), &own);
    for (i, south) in (0..).zip(southern) {
        let (cell, next) = (scene.cell(i, j), bank(scene.cell(i + 1, j)));
        let (east, north) = (face(scene, X, &own, &next), face(scene, Y, &own, &bank(cell.beyond(3))));
        let mut rise = f64::NAN;
        if cell.is(FREE) {
            let ((supply, _), subsidence) = (cell.supply(), cell.subsidence());
            let pulled = (east.pull - west.pull) + (north.pull - south.pull);
            rise = scene.step.dt * ((supply.sand + supply.mud) - subsidence) + pulled;
            let faces = sum([west.rates[1], east.rates[0], south.rates[1], north.rates[0]]);
            raise(&mut found.largest_rate, rate(&scene.constants, faces, supply, subsidence));
            raise(
                &mut found.stiffness,
                sum([west.conductance, east.conductance, south.conductance, north.conductance]),
            );
        }
        cell.set(Budget, 0, rise);
        cell.set(Conductance, X, east.conductance);
        cell.set(Conductance, Y, north.conductance);
        if !scene.has_uniform_ratio {
            cell.set(Ratio, X, east.ratio);
            cell.set(Ratio, Y, north.ratio);
        }
        (own, west, *south) = (next, east, north);
    }
}

#[inline(always)]
fn move_volume(cell: Cell<'_>, found: &mut Found) {
    let (scene, is_free, dt) = (cell.scene, cell.is(FREE), cell.scene.step.dt);
    let (surface, conductances) = (cell.get(State, 0) + cell.get(Offset, 0), cell.faces(Conductance));
    let flux = each_side!(side => {
        let other = cell.beyond(side);
        let drop = surface - (other.get(State, 0) + other.get(Offset, 0));
        if conductances[side] != 0.0 && (is_free || other.is(FREE)) { conductances[side] * drop } else { 0.0 }
    });
    let supply = if is_free { cell.supply().0 } else { Mix { sand: 0.0, mud: 0.0 } };
    let supplied = dt * (supply.sand + supply.mud);
    let rise = supplied - sum(flux);
    let mut sand = scene.constants.top_layer * cell.get(State, 1) + dt * supply.sand;
    if scene.has_record && is_free && rise < 0.0 {
        sand += scene.lattice.record.erode(cell.at, -rise);
    }
    cell.set(Next, X, flux[1]);
    cell.set(Next, Y, flux[3]);
    cell.set(Budget, 0, rise);
    cell.set(Budget, 1, sand);
    raise(&mut found.largest_flow, supplied + sum(each_side!(side => flux[side].abs())));
}

#[inline(always)]
fn finish_step(cell: Cell<'_>, found: &mut Found) {
    let (scene, Step { dt, term_scale, deposit_weight, layer, .. }) = (cell.scene, cell.scene.step);
    let whole = |term: f64| u128::from(smaller(term * term_scale, LARGEST_TERM) as i64 as u64);
    let (rise, carried, flux, per_year) = (cell.get(Budget, 0), cell.get(Budget, 1), cell.fluxes(), 1.0 / dt);
    let floor = TRANSIT_WEIGHT * sum(each_side!(side => larger(flux[side], 0.0))) * per_year;
    if !cell.is(FREE) {
        if cell.is(ACTIVE) && (rise + carried).is_finite() {
            found.exported[0].add(carried);
            found.exported[1].add(rise - carried);
        }
        found.sums[1] += whole(floor);
        return;
    }
    let sand = carried + dt * cell.supply().0.sand;
    let gains = Mix { sand: sand * per_year, mud: (rise - sand) * per_year };
    let (h, deposit) = ((cell.get(State, 0) + rise) - dt * cell.subsidence(), cell.get(Gains, 0) + rise);
    if scene.has_record && rise > 0.0 {
        scene.lattice.record.deposit(cell.at, layer as usize, rise, cell.get(State, 1));
    }
    let size = (gains.sand.abs() + gains.mud.abs()) + deposit_weight * deposit.abs();
    found.sums[0] += whole((gains.sand - cell.get(Gains, 1)).abs() + (gains.mud - cell.get(Gains, 2)).abs());
    found.sums[1] += whole(size + floor);
    raise(&mut found.largest_gain, size);
    cell.set(State, 0, h);
    cell.set(Gains, 0, deposit);
    cell.set(Gains, 1, gains.sand);
    cell.set(Gains, 2, gains.mud);
    if !(h + size).is_finite() {
        found.not_failed_cell =
            found.not_failed_cell.max(!scene.lattice.block.grid.cell_number(cell.global()));
    }
}

/// The power is that of the discharge for each meter of width. It fades with the depth of the sea or of a lake.
#[inline(always)]
fn find_power(cell: Cell<'_>, found: &mut Found) {
    let (Scene { step, constants, .. }, h) = (cell.scene, cell.get(State, 0));
    let (level, discharge, total) = (cell.get(Water, 0), cell.get(Flow, 0), cell.get(Flow, 1));
    let mut power = 0.0;
    if total > 0.0 {
        let [[west, east, south, north], _] = cell.drain_weights();
        let along_x = discharge * ((west + east) / total) / step.spacing[Y];
        let along_y = discharge * ((south + north) / total) / step.spacing[X];
        let dry = 1.0 - wetness(constants, larger(level, step.sea_level), h);
        power = halite_case::pow((along_x * along_x + along_y * along_y).sqrt(), step.exponent) * dry;
    }
    let depth = if level.is_finite() { level - h } else { 0.0 };
    cell.set(Power, 0, power);
    cell.set(Power, 1, if cell.is(ACTIVE) { depth } else { f64::NAN });
    if cell.is(ACTIVE) && !level.is_finite() {
        let number = cell.scene.lattice.block.grid.cell_number(cell.global());
        found.undrained_cells += 1;
        found.not_undrained_cell = found.not_undrained_cell.max(!number);
    }
}

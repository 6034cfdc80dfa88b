//! Random bodies against a naive reference, which scatters cells and faces into a dense matrix.

use ndarray::{Array1, Array2};

use super::{body, write_npy};
use crate::support::{Dice, Job, Outcome, assert_close, gpu, ranks_or_one};

const SPACING: [f64; 3] = [0.5, 0.3, 0.4];
const DT: f64 = 0.004;
const STEPS: usize = 6;

type Place = [usize; 3];

fn places(shape: Place) -> impl Iterator<Item = Place> + Clone {
    (0..shape.iter().product()).map(move |n| [n % shape[0], n / shape[0] % shape[1], n / shape[0] / shape[1]])
}

/// Cells of two solids (0 and 1) and a void (2), in a body that uses every kind of entry.
struct Sample {
    dimensions: usize,
    cells: Place,
    materials: Vec<usize>,
}

struct Equations {
    /// Without the films.
    conduction: Array2<f64>,
    capacity: Array1<f64>,
    source: Array1<f64>,
    /// For each boundary.
    films: [Array1<f64>; 4],
    loads: [Array1<f64>; 4],
    /// The entry that fixes a node, and its temperature.
    fixed: Vec<Option<(usize, f64)>>,
}

impl Sample {
    fn new(seed: u64, dimensions: usize) -> Self {
        let (mut dice, cells) = (Dice(seed), if dimensions == 2 { [19, 9, 1] } else { [6, 5, 4] });
        Self { dimensions, cells, materials: places(cells).map(|_| dice.below(3)).collect() }
    }

    /// `t` is the text that stands for time.
    fn job(&self, run: &str, t: &str) -> Job {
        let (d, capacity) = (self.dimensions, if t == "t" { ", heat_capacity = '2 + x'" } else { "" });
        let mask = |value| format!("mask = {{ file = 'cells.npy', value = {value} }}");
        let keys = format!(
            "initial = '5 + x*y'
            unknowns = 'nodes'
            material = [
                {{ name = 'a', conductivity = {:?}, source = 'sin(x) + (x/9 + 40*{t})^2' {capacity} }},
                {{ name = 'b', conductivity = '1 + y + z', source = 3, {} {capacity} }},
                {{ name = 'hole', void = true, {} }}]
            boundary = [
                {{ name = '0', smooth = false, heat_transfer_coefficient = '1 + x', ambient = 'y - 70*{t}' }},
                {{ name = '1', smooth = false, facing = 'hole', normal = ['+x', '-y'], flux = 'x + 90*{t}', heat_transfer_coefficient = 2, ambient = 1 }},
                {{ name = '2', side = 'x_min', material = 'b', temperature = 'y + 50*{t}' }},
                {{ name = '3', side = 'y_max', flux = -2, box = {{ size = {:?} }} }}]
            fixed = [{{ name = '4', material = 'a', temperature = 'x - z', box = {{ center = {:?}, size = {:?} }} }}]",
            &[2.0, 0.7, 5.0][..d], mask(1), mask(2), &[4.0, 9.0, 2.4][..d], &[2.0, 0.6, 0.8][..d], &[1.0, 0.6, 0.8][..d]
        );
        let job = body(&format!("shape = {:?}\nspacing = {:?}", &self.cells[..d], &SPACING[..d]), run, &keys);
        write_npy(&job, "cells.npy", &self.cells[..d], |place| self.material(place).unwrap() as f64);
        job
    }

    fn material(&self, cell: Place) -> Option<usize> {
        (0..3)
            .all(|a| cell[a] < self.cells[a])
            .then(|| self.materials[(cell[2] * self.cells[1] + cell[1]) * self.cells[0] + cell[0]])
    }

    fn nodes(&self) -> Place {
        [self.cells[0] + 1, self.cells[1] + 1, if self.dimensions == 3 { self.cells[2] + 1 } else { 1 }]
    }

    fn number(&self, [i, j, k]: Place) -> usize {
        (k * self.nodes()[1] + j) * self.nodes()[0] + i
    }

    fn point(&self, place: Place, within: f64) -> [f64; 3] {
        std::array::from_fn(
            |a| if a < self.dimensions { (place[a] as f64 + within) * SPACING[a] } else { 0.0 },
        )
    }

    fn corners(&self, cell: Place) -> impl Iterator<Item = Place> + Clone {
        places([2, 2, self.dimensions - 1]).map(move |corner| std::array::from_fn(|a| cell[a] + corner[a]))
    }

    fn conductivity(&self, cell: Place, axis: usize) -> f64 {
        let [_, y, z] = self.point(cell, 0.5);
        [[2.0, 0.7, 5.0][axis], 1.0 + y + z, 0.0][self.material(cell).unwrap()]
    }

    /// With the fixed temperatures of `now`, and the loads' least-squares lines over a span, read at a share of it.
    fn equations_at(&self, now: f64, [start, end]: [f64; 2], share: f64) -> Equations {
        let (t, middle) = (start + share * (end - start), start.midpoint(end));
        let (rise, lead) = (40.0 * (end - start), 40.0 * (t - middle));
        let line_of_square = |value: f64| value * value + rise * rise / 12.0 + 2.0 * value * lead;
        let (n, d) = (self.nodes().iter().product(), self.dimensions);
        let (volume, corners, zeros) =
            (SPACING[..d].iter().product::<f64>(), f64::from(1 << d), || Array1::zeros(n));
        let [films, loads] = [0, 1].map(|_| [0; 4].map(|_| zeros()));
        let mut e = Equations {
            conduction: Array2::zeros((n, n)),
            capacity: zeros(),
            source: zeros(),
            films,
            loads,
            fixed: vec![None; n],
        };
        for cell in places(self.cells).filter(|&cell| self.material(cell) != Some(2)) {
            let (center, is_b) = (self.point(cell, 0.5), self.material(cell) == Some(1));
            for node in self.corners(cell) {
                let (i, [x, y, z]) = (self.number(node), self.point(node, 0.0));
                e.source[i] += if is_b {
                    3.0
                } else {
                    center[0].sin() + line_of_square(center[0] / 9.0 + 40.0 * middle)
                } * volume
                    / corners;
                e.capacity[i] += (2.0 + center[0]) * volume / corners;
                let is_in_box =
                    [(x - 2.0) / 1.0, (y - 0.6) / 0.6, if d == 3 { (z - 0.8) / 0.8 } else { 0.0 }]
                        .iter()
                        .all(|part| part.abs() < 0.501);
                if is_in_box && !is_b {
                    e.fixed[i] = Some((4, x - z));
                }
                for axis in 0..d {
                    let (is_upper, mut other, mut beyond, mut face) =
                        (node[axis] > cell[axis], node, cell, center);
                    other[axis] = 2 * cell[axis] + 1 - node[axis];
                    let link =
                        self.conductivity(cell, axis) * volume / (corners / 2.0 * SPACING[axis].powi(2));
                    e.conduction[[i, i]] += link;
                    e.conduction[[i, self.number(other)]] -= link;

                    (beyond[axis], face[axis]) =
                        (if is_upper { cell[axis] + 1 } else { cell[axis].wrapping_sub(1) }, [x, y, z][axis]);
                    let (boundary, h, load) = match (self.material(beyond), axis, is_upper) {
                        (Some(0 | 1), ..) => continue,
                        (None, 1, true) if face[0] < 2.0 && face[2] < 1.2 => (3, 0.0, -2.0),
                        (None, 0, false) if is_b => (2, 0.0, 0.0),
                        (Some(_), 0, true) | (Some(_), 1, false) => (1, 2.0, face[0] + 90.0 * t + 2.0),
                        _ => (0, 1.0 + face[0], (1.0 + face[0]) * (face[1] - 70.0 * t)),
                    };
                    e.films[boundary][i] += h * volume / SPACING[axis] / (corners / 2.0);
                    e.loads[boundary][i] += load * volume / SPACING[axis] / (corners / 2.0);
                    if boundary == 2 {
                        e.fixed[i].get_or_insert((2, y + 50.0 * now));
                    }
                }
            }
        }
        e
    }

    fn equations(&self) -> Equations {
        self.equations_at(0.0, [0.0; 2], 0.5)
    }

    /// The last temperatures, their rate of change in the last stage, and the equations then. `None` is the steady state.
    fn solve(&self, scheme: Option<&str>) -> ([Array1<f64>; 2], Equations) {
        let mut e = self.equations();
        let start = |(node, fixed): (Place, &Option<(usize, f64)>)| {
            fixed.map_or(5.0 + self.point(node, 0.0)[0] * self.point(node, 0.0)[1], |it| it.1)
        };
        let state = Array1::from_iter(places(self.nodes()).zip(&e.fixed).map(start));
        let Some(scheme) = scheme else { return (e.stage(&state, 0.0, 1.0), e) };
        let (mut found, gamma) = ([state.clone(), state], 1.0 - 0.5f64.sqrt());
        for span @ [start, end] in (0..STEPS).map(|step| [step as f64 * DT, (step + 1) as f64 * DT]) {
            let old = found[0].clone();
            if scheme != "sdirk2" {
                let weight = match scheme {
                    "backward_euler" => 1.0,
                    "crank_nicolson" => 0.5,
                    _ => 0.0,
                };
                e = self.equations_at(end, span, 0.5);
                found = e.stage(&old, 1.0 / DT, weight);
            } else if start == 0.0 {
                for quarter in [0.0, 0.25, 0.5, 0.75].map(|share| [share * DT, (share + 0.25) * DT]) {
                    found = self.equations_at(quarter[1], quarter, 0.5).stage(&found[0], 4.0 / DT, 1.0);
                }
            } else {
                let [_, slope] =
                    self.equations_at(start + gamma * DT, span, gamma).stage(&old, 1.0 / (gamma * DT), 1.0);
                e = self.equations_at(end, span, 1.0);
                found = e.stage(&(old + slope * (1.0 - gamma) * DT), 1.0 / (gamma * DT), 1.0);
            }
        }
        (found, e)
    }

    #[track_caller]
    fn assert_matches(&self, run: &Outcome, scheme: Option<&str>, tolerance: f64) {
        let ([new, slope], e) = self.solve(scheme);
        let last = |name: &str, count: usize| run.list(name).rchunks(count).next().unwrap().to_vec();
        for (i, found) in last("temperature", new.len()).into_iter().enumerate() {
            assert_eq!(found.is_nan(), e.capacity[i] == 0.0);
            assert!(
                found.is_nan() || (found - new[i]).abs() < tolerance,
                "node {i}: {found}, not {}: {}",
                new[i],
                run.command
            );
        }
        let stored = &e.capacity * slope - e.residual(&new);
        for entry in 0..5 {
            let own = if entry < 4 { (&e.loads[entry] - &e.films[entry] * &new).sum() } else { 0.0 };
            let held = (0..new.len())
                .filter(|&i| e.fixed[i].is_some_and(|fixed| fixed.0 == entry))
                .map(|i| stored[i]);
            assert_close(
                run.named("heat_flow", &entry.to_string()),
                own + held.sum::<f64>(),
                100.0 * tolerance,
            );
        }
        assert_close(run.result("heat_generated"), e.source.sum(), 1e-12);
        let means: Vec<f64> = places(self.cells)
            .filter(|&cell| self.material(cell) != Some(2))
            .flat_map(|cell| self.corners(cell).map(|node| new[self.number(node)]))
            .collect();
        assert_close(
            run.result("temperature_mean"),
            means.iter().sum::<f64>() / means.len() as f64,
            tolerance,
        );
        for axis in 0..self.dimensions {
            for (cell, found) in places(self.cells)
                .zip(last(&format!("heat_flux_{}", ["x", "y", "z"][axis]), self.materials.len()))
            {
                let rises = self.corners(cell).map(|node| {
                    if node[axis] > cell[axis] { new[self.number(node)] } else { -new[self.number(node)] }
                });
                let gradient = rises.sum::<f64>() / f64::from(1 << (self.dimensions - 1)) / SPACING[axis];
                assert_close(found, -self.conductivity(cell, axis) * gradient, 100.0 * tolerance);
            }
        }
        assert_eq!(
            run.list("material"),
            self.materials.iter().map(|&material| material as f64).collect::<Vec<_>>()
        );
    }
}

impl Equations {
    fn matrix(&self) -> Array2<f64> {
        self.films.iter().fold(self.conduction.clone(), |matrix, film| matrix + Array2::from_diag(film))
    }

    fn load(&self) -> Array1<f64> {
        self.loads.iter().fold(self.source.clone(), |sum, load| sum + load)
    }

    fn residual(&self, temperatures: &Array1<f64>) -> Array1<f64> {
        self.load() - self.matrix().dot(temperatures)
    }

    /// Solves rate · C (T − old) = weight · r(T) + (1 − weight) · r(old), and gives T and rate · (T − old).
    fn stage(&self, old: &Array1<f64>, rate: f64, weight: f64) -> [Array1<f64>; 2] {
        let inertia = &self.capacity * rate;
        let mut matrix = self.matrix() * weight + Array2::from_diag(&inertia);
        let mut load = self.load() * weight + self.residual(old) * (1.0 - weight) + inertia * old;
        for i in (0..load.len()).filter(|&i| self.fixed[i].is_some() || self.capacity[i] == 0.0) {
            matrix.row_mut(i).fill(0.0);
            (matrix[[i, i]], load[i]) = (1.0, self.fixed[i].map_or(0.0, |fixed| fixed.1));
        }
        let new = gauss_jordan(matrix, load);
        [new.clone(), (new - old) * rate]
    }
}

fn gauss_jordan(mut matrix: Array2<f64>, mut load: Array1<f64>) -> Array1<f64> {
    for pivot in 0..load.len() {
        let row = matrix.row(pivot).to_owned();
        for other in (0..load.len()).filter(|&other| other != pivot) {
            let factor = matrix[[other, pivot]] / row[pivot];
            matrix.row_mut(other).scaled_add(-factor, &row);
            load[other] -= factor * load[pivot];
        }
    }
    load / matrix.diag()
}

/// Transients in 2D and 3D that use every kind of entry, each with t in it.
pub fn varied_transients(run: &str) -> [Job; 2] {
    [2, 3]
        .map(|dimensions| Sample::new(1, dimensions).job(&format!("dt = {DT}\nsteps = {STEPS}\n{run}"), "t"))
}

pub fn varied_steady_cases(run: &str) -> [Job; 2] {
    [2, 3].map(|dimensions| Sample::new(1, dimensions).job(run, "0"))
}

#[test]
fn random_bodies_match_the_reference_with_every_solver() {
    for (seed, solver) in (1..).zip(["multigrid", "jacobi", "sor"].repeat(2)) {
        let sample = Sample::new(seed, 2 + seed as usize % 2);
        let job = sample.job(&format!("solver = '{solver}'\ntolerance = 1e-13"), "0");
        sample.assert_matches(&job.ranks(ranks_or_one(1 + seed as usize % 3)).run(), None, 1e-9);
    }
}

#[test]
fn random_transients_match_the_reference_with_every_scheme_on_the_cpu_and_the_gpu() {
    let runs = [
        ("sdirk2", "tolerance = 1e-13"),
        ("backward_euler", "tolerance = 1e-13"),
        ("crank_nicolson", "solver = 'sor'\ntolerance = 1e-13"),
        ("explicit", ""),
    ];
    for (seed, (scheme, run)) in (1..).zip(runs.repeat(2)) {
        let sample = Sample::new(seed, if seed <= 4 { 2 } else { 3 });
        let job = sample
            .job(&format!("dt = {DT}\nsteps = {STEPS}\nscheme = '{scheme}'\n{run}"), "t")
            .ranks(ranks_or_one(1 + seed as usize % 3));
        sample.assert_matches(&job.run(), Some(scheme), 1e-9);
        if let Some(gpu) = gpu().filter(|_| seed % 4 == 1) {
            sample.assert_matches(&job.on(&gpu).run(), Some(scheme), 1e-9);
        }
    }
}

#[test]
fn the_reported_residual_is_the_true_one() {
    let sample = Sample::new(1, 2);
    let e = sample.equations();
    let fixed: Vec<f64> = e.fixed.iter().flatten().map(|fixed| fixed.1).collect();
    let norm = |free_value: &dyn Fn(usize, [f64; 3]) -> f64| {
        let values = places(sample.nodes())
            .enumerate()
            .map(|(i, node)| e.fixed[i].map_or_else(|| free_value(i, sample.point(node, 0.0)), |it| it.1));
        let r = e.residual(&values.map(|value| if value.is_nan() { 0.0 } else { value }).collect());
        (0..r.len()).filter(|&i| e.fixed[i].is_none()).map(|i| r[i] * r[i]).sum::<f64>().sqrt()
    };
    let divisor =
        norm(&|_, [x, y, _]| 5.0 + x * y).max(norm(&|_, _| fixed.iter().sum::<f64>() / fixed.len() as f64));
    for run in [
        "tolerance = 1e-6",
        "max_iterations = 2",
        "solver = 'sor'\ntolerance = 1e-5",
        "solver = 'jacobi'\nstop = 'none'\nmax_iterations = 9",
    ] {
        let run = sample.job(run, "0").try_run();
        let found = run.list("temperature");
        assert_close(run.result("relative_residual") / (norm(&|i, _| found[i]) / divisor), 1.0, 1e-7);
    }
}

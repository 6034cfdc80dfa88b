//! Random cases against the equations as written: every direction is marched and stored, and walls mirror them.

use std::f64::consts::TAU;

use super::flow;
use crate::support::{Dice, Job, Outcome};

pub struct Case {
    /// Of cells; no rows between plates.
    nx: usize,
    ny: usize,
    width: f64,
    delta: f64,
    alpha: f64,
    is_shakhov: bool,
    drive: &'static str,
    angles: usize,
}

/// Gauss and Legendre's eight nodes and weights, from Abramowitz and Stegun (1964).
const RULE: [(f64, f64); 4] = [
    (0.183_434_642_495_649_8, 0.362_683_783_378_362),
    (0.525_532_409_916_329, 0.313_706_645_877_887_3),
    (0.796_666_477_413_626_7, 0.222_381_034_453_374_5),
    (0.960_289_856_497_536_3, 0.101_228_536_290_376_3),
];

impl Case {
    pub fn random(dice: &mut Dice, [nx, ny]: [usize; 2]) -> Self {
        Self {
            nx,
            ny,
            width: if ny == 0 { 1.0 } else { dice.between(0.5, 3.0) },
            delta: dice.between(0.05, 3.0),
            alpha: if dice.below(3) == 0 { 1.0 } else { dice.between(0.4, 1.0) },
            is_shakhov: dice.below(2) == 0,
            drive: ["pressure", "temperature", "wall"][dice.below(if ny == 0 { 3 } else { 2 })],
            angles: if ny == 0 { 2 } else { 4 + 4 * dice.below(4) },
        }
    }

    pub fn with(self, alpha: f64, is_shakhov: bool, drive: &'static str) -> Self {
        Self { alpha, is_shakhov, drive, ..self }
    }

    pub fn job(&self) -> Job {
        let Self { nx, ny, width, delta, alpha, drive, angles, .. } = self;
        let collision = if self.is_shakhov { "shakhov" } else { "bgk" };
        let keys = format!(
            "delta = {delta}\naccommodation = {alpha}\ncollision = '{collision}'\ndrive = '{drive}'\nspeeds = 8\n"
        );
        match ny {
            0 => flow(&[*nx], &keys),
            _ => flow(&[*nx, *ny], &format!("{keys}angles = {angles}"))
                .set(&format!("grid.size=[{}, 2]", 2.0 * width)),
        }
        .set("run.tolerance=1e-12")
    }

    /// The output's heat flux has the weights (1, 2, 1)/4 along each axis on which a node is not at a wall.
    fn smoothed(&self, nodes: &[f64]) -> Vec<f64> {
        let weights = |i: usize, last: usize| match i == 0 || i == last {
            true => vec![(i, 1.0)],
            false => vec![(i - 1, 0.25), (i, 0.5), (i + 1, 0.25)],
        };
        let row = |n: usize, j: usize| {
            weights(n % (self.nx + 1), self.nx)
                .iter()
                .map(|(i, weight)| weight * nodes[j * (self.nx + 1) + i])
                .sum::<f64>()
        };
        (0..nodes.len())
            .map(|n| weights(n / (self.nx + 1), self.ny).iter().map(|&(j, weight)| weight * row(n, j)).sum())
            .collect()
    }

    fn mean(&self, nodes: &[f64], i: usize, j: usize) -> f64 {
        let rows = [j, j + usize::from(self.ny > 0)];
        rows.iter().map(|j| nodes[j * (self.nx + 1) + i] + nodes[j * (self.nx + 1) + i + 1]).sum::<f64>()
            / 4.0
    }

    /// u and q at the nodes, and the shear stress.
    fn solve(&self) -> ([Vec<f64>; 2], f64) {
        let (&Self { nx, ny, delta, alpha, angles, .. }, is_duct) = (self, self.ny > 0);
        let speeds = RULE
            .iter()
            .flat_map(|&(p, g)| [(p, g), (-p, g)])
            .map(|(p, g)| ((1.0 + p) / (1.0 - p), g / (1.0 - p).powi(2)));
        let speeds: Vec<(f64, f64)> = speeds
            .filter(|speed| speed.0 < 7.0)
            .map(|(c, g)| (c, g * (-c * c).exp() * if is_duct { c } else { 1.0 }))
            .collect();
        let total = angles as f64 * speeds.iter().map(|speed| speed.1).sum::<f64>();
        let (nodes, [pressure, theta, wall]) = (
            (nx + 1) * (ny + 1),
            ["pressure", "temperature", "wall"].map(|drive| f64::from(drive == self.drive)),
        );
        let mut stored = vec![vec![[vec![0.0; nodes], vec![0.0; nodes]]; angles]; speeds.len()];
        let mut moments = [vec![0.0; nodes], vec![0.0; nodes]];
        loop {
            let (old, mut next, mut shear) = (stored.clone(), [vec![0.0; nodes], vec![0.0; nodes]], 0.0);
            for (speed, angle) in
                (0..speeds.len()).flat_map(|speed| (0..angles).map(move |angle| (speed, angle)))
            {
                let (c, w) = (speeds[speed].0, speeds[speed].1 / total);
                let (sin, cos) = if is_duct {
                    (TAU * (angle as f64 + 0.5) / angles as f64).sin_cos()
                } else {
                    (1.0, 1.0 - 2.0 * angle as f64)
                };
                let (e, kappa) = if is_duct { (c * c - 1.0, 0.75) } else { (c * c - 0.5, 1.0) };
                // Counted from the upwind walls.
                let (column, row) = (
                    |i: usize, last: usize| if cos > 0.0 { i } else { last - i },
                    |j: usize, last: usize| if sin > 0.0 { j } else { last - j },
                );
                let node = |i, j| row(j, ny) * (nx + 1) + column(i, nx);
                let [across_x, across_y] = if is_duct {
                    [(3 * angles / 2 - 1 - angle) % angles, angles - 1 - angle]
                } else {
                    [1 - angle; 2]
                };
                for (kind, values) in stored[speed][angle].iter_mut().enumerate() {
                    (0..=nx).filter(|_| is_duct).for_each(|i| {
                        values[node(i, 0)] = (1.0 - alpha) * old[speed][across_y][kind][node(i, 0)]
                    });
                    let moving = if kind == 0 { -alpha * wall * cos / 2.0 } else { 0.0 };
                    (0..=ny).for_each(|j| {
                        values[node(0, j)] = moving + (1.0 - alpha) * old[speed][across_x][kind][node(0, j)]
                    });
                    for (i, j) in (0..ny.max(1)).flat_map(|j| (0..nx).map(move |i| (i, j))) {
                        let cell = (column(i, nx - 1), row(j, ny.max(1) - 1));
                        let b = f64::from(self.is_shakhov) * 4.0 / 15.0
                            * delta
                            * self.mean(&moments[1], cell.0, cell.1)
                            - theta;
                        let source = [
                            delta * self.mean(&moments[0], cell.0, cell.1) + pressure / 2.0 + e * b / 2.0,
                            kappa * b,
                        ][kind];
                        let (a, f, d) = (
                            c * cos.abs() * nx as f64 / self.width / 2.0,
                            c * sin.abs() * ny as f64 / 2.0,
                            delta / 4.0,
                        );
                        if is_duct {
                            let upwind = (a + f - d) * values[node(i, j)]
                                + (a - f - d) * values[node(i, j + 1)]
                                + (f - a - d) * values[node(i + 1, j)];
                            values[node(i + 1, j + 1)] = (source + upwind) / (a + f + d);
                        } else {
                            values[node(i + 1, 0)] = values[node(i, 0)]
                                + (source - delta * values[node(i, 0)]) / (2.0 * a + delta / 2.0);
                        }
                    }
                }
                let [y, z] = &stored[speed][angle];
                (0..nodes).for_each(|n| {
                    (next[0][n], next[1][n]) = (next[0][n] + w * y[n], next[1][n] + w * (e * y[n] + z[n]))
                });
                shear += if cos > 0.0 { 2.0 * alpha * w * c * (0.5 - y[nx]) } else { 0.0 };
            }
            let change = next
                .iter()
                .flatten()
                .zip(moments.iter().flatten())
                .map(|(new, old)| (new - old).abs())
                .fold(0.0, f64::max);
            moments = next;
            if change < 1e-13 {
                return (moments, shear);
            }
        }
    }

    pub fn check(&self, runs: &[Outcome], tolerance: f64) {
        let (moments, shear) = self.solve();
        let cells = || (0..self.ny.max(1)).flat_map(|j| (0..self.nx).map(move |i| (i, j)));
        for run in runs {
            let close = |found: f64, expected: f64| {
                assert!(
                    (found - expected).abs() < tolerance,
                    "{found} for {expected}: {}\n{}",
                    run.command,
                    run.text("case.toml")
                )
            };
            for (nodes, names) in
                moments.iter().zip([["velocity", "flow_rate"], ["heat_flux", "heat_flow_rate"]])
            {
                let field = if names[0] == "heat_flux" { self.smoothed(nodes) } else { nodes.clone() };
                run.list(names[0])
                    .into_iter()
                    .zip(field)
                    .for_each(|(found, expected)| close(found, expected));
                let sum: f64 = cells().map(|(i, j)| self.mean(nodes, i, j)).sum();
                close(run.results(names[1])[0], 2.0 * sum / cells().count() as f64);
            }
            if self.drive == "wall" {
                close(run.results("shear_stress")[0], shear);
            }
        }
    }
}

#[test]
fn random_cases_follow_the_equations() {
    let dice = &mut Dice(7);
    for n in 0..48 {
        let nx = 2 + dice.below(20);
        let ny = [0, nx, 2 + dice.below(20), 2 + dice.below(20)][n % 4];
        let case = Case::random(dice, [nx, ny]);
        let job = case.job().args(&["--simd", ["auto", "sse", "scalar"][n % 3]]);
        case.check(&[job.run(), job.set("run.solver=source").set("run.tolerance=1e-11").run()], 1e-9);
        if n % 5 == 0 {
            case.check(&[job.set("precision=f32").set("run.tolerance=1e-5").run()], 1e-4);
        }
    }
}

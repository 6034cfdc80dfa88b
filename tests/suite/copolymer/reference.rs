//! The scheme of `docs/copolymer.md`, as plainly as it can be written. It shares no code with `src/`.

use ndarray::{Array3, s};

/// Arrays run z, y, x; triples run x, y, z.
#[derive(Clone, Debug)]
pub struct Reference {
    pub shape: Vec<usize>,
    pub dt: f64,
    /// tau, f, a, v, u, d, b.
    pub melt: [f64; 7],
    pub rate: f64,
    pub start: f64,
    pub origin: f64,
    pub offset: f64,
    pub centered: bool,
    /// Each wall's affinity is its number here times `wall_pattern`.
    pub walls: [Option<[f64; 2]>; 3],
    pub electric: Option<(usize, f64)>,
}

pub const WALL_PATTERN: &str = "(1 + 0.5*sin(x + 2*y - 3*z))";

fn wall_pattern([x, y, z]: [f64; 3]) -> f64 {
    1.0 + 0.5 * (x + 2.0 * y - 3.0 * z).sin()
}

/// The polynomial through the cells `nodes` of a periodic row, at `position`.
fn through(row: &[f64], nodes: std::ops::RangeInclusive<i64>, position: f64) -> f64 {
    let weight = |m: i64| {
        nodes.clone().filter(|&l| l != m).map(|l| (position - l as f64) / (m - l) as f64).product::<f64>()
    };
    nodes.clone().map(|m| weight(m) * row[m.rem_euclid(row.len() as i64) as usize]).sum()
}

impl Reference {
    fn three_d(&self) -> bool {
        self.shape.len() == 3
    }

    fn with_ghosts(&self, field: &Array3<f64>, offset: f64) -> Array3<f64> {
        let (nz, ny, nx) = field.dim();
        let mut padded = Array3::zeros((nz + 2, ny + 2, nx + 2));
        padded.slice_mut(s![1..=nz, 1..=ny, 1..=nx]).assign(field);
        for k in 0..nz {
            let (bottom, top) = (field.slice(s![k, 0, ..]).to_vec(), field.slice(s![k, ny - 1, ..]).to_vec());
            let cubic = |row: &[f64], p: f64| through(row, p.floor() as i64 - 1..=p.floor() as i64 + 2, p);
            for i in 0..nx {
                let walled = self.walls[1].is_some();
                padded[[k + 1, 0, i + 1]] = if walled { bottom[i] } else { cubic(&top, i as f64 + offset) };
                padded[[k + 1, ny + 1, i + 1]] =
                    if walled { top[i] } else { cubic(&bottom, i as f64 - offset) };
            }
        }
        for (axis, index, n) in [(0, 2, nx), (2, 0, nz)] {
            let sources = if self.walls[axis].is_some() { [1, n] } else { [n, 1] };
            for (ghost, source) in [0, n + 1].into_iter().zip(sources) {
                let layer = padded.index_axis(ndarray::Axis(index), source).to_owned();
                padded.index_axis_mut(ndarray::Axis(index), ghost).assign(&layer);
            }
        }
        padded
    }

    fn laplacian(&self, padded: &Array3<f64>, (k, j, i): (usize, usize, usize)) -> f64 {
        let mut sum = 0.0;
        for (c, b, a) in ndarray::indices((3, 3, 3)) {
            let away = [a, b, c].iter().filter(|&&index| index != 1).count();
            let weight = match (self.three_d(), c) {
                (true, _) => [-1.0, 6.0 / 80.0, 3.0 / 80.0, 1.0 / 80.0][away],
                (false, 1) => [-1.0, 1.0 / 6.0, 1.0 / 12.0][away],
                (false, _) => 0.0,
            };
            sum += weight * padded[[k + c, j + b, i + a]];
        }
        sum
    }

    fn affinity(&self, cell: [usize; 3]) -> f64 {
        let center = [
            cell[0] as f64 + 0.5,
            cell[1] as f64 + 0.5,
            if self.three_d() { cell[2] as f64 + 0.5 } else { 0.0 },
        ];
        let mut sum = 0.0;
        for (axis, wall) in self.walls.iter().enumerate() {
            match wall {
                Some([low, _]) if cell[axis] == 0 => sum += low,
                Some([_, high]) if cell[axis] == self.shape[axis] - 1 => sum += high,
                _ => {}
            }
        }
        sum * wall_pattern(center)
    }

    /// The free energy per cell of the first frame, without its long-range terms.
    pub fn local_energy(&self, psi: &Array3<f64>) -> f64 {
        let [tau, f, a, v, u, d, _] = self.melt;
        let (tau_e, v_e) = (tau - a * (1.0 - 2.0 * f).powi(2), v * (1.0 - 2.0 * f));
        let padded = self.with_ghosts(psi, self.offset);
        let densities = psi.indexed_iter().map(|((k, j, i), p)| {
            -tau_e * p * p / 2.0 + v_e * p.powi(3) / 3.0 + u * p.powi(4) / 4.0
                - d * p * self.laplacian(&padded, (k, j, i)) / 2.0
                + self.affinity([i, j, k]) * (p * p / 4.0 + f * p)
        });
        densities.sum::<f64>() / psi.len() as f64
    }

    pub fn step(&self, psi: &Array3<f64>, n: u64) -> Array3<f64> {
        let [tau, f, a, v, u, d, b] = self.melt;
        let (tau_e, v_e) = (tau - a * (1.0 - 2.0 * f).powi(2), v * (1.0 - 2.0 * f));
        let sheared_steps = n as f64 - (self.start / self.dt).round();
        let offset = self.offset + self.rate * self.shape[1] as f64 * self.dt * sheared_steps.max(0.0);

        let padded = self.with_ghosts(psi, offset);
        let gamma = Array3::from_shape_fn(psi.dim(), |(k, j, i)| {
            let p = psi[[k, j, i]];
            tau_e * p - v_e * p * p - u * p.powi(3) + d * self.laplacian(&padded, (k, j, i))
                - self.affinity([i, j, k]) * (p / 2.0 + f)
        });
        let gamma = self.with_ghosts(&gamma, offset);
        Array3::from_shape_fn(psi.dim(), |(k, j, i)| {
            let (p, row) = (psi[[k, j, i]], psi.slice(s![k, j, ..]).to_vec());
            let c =
                if sheared_steps < 0.0 { 0.0 } else { self.rate * self.dt * (j as f64 + 0.5 - self.origin) };
            let advected = match self.centered {
                true => p - c * (padded[[k + 1, j + 1, i + 2]] - padded[[k + 1, j + 1, i]]) / 2.0,
                false => through(&row, i as i64 - 2..=i as i64 + 2, i as f64 - c),
            };
            let electric = self.electric.map_or(0.0, |(axis, strength)| {
                let [x, y, z] = [0, 1, 2].map(|along| usize::from(along == axis));
                strength
                    * (padded[[k + 1 + z, j + 1 + y, i + 1 + x]] + padded[[k + 1 - z, j + 1 - y, i + 1 - x]]
                        - 2.0 * p)
            });
            advected + self.dt * (-self.laplacian(&gamma, (k, j, i)) - b * p + electric)
        })
    }

    /// The same case, as the lines of `[copolymer]`.
    pub fn keys(&self) -> String {
        let mut lines: Vec<String> = ["tau", "f", "a", "v", "u", "d", "b"]
            .iter()
            .zip(self.melt)
            .map(|(key, value)| format!("{key} = {value}"))
            .collect();
        lines.push(format!("shear_rate = {}\nshear_offset = {}", self.rate, self.offset));
        if self.rate != 0.0 {
            let advection = if self.centered { "centered" } else { "quartic" };
            lines.push(format!(
                "shear_start = {}\nshear_origin = {}\nadvection = '{advection}'",
                self.start, self.origin
            ));
        }
        for (axis, wall) in ["x", "y", "z"].iter().zip(self.walls) {
            lines.extend(wall.map(|[low, high]| {
                format!("walls.{axis} = ['{low}*{WALL_PATTERN}', '{high}*{WALL_PATTERN}']")
            }));
        }
        lines.extend(self.electric.map(|(axis, strength)| {
            format!("electric_strength = {strength}\nelectric_axis = '{}'", ["x", "y", "z"][axis])
        }));
        lines.join("\n")
    }
}

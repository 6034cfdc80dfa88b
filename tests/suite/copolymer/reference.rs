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
    pub substeps: u64,
    /// Times `ramp`, as is the electric strength.
    pub noise: f64,
    /// The slope in time of `ramp`, which starts at 1.
    pub slope: f64,
    /// The axis along which a wave of tau travels.
    pub zone: Option<usize>,
    /// Times `wall_pattern`, in every cell.
    pub affinity: f64,
    /// Of an oscillation whose period is `PERIOD` steps.
    pub amplitude: f64,
}

const PERIOD: f64 = 8.0;
const NOISE_START: u64 = (7 << 32) - 4;

/// Seven rounds of Philox4x32 with the key 0.
fn philox(low: u64, high: u64) -> [u64; 4] {
    let (mut words, word) = ([low, low >> 32, high, high >> 32].map(|it| it % (1 << 32)), 1 << 32);
    for round in 0..7 {
        let products = [0xD2511F53 * words[0], 0xCD9E8D57 * words[2]];
        let keys = [0x9E3779B9 * round % word, 0xBB67AE85 * round % word];
        let mixed = [(products[1] / word) ^ words[1] ^ keys[0], (products[0] / word) ^ words[3] ^ keys[1]];
        words = [mixed[0], products[1] % word, mixed[1], products[0] % word];
    }
    words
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
        let mut sum = self.affinity;
        for (axis, wall) in self.walls.iter().enumerate() {
            match wall {
                Some([low, _]) if cell[axis] == 0 => sum += low,
                Some([_, high]) if cell[axis] == self.shape[axis] - 1 => sum += high,
                _ => {}
            }
        }
        sum * wall_pattern(center)
    }

    fn effective_tau(&self, cell: [usize; 3], time: f64) -> f64 {
        let [tau, f, a, ..] = self.melt;
        let wave = self.zone.map_or(0.0, |axis| 0.05 * (cell[axis] as f64 + 0.5 - time / 3.0).sin());
        tau + wave - a * (1.0 - 2.0 * f).powi(2)
    }

    /// After `steps`, which need not be whole.
    fn strain(&self, steps: f64) -> f64 {
        let sheared = (steps - (self.start / self.dt).round()).max(0.0);
        self.rate * self.dt * sheared + self.amplitude * (std::f64::consts::TAU * sheared / PERIOD).sin()
    }

    /// The random values on the high faces across `axis`, with their ghosts.
    fn faces(&self, axis: usize, (n, substep): (u64, u64), offset: f64) -> Array3<f64> {
        let [nx, ny, nz] = [0, 1, 2].map(|axis| self.shape.get(axis).copied().unwrap_or(1));
        let faces = Array3::from_shape_fn((nz, ny, nx), |(k, j, i)| {
            let counter = (i / 8 + nx.div_ceil(8) * (j + ny * k)) as u64 + (substep << 48);
            let bits = philox(counter, NOISE_START + n)[axis] >> (4 * (i % 8)) & 7;
            [0.0, 0.0, 0.0, 0.0, 5.0, -5.0, 12.0, -12.0][bits as usize] / 6.5
        });
        let mut padded = self.with_ghosts(&faces, offset);
        for end in self.walls[axis].iter().flat_map(|_| [0, self.shape[axis]]) {
            padded.index_axis_mut(ndarray::Axis(2 - axis), end).fill(0.0);
        }
        padded
    }

    /// The free energy per cell of the first frame, without its long-range terms.
    pub fn local_energy(&self, psi: &Array3<f64>) -> f64 {
        let [_, f, _, v, u, d, _] = self.melt;
        let v_e = v * (1.0 - 2.0 * f);
        let padded = self.with_ghosts(psi, self.offset);
        let densities = psi.indexed_iter().map(|((k, j, i), p)| {
            -self.effective_tau([i, j, k], 0.0) * p * p / 2.0 + v_e * p.powi(3) / 3.0 + u * p.powi(4) / 4.0
                - d * p * self.laplacian(&padded, (k, j, i)) / 2.0
                + self.affinity([i, j, k]) * (p * p / 4.0 + f * p)
        });
        densities.sum::<f64>() / psi.len() as f64
    }

    pub fn step(&self, psi: &Array3<f64>, n: u64) -> Array3<f64> {
        (0..self.substeps).fold(psi.clone(), |psi, substep| self.substep(&psi, n, substep))
    }

    fn substep(&self, psi: &Array3<f64>, n: u64, substep: u64) -> Array3<f64> {
        let [_, f, _, v, u, d, b] = self.melt;
        let (v_e, time, dt) = (v * (1.0 - 2.0 * f), n as f64 * self.dt, self.dt / self.substeps as f64);
        let [strain, next_strain] =
            [substep, substep + 1].map(|done| self.strain(n as f64 + done as f64 / self.substeps as f64));
        let (offset, ramp) = (self.offset + self.shape[1] as f64 * strain, 1.0 + self.slope * time);
        let noisy_axes = 0..if self.noise > 0.0 { self.shape.len() } else { 0 };
        let faces: Vec<_> = noisy_axes.map(|axis| self.faces(axis, (n, substep), offset)).collect();

        let padded = self.with_ghosts(psi, offset);
        let gamma = Array3::from_shape_fn(psi.dim(), |(k, j, i)| {
            let p = psi[[k, j, i]];
            self.effective_tau([i, j, k], time) * p - v_e * p * p - u * p.powi(3)
                + d * self.laplacian(&padded, (k, j, i))
                - self.affinity([i, j, k]) * (p / 2.0 + f)
        });
        let gamma = self.with_ghosts(&gamma, offset);
        Array3::from_shape_fn(psi.dim(), |(k, j, i)| {
            let (p, row) = (psi[[k, j, i]], psi.slice(s![k, j, ..]).to_vec());
            let c = (next_strain - strain) * (j as f64 + 0.5 - self.origin);
            let advected = match self.centered {
                true => p - c * (padded[[k + 1, j + 1, i + 2]] - padded[[k + 1, j + 1, i]]) / 2.0,
                false => through(&row, i as i64 - 2..=i as i64 + 2, i as f64 - c),
            };
            let electric = self.electric.map_or(0.0, |(axis, strength)| {
                let [x, y, z] = [0, 1, 2].map(|along| usize::from(along == axis));
                strength
                    * ramp
                    * (padded[[k + 1 + z, j + 1 + y, i + 1 + x]] + padded[[k + 1 - z, j + 1 - y, i + 1 - x]]
                        - 2.0 * p)
            });
            let divergence = faces.iter().enumerate().map(|(axis, faces)| {
                let [x, y, z] = [0, 1, 2].map(|along| usize::from(along == axis));
                faces[[k + 1, j + 1, i + 1]] - faces[[k + 1 - z, j + 1 - y, i + 1 - x]]
            });
            let noise = self.noise * ramp * dt.sqrt() * divergence.sum::<f64>();
            advected + dt * (-self.laplacian(&gamma, (k, j, i)) - b * p + electric) + noise
        })
    }

    /// The same case, as the lines of `[copolymer]`.
    pub fn keys(&self) -> String {
        let mut lines: Vec<String> = ["tau", "f", "a", "v", "u", "d", "b"]
            .iter()
            .zip(self.melt)
            .map(|(key, value)| format!("{key} = {value}"))
            .collect();
        if let Some(axis) = self.zone {
            lines[0] = format!("tau = '{} + 0.05*sin({} - t/3)'", self.melt[0], ["x", "y", "z"][axis]);
        }
        let ramped = |value: f64| match self.slope {
            0.0 => value.to_string(),
            slope => format!("'{value}*(1 + {slope}*t)'"),
        };
        if self.noise > 0.0 {
            lines.push(format!("noise = {}\nnoise_start = {NOISE_START}", ramped(self.noise)));
        }
        if self.affinity != 0.0 {
            lines.push(format!("affinity = '{}*{WALL_PATTERN}'", self.affinity));
        }
        if self.amplitude != 0.0 {
            lines.push(format!(
                "oscillation = {{ amplitude = {}, period = {} }}",
                self.amplitude,
                PERIOD * self.dt
            ));
        }
        lines.push(format!("shear_rate = {}\nshear_offset = {}", self.rate, self.offset));
        if self.rate != 0.0 || self.amplitude != 0.0 {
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
            format!("electric_strength = {}\nelectric_axis = '{}'", ramped(strength), ["x", "y", "z"][axis])
        }));
        lines.join("\n")
    }
}

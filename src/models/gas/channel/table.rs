//! The flow rates at any δ, from those at a few.

use std::f64::consts::LN_10;

const NODES_PER_DECADE: f64 = 3.0;
/// Beyond the range that is needed, at each end.
const SPARE_NODES: f64 = 2.0;

/// A cubic spline of ln G over ln δ for each drive.
pub struct Table {
    deltas: Vec<f64>,
    splines: [Spline; 2],
    /// Of the pressure drive's G over δ, at the last node.
    slope: f64,
}

impl Table {
    /// They cover `range` as far as `max_delta`, and are even in ln δ. There are at least five.
    pub(super) fn nodes(range: [f64; 2], max_delta: f64) -> Vec<f64> {
        let [least, most] = range.map(|delta| NODES_PER_DECADE * libm::log10(delta / max_delta));
        let last = (most.ceil() + SPARE_NODES).min(0.0);
        let first = (least.floor() - SPARE_NODES).min(last - 2.0 * SPARE_NODES);
        // Past this span, the values are not normal numbers anyway.
        let numbers = first.max(-1e3) as i32..=last as i32;
        numbers.map(|k| max_delta * libm::exp10(f64::from(k) / NODES_PER_DECADE)).collect()
    }

    /// `rates` are G_P and G_T at the `deltas` that `nodes` gave.
    pub fn new(deltas: &[f64], rates: &[[f64; 2]]) -> Self {
        let last = deltas.len() - 1;
        Self {
            deltas: deltas.to_vec(),
            splines: [0, 1]
                .map(|drive| Spline::new(rates.iter().map(|rates| libm::log(rates[drive])).collect())),
            slope: (rates[last][0] - rates[last - 1][0]) / (deltas[last] - deltas[last - 1]),
        }
    }

    /// Below the table the rates are constant. Above it the gas slips: G_P is linear in δ, and G_T falls as 1/δ.
    pub fn at(&self, delta: f64) -> [f64; 2] {
        let (first, last) = (self.deltas[0], self.deltas[self.deltas.len() - 1]);
        let place = libm::log(delta.clamp(first, last) / first) * NODES_PER_DECADE / LN_10;
        let [pressure, creep] = self.splines.each_ref().map(|spline| libm::exp(spline.at(place)));
        if delta > last {
            [pressure + self.slope * (delta - last), creep * last / delta]
        } else {
            [pressure, creep]
        }
    }
}

/// Over nodes at 0, 1, 2 and so on. Its first two intervals are one cubic, and so are its last two.
struct Spline {
    values: Vec<f64>,
    second_derivatives: Vec<f64>,
}

impl Spline {
    fn new(values: Vec<f64>) -> Self {
        let last = values.len() - 1;
        let difference = |n: usize| values[n - 1] - 2.0 * values[n] + values[n + 1];
        let mut second: Vec<f64> = (0..=last).map(|n| difference(n.clamp(1, last - 1))).collect();
        // Each pass of Gauss and Seidel cuts the error to a third or less.
        for n in (0..36).flat_map(|_| 2..last - 1) {
            second[n] = (6.0 * difference(n) - second[n - 1] - second[n + 1]) / 4.0;
        }
        second[0] = 2.0 * second[1] - second[2];
        second[last] = 2.0 * second[last - 1] - second[last - 2];
        Self { values, second_derivatives: second }
    }

    fn at(&self, place: f64) -> f64 {
        let n = (place as usize).min(self.values.len() - 2);
        let part = |node: usize, t: f64| {
            t * (self.values[node] + (t * t - 1.0) * self.second_derivatives[node] / 6.0)
        };
        part(n, (n + 1) as f64 - place) + part(n + 1, place - n as f64)
    }
}

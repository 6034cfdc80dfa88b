//! A function of time over a whole run, for steps that take its mean and must not pass over its changes.

use super::Curve;

/// No step need be shorter than this part of the run. Steps toward a jump would otherwise shrink for ever.
const SHORTEST_PART: f64 = 1e-8;

/// Linear between its points, which run from 0 to the run's end.
#[derive(Clone, Debug)]
pub struct History {
    curve: Curve,
    /// The sum of the rises and falls up to each point.
    travel: Curve,
    range: [f64; 2],
}

impl History {
    pub(super) fn new(curve: Curve) -> Self {
        let (mut travel, mut before) = (0.0, curve.values[0]);
        let mut range = [before; 2];
        let points = curve.times.iter().zip(&curve.values).map(|(&time, &value)| {
            travel += (value - before).abs();
            (before, range) = (value, [range[0].min(value), range[1].max(value)]);
            (time, travel)
        });
        Self { travel: points.collect(), curve, range }
    }

    /// The least and the greatest value.
    pub fn range(&self) -> [f64; 2] {
        self.range
    }

    /// The exact mean, or the value at `start` if no time passes.
    pub fn mean(&self, start: f64, end: f64) -> f64 {
        let first = self.curve.at(start);
        if end <= start {
            return first;
        }
        // Summing departures from the first value keeps a constant exact.
        let (mut area, mut before) = (0.0, (start, first));
        for (time, value) in self.curve.points_from(start, end) {
            area += (time - before.0) * 0.5 * ((before.1 - first) + (value - first));
            before = (time, value);
        }
        (first + area / (end - start)).clamp(self.range[0], self.range[1])
    }

    /// How long it takes from `start` for the rises and falls to add up to more than `amount`; infinite if they never do.
    pub fn time_to_vary(&self, start: f64, amount: f64) -> f64 {
        let Curve { times, values: travel } = &self.travel;
        let goal = self.travel.at(start) + amount;
        let next = travel.partition_point(|&sum| sum <= goal);
        if next == times.len() {
            return f64::INFINITY;
        }
        let part = (goal - travel[next - 1]) / (travel[next] - travel[next - 1]);
        let time = times[next - 1] + part * (times[next] - times[next - 1]);
        (time - start).max(SHORTEST_PART * self.curve.span()[1])
    }

    /// The sum of the rises and falls after `start` and up to `end`.
    pub fn variation(&self, start: f64, end: f64) -> f64 {
        self.travel.at(end) - self.travel.at(start)
    }
}

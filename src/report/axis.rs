//! An axis: its range, its ticks and their labels.

/// A logarithmic axis shows at most this many powers of ten.
const MOST_DECADES: f64 = 16.0;

#[derive(Clone, Debug)]
pub struct Axis {
    pub label: String,
    pub is_log: bool,
    /// Empty until it has covered a value.
    pub range: [f64; 2],
    /// In place of round numbers.
    pub ticks: Vec<f64>,
}

impl Axis {
    pub fn new(label: impl Into<String>, is_log: bool) -> Self {
        Self { label: label.into(), is_log, range: [f64::INFINITY, f64::NEG_INFINITY], ticks: Vec::new() }
    }

    /// Values that it cannot show are passed over.
    pub fn covering(mut self, values: impl IntoIterator<Item = f64>) -> Self {
        for value in values.into_iter().filter(|&value| value.abs() < 1e300 && (value > 0.0 || !self.is_log))
        {
            self.range = [self.range[0].min(value), self.range[1].max(value)];
        }
        self
    }

    /// With a range that is not empty, and this share of it to spare at each end.
    pub(super) fn padded(&self, spare: f64) -> Self {
        let [low, high] =
            if self.range[0] <= self.range[1] { self.range.map(|end| self.warp(end)) } else { [0.0, 1.0] };
        let low = if self.is_log { low.max(high - MOST_DECADES) } else { low };
        let size = low.abs().max(high.abs());
        let margin = match high - low > 1e-12 * size && high - low > 1e-290 {
            true => spare * (high - low),
            false if size > 1e-280 => 0.05 * size,
            false => 1.0,
        };
        Self {
            range: [low - margin, high + margin].map(|end| if self.is_log { 10f64.powf(end) } else { end }),
            ..self.clone()
        }
    }

    fn warp(&self, value: f64) -> f64 {
        if self.is_log { value.log10() } else { value }
    }

    /// From 0 at the start to 1 at the end.
    pub(super) fn share(&self, value: f64) -> f64 {
        (self.warp(value) - self.warp(self.range[0])) / (self.warp(self.range[1]) - self.warp(self.range[0]))
    }

    /// At most about `count`.
    pub(super) fn labeled_ticks(&self, count: f64) -> Vec<(f64, String)> {
        let ([low, high], count) = (self.range, count.max(2.0));
        if !self.ticks.is_empty() {
            return self
                .ticks
                .iter()
                .step_by((self.ticks.len() as f64 / count).ceil() as usize)
                .map(|&tick| (tick, tick.to_string()))
                .collect();
        }
        if self.is_log && high / low > 100.0 {
            let powers = (low.log10().ceil() as i32..=high.log10().floor() as i32).rev();
            let powers = powers.step_by(((high.log10() - low.log10()) / count).ceil() as usize);
            return powers.map(|power| (10f64.powi(power), format!("10{}", superscript(power)))).collect();
        }
        if self.is_log && high / low > 5.0 {
            let decades = low.log10().floor() as i32..=high.log10().floor() as i32;
            let ticks =
                decades.flat_map(|power| [1.0, 2.0, 5.0].map(|lead| (lead * 10f64.powi(power), power)));
            return ticks
                .filter(|(tick, _)| (low..=high).contains(tick))
                .map(|(tick, power)| (tick, label(tick, power, tick)))
                .collect();
        }
        let least_step = (high - low) / count;
        let steps = [(1.0, 0), (2.0, 0), (5.0, 0), (1.0, 1)]
            .map(|(lead, up)| (lead, least_step.log10().floor() as i32 + up));
        let (lead, power) = steps
            .into_iter()
            .find(|&(lead, power)| lead * 10f64.powi(power) >= least_step)
            .unwrap_or(steps[3]);
        let step = lead * 10f64.powi(power);
        let ticks = ((low / step - 1e-9).ceil() as i64..=(high / step + 1e-9).floor() as i64)
            .map(|n| n as f64 * step);
        ticks.map(|tick| (tick, label(tick, power, low.abs().max(high.abs())))).collect()
    }
}

/// With its digits down to 10^`last`, in the style that suits the `largest` on its axis.
fn label(value: f64, last: i32, largest: f64) -> String {
    let power = largest.log10().floor() as i32;
    let text = match power {
        _ if value == 0.0 => "0".into(),
        -3..=5 => format!("{value:.0$}", (-last).max(0) as usize),
        _ => format!(
            "{:.2$}×10{}",
            value / 10f64.powi(power),
            superscript(power),
            (power - last).max(0) as usize
        ),
    };
    text.replace('-', "−")
}

pub(super) fn superscript(number: i32) -> String {
    let raised = |digit: char| {
        digit.to_digit(10).and_then(|digit| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit as usize)).unwrap_or('⁻')
    };
    number.to_string().chars().map(raised).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(is_log: bool, values: [f64; 2]) -> Vec<String> {
        Axis::new("", is_log)
            .covering(values)
            .padded(0.0)
            .labeled_ticks(5.0)
            .into_iter()
            .map(|tick| tick.1)
            .collect()
    }

    #[test]
    fn ticks_are_round_and_distinct_at_any_scale() {
        assert_eq!(labels(false, [-0.25, 0.45]), ["−0.2", "0", "0.2", "0.4"]);
        assert_eq!(labels(false, [288.001, 288.0042]), ["288.001", "288.002", "288.003", "288.004"]);
        assert_eq!(labels(false, [1e-5, 3e-5]), ["1.0×10⁻⁵", "1.5×10⁻⁵", "2.0×10⁻⁵", "2.5×10⁻⁵", "3.0×10⁻⁵"]);
        assert_eq!(labels(true, [1e-9, 2.0]), ["10⁰", "10⁻²", "10⁻⁴", "10⁻⁶", "10⁻⁸"]);
        for (is_log, values) in [[0.0; 2], [7.0; 2], [f64::NAN; 2], [f64::MIN, f64::MAX], [5e-324, 1e-323]]
            .into_iter()
            .flat_map(|values| [(false, values), (true, values)])
        {
            assert!((1..9).contains(&labels(is_log, values).len()), "{values:?}");
        }
    }
}

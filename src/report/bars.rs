//! Horizontal bars that compare a few named values.

use super::canvas::Canvas;
use super::ink::INK;
use super::palette::curve_color;
use super::plot_area::{PlotArea, TICK_SIZE};
use halite_base::text::rounded;

/// The height of a bar with its label.
pub const ROW: f32 = 42.0;
const THICKNESS: f32 = 14.0;
const CAP: f32 = 4.0;

pub struct Bar {
    pub label: String,
    pub value: f64,
    /// The ends of its error bar.
    pub range: [f64; 2],
    pub color: usize,
}

pub fn draw_bars(canvas: &mut Canvas, plot: &PlotArea, bars: &[Bar]) {
    let (left, pitch) = (plot.corner[0], plot.size[1] / bars.len() as f32);
    for (row, Bar { label, value, range, color }) in bars.iter().enumerate() {
        let bottom = plot.corner[1] + (row + 1) as f32 * pitch - 5.0;
        let (top, middle) = (bottom - THICKNESS, bottom - THICKNESS / 2.0);
        let [end, low, high] = [*value, range[0], range[1]].map(|value| plot.spot([value, 0.0])[0]);
        canvas.fill([[left, top], [end, top], [end, bottom], [left, bottom]], curve_color(*color));
        canvas.line([[low, middle], [high, middle]], INK, 1.2, None);
        for x in [low, high].into_iter().filter(|_| high > low) {
            canvas.line([[x, middle - CAP], [x, middle + CAP]], INK, 1.2, None);
        }
        let text = canvas.fitted(&format!("{label}: {}", rounded(*value, 3)), TICK_SIZE, plot.size[0] - 12.0);
        canvas.text(&text, [left + 6.0, top - 10.0], TICK_SIZE, 0.0);
    }
}

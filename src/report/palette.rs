//! Colors for values and for curves.

use std::f64::consts::TAU;

use super::ink::{Color, PAPER};
use halite_output::figure::Palette;

/// Of Okabe and Ito (2008), which the color-blind can tell apart.
pub const CURVE_COLORS: [Color; 8] = [
    [0, 114, 178],
    [213, 94, 0],
    [0, 158, 115],
    [204, 121, 167],
    [230, 159, 0],
    [86, 180, 233],
    [110, 110, 110],
    [0, 0, 0],
];
/// Their numbers among those.
pub const GRAY: usize = 6;
pub const BLACK: usize = 7;
pub const NO_DATA: Color = [232; 3];

pub fn curve_color(number: usize) -> Color {
    CURVE_COLORS[number % CURVE_COLORS.len()]
}

/// `share` runs from 0 to 1, except that a label is its own number.
pub fn color(palette: Palette, share: f64) -> Color {
    let within = share.clamp(0.0, 1.0);
    match palette {
        Palette::Viridis => colorous::VIRIDIS.eval_continuous(within).into_array(),
        Palette::Inferno => colorous::INFERNO.eval_continuous(within).into_array(),
        Palette::Cividis => colorous::CIVIDIS.eval_continuous(within).into_array(),
        Palette::Diverging => {
            let away = (2.0 * within - 1.0).abs();
            oklab(0.97 - 0.52 * away, 0.15 * away, if within < 0.5 { 0.71 } else { 0.08 })
        }
        Palette::Labels if share <= 0.0 => PAPER,
        // The golden ratio keeps neighboring numbers far apart.
        Palette::Labels => oklab(0.55 + 0.25 * (share * 0.382).fract(), 0.13, share * 0.618_034),
    }
}

/// From Ottosson's (2020) space, in which equal steps look equal. The hue is in turns.
fn oklab(lightness: f64, chroma: f64, hue: f64) -> Color {
    let (a, b) = (chroma * (TAU * hue).cos(), chroma * (TAU * hue).sin());
    let cones = [[0.396_338, 0.215_804], [-0.105_561, -0.063_854], [-0.089_484, -1.291_486]]
        .map(|[p, q]| (lightness + p * a + q * b).powi(3));
    [
        [4.076_742, -3.307_712, 0.230_970],
        [-1.268_438, 2.609_757, -0.341_319],
        [-0.004_196, -0.703_419, 1.707_615],
    ]
    .map(|row| {
        let linear = row.iter().zip(cones).map(|(weight, cone)| weight * cone).sum::<f64>().clamp(0.0, 1.0);
        (255.0 * if linear < 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 })
            .round() as u8
    })
}

pub fn shaded(color: Color, light: f64) -> Color {
    color.map(|part| (f64::from(part) * light) as u8)
}

//! An array drawn as colors, with its color bar.

use ndarray::Array2;

use super::axis::Axis;
use super::canvas::Canvas;
use super::ink::PAPER;
use super::palette::{NO_DATA, color, shaded};
use super::plot_area::PlotArea;
use halite_output::figure::{Overlay, Palette};

/// The powers of ten that a logarithmic color bar spans.
const DECADES: i32 = 8;
const CONTOURS: f64 = 14.0;

pub struct Raster {
    /// Rows go up. They fill the chart's axes.
    pub values: Array2<f64>,
    pub values_axis: Axis,
    pub palette: Palette,
    pub overlay: Overlay,
}

impl Raster {
    pub fn new(values: Array2<f64>, values_axis: Axis, palette: Palette, overlay: Overlay) -> Self {
        Self { values_axis: values_axis.covering(values.iter().copied()), values, palette, overlay }
    }

    fn scale(&self) -> Axis {
        let (mut axis, [low, high]) = (self.values_axis.clone(), self.values_axis.range);
        axis.range = match self.palette {
            Palette::Diverging if low <= high => [low.min(-high), high.max(-low)],
            _ if axis.is_log => [low.max(high / 10f64.powi(DECADES)), high],
            _ => [low, high],
        };
        axis.padded(0.0)
    }

    /// At a place in cells. Values are blended only where that has a meaning.
    fn sample(&self, values: &Array2<f64>, [x, y]: [f64; 2]) -> f64 {
        let (rows, columns) = values.dim();
        let at = |x: f64, y: f64| values[[(y as usize).min(rows - 1), (x as usize).min(columns - 1)]];
        let [(left, across), (below, up)] =
            [x, y].map(|place| ((place - 0.5).floor(), place - 0.5 - (place - 0.5).floor()));
        let row = |y: f64| at(left, y) * (1.0 - across) + at(left + 1.0, y) * across;
        let blended = row(below) * (1.0 - up) + row(below + 1.0) * up;
        if blended.is_nan() || self.palette == Palette::Labels { at(x, y) } else { blended }
    }

    /// Lit from the north-west, with slopes scaled so that a typical one shows.
    fn light(&self, plot: &PlotArea) -> Array2<f64> {
        let (values, (rows, columns)) = (&self.values, self.values.dim());
        let cell = [f64::from(plot.size[0]) / columns as f64, f64::from(plot.size[1]) / rows as f64];
        let rise = Array2::from_shape_fn((rows, columns), |(j, i)| {
            let ([west, east], [south, north]) = (
                [i.saturating_sub(1), (i + 1).min(columns - 1)],
                [j.saturating_sub(1), (j + 1).min(rows - 1)],
            );
            let slopes = [
                (values[[j, east]] - values[[j, west]]) / ((east - west) as f64 * cell[0]),
                (values[[north, i]] - values[[south, i]]) / ((north - south) as f64 * cell[1]),
            ];
            Some(slopes[0] - slopes[1]).filter(|rise| rise.is_finite()).unwrap_or(0.0)
        });
        let typical = (rise.iter().map(|rise| rise * rise).sum::<f64>() / rise.len() as f64)
            .sqrt()
            .max(f64::MIN_POSITIVE);
        rise.mapv(|rise| 0.9 + 0.3 * (0.5 * rise / typical).tanh())
    }

    pub(super) fn draw(&self, canvas: &mut Canvas, plot: &PlotArea) {
        let (scale, (rows, columns), [width, height]) =
            (self.scale(), self.values.dim(), plot.size.map(|side| side as usize));
        let place = |x: usize, y: usize| {
            [
                (x as f64 + 0.5) * columns as f64 / width as f64,
                ((height - y) as f64 - 0.5) * rows as f64 / height as f64,
            ]
        };
        let pixels = Array2::from_shape_fn((height, width), |(y, x)| self.sample(&self.values, place(x, y)));
        let light = (self.overlay == Overlay::Relief).then(|| self.light(plot));
        let levels = scale.labeled_ticks(CONTOURS);
        let interval =
            levels.get(1).filter(|_| self.overlay == Overlay::Contours).map(|second| second.0 - levels[0].0);
        for ((y, x), &value) in pixels.indexed_iter() {
            let share =
                if self.palette == Palette::Labels { value } else { scale.share(value.max(scale.range[0])) };
            let plain = if value.is_nan() { NO_DATA } else { color(self.palette, share) };
            let at = [plot.corner[0] as i32 + x as i32, plot.corner[1] as i32 + y as i32];
            canvas.blend(
                at,
                light
                    .as_ref()
                    .filter(|_| !value.is_nan())
                    .map_or(plain, |light| shaded(plain, self.sample(light, place(x, y)))),
                1.0,
            );
            if let Some(interval) = interval {
                // A contour covers a pixel by how near it passes, which the slope gives.
                let slope = (pixels[[y, (x + 1).min(width - 1)]] - value)
                    .hypot(pixels[[(y + 1).min(height - 1), x]] - value);
                let away = (value - interval * (value / interval).round()).abs() / slope;
                // A side that is held at the lowest or highest value is no contour.
                let level = interval * (value / interval).round();
                let is_extreme = scale.range.iter().any(|extreme| (level - extreme).abs() < 1e-6 * interval);
                if away < 1.0 && slope > 1e-6 * interval && !is_extreme {
                    canvas.blend(at, PAPER, 0.8 * (1.0 - away) as f32);
                }
            }
        }
        if self.palette != Palette::Labels {
            self.draw_bar(canvas, plot, scale);
        }
    }

    fn draw_bar(&self, canvas: &mut Canvas, plot: &PlotArea, scale: Axis) {
        let bar = PlotArea {
            corner: [plot.corner[0] + plot.size[0] + 12.0, plot.corner[1]],
            size: [16.0, plot.size[1]],
            axes: [scale.clone(), scale],
        };
        for (x, y) in (0..bar.size[0] as i32).flat_map(|x| (0..bar.size[1] as i32).map(move |y| (x, y))) {
            let share = 1.0 - (f64::from(y) + 0.5) / f64::from(bar.size[1]);
            canvas.blend(
                [bar.corner[0] as i32 + x, bar.corner[1] as i32 + y],
                color(self.palette, share),
                1.0,
            );
        }
        bar.y_axis(canvas, 1.0, false);
        bar.outline(canvas);
    }
}

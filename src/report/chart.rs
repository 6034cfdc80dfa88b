//! Charts: a title, two axes and what lies between them; and pictures of several.

use super::axis::Axis;
use super::bars::{self, Bar, draw_bars};
use super::canvas::{Canvas, TEXT_SIZE, png};
use super::ink::{Color, INK, Pixel};
use super::palette::curve_color;
use super::plot_area::{LEFT, PlotArea, TICK_SIZE, TOP};
use super::raster::Raster;
use halite_base::Result;

/// The margins below the axes and to their right.
const BOTTOM: f32 = 58.0;
const RIGHT: f32 = 30.0;
const COLOR_BAR: f32 = 128.0;
const LEGEND: f32 = 150.0;
/// An image keeps its true shape unless one side is this many times the other.
const MOST_ASPECT: f64 = 8.0;
/// A curve with no more points than this shows each of them.
const MARKED_POINTS: usize = 40;
const LEGEND_ROWS: usize = 12;
/// Half the width of an error bar's ends.
const CAP: f32 = 4.0;
/// Of a chart by itself as SVG. Its text is still readable at half the width of a page.
const DRAWING_SIZE: [f32; 2] = [560.0, 400.0];

#[derive(Clone, Copy, PartialEq)]
pub enum Stroke {
    Solid,
    Dashed,
    /// Thin, with a dot at its end.
    Trail,
    Thin,
    /// No line, but a dot of this radius at each point.
    Dots(f32),
    /// The area within the points.
    Filled,
    /// Its label stands above its first point, and not in the legend.
    Tag,
    /// Each two points are the ends of a vertical bar.
    ErrorBars,
}

pub struct Curve {
    /// Without one it is left out of the legend.
    pub label: String,
    pub points: Vec<[f64; 2]>,
    pub stroke: Stroke,
    pub color: usize,
}

/// A picture with its own frame, in pixels.
pub struct Scene {
    pub side: usize,
    pub pixels: Vec<Color>,
    pub edges: Vec<[Pixel; 2]>,
    pub labels: Vec<(Pixel, String)>,
}

pub enum Content {
    Curves(Vec<Curve>),
    Bars(Vec<Bar>),
    Raster(Box<Raster>),
    Scene(Scene),
}

pub struct Chart {
    pub title: String,
    pub axes: [Axis; 2],
    pub content: Content,
    /// Whether a unit is as long on both axes.
    pub is_true_to_shape: bool,
}

impl Curve {
    fn is_in_legend(&self) -> bool {
        !self.label.is_empty() && self.stroke != Stroke::Tag
    }

    /// The line goes through `spots`, and any dots are among the `marked`.
    fn draw(&self, canvas: &mut Canvas, spots: &[Pixel], marked: &[Pixel]) {
        let (color, line) = (curve_color(self.color), spots.iter().copied());
        match self.stroke {
            Stroke::Solid => canvas.line(line, color, 2.0, None),
            Stroke::Dashed => canvas.line(line, color, 2.0, Some([6.0, 6.0])),
            Stroke::Trail | Stroke::Thin => canvas.line(line, color, 1.5, None),
            Stroke::Filled => canvas.fill(line, color),
            Stroke::Tag => {
                line.take(1).for_each(|[x, y]| canvas.text(&self.label, [x, y - 11.0], TICK_SIZE, 0.5))
            }
            Stroke::ErrorBars => {
                spots.chunks(2).for_each(|ends| canvas.line(ends.iter().copied(), color, 1.2, None));
                line.for_each(|[x, y]| canvas.line([[x - CAP, y], [x + CAP, y]], color, 1.2, None));
            }
            Stroke::Dots(_) => {}
        }
        let (dots, radius) = match self.stroke {
            Stroke::Solid if self.points.len() <= MARKED_POINTS => (marked, 3.5),
            Stroke::Trail => (&marked[marked.len().saturating_sub(1)..], 3.5),
            Stroke::Dots(radius) => (marked, radius),
            _ => return,
        };
        dots.iter().for_each(|&spot| canvas.dot(spot, radius, color));
    }
}

/// The legend goes beside the plot, or else into the corner that hides the least.
fn draw_curves(canvas: &mut Canvas, plot: &PlotArea, curves: &[Curve], has_legend_beside: bool) {
    let spots: Vec<Vec<Pixel>> =
        curves.iter().map(|curve| curve.points.iter().map(|&point| plot.spot(point)).collect()).collect();
    curves.iter().zip(&spots).for_each(|(curve, spots)| curve.draw(canvas, spots, spots));
    let room = if has_legend_beside { LEGEND - 50.0 } else { 0.55 * plot.size[0] };
    let named = curves.iter().filter(|curve| curve.is_in_legend()).take(LEGEND_ROWS);
    let rows: Vec<_> = named.map(|curve| (curve, canvas.fitted(&curve.label, TICK_SIZE, room))).collect();
    let size = [
        rows.iter().map(|row| canvas.text_width(&row.1, TICK_SIZE) + 48.0).fold(0.0, f32::max),
        19.0 * rows.len() as f32 + 6.0,
    ];
    let corners =
        [[1.0, 0.0], [0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 0.5], [0.0, 0.5], [0.5, 1.0], [0.5, 0.0]]
            .map(|at| [0, 1].map(|n| plot.corner[n] + 6.0 + at[n] * (plot.size[n] - size[n] - 12.0)));
    let along = |pair: &[Pixel]| {
        let (from, to) = (pair[0], pair[1]);
        let count = ((to[0] - from[0]).hypot(to[1] - from[1]) / 8.0) as usize + 1;
        (0..count).map(move |step| [0, 1].map(|n| from[n] + (to[n] - from[n]) * step as f32 / count as f32))
    };
    let drawn: Vec<Pixel> = spots
        .iter()
        .filter(|_| !has_legend_beside)
        .flat_map(|spots| spots.windows(2).flat_map(along))
        .collect();
    let hidden = |corner: &Pixel| {
        drawn
            .iter()
            .filter(|spot| (0..2).all(|n| (corner[n]..corner[n] + size[n]).contains(&spot[n])))
            .count()
    };
    let [left, top] = match has_legend_beside {
        true => [plot.corner[0] + plot.size[0] + 4.0, plot.corner[1]],
        false => corners.into_iter().min_by_key(hidden).unwrap_or_default(),
    };
    canvas.veil([left, top], size);
    for (row, (curve, label)) in rows.iter().enumerate() {
        let y = top + 12.0 + 19.0 * row as f32;
        curve.draw(canvas, &[[left + 6.0, y], [left + 34.0, y]], &[[left + 20.0, y]]);
        canvas.text(label, [left + 42.0, y], TICK_SIZE, 0.0);
    }
}

impl Chart {
    /// The axes are made to cover the curves.
    pub fn of_curves(title: impl Into<String>, axes: [Axis; 2], curves: Vec<Curve>) -> Self {
        let along = |n: usize| curves.iter().flat_map(|curve| &curve.points).map(move |point| point[n]);
        let axes = [0, 1].map(|n| axes[n].clone().covering(along(n)));
        Self { title: title.into(), axes, content: Content::Curves(curves), is_true_to_shape: false }
    }

    /// The axis is made to cover the bars.
    pub fn of_bars(title: impl Into<String>, axis: Axis, bars: Vec<Bar>) -> Self {
        let axis = axis.covering(bars.iter().flat_map(|bar| [bar.value, 1.04 * bar.range[1]]));
        Self {
            title: title.into(),
            axes: [axis, Axis::new("", false)],
            content: Content::Bars(bars),
            is_true_to_shape: false,
        }
    }

    pub(super) fn true_to_shape(self) -> Self {
        Self { is_true_to_shape: true, ..self }
    }

    /// A map has no empty corner.
    fn has_legend_beside(&self) -> bool {
        self.is_true_to_shape
            && matches!(&self.content, Content::Curves(curves) if curves.iter().any(Curve::is_in_legend))
    }

    fn padded_axes(&self) -> [Axis; 2] {
        self.axes
            .each_ref()
            .map(|axis| axis.padded(if matches!(self.content, Content::Curves(_)) { 0.04 } else { 0.0 }))
    }

    fn right_margin(&self) -> f32 {
        match self.content {
            Content::Raster(_) => COLOR_BAR,
            _ if self.has_legend_beside() => LEGEND,
            _ => RIGHT,
        }
    }

    /// Of the box between the axes, in a cell of at most this size.
    fn plot_size(&self, cell: [f32; 2]) -> [f32; 2] {
        let room = [cell[0] - LEFT - self.right_margin(), cell[1] - TOP - BOTTOM];
        if let Content::Bars(bars) = &self.content {
            return [room[0], bars::ROW * bars.len() as f32];
        }
        let [width, height] = self.padded_axes().map(|axis| axis.range[1] - axis.range[0]);
        let aspect = (width / height) as f32;
        match self.is_true_to_shape && (1.0 / MOST_ASPECT..=MOST_ASPECT).contains(&(width / height)) {
            true => [room[0].min(room[1] * aspect).round(), room[1].min(room[0] / aspect).round()],
            false => room,
        }
    }

    fn draw(&self, canvas: &mut Canvas, origin: Pixel, cell: [f32; 2]) {
        let size = self.plot_size(cell);
        let corner = [
            origin[0] + LEFT + ((cell[0] - LEFT - self.right_margin() - size[0]) / 2.0).floor(),
            origin[1] + TOP,
        ];
        let (plot, title) = (
            PlotArea { corner, size, axes: self.padded_axes() },
            canvas.fitted(&self.title, TEXT_SIZE + 1.0, cell[0] - 16.0),
        );
        let half = canvas.text_width(&title, TEXT_SIZE + 1.0) / 2.0 + 8.0;
        let middle = (corner[0] + size[0] / 2.0).max(origin[0] + half).min(origin[0] + cell[0] - half);
        canvas.text(&title, [middle, origin[1] + TOP - 19.0], TEXT_SIZE + 1.0, 0.5);
        if let Content::Scene(Scene { side, pixels, edges, labels }) = &self.content {
            let placed =
                |[x, y]: Pixel| [(corner[0] + (size[0] - *side as f32) / 2.0).floor() + x, corner[1] + y];
            for (n, &color) in pixels.iter().enumerate() {
                canvas.blend(placed([(n % side) as f32, (n / side) as f32]).map(|at| at as i32), color, 1.0);
            }
            edges.iter().for_each(|edge| canvas.line(edge.map(placed), INK, 1.0, None));
            return labels.iter().for_each(|(at, label)| canvas.text(label, placed(*at), TEXT_SIZE, 0.5));
        }
        let has_grid = !matches!(self.content, Content::Raster(_));
        if !matches!(self.content, Content::Bars(_)) {
            plot.y_axis(canvas, -1.0, has_grid);
        }
        plot.x_axis(canvas, has_grid);
        match &self.content {
            Content::Curves(curves) => draw_curves(canvas, &plot, curves, self.has_legend_beside()),
            Content::Bars(bars) => draw_bars(canvas, &plot, bars),
            Content::Raster(raster) => raster.draw(canvas, &plot),
            Content::Scene(_) => {}
        }
        plot.outline(canvas);
    }
}

/// The side of a `Scene`, which is alone in its picture.
pub(super) const SCENE_SIDE: usize = 600;

/// An SVG of one chart of curves or bars.
pub fn drawing(name: &str, chart: &Chart) -> String {
    let height = chart.plot_size(DRAWING_SIZE)[1] + TOP + BOTTOM;
    let mut canvas = Canvas::for_svg([DRAWING_SIZE[0] as u32, height as u32]);
    chart.draw(&mut canvas, [0.0; 2], DRAWING_SIZE);
    canvas.into_svg(name)
}

/// A PNG with the charts of each frame side by side. Frames get the same ranges.
pub fn picture(name: &str, mut frames: Vec<Vec<Chart>>) -> Result<Vec<u8>> {
    let count = frames[0].len();
    for chart in 0..count {
        let ranges = |frames: &mut [Vec<Chart>], pick: fn(&mut Chart) -> Option<&mut Axis>| {
            let ends: Vec<f64> = frames
                .iter_mut()
                .filter_map(|charts| pick(charts.get_mut(chart)?))
                .flat_map(|axis| axis.range)
                .collect();
            for axis in frames.iter_mut().filter_map(|charts| pick(charts.get_mut(chart)?)) {
                *axis = axis.clone().covering(ends.iter().copied());
            }
        };
        ranges(&mut frames, |chart| Some(&mut chart.axes[1]));
        ranges(&mut frames, |chart| match &mut chart.content {
            Content::Raster(raster) => Some(&mut raster.values_axis),
            _ => None,
        });
    }
    let (columns, cell) = match count {
        1 => (1, [900.0, SCENE_SIDE as f32 + TOP + 20.0]),
        2..=4 => (2, [680.0, 520.0]),
        _ => (3, [500.0, 340.0]),
    };
    let heights: Vec<f32> = frames[0]
        .chunks(columns)
        .map(|row| row.iter().map(|chart| chart.plot_size(cell)[1] + TOP + BOTTOM).fold(0.0, f32::max))
        .collect();
    let draw = |charts: &Vec<Chart>| {
        let mut canvas = Canvas::new([columns as u32 * cell[0] as u32, heights.iter().sum::<f32>() as u32]);
        for (n, chart) in charts.iter().take(count).enumerate() {
            chart.draw(
                &mut canvas,
                [(n % columns) as f32 * cell[0], heights[..n / columns].iter().sum()],
                cell,
            );
        }
        canvas
    };
    png(name, frames.len(), frames.iter().map(draw))
}

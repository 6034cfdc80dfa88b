//! Charts: a title, two axes and what lies between them; and pictures of several.

use super::axis::Axis;
use super::canvas::{Canvas, Color, INK, PAPER, Spot, TEXT_SIZE, png};
use super::palette::curve_color;
use super::raster::Raster;
use halite_base::Result;

const TICK_SIZE: f32 = 14.5;
const GRID: Color = [228; 3];
/// Around the axes, where labels do not ask for more.
const TOP: f32 = 40.0;
const BOTTOM: f32 = 58.0;
const RIGHT: f32 = 30.0;
const LEFT: f32 = 100.0;
const COLOR_BAR: f32 = 128.0;
/// An image keeps its true shape unless one side is this many times the other.
const MOST_ASPECT: f64 = 8.0;
/// A curve with no more points than this shows each of them.
const MARKED_POINTS: usize = 40;
const LEGEND_ROWS: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stroke {
    Solid,
    Dashed,
    /// Thin, with a dot at its end.
    Trail,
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
    pub edges: Vec<[Spot; 2]>,
    pub labels: Vec<(Spot, String)>,
}

pub enum Content {
    Curves(Vec<Curve>),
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

/// The box between the axes.
pub(super) struct Plot {
    pub corner: Spot,
    pub size: [f32; 2],
    pub axes: [Axis; 2],
}

impl Plot {
    /// Not finite for a point that a logarithmic axis cannot show.
    pub fn spot(&self, point: [f64; 2]) -> Spot {
        let [across, up] = [0, 1]
            .map(|n| self.axes[n].share(point[n]) as f32)
            .map(|share| if share.is_finite() { share.clamp(0.0, 1.0) } else { share });
        [self.corner[0] + across * self.size[0], self.corner[1] + (1.0 - up) * self.size[1]]
    }

    pub fn outline(&self, canvas: &mut Canvas) {
        let corners = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0], [0.0, 0.0]];
        canvas.line(
            corners.map(|corner| [0, 1].map(|n| self.corner[n] + corner[n] * self.size[n] + corner[n] - 0.5)),
            INK,
            1.0,
            None,
        );
    }

    /// The ticks and the label of the upright axis, on the left (−1) or the right (1).
    pub fn upright_axis(&self, canvas: &mut Canvas, side: f32, has_grid: bool) {
        let (edge, mut widest) = (self.corner[0] + side.max(0.0) * self.size[0], 0.0f32);
        for (tick, label) in self.axes[1].labeled_ticks(f64::from(self.size[1]) / 48.0) {
            let y = self.spot([0.0, tick])[1].floor() + 0.5;
            canvas.line(
                [[edge, y], [edge + self.size[0], y]].into_iter().filter(|_| has_grid),
                GRID,
                1.0,
                None,
            );
            canvas.line([[edge, y], [edge + 5.0 * side, y]], INK, 1.0, None);
            canvas.text(&label, [edge + 8.0 * side, y], TICK_SIZE, (-side).max(0.0));
            widest = widest.max(canvas.text_width(&label, TICK_SIZE));
        }
        let label = canvas.fitted(&self.axes[1].label, TEXT_SIZE, self.size[1] + 2.0 * TOP);
        canvas.upright_text(
            &label,
            [edge + side * (widest + 22.0).min(LEFT - 9.0), self.corner[1] + self.size[1] / 2.0],
        );
    }

    fn level_axis(&self, canvas: &mut Canvas, has_grid: bool) {
        let (bottom, room) = (self.corner[1] + self.size[1], self.size[0]);
        let fits = |ticks: &Vec<(f64, String)>| {
            ticks
                .iter()
                .all(|tick| (canvas.text_width(&tick.1, TICK_SIZE) + 14.0) * ticks.len() as f32 <= room)
        };
        let ticks = [45.0, 70.0, 100.0, 160.0].map(|gap| self.axes[0].labeled_ticks(f64::from(room / gap)));
        for (tick, label) in ticks[usize::from(self.axes[0].ticks.is_empty())..]
            .iter()
            .find(|ticks| fits(ticks))
            .unwrap_or(&ticks[3])
        {
            let x = self.spot([*tick, 1.0])[0].floor() + 0.5;
            canvas.line([[x, self.corner[1]], [x, bottom]].into_iter().filter(|_| has_grid), GRID, 1.0, None);
            canvas.line([[x, bottom], [x, bottom + 5.0]], INK, 1.0, None);
            canvas.text(label, [x, bottom + 16.0], TICK_SIZE, 0.5);
        }
        canvas.text(&self.axes[0].label, [self.corner[0] + room / 2.0, bottom + 39.0], TEXT_SIZE, 0.5);
    }
}

impl Curve {
    fn draw(&self, canvas: &mut Canvas, spots: &[Spot], marked: &[Spot]) {
        let (color, is_trail) = (curve_color(self.color), self.stroke == Stroke::Trail);
        canvas.line(
            spots.iter().copied(),
            color,
            if is_trail { 1.2 } else { 2.0 },
            (self.stroke == Stroke::Dashed).then_some([6.0, 6.0]),
        );
        match self.stroke {
            Stroke::Solid if self.points.len() <= MARKED_POINTS => marked,
            Stroke::Trail => &marked[marked.len().saturating_sub(1)..],
            _ => &[],
        }
        .iter()
        .for_each(|&spot| canvas.dot(spot, 3.5, color));
    }
}

/// The legend goes into the corner that hides the least.
fn draw_curves(canvas: &mut Canvas, plot: &Plot, curves: &[Curve]) {
    let spots: Vec<Vec<Spot>> =
        curves.iter().map(|curve| curve.points.iter().map(|&point| plot.spot(point)).collect()).collect();
    curves.iter().zip(&spots).for_each(|(curve, spots)| curve.draw(canvas, spots, spots));
    let named = curves.iter().filter(|curve| !curve.label.is_empty()).take(LEGEND_ROWS);
    let rows: Vec<_> =
        named.map(|curve| (curve, canvas.fitted(&curve.label, TICK_SIZE, 0.55 * plot.size[0]))).collect();
    let size = [
        rows.iter().map(|row| canvas.text_width(&row.1, TICK_SIZE) + 48.0).fold(0.0, f32::max),
        19.0 * rows.len() as f32 + 6.0,
    ];
    let corners =
        [[1.0, 0.0], [0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 0.5], [0.0, 0.5], [0.5, 1.0], [0.5, 0.0]]
            .map(|at| [0, 1].map(|n| plot.corner[n] + 6.0 + at[n] * (plot.size[n] - size[n] - 12.0)));
    let along = |pair: &[Spot]| {
        let (from, to) = (pair[0], pair[1]);
        let count = ((to[0] - from[0]).hypot(to[1] - from[1]) / 8.0) as usize + 1;
        (0..count).map(move |step| [0, 1].map(|n| from[n] + (to[n] - from[n]) * step as f32 / count as f32))
    };
    let drawn: Vec<Spot> = spots.iter().flat_map(|spots| spots.windows(2).flat_map(along)).collect();
    let hidden = |corner: &Spot| {
        drawn
            .iter()
            .filter(|spot| (0..2).all(|n| (corner[n]..corner[n] + size[n]).contains(&spot[n])))
            .count()
    };
    let [left, top] = corners.into_iter().min_by_key(hidden).unwrap_or_default();
    for (x, y) in (0..size[0] as i32).flat_map(|x| (0..size[1] as i32).map(move |y| (x, y))) {
        canvas.blend([left as i32 + x, top as i32 + y], PAPER, 0.85);
    }
    for (row, (curve, label)) in rows.iter().enumerate() {
        let y = top + 12.0 + 19.0 * row as f32;
        curve.draw(canvas, &[[left + 6.0, y], [left + 34.0, y]], &[[left + 20.0, y]]);
        canvas.text(label, [left + 42.0, y], TICK_SIZE, 0.0);
    }
}

impl Chart {
    /// The axes are made to cover the curves.
    pub fn of_curves(title: impl Into<String>, axes: [Axis; 2], curves: Vec<Curve>) -> Self {
        let mut along = 0..2;
        let axes = axes.map(|axis| {
            let n = along.next().unwrap_or_default();
            axis.covering(curves.iter().flat_map(|curve| &curve.points).map(|point| point[n]))
        });
        Self { title: title.into(), axes, content: Content::Curves(curves), is_true_to_shape: false }
    }

    fn settled_axes(&self) -> [Axis; 2] {
        self.axes
            .each_ref()
            .map(|axis| axis.settled(if matches!(self.content, Content::Curves(_)) { 0.04 } else { 0.0 }))
    }

    fn right_margin(&self) -> f32 {
        if matches!(self.content, Content::Raster(_)) { COLOR_BAR } else { RIGHT }
    }

    /// Of the box between the axes, in a cell of at most this size.
    fn plot_size(&self, cell: [f32; 2]) -> [f32; 2] {
        let room = [cell[0] - LEFT - self.right_margin(), cell[1] - TOP - BOTTOM];
        let [width, height] = self.settled_axes().map(|axis| axis.range[1] - axis.range[0]);
        let aspect = (width / height) as f32;
        match self.is_true_to_shape && (1.0 / MOST_ASPECT..=MOST_ASPECT).contains(&(width / height)) {
            true => [room[0].min(room[1] * aspect).round(), room[1].min(room[0] / aspect).round()],
            false => room,
        }
    }

    fn draw(&self, canvas: &mut Canvas, origin: Spot, cell: [f32; 2]) {
        let size = self.plot_size(cell);
        let corner = [
            origin[0] + LEFT + ((cell[0] - LEFT - self.right_margin() - size[0]) / 2.0).floor(),
            origin[1] + TOP,
        ];
        let (plot, title) = (
            Plot { corner, size, axes: self.settled_axes() },
            canvas.fitted(&self.title, TEXT_SIZE + 1.0, cell[0] - 16.0),
        );
        let half = canvas.text_width(&title, TEXT_SIZE + 1.0) / 2.0 + 8.0;
        let middle = (corner[0] + size[0] / 2.0).max(origin[0] + half).min(origin[0] + cell[0] - half);
        canvas.text(&title, [middle, origin[1] + TOP - 19.0], TEXT_SIZE + 1.0, 0.5);
        if let Content::Scene(Scene { side, pixels, edges, labels }) = &self.content {
            let placed =
                |[x, y]: Spot| [(corner[0] + (size[0] - *side as f32) / 2.0).floor() + x, corner[1] + y];
            for (n, &color) in pixels.iter().enumerate() {
                canvas.blend(placed([(n % side) as f32, (n / side) as f32]).map(|at| at as i32), color, 1.0);
            }
            edges.iter().for_each(|edge| canvas.line(edge.map(placed), INK, 1.0, None));
            return labels.iter().for_each(|(at, label)| canvas.text(label, placed(*at), TEXT_SIZE, 0.5));
        }
        let has_grid = matches!(self.content, Content::Curves(_));
        plot.upright_axis(canvas, -1.0, has_grid);
        plot.level_axis(canvas, has_grid);
        match &self.content {
            Content::Curves(curves) => draw_curves(canvas, &plot, curves),
            Content::Raster(raster) => raster.draw(canvas, &plot),
            Content::Scene(_) => {}
        }
        plot.outline(canvas);
    }
}

/// The side of a `Scene`, which is alone in its picture.
pub(super) const SCENE_SIDE: usize = 600;

/// A PNG with the charts of each frame side by side. Frames get the same ranges.
pub fn picture(mut frames: Vec<Vec<Chart>>) -> Result<Vec<u8>> {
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
        ranges(&mut frames, |chart| {
            if let Content::Raster(raster) = &mut chart.content {
                Some(&mut raster.values_axis)
            } else {
                None
            }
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
    png(frames.len(), frames.iter().map(draw))
}

//! The box between a chart's axes, with their ticks and labels.

use super::axis::Axis;
use super::canvas::{Canvas, TEXT_SIZE};
use super::ink::{Color, INK, Pixel};

pub const TICK_SIZE: f32 = 14.5;
const GRID: Color = [228; 3];
/// The margins above the box and to its left.
pub const TOP: f32 = 40.0;
pub const LEFT: f32 = 100.0;

pub struct PlotArea {
    pub corner: Pixel,
    pub size: [f32; 2],
    pub axes: [Axis; 2],
}

impl PlotArea {
    /// Not finite for a point that a logarithmic axis cannot show.
    pub fn spot(&self, point: [f64; 2]) -> Pixel {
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

    /// The ticks and the label of the vertical axis, on the left (−1) or the right (1).
    pub fn y_axis(&self, canvas: &mut Canvas, side: f32, has_grid: bool) {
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
        canvas.vertical_text(
            &label,
            [edge + side * (widest + 22.0).min(LEFT - 9.0), self.corner[1] + self.size[1] / 2.0],
        );
    }

    pub fn x_axis(&self, canvas: &mut Canvas, has_grid: bool) {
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

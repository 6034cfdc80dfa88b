//! A 3D view of domains, by casting a ray through each pixel.

use std::array::from_fn;

use ndarray::{Array3, Ix3};

use crate::axis::Axis;
use crate::chart::{Chart, Content, SCENE_SIDE, Scene};
use crate::ink::{Color, PAPER, Pixel};
use crate::palette::shaded;
use crate::store::{Indices, Store};
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_grid::{AXIS_NAMES, X, Y, Z};
use halite_output::figure::Surface;

type Vector = [f64; 3];

/// In a larger cube the domains would be too small to see.
const MOST_CELLS: usize = 80;
const STEP: f64 = 0.4;
const SKIN: Color = [86, 160, 225];
const CUT: Color = [240, 175, 70];
/// The view, with y up: to the right, up, and towards the eye.
const BASIS: [Vector; 3] = [[0.8192, 0.0, -0.5736], [-0.2424, 0.9063, -0.3462], [0.5198, 0.4226, 0.7424]];
const LIGHT: Vector = [0.16, 0.72, 0.675];

fn dot(a: Vector, b: Vector) -> f64 {
    (0..3).map(|axis| a[axis] * b[axis]).sum()
}

/// Positive inside, over (x, y, z).
struct Volume {
    values: Array3<f64>,
    size: Vector,
}

impl Volume {
    fn at(&self, point: Vector) -> f64 {
        let place: Vector = from_fn(|axis| (point[axis] - 0.5).clamp(0.0, self.size[axis] - 1.0));
        let corner = |n: usize| {
            let is_high = |axis: usize| n >> axis & 1 == 1;
            let cell: [usize; 3] = from_fn(|axis| {
                (place[axis] as usize + usize::from(is_high(axis))).min(self.size[axis] as usize - 1)
            });
            let share = |axis: usize| place[axis] - place[axis] as usize as f64;
            self.values[cell]
                * (0..3)
                    .map(|axis| if is_high(axis) { share(axis) } else { 1.0 - share(axis) })
                    .product::<f64>()
        };
        (0..8).map(corner).sum()
    }

    /// What is seen of the line through `point`.
    fn look(&self, point: Vector) -> Color {
        let eye = BASIS[2];
        let (face, near) = (0..3)
            .map(|axis| (axis, (self.size[axis] - point[axis]) / eye[axis]))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or_default();
        let length = near - (0..3).map(|axis| -point[axis] / eye[axis]).fold(f64::MIN, f64::max);
        let along = |depth: f64| from_fn(|axis| point[axis] + (near - depth) * eye[axis]);
        let mut depths = (0..).map(|n| f64::from(n) * STEP).take_while(|&depth| depth < length);
        let lit = |normal: Vector| 0.42 + 0.62 * (dot(normal, LIGHT) / dot(normal, normal).sqrt()).max(0.0);
        match depths.find(|&depth| self.at(along(depth)) > 0.0) {
            None => PAPER,
            Some(0.0) => shaded(CUT, 0.25 + 0.8 * lit(from_fn(|axis| f64::from(axis == face)))),
            Some(depth) => {
                let [outside, inside] = [depth - STEP, depth].map(|depth| self.at(along(depth)));
                let hit: Vector = along(depth - STEP * inside / (inside - outside));
                let beside =
                    |axis: usize, way: f64| self.at(from_fn(|n| hit[n] + if n == axis { way } else { 0.0 }));
                // What lies deep is darker.
                shaded(
                    SKIN,
                    lit(from_fn(|axis| beside(axis, -0.6) - beside(axis, 0.6)))
                        * (0.4 + 0.6 * (-depth / 22.0).exp()),
                )
            }
        }
    }

    fn scene(&self, pool: &Pool, start: [usize; 3]) -> Scene {
        let reach = [0, 1].map(|n| (0..3).map(|axis| BASIS[n][axis].abs() * self.size[axis]).sum::<f64>());
        let (half, cells_per_pixel) =
            (SCENE_SIDE as f64 / 2.0, reach[0].max(reach[1]) / (0.9 * SCENE_SIDE as f64));
        let pixel = |n: usize| {
            let [right, up] = [(n % SCENE_SIDE) as f64 - half, half - (n / SCENE_SIDE) as f64]
                .map(|pixels| pixels * cells_per_pixel);
            self.look(from_fn(|axis| self.size[axis] / 2.0 + right * BASIS[0][axis] + up * BASIS[1][axis]))
        };
        let spot = |shares: Vector| -> Pixel {
            let point = from_fn(|axis| (shares[axis] - 0.5) * self.size[axis] / cells_per_pixel);
            [(half + dot(point, BASIS[0])) as f32, (half - dot(point, BASIS[1])) as f32]
        };
        // The three edges at the origin are behind the box.
        let edge = |n: usize| {
            [0.0, 1.0].map(|end| {
                spot(from_fn(|axis| [end, (n % 2) as f64, (n / 2 % 2) as f64][(axis + 3 - n / 4) % 3]))
            })
        };
        let label = |(axis, middle, [right, down]): (usize, Vector, Pixel)| {
            let [x, y] = spot(middle);
            (
                [x + right, y + down],
                format!(
                    "{}: {} to {}",
                    AXIS_NAMES[axis],
                    start[axis],
                    start[axis] + self.size[axis] as usize
                ),
            )
        };
        Scene {
            side: SCENE_SIDE,
            pixels: pool.map(SCENE_SIDE * SCENE_SIDE, SCENE_SIDE, pixel),
            edges: (0..12).filter(|n| n % 4 > 0).map(edge).collect(),
            labels: [
                (X, [0.5, 0.0, 1.0], [-30.0, 22.0]),
                (Y, [0.0, 0.5, 1.0], [-52.0, 0.0]),
                (Z, [1.0, 0.0, 0.5], [52.0, 18.0]),
            ]
            .map(label)
            .into(),
        }
    }
}

pub fn chart(store: Store<'_>, declared: &Surface) -> Option<Result<Chart>> {
    let data = store.variable(declared.data)?;
    let lengths = [data.length("x")?, data.length("y")?, data.length("z")?];
    let start: [usize; 3] = from_fn(|axis| declared.margins[axis].min(lengths[axis] / 4));
    let size: [usize; 3] = from_fn(|axis| (lengths[axis] - 2 * start[axis]).min(MOST_CELLS));
    let corner =
        data.read(&[X, Y, Z].map(|axis| (AXIS_NAMES[axis], Indices::range(start[axis], size[axis]))));
    Some(corner.map(|values| {
        let values = values.into_dimensionality::<Ix3>().expect("three axes were read");
        let values = values.mapv(|value| declared.sign * (value - declared.threshold));
        let volume = Volume { values, size: size.map(|cells| cells as f64) };
        let side = if declared.sign < 0.0 { "below" } else { "above" };
        let subject = format!("{} {side} {}", data.name, declared.threshold);
        Chart {
            title: data.title(&AXIS_NAMES, None).replacen(&data.long_name(), &subject, 1),
            axes: [Axis::new("", false), Axis::new("", false)],
            content: Content::Scene(volume.scene(store.pool, start)),
            is_true_to_shape: false,
        }
    }))
}

//! Where rays along z cross a shape. The twin of `kernels/xray/chords.cuh`.

use std::array::from_fn;

use halite_case::ray::{GRAZING, dot};
use halite_case::{Point, Shape};
use halite_device::mirror;
use halite_grid::{X, Y, Z};

mirror! {
    /// The unit ball in one, two or three of a shape's scaled coordinates: a slab, a tube or an ellipsoid.
    /// Offsets are a ray's from the shape's center.
    #[derive(Default, bytemuck::Zeroable)]
    struct Wall as Wall {
        /// Times the offset, the z of the ray's nearest approach.
        middle: [f64; 2],
        /// [a, b, c] put that approach at a scaled distance of |(a x + b y, c y)|.
        across: [f64; 3],
        /// Half the chord through the middle; infinite for parallel rays.
        reach: f64,
    }

    /// A shape as the walls that enclose it.
    #[derive(bytemuck::Zeroable)]
    pub struct Chords as Chords {
        pub center: Point,
        walls: [Wall; 3],
        count: u64,
    }
}

impl Wall {
    fn of(shape: &Shape, own_axes: &[usize]) -> Self {
        let entry = |own: usize, axis: usize| shape.axes[own][axis] / shape.half_sizes[own];
        let scaled = |axis| from_fn(|own| if own_axes.contains(&own) { entry(own, axis) } else { 0.0 });
        let is_parallel =
            own_axes.iter().map(|&own| shape.axes[own][Z].powi(2)).sum::<f64>().sqrt() < GRAZING;
        let along = scaled(Z);
        let middle =
            [X, Y].map(|axis| if is_parallel { 0.0 } else { -dot(scaled(axis), along) / dot(along, along) });
        let [by_x, by_y] = [X, Y].map(|axis| from_fn(|own| scaled(axis)[own] + middle[axis] * along[own]));
        let a = dot(by_x, by_x).sqrt();
        let unit = by_x.map(|entry| if a > 0.0 { entry / a } else { 0.0 });
        let b = dot(unit, by_y);
        let rest = from_fn(|own| by_y[own] - b * unit[own]);
        let reach = if is_parallel { f64::INFINITY } else { 1.0 / dot(along, along).sqrt() };
        Self { middle, across: [a, b, dot(rest, rest).sqrt()], reach }
    }
}

impl Chords {
    pub fn of(shape: &Shape) -> Self {
        let groups = shape.form.walls();
        let walls = from_fn(|n| groups.get(n).map_or(Wall::default(), |own_axes| Wall::of(shape, own_axes)));
        Self { center: shape.center, walls, count: groups.len() as u64 }
    }

    /// The z at which the ray through (`x`, `y`) enters and leaves.
    #[inline(always)]
    pub fn crossing(&self, x: f64, y: f64) -> Option<[f64; 2]> {
        let (x, y) = (x - self.center[X], y - self.center[Y]);
        let [mut enter, mut leave] = [f64::NEG_INFINITY, f64::INFINITY];
        for Wall { middle, across: [a, b, c], reach } in &self.walls[..self.count as usize] {
            let room = 1.0 - (a * x + b * y).powi(2) - (c * y).powi(2);
            // A parallel ray hits up to `GRAZING` outside the wall.
            if room <= if reach.is_finite() { 0.0 } else { -2.0 * GRAZING } {
                return None;
            }
            if reach.is_finite() {
                let (middle, half) = (self.center[Z] + middle[X] * x + middle[Y] * y, reach * room.sqrt());
                [enter, leave] = [enter.max(middle - half), leave.min(middle + half)];
            }
        }
        (enter < leave).then_some([enter, leave])
    }
}

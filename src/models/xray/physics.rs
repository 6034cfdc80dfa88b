//! The optics of one sample. The twin of `kernels/xray/physics.cuh`.
//!
//! The envelope u obeys ∂u/∂z = (i/2k) ∇⊥²u − k m u, with m = β + iδ (Havdal 2018). Geometry and phases are f64.

use std::array::from_fn;
use std::ops::Range;

use num_complex::Complex64;

use super::chords::Chords;
use super::fourier::wavenumber;
use halite_case::{Formula, Point};
use halite_grid::{X, Y, Z};

/// A point on the border between two voxels or zones belongs to the upper one, whatever the rounding.
const NUDGE: f64 = 1e-9;

type Rule = (&'static str, &'static str, fn(f64) -> bool);

/// The name of each of a material's values, and what it must be.
pub const RULES: [Rule; 3] = [
    ("delta", "a finite number", f64::is_finite),
    ("beta", "a finite number, 0 or more", |beta| (0.0..f64::INFINITY).contains(&beta)),
    ("fill", "from 0 to 1", |fill| (0.0..=1.0).contains(&fill)),
];

halite_device::mirror! {
    /// The grid, as the beam sees it. A 2D one is a single row at y = 0, of unit height.
    pub struct Window as Window {
        pub shape: [usize; 2],
        pub spacing: [f64; 2],
        pub origin: [f64; 2],
        /// Across the beam.
        pub axes: usize,
        pub slices: usize,
        pub thickness: f64,
        pub entry: f64,
    }
}

impl Window {
    #[inline(always)]
    pub fn position(&self, axis: usize, index: usize) -> f64 {
        self.origin[axis] + (index as f64 + 0.5) * self.spacing[axis]
    }

    /// Where a slice begins.
    pub fn depth(&self, slice: usize) -> f64 {
        self.entry + slice as f64 * self.thickness
    }

    /// Where a run of slices begins and ends.
    pub fn span(&self, slices: Range<usize>) -> [f64; 2] {
        [self.depth(slices.start), self.depth(slices.end)]
    }

    /// The length of some half slices.
    pub fn distance(&self, half_slices: i64) -> f64 {
        half_slices as f64 * self.thickness / 2.0
    }

    pub fn width(&self, axis: usize) -> f64 {
        self.shape[axis] as f64 * self.spacing[axis]
    }

    pub fn samples(&self) -> usize {
        self.shape[X] * self.shape[Y]
    }

    pub fn sample_area(&self) -> f64 {
        self.spacing[X] * self.spacing[Y]
    }

    pub fn wavenumber(&self, axis: usize, index: usize) -> f64 {
        wavenumber(index, self.shape[axis], self.spacing[axis])
    }

    /// A value for each axis, with `flat` for the y that a 2D grid lacks.
    pub fn across<T: Copy>(&self, value: impl Fn(usize) -> T, flat: T) -> [T; 2] {
        from_fn(|axis| if axis < self.axes { value(axis) } else { flat })
    }

    /// The samples that may reach into a span of x, y or z; along z, the slices.
    pub fn touching(&self, axis: usize, [low, high]: [f64; 2]) -> Range<usize> {
        let (origin, spacing, count) = match axis {
            Z => (self.entry, self.thickness, self.slices),
            _ => (self.origin[axis], self.spacing[axis], self.shape[axis]),
        };
        let place = |at: f64| ((at - origin) / spacing).clamp(0.0, count as f64);
        place(low).floor() as usize..place(high).ceil() as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagator {
    Fresnel,
    Exact,
    Projection,
}

impl Propagator {
    /// H: what a distance of vacuum does to the plane wave with a squared transverse wavenumber.
    #[inline]
    pub fn transfer(self, k: f64, distance: f64, q_squared: f64) -> Complex64 {
        match self {
            Self::Fresnel => Complex64::cis(-distance * q_squared / (2.0 * k)),
            Self::Exact if q_squared <= k * k => {
                Complex64::cis(-distance * q_squared / (k + (k * k - q_squared).sqrt()))
            }
            Self::Exact => {
                Complex64::from_polar((-distance * (q_squared - k * k).sqrt()).exp(), -distance * k)
            }
            Self::Projection => Complex64::ONE,
        }
    }
}

halite_device::mirror! {
    /// One of delta, beta and fill: a number, a formula or voxels.
    #[derive(bytemuck::Zeroable)]
    pub struct Property as Property {
        pub value: f64,
        /// Its number, counted from 1; or 0.
        pub formula: usize,
        pub first_voxel: usize,
        /// Zeros without voxels.
        pub voxels: [usize; 3],
    }

    /// An object where one point of a scan puts it.
    #[derive(bytemuck::Zeroable)]
    pub struct Body as Body {
        pub chords: Chords,
        /// Along x, y and z, with room for rounding.
        pub bounds: [[f64; 2]; 3],
        pub axes: [Point; 3],
        pub half_sizes: Point,
        pub zones: f64,
        /// Delta, beta and fill.
        pub properties: [Property; 3],
        /// 0 if it is the same all through.
        pub varies: usize,
    }
}

/// What the bodies' properties refer to.
pub struct Fields {
    pub formulas: Vec<Formula>,
    pub voxels: Vec<f64>,
}

impl Body {
    pub fn own_point(&self, point: Point) -> Point {
        let offset: Point = from_fn(|axis| point[axis] - self.chords.center[axis]);
        self.axes.map(|unit| unit[X] * offset[X] + unit[Y] * offset[Y] + unit[Z] * offset[Z])
    }

    /// Delta, beta and fill at a point in its own coordinates, before any zones.
    pub fn values(&self, fields: &Fields, own: Point) -> [f64; 3] {
        self.properties.each_ref().map(|property| match property {
            Property { formula: number @ 1.., .. } => {
                fields.formulas[number - 1].evaluate([own[X], own[Y], own[Z], 0.0])
            }
            Property { voxels: [0, ..], value, .. } => *value,
            Property { voxels, first_voxel, .. } => {
                let [i, j, k] = from_fn(|axis| {
                    let place = (own[axis] / (2.0 * self.half_sizes[axis]) + 0.5) * voxels[axis] as f64;
                    ((place + NUDGE) as usize).min(voxels[axis] - 1)
                });
                fields.voxels[first_voxel + (k * voxels[Y] + j) * voxels[X] + i]
            }
        })
    }

    /// fill (m − m_b) at a point of the grid; NaN where a formula breaks its rule.
    pub fn contrast(&self, fields: &Fields, background: Complex64, point: Point) -> Complex64 {
        let own = self.own_point(point);
        let values @ [delta, beta, mut fill] = self.values(fields, own);
        if !(0..3).all(|which| RULES[which].2(values[which])) {
            fill = f64::NAN;
        }
        if self.zones > 0.0 {
            let zone =
                (self.zones * (own[X].powi(2) + own[Y].powi(2)) / self.half_sizes[X].powi(2) + NUDGE).floor();
            fill *= (zone as u64 % 2) as f64;
        }
        fill * (Complex64::new(beta, delta) - background)
    }

    /// The same for a body that does not vary.
    #[inline(always)]
    pub fn uniform_contrast(&self, background: Complex64) -> Complex64 {
        let [delta, beta, fill] = self.properties.each_ref().map(|property| property.value);
        fill * (Complex64::new(beta, delta) - background)
    }
}

/// Cuts a ray's stretch of z wherever it enters or leaves one of the `nearby` bodies, and visits each piece
/// that any covers, with the last that does.
#[inline(always)]
pub fn each_piece(
    bodies: &[Body],
    nearby: &[u32],
    [x, y]: [f64; 2],
    [mut z, last]: [f64; 2],
    mut visit: impl FnMut(usize, [f64; 2]),
) {
    while z < last {
        let (mut owner, mut end) = (None, last);
        for &number in nearby {
            match bodies[number as usize].chords.crossing(x, y) {
                Some([enter, _]) if enter > z => end = end.min(enter),
                Some([_, leave]) if leave > z => (owner, end) = (owner.max(Some(number)), end.min(leave)),
                _ => {}
            }
        }
        if let Some(number) = owner {
            visit(number as usize, [z, end]);
        }
        z = end;
    }
}

/// The middle of part `index` of `count` equal ones, from 0 to 1.
#[inline(always)]
pub fn midpoint(index: usize, count: usize) -> f64 {
    (index as f64 + 0.5) / count as f64
}

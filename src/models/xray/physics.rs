//! The optics of one sample. The twin of `kernels/xray/physics.cuh`.
//!
//! The envelope u obeys ∂u/∂z = (i/2k) ∇⊥²u − k m u, with m = β + iδ (Havdal 2018). Geometry and phases are f64.

use std::array::from_fn;
use std::ops::Range;

use num_complex::Complex64;

use super::chords::Chords;
use super::fourier::wavenumber;
use super::voxels::{Layout, widened};
use halite_case::{Formula, Point};
use halite_device::cpu::HostBuffer;
use halite_grid::{X, Y, Z};

/// A point on the border between two voxels or zones belongs to the upper one, whatever the rounding.
pub const NUDGE: f64 = 1e-9;
/// A part's ends are taken this share of it inside, so that a step which lies on one belongs to the right side.
pub const INSET: f64 = 1e-6;

/// What one of a material's values must be.
pub struct Rule {
    pub key: &'static str,
    pub wanted: &'static str,
    range: [f64; 2],
}

pub const RULES: [Rule; 3] = [
    Rule { key: "delta", wanted: "a finite number", range: [f64::MIN, f64::MAX] },
    Rule { key: "beta", wanted: "a finite number, 0 or more", range: [0.0, f64::MAX] },
    Rule { key: "fill", wanted: "from 0 to 1", range: [0.0, 1.0] },
];

impl Rule {
    #[inline(always)]
    pub fn holds(&self, value: f64) -> bool {
        (self.range[0] <= value) & (value <= self.range[1])
    }

    pub fn first_broken(&self, values: &[f64]) -> Option<usize> {
        // This loop has no exit, and so takes a vector at a time.
        let all_hold = values.iter().fold(true, |all, &value| all & self.holds(value));
        if all_hold { None } else { values.iter().position(|&value| !self.holds(value)) }
    }
}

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

    /// Where one of a sample's `rays` lies.
    #[inline(always)]
    pub fn ray(&self, axis: usize, sample: usize, ray: usize, rays: usize) -> f64 {
        let offset = if rays == 1 { 0.0 } else { (midpoint(ray, rays) - 0.5) * self.spacing[axis] };
        self.position(axis, sample) + offset
    }

    /// Along z.
    pub fn length(&self) -> f64 {
        self.slices as f64 * self.thickness
    }

    /// Whether a span of z reaches beyond the entry or the exit.
    pub fn cuts_off(&self, [low, high]: [f64; 2]) -> bool {
        let slack = 1e-6 * self.thickness;
        low < self.entry - slack || high > self.depth(self.slices) + slack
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

    /// Across the beam.
    pub fn finest_spacing(&self) -> f64 {
        self.spacing[..self.axes].iter().copied().fold(f64::INFINITY, f64::min)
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
        let end = place(high).ceil() as usize;
        (place(low).floor() as usize).min(end)..end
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
    /// A rectangle of rays, which have their numbers from `first` on, row by row.
    #[derive(Default, bytemuck::Zeroable)]
    pub struct Patch as Patch {
        pub corner: [f64; 2],
        pub rays_per_length: [f64; 2],
        pub counts: [f64; 2],
        pub first: usize,
    }
}

impl Patch {
    #[inline]
    pub fn ray_at(&self, place: [f64; 2]) -> Option<usize> {
        let index: [f64; 2] =
            from_fn(|axis| ((place[axis] - self.corner[axis]) * self.rays_per_length[axis]).floor());
        let is_within = [X, Y].iter().all(|&axis| (0.0..self.counts[axis]).contains(&index[axis]));
        is_within.then(|| self.first + (index[Y] * self.counts[X] + index[X]) as usize)
    }
}

halite_device::mirror! {
    /// One of delta, beta and fill: a number, a formula or voxels.
    #[derive(bytemuck::Zeroable)]
    pub struct Property as Property {
        pub value: f64,
        /// Its number, counted from 1; or 0.
        pub formula: usize,
        /// The bytes of a voxel; 0 without voxels.
        pub width: usize,
        pub first_byte: usize,
        /// Along each of the body's own axes: the voxels, half their number, and how many lie in a unit of length.
        pub counts: [i32; 3],
        pub middles: [f64; 3],
        pub densities: [f64; 3],
        /// How far a ray runs from face to face; negative if it counts down, and 0 if it crosses none.
        pub strides: [f64; 3],
    }

    /// An object where one point of a scan puts it.
    #[derive(bytemuck::Zeroable)]
    pub struct Body as Body {
        pub chords: Chords,
        /// Along x, y and z, with room for rounding.
        pub bounds: [[f64; 2]; 3],
        pub axes: [Point; 3],
        /// A zone plate's zones over its squared radius; else 0.
        pub zone_density: f64,
        /// Delta, beta and fill.
        pub properties: [Property; 3],
        /// 0 if it is the same all through.
        pub varies: usize,
        /// 1 if a formula or its zones change along a ray.
        pub adapts: usize,
        /// The largest |fill (m − m_b)|² that a few places in it have.
        pub largest_square: f64,
        /// 1 if its rays' intervals are listed in `patches`, and not given by `chords`.
        pub is_traced: usize,
        pub patches: [Patch; 2],
    }
}

/// What the bodies' properties refer to.
pub struct Fields {
    pub formulas: Vec<Formula>,
    pub layout: Layout,
    /// Empty where the host only plans, or where a GPU has them.
    pub voxels: HostBuffer<u8>,
}

impl Property {
    /// Along one axis, in voxels from the box's face.
    #[inline(always)]
    pub fn place(&self, axis: usize, own: Point) -> f64 {
        own[axis] * self.densities[axis] + self.middles[axis]
    }

    #[inline(always)]
    fn voxel(&self, voxels: &[u8], own: Point) -> f64 {
        let counts = self.counts.map(i64::from);
        let [i, j, k] = from_fn(|axis| ((self.place(axis, own) + NUDGE) as i64).clamp(0, counts[axis] - 1));
        let index = ((k * counts[Y] + j) * counts[X] + i) as usize;
        widened(&voxels[self.first_byte + index * self.width..], self.width)
    }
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
            Property { width: 0, value, .. } => *value,
            _ => property.voxel(&fields.voxels, own),
        })
    }

    /// fill (m − m_b) at such a point; NaN where a formula breaks its rule.
    pub fn contrast(&self, fields: &Fields, background: Complex64, own: Point) -> Complex64 {
        let values @ [delta, beta, mut fill] = self.values(fields, own);
        if !(0..3).all(|which| RULES[which].holds(values[which])) {
            fill = f64::NAN;
        }
        if self.zone_density > 0.0 {
            let zone = self.zone_density * (own[X].powi(2) + own[Y].powi(2)) + NUDGE;
            fill *= (zone as u64 % 2) as f64;
        }
        fill * (Complex64::new(beta, delta) - background)
    }

    /// With 1 for each voxel of fill and 0 for those of δ and β, for where the voxels are not at hand.
    pub fn without_voxels(&self) -> Self {
        let mut body = *self;
        for (property, value) in body.properties.iter_mut().zip([0.0, 0.0, 1.0]).filter(|it| it.0.width > 0) {
            (property.width, property.value) = (0, value);
        }
        body
    }

    /// The contrast of a body that does not vary.
    #[inline(always)]
    pub fn uniform_contrast(&self, background: Complex64) -> Complex64 {
        let [delta, beta, fill] = self.properties.each_ref().map(|property| property.value);
        fill * (Complex64::new(beta, delta) - background)
    }
}

/// The middle of part `index` of `count` equal ones, from 0 to 1.
#[inline(always)]
pub fn midpoint(index: usize, count: usize) -> f64 {
    (index as f64 + 0.5) / count as f64
}

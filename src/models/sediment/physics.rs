//! Sand and mud moving downslope (Rivenæs 1992; Bernhoff-Jacobsen 2015), per cell.
//!
//! ```text
//! ∂h/∂t = ∇·(a s ∇h) + ∇·(b (1−s) ∇h) + qs + qm − σ
//! A ∂s/∂t + s (∂h/∂t + σ) = ∇·(a s ∇h) + qs
//! ```
//!
//! h is the elevation, and s the sand fraction of a top layer of thickness A. A cell that is inactive
//! or off the grid has NaN for both, and nothing crosses a face to it. `kernels/sediment/physics.cuh`
//! is this file's twin: the same operations in the same order, so that both give the same bits.

use halite_device::Real;
use halite_grid::{X, Y};

halite_device::mirror! {
    pub struct Constants<T> as Constants {
        /// 1/(2Δx²) and 1/(2Δy²); the half makes a sum of two cells' coefficients their mean.
        pub half_weights: [T; 2],
        pub top_layer: T,
        pub per_top_layer: T,
        pub per_transition_depth: T,
    }
}

/// A cell's value, and its neighbors': west, east, south, north.
#[derive(Clone, Copy)]
pub struct Cross<T> {
    pub center: T,
    pub around: [T; 4],
}

halite_device::mirror! {
    pub struct Mix<T> as Mix {
        pub sand: T,
        pub mud: T,
    }
}

/// `b` if either is NaN.
#[inline(always)]
pub fn larger<T: Real>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn smaller<T: Real>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

#[inline(always)]
fn or_else<T: Real>(value: T, otherwise: T) -> T {
    if value.is_nan() { otherwise } else { value }
}

/// 0 on land, and 1 from the transition depth down.
#[inline(always)]
pub fn wetness<T: Real>(c: &Constants<T>, sea_level: T, h: T) -> T {
    smaller(larger((sea_level - h) * c.per_transition_depth, T::ZERO), T::ONE)
}

#[inline(always)]
pub fn blend<T: Real>(land: T, marine: T, wet: T) -> T {
    land + wet * (marine - land)
}

/// Of a face, for a whole step. `weight` is dt/(2Δ²), or 0 if the face is closed.
#[inline(always)]
pub fn conductance<T: Real>(weight: T, one: Mix<T>, other: Mix<T>) -> Mix<T> {
    Mix { sand: weight * (one.sand + other.sand), mud: weight * (one.mud + other.mud) }
}

/// The rise to the next cell east or north, split by the composition of the higher side.
#[inline(always)]
pub fn split_rise<T: Real>([h, s]: [T; 2], [next_h, next_s]: [T; 2]) -> Mix<T> {
    let rise = next_h - h;
    let upstream = if rise < T::ZERO { s } else { next_s };
    // Rounded once, so that a nearly pure sand cannot give more mud than it has.
    Mix { sand: upstream * rise, mud: (-upstream).fma(rise, rise) }
}

/// What crosses a face westward. One cell gains what the other loses, which conserves sand and mud.
#[inline(always)]
pub fn carried<T: Real>(face: Mix<T>, rise: Mix<T>) -> Mix<T> {
    Mix { sand: face.sand * rise.sand, mud: face.mud * rise.mud }
}

/// A cell's gain through three faces; `face` and `rise` are the southern one's.
#[inline(always)]
pub fn without_north<T: Real>([west, east]: [Mix<T>; 2], face: Mix<T>, rise: Mix<T>) -> Mix<T> {
    Mix {
        sand: (-face.sand).fma(rise.sand, east.sand - west.sand),
        mud: (-face.mud).fma(rise.mud, east.mud - west.mud),
    }
}

#[inline(always)]
pub fn with_north<T: Real>(gained: Mix<T>, face: Mix<T>, rise: Mix<T>) -> Mix<T> {
    Mix { sand: face.sand.fma(rise.sand, gained.sand), mud: face.mud.fma(rise.mud, gained.mud) }
}

/// ΔS and ΔM of the conservative scheme.
#[inline(always)]
pub fn with_supply<T: Real>(gained: Mix<T>, dt: T, supply: Mix<T>) -> Mix<T> {
    Mix { sand: dt.fma(supply.sand, gained.sand), mud: dt.fma(supply.mud, gained.mud) }
}

#[inline(always)]
pub fn top_layer<T: Real>(c: &Constants<T>, s: T, gain: Mix<T>) -> Mix<T> {
    Mix { sand: c.top_layer.fma(s, gain.sand), mud: c.top_layer.fma(T::ONE - s, gain.mud) }
}

/// In this form, rounding cannot take it outside [0, 1]. A trace of sand counts as none: ahead of a front it
/// would dwindle to subnormal numbers, which are slow.
#[inline(always)]
pub fn sand_fraction<T: Real>(layer: Mix<T>) -> T {
    let trace = T::from_f64(f64::from_bits((1023 - if size_of::<T>() == 8 { 664 } else { 100 }) << 52));
    (if layer.sand < trace { T::ZERO } else { layer.sand }) / (layer.sand + layer.mud)
}

#[inline(always)]
pub fn is_sound<T: Real>(layer: Mix<T>) -> bool {
    (layer.sand >= T::ZERO) & (layer.mud >= T::ZERO)
}

#[inline(always)]
pub fn subsided<T: Real>(h: T, dt: T, subsidence: T) -> T {
    (-dt).fma(subsidence, h)
}

/// Takes as much of `depth` as one layer has. Gives the sand freed.
#[inline(always)]
pub fn strip<T: Real>(depth: &mut T, thickness: &mut T, sand: &mut T) -> T {
    let take = smaller(*depth, *thickness);
    let freed = if take > T::ZERO { *sand * (take / *thickness) } else { T::ZERO };
    (*depth, *thickness, *sand) = (*depth - take, *thickness - take, *sand - freed);
    freed
}

/// Refills an eroded top layer from what lay beneath it.
#[inline(always)]
pub fn with_uncovered<T: Real>(layer: Mix<T>, depth: T, freed: T) -> Mix<T> {
    Mix { sand: layer.sand + freed, mud: layer.mud + larger(depth - freed, T::ZERO) }
}

#[inline(always)]
fn face_rate<T: Real>(c: &Constants<T>, n: usize, h: &Cross<T>, k: &Cross<T>) -> T {
    let drop = h.center - h.around[n];
    let rate = (c.half_weights[n / 2] * (k.center + k.around[n]))
        * (T::ONE + larger(drop, T::ZERO) * c.per_top_layer);
    if drop.is_nan() { T::ZERO } else { rate }
}

/// A step shorter than one over this is stable, and cannot empty the top layer. k is max(a, b).
#[inline(always)]
pub fn rate<T: Real>(c: &Constants<T>, h: &Cross<T>, k: &Cross<T>, supply: Mix<T>, subsidence: T) -> T {
    let faces =
        (face_rate(c, 0, h, k) + face_rate(c, 1, h, k)) + (face_rate(c, 2, h, k) + face_rate(c, 3, h, k));
    faces + ((supply.sand + supply.mud) + larger(subsidence, -subsidence)) * c.per_top_layer
}

/// K of the classic scheme.
#[inline(always)]
pub fn mixed_diffusivity<T: Real>(s: T, a: T, b: T) -> T {
    a * s + b * (T::ONE - s)
}

#[inline(always)]
fn classic_face<T: Real>(c: &Constants<T>, n: usize, h: &Cross<T>, k: &Cross<T>) -> T {
    or_else((c.half_weights[n / 2] * (k.center + k.around[n])) * (h.around[n] - h.center), T::ZERO)
}

/// Δh of the classic scheme.
#[inline(always)]
pub fn classic_rise<T: Real>(c: &Constants<T>, dt: T, h: &Cross<T>, k: &Cross<T>, supply: Mix<T>) -> T {
    let faces = (classic_face(c, 0, h, k) + classic_face(c, 1, h, k))
        + (classic_face(c, 2, h, k) + classic_face(c, 3, h, k));
    dt * (faces + (supply.sand + supply.mud))
}

/// ∇p·∇h, upwind, plus p∇²h, along one axis. The thesis's equations lack the second term; its code has it.
#[inline(always)]
fn classic_transport<T: Real>(c: &Constants<T>, axis: usize, h: &Cross<T>, p: &Cross<T>) -> T {
    let (h_low, h_high) = (or_else(h.around[2 * axis], h.center), or_else(h.around[2 * axis + 1], h.center));
    let (p_low, p_high) = (or_else(p.around[2 * axis], p.center), or_else(p.around[2 * axis + 1], p.center));
    let slope = (h_high - h_low) * T::from_f32(0.5);
    let difference = if slope > T::ZERO { p_high - p.center } else { p.center - p_low };
    (difference * slope + p.center * ((h_high - h.center) + (h_low - h.center)))
        * (c.half_weights[axis] * T::from_f32(2.0))
}

/// s' of the classic scheme, from the risen elevation and p = a s.
#[inline(always)]
pub fn classic_fraction<T: Real>(c: &Constants<T>, dt: T, [h, p]: &[Cross<T>; 2], s: T, rise: T, qs: T) -> T {
    let transport = classic_transport(c, X, h, p) + classic_transport(c, Y, h, p);
    (c.top_layer * s + dt * (transport + qs)) / (c.top_layer + rise)
}

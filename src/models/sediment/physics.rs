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

use halite_grid::{X, Y};

halite_device::mirror! {
    pub struct Constants as Constants {
        /// 1/(2Δx²) and 1/(2Δy²); the half makes a sum of two cells' coefficients their mean.
        pub half_weights: [f64; 2],
        pub top_layer: f64,
        pub per_top_layer: f64,
        pub per_transition_depth: f64,
    }
}

/// A cell's value, and its neighbors': west, east, south, north.
#[derive(Clone, Copy)]
pub struct Cross {
    pub center: f64,
    pub around: [f64; 4],
}

halite_device::mirror! {
    pub struct Mix as Mix {
        pub sand: f64,
        pub mud: f64,
    }
}

/// `b` if either is NaN.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn or_else(value: f64, otherwise: f64) -> f64 {
    if value.is_nan() { otherwise } else { value }
}

/// 0 on land, and 1 from the transition depth down.
#[inline(always)]
pub fn wetness(c: &Constants, sea_level: f64, h: f64) -> f64 {
    smaller(larger((sea_level - h) * c.per_transition_depth, 0.0), 1.0)
}

#[inline(always)]
pub fn blend(land: f64, marine: f64, wet: f64) -> f64 {
    land + wet * (marine - land)
}

/// Of a face, for a whole step. `weight` is dt/(2Δ²), or 0 if the face is closed.
#[inline(always)]
pub fn conductance(weight: f64, one: Mix, other: Mix) -> Mix {
    Mix { sand: weight * (one.sand + other.sand), mud: weight * (one.mud + other.mud) }
}

/// The rise to the next cell east or north, split by the composition of the higher side.
#[inline(always)]
pub fn split_rise([h, s]: [f64; 2], [next_h, next_s]: [f64; 2]) -> Mix {
    let rise = next_h - h;
    let upstream = if rise < 0.0 { s } else { next_s };
    // Rounded once, so that a nearly pure sand cannot give more mud than it has.
    Mix { sand: upstream * rise, mud: (-upstream).mul_add(rise, rise) }
}

/// What crosses a face westward. One cell gains what the other loses, which conserves sand and mud.
#[inline(always)]
pub fn carried(face: Mix, rise: Mix) -> Mix {
    Mix { sand: face.sand * rise.sand, mud: face.mud * rise.mud }
}

/// A cell's gain through three faces; `face` and `rise` are the southern one's.
#[inline(always)]
pub fn without_north([west, east]: [Mix; 2], face: Mix, rise: Mix) -> Mix {
    Mix {
        sand: (-face.sand).mul_add(rise.sand, east.sand - west.sand),
        mud: (-face.mud).mul_add(rise.mud, east.mud - west.mud),
    }
}

#[inline(always)]
pub fn with_north(gained: Mix, face: Mix, rise: Mix) -> Mix {
    Mix { sand: face.sand.mul_add(rise.sand, gained.sand), mud: face.mud.mul_add(rise.mud, gained.mud) }
}

/// ΔS and ΔM of the conservative scheme.
#[inline(always)]
pub fn with_supply(gained: Mix, dt: f64, supply: Mix) -> Mix {
    Mix { sand: dt.mul_add(supply.sand, gained.sand), mud: dt.mul_add(supply.mud, gained.mud) }
}

#[inline(always)]
pub fn top_layer(c: &Constants, s: f64, gain: Mix) -> Mix {
    Mix { sand: c.top_layer.mul_add(s, gain.sand), mud: c.top_layer.mul_add(1.0 - s, gain.mud) }
}

/// In this form, rounding cannot take it outside [0, 1]. A trace of sand counts as none: ahead of a front it
/// would dwindle to subnormal numbers, which are slow.
#[inline(always)]
pub fn sand_fraction(layer: Mix) -> f64 {
    let trace = f64::from_bits((1023 - 664) << 52);
    (if layer.sand < trace { 0.0 } else { layer.sand }) / (layer.sand + layer.mud)
}

#[inline(always)]
pub fn is_sound(layer: Mix) -> bool {
    (layer.sand >= 0.0) & (layer.mud >= 0.0)
}

#[inline(always)]
pub fn subsided(h: f64, dt: f64, subsidence: f64) -> f64 {
    (-dt).mul_add(subsidence, h)
}

/// Takes as much of `depth` as one layer has. Gives the sand freed.
#[inline(always)]
pub fn strip(depth: &mut f64, thickness: &mut f64, sand: &mut f64) -> f64 {
    let take = smaller(*depth, *thickness);
    let freed = if take > 0.0 { *sand * (take / *thickness) } else { 0.0 };
    (*depth, *thickness, *sand) = (*depth - take, *thickness - take, *sand - freed);
    freed
}

/// Refills an eroded top layer from what lay beneath it.
#[inline(always)]
pub fn with_uncovered(layer: Mix, depth: f64, freed: f64) -> Mix {
    Mix { sand: layer.sand + freed, mud: layer.mud + larger(depth - freed, 0.0) }
}

/// `face` is w k̄, and k is max(a, b).
#[inline(always)]
pub fn face_rate(c: &Constants, face: f64, drop: f64) -> f64 {
    face * (1.0 + larger(drop, 0.0) * c.per_top_layer)
}

/// Their sum over a cell's open faces.
#[inline(always)]
pub fn face_rates(c: &Constants, h: &Cross, k: &Cross) -> f64 {
    (open_face_rate(c, 0, h, k) + open_face_rate(c, 1, h, k))
        + (open_face_rate(c, 2, h, k) + open_face_rate(c, 3, h, k))
}

#[inline(always)]
fn open_face_rate(c: &Constants, n: usize, h: &Cross, k: &Cross) -> f64 {
    let drop = h.center - h.around[n];
    let rate = face_rate(c, c.half_weights[n / 2] * (k.center + k.around[n]), drop);
    if drop.is_nan() { 0.0 } else { rate }
}

/// A step shorter than one over this is stable, and cannot empty the top layer.
#[inline(always)]
pub fn rate(c: &Constants, faces: f64, supply: Mix, subsidence: f64) -> f64 {
    faces + ((supply.sand + supply.mud) + larger(subsidence, -subsidence)) * c.per_top_layer
}

/// K of the classic scheme.
#[inline(always)]
pub fn mixed_diffusivity(s: f64, a: f64, b: f64) -> f64 {
    a * s + b * (1.0 - s)
}

#[inline(always)]
fn classic_face(c: &Constants, n: usize, h: &Cross, k: &Cross) -> f64 {
    or_else((c.half_weights[n / 2] * (k.center + k.around[n])) * (h.around[n] - h.center), 0.0)
}

/// Δh of the classic scheme.
#[inline(always)]
pub fn classic_rise(c: &Constants, dt: f64, h: &Cross, k: &Cross, supply: Mix) -> f64 {
    let faces = (classic_face(c, 0, h, k) + classic_face(c, 1, h, k))
        + (classic_face(c, 2, h, k) + classic_face(c, 3, h, k));
    dt * (faces + (supply.sand + supply.mud))
}

/// ∇p·∇h, upwind, plus p∇²h, along one axis. The thesis's equations lack the second term; its code has it.
#[inline(always)]
fn classic_transport(c: &Constants, axis: usize, h: &Cross, p: &Cross) -> f64 {
    let (h_low, h_high) = (or_else(h.around[2 * axis], h.center), or_else(h.around[2 * axis + 1], h.center));
    let (p_low, p_high) = (or_else(p.around[2 * axis], p.center), or_else(p.around[2 * axis + 1], p.center));
    let slope = (h_high - h_low) * 0.5;
    let difference = if slope > 0.0 { p_high - p.center } else { p.center - p_low };
    (difference * slope + p.center * ((h_high - h.center) + (h_low - h.center)))
        * (c.half_weights[axis] * 2.0)
}

/// s' of the classic scheme, from the risen elevation and p = a s.
#[inline(always)]
pub fn classic_fraction(c: &Constants, dt: f64, [h, p]: &[Cross; 2], s: f64, rise: f64, qs: f64) -> f64 {
    let transport = classic_transport(c, X, h, p) + classic_transport(c, Y, h, p);
    (c.top_layer * s + dt * (transport + qs)) / (c.top_layer + rise)
}

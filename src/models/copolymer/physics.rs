//! Cell dynamics of a diblock copolymer melt (Oono and Puri 1987; Soltani 2016), per cell.
//!
//! ```text
//! Γ  = τe ψ − ve ψ² − u ψ³ + d Lψ − h (ψ/2 + f)
//! ψ' = Aψ + dt [ −LΓ − b ψ + α (ψ₊ + ψ₋ − 2ψ) ] + noise
//! ```
//!
//! L is a weighted mean of the neighbors, less the cell. It splits by plane: a plane's center, cross
//! and diagonal sums give its own share, and the share that it lends to the planes above and below.
//! Each function adds one term to a running sum. `kernels/copolymer/physics.cuh` is this file's
//! twin: the same operations in the same order, so that both give the same bits.

use crate::params::Params;
use crate::stability::Conditions;
use halite_device::cpu::simd::Lanes;
use halite_device::{Number, Real, mirror};
use halite_grid::{Block, Boundary, X, Y, Z};
use halite_numerics::random::philox;

/// One call of the generator gives the high faces of this many cells of a row, four bits for each in a word.
pub const CELLS_PER_DRAW: usize = 8;
/// The root mean square of the levels.
const LEVEL_DEVIATION: f64 = 6.5;

mirror! {
    /// A multiple of the weights of the neighbors that share a face, an edge or a corner with a cell.
    pub struct Weights<T> as Weights {
        face: T,
        edge: T,
        corner: T,
    }
}

impl<T: Copy> Weights<T> {
    #[inline(always)]
    fn splat<L: Lanes<T, N>, const N: usize>(&self, lanes: L) -> Weights<L::Vector> {
        Weights {
            face: lanes.splat(self.face),
            edge: lanes.splat(self.edge),
            corner: lanes.splat(self.corner),
        }
    }
}

mirror! {
    pub struct Coefficients<T> as Coefficients {
        /// d times the weights.
        pub gradient: Weights<T>,
        /// −dt times the weights.
        pub diffusion: Weights<T>,
        /// τe − d, −ve and −u. A tau that varies in space is left out, and added by `add_quench`.
        linear: T,
        quadratic: T,
        cubic: T,
        block_fraction: T,
        /// dt, which here and below is that of a sub-step.
        mobility: T,
        /// 1 − (b + 2α) dt.
        pub retention: T,
        /// α dt.
        electric: T,
        /// The amplitude times √dt, for each unit of a level.
        noise: T,
    }
}

impl<T: Real> Coefficients<T> {
    pub fn new(params: &Params, conditions: &Conditions, substeps: u32) -> Self {
        let (melt, dt) = (params.melt, params.clock.dt / f64::from(substeps));
        let tau = if params.tau.axis().is_some() { 0.0 } else { conditions.tau[0] };
        let (parts, whole) =
            if params.grid.dimensions == 3 { ([6.0, 3.0, 1.0], 80.0) } else { ([2.0, 1.0, 0.0], 12.0) };
        let weights = |unit: f64| {
            let [face, edge, corner] = parts.map(|part| T::from_f64(part * unit));
            Weights { face, edge, corner }
        };
        // Three spare bits make the multiples of this weight exact, so that L of a constant is
        // exactly zero and the mean of ψ does not drift.
        let (mantissa, exponent) = libm::frexp(dt / whole);
        let unit = libm::ldexp((mantissa / (4.0 * T::EPSILON)).round() * 4.0 * T::EPSILON, exponent);
        Self {
            gradient: weights(melt.d / whole),
            diffusion: weights(-unit),
            linear: T::from_f64(melt.effective_tau(tau) - melt.d),
            quadratic: T::from_f64(-melt.effective_v()),
            cubic: T::from_f64(-melt.u),
            block_fraction: T::from_f64(melt.f),
            mobility: T::from_f64(whole * unit),
            retention: T::from_f64(1.0 - (melt.b + 2.0 * conditions.electric_strength) * dt),
            electric: T::from_f64(conditions.electric_strength * dt),
            noise: T::from_f64(conditions.noise * dt.sqrt() / LEVEL_DEVIATION),
        }
    }

    /// The same coefficients in every lane of a vector.
    #[inline(always)]
    pub fn splat<L: Lanes<T, N>, const N: usize>(&self, lanes: L) -> Coefficients<L::Vector> {
        Coefficients {
            gradient: self.gradient.splat(lanes),
            diffusion: self.diffusion.splat(lanes),
            linear: lanes.splat(self.linear),
            quadratic: lanes.splat(self.quadratic),
            cubic: lanes.splat(self.cubic),
            block_fraction: lanes.splat(self.block_fraction),
            mobility: lanes.splat(self.mobility),
            retention: lanes.splat(self.retention),
            electric: lanes.splat(self.electric),
            noise: lanes.splat(self.noise),
        }
    }
}

/// A cell, its four side neighbors and its four diagonal neighbors, within one plane.
#[derive(Clone, Copy)]
pub struct PlaneSums<V> {
    pub center: V,
    pub cross: V,
    pub diagonal: V,
}

/// From a cell's column and the `pairs` of its rows, both south to north. A pair is the sum of a cell's two
/// neighbors along x.
#[inline(always)]
pub fn plane_sums<V: Number>([south, center, north]: [V; 3], pairs: [V; 3]) -> PlaneSums<V> {
    PlaneSums { center, cross: pairs[1] + (south + north), diagonal: pairs[0] + pairs[2] }
}

#[inline(always)]
pub fn lent_to_next_planes<V: Number>(w: &Weights<V>, s: &PlaneSums<V>) -> V {
    w.corner.fma(s.diagonal, w.edge.fma(s.cross, w.face * s.center))
}

#[inline(always)]
pub fn add_own_plane<V: Number>(w: &Weights<V>, s: &PlaneSums<V>, sum: V) -> V {
    w.edge.fma(s.diagonal, w.face.fma(s.cross, sum))
}

/// τe ψ − ve ψ² − u ψ³, and this plane's share of d Lψ.
#[inline(always)]
pub fn add_chemical_potential<V: Number>(c: &Coefficients<V>, psi: &PlaneSums<V>, sum: V) -> V {
    let landau = c.cubic.fma(psi.center, c.quadratic).fma(psi.center, c.linear);
    add_own_plane(&c.gradient, psi, landau.fma(psi.center, sum))
}

/// tau ψ, where tau varies in space.
#[inline(always)]
pub fn add_quench<T: Real>(tau: T, psi: T, sum: T) -> T {
    tau.fma(psi, sum)
}

/// −h (ψ/2 + f), where the bracket is the local block fraction.
#[inline(always)]
pub fn add_attraction<T: Real>(c: &Coefficients<T>, affinity: T, psi: T, sum: T) -> T {
    (-affinity).fma(T::from_f32(0.5).fma(psi, c.block_fraction), sum)
}

/// −τe ψ²/2 + ve ψ³/3 + u ψ⁴/4 − d ψ Lψ/2, given d times the weighted mean of the neighbors.
#[inline(always)]
pub fn energy_density<T: Real>(c: &Coefficients<T>, psi: T, neighbors: T) -> T {
    let (half, quarter) = (T::from_f32(0.5), T::from_f32(0.25));
    let landau = (quarter * c.cubic).fma(psi, c.quadratic / T::from_f32(3.0)).fma(psi, half * c.linear);
    -psi * landau.fma(psi, half * neighbors)
}

/// This plane's share of −dt LΓ.
#[inline(always)]
pub fn add_diffusion<V: Number>(c: &Coefficients<V>, gamma: &PlaneSums<V>, sum: V) -> V {
    add_own_plane(&c.diffusion, gamma, c.mobility.fma(gamma.center, sum))
}

/// What the cell keeps of its own ψ: after the long-range term, the electric term and advection.
#[inline(always)]
pub fn add_retained<V: Number>(retention: V, psi: V, sum: V) -> V {
    retention.fma(psi, sum)
}

/// What the flow brings from the two cells at one distance.
#[inline(always)]
pub fn add_advected<V: Number>(west_weight: V, west: V, east_weight: V, east: V, sum: V) -> V {
    east_weight.fma(east, west_weight.fma(west, sum))
}

/// α dt times ψ₊, ψ₋ or their sum.
#[inline(always)]
pub fn add_electric<V: Number>(c: &Coefficients<V>, neighbors: V, sum: V) -> V {
    c.electric.fma(neighbors, sum)
}

/// The divergence of a random flux, which conserves ψ. `net` is the levels of the high faces less those of the low.
#[inline(always)]
pub fn add_noise<T: Real>(c: &Coefficients<T>, net: i8, sum: T) -> T {
    c.noise.fma(T::from_f32(net.into()), sum)
}

/// The low face on the sheared boundary, whose level is interpolated.
#[inline(always)]
pub fn add_noise_from_below<T: Real>(c: &Coefficients<T>, level: T, sum: T) -> T {
    (-c.noise).fma(level, sum)
}

#[inline(always)]
pub fn interpolate<V: Number>(weights: [V; 4], values: [V; 4]) -> V {
    weights[3].fma(values[3], weights[2].fma(values[2], weights[1].fma(values[1], weights[0] * values[0])))
}

/// The level that the low three bits choose. The eight levels have a normal's first five moments to 0.3%, which
/// is all that ψ feels of them (Dünweg and Paul 1991).
#[inline(always)]
pub fn level(bits: u8) -> i8 {
    let magnitude = if bits & 2 == 0 { 5 } else { 12 };
    let signed = if bits & 1 == 0 { magnitude } else { -magnitude };
    if bits & 4 == 0 { 0 } else { signed }
}

/// Gives the bits of the high x, y and z faces in each draw of global row (`y`, `z`). The last face of a walled
/// axis, which also stands for the face below its first cell, is closed.
#[inline(always)]
pub fn open_faces(
    block: &Block,
    seed: u64,
    [step, substep]: [u64; 2],
    [y, z]: [isize; 2],
) -> impl Fn(usize) -> [u32; 3] + use<> {
    let (axes, last_cell) = (&block.axes, block.axes[X].total as usize - 1);
    let last_draw = last_cell / CELLS_PER_DRAW;
    let first = (z * axes[Y].total + y) as u64 * (last_draw as u64 + 1) + (substep << 48);
    let is_walled = |axis: usize| axis >= block.grid.dimensions || axes[axis].boundary == Boundary::Wall;
    let open =
        |axis: usize, cell: isize| if is_walled(axis) && cell == axes[axis].total - 1 { 0 } else { !0 };
    let open_in_last = if is_walled(X) { !(0xF << (4 * (last_cell % CELLS_PER_DRAW))) } else { !0 };
    let (open_y, open_z) = (open(Y, y), open(Z, z));
    #[inline(always)]
    move |draw| {
        let [x, y, z, _] = philox::<7>(seed, step, first + draw as u64);
        [x & if draw == last_draw { open_in_last } else { !0 }, y & open_y, z & open_z]
    }
}

//! Conduction at one node, and each pass that the solvers make over the lattice.
//!
//! ```text
//! r = b − H T + Σ G (Tₙ − T)        D = H + Σ G
//! ```
//!
//! r is evaluated in this difference form, as a stored D would round a weak film away.
//! `kernels/heat/physics.cuh` is this file's twin: the same operations in the same order.

use halite_device::Real;
use halite_numerics::FixedPoint;

/// What a pass makes of each node's value v. Only free nodes have a residual, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
pub enum Kind {
    /// v + weight · r: Jacobi, one color of SOR, or an explicit step.
    #[default]
    Relax,
    /// The same, tallying the largest change.
    RelaxChange,
    /// The same, tallying the largest new value plus the number.
    RelaxValue,
    Residual,
    /// r, in fixed nodes too.
    Balance,
    /// What the old state adds to an implicit step's load, with the number (1 − θ)/θ.
    History,
    /// 0 in free nodes, and v in the others.
    Reset,
    /// v plus the number, or NaN where no node exists.
    AddOffset,
    /// v less the number, or 0 where no node exists.
    SubtractOffset,
    /// Only tallies r.
    Norm,
    /// Only tallies D v, which is what rounding leaves of r, over ε.
    Rounding,
}

impl Kind {
    #[inline(always)]
    pub const fn reads_neighbors(self) -> bool {
        !matches!(self, Self::Reset | Self::AddOffset | Self::SubtractOffset | Self::Rounding)
    }

    /// Such a pass writes no field.
    #[inline(always)]
    pub const fn sums_squares(self) -> bool {
        matches!(self, Self::Norm | Self::Rounding)
    }

    #[inline(always)]
    pub const fn tallies(self) -> bool {
        self.sums_squares() || matches!(self, Self::RelaxChange | Self::RelaxValue)
    }
}

/// `LINKS` is twice the dimensions.
#[derive(Clone, Copy)]
pub struct Node<T, const LINKS: usize> {
    pub sink: T,
    pub weight: T,
    pub inertia: T,
    pub links: [T; LINKS],
}

#[inline(always)]
fn residual<T: Real, const LINKS: usize>(node: &Node<T, LINKS>, load: T, center: T, around: [T; LINKS]) -> T {
    let mut sum = (-node.sink).fma(center, load);
    // Every difference is a rise along its axis, so that two nodes can share it, down to the sign of a zero.
    for (n, (link, neighbor)) in node.links.into_iter().zip(around).enumerate() {
        sum = if n % 2 == 0 { (-link).fma(center - neighbor, sum) } else { link.fma(neighbor - center, sum) };
    }
    sum
}

/// A node's new value, and what is tallied of it. `is_due` says that it has the pass's color.
#[inline(always)]
pub fn visit<T: Real, const LINKS: usize>(
    kind: Kind,
    node: &Node<T, LINKS>,
    load: T,
    center: T,
    around: [T; LINKS],
    number: T,
    is_due: bool,
) -> (T, T) {
    let (r, links) =
        (residual(node, load, center, around), node.links.into_iter().fold(T::ZERO, |sum, link| sum + link));
    let (is_active, exists) = (is_due & (node.weight > T::ZERO), node.weight.to_f64().to_bits() != 0);
    let if_active = |value: T, otherwise: T| if is_active { value } else { otherwise };
    let (relaxed, stored) = (if_active(node.weight.fma(r, center), center), node.inertia * center);
    let (value, tallied) = match kind {
        Kind::Relax | Kind::RelaxValue => (relaxed, relaxed + number),
        Kind::RelaxChange => (relaxed, relaxed - center),
        Kind::Residual | Kind::Norm => (if_active(r, T::ZERO), r),
        Kind::Balance => (r, T::ZERO),
        Kind::History => (if_active(number.fma(r + stored, stored), T::ZERO), T::ZERO),
        Kind::Reset => (if_active(T::ZERO, center), T::ZERO),
        Kind::AddOffset => (if exists { center + number } else { T::from_f32(f32::NAN) }, T::ZERO),
        Kind::SubtractOffset => (if exists { center - number } else { T::ZERO }, T::ZERO),
        Kind::Rounding => (T::ZERO, (node.sink + links) * center),
    };
    (value, if_active(tallied, T::ZERO))
}

/// Squares are summed in fixed point, so that a norm does not depend on the order of the nodes.
pub const SQUARES: FixedPoint = FixedPoint::new(-8, 28);
pub const LIMBS: usize = 5;
const LARGEST_SQUARE: f64 = (1 << 20) as f64;

/// The square of a value near 1 or below, as a multiple of each limb's unit.
#[inline(always)]
pub fn split_square(value: f64) -> [f64; LIMBS] {
    SQUARES.split(if value * value < LARGEST_SQUARE { value * value } else { LARGEST_SQUARE })
}

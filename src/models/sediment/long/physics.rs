//! One cell's part in a long step. `kernels/sediment/long/physics.cuh` is this file's twin: the same operations in the
//! same order, so that both give the same bits.

use crate::physics::{Mix, larger, mixed_diffusivity, smaller};

const MAX_RATIO: f64 = 1e6;
const MIN_RATIO: f64 = 1e-6;
/// The sand that a cell's solution may leave over, as a part of all that it handles.
const SAND_TOLERANCE: f64 = 1e-13;
/// Less than this cannot carry leftover sand, as the quotient might overflow.
const LEAST_OUTFLOW: f64 = 1e-200;
/// Bisection alone would need about fifty.
const MAX_ITERATIONS: usize = 100;
/// N stages are stable up to a stiffness of N(N + 3)/4, and this keeps a tenth in hand.
const STAGES_PER_STIFFNESS: f64 = 4.4;

/// West, east, south, north.
pub type Four = [f64; 4];

/// The value of an expression for each side. Unlike a closure, it is sure to be inlined.
macro_rules! each_side {
    ($side:ident => $value:expr) => {
        each_side!($side => $value, 0 1 2 3)
    };
    ($side:ident => $value:expr, $($number:literal)*) => {
        [$({ let $side: usize = $number; $value }),*]
    };
}
pub(super) use each_side;

#[inline(always)]
pub fn sum(of: Four) -> f64 {
    (of[0] + of[1]) + (of[2] + of[3])
}

/// A cell on one side of a face.
#[derive(Clone, Copy)]
pub struct Bank {
    pub h: f64,
    pub s: f64,
    pub diffusivities: Mix,
    /// The rivers' coefficients, and the power of the discharge that they multiply.
    pub river: Mix,
    pub power: f64,
}

/// How many times as fast as mud the sand moves.
#[inline(always)]
pub fn diffusivity_ratio(k: Mix) -> f64 {
    if k.mud > 0.0 { smaller(larger(k.sand / k.mud, MIN_RATIO), MAX_RATIO) } else { MAX_RATIO }
}

/// The diffusivity of what crosses a face, and the face's ratio. The higher bank gives the mixture and the water.
#[inline(always)]
pub fn face_between(one: &Bank, other: &Bank) -> (f64, f64) {
    let upper = |own: f64, others: f64| {
        let level = if one.h < other.h { others } else { (own + others) * 0.5 };
        if one.h > other.h { own } else { level }
    };
    let (power, s) = (upper(one.power, other.power), upper(one.s, other.s));
    let k = Mix {
        sand: ((one.diffusivities.sand + other.diffusivities.sand)
            + (one.river.sand + other.river.sand) * power)
            * 0.5,
        mud: ((one.diffusivities.mud + other.diffusivities.mud) + (one.river.mud + other.river.mud) * power)
            * 0.5,
    };
    (mixed_diffusivity(s, k.sand, k.mud), diffusivity_ratio(k))
}

/// The fewest stages that are stable, unless they are past counting.
pub fn stage_count(stiffness: f64) -> Option<u64> {
    let needed = STAGES_PER_STIFFNESS * stiffness;
    let guess = Some(needed.sqrt()).filter(|&root| root < 1e9)? as u64;
    (guess.saturating_sub(2).max(1)..).find(|&count| (count * (count + 3)) as f64 >= needed)
}

halite_device::mirror! {
    /// The weights of one stage of the first-order Runge–Kutta–Gegenbauer method (Skaras et al. 2021). They are
    /// written for the offset of the surface that drives the step's fluxes, so that the step conserves volume.
    pub struct Stage as Stage {
        of_rise: f64,
        of_pull: f64,
        of_last: f64,
        of_earlier: f64,
    }
}

impl Stage {
    /// The first leaves offsets of 0 as they are.
    pub fn new(number: u64, count: u64) -> Self {
        let (j, whole) = (number as f64, (count * (count + 3)) as f64);
        Self {
            of_rise: (j - 1.0) * (j + 2.0) / whole,
            of_pull: 4.0 / whole,
            of_last: (2.0 * j + 1.0) / (j + 2.0),
            of_earlier: (j - 1.0) / (j + 2.0),
        }
    }

    /// `exchanged` is Σ g (uₙ − u) of the last stage. The rise is NaN in a cell that keeps its elevation.
    #[inline(always)]
    pub fn next_offset(&self, rise: f64, exchanged: f64, last: f64, earlier: f64) -> f64 {
        let offset = self.of_last * (last + self.of_pull * (self.of_rise * rise + exchanged))
            - self.of_earlier * earlier;
        if rise.is_nan() { 0.0 } else { offset }
    }
}

/// What decides a cell's new sand fraction x:
///
/// ```text
/// room x + Σ F⁺ φ(x) = sand + received        φ(x) = ρx/(ρx + 1 − x)
/// ```
pub struct SandBudget {
    /// The thickness that ends with the new fraction.
    pub room: f64,
    /// The top layer's, with what is supplied and uncovered.
    pub sand: f64,
    /// The top layer and its change, for the tolerance.
    pub bulk: f64,
    /// Outward.
    pub flux: Four,
    pub ratio: Four,
    /// The fraction and the relay of each neighbor that sends.
    pub upstream: Four,
    pub relays: Four,
}

pub struct Sorted {
    pub fraction: f64,
    /// The sand in each unit of outflow that the receiver cannot tell from the fraction. It includes what the solution
    /// leaves over, so that none is lost to the tolerance.
    pub relay: f64,
    /// By transport.
    pub gain: f64,
}

/// φ(x) is ρx times this.
#[inline(always)]
fn spread(ratio: f64, x: f64) -> f64 {
    1.0 / (ratio * x + (1.0 - x))
}

/// The root if every face had the ratio `of_sand`/`of_mud`, as a dividend and a divisor. It is exact where they do, and
/// a close guess elsewhere.
#[inline(always)]
fn quadratic_root(room: f64, sand: f64, outflow: f64, of_sand: f64, of_mud: f64) -> (f64, f64) {
    let a = room * (of_sand - of_mud);
    let b = (room * of_mud + outflow * of_sand) - sand * (of_sand - of_mud);
    let c = sand * of_mud;
    let root = larger(b * b + 4.0 * (a * c), 0.0).sqrt();
    if b > 0.0 { (2.0 * c, b + root) } else { (root - b, 2.0 * a) }
}

/// As `sort_sand`, for a basin whose faces all have one `ratio`. The quadratic's root is then the solution, and the
/// relay is all the sand in a unit of outflow. Cells wait for each other here, so the few operations count.
#[inline(always)]
pub fn sort_sand_evenly(cell: &SandBudget, ratio: f64, s: f64, is_free: bool) -> Sorted {
    let SandBudget { room, flux, .. } = *cell;
    let received = sum(each_side!(n => if flux[n] < 0.0 { -flux[n] * cell.relays[n] } else { 0.0 }));
    let (outflow, sand) = (sum(each_side!(n => larger(flux[n], 0.0))), cell.sand + received);
    let (drains, old_share) = (outflow > LEAST_OUTFLOW, ratio * s * spread(ratio, s));
    let is_kept =
        !is_free || ((sand - room * s) - outflow * old_share).abs() <= SAND_TOLERANCE * (cell.bulk + outflow);
    let (dividend, divisor) =
        if drains { quadratic_root(room, sand, outflow, ratio, 1.0) } else { (sand, room) };
    let fraction = if is_kept { s } else { smaller(larger(dividend / divisor, 0.0), 1.0) };
    let sends_the_rest = is_free && drains && !(is_kept && s == 1.0);
    let relay = if sends_the_rest { (sand - room * fraction) * (1.0 / outflow) } else { old_share };
    Sorted { fraction, relay, gain: received - outflow * relay }
}

/// Tests the old fraction `s` first, so that pure sand and pure mud stay pure. Newton's method follows the quadratic's
/// root, and bisection guards both. A cell that is not free keeps `s`.
#[inline(always)]
pub fn sort_sand(cell: &SandBudget, s: f64, is_free: bool) -> Sorted {
    let SandBudget { room, flux, ratio, .. } = *cell;
    let upper = each_side!(n => if flux[n] < 0.0 { cell.upstream[n] } else { s });
    let (out, mut spreads) =
        (each_side!(n => larger(flux[n], 0.0)), each_side!(n => spread(ratio[n], upper[n])));
    let arriving = each_side!(n => -flux[n] * (ratio[n] * upper[n] * spreads[n] + cell.relays[n]));
    let received = sum(each_side!(n => if flux[n] < 0.0 { arriving[n] } else { 0.0 }));
    let (outflow, sand) = (sum(out), cell.sand + received);
    let tolerance = SAND_TOLERANCE * (cell.bulk + outflow);
    let (mut x, mut low, mut high, mut iteration) = (s, 0.0, 1.0, 0);
    let (sent, left) = loop {
        let of_mud = each_side!(n => out[n] * spreads[n]);
        let of_sand = each_side!(n => of_mud[n] * ratio[n]);
        let sent = sum(of_sand) * x;
        let left = (sand - room * x) - sent;
        let goes_on = is_free && left.abs() > tolerance && iteration < MAX_ITERATIONS;
        if !goes_on {
            break (sent, left);
        }
        (low, high) = if left > 0.0 { (x, high) } else { (low, x) };
        let (start, (dividend, divisor)) = match iteration == 0 && outflow > 0.0 {
            true => (0.0, quadratic_root(room, sand, outflow, sum(of_sand), sum(of_mud))),
            false => (x, (left, room + sum(each_side!(n => of_sand[n] * spreads[n])))),
        };
        let guess = start + dividend / divisor;
        let is_within = |x: f64| x > low && x < high;
        let next = if is_within(guess) { guess } else { (low + high) * 0.5 };
        // No double may lie nearer to the root.
        if (iteration > 0 && guess == x) || !is_within(next) {
            break (sent, left);
        }
        (x, spreads, iteration) = (next, each_side!(n => spread(ratio[n], next)), iteration + 1);
    };
    match is_free && x < 1.0 && outflow > LEAST_OUTFLOW && left != 0.0 {
        true => Sorted { fraction: x, relay: left / outflow, gain: received - (sent + left) },
        false => Sorted { fraction: x, relay: 0.0, gain: received - sent },
    }
}

/// A cell's water level, which is infinite if it drains nowhere, and its distance to where water leaves that level.
#[derive(Clone, Copy)]
pub struct Pond {
    pub level: f64,
    pub distance: f64,
}

/// A face's share in a cell's water. It runs downhill by the slope, and across a lake toward the outlet.
#[inline(always)]
pub fn drain_weight(weight: f64, from: Pond, to: Pond) -> f64 {
    let across = if (to.level == from.level) & (to.distance < from.distance) { weight } else { 0.0 };
    let share = if from.distance == 0.0 { weight * larger(from.level - to.level, 0.0) } else { across };
    if from.level < f64::INFINITY { share } else { 0.0 }
}

//! The conservative scheme's loops over one row. Each is a function of its own, so that the compiler knows
//! that its results overlap no input, and vectorizes it.

use crate::physics::{self, Constants, Mix};
use halite_device::Real;
use halite_device::cpu::simd::prefetch;

/// Runs a loop with the processor's vectors. It is compiled for each width, so it should hold nothing else.
macro_rules! vectorized {
    ($simd:expr, $work:expr) => {
        halite_device::cpu::simd::widened(
            $simd,
            #[inline(always)]
            move || $work,
        )
    };
}
pub(super) use vectorized;

/// The cells between requests for memory.
pub const RUN: usize = 64;
const CACHE_LINE_BYTES: usize = 64;

/// Rows of h and s, or of sand and mud.
pub type Pair<'a, T> = [&'a [T]; 2];

/// Where a ring of `length` rows holds row `j`.
pub fn slot(j: isize, length: usize) -> usize {
    j.rem_euclid(length as isize) as usize
}

/// Asks for a run of each row, from `start` on.
#[inline(always)]
pub fn prefetch_run<T>(rows: &[*const T], start: usize) {
    for row in rows {
        for n in (0..RUN).step_by(CACHE_LINE_BYTES / size_of::<T>()) {
            prefetch(row.wrapping_add(start + n));
        }
    }
}

#[inline(always)]
pub fn mix<T: Copy>([sand, mud]: [&[T]; 2], n: usize) -> Mix<T> {
    Mix { sand: sand[n], mud: mud[n] }
}

#[inline(always)]
pub fn cut<T>([first, second]: [&[T]; 2], start: usize, count: usize) -> [&[T]; 2] {
    [&first[start..][..count], &second[start..][..count]]
}

/// It is NaN if the top layer has run out.
#[inline(always)]
pub fn new_fraction<T: Real>(layer: Mix<T>) -> T {
    let fraction = physics::sand_fraction(layer);
    if physics::is_sound(layer) { fraction } else { T::from_f32(f32::NAN) }
}

#[inline(always)]
fn new_state<T: Real>(constants: &Constants<T>, [h, s]: [T; 2], gained: Mix<T>) -> (T, T) {
    (h + (gained.sand + gained.mud), new_fraction(physics::top_layer(constants, s, gained)))
}

/// What a stage reads when it is given a row.
pub struct Step<'a, T> {
    pub constants: Constants<T>,
    pub own: Pair<'a, T>,
    pub south: Pair<'a, T>,
    /// The eastern and the southern conductances of `own`.
    pub faces: [Pair<'a, T>; 2],
    /// Rows of memory that the next row will need. They arrive while this one is computed.
    pub upcoming: &'a [*const T],
}

impl<T: Real> Step<'_, T> {
    /// Completes the southern row's `gains`, and replaces them with the start of this row's; the first and the last of
    /// `count` columns are left out. The result is that row's whole gain, or its new state if this `FINISHES` it.
    /// Gives whether that state is finite.
    #[inline(always)]
    pub fn take<const FINISHES: bool>(&self, count: usize, gains: [&mut [T]; 2], out: [&mut [T]; 2]) -> bool {
        let ([sand, mud], [first, second]) = (gains, out);
        let (mut start, mut is_finite) = (1, true);
        while start + RUN < count {
            prefetch_run(self.upcoming, start);
            is_finite &= self.run::<FINISHES>(start, RUN, sand, mud, first, second);
            start += RUN;
        }
        is_finite & self.run::<FINISHES>(start, count - 1 - start, sand, mud, first, second)
    }

    /// Both neighbors compute a face along x, which is quicker than passing it through memory.
    #[inline(always)]
    fn run<const FINISHES: bool>(
        &self,
        start: usize,
        count: usize,
        sand: &mut [T],
        mud: &mut [T],
        first: &mut [T],
        second: &mut [T],
    ) -> bool {
        let (own, eastern) = (cut(self.own, start - 1, count + 2), cut(self.faces[0], start - 1, count + 1));
        let (south, southern) = (cut(self.south, start, count), cut(self.faces[1], start, count));
        let (sand, mud) = (&mut sand[start..][..count], &mut mud[start..][..count]);
        let (first, second) = (&mut first[start..][..count], &mut second[start..][..count]);
        let (constants, mut is_finite) = (self.constants, true);
        let [west, center, east] = [cut(own, 0, count), cut(own, 1, count), cut(own, 2, count)];
        let [western, eastern] = [cut(eastern, 0, count), cut(eastern, 1, count)];
        for n in 0..count {
            let (here, below) = ([center[0][n], center[1][n]], [south[0][n], south[1][n]]);
            let along = [
                physics::carried(mix(western, n), physics::split_rise([west[0][n], west[1][n]], here)),
                physics::carried(mix(eastern, n), physics::split_rise(here, [east[0][n], east[1][n]])),
            ];
            let (face, rise) = (mix(southern, n), physics::split_rise(below, here));
            let whole = physics::with_north(Mix { sand: sand[n], mud: mud[n] }, face, rise);
            Mix { sand: sand[n], mud: mud[n] } = physics::without_north(along, face, rise);
            (first[n], second[n]) =
                if FINISHES { new_state(&constants, below, whole) } else { (whole.sand, whole.mud) };
            is_finite &= !FINISHES || (first[n] + second[n]).is_finite();
        }
        is_finite
    }
}

/// What turns a row's gains into its new state.
#[derive(Clone, Copy)]
pub struct Row<'a, T> {
    pub constants: Constants<T>,
    pub dt: T,
    pub old: Pair<'a, T>,
    pub supply: Pair<'a, T>,
    pub subsidence: &'a [T],
}

impl<T: Real> Row<'_, T> {
    /// As if there were no record. Gives whether all results are finite.
    #[inline(always)]
    pub fn finish_all(&self, h: &mut [T], s: &mut [T]) -> bool {
        let (count, mut is_finite) = (h.len(), true);
        let (old, supply, s) = (cut(self.old, 0, count), cut(self.supply, 0, count), &mut s[..count]);
        let Self { constants, dt, .. } = *self;
        for (n, &subsidence) in (0..count).zip(&self.subsidence[..count]) {
            let gained = physics::with_supply(Mix { sand: h[n], mud: s[n] }, dt, mix(supply, n));
            let (risen, fraction) = new_state(&constants, [old[0][n], old[1][n]], gained);
            (h[n], s[n]) = (physics::subsided(risen, dt, subsidence), fraction);
            is_finite &= (h[n] + s[n]).is_finite();
        }
        is_finite
    }
}

#[inline(always)]
pub fn without_nan<T: Real>(old_h: &[T], old_s: &[T], h: &mut [T], s: &mut [T], active: &mut [T]) {
    for ((((&old_h, &old_s), h), s), active) in old_h.iter().zip(old_s).zip(h).zip(s).zip(active) {
        (*h, *s, *active) = if old_h.is_nan() { (T::ZERO, T::ZERO, T::ZERO) } else { (old_h, old_s, T::ONE) };
    }
}

/// For as many faces as the first of `active` has cells.
#[inline(always)]
pub fn conductances<T: Real>(weight: T, active: Pair<T>, of: [Pair<T>; 2], sand: &mut [T], mud: &mut [T]) {
    let count = active[0].len();
    let (active, one, other) = (cut(active, 0, count), cut(of[0], 0, count), cut(of[1], 0, count));
    let (sand, mud) = (&mut sand[..count], &mut mud[..count]);
    for n in 0..count {
        let face = physics::conductance(weight * (active[0][n] * active[1][n]), mix(one, n), mix(other, n));
        (sand[n], mud[n]) = (face.sand, face.mud);
    }
}

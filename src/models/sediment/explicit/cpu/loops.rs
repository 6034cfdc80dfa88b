//! The conservative scheme's loops over one row. Each is a function of its own, so that the compiler knows
//! that its results overlap no input, and vectorizes it.

use crate::physics::{self, Constants, Mix};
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
pub type Pair<'a> = [&'a [f64]; 2];

/// Where a ring of `length` rows holds row `j`.
pub fn slot(j: isize, length: usize) -> usize {
    j.rem_euclid(length as isize) as usize
}

/// Asks for a run of each row, from `start` on.
#[inline(always)]
pub fn prefetch_run(rows: &[*const f64], start: usize) {
    for row in rows {
        for n in (0..RUN).step_by(CACHE_LINE_BYTES / size_of::<f64>()) {
            prefetch(row.wrapping_add(start + n));
        }
    }
}

#[inline(always)]
pub fn mix([sand, mud]: [&[f64]; 2], n: usize) -> Mix {
    Mix { sand: sand[n], mud: mud[n] }
}

#[inline(always)]
pub fn cut([first, second]: [&[f64]; 2], start: usize, count: usize) -> [&[f64]; 2] {
    [&first[start..][..count], &second[start..][..count]]
}

/// It is NaN if the top layer has run out.
#[inline(always)]
pub fn new_fraction(layer: Mix) -> f64 {
    let fraction = physics::sand_fraction(layer);
    if physics::is_sound(layer) { fraction } else { f64::NAN }
}

#[inline(always)]
fn new_state(constants: &Constants, [h, s]: [f64; 2], gained: Mix) -> (f64, f64) {
    (h + (gained.sand + gained.mud), new_fraction(physics::top_layer(constants, s, gained)))
}

/// What a stage reads when it is given a row.
pub struct Step<'a> {
    pub constants: Constants,
    pub own: Pair<'a>,
    pub south: Pair<'a>,
    /// The eastern and the southern conductances of `own`.
    pub faces: [Pair<'a>; 2],
    /// Rows of memory that the next row will need. They arrive while this one is computed.
    pub upcoming: &'a [*const f64],
}

impl Step<'_> {
    /// Completes the southern row's `gains`, and replaces them with the start of this row's; the first and the last of
    /// `count` columns are left out. The result is that row's whole gain, or its new state if this `FINISHES` it.
    /// Gives whether that state is finite.
    #[inline(always)]
    pub fn take<const FINISHES: bool>(
        &self,
        count: usize,
        gains: [&mut [f64]; 2],
        out: [&mut [f64]; 2],
    ) -> bool {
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
        sand: &mut [f64],
        mud: &mut [f64],
        first: &mut [f64],
        second: &mut [f64],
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
pub struct Row<'a> {
    pub constants: Constants,
    pub dt: f64,
    pub old: Pair<'a>,
    pub supply: Pair<'a>,
    pub subsidence: &'a [f64],
}

impl Row<'_> {
    /// As if there were no record. Gives whether all results are finite.
    #[inline(always)]
    pub fn finish_all(&self, h: &mut [f64], s: &mut [f64]) -> bool {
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
pub fn without_nan(old_h: &[f64], old_s: &[f64], h: &mut [f64], s: &mut [f64], active: &mut [f64]) {
    for ((((&old_h, &old_s), h), s), active) in old_h.iter().zip(old_s).zip(h).zip(s).zip(active) {
        (*h, *s, *active) = if old_h.is_nan() { (0.0, 0.0, 0.0) } else { (old_h, old_s, 1.0) };
    }
}

/// For as many faces as the first of `active` has cells.
#[inline(always)]
pub fn conductances(weight: f64, active: Pair, of: [Pair; 2], sand: &mut [f64], mud: &mut [f64]) {
    let count = active[0].len();
    let (active, one, other) = (cut(active, 0, count), cut(of[0], 0, count), cut(of[1], 0, count));
    let (sand, mud) = (&mut sand[..count], &mut mud[..count]);
    for n in 0..count {
        let face = physics::conductance(weight * (active[0][n] * active[1][n]), mix(one, n), mix(other, n));
        (sand[n], mud[n]) = (face.sand, face.mud);
    }
}

//! The order of the passes that take a wave through the slices, told once for both backends.
//!
//! The Fresnel step factors into steps Px and Py along the axes, which commute. So the march regroups as
//! … (Px T₁ Px)(Py T₂ Py) …, where T is a slice's transmission. Each group in parentheses needs one line at a time, which
//! makes it one pass over memory. Propagation is put off until a slice needs it, so that half steps merge
//! and empty slices cost nothing.

use serde::{Deserialize, Serialize};

use super::params::Params;
use super::physics::Propagator;
use halite_grid::{X, Y};

/// Which march of a run.
#[derive(Clone, Copy, Default)]
pub struct Shot {
    /// A point of the scan, or a flat.
    pub item: usize,
    /// The energy of a spectrum.
    pub march: usize,
    /// Whether the reference takes each slice beside the wave.
    pub marches_reference: bool,
}

/// What is done to a line on either side of the screen. Distances count half slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Nothing,
    /// Propagates along the line's own axis.
    Propagate(i64),
    Forward,
    Inverse,
    /// Propagates a column of a plane whose rows are transformed, and scales for all four transforms.
    PropagateBoth(i64),
}

/// Multiplies each sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Screen {
    /// The slice whose objects act.
    pub objects: Option<usize>,
    pub absorbs: bool,
    pub background_slices: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub along: usize,
    pub opening: Stage,
    pub screen: Option<Screen>,
    pub closing: Stage,
    /// Whether it leaves the lines along the other axis.
    pub transposes: bool,
}

impl Pass {
    pub fn transposing(along: usize, opening: Stage) -> Self {
        Self { along, opening, screen: None, closing: Stage::Nothing, transposes: true }
    }

    fn in_place(along: usize, opening: Stage, screen: Screen) -> Self {
        Self { screen: Some(screen), transposes: false, ..Self::transposing(along, opening) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Passes along x and y in turn.
    Alternating,
    /// For the exact propagator, which does not factor: two passes a slice. Between slices the rows are transformed.
    Spectral,
    /// For a single row.
    Flat,
    /// No propagation.
    Straight,
}

impl Method {
    pub fn of(params: &Params) -> Self {
        match params.propagator {
            Propagator::Projection => Self::Straight,
            _ if params.window.shape[Y] == 1 => Self::Flat,
            Propagator::Fresnel => Self::Alternating,
            Propagator::Exact => Self::Spectral,
        }
    }
}

/// How far a stored wave has come. It depends on the slices that were crossed, and never on the pauses.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    pub along: usize,
    /// The half slices of propagation along x and y. Only `Alternating` tells them apart.
    reached: [i64; 2],
    /// The slices whose background has acted.
    screened: usize,
}

impl Position {
    /// For a wave that is stored in rows, at the entry.
    pub fn begin(method: Method) -> (Self, Option<Pass>) {
        let transform = Pass { closing: Stage::Forward, ..Pass::transposing(X, Stage::Nothing) };
        match method {
            Method::Spectral => (Self { along: Y, ..Self::default() }, Some(transform)),
            _ => (Self::default(), None),
        }
    }

    /// The passes through `slice`. `next` is the next slice that needs any.
    pub fn cross(&mut self, params: &Params, slice: usize, next: Option<usize>) -> [Option<Pass>; 2] {
        let place = |slice: usize| 2 * slice as i64 + if params.is_strang { 1 } else { 2 };
        let (here, background_slices) = (place(slice), slice + 1 - self.screened);
        let screen = Screen { objects: Some(slice), absorbs: params.absorber.is_some(), background_slices };
        self.screened = slice + 1;
        match Method::of(params) {
            Method::Alternating => {
                let catch_up =
                    (self.reached[1 - self.along] != here).then(|| self.transposing_at(here, here));
                let crossing = self.transposing_at(here, next.map_or(2 * params.window.slices as i64, place));
                [catch_up, Some(Pass { screen: Some(screen), ..crossing })]
            }
            Method::Spectral => {
                let rows = Pass { screen: Some(screen), ..Pass::transposing(X, Stage::Inverse) };
                [Some(self.exact_to(here)), Some(Pass { closing: Stage::Forward, ..rows })]
            }
            Method::Flat => [None, Some(Pass::in_place(X, Stage::Propagate(self.advance(X, here)), screen))],
            Method::Straight => [None, Some(Pass::in_place(X, Stage::Nothing, screen))],
        }
    }

    /// The passes that make a copy of the wave as it is where `slice` begins, once the slices before are crossed.
    /// The last gives the axis of the copy's lines.
    pub fn snapshot(mut self, method: Method, slice: usize) -> (Option<Pass>, Pass) {
        let here = 2 * slice as i64;
        let screen = Screen { background_slices: slice - self.screened, ..Screen::default() };
        match method {
            // An axis that ran ahead comes back: the Fresnel step loses nothing.
            Method::Alternating => {
                let first = self.transposing_at(here, here);
                let rest = Stage::Propagate(self.advance(self.along, here));
                (Some(first), Pass::in_place(self.along, rest, screen))
            }
            Method::Spectral => (Some(self.exact_to(here)), Pass::in_place(X, Stage::Inverse, screen)),
            Method::Flat => (None, Pass::in_place(X, Stage::Propagate(self.advance(X, here)), screen)),
            Method::Straight => (None, Pass::in_place(X, Stage::Nothing, screen)),
        }
    }

    fn advance(&mut self, axis: usize, to: i64) -> i64 {
        to - std::mem::replace(&mut self.reached[axis], to)
    }

    fn exact_to(&mut self, here: i64) -> Pass {
        Pass::transposing(Y, Stage::PropagateBoth(self.advance(X, here)))
    }

    fn transposing_at(&mut self, here: i64, onward: i64) -> Pass {
        let along = self.along;
        self.along = 1 - along;
        let [opening, closing] = [here, onward].map(|to| match self.advance(along, to) {
            0 => Stage::Nothing,
            distance => Stage::Propagate(distance),
        });
        Pass { closing, ..Pass::transposing(along, opening) }
    }
}

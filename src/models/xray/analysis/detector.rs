//! The wave at a distance from the exit, in vacuum.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::Analysis;
use crate::params::{Params, Profile, ScanPoint};
use crate::physics::{NUDGE, Propagator, midpoint};
use crate::planes::{Planes, Slot, Wave};
use crate::sweep::{Continuation, Placing, Sweep, Transfer, Work};
use halite_base::Result;
use halite_grid::{X, Y};

/// The periodic march has spoiled the samples within this many Fresnel lengths of an edge.
const SPOILED_LENGTHS: f64 = 8.0;
/// The guard against them takes at most one sample in this many.
const GUARD_SHARE: usize = 16;

impl Analysis<'_, '_> {
    /// Leaves the wave at a detector in `Slot::Detected`.
    pub(super) fn detect(&mut self, distance: f64) -> Result<()> {
        let (params, reference) = (self.params, self.reference);
        let padding = params.detector.as_ref().map_or(1, |detector| detector.padding);
        let distance = params.source.parallel_distance(&params.window, distance);
        let propagation = Propagation { params, beam: self.beam, distance, drops_evanescent: false };
        if padding == 1 || !params.source.is_plane() {
            return propagation.apply(self.planes, &[(Slot::Wave.into(), padding)]);
        }
        // A plane wave has no edge, so it travels on the periodic grid, and only the rest is padded.
        propagation.apply(self.planes, &[(Wave(Slot::Wave, Some(reference)), padding), (reference.into(), 1)])
    }
}

/// Through vacuum, with the exact propagator if the case has that, and else with Fresnel's.
pub struct Propagation<'a> {
    params: &'a Params,
    beam: ScanPoint,
    distance: f64,
    drops_evanescent: bool,
}

impl<'a> Propagation<'a> {
    /// What takes a Gaussian from its focus to the entry, if no closed form does.
    pub fn from_focus(params: &'a Params, beam: &ScanPoint) -> Option<Self> {
        let Profile::Gaussian { focus, .. } = params.source.profile else { return None };
        let distance = params.window.entry - focus;
        params.aims_gaussian().then_some(Self { params, beam: *beam, distance, drops_evanescent: true })
    }

    /// Leaves the sum of some waves in `Slot::Detected`, each propagated with its own padding. All are in rows.
    /// Collective.
    pub fn apply(&self, planes: &mut dyn Planes, parts: &[(Wave, usize)]) -> Result<()> {
        let (is_flat, is_exact) = (self.params.window.axes == 1, self.params.propagator == Propagator::Exact);
        for (number, &(wave, padding)) in parts.iter().enumerate() {
            let (transfer, adds) = (self.transfer(padding), number > 0);
            let continuations = [X, Y].map(|axis| self.continuation(axis, transfer.lengths[axis]));
            let sweep = |axis: usize, work| Sweep {
                continuation: continuations[axis].as_ref(),
                ..Sweep::new(axis, transfer.lengths[axis], work)
            };
            if is_exact && !is_flat {
                self.apply_exactly(
                    planes,
                    wave,
                    transfer,
                    [X, Y].map(|axis| sweep(axis, Work::Forward)),
                    adds,
                )?;
                continue;
            }
            let filters = [X, Y].map(|axis| self.filter(transfer, axis));
            let [rows, columns] = [X, Y].map(|axis| sweep(axis, Work::Filter(&filters[axis])));
            if is_flat {
                planes.sweep(&rows, wave, Slot::Detected, Placing { transposes: false, adds })?;
                continue;
            }
            planes.sweep(&rows, wave, Slot::Spare, Placing::TRANSPOSED)?;
            planes.exchange(Slot::Spare)?;
            planes.sweep(&columns, Slot::Spare.into(), Slot::Detected, Placing { transposes: true, adds })?;
        }
        if is_exact || is_flat { Ok(()) } else { planes.exchange(Slot::Detected) }
    }

    /// H does not factor, so the columns are those of the rows' spectra. Taking a window's width of them at a time
    /// needs no plane that is wider than the grid.
    fn apply_exactly(
        &self,
        planes: &mut dyn Planes,
        wave: Wave,
        transfer: Transfer,
        [rows, columns]: [Sweep<'_>; 2],
        adds: bool,
    ) -> Result<()> {
        for first in (0..rows.length).step_by(self.params.window.shape[X]) {
            planes.sweep(&Sweep { first_kept: first, ..rows }, wave, Slot::Spare, Placing::TRANSPOSED)?;
            planes.exchange(Slot::Spare)?;
            let columns =
                Sweep { work: Work::Exact(Transfer { first_column: first, ..transfer }), ..columns };
            planes.sweep(&columns, Slot::Spare.into(), Slot::Filtered, Placing::TRANSPOSED)?;
            planes.exchange(Slot::Filtered)?;
            let back = Sweep { start: first, ..Sweep::new(X, rows.length, Work::Inverse) };
            let placing = Placing { transposes: false, adds: adds || first > 0 };
            planes.sweep(&back, Slot::Filtered.into(), Slot::Detected, placing)?;
        }
        Ok(())
    }

    fn transfer(&self, padding: usize) -> Transfer {
        let (window, k) = (&self.params.window, self.beam.wavenumber());
        let lengths = window.across(|axis| padding * window.shape[axis], 1);
        // A wave that would wrap around the padded window is dropped.
        let limit = |axis: usize| match padding {
            1 => f64::INFINITY,
            _ => (1.0 + 1e-12) * padding as f64 * window.width(axis) / 2.0 * k / self.distance.abs(),
        };
        Transfer {
            k,
            distance: self.distance,
            scale: 1.0 / (lengths[X] * lengths[Y]) as f64,
            lengths,
            spacing: window.spacing,
            limits: [limit(X), limit(Y), if self.drops_evanescent { k } else { f64::INFINITY }],
            first_column: 0,
        }
    }

    /// H along one axis alone.
    fn filter(&self, transfer: Transfer, axis: usize) -> Vec<Complex64> {
        let (length, is_exact) = (transfer.lengths[axis], self.params.propagator == Propagator::Exact);
        let propagator = if is_exact { Propagator::Exact } else { Propagator::Fresnel };
        let transfer = Transfer { scale: 1.0 / length as f64, ..transfer };
        (0..length)
            .map(|index| transfer.at(propagator, if axis == X { [index, 0] } else { [0, index] }))
            .collect()
    }

    /// An object that reaches the window's edge goes on beyond it. So the padding leads smoothly from the wave at one
    /// edge to that at the other, each with the source's tilt. Zeros would make an edge that diffracts.
    fn continuation(&self, axis: usize, length: usize) -> Option<Continuation> {
        let (window, source) = (&self.params.window, &self.params.source);
        let (own, spacing) = (window.shape[axis], window.spacing[axis]);
        let spoiled = SPOILED_LENGTHS * (self.beam.wavelength * window.length()).sqrt() / spacing;
        let guard = if source.is_plane() { ((spoiled + NUDGE) as usize).min(own / GUARD_SHARE) } else { 0 };
        let (added, turn) = (length - own, self.beam.wavenumber() * source.slopes[axis] * spacing);
        let factors = (0..added).map(|index| {
            let share = midpoint(index, added);
            let weight = share - (TAU * share).sin() / TAU;
            [
                Complex64::from_polar(1.0 - weight, turn * (index + 1 + guard) as f64),
                Complex64::from_polar(weight, -turn * (added + guard - index) as f64),
            ]
        });
        (added > 0).then(|| Continuation { guard, factors: factors.collect() })
    }
}

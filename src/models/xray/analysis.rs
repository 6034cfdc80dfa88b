//! What is made of the wave at the exit. All of it is done where the planes lie, and only the results come to the host.

mod camera;
mod detector;
mod far_field;
mod powers;

pub use self::detector::Propagation;
use super::march::{Screen, Shot};
use super::outputs::{DETECTOR, PROJECTED};
use super::params::{Params, ScanPoint};
use super::parts::{Part, Sink};
use super::planes::{Planes, Slot};
use super::results::Measurements;
use super::scene::Scene;
use super::slabs::{CHUNK_SAMPLES, pieces};
use super::sweep::{Sweep, View};
use halite_base::Result;
use halite_comm::Comm;
use halite_grid::{X, Y};
use halite_output::Contents;

const INTENSITY: View = View::intensity(1.0);

/// The wave and its reference lie in rows. Every method is collective in the team.
pub struct Analysis<'a, 'b> {
    pub params: &'a Params,
    pub contents: &'a Contents,
    pub team: &'a Comm,
    pub planes: &'a mut dyn Planes,
    pub scene: &'a Scene,
    pub shot: Shot,
    pub beam: ScanPoint,
    pub reference: Slot,
    pub sink: Sink<'b>,
}

impl Analysis<'_, '_> {
    /// Gives `None` if the wave is not finite.
    pub fn run(mut self) -> Result<Option<Measurements>> {
        let Some(measured) = self.measure()? else { return Ok(None) };
        let distances = self.params.detector.as_ref().map_or(&[][..], |detector| &detector.distances);
        self.show("exit_field", None, Slot::Wave, None)?;
        self.show("exit_phase", None, Slot::Wave, Some(View::PHASE))?;
        self.show("reference_field", None, self.reference, None)?;
        self.show_intensity("exit_intensity", None, Slot::Wave, distances.len())?;
        self.show_projection()?;
        for (place, &distance) in distances.iter().enumerate() {
            self.detect(distance)?;
            self.show(DETECTOR[0], Some(place), Slot::Detected, None)?;
            self.show_intensity(DETECTOR[1], Some(place), Slot::Detected, place)?;
        }
        if let Some(camera) = self.params.camera.as_ref().filter(|_| self.is_last_march()) {
            let intensity = self.detector_intensity()?;
            self.show_image(camera, intensity)?;
        }
        self.show_far_field().map(|()| Some(measured))
    }

    fn is_last_march(&self) -> bool {
        self.shot.march + 1 == self.params.scan.marches()
    }

    /// Of a flat, only the camera's image is kept.
    fn wants(&self, name: &str) -> bool {
        !self.beam.is_flat && self.contents.has_array(name)
    }

    /// Hands over a view of a plane of rows, if the case asks for it, for a `place` on any further axis.
    fn show(
        &mut self,
        name: &'static str,
        place: Option<usize>,
        slot: Slot,
        view: Option<View>,
    ) -> Result<()> {
        let slabs = self.planes.slabs(slot);
        for rows in if self.wants(name) { slabs.chunks(X) } else { Vec::new() } {
            let values = self.planes.view(slot, rows.clone(), view)?;
            (self.sink)(
                Part { name, item: self.shot.item, place, ranges: [0..slabs.shape[X], rows] },
                values,
            )?;
        }
        Ok(())
    }

    /// With a spectrum it adds to the mean of a number, and shows that after the last energy.
    fn show_intensity(
        &mut self,
        name: &'static str,
        place: Option<usize>,
        slot: Slot,
        mean: usize,
    ) -> Result<()> {
        if self.params.scan.spectrum.is_empty() {
            return self.show(name, place, slot, Some(INTENSITY));
        }
        let (means, weight) = (Slot::Means(mean / 2), self.params.scan.weight(self.shot.march));
        self.planes.accumulate(slot, View::intensity(weight), means, mean % 2)?;
        if self.is_last_march() {
            self.show(name, place, means, Some(View::part(mean % 2, 1.0, 0.0)))
        } else {
            Ok(())
        }
    }

    /// Gives a plane whose real part is the intensity at the only detector.
    fn detector_intensity(&mut self) -> Result<Slot> {
        if !self.params.scan.spectrum.is_empty() {
            return Ok(Slot::Means(0));
        }
        self.planes.clear(Slot::Spare)?;
        self.planes.accumulate(Slot::Detected, INTENSITY, Slot::Spare, 0).map(|()| Slot::Spare)
    }

    fn show_projection(&mut self) -> Result<()> {
        if !PROJECTED.iter().any(|name| self.wants(name)) {
            return Ok(());
        }
        let whole = Screen { background_slices: self.params.window.slices, ..Screen::default() };
        let background = self.scene.exponent(&whole);
        self.planes.project(Slot::Spare)?;
        self.show(PROJECTED[0], None, Slot::Spare, Some(View::part(1, -1.0, 0.0 + background.im)))?;
        self.show(PROJECTED[1], None, Slot::Spare, Some(View::part(0, 2.0, 0.0 - 2.0 * background.re)))
    }

    /// Hands over a view of `count` entries of what a sweep makes of each column.
    fn show_columns(
        &mut self,
        name: &'static str,
        sweep: &Sweep<'_>,
        slot: Slot,
        count: usize,
        view: View,
    ) -> Result<()> {
        let columns = self.planes.slabs(slot).own(Y);
        self.planes.reduce(sweep, slot, count, view)?;
        for rows in pieces(0..count, (CHUNK_SAMPLES / columns.len().max(1)).max(1)) {
            let values = self.planes.fetch(rows.start * columns.len()..rows.end * columns.len())?;
            (self.sink)(
                Part { name, item: self.shot.item, place: None, ranges: [columns.clone(), rows] },
                values,
            )?;
        }
        Ok(())
    }
}

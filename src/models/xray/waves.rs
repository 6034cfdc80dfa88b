//! A team's march through one point of a scan, at one energy: the wave and its reference.
//!
//! What moves or analyzes them is collective in the team.

use std::ops::Range;
use std::sync::Arc;

use super::analysis::{Analysis, Propagation};
use super::intervals::Intervals;
use super::march::{Method, Pass, Position, Screen, Shot, Stage};
use super::outputs::Carried;
use super::params::{Params, ScanPoint};
use super::parts::Sink;
use super::physics::Fields;
use super::planes::{Planes, Slot};
use super::results::Measurements;
use super::scene::Scene;
use super::source::{IncidentWave, check_power};
use super::sweep::{LineSums, Sweep, Tally, Work};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Cpu;
use halite_grid::X;
use halite_numerics::ExactSum;
use halite_output::{ArrayReader, ArrayWriter, Contents};

pub struct Waves {
    params: Arc<Params>,
    team: Comm,
    cpu: Cpu,
    pub planes: Box<dyn Planes>,
    /// The sample-slices that take the backend a fraction of a second.
    batch_updates: usize,
    fields: Arc<Fields>,
    shot: Shot,
    pub position: Position,
    scene: Option<Arc<Scene>>,
    /// With the point that they were traced for, without its energy.
    intervals: Option<(ScanPoint, Arc<Intervals>)>,
    /// The energy whose reference lies at the exit. It depends on nothing else of a point.
    reference_energy: Option<f64>,
}

impl Waves {
    pub fn new(
        params: &Arc<Params>,
        team: &Comm,
        cpu: &Cpu,
        (planes, fields): (Box<dyn Planes>, Fields),
        batch_updates: usize,
    ) -> Self {
        Self {
            params: params.clone(),
            team: team.clone(),
            cpu: cpu.clone(),
            planes,
            batch_updates,
            fields: Arc::new(fields),
            shot: Shot::default(),
            position: Position::default(),
            scene: None,
            intervals: None,
            reference_energy: None,
        }
    }

    fn beam(&self) -> ScanPoint {
        self.params.scan.beam(self.shot.item, self.shot.march)
    }

    fn scene(&self) -> Arc<Scene> {
        self.scene.clone().expect("a march starts with its scene")
    }

    fn marching(&self) -> &'static [Slot] {
        &[Slot::Wave, Slot::Reference][..1 + usize::from(self.shot.marches_reference)]
    }

    fn set_scene(&mut self, shot: Shot) -> Result<()> {
        self.shot = shot;
        self.reference_energy.take_if(|_| shot.marches_reference);
        let (beam, slabs) = (self.beam(), self.planes.slabs(Slot::Wave));
        let place = beam.at_energy(1.0);
        let intervals = match self.intervals.take().filter(|traced| traced.0 == place) {
            Some((_, intervals)) => intervals,
            None => Intervals::trace(&self.params, &beam, &slabs, &self.cpu.pool)?.into(),
        };
        let scene =
            Scene::new(&self.params, &beam, &self.fields, &self.intervals.insert((place, intervals)).1)?;
        self.planes.set_scene(self.scene.insert(scene.into()))
    }

    /// Puts the waves at the entry. Gives their power.
    pub fn begin(&mut self, shot: Shot) -> Result<f64> {
        let placed = self.set_scene(shot).and_then(|()| self.clear_means());
        self.team.agree(placed)?;
        let power = self.enter(Slot::Wave)?;
        if shot.marches_reference {
            self.team.or_abort(self.planes.copy(Slot::Wave, Slot::Reference))?;
        }
        Ok(power)
    }

    fn clear_means(&mut self) -> Result<()> {
        let stale = if self.shot.march == 0 { self.params.mean_planes() } else { 0 };
        (0..stale).try_for_each(|plane| self.planes.clear(Slot::Means(plane)))
    }

    /// Puts one wave at the entry. Gives its power.
    fn enter(&mut self, slot: Slot) -> Result<f64> {
        let (params, beam) = (self.params.clone(), self.beam());
        let filled = IncidentWave::open(&params, &beam).and_then(|source| {
            self.planes.fill(slot, &source.profiles)?;
            let chunks =
                if params.source.is_separable() { Vec::new() } else { self.planes.slabs(slot).chunks(X) };
            chunks
                .iter()
                .try_for_each(|rows| self.planes.write(slot, X, rows, &source.rows(&self.cpu.pool, rows)?))
        });
        self.team.agree(filled)?;
        if let Some(from_focus) = Propagation::from_focus(&params, &beam) {
            self.team.or_abort(from_focus.apply(&mut *self.planes, &[(slot.into(), 1)]))?;
            self.planes.swap(slot, Slot::Detected);
        }
        let rows = self.sums(slot, X, 0);
        let power = self.team.or_abort(rows)?.iter().map(|row| row.outside).collect();
        let power = ExactSum::over_ranks(&self.team, [power])[0] * params.window.sample_area();
        check_power(power)?;
        let (position, first_pass) = Position::begin(Method::of(&params));
        self.position = position;
        let readied = first_pass.map_or(Ok(()), |pass| self.apply(slot, &pass));
        self.team.or_abort(readied).map(|()| power)
    }

    fn sums(&mut self, slot: Slot, along: usize, first_place: usize) -> Result<Vec<LineSums>> {
        let sweep = Sweep::new(along, self.params.window.shape[along], Work::Nothing);
        self.planes.sums(&sweep, slot.into(), Tally { band: 0..0, first_place })
    }

    fn apply(&mut self, slot: Slot, pass: &Pass) -> Result<()> {
        if !pass.transposes {
            return self.planes.pass(pass, slot, slot);
        }
        self.planes.pass(pass, slot, Slot::Spare)?;
        self.planes.swap(slot, Slot::Spare);
        Ok(())
    }

    /// The slice where a batch from `first` on ends at the latest, unless that is the exit.
    pub fn end_of_batch(&self, first: usize) -> Option<usize> {
        // A launch or a pass of the pool costs as much as this many samples.
        let overhead = self.batch_updates >> 14;
        let passes = (self.batch_updates / self.planes.slabs(Slot::Wave).stored().max(overhead)).max(1);
        self.scene.as_ref()?.active_from(first).nth(passes)
    }

    pub fn cross(&mut self, slices: Range<usize>) -> Result<()> {
        let scene = self.scene();
        let mut active = scene.active_from(slices.start).peekable();
        while let Some(slice) = active.next_if(|&slice| slice < slices.end) {
            for pass in self.position.cross(&self.params, slice, active.peek().copied()).into_iter().flatten()
            {
                self.apply(Slot::Wave, &pass)?;
                if self.shot.marches_reference {
                    let screen = pass.screen.map(|screen| Screen { objects: None, ..screen });
                    self.apply(Slot::Reference, &Pass { screen, ..pass })?;
                }
            }
        }
        Ok(())
    }

    /// Puts a wave as it is where `slice` begins in the spare plane. Gives the axis of its lines.
    fn snapshot(&mut self, slot: Slot, slice: usize) -> Result<usize> {
        let (first, last) = self.position.snapshot(Method::of(&self.params), slice);
        for (pass, from) in first.iter().chain([&last]).zip([slot, Slot::Spare]) {
            self.planes.pass(pass, from, Slot::Spare)?;
        }
        Ok(last.along)
    }

    /// Puts the block means of the wave where `slice` begins in the ring, from `start` on. Gives the axis of its lines.
    pub fn block_means(&mut self, slice: usize, start: usize) -> Result<usize> {
        let along = self.snapshot(Slot::Wave, slice)?;
        self.planes.block_means(Slot::Spare, along, start).map(|()| along)
    }

    fn take_to_exit(&mut self, slot: Slot) -> Result<()> {
        let along = self.snapshot(slot, self.params.window.slices)?;
        self.planes.swap(slot, Slot::Spare);
        if along == X { Ok(()) } else { self.apply(slot, &Pass::transposing(along, Stage::Nothing)) }
    }

    /// Leaves the marching waves as they are at the exit, in rows.
    pub fn leave(&mut self) -> Result<()> {
        self.marching().iter().try_for_each(|&slot| self.take_to_exit(slot))
    }

    /// Gives the plane that holds the reference at the exit.
    fn find_reference(&mut self) -> Result<Slot> {
        let (params, beam) = (self.params.clone(), self.beam());
        if params.objects.is_empty() {
            return Ok(Slot::Wave);
        }
        if self.reference_energy.replace(beam.energy) == Some(beam.energy) || self.shot.marches_reference {
            return Ok(Slot::Reference);
        }
        if params.absorber.is_some() {
            let profiles = IncidentWave::open(&params, &beam)?.marched(&self.scene(), &self.cpu);
            self.planes.fill(Slot::Reference, &profiles)?;
        } else {
            // Without an absorber the whole reference is one propagation.
            self.enter(Slot::Reference)?;
            self.take_to_exit(Slot::Reference)?;
        }
        Ok(Slot::Reference)
    }

    /// Hands the arrays of waves that have left to a sink. Gives `None` if they are not finite.
    pub fn analyze(&mut self, contents: &Contents, sink: Sink<'_>) -> Result<Option<Measurements>> {
        let (reference, scene, beam) = (self.find_reference()?, self.scene(), self.beam());
        let Self { params, team, planes, shot, .. } = self;
        Analysis {
            params,
            contents,
            team,
            planes: &mut **planes,
            scene: &scene,
            shot: *shot,
            beam,
            reference,
            sink,
        }
        .run()
    }

    /// Each plane of a checkpoint, with the axis of its lines.
    fn carried(&self) -> Vec<(Carried, usize)> {
        let along =
            |carried: &Carried| if matches!(carried.slot, Slot::Means(_)) { X } else { self.position.along };
        Carried::all(&self.params, self.shot.marches_reference)
            .into_iter()
            .map(|it| (it, along(&it)))
            .collect()
    }

    /// Visits each chunk of their lines, with the places of its samples in the plane's array.
    fn each_chunk(
        &mut self,
        mut visit: impl FnMut(&mut dyn Planes, Carried, usize, [Range<usize>; 2]) -> Result<()>,
    ) -> Result<()> {
        let slabs = self.planes.slabs(Slot::Wave);
        for (carried, along) in self.carried() {
            for lines in slabs.chunks(along) {
                let place = |line: usize| carried.first_sample + line * slabs.shape[along];
                let samples = place(lines.start)..place(lines.end);
                visit(&mut *self.planes, carried, along, [lines, samples])?;
            }
        }
        Ok(())
    }

    /// `place` is the team's in its round.
    pub fn save(&mut self, place: usize, file: &mut ArrayWriter<'_>) -> Result<()> {
        self.each_chunk(|planes, Carried { slot, array, .. }, along, [lines, samples]| {
            file.write(
                array,
                &[place..place + 1, samples],
                bytemuck::cast_slice(&planes.read(slot, along, &lines)?),
            )
        })
    }

    pub fn load(&mut self, shot: Shot, position: Position, place: usize, file: &ArrayReader) -> Result<()> {
        self.position = position;
        // A failing GPU says nothing against the checkpoint, so its errors are refusals.
        self.set_scene(shot).map_err(Error::into_refusal)?;
        for (carried, _) in self.carried() {
            self.planes.clear(carried.slot).map_err(Error::into_refusal)?;
        }
        self.each_chunk(|planes, Carried { slot, array, .. }, along, [lines, samples]| {
            let values = file.read(array, &[place..place + 1, samples])?;
            planes.write(slot, along, &lines, bytemuck::cast_slice(&values)).map_err(Error::into_refusal)
        })
    }

    /// Of this rank's part of what a checkpoint holds.
    pub fn hash(&mut self) -> Result<u64> {
        let mut sum = 0u64;
        for (number, (carried, along)) in self.carried().into_iter().enumerate() {
            let lines = self.sums(carried.slot, along, number * self.params.window.samples())?;
            sum = lines.iter().map(|line| line.hash).fold(sum, u64::wrapping_add);
        }
        Ok(sum)
    }
}

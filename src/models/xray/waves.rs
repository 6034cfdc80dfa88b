//! The planes that a team marches for one scan point: the wave, its reference, and a spare one.

use std::mem::swap;
use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex64;

use super::analysis::{ExitWave, analyze};
use super::fourier::FftReal;
use super::kernels::Kernels;
use super::lines::{Lines, Plane, hash_of};
use super::march::{Method, Pass, Position, Screen, Stage};
use super::outputs::{PROJECTED, PlaneWriter, WAVES};
use super::params::Params;
use super::physics::Fields;
use super::results::Measurements;
use super::scene::Scene;
use super::slabs::Slabs;
use super::source::{IncidentWave, check_power};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_device::{Device, Memory};
use halite_exchange::Connections;
use halite_grid::X;
use halite_model::Backend;
use halite_numerics::ExactSum;
use halite_numerics::fourier::{in_f64, rounded};
use halite_output::{ArrayReader, ArrayWriter};

const WAVE: usize = 0;
const REFERENCE: usize = 1;

/// A team's waves, whatever their backend and precision. What moves or analyzes them is collective in the team.
pub trait March {
    fn connections(&self) -> &Connections;
    fn position(&self) -> Position;
    /// Puts the waves at the entry. Gives their power.
    fn begin(&mut self, point: usize) -> Result<f64>;
    /// The slice where a batch from `first` on ends at the latest, unless that is the exit.
    fn end_of_batch(&self, first: usize) -> Option<usize>;
    fn cross(&mut self, slices: Range<usize>) -> Result<()>;
    /// Puts the block means of the wave where `slice` begins in the ring, from `start` on. Gives the axis of its lines.
    fn block_means(&mut self, slice: usize, start: usize) -> Result<usize>;
    fn ring(&mut self) -> Memory<'_>;
    /// Leaves the marching waves as they are at the exit, in rows.
    fn leave(&mut self) -> Result<()>;
    /// Writes the results of a point whose waves have left. Gives `None` if they are not finite.
    fn analyze(&mut self, file: &mut PlaneWriter<'_, '_>) -> Result<Option<Measurements>>;
    /// `place` is the team's in its round.
    fn save(&self, place: usize, file: &mut ArrayWriter<'_>) -> Result<()>;
    fn load(&mut self, point: usize, position: Position, place: usize, file: &ArrayReader) -> Result<()>;
    /// Of this rank's part of the marching waves.
    fn hash(&self) -> Result<u64>;
    fn drain(&self) -> Result<()>;
    fn take_wait_seconds(&mut self) -> Result<f64>;
    fn close(self: Box<Self>) -> Result<()>;
}

pub struct Waves<B: Backend, T: FftReal, K> {
    params: Arc<Params>,
    team: Comm,
    cpu: Cpu,
    lines: Lines<B, T>,
    kernels: K,
    fields: Arc<Fields>,
    /// The wave, and its reference once that is needed.
    planes: Vec<Plane<B, T>>,
    spare: Plane<B, T>,
    /// The planes of the volume on their way to the file.
    ring: Plane<B, T>,
    position: Position,
    scene: Option<Arc<Scene>>,
}

impl<B: Backend, T: FftReal, K: Kernels<B, T>> Waves<B, T, K> {
    pub fn new(
        params: &Arc<Params>,
        team: &Comm,
        cpu: &Cpu,
        lines: Lines<B, T>,
        fields: Fields,
        ring_values: usize,
    ) -> Result<Self> {
        Ok(Self {
            kernels: K::new(&lines, params, &fields)?,
            planes: (0..params.marching_waves()).map(|_| lines.plane()).collect::<Result<_>>()?,
            spare: lines.plane()?,
            ring: lines.device.zeros(ring_values)?,
            params: params.clone(),
            team: team.clone(),
            cpu: cpu.clone(),
            lines,
            fields: Arc::new(fields),
            position: Position::default(),
            scene: None,
        })
    }

    fn set_scene(&mut self, point: usize) -> Result<()> {
        let scene = Arc::new(Scene::new(&self.params, &self.params.points[point], &self.fields)?);
        self.kernels.set_scene(self.scene.insert(scene))
    }

    /// Puts one wave at the entry. Gives its power.
    fn enter(&mut self, which: usize, point: usize) -> Result<f64> {
        let mut power = ExactSum::default();
        let filled = IncidentWave::open(&self.params, &self.params.points[point]).and_then(|source| {
            for rows in self.lines.slabs.chunks(X) {
                let (values, powers) = source.rows(&self.cpu.pool, &rows)?;
                powers.into_iter().for_each(|row| power.add(row));
                self.lines.write(&mut self.planes[which], X, &rows, &values)?;
            }
            Ok(())
        });
        self.team.agree(filled)?;
        let power = ExactSum::over_ranks(&self.team, [power])[0] * self.params.window.sample_area();
        check_power(power)?;
        let (position, first_pass) = Position::begin(Method::of(&self.params));
        self.position = position;
        let readied = first_pass.map_or(Ok(()), |pass| self.apply(which, &pass));
        self.team.or_abort(readied).map(|()| power)
    }

    fn apply(&mut self, which: usize, pass: &Pass) -> Result<()> {
        let plane = &mut self.planes[which];
        if !pass.transposes {
            return self.kernels.pass(&mut self.lines, pass, None, plane);
        }
        self.kernels.pass(&mut self.lines, pass, Some(plane), &mut self.spare)?;
        swap(plane, &mut self.spare);
        Ok(())
    }

    /// Puts a wave as it is where `slice` begins in the spare plane. Gives the axis of its lines.
    fn snapshot(&mut self, which: usize, slice: usize) -> Result<usize> {
        let (first, last) = self.position.snapshot(Method::of(&self.params), slice);
        let mut from = Some(&self.planes[which]);
        for pass in first.iter().chain([&last]) {
            self.kernels.pass(&mut self.lines, pass, from.take(), &mut self.spare)?;
        }
        Ok(last.along)
    }

    fn take_to_exit(&mut self, which: usize) -> Result<()> {
        let along = self.snapshot(which, self.params.window.slices)?;
        swap(&mut self.planes[which], &mut self.spare);
        if along == X { Ok(()) } else { self.apply(which, &Pass::transposing(along, Stage::Nothing)) }
    }

    fn write_projection(&mut self, file: &mut PlaneWriter<'_, '_>) -> Result<()> {
        let (scene, window) =
            (self.scene.as_ref().expect("a march starts with its scene"), &self.params.window);
        let background = -scene.exponent(&Screen { background_slices: window.slices, ..Screen::default() });
        self.kernels.project(&self.lines, &mut self.spare)?;
        for rows in self.lines.slabs.chunks(X) {
            let stored = self.lines.read(&self.spare, X, &rows)?;
            let sums = stored.iter().map(|&sum| in_f64(sum) + background);
            let (phases, depths): (Vec<_>, Vec<_>) = sums.map(|sum| (0.0 - sum.im, 2.0 * sum.re)).unzip();
            file.write(PROJECTED[0], None, [0..window.shape[X], rows.clone()], &phases)?;
            file.write(PROJECTED[1], None, [0..window.shape[X], rows], &depths)?;
        }
        Ok(())
    }

    /// A copy on the host of a plane of rows, laid out as `slabs` says.
    fn download(&self, plane: &Plane<B, T>, slabs: &Slabs) -> Result<HostBuffer<T>> {
        let mut copy = self.cpu.zeros(2 * slabs.stored())?;
        for rows in self.lines.slabs.chunks(X) {
            let values = self.lines.read(plane, X, &rows)?;
            rows.zip(values.chunks(slabs.shape[X]))
                .for_each(|(row, line)| slabs.store(&mut copy, X, row, line));
        }
        Ok(copy)
    }

    /// Each marching wave with each chunk of its lines, and their places among all of its samples.
    fn chunks(&self) -> Vec<(usize, Range<usize>, Range<usize>)> {
        let (slabs, along) = (&self.lines.slabs, self.position.along);
        let mut chunks = Vec::new();
        for which in 0..self.planes.len() {
            for lines in slabs.chunks(along) {
                let samples = lines.start * slabs.shape[along]..lines.end * slabs.shape[along];
                chunks.push((which, lines, samples));
            }
        }
        chunks
    }
}

impl<B: Backend, T: FftReal, K: Kernels<B, T>> March for Waves<B, T, K> {
    fn connections(&self) -> &Connections {
        &self.lines.all_to_all.connections
    }

    fn position(&self) -> Position {
        self.position
    }

    fn begin(&mut self, point: usize) -> Result<f64> {
        let placed = self.set_scene(point);
        self.team.agree(placed)?;
        let power = self.enter(WAVE, point)?;
        if let [wave, reference] = &mut self.planes[..] {
            self.team.or_abort(self.lines.device.copy(wave, reference))?;
        }
        Ok(power)
    }

    fn end_of_batch(&self, first: usize) -> Option<usize> {
        // A launch or a pass of the pool costs as much as this many samples.
        let overhead = K::BATCH_UPDATES >> 14;
        let passes = (K::BATCH_UPDATES / self.lines.slabs.stored().max(overhead)).max(1);
        self.scene.as_ref()?.active_from(first).nth(passes)
    }

    fn cross(&mut self, slices: Range<usize>) -> Result<()> {
        let scene = self.scene.clone().expect("a march starts with its scene");
        let mut active = scene.active_from(slices.start).peekable();
        while let Some(slice) = active.next_if(|&slice| slice < slices.end) {
            for pass in self.position.cross(&self.params, slice, active.peek().copied()).into_iter().flatten()
            {
                self.apply(WAVE, &pass)?;
                if REFERENCE < self.planes.len() {
                    let screen = pass.screen.map(|screen| Screen { objects: None, ..screen });
                    self.apply(REFERENCE, &Pass { screen, ..pass })?;
                }
            }
        }
        Ok(())
    }

    fn block_means(&mut self, slice: usize, start: usize) -> Result<usize> {
        let along = self.snapshot(WAVE, slice)?;
        self.kernels.block_means(&self.lines, &self.spare, along, &mut self.ring, start).map(|()| along)
    }

    fn ring(&mut self) -> Memory<'_> {
        self.lines.device.memory(&mut self.ring, 0)
    }

    fn leave(&mut self) -> Result<()> {
        (0..self.planes.len()).try_for_each(|which| self.take_to_exit(which))
    }

    fn analyze(&mut self, file: &mut PlaneWriter<'_, '_>) -> Result<Option<Measurements>> {
        let PlaneWriter { params, contents, point, .. } = *file;
        if !params.objects.is_empty() && self.planes.len() == REFERENCE {
            // Without an absorber the whole reference is one propagation.
            self.planes.push(self.lines.plane()?);
            self.enter(REFERENCE, point)?;
            self.take_to_exit(REFERENCE)?;
        }
        if PROJECTED.iter().any(|name| contents.has_array(name)) {
            self.write_projection(file)?;
        }
        // The analysis has more use for this memory.
        self.spare = self.lines.device.zeros(1)?;
        let (slabs, mut copies) = (Slabs { tile: 1, ..self.lines.slabs }, Vec::new());
        for plane in self.planes.iter().filter(|_| self.lines.device.as_cuda().is_some()) {
            copies.push(self.download(plane, &slabs)?);
        }
        let on_host = |which: usize| match copies.get(which) {
            Some(copy) => Ok(copy[..].into()),
            None => self.lines.device.read(&self.planes[which], 0..2 * slabs.stored()),
        };
        let (wave, reference) = (&*on_host(WAVE)?, &*on_host(self.planes.len() - 1)?);
        let measured = analyze(
            &ExitWave { params, point, cpu: &self.cpu, team: &self.team, slabs, wave, reference },
            file,
        );
        self.planes.truncate(params.marching_waves());
        self.spare = self.lines.plane()?;
        measured
    }

    fn save(&self, place: usize, file: &mut ArrayWriter<'_>) -> Result<()> {
        for (which, lines, samples) in self.chunks() {
            let values = self.lines.read(&self.planes[which], self.position.along, &lines)?;
            let values: Vec<Complex64> = values.iter().copied().map(in_f64).collect();
            file.write(WAVES[which], &[place..place + 1, samples], bytemuck::cast_slice(&values))?;
        }
        Ok(())
    }

    fn load(&mut self, point: usize, position: Position, place: usize, file: &ArrayReader) -> Result<()> {
        self.position = position;
        // A failing GPU says nothing against the checkpoint, so its errors are refusals.
        self.set_scene(point).map_err(Error::into_refusal)?;
        for (which, lines, samples) in self.chunks() {
            let stored = file.read(WAVES[which], &[place..place + 1, samples])?;
            let values: Vec<_> = bytemuck::cast_slice(&stored).iter().map(|&value| rounded(value)).collect();
            self.lines
                .write(&mut self.planes[which], position.along, &lines, &values)
                .map_err(Error::into_refusal)?;
        }
        Ok(())
    }

    fn hash(&self) -> Result<u64> {
        let (mut sum, [columns, rows]) = (0u64, self.lines.slabs.shape);
        for (which, lines, samples) in self.chunks() {
            let values = self.lines.read(&self.planes[which], self.position.along, &lines)?;
            sum = sum.wrapping_add(hash_of(&values, which * columns * rows + samples.start));
        }
        Ok(sum)
    }

    fn drain(&self) -> Result<()> {
        self.lines.device.drain()
    }

    fn take_wait_seconds(&mut self) -> Result<f64> {
        self.lines.all_to_all.take_wait_seconds()
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.lines.all_to_all.close()
    }
}

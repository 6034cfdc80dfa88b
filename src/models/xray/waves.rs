//! The planes that a team marches for one scan point: the wave, its reference, and a spare one.

use std::mem::swap;
use std::sync::Arc;

use num_complex::Complex64;

use super::analysis::{Exit, Findings, hash_of};
use super::backend::Backend;
use super::march::{Method, Pass, Position, Screen, Stage};
use super::outputs::{PROJECTED, PlaneWriter, WAVES};
use super::params::Params;
use super::physics::Library;
use super::scene::Scene;
use super::source::{Entry, check_power};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Device;
use halite_device::cpu::Cpu;
use halite_grid::{Sheet, X};
use halite_numerics::fourier::{Spectral, in_f64, rounded};
use halite_numerics::{ExactSum, Lines, Plane};
use halite_output::{ArrayReader, ArrayWriter, Contents};

const WAVE: usize = 0;
const REFERENCE: usize = 1;

/// Methods are collective in the team.
pub struct Waves<T: Spectral, B: Backend<T>> {
    pub params: Arc<Params>,
    pub team: Comm,
    pub cpu: Cpu,
    pub lines: Lines<B::Device, T>,
    pub backend: B,
    pub library: Arc<Library>,
    /// The wave, and its reference once that is needed.
    planes: Vec<Plane<B::Device, T>>,
    pub spare: Plane<B::Device, T>,
    pub position: Position,
    pub scene: Option<Arc<Scene>>,
}

impl<T: Spectral, B: Backend<T>> Waves<T, B> {
    pub fn new(
        params: &Arc<Params>,
        team: &Comm,
        cpu: &Cpu,
        lines: Lines<B::Device, T>,
        library: Library,
    ) -> Result<Self> {
        Ok(Self {
            backend: B::new(&lines, params, &library)?,
            planes: (0..params.marching_waves()).map(|_| lines.plane()).collect::<Result<_>>()?,
            spare: lines.plane()?,
            params: params.clone(),
            team: team.clone(),
            cpu: cpu.clone(),
            lines,
            library: Arc::new(library),
            position: Position::default(),
            scene: None,
        })
    }

    pub fn set_scene(&mut self, point: usize) -> Result<()> {
        let scene = Arc::new(Scene::new(&self.params, &self.params.shots[point], &self.library)?);
        self.backend.set_scene(self.scene.insert(scene))
    }

    /// Puts the waves at the entry. Gives their power.
    pub fn begin(&mut self, point: usize) -> Result<f64> {
        let placed = self.set_scene(point);
        self.team.agree(placed)?;
        let power = self.enter(WAVE, point)?;
        if let [wave, reference] = &mut self.planes[..] {
            self.team.or_abort(self.lines.device.copy(wave, reference))?;
        }
        self.position = Position::begin(Method::of(&self.params)).0;
        Ok(power)
    }

    fn enter(&mut self, which: usize, point: usize) -> Result<f64> {
        let mut power = ExactSum::default();
        let filled = Entry::open(&self.params, &self.params.shots[point]).and_then(|entry| {
            self.lines.lots(X).try_for_each(|rows| {
                let (values, powers) = entry.rows(&self.cpu.pool, &rows)?;
                powers.into_iter().for_each(|row| power.add(row));
                self.lines.write(&mut self.planes[which], X, &rows, &values)
            })
        });
        self.team.agree(filled)?;
        let power = ExactSum::over_ranks(&self.team, [power])[0] * self.params.window.sample_area();
        check_power(power)?;
        let readied =
            Position::begin(Method::of(&self.params)).1.map_or(Ok(()), |pass| self.apply(which, &pass));
        self.team.or_abort(readied).map(|()| power)
    }

    fn has_reference(&self) -> bool {
        self.planes.get(REFERENCE).is_some()
    }

    fn apply(&mut self, which: usize, pass: &Pass) -> Result<()> {
        let plane = &mut self.planes[which];
        if !pass.turns {
            return self.backend.pass(&mut self.lines, pass, None, plane);
        }
        self.backend.pass(&mut self.lines, pass, Some(plane), &mut self.spare)?;
        swap(plane, &mut self.spare);
        Ok(())
    }

    /// Takes the waves through the slices that begin before `end`, from `first` on.
    pub fn march(&mut self, first: usize, end: usize) -> Result<()> {
        let scene = self.scene.clone().expect("a march starts with its scene");
        let mut slices = scene.active_from(first).peekable();
        while let Some(slice) = slices.next_if(|&slice| slice < end) {
            for pass in self.position.cross(&self.params, slice, slices.peek().copied()).into_iter().flatten()
            {
                self.apply(WAVE, &pass)?;
                if self.has_reference() {
                    self.apply(
                        REFERENCE,
                        &Pass {
                            screen: pass.screen.map(|screen| Screen { objects: None, ..screen }),
                            ..pass
                        },
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Puts the wave as it is where `slice` begins in the spare plane. Gives the axis of its lines.
    pub fn look(&mut self, slice: usize) -> Result<usize> {
        self.look_at(WAVE, self.position, slice)
    }

    fn look_at(&mut self, which: usize, position: Position, slice: usize) -> Result<usize> {
        let (first, last) = position.look(Method::of(&self.params), slice);
        let mut from = Some(&self.planes[which]);
        for pass in first.iter().chain([&last]) {
            self.backend.pass(&mut self.lines, pass, from.take(), &mut self.spare)?;
        }
        Ok(last.along)
    }

    /// Leaves the marching waves as they are at the exit, in rows.
    pub fn leave(&mut self) -> Result<()> {
        (0..self.planes.len()).try_for_each(|which| self.leave_from(which, self.position))
    }

    fn leave_from(&mut self, which: usize, position: Position) -> Result<()> {
        let along = self.look_at(which, position, self.params.window.slices)?;
        swap(&mut self.planes[which], &mut self.spare);
        if along == X { Ok(()) } else { self.apply(which, &Pass::turn(along, Stage::Nothing)) }
    }

    /// Writes the results of a point whose waves have left. Gives `None` if they are not finite.
    pub fn analyze(
        &mut self,
        contents: &Contents,
        power_in: f64,
        file: &mut PlaneWriter<'_, '_>,
    ) -> Result<Option<Findings>> {
        let params = self.params.clone();
        if !params.objects.is_empty() && !self.has_reference() {
            // Without an absorber the whole reference is one propagation.
            self.planes.push(self.lines.plane()?);
            self.enter(REFERENCE, file.point)?;
            self.leave_from(REFERENCE, Position::begin(Method::of(&params)).0)?;
        }
        if PROJECTED.iter().any(|name| contents.has_array(name)) {
            self.write_projection(file)?;
        }
        // The analysis has more use for this memory.
        self.spare = self.lines.device.zeros(1)?;
        let planes = self
            .planes
            .iter()
            .map(|plane| B::on_host(&self.lines, plane, &self.cpu))
            .collect::<Result<Vec<_>>>()?;
        let (sheet, shot) = (Sheet { tile: 1, ..self.lines.sheet }, &params.shots[file.point]);
        let (wave, reference) = (&*planes[WAVE], &*planes[planes.len() - 1]);
        let findings =
            Exit { params: &params, shot, cpu: &self.cpu, team: &self.team, sheet, wave, reference }
                .analyze(contents, power_in, file);
        drop(planes);
        self.planes.truncate(params.marching_waves());
        self.spare = self.lines.plane()?;
        findings
    }

    fn write_projection(&mut self, file: &mut PlaneWriter<'_, '_>) -> Result<()> {
        let (scene, window) =
            (self.scene.as_ref().expect("a march starts with its scene"), &self.params.window);
        let background = -scene.exponent(&Screen { background_slices: window.slices, ..Screen::default() });
        self.backend.project(&self.lines, &mut self.spare)?;
        for rows in self.lines.lots(X) {
            let sums =
                self.lines.read(&self.spare, X, &rows)?.into_iter().map(|sum| in_f64(sum) + background);
            let values: (Vec<f64>, Vec<f64>) = sums.map(|sum| (0.0 - sum.im, 2.0 * sum.re)).unzip();
            for (name, values) in PROJECTED.into_iter().zip([values.0, values.1]) {
                file.write(name, None, [0..window.shape[X], rows.clone()], &values)?;
            }
        }
        Ok(())
    }

    /// Each marching wave, each lot of its lines, and their places among all of its samples.
    fn lots(&self) -> Vec<(usize, std::ops::Range<usize>, std::ops::Range<usize>)> {
        let (along, waves) = (self.position.along, 0..self.planes.len());
        let length = self.lines.sheet.shape[along];
        waves
            .flat_map(|which| {
                self.lines
                    .lots(along)
                    .map(move |lot| (which, lot.clone(), lot.start * length..lot.end * length))
            })
            .collect()
    }

    /// Not collective. `place` is the team's in its round.
    pub fn save(&self, place: usize, file: &mut ArrayWriter<'_>) -> Result<()> {
        self.lots().into_iter().try_for_each(|(which, lot, samples)| {
            let values: Vec<Complex64> = self
                .lines
                .read(&self.planes[which], self.position.along, &lot)?
                .into_iter()
                .map(in_f64)
                .collect();
            file.write(WAVES[which], &[place..place + 1, samples], bytemuck::cast_slice(&values))
        })
    }

    /// Not collective.
    pub fn load(&mut self, place: usize, file: &ArrayReader) -> Result<()> {
        self.lots().into_iter().try_for_each(|(which, lot, samples)| {
            let stored = file.read(WAVES[which], &[place..place + 1, samples])?;
            let values: Vec<_> = bytemuck::cast_slice(&stored).iter().map(|&value| rounded(value)).collect();
            // A failing GPU says nothing against the checkpoint.
            self.lines
                .write(&mut self.planes[which], self.position.along, &lot, &values)
                .map_err(|error| error.into_refusal())
        })
    }

    /// Of this rank's part of the marching waves. Not collective.
    pub fn hash(&self) -> Result<u64> {
        let [columns, rows] = self.lines.sheet.shape;
        self.lots().into_iter().try_fold(0u64, |sum, (which, lot, samples)| {
            let values = self.lines.read(&self.planes[which], self.position.along, &lot)?;
            Ok(sum.wrapping_add(hash_of(&values, which * columns * rows + samples.start)))
        })
    }
}

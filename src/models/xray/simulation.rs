//! A run: rounds in which each team of ranks marches one scan point, all teams slice for slice.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::analysis::Findings;
use super::backend::Backend;
use super::march::Position;
use super::outputs::{self, PlaneWriter, Planes};
use super::params::Params;
use super::physics::Library;
use super::volume::Volume;
use super::waves::Waves;
use super::{Xray, results};
use crate::case::tables::Moment;
use crate::comm::Comm;
use crate::device::Device;
use crate::error::{Context, Error, Result};
use crate::exchange::Connections;
use crate::grid::Sheet;
use crate::models::{Model, Simulation, Site};
use crate::numerics::Lines;
use crate::numerics::fourier::Spectral;
use crate::output::summary::Results;
use crate::output::{ArrayReader, ArrayWriter, Contents};

/// What a checkpoint keeps of a wave besides its samples.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct UnderWay {
    position: Position,
    power_in: f64,
    hash: u64,
}

/// The same on all ranks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Progress {
    /// Of the points before the round.
    finished: Vec<Findings>,
    /// One for each point of the round, as of the last checksum.
    round: Vec<UnderWay>,
    /// The slices that the round has crossed.
    slice: usize,
}

struct Run<T: Spectral, B: Backend<T>> {
    params: Arc<Params>,
    contents: Contents,
    world: Comm,
    /// This rank's team, and how many there are.
    team: [usize; 2],
    waves: Waves<T, B>,
    volume: Option<(Planes, Volume<B::Device, T>)>,
    progress: Progress,
    /// A run that resumes on fewer teams drops some waves, and then stays at its step until it has made up for them.
    least_step: u64,
    /// Of the waves that it dropped, until they are checked for the last time.
    dropped_hash: u64,
    has_sealed_round: bool,
    slices_done: u64,
}

pub(super) fn start<T: Spectral, B: Backend<T>>(
    model: &Xray,
    site: &Site<'_>,
    device: &B::Device,
) -> Result<Box<dyn Simulation>> {
    let (world, params, number) = (site.comm, &model.params, site.split.team_of(site.comm.rank()));
    let library = world.agree(Library::load(params))?;
    world.on_root(|| model.check_formulas())?;
    let (team, sheet) = (world.team(number), model.sheet(&site.split));
    let sheet = Sheet { tile: if sheet.is_flat() { 1 } else { B::TILE }, ..sheet };
    let lines = world.agree(Lines::connect(device, site.cpu, &team, sheet, site.halos))?;
    let volume = world.agree(
        model.planes.map(|planes| Ok((planes, Volume::new(&lines, params.downsample)?))).transpose(),
    )?;
    Ok(Box::new(Run::<T, B> {
        params: params.clone(),
        contents: model.outline().contents.clone(),
        world: world.clone(),
        team: [number, site.split.teams()],
        waves: world.agree(Waves::new(params, &team, site.cpu, lines, library))?,
        volume,
        progress: Progress::default(),
        least_step: 0,
        dropped_hash: 0,
        has_sealed_round: false,
        slices_done: 0,
    }))
}

impl<T: Spectral, B: Backend<T>> Run<T, B> {
    /// This team's scan point, unless it rests for the round.
    fn point(&self) -> Option<usize> {
        (self.team[0] < self.progress.round.len()).then(|| self.progress.finished.len() + self.team[0])
    }

    /// A value from each team that has a point. Collective.
    fn of_teams<V: Serialize + serde::de::DeserializeOwned>(&self, own: Option<V>) -> Vec<V> {
        self.world.all_gather(own.filter(|_| self.waves.team.is_root())).into_iter().flatten().collect()
    }

    /// Collective.
    fn begin_round(&mut self) -> Result<()> {
        let count = self.team[1].min(self.params.shots.len() - self.progress.finished.len());
        (self.progress.round, self.progress.slice) = (vec![UnderWay::default(); count], 0);
        let begun = self.point().map(|point| self.waves.begin(point)).transpose();
        let power_in = self.world.agree(begun)?;
        self.progress.round =
            self.of_teams(power_in.map(|power_in| UnderWay { power_in, ..UnderWay::default() }));
        let staged = if count > 0 {
            self.stage_plane().and_then(|()| self.waves.lines.device.drain())
        } else {
            Ok(())
        };
        self.world.or_abort(staged)
    }

    fn stage_plane(&mut self) -> Result<()> {
        let (slice, is_marching) = (self.progress.slice, self.point().is_some());
        let Some((number, volume)) =
            self.volume.as_mut().and_then(|(planes, volume)| Some((planes.at(slice)?, volume)))
        else {
            return Ok(());
        };
        let along = is_marching.then(|| self.waves.look(slice)).transpose()?;
        let Waves { backend, lines, spare, .. } = &mut self.waves;
        volume.stage(number, backend, lines, along.map(|along| (&*spare, along)))
    }

    /// Where a batch ends at the latest. Empty slices take no time, so the engine cannot judge that from the last one.
    fn end_of_batch(&self) -> usize {
        let sheet = &self.waves.lines.sheet;
        // A launch or a pass of the pool costs as much as this many samples.
        let passes = (B::BATCH_UPDATES / sheet.stored().max(B::BATCH_UPDATES >> 14)).max(1);
        let scene = self.waves.scene.as_ref().filter(|_| self.point().is_some());
        let own = scene.and_then(|scene| scene.active_from(self.progress.slice).nth(passes));
        !self.world.max([!(own.unwrap_or(self.params.window.slices) as u64)])[0] as usize
    }

    fn waves_under_way(&self) -> usize {
        if self.progress.slice == 0 { 0 } else { self.progress.round.len() }
    }

    fn step_of_round(&self) -> u64 {
        (self.progress.finished.len() * self.params.window.slices) as u64
    }
}

impl<T: Spectral, B: Backend<T>> Simulation for Run<T, B> {
    fn connections(&self) -> &Connections {
        self.waves.lines.connections()
    }

    fn initialize(&mut self) -> Result<()> {
        self.restore(0, &serde_json::to_value(Progress::default()).unwrap_or_default())
    }

    fn memo(&self) -> Value {
        serde_json::to_value(&self.progress).unwrap_or_default()
    }

    fn restore(&mut self, step: u64, memo: &Value) -> Result<()> {
        self.progress = Progress::deserialize(memo).or_fail("its record of the scan is unusable")?;
        (self.least_step, self.dropped_hash) = (step, 0);
        self.volume.iter_mut().for_each(|(_, volume)| volume.clear());
        if self.progress.slice == 0 {
            return self.begin_round().map_err(Error::into_refusal);
        }
        let kept = self.team[1].min(self.progress.round.len());
        self.dropped_hash =
            self.progress.round.drain(kept..).fold(0, |sum, wave| sum.wrapping_add(wave.hash));
        let placed = self.point().map_or(Ok(()), |point| {
            self.waves.position = self.progress.round[self.team[0]].position;
            self.waves.set_scene(point)
        });
        self.world.agree(placed).map_err(Error::into_refusal)
    }

    fn state(&self) -> Option<Contents> {
        Some(outputs::state(&self.params, self.waves_under_way()))
    }

    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        if self.team[0] < self.waves_under_way() { self.waves.save(self.team[0], file) } else { Ok(()) }
    }

    fn load_arrays(&mut self, file: &ArrayReader<'_>) -> Result<()> {
        let loaded =
            if self.team[0] < self.waves_under_way() { self.waves.load(self.team[0], file) } else { Ok(()) };
        self.world.agree(loaded)
    }

    fn moment(&self) -> Moment {
        let step = self.step_of_round() + (self.progress.round.len() * self.progress.slice) as u64;
        Moment { step: step.max(self.least_step), time: 0.0 }
    }

    fn updates(&self, _: u64) -> u128 {
        u128::from(self.slices_done) * self.params.window.shape.iter().product::<usize>() as u128
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        let (count, slices) = (self.progress.round.len() as u64, self.params.window.slices);
        let last = target
            .step
            .saturating_sub(self.step_of_round())
            .div_ceil(count.max(1))
            .min(self.end_of_batch() as u64) as usize;
        while self.progress.slice < last && self.volume.as_ref().is_none_or(|(_, volume)| volume.has_room()) {
            let first = self.progress.slice;
            let end = self.volume.as_ref().map_or(last, |(planes, _)| planes.next_after(first).min(last));
            if self.point().is_some() {
                self.waves.march(first, end)?;
            }
            (self.progress.slice, self.slices_done) = (end, self.slices_done + count * (end - first) as u64);
            self.stage_plane()?;
            if end == slices && self.point().is_some() {
                self.waves.leave()?;
            }
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        let waited = self.waves.lines.device.drain().and_then(|()| self.waves.lines.take_wait_seconds());
        self.world.agree(waited)
    }

    fn seal_parts(&mut self) -> bool {
        self.has_sealed_round = self.progress.slice == self.params.window.slices;
        self.volume.as_mut().is_some_and(|(_, volume)| volume.seal()) || self.has_sealed_round
    }

    fn write_parts(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        let params = self.params.clone();
        let mut file = self.point().map(|point| PlaneWriter { file, params: &params, point });
        if let Some((_, volume)) = &mut self.volume {
            self.world.or_abort(volume.write_sealed(&self.waves.lines, file.as_mut()))?;
        }
        if !self.has_sealed_round {
            return Ok(());
        }
        let analyzed = file.map(|mut file| {
            self.waves.analyze(&self.contents, self.progress.round[self.team[0]].power_in, &mut file)
        });
        for findings in self.of_teams(
            self.world.or_abort(analyzed.transpose().map_err(|error| Error::failed(error.message)))?,
        ) {
            self.progress
                .finished
                .push(findings.ok_or_else(|| results::not_finite(&params, self.progress.finished.len()))?);
        }
        self.begin_round().map_err(|error| Error::failed(error.message))
    }

    fn checksum(&mut self) -> Result<u64> {
        if self.waves_under_way() > 0 {
            let own = self.world.agree(self.point().map(|_| self.waves.hash()).transpose())?;
            let own = own.map(|hash| UnderWay {
                position: self.waves.position,
                hash: self.waves.team.sum([hash])[0],
                ..self.progress.round[self.team[0]]
            });
            self.progress.round = self.of_teams(own);
        }
        let hashes = self
            .progress
            .finished
            .iter()
            .map(|point| point.hash)
            .chain(self.progress.round.iter().map(|wave| wave.hash));
        Ok(hashes.fold(std::mem::take(&mut self.dropped_hash), u64::wrapping_add))
    }

    fn conclude(&mut self) -> Result<(Results, Vec<String>)> {
        Ok((
            results::list(&self.params, &self.progress.finished),
            results::warnings(&self.params, &self.progress.finished),
        ))
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.waves.lines.close()
    }
}

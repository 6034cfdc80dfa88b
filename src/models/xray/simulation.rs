//! A run: rounds in which each team of ranks marches one scan point, all teams slice for slice.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lines::hash_of;
use super::march::Position;
use super::outputs::{self, PlaneWriter, VOLUME, WAVES};
use super::params::Params;
use super::results::{self, Measurements};
use super::slabs::{CHUNK_SAMPLES, pieces};
use super::volume::Volume;
use super::waves::March;
use halite_base::{Context, Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_exchange::Connections;
use halite_model::{ArrayState, Conclusion, Items, Simulation, Site};
use halite_output::summary::Results;
use halite_output::{ArrayReader, ArrayWriter, Contents};

/// What a checkpoint keeps of a wave besides its samples.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct WaveState {
    /// The slices that it has crossed.
    slice: usize,
    position: Position,
    power_in: f64,
    hash: u64,
}

/// The same on all ranks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Progress {
    /// Of the points before the round.
    finished: Vec<Measurements>,
    /// One for each point of the round, as of the last checksum.
    round: Vec<WaveState>,
    /// The slices that the round has crossed.
    slice: usize,
    /// Of the next points, if the run resumed on fewer teams than it had. Their samples stay in a checkpoint.
    parked: VecDeque<WaveState>,
}

pub struct Run {
    params: Arc<Params>,
    contents: Contents,
    world: Comm,
    team: Comm,
    team_number: usize,
    teams: usize,
    waves: Box<dyn March>,
    volume: Option<Volume>,
    progress: Progress,
    /// The checkpoint that the run resumed from, while it has parked waves, and the point of its first wave.
    store: Option<(ArrayReader, usize)>,
    has_sealed_round: bool,
    slices_done: u64,
}

impl Run {
    pub fn new(
        params: &Arc<Params>,
        contents: &Contents,
        site: &Site<'_>,
        team: Comm,
        waves: Box<dyn March>,
        volume: Option<Volume>,
    ) -> Self {
        Self {
            params: params.clone(),
            contents: contents.clone(),
            world: site.comm.clone(),
            team,
            team_number: site.split.team_of(site.comm.rank()),
            teams: site.split.teams(),
            waves,
            volume,
            progress: Progress::default(),
            store: None,
            has_sealed_round: false,
            slices_done: 0,
        }
    }

    /// This team's scan point, unless it rests for the round.
    fn point(&self) -> Option<usize> {
        (self.team_number < self.progress.round.len())
            .then(|| self.progress.finished.len() + self.team_number)
    }

    /// A value from each team that has a point. Collective.
    fn of_teams<V: Serialize + serde::de::DeserializeOwned>(&self, own: Option<V>) -> Vec<V> {
        self.world.all_gather(own.filter(|_| self.team.is_root())).into_iter().flatten().collect()
    }

    /// Gives the teams the parked waves that are as far as the first. Collective.
    fn unpark(&mut self, slice: usize) -> Result<()> {
        let count =
            self.progress.parked.iter().take(self.teams).take_while(|wave| wave.slice == slice).count();
        (self.progress.round, self.progress.slice) = (self.progress.parked.drain(..count).collect(), slice);
        let loaded = self.point().zip(self.store.as_ref()).map_or(Ok(()), |(point, (file, first))| {
            self.waves.load(point, self.progress.round[self.team_number].position, point - first, file)
        });
        self.store.take_if(|_| self.progress.parked.is_empty());
        self.world.agree(loaded)
    }

    /// Visits this rank's share of the parked waves: each wave's number, which array, the first sample and the values.
    fn each_parked_chunk(
        &self,
        mut visit: impl FnMut(usize, usize, usize, &[f64]) -> Result<()>,
    ) -> Result<()> {
        let Some((file, first)) = &self.store else { return Ok(()) };
        let place = self.progress.finished.len() + self.progress.round.len() - first;
        let mut readers = (0..self.world.size()).cycle();
        for n in 0..self.progress.parked.len() {
            for (which, name) in WAVES[..self.params.marching_waves()].iter().enumerate() {
                let chunks = pieces(0..self.params.window.samples(), CHUNK_SAMPLES);
                for samples in chunks.filter(|_| readers.next() == Some(self.world.rank())) {
                    visit(n, which, samples.start, &file.read(name, &[place + n..place + n + 1, samples])?)?;
                }
            }
        }
        Ok(())
    }

    /// Collective.
    fn begin_round(&mut self) -> Result<()> {
        if let Some(wave) = self.progress.parked.front() {
            return self.unpark(wave.slice);
        }
        let count = self.teams.min(self.params.points.len() - self.progress.finished.len());
        (self.progress.round, self.progress.slice) = (vec![WaveState::default(); count], 0);
        let begun = self.point().map(|point| self.waves.begin(point)).transpose();
        let power_in = self.world.agree(begun)?;
        self.progress.round =
            self.of_teams(power_in.map(|power_in| WaveState { power_in, ..WaveState::default() }));
        if count == 0 {
            return Ok(());
        }
        let staged = self.stage_plane().and_then(|()| self.waves.drain());
        self.world.or_abort(staged)
    }

    fn stage_plane(&mut self) -> Result<()> {
        let (slice, is_marching) = (self.progress.slice, self.point().is_some());
        self.volume.as_mut().map_or(Ok(()), |volume| volume.stage(slice, &mut *self.waves, is_marching))
    }

    fn waves_under_way(&self) -> usize {
        if self.progress.slice == 0 { 0 } else { self.progress.round.len() }
    }

    /// The steps that are done outside the round.
    fn other_steps(&self) -> u64 {
        (self.progress.finished.len() * self.params.window.slices
            + self.progress.parked.iter().map(|wave| wave.slice).sum::<usize>()) as u64
    }
}

impl Simulation for Run {
    fn connections(&self) -> &Connections {
        self.waves.connections()
    }

    fn initialize(&mut self) -> Result<()> {
        self.restore(0, &serde_json::to_value(Progress::default()).unwrap_or_default())
    }

    fn restart_data(&self) -> Value {
        serde_json::to_value(&self.progress).unwrap_or_default()
    }

    fn restore(&mut self, _: u64, data: &Value) -> Result<()> {
        self.progress = Progress::deserialize(data).or_fail("its record of the scan is unusable")?;
        self.store = None;
        self.volume.iter_mut().for_each(Volume::clear);
        if self.progress.slice == 0 { self.begin_round().map_err(Error::into_refusal) } else { Ok(()) }
    }

    fn moment(&self) -> Moment {
        let in_round = self.progress.round.len() * self.progress.slice;
        Moment { step: self.other_steps() + in_round as u64, time: 0.0 }
    }

    fn updates(&self, _: u64) -> u128 {
        u128::from(self.slices_done) * self.params.window.samples() as u128
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        let (count, slices) = (self.progress.round.len() as u64, self.params.window.slices);
        let wanted = target.step.saturating_sub(self.other_steps()).div_ceil(count.max(1));
        // Empty slices take no time, so the engine cannot judge the length of a batch from the last one.
        let own_end = self.point().and_then(|_| self.waves.end_of_batch(self.progress.slice));
        let last = wanted.min(self.world.min(own_end.unwrap_or(slices) as u64)) as usize;
        while self.progress.slice < last && self.volume.as_ref().is_none_or(Volume::has_room) {
            let first = self.progress.slice;
            let end = self.volume.as_ref().map_or(last, |volume| volume.planes.next_after(first).min(last));
            if self.point().is_some() {
                self.waves.cross(first..end)?;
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
        let waited = self.waves.drain().and_then(|()| self.waves.take_wait_seconds());
        self.world.agree(waited)
    }

    fn checksum(&mut self) -> Result<u64> {
        if self.waves_under_way() > 0 {
            let own = self.world.agree(self.point().map(|_| self.waves.hash()).transpose())?;
            let own = own.map(|hash| WaveState {
                slice: self.progress.slice,
                position: self.waves.position(),
                hash: self.team.sum([hash])[0],
                ..self.progress.round[self.team_number]
            });
            self.progress.round = self.of_teams(own);
        }
        let (mut of_parked, samples) = (0u64, self.params.window.samples());
        self.world.agree(self.each_parked_chunk(|_, which, first, values| {
            of_parked =
                of_parked.wrapping_add(hash_of::<f64>(bytemuck::cast_slice(values), which * samples + first));
            Ok(())
        }))?;
        let Progress { finished, round, .. } = &self.progress;
        let hashes = finished.iter().map(|point| point.hash).chain(round.iter().map(|wave| wave.hash));
        Ok(hashes.fold(self.world.sum([of_parked])[0], u64::wrapping_add))
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        Ok(Conclusion {
            results: results::list(&self.params, &self.progress.finished),
            warnings: results::warnings(&self.params, &self.progress.finished),
            ..Conclusion::default()
        })
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.waves.close()
    }

    halite_model::offers!(as_items: Items, as_array_state: ArrayState);
}

impl ArrayState for Run {
    fn state(&self) -> Contents {
        outputs::state(&self.params, self.waves_under_way() + self.progress.parked.len())
    }

    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        let first = self.waves_under_way();
        self.each_parked_chunk(|n, which, start, values| {
            file.write(WAVES[which], &[first + n..first + n + 1, start..start + values.len() / 2], values)
        })?;
        if self.team_number < first { self.waves.save(self.team_number, file) } else { Ok(()) }
    }

    fn load_arrays(&mut self, file: ArrayReader) -> Result<()> {
        if self.waves_under_way() == 0 {
            return Ok(());
        }
        let Progress { round, parked, finished, .. } = &mut self.progress;
        round.drain(..).rev().for_each(|wave| parked.push_front(wave));
        self.store = Some((file, finished.len()));
        self.begin_round()
    }
}

impl Items for Run {
    fn seal_parts(&mut self) -> bool {
        self.has_sealed_round = self.progress.slice == self.params.window.slices;
        self.volume.as_mut().is_some_and(Volume::seal) || self.has_sealed_round
    }

    fn write_parts(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        let (params, contents) = (&*self.params, &self.contents);
        let mut file = self.point().map(|point| PlaneWriter { file, params, contents, point });
        if let Some(volume) = &mut self.volume {
            self.world.or_abort(volume.write_sealed(&mut *self.waves, file.as_mut()))?;
        }
        if !self.has_sealed_round {
            return Ok(());
        }
        let own = file.map(|mut file| self.waves.analyze(&mut file)).transpose();
        let all = self.of_teams(self.world.or_abort(own.map_err(|error| Error::failed(error.message)))?);
        let Progress { finished, round, .. } = &mut self.progress;
        for (measured, wave) in all.into_iter().zip(round) {
            let measured = measured.ok_or_else(|| results::not_finite(params, finished.len()))?;
            finished.push(Measurements { power_in: wave.power_in, ..measured });
        }
        self.begin_round().map_err(|error| Error::failed(error.message))
    }

    fn unwritten_parts(&self, array: &str) -> Vec<Vec<usize>> {
        let Progress { finished, round, parked, .. } = &self.progress;
        let slices_crossed = round.iter().chain(parked).map(|wave| wave.slice).chain(std::iter::repeat(0));
        let planes = self.volume.as_ref().filter(|_| VOLUME.contains(&array)).map(|volume| volume.planes);
        let mut parts = Vec::new();
        for (point, slice) in (finished.len()..self.params.points.len()).zip(slices_crossed) {
            let index = Vec::from_iter(self.params.scan.map(|_| point));
            match planes.filter(|_| slice > 0) {
                Some(planes) => {
                    parts.extend(planes.beyond(slice).map(|plane| [&index[..], &[plane]].concat()))
                }
                None => parts.push(index),
            }
        }
        parts
    }

    fn interim_results(&self) -> Results {
        self.params.scan.map(|_| results::list(&self.params, &self.progress.finished)).unwrap_or_default()
    }
}

//! A run: rounds in which each team of ranks marches one scan point through all its energies, all teams slice for slice.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lines::hash_of;
use super::march::{Position, Shot};
use super::outputs::{self, Carried, VOLUME};
use super::params::Params;
use super::parts::{Part, PartWriter, Sink};
use super::results::{self, Measurements};
use super::slabs::{CHUNK_SAMPLES, pieces};
use super::volume::Volume;
use super::waves::Waves;
use halite_base::{Context, Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_exchange::Connections;
use halite_model::{ArrayState, Conclusion, Items, Simulation, Site};
use halite_output::summary::Results;
use halite_output::{ArrayReader, ArrayWriter, Contents};

/// A GPU marches on while a point's arrays are written, if they are no larger than this and so can wait on the host.
pub const HELD_BYTES: u64 = 128 << 20;

/// What a checkpoint keeps of a wave besides its samples.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct WaveState {
    /// The slices that it has crossed, at all energies so far.
    slice: usize,
    position: Position,
    power_in: f64,
    hash: u64,
    /// The shares of the energies that are done.
    #[serde(default)]
    means: Measurements,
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
    /// False while waves of release 0.1 are under way, whose references all marched beside them.
    #[serde(default)]
    may_factor_reference: bool,
}

pub struct Run {
    params: Arc<Params>,
    contents: Arc<Contents>,
    pool: Arc<Pool>,
    world: Comm,
    team: Comm,
    team_number: usize,
    teams: usize,
    waves: Waves,
    volume: Option<Volume>,
    progress: Progress,
    /// The checkpoint that the run resumed from, while it has parked waves, and the point of its first wave.
    store: Option<(ArrayReader, usize)>,
    /// Whether the round's waves lie at the exit, and whether they did when the parts were last sealed.
    has_left: bool,
    has_sealed_march: bool,
    holds_parts: bool,
    /// The arrays of the last march, until they are written.
    held: Option<Vec<(Part, Vec<f64>)>>,
    slices_done: u64,
}

impl Run {
    pub fn new(
        params: &Arc<Params>,
        contents: &Contents,
        site: &Site<'_>,
        team: Comm,
        waves: Waves,
        volume: Option<Volume>,
    ) -> Self {
        let has_rounds = params.scan.items() > site.split.teams();
        let is_small = contents.array_bytes() / params.scan.points.len() as u64 <= HELD_BYTES;
        Self {
            params: params.clone(),
            contents: contents.clone().into(),
            pool: site.cpu.pool.clone(),
            holds_parts: site.cuda.is_some() && has_rounds && is_small && volume.is_none(),
            held: None,
            world: site.comm.clone(),
            team,
            team_number: site.split.team_of(site.comm.rank()),
            teams: site.split.teams(),
            waves,
            volume,
            progress: Progress::default(),
            store: None,
            has_left: false,
            has_sealed_march: false,
            slices_done: 0,
        }
    }

    /// This team's scan point or flat, unless it rests for the round.
    fn point(&self) -> Option<usize> {
        (self.team_number < self.progress.round.len())
            .then(|| self.progress.finished.len() + self.team_number)
    }

    fn marches_reference(&self) -> bool {
        self.params.marches_reference(self.progress.may_factor_reference)
    }

    /// The march that this team has before it.
    fn shot(&self) -> Option<Shot> {
        let march = self.progress.slice / self.params.window.slices;
        Some(Shot { item: self.point()?, march, marches_reference: self.marches_reference() })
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
        let loaded = self.shot().zip(self.store.as_ref()).map_or(Ok(()), |(shot, (file, first))| {
            self.waves.load(shot, self.progress.round[self.team_number].position, shot.item - first, file)
        });
        self.store.take_if(|_| self.progress.parked.is_empty());
        self.world.agree(loaded)
    }

    /// Visits this rank's share of the parked waves: each wave's number, the plane with its number, and some of its
    /// samples with their values.
    fn each_parked_chunk(
        &self,
        mut visit: impl FnMut(usize, (usize, Carried), Range<usize>, &[f64]) -> Result<()>,
    ) -> Result<()> {
        let Some((file, first)) = &self.store else { return Ok(()) };
        let place = self.progress.finished.len() + self.progress.round.len() - first;
        let mut readers = (0..self.world.size()).cycle();
        for n in 0..self.progress.parked.len() {
            for (number, plane) in
                Carried::all(&self.params, self.marches_reference()).into_iter().enumerate()
            {
                let chunks = pieces(
                    plane.first_sample..plane.first_sample + self.params.window.samples(),
                    CHUNK_SAMPLES,
                );
                for samples in chunks.filter(|_| readers.next() == Some(self.world.rank())) {
                    let values = file.read(plane.array, &[place + n..place + n + 1, samples.clone()])?;
                    visit(n, (number, plane), samples, &values)?;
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
        let count = self.teams.min(self.params.scan.items() - self.progress.finished.len());
        (self.progress.round, self.progress.slice) = (vec![WaveState::default(); count], 0);
        self.progress.may_factor_reference = true;
        if count == 0 { Ok(()) } else { self.begin_march() }
    }

    /// Collective.
    fn begin_march(&mut self) -> Result<()> {
        let begun = self.shot().map(|shot| self.waves.begin(shot)).transpose();
        let powers = self.of_teams(self.world.agree(begun)?);
        self.progress.round.iter_mut().zip(powers).for_each(|(wave, power)| wave.power_in = power);
        let staged = self.stage_plane().and_then(|()| self.waves.planes.drain());
        self.world.or_abort(staged)
    }

    /// Analyzes the waves that have left, and begins the next energy or the next round. Collective.
    fn finish_march(&mut self, sink: Sink<'_>) -> Result<()> {
        let own = self.point().map(|_| self.waves.analyze(&self.contents, sink)).transpose();
        let all = self.of_teams(self.world.or_abort(own.map_err(|error| Error::failed(error.message)))?);
        let (params, Progress { finished, round, slice, .. }) = (&*self.params, &mut self.progress);
        let weight = params.scan.weight(*slice / params.window.slices - 1);
        for (item, (measured, wave)) in (finished.len()..).zip(all.into_iter().zip(&mut *round)) {
            let measured = measured.ok_or_else(|| results::not_finite(params, item))?;
            wave.means.add(weight, &Measurements { power_in: wave.power_in, ..measured });
        }
        self.has_left = false;
        let begun = if *slice < params.item_steps() {
            self.begin_march()
        } else {
            finished.extend(round.iter().map(|wave| wave.means));
            self.begin_round()
        };
        begun.map_err(|error| Error::failed(error.message))
    }

    fn stage_plane(&mut self) -> Result<()> {
        let (slice, is_marching) = (self.progress.slice, self.point().is_some());
        self.volume.as_mut().map_or(Ok(()), |volume| volume.stage(slice, &mut self.waves, is_marching))
    }

    fn waves_under_way(&self) -> usize {
        if self.progress.slice == 0 { 0 } else { self.progress.round.len() }
    }

    /// The steps that are done outside the round.
    fn other_steps(&self) -> u64 {
        (self.progress.finished.len() * self.params.item_steps()
            + self.progress.parked.iter().map(|wave| wave.slice).sum::<usize>()) as u64
    }
}

impl Simulation for Run {
    fn connections(&self) -> &Connections {
        self.waves.planes.connections()
    }

    fn initialize(&mut self) -> Result<()> {
        self.restore(0, &serde_json::to_value(Progress::default()).unwrap_or_default())
    }

    fn restart_data(&self) -> Value {
        serde_json::to_value(&self.progress).unwrap_or_default()
    }

    fn restore(&mut self, _: u64, data: &Value) -> Result<()> {
        self.progress = Progress::deserialize(data).or_fail("its record of the scan is unusable")?;
        (self.store, self.has_left) = (None, false);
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
        if self.has_left {
            return Ok(());
        }
        let (count, slices) = (self.progress.round.len() as u64, self.params.window.slices);
        // The slices of a spectrum's earlier energies come before this march's.
        let (mut slice, entry) = (self.progress.slice % slices, self.progress.slice / slices * slices);
        let wanted = target
            .step
            .saturating_sub(self.other_steps())
            .div_ceil(count.max(1))
            .saturating_sub(entry as u64);
        // Empty slices take no time, so the engine cannot judge the length of a batch from the last one.
        let own_end = self.point().and_then(|_| self.waves.end_of_batch(slice));
        let last = wanted.min(self.world.min(own_end.unwrap_or(slices) as u64)) as usize;
        while slice < last && self.volume.as_ref().is_none_or(Volume::has_room) {
            let end = self.volume.as_ref().map_or(last, |volume| volume.depths.next_after(slice).min(last));
            if self.point().is_some() {
                self.waves.cross(slice..end)?;
            }
            self.slices_done += count * (end - slice) as u64;
            (slice, self.progress.slice, self.has_left) = (end, entry + end, end == slices);
            self.stage_plane()?;
            if self.has_left && self.point().is_some() {
                self.waves.leave()?;
            }
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        let waited = self.waves.planes.drain().and_then(|()| self.waves.planes.take_wait_seconds());
        self.world.agree(waited)
    }

    fn checksum(&mut self) -> Result<u64> {
        if self.waves_under_way() > 0 {
            let own = self.world.agree(self.point().map(|_| self.waves.hash()).transpose())?;
            let own = own.map(|hash| WaveState {
                slice: self.progress.slice,
                position: self.waves.position,
                hash: self.team.sum([hash])[0],
                ..self.progress.round[self.team_number]
            });
            self.progress.round = self.of_teams(own);
        }
        let (mut of_parked, samples) = (0u64, self.params.window.samples());
        self.world.agree(self.each_parked_chunk(|_, (number, plane), own, values| {
            let first = number * samples + own.start - plane.first_sample;
            of_parked = of_parked.wrapping_add(hash_of::<f64>(bytemuck::cast_slice(values), first));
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
        self.waves.planes.close()
    }

    halite_model::offers!(as_items: Items, as_array_state: ArrayState);
}

impl ArrayState for Run {
    fn state(&self) -> Contents {
        outputs::state(
            &self.params,
            self.waves_under_way() + self.progress.parked.len(),
            self.marches_reference(),
        )
    }

    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        let first = self.waves_under_way();
        self.each_parked_chunk(|n, (_, plane), samples, values| {
            file.write(plane.array, &[first + n..first + n + 1, samples], values)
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
    fn finish_items(&mut self) -> Result<()> {
        if !(self.has_left && self.holds_parts) {
            return Ok(());
        }
        let mut held = Vec::new();
        self.finish_march(&mut |part, values| {
            held.push((part, values.to_vec()));
            Ok(())
        })?;
        self.held = Some(held);
        Ok(())
    }

    fn seal_parts(&mut self) -> bool {
        self.has_sealed_march = self.has_left;
        self.volume.as_mut().is_some_and(Volume::seal) || self.has_sealed_march || self.held.is_some()
    }

    fn write_parts(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        let (params, contents, pool) = (self.params.clone(), self.contents.clone(), self.pool.clone());
        let mut file = PartWriter { file, params: &params, contents: &contents, pool: &pool };
        self.held.take().into_iter().flatten().try_for_each(|(part, values)| file.write(part, &values))?;
        let point = self.point().filter(|&item| item < params.scan.points.len());
        if let Some(volume) = &mut self.volume {
            self.world.or_abort(volume.write_sealed(&mut self.waves, &mut file, point))?;
        }
        if self.has_sealed_march {
            self.finish_march(&mut |part, values| file.write(part, values))
        } else {
            Ok(())
        }
    }

    fn unwritten_parts(&self, array: &str) -> Vec<Vec<usize>> {
        let Progress { finished, round, parked, .. } = &self.progress;
        let slices_crossed = round.iter().chain(parked).map(|wave| wave.slice).chain(std::iter::repeat(0));
        let planes = self.volume.as_ref().filter(|_| VOLUME.contains(&array)).map(|volume| volume.depths);
        let mut parts = Vec::new();
        for (point, slice) in (finished.len()..self.params.scan.points.len()).zip(slices_crossed) {
            let index = Vec::from_iter(self.params.scan.index(point));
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
        self.params
            .scan
            .index(0)
            .map(|_| results::list(&self.params, &self.progress.finished))
            .unwrap_or_default()
    }
}

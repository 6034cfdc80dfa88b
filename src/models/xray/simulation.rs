//! A run: rounds in which each team of ranks marches one scan point, all teams slice for slice.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::analysis::{Findings, hash_of};
use super::backend::Backend;
use super::march::Position;
use super::outputs::{self, PlaneWriter, Planes, WAVES};
use super::params::Params;
use super::physics::Library;
use super::volume::Volume;
use super::waves::Waves;
use super::{Xray, results};
use halite_base::{Context, Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::Device;
use halite_exchange::Connections;
use halite_grid::Sheet;
use halite_model::{ArrayState, Conclusion, Items, Model, Simulation, Site};
use halite_numerics::Lines;
use halite_numerics::fourier::Spectral;
use halite_output::summary::Results;
use halite_output::{ArrayReader, ArrayWriter, Contents};

const LOT_SAMPLES: usize = 1 << 20;

/// What a checkpoint keeps of a wave besides its samples.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct UnderWay {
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
    finished: Vec<Findings>,
    /// One for each point of the round, as of the last checksum.
    round: Vec<UnderWay>,
    /// The slices that the round has crossed.
    slice: usize,
    /// Of the next points, if the run resumed on fewer teams than it had. Their samples stay in a checkpoint.
    parked: VecDeque<UnderWay>,
}

struct Run<T: Spectral, B: Backend<T>> {
    params: Arc<Params>,
    contents: Contents,
    world: Comm,
    /// This rank's.
    team: usize,
    teams: usize,
    waves: Waves<T, B>,
    volume: Option<(Planes, Volume<B::Device, T>)>,
    progress: Progress,
    /// The checkpoint that the run resumed from, while it has parked waves, and the point of its first wave.
    store: Option<(ArrayReader, usize)>,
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
        team: number,
        teams: site.split.teams(),
        waves: world.agree(Waves::new(params, &team, site.cpu, lines, library))?,
        volume,
        progress: Progress::default(),
        store: None,
        has_sealed_round: false,
        slices_done: 0,
    }))
}

impl<T: Spectral, B: Backend<T>> Run<T, B> {
    /// This team's scan point, unless it rests for the round.
    fn point(&self) -> Option<usize> {
        (self.team < self.progress.round.len()).then(|| self.progress.finished.len() + self.team)
    }

    /// A value from each team that has a point. Collective.
    fn of_teams<V: Serialize + serde::de::DeserializeOwned>(&self, own: Option<V>) -> Vec<V> {
        self.world.all_gather(own.filter(|_| self.waves.team.is_root())).into_iter().flatten().collect()
    }

    /// Gives the teams the parked waves that are as far as the first. Collective.
    fn unpark(&mut self, slice: usize) -> Result<()> {
        let count =
            self.progress.parked.iter().take(self.teams).take_while(|wave| wave.slice == slice).count();
        (self.progress.round, self.progress.slice) = (self.progress.parked.drain(..count).collect(), slice);
        let loaded = self.point().zip(self.store.as_ref()).map_or(Ok(()), |(point, (file, first))| {
            self.waves.position = self.progress.round[self.team].position;
            self.waves.set_scene(point).map_err(Error::into_refusal)?;
            self.waves.load(point - first, file)
        });
        self.store.take_if(|_| self.progress.parked.is_empty());
        self.world.agree(loaded)
    }

    /// Visits the samples of this rank's share of the parked waves: each wave's number, which array, and the range.
    fn each_parked_lot(
        &self,
        mut visit: impl FnMut(usize, usize, Range<usize>, Vec<f64>) -> Result<()>,
    ) -> Result<()> {
        let Some((file, first)) = &self.store else { return Ok(()) };
        let (samples, place) = (
            self.params.window.shape.iter().product(),
            self.progress.finished.len() + self.progress.round.len() - first,
        );
        let arrays = (0..self.progress.parked.len())
            .flat_map(|n| (0..self.params.marching_waves()).map(move |which| (n, which)));
        let lots = arrays.flat_map(|array| {
            (0..samples)
                .step_by(LOT_SAMPLES)
                .map(move |start| (array, start..usize::min(samples, start + LOT_SAMPLES)))
        });
        lots.skip(self.world.rank()).step_by(self.world.size()).try_for_each(|((n, which), lot)| {
            visit(n, which, lot.clone(), file.read(WAVES[which], &[place + n..place + n + 1, lot])?)
        })
    }

    /// Collective.
    fn begin_round(&mut self) -> Result<()> {
        if let Some(wave) = self.progress.parked.front() {
            return self.unpark(wave.slice);
        }
        let count = self.teams.min(self.params.shots.len() - self.progress.finished.len());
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
        self.world.min(own.unwrap_or(self.params.window.slices) as u64) as usize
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

impl<T: Spectral, B: Backend<T>> Simulation for Run<T, B> {
    fn connections(&self) -> &Connections {
        self.waves.lines.connections()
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
        self.volume.iter_mut().for_each(|(_, volume)| volume.clear());
        if self.progress.slice == 0 { self.begin_round().map_err(Error::into_refusal) } else { Ok(()) }
    }

    fn moment(&self) -> Moment {
        Moment {
            step: self.other_steps() + (self.progress.round.len() * self.progress.slice) as u64,
            time: 0.0,
        }
    }

    fn updates(&self, _: u64) -> u128 {
        u128::from(self.slices_done) * self.params.window.shape.iter().product::<usize>() as u128
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        let (count, slices) = (self.progress.round.len() as u64, self.params.window.slices);
        let last = target
            .step
            .saturating_sub(self.other_steps())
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

    fn checksum(&mut self) -> Result<u64> {
        if self.waves_under_way() > 0 {
            let own = self.world.agree(self.point().map(|_| self.waves.hash()).transpose())?;
            let own = own.map(|hash| UnderWay {
                slice: self.progress.slice,
                position: self.waves.position,
                hash: self.waves.team.sum([hash])[0],
                ..self.progress.round[self.team]
            });
            self.progress.round = self.of_teams(own);
        }
        let (mut of_parked, samples) = (0u64, self.params.window.shape.iter().product::<usize>());
        self.world.agree(self.each_parked_lot(|_, which, lot, values| {
            of_parked = of_parked
                .wrapping_add(hash_of::<f64>(bytemuck::cast_slice(&values), which * samples + lot.start));
            Ok(())
        }))?;
        let hashes = self
            .progress
            .finished
            .iter()
            .map(|point| point.hash)
            .chain(self.progress.round.iter().map(|wave| wave.hash));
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
        self.waves.lines.close()
    }

    fn as_items(&mut self) -> Option<&mut dyn Items> {
        Some(self)
    }

    fn as_array_state(&mut self) -> Option<&mut dyn ArrayState> {
        Some(self)
    }
}

impl<T: Spectral, B: Backend<T>> ArrayState for Run<T, B> {
    fn state(&self) -> Contents {
        outputs::state(&self.params, self.waves_under_way() + self.progress.parked.len())
    }

    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        let first = self.waves_under_way();
        self.each_parked_lot(|n, which, lot, values| {
            file.write(WAVES[which], &[first + n..first + n + 1, lot], &values)
        })?;
        if self.team < first { self.waves.save(self.team, file) } else { Ok(()) }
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

impl<T: Spectral, B: Backend<T>> Items for Run<T, B> {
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
            self.waves.analyze(&self.contents, self.progress.round[self.team].power_in, &mut file)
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

    fn interim_results(&self) -> Results {
        self.params.scan.map(|_| results::list(&self.params, &self.progress.finished)).unwrap_or_default()
    }
}

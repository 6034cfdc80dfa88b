//! Gets a simulation's fields into frames and checkpoints.

use std::collections::BTreeMap;
use std::time::Instant;

use super::sources::Sources;
use super::stepper::Stepper;
use halite_base::Result;
use halite_case::tables::Moment;
use halite_device::{Downloader, Snapshot};
use halite_grid::Region;
use halite_model::Access;
use halite_output::checkpoint::State;
use halite_output::{ArrayWriter, Contents, Quantity, Slabs, Values};

pub struct Recorder {
    sources: Sources,
    downloader: Downloader,
    /// By field. Made for the first frame that steps can overlap, and empty if any GPU lacks the room.
    snapshots: Option<BTreeMap<&'static str, Snapshot>>,
    /// How long the host took over the last slab.
    slab_seconds: f64,
}

impl Recorder {
    pub fn new(sources: Sources) -> Self {
        Self { sources, downloader: Downloader::default(), snapshots: None, slab_seconds: 0.0 }
    }

    /// Runs `write` on the fields of `contents` as they are now. Meanwhile a GPU may go on stepping
    /// up to `limit`. Collective.
    pub fn record<T>(
        &mut self,
        stepper: &mut Stepper<'_>,
        contents: &Contents,
        limit: Moment,
        write: impl FnOnce(&[f64], &mut dyn State) -> Result<T>,
    ) -> Result<T> {
        let scalars = stepper.simulation.as_fields().map(|fields| fields.prepare_frame()).transpose()?;
        let scalars = scalars.unwrap_or_default().row(&contents.frame_scalars);
        let overlaps =
            !stepper.now.reaches(limit) && stepper.knows_pace() && self.take_snapshots(stepper, contents)?;
        let mut source =
            Source { recorder: self, stepper, limit: overlaps.then_some(limit), handed_over: None };
        let outcome = write(&scalars, &mut source);
        source.note_slab_time();
        outcome
    }

    fn take_snapshots(&mut self, stepper: &mut Stepper<'_>, contents: &Contents) -> Result<bool> {
        let (world, simulation, sources) = (&stepper.machine.world, &mut *stepper.simulation, &self.sources);
        let stored =
            || contents.fields.iter().filter(|field| matches!(sources.access(field), Access::Stored(_)));
        let snapshots = self.snapshots.get_or_insert_with(|| {
            let rooms = stored().map(|field| {
                Some((field.name, Snapshot::room_for(&sources.stored(simulation, field, 0).ok()?)?))
            });
            let rooms: Option<BTreeMap<_, _>> = rooms.collect();
            let [any_lacks_room] = world.max([rooms.is_none().into()]);
            if any_lacks_room == 1 && stepper.machine.cuda.is_some() {
                log::info!("the GPUs cannot hold a copy of a frame, so they wait while frames are written");
            }
            rooms.filter(|_| any_lacks_room == 0).unwrap_or_default()
        });
        world.or_abort(stored().try_for_each(|field| {
            snapshots
                .get_mut(field.name)
                .map_or(Ok(()), |snapshot| snapshot.take(&sources.stored(simulation, field, 0)?))
        }))?;
        Ok(!snapshots.is_empty())
    }
}

struct Source<'a, 'b> {
    recorder: &'a mut Recorder,
    stepper: &'a mut Stepper<'b>,
    /// If fields come from snapshots: how far the GPU may run.
    limit: Option<Moment>,
    handed_over: Option<Instant>,
}

impl Source<'_, '_> {
    fn note_slab_time(&mut self) {
        if let Some(time) = self.handed_over {
            self.recorder.slab_seconds = time.elapsed().as_secs_f64();
        }
    }
}

impl State for Source<'_, '_> {
    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        self.stepper.simulation.as_array_state().map_or(Ok(()), |state| state.save_arrays(file))
    }
}

impl Slabs for Source<'_, '_> {
    fn fetch(&mut self, field: &Quantity, layer: usize, region: &Region) -> Result<Values<'_>> {
        self.note_slab_time();
        let Recorder { sources, downloader, snapshots, slab_seconds } = &mut *self.recorder;
        let world = &self.stepper.machine.world;
        if let Some(limit) = self.limit {
            self.stepper.queue(*slab_seconds, limit)?;
        }
        self.handed_over = Some(Instant::now());
        let snapshot = self.limit.and(snapshots.as_mut().and_then(|all| all.get_mut(field.name)));
        let stored = match (sources.access(field), snapshot) {
            (Access::Computed(compute), _) => return Ok(compute(&mut *self.stepper.simulation, region)),
            (_, Some(snapshot)) => snapshot.field(),
            (Access::Stored(lend), None) => world.or_abort(lend(&mut *self.stepper.simulation, layer))?,
        };
        Ok(Values::of_bytes(stored.precision, world.or_abort(downloader.fetch(stored, region))?))
    }
}

//! Where a file gets the values of fields: from the simulation as it stands, or from a copy while it steps on.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Machine;
use super::fit::Spare;
use super::sources::Sources;
use halite_base::Result;
use halite_device::{Downloader, Snapshot, StoredField};
use halite_grid::{Block, Precision, Region};
use halite_model::{Access, Background, Painter, Simulation};
use halite_output::checkpoint::State;
use halite_output::{ArrayWriter, Quantity, SLAB_BYTES, Slabs, Values};

/// The host holds copies of several fields only up to this size, since a run on it must leave room for other programs.
const MOST_HOST_BYTES: u64 = 64 << 20;

/// Brings slabs to the host, in the precision of their file.
pub struct Fetcher {
    background: Background,
    downloader: Downloader,
    rounded: Vec<f32>,
}

impl Fetcher {
    pub fn new(background: &Background) -> Self {
        Self { background: background.clone(), downloader: Downloader::default(), rounded: Vec::new() }
    }

    fn fetch<'a>(
        &'a mut self,
        field: StoredField<'a>,
        region: &Region,
        wanted: Precision,
    ) -> Result<Values<'a>> {
        let (Background { comm, pool }, precision) = (&self.background, field.precision);
        Ok(match Values::of_bytes(precision, comm.or_abort(self.downloader.fetch(field, region))?) {
            Values::F64(Cow::Borrowed(values)) if wanted == Precision::F32 => {
                Values::F32(pool.rounded(values, &mut self.rounded).into())
            }
            values => values,
        })
    }
}

/// The precision to fetch a field in, for a file of `precision`. Whole numbers may not survive rounding.
fn wanted(field: &Quantity, precision: Precision) -> Precision {
    if field.is_whole { Precision::F64 } else { precision }
}

/// The simulation's own fields. It cannot step while they are read.
pub struct Live<'a> {
    pub simulation: &'a mut dyn Simulation,
    pub sources: &'a Sources,
    pub fetcher: &'a mut Fetcher,
    pub precision: Precision,
}

impl Slabs for Live<'_> {
    fn fetch(&mut self, field: &Quantity, layer: usize, region: &Region) -> Result<Values<'_>> {
        match self.sources.access(field) {
            Access::Computed(take) => Ok(take(self.simulation)(region)),
            Access::Stored(lend) => {
                let stored = self.fetcher.background.comm.or_abort(lend(self.simulation, layer))?;
                self.fetcher.fetch(stored, region, wanted(field, self.precision))
            }
        }
    }
}

impl State for Live<'_> {
    fn save_arrays(&mut self, file: &mut ArrayWriter<'_>) -> Result<()> {
        self.simulation.as_array_state().map_or(Ok(()), |state| state.save_arrays(file))
    }
}

/// The fields of one frame, apart from the simulation.
pub struct Frame {
    snapshots: BTreeMap<&'static str, Snapshot>,
    painters: BTreeMap<&'static str, Painter>,
    fetcher: Fetcher,
    precision: Precision,
}

impl Frame {
    /// Room for `fields` where the simulation holds them, unless any rank cannot spare it. Collective.
    pub fn room_for(
        machine: &Machine,
        spare: Spare,
        fields: &[Quantity],
        live: &mut Live<'_>,
    ) -> Result<Option<Self>> {
        let mut shapes = Vec::new();
        for field in fields {
            if let Access::Stored(lend) = live.sources.access(field) {
                let StoredField { block, precision, .. } =
                    machine.world.or_abort(lend(live.simulation, 0))?;
                shapes.push((field.name, block, precision));
            }
        }
        let make = |(name, block, precision)| {
            Some((name, Snapshot::room_for(machine.cuda.as_ref(), block, precision)?))
        };
        let fits = machine.world.min(can_spare(machine, spare, &shapes).into()) == 1;
        let snapshots = fits.then(|| shapes.into_iter().map(make).collect::<Option<_>>()).flatten();
        let all_have_room = machine.world.min(snapshots.is_some().into()) == 1;
        Ok(snapshots.filter(|_| all_have_room).map(|snapshots| Self {
            snapshots,
            painters: BTreeMap::new(),
            fetcher: Fetcher::new(&live.fetcher.background),
            precision: live.precision,
        }))
    }

    /// Takes `fields` as they are now. An error is this rank's alone.
    pub fn take(&mut self, machine: &Machine, fields: &[Quantity], live: &mut Live<'_>) -> Result<()> {
        for field in fields {
            match live.sources.access(field) {
                Access::Computed(take) => drop(self.painters.insert(field.name, take(live.simulation))),
                Access::Stored(lend) => {
                    let snapshot = self.snapshots.get_mut(field.name).expect("there is room for each");
                    snapshot.take(&machine.cpu, &lend(live.simulation, 0)?)?;
                }
            }
        }
        Ok(())
    }
}

/// Whether this rank can spare the copies of some fields, and their slabs. A margin is left, as a case's needs are an estimate.
fn can_spare(machine: &Machine, spare: Spare, shapes: &[(&str, Block, Precision)]) -> bool {
    let copies: usize = shapes.iter().map(|(_, block, precision)| block.stored() * precision.bytes()).sum();
    let cells = shapes.iter().map(|(_, block, _)| block.local().cells()).max().unwrap_or(0);
    // A slab is held as it was fetched, and again rounded or exchanged, while a checkpoint holds slabs of its own.
    let slabs = 2 * SLAB_BYTES.min(cells * size_of::<f64>());
    let [copies, slabs] = [copies, slabs].map(|bytes| bytes as u64);
    match machine.cuda {
        Some(_) => copies <= spare.gpu / 5 * 4 && slabs <= spare.host / 2,
        None => copies + slabs <= spare.host / 2 && (shapes.len() <= 1 || copies <= MOST_HOST_BYTES),
    }
}

impl Slabs for Frame {
    fn fetch(&mut self, field: &Quantity, _layer: usize, region: &Region) -> Result<Values<'_>> {
        match self.snapshots.get_mut(field.name) {
            Some(snapshot) => self.fetcher.fetch(snapshot.field(), region, wanted(field, self.precision)),
            None => Ok(self.painters[field.name](region)),
        }
    }
}

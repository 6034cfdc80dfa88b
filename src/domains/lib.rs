//! The domains of a field: their shape, their connected particles, and the tracks of those.
//!
//! A field is reduced to one bit for each cell, and all else is done on the hosts, in integers. The
//! results are therefore the same for any split and backend. `docs/tracking.md` defines them.

mod assignment;
mod csv;
pub mod figures;
mod ghosts;
mod labels;
mod mask;
mod masker;
mod minkowski;
mod nearest;
mod order;
pub mod outputs;
mod particles;
mod settings;
mod space;
mod tracker;
mod tree;
mod voronoi;

use std::sync::Arc;

pub use self::csv::CSV_NAMES;
use self::ghosts::Ghosts;
use self::labels::Labels;
pub use self::mask::Mask;
pub use self::masker::Masker;
use self::outputs::{COUNTS, FUNCTIONALS, LABEL, MIXED_SIZE, ORDER};
use self::particles::{Census, Particle};
pub use self::settings::{DEFAULT_SEARCH_RANGE, Defaults, Instant, KEYS, PHASES, Phase, Settings, Slice};
use self::space::Space;
use self::tracker::{Entry, Tracker};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Region, Split};
use halite_output::summary::Results;
use halite_output::{Contents, Due, Numbers, Quantity, Slabs, Values};

/// One rank's part of the analysis, and what it found in the last field.
pub struct Domains {
    comm: Comm,
    pool: Arc<Pool>,
    split: Split,
    settings: Settings,
    has_functionals: bool,
    has_labels: bool,
    /// Whether particles are followed.
    has_tracks: bool,
    has_order: bool,
    labels: Option<Labels>,
    /// These are rank 0's. The first says that most particles of the last entry found no track.
    is_lost: bool,
    tracker: Tracker,
    entry: Entry,
}

impl Domains {
    /// It computes only what `contents` store.
    pub fn new(comm: &Comm, pool: &Arc<Pool>, split: Split, settings: Settings, contents: &Contents) -> Self {
        Self {
            comm: comm.clone(),
            pool: pool.clone(),
            split,
            settings,
            has_functionals: contents.has_any(&FUNCTIONALS),
            has_labels: contents.has_any([&LABEL]),
            has_tracks: outputs::has_tracks(contents),
            has_order: outputs::has_order(contents),
            labels: None,
            is_lost: false,
            tracker: Tracker::default(),
            entry: Entry::default(),
        }
    }

    /// The host memory for a block, of which `masks` are held at once. Runs take the most, and a random field has one in four cells.
    pub fn host_bytes(contents: &Contents, settings: &Settings, block: &Region, masks: usize) -> u64 {
        let labeled = settings.slice.map_or(block.cells(), |slice| block.cells() / block.size()[slice.axis]);
        let masked = usize::from(outputs::has_any(contents)) * masks * Mask::bytes(block);
        (masked + usize::from(outputs::has_particles(contents)) * 4 * labeled) as u64
    }

    /// A warning, if the table of particles may outgrow a node. In a melt of spheres it takes about a byte for each cell.
    pub fn memory_warning(contents: &Contents, settings: &Settings) -> Option<String> {
        let cells =
            contents.grid.cells() / settings.slice.map_or(1, |slice| contents.grid.shape[slice.axis] as u64);
        (outputs::has_particles(contents) && cells > 1 << 33).then(|| {
            format!("rank 0 holds all particles, for which a melt of spheres needs about {} more; track a slice if its node has less", halite_base::text::bytes(cells))
        })
    }

    pub fn has_work(&self, due: Due) -> bool {
        (due.series && (self.has_functionals || self.has_tracks)) || (due.frame && self.has_labels)
    }

    /// `mask` holds this rank's own cells. Gives the series that are due, and on rank 0 the tables' new rows. Collective.
    pub fn examine(&mut self, mut mask: Mask, now: Instant, due: Due) -> Numbers {
        let mut numbers = Numbers::default();
        self.labels = None;
        let space = Space::new(self.split.grid, self.settings.periodic, now.offset);
        let mut ghosts = None;
        if due.series && self.has_functionals {
            ghosts = Some(Ghosts::fill(&self.comm, &self.split, &space, &mut mask));
            let values = minkowski::functionals(&self.comm, &self.pool, &space, &mask);
            numbers.add_scalars(FUNCTIONALS.into_iter().zip(values));
        }
        let (tracks, keeps_labels) = (due.series && self.has_tracks, due.frame && self.has_labels);
        if !(tracks || keeps_labels) {
            return numbers;
        }
        let space = self.settings.slice.map_or(space, |slice| space.sliced(slice));
        if self.settings.slice.is_some() {
            (mask, ghosts) = (mask.within(&space.cells), None);
        }
        let ghosts = ghosts.unwrap_or_else(|| Ghosts::fill(&self.comm, &self.split, &space, &mut mask));
        let (labels, census) =
            Labels::find(&self.comm, &self.pool, &space, &mask, &ghosts, self.settings.mixed_size);
        self.labels = keeps_labels.then_some(labels);
        if tracks {
            self.follow(census, &space, now, &mut numbers);
        }
        numbers
    }

    fn follow(
        &mut self,
        Census { particles, mixed_size }: Census,
        space: &Space,
        now: Instant,
        numbers: &mut Numbers,
    ) {
        let mut totals = [0; 5];
        for particle @ &Particle { size, is_mixed, .. } in &particles {
            let percolates = u64::from(particle.percolates());
            let own = [1 - percolates, percolates, is_mixed.into(), percolates * size, size];
            totals = std::array::from_fn(|n| totals[n] + own[n]);
        }
        let [free, percolating, mixed, percolating_cells, all_cells] =
            self.comm.max(totals).map(|total| total as f64);
        let values = [free, percolating, percolating_cells / all_cells.max(1.0), mixed];
        numbers.add_scalars(COUNTS.into_iter().zip(values));
        numbers.add_scalars([MIXED_SIZE].into_iter().zip(self.of_root([mixed_size])));
        if self.comm.is_root() {
            let (tracker, settings, pool) = (&mut self.tracker, &self.settings, &*self.pool);
            let [before, ..] = tracker.totals();
            self.entry = pool.install(|| tracker.link(pool, &particles, space, settings, now));
            self.is_lost = before > 0 && 2 * (tracker.totals()[0] - before) > (free as u64).max(2);
            if self.has_order {
                pool.install(|| order::measure(pool, space, &mut self.entry.detections));
            }
            outputs::add_columns(pool, numbers, &self.entry, self.split.grid.dimensions);
        }
        if self.has_order {
            numbers.add_scalars(ORDER.into_iter().zip(self.of_root(order::series(&self.entry.detections))));
        }
    }

    /// Rank 0's values, bit for bit. Collective.
    fn of_root<const N: usize>(&self, values: [f64; N]) -> [f64; N] {
        let bits = values.map(|value| if self.comm.is_root() { value.to_bits() } else { 0 });
        self.comm.max(bits).map(f64::from_bits)
    }

    /// The new lines of the files `CSV_NAMES`, on rank 0.
    pub fn csv_lines(&self, frame: usize, has_heading: bool) -> [String; 2] {
        let dimensions = self.split.grid.dimensions;
        let mut lines = csv::lines(&self.pool, &self.entry, frame, dimensions, self.has_order);
        for (lines, heading) in
            lines.iter_mut().zip(csv::headings(dimensions, self.has_order)).filter(|_| has_heading)
        {
            lines.insert_str(0, &heading);
        }
        lines
    }

    pub fn labels(&self, region: &Region) -> Values<'static> {
        Values::Whole(self.labels.as_ref().expect("a frame follows its analysis").paint(&self.pool, region))
    }

    /// Over the whole run. Collective.
    pub fn results(&self) -> Results {
        let totals = ["track_count", "merge_count", "split_count"]
            .into_iter()
            .zip(self.comm.max(self.tracker.totals()));
        totals.filter(|_| self.has_tracks).map(|(name, total)| (name.into(), total.into())).collect()
    }

    /// A warning, if the tracks say little. Collective.
    pub fn warning(&self, remedy: &str) -> Option<String> {
        let [is_lost] = self.comm.max([self.is_lost.into()]);
        (is_lost == 1)
            .then(|| format!("most particles of the last entry were linked to none before them; {remedy}"))
    }

    /// All that later tracks depend on, on rank 0.
    pub fn tracker_state(&self) -> Option<Vec<u8>> {
        self.tracker.to_bytes()
    }

    /// Without a state, tracks start anew. `strain_at` gives the strain at a time.
    pub fn restore(&mut self, state: Option<&[u8]>, strain_at: &dyn Fn(f64) -> f64) -> Result<()> {
        self.tracker =
            state.map(|bytes| Tracker::from_bytes(bytes, strain_at)).transpose()?.unwrap_or_default();
        Ok(())
    }
}

impl Slabs for Domains {
    fn fetch(&mut self, _label: &Quantity, _layer: usize, region: &Region) -> Result<Values<'_>> {
        Ok(self.labels(region))
    }
}

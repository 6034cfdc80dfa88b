//! Putting a case's fields on a region of the lattice, on whichever device holds it and with the same bits on both.

mod cuda;
mod host;

use std::cell::RefCell;

use halite_base::text::joined;
use halite_base::{Error, Result};
use halite_case::{Field, FieldKind};
use halite_device::cpu::Pool;
use halite_device::{Memory, Real, StoredField};
use halite_grid::{Grid, Precision, Region, View, X, Y, Z};
use halite_readers::{Array, Wanted, may_mark_void};

use self::cuda::{GpuSampler, GpuTarget, Staging};
use self::host::{Computed, Inspector, Target, Values};

/// The most cells of a field that the host holds at once.
const SLAB_CELLS: usize = 1 << 21;
/// The most cells of one launch, whose grid has a limit.
const LAUNCH_CELLS: usize = 1 << 32;
/// On a smaller lattice the host's threads are done before a kernel has compiled, which takes 0.1 s or more.
const GPU_CELLS: u64 = 1 << 24;

enum Source<'a> {
    Computed(Computed<'a>),
    File(Array),
}

/// A field's values at cell centers. A formula is taken at t = 0.
pub struct Sampler<'a> {
    key: &'a str,
    grid: Grid,
    precision: Precision,
    source: Source<'a>,
    /// What a file's reader gave for the latest slab. Fresh pages would cost about as much as the reading.
    read: RefCell<Vec<f64>>,
    gpu: RefCell<Option<GpuSampler>>,
    staging: RefCell<Staging>,
}

impl<'a> Sampler<'a> {
    /// For a field that is needed only on a layer across the axis `layer`, a file may hold that layer alone.
    pub fn open(field: &'a Field, grid: Grid, precision: Precision, layer: Option<usize>) -> Result<Self> {
        let source = match &field.kind {
            FieldKind::Uniform(value) => Source::Computed(Computed::Uniform(*value)),
            FieldKind::Formula(formula) => Source::Computed(Computed::Formula(formula)),
            FieldKind::File(name) => Source::File(
                Array::open(name, Wanted { grid, layer }).map_err(|error| error.prefixed(&field.key))?,
            ),
        };
        Ok(Self::new(&field.key, grid, precision, source))
    }

    /// Starting values that are uniform within ±`amplitude`, and depend only on the seed and the cell.
    pub fn random(key: &'a str, grid: Grid, precision: Precision, amplitude: f64, seed: u64) -> Self {
        Self::new(key, grid, precision, Source::Computed(Computed::Random { amplitude, seed }))
    }

    fn new(key: &'a str, grid: Grid, precision: Precision, source: Source<'a>) -> Self {
        let (read, gpu, staging) = Default::default();
        Self { key, grid, precision, source, read, gpu, staging }
    }

    /// Takes a file for terrain, whose usual marks for no data count even if it does not declare them.
    pub fn find_voids(&mut self) {
        if let Source::File(array) = &mut self.source {
            array.find_voids();
        }
    }

    /// A number that halite stored beside the frame that this field is read from.
    pub fn companion(&self, name: &str) -> Option<f64> {
        self.array()?.companion(name)
    }

    fn array(&self) -> Option<&Array> {
        if let Source::File(array) = &self.source { Some(array) } else { None }
    }

    /// The values of a region of global cells, in C order, which must be finite.
    pub fn sample(&self, pool: &Pool, region: &Region) -> Result<Vec<f64>> {
        let precision = self.precision;
        self.sample_where(pool, region, |_, value| precision.holds(value), "")
    }

    /// The same, but `accepts(index, value)` decides; `also` says what it asks besides a finite value.
    pub fn sample_where(
        &self,
        pool: &Pool,
        region: &Region,
        accepts: impl Fn(usize, f64) -> bool + Sync,
        also: &str,
    ) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        self.sample_into(pool, region, &accepts, also, &mut values).map(|()| values)
    }

    /// The same into room that is used again, as fresh pages cost about as much as a formula.
    pub fn sample_into(
        &self,
        pool: &Pool,
        region: &Region,
        accepts: &(impl Fn(usize, f64) -> bool + Sync),
        also: &str,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        pool.resize(values, region.cells(), 0.0);
        let (bytes, view) = (bytemuck::cast_slice_mut(values), View::dense(0, region.size()));
        let inspect =
            |first: usize, run: &[f64]| (first..).zip(run).position(|(n, &value)| !accepts(n, value));
        match self.store_on_host(pool, region, Target { bytes, view, precision: Precision::F64 }, &inspect)? {
            Some((n, value)) => Err(self.unusable(value, region.cell_at(n), also)),
            None => Ok(()),
        }
    }

    /// Puts a region's values into f64 memory of either backend, in C order. The caller checks them.
    pub fn fill(&self, pool: &Pool, region: &Region, mut memory: Memory<'_>) -> Result<()> {
        self.store(pool, region, &mut memory, View::dense(0, region.size()), Precision::F64).map(drop)
    }

    /// Looks for unusable values in `region`: all of a file's, but few enough of a formula's to be instant.
    pub fn check(&self, pool: &Pool, region: &Region) -> Result<()> {
        let slabs: Vec<Region> = match self.source {
            Source::File(..) => self.slabs(*region, SLAB_CELLS).collect(),
            Source::Computed(_) => {
                let size = region.slab_size(1 << 16, [X, Y, Z]).map(|cells| cells as isize);
                let corner = |start: [isize; 3]| {
                    Region::new(std::array::from_fn(|axis| start[axis]..start[axis] + size[axis]))
                };
                vec![corner(region.start), corner(std::array::from_fn(|axis| region.end[axis] - size[axis]))]
            }
        };
        let (precision, mut values) = (self.precision, Vec::new());
        slabs.iter().try_for_each(|slab| {
            self.sample_into(pool, slab, &|_, value| precision.holds(value), "", &mut values)
        })
    }

    /// Sets the box that `view` sees, and returns its first cell whose value is not finite in `precision`.
    fn store(
        &self,
        pool: &Pool,
        region: &Region,
        memory: &mut Memory<'_>,
        view: View,
        precision: Precision,
    ) -> Result<Option<[isize; 3]>> {
        let inspect = |_: usize, run: &[f64]| run.iter().position(|&value| !precision.holds(value));
        let has_kernel = matches!(memory, Memory::Gpu(_)) && self.grid.cells() >= least_gpu_cells();
        let slab_cells = if has_kernel && self.array().is_none() { LAUNCH_CELLS } else { SLAB_CELLS };
        let mut first_fault = None;
        for slab in self.slabs(*region, slab_cells) {
            let view = view.advanced(slab.relative_to(region.start).start);
            let fault = match memory {
                Memory::Host(bytes) => self
                    .store_on_host(pool, &slab, Target { bytes, view, precision }, &inspect)?
                    .map(|fault| fault.0),
                Memory::Gpu(memory) => self.store_on_gpu(
                    pool,
                    &slab,
                    &GpuTarget { memory, view, precision },
                    has_kernel,
                    &inspect,
                )?,
            };
            first_fault = first_fault.or(fault.map(|n| slab.cell_at(n)));
        }
        Ok(first_fault)
    }

    fn store_on_gpu(
        &self,
        pool: &Pool,
        slab: &Region,
        to: &GpuTarget<'_>,
        has_kernel: bool,
        inspect: Inspector<'_>,
    ) -> Result<Option<usize>> {
        let (cuda, staging) = (to.memory.cuda, &mut *self.staging.borrow_mut());
        let computed = if let Source::Computed(computed) = self.source { Some(computed) } else { None };
        let part = self.array().filter(|array| !array.finds_voids()).and_then(|array| array.plain_part(slab));
        let mut gpu = self.gpu.borrow_mut();
        if gpu.is_none() && has_kernel && (computed.is_some() || part.is_some()) {
            *gpu = Some(GpuSampler::load(cuda, self.grid, computed)?);
        }
        match (gpu.as_mut(), computed, part) {
            (Some(gpu), Some(computed), _) => gpu.compute(computed, slab, to),
            (Some(gpu), _, Some(part)) => {
                gpu.widen((pool, staging), &part, slab, to).map_err(|error| self.in_file(error))
            }
            _ => {
                let bytes = staging.room(cuda, slab.cells() * to.precision.bytes())?;
                let target = Target { bytes, view: View::dense(0, slab.size()), precision: to.precision };
                let fault = self.store_on_host(pool, slab, target, inspect)?;
                to.upload(bytes, slab.size()).map(|()| fault.map(|fault| fault.0))
            }
        }
    }

    fn store_on_host(
        &self,
        pool: &Pool,
        region: &Region,
        to: Target<'_>,
        inspect: Inspector<'_>,
    ) -> Result<Option<(usize, f64)>> {
        let array = match &self.source {
            Source::Computed(computed) => {
                return Values::Computed(*computed, self.grid).store(pool, region, to, inspect);
            }
            Source::File(array) => array,
        };
        if let Some(part) = array.plain_part(region) {
            // A mark for no data is judged by its neighbors, so terrain that may have one is read again below.
            let finds_voids = array.finds_voids();
            let inspect = |first, run: &[f64]| {
                let marks = if finds_voids { run } else { &[] };
                marks.iter().position(|&value| may_mark_void(value)).or_else(|| inspect(first, run))
            };
            let found = Values::Plain(part).store(pool, region, Target { bytes: to.bytes, ..to }, &inspect);
            let found = found.map_err(|error| self.in_file(error))?;
            if found.is_none() || !finds_voids {
                return Ok(found);
            }
        }
        let mut read = self.read.borrow_mut();
        pool.resize(&mut read, region.cells(), 0.0);
        array.read(region, &mut read).map_err(|error| error.prefixed(self.key))?;
        Values::Read(&read).store(pool, region, to, inspect)
    }

    fn in_file(&self, error: Error) -> Error {
        self.array()
            .into_iter()
            .fold(error, |error, array| error.prefixed(array.path().display()))
            .prefixed(self.key)
    }

    /// Slabs that are contiguous in the file.
    fn slabs(&self, region: Region, cells: usize) -> impl Iterator<Item = Region> + use<> {
        let transposed = self.array().is_some_and(Array::is_transposed);
        region.pieces(region.slab_size(cells, if transposed { [Z, Y, X] } else { [X, Y, Z] }))
    }

    fn unusable(&self, value: f64, cell: [isize; 3], also: &str) -> Error {
        let center: [f64; 3] = std::array::from_fn(|axis| self.grid.center(axis, cell[axis]));
        Error::refused(format!(
            "{} is {value:?} at ({}); give every cell a value that is finite in {}{also}",
            self.key,
            joined(self.grid.used(&center), ", "),
            self.precision.name()
        ))
    }
}

fn least_gpu_cells() -> u64 {
    std::env::var("HALITE_GPU_SAMPLING_CELLS").ok().and_then(|cells| cells.parse().ok()).unwrap_or(GPU_CELLS)
}

/// Sets a block's own cells in a stored field. They must be finite.
pub fn fill_block<T: Real>(pool: &Pool, sampler: &Sampler<'_>, field: &mut StoredField<'_>) -> Result<()> {
    let (region, view) = (field.block.local().moved(field.block.origin()), field.block.view_from([0; 3]));
    let Some(cell) = sampler.store(pool, &region, &mut field.memory, view, T::PRECISION)? else {
        return Ok(());
    };
    let alone = Region { start: cell, end: cell.map(|index| index + 1) };
    let value = sampler.sample_where(pool, &alone, |_, _| true, "")?[0];
    Err(sampler.unusable(value, cell, ""))
}

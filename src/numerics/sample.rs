//! Putting a case's fields on a block, a slab at a time.

use halite_base::text::joined;
use halite_base::{Error, Result};
use halite_case::{Field, FieldKind, Formula};
use halite_device::cpu::Pool;
use halite_device::{Real, StoredField};
use halite_grid::{Grid, Precision, Region, X, Y, Z};
use halite_readers::{Array, Wanted};

/// The most cells of a field that the host holds at once.
const SLAB_CELLS: usize = 1 << 21;
/// The cells that a thread takes at once.
const RUN_CELLS: usize = 4096;

/// Gives the values of the cells from a global cell onward along x.
type RowFunction<'a> = Box<dyn Fn([isize; 3], &mut [f64]) + Sync + 'a>;

enum Source<'a> {
    Rows(RowFunction<'a>),
    File(Array),
}

/// A field's values at cell centers, checked to be finite.
pub struct Sampler<'a> {
    key: &'a str,
    grid: Grid,
    precision: Precision,
    source: Source<'a>,
}

impl<'a> Sampler<'a> {
    /// For a field that is needed only on a layer across the axis `layer`, a file may hold that layer alone.
    pub fn open(field: &'a Field, grid: Grid, precision: Precision, layer: Option<usize>) -> Result<Self> {
        let source = match &field.kind {
            FieldKind::Uniform(value) => Source::Rows(Box::new(|_, values| values.fill(*value))),
            FieldKind::Formula(formula) => Source::Rows(formula_rows(formula, grid)),
            FieldKind::File(name) => Source::File(
                Array::open(name, Wanted { grid, layer }).map_err(|error| error.prefixed(&field.key))?,
            ),
        };
        Ok(Self { key: &field.key, grid, precision, source })
    }

    /// A field that `rows` computes: it is given a global cell, and fills in the cells from there along x.
    pub fn computed(
        key: &'a str,
        grid: Grid,
        precision: Precision,
        rows: impl Fn([isize; 3], &mut [f64]) + Sync + 'a,
    ) -> Self {
        Self { key, grid, precision, source: Source::Rows(Box::new(rows)) }
    }

    /// Takes a file for terrain, whose usual marks for no data count even if it does not declare them.
    pub fn find_voids(&mut self) {
        if let Source::File(array) = &mut self.source {
            array.find_voids();
        }
    }

    /// A number that halite stored beside the frame that this field is read from.
    pub fn companion(&self, name: &str) -> Option<f64> {
        match &self.source {
            Source::File(array) => array.companion(name),
            Source::Rows(_) => None,
        }
    }

    /// The values of a region of global cells, in C order.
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
        if let Source::File(array) = &self.source {
            array.read(region, values).map_err(|error| error.prefixed(self.key))?;
        }
        let rows = if let Source::Rows(rows) = &self.source { Some(rows) } else { None };
        let unusable = pool.map_chunks(values, RUN_CELLS, 1, |run, values| {
            let first = run * RUN_CELLS;
            if let Some(rows) = rows {
                compute_run(rows, region, first, values);
            }
            (first..).zip(values).find(|(n, value)| !accepts(*n, **value)).map(|found| found.0)
        });
        match unusable.into_iter().flatten().next() {
            Some(n) => Err(self.unusable(values[n], region.cell_at(n), also)),
            None => Ok(()),
        }
    }

    /// Looks for unusable values in `region`: all of a file's, but few enough of a formula's to be instant.
    pub fn check(&self, pool: &Pool, region: &Region) -> Result<()> {
        let slabs: Vec<Region> = match self.source {
            Source::File(..) => self.slabs(*region).collect(),
            Source::Rows(_) => {
                let size = region.slab_size(1 << 16, [X, Y, Z]).map(|cells| cells as isize);
                let corner = |start: [isize; 3]| {
                    Region::new(std::array::from_fn(|axis| start[axis]..start[axis] + size[axis]))
                };
                vec![corner(region.start), corner(std::array::from_fn(|axis| region.end[axis] - size[axis]))]
            }
        };
        slabs.iter().try_for_each(|slab| self.sample(pool, slab).map(drop))
    }

    /// Slabs that are contiguous in the file.
    fn slabs(&self, region: Region) -> impl Iterator<Item = Region> + use<> {
        let transposed = matches!(&self.source, Source::File(array) if array.is_transposed());
        region.pieces(region.slab_size(SLAB_CELLS, if transposed { [Z, Y, X] } else { [X, Y, Z] }))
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

/// Fills `values` with a region's cells from its cell `first` on, row by row.
fn compute_run(rows: &RowFunction<'_>, region: &Region, mut first: usize, mut values: &mut [f64]) {
    while !values.is_empty() {
        let cell = region.cell_at(first);
        let (row, rest) = values.split_at_mut(values.len().min((region.end[X] - cell[X]) as usize));
        rows(cell, row);
        (first, values) = (first + row.len(), rest);
    }
}

fn formula_rows(formula: &Formula, grid: Grid) -> RowFunction<'_> {
    Box::new(move |[x, y, z], values| {
        let xs: Vec<f64> = (x..).take(values.len()).map(|x| grid.center(X, x)).collect();
        formula.evaluate_row(&xs, [grid.center(Y, y), grid.center(Z, z), 0.0], values);
    })
}

/// Sets a block's own cells in a stored field.
pub fn fill_block<T: Real>(pool: &Pool, sampler: &Sampler<'_>, field: &mut StoredField<'_>) -> Result<()> {
    let (mut values, mut rounded, precision) = (Vec::new(), Vec::new(), sampler.precision);
    for slab in sampler.slabs(field.block.local().moved(field.block.origin())) {
        sampler.sample_into(pool, &slab, &|_, value| precision.holds(value), "", &mut values)?;
        field.write(&slab, bytemuck::cast_slice(pool.rounded::<T>(&values, &mut rounded)))?;
    }
    Ok(())
}

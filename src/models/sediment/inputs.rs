//! Reads a case's fields a slab at a time, and refuses values that cannot be used.

use crate::params::{InputField, InputField::*, Params};
use halite_base::Result;
use halite_device::{Real, cpu::Pool};
use halite_grid::{Region, X, Y};
use halite_numerics::Sampler;

/// Up to twelve fields of this size are held at once.
const SLAB_CELLS: usize = 1 << 19;
/// Beyond this an elevation is a mark for no data that its file does not declare.
const MAX_ELEVATION: f64 = 1e30;

/// Boxed, so that its many layers are compiled once.
pub fn slabs(region: Region) -> Box<dyn Iterator<Item = Region>> {
    Box::new(region.slabs(SLAB_CELLS))
}

/// The fields on a region, after compaction, by `InputField`; of those that are one number, only the state's.
/// Where a cell is inactive or off the grid, elevation and sand fraction are NaN, and the rest are 0.
/// So are the sources in fixed cells.
pub struct Slab {
    pub region: Region,
    pub values: [Vec<f64>; InputField::COUNT],
}

impl Slab {
    /// Gives `part` the values of a field on a part of the slab, in C order. Without −0, no result depends on the
    /// sign of a zero flux, in which the backends differ.
    pub fn copy_part<T: Real>(&self, pool: &Pool, field: InputField, region: &Region, part: &mut Vec<T>) {
        part.resize(region.cells(), T::ZERO);
        pool.for_chunks(part, region.size()[X], 1, |n, row| {
            let first = self.region.index_of([region.start[X], region.start[Y] + n as isize, 0]);
            for (entry, &value) in row.iter_mut().zip(&self.values[field as usize][first..]) {
                *entry = T::from_f64(value) + T::ZERO;
            }
        });
    }
}

pub struct InputReader<'a> {
    params: &'a Params,
    pool: &'a Pool,
    samplers: Vec<Option<Sampler<'a>>>,
    /// The latest slab, and the values that it was spread from.
    slab: Slab,
    elevation: Vec<f64>,
    sampled: Vec<f64>,
}

impl<'a> InputReader<'a> {
    pub fn open(params: &'a Params, pool: &'a Pool) -> Result<Self> {
        let open = |field| Sampler::open(field, params.grid, params.precision, None);
        let mut samplers: Vec<_> =
            params.fields.iter().map(|it| it.as_ref().map(open).transpose()).collect::<Result<_>>()?;
        samplers[InitialElevation as usize].iter_mut().for_each(Sampler::find_voids);
        let slab = Slab { region: Region::of_size([0; 3]), values: Default::default() };
        Ok(Self { params, pool, samplers, slab, elevation: Vec::new(), sampled: Vec::new() })
    }

    /// Reads `region`, which may reach off the grid, and its cells' neighbors.
    pub fn read(&mut self, region: &Region) -> Result<&Slab> {
        let wider = |axis: usize| region.start[axis] - 1..region.end[axis] + 1;
        self.slab.region = region.with(X, wider(X)).with(Y, wider(Y));
        let inside = self.slab.region.intersection(&self.params.grid.region());
        // The elevation comes first, as it tells which cells are inactive.
        let others = InputField::ALL.into_iter().filter(|&field| field != InitialElevation);
        for field in [InitialElevation].into_iter().chain(others) {
            let is_kept = self.params.stores(field) || matches!(field, InitialElevation | InitialFraction);
            if !inside.is_empty() {
                self.sample(field, is_kept.then_some(inside))?;
            }
            if is_kept {
                self.spread(field, &inside);
            }
        }
        Ok(&self.slab)
    }

    /// Samples a field where the elevation was sampled. Without that region, it is one number, and is only checked.
    fn sample(&mut self, field: InputField, inside: Option<Region>) -> Result<()> {
        let Some(sampler) = &self.samplers[field as usize] else { return Ok(()) };
        let (precision, divisor) = (self.params.precision, self.params.divisor(field));
        let region = inside.unwrap_or(Region::of_size([1; 3]));
        let (range, also) = match field {
            InitialElevation => {
                let accepts = |_, h: f64| h.is_nan() || h.abs() <= MAX_ELEVATION;
                let also = " and within ±1e30, or declare it as no-data";
                return sampler.sample_into(self.pool, &region, &accepts, also, &mut self.elevation);
            }
            Subsidence => (f64::MIN..=f64::MAX, ""),
            Basement | InitialFraction => (0.0..=1.0, ", from 0 to 1"),
            _ if divisor < 1.0 => (0.0..=f64::MAX, ", even after compaction, and not negative"),
            _ => (0.0..=f64::MAX, " and not negative"),
        };
        let is_usable = |value: f64| precision.holds(value / divisor) && range.contains(&value);
        let is_inactive = |n: usize| inside.is_some() && self.elevation[n].is_nan();
        let accepts = |n, value: f64| is_usable(value) || (is_inactive(n) && !value.is_infinite());
        let values = if inside.is_some() { &mut self.sampled } else { &mut Vec::new() };
        sampler.sample_into(self.pool, &region, &accepts, also, values)
    }

    /// Puts the values on `inside` where they belong in the slab.
    fn spread(&mut self, field: InputField, inside: &Region) {
        let absent = if matches!(field, InitialElevation | InitialFraction) { f64::NAN } else { 0.0 };
        let is_source = matches!(field, SandSource | MudSource);
        let kept = if is_source { self.params.free_box.intersection(inside) } else { *inside };
        let (elevation, divisor, wider) = (&self.elevation, self.params.divisor(field), self.slab.region);
        let values = if field == InitialElevation { elevation } else { &self.sampled };
        let spread = &mut self.slab.values[field as usize];
        self.pool.resize(spread, wider.cells(), 0.0);
        self.pool.for_chunks(spread, wider.size()[X], 1, |n, row| {
            row.fill(absent);
            let corner = [kept.start[X], wider.start[Y] + n as isize, 0];
            if kept.contains(corner) {
                let first = inside.index_of(corner);
                let row = &mut row[(kept.start[X] - wider.start[X]) as usize..][..kept.size()[X]];
                for (entry, (value, h)) in row.iter_mut().zip(values[first..].iter().zip(&elevation[first..]))
                {
                    *entry = if h.is_nan() { absent } else { value / divisor };
                }
            }
        });
    }
}

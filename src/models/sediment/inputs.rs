//! Reads a case's fields a slab at a time, and refuses values that cannot be used.

use crate::params::{InputField, InputField::*, Outlets, Params};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::{Precision, Region, X, Y};
use halite_numerics::Sampler;

/// Each field that varies is held on this many cells at once.
const SLAB_CELLS: usize = 1 << 19;
/// Beyond this an elevation is a mark for no data that its file does not declare.
const MAX_ELEVATION: f64 = 1e30;

/// Boxed, so that its many layers are compiled once.
pub fn slabs(region: Region) -> Box<dyn Iterator<Item = Region>> {
    Box::new(region.slabs(SLAB_CELLS))
}

/// The fields of `Params` on a region, after compaction; of those that are one number, only the state's and the
/// tectonics'. Where a cell is inactive or off the grid, elevation and sand fraction are NaN, and the rest are 0.
/// So are the sources in fixed cells.
pub struct Slab {
    pub region: Region,
    pub values: Vec<Vec<f64>>,
}

impl Slab {
    /// Gives `part` the values of a field on a part of the slab, in C order. Without −0, no result depends on the
    /// sign of a zero flux, in which the backends differ.
    pub fn copy_part(&self, pool: &Pool, field: usize, region: &Region, part: &mut Vec<f64>) {
        pool.resize(part, region.cells(), 0.0);
        pool.for_chunks(part, region.size()[X], 1, |n, row| {
            let first = self.region.index_of([region.start[X], region.start[Y] + n as isize, 0]);
            row.iter_mut().zip(&self.values[field][first..]).for_each(|(entry, value)| *entry = value + 0.0);
        });
    }

    #[inline]
    pub fn is_active(&self, n: usize) -> bool {
        !self.values[InitialElevation as usize][n].is_nan()
    }

    /// Whether it is an outlet, or one of the `fixed_cells`.
    #[inline]
    pub fn is_marked_fixed(&self, n: usize) -> bool {
        self.values[Fixed as usize].get(n).is_some_and(|&mark| mark != 0.0)
    }

    pub fn is_free(&self, params: &Params, cell: [isize; 3]) -> bool {
        let n = self.region.index_of(cell);
        self.is_active(n) && params.free_box.contains(cell) && !self.is_marked_fixed(n)
    }

    /// The active cells of `region` that have a closed face. The slab must hold their neighbors.
    fn edge(&self, region: &Region) -> impl Iterator<Item = [isize; 3]> {
        let row = self.region.size()[X];
        region.each_cell().filter(move |&cell| {
            let n = self.region.index_of(cell);
            self.is_active(n) && ![n - 1, n + 1, n - row, n + row].iter().all(|&n| self.is_active(n))
        })
    }
}

pub struct InputReader<'a> {
    params: &'a Params,
    pool: &'a Pool,
    samplers: Vec<Option<Sampler<'a>>>,
    /// Those that are single cells.
    outlets: Vec<[isize; 3]>,
    /// The latest slab, and the values that it was spread from.
    slab: Slab,
    elevation: Vec<f64>,
    sampled: Vec<f64>,
}

impl<'a> InputReader<'a> {
    pub fn open(params: &'a Params, pool: &'a Pool) -> Result<Self> {
        let open = |field| Sampler::open(field, params.grid, Precision::F64, None);
        let mut samplers: Vec<_> =
            params.fields.iter().map(|it| it.as_ref().map(open).transpose()).collect::<Result<_>>()?;
        samplers[InitialElevation as usize].iter_mut().for_each(Sampler::find_voids);
        let outlets = if let Outlets::At(points) = &params.outlets { &points[..] } else { &[] };
        let outlets = outlets.iter().map(|point| point.cell).collect();
        let slab = Slab { region: Region::of_size([0; 3]), values: vec![Vec::new(); samplers.len()] };
        Ok(Self { params, pool, samplers, outlets, slab, elevation: Vec::new(), sampled: Vec::new() })
    }

    /// Finds the outlet, if it is to be the lowest cell of the edge. The ranks' `own` cells are searched. Collective.
    pub fn find_lowest_outlet(&mut self, comm: &Comm, own: Region) -> Result<()> {
        if !matches!(self.params.outlets, Outlets::Lowest) {
            return Ok(());
        }
        let lower = |a: &(f64, [isize; 3]), b: &(f64, [isize; 3])| {
            a.0.total_cmp(&b.0).then((a.1[Y], a.1[X]).cmp(&(b.1[Y], b.1[X])))
        };
        let mut lowest = None;
        comm.agree(slabs(own).try_for_each(|region| {
            self.read_elevation(&region)?;
            let (slab, elevation) = (&self.slab, &self.slab.values[InitialElevation as usize]);
            let edge = slab.edge(&region).map(|cell| (elevation[slab.region.index_of(cell)] + 0.0, cell));
            lowest = edge.chain(lowest).min_by(lower);
            Ok(())
        }))?;
        self.outlets.extend(comm.all_gather(lowest).into_iter().flatten().min_by(lower).map(|it| it.1));
        Ok(())
    }

    /// Reads `region`, which may reach off the grid, and its cells' neighbors.
    pub fn read(&mut self, region: &Region) -> Result<&Slab> {
        let inside = self.read_elevation(region)?;
        // The sources depend on which cells are fixed.
        self.read_field(Fixed as usize, &inside)?;
        let outlets: Vec<_> = match self.params.outlets {
            Outlets::Edge => self.slab.edge(region).collect(),
            _ => self.outlets.iter().copied().filter(|&cell| inside.contains(cell)).collect(),
        };
        outlets
            .into_iter()
            .for_each(|it| self.slab.values[Fixed as usize][self.slab.region.index_of(it)] = 1.0);
        for number in
            (0..self.samplers.len()).filter(|&n| n != InitialElevation as usize && n != Fixed as usize)
        {
            self.read_field(number, &inside)?;
        }
        Ok(&self.slab)
    }

    /// Begins a slab with the field that tells which cells are inactive. Gives its part that lies on the grid.
    fn read_elevation(&mut self, region: &Region) -> Result<Region> {
        let wider = |axis: usize| region.start[axis] - 1..region.end[axis] + 1;
        self.slab.region = region.with(X, wider(X)).with(Y, wider(Y));
        let inside = self.slab.region.intersection(&self.params.grid.region());
        self.read_field(InitialElevation as usize, &inside).map(|()| inside)
    }

    fn read_field(&mut self, number: usize, inside: &Region) -> Result<()> {
        let (field, is_kept) = match InputField::ALL.get(number) {
            Some(&field) => {
                (field, self.params.varies(field) || matches!(field, InitialElevation | InitialFraction))
            }
            // A tectonic rate is a subsidence.
            None => (Subsidence, true),
        };
        if !inside.is_empty() {
            self.sample(number, field, is_kept.then_some(*inside))?;
        }
        if is_kept {
            self.spread(number, field, inside);
        }
        Ok(())
    }

    /// Samples a field where the elevation was sampled. Without that region, it is one number, and is only checked.
    fn sample(&mut self, number: usize, field: InputField, inside: Option<Region>) -> Result<()> {
        let Some(sampler) = &self.samplers[number] else { return Ok(()) };
        let (divisor, region) = (self.params.divisor(field), inside.unwrap_or(Region::of_size([1; 3])));
        let (range, also) = match field {
            InitialElevation => {
                let accepts = |_, h: f64| h.is_nan() || h.abs() <= MAX_ELEVATION;
                let also = " and within ±1e30, or declare it as no-data";
                return sampler.sample_into(self.pool, &region, &accepts, also, &mut self.elevation);
            }
            Subsidence | Fixed => (f64::MIN..=f64::MAX, ""),
            Basement | InitialFraction => (0.0..=1.0, ", from 0 to 1"),
            _ if divisor < 1.0 => {
                (0.0..=(f64::MAX * divisor).next_down(), ", even after compaction, and not negative")
            }
            _ => (0.0..=f64::MAX, " and not negative"),
        };
        let is_inactive = |n: usize| inside.is_some() && self.elevation[n].is_nan();
        let accepts = |n, value: f64| range.contains(&value) || (is_inactive(n) && !value.is_infinite());
        let values = if inside.is_some() { &mut self.sampled } else { &mut Vec::new() };
        sampler.sample_into(self.pool, &region, &accepts, also, values)
    }

    /// Puts the values on `inside` where they belong in the slab.
    fn spread(&mut self, number: usize, field: InputField, inside: &Region) {
        let absent = if matches!(field, InitialElevation | InitialFraction) { f64::NAN } else { 0.0 };
        let is_source = matches!(field, SandSource | MudSource);
        let kept = if is_source { self.params.free_box.intersection(inside) } else { *inside };
        let (elevation, divisor, wider) = (&self.elevation, self.params.divisor(field), self.slab.region);
        let values = if field == InitialElevation { elevation } else { &self.sampled };
        let mut spread = std::mem::take(&mut self.slab.values[number]);
        let (slab, width) = (&self.slab, wider.size()[X]);
        self.pool.resize(&mut spread, wider.cells(), 0.0);
        self.pool.for_chunks(&mut spread, width, 1, |n, row| {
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
            if is_source {
                (0..width).filter(|i| slab.is_marked_fixed(n * width + i)).for_each(|i| row[i] = 0.0);
            }
        });
        self.slab.values[number] = spread;
    }
}

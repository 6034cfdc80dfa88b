//! What ψ's spectrum tells: the structure factor and its projections, the domain size, the long-range
//! energy and the stress.
//!
//! All sums across lines are taken in integers, so they have the same bits for any split and backend.

pub mod cpu;
pub mod cuda;
mod modes;
mod projections;

use self::modes::{Modes, Sums, Totals};
use self::projections::{Projections, Windows};
use super::outputs::{DOMAIN_SIZE, FREE_ENERGY, PROJECTIONS, STRESSES, STRUCTURE_FACTOR};
use super::params::Params;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::{Device, Real};
use halite_exchange::HaloOptions;
use halite_grid::{Region, X, Y};
use halite_numerics::Summary;
use halite_numerics::spectrum::{Batch, HasTransformer, Layout, Spectrum};
use halite_output::{Contents, Due, Values};

/// How a backend adds up the lines of a spectrum.
pub trait Tally<D: Device>: Sized {
    /// With room for the largest portion's modes, and for `window_sums` of projections.
    fn new(device: &D, largest: &Modes, window_sums: usize) -> Result<Self>;
    /// Starts from zero.
    fn begin(&mut self, modes: &Modes, windows: Option<&Windows>) -> Result<()>;
    fn add(
        &mut self,
        modes: &Modes,
        windows: Option<&Windows>,
        lines: &D::Buffer<f64>,
        batch: &Batch,
    ) -> Result<()>;
    /// The totals, and the windows' sums.
    fn finish(&mut self, windows: Option<&Windows>) -> Result<(Totals, &[Sums])>;
}

#[derive(Default)]
pub struct Findings {
    pub structure_factor: Vec<f64>,
    pub domain_size: f64,
    /// Per cell, with the electric term's.
    pub long_range_energy: f64,
    pub stresses: [f64; 3],
}

/// Whether the spectrum is needed for what is due.
pub fn needs_spectrum(contents: &Contents, due: Due) -> bool {
    let series = [FREE_ENERGY, DOMAIN_SIZE, STRUCTURE_FACTOR];
    (due.series && contents.has_any(series.iter().chain(&STRESSES)))
        || (due.frame && has_projections(contents))
}

fn has_projections(contents: &Contents) -> bool {
    contents.has_any(PROJECTIONS.iter().map(|projection| &projection.0))
}

/// Besides the spare field.
pub fn bytes(layout: &Layout, contents: &Contents) -> u64 {
    let window_sums = if has_projections(contents) { Windows::most_sums(layout) } else { 0 };
    layout.working_bytes() + (window_sums * size_of::<Sums>()) as u64
}

pub struct Analysis<D: HasTransformer, T: Real, K: Tally<D>> {
    comm: Comm,
    spectrum: Spectrum<D, T>,
    tally: K,
    projections: Projections,
}

impl<D: HasTransformer, T: Real, K: Tally<D>> Analysis<D, T, K> {
    /// Collective.
    pub fn connect(
        device: &D,
        comm: &Comm,
        (params, contents): (&Params, &Contents),
        layout: Layout,
        options: HaloOptions,
    ) -> Result<Self> {
        let largest = Modes::new(params, &layout, &layout.portions()[0], 0.0);
        let window_sums = if has_projections(contents) { Windows::most_sums(&layout) } else { 0 };
        Ok(Self {
            comm: comm.clone(),
            spectrum: Spectrum::connect(device, comm, layout, options)?,
            tally: comm.agree(K::new(device, &largest, window_sums))?,
            projections: Projections::new(comm, layout, contents),
        })
    }

    /// `fields` are ψ and a spare one. The projections are made if a frame is due. Collective.
    pub fn examine(
        &mut self,
        params: &Params,
        (psi, spare): (&D::Buffer<T>, &mut D::Buffer<T>),
        (summary, offset): (Summary, f64),
        due: Due,
    ) -> Result<Findings> {
        let Self { comm, spectrum, tally, projections } = self;
        // The deviation becomes less than 1, so the total power is less than the number of cells.
        let exponent = libm::frexp(summary.std).1.max(-1000);
        let (layout, scale) = (spectrum.layout, libm::ldexp(1.0, -exponent));
        let (mut totals, projects) = (Totals::default(), due.frame && projections.are_wanted());
        for portion in layout.portions() {
            let mut modes = Modes::new(params, &layout, &portion, offset);
            let windows = projects.then(|| Windows::new(&layout, &portion, offset, &mut modes.columns));
            let (windows, tally) = (windows.as_ref(), &mut *tally);
            let (own, sums) = comm.or_abort(tally.begin(&modes, windows).and_then(|()| {
                let add = |lines: &D::Buffer<f64>, batch: &Batch| tally.add(&modes, windows, lines, batch);
                spectrum.transform((psi, spare), [summary.mean, scale, offset], &portion, add)?;
                tally.finish(windows)
            }))?;
            totals = totals.plus(own);
            windows.into_iter().for_each(|windows| projections.add(windows, sums));
        }
        let (fixed, cells) = (modes::fixed_point(params.grid), params.grid.cells() as f64);
        let unscaled = |power: f64| libm::ldexp(power, 2 * exponent);
        projections.finish(|sums| unscaled(fixed.value(&sums)));

        let ([power, radius, energy, stresses @ ..], shells) = totals.over_ranks(comm);
        let has_stress = params.walls[X].is_none() && params.walls[Y].is_none();
        Ok(Findings {
            structure_factor: shells
                .iter()
                .map(|&[high, low, count]| unscaled(fixed.value(&[high, low])) / count.max(1) as f64)
                .collect(),
            domain_size: params.longest_axis() as f64 * power / radius,
            long_range_energy: unscaled(energy) / (2.0 * cells),
            stresses: stresses
                .map(|sum| if has_stress { 0.0 - unscaled(sum) / (2.0 * cells) } else { f64::NAN }),
        })
    }

    pub fn projection(&self, name: &str, region: &Region) -> Values<'static> {
        Values::F64(self.projections.slab(name, region).into())
    }

    /// Collective.
    pub fn close(self) -> Result<()> {
        self.spectrum.close()
    }
}

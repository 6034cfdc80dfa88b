//! From ψ to the sums over its spectrum, and from those to the series.

use super::modes::{Modes, Sums, TERMS, Totals, fixed_point};
use super::projections::Projections;
use super::windows::Windows;
use crate::outputs::{DOMAIN_SIZE, STRESSES, STRUCTURE_FACTOR, has_projections};
use crate::params::Params;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Real;
use halite_grid::{X, Y};
use halite_model::Backend;
use halite_numerics::spectrum::{Batch, Layout, Spectrum};
use halite_numerics::{ExactSum, Summary};
use halite_output::{Contents, Numbers};

/// How a backend adds up the lines of one portion of a spectrum.
pub trait Accumulator<B: Backend> {
    /// Starts from zero.
    fn begin(&mut self, modes: &Modes) -> Result<()>;
    fn add(&mut self, modes: &Modes, lines: &B::Buffer<f64>, batch: &Batch) -> Result<()>;
    /// The totals, and the windows' sums.
    fn finish(&mut self) -> Result<(Totals, &[Sums])>;
}

fn window_sums(layout: &Layout, contents: &Contents) -> usize {
    if has_projections(contents) { Windows::most_sums(layout) } else { 0 }
}

/// What an accumulator needs room for: the largest portion's modes, and the most sums of any windows.
pub fn room(params: &Params, layout: &Layout, contents: &Contents) -> (Modes, usize) {
    (Modes::new(params, layout, &layout.portions()[0], [0.0; 2], false), window_sums(layout, contents))
}

/// Besides the spare field.
pub fn bytes(layout: &Layout, contents: &Contents) -> u64 {
    layout.working_bytes() + (window_sums(layout, contents) * size_of::<Sums>()) as u64
}

/// What is known of ψ before its transform.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub comm: &'a Comm,
    pub params: &'a Params,
    pub summary: Summary,
    pub offset: f64,
    pub electric_strength: f64,
}

impl Snapshot<'_> {
    /// ψ is divided by 2^this. Its deviation becomes less than 1, so the total power is less than the cells.
    fn exponent(&self) -> i32 {
        libm::frexp(self.summary.std).1.max(-1000)
    }

    fn unscaled(&self, power: f64) -> f64 {
        libm::ldexp(power, 2 * self.exponent())
    }

    /// Gives the long-range energy per cell, with the electric term's. Collective.
    pub fn add_series(&self, mut totals: Totals, entry: &mut Numbers) -> f64 {
        let (params, fixed) = (self.params, fixed_point(self.params.grid));
        self.comm.sum_each(totals.shells.as_flattened_mut());
        let terms = ExactSum::over_ranks(self.comm, totals.terms);
        let [power, radius, energy, stresses @ ..]: [f64; TERMS] = std::array::from_fn(|n| terms[n]);
        let mean = |[sums @ .., modes]: [u64; 3]| self.unscaled(fixed.value(&sums)) / modes.max(1) as f64;
        entry.add_list(STRUCTURE_FACTOR, totals.shells.into_iter().map(mean).collect());
        entry.add_scalars([(DOMAIN_SIZE, params.longest_axis() as f64 * power / radius)]);

        let per_cell = |sum: f64| self.unscaled(sum) / (2.0 * params.grid.cells() as f64);
        let has_stress = params.walls[X].is_none() && params.walls[Y].is_none();
        let stresses = stresses.map(|sum| if has_stress { 0.0 - per_cell(sum) } else { f64::NAN });
        entry.add_scalars(STRESSES.into_iter().zip(stresses));
        per_cell(energy)
    }
}

pub struct Analysis<B: Backend, T: Real> {
    pub spectrum: Spectrum<B, T>,
    pub accumulator: Box<dyn Accumulator<B>>,
}

impl<B: Backend, T: Real> Analysis<B, T> {
    /// Gives this rank's totals, and makes the `projections`. Collective.
    pub fn add_up(
        &mut self,
        snapshot: &Snapshot<'_>,
        psi: &B::Buffer<T>,
        spare: &mut B::Buffer<T>,
        projections: Option<&mut Projections>,
    ) -> Result<Totals> {
        let (Self { spectrum, accumulator }, Snapshot { comm, params, summary, offset, electric_strength }) =
            (self, *snapshot);
        let (layout, scale) = (spectrum.layout(), libm::ldexp(1.0, -snapshot.exponent()));
        let (mut totals, mut projections) = (Totals::default(), projections.filter(|it| it.are_wanted()));
        for portion in layout.portions() {
            let modes =
                Modes::new(params, &layout, &portion, [offset, electric_strength], projections.is_some());
            comm.or_abort(accumulator.begin(&modes))?;
            let add = &mut |lines: &_, batch: &_| accumulator.add(&modes, lines, batch);
            comm.or_abort(spectrum.transform(psi, spare, [summary.mean, scale, offset], &portion, add))?;
            let (own, window_sums) = comm.or_abort(accumulator.finish())?;
            totals.add(own);
            if let (Some(projections), Some(windows)) = (&mut projections, &modes.windows) {
                projections.add(comm, windows, window_sums);
            }
        }
        if let Some(projections) = projections {
            let fixed = fixed_point(params.grid);
            projections.finish(&|sums| snapshot.unscaled(fixed.value(&sums)));
        }
        Ok(totals)
    }
}

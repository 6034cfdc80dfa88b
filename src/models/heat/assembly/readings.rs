//! What is read from a state on the backend: heat flows, extremes, probes, and the fields of the cells.

use super::Assembly;
use crate::assembler::{CellField, Extremes, NO_VALUES, widened};
use crate::cut_rows::Gauge;
use crate::rule::{DROPPED, FATE_SHIFT};
use halite_base::Result;
use halite_device::{Device, Real};
use halite_model::Backend;
use halite_numerics::{ExactSum, extremes_over_ranks};

/// The temperatures at one time.
pub struct State<'a, B: Device, T: Real> {
    /// Less the offset.
    pub values: &'a B::Buffer<T>,
    pub offset: f64,
    /// By piece of surface: what its loads in t let in, if there are any.
    pub timed: Option<&'a B::Buffer<f64>>,
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// By boundary or fixed region, on this rank: what enters through its pieces, and their extremes less the offset.
    pub fn read_surface(&self, state: &State<'_, B, T>) -> Result<(Vec<ExactSum>, Vec<Extremes>)> {
        let count = self.params.design.boundaries().count();
        let (mut flows, mut extremes) =
            self.passes.flows(&self.body.exchanges, state.timed, (state.values, state.offset), count + 1)?;
        flows.truncate(count);
        extremes.truncate(count);
        Ok((flows, extremes))
    }

    /// By boundary or fixed region, on this rank: what enters its fixed nodes, which have these residuals.
    pub fn fixed_flows(&self, residuals: &B::Buffer<T>) -> Result<Vec<ExactSum>> {
        Ok(self
            .passes
            .flows(&self.balances, None, (residuals, 0.0), self.params.design.boundaries().count())?
            .0)
    }

    /// Those of the parts that are not dropped. Collective.
    pub(super) fn keep_gauges(&mut self, gauges: Vec<Gauge>) -> Result<()> {
        let nodes = Vec::from_iter(gauges.iter().map(|gauge| gauge.node));
        let flags = self.comm.agree(self.backend.gather(&self.body.flags, &nodes))?;
        let kept = gauges.into_iter().zip(flags).filter(|(_, flags)| flags >> FATE_SHIFT != DROPPED);
        self.gauges = kept.map(|it| it.0).collect();
        self.totals.has_gauges = self.comm.max([self.gauges.len() as u64]) != [0];
        Ok(())
    }

    /// On this rank, less the offset.
    fn read_gauges(&self, values: &B::Buffer<T>) -> Result<Extremes> {
        let mut nodes = Vec::new();
        for &Gauge { node, weights } in &self.gauges {
            let other =
                |link: usize| if weights[link] == 0.0 { node } else { self.body.metric.neighbor(node, link) };
            nodes.extend((0..6).map(other).chain([node]));
        }
        let read = |(gauge, values): (&Gauge, &[T])| {
            let own = values[6].to_f64();
            let terms =
                gauge.weights.iter().zip(values).map(|(weight, value)| weight * (value.to_f64() - own));
            [own + terms.sum::<f64>(); 2]
        };
        let values = self.backend.gather(values, &nodes)?;
        Ok(self.gauges.iter().zip(values.chunks(7)).map(read).fold(NO_VALUES, widened))
    }

    /// Over the surface, the gauges, and the nodes that do not lie in a void. If there are gauges, the state's halos
    /// must be filled. Collective.
    pub fn extremes(&self, state: &State<'_, B, T>) -> Result<Extremes> {
        let has_depth = self.totals.is_cut || !self.params.grid.on_nodes;
        let of_surface = if has_depth { self.read_surface(state)?.1 } else { Vec::new() };
        let own = of_surface.into_iter().fold(self.passes.extremes(&self.body, state.values)?, widened);
        let own = if self.gauges.is_empty() { own } else { widened(own, self.read_gauges(state.values)?) };
        Ok(self.over_ranks(&[own], state.offset)[0])
    }

    /// Of the nodes alone. Collective.
    pub fn range_of(&self, values: &B::Buffer<T>) -> Result<Extremes> {
        Ok(self.over_ranks(&[self.comm.agree(self.passes.extremes(&self.body, values))?], 0.0)[0])
    }

    /// With the offset added; NaN where no rank has a value. Collective.
    pub fn over_ranks(&self, extremes: &[Extremes], offset: f64) -> Vec<Extremes> {
        let found = extremes.iter().enumerate().filter(|(_, range)| **range != NO_VALUES);
        extremes_over_ranks(
            &self.comm,
            extremes.len(),
            found.flat_map(|(n, range)| range.map(|value| (n, value + offset))),
        )
    }

    /// With unknowns at the centers, the state's halos must be filled. Collective.
    pub fn probes(&self, state: &State<'_, B, T>) -> Result<Vec<f64>> {
        let count = self.params.design.probes.len();
        if count == 0 {
            return Ok(Vec::new());
        }
        let mut sums = self.passes.flows(&self.probe_nodes, None, (state.values, state.offset), count)?.0;
        let inflows = self.inflows(state, &Vec::from_iter(self.probe_pieces.iter().map(|share| share.of)))?;
        self.probe_pieces
            .iter()
            .zip(inflows)
            .for_each(|(share, inflow)| sums[share.probe].add(share.weight * inflow));
        Ok(ExactSum::over_ranks(&self.comm, sums))
    }

    /// Through some of the pieces.
    fn inflows(&self, state: &State<'_, B, T>, numbers: &[usize]) -> Result<Vec<f64>> {
        let pieces = || numbers.iter().map(|&number| &self.boundary_nodes.pieces[number]);
        let values = self.backend.gather(state.values, &Vec::from_iter(pieces().map(|piece| piece.node)))?;
        let timed =
            state.timed.map_or(Ok(vec![0.0; numbers.len()]), |timed| self.backend.gather(timed, numbers))?;
        let inflow = |(n, piece): (usize, &crate::boundary_nodes::Piece)| {
            (piece.load - piece.film * state.offset) - piece.film * values[n].to_f64() + timed[n]
        };
        Ok(pieces().enumerate().map(inflow).collect())
    }

    /// Sets the own cells of a stored field. The state's halos must be filled.
    pub fn cell_field(&self, field: CellField, state: &State<'_, B, T>, to: &mut B::Buffer<T>) -> Result<()> {
        self.passes.cell_field(&self.body, field, state.values, to)?;
        let (CellField::Flux(axis), false) = (field, self.params.grid.on_nodes) else { return Ok(()) };
        // A cell's flux is the mean of those through its two faces, of which exposed ones are still missing.
        let pieces = &self.boundary_nodes.pieces;
        let numbers: Vec<usize> =
            (0..pieces.len()).filter(|&number| pieces[number].normal[axis] != 0.0).collect();
        let (mut cells, mut flows) = (Vec::new(), Vec::new());
        for (&number, inflow) in numbers.iter().zip(self.inflows(state, &numbers)?) {
            if cells.last() != Some(&pieces[number].node) {
                cells.push(pieces[number].node);
                flows.push(0.0);
            }
            flows[cells.len() - 1] -= inflow * pieces[number].normal[axis];
        }
        let fluxes = self.backend.gather(to, &cells)?.into_iter().zip(flows);
        let fluxes = fluxes
            .map(|(flux, flow)| T::from_f64(flux.to_f64() + flow / (2.0 * self.body.metric.areas[axis])));
        self.backend.scatter(to, &cells, &Vec::from_iter(fluxes))
    }

    /// Over all ranks, the sums that `Meter::integrate` gives. Collective.
    pub fn integrate(&self, values: &B::Buffer<T>, wants_links: bool) -> Result<Vec<f64>> {
        Ok(ExactSum::over_ranks(&self.comm, self.passes.integrate(&self.body, values, wants_links)?))
    }
}

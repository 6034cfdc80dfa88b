//! The temperatures that a run starts from.

use super::{Assembly, refuse_empty};
use crate::assembler::Held;
use crate::body::Regions;
use crate::case_fields::point_of;
use crate::design::Patch;
use crate::rule::FATE_SHIFT;
use halite_base::Result;
use halite_device::Real;
use halite_model::Backend;

/// The most nodes of a spot that are listed at once.
const SPOT_NODES: usize = 1 << 20;

impl<B: Backend, T: Real> Assembly<B, T> {
    /// Sets the own nodes of a vector, to NaN where none exists. Collective.
    pub fn set_start(&self, to: &mut B::Buffer<T>) -> Result<()> {
        let (design, fixed) = (&self.params.design, &self.boundary_nodes.fixed);
        let mut set = || {
            self.set_initial(to)?;
            let selects = design.spots.iter().map(|spot| self.set_spot(spot, to)).collect::<Result<_>>()?;
            let (nodes, temperatures): (Vec<_>, Vec<_>) =
                fixed.iter().map(|it| (it.node, T::from_f64(it.temperature))).unzip();
            self.backend.scatter(to, &nodes, &temperatures).map(|()| selects)
        };
        let (selects, spots) = (self.comm.agree(set())?, design.spots.iter().map(|spot| &spot.entry));
        refuse_empty(&self.comm, spots, selects, "no node of the solid; widen its shapes")
    }

    fn set_initial(&self, to: &mut B::Buffer<T>) -> Result<()> {
        let (fields, grid, block) = (&self.params.design.fields, self.params.grid, &self.body.block);
        let initial = self.params.design.initial;
        let uniform = initial.map_or(self.totals.reference.or(Some(0.0)), |id| fields.uniform(id));
        let mut held = Held { temperatures: [uniform.unwrap_or(0.0); _] };
        held.temperatures[1..=self.held.len()].copy_from_slice(&self.held);
        let (field, unwrapped) =
            (initial.filter(|_| uniform.is_none()), halite_grid::Grid { periodic: [false; 3], ..grid });
        let region = (&block.stored_region(), &block.own_nodes());
        self.each_slab(field.map(|id| &fields.list[id].0), unwrapped, region, &mut |nodes, slab, values| {
            match (self.passes.start(&self.body, (slab, values), held, to)?, field.zip(values)) {
                (Some(n), Some((id, values))) => Err(fields.unusable(
                    id,
                    self.backend.gather(values, &[n])?[0],
                    point_of(&grid, nodes.cell_at(n)),
                )),
                _ => Ok(()),
            }
        })
    }

    /// Gives whether it has any node here.
    fn set_spot(&self, spot: &Patch, to: &mut B::Buffer<T>) -> Result<bool> {
        let (grid, stored, mut selects) = (self.params.grid, self.body.block.stored_region(), false);
        for slab in spot.entry.bounds.intersection(&self.body.block.own_nodes()).slabs(SPOT_NODES) {
            let inside = slab.each_cell().filter(|&node| spot.entry.contains(point_of(&grid, node)));
            let nodes: Vec<usize> = inside.map(|node| stored.index_of(node)).collect();
            let (values, flags) =
                (self.backend.gather(to, &nodes)?, self.backend.gather(&self.body.flags, &nodes)?);
            selects |= values.iter().any(|value| !value.is_nan());
            let is_set = |&n: &usize| !values[n].is_nan() && flags[n] >> FATE_SHIFT == 0;
            let nodes: Vec<usize> = (0..nodes.len()).filter(is_set).map(|n| nodes[n]).collect();
            let located = |n: usize| (stored.cell_at(nodes[n]), point_of(&grid, stored.cell_at(nodes[n])));
            let values =
                self.params.design.fields.at_places(spot.temperature, &self.pool, nodes.len(), &located)?;
            self.backend.scatter(to, &nodes, &Vec::from_iter(values.into_iter().map(T::from_f64)))?;
        }
        Ok(selects)
    }
}

//! The temperatures that a run starts from, or goes on from.

use super::{Assembly, refuse_empty};
use crate::assembler::Held;
use crate::body::Regions;
use crate::case_fields::point_of;
use crate::design::Patch;
use crate::rule::{FATE_SHIFT, FIXED, Terms};
use halite_base::Result;
use halite_device::Real;
use halite_exchange::Halos;
use halite_model::Backend;

/// The most nodes of a spot that are listed at once.
const SPOT_NODES: usize = 1 << 20;

impl<B: Backend, T: Real> Assembly<B, T> {
    /// Sets the own nodes of a vector, to NaN where none exists. Collective.
    pub fn set_start(&self, to: &mut B::Buffer<T>) -> Result<()> {
        let design = &self.params.design;
        let mut set = || {
            self.set_initial(to)?;
            let selects = design.spots.iter().map(|spot| self.set_spot(spot, to)).collect::<Result<_>>()?;
            self.set_fixed(to, 0.0).map(|()| selects)
        };
        let (selects, spots) = (self.comm.agree(set())?, design.spots.iter().map(|spot| &spot.entry));
        refuse_empty(&self.comm, spots, selects, "no node of the solid; widen its shapes")
    }

    /// Completes temperatures less `offset` that were computed without cut cells. Nodes that are fixed beside a cut get
    /// their temperature, and those that exist only by a cut get that of their neighbors, layer by layer. Collective.
    pub fn extend_to_cuts(
        &self,
        state: &mut B::Buffer<T>,
        offset: f64,
        halos: &mut Halos<B, T>,
    ) -> Result<()> {
        let mut pending =
            self.comm.agree(self.set_fixed(state, offset).and_then(|()| self.added_by_cuts()))?;
        let set_all = |state: &mut B::Buffer<T>, nodes: &[usize], value: f64| {
            self.comm.agree(self.backend.scatter(state, nodes, &vec![T::from_f64(value); nodes.len()]))
        };
        set_all(state, &pending, f64::NAN)?;
        loop {
            let means =
                self.comm.agree(halos.exchange(state).and_then(|()| self.linked_means(state, &pending)))?;
            let (known, unknown): (Vec<_>, Vec<_>) = pending.iter().zip(means).partition(|it| !it.1.is_nan());
            let (nodes, values): (Vec<usize>, Vec<T>) = known.into_iter().unzip();
            if self.comm.max([nodes.len() as u64]) == [0] {
                // What is left touches no old node, and starts at T_ref.
                set_all(state, &pending, 0.0)?;
                return halos.exchange(state);
            }
            self.comm.agree(self.backend.scatter(state, &nodes, &values))?;
            pending = unknown.into_iter().map(|it| *it.0).collect();
        }
    }

    /// The own free nodes that exist although no cell around them has a solid center.
    fn added_by_cuts(&self) -> Result<Vec<usize>> {
        let Self { body, backend, params, .. } = self;
        let (own, stored) = (body.block.own_nodes(), body.block.stored_region());
        let rows = backend.read(&body.cut_rows, 0..B::length(&body.cut_rows))?;
        let existing = rows.iter().filter(|row| row.terms.volume > 0.0).map(|row| row.node);
        let nodes = Vec::from_iter(existing.filter(|&node| own.contains(stored.cell_at(node))));
        let cells = nodes.iter().flat_map(|node| body.metric.around.map(|to| node.wrapping_add_signed(to)));
        let materials = backend.gather(&body.materials, &Vec::from_iter(cells))?;
        let (flags, around) = (backend.gather(&body.flags, &nodes)?, materials.as_chunks::<8>().0);
        let is_void = |&material: &u16| params.design.solid(material).is_none();
        let is_added = |&n: &usize| flags[n] & FIXED == 0 && around[n].iter().all(is_void);
        Ok((0..nodes.len()).filter(is_added).map(|n| nodes[n]).collect())
    }

    /// For some own nodes, the mean of their neighbors' values that are not NaN, weighted by the links.
    fn linked_means(&self, values: &B::Buffer<T>, nodes: &[usize]) -> Result<Vec<T>> {
        let (metric, count) = (&self.body.metric, 2 * self.params.grid.dimensions);
        let neighbors =
            nodes.iter().flat_map(|&node| (0..count).map(move |link| metric.neighbor(node, link)));
        let around = self.backend.gather(values, &Vec::from_iter(neighbors))?;
        let mean = |(terms, around): (Terms, &[T])| {
            let known = || terms.links.iter().zip(around).filter(|(_, value)| !value.is_nan());
            let weighted: f64 = known().map(|(link, value)| link * value.to_f64()).sum();
            T::from_f64(weighted / known().map(|(link, _)| link).sum::<f64>())
        };
        Ok(self.passes.terms_at(&self.body, nodes)?.into_iter().zip(around.chunks(count)).map(mean).collect())
    }

    /// To their temperatures at the start, less `offset`.
    fn set_fixed(&self, to: &mut B::Buffer<T>, offset: f64) -> Result<()> {
        let fixed = self.boundary_nodes.fixed.iter();
        let (nodes, temperatures): (Vec<_>, Vec<_>) =
            fixed.map(|it| (it.node, T::from_f64(it.temperature - offset))).unzip();
        self.backend.scatter(to, &nodes, &temperatures)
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

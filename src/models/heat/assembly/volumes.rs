//! How much there is of each material, and what the nodes beside cut cells hold of it.

use super::Assembly;
use super::paint::{fields_of, table};
use super::surface::grouped;
use crate::body::Regions;
use crate::boundary_nodes::Term;
use crate::case_fields::point_of;
use crate::cut_rows::{Rows, Share};
use crate::params::Params;
use crate::rule::{CAPACITY, CutRow, SOURCE, Terms};
use halite_base::{Error, Result};
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::Block;
use halite_model::Backend;
use halite_numerics::ExactSum;

/// The integrals of the three conductivities and of the source.
type Integrals = [ExactSum; SOURCE + 1];

impl<B: Backend, T: Real> Assembly<B, T> {
    /// Sets the volumes and what follows from them: the sources that are given as a power, the cut rows, and the
    /// totals of the properties. Collective.
    pub(super) fn add_volumes(&mut self, rows: &Rows) -> Result<()> {
        let (params, comm, block) = (self.params.clone(), self.comm.clone(), self.body.block);
        let (design, share) = (&params.design, self.body.metric.share);
        // The count needs to know only whether there are any.
        self.body.cut_rows = comm.agree(self.backend.zeros(rows.nodes.len()))?;
        let (corners, varying) = comm.agree(self.passes.count_cells(&self.body))?;
        let (count, own) = (design.materials.len(), block.own_nodes());
        let mut whole = corners[..count].to_vec();
        comm.sum_each(&mut whole);
        let shares: Vec<Share> =
            rows.shares.iter().filter(|share| own.contains(share.place)).copied().collect();
        let mut cut = vec![ExactSum::default(); if self.totals.is_cut { count } else { 0 }];
        shares.iter().for_each(|share| cut[usize::from(share.material)].add(share.volume));
        let cut = ExactSum::over_ranks(&comm, cut);
        let volumes: Vec<f64> =
            (0..count).map(|n| whole[n] as f64 * share + cut.get(n).unwrap_or(&0.0)).collect();
        for (material, _) in design.solids().filter(|(_, solid)| solid.source_is_power) {
            if volumes[material] == 0.0 && !comm.is_emulated() {
                let entry = design.materials[material].entry.label();
                return Err(Error::refused(format!(
                    "{entry} has a power but no volume, as later materials cover it or it is far smaller than a cell; \
                     list it after them, or check its size and any mesh.scale"
                )));
            }
            self.source_scales[material] = 1.0 / volumes[material].max(f64::MIN_POSITIVE);
        }

        let (table, mut integrals) = (table(design, &self.source_scales), Integrals::default());
        let added =
            cut_rows(&self.pool, &params, &block, (rows, &shares), &self.source_scales, &mut integrals)
                .and_then(|(cut_rows, timed)| {
                    self.boundary_nodes.timed_sources = timed;
                    self.body.cut_rows = self.backend.holding(&cut_rows)?;
                    self.backend.write(&mut self.body.table, 0, &table)
                });
        comm.agree(added)?;
        let sums = ExactSum::over_ranks(&comm, varying.into_iter().chain(integrals));
        let integral = |property: usize| {
            let uniform =
                table.iter().zip(&whole).map(|(it, &corners)| it.values[property] * (corners as f64 * share));
            let terms = uniform
                .filter(|term| !term.is_nan())
                .chain([sums[property] * share, sums[SOURCE + 1 + property]]);
            terms.collect::<ExactSum>().value()
        };
        let totals = &mut self.totals;
        totals.painted_volume = volumes.iter().copied().collect::<ExactSum>().value();
        totals.mean_conductivity = std::array::from_fn(|axis| integral(axis) / totals.painted_volume);
        let all_corners =
            params.grid.case_cells().cells() << if params.grid.on_nodes { params.grid.dimensions } else { 0 };
        totals.is_all_solid = whole.iter().sum::<u64>() == all_corners;
        (totals.generated, totals.volumes) = (integral(SOURCE), volumes);
        Ok(())
    }
}

/// With the terms of their sources in t. `shares` are those of the own nodes, which are added to the integrals.
fn cut_rows(
    pool: &Pool,
    params: &Params,
    block: &Block,
    (rows, shares): (&Rows, &[Share]),
    scales: &[f64],
    integrals: &mut Integrals,
) -> Result<(Vec<CutRow>, Vec<Term>)> {
    let (design, cells, stored) = (&params.design, params.grid.case_cells(), block.stored_region());
    let row = |node: &crate::cut_rows::CutNode| CutRow {
        node: stored.index_of(node.place),
        terms: Terms { links: node.links, ..Terms::default() },
    };
    let (mut cut_rows, mut timed): (Vec<_>, Vec<_>) = (rows.nodes.iter().map(row).collect(), Vec::new());
    let by_material = grouped(design.materials.len(), shares.iter().map(|share| share.material.into()));
    for (material, solid) in design.solids().filter(|solid| !by_material[solid.0].is_empty()) {
        let members = &by_material[material];
        let place = |n: usize| cells.wrapped(shares[members[n]].cell);
        let located = |n: usize| (place(n), point_of(&cells, place(n)));
        let sample = |id: Option<usize>| {
            id.map(|id| design.fields.at_places(id, pool, members.len(), &located)).transpose()
        };
        let values = fields_of(design, solid).into_iter().map(sample).collect::<Result<Vec<_>>>()?;
        for (n, &Share { place, volume, .. }) in members.iter().map(|&member| &shares[member]).enumerate() {
            let scale = |property| if property == SOURCE { scales[material] * volume } else { volume };
            let amount =
                |property: usize| values[property].as_ref().map_or(0.0, |values| values[n] * scale(property));
            let node = stored.index_of(place);
            let row = cut_rows.partition_point(|row| row.node < node);
            let terms = &mut cut_rows[row].terms;
            terms.volume += volume;
            terms.load += amount(SOURCE);
            terms.capacity += amount(CAPACITY);
            integrals.iter_mut().enumerate().for_each(|(property, sum)| sum.add(amount(property)));
            let term = |_| Term {
                node,
                boundary: 0,
                piece: 0,
                field: solid.source,
                point: located(n).1,
                factor: scale(SOURCE),
            };
            timed.extend(design.fields.timed(solid.source).map(term));
        }
    }
    timed.sort_by_key(|term| term.node);
    Ok((cut_rows, timed))
}

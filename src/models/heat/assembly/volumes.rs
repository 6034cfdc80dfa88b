//! How much there is of each material, and what the nodes beside cut cells hold of it.

use super::Assembly;
use super::paint::{fields_of, table};
use crate::boundary_nodes::Term;
use crate::case_fields::point_of;
use crate::cut_rows::{CutNode, Rows, Share};
use crate::cuts::cells_near;
use crate::rule::{CAPACITY, CutRow, PROPERTIES, SOURCE, Terms};
use crate::slab::GRAIN;
use halite_base::{Error, Result};
use halite_device::Real;
use halite_model::Backend;
use halite_numerics::ExactSum;

/// The integrals of the three conductivities and of the source.
type Integrals = [ExactSum; SOURCE + 1];

/// Of the parts that are not dropped.
pub struct Census {
    /// By material, over all ranks: the corners of its cells that have no cut row, and its volume.
    corners: Vec<u64>,
    pub volumes: Vec<f64>,
    pub total: f64,
    /// Over this rank's corners, the sums of the properties that vary.
    varying: Vec<ExactSum>,
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// Collective.
    pub(super) fn count_volumes(&self, rows: &Rows) -> Result<Census> {
        let (mut corners, varying) = self.comm.agree(self.passes.count_cells(&self.body))?;
        corners.truncate(self.params.design.materials.len());
        self.comm.sum_each(&mut corners);
        let mut cut = vec![ExactSum::default(); if self.totals.is_cut { corners.len() } else { 0 }];
        rows.shares.iter().for_each(|share| cut[usize::from(share.material)].add(share.volume));
        let cut = ExactSum::over_ranks(&self.comm, cut);
        let volume = |n: usize| corners[n] as f64 * self.body.metric.share + cut.get(n).unwrap_or(&0.0);
        let volumes = Vec::from_iter((0..corners.len()).map(volume));
        Ok(Census { total: ExactSum::from_iter(volumes.iter().copied()).value(), corners, volumes, varying })
    }

    /// Sets what follows from the volumes: the sources that are given as a power, the cut rows, and the totals of the
    /// properties. Collective.
    pub(super) fn add_sources(&mut self, rows: &Rows, census: Census) -> Result<()> {
        let (params, comm, share) = (self.params.clone(), self.comm.clone(), self.body.metric.share);
        let (design, Census { corners, volumes, total, varying }) = (&params.design, census);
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

        let table = table(design, &self.source_scales);
        let written = self.backend.write(&mut self.body.table, 0, &table);
        let of_cuts = comm.agree(written.and_then(|()| self.set_cut_rows(rows)))?;
        let sums = ExactSum::over_ranks(&comm, varying.into_iter().chain(of_cuts));
        let integral = |property: usize| {
            let uniform =
                table.iter().zip(&corners).map(|(it, &count)| it.values[property] * (count as f64 * share));
            let terms = uniform
                .filter(|term| !term.is_nan())
                .chain([sums[property] * share, sums[SOURCE + 1 + property]]);
            terms.collect::<ExactSum>().value()
        };
        let grid = params.grid;
        let all_corners = grid.case_cells().cells() << if grid.on_nodes { grid.dimensions } else { 0 };
        self.totals.is_all_solid = corners.iter().sum::<u64>() == all_corners;
        self.totals.mean_conductivity = std::array::from_fn(|axis| integral(axis) / total);
        self.totals.generated = integral(SOURCE);
        Ok(())
    }

    /// With the terms of their sources in t. Gives the integrals over the own ones.
    fn set_cut_rows(&mut self, rows: &Rows) -> Result<Integrals> {
        if rows.nodes.is_empty() {
            return Ok(Integrals::default());
        }
        let (design, scales, cells) =
            (&self.params.design, &self.source_scales, self.params.grid.case_cells());
        let fields = design.solids().flat_map(|(_, solid)| fields_of(design, solid)).flatten();
        let values = design.fields.in_cells(&self.pool, fields, cells_near(&self.body.block))?;
        let mut cut_rows = self.pool.map(rows.nodes.len(), GRAIN, |n| {
            let CutNode { node, links, .. } = rows.nodes[n];
            CutRow { node, terms: Terms { links, ..Terms::default() } }
        });
        let chunks = self.pool.map_chunks(&mut cut_rows, GRAIN, 1, |_, chunk| -> Result<_> {
            let (mut integrals, mut timed) = (Integrals::default(), Vec::new());
            let first = rows.shares.partition_point(|share| share.node < chunk[0].node);
            let mut shares = rows.shares[first..].iter().peekable();
            for CutRow { node, terms } in chunk {
                while let Some(&Share { node, material, cell, volume }) =
                    shares.next_if(|it| it.node == *node)
                {
                    let solid = design.solid(material).expect("a share is of a solid");
                    let (mut amounts, factor) = ([0.0; PROPERTIES], scales[usize::from(material)] * volume);
                    for (property, id) in fields_of(design, solid).into_iter().enumerate() {
                        let value = id.map_or(Ok(0.0), |id| values.at(id, cell))?;
                        amounts[property] = value * if property == SOURCE { factor } else { volume };
                    }
                    terms.volume += volume;
                    terms.load += amounts[SOURCE];
                    terms.capacity += amounts[CAPACITY];
                    integrals.iter_mut().zip(amounts).for_each(|(sum, amount)| sum.add(amount));
                    if design.fields.timed(solid.source).is_some() {
                        let (field, point) = (solid.source, point_of(&cells, cell));
                        timed.push(Term { node, boundary: 0, piece: 0, field, point, factor });
                    }
                }
            }
            Ok((integrals, timed))
        });
        let mut integrals = Integrals::default();
        for chunk in chunks {
            let (sums, timed) = chunk?;
            integrals.iter_mut().zip(sums).for_each(|(all, sum)| *all = std::mem::take(all).plus(sum));
            self.boundary_nodes.timed_sources.extend(timed);
        }
        self.body.cut_rows = self.backend.holding(&cut_rows)?;
        if !rows.branches.is_empty() {
            self.circuits.rows = cut_rows;
        }
        Ok(integrals)
    }
}

//! The connected parts of a steady case, and what becomes of each.
//!
//! A part with no fixed node and no film floats: it has no temperature, and is refused or dropped. A part without
//! loads, all of whose films and fixed nodes have one temperature, is *held*: it starts at that, and has no residual.
//! Under a mean gradient, only the parts that wrap around its axis conduct, and each is tied to 0 at one node.
//!
//! The backend finds the parts of a block. Rank 0 joins those that reach a face of theirs.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};

use super::Assembly;
use crate::assembler::{Extremes, KEPT, LOADED, NO_VALUES, Parts, widened};
use crate::body::Regions;
use crate::boundary_nodes::Piece;
use crate::case_fields::{point_of, point_text};
use crate::cut_rows::Rows;
use crate::params::Method;
use crate::rule::{DROPPED, FATE_SHIFT};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::Real;
use halite_model::Backend;

const FLOATING: &str = "with no fixed node and no film it has no steady temperature; close any gap to the part that it \
                        should touch, or give it one of those";
/// A load that keeps less of its volume or area has lost more than loose grains, and gets a warning.
const LEAST_KEPT: f64 = 0.9;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Part {
    /// The global number of its first node.
    first: u64,
    /// Of its films and fixed nodes.
    temperatures: Extremes,
    is_loaded: u32,
    wraps: u32,
}

/// Links between two blocks' parts, each known by its first node.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
struct Bridge {
    ends: [u64; 2],
    /// 1 if they cross the periodic side along the mean gradient.
    turns: i64,
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// Collective.
    pub(super) fn settle_parts(&mut self, rows: &mut Rows) -> Result<()> {
        let (params, comm) = (self.params.clone(), self.comm.clone());
        if self.totals.is_all_solid && self.totals.reference.is_some() {
            return Ok(());
        }
        if comm.max([self.body.block.stored() as u64])[0] > u32::MAX.into() {
            return Err(Error::refused(
                "a steady body with voids takes at most 2^32 nodes on a rank; use more ranks",
            ));
        }
        let mut found = comm.agree(self.passes.find_parts(&self.body))?;
        let (mut parts, roots) = comm.agree(self.describe(&found))?;
        let (mut bordering, mut bridges) = (Vec::new(), Vec::new());
        for axis in (0..params.grid.dimensions)
            .filter(|&axis| self.split.parts[axis] > 1 || params.grid.periodic[axis])
        {
            bridges.append(&mut self.bridge(&found, axis, &mut bordering)?);
        }
        bordering.sort_unstable();
        bordering.dedup();
        bordering.iter().for_each(|&root| _ = parts.entry(root).or_insert_with(|| self.blank_part(root)));
        let places: Vec<usize> = parts.keys().map(|&root| root as usize).collect();
        let fates = comm.agree(self.backend.gather(&found.fates, &places))?;
        parts.values_mut().zip(fates).for_each(|(part, fate)| part.is_loaded |= u32::from(fate & LOADED));
        let joined = join_over_ranks(&comm, bordering.iter().map(|root| parts[root]).collect(), bridges);
        parts.extend(bordering.into_iter().zip(joined));

        let fates: BTreeMap<u32, u8> = parts.iter().map(|(&root, part)| (root, self.fate_of(part))).collect();
        let settled =
            self.backend.scatter(&mut found.fates, &places, &Vec::from_iter(fates.values().copied()));
        let fault = comm.agree(
            settled.and_then(|()| self.passes.settle(&mut self.body, &found, params.design.drops_floating)),
        )?;
        // Nearly every scan has loose grains, also of a material or on a surface that is loaded.
        let may_drop_loads = params.design.drops_floating && params.design.masks().next().is_some();
        comm.agree(fault.filter(|_| !may_drop_loads).map_or(Ok(()), |fault| Err(self.floats(fault)?)))?;
        let mut of_pieces = Vec::from_iter(roots.iter().map(|root| fates.get(root).copied().unwrap_or(0)));
        let mut is_kept = of_pieces.iter().map(|fate| fate & KEPT != 0);
        self.boundary_nodes.pieces.retain(|_| is_kept.next() == Some(true));
        of_pieces.retain(|fate| fate & KEPT != 0);
        self.load_what_is_kept(rows, comm.max([fault.is_some().into()]) != [0])?;
        self.hold_pieces(&of_pieces);
        let is_tie = |(&root, part): (&u32, &Part)| {
            (part.wraps == 1 && part.first == self.blank_part(root).first).then_some(root as usize)
        };
        let ties: Vec<usize> = parts.iter().filter_map(is_tie).collect();
        for (&node, terms) in ties.iter().zip(comm.agree(self.passes.terms_at(&self.body, &ties))?) {
            let boundary = params.design.boundaries().count();
            self.boundary_nodes.pieces.push(Piece {
                node,
                boundary,
                film: terms.links.iter().sum(),
                ..Piece::default()
            });
        }
        Ok(())
    }

    fn blank_part(&self, root: u32) -> Part {
        let first = self.params.grid.cell_number(self.body.block.stored_region().cell_at(root as usize));
        Part { first, temperatures: NO_VALUES, is_loaded: 0, wraps: 0 }
    }

    /// By root, the parts that have a piece of surface or a fixed node; and the root of each piece.
    fn describe(&self, found: &Parts<B>) -> Result<(BTreeMap<u32, Part>, Vec<u32>)> {
        let (pieces, fixed, mut parts) =
            (&self.boundary_nodes.pieces, &self.boundary_nodes.fixed, BTreeMap::new());
        let nodes = pieces.iter().map(|piece| piece.node).chain(fixed.iter().map(|fixed| fixed.node));
        let mut roots = self.backend.gather(&found.roots, &Vec::from_iter(nodes))?;
        let of_pieces = pieces.iter().map(|piece| (piece.film > 0.0, piece.ambient));
        for (&root, (is_tied, temperature)) in
            roots.iter().zip(of_pieces.chain(fixed.iter().map(|it| (true, it.temperature))))
        {
            let part = parts.entry(root).or_insert_with(|| self.blank_part(root));
            part.is_loaded |= u32::from(temperature.is_nan());
            if is_tied {
                part.temperatures =
                    widened(part.temperatures, [if temperature.is_nan() { 0.0 } else { temperature }; 2]);
            }
        }
        roots.truncate(pieces.len());
        Ok((parts, roots))
    }

    /// Those across the block's upper face. Adds the roots of the parts that have links across either face. Collective.
    fn bridge(&self, found: &Parts<B>, axis: usize, bordering: &mut Vec<u32>) -> Result<Vec<Bridge>> {
        let mut linked = |side: usize| -> Result<Vec<u64>> {
            let nodes = self.layer(axis, side, 0);
            let (terms, roots) =
                (self.passes.terms_at(&self.body, &nodes)?, self.backend.gather(&found.roots, &nodes)?);
            let roots = roots.into_iter().zip(terms).filter(|(_, terms)| terms.links[2 * axis + side] != 0.0);
            Ok(roots
                .inspect(|it| bordering.push(it.0))
                .map(|(root, _)| self.blank_part(root).first)
                .collect())
        };
        let (lower, upper) = (self.comm.agree(linked(0))?, self.comm.agree(linked(1))?);
        let turns = i64::from(
            self.params.design.gradient == Some(axis) && self.body.block.axes[axis].ends_lattice(1),
        );
        let ends = upper.into_iter().zip(self.send_across(axis, 0, lower));
        let mut bridges: Vec<_> = ends.map(|ends| Bridge { ends: ends.into(), turns }).collect();
        bridges.sort_unstable();
        bridges.dedup();
        Ok(bridges)
    }

    fn fate_of(&mut self, &Part { temperatures: [least, most], is_loaded, wraps, .. }: &Part) -> u8 {
        if least > most && wraps == 0 {
            return is_loaded as u8 * LOADED;
        }
        // Sweeps over nodes are watched on their way to the answer, so they start as the case says.
        let may_hold = self.params.method == Method::Multigrid || !self.params.grid.on_nodes;
        if !may_hold || is_loaded == 1 || least != most {
            return KEPT;
        }
        if !self.held.contains(&least) && self.held.len() + 1 < DROPPED.into() {
            self.held.push(least);
        }
        KEPT | self.held.iter().position(|&held| held == least).map_or(0, |place| place as u8 + 1)
            << FATE_SHIFT
    }

    /// Measures the boundaries again, and if a dropped part `had_load`, gives each power to what is left. Collective.
    fn load_what_is_kept(&mut self, rows: &mut Rows, had_load: bool) -> Result<()> {
        let (params, areas) = (self.params.clone(), self.totals.areas.clone());
        self.measure_areas();
        if !had_load {
            return Ok(());
        }
        let nodes = Vec::from_iter(rows.shares.iter().map(|share| share.node));
        let mut flags = self.comm.agree(self.backend.gather(&self.body.flags, &nodes))?.into_iter();
        rows.shares.retain(|_| flags.next().is_some_and(|flags| flags >> FATE_SHIFT != DROPPED));
        let (design, census) = (&params.design, self.count_volumes(rows)?);
        let materials = design.solids().map(|(n, solid)| {
            (&design.materials[n].entry, Some(solid.source), census.volumes[n] / self.totals.volumes[n])
        });
        let surfaces = design
            .surfaces
            .iter()
            .enumerate()
            .map(|(n, it)| (&it.entry, it.flux, self.totals.areas[n] / areas[n]));
        for (entry, _, kept) in
            materials.chain(surfaces).filter(|it| it.1.is_some_and(|id| !design.fields.is_zero(id)))
        {
            if kept == 0.0 {
                return Err(Error::refused(format!(
                    "{} has a load, but all of it floats: {FLOATING}",
                    entry.label()
                )));
            }
            if kept < LEAST_KEPT {
                let (label, lost) = (entry.label(), 100.0 * (1.0 - kept));
                self.warnings.push(format!(
                    "{lost:.0}% of {label} floats and was dropped, so only the rest is loaded"
                ));
            }
        }
        self.add_sources(rows, census)?;
        self.load_surface().map(drop)
    }

    /// Given each piece's fate. A held part has the same solution with any films. Each of its nodes gets one that is a
    /// power of two, so that rounding leaves no residual, and no flow.
    fn hold_pieces(&mut self, fates: &[u8]) {
        let mut last_with_film = None;
        for (piece, fate) in self.boundary_nodes.pieces.iter_mut().zip(fates) {
            if fate >> FATE_SHIFT != 0 && piece.film > 0.0 {
                let is_first = last_with_film.replace(piece.node) != Some(piece.node);
                piece.film = if is_first { libm::ldexp(1.0, libm::ilogb(piece.film)) } else { 0.0 };
                piece.load = piece.film * piece.ambient;
            }
        }
    }

    /// The refusal for the own node at a place in C order.
    fn floats(&self, fault: usize) -> Result<Error> {
        let (design, block, cells) = (&self.params.design, &self.body.block, self.params.grid.case_cells());
        let (place, stored) = (block.own_nodes().cell_at(fault), block.stored_region());
        let around = self.body.metric.around.map(|to| stored.index_of(place).wrapping_add_signed(to));
        let materials = self.backend.gather(&self.body.materials, &around)?.into_iter().zip(around);
        let (what, point) = match materials.rev().find(|found| design.solid(found.0).is_some()) {
            Some((material, cell)) => (
                design.materials[usize::from(material)].entry.label(),
                point_of(&cells, cells.wrapped(stored.cell_at(cell))),
            ),
            None => ("the body".into(), point_of(&block.grid, place)),
        };
        let or_drop = if design.drops_floating {
            "it has a load, so it cannot be dropped"
        } else {
            "or set heat.floating = \"drop\""
        };
        Ok(Error::refused(format!(
            "the part of {what} at {} floats: {FLOATING}; {or_drop}",
            point_text(&block.grid, point)
        )))
    }
}

/// For each of this rank's parts, the whole that it belongs to. Collective.
fn join_over_ranks(comm: &Comm, parts: Vec<Part>, bridges: Vec<Bridge>) -> Vec<Part> {
    let (by_rank, bridges) = (comm.gather(parts), comm.gather(bridges).concat());
    let mut wholes = by_rank.concat();
    let numbers: BTreeMap<u64, usize> = wholes.iter().map(|part| part.first).zip(0..).collect();
    // Each part's parent, and how many times the way there crosses the periodic side.
    let mut parents: Vec<(usize, i64)> = (0..wholes.len()).map(|part| (part, 0)).collect();
    let root = |parents: &mut [(usize, i64)], first: u64| {
        let (mut part, mut turns) = (numbers[&first], 0);
        while parents[part].0 != part {
            let (parent, (grandparent, further)) = (parents[part], parents[parents[part].0]);
            parents[part] = (grandparent, parent.1 + further);
            (part, turns) = (grandparent, turns + parents[part].1);
        }
        (part, turns)
    };
    for bridge in bridges {
        let [(kept, to_kept), (other, to_other)] = bridge.ends.map(|first| root(&mut parents, first));
        let (turns, part) = (to_kept - bridge.turns - to_other, wholes[other]);
        let whole = &mut wholes[kept];
        whole.wraps |= part.wraps | u32::from(kept == other && turns != 0);
        whole.first = whole.first.min(part.first);
        whole.temperatures = widened(whole.temperatures, part.temperatures);
        whole.is_loaded |= part.is_loaded;
        if kept != other {
            parents[other] = (kept, turns);
        }
    }
    let answers = by_rank
        .iter()
        .map(|parts| parts.iter().map(|part| wholes[root(&mut parents, part.first).0]).collect());
    comm.deliver(answers.collect()).swap_remove(0)
}

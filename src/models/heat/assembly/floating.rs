//! Parts of a steady case that have no fixed node and no film, and so no temperature.

use crate::body::{Body, UNPAINTED};
use crate::boundary_nodes::BoundaryNodes;
use crate::case_fields::{point_of, point_text};
use crate::design::Design;
use crate::stencil::{LOAD, Stencil};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_exchange::Borders;
use halite_numerics::Components;

/// Whether any rank has dropped cells. Collective.
pub fn drop_or_refuse(
    comm: &Comm,
    design: &Design,
    borders: &Borders,
    body: &mut Body,
    stencil: &Stencil,
    nodes: &BoundaryNodes,
) -> Result<bool> {
    let stored = body.stored_region();
    let is_solid: Vec<bool> = (0..=UNPAINTED).map(|material| design.solid(material).is_some()).collect();
    let parts = Components::of(&body.materials, stored.size(), |&material| is_solid[usize::from(material)]);
    let width = stored.size()[0];
    let part_at =
        |node: usize| body.solid_cell_at(design, node).and_then(|cell| parts.at(cell / width, cell % width));

    let mut is_anchored = vec![false; parts.count];
    let films = nodes.contacts.iter().filter(|contact| contact.film > 0.0).map(|contact| contact.node);
    for part in films.chain(nodes.fixed.iter().map(|fixed| fixed.node)).filter_map(part_at) {
        is_anchored[part] = true;
    }
    // Each round carries the news across one more face between blocks.
    while comm.max([is_anchored.contains(&false).into()]) == [1] {
        let news =
            borders.exchange(comm, |node| u32::from(part_at(node).is_some_and(|part| is_anchored[part])))?;
        let anchored =
            borders.received().zip(news).filter(|&(_, flag)| flag == 1).filter_map(|(node, _)| part_at(node));
        let fresh = anchored.filter(|&part| !std::mem::replace(&mut is_anchored[part], true)).count();
        if comm.sum([fresh as u64]) == [0] {
            break;
        }
    }

    let floating = (0..stored.cells() / width).flat_map(|row| {
        let runs = parts.row(row).iter().filter(|run| !is_anchored[run.component as usize]);
        runs.map(move |run| row * width + run.start as usize..row * width + run.end as usize)
    });
    let is_loaded = |&cell: &usize| {
        let corners = body.steps_back.iter().map(|back| body.block.padded().cell_at(cell + back));
        corners
            .filter(|&node| body.block.local().contains(node))
            .any(|node| stencil.lane(node).get(LOAD) != 0.0)
    };
    let fault = floating.clone().flatten().find(|cell| !design.drops_floating || is_loaded(cell));
    comm.agree(fault.map_or(Ok(()), |cell| {
        let (grid, material) = (body.block.grid, &design.materials[usize::from(body.materials[cell])]);
        let or_drop = if design.drops_floating { "it has a load, so it cannot be dropped" } else { "or set heat.floating = \"drop\"" };
        Err(Error::refused(format!(
            "the part of {} at {} floats: with no fixed node and no film it has no steady temperature; give it one of those; {or_drop}",
            material.entry.label(),
            point_text(&grid, point_of(&grid.case_cells(), stored.cell_at(cell)))
        )))
    }))?;
    let dropped = floating.map(|run| body.materials[run].fill(UNPAINTED)).count();
    Ok(comm.sum([dropped as u64]) != [0])
}

//! Finds the nodes that the plain rule would get wrong, and makes the rays fine enough for every material.

use std::collections::{BTreeMap, BTreeSet};

use super::Place;
use super::bundle::{Bundle, Strand};
use super::node_set::{Marks, NodeSet};
use super::pieces::Piece;
use super::scene::{Figure, NODE_MARGIN, SLIVER, Scene, hull, shifted};
use crate::body::on_any_rank;
use halite_base::text::excerpt;
use halite_base::{Error, Result};
use halite_case::Shape;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_grid::Region;
use halite_numerics::Forest;

/// A material's volumes, as the rays along each axis measure it, must agree within this share.
const AGREEMENT: f64 = 0.02;
/// Where they do not, its rays are doubled up to this many times.
const DOUBLINGS: usize = 3;
/// A thread takes this many columns at once.
const COLUMNS: usize = 256;

/// What the rays of some columns have seen within a rank's own boxes.
#[derive(Default)]
struct Seen {
    volumes: BTreeMap<u16, f64>,
    /// The solids that touch, with the lower one first.
    pairs: BTreeSet<[u16; 2]>,
}

/// Marks the nodes of one column after another.
struct Marker<'a> {
    scene: &'a Scene<'a>,
    marks: &'a Marks,
    /// Whether a volume may be given to a neighbor, which then needs a row too.
    hands_over: bool,
    /// By cell along the column: a bit for each octant that was marked, and eight more for those with neighbors.
    marked: Vec<u16>,
    seen: Seen,
}

/// Collective.
pub fn mark(comm: &Comm, pool: &Pool, scene: &mut Scene<'_>) -> Result<NodeSet> {
    let (design, dimensions) = (scene.design, scene.grid.dimensions);
    for doubling in 0.. {
        let marks = Marks::new(hull(&scene.grid, &scene.wanted, NODE_MARGIN));
        let (mut volumes, mut pairs) = (vec![0.0; dimensions * design.materials.len()], BTreeSet::new());
        for axis in 0..dimensions {
            for seen in mark_along(pool, scene, axis, &marks) {
                seen.volumes
                    .iter()
                    .for_each(|(&it, volume)| volumes[dimensions * usize::from(it) + axis] += volume);
                pairs.extend(seen.pairs);
            }
        }
        // An emulated rank sees only its own part of the body.
        if comm.is_emulated() {
            return Ok(marks.into_set(pool, scene.grid));
        }
        comm.sum_each(&mut volumes);
        let met = on_any_rank(comm, (0..design.materials.len()).map(|it| scene.was_met(it)).collect());
        let is_unresolved = |&material: &usize| {
            let volumes = volumes[dimensions * material..][..dimensions].iter();
            let (least, most) =
                volumes.fold((f64::INFINITY, 0.0), |(low, high), it| (it.min(low), it.max(high)));
            // One that no ray has met may be thinner than their spacing. If it stays so, it selects nothing.
            let is_missed = !met[material] && doubling < DOUBLINGS;
            let differs = most - least > AGREEMENT * most && !is_remnant(scene, material, most);
            !scene.figures[material].is_masked && (differs || is_missed)
        };
        let unresolved: Vec<usize> = design.solids().map(|solid| solid.0).filter(is_unresolved).collect();
        match unresolved.first() {
            None => {
                let pairs = BTreeSet::from_iter(comm.all_gather(pairs).into_iter().flatten());
                join_conductors(scene, &pairs);
                return refuse_idle_contacts(scene, &pairs).map(|()| marks.into_set(pool, scene.grid));
            }
            Some(&material) if doubling == DOUBLINGS => {
                return Err(Error::refused(format!(
                    "{} is too fine for this grid: with {} rays across a cell, its volume still differs by over 2% \
                     between the axes; make the grid finer, or raise heat.rays",
                    design.materials[material].entry.label(),
                    scene.figures[material].rays
                )));
            }
            Some(_) => refine(scene, &unresolved, design.rays << (doubling + 1)),
        }
    }
    unreachable!("the last doubling returns")
}

/// Whether a material is a speck that later ones have left of a thick shape, and not a wire or a foil that matters.
fn is_remnant(scene: &Scene<'_>, material: usize, volume: f64) -> bool {
    let Figure { shapes, composite, .. } = &scene.figures[material];
    let is_thick = |shape: &Shape| shape.half_sizes.iter().all(|half| 2.0 * half >= scene.least_spacing());
    volume < SLIVER * scene.grid.cell_volume() && composite.is_none() && shapes.iter().all(is_thick)
}

/// Gives more rays to some materials, and to the later ones that may carve them.
fn refine(scene: &mut Scene<'_>, materials: &[usize], rays: usize) {
    let (count, mut figures) = (scene.design.materials.len(), Vec::new());
    for &material in materials {
        scene.find_figures(&scene.design.materials[material].entry.bounds, &mut figures);
        figures
            .iter()
            .filter(|it| (material..count).contains(it))
            .for_each(|&it| scene.figures[it].rays = rays);
    }
}

/// `pairs` are the solids that touch.
fn join_conductors(scene: &mut Scene<'_>, pairs: &BTreeSet<[u16; 2]>) {
    let (design, mut forest) = (scene.design, Forest::default());
    let is_same = |pair: &&[u16; 2]| {
        let [first, second] = pair.map(|material| {
            let fields = design.solid(material).into_iter().flat_map(|solid| &solid.conductivity);
            fields.map(|&id| design.fields.list[id].0.identity())
        });
        first.eq(second)
    };
    // No chain of joints may lead around a contact.
    let contacts = design.contacts.iter().filter(|contact| contact.1 > 0.0).map(|contact| &contact.0);
    let parted = BTreeSet::from_iter(contacts.filter(is_same).flatten());
    forest.reset(design.materials.len());
    for &[first, second] in pairs.iter().filter(is_same) {
        if !parted.contains(&first) && !parted.contains(&second) {
            forest.join(first.into(), second.into());
        }
    }
    scene.conductors = (0..design.materials.len()).map(|material| forest.root(material) as u16).collect();
}

fn refuse_idle_contacts(scene: &Scene<'_>, pairs: &BTreeSet<[u16; 2]>) -> Result<()> {
    let contacts = &scene.design.contacts;
    let Some(index) = contacts.iter().position(|contact| !pairs.contains(&contact.0)) else { return Ok(()) };
    let [first, second] =
        contacts[index].0.map(|it| excerpt(&scene.design.materials[usize::from(it)].entry.name));
    Err(Error::refused(format!(
        "heat.contact.{index} never occurs, as `{first}` and `{second}` do not touch; let their shapes meet or \
         overlap, or remove it"
    )))
}

fn mark_along(pool: &Pool, scene: &Scene<'_>, axis: usize, marks: &Marks) -> Vec<Seen> {
    // A cut cell marks the nodes up to two away from the column that finds it.
    let columns = hull(&scene.grid, &scene.wanted, NODE_MARGIN + 2).with(axis, 0..1);
    let (has_contacts, hands_over) = (!scene.design.contacts.is_empty(), scene.has_partings());
    pool.map(columns.cells().div_ceil(COLUMNS), 1, |chunk| {
        let marked = vec![0; scene.cells[axis] as usize];
        let mut marker = Marker { scene, marks, hands_over, marked, seen: Seen::default() };
        let mut bundle = Bundle::new(scene, axis);
        for column in (chunk * COLUMNS..columns.cells()).take(COLUMNS).map(|index| columns.cell_at(index)) {
            if (0..3).all(|other| other == axis || scene.is_near(other, column[other], NODE_MARGIN + 2)) {
                bundle.needs_masks.fill(has_contacts);
                bundle.trace(column);
                marker.mark_column(&bundle);
            }
        }
        marker.seen
    })
}

impl Marker<'_> {
    fn mark_column(&mut self, bundle: &Bundle<'_>) {
        self.marked.fill(0);
        for strand in bundle.strands() {
            (1..strand.line.stretches.len()).for_each(|stretch| self.mark_surface(bundle, strand, stretch));
        }
        // Masks are looked up only near the shapes' surfaces, so they would hide different volumes on each axis.
        let (scene, axis, own) = (self.scene, bundle.axis, &self.scene.own);
        if !scene.masks.is_empty() || !own.with(axis, 0..1).contains(bundle.column) {
            return;
        }
        let (low, high) =
            (scene.box_along(axis, own.start)[0], scene.box_along(axis, own.end.map(|it| it - 1))[1]);
        let mut total = None;
        for Strand { line, section, .. } in bundle.strands() {
            for pair in line.stretches.windows(2).filter(|pair| scene.is_solid(pair[0].material)) {
                let length =
                    (pair[1].start.min(high) - pair[0].start.max(low)).max(0.0) * scene.spacing[axis];
                // Neighboring rays mostly have the same material, whose entry is then looked up once.
                let sum = match total.take() {
                    Some((material, sum)) if material == pair[0].material => sum,
                    _ => self.seen.volumes.entry(pair[0].material).or_default(),
                };
                *sum += section * length;
                total = Some((pair[0].material, sum));
            }
        }
    }

    /// The one at the start of a stretch.
    #[inline]
    fn mark_surface(&mut self, bundle: &Bundle<'_>, strand: &Strand, stretch: usize) {
        let (scene, [before, after]) =
            (self.scene, [stretch - 1, stretch].map(|it| &strand.line.stretches[it]));
        let (at, solids) = (after.start, [before, after].map(|it| scene.is_solid(it.material)));
        if solids == [false; 2] || !(0.0..=scene.cells[bundle.axis] as f64).contains(&at) {
            return;
        }
        let (cell, is_contact) = (at as isize, scene.contact(before.material, after.material).is_some());
        if solids == [true; 2] && before.material != after.material {
            let pair = [before.material.min(after.material), before.material.max(after.material)];
            self.seen.pairs.insert(pair);
        }
        if at != cell as f64 {
            // With unknowns in cells, a plain cell must not see a cut one, whose center may be void, across a face.
            let has_neighbors = !scene.grid.on_nodes || (self.hands_over && solids == [true; 2]);
            self.mark_cell(bundle, strand, cell, has_neighbors);
        } else if is_contact && scene.grid.on_nodes {
            [cell - 1, cell].into_iter().for_each(|cell| self.mark_cell(bundle, strand, cell, false));
        } else if bundle.has_selector && solids[0] != solids[1] {
            // The plain rule gives a whole face to the boundary that picks its center.
            let piece = Piece::at(scene, bundle, strand, stretch);
            let mut center = piece.position;
            for axis in (0..scene.grid.dimensions).filter(|&axis| axis != bundle.axis) {
                center[axis] = piece.face.cell[axis] as f64 + 0.5;
            }
            if piece.boundary(scene, false) != (Piece { position: center, ..piece }).boundary(scene, false) {
                self.mark_cell(bundle, strand, cell - isize::from(solids[0]), false);
            }
        }
    }

    /// Marks the nodes of the cell that a strand passes through at `index`, and perhaps their neighbors.
    #[inline]
    fn mark_cell(&mut self, bundle: &Bundle<'_>, strand: &Strand, index: isize, has_neighbors: bool) {
        let (scene, count) = (self.scene, self.marked.len() as isize);
        let index = if (0..count).contains(&index) { index } else { index.rem_euclid(count) };
        let bit = 1 << (strand.octant + 8 * usize::from(has_neighbors));
        if self.marked[index as usize] & bit != 0 {
            return;
        }
        self.marked[index as usize] |= bit;
        let mut cell = scene.cell_of_octant(bundle.column, strand.octant);
        cell[bundle.axis] = index;
        let axes = 0..scene.grid.dimensions;
        let width = |axis| 1 + isize::from(scene.grid.on_nodes && axes.contains(&axis));
        for node in Region::new(std::array::from_fn(|axis| cell[axis]..cell[axis] + width(axis))).each_cell()
        {
            self.mark_node(node);
            for axis in axes.clone().filter(|_| has_neighbors) {
                [-1, 1].into_iter().for_each(|by| self.mark_node(shifted(node, axis, by)));
            }
        }
    }

    fn mark_node(&self, node: Place) {
        let (scene, node) = (self.scene, self.scene.grid.wrapped(node));
        if scene.grid.region().contains(node)
            && (0..3).all(|axis| scene.is_near(axis, node[axis], NODE_MARGIN))
        {
            self.marks.set(node);
        }
    }
}

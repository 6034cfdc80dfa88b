//! The discretization: what the cells around a node, and any fixed region, add to its equation.
//!
//! Each node gathers its own terms in a fixed order, so they do not depend on the split.

mod faces;

use std::array::from_fn;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Sums;
use super::cells::{Cell, Varying, uniform_cells};
use crate::body::{Body, cell_at_corner};
use crate::boundary_nodes::{BoundaryNodes, Contact, FixedNode, Term};
use crate::case_fields::{FieldId, Values, point_of};
use crate::params::Params;
use crate::stencil::{self, LANES, LINKS, LOAD, WEIGHT};
use halite_base::Result;
use halite_grid::{Grid, Region, X, Y, Z};
use halite_numerics::{Finder, Scope};

/// What all rows share.
pub struct Rows<'a> {
    pub params: &'a Params,
    cells: Grid,
    volume: f64,
    /// The part of it that each corner has, and what that makes of a conductivity along each axis.
    share: f64,
    per_conductivity: [f64; 3],
    /// By material: its cells, if they are solid and all alike.
    pub uniform: Vec<Option<Cell>>,
    /// Their labels are the material, and for a boundary the void that it faces.
    surfaces: Finder,
    regions: Finder,
    /// By boundary or fixed region: whether its selectors have matched anything.
    selects: Vec<AtomicBool>,
    /// By boundary: whether it passes heat through a staircase, and leaves `smooth` open.
    has_steps: Vec<AtomicBool>,
}

pub struct Slab<'a> {
    pub rows: &'a Rows<'a>,
    pub body: &'a Body,
    pub values: Values<'a>,
    pub cells: Varying,
}

/// Some rows, assembled.
#[derive(Default)]
pub struct Piece {
    pub bricks: Vec<f64>,
    /// For each of the bricks: its hash, and how many segments in a row have it.
    pub runs: Vec<(u128, usize)>,
    pub boundary_nodes: BoundaryNodes,
    pub sums: Sums,
}

/// A node while it is assembled.
struct Node {
    place: [isize; 3],
    offset: usize,
    /// By corner.
    materials: [u16; 8],
    /// A brick's columns.
    terms: [f64; LINKS + 7],
    /// The last boundary that fixes it, and its temperature.
    fixed_by: Option<(usize, FieldId)>,
}

impl<'a> Rows<'a> {
    pub fn new(params: &'a Params) -> Result<Self> {
        let (design, grid) = (&params.design, params.grid);
        let share = grid.cell_volume() / f64::from(1 << grid.dimensions);
        let surfaces = design.surfaces.iter().map(|surface| {
            Scope::new(&surface.entry.bounds, [surface.material, surface.facing].map(|it| it.map(u32::from)))
        });
        let regions = design
            .fixed
            .iter()
            .map(|patch| Scope::new(&patch.entry.bounds, [patch.material.map(u32::from), None]));
        Ok(Self {
            params,
            surfaces: Finder::new(surfaces.zip(0..)),
            regions: Finder::new(regions.zip(0..)),
            share,
            per_conductivity: grid.spacing.map(|spacing| 2.0 * share / (spacing * spacing)),
            cells: grid.case_cells(),
            volume: grid.cell_volume(),
            uniform: uniform_cells(design)?,
            selects: design.boundaries().map(|_| false.into()).collect(),
            has_steps: design.surfaces.iter().map(|_| false.into()).collect(),
        })
    }

    /// Whether each boundary, and each fixed region, has matched anything.
    pub fn selects(&self) -> (Vec<bool>, Vec<bool>) {
        let mut of_surfaces: Vec<bool> =
            self.selects.iter().map(|flag| flag.load(Ordering::Relaxed)).collect();
        let of_regions = of_surfaces.split_off(self.params.design.surfaces.len());
        (of_surfaces, of_regions)
    }

    pub fn has_steps(&self) -> Vec<bool> {
        self.has_steps.iter().map(|flag| flag.load(Ordering::Relaxed)).collect()
    }

    /// Adds what cells at one corner of their nodes give them. `columns` are a brick's, and then the capacity's.
    #[inline]
    fn add_corner<const N: usize>(&self, corner: usize, cells: [&Cell; N], columns: &mut [[f64; N]]) {
        let dimensions = self.params.grid.dimensions;
        let mut add = |column: usize, values: [f64; N], factor: f64| {
            columns[column].iter_mut().zip(values).for_each(|(sum, value)| *sum += value * factor);
        };
        for axis in 0..dimensions {
            let column = LINKS + 2 * axis + (corner >> axis & 1);
            add(column, cells.map(|cell| cell.conductivity[axis]), self.per_conductivity[axis]);
        }
        add(LOAD, cells.map(|cell| cell.source), self.share);
        add(LINKS + 2 * dimensions, cells.map(|cell| cell.capacity), self.share);
    }

    fn note_match(&self, boundary: usize, matches: impl FnOnce() -> bool) {
        if !self.selects[boundary].load(Ordering::Relaxed) && matches() {
            self.selects[boundary].store(true, Ordering::Relaxed);
        }
    }
}

impl Slab<'_> {
    /// Whole rows of this slab.
    pub fn assemble(&self, nodes: &Region) -> Result<Piece> {
        let (design, stored, mut piece) =
            (&self.rows.params.design, self.body.stored_region(), Piece::default());
        let mut last_plain = None;
        for segment in nodes.pieces([LANES, 1, 1]) {
            let (first, count) = (stored.index_of(segment.start), segment.cells());
            let inner = self.inner_material(&segment, first);
            let plain = inner
                .filter(|&it| design.solid(it).is_none() || self.rows.uniform[usize::from(it)].is_some());
            if let (true, Some((material, run))) = (plain == last_plain, plain.zip(piece.runs.last_mut())) {
                run.1 += 1;
                let cell = self.rows.uniform.get(usize::from(material)).and_then(Option::as_ref);
                piece.sums.nodes += cell.map_or(0, |_| LANES as u64);
                cell.into_iter().for_each(|cell| self.count_cells(&mut piece.sums, cell, LANES));
                continue;
            }
            let mut columns = [[0.0; LANES]; LINKS + 7];
            if inner == plain {
                for lane in 0..count {
                    let place = [segment.start[X] + lane as isize, segment.start[Y], segment.start[Z]];
                    let terms = self.node(place, first + lane, &mut piece)?;
                    columns.iter_mut().zip(terms).for_each(|(column, term)| column[lane] = term);
                }
            } else {
                self.add_varying_cells(segment.start, &mut columns, &mut piece.sums);
            }
            let brick = columns[..stencil::columns(self.rows.params)].as_flattened();
            piece.bricks.extend(brick);
            piece.runs.push((stencil::hash(brick), 1));
            last_plain = plain;
        }
        Ok(piece)
    }

    /// The one material around a whole segment, if none of its nodes can be fixed.
    fn inner_material(&self, segment: &Region, first: usize) -> Option<u16> {
        let (Body { materials, steps_back, .. }, material) = (self.body, self.body.materials[first]);
        let is_alone = |&back: &usize| {
            materials[first - back..][..=LANES].iter().fold(true, |all, &other| all & (other == material))
        };
        let is_inner = segment.cells() == LANES
            && steps_back.iter().step_by(2).all(is_alone)
            && (self.rows.params.design.solid(material).is_none()
                || !self.rows.regions.has_any(&Scope::new(segment, [Some(material.into()), None])));
        is_inner.then_some(material)
    }

    /// What `node` gives each node of an inner segment of a varying solid.
    fn add_varying_cells(&self, first: [isize; 3], columns: &mut [[f64; LANES]], sums: &mut Sums) {
        let dimensions = self.rows.params.grid.dimensions;
        for corner in 0..1 << dimensions {
            let cells = self.cells.from(cell_at_corner(first, corner, dimensions)).first_chunk::<LANES>();
            self.rows.add_corner(corner, cells.expect("they lie in the solid").each_ref(), columns);
        }
        columns[WEIGHT] = [1.0; LANES];
        sums.nodes += LANES as u64;
        self.cells.from(first)[..LANES].iter().for_each(|cell| self.count_cells(sums, cell, 1));
    }

    fn count_cells(&self, sums: &mut Sums, cell: &Cell, count: usize) {
        sums.cells += count as u64;
        sums.generated.add(cell.source * self.rows.volume * count as f64);
        sums.conductivity = from_fn(|axis| sums.conductivity[axis] + cell.conductivity[axis] * count as f64);
    }

    fn node(&self, place: [isize; 3], offset: usize, piece: &mut Piece) -> Result<[f64; LINKS + 7]> {
        let (Params { grid, design, .. }, corners) = (self.rows.params, self.body.steps_back.len());
        let materials =
            from_fn(|corner| self.body.materials[offset - self.body.steps_back[corner % corners]]);
        let mut node = Node { place, offset, materials, terms: [0.0; _], fixed_by: None };
        let solids = self.add_cells(&mut node, &mut piece.sums);
        if solids == 0 {
            return Ok(node.terms);
        }
        piece.sums.nodes += 1;
        if solids < corners {
            self.add_faces(&mut node, piece)?;
        }
        for region in self.regions_near(&node) {
            let (boundary, patch) = (design.surfaces.len() + region, &design.fixed[region]);
            if patch.entry.contains(point_of(grid, place)) {
                self.rows.note_match(boundary, || true);
                piece.boundary_nodes.contacts.push(Contact { node: offset, boundary, ..Contact::default() });
                node.fixed_by = Some((boundary, patch.temperature));
            }
        }
        node.terms[WEIGHT] = node.fixed_by.is_none().into();
        if let Some((boundary, field)) = node.fixed_by {
            let (point, capacity) = (point_of(grid, place), node.terms[LINKS + 2 * grid.dimensions]);
            let temperature = self.values.at(field, place, point)?;
            piece.boundary_nodes.fixed.push(FixedNode { node: offset, boundary, temperature, capacity });
            let term = Term { node: offset, boundary, field, point, factor: 1.0 };
            piece.boundary_nodes.timed_temperatures.extend(design.fields.timed(field).map(|_| term));
        }
        Ok(node.terms)
    }

    /// The fixed regions whose bounds and material a node has, in the case's order.
    fn regions_near(&self, node: &Node) -> Vec<usize> {
        let mut found = Vec::new();
        if self.rows.regions.has_any(&Scope::at(node.place, [None; 2])) {
            for run in node.materials.chunk_by(|a, b| a == b) {
                let scope = Scope::at(node.place, [Some(run[0].into()), None]);
                self.rows.regions.each(&scope, &mut |region| found.push(region));
            }
            found.sort_unstable();
            found.dedup();
        }
        found
    }

    /// Gives the number of solid ones.
    fn add_cells(&self, node: &mut Node, sums: &mut Sums) -> usize {
        let (Params { grid, design, .. }, corners) = (self.rows.params, self.body.steps_back.len());
        let mut solids = 0;
        for (corner, &material) in node.materials[..corners].iter().enumerate() {
            if design.solid(material).is_none() {
                continue;
            }
            let own = || &self.cells.from(cell_at_corner(node.place, corner, grid.dimensions))[0];
            let cell = self.rows.uniform[usize::from(material)].as_ref().unwrap_or_else(own);
            self.rows.add_corner(corner, [cell], node.terms.as_chunks_mut().0);
            solids += 1;
            if corner == corners - 1 {
                self.count_cells(sums, cell, 1);
            }
        }
        solids
    }
}

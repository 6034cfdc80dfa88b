//! A case's shapes as the rays see them, and the part of the lattice that a rank looks at.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Place;
use super::masks::Masks;
use crate::body::Regions;
use crate::design::{Design, Entry, Material, slack};
use crate::params::Params;
use crate::selectors::{Selectors, raise};
use halite_case::solid::Solid;
use halite_case::{Point, Shape};
use halite_grid::{Block, Grid, Region};
use halite_numerics::{Finder, Scope};

/// A row depends on the boxes of the nodes that lie up to this far from it.
pub const NODE_MARGIN: isize = 4;
/// Those depend on the cells up to this far.
pub const CELL_MARGIN: isize = NODE_MARGIN + 4;
/// A solid with less than this share of a cell's volume is a sliver.
pub const SLIVER: f64 = 0.05;
/// Between these cosines to an axis, a surface is slanted.
pub const SLANTED: [f64; 2] = [0.01, 0.9999];
/// A thread takes this many boxes at once.
pub const NODES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Material(u16),
    Region(u16),
    Boundary,
}

/// The intersection of an entry's shapes, without their slack.
pub struct Figure<'a> {
    pub role: Role,
    pub shapes: Vec<Shape>,
    pub composite: Option<&'a Solid>,
    pub is_masked: bool,
    /// Across a cell, wherever it is not flat.
    pub rays: usize,
}

pub struct Scene<'a> {
    pub design: &'a Design,
    pub grid: Grid,
    /// The number of cells, and their size, which is 1 along the z of a plane.
    pub cells: Place,
    pub spacing: Point,
    /// The rank's own nodes, those whose rows are asked for, and those that it stores.
    pub own: Region,
    pub wanted: Region,
    pub stored: Region,
    /// Surfaces that are nearer than this length to each other, or to the plane of a node or a box, coincide.
    pub tolerance: f64,
    /// The materials, then the fixed regions, and then the boundaries.
    pub figures: Vec<Figure<'a>>,
    finder: Finder,
    pub selectors: &'a Selectors<'a>,
    pub masks: &'a Masks,
    contacts: BTreeMap<[u16; 2], f64>,
    /// The rest is by material.
    solids: Vec<bool>,
    /// Whether its conductivity depends on T. The list is empty if none does.
    pub has_law: Vec<bool>,
    /// The first of the materials that conduct as it does, and are joined to it without a contact.
    pub conductors: Vec<u16>,
    /// Whether it has picked anything, even if a later one has then taken that.
    met: Vec<AtomicBool>,
}

fn entries(design: &Design) -> impl Iterator<Item = (&Entry, Role)> {
    let materials = design.materials.iter().zip(0..).map(|(it, index)| (&it.entry, Role::Material(index)));
    let regions = design.fixed.iter().zip(0..).map(|(it, index)| (&it.entry, Role::Region(index)));
    materials.chain(regions).chain(design.surfaces.iter().map(|it| (&it.entry, Role::Boundary)))
}

/// Whether it is plain without any ray that no cell is cut, and that there is no contact to look for.
pub fn follows_grid(Params { grid, design, .. }: &Params) -> bool {
    let (slack, cells) = (slack(grid), grid.case_cells().shape);
    let lies_on_planes = |corner: Point| {
        (0..grid.dimensions).all(|axis| {
            let at = (corner[axis] / grid.spacing[axis]).clamp(0.0, cells[axis] as f64);
            (at - at.round()).abs() * grid.spacing[axis] <= slack
        })
    };
    let follows =
        |shape: Shape| shape.is_flat(grid.dimensions) && shape.bounds().into_iter().all(lies_on_planes);
    design.contacts.is_empty()
        && entries(design).all(|(entry, _)| entry.composite.is_none() && entry.exact_shapes().all(follows))
}

impl<'a> Scene<'a> {
    pub fn new(
        Params { grid, design, .. }: &'a Params,
        block: &Block,
        masks: &'a Masks,
        selectors: &'a Selectors<'a>,
    ) -> Self {
        let figures: Vec<_> = entries(design)
            .map(|(entry, role)| Figure {
                role,
                shapes: entry.exact_shapes().collect(),
                composite: entry.composite.as_deref(),
                is_masked: matches!(role, Role::Material(it) if design.materials[usize::from(it)].mask.is_some()),
                rays: design.rays,
            })
            .collect();
        // Masks are looked up by the cell, and a boundary without shapes has no edge to resolve.
        let is_sought = |(entry, role): (&Entry, Role), index: usize| {
            !entry.is_everywhere() || !(role == Role::Boundary || figures[index].is_masked)
        };
        let sought = entries(design).zip(0..).filter(|&(entry, index)| is_sought(entry, index));
        let has_law = |material: &Material| {
            material.solid.iter().flat_map(|it| &it.conductivity).any(|&id| design.fields.law(id).is_some())
        };
        let has_laws = design.fields.laws().next().is_some();
        Self {
            design,
            grid: *grid,
            cells: grid.case_cells().region().end,
            spacing: from_fn(|axis| if axis < grid.dimensions { grid.spacing[axis] } else { 1.0 }),
            own: block.own_nodes(),
            wanted: block.grown(1),
            stored: block.stored_region(),
            tolerance: design.tolerance(grid),
            finder: Finder::new(
                sought.map(|((entry, _), index)| (Scope::new(&entry.bounds, [None; 2]), index)),
            ),
            selectors,
            masks,
            solids: design.materials.iter().map(|material| material.solid.is_some()).collect(),
            contacts: design.contacts.iter().copied().collect(),
            has_law: design.materials.iter().filter(|_| has_laws).map(has_law).collect(),
            conductors: (0..design.materials.len() as u16).collect(),
            met: design.materials.iter().map(|_| false.into()).collect(),
            figures,
        }
    }

    /// Puts into `found` the figures whose bounds meet some cells, in the order in which they are painted.
    pub fn find_figures(&self, cells: &Region, found: &mut Vec<usize>) {
        found.clear();
        self.finder.each(&Scope::new(cells, [None; 2]), &mut |figure| found.push(figure));
        found.sort_unstable();
    }

    /// False only if no more than one solid lies within a few cells of a node.
    pub fn may_be_layered(&self, node: Place) -> bool {
        let near = node.map(|index| index - NODE_MARGIN..index + NODE_MARGIN);
        let (near, mut solids) = (hull(&self.grid, &Region::new(near), 0), 0);
        self.finder.each(&Scope::new(&near, [None; 2]), &mut |figure| {
            solids += usize::from(self.solids.get(figure) == Some(&true));
        });
        solids > 1 || (!self.masks.is_empty() && self.design.solids().nth(1).is_some())
    }

    /// The material may be `UNPAINTED`.
    #[inline]
    pub fn is_solid(&self, material: u16) -> bool {
        self.solids.get(usize::from(material)) == Some(&true)
    }

    /// The resistance between two materials, if the case gives one.
    #[inline]
    pub fn contact(&self, first: u16, second: u16) -> Option<f64> {
        self.contacts.get(&[first.min(second), first.max(second)]).copied()
    }

    /// Whether a boundary fixes the nodes that it touches. With unknowns in cells, it is a film instead.
    pub fn fixes_nodes(&self, boundary: usize) -> bool {
        self.grid.on_nodes && self.design.surfaces[boundary].temperature.is_some()
    }

    /// Whether two materials count as one home, as the two halves of a shape that crosses a periodic side do.
    #[inline]
    pub fn is_alike(&self, first: u16, second: u16) -> bool {
        let conductor = |material: u16| self.conductors.get(usize::from(material));
        first == second || conductor(first).is_some_and(|it| Some(it) == conductor(second))
    }

    /// Whether a contact or a poorer solid may part one solid from another in the same box.
    pub fn has_partings(&self) -> bool {
        !self.contacts.is_empty() || self.design.solids().nth(2).is_some()
    }

    pub fn was_met(&self, material: usize) -> bool {
        self.met[material].load(Ordering::Relaxed)
    }

    #[inline]
    pub fn note_met(&self, material: usize) {
        raise(&self.met[material]);
    }

    /// The offset of the node at a place, or of the one whose periodic image that is, if it is the rank's own.
    pub fn own_node(&self, place: Place) -> Option<usize> {
        Some(self.grid.wrapped(place)).filter(|&it| self.own.contains(it)).map(|it| self.stored.index_of(it))
    }

    /// Whether an index along an axis lies within `margin` of the wanted nodes or of their periodic images.
    #[inline]
    pub fn is_near(&self, axis: usize, index: isize, margin: isize) -> bool {
        let (start, end) = (self.wanted.start[axis] - margin, self.wanted.end[axis] + margin);
        match self.grid.periodic[axis] {
            true => (index - start).rem_euclid(self.cells[axis]) < end - start,
            false => (start..end).contains(&index),
        }
    }

    /// The wanted places that are a node or its periodic images.
    pub fn images(&self, node: Place) -> impl Iterator<Item = Place> {
        let along = move |axis: usize| {
            let (period, wanted) = (self.cells[axis], self.wanted.range(axis));
            let (first, step) = match self.grid.periodic[axis] {
                true => (wanted.start + (node[axis] - wanted.start).rem_euclid(period), period as usize),
                false => (if node[axis] < wanted.start { wanted.end } else { node[axis] }, usize::MAX),
            };
            (first..wanted.end).step_by(step)
        };
        along(2).flat_map(move |z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])))
    }

    #[inline]
    pub fn position_of(&self, node: Place) -> Point {
        let within = if self.grid.on_nodes { 0.0 } else { 0.5 };
        from_fn(|axis| if axis < self.grid.dimensions { node[axis] as f64 + within } else { 0.0 })
    }

    /// The ends of a node's box along an axis, which stop at a side that is not periodic.
    #[inline]
    pub fn box_along(&self, axis: usize, node: Place) -> [f64; 2] {
        let middle = self.position_of(node)[axis];
        let ends = [middle - 0.5, middle + 0.5];
        if self.grid.periodic[axis] { ends } else { ends.map(|end| end.clamp(0.0, self.cells[axis] as f64)) }
    }

    /// The cell that has one octant of a node's box. Bit a of the octant says that it lies above the node along axis a.
    #[inline]
    pub fn cell_of_octant(&self, node: Place, octant: usize) -> Place {
        let is_below =
            |axis: usize| self.grid.on_nodes && axis < self.grid.dimensions && octant >> axis & 1 == 0;
        self.grid.wrapped(from_fn(|axis| node[axis] - isize::from(is_below(axis))))
    }

    /// The cell that holds a position, or else the nearest one.
    pub fn cell_at(&self, position: Point) -> Place {
        let cell = self.grid.wrapped(position.map(|at| at.floor() as isize));
        from_fn(|axis| cell[axis].clamp(0, self.cells[axis] - 1))
    }

    /// Where a position lies in space, or its image if it is beyond a periodic side.
    #[inline]
    pub fn point_at(&self, position: Point) -> Point {
        self.lengths(from_fn(|axis| match self.grid.periodic[axis] {
            true => position[axis].rem_euclid(self.cells[axis] as f64),
            false => position[axis],
        }))
    }

    #[inline]
    pub fn lengths(&self, in_cells: Point) -> Point {
        from_fn(|axis| in_cells[axis] * self.spacing[axis])
    }

    /// The position that a length along a direction in space leads to.
    pub fn advanced(&self, position: Point, direction: Point, length: f64) -> Point {
        from_fn(|axis| position[axis] + length * direction[axis] / self.spacing[axis])
    }

    pub fn least_spacing(&self) -> f64 {
        self.grid.used(&self.spacing).iter().copied().fold(f64::INFINITY, f64::min)
    }
}

/// The places of a grid around `wanted`. Where they pass a periodic side, that is the whole axis.
pub fn hull(grid: &Grid, wanted: &Region, margin: isize) -> Region {
    Region::new(from_fn(|axis| {
        let (start, end, count) =
            (wanted.start[axis] - margin, wanted.end[axis] + margin, grid.shape[axis] as isize);
        if grid.periodic[axis] && (start < 0 || end > count) {
            0..count
        } else {
            start.max(0)..end.min(count)
        }
    }))
}

#[inline]
pub fn shifted(mut place: Place, axis: usize, by: isize) -> Place {
    place[axis] += by;
    place
}

/// Along a link: toward −x, +x, −y and so on.
pub fn neighbor(place: Place, link: usize) -> Place {
    shifted(place, link / 2, [-1, 1][link % 2])
}

#[inline]
pub fn sum(a: Point, b: Point) -> Point {
    from_fn(|axis| a[axis] + b[axis])
}

//! Which boundary takes an exposed face, and which fixed regions hold a point.

use std::sync::atomic::{AtomicBool, Ordering};

use super::design::Design;
use super::params::Params;
use halite_case::Point;
use halite_numerics::{Finder, Scope};

/// A cell's face, or the place where a ray passes between solid and void.
#[derive(Clone, Copy)]
pub struct Face {
    /// Behind it.
    pub cell: [isize; 3],
    /// The solid behind, and what lies in front.
    pub materials: [u16; 2],
    /// Twice the axis that is nearest to its outward normal, plus one if that points up.
    pub heading: usize,
    pub is_on_side: bool,
}

/// Boundaries and fixed regions are known by their places among `Design::boundaries`.
pub struct Selectors<'a> {
    design: &'a Design,
    tolerance: f64,
    /// Their labels are the material, and for a boundary the void that it faces.
    surfaces: Finder,
    regions: Finder,
    /// Whether each has matched anything, even if a later one has then taken that.
    met: Vec<AtomicBool>,
}

/// Threads that only read a flag do not contend for it.
#[inline]
pub fn raise(flag: &AtomicBool) {
    if !flag.load(Ordering::Relaxed) {
        flag.store(true, Ordering::Relaxed);
    }
}

impl<'a> Selectors<'a> {
    pub fn new(Params { grid, design, .. }: &'a Params) -> Self {
        let scope = |bounds, labels: [Option<u16>; 2]| Scope::new(bounds, labels.map(|it| it.map(u32::from)));
        let surfaces = design.surfaces.iter().map(|it| scope(&it.entry.bounds, [it.material, it.facing]));
        let regions = design.fixed.iter().map(|it| scope(&it.entry.bounds, [it.material, None]));
        Self {
            design,
            tolerance: design.tolerance(grid),
            surfaces: Finder::new(surfaces.zip(0..)),
            regions: Finder::new(regions.zip(design.surfaces.len()..)),
            met: design.boundaries().map(|_| false.into()).collect(),
        }
    }

    /// The last one whose selectors all match. If the face `counts`, all that match are noted as met.
    #[inline]
    pub fn boundary(&self, face: &Face, point: impl Fn() -> Point, counts: bool) -> Option<usize> {
        let matches = |boundary: usize| {
            let surface = &self.design.surfaces[boundary];
            (surface.sides.is_empty() || (face.is_on_side && surface.sides.contains(&face.heading)))
                && (surface.normals.is_empty() || surface.normals.contains(&face.heading))
                && (surface.entry.is_everywhere() || surface.entry.contains_within(point(), self.tolerance))
        };
        let scope = Scope::at(face.cell, face.materials.map(|material| Some(material.into())));
        self.surfaces.each(&scope, &mut |boundary| {
            if counts && !self.met[boundary].load(Ordering::Relaxed) && matches(boundary) {
                self.note_met(boundary);
            }
        });
        self.surfaces.last(&scope, matches)
    }

    /// The fixed regions that hold a point at a place and have one of the materials, in the case's order.
    pub fn regions_at(&self, place: [isize; 3], point: Point, materials: &[u16]) -> Vec<usize> {
        let mut found = Vec::new();
        for run in materials.chunk_by(|a, b| a == b) {
            self.regions.each(&Scope::at(place, [Some(run[0].into()), None]), &mut |it| found.push(it));
        }
        found.sort_unstable();
        found.dedup();
        found.retain(|&it| self.design.fixed[it - self.design.surfaces.len()].entry.contains(point));
        found.iter().for_each(|&region| self.note_met(region));
        found
    }

    pub fn note_met(&self, boundary: usize) {
        raise(&self.met[boundary]);
    }

    pub fn into_met(self) -> Vec<bool> {
        self.met.into_iter().map(AtomicBool::into_inner).collect()
    }
}

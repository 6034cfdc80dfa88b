//! The materials and fixed regions along one ray.

use std::array::from_fn;

use super::scene::{Role, Scene};
use crate::body::UNPAINTED;
use halite_case::Point;
use halite_case::ray::{Crossing, Hits, Ray, Span};
use halite_grid::Region;

/// A ray's image is repeated this many cells beyond a periodic side.
const IMAGE_CELLS: f64 = 4.0;

/// A part of a ray that has one material and one fixed region or none.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub start: f64,
    /// Of the surface at its start, on the side that the ray goes to.
    pub normal: Point,
    pub material: u16,
    pub region: Option<u16>,
}

/// Stretches in the order of a ray. The first and the last are endless and unpainted.
#[derive(Clone, Debug, Default)]
pub struct Line {
    pub stretches: Vec<Stretch>,
}

/// A figure, and the part of a ray on which it may be painted.
#[derive(Clone, Copy)]
pub struct Coat {
    pub figure: usize,
    pub within: Span,
}

/// Crossings within this `tolerance` are one. Where `at` counts cells, they snap to its multiples of a half too.
#[derive(Clone, Copy)]
pub struct Snap {
    pub tolerance: f64,
    pub is_in_cells: bool,
}

impl Coat {
    /// `hits` are the ray's on the figure's composite.
    #[inline]
    pub fn each_span(&self, scene: &Scene<'_>, ray: &Ray, hits: Option<&Hits>, mut visit: impl FnMut(Span)) {
        let figure = &scene.figures[self.figure];
        let convex =
            figure.shapes.iter().try_fold(self.within, |span, shape| span.intersection(shape.trace(ray)?));
        match (convex, figure.composite, hits) {
            (Some(span), None, _) => visit(span),
            (Some(span), _, Some(hits)) => {
                hits.spans().filter_map(|it| span.intersection(it)).for_each(visit)
            }
            _ => {}
        }
    }
}

impl Line {
    pub fn clear(&mut self) {
        self.stretches.clear();
        let start = f64::NEG_INFINITY;
        self.stretches.push(Stretch { start, normal: [0.0; 3], material: UNPAINTED, region: None });
    }

    #[inline]
    pub fn end_of(&self, stretch: usize) -> f64 {
        self.stretches.get(stretch + 1).map_or(f64::INFINITY, |next| next.start)
    }

    /// The stretch that starts at or goes on from a place.
    #[inline]
    pub fn stretch_from(&self, at: f64) -> usize {
        self.stretches.partition_point(|stretch| stretch.start <= at) - 1
    }

    /// Coats must come in the order of their figures.
    #[inline]
    pub fn paint(&mut self, scene: &Scene<'_>, coat: &Coat, ray: &Ray, hits: Option<&Hits>, snap: Snap) {
        coat.each_span(scene, ray, hits, |Span { enter, leave }| {
            if leave.at - enter.at <= snap.tolerance {
                return;
            }
            let (first, end) = (self.split(enter, snap), self.split(leave, snap));
            let covered = self.stretches[first..end].iter_mut();
            match scene.figures[coat.figure].role {
                Role::Material(material) => {
                    covered.for_each(|stretch| stretch.material = material);
                    scene.note_met(coat.figure);
                }
                Role::Region(region) => {
                    let only = scene.design.fixed[usize::from(region)].material;
                    let picked = covered.filter(|stretch| only.is_none_or(|it| it == stretch.material));
                    picked.for_each(|stretch| stretch.region = Some(region));
                }
                Role::Boundary => {}
            }
        });
    }

    /// Gives the stretch that then starts at the crossing.
    #[inline]
    fn split(
        &mut self,
        Crossing { mut at, normal }: Crossing,
        Snap { tolerance, is_in_cells }: Snap,
    ) -> usize {
        let plane = (2.0 * at + 0.5) as i64 as f64 / 2.0;
        if is_in_cells && (at - plane).abs() <= tolerance {
            at = plane;
        }
        let last = self.stretches.iter().rposition(|stretch| stretch.start <= at + tolerance).unwrap_or(0);
        if self.stretches[last].start >= at - tolerance {
            self.stretches[last].normal = normal;
            return last;
        }
        self.stretches.insert(last + 1, Stretch { start: at, normal, ..self.stretches[last] });
        last + 1
    }

    /// Removes the surfaces that later coats have covered.
    #[inline]
    pub fn join_equal_stretches(&mut self) {
        self.stretches.dedup_by_key(|stretch| (stretch.material, stretch.region));
    }

    /// Continues what is painted from 0 to `period` beyond both ends. `direction` is the normal where they join.
    pub fn repeat(&mut self, period: f64, direction: Point) {
        let [first, last] = [self.stretch_from(0.0), self.stretch_from(period.next_down())];
        let mut pattern = self.stretches[first..=last].to_vec();
        (pattern[0].start, pattern[0].normal) = (0.0, direction);
        self.clear();
        let (outside, images) = (self.stretches[0], (IMAGE_CELLS / period).ceil() as i32);
        for shift in (-images..=images).map(|image| f64::from(image) * period) {
            self.stretches.extend(pattern.iter().map(|&it| Stretch { start: it.start + shift, ..it }));
        }
        self.stretches.push(Stretch { start: f64::from(images + 1) * period, ..outside });
    }

    /// From a position along a unit vector, for a `length` of a few cells. `at` is a length too.
    pub fn across(scene: &Scene<'_>, position: Point, direction: Point, length: f64) -> Self {
        let (mut line, mut figures) = (Self::default(), Vec::new());
        line.clear();
        let snap = Snap { tolerance: scene.tolerance, is_in_cells: false };
        for leg in legs(scene, position, direction, length).windows(2) {
            let within = Span { enter: leg[0], leave: leg[1] };
            let half = (leg[1].at - leg[0].at) / 2.0;
            let middle = scene.advanced(position, direction, leg[0].at + half);
            let is_inside = |axis: usize| (0.0..=scene.cells[axis] as f64).contains(&middle[axis]);
            if !(0..scene.grid.dimensions).all(|axis| scene.grid.periodic[axis] || is_inside(axis)) {
                continue;
            }
            let ray = Ray { origin: scene.point_at(middle), direction };
            let (ray, cell) = (Ray { origin: ray.point(-leg[0].at - half), ..ray }, scene.cell_at(middle));
            scene.find_figures(&Region::new(cell.map(|index| index - 1..index + 2)), &mut figures);
            figures.retain(|&it| !scene.figures[it].is_masked && scene.figures[it].role != Role::Boundary);
            figures.extend(scene.masks.materials_at(cell));
            figures.sort_unstable();
            for &figure in &figures {
                let hits = scene.figures[figure].composite.map(|it| it.trace(&ray));
                line.paint(scene, &Coat { figure, within }, &ray, hits.as_ref(), snap);
            }
        }
        line.join_equal_stretches();
        line
    }

    /// At a position that lies clear of all surfaces.
    pub fn material_at(scene: &Scene<'_>, position: Point) -> u16 {
        let line = Self::across(scene, position, [1.0, 0.0, 0.0], 2.0 * scene.tolerance);
        line.stretches[line.stretch_from(0.0)].material
    }

    /// The stretches from 0 to `length`, each cut to that range and with its end.
    pub fn up_to(&self, length: f64) -> impl Iterator<Item = (Stretch, f64)> {
        let stretches = self.stretches.iter().enumerate().skip(self.stretch_from(0.0));
        stretches.take_while(move |(_, stretch)| stretch.start < length).map(move |(index, &it)| {
            (Stretch { start: it.start.max(0.0), ..it }, self.end_of(index).min(length))
        })
    }
}

/// The ends of a short ray, and between them where it passes a side of the grid or, if there are masks, of a cell.
fn legs(scene: &Scene<'_>, position: Point, direction: Point, length: f64) -> Vec<Crossing> {
    let mut ends = [0.0, length].map(|at| Crossing { at, normal: direction }).to_vec();
    let last = scene.advanced(position, direction, length);
    for axis in 0..scene.grid.dimensions {
        let (from, to) = (position[axis], last[axis]);
        let normal = from_fn(|other| if other == axis { direction[axis].signum() } else { 0.0 });
        let planes = from.min(to).floor() as isize + 1..from.max(to).ceil() as isize;
        let planes = planes.filter(|plane| !scene.masks.is_empty() || plane % scene.cells[axis] == 0);
        ends.extend(
            planes.map(|plane| Crossing { at: length * (plane as f64 - from) / (to - from), normal }),
        );
    }
    ends.sort_by(|a, b| a.at.total_cmp(&b.at));
    ends
}

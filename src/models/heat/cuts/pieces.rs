//! The exposed surface, as the rays find it.

use super::bundle::{Bundle, Strand};
use super::scene::{Scene, sum};
use crate::selectors::Face;
use halite_case::Point;
use halite_case::ray::{difference, dot};

/// Where one ray passes between solid and void.
#[derive(Clone, Copy)]
pub struct Piece {
    pub position: Point,
    /// Outward.
    pub normal: Point,
    pub area: f64,
    pub face: Face,
}

/// Neighboring pieces in one box that have the same boundary and material, and face nearly the same way.
pub struct Patch {
    /// `None` if it is insulated.
    pub boundary: Option<usize>,
    pub area: f64,
    /// Sums over the pieces, each times its area: the offset from the node, the normal, and the node's depth below it.
    pub offsets: Point,
    pub normals: Point,
    pub depths: f64,
    /// The piece that lies nearest to the patch's middle, and its squared distance from there.
    pub sample: Piece,
    distance: f64,
}

impl Piece {
    /// At the start of a stretch, of which either it or the one before is solid.
    #[inline]
    pub fn at(scene: &Scene<'_>, bundle: &Bundle<'_>, strand: &Strand, stretch: usize) -> Self {
        let (axis, [before, after]) =
            (bundle.axis, [stretch - 1, stretch].map(|it| &strand.line.stretches[it]));
        let (at, leaves) = (after.start, scene.is_solid(before.material));
        let mut cell = scene.cell_of_octant(bundle.column, strand.octant);
        let whole = (at + 1.0) as isize - 1;
        cell[axis] = whole - isize::from(leaves && at == whole as f64);
        let is_on_side = !scene.grid.periodic[axis] && (at == 0.0 || at == scene.cells[axis] as f64);
        let (normal, materials) = match leaves {
            true => (after.normal, [before.material, after.material]),
            false => (after.normal.map(|part| -part), [after.material, before.material]),
        };
        // Rounding decides no tie between the axes.
        let nearer = |a: usize, b: usize| if normal[b].abs() > normal[a].abs() + 1e-9 { b } else { a };
        let nearest = if is_on_side { axis } else { nearer(nearer(0, 1), 2) };
        let heading = 2 * nearest + usize::from(normal[nearest] > 0.0);
        Self {
            position: bundle.position(strand, at),
            normal,
            area: strand.section * normal[axis].abs(),
            face: Face { cell: scene.grid.wrapped(cell), materials, heading, is_on_side },
        }
    }

    #[inline]
    pub fn boundary(&self, scene: &Scene<'_>, counts: bool) -> Option<usize> {
        scene.selectors.boundary(&self.face, || scene.point_at(self.position), counts)
    }
}

impl Patch {
    pub fn material(&self) -> u16 {
        self.sample.face.materials[0]
    }

    /// Adds a piece to the patch that it belongs to, among those of the node at `center`.
    /// With `is_by_cell`, a patch stays within one cell.
    #[inline]
    pub fn add(
        patches: &mut Vec<Self>,
        scene: &Scene<'_>,
        center: Point,
        piece: Piece,
        boundary: Option<usize>,
        is_by_cell: bool,
    ) {
        let (face, offset) = (&piece.face, difference(piece.position, center));
        let fits = |patch: &Self| {
            (patch.boundary, patch.sample.face.heading, patch.material())
                == (boundary, face.heading, face.materials[0])
                && (!is_by_cell || patch.sample.face.cell == face.cell)
        };
        let place = patches.iter().rposition(fits).unwrap_or_else(|| {
            let (offsets, normals, distance) = ([0.0; 3], [0.0; 3], f64::INFINITY);
            patches.reserve_exact(1);
            patches.push(Self {
                boundary,
                area: 0.0,
                offsets,
                normals,
                depths: 0.0,
                sample: piece,
                distance,
            });
            patches.len() - 1
        });
        let patch = &mut patches[place];
        patch.area += piece.area;
        patch.offsets = sum(patch.offsets, offset.map(|part| part * piece.area));
        patch.normals = sum(patch.normals, piece.normal.map(|part| part * piece.area));
        patch.depths += piece.area * dot(piece.normal, scene.lengths(offset));
        let middle = if is_by_cell && scene.grid.on_nodes { 0.25 } else { 0.0 };
        let distance = offset.iter().map(|part| (part.abs() - middle).powi(2)).sum();
        if distance < patch.distance {
            (patch.sample, patch.distance) = (piece, distance);
        }
    }
}

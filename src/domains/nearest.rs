//! Finding the particles that are nearest to another, through the periodic images of the box.

use super::assignment::Candidate;
use super::space::{Point, Space};
use super::tree::{Bounds, Search, Site, Tree};
use halite_grid::{X, Y, Z};

/// Far more than an image's coordinates are rounded by, so that no equal is passed over.
const SLACK: f64 = 1e-6;

struct Nearest<'a> {
    space: &'a Space,
    anchor: Point,
    range: f64,
    most: usize,
    found: Vec<Candidate>,
    /// The square of the distance beyond which nothing better lies.
    reach: f64,
}

/// At most `most` of the tree's particles that lie within `range` of any of the anchors, by rising
/// distance and then by number. A candidate's cost is its squared distance. All points lie in the box.
pub fn nearest(
    space: &Space,
    tree: &Tree,
    anchors: impl Iterator<Item = Point>,
    range: f64,
    most: usize,
) -> Vec<Candidate> {
    let reach = (range + SLACK).powi(2).min(f64::MAX);
    let mut search = Nearest { space, anchor: [0.0; 3], range, most, found: Vec::new(), reach };
    for anchor in anchors {
        search.anchor = anchor;
        for behind in space.images_along(Z) {
            let z = anchor[Z] + behind * space.length(Z);
            for above in space.images_along(Y) {
                let point = space.row_image([anchor[X], anchor[Y], z], above);
                if space.gap(point, Y).powi(2) + space.gap(point, Z).powi(2) <= search.reach {
                    space.images_along_x(point).for_each(|image| tree.search(image, &mut search));
                }
            }
        }
    }
    search.found
}

impl Nearest<'_> {
    /// A particle comes once for each pair of anchors and for each image, and its least distance counts.
    fn offer(&mut self, candidate: Candidate) {
        match self.found.iter().position(|known| known.index == candidate.index) {
            Some(known) if self.found[known] <= candidate => return,
            Some(known) => drop(self.found.remove(known)),
            None => {}
        }
        self.found.insert(self.found.partition_point(|known| *known < candidate), candidate);
        self.found.truncate(self.most);
        if let Some(last) = self.found.get(self.most - 1) {
            self.reach = (last.cost.sqrt() + SLACK).powi(2);
        }
    }
}

/// Boxes are judged from one image of the anchor, but points by the rule of the nearest image.
impl Search for Nearest<'_> {
    #[inline]
    fn enters(&self, _: Point, _: &Bounds, squared: f64) -> bool {
        squared <= self.reach
    }

    #[inline]
    fn meet(&mut self, from: Point, sites: &[Site]) {
        for &(at, index) in sites {
            if (0..3).map(|axis| (at[axis] - from[axis]).powi(2)).sum::<f64>() <= self.reach {
                let cost: f64 = self.space.displacement(self.anchor, at).iter().map(|part| part * part).sum();
                if cost.sqrt() <= self.range {
                    self.offer(Candidate { cost, index });
                }
            }
        }
    }
}

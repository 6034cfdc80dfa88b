//! The hexagonal order of particles in a plane, and its defects (Nelson and Halperin 1979).
//!
//! A particle's ψ₆ is the mean of exp(6iθ) over the bonds to its Voronoi neighbors.

use num_complex::Complex64;

use super::space::Space;
use super::tracker::{Detection, Order};
use super::tree::Tree;
use super::voronoi::Cell;
use halite_device::cpu::Pool;
use halite_grid::X;

/// The particles that a thread takes at once.
const GRAIN: usize = 256;

fn order_of(cell: &Cell) -> Option<Order> {
    let (mut neighbors, mut sum) = (0, Complex64::ZERO);
    for bond in cell.bonds() {
        let bond = bond.map(|[x, y]| Complex64::new(x, y))?;
        let twice_turned = bond * bond / bond.norm_sqr();
        sum += twice_turned * twice_turned * twice_turned;
        neighbors += 1;
    }
    Some(Order { neighbors, psi6: sum / f64::from(neighbors) })
}

/// Gives each detection its order. `space` is 2D or a slice.
pub fn measure(pool: &Pool, space: &Space, detections: &mut [Detection]) {
    let (plane, up) = space.plane();
    let place = |detection: &Detection| {
        let particle = &detection.particle;
        (!particle.percolates()).then(|| [particle.center[X], particle.center[up], 0.0])
    };
    let tree = Tree::new(detections.iter().filter_map(place).zip(0..).collect());
    pool.for_chunks(detections, GRAIN, 1, |_, detections| {
        let mut cell = Cell::default();
        for detection in detections {
            if let Some(point) = place(detection) {
                cell.cut_out(&plane, &tree, point);
                detection.order = order_of(&cell).unwrap_or(Order::LEFT_OUT);
            }
        }
    });
}

/// The series, as `outputs::ORDER` lists them.
pub fn series(detections: &[Detection]) -> [f64; 5] {
    let orders = detections.iter().map(|detection| &detection.order).filter(|order| order.neighbors > 0);
    let (mut sum, mut moduli, mut counts) = (Complex64::ZERO, 0.0, [0u64; 4]);
    for order in orders {
        sum += order.psi6;
        moduli += order.modulus();
        let kinds = [true, order.neighbors != 6, order.neighbors == 5, order.neighbors == 7];
        counts = std::array::from_fn(|kind| counts[kind] + u64::from(kinds[kind]));
    }
    let [count, defects, fivefold, sevenfold] = counts.map(|count| count as f64);
    [sum.norm_sqr().sqrt() / count, moduli / count, defects, fivefold, sevenfold]
}

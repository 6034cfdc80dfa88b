//! The hexagonal order of particles in a plane, and its defects (Nelson and Halperin 1979).
//!
//! A particle's ψ₆ is the mean of exp(6iθ) over the bonds to its Voronoi neighbors.

use num_complex::Complex64;

use super::space::Space;
use super::tracker::Detection;
use super::tree::Tree;
use super::voronoi::Cell;
use halite_device::cpu::Pool;
use halite_grid::X;

/// The particles that a thread takes at once.
const GRAIN: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub neighbors: u32,
    psi6: Complex64,
}

impl Order {
    /// Of a particle that percolates, or whose cell meets a wall.
    pub const LEFT_OUT: Self = Self { neighbors: 0, psi6: Complex64::new(f64::NAN, f64::NAN) };

    fn of(cell: &Cell) -> Option<Self> {
        let (mut neighbors, mut sum) = (0, Complex64::ZERO);
        for bond in cell.bonds() {
            let bond = bond.map(|[x, y]| Complex64::new(x, y))?;
            let twice_turned = bond * bond / bond.norm_sqr();
            sum += twice_turned * twice_turned * twice_turned;
            neighbors += 1;
        }
        Some(Self { neighbors, psi6: sum / f64::from(neighbors) })
    }

    pub fn modulus(&self) -> f64 {
        self.psi6.norm_sqr().sqrt()
    }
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
                detection.order = Order::of(&cell).unwrap_or(Order::LEFT_OUT);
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

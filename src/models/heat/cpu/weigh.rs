//! The sinks and weights of free nodes. The twin of `kernels/heat/weigh.cu`.

use std::array::from_fn;

use crate::params::Params;
use crate::stencil::{self, LANES, LINKS, SINK, WEIGHT};
use crate::weighing::Weighing;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::Precision;

/// The bricks that are worth a thread's while.
const PIECE: usize = 256;

pub fn weigh<T: Real>(pool: &Pool, params: &Params, bricks: &mut [T], weighing: Weighing) -> [u64; 3] {
    let (columns, capacity) = (stencil::columns(params), LINKS + 2 * params.grid.dimensions);
    let found = pool.map_chunks(bricks.as_chunks_mut::<LANES>().0, PIECE * columns, 1, |_, bricks| {
        let mut found = [0; 3];
        for brick in bricks.chunks_mut(columns) {
            let mut is_usable = true;
            for (lane, weight) in brick[WEIGHT].into_iter().enumerate() {
                if weight > T::ZERO {
                    let value = |column: &[T; LANES]| column[lane].to_f64();
                    let links = brick[LINKS..capacity].iter().map(value).sum();
                    let [sink, weight] = weighing
                        .of(value(&brick[SINK]), brick.get(capacity).map_or(0.0, value), links)
                        .map(T::from_f64);
                    (brick[SINK][lane], brick[WEIGHT][lane]) = (sink, weight);
                    is_usable &= (T::ONE / weight).is_finite();
                    let bits = weight.to_f64().to_bits();
                    (found[0], found[1]) = (bits.max(found[0]), (!bits).max(found[1]));
                }
            }
            found[2] |= u64::from(!(is_usable && brick.as_flattened().iter().all(|value| value.is_finite())));
        }
        found
    });
    from_fn(|n| found.iter().map(|found| found[n]).max().unwrap_or(0))
}

/// Refuses assembled bricks that a run would refuse. It overwrites them.
pub fn check_range(pool: &Pool, params: &Params, bricks: &mut [f64], relaxation: f64) -> Result<()> {
    let weighing = Weighing::new(params, relaxation);
    let found = match params.precision {
        Precision::F64 => weigh(pool, params, bricks, weighing),
        Precision::F32 => {
            weigh(pool, params, &mut Vec::from_iter(bricks.iter().map(|&it| it as f32)), weighing)
        }
    };
    weighing.inverse_diagonals(found, params.precision).map(drop)
}

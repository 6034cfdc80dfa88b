//! Quadratures over the molecules' speeds across the channel, in units of v₀.

use halite_numerics::legendre;

/// Faster molecules weigh under 1e-20.
const TOP_SPEED: f64 = 7.0;

/// A speed, and its share of the molecules. The shares of a quadrature sum to 1.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    pub c: f64,
    pub weight: f64,
}

/// Gauss and Legendre's nodes p, with c = (1 + p)/(1 − p).
pub fn gauss(count: usize, is_duct: bool) -> Vec<Speed> {
    let speed = |(node, weight): (f64, f64)| {
        let c = (1.0 + node) / (1.0 - node);
        Speed { c, weight: weight * libm::exp(-c * c) / (1.0 - node).powi(2) * if is_duct { c } else { 1.0 } }
    };
    normalized(legendre::nodes(count).into_iter().map(speed).filter(|speed| speed.c < TOP_SPEED).collect())
}

/// For a very thin gas between plates. Each decade of speeds down to δ carries as much of its flow, so these are even in ln c.
pub fn logarithmic(delta: f64) -> Vec<Speed> {
    let speeds = (0..).map(|k| 6.0 * libm::exp(-f64::from(k) / 4.0)).take_while(|&c| c > 1e-4 * delta);
    normalized(speeds.map(|c| Speed { c, weight: c * libm::exp(-c * c) }).collect())
}

/// ⟨c²⟩.
pub fn mean_square(speeds: &[Speed]) -> f64 {
    speeds.iter().map(|speed| speed.c * speed.c * speed.weight).sum()
}

/// An error ε in the sum would change the flow rate by about εδ²/5.
fn normalized(mut speeds: Vec<Speed>) -> Vec<Speed> {
    let total: f64 = speeds.iter().map(|speed| speed.weight).sum();
    speeds.iter_mut().for_each(|speed| speed.weight /= total);
    speeds
}

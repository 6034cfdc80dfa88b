//! Radiation between a piece of surface and its surroundings, as a film that depends on the temperature.
//!
//! ```text
//! q = flux + h (ambient − T_s) + ε σ (ambient⁴ − T_s⁴)        T_s = T + R_s q
//! ```

/// σ, in W/(m² K⁴).
pub const STEFAN_BOLTZMANN: f64 = 5.670_374_419e-8;
/// In kelvin. A surface counts as at least this warm, so that it always has a film.
const COLDEST: f64 = 1e-3;
const MOST_NEWTON_STEPS: usize = 50;

/// Where radiation is made linear.
#[derive(Clone, Copy)]
pub enum About<'a> {
    /// By its secant from the ambient temperature to this one, which is safe far from the solution.
    Guess(f64),
    /// By its tangent, where each piece's node has this temperature.
    Nodes(&'a [f64]),
}

/// Temperatures are in kelvin.
#[derive(Clone, Copy)]
pub struct Radiating {
    pub emissivity: f64,
    pub coefficient: f64,
    pub ambient: f64,
    pub flux: f64,
}

impl Radiating {
    /// The coefficient and the ambient temperature of a film that passes as much at `surface`, and at the ambient.
    pub fn secant(&self, surface: f64) -> [f64; 2] {
        let (surface, ambient) = (surface.max(COLDEST), self.ambient);
        let slope = (surface * surface + ambient * ambient) * (surface + ambient);
        [self.coefficient + self.emissivity * STEFAN_BOLTZMANN * slope, ambient]
    }

    /// Those of the film that touches q at `surface`.
    fn tangent(&self, surface: f64) -> [f64; 2] {
        let surface = surface.max(COLDEST);
        let coefficient = self.coefficient + 4.0 * self.emissivity * STEFAN_BOLTZMANN * surface.powi(3);
        [coefficient, surface + self.secant(surface)[0] * (self.ambient - surface) / coefficient]
    }

    /// The tangent at T_s, if the node has the temperature T and lies R_s = `depth` from the surface.
    pub fn tangent_above(&self, node: f64, depth: f64) -> [f64; 2] {
        let mut surface = node;
        for _ in 0..MOST_NEWTON_STEPS {
            let [coefficient, ambient] = self.tangent(surface);
            let depth = depth.max(least_depth(coefficient));
            let next =
                node + depth * (self.flux + coefficient * (ambient - node)) / (1.0 + coefficient * depth);
            // The tangent's error is the square of this change.
            if (std::mem::replace(&mut surface, next) - next).abs() <= 1e-8 * next.abs() {
                break;
            }
        }
        self.tangent(surface)
    }
}

/// Beside a cut, a node may lie outside its surface, and R_s is then negative. This much keeps 1 + h R_s positive.
pub fn least_depth(coefficient: f64) -> f64 {
    -0.5 / coefficient
}

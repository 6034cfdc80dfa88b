//! The time schemes, as formulas.

use crate::pass::DrawKind;
use crate::symbols::{Role, Symbol, Symbols};
use crate::system::{Equation, System};
use halite_case::formula::{Binary, NodeId};

/// The noise of the first field draws on this stream. Those below it are `random`'s.
const FIRST_NOISE_STREAM: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Euler,
    Heun,
    RungeKutta,
    Leapfrog,
    Map,
}

/// One evaluation of the right sides.
#[derive(Clone, Copy)]
pub struct Substep {
    /// Its time, as a part of the step.
    pub time: f64,
    /// What its slope adds to the step.
    weight: f64,
}

impl Scheme {
    /// Each takes its fields from the start of the step and the slope before it.
    pub fn substeps(self) -> &'static [Substep] {
        const SIXTH: f64 = 1.0 / 6.0;
        match self {
            Self::Heun => &[Substep { time: 0.0, weight: 0.5 }, Substep { time: 1.0, weight: 0.5 }],
            Self::RungeKutta => &[
                Substep { time: 0.0, weight: SIXTH },
                Substep { time: 0.5, weight: 2.0 * SIXTH },
                Substep { time: 0.5, weight: 2.0 * SIXTH },
                Substep { time: 1.0, weight: SIXTH },
            ],
            _ => &[Substep { time: 0.0, weight: 1.0 }],
        }
    }

    /// The longest stable step, where the right sides' Jacobian has this spectral radius.
    pub fn step_limit(self, radius: f64) -> f64 {
        match self {
            Self::RungeKutta => 2.6 / radius,
            Self::Leapfrog => 2.0 / radius.sqrt(),
            _ => 2.0 / radius,
        }
    }
}

pub struct Step<'a> {
    pub system: &'a System,
    pub scheme: Scheme,
    pub dt: f64,
    pub has_noise: bool,
}

impl Step<'_> {
    /// What a substep makes of a field: its value for the next substep or step, and any running sum.
    pub fn substep(&self, symbols: &mut Symbols, number: usize, index: usize) -> (NodeId, Option<NodeId>) {
        let (field, substeps) = (&self.system.fields[index], self.scheme.substeps());
        match self.scheme {
            Scheme::Map => return (field.right_side, None),
            Scheme::Leapfrog => return (self.leapfrog(symbols, index), None),
            _ => {}
        }
        let [base, sum] = [Role::Base, Role::Sum]
            .map(|role| if number == 0 { field.node } else { symbols.node(Symbol::Input(role, index)) });
        let sum = symbols.plus_scaled(sum, substeps[number].weight * self.dt, field.right_side);
        match substeps.get(number + 1) {
            Some(next) => (symbols.plus_scaled(base, next.time * self.dt, field.right_side), Some(sum)),
            None if self.has_noise => (self.with_noise(symbols, sum, index), None),
            None => (sum, None),
        }
    }

    /// u⁺ = u + [(1 − γdt/2)(u − u⁻) + dt²A]/(1 + γdt/2), in which a field at rest does not drift by rounding.
    fn leapfrog(&self, symbols: &mut Symbols, index: usize) -> NodeId {
        let Equation { node: u, right_side, damping, .. } = self.system.fields[index];
        let previous = symbols.node(Symbol::Input(Role::Previous, index));
        if symbols.is(damping, 0.0) {
            let twice = symbols.scaled(2.0, u);
            let coasting = symbols.minus(twice, previous);
            return symbols.plus_scaled(coasting, self.dt * self.dt, right_side);
        }
        let [less, more] = [-0.5, 0.5].map(|half| symbols.line(1.0, half * self.dt, damping));
        let last_change = symbols.minus(u, previous);
        let coasting = symbols.times(less, last_change);
        let change = symbols.plus_scaled(coasting, self.dt * self.dt, right_side);
        let change = symbols.over(change, more);
        symbols.plus(u, change)
    }

    /// u⁻ = u − dt·w + dt²(A − γw)/2, while the array of u⁻ holds the initial rate w.
    pub fn before_start(&self, symbols: &mut Symbols, index: usize) -> NodeId {
        let Equation { node: u, right_side, damping, .. } = self.system.fields[index];
        let rate = symbols.node(Symbol::Input(Role::Previous, index));
        let friction = symbols.times(damping, rate);
        let acceleration = symbols.minus(right_side, friction);
        let coasting = symbols.plus_scaled(u, -self.dt, rate);
        symbols.plus_scaled(coasting, 0.5 * self.dt * self.dt, acceleration)
    }

    /// (u⁺ − u⁻)/2dt
    pub fn velocity(&self, symbols: &mut Symbols, index: usize) -> NodeId {
        let (next, previous) =
            (self.leapfrog(symbols, index), symbols.node(Symbol::Input(Role::Previous, index)));
        let change = symbols.minus(next, previous);
        symbols.scaled(0.5 / self.dt, change)
    }

    /// Adds σξ√(dt/V), and the divergence of a random flux (Itô).
    fn with_noise(&self, symbols: &mut Symbols, value: NodeId, index: usize) -> NodeId {
        let (System { grid, walls, fields, .. }, stream) = (self.system, (FIRST_NOISE_STREAM + index) as u8);
        let normal = |symbols: &mut Symbols, number: usize| {
            symbols.node(Symbol::Draw(stream, DrawKind::Normal(number as u8)))
        };
        let mut divergence = symbols.number(0.0);
        for (axis, &has_walls) in grid.used(walls).iter().enumerate() {
            let mut flux = normal(symbols, axis);
            if has_walls {
                let cell = symbols.node(Symbol::Index(axis));
                let is_within = symbols.with_number(Binary::AtLeast, cell, 0.0);
                let has_neighbor = symbols.with_number(Binary::Less, cell, grid.shape[axis] as f64 - 1.0);
                let is_open = symbols.times(is_within, has_neighbor);
                flux = symbols.times(is_open, flux);
            }
            let inflow = symbols.along(flux, axis, -1);
            let difference = symbols.minus(flux, inflow);
            divergence = symbols.plus_scaled(divergence, 1.0 / grid.spacing[axis], difference);
        }
        let terms = [(fields[index].noise, normal(symbols, 3)), (fields[index].conserved_noise, divergence)];
        terms.into_iter().fold(value, |value, (amplitude, draw)| {
            let amplitude = symbols.scaled((self.dt / grid.cell_volume()).sqrt(), amplitude);
            let kick = symbols.times(amplitude, draw);
            symbols.plus(value, kick)
        })
    }
}

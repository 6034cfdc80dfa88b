//! The workloads of `halite bench`: six classic equations on periodic lattices.
//!
//! Each is checked from a start that depends only on i + 2j + 3k, modulo 8. The lattice then behaves as a ring of
//! eight cells, which a few lines here step by themselves.

use std::array::from_fn;
use std::f64::consts::TAU;

use halite_model::study::{Known, Sizing, Twin, Workload};

const SPACING: f64 = 1.25;
const RING: usize = 8;
/// Enough to fill the longest pass, and to leave single steps over.
const CHECKED_STEPS: usize = 19;
const SECOND_ORDER: &[f64] = &[-2.0, 1.0];
const EIGHTH_ORDER: &[f64] = &[-205.0 / 72.0, 8.0 / 5.0, -1.0 / 5.0, 8.0 / 315.0, -1.0 / 560.0];

type Ring = [f64; RING];
/// The field u, and v or the u of a step ago.
type State = [Ring; 2];

struct Equation {
    name: &'static str,
    dimensions: usize,
    scheme: Scheme,
    dt: f64,
    /// The keys of `[equations]`. Their start keeps the values busy, as flat ones would draw less power.
    keys: &'static str,
    /// The right sides on the ring.
    sides: fn(&State) -> State,
    /// The bytes and flops of an update.
    work: [f64; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Euler,
    Rk4,
    Leapfrog,
}

const GRAY_SCOTT: Equation = Equation {
    name: "Gray-Scott",
    dimensions: 2,
    scheme: Scheme::Euler,
    dt: 0.5,
    keys: "fields.u = { initial = 1, rate = '0.16*laplacian(u) - u*v^2 + 0.035*(1 - u)' }\n\
           fields.v.initial = '(0.4 + random(0)/5) * (sin(x/9)*sin(y/7) > 0.8)'\n\
           fields.v.rate = '0.08*laplacian(v) + u*v^2 - 0.1*v'",
    sides: |[u, v]| {
        let [spread_u, spread_v] = [u, v].map(|field| laplacian(field, 2, SECOND_ORDER));
        [
            from_fn(|n| 0.16 * spread_u[n] - u[n] * v[n] * v[n] + 0.035 * (1.0 - u[n])),
            from_fn(|n| 0.08 * spread_v[n] + u[n] * v[n] * v[n] - 0.1 * v[n]),
        ]
    },
    work: [32.0, 25.0],
};

const EQUATIONS: [Equation; 6] = [
    GRAY_SCOTT,
    Equation { name: "Gray-Scott, rk4", scheme: Scheme::Rk4, dt: 1.0, work: [32.0, 112.0], ..GRAY_SCOTT },
    Equation {
        name: "Swift-Hohenberg",
        dimensions: 2,
        scheme: Scheme::Euler,
        dt: 0.04,
        keys: "derived.w = 'u + laplacian(u)'\n\
               fields.u = { initial = 'random(0) - 0.5', rate = '0.3*u - w - laplacian(w) - u^3' }",
        sides: |[u, _]| {
            let w = plus(u, 1.0, &laplacian(u, 2, SECOND_ORDER));
            let spread = laplacian(&w, 2, SECOND_ORDER);
            [from_fn(|n| 0.3 * u[n] - w[n] - spread[n] - u[n].powi(3)), [0.0; RING]]
        },
        work: [16.0, 21.0],
    },
    Equation {
        name: "Allen-Cahn",
        dimensions: 3,
        scheme: Scheme::Euler,
        dt: 0.1,
        keys: "fields.u = { initial = 'random(0) - 0.5', rate = '0.9*laplacian(u) + u - u^3' }",
        sides: |[u, _]| {
            let spread = laplacian(u, 3, SECOND_ORDER);
            [from_fn(|n| 0.9 * spread[n] + u[n] - u[n].powi(3)), [0.0; RING]]
        },
        work: [16.0, 14.0],
    },
    Equation {
        name: "Cahn-Hilliard",
        dimensions: 3,
        scheme: Scheme::Euler,
        dt: 0.01,
        keys: "fields.u = { initial = 'random(0) - 0.5', rate = 'laplacian(u^3 - u - 0.9*laplacian(u))' }",
        sides: |[u, _]| {
            let potential = plus(&u.map(|u| u.powi(3) - u), -0.9, &laplacian(u, 3, SECOND_ORDER));
            [laplacian(&potential, 3, SECOND_ORDER), [0.0; RING]]
        },
        work: [16.0, 21.0],
    },
    Equation {
        name: "wave of order 8",
        dimensions: 3,
        scheme: Scheme::Leapfrog,
        dt: 0.2,
        keys: "order = 8\ncoefficients.c = '1 + random(1)/9'\n\
               fields.u = { initial = 'sin(x/5)*cos(y/7) + sin(z/3)', acceleration = 'c^2*laplacian(u)' }",
        sides: |[u, _]| {
            let spread = laplacian(u, 3, EIGHTH_ORDER);
            [from_fn(|n| (1.0 + pattern(n)).powi(2) * spread[n]), [0.0; RING]]
        },
        work: [32.0, 34.0],
    },
];

fn pattern(place: usize) -> f64 {
    0.3 + 0.2 * (TAU * place as f64 / RING as f64 + 1.0).cos()
}

fn pattern_formula(dimensions: usize) -> String {
    let terms =
        ["x", "y", "z"].iter().zip(1..=dimensions).map(|(axis, n)| format!("{n}*({axis}/{SPACING} - 0.5)"));
    format!("0.3 + 0.2*cos({TAU}*({})/{RING} + 1)", terms.collect::<Vec<_>>().join(" + "))
}

fn plus(ring: &Ring, factor: f64, other: &Ring) -> Ring {
    from_fn(|n| ring[n] + factor * other[n])
}

fn laplacian(ring: &Ring, dimensions: usize, weights: &[f64]) -> Ring {
    let reach = weights.len() as isize - 1;
    let along = |n: usize, stride: usize| -> f64 {
        let at = |m: isize| ring[(n as isize + m * stride as isize).rem_euclid(RING as isize) as usize];
        (-reach..=reach).map(|m| weights[m.unsigned_abs()] * at(m)).sum()
    };
    from_fn(|n| (1..=dimensions).map(|stride| along(n, stride)).sum::<f64>() / SPACING.powi(2))
}

impl Equation {
    fn step(&self, now: State) -> State {
        let moved = |from: &State, part: f64, slope: &State| {
            [0, 1].map(|n| plus(&from[n], part * self.dt, &slope[n]))
        };
        let first = (self.sides)(&now);
        match self.scheme {
            Scheme::Euler => moved(&now, 1.0, &first),
            Scheme::Rk4 => {
                let (mut sum, mut slope) = (moved(&now, 1.0 / 6.0, &first), first);
                for (part, weight) in [(0.5, 1.0 / 3.0), (0.5, 1.0 / 3.0), (1.0, 1.0 / 6.0)] {
                    slope = (self.sides)(&moved(&now, part, &slope));
                    sum = moved(&sum, weight, &slope);
                }
                sum
            }
            Scheme::Leapfrog => {
                let [u, old] = now;
                [from_fn(|n| 2.0 * u[n] - old[n] + self.dt.powi(2) * first[0][n]), u]
            }
        }
    }

    fn known(&self) -> Known {
        let (u, formula): (Ring, _) = (from_fn(pattern), pattern_formula(self.dimensions));
        let mut set =
            vec![format!("run.steps={CHECKED_STEPS}"), format!("equations.fields.u.initial='{formula}'")];
        set.push("output.fields=['u_mean', 'u_std']".into());
        let mut start = [u, u];
        if self.scheme == Scheme::Leapfrog {
            set.push(format!("equations.coefficients.c='1 + {formula}'"));
            start[1] = plus(&u, self.dt.powi(2) / 2.0, &(self.sides)(&start)[0]);
        } else if self.keys.contains("fields.v") {
            set.push(format!("equations.fields.v.initial='{formula}'"));
        }
        let [u, _] = (0..CHECKED_STEPS).fold(start, |state, _| self.step(state));
        let mean = u.iter().sum::<f64>() / RING as f64;
        let variance = u.iter().map(|u| (u - mean).powi(2)).sum::<f64>() / RING as f64;
        Known { set, results: vec![("u_mean", mean), ("u_std", variance.sqrt())], tolerance: 1e-10 }
    }

    fn workload(&self, sizing: &Sizing) -> Workload {
        let full = match (self.dimensions, sizing.is_on_gpu) {
            (2, true) => 8192,
            (2, false) => 2048,
            (_, true) => 512,
            (_, false) => 256,
        };
        let (side, dimensions) = (sizing.side(full).next_multiple_of(RING), self.dimensions);
        // Several steps share a trip through memory, unless they have a long reach or many stages.
        let trips = if self.scheme == Scheme::Euler && sizing.is_on_gpu { 0.3 } else { 1.0 };
        let steps = sizing.steps(trips * self.work[0] * side.pow(dimensions as u32) as f64);
        let scheme = match self.scheme {
            Scheme::Euler => ", scheme = 'euler'",
            Scheme::Rk4 => ", scheme = 'rk4'",
            Scheme::Leapfrog => "",
        };
        let case = format!(
            "model = 'equations'\ngrid = {{ shape = {:?}, spacing = {SPACING} }}\n\
             run = {{ steps = {steps}, dt = {}{scheme} }}\n[equations]\n{}",
            vec![side; dimensions],
            self.dt,
            self.keys
        );
        Workload {
            work: Some(self.work),
            twin: Some(Twin::same_bits("run.steps=9")),
            ..Workload::new("equations", format!("{}, {side}^{dimensions}", self.name), case, self.known())
        }
    }
}

pub fn workloads(sizing: &Sizing) -> Vec<Workload> {
    EQUATIONS.iter().map(|equation| equation.workload(sizing)).collect()
}

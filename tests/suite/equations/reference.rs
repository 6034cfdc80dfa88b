//! A naive evaluator of equations, straight from `docs/equations.md`. It shares only the random numbers with the product.

use std::cell::RefCell;
use std::collections::HashMap;

use halite_numerics::normal::normal_pair;
use halite_numerics::random::{philox, symmetric_uniform};

pub type Cell = [isize; 3];
/// For each field, its values in C order.
pub type State = Vec<Vec<f64>>;

#[derive(Clone, Debug)]
pub enum Term {
    Number(f64),
    Coordinate(usize),
    Time,
    Field(usize),
    Coefficient,
    Derived,
    Random(u64),
    /// A function, an operator, or a sign of arithmetic.
    Call(&'static str, Vec<Term>),
    At(Box<Term>, Cell),
}

#[derive(Clone, Debug)]
pub enum Rule {
    Value(Term),
    /// The gradient, and Robin's coefficient.
    Flux(Term, Term),
}

pub type Boundary = [Option<[Rule; 2]>; 3];

#[derive(Clone, Debug)]
pub struct Field {
    pub initial: Term,
    pub right_side: Term,
    pub boundary: Boundary,
    /// With leapfrog, the initial rate and the damping; with noise, its two amplitudes.
    pub extras: Option<[Term; 2]>,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub dimensions: usize,
    pub shape: [usize; 3],
    pub spacing: [f64; 3],
    pub origin: [f64; 3],
    pub order: usize,
    /// A value of `run.scheme`, or `leapfrog` or `map`.
    pub scheme: &'static str,
    pub dt: f64,
    pub steps: u64,
    pub seed: u64,
    pub boundary: Boundary,
    pub coefficient: Term,
    pub derived: (Term, Option<Boundary>),
    pub fields: Vec<Field>,
}

/// The formulas at one time.
struct Now<'a> {
    case: &'a Case,
    state: &'a State,
    time: f64,
    step: u64,
    /// Nested operators would otherwise take exponential time.
    known: RefCell<HashMap<(*const Term, Cell), f64>>,
}

fn moved(mut cell: Cell, axis: usize, by: isize) -> Cell {
    cell[axis] += by;
    cell
}

impl Now<'_> {
    fn point(&self, cell: Cell) -> [f64; 3] {
        let cell = self.case.wrapped(cell);
        [0, 1, 2].map(|axis| self.case.origin[axis] + (cell[axis] as f64 + 0.5) * self.case.spacing[axis])
    }

    /// A value of real cells, anywhere. The first of `boundaries` that names an axis counts, or else zero gradient.
    fn mirrored(&self, cell: Cell, boundaries: &[&Boundary], real: &dyn Fn(Cell) -> f64) -> f64 {
        let (Case { shape, spacing, origin, .. }, cell) = (self.case, self.case.wrapped(cell));
        let Some(axis) = (0..3).rfind(|&axis| !(0..shape[axis] as isize).contains(&cell[axis])) else {
            return real(cell);
        };
        let (side, mut image, mut point) = (usize::from(cell[axis] > 0), cell, self.point(cell));
        image[axis] = 2 * (side * shape[axis]) as isize - 1 - cell[axis];
        point[axis] = origin[axis] + (side * shape[axis]) as f64 * spacing[axis];
        let (inside, s) =
            (self.mirrored(image, boundaries, real), (cell[axis] - image[axis]).abs() as f64 * spacing[axis]);
        let on_wall = |term| self.local(term, cell, point);
        match boundaries.iter().find_map(|boundary| boundary[axis].as_ref()).map(|rules| &rules[side]) {
            None => inside,
            Some(Rule::Value(value)) => 2.0 * on_wall(value) - inside,
            Some(Rule::Flux(g, k)) => {
                ((1.0 - on_wall(k) * s / 2.0) * inside + on_wall(g) * s) / (1.0 + on_wall(k) * s / 2.0)
            }
        }
    }

    fn value(&self, term: &Term, cell: Cell) -> f64 {
        let known = self.known.borrow().get(&(term, cell)).copied();
        known.unwrap_or_else(|| {
            let value = self.local(term, cell, self.point(cell));
            self.known.borrow_mut().insert((term, cell), value);
            value
        })
    }

    fn local(&self, term: &Term, cell: Cell, point: [f64; 3]) -> f64 {
        let case = self.case;
        match term {
            Term::Number(value) => *value,
            Term::Coordinate(axis) => point[*axis],
            Term::Time => self.time,
            Term::Random(stream) => (symmetric_uniform(case.draw(self.step, cell, *stream)) + 1.0) / 2.0,
            Term::Field(field) => {
                self.mirrored(cell, &[&case.fields[*field].boundary, &case.boundary], &|cell| {
                    self.state[*field][case.index(cell)]
                })
            }
            Term::Coefficient => self.mirrored(cell, &[], &|cell| case.at_start(&case.coefficient, cell)),
            Term::Derived => match &case.derived {
                (formula, Some(boundary)) => {
                    self.mirrored(cell, &[boundary], &|cell| self.value(formula, cell))
                }
                (formula, None) => self.value(formula, cell),
            },
            Term::At(inner, offset) => self.value(inner, [0, 1, 2].map(|axis| cell[axis] + offset[axis])),
            Term::Call(name, terms) => self.operator(name, terms, cell).unwrap_or_else(|| {
                match (*name, &terms.iter().map(|term| self.local(term, cell, point)).collect::<Vec<_>>()[..])
                {
                    ("-", [x]) => -x,
                    ("+", [a, b]) => a + b,
                    ("-", [a, b]) => a - b,
                    ("*", [a, b]) => a * b,
                    ("/", [a, b]) => a / b,
                    ("<", [a, b]) => f64::from(a < b),
                    ("^", [a, b]) => a.powf(*b),
                    ("max", [a, b]) => a.max(*b),
                    ("abs", [x]) => x.abs(),
                    ("sin", [x]) => x.sin(),
                    ("tanh", [x]) => x.tanh(),
                    ("where", [condition, a, b]) => *if *condition != 0.0 { a } else { b },
                    other => panic!("{other:?}"),
                }
            }),
        }
    }

    fn operator(&self, name: &str, terms: &[Term], cell: Cell) -> Option<f64> {
        let (a, b, d, e): (&[f64], &[f64], &[f64], &[f64]) = match self.case.order {
            2 => (&[0.5], &[-2.0, 1.0], &[1.0], &[0.5]),
            4 => (
                &[2.0 / 3.0, -1.0 / 12.0],
                &[-2.5, 4.0 / 3.0, -1.0 / 12.0],
                &[9.0 / 8.0, -1.0 / 24.0],
                &[9.0 / 16.0, -1.0 / 16.0],
            ),
            _ => (
                &[0.8, -0.2, 4.0 / 105.0, -1.0 / 280.0],
                &[-205.0 / 72.0, 1.6, -0.2, 8.0 / 315.0, -1.0 / 560.0],
                &[],
                &[],
            ),
        };
        let sum = |weights: &[f64], term: &dyn Fn(isize) -> f64| {
            (1..).zip(weights).map(|(m, weight)| weight * term(m)).sum::<f64>()
        };
        let (h, axes) = (self.case.spacing, 0..self.case.dimensions);
        let at = |term: usize, axis: usize, m: isize| self.value(&terms[term], moved(cell, axis, m));
        let first = |axis: usize| sum(a, &|m| at(0, axis, m) - at(0, axis, -m)) / h[axis];
        let second = |axis: usize| {
            (b[0] * at(0, axis, 0) + sum(&b[1..], &|m| at(0, axis, m) + at(0, axis, -m))) / h[axis].powi(2)
        };
        Some(match name {
            "dx" | "dy" | "dz" => first(usize::from(name.as_bytes()[1] - b'x')),
            "dxx" | "dyy" | "dzz" => second(usize::from(name.as_bytes()[1] - b'x')),
            "laplacian" => axes.map(second).sum(),
            "div_grad" => {
                let along = |axis: usize| {
                    // Through the face above the cell n.
                    let flux = |n: isize| {
                        sum(e, &|m| at(0, axis, n + m) + at(0, axis, n + 1 - m))
                            * sum(d, &|m| at(1, axis, n + m) - at(1, axis, n + 1 - m))
                    };
                    sum(d, &|m| flux(m - 1) - flux(-m)) / h[axis].powi(2)
                };
                axes.map(along).sum()
            }
            "upwind" => {
                let along = |axis: usize| {
                    let (r, v) = (a.len() as isize, at(1 + axis, axis, 0));
                    let mut line: Vec<f64> = (-r..=r).map(|m| at(0, axis, m)).collect();
                    while line.len() > 1 {
                        line = line.windows(3).map(|three| 2.0 * three[1] - three[0] - three[2]).collect();
                    }
                    v * first(axis) + (v * a[a.len() - 1]).abs() * line[0] / h[axis]
                };
                axes.map(along).sum()
            }
            _ => return None,
        })
    }
}

fn plus(state: &State, factor: f64, other: &State) -> State {
    state
        .iter()
        .zip(other)
        .map(|(own, other)| own.iter().zip(other).map(|(a, b)| a + factor * b).collect())
        .collect()
}

impl Case {
    fn wrapped(&self, cell: Cell) -> Cell {
        [0, 1, 2].map(|axis| {
            if self.boundary[axis].is_some() {
                cell[axis]
            } else {
                cell[axis].rem_euclid(self.shape[axis] as isize)
            }
        })
    }

    fn index(&self, [i, j, k]: Cell) -> usize {
        (k as usize * self.shape[1] + j as usize) * self.shape[0] + i as usize
    }

    fn cells(&self) -> impl Iterator<Item = Cell> {
        let [nx, ny, nz] = self.shape.map(|cells| cells as isize);
        (0..nx * ny * nz).map(move |n| [n % nx, n / nx % ny, n / nx / ny])
    }

    fn draw(&self, step: u64, cell: Cell, stream: u64) -> [u32; 4] {
        philox::<10>(self.seed, step, self.index(self.wrapped(cell)) as u64 + (stream << 56))
    }

    fn now<'a>(&'a self, state: &'a State, step: u64, fraction: f64) -> Now<'a> {
        Now { case: self, state, time: (step as f64 + fraction) * self.dt, step, known: RefCell::default() }
    }

    fn at_start(&self, term: &Term, cell: Cell) -> f64 {
        let empty = State::new();
        let now = self.now(&empty, u64::MAX, 0.0);
        now.local(term, cell, now.point(cell))
    }

    fn each(&self, value: impl Fn(usize, Cell) -> f64) -> State {
        (0..self.fields.len()).map(|field| self.cells().map(|cell| value(field, cell)).collect()).collect()
    }

    fn right_sides(&self, state: &State, step: u64, fraction: f64) -> State {
        let now = self.now(state, step, fraction);
        self.each(|field, cell| now.local(&self.fields[field].right_side, cell, now.point(cell)))
    }

    fn noise(&self, state: &State, step: u64) -> State {
        let (now, volume) =
            (self.now(state, step, 0.0), self.spacing[..self.dimensions].iter().product::<f64>());
        self.each(|field, cell| {
            let Some([plain, conserved]) = &self.fields[field].extras else { return 0.0 };
            let normal = |cell: Cell, number: usize| {
                let words = self.draw(step, cell, 128 + field as u64);
                f64::from(normal_pair(words[number & 2], words[number | 1])[number & 1])
            };
            let flux = |cell: Cell, axis: usize| {
                let is_on_wall = self.boundary[axis].is_some()
                    && [-1, self.shape[axis] as isize - 1].contains(&cell[axis]);
                if is_on_wall { 0.0 } else { normal(cell, axis) }
            };
            let along =
                |axis: usize| (flux(cell, axis) - flux(moved(cell, axis, -1), axis)) / self.spacing[axis];
            let divergence: f64 = (0..self.dimensions).map(along).sum();
            (now.value(plain, cell) * normal(cell, 3) + now.value(conserved, cell) * divergence)
                * (self.dt / volume).sqrt()
        })
    }

    /// The fields after the last step, and the derived field.
    pub fn solve(&self) -> (State, Vec<f64>) {
        let (dt, mut u) =
            (self.dt, self.each(|field, cell| self.at_start(&self.fields[field].initial, cell)));
        let extra = |n: usize, field: usize, cell| {
            self.fields[field].extras.as_ref().map_or(0.0, |extras| self.at_start(&extras[n], cell))
        };
        let mut before = State::new();
        for step in 0..self.steps {
            let k1 = self.right_sides(&u, step, 0.0);
            let slope =
                |earlier: &State, part: f64| self.right_sides(&plus(&u, part * dt, earlier), step, part);
            let next = match self.scheme {
                "map" => k1,
                "euler" => plus(&plus(&u, dt, &k1), 1.0, &self.noise(&u, step)),
                "rk2" => plus(&plus(&u, dt / 2.0, &k1), dt / 2.0, &slope(&k1, 1.0)),
                "rk4" => {
                    let k2 = slope(&k1, 0.5);
                    let k3 = slope(&k2, 0.5);
                    plus(&u, dt / 6.0, &plus(&plus(&k1, 2.0, &plus(&k2, 1.0, &k3)), 1.0, &slope(&k3, 1.0)))
                }
                _ => self.each(|field, cell| {
                    let (n, rate, damping) = (self.index(cell), extra(0, field, cell), extra(1, field, cell));
                    let (now, a, half) = (u[field][n], k1[field][n], damping * dt / 2.0);
                    let before = if step == 0 {
                        now - dt * rate + dt * dt * (a - damping * rate) / 2.0
                    } else {
                        before[field][n]
                    };
                    (2.0 * now - (1.0 - half) * before + dt * dt * a) / (1.0 + half)
                }),
            };
            before = std::mem::replace(&mut u, next);
        }
        let now = self.now(&u, self.steps, 0.0);
        let derived = self.cells().map(|cell| now.value(&self.derived.0, cell)).collect();
        (u, derived)
    }
}

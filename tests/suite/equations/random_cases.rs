//! Seeded cases that mix every operator, wall, scheme and kind of noise.

use super::reference::{Boundary, Case, Field, Rule, Term};
use crate::support::{Dice, Job, Outcome};

const FIELDS: [&str; 3] = ["T", "u", "v"];
const AXES: [&str; 3] = ["x", "y", "z"];
const SCHEMES: [&str; 6] = ["euler", "rk4", "leapfrog", "rk2", "map", "euler"];

struct Maker {
    dice: Dice,
    dimensions: usize,
    order: usize,
    fields: usize,
    /// The derived field's reach, once it has one.
    derived: Option<usize>,
}

fn call<const N: usize>(name: &'static str, terms: [Term; N]) -> Term {
    Term::Call(name, terms.into())
}

impl Maker {
    fn number(&mut self) -> Term {
        Term::Number([1.0, 2.0, 0.37, -0.6, 1.5][self.dice.below(5)])
    }

    /// A smooth function of one or two coordinates, and perhaps of t. It is 0 or more.
    fn wave(&mut self, has_time: bool) -> Term {
        let mut phase = self.number();
        for _ in 0..self.dice.below(3) {
            phase = call(
                "+",
                [phase, call("*", [self.number(), Term::Coordinate(self.dice.below(self.dimensions))])],
            );
        }
        if has_time && self.dice.below(2) == 0 {
            phase = call("+", [phase, call("*", [Term::Number(40.0), Term::Time])]);
        }
        call("^", [call("sin", [phase]), Term::Number(2.0)])
    }

    fn rule(&mut self) -> Rule {
        let zero = || Term::Number(0.0);
        match self.dice.below(5) {
            0 => Rule::Value(zero()),
            1 => Rule::Value(self.wave(true)),
            2 => Rule::Flux(zero(), zero()),
            3 => Rule::Flux(self.wave(true), zero()),
            _ => Rule::Flux(self.wave(true), self.wave(true)),
        }
    }

    fn boundary(&mut self, is_possible: [bool; 3]) -> Boundary {
        is_possible
            .map(|is_possible| (is_possible && self.dice.below(2) == 0).then(|| [self.rule(), self.rule()]))
    }

    /// With at most this reach.
    fn term(&mut self, depth: usize, reach: usize) -> Term {
        let (radius, axis) = (self.order / 2, self.dice.below(self.dimensions));
        let kind = if depth == 0 { self.dice.below(6) } else { 5 + self.dice.below(16) };
        let has_derived = self.derived.is_some_and(|own| own <= reach);
        let mut inner = |used: usize| self.term(depth - 1, reach - used);
        match kind {
            0 => self.number(),
            1 => self.wave(true),
            2 => Term::Coefficient,
            _ if has_derived && matches!(kind, 3 | 5) => Term::Derived,
            3..=5 => Term::Field(self.dice.below(self.fields)),
            6 | 7 if radius <= reach => call("laplacian", [inner(radius)]),
            8 if radius <= reach => call(["dx", "dy", "dz"][axis], [inner(radius)]),
            9 if radius <= reach => call(["dxx", "dyy", "dzz"][axis], [inner(radius)]),
            10 if radius < 4 && 2 * radius - 1 <= reach => {
                call("div_grad", [inner(2 * radius - 1), inner(2 * radius - 1)])
            }
            11 if radius <= reach => Term::Call(
                "upwind",
                (0..=self.dimensions).map(|_| self.term(depth - 1, reach - radius)).collect(),
            ),
            12 if reach > 0 => {
                let inner = inner(1).into();
                Term::At(
                    inner,
                    [0, 1, 2]
                        .map(|axis| if axis < self.dimensions { self.dice.below(3) as isize - 1 } else { 0 }),
                )
            }
            13 => call(["-", "abs", "tanh"][axis], [inner(0)]),
            14 => call(
                "where",
                [call("<", [inner(0), Term::Number(0.4321)]), inner(0), call("max", [inner(0), inner(0)])],
            ),
            15 => call(
                "/",
                [inner(0), call("+", [Term::Number(2.0), call("^", [inner(0), Term::Number(2.0)])])],
            ),
            _ => call(["+", "-", "*"][kind % 3], [inner(0), inner(0)]),
        }
    }
}

/// The seed's remainders choose the scheme and the number of axes, so 18 seeds in a row have every pair.
pub fn random_case(seed: u64) -> Case {
    let (mut dice, scheme) = (Dice(seed), SCHEMES[seed as usize % 6]);
    let (dimensions, order, fields) =
        (1 + seed as usize / 6 % 3, [2, 2, 4, 8][dice.below(4)], 1 + dice.below(3));
    let reach = (order / 2 * (1 + dice.below(2)) + dice.below(2)).min(if dimensions == 3 { 4 } else { 8 });
    let mut shape = [0, 1, 2].map(|axis| if axis < dimensions { reach + dice.below(6) } else { 1 });
    // Long rows take the widest vectors, and several steps in a pass.
    shape[0] += [[0, 300], [0, 70], [0, 9]][dimensions - 1][dice.below(2)];
    let spacing = [(); 3].map(|()| [1.0, 1.0, 1.25][dice.below(3)]);
    let mut maker = Maker { dice, dimensions, order, fields, derived: None };

    let boundary = maker.boundary([0, 1, 2].map(|axis| axis < dimensions));
    let walls = boundary.each_ref().map(Option::is_some);
    let inner_reach = reach - order / 2;
    let formula = call("+", [Term::Field(0), maker.term(2, inner_reach)]);
    let derived = (formula, (maker.dice.below(2) == 0).then(|| maker.boundary(walls)));
    maker.derived = Some(inner_reach);
    let field = |index: usize| {
        let spread = call("laplacian", [if index == 0 { Term::Derived } else { Term::Field(index) }]);
        let mut right_side = call("+", [spread, maker.term(3, reach)]);
        if scheme == "map" {
            let change = call("*", [call("*", [Term::Random(5), Term::Number(1e-3)]), right_side]);
            right_side = call("+", [Term::Field(index), change]);
        }
        let extras = match seed % 6 {
            2 => Some([maker.wave(false), maker.wave(false)]),
            5 => Some([maker.term(1, 0), call("+", [Term::Number(0.2), Term::Time])]),
            _ => None,
        };
        Field {
            initial: call(
                "*",
                [Term::Random(index as u64), call("+", [Term::Coefficient, maker.wave(false)])],
            ),
            right_side,
            boundary: maker.boundary(walls),
            extras: extras.filter(|_| index != 1),
        }
    };
    let fields = (0..fields).map(field).collect();
    let coefficient = if maker.dice.below(3) == 0 { Term::Random(9) } else { maker.wave(false) };
    let (dt, steps) = (if scheme == "leapfrog" { 1e-2 } else { 2e-4 }, if scheme == "rk4" { 5 } else { 11 });
    Case {
        dimensions,
        shape,
        spacing,
        origin: [-3.0, 0.0, 0.5],
        order,
        scheme,
        dt,
        steps,
        seed,
        boundary,
        coefficient,
        derived,
        fields,
    }
}

impl Case {
    fn formula(&self, term: &Term) -> String {
        match term {
            Term::Number(value) => format!("({value})"),
            Term::Coordinate(axis) => AXES[*axis].into(),
            Term::Time => "clock".into(),
            Term::Field(field) => FIELDS[*field].into(),
            Term::Coefficient => "c".into(),
            Term::Derived => "w".into(),
            Term::Random(stream) => format!("random({stream})"),
            Term::At(inner, offset) => {
                let offsets: Vec<String> = offset[..self.dimensions].iter().map(isize::to_string).collect();
                format!("at({}, {})", self.formula(inner), offsets.join(", "))
            }
            Term::Call(name, terms) => {
                match &terms.iter().map(|term| self.formula(term)).collect::<Vec<_>>()[..] {
                    [a, b] if name.len() == 1 => format!("({a} {name} {b})"),
                    terms => format!("({name}({}))", terms.join(", ")),
                }
            }
        }
    }

    fn rules(&self, boundary: &Boundary) -> String {
        let rule = |rule: &Rule| match rule {
            Rule::Value(value) => format!("{{ value = '{}' }}", self.formula(value)),
            Rule::Flux(g, k) => {
                format!("{{ gradient = '{}', robin = '{}' }}", self.formula(g), self.formula(k))
            }
        };
        let axes = AXES.iter().zip(boundary).filter_map(|(axis, rules)| {
            Some(format!("{axis} = [{}]", rules.as_ref()?.each_ref().map(rule).join(", ")))
        });
        format!("boundary = {{ {} }}", axes.collect::<Vec<_>>().join(", "))
    }

    pub fn text(&self) -> String {
        let Self { dimensions, order, dt, steps, seed, .. } = *self;
        let (shape, spacing, origin) =
            (&self.shape[..dimensions], &self.spacing[..dimensions], &self.origin[..dimensions]);
        let (scheme, key, extra_keys) = match self.scheme {
            "map" => (String::new(), "next", ["", ""]),
            "leapfrog" => (String::new(), "acceleration", ["initial_rate", "damping"]),
            scheme => (format!(", scheme = '{scheme}'"), "rate", ["noise", "conserved_noise"]),
        };
        let stored = [&FIELDS[..self.fields.len()], &["w", "total", "lowest"]].concat();
        let mut text = format!(
            "model = 'equations'\ngrid = {{ shape = {shape:?}, spacing = {spacing:?}, origin = {origin:?} }}\n\
             run = {{ dt = {dt}, steps = {steps}, seed = {seed}{scheme} }}\noutput.fields = {stored:?}\n\
             [equations]\norder = {order}\n{}\nparameters.clock = 't'\ncoefficients.c = '{}'\n\
             series = {{ total.integral = 'w', lowest.min = 'w' }}\n[equations.derived.w]\nformula = '{}'\n{}\n",
            self.rules(&self.boundary),
            self.formula(&self.coefficient),
            self.formula(&self.derived.0),
            self.derived.1.as_ref().map_or(String::new(), |boundary| self.rules(boundary)),
        );
        // The order of the lines must not matter.
        for (field, name) in self.fields.iter().zip(FIELDS).rev() {
            text += &format!("[equations.fields.{name}]\n{}\n", self.rules(&field.boundary));
            let extras = extra_keys.into_iter().zip(field.extras.iter().flatten());
            for (key, term) in
                [("initial", &field.initial), (key, &field.right_side)].into_iter().chain(extras)
            {
                text += &format!("{key} = '{}'\n", self.formula(term));
            }
        }
        text
    }

    pub fn job(&self) -> Job {
        Job::of_text(self.text()).args(&["--checkpoint-every", "never"])
    }

    /// Holds a run to the naive evaluator, within a share of the largest value.
    #[track_caller]
    pub fn assert_solved_by(&self, run: &Outcome, tolerance: f64) {
        let (fields, derived) = self.solve();
        let volume: f64 = self.spacing[..self.dimensions].iter().product();
        let series = [
            vec![derived.iter().sum::<f64>() * volume],
            vec![derived.iter().copied().fold(f64::MAX, f64::min)],
        ];
        let others = ["w", "total", "lowest"].into_iter().zip([derived].into_iter().chain(series));
        for (name, expected) in FIELDS.into_iter().zip(fields).chain(others) {
            let (found, scale) =
                (run.list(name), expected.iter().fold(1f64, |largest, value| largest.max(value.abs())));
            for (n, (found, expected)) in
                found[found.len() - expected.len()..].iter().zip(expected).enumerate()
            {
                assert!(
                    (found - expected).abs() <= tolerance * scale,
                    "{name}[{n}] is {found}, not {expected}, in\n{}",
                    self.text()
                );
            }
        }
    }
}

/// `HALITE_TEST_EQUATIONS=1000` tries more.
#[test]
fn random_equations_match_a_naive_evaluator() {
    let count = std::env::var("HALITE_TEST_EQUATIONS").map_or(36, |count| count.parse().unwrap());
    for seed in 0..count {
        let case = random_case(seed);
        let simd = ["auto", "avx2", "auto", "scalar", "sse"][seed as usize % 5];
        let job = case.job().args(&["--threads", "1", "--simd", simd]);
        // Rounding differs in each of some hundred operations of each step.
        let (job, tolerance) = if seed % 7 == 6 { (job.set("precision=f32"), 2e-4) } else { (job, 1e-11) };
        let run = job.try_run();
        if run.status == Some(1) && case.solve().0.concat().iter().any(|value| !value.is_finite()) {
            continue;
        }
        assert_eq!(run.status, Some(0), "{}\n{}", case.text(), run.stderr);
        case.assert_solved_by(&run, tolerance);
    }
}

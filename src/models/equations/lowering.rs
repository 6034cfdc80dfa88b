//! The passes of a case: its steps, and all else that walks the lattice.

mod builder;
mod sensitivity;
mod simplify;

use self::builder::{Builder, When};
pub use self::builder::{Lowered, Scalar};
pub use self::sensitivity::Terms;
use self::simplify::{Rounding, simplify};
use crate::pass::{Array, Bank, Source};
use crate::schemes::{Scheme, Step};
use crate::symbols::{Role, Symbol, Symbols, kinds};
use crate::system::{System, Values};
use halite_case::formula::{Binary, NodeId, Variables};

/// What a survey has found, in the order of its peaks.
#[derive(Clone, Copy)]
pub enum Finding {
    /// The largest magnitude of a field, or of its initial rate.
    Field(usize),
    InitialRate(usize),
    /// That of a field's rate or acceleration.
    RightSide(usize),
    /// That of an entry of `System::must_be_finite`.
    Coefficient(usize),
    /// How far an entry of `System::must_not_be_negative` falls below 0.
    Shortfall(usize),
    /// How strongly a right side depends on a field.
    Sensitivity {
        of: usize,
        to: usize,
        terms: Terms,
    },
}

pub struct Lowering<'a> {
    pub system: &'a System,
    pub scheme: Scheme,
    pub dt: f64,
}

impl Lowering<'_> {
    fn step(&self, share: f64, has_noise: bool) -> Step<'_> {
        Step { system: self.system, scheme: self.scheme, dt: share * self.dt, has_noise }
    }

    fn rounding(&self) -> Rounding {
        // A map may count with whole numbers.
        if self.scheme == Scheme::Map { Rounding::AsWritten } else { Rounding::Fastest }
    }

    fn fields(&self) -> std::ops::Range<usize> {
        0..self.system.fields.len()
    }

    /// Adds a substep, and binds its results as the inputs of the next.
    fn add_substep(&self, builder: &mut Builder, step: &Step<'_>, number: usize, steps_before: u32) {
        let results: Vec<_> =
            self.fields().map(|index| step.substep(&mut builder.symbols, number, index)).collect();
        let roots: Vec<_> = results
            .iter()
            .map(|result| result.0)
            .chain(results.iter().filter_map(|result| result.1))
            .collect();
        let roots = simplify(&mut builder.symbols, &roots, self.rounding());
        let when =
            When { steps: steps_before, fraction: self.scheme.substeps()[number].time * step.dt / self.dt };
        let nodes = builder.lower(&roots, when);
        for (role, nodes) in [Role::Field, Role::Sum].into_iter().zip(nodes.chunks(results.len())) {
            nodes.iter().enumerate().for_each(|(index, &node)| builder.bind(role, index, Source::Node(node)));
        }
    }

    /// The pass that stores inputs, as they are now bound, in banks.
    fn storing(&self, mut builder: Builder, stored: &[(Role, Bank)], steps: usize) -> Lowered {
        let mut stores = Vec::new();
        for (&(role, bank), index) in
            stored.iter().flat_map(|pair| self.fields().map(move |index| (pair, index)))
        {
            let node = match builder.source(role, index) {
                Source::Node(node) if role != Role::Previous => node,
                _ => builder.input(role, index),
            };
            stores.push((Array { bank, index }, node));
        }
        let mut lowered = builder.finish(stores, Vec::new());
        (lowered.pass.steps, lowered.pass.recurs) = (steps, true);
        lowered
    }

    /// Takes `count` steps, each a `share` of dt, from `Current` to `Next`. Several leapfrog steps fill `NextOther` too.
    pub fn steps(&self, count: usize, share: f64, has_noise: bool) -> Lowered {
        let (mut builder, step) = (Builder::new(self.system), self.step(share, has_noise));
        for steps_before in 0..count as u32 {
            self.fields()
                .for_each(|index| builder.bind(Role::Base, index, builder.source(Role::Field, index)));
            (0..self.scheme.substeps().len())
                .for_each(|number| self.add_substep(&mut builder, &step, number, steps_before));
            self.fields()
                .for_each(|index| builder.bind(Role::Previous, index, builder.source(Role::Base, index)));
        }
        let stored = [(Role::Field, Bank::Next), (Role::Previous, Bank::NextOther)];
        self.storing(builder, &stored[..1 + usize::from(self.scheme == Scheme::Leapfrog && count > 1)], count)
    }

    /// A Runge–Kutta step as a pass for each substep. Trial fields go from `Other` to `NextOther`, and the sum grows in `Next`.
    pub fn substeps(&self, share: f64) -> Vec<Lowered> {
        let count = self.scheme.substeps().len();
        let pass = |number: usize| {
            let mut builder = Builder::new(self.system);
            for index in self.fields().filter(|_| number > 0) {
                builder.bind(Role::Field, index, Source::Array(Array { bank: Bank::Other, index }));
            }
            self.add_substep(&mut builder, &self.step(share, false), number, 0);
            match number + 1 < count {
                true => self.storing(builder, &[(Role::Field, Bank::NextOther), (Role::Sum, Bank::Next)], 0),
                false => self.storing(builder, &[(Role::Field, Bank::Next)], 0),
            }
        };
        (0..count).map(pass).collect()
    }

    /// A pass that stores the formulas that `write` gives.
    fn stores(
        &self,
        rounding: Rounding,
        write: impl FnOnce(&mut Symbols) -> Vec<(Array, NodeId)>,
    ) -> Lowered {
        let mut builder = Builder::new(self.system);
        let (arrays, roots): (Vec<_>, Vec<_>) = write(&mut builder.symbols).into_iter().unzip();
        let roots = simplify(&mut builder.symbols, &roots, rounding);
        let nodes = builder.lower(&roots, When::default());
        builder.finish(arrays.into_iter().zip(nodes).collect(), Vec::new())
    }

    /// A pass that finds the peaks of those formulas.
    fn peaks(&self, write: impl FnOnce(&mut Symbols) -> Vec<NodeId>) -> Lowered {
        let mut builder = Builder::new(self.system);
        let roots = write(&mut builder.symbols);
        let roots = simplify(&mut builder.symbols, &roots, self.rounding());
        let nodes = builder.lower(&roots, When::default());
        builder.finish(Vec::new(), nodes)
    }

    /// Fills the arrays whose values are formulas.
    pub fn filling(&self, arrays: &[(Array, &Values)]) -> Lowered {
        let formula = |&(array, values): &(Array, &Values)| match *values {
            Values::Formula(node) => Some((array, node)),
            Values::File(_) => None,
        };
        self.stores(Rounding::AsWritten, |_| arrays.iter().filter_map(formula).collect())
    }

    /// Turns the initial rates in `Other` into the fields of a step before the start.
    pub fn leapfrog_start(&self) -> Lowered {
        let step = self.step(1.0, false);
        self.stores(self.rounding(), |symbols| {
            self.fields()
                .map(|index| (Array { bank: Bank::Other, index }, step.before_start(symbols, index)))
                .collect()
        })
    }

    /// Stores in `Next` where the right sides would take the starting values in the time t.
    pub fn extrapolation(&self) -> Lowered {
        let ahead = |symbols: &mut Symbols, index: usize| {
            let (field, time) = (&self.system.fields[index], symbols.node(Symbol::Time));
            let mut slope = field.right_side;
            if self.scheme == Scheme::Leapfrog {
                let (rate, gain) =
                    (symbols.node(Symbol::Input(Role::Previous, index)), symbols.times(time, slope));
                slope = symbols.plus_scaled(rate, 0.5, gain);
            }
            let change = symbols.times(time, slope);
            (Array { bank: Bank::Next, index }, symbols.plus(field.node, change))
        };
        self.stores(self.rounding(), |symbols| self.fields().map(|index| ahead(symbols, index)).collect())
    }

    /// Stores formulas of the present state. Where one is NaN, it is stored as its `stand_in`, if it has one.
    pub fn analysis(&self, formulas: &[(Array, NodeId, Option<f64>)], is_fixed: bool) -> Lowered {
        let step = self.step(1.0, false);
        let formula = |symbols: &mut Symbols, mut node: NodeId, stand_in: Option<f64>| {
            if symbols.kinds(node) & kinds::VELOCITY != 0 {
                let velocity = |index| (symbols.node(Symbol::Velocity(index)), step.velocity(symbols, index));
                let velocities = self.fields().map(velocity).collect();
                node = symbols.replaced(node, velocities);
            }
            stand_in.map_or(node, |stand_in| {
                let (is_number, stand_in) =
                    (symbols.graph.binary(Binary::Equal, node, node), symbols.number(stand_in));
                symbols.choose(is_number, node, stand_in)
            })
        };
        self.stores(if is_fixed { Rounding::AsWritten } else { self.rounding() }, |symbols| {
            formulas
                .iter()
                .map(|&(array, node, stand_in)| (array, formula(symbols, node, stand_in)))
                .collect()
        })
    }

    /// Three peaks for each field. They are those of W − H, H − u and u; or of A, u⁻ and u.
    pub fn audit(&self) -> Lowered {
        let measures = |symbols: &mut Symbols, index: usize| {
            let (field, roles) = (&self.system.fields[index], [Role::Whole, Role::Halved, Role::Previous]);
            let [whole, halved, previous] = roles.map(|role| symbols.node(Symbol::Input(role, index)));
            match self.scheme {
                Scheme::Leapfrog => [field.right_side, previous, field.node],
                _ => [symbols.minus(whole, halved), symbols.minus(halved, field.node), field.node],
            }
        };
        self.peaks(|symbols| self.fields().flat_map(|index| measures(symbols, index)).collect())
    }

    /// Looks for unusable values. At the start it also looks at what never changes, and bounds the Jacobian.
    /// It also tells what those bounds depend on.
    pub fn survey(&self, is_start: bool) -> (Lowered, Vec<Finding>, Variables) {
        let (system, mut findings, mut variables) = (self.system, Vec::new(), 0);
        let lowered = self.peaks(|symbols| {
            let mut found = Vec::new();
            for (index, (_, node)) in system.must_be_finite.iter().enumerate() {
                found.extend(
                    (is_start && symbols.kinds(*node) != 0).then_some((Finding::Coefficient(index), *node)),
                );
            }
            for (index, &(_, node)) in system.must_not_be_negative.iter().enumerate() {
                if is_start || symbols.kinds(node) & kinds::TIME != 0 {
                    found.push((Finding::Shortfall(index), symbols.with_number(Binary::Min, node, 0.0)));
                }
            }
            for to in self.fields() {
                found.push((Finding::Field(to), system.fields[to].node));
                if is_start && self.scheme == Scheme::Leapfrog {
                    found.push((Finding::InitialRate(to), symbols.node(Symbol::Input(Role::Previous, to))));
                }
                if is_start && self.scheme != Scheme::Map {
                    found.push((Finding::RightSide(to), system.fields[to].right_side));
                }
                for terms in
                    [Terms::All, Terms::Local].into_iter().filter(|_| is_start && self.scheme != Scheme::Map)
                {
                    let bounds = sensitivity::bounds(symbols, system, to, terms);
                    let bounds = bounds.into_iter().enumerate().filter(|&(_, bound)| !symbols.is(bound, 0.0));
                    found.extend(bounds.map(|(of, bound)| (Finding::Sensitivity { of, to, terms }, bound)));
                }
            }
            for &(finding, node) in &found {
                if matches!(finding, Finding::Sensitivity { .. }) {
                    variables |= symbols.kinds(node);
                }
            }
            let nodes;
            (findings, nodes) = found.into_iter().unzip();
            nodes
        });
        (lowered, findings, variables)
    }
}

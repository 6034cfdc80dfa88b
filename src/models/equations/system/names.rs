//! What the names in a formula mean, and where each may stand.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Checked, Values};
use crate::operators::Operators;
use crate::pass::DrawKind;
use crate::symbols::{Role, Symbol, Symbols, kinds};
use halite_base::text::joined;
use halite_case::formula::{Binary, Graph, NodeId, Scope, built_in_names};
use halite_grid::{AXIS_NAMES, Grid, X, Y, Z};

/// The farthest offset of one formula.
pub const MAX_REACH: usize = 8;
const MAX_NAME_LENGTH: usize = 60;
const STREAMS: f64 = 128.0;

const FIRST_DERIVATIVES: [&str; 3] = ["dx", "dy", "dz"];
const SECOND_DERIVATIVES: [&str; 3] = ["dxx", "dyy", "dzz"];
const OTHER_FUNCTIONS: [&str; 6] = ["laplacian", "div_grad", "upwind", "at", "random", "velocity"];

fn functions() -> impl Iterator<Item = &'static str> {
    FIRST_DERIVATIVES.into_iter().chain(SECOND_DERIVATIVES).chain(OTHER_FUNCTIONS)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Parameter,
    Coefficient,
    Field,
    Derived,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Parameter => "parameter",
            Self::Coefficient => "coefficient",
            Self::Field => "field",
            Self::Derived => "derived field",
        }
    }
}

/// Where a formula stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// A parameter, or another value that is the same in all cells.
    Uniform,
    /// A coefficient, or a starting value.
    Fixed,
    Wall {
        axis: usize,
        side: usize,
    },
    /// A derived field, or a map's new value.
    WithDraws,
    RightSide,
    Series,
}

impl Place {
    fn sees_fields(self) -> bool {
        matches!(self, Self::WithDraws | Self::RightSide | Self::Series)
    }

    fn refusal(self, what: &str) -> String {
        let allowed = match self {
            Self::Uniform => "t and parameters; what varies in space is a coefficient or a derived field",
            Self::Fixed => "x, y, z, coefficients, constant parameters and random",
            _ => "x, y, z, t and parameters",
        };
        format!("{what}, and this key may use only {allowed}")
    }
}

type Meaning = Result<NodeId, String>;

pub struct Names {
    pub symbols: Symbols,
    pub grid: Grid,
    pub origin: [f64; 3],
    /// A place in `ORDERS`.
    pub order: usize,
    pub walls: [bool; 3],
    pub place: Place,
    pub kinds: BTreeMap<String, Kind>,
    /// Of the names that have been read. A coefficient's is its formula, or its array.
    pub nodes: HashMap<String, NodeId>,
    pub coefficients: Vec<Values>,
    pub must_be_finite: Vec<Checked>,
    pub must_not_be_negative: Vec<Checked>,
    pub operators: HashSet<NodeId>,
    pub slopes: Vec<NodeId>,
    pub has_draws: bool,
}

/// Why a case may not give something this name.
pub fn fault_of(name: &str) -> Option<String> {
    let is_plain = name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if !is_plain || name.len() > MAX_NAME_LENGTH {
        return Some(format!(
            "a name is an ASCII letter, and then letters, digits and `_`, at most {MAX_NAME_LENGTH} in all; rename it"
        ));
    }
    let mut reserved = built_in_names().chain(functions()).chain(AXIS_NAMES).chain(["t"]);
    reserved
        .any(|word| word == name)
        .then(|| format!("`{name}` already has a meaning in formulas; choose another name"))
}

impl Names {
    pub fn new(grid: Grid, origin: [f64; 3], order: usize) -> Self {
        Self {
            symbols: Symbols::default(),
            grid,
            origin,
            order,
            walls: [false; 3],
            place: Place::Uniform,
            kinds: BTreeMap::new(),
            nodes: HashMap::new(),
            coefficients: Vec::new(),
            must_be_finite: Vec::new(),
            must_not_be_negative: Vec::new(),
            operators: HashSet::new(),
            slopes: Vec::new(),
            has_draws: false,
        }
    }

    pub fn at(&mut self, place: Place) -> &mut Self {
        self.place = place;
        self
    }

    /// The array that holds a coefficient's values.
    pub fn array_of(&mut self, values: Values) -> NodeId {
        let is_same =
            |known: &Values| matches!((known, &values), (Values::Formula(a), Values::Formula(b)) if a == b);
        let index = self.coefficients.iter().position(is_same).unwrap_or_else(|| {
            self.coefficients.push(values);
            self.coefficients.len() - 1
        });
        self.symbols.node(Symbol::Input(Role::Coefficient, index))
    }

    /// A coefficient as the steps see it, mirrored at walls. One that varies along at most one axis needs no array.
    pub fn in_steps(&mut self, key: String, definition: NodeId) -> NodeId {
        let node = match self.symbols.only_axis(definition) {
            Some(axis) if self.walls[axis] => self.folded(definition, axis),
            _ if self.symbols.is_on_host(definition) => definition,
            _ => {
                let is_array = matches!(self.symbols.symbol(definition), Some(Symbol::Input(..)));
                let array = if is_array { definition } else { self.array_of(Values::Formula(definition)) };
                let ghosts = self.symbols.plain_ghosts(self.walls);
                self.symbols.node(Symbol::Mirrored(array, ghosts))
            }
        };
        if self.must_be_finite.iter().all(|known| known.1 != node) {
            self.must_be_finite.push((key, node));
        }
        node
    }

    /// A profile that has, beyond the walls, the values of the cells within.
    fn folded(&mut self, profile: NodeId, axis: usize) -> NodeId {
        let (symbols, cells) = (&mut self.symbols, self.grid.shape[axis] as f64);
        let index = symbols.node(Symbol::Index(axis));
        let [below, above] = [-1.0, 2.0 * cells - 1.0].map(|mirror| symbols.line(mirror, -1.0, index));
        let inside = symbols.graph.binary(Binary::Max, index, below);
        let inside = symbols.graph.binary(Binary::Min, inside, above);
        symbols.replaced(profile, [(index, inside)].into())
    }

    fn coordinate(&mut self, axis: usize) -> Meaning {
        let (origin, spacing) = (self.origin[axis], self.grid.spacing[axis]);
        match self.place {
            Place::Uniform => Err(self.place.refusal("varies in space")),
            _ if axis == Z && self.grid.dimensions == 2 => Ok(self.symbols.number(0.0)),
            _ if axis >= self.grid.dimensions => Err(self.lacks(axis)),
            Place::Wall { axis: across, side } if across == axis => {
                Ok(self.symbols.number(origin + (side * self.grid.shape[axis]) as f64 * spacing))
            }
            _ => {
                let index = self.symbols.node(Symbol::Index(axis));
                let center = self.symbols.line(0.5, 1.0, index);
                Ok(self.symbols.line(origin, spacing, center))
            }
        }
    }

    fn lacks(&self, axis: usize) -> String {
        format!(
            "needs the axis {}, which the grid lacks; remove it, or add an axis to grid.shape",
            AXIS_NAMES[axis]
        )
    }

    fn defined(&mut self, name: &str, kind: Kind) -> Meaning {
        let is_visible = match kind {
            Kind::Parameter => true,
            Kind::Coefficient => self.place == Place::Fixed || self.place.sees_fields(),
            Kind::Field | Kind::Derived => self.place.sees_fields(),
        };
        if !is_visible {
            return Err(self.place.refusal(&format!("is a {}", kind.noun())));
        }
        let node = *self.nodes.get(name).ok_or("is used in its own definition")?;
        let depends_on = |kind| self.symbols.kinds(node) & kind != 0;
        match (kind, self.place) {
            (_, Place::Fixed) if depends_on(kinds::TIME) => Err(self.place.refusal("varies in time")),
            (Kind::Coefficient, place) if place != Place::Fixed => {
                Ok(self.in_steps(format!("equations.coefficients.{name}"), node))
            }
            (Kind::Derived, Place::RightSide | Place::Series) if depends_on(kinds::RANDOM) => {
                Err("uses `random`, which of all right sides only `next` may; give the field `noise` instead"
                    .into())
            }
            _ => Ok(node),
        }
    }

    fn random(&mut self, arguments: &[NodeId]) -> Meaning {
        if !matches!(self.place, Place::Fixed | Place::WithDraws) {
            return Err(
                "may stand only in coefficients, starting values and `next`; a rate takes `noise`".into()
            );
        }
        let stream = self.symbols.graph.value_of(arguments[0]).filter(|_| arguments.len() == 1);
        let stream = stream.filter(|stream| stream.fract() == 0.0 && (0.0..STREAMS).contains(stream));
        let stream = stream.ok_or("takes one whole number from 0 to 127, as in random(0)")?;
        self.has_draws = true;
        Ok(self.symbols.node(Symbol::Draw(stream as u8, DrawKind::Uniform)))
    }

    fn velocity(&mut self, arguments: &[NodeId]) -> Meaning {
        if self.place != Place::Series {
            return Err("may stand only in a series; for friction, give the field `damping`".into());
        }
        let inner = self.symbols.symbol(arguments[0]).and_then(|symbol| match symbol {
            Symbol::Mirrored(inner, _) => self.symbols.symbol(inner),
            _ => None,
        });
        match (inner, arguments.len()) {
            (Some(Symbol::Input(Role::Field, field)), 1) => Ok(self.symbols.node(Symbol::Velocity(field))),
            _ => Err("takes the name of one field, as in velocity(u)".into()),
        }
    }

    fn neighbor(&mut self, f: NodeId, offsets: &[NodeId]) -> Meaning {
        let mut offset = [0; 3];
        for (cells, &given) in offset.iter_mut().zip(offsets) {
            let value = self.symbols.graph.value_of(given);
            let value = value.filter(|value| value.fract() == 0.0 && value.abs() <= MAX_REACH as f64);
            *cells = value
                .ok_or(format!("takes offsets that are whole numbers from -{MAX_REACH} to {MAX_REACH}"))?
                as i32;
        }
        Ok(self.symbols.shifted(f, offset))
    }

    fn operator(&mut self, name: &str, arguments: &[NodeId]) -> Meaning {
        let axes = &[X, Y, Z][..self.grid.dimensions];
        let parameters = match name {
            "div_grad" => vec!["q", "f"],
            "upwind" => ["f", "vx", "vy", "vz"][..=axes.len()].to_vec(),
            "at" => ["f", "i", "j", "k"][..=axes.len()].to_vec(),
            _ => vec!["f"],
        };
        if arguments.len() != parameters.len() {
            return Err(format!(
                "has the wrong number of arguments; on this grid, write {name}({})",
                joined(parameters, ", ")
            ));
        }
        for (kind, word) in [(kinds::RANDOM, "random"), (kinds::VELOCITY, "velocity")] {
            if arguments.iter().any(|&argument| self.symbols.kinds(argument) & kind != 0) {
                return Err(format!("cannot act on `{word}`; move that outside the operator"));
            }
        }
        let [first, second] = [FIRST_DERIVATIVES, SECOND_DERIVATIVES]
            .map(|names| names.iter().position(|&known| known == name));
        if let Some(axis) = first.or(second).filter(|&axis| axis >= axes.len()) {
            return Err(self.lacks(axis));
        }
        let (f, rest) = (arguments[0], &arguments[1..]);
        let mut operators = Operators { symbols: &mut self.symbols, grid: &self.grid, order: self.order };
        match (name, first, second) {
            (_, Some(axis), _) => {
                let slope = operators.first(f, axis);
                self.slopes.extend((self.symbols.kinds(slope) & kinds::FIELDS != 0).then_some(slope));
                Ok(slope)
            }
            (_, _, Some(axis)) => Ok(operators.second(f, &[axis])),
            ("laplacian", ..) => Ok(operators.second(f, axes)),
            ("div_grad", ..) => operators
                .div_grad(f, rest[0])
                .ok_or("has no stencil of order 8; set equations.order to 2 or 4".into()),
            ("upwind", ..) => Ok(operators.upwind(f, rest)),
            _ => self.neighbor(f, rest),
        }
    }
}

impl Scope for Names {
    fn graph(&mut self) -> &mut Graph {
        &mut self.symbols.graph
    }

    fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.kinds.keys().map(String::as_str).collect();
        names.extend(
            self.grid
                .used(&AXIS_NAMES)
                .iter()
                .copied()
                .chain(["t"])
                .chain(functions())
                .collect::<Vec<&'static str>>(),
        );
        names
    }

    fn value(&mut self, name: &str) -> Option<Meaning> {
        if let Some(axis) = AXIS_NAMES.iter().position(|&axis| axis == name) {
            return Some(self.coordinate(axis));
        }
        Some(match name {
            "t" if self.place == Place::Fixed => Err(self.place.refusal("is the time")),
            "t" => Ok(self.symbols.node(Symbol::Time)),
            _ => self.defined(name, *self.kinds.get(name)?),
        })
    }

    fn has_function(&self, name: &str) -> bool {
        functions().any(|function| function == name)
    }

    fn call(&mut self, name: &str, arguments: &[NodeId]) -> Meaning {
        match name {
            "random" => self.random(arguments),
            "velocity" => self.velocity(arguments),
            _ if self.place.sees_fields() => {
                let node = self.operator(name, arguments)?;
                self.operators.extend((node != arguments[0]).then_some(node));
                Ok(node)
            }
            _ => Err(self.place.refusal("is an operator")),
        }
    }
}

//! The table `[equations]`, checked and turned into one graph.

mod groups;
mod names;
mod observers;
mod read;
mod walls;

use std::collections::HashSet;

pub use self::read::KEYS;
use crate::symbols::{Symbol, Symbols, kinds};
use halite_case::formula::NodeId;
use halite_case::{Field, TimeFunction};
use halite_domains as domains;
use halite_grid::Grid;

/// What the right sides are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Rate,
    Acceleration,
    Next,
}

/// Values that are set once.
#[derive(Clone, Debug)]
pub enum Values {
    Formula(NodeId),
    File(Field),
}

impl Values {
    pub fn file(&self) -> Option<&Field> {
        if let Self::File(field) = self { Some(field) } else { None }
    }
}

/// A field, and how it changes. What the case leaves out is 0.
pub struct Equation {
    pub name: &'static str,
    pub units: &'static str,
    /// The field itself, with its ghosts.
    pub node: NodeId,
    pub right_side: NodeId,
    pub initial: Values,
    pub initial_rate: Values,
    pub damping: NodeId,
    pub noise: NodeId,
    pub conserved_noise: NodeId,
}

/// A derived field or a coefficient, as the output may store it.
pub struct Named {
    pub name: &'static str,
    pub node: NodeId,
    pub is_coefficient: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Integral,
    Mean,
    Min,
    Max,
    /// At a global cell.
    Probe([isize; 3]),
}

pub struct Series {
    pub name: &'static str,
    pub node: NodeId,
    pub reduction: Reduction,
}

/// A node whose values are checked, and its key.
pub type Checked = (String, NodeId);

pub struct System {
    pub grid: Grid,
    pub walls: [bool; 3],
    pub symbols: Symbols,
    pub form: Form,
    /// In ASCII order.
    pub fields: Vec<Equation>,
    pub curves: Vec<TimeFunction>,
    /// Those that need an array. The others are constants or profiles.
    pub coefficients: Vec<Values>,
    pub named: Vec<Named>,
    pub series: Vec<Series>,
    pub must_be_finite: Vec<Checked>,
    pub must_not_be_negative: Vec<Checked>,
    /// The nodes of all operators, and of `dx`, `dy` and `dz` alone.
    pub operators: HashSet<NodeId>,
    slopes: Vec<NodeId>,
    pub has_draws: bool,
    /// The node that they lie in, with its name.
    pub particles: Option<(&'static str, NodeId, domains::Settings)>,
}

impl System {
    pub fn right_sides(&self) -> Vec<NodeId> {
        self.fields.iter().map(|field| field.right_side).collect()
    }

    pub fn has_noise(&self) -> bool {
        let amplitudes = self.fields.iter().flat_map(|field| [field.noise, field.conserved_noise]);
        amplitudes.into_iter().any(|amplitude| !self.symbols.is(amplitude, 0.0))
    }

    /// The farthest offset of a series, or of a derived field that is stored or has particles.
    pub fn reach_of_analyses(&self) -> [usize; 3] {
        let nodes =
            self.series.iter().map(|series| series.node).chain(self.named.iter().map(|named| named.node));
        self.symbols.reach(&nodes.collect::<Vec<_>>())
    }

    /// A field whose rate may carry undamped waves: it has a first derivative, or its operators act only on other fields.
    pub fn field_with_waves(&self) -> Option<&'static str> {
        let has_waves = |(index, field): &(usize, &Equation)| {
            let nodes = self.symbols.needed_for(&[field.right_side]);
            let is_shifted = |id: &&NodeId| matches!(self.symbols.symbol(**id), Some(Symbol::Shifted(..)));
            let shifted = nodes.iter().filter(is_shifted).fold(0, |all, &id| all | self.symbols.kinds(id));
            self.slopes.iter().any(|slope| nodes.binary_search(slope).is_ok())
                || (shifted & kinds::FIELDS != 0 && shifted >> index & 1 == 0)
        };
        self.fields.iter().enumerate().find(has_waves).map(|(_, field)| field.name)
    }
}

/// The engine's names for datasets live as long as the program.
pub fn lasting(text: impl Into<String>) -> &'static str {
    text.into().leak()
}

//! The equations as they are written: an expression graph whose variables are fields, neighbors, places and times.

use std::array::from_fn;
use std::collections::HashMap;

use crate::pass::{DrawKind, Ghosts, HERE, Offset};
use halite_case::formula::{Binary, Graph, Node, NodeId, Ternary, Unary, Variables};

/// What a node depends on. Each field has one of the lowest bits.
pub mod kinds {
    use super::Variables;

    pub const FIELDS: Variables = (1 << 32) - 1;
    pub const TIME: Variables = 1 << 32;
    pub const AXES: [Variables; 3] = [1 << 33, 1 << 34, 1 << 35];
    /// Whatever must be read or drawn for each cell.
    pub const CELL: Variables = 1 << 36;
    pub const RANDOM: Variables = 1 << 37;
    pub const VELOCITY: Variables = 1 << 38;
    /// It comes with `TIME`.
    pub const CURVE: Variables = 1 << 39;
}

pub const NO_GHOSTS: Ghosts = [None; 3];

/// The part that an array plays in a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// As the right sides see it.
    Field,
    Coefficient,
    /// The field at the start of the step.
    Base,
    /// The running sum of a Runge–Kutta step.
    Sum,
    /// The field of a step ago.
    Previous,
    /// The audit's results of one step, and of two half steps.
    Whole,
    Halved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Time,
    Curve(usize),
    /// The cell's global index along an axis.
    Index(usize),
    Input(Role, usize),
    /// A node's value in another cell.
    Shifted(NodeId, Offset),
    /// A node's value in real cells, and its mirror image beyond walls.
    Mirrored(NodeId, Ghosts),
    Image,
    Draw(u8, DrawKind),
    Velocity(usize),
}

#[derive(Clone, Default)]
pub struct Symbols {
    pub graph: Graph,
    /// By the place of the graph's variable.
    symbols: Vec<Symbol>,
    places: HashMap<Symbol, usize>,
}

impl Symbols {
    pub fn node(&mut self, symbol: Symbol) -> NodeId {
        let kinds = match symbol {
            Symbol::Time => kinds::TIME,
            Symbol::Curve(_) => kinds::TIME | kinds::CURVE,
            Symbol::Index(axis) => kinds::AXES[axis],
            Symbol::Input(Role::Field, field) => kinds::CELL | 1 << field,
            Symbol::Input(..) | Symbol::Image => kinds::CELL,
            Symbol::Shifted(inner, _) | Symbol::Mirrored(inner, _) => kinds::CELL | self.kinds(inner),
            Symbol::Draw(..) => kinds::CELL | kinds::RANDOM,
            Symbol::Velocity(_) => kinds::CELL | kinds::VELOCITY,
        };
        let place = *self.places.entry(symbol).or_insert_with(|| {
            self.symbols.push(symbol);
            self.symbols.len() - 1
        });
        self.graph.leaf(place, kinds)
    }

    pub fn at_place(&self, place: usize) -> Symbol {
        self.symbols[place]
    }

    pub fn symbol(&self, id: NodeId) -> Option<Symbol> {
        if let Node::Variable(place) = self.graph.node(id) { Some(self.symbols[place]) } else { None }
    }

    pub fn kinds(&self, id: NodeId) -> Variables {
        self.graph.variables(id)
    }

    /// The one axis along which a node varies, if it depends on nothing else.
    pub fn only_axis(&self, id: NodeId) -> Option<usize> {
        kinds::AXES.iter().position(|&axis| axis == self.kinds(id))
    }

    /// Whether it is the same in all cells.
    pub fn is_uniform(&self, id: NodeId) -> bool {
        self.kinds(id) & !(kinds::TIME | kinds::CURVE) == 0
    }

    /// Whether the host works it out: as a constant, a scalar or a profile.
    pub fn is_on_host(&self, id: NodeId) -> bool {
        self.is_uniform(id) || self.only_axis(id).is_some()
    }

    /// A node's operands, or the node that it shifts or mirrors.
    pub fn operands(&self, id: NodeId) -> Vec<NodeId> {
        match self.symbol(id) {
            Some(Symbol::Shifted(inner, _) | Symbol::Mirrored(inner, _)) => vec![inner],
            _ => self.graph.node(id).operands().collect(),
        }
    }

    /// The same, and the rules of its ghosts.
    pub fn operands_and_rules(&self, id: NodeId) -> Vec<NodeId> {
        let ghosts = if let Some(Symbol::Mirrored(_, ghosts)) = self.symbol(id) { ghosts } else { NO_GHOSTS };
        self.operands(id).into_iter().chain(ghosts.into_iter().flatten().flatten()).collect()
    }

    /// The `roots` and all that they depend on, in order, but for the rules of ghosts.
    pub fn needed_for(&self, roots: &[NodeId]) -> Vec<NodeId> {
        Graph::walk(roots, |id, found| found.extend(self.operands(id)))
    }

    pub fn operations(&self, roots: &[NodeId]) -> usize {
        self.needed_for(roots)
            .into_iter()
            .filter(|&id| self.graph.node(id).operands().next().is_some())
            .count()
    }

    /// The farthest offset of any of `roots`, along each axis.
    pub fn reach(&self, roots: &[NodeId]) -> [usize; 3] {
        let mut reaches = HashMap::new();
        let widest = |ids: &[NodeId], reaches: &HashMap<NodeId, [usize; 3]>| -> [usize; 3] {
            from_fn(|axis| ids.iter().map(|id| reaches[id][axis]).max().unwrap_or(0))
        };
        for id in self.needed_for(roots) {
            let inner = widest(&self.operands(id), &reaches);
            let offset = if let Some(Symbol::Shifted(_, offset)) = self.symbol(id) { offset } else { HERE };
            reaches.insert(id, from_fn(|axis| inner[axis] + offset[axis].unsigned_abs() as usize));
        }
        widest(roots, &reaches)
    }

    /// The same node on other operands.
    pub fn rebuilt(&mut self, id: NodeId, renamed: impl Fn(NodeId) -> NodeId) -> NodeId {
        match self.symbol(id) {
            Some(Symbol::Shifted(inner, offset)) => self.shifted(renamed(inner), offset),
            Some(Symbol::Mirrored(inner, ghosts)) => self.node(Symbol::Mirrored(renamed(inner), ghosts)),
            Some(_) => id,
            None => self.graph.add(self.graph.node(id).with_operands(renamed)),
        }
    }

    /// `root`, with other nodes in place of some.
    pub fn replaced(&mut self, root: NodeId, mut replacements: HashMap<NodeId, NodeId>) -> NodeId {
        for id in self.needed_for(&[root]) {
            if !replacements.contains_key(&id) {
                let new = self.rebuilt(id, |operand| replacements[&operand]);
                replacements.insert(id, new);
            }
        }
        replacements[&root]
    }

    pub fn shifted(&mut self, id: NodeId, offset: Offset) -> NodeId {
        match self.symbol(id) {
            _ if offset == HERE || self.is_uniform(id) => id,
            Some(Symbol::Shifted(inner, first)) => {
                self.node(Symbol::Shifted(inner, from_fn(|axis| first[axis].saturating_add(offset[axis]))))
            }
            _ => self.node(Symbol::Shifted(id, offset)),
        }
    }

    pub fn along(&mut self, id: NodeId, axis: usize, cells: i32) -> NodeId {
        self.shifted(id, from_fn(|other| if other == axis { cells } else { 0 }))
    }

    /// The rules of zero gradient, on the axes that have `walls`.
    pub fn plain_ghosts(&mut self, walls: [bool; 3]) -> Ghosts {
        let image = self.node(Symbol::Image);
        walls.map(|has_walls| has_walls.then_some([image; 2]))
    }
}

/// Arithmetic for the formulas that the model itself writes. It leaves out terms of 0 and factors of 1.
impl Symbols {
    pub fn number(&mut self, value: f64) -> NodeId {
        self.graph.constant(value)
    }

    pub fn is(&self, id: NodeId, value: f64) -> bool {
        self.graph.value_of(id) == Some(value)
    }

    pub fn plus(&mut self, a: NodeId, b: NodeId) -> NodeId {
        match (self.is(a, 0.0), self.is(b, 0.0)) {
            (true, _) => b,
            (_, true) => a,
            _ => self.graph.binary(Binary::Add, a, b),
        }
    }

    pub fn minus(&mut self, a: NodeId, b: NodeId) -> NodeId {
        match (self.is(a, 0.0), self.is(b, 0.0)) {
            (_, true) => a,
            (true, _) => self.graph.unary(Unary::Negative, b),
            _ => self.graph.binary(Binary::Subtract, a, b),
        }
    }

    pub fn times(&mut self, a: NodeId, b: NodeId) -> NodeId {
        for (factor, other) in [(a, b), (b, a)] {
            match self.graph.value_of(factor) {
                Some(0.0) => return factor,
                Some(1.0) => return other,
                Some(-1.0) => return self.graph.unary(Unary::Negative, other),
                _ => {}
            }
        }
        self.graph.binary(Binary::Multiply, a, b)
    }

    pub fn over(&mut self, a: NodeId, b: NodeId) -> NodeId {
        if self.is(a, 0.0) || self.is(b, 1.0) { a } else { self.graph.binary(Binary::Divide, a, b) }
    }

    pub fn scaled(&mut self, factor: f64, id: NodeId) -> NodeId {
        let factor = self.number(factor);
        self.times(factor, id)
    }

    /// `total + factor * term`.
    pub fn plus_scaled(&mut self, total: NodeId, factor: f64, term: NodeId) -> NodeId {
        let term = self.scaled(factor, term);
        self.plus(total, term)
    }

    /// `constant + factor * term`.
    pub fn line(&mut self, constant: f64, factor: f64, term: NodeId) -> NodeId {
        let constant = self.number(constant);
        self.plus_scaled(constant, factor, term)
    }

    pub fn abs(&mut self, id: NodeId) -> NodeId {
        self.graph.unary(Unary::Abs, id)
    }

    /// An operation whose second operand is a number.
    pub fn with_number(&mut self, operation: Binary, id: NodeId, number: f64) -> NodeId {
        let number = self.number(number);
        self.graph.binary(operation, id, number)
    }

    pub fn choose(&mut self, condition: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        self.graph.ternary(Ternary::Where, [condition, then, otherwise])
    }
}

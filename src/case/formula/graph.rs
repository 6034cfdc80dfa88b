//! The expression graph. Constants are folded and equal nodes are shared as it is built, by rules that
//! depend on the formula alone, so every backend is given the same operations.

use std::collections::{BTreeSet, HashMap};

use super::elementary::MAX_MULTIPLIED_POWER;
use super::operations::{Binary, Ternary, Unary};

/// A place in a graph. A node's operands come before it.
pub type NodeId = usize;
/// One bit for each variable, by its place; or for each kind of variable, as `Graph::leaf` is told.
pub type Variables = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The bits of a number.
    Constant(u64),
    Variable(usize),
    Unary(Unary, NodeId),
    Binary(Binary, NodeId, NodeId),
    Ternary(Ternary, NodeId, NodeId, NodeId),
}

impl Node {
    pub fn operands(self) -> impl Iterator<Item = NodeId> {
        let operands = match self {
            Self::Constant(_) | Self::Variable(_) => [None; 3],
            Self::Unary(_, x) => [Some(x), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Ternary(_, a, b, c) => [a, b, c].map(Some),
        };
        operands.into_iter().flatten()
    }

    pub fn with_operands(self, renamed: impl Fn(NodeId) -> NodeId) -> Self {
        match self {
            Self::Constant(_) | Self::Variable(_) => self,
            Self::Unary(operation, x) => Self::Unary(operation, renamed(x)),
            Self::Binary(operation, a, b) => Self::Binary(operation, renamed(a), renamed(b)),
            Self::Ternary(operation, a, b, c) => Self::Ternary(operation, renamed(a), renamed(b), renamed(c)),
        }
    }

    /// Whether its value changes only by jumps.
    pub fn is_stepped(self) -> bool {
        match self {
            Self::Unary(operation, _) => matches!(operation, Unary::Floor | Unary::Ceil),
            Self::Binary(operation, ..) => Binary::COMPARISONS.contains(&operation),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// Each with the variables that it depends on.
    nodes: Vec<(Node, Variables)>,
    ids: HashMap<Node, NodeId>,
}

impl Graph {
    pub fn node(&self, id: NodeId) -> Node {
        self.nodes[id].0
    }

    pub fn variables(&self, id: NodeId) -> Variables {
        self.nodes[id].1
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The `roots` and the nodes that they depend on, in order.
    pub fn needed_for(&self, roots: &[NodeId]) -> Vec<NodeId> {
        Self::walk(roots, |id, found| found.extend(self.node(id).operands()))
    }

    /// The same, where `operands` adds to a list what a node depends on.
    pub fn walk(roots: &[NodeId], operands: impl Fn(NodeId, &mut Vec<NodeId>)) -> Vec<NodeId> {
        let (mut needed, mut found) = (BTreeSet::new(), roots.to_vec());
        while let Some(id) = found.pop() {
            if needed.insert(id) {
                operands(id, &mut found);
            }
        }
        needed.into_iter().collect()
    }

    pub fn constant(&mut self, value: f64) -> NodeId {
        self.shared(Node::Constant(value.to_bits()))
    }

    pub fn variable(&mut self, place: usize) -> NodeId {
        assert!(place < Variables::BITS as usize, "a formula has few variables");
        self.leaf(place, 1 << place)
    }

    /// One of any number of variables, which are told apart only by their `kinds`.
    pub fn leaf(&mut self, place: usize, kinds: Variables) -> NodeId {
        self.insert(Node::Variable(place), kinds)
    }

    /// An operation or a constant, whose operands are in this graph.
    pub fn add(&mut self, node: Node) -> NodeId {
        match node {
            Node::Constant(_) => self.shared(node),
            Node::Variable(_) => unreachable!("a variable belongs to its own graph"),
            Node::Unary(operation, x) => self.unary(operation, x),
            Node::Binary(operation, a, b) => self.binary(operation, a, b),
            Node::Ternary(operation, a, b, c) => self.ternary(operation, [a, b, c]),
        }
    }

    pub fn unary(&mut self, operation: Unary, x: NodeId) -> NodeId {
        match self.value_of(x) {
            Some(x) => self.constant(operation.apply([x])),
            None => self.shared(Node::Unary(operation, x)),
        }
    }

    pub fn binary(&mut self, operation: Binary, a: NodeId, b: NodeId) -> NodeId {
        match (operation, self.value_of(a), self.value_of(b)) {
            (_, Some(a), Some(b)) => self.constant(operation.apply([a, b])),
            (Binary::Power, _, Some(0.5)) => self.unary(Unary::Sqrt, a),
            (Binary::Power, _, Some(exponent))
                if exponent.fract() == 0.0 && exponent.abs() <= MAX_MULTIPLIED_POWER =>
            {
                self.whole_power(a, exponent as i32)
            }
            (Binary::Add | Binary::Multiply, ..) => self.shared(Node::Binary(operation, a.min(b), a.max(b))),
            _ => self.shared(Node::Binary(operation, a, b)),
        }
    }

    pub fn ternary(&mut self, operation: Ternary, [a, b, c]: [NodeId; 3]) -> NodeId {
        match (operation, [a, b, c].map(|operand| self.value_of(operand))) {
            (_, [Some(a), Some(b), Some(c)]) => self.constant(operation.apply([a, b, c])),
            (Ternary::Where, [Some(0.0), ..]) => c,
            (Ternary::Where, [Some(_), ..]) => b,
            _ => self.shared(Node::Ternary(operation, a, b, c)),
        }
    }

    /// Splits `root` into a factor without the `chosen` variables and one in them alone, if it is such a product.
    pub fn factors(&mut self, root: NodeId, chosen: Variables) -> Option<[NodeId; 2]> {
        let one = self.constant(1.0);
        let mut factors: Vec<Option<[NodeId; 2]>> = vec![None; root + 1];
        for id in self.needed_for(&[root]) {
            factors[id] = match self.node(id) {
                _ if self.variables(id) & chosen == 0 => Some([id, one]),
                _ if self.variables(id) & !chosen == 0 => Some([one, id]),
                Node::Unary(Unary::Negative, x) => {
                    factors[x].map(|[others, own]| [self.unary(Unary::Negative, others), own])
                }
                Node::Binary(operation @ (Binary::Multiply | Binary::Divide), a, b) => factors[a]
                    .zip(factors[b])
                    .map(|(a, b)| [0, 1].map(|n| self.binary(operation, a[n], b[n]))),
                _ => None,
            };
        }
        factors[root]
    }

    /// A graph of `root` alone, with each variable in a new place.
    pub fn extracted(&self, root: NodeId, new_place: impl Fn(usize) -> usize) -> (Self, NodeId) {
        let (mut copy, mut ids) = (Self::default(), HashMap::new());
        for id in self.needed_for(&[root]) {
            let new = match self.node(id) {
                Node::Variable(place) => copy.variable(new_place(place)),
                node => copy.shared(node.with_operands(|operand| ids[&operand])),
            };
            ids.insert(id, new);
        }
        (copy, ids[&root])
    }

    /// The products that `elementary::pow` would take.
    fn whole_power(&mut self, base: NodeId, exponent: i32) -> NodeId {
        let (mut power, mut square, mut count) = (None, base, exponent.abs());
        while count > 0 {
            if count % 2 == 1 {
                power = Some(power.map_or(square, |power| self.binary(Binary::Multiply, power, square)));
            }
            (square, count) = (self.binary(Binary::Multiply, square, square), count / 2);
        }
        let one = self.constant(1.0);
        let power = power.unwrap_or(one);
        if exponent < 0 { self.binary(Binary::Divide, one, power) } else { power }
    }

    pub fn value_of(&self, id: NodeId) -> Option<f64> {
        if let Node::Constant(bits) = self.node(id) { Some(f64::from_bits(bits)) } else { None }
    }

    fn shared(&mut self, node: Node) -> NodeId {
        self.insert(node, node.operands().fold(0, |all, operand| all | self.variables(operand)))
    }

    fn insert(&mut self, node: Node, variables: Variables) -> NodeId {
        *self.ids.entry(node).or_insert_with(|| {
            self.nodes.push((node, variables));
            self.nodes.len() - 1
        })
    }
}

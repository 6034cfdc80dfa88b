//! Fewer operations for the same formulas. The rules depend on the case alone, so every backend gets the same graph.

use std::collections::{HashMap, HashSet};

use crate::pass::HERE;
use crate::symbols::{Symbol, Symbols};
use halite_case::formula::{Binary, Graph, Node, NodeId, Ternary, Unary};

/// Constant factors are joined only within this range, where f32 holds them well.
const JOINED: std::ops::Range<f64> = 1e-30..1e30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    AsWritten,
    /// Products join the sums that they are in, and constant factors each other; a divisor that the host knows becomes
    /// a factor. What is compared or rounded to a whole number stays as written, since its last bit can matter.
    Fastest,
}

/// Besides, a node that is read at a neighbor is read, and not computed again, in the cell itself.
pub fn simplify(symbols: &mut Symbols, roots: &[NodeId], rounding: Rounding) -> Vec<NodeId> {
    let needed = Graph::walk(roots, |id, found| {
        if !symbols.is_on_host(id) {
            found.extend(symbols.operands(id));
        }
    });
    let (mut stages, mut deciding) = (HashSet::new(), Vec::new());
    for &id in &needed {
        match (symbols.symbol(id), symbols.graph.node(id)) {
            (Some(Symbol::Shifted(inner, _)), _)
                if matches!(symbols.symbol(inner), None | Some(Symbol::Draw(..))) =>
            {
                stages.extend([inner])
            }
            (_, Node::Ternary(Ternary::Where, condition, ..)) => deciding.push(condition),
            (_, node) if node.is_stepped() => deciding.push(id),
            _ => {}
        }
    }
    let deciding: HashSet<NodeId> = symbols.needed_for(&deciding).into_iter().collect();

    let mut new: HashMap<NodeId, NodeId> = HashMap::new();
    for id in needed {
        let value = if symbols.is_on_host(id) {
            id
        } else if rounding == Rounding::AsWritten || deciding.contains(&id) {
            symbols.rebuilt(id, |operand| new[&operand])
        } else {
            match symbols.graph.node(id).with_operands(|operand| new[&operand]) {
                Node::Unary(Unary::Negative, x) => negative(symbols, x),
                Node::Binary(Binary::Add, a, b) => sum(symbols, a, b),
                Node::Binary(Binary::Subtract, a, b) => {
                    let b = negative(symbols, b);
                    sum(symbols, a, b)
                }
                Node::Binary(Binary::Multiply, a, b) => product(symbols, a, b),
                Node::Binary(Binary::Divide, a, b) if symbols.is_on_host(b) => {
                    let one = symbols.number(1.0);
                    let reciprocal = symbols.over(one, b);
                    product(symbols, a, reciprocal)
                }
                _ => symbols.rebuilt(id, |operand| new[&operand]),
            }
        };
        let is_stage = stages.contains(&id) && !matches!(symbols.symbol(value), Some(Symbol::Shifted(..)));
        new.insert(id, if is_stage { symbols.node(Symbol::Shifted(value, HERE)) } else { value });
    }
    roots.iter().map(|root| new[root]).collect()
}

/// What a cell's own negation is of.
fn negated(symbols: &Symbols, id: NodeId) -> Option<NodeId> {
    match symbols.graph.node(id) {
        Node::Unary(Unary::Negative, x) if !symbols.is_on_host(id) => Some(x),
        _ => None,
    }
}

/// The factors of a cell's own product. One that the host knows comes first.
fn factors(symbols: &Symbols, id: NodeId) -> Option<[NodeId; 2]> {
    match symbols.graph.node(id) {
        Node::Binary(Binary::Multiply, a, b) if !symbols.is_on_host(id) => {
            Some(if symbols.is_on_host(b) { [b, a] } else { [a, b] })
        }
        _ => None,
    }
}

fn negative(symbols: &mut Symbols, id: NodeId) -> NodeId {
    match (negated(symbols, id), factors(symbols, id)) {
        (Some(x), _) => x,
        (_, Some([known, x])) if symbols.is_on_host(known) => {
            let known = symbols.graph.unary(Unary::Negative, known);
            symbols.graph.binary(Binary::Multiply, known, x)
        }
        _ => symbols.graph.unary(Unary::Negative, id),
    }
}

/// Signs move outward, where a sum takes them up, and products that differ only in their sign are shared.
fn product(symbols: &mut Symbols, a: NodeId, b: NodeId) -> NodeId {
    for (one, other) in [(a, b), (b, a)] {
        if let Some(x) = negated(symbols, one) {
            let positive = product(symbols, x, other);
            return negative(symbols, positive);
        }
        let Some(outer) = symbols.graph.value_of(one) else { continue };
        if outer.abs() == 1.0 {
            return if outer > 0.0 { other } else { negative(symbols, other) };
        }
        if let Some([inner, x]) = factors(symbols, other)
            && let Some(inner) = symbols.graph.value_of(inner)
            && JOINED.contains(&(outer * inner).abs())
        {
            return symbols.scaled(outer * inner, x);
        }
    }
    symbols.graph.binary(Binary::Multiply, a, b)
}

fn sum(symbols: &mut Symbols, a: NodeId, b: NodeId) -> NodeId {
    for (term, rest) in [(b, a), (a, b)] {
        let sign = negated(symbols, term);
        if let Some([first, second]) = factors(symbols, sign.unwrap_or(term)) {
            let first = if sign.is_some() { symbols.graph.unary(Unary::Negative, first) } else { first };
            return symbols.graph.ternary(Ternary::Fma, [first, second, rest]);
        }
    }
    match (negated(symbols, a), negated(symbols, b)) {
        (_, Some(b)) => symbols.graph.binary(Binary::Subtract, a, b),
        (Some(a), _) => symbols.graph.binary(Binary::Subtract, b, a),
        _ => symbols.graph.binary(Binary::Add, a, b),
    }
}

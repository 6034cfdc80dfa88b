//! Bounds on how strongly a formula depends on a field: the chain rule, with absolute values throughout.

use std::collections::HashMap;
use std::f64::consts::LOG10_E;

use crate::symbols::{Symbol, Symbols};
use crate::system::System;
use halite_case::formula::{Binary, Node, NodeId, Ternary, Unary};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Terms {
    All,
    /// Those without operators.
    Local,
}

/// For each right side, a bound on its change when `field` and its ghosts change by at most 1.
pub fn bounds(symbols: &mut Symbols, system: &System, field: usize, terms: Terms) -> Vec<NodeId> {
    let roots = &system.right_sides();
    let (zero, mut bounds) = (symbols.number(0.0), HashMap::new());
    for id in symbols.needed_for(roots) {
        let of = |operand: NodeId| bounds[&operand];
        let bound = match (symbols.symbol(id), symbols.graph.node(id)) {
            _ if symbols.kinds(id) >> field & 1 == 0 => zero,
            _ if terms == Terms::Local && system.operators.contains(&id) => zero,
            (Some(Symbol::Shifted(inner, offset)), _) => symbols.shifted(of(inner), offset),
            (Some(Symbol::Mirrored(inner, _)), _) if symbols.graph.value_of(of(inner)).is_some() => of(inner),
            (Some(Symbol::Mirrored(inner, _)), _) => {
                let ghosts = symbols.plain_ghosts(system.walls);
                symbols.node(Symbol::Mirrored(of(inner), ghosts))
            }
            (_, Node::Unary(operation, x)) => of_unary(symbols, operation, [id, x], of(x)),
            (_, Node::Binary(operation, a, b)) => of_binary(symbols, operation, [id, a, b], [of(a), of(b)]),
            (_, Node::Ternary(Ternary::Where, condition, a, b)) => symbols.choose(condition, of(a), of(b)),
            (_, Node::Ternary(Ternary::Fma, ..)) => unreachable!("nothing is fused before it is lowered"),
            (_, Node::Variable(_) | Node::Constant(_)) => symbols.number(1.0),
        };
        bounds.insert(id, bound);
    }
    roots.iter().map(|root| bounds[root]).collect()
}

/// `|slope| * bound`. What does not change has no effect, even where the slope is infinite.
fn chained(symbols: &mut Symbols, slope: NodeId, bound: NodeId) -> NodeId {
    let slope = symbols.abs(slope);
    let product = symbols.times(slope, bound);
    symbols.choose(bound, product, bound)
}

fn of_unary(symbols: &mut Symbols, operation: Unary, [value, x]: [NodeId; 2], bound: NodeId) -> NodeId {
    let (square, value_squared) = (symbols.times(x, x), symbols.times(value, value));
    let mut quotient = |dividend: f64, divisor: &dyn Fn(&mut Symbols) -> NodeId| {
        let (dividend, divisor) = (symbols.number(dividend), divisor(symbols));
        symbols.over(dividend, divisor)
    };
    let slope = match operation {
        Unary::Negative | Unary::Abs => return bound,
        Unary::Floor | Unary::Ceil => return symbols.number(0.0),
        Unary::Asin | Unary::Acos => quotient(1.0, &|symbols| {
            let rest = symbols.line(1.0, -1.0, square);
            symbols.graph.unary(Unary::Sqrt, rest)
        }),
        Unary::Atan => quotient(1.0, &|symbols| symbols.line(1.0, 1.0, square)),
        Unary::Log => quotient(1.0, &|_| x),
        Unary::Log10 => quotient(LOG10_E, &|_| x),
        Unary::Sqrt => quotient(0.5, &|_| value),
        Unary::Sin => symbols.graph.unary(Unary::Cos, x),
        Unary::Cos => symbols.graph.unary(Unary::Sin, x),
        Unary::Sinh => symbols.graph.unary(Unary::Cosh, x),
        Unary::Cosh => symbols.graph.unary(Unary::Sinh, x),
        Unary::Tan => symbols.line(1.0, 1.0, value_squared),
        Unary::Tanh => symbols.line(1.0, -1.0, value_squared),
        Unary::Exp => value,
    };
    chained(symbols, slope, bound)
}

fn of_binary(
    symbols: &mut Symbols,
    operation: Binary,
    [value, a, b]: [NodeId; 3],
    bounds: [NodeId; 2],
) -> NodeId {
    let [first, second] = match operation {
        Binary::Add | Binary::Subtract => bounds,
        Binary::Multiply => [(b, bounds[0]), (a, bounds[1])].map(|(other, bound)| {
            let other = symbols.abs(other);
            symbols.times(other, bound)
        }),
        Binary::Divide => {
            let one = symbols.number(1.0);
            [(one, bounds[0]), (value, bounds[1])].map(|(dividend, bound)| {
                let slope = symbols.over(dividend, b);
                chained(symbols, slope, bound)
            })
        }
        Binary::Power => {
            let lowered = symbols.line(-1.0, 1.0, b);
            let (lower, logarithm) =
                (symbols.graph.binary(operation, a, lowered), symbols.graph.unary(Unary::Log, a));
            [(b, lower, bounds[0]), (value, logarithm, bounds[1])].map(|(one, other, bound)| {
                let slope = symbols.times(one, other);
                chained(symbols, slope, bound)
            })
        }
        Binary::Atan2 => {
            let squares = [a, b].map(|x| symbols.times(x, x));
            let squares = symbols.plus(squares[0], squares[1]);
            [(b, bounds[0]), (a, bounds[1])].map(|(other, bound)| {
                let slope = symbols.over(other, squares);
                chained(symbols, slope, bound)
            })
        }
        Binary::Min | Binary::Max => {
            // At a tie, either operand may be taken.
            let is_taken = if operation == Binary::Min { Binary::AtMost } else { Binary::AtLeast };
            let [first, second] = [(a, b, bounds[0]), (b, a, bounds[1])].map(|(own, other, bound)| {
                let (condition, zero) = (symbols.graph.binary(is_taken, own, other), symbols.number(0.0));
                symbols.choose(condition, bound, zero)
            });
            return symbols.graph.binary(Binary::Max, first, second);
        }
        Binary::AtMost
        | Binary::AtLeast
        | Binary::Equal
        | Binary::Unequal
        | Binary::Less
        | Binary::Greater => {
            return symbols.number(0.0);
        }
    };
    symbols.plus(first, second)
}

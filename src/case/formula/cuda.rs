//! Prints a graph as CUDA. The text needs `elementary.cuh`.

use super::graph::{Graph, Node, NodeId};
use super::operations::is_function;

/// A number with all its bits.
pub fn cuda_number(value: f64) -> String {
    format!("twin::number({:#x}ull)", value.to_bits())
}

/// Statements that return the value of `root`, from doubles named `variables`.
pub fn function_body(graph: &Graph, root: NodeId, variables: &[String]) -> String {
    let statement = |id: NodeId| {
        let value = match graph.node(id) {
            Node::Constant(bits) => cuda_number(f64::from_bits(bits)),
            Node::Variable(place) => variables[place].clone(),
            Node::Unary(operation, x) => match operation.name() {
                name if is_function(name) => format!("twin::{name}(v{x})"),
                symbol => format!("{symbol}v{x}"),
            },
            Node::Binary(operation, a, b) => match operation.name() {
                name if is_function(name) => format!("twin::{name}(v{a}, v{b})"),
                symbol => format!("v{a} {symbol} v{b}"),
            },
        };
        format!("const double v{id} = {value};\n")
    };
    graph.needed_for(root).into_iter().map(statement).collect::<String>() + &format!("return v{root};")
}

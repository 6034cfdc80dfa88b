//! Prints a graph as CUDA. The text needs `elementary.cuh`.

use super::graph::{Graph, Node, NodeId};
use super::operations::is_function;

/// A number with all its bits.
pub fn cuda_number(value: f64) -> String {
    format!("twin::number({:#x}ull)", value.to_bits())
}

impl Node {
    /// As an expression of C, in the `name`s of its operands. A variable has no text of its own.
    pub fn to_cuda(self, name: impl FnMut(NodeId) -> String) -> String {
        let operation = match self {
            Self::Constant(bits) => return cuda_number(f64::from_bits(bits)),
            Self::Variable(_) => unreachable!("the caller names its variables"),
            Self::Unary(operation, _) => operation.name(),
            Self::Binary(operation, ..) => operation.name(),
            Self::Ternary(operation, ..) => operation.name(),
        };
        match &self.operands().map(name).collect::<Vec<_>>()[..] {
            operands if is_function(operation) => format!("twin::{operation}({})", operands.join(", ")),
            [x] => format!("{operation}{x}"),
            operands => operands.join(&format!(" {operation} ")),
        }
    }
}

/// Statements that return the value of `root`, from doubles named `variables`.
pub fn function_body(graph: &Graph, root: NodeId, variables: &[String]) -> String {
    let statement = |id: NodeId| {
        let value = match graph.node(id) {
            Node::Variable(place) => variables[place].clone(),
            node => node.to_cuda(|operand| format!("v{operand}")),
        };
        format!("const double v{id} = {value};\n")
    };
    graph.needed_for(&[root]).into_iter().map(statement).collect::<String>() + &format!("return v{root};")
}

//! Formulas in variables that the caller names.
//!
//! Text is parsed into one expression graph. From that come a program for the CPU and text for CUDA,
//! which do the same IEEE operations and so give the same bits.

mod changes;
mod cuda;
mod elementary;
mod graph;
mod operations;
mod parser;
mod program;

use std::sync::Arc;

pub(super) use self::changes::even_times;
pub(super) use self::cuda::cuda_number;
pub use self::elementary::pow;
pub use self::graph::{Graph, Node, NodeId, Variables};
pub use self::operations::{Binary, Ternary, Unary};
pub use self::parser::{Scope, built_in_names, names_in, parse};
pub use self::program::Input;
use self::program::Program;

#[derive(Clone, Debug)]
pub struct Formula {
    variables: Vec<String>,
    graph: Arc<Graph>,
    root: NodeId,
    program: Program,
}

impl Formula {
    /// Values are later given in the order of `variables`. The error says what is wrong, and where.
    pub fn parse_in(variables: &[&str], text: &str) -> Result<Self, String> {
        let mut graph = Graph::default();
        let root = parse(&mut parser::Variables(&mut graph, variables), text)?;
        Ok(Self::new(variables.iter().map(|&name| name.into()).collect(), graph, root))
    }

    /// A part of a graph, whose variables get a `new_place` among `variables`.
    pub fn of_node(
        graph: &Graph,
        root: NodeId,
        variables: &[&str],
        new_place: impl Fn(usize) -> usize,
    ) -> Self {
        let (graph, root) = graph.extracted(root, new_place);
        Self::new(variables.iter().map(|&name| name.into()).collect(), graph, root)
    }

    fn new(variables: Vec<String>, graph: Graph, root: NodeId) -> Self {
        Self { variables, program: Program::new(&graph, root), graph: graph.into(), root }
    }

    /// If it is written as such a product: a factor without `variable`, and a formula in that one variable alone.
    pub fn factors(&self, variable: &str) -> Option<[Self; 2]> {
        let mut graph = Graph::clone(&self.graph);
        let [others, own] = graph.factors(self.root, 1 << self.place_of(variable)?)?;
        let alone = Self::of_node(&graph, own, &[variable], |_| 0);
        Some([Self::new(self.variables.clone(), graph, others), alone])
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.place_of(variable).is_some_and(|place| self.graph.variables(self.root) >> place & 1 == 1)
    }

    fn place_of(&self, variable: &str) -> Option<usize> {
        self.variables.iter().position(|name| name == variable)
    }

    /// The value at one point. Values beyond the formula's variables are ignored.
    #[inline]
    pub fn evaluate(&self, point: impl AsRef<[f64]>) -> f64 {
        self.program.value_at(point.as_ref())
    }

    /// The values along a row. What does not vary along it is computed once.
    pub fn evaluate_rows(&self, inputs: &[Input<'_>], values: &mut [f64]) {
        self.program.run(inputs, values);
    }

    /// The same for a formula in x, y, z and perhaps t, along x.
    pub fn evaluate_row(&self, xs: &[f64], [y, z, t]: [f64; 3], values: &mut [f64]) {
        self.evaluate_rows(&[Input::Row(xs), Input::Same(y), Input::Same(z), Input::Same(t)], values);
    }

    /// The body of a CUDA function whose parameters are the variables. It holds only numbers and our own names.
    pub fn to_cuda(&self) -> String {
        cuda::function_body(&self.graph, self.root, &self.variables)
    }
}

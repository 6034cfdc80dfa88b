//! Prints a pass's nodes as CUDA statements. Only numbers and our own names reach the text.

use std::collections::HashMap;

use super::program::{MOST_NUMBERS, Printed};
use super::work::is_long_function;
use crate::pass::{Array, Draw, DrawKind, Leaf, Offset, Pass, StageId};
use halite_case::formula::{Node, NodeId};

/// A cell's local indices, as expressions.
pub type Cell = [String; 3];
/// Gives the expression for a stage's value at an offset from the cell.
pub type Reader<'a> = dyn Fn(&mut Printer<'_>, StageId, Offset) -> String + 'a;

pub struct Printer<'a> {
    pass: &'a Pass,
    text: String,
    numbers: Vec<f64>,
    places: HashMap<u64, usize>,
    /// The expressions that have a name in this scope, so that cells share what they have in common.
    names: HashMap<String, String>,
    count: usize,
    /// Whether long functions are called, and not copied in.
    pub calls_functions: bool,
}

pub fn cell(indices: [&str; 3]) -> Cell {
    indices.map(String::from)
}

pub fn array(Array { bank, index }: Array) -> String {
    format!("a.array({}, {index})", bank as usize)
}

impl<'a> Printer<'a> {
    pub fn new(pass: &'a Pass) -> Self {
        Self {
            pass,
            text: String::new(),
            numbers: vec![0.0; pass.scalars],
            places: HashMap::new(),
            names: HashMap::new(),
            count: 0,
            calls_functions: false,
        }
    }

    pub fn finish(self) -> Printed {
        Printed { text: self.text, numbers: self.numbers }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text += line.as_ref();
        self.text.push('\n');
    }

    /// Prints `body` between two lines that open and close a scope. It shares no name with what lies outside.
    pub fn scope(&mut self, [opening, closing]: [&str; 2], body: impl FnOnce(&mut Self)) {
        let outer = std::mem::take(&mut self.names);
        self.line(opening);
        body(self);
        self.line(closing);
        self.names = outer;
    }

    pub fn name(&mut self, kind: &str, expression: String) -> String {
        if let Some(name) = self.names.get(&expression) {
            return name.clone();
        }
        let name = format!("v{}", self.count);
        self.count += 1;
        self.line(format!("const {kind} {name} = {expression};"));
        self.names.insert(expression, name.clone());
        name
    }

    /// The names of the values of `roots` in a cell. `nodes` are all that they need, in order.
    pub fn values(
        &mut self,
        nodes: &[NodeId],
        roots: &[NodeId],
        cell: &Cell,
        read: &Reader<'_>,
    ) -> Vec<String> {
        let mut names: HashMap<NodeId, String> = HashMap::new();
        for &id in nodes {
            let name = match self.pass.graph.node(id) {
                Node::Constant(bits) => self.constant(bits),
                Node::Variable(place) => self.leaf(self.pass.leaves[place], cell, read),
                node => {
                    let expression = node.to_cuda(|operand| names[&operand].clone());
                    let is_called = self.calls_functions && is_long_function(node);
                    self.name("real", if is_called { called(&expression) } else { expression })
                }
            };
            names.insert(id, name);
        }
        roots.iter().map(|root| names[root].clone()).collect()
    }

    /// Prints `opening`, the parameters and body of a rule for ghosts, and `closing`.
    pub fn rule(&mut self, [opening, closing]: [&str; 2], [low, high]: [NodeId; 2]) {
        let opening = format!("{opening}[&](bool is_high, real image, int i, int j, int k) -> real {{");
        let give = |printer: &mut Self, root: NodeId| {
            let nodes = printer.pass.graph.needed_for(&[root]);
            let no_stage = |_: &mut Printer<'_>, _, _| unreachable!("a rule reads only its image");
            let value = printer.values(&nodes, &[root], &cell(["i", "j", "k"]), &no_stage);
            printer.line(format!("return {};", value[0]));
        };
        self.scope([&opening, &format!("}}{closing}")], |printer| {
            if high != low {
                printer.scope(["if (is_high) {", "}"], |printer| give(printer, high));
            }
            give(printer, low);
        });
    }

    fn constant(&mut self, bits: u64) -> String {
        if self.numbers.len() < MOST_NUMBERS && !self.places.contains_key(&bits) {
            self.places.insert(bits, self.numbers.len());
            self.numbers.push(f64::from_bits(bits));
        }
        match self.places.get(&bits) {
            Some(place) => format!("numbers.at[{place}]"),
            None => format!("real({})", Node::Constant(bits).to_cuda(|_| String::new())),
        }
    }

    fn leaf(&mut self, leaf: Leaf, cell: &Cell, read: &Reader<'_>) -> String {
        match leaf {
            Leaf::Read { stage, offset } => read(self, stage, offset),
            Leaf::Scalar(place) => format!("numbers.at[{place}]"),
            Leaf::Profile(profile) => {
                let axis = self.pass.profiles[profile].axis;
                let table = self.pass.profiles[..profile].iter().filter(|other| other.axis == axis).count();
                self.name("real", format!("a.profile<{axis}>({table}, {})", cell[axis]))
            }
            Leaf::Draw(draw) => self.draw(draw, cell),
            Leaf::Image => "image".into(),
        }
    }

    fn draw(&mut self, Draw { stream, later, kind }: Draw, [i, j, k]: &Cell) -> String {
        let words = self.name("RandomWords", format!("a.draw({stream}, {later}, {i}, {j}, {k})"));
        let value = match kind {
            DrawKind::Uniform => format!("(symmetric_uniform({words}) + 1) * 0.5"),
            DrawKind::Normal(place) => {
                let (first, second) = (place / 2 * 2, place / 2 * 2 + 1);
                let pair = self
                    .name("float2", format!("normal_pair({words}.word[{first}], {words}.word[{second}])"));
                format!("{pair}.{}", ["x", "y"][usize::from(place % 2)])
            }
        };
        self.name("real", value)
    }
}

/// Turns `f(operands)` into `called<f>(operands)`.
fn called(expression: &str) -> String {
    format!("called<{}", expression.replacen('(', ">(", 1))
}

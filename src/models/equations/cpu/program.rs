//! From nodes to a program for the machine, which has one accumulator and takes all other operands from memory.

use std::collections::{HashMap, HashSet};

use super::machine::{Call, Code, Instruction, MAX_CHUNK, Operand, Program};
use crate::pass::{Leaf, Pass};
use halite_case::formula::{Binary, Node, NodeId, Ternary, Unary};

/// Where a program finds what is not its own.
pub trait Memory {
    fn leaf(&mut self, leaf: Leaf) -> Operand;
    fn constant(&mut self, value: f64) -> Operand;
    /// The place of the room for temporary chunks, which must hold so many values.
    fn temporaries(&mut self, values: usize) -> usize;
}

/// What one instruction can do.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Negative,
    Square,
    Arithmetic(Binary),
    /// a + (b + c)
    AddSum,
    /// a·b + c
    Fma,
    /// c − a·b
    NegativeFma,
    Call,
}

struct Compiler<'a> {
    pass: &'a Pass,
    memory: &'a mut dyn Memory,
    program: Program,
    /// The nodes that are in memory.
    homes: HashMap<NodeId, Operand>,
    /// How often each node is yet to be read.
    uses: HashMap<NodeId, usize>,
    /// What the accumulator holds.
    held: Option<NodeId>,
    /// The nodes in temporary chunks, the chunks that are free again, and the number of all.
    spilled: HashSet<NodeId>,
    free: Vec<Operand>,
    chunks: usize,
}

/// A program that puts each node where its operand says.
pub fn compile(pass: &Pass, roots: &[(NodeId, Operand)], memory: &mut dyn Memory) -> Program {
    let (program, homes, uses, spilled, free) = Default::default();
    let mut compiler = Compiler { pass, memory, program, homes, uses, held: None, spilled, free, chunks: 0 };
    let nodes: Vec<NodeId> = roots.iter().map(|root| root.0).collect();
    let mut stored = vec![false; roots.len()];
    for (id, shape, operands) in compiler.schedule(&nodes) {
        compiler.compute(id, shape, &operands);
        for (&(_, target), is_stored) in roots.iter().zip(&mut stored).filter(|(root, _)| root.0 == id) {
            compiler.store(id, target);
            *is_stored = true;
        }
    }
    // These are leaves.
    roots
        .iter()
        .zip(stored)
        .filter(|(_, is_stored)| !is_stored)
        .for_each(|(&(id, target), _)| compiler.store(id, target));
    compiler.program
}

impl Compiler<'_> {
    /// The instructions' nodes, each as soon after its operands as may be, so that the accumulator still holds one.
    fn schedule(&mut self, roots: &[NodeId]) -> Vec<(NodeId, Shape, Vec<NodeId>)> {
        let (graph, mut readers) = (&self.pass.graph, HashMap::new());
        roots.iter().for_each(|&root| *readers.entry(root).or_insert(0) += 1);
        for id in graph.needed_for(roots) {
            graph.node(id).operands().for_each(|operand| *readers.entry(operand).or_insert(0) += 1);
            let home = self.pass.leaf(id).map(|leaf| self.memory.leaf(leaf));
            self.homes.extend(
                home.or_else(|| graph.value_of(id).map(|value| self.memory.constant(value)))
                    .map(|home| (id, home)),
            );
        }
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<(NodeId, bool)> = roots.iter().rev().map(|&root| (root, false)).collect();
        while let Some((id, is_ready)) = stack.pop() {
            if is_ready {
                let (shape, operands) = self.shape(id, &readers);
                operands.iter().for_each(|&operand| *self.uses.entry(operand).or_insert(0) += 1);
                order.push((id, shape, operands));
            } else if !self.homes.contains_key(&id) && seen.insert(id) {
                stack.push((id, true));
                stack.extend(self.shape(id, &readers).1.into_iter().map(|operand| (operand, false)));
            }
        }
        order
    }

    fn is_number(&self, id: NodeId) -> bool {
        self.homes.get(&id).is_some_and(|home| home.is_number)
    }

    fn shape(&self, id: NodeId, readers: &HashMap<NodeId, usize>) -> (Shape, Vec<NodeId>) {
        let graph = &self.pass.graph;
        let is_row = |id: NodeId| self.pass.leaf(id).is_some() && !self.is_number(id);
        match graph.node(id) {
            Node::Unary(Unary::Negative, x) => (Shape::Negative, vec![x]),
            Node::Binary(Binary::Multiply, a, b) if a == b => (Shape::Square, vec![a]),
            Node::Binary(
                operation @ (Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide),
                a,
                b,
            ) => {
                for (first, sum) in [(a, b), (b, a)] {
                    if let (Binary::Add, Node::Binary(Binary::Add, p, q)) = (operation, graph.node(sum))
                        && readers[&sum] == 1
                        && is_row(p)
                        && is_row(q)
                    {
                        return (Shape::AddSum, vec![first, p, q]);
                    }
                }
                (Shape::Arithmetic(operation), vec![a, b])
            }
            Node::Ternary(Ternary::Fma, a, b, c) => match graph.node(a) {
                Node::Unary(Unary::Negative, a) if !self.is_number(a) && !self.is_number(b) => {
                    (Shape::NegativeFma, vec![a, b, c])
                }
                _ => (Shape::Fma, vec![a, b, c]),
            },
            node => (Shape::Call, node.operands().collect()),
        }
    }

    fn emit(&mut self, code: Code, a: Operand, b: Operand) {
        self.program.instructions.push(Instruction { code, a, b });
    }

    fn temporary(&mut self, id: NodeId) -> Operand {
        let home = self.free.pop().unwrap_or_else(|| {
            self.chunks += 1;
            Operand::chunk(self.memory.temporaries(self.chunks * MAX_CHUNK), (self.chunks - 1) * MAX_CHUNK)
        });
        self.spilled.insert(id);
        self.homes.insert(id, home);
        home
    }

    /// Stores what the accumulator holds, if memory must have it.
    fn keep_held(&mut self, is_wanted_now: bool) {
        let Some(id) = self.held.filter(|id| !self.homes.contains_key(id)) else { return };
        if is_wanted_now || self.uses.get(&id).is_some_and(|&uses| uses > 0) {
            let home = self.temporary(id);
            self.emit(Code::Store, home, home);
        }
    }

    fn load(&mut self, id: NodeId) {
        if self.held.replace(id) != Some(id) {
            let home = self.homes[&id];
            self.emit(if home.is_number { Code::LoadNumber } else { Code::Load }, home, home);
        }
    }

    fn store(&mut self, id: NodeId, target: Operand) {
        self.load(id);
        self.emit(Code::Store, target, target);
        self.homes.entry(id).or_insert(target);
    }

    fn compute(&mut self, id: NodeId, shape: Shape, operands: &[NodeId]) {
        // The operands that may be in the accumulator. No instruction multiplies two numbers.
        let choices = match shape {
            Shape::Call => 0,
            Shape::AddSum => 1,
            Shape::Fma if self.is_number(operands[0]) && self.is_number(operands[1]) => 2,
            _ => operands.len(),
        };
        let find = |is_good: &dyn Fn(NodeId) -> bool| {
            operands[..choices].iter().position(|&operand| is_good(operand))
        };
        let first = find(&|operand| Some(operand) == self.held)
            .or(find(&|operand| !self.is_number(operand)))
            .or(find(&|_| true));
        let mut others = operands.to_vec();
        first.map(|first| others.remove(first));
        operands.iter().for_each(|operand| *self.uses.get_mut(operand).expect("it was counted") -= 1);
        self.keep_held(self.held.is_some_and(|held| others.contains(&held)));

        let homes: Vec<Operand> = others.iter().map(|other| self.homes[other]).collect();
        if let Some(first) = first {
            self.load(operands[first]);
            self.operate(shape, first, &homes);
            self.held = Some(id);
        } else {
            let result = self.temporary(id);
            self.program.calls.push(Call { node: self.pass.graph.node(id), operands: homes, result });
            self.emit(Code::Call, result, result);
            self.held = None;
        }
        for operand in operands {
            if self.uses[operand] == 0 && self.spilled.remove(operand) {
                self.free.push(self.homes[operand]);
            }
        }
    }

    /// The accumulator holds the operand at the place `first`, and memory the `others`.
    fn operate(&mut self, shape: Shape, first: usize, others: &[Operand]) {
        let (mut a, mut b) =
            (others.first().copied().unwrap_or_default(), others.last().copied().unwrap_or_default());
        let either = |row: Code, number: Code| if a.is_number { number } else { row };
        let code = match (shape, first) {
            (Shape::Negative, _) => Code::Negate,
            (Shape::Square, _) => Code::Square,
            (Shape::AddSum, _) => Code::AddSum,
            (Shape::Arithmetic(Binary::Add), _) => either(Code::Add, Code::AddNumber),
            (Shape::Arithmetic(Binary::Multiply), _) => either(Code::Multiply, Code::MultiplyNumber),
            (Shape::Arithmetic(Binary::Subtract), 0) => either(Code::Subtract, Code::SubtractNumber),
            (Shape::Arithmetic(Binary::Subtract), _) => either(Code::SubtractFrom, Code::SubtractFromNumber),
            (Shape::Arithmetic(_), 0) => either(Code::Divide, Code::DivideByNumber),
            (Shape::Arithmetic(_), _) => either(Code::DivideInto, Code::DivideIntoNumber),
            (Shape::NegativeFma, 2) => Code::SubtractProduct,
            (Shape::Fma, 2) => {
                if b.is_number {
                    (a, b) = (b, a);
                }
                if a.is_number { Code::AddScaled } else { Code::AddProduct }
            }
            (Shape::Fma | Shape::NegativeFma, _) => {
                if shape == Shape::NegativeFma {
                    self.emit(Code::Negate, a, b);
                }
                match b.is_number {
                    true => either(Code::MultiplyAddNumber, Code::ScaleAddNumber),
                    false => either(Code::MultiplyAdd, Code::ScaleAdd),
                }
            }
            (Shape::Call, _) => unreachable!("a call takes all its operands from memory"),
        };
        self.emit(code, a, b);
    }
}

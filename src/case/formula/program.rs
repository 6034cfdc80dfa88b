//! Runs a graph on the CPU, one operation at a time over a run of a row, so that each is a vector loop.

use std::cell::RefCell;

use halite_device::cpu::simd::{Simd, widened};

use super::graph::{Graph, Node, NodeId, Variables};

/// Long enough to hide the choice of each operation, and short enough for the first-level cache.
const RUN: usize = 256;
/// Fewer values than this are quicker one by one.
const SHORT_ROW: usize = 4;

/// A variable's values along a row.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    Same(f64),
    Row(&'a [f64]),
}

impl Input<'_> {
    fn at(self, index: usize) -> f64 {
        match self {
            Self::Same(value) => value,
            Self::Row(values) => values[index],
        }
    }
}

#[derive(Clone, Debug)]
struct Instruction {
    /// Its operands are places among the instructions.
    node: Node,
    variables: Variables,
    /// The variables of all that read it. If one varies, it needs a row even if it does not vary itself.
    readers_variables: Variables,
    /// The working row that holds it until its last reader has run.
    register: usize,
}

#[derive(Clone, Debug)]
pub struct Program {
    instructions: Vec<Instruction>,
    registers: usize,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Register([f64; RUN]);

/// A thread's working memory, which grows to fit the largest program.
#[derive(Default)]
struct Scratch {
    /// One for each instruction.
    scalars: Vec<f64>,
    registers: Vec<Register>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Node {
    /// Does its operation along the rows of its operands.
    pub fn apply_to_rows(self, simd: Simd, [a, b, c]: [&[f64]; 3], values: &mut [f64]) {
        widened(
            simd,
            #[inline(always)]
            || match self {
                Self::Unary(operation, _) => operation.apply_to_rows([a], values),
                Self::Binary(operation, ..) => operation.apply_to_rows([a, b], values),
                Self::Ternary(operation, ..) => operation.apply_to_rows([a, b, c], values),
                Self::Constant(_) | Self::Variable(_) => unreachable!("it has no operands"),
            },
        );
    }
}

impl Program {
    pub fn new(graph: &Graph, root: NodeId) -> Self {
        let ids = graph.needed_for(&[root]);
        let place_of = |id| ids.binary_search(&id).expect("an operand is needed too");
        let mut instructions: Vec<Instruction> = Vec::with_capacity(ids.len());
        let mut last_readers = vec![0; ids.len()];
        for (place, &id) in ids.iter().enumerate() {
            let (node, variables) = (graph.node(id).with_operands(place_of), graph.variables(id));
            for operand in node.operands() {
                instructions[operand].readers_variables |= variables;
                last_readers[operand] = place;
            }
            instructions.push(Instruction { node, variables, readers_variables: 0, register: 0 });
        }
        let (mut registers, mut free) = (0, Vec::new());
        for place in 0..instructions.len() {
            instructions[place].register = free.pop().unwrap_or_else(|| {
                registers += 1;
                registers - 1
            });
            for operand in instructions[place].node.operands() {
                let register = instructions[operand].register;
                if last_readers[operand] == place && !free.contains(&register) {
                    free.push(register);
                }
            }
        }
        Self { instructions, registers }
    }

    pub fn value_at(&self, point: &[f64]) -> f64 {
        SCRATCH.with_borrow_mut(|scratch| self.run_scalars(&|place| point[place], 0, &mut scratch.scalars))
    }

    pub fn run(&self, inputs: &[Input<'_>], values: &mut [f64]) {
        let rows = inputs.iter().enumerate().filter(|(_, input)| matches!(input, Input::Row(_)));
        let varying = rows.fold(0, |all, (place, _)| all | 1 << place);
        let last = &self.instructions[self.instructions.len() - 1];
        SCRATCH.with_borrow_mut(|Scratch { scalars, registers }| {
            if values.len() < SHORT_ROW {
                for (index, value) in values.iter_mut().enumerate() {
                    *value = self.run_scalars(&|place| inputs[place].at(index), 0, scalars);
                }
                return;
            }
            let hoisted = self.run_scalars(&|place| inputs[place].at(0), varying, scalars);
            if last.variables & varying == 0 {
                return values.fill(hoisted);
            }
            registers.resize(registers.len().max(self.registers), Register([0.0; RUN]));
            for (first, run) in (0..).step_by(RUN).zip(values.chunks_mut(RUN)) {
                self.run_rows(inputs, varying, first..first + run.len(), scalars, registers);
                run.copy_from_slice(&registers[last.register].0[..run.len()]);
            }
        });
    }

    /// Runs the instructions that use none of the `varying` variables, and returns the result if that is among them.
    fn run_scalars(
        &self,
        variable: &dyn Fn(usize) -> f64,
        varying: Variables,
        scalars: &mut Vec<f64>,
    ) -> f64 {
        scalars.resize(scalars.len().max(self.instructions.len()), 0.0);
        for (place, instruction) in self.instructions.iter().enumerate() {
            if instruction.variables & varying == 0 {
                scalars[place] = match instruction.node {
                    Node::Constant(bits) => f64::from_bits(bits),
                    Node::Variable(place) => variable(place),
                    Node::Unary(operation, x) => operation.apply([scalars[x]]),
                    Node::Binary(operation, a, b) => operation.apply([scalars[a], scalars[b]]),
                    Node::Ternary(operation, a, b, c) => operation.apply([a, b, c].map(|id| scalars[id])),
                };
            }
        }
        scalars[self.instructions.len() - 1]
    }

    /// Runs the other instructions on a part of the row.
    fn run_rows(
        &self,
        inputs: &[Input<'_>],
        varying: Variables,
        part: std::ops::Range<usize>,
        scalars: &[f64],
        registers: &mut [Register],
    ) {
        for (instruction, &scalar) in self.instructions.iter().zip(scalars) {
            if (instruction.variables | instruction.readers_variables) & varying == 0 {
                continue;
            }
            let (before, rest) = registers.split_at_mut(instruction.register);
            let (own, after) = rest.split_first_mut().expect("there are enough registers");
            let values = &mut own.0[..part.len()];
            let row = |operand: NodeId| match self.instructions[operand].register {
                register if register < before.len() => &before[register].0[..],
                register => &after[register - before.len() - 1].0[..],
            };
            match instruction.node {
                Node::Variable(place) if varying >> place & 1 == 1 => {
                    let Input::Row(input) = inputs[place] else { unreachable!("a varying input is a row") };
                    values.copy_from_slice(&input[part.clone()]);
                }
                node if instruction.variables & varying != 0 => {
                    let mut rows: [&[f64]; 3] = [&[]; 3];
                    rows.iter_mut().zip(node.operands()).for_each(|(own, operand)| *own = row(operand));
                    node.apply_to_rows(Simd::widest(), rows, values);
                }
                _ => values.fill(scalar),
            }
        }
    }
}

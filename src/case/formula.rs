//! Formulas in x, y, z and t.
//!
//! Functions come from `libm`, not from the system, so every node of a job gets the same bits. A
//! formula in t takes those of `elementary`, so that a GPU does too.

mod elementary;
mod parser;
#[cfg(test)]
mod tests;

const VARIABLES: [&str; 4] = ["x", "y", "z", "t"];
const TIME: usize = 3;

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;
type Parsed<T> = Result<T, String>;

/// One step of a formula in postfix order. A function has its name in `elementary.cuh` or its operator
/// in C, and then how to compute it in a formula without t and in one with.
#[derive(Clone, Copy, Debug)]
enum Operation {
    Constant(f64),
    Variable(usize),
    Unary(&'static str, [Unary; 2]),
    Binary(&'static str, [Binary; 2]),
}

#[derive(Clone, Debug)]
pub struct Formula {
    operations: Vec<Operation>,
    is_twinned: bool,
}

impl Formula {
    pub fn parse_in(variables: &[&str], text: &str) -> Parsed<Self> {
        let mut formula = Self { operations: parser::parse(variables, text)?, is_twinned: false };
        formula.is_twinned = formula.depends_on_time();
        Ok(formula)
    }

    pub fn depends_on_time(&self) -> bool {
        self.operations.iter().any(|operation| matches!(operation, Operation::Variable(TIME)))
    }

    /// The value at x, y, z and t.
    pub fn evaluate(&self, variables: [f64; 4]) -> f64 {
        self.evaluate_last(&mut self.operations.iter().rev(), &variables)
    }

    fn evaluate_last<'a>(&self, rest: &mut impl Iterator<Item = &'a Operation>, variables: &[f64; 4]) -> f64 {
        let kind = usize::from(self.is_twinned);
        match *rest.next().expect("the parser gave each operation its operands") {
            Operation::Constant(value) => value,
            Operation::Variable(index) => variables[index],
            Operation::Unary(_, function) => function[kind](self.evaluate_last(rest, variables)),
            Operation::Binary(_, function) => {
                let right = self.evaluate_last(rest, variables);
                function[kind](self.evaluate_last(rest, variables), right)
            }
        }
    }

    /// The body of a CUDA function of the variables. It holds only numbers and our own names.
    pub fn to_cuda(&self) -> String {
        let (mut text, mut stack) = (String::new(), Vec::new());
        for (n, &operation) in self.operations.iter().enumerate() {
            let mut operand = || stack.pop().expect("the parser gave each operation its operands");
            let value = match operation {
                Operation::Constant(value) => format!("twin::number({:#x}ull)", value.to_bits()),
                Operation::Variable(index) => VARIABLES[index].into(),
                Operation::Unary(name, _) => format!("twin::{name}(v{})", operand()),
                Operation::Binary(name, _) => match (operand(), operand()) {
                    (right, left) if name.starts_with(char::is_alphabetic) => {
                        format!("twin::{name}(v{left}, v{right})")
                    }
                    (right, left) => format!("v{left} {name} v{right}"),
                },
            };
            text += &format!("const double v{n} = {value};\n");
            stack.push(n);
        }
        text + &format!("return v{};", stack[0])
    }

    /// The values at the points (`xs`, `y`, `z`) and time `t`. What does not depend on x is computed once.
    pub fn evaluate_row(&self, xs: &[f64], [y, z, t]: [f64; 3], values: &mut [f64]) {
        let mut stack: Vec<Vec<f64>> = Vec::new();
        let kind = usize::from(self.is_twinned);
        for &operation in &self.operations {
            let mut operand = || stack.pop().expect("the parser gave each operation its operands");
            let result = match operation {
                Operation::Constant(value) => vec![value],
                Operation::Variable(index) => [xs, &[y], &[z], &[t]][index].to_vec(),
                Operation::Unary(_, function) => operand().into_iter().map(function[kind]).collect(),
                Operation::Binary(_, function) => match (operand(), operand()) {
                    (right, left) if right.len() == 1 => {
                        left.into_iter().map(|a| function[kind](a, right[0])).collect()
                    }
                    (right, left) => right
                        .into_iter()
                        .zip(left.iter().cycle())
                        .map(|(b, &a)| function[kind](a, b))
                        .collect(),
                },
            };
            stack.push(result);
        }
        for (value, result) in values.iter_mut().zip(stack[0].iter().cycle()) {
            *value = *result;
        }
    }
}

//! From a formula's text to its operations.

use super::{Binary, Operation, Parsed, VARIABLES, elementary};
use halite_base::text::{excerpt, suggestion};

const MAX_LENGTH: usize = 10_000;
const MAX_NESTING: usize = 100;

const FUNCTIONS: [Operation; 19] = [
    Operation::Unary("sin", [libm::sin, elementary::sin]),
    Operation::Unary("cos", [libm::cos, elementary::cos]),
    Operation::Unary("tan", [libm::tan, elementary::tan]),
    Operation::Unary("asin", [libm::asin, elementary::asin]),
    Operation::Unary("acos", [libm::acos, elementary::acos]),
    Operation::Unary("atan", [libm::atan, elementary::atan]),
    Operation::Unary("sinh", [libm::sinh, elementary::sinh]),
    Operation::Unary("cosh", [libm::cosh, elementary::cosh]),
    Operation::Unary("tanh", [libm::tanh, elementary::tanh]),
    Operation::Unary("exp", [libm::exp, elementary::exp]),
    Operation::Unary("log", [libm::log, elementary::log]),
    Operation::Unary("log10", [libm::log10, elementary::log10]),
    Operation::Unary("sqrt", [f64::sqrt; 2]),
    Operation::Unary("abs", [f64::abs; 2]),
    Operation::Unary("floor", [f64::floor; 2]),
    Operation::Unary("ceil", [f64::ceil; 2]),
    Operation::Binary("atan2", [libm::atan2, elementary::atan2]),
    // Unlike `f64::min` and `f64::max`, these do not hide a NaN.
    Operation::Binary("min", [|a, b| if a < b || a.is_nan() { a } else { b }; 2]),
    Operation::Binary("max", [|a, b| if a > b || a.is_nan() { a } else { b }; 2]),
];
const POWER: Operation = Operation::Binary("pow", [libm::pow, elementary::pow]);

type Operator = (&'static str, Binary);
const COMPARISONS: [Operator; 6] = [
    ("<=", |a, b| (a <= b).into()),
    (">=", |a, b| (a >= b).into()),
    ("==", |a, b| (a == b).into()),
    ("!=", |a, b| (a != b).into()),
    ("<", |a, b| (a < b).into()),
    (">", |a, b| (a > b).into()),
];
const SUMS: [Operator; 2] = [("+", |a, b| a + b), ("-", |a, b| a - b)];
const PRODUCTS: [Operator; 2] = [("*", |a, b| a * b), ("/", |a, b| a / b)];

/// `variables` are those that the text may use.
pub fn parse(variables: &[&str], text: &str) -> Parsed<Vec<Operation>> {
    if text.chars().nth(MAX_LENGTH).is_some() {
        return Err(format!("a formula may have at most {MAX_LENGTH} characters; use a file for this field"));
    }
    if let Some(dash) = text.chars().find(|letter| matches!(letter, '\u{2010}'..='\u{2015}' | '\u{2212}')) {
        return Err(format!("the formula has the typographic sign `{dash}`; type `-` in its place"));
    }
    let mut parser = Parser { variables, text, rest: text.trim_start(), nesting: 0, operations: Vec::new() };
    parser.comparison()?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("an operator such as *"));
    }
    Ok(parser.operations)
}

fn name_of(operation: Operation) -> &'static str {
    match operation {
        Operation::Unary(name, _) | Operation::Binary(name, _) => name,
        Operation::Variable(index) => VARIABLES[index],
        Operation::Constant(_) => "pi",
    }
}

/// Recursive descent, with a method for each level of precedence, loosest first.
struct Parser<'a> {
    variables: &'a [&'a str],
    text: &'a str,
    rest: &'a str,
    nesting: usize,
    operations: Vec<Operation>,
}

impl<'a> Parser<'a> {
    fn comparison(&mut self) -> Parsed<()> {
        self.sum()?;
        if let Some(compare) = self.operator(&COMPARISONS) {
            self.sum()?;
            self.operations.push(compare);
        }
        match self.operator(&COMPARISONS) {
            Some(_) => Err("comparisons cannot be chained; write (a < x) * (x < b)".into()),
            None => Ok(()),
        }
    }

    fn sum(&mut self) -> Parsed<()> {
        self.chain(&SUMS, |parser| parser.chain(&PRODUCTS, Self::signed))
    }

    fn chain(&mut self, operators: &[Operator], operand: fn(&mut Self) -> Parsed<()>) -> Parsed<()> {
        operand(self)?;
        while let Some(operation) = self.operator(operators) {
            operand(self)?;
            self.operations.push(operation);
        }
        Ok(())
    }

    fn signed(&mut self) -> Parsed<()> {
        if self.eat("-") {
            self.nested(Self::signed)?;
            self.operations.push(Operation::Unary("negative", [|value| -value; 2]));
        } else if self.eat("+") {
            self.nested(Self::signed)?;
        } else {
            self.atom()?;
            if self.eat("^") || self.eat("**") {
                self.nested(Self::signed)?;
                self.operations.push(POWER);
            }
        }
        Ok(())
    }

    fn atom(&mut self) -> Parsed<()> {
        if self.eat("(") {
            self.nested(Self::comparison)?;
            return self.require(")");
        }
        if self.rest.starts_with(|letter: char| letter.is_ascii_digit() || letter == '.') {
            return self.number();
        }
        if !self.rest.starts_with(char::is_alphabetic) {
            return Err(self.expected("a number, a name or ("));
        }
        let name = self.take(self.rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_'));
        let variables = (0..VARIABLES.len()).filter(|&index| self.variables.contains(&VARIABLES[index]));
        let known = variables
            .map(Operation::Variable)
            .chain([Operation::Constant(std::f64::consts::PI)])
            .chain(FUNCTIONS);
        let Some(operation) = known.clone().find(|&known| name_of(known) == name) else {
            let advice = suggestion(name, &known.map(name_of).collect::<Vec<_>>());
            return Err(format!("unknown name `{}` in the formula; {advice}", excerpt(name)));
        };
        if let Operation::Unary(..) | Operation::Binary(..) = operation {
            self.require("(")?;
            self.nested(Self::comparison)?;
            if let Operation::Binary(..) = operation {
                self.require(",")?;
                self.nested(Self::comparison)?;
                while name != "atan2" && self.eat(",") {
                    self.operations.push(operation);
                    self.nested(Self::comparison)?;
                }
            }
            self.require(")")?;
        }
        self.operations.push(operation);
        Ok(())
    }

    fn number(&mut self) -> Parsed<()> {
        let mut before = ' ';
        let digits = self.take(self.rest.find(|letter: char| {
            let signs_exponent =
                matches!((std::mem::replace(&mut before, letter), letter), ('e' | 'E', '+' | '-'));
            !(matches!(letter, '0'..='9' | '.' | 'e' | 'E') || signs_exponent)
        }));
        let value =
            digits.parse().map_err(|_| format!("`{}` in the formula is not a number", excerpt(digits)))?;
        self.operations.push(Operation::Constant(value));
        Ok(())
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Parsed<()>) -> Parsed<()> {
        if self.nesting == MAX_NESTING {
            return Err(format!("a formula may have at most {MAX_NESTING} levels of nesting; simplify it"));
        }
        self.nesting += 1;
        inner(self)?;
        self.nesting -= 1;
        Ok(())
    }

    fn operator(&mut self, operators: &[Operator]) -> Option<Operation> {
        operators
            .iter()
            .find(|(symbol, _)| self.eat(symbol))
            .map(|&(symbol, function)| Operation::Binary(symbol, [function; 2]))
    }

    /// Consumes the text up to `end`, or all of it.
    fn take(&mut self, end: Option<usize>) -> &'a str {
        let (taken, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.rest.starts_with(symbol);
        if found {
            self.take(Some(symbol.len()));
        }
        found
    }

    fn require(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&self, what: &str) -> String {
        let position = self.text.chars().count() - self.rest.chars().count() + 1;
        match self.rest {
            "" => format!("the formula ends where it needs {what}"),
            rest => format!("the formula needs {what} at character {position}, before `{}`", excerpt(rest)),
        }
    }
}

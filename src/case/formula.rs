//! Formulas in x, y and z, or in t.
//!
//! Functions come from `libm`, not from the system, so every node of a job gets the same bits.

use crate::text::{excerpt, suggestion};

const MAX_LENGTH: usize = 10_000;
const MAX_NESTING: usize = 100;

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;
type Parsed<T> = Result<T, String>;

/// One step of a formula in postfix order.
#[derive(Clone, Copy, Debug)]
enum Operation {
    Constant(f64),
    Coordinate(usize),
    Unary(Unary),
    Binary(Binary),
}

const NAMES: [(&str, Operation); 20] = {
    use Operation::{Binary, Constant, Unary};
    [
        ("pi", Constant(std::f64::consts::PI)),
        ("sin", Unary(libm::sin)),
        ("cos", Unary(libm::cos)),
        ("tan", Unary(libm::tan)),
        ("asin", Unary(libm::asin)),
        ("acos", Unary(libm::acos)),
        ("atan", Unary(libm::atan)),
        ("sinh", Unary(libm::sinh)),
        ("cosh", Unary(libm::cosh)),
        ("tanh", Unary(libm::tanh)),
        ("exp", Unary(libm::exp)),
        ("log", Unary(libm::log)),
        ("log10", Unary(libm::log10)),
        ("sqrt", Unary(f64::sqrt)),
        ("abs", Unary(f64::abs)),
        ("floor", Unary(f64::floor)),
        ("ceil", Unary(f64::ceil)),
        ("atan2", Binary(libm::atan2)),
        // Unlike `f64::min` and `f64::max`, these do not hide a NaN.
        ("min", Binary(|a, b| if a < b || a.is_nan() { a } else { b })),
        ("max", Binary(|a, b| if a > b || a.is_nan() { a } else { b })),
    ]
};

const COMPARISONS: [(&str, Binary); 6] = [
    ("<=", |a, b| (a <= b).into()),
    (">=", |a, b| (a >= b).into()),
    ("==", |a, b| (a == b).into()),
    ("!=", |a, b| (a != b).into()),
    ("<", |a, b| (a < b).into()),
    (">", |a, b| (a > b).into()),
];
const SUMS: [(&str, Binary); 2] = [("+", |a, b| a + b), ("-", |a, b| a - b)];
const PRODUCTS: [(&str, Binary); 2] = [("*", |a, b| a * b), ("/", |a, b| a / b)];
const POWERS: [(&str, Binary); 2] = [("^", libm::pow), ("**", libm::pow)];

#[derive(Clone, Debug)]
pub struct Formula(Vec<Operation>);

impl Formula {
    pub fn parse(text: &str) -> Parsed<Self> {
        Self::parse_in(&["x", "y", "z"], text)
    }

    pub fn parse_in(variables: &[&str], text: &str) -> Parsed<Self> {
        if text.chars().nth(MAX_LENGTH).is_some() {
            return Err(format!(
                "a formula may have at most {MAX_LENGTH} characters; use a file for this field"
            ));
        }
        let mut parser =
            Parser { variables, text, rest: text.trim_start(), nesting: 0, operations: Vec::new() };
        parser.comparison()?;
        if !parser.rest.is_empty() {
            return Err(parser.expected("an operator such as *"));
        }
        Ok(Self(parser.operations))
    }

    /// The value of a formula in one variable.
    pub fn evaluate(&self, variable: f64) -> f64 {
        let mut value = [0.0];
        self.evaluate_row(&[variable], 0.0, 0.0, &mut value);
        value[0]
    }

    /// The values at the points (`xs`, `y`, `z`). What does not depend on x is computed once.
    pub fn evaluate_row(&self, xs: &[f64], y: f64, z: f64, values: &mut [f64]) {
        let mut stack: Vec<Vec<f64>> = Vec::new();
        for &operation in &self.0 {
            let mut operand = || stack.pop().expect("the parser gave each operation its operands");
            let result = match operation {
                Operation::Constant(value) => vec![value],
                Operation::Coordinate(axis) => [xs, &[y], &[z]][axis].to_vec(),
                Operation::Unary(function) => operand().into_iter().map(function).collect(),
                Operation::Binary(function) => match (operand(), operand()) {
                    (right, left) if right.len() == 1 => {
                        left.into_iter().map(|a| function(a, right[0])).collect()
                    }
                    (right, left) => {
                        right.into_iter().zip(left.iter().cycle()).map(|(b, &a)| function(a, b)).collect()
                    }
                },
            };
            stack.push(result);
        }
        for (value, result) in values.iter_mut().zip(stack[0].iter().cycle()) {
            *value = *result;
        }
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

    fn chain(&mut self, operators: &[(&str, Binary)], operand: fn(&mut Self) -> Parsed<()>) -> Parsed<()> {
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
            self.operations.push(Operation::Unary(|value| -value));
        } else if self.eat("+") {
            self.nested(Self::signed)?;
        } else {
            self.atom()?;
            if let Some(power) = self.operator(&POWERS) {
                self.nested(Self::signed)?;
                self.operations.push(power);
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
        if let Some(axis) = self.variables.iter().position(|&variable| variable == name) {
            self.operations.push(Operation::Coordinate(axis));
            return Ok(());
        }
        let Some(&(_, operation)) = NAMES.iter().find(|known| known.0 == name) else {
            let advice = suggestion(name, &[self.variables, &NAMES.map(|known| known.0)].concat());
            return Err(format!("unknown name `{}` in the formula; {advice}", excerpt(name)));
        };
        if let Operation::Unary(_) | Operation::Binary(_) = operation {
            self.require("(")?;
            self.nested(Self::comparison)?;
            if let Operation::Binary(_) = operation {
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

    fn operator(&mut self, operators: &[(&str, Binary)]) -> Option<Operation> {
        operators
            .iter()
            .find(|(symbol, _)| self.eat(symbol))
            .map(|&(_, function)| Operation::Binary(function))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn at_point(text: &str) -> f64 {
        let mut values = [0.0; 2];
        Formula::parse(text).unwrap().evaluate_row(&[7.0, 2.0], 3.0, 5.0, &mut values);
        values[1]
    }

    #[test]
    fn precedence_is_that_of_mathematics() {
        let cases = [
            ("-x^2", -4.0),
            ("2^3^2", 512.0),
            ("2**-x", 0.25),
            ("z - y - x", 0.0),
            ("12 / y / x", 2.0),
            ("1 + x * y ** 2", 19.0),
            ("x + 1 >= y", 1.0),
            ("(x < y) * (z != 5) + (x == 2)", 1.0),
            ("min(z, y, x) + max(1, x)", 4.0),
            (" 1.5e+1 + .5 - 5E-1*x ", 14.5),
            ("x * x - -x", 6.0),
        ];
        for (text, expected) in cases {
            assert_eq!(at_point(text), expected, "{text}");
        }
    }

    #[test]
    fn every_function_matches_the_standard_library() {
        let functions: [(&str, Unary); 16] = [
            ("sin", f64::sin),
            ("cos", f64::cos),
            ("tan", f64::tan),
            ("asin", f64::asin),
            ("acos", f64::acos),
            ("atan", f64::atan),
            ("sinh", f64::sinh),
            ("cosh", f64::cosh),
            ("tanh", f64::tanh),
            ("exp", f64::exp),
            ("log", f64::ln),
            ("log10", f64::log10),
            ("sqrt", f64::sqrt),
            ("abs", f64::abs),
            ("floor", f64::floor),
            ("ceil", f64::ceil),
        ];
        for (name, function) in functions {
            assert!((at_point(&format!("{name}(x/z)")) - function(0.4)).abs() < 1e-15, "{name}");
        }
        assert!((at_point("atan2(y, -x) - pi") + 1.5f64.atan()).abs() < 1e-15);
        assert!(at_point("max(sqrt(-1), 0)").is_nan() && at_point("min(0, sqrt(-1))").is_nan());
    }

    #[test]
    fn limits_are_exact() {
        let nested = |levels| format!("{}x{}", "(".repeat(levels), ")".repeat(levels));
        assert_eq!(at_point(&nested(100)), 2.0);
        assert!(Formula::parse(&nested(101)).unwrap_err().contains("nesting"));
        assert_eq!(at_point(&format!("{}10", "1+".repeat(4999))), 5009.0);
        assert!(Formula::parse(&format!("{}100", "1+".repeat(4999))).unwrap_err().contains("characters"));
    }

    #[test]
    fn any_soup_of_tokens_is_refused_or_evaluates() {
        let tokens = ["x", "2", "1e", "(", ")", ",", "-", "*", "^", "<", "sin(", "max(", "é", " ", "."];
        let (mut state, mut accepted) = (1u64, 0);
        for _ in 0..50_000 {
            let mut pick = |count: usize| {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                (state >> 33) as usize % count
            };
            let text: String = (0..pick(8)).map(|_| tokens[pick(tokens.len())]).collect();
            if let Ok(formula) = Formula::parse(&text) {
                formula.evaluate_row(&[1.0, 2.0], 0.0, 0.0, &mut [0.0; 2]);
                accepted += 1;
            }
        }
        assert!((500..25_000).contains(&accepted), "{accepted}");
    }
}

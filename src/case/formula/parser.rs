//! From a formula's text to its nodes in a graph.

use super::graph::{Graph, NodeId};
use super::operations::{Binary, Unary, is_function};
use halite_base::text::{excerpt, suggestion};

const MAX_LENGTH: usize = 10_000;
const MAX_NESTING: usize = 100;

type Parsed<T = NodeId> = Result<T, String>;

/// `variables` are those that the text may use.
pub fn parse(graph: &mut Graph, variables: &[&str], text: &str) -> Parsed {
    if text.chars().nth(MAX_LENGTH).is_some() {
        return Err(format!("a formula may have at most {MAX_LENGTH} characters; use a file for this field"));
    }
    if let Some(dash) = text.chars().find(|letter| matches!(letter, '\u{2010}'..='\u{2015}' | '\u{2212}')) {
        return Err(format!("the formula has the typographic sign `{dash}`; type `-` in its place"));
    }
    let mut parser = Parser { graph, variables, text, rest: text.trim_start(), nesting: 0 };
    let root = parser.comparison()?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("an operator such as *"));
    }
    Ok(root)
}

/// Recursive descent, with a method for each level of precedence, loosest first.
struct Parser<'a> {
    graph: &'a mut Graph,
    variables: &'a [&'a str],
    text: &'a str,
    rest: &'a str,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn comparison(&mut self) -> Parsed {
        let left = self.sum()?;
        let Some(comparison) = self.operator(&Binary::COMPARISONS) else { return Ok(left) };
        let right = self.sum()?;
        let place = self.place();
        if self.operator(&Binary::COMPARISONS).is_some() {
            return Err(format!(
                "comparisons cannot be chained, as at character {place}; write (a < x) * (x < b)"
            ));
        }
        Ok(self.graph.binary(comparison, left, right))
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&[Binary::Add, Binary::Subtract], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.chain(&[Binary::Multiply, Binary::Divide], Self::signed)
    }

    fn chain(&mut self, operators: &[Binary], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(operation) = self.operator(operators) {
            let right = operand(self)?;
            left = self.graph.binary(operation, left, right);
        }
        Ok(left)
    }

    fn signed(&mut self) -> Parsed {
        if self.eat("-") {
            let operand = self.nested(Self::signed)?;
            return Ok(self.graph.unary(Unary::Negative, operand));
        }
        if self.eat("+") {
            return self.nested(Self::signed);
        }
        let base = self.atom()?;
        if self.eat("^") || self.eat("**") {
            let exponent = self.nested(Self::signed)?;
            return Ok(self.graph.binary(Binary::Power, base, exponent));
        }
        Ok(base)
    }

    fn atom(&mut self) -> Parsed {
        if self.rest.starts_with('(') {
            self.bracketed()
        } else if self.rest.starts_with(|letter: char| letter.is_ascii_digit() || letter == '.') {
            self.number()
        } else if self.rest.starts_with(char::is_alphabetic) {
            self.named()
        } else {
            Err(self.expected("a number, a name or ("))
        }
    }

    fn bracketed(&mut self) -> Parsed {
        let inner = self.argument_after("(")?;
        self.require(")").map(|()| inner)
    }

    fn argument_after(&mut self, symbol: &str) -> Parsed {
        self.require(symbol)?;
        self.nested(Self::comparison)
    }

    fn named(&mut self) -> Parsed {
        let start = self.rest;
        let name = self.take(start.find(|letter: char| !letter.is_alphanumeric() && letter != '_'));
        if let Some(place) = self.variables.iter().position(|&variable| variable == name) {
            return Ok(self.graph.variable(place));
        }
        if name == "pi" {
            return Ok(self.graph.constant(std::f64::consts::PI));
        }
        if let Some(&function) = Unary::ALL.iter().find(|function| function.name() == name) {
            let argument = self.bracketed()?;
            return Ok(self.graph.unary(function, argument));
        }
        // A power is written with its operator.
        let binary = Binary::ALL.iter().filter(|&&operation| operation != Binary::Power);
        if let Some(&function) = binary.clone().find(|function| function.name() == name) {
            return self.call(function);
        }
        let functions = Unary::ALL.iter().map(|it| it.name()).chain(binary.map(|it| it.name()));
        let known =
            self.variables.iter().copied().chain(["pi"]).chain(functions.filter(|name| is_function(name)));
        let advice = suggestion(name, &known.collect::<Vec<_>>());
        self.rest = start;
        Err(format!(
            "unknown name `{}` at character {} of the formula; {advice}",
            excerpt(name),
            self.place()
        ))
    }

    /// `min` and `max` take two arguments or more.
    fn call(&mut self, function: Binary) -> Parsed {
        let mut value = self.argument_after("(")?;
        loop {
            let next = self.argument_after(",")?;
            value = self.graph.binary(function, value, next);
            if function == Binary::Atan2 || !self.rest.starts_with(',') {
                return self.require(")").map(|()| value);
            }
        }
    }

    fn number(&mut self) -> Parsed {
        let (start, mut before) = (self.rest, ' ');
        let digits = self.take(start.find(|letter: char| {
            let signs_exponent =
                matches!((std::mem::replace(&mut before, letter), letter), ('e' | 'E', '+' | '-'));
            !(matches!(letter, '0'..='9' | '.' | 'e' | 'E') || signs_exponent)
        }));
        let Ok(value) = digits.parse() else {
            self.rest = start;
            return Err(format!(
                "`{}` at character {} of the formula is not a number",
                excerpt(digits),
                self.place()
            ));
        };
        Ok(self.graph.constant(value))
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Parsed) -> Parsed {
        if self.nesting == MAX_NESTING {
            return Err(format!("a formula may have at most {MAX_NESTING} levels of nesting; simplify it"));
        }
        self.nesting += 1;
        let node = inner(self)?;
        self.nesting -= 1;
        Ok(node)
    }

    fn operator(&mut self, operators: &[Binary]) -> Option<Binary> {
        operators.iter().copied().find(|operator| self.eat(operator.name()))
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

    /// Of the next character, from 1.
    fn place(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].chars().count() + 1
    }

    fn expected(&self, what: &str) -> String {
        let position = self.place();
        match self.rest {
            "" => format!("the formula ends where it needs {what}"),
            rest => format!("the formula needs {what} at character {position}, before `{}`", excerpt(rest)),
        }
    }
}

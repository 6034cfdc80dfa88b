//! From a formula's text to its nodes in a graph.

use super::graph::{Graph, NodeId};
use super::operations::{Binary, Ternary, Unary, is_function};
use halite_base::text::{excerpt, suggestion};

const MAX_LENGTH: usize = 10_000;
const MAX_NESTING: usize = 100;

type Parsed<T = NodeId> = Result<T, String>;

/// What a formula may name, besides `pi` and the functions. An error goes on from "`name` at character 7 of the formula".
pub trait Scope {
    fn graph(&mut self) -> &mut Graph;
    /// What is suggested in place of an unknown name.
    fn names(&self) -> Vec<&str>;
    fn value(&mut self, name: &str) -> Option<Parsed>;
    fn has_function(&self, _name: &str) -> bool {
        false
    }
    fn call(&mut self, name: &str, _arguments: &[NodeId]) -> Parsed {
        unreachable!("there is no function {name}")
    }
}

/// A scope of plain variables, which take their places in this order.
pub struct Variables<'a>(pub &'a mut Graph, pub &'a [&'a str]);

impl Scope for Variables<'_> {
    fn graph(&mut self) -> &mut Graph {
        self.0
    }

    fn names(&self) -> Vec<&str> {
        self.1.to_vec()
    }

    fn value(&mut self, name: &str) -> Option<Parsed> {
        self.1.iter().position(|&variable| variable == name).map(|place| Ok(self.0.variable(place)))
    }
}

/// The names that every formula knows.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    let functions = Unary::ALL.iter().map(|it| it.name()).chain(binary_functions().map(Binary::name));
    ["pi"].into_iter().chain(functions.filter(|name| is_function(name))).chain([Ternary::Where.name()])
}

/// A power is written with its operator.
fn binary_functions() -> impl Iterator<Item = Binary> {
    Binary::ALL.iter().copied().filter(|&operation| operation != Binary::Power)
}

fn ends_name(letter: char) -> bool {
    !letter.is_alphanumeric() && letter != '_'
}

/// What may be names in a text, so that definitions can be put in order before they are parsed.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(ends_name).filter(|word| word.starts_with(char::is_alphabetic))
}

/// The error says what is wrong, and its further lines point at the place.
pub fn parse(scope: &mut dyn Scope, text: &str) -> Parsed {
    if text.chars().nth(MAX_LENGTH).is_some() {
        return Err(format!("a formula may have at most {MAX_LENGTH} characters; use a file for this field"));
    }
    if let Some(dash) = text.chars().find(|letter| matches!(letter, '\u{2010}'..='\u{2015}' | '\u{2212}')) {
        return Err(format!("the formula has the typographic sign `{dash}`; type `-` in its place"));
    }
    let mut parser = Parser { scope, text, rest: text.trim_start(), nesting: 0 };
    let root = parser.comparison().and_then(|root| match parser.rest {
        "" => Ok(root),
        _ => Err(parser.expected("an operator such as *")),
    });
    root.map_err(|cause| cause + &pointer(text, parser.place() - 1))
}

/// Two lines: the text around a character, and a mark below that.
fn pointer(text: &str, index: usize) -> String {
    const AROUND: usize = 40;
    let first = index.saturating_sub(AROUND);
    let shown = text.chars().skip(first).take(2 * AROUND);
    let shown: String = shown.map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
    let before = if first > 0 { "..." } else { "" };
    let after = if text.chars().nth(first + 2 * AROUND).is_some() { "..." } else { "" };
    format!("\n    {before}{shown}{after}\n    {}^", " ".repeat(before.len() + index - first))
}

/// Recursive descent, with a method for each level of precedence, loosest first.
struct Parser<'a> {
    scope: &'a mut dyn Scope,
    text: &'a str,
    rest: &'a str,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn comparison(&mut self) -> Parsed {
        let left = self.sum()?;
        let Some(comparison) = self.operator(&Binary::COMPARISONS) else { return Ok(left) };
        let right = self.sum()?;
        if Binary::COMPARISONS.iter().any(|second| self.rest.starts_with(second.name())) {
            let place = self.place();
            return Err(format!(
                "comparisons cannot be chained, as at character {place}; write (a < x) * (x < b)"
            ));
        }
        Ok(self.scope.graph().binary(comparison, left, right))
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
            left = self.scope.graph().binary(operation, left, right);
        }
        Ok(left)
    }

    fn signed(&mut self) -> Parsed {
        if self.eat("-") {
            let operand = self.nested(Self::signed)?;
            return Ok(self.scope.graph().unary(Unary::Negative, operand));
        }
        if self.eat("+") {
            return self.nested(Self::signed);
        }
        let base = self.atom()?;
        if self.eat("^") || self.eat("**") {
            let exponent = self.nested(Self::signed)?;
            return Ok(self.scope.graph().binary(Binary::Power, base, exponent));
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
        let name = self.take(start.find(ends_name));
        if name == "pi" {
            return Ok(self.scope.graph().constant(std::f64::consts::PI));
        }
        if let Some(&function) = Unary::ALL.iter().find(|function| function.name() == name) {
            let argument = self.bracketed()?;
            return Ok(self.scope.graph().unary(function, argument));
        }
        if let Some(function) = binary_functions().find(|function| function.name() == name) {
            return self.call(function);
        }
        let meaning = if name == Ternary::Where.name() {
            let operands = self.arguments()?.try_into();
            let operands = operands.map_err(|_| "takes three arguments, as in where(x > 0, 1, 2)".into());
            Some(operands.map(|operands| self.scope.graph().ternary(Ternary::Where, operands)))
        } else if self.scope.has_function(name) {
            let arguments = self.arguments()?;
            Some(self.scope.call(name, &arguments))
        } else {
            self.scope.value(name)
        };
        if let Some(Ok(node)) = meaning {
            return Ok(node);
        }
        self.rest = start;
        let named = format!("`{}` at character {} of the formula", excerpt(name), self.place());
        Err(match meaning {
            Some(Err(cause)) => format!("{named} {cause}"),
            _ => {
                let mut known = self.scope.names();
                known.extend(built_in_names().collect::<Vec<_>>());
                format!("unknown name {named}; {}", suggestion(name, &known))
            }
        })
    }

    fn arguments(&mut self) -> Parsed<Vec<NodeId>> {
        let mut arguments = vec![self.argument_after("(")?];
        while self.rest.starts_with(',') {
            arguments.push(self.argument_after(",")?);
        }
        self.require(")").map(|()| arguments)
    }

    /// `min` and `max` take two arguments or more.
    fn call(&mut self, function: Binary) -> Parsed {
        let mut value = self.argument_after("(")?;
        loop {
            let next = self.argument_after(",")?;
            value = self.scope.graph().binary(function, value, next);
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
        Ok(self.scope.graph().constant(value))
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

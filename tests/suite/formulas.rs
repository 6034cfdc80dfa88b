//! Formulas: their grammar, their functions, and their programs against a naive evaluator.

use halite_case::{Formula, Input};

use crate::support::{Dice, Job, gpu};

type Unary = fn(f64) -> f64;

fn parse(text: &str) -> Result<Formula, String> {
    Formula::parse_in(&["x", "y", "z"], text)
}

fn at_point(text: &str) -> f64 {
    let mut values = [0.0; 2];
    parse(text).unwrap().evaluate_row(&[7.0, 2.0], [3.0, 5.0, 0.0], &mut values);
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

fn assert_twin_matches(text: &str, truth: Unary, tolerance: f64) {
    let formula = Formula::parse_in(&["t"], text).unwrap();
    let sizes = (-400..300).map(|n| 1.07f64.powi(n)).chain([0.0, 1.0, 1e-310]);
    for t in sizes.flat_map(|size| [size, -size]) {
        let (found, expected) = (formula.evaluate([t]), truth(t));
        let is_close = (found - expected).abs() <= tolerance * expected.abs() + f64::MIN_POSITIVE;
        assert!(
            is_close || found == expected || (found.is_nan() && expected.is_nan()),
            "{text} at {t}: {found}, {expected}"
        );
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
        assert_twin_matches(&format!("{name}(t)"), function, 2e-15);
    }
    assert_twin_matches("atan2(t, -2)", |t| t.atan2(-2.0), 2e-15);
    assert_twin_matches("atan2(3, t)", |t| 3f64.atan2(t), 2e-15);
    assert_twin_matches("t^-3", |t| t.powf(-3.0), 2e-15);
    assert_twin_matches("t^0.37", |t| t.powf(0.37), 1e-13);
    assert_twin_matches("t^67", |t| t.powf(67.0), 3e-13);
    assert_twin_matches("1.5^t", |t| 1.5f64.powf(t), 3e-13);
    assert_twin_matches("(-2)^floor(t)", |t| (-2f64).powf(t.floor()), 3e-13);
    assert!((-15..=15).all(|n| at_point(&format!("log10(1e{n} * x/2)")) == f64::from(n)));
    assert_eq!(at_point("(y^2 + (2*x)^2)^0.5"), 5.0);
    assert!((at_point("atan2(y, -x) - pi") + 1.5f64.atan()).abs() < 1e-15);
    assert!(at_point("max(sqrt(-1), 0)").is_nan() && at_point("min(0, sqrt(-1))").is_nan());
}

#[test]
fn limits_are_exact() {
    let nested = |levels| format!("{}x{}", "(".repeat(levels), ")".repeat(levels));
    assert_eq!(at_point(&nested(100)), 2.0);
    assert!(parse(&nested(101)).unwrap_err().contains("nesting"));
    assert_eq!(at_point(&format!("{}10", "1+".repeat(4999))), 5009.0);
    assert!(parse(&format!("{}100", "1+".repeat(4999))).unwrap_err().contains("characters"));
}

#[test]
fn any_soup_of_tokens_is_refused_or_evaluates() {
    let tokens = ["x", "2", "1e", "(", ")", ",", "-", "*", "^", "<", "sin(", "max(", "where(", "é", " ", "."];
    let (mut dice, mut accepted) = (Dice(1), 0);
    for _ in 0..10_000 {
        let text: String = (0..dice.below(8)).map(|_| tokens[dice.below(tokens.len())]).collect();
        if let Ok(formula) = parse(&text) {
            formula.evaluate_row(&[1.0; 9], [0.0; 3], &mut [0.0; 9]);
            accepted += 1;
        }
    }
    assert!((100..5000).contains(&accepted), "{accepted}");
}

#[test]
fn a_mistake_is_shown_at_its_place() {
    for (text, words) in [
        ("2*x + sqr(y)", "`sqr` at character 7 of the formula; did you mean `sqrt`?"),
        ("x + t", "`t` at character 5"),
        ("1 + 2.3.4", "`2.3.4` at character 5"),
        ("sin(x, y)", "needs `)` at character 6"),
        ("max(x)", "needs `,` at character 6"),
        ("1 < x < 2", "chained, as at character 7"),
        ("where(x, 1)", "`where` at character 1 of the formula takes three"),
        ("2x", "an operator such as * at character 2"),
    ] {
        let message = parse(text).unwrap_err();
        assert!(message.contains(words), "{text}: {message}");
    }
}

#[test]
fn constants_are_folded_and_equal_parts_shared() {
    let formula =
        Formula::parse_in(&["x", "t", "T"], "sin(x*T + 2*pi/3) / cos(1) + sin(T*x + 2*pi/3)^2").unwrap();
    assert_eq!(["x", "t", "T", "y"].map(|name| formula.uses(name)), [true, false, true, false]);
    let text = formula.to_cuda();
    assert_eq!(["sin", "cos", "pow", "*"].map(|word| text.matches(word).count()), [1, 0, 0, 2], "{text}");
}

#[test]
fn a_product_is_split_into_its_factors() {
    let factors = |text| Formula::parse_in(&["x", "t"], text).unwrap().factors("t");
    let [shape, pulse] = factors("-(3*t*(x + 1))^2 / (1 + t) * x").unwrap();
    assert!(!shape.uses("t") && !pulse.uses("x"));
    assert_eq!(shape.evaluate([2.0]) * pulse.evaluate([3.0]), -364.5);
    assert!(factors("x + t").is_none() && factors("sin(x*t)*t").is_none());
}

#[test]
fn jumps_are_the_switches_in_one_variable_alone() {
    let jumps = |text, start, end| Formula::parse_in(&["x", "t"], text).unwrap().jumps("t", start, end);
    assert_eq!(jumps("x*(t >= 0.3)*(t < 0.3001) + (t > x) + abs(t - 1)", 0.0, 2.0), [0.3, 0.3001]);
    assert_eq!(jumps("t/4 - floor(t/4) < 0.25", 0.0, 8.0), [1.0, 4.0, 5.0, 8.0]);
    assert_eq!(jumps("ceil(t - 1) + floor(sqrt(-t))", 0.5, 1.5), [1f64.next_up()]);
}

/// A formula in x, y and z as a tree, in which nothing is shared, folded or hoisted.
#[derive(Clone)]
enum Tree {
    Number(f64),
    Variable(usize),
    Call(&'static str, Vec<Tree>),
}

const UNARY: [&str; 17] = [
    "-", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "exp", "log", "log10", "sqrt",
    "abs", "floor", "ceil",
];
const BINARY: [&str; 18] =
    ["+", "+", "-", "-", "*", "*", "/", "^", "^", "<", "<=", ">", ">=", "==", "!=", "min", "max", "atan2"];

impl Tree {
    /// Parts of `earlier` come again, as they do in people's formulas.
    pub fn random(dice: &mut Dice, depth: usize, earlier: &mut Vec<Tree>) -> Self {
        let tree = match if depth == 0 { dice.below(3) } else { 2 + dice.below(12) } {
            0 => Self::Number([0.0, 1.0, 2.0, 3.0, 7.0, 0.37, 2.5, 65.0][dice.below(8)]),
            3 if !earlier.is_empty() => return earlier[dice.below(earlier.len())].clone(),
            1..=3 => Self::Variable(dice.below(3)),
            4..=6 => Self::Call(UNARY[dice.below(UNARY.len())], vec![Self::random(dice, depth - 1, earlier)]),
            _ => Self::Call(
                BINARY[dice.below(BINARY.len())],
                (0..2).map(|_| Self::random(dice, depth - 1, earlier)).collect(),
            ),
        };
        earlier.push(tree.clone());
        tree
    }

    pub fn text(&self) -> String {
        match self {
            Self::Number(value) => value.to_string(),
            Self::Variable(place) => ["x", "y", "z"][*place].into(),
            Self::Call(name, operands) => {
                call_text(name, &operands.iter().map(Self::text).collect::<Vec<_>>())
            }
        }
    }

    fn value(&self, point: [f64; 3]) -> f64 {
        let (name, operands) = match self {
            Self::Number(value) => return *value,
            Self::Variable(place) => return point[*place],
            Self::Call(name, operands) => {
                (*name, operands.iter().map(|it| it.value(point)).collect::<Vec<_>>())
            }
        };
        match (name, &operands[..]) {
            ("-", [x]) => -x,
            ("+", [a, b]) => a + b,
            ("-", [a, b]) => a - b,
            ("*", [a, b]) => a * b,
            ("/", [a, b]) => a / b,
            ("<", [a, b]) => f64::from(a < b),
            ("<=", [a, b]) => f64::from(a <= b),
            (">", [a, b]) => f64::from(a > b),
            (">=", [a, b]) => f64::from(a >= b),
            ("==", [a, b]) => f64::from(a == b),
            ("!=", [a, b]) => f64::from(a != b),
            // Functions are held to the standard library on their own. Taking ours here makes the comparison exact.
            _ => {
                let call = call_text(name, &["x".into(), "y".into()][..operands.len()]);
                parse(&call).unwrap().evaluate([operands[0], operands[operands.len() - 1]])
            }
        }
    }
}

fn call_text(name: &str, operands: &[String]) -> String {
    match operands {
        [a, b] if !name.starts_with(char::is_alphabetic) => format!("(({a}) {name} ({b}))"),
        _ => format!("{name}({})", operands.join(", ")),
    }
}

#[test]
fn random_formulas_match_a_naive_evaluator() {
    let (mut dice, mut finite) = (Dice(7), 0);
    for _ in 0..600 {
        let tree = Tree::random(&mut dice, 5, &mut Vec::new());
        let formula = parse(&tree.text()).unwrap();
        let length = [1, 5, 37, 256, 600][dice.below(5)];
        let rows = [(); 3].map(|()| (0..length).map(|_| dice.between(-2.0, 3.0)).collect::<Vec<_>>());
        let varies = [(); 3].map(|()| dice.below(2) == 0);
        let inputs =
            [0, 1, 2].map(|n| if varies[n] { Input::Row(&rows[n]) } else { Input::Same(rows[n][0]) });
        let mut values = vec![0.0; length];
        formula.evaluate_rows(&inputs, &mut values);
        for index in [0, dice.below(length), dice.below(length), length - 1] {
            let point = [0, 1, 2].map(|n| rows[n][if varies[n] { index } else { 0 }]);
            let expected = tree.value(point);
            for found in [values[index], formula.evaluate(point)] {
                let is_same = found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan());
                assert!(is_same, "{} at {point:?}: {found}, {expected}", tree.text());
            }
            finite += usize::from(expected.is_finite());
        }
    }
    assert!(finite > 1200, "{finite}");
}

#[test]
fn the_gpu_samples_random_formulas_as_the_cpu_does() {
    let Some(gpu) = gpu() else { return };
    // Each layer along z has its own formula, so that one kernel has them all.
    let (mut dice, mut text, mut layers) = (Dice(3), String::from("0"), 0);
    while layers < 64 {
        let formula = Tree::random(&mut dice, 3, &mut Vec::new()).text();
        let parsed = parse(&formula).unwrap();
        let value = |n: usize| parsed.evaluate([n % 7, n / 7 % 5, n / 35].map(|index| index as f64 + 0.5));
        if parsed.uses("x") && (0..35 * 64).all(|n| value(n).abs() < 1e30) {
            text += &format!(" + (floor(z) == {layers})*{formula}");
            layers += 1;
        }
    }
    let job = Job::melt(&[7, 5, 64], 0, &format!("initial = '{text}'")).env("HALITE_GPU_SAMPLING_CELLS", "0");
    job.on(&gpu).run().assert_same_bits(&job.run());
}

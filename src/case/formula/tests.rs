use super::*;

fn parse(text: &str) -> Parsed<Formula> {
    Formula::parse_in(&VARIABLES[..TIME], text)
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
        let (found, expected) = (formula.evaluate([0.0, 0.0, 0.0, t]), truth(t));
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
    let tokens = ["x", "2", "1e", "(", ")", ",", "-", "*", "^", "<", "sin(", "max(", "é", " ", "."];
    let (mut state, mut accepted) = (1u64, 0);
    for _ in 0..50_000 {
        let mut pick = |count: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) as usize % count
        };
        let text: String = (0..pick(8)).map(|_| tokens[pick(tokens.len())]).collect();
        if let Ok(formula) = parse(&text) {
            formula.evaluate_row(&[1.0, 2.0], [0.0; 3], &mut [0.0; 2]);
            accepted += 1;
        }
    }
    assert!((500..25_000).contains(&accepted), "{accepted}");
}

//! Curves and functions of time, as every model reads them.

use halite_base::Result;
use halite_case::{Document, Overrides, Section, TimeFunction};
use halite_grid::Grid;

/// Reads the key `f = value` of a case that has `c.csv` beside it.
fn with_key<R>(value: &str, file: &str, read: impl FnOnce(&mut Section<'_>) -> R) -> R {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("c.csv"), file).unwrap();
    let case =
        Document::parse(&folder.path().join("case.toml"), format!("f = {value}"), &Overrides::default());
    read(&mut case.unwrap().root())
}

fn in_years(keys: &str, file: &str, start_age: Option<f64>) -> Result<TimeFunction> {
    with_key(&format!("{{ file = 'c.csv', {keys} }}"), file, |case| case.history_or("f", 0.0, start_age))
}

#[test]
fn columns_of_ages_are_read_as_archives_give_them() {
    let files = [
        "/* DATA DESCRIPTION:\nCitation:\tSomeone (2020): Sea level, 0 to 16 ka\n*/\nAge [ka BP]\tStage\tSea level [m]\n\
         0\tMIS 1\t0\n4\tMIS 1\n8\t\t-10\n16.1\tMIS 2\t-91\n",
        "Age [ka BP],Stage,Sea level [m]\nka,,m\n16.1,MIS 2 - 3; cold,-91\n8,\"early, warm\",-10\n,,\n4,none,NaN\n0,today,0\n",
        "# Age [ka BP];Stage;Sea level [m]\r\n0;1;0\r\n8,0;1;-10\r\n;1;5\r\n16,1;2;-91,0\r\n",
    ];
    for file in files {
        for columns in ["column = 3", "time_column = 'age [ka bp]', column = 'Sea level [m]'"] {
            let keys = format!("{columns}, time_unit = 'ka BP', scale = 2");
            let sea = in_years(&keys, file, Some(16_100.0)).unwrap();
            assert_eq!(sea.known_times(), [0.0, 8100.0, 16_100.0], "{file}");
            assert_eq!(
                [0.0, 4050.0, 12_100.0].map(|t| sea.at(t).unwrap()),
                [-182.0, -101.0, -10.0],
                "{file}"
            );
        }
    }
    let swapped = in_years("time_column = 2, column = 1, time_unit = 'Myr'", "5 0\n7 0.5\n", None).unwrap();
    assert_eq!(swapped.at(250_000.0).unwrap(), 6.0);
}

#[test]
fn curves_in_doubt_are_refused() {
    let three = "age,stage,sea\n0,a,1\n2,b,3\n";
    for (keys, file, words) in [
        (
            "",
            "t,low,high\n0,1,2\n1,2,3\n",
            "3 columns (1 `t`, 2 `low`, 3 `high`); choose the values with `column`",
        ),
        ("", "t,sea,stage\n0,1,a\n1,2,b\n", "3 `stage`); choose"),
        ("time_column = 1", "0,1,2\n1,2,3\n", "3 columns"),
        (
            "column = 'see'",
            "age,low,sea\n0,0,1\n2,1,3\n",
            "no column is headed `see`; give its number, or one of 1 `age`",
        ),
        ("column = 'see'", three, "no column is headed `see`"),
        ("column = 4", "0,1,2\n1,2,3\n", "no row has numbers in both"),
        ("column = 3", "O,1,2\n1,2,3\n2,3,4\n", "line 1: `O` is not a number"),
        ("column = 0", three, "from 1"),
        ("time_column = 2", "0,1\n1,2\n", "both mean column 2"),
        ("column = 3", "0,1,2\n1,2,3O\n2,3,4\n", "line 2: `3O` is not a number"),
        ("column = 3", "0,1,2O\n1,2,3\n2,3,4\n", "line 1: `2O` is not a number"),
        ("column = 2", "0 1 2\n1 3\n2 3 4\n", "line 2 has 2 values"),
        ("column = 'sea'", "age sea level\n0 1\n2 3\n", "3 headings stand over 2 columns"),
        ("column = 3, time_unit = 'ka BP'", three, "run.start_age"),
        ("", "Age (ka),sea\n0,1\n2,3\n", "time_unit: is missing"),
        ("time_unit = 'kyr'", "age_calkaBP,sea\n0,1\n2,3\n", "time_unit: counts from the start"),
        ("", "0,1\n2,2\n1,3\n3,4\n", "line 3: time 1 follows 2"),
        ("", "0,1\n1,2\n1,3\n1,4\n", "line 4: time 1 comes a third time"),
        ("", "0,1\n1,\n", "two rows"),
        ("period = 3", "0,1\n2,2\n", "extend it from 0 to the period"),
    ] {
        let message = in_years(keys, file, None).unwrap_err().to_string();
        assert!(message.contains(words), "{keys}, {file}: {message}");
    }
    let dated = |keys, heading| in_years(keys, &format!("{heading},sea\n0,1\n200,3\n"), Some(120.0));
    for (keys, heading) in [("time_unit = 'kyr'", "t (ka)"), ("time_unit = 'kyr'", "Age"), ("", "age")] {
        assert!(dated(keys, heading).unwrap_err().to_string().contains("give `yr BP`"), "{heading}");
    }
    assert_eq!(dated("time_unit = 'kyr'", "time").unwrap().at(1e5).unwrap(), 2.0);
    let message = dated("time_unit = 'ka BP'", "age").unwrap().check_covers(1e3).unwrap_err().to_string();
    assert!(message.contains("the ages 0 to 200000 yr BP, but the run needs -880 yr BP"), "{message}");
}

#[test]
fn a_repeated_curve_jumps_exactly_where_it_says() {
    let pulse = "time (s),power (W)\n0,8\n0.03,8\n0.03,0\n0.07,0\n0.13,4\n";
    let pulse =
        with_key("{ file = 'c.csv', period = 0.1 }", pulse, |case| case.time_function_or("f", 0.0)).unwrap();
    let jumps = pulse.jumps(0.0, 99.95);
    assert_eq!((jumps.len(), pulse.points(0.0, 99.95).len()), (1999, 2998));
    for (n, &jump) in jumps.iter().enumerate() {
        let (time, sides) = if n % 2 == 0 { (0.03, [8.0, 0.0]) } else { (0.1, [2.0, 8.0]) };
        let found = [jump - 0.1 * (n / 2) as f64, pulse.before(jump).unwrap(), pulse.at(jump).unwrap()];
        assert!((0..3).all(|k| (found[k] - [time, sides[0], sides[1]][k]).abs() < 1e-11), "{n}: {found:?}");
    }
    let history = pulse.history(100.0).unwrap();
    assert!((history.mean(0.31, 99.31) - 2.7).abs() < 1e-11);
    assert!((history.variation(0.31, 1.31) - 160.0).abs() < 1e-11);
    assert!((history.time_to_vary(0.31, 1.0) - 0.02).abs() < 1e-11);
    assert!((history.time_to_vary(0.31, 9.0) - 0.075).abs() < 1e-11);
}

#[test]
fn a_history_has_the_mean_and_the_variation_of_its_formula() {
    let history = |value| with_key(value, "", |case| case.time_function_or("f", 0.0)).unwrap().history(4.0);
    let wave = history("'sin(pi*t)'").unwrap();
    assert!((wave.mean(2.0, 3.0) - std::f64::consts::FRAC_2_PI).abs() < 1e-9);
    assert!((wave.variation(0.0, 4.0) - 8.0).abs() < 1e-9);
    assert!((wave.time_to_vary(0.0, 1.5) - 5.0 / 6.0).abs() < 1e-9);
    assert_eq!(wave.range().map(f64::round), [-1.0, 1.0]);
    let constant = history("0.1").unwrap();
    assert_eq!((constant.mean(0.3, 3.7), constant.time_to_vary(0.0, 0.0)), (0.1, f64::INFINITY));
    assert!(history("'1/(t - 3)'").unwrap_err().to_string().contains("f is inf at t = 3"));
}

#[test]
fn a_history_keeps_the_volume_of_short_pulses() {
    for (formula, volume, tolerance) in [
        ("(t > 5e5)*(t < 500001)", 1.0, 1e-9),
        ("(t > 5e5)*(t < 500010)", 10.0, 1e-9),
        ("abs(t - 123456.7) < 0.25", 0.5, 1e-9),
        ("(t - 123456.7)^2 < 0.01", 0.2, 1e-9),
        ("t/1000 - floor(t/1000) < 0.0005", 500.0, 1e-8),
        ("max(0, 1 - abs(t - 123456.7)/0.5)", 0.5, 1e-5),
        ("exp(-((t - 123456.7)/0.1)^2)", 0.1 * std::f64::consts::PI.sqrt(), 1e-4),
        ("(t > 1001)*(t < 1002)*sin(pi*(t - 1001))", std::f64::consts::FRAC_2_PI, 1e-5),
        ("(t >= 1000)*(t <= 1001)*sin(pi*t)", std::f64::consts::FRAC_2_PI, 1e-5),
    ] {
        let pulse = with_key(&format!("'{formula}'"), "", |case| case.time_function_or("f", 0.0)).unwrap();
        let history = pulse.history(1e6).unwrap();
        let found = 1e6 * history.mean(0.0, 1e6);
        assert!((found / volume - 1.0).abs() < tolerance && history.range()[0] == 0.0, "{formula}: {found}");
    }
}

#[test]
fn a_property_is_constant_beyond_its_curve_and_a_table_of_the_grid_is_an_array() {
    let (_, k) =
        with_key("{ curve = 'c.csv' }", "T,k\n100,3\n0,1\n", |case| case.curve("f")).unwrap().unwrap();
    assert_eq!([-5.0, 25.0, 100.0, 900.0].map(|temperature| k.at(temperature)), [1.0, 1.5, 3.0, 3.0]);
    let is_curve =
        |value, file| with_key(value, file, |case| case.names_curve("f", &Grid::of_shape([2, 3, 1])));
    assert!(is_curve("{ file = 'c.csv' }", "0.0,5\n1,6\n"));
    assert!(!is_curve("{ file = 'c.csv' }", "0.0,5\n1,6\n2,7\n"));
    assert!(is_curve("{ file = 'c.csv', column = 2 }", "0.0,5\n1,6\n2,7\n"));
    assert!(!is_curve("{ file = 'c.csv' }", "4,5,6\n7,8,9\n"));
}

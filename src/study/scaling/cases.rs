//! The cases of a study: the user's, made to store nothing and take so many steps, and perhaps grown.

use std::path::Path;

use toml::Value;

use halite_base::{Error, Result};
use halite_case::Overrides;
use halite_device::cpu::Pool;
use halite_driver::Case;
use halite_model::Catalog;
use halite_model::study::{Growth, Scaling};
use halite_output::figure::{key, number};

const NAME: &str = "the study's case";
const END_TIME: &str = "run.end_time";

fn keys_of(case: &Case) -> Value {
    Value::Table(case.text.parse().unwrap_or_default())
}

/// Keys to unset that the case lacks are passed over.
pub fn changed(case: &Case, set: Vec<String>, unset: &[&str]) -> Result<Case> {
    let keys = keys_of(case);
    let unset = unset.iter().filter(|name| key(&keys, name).is_some()).map(|&name| name.into()).collect();
    Case::parse(case.catalog, Path::new(NAME), case.text.clone(), &Overrides { set, unset })
}

/// The override that gives a case `count` steps, or `None` if it is timed whole.
pub fn length(case: &Case, count: u64) -> Option<String> {
    Some(match case.model.scaling().steps?.key {
        END_TIME => format!("{END_TIME}={:?}", count as f64 * number(&keys_of(case), "run.dt")?),
        key => format!("{key}={count}"),
    })
}

/// A case that ends at a time may take more than `count` steps, to land on its stops.
pub fn steps_taken(case: &Case, count: u64) -> u64 {
    let ends_at_time = case.model.scaling().steps.is_some_and(|steps| steps.key == END_TIME);
    let taken = ends_at_time.then(|| timed(case, count).ok()?.model.outline().length.steps);
    taken.flatten().unwrap_or(count)
}

/// Whether two timed cases differ in their length at most.
pub fn are_alike(cases: [&Case; 2]) -> bool {
    let [first, second] = cases.map(|case| timed(case, 1).ok().map(|case| keys_of(&case)));
    first.is_some() && first == second
}

/// The entries of `grid.shape`, as far as the case has them.
pub fn shape(case: &Case) -> [Option<u64>; 3] {
    let keys = keys_of(case);
    std::array::from_fn(|axis| number(&keys, &format!("grid.shape.{axis}")).map(|cells| cells as u64))
}

pub fn timed(case: &Case, count: u64) -> Result<Case> {
    let (mut set, steps) = (vec!["output={fields=[]}".to_owned()], case.model.scaling().steps);
    if let Some(steps) = &steps {
        set.extend(length(case, count));
        set.extend(steps.set.iter().cloned());
    }
    changed(case, set, steps.map_or(&[], |steps| steps.unset))
}

/// How many times each axis grows, so that the lattice stays as near to the case's shape as it can.
pub fn growth_for(ranks: usize, Scaling { growing_axes, .. }: &Scaling) -> [usize; 3] {
    let (mut factors, mut primes, mut rest) = ([1; 3], Vec::new(), ranks);
    while let Some(prime) = (2..=rest).find(|&divisor| rest.is_multiple_of(divisor)) {
        primes.push(prime);
        rest /= prime;
    }
    for prime in primes.into_iter().rev() {
        let shortest = growing_axes.iter().min_by_key(|&&axis| factors[axis]);
        factors[*shortest.expect("a model grows along some axis")] *= prime;
    }
    factors
}

pub fn grown(case: &Case, factors: [usize; 3]) -> Result<Case> {
    let keys = keys_of(case);
    let shape = key(&keys, "grid.shape").and_then(Value::as_array);
    let shape = shape.ok_or_else(|| {
        Error::refused("its lattice is a file's; give grid.shape, and formulas for the fields")
    })?;
    let cells: Vec<i64> = shape
        .iter()
        .zip(factors)
        .map(|(cells, factor)| cells.as_integer().unwrap_or(1).saturating_mul(factor as i64))
        .collect();
    let mut set = vec![format!("grid.shape={cells:?}")];

    let growth = case.model.scaling().growth;
    let (name, power) = if growth == Growth::Extend { ("grid.size", 1) } else { ("grid.spacing", -1) };
    let length = |axis: usize| {
        number(&keys, &format!("{name}.{axis}"))
            .or(number(&keys, name))
            .map(|length| length * (factors[axis] as f64).powi(power))
    };
    let lengths: Option<Vec<f64>> = (0..cells.len()).map(length).collect();
    set.extend(lengths.map(|lengths| format!("{name}={lengths:?}")));
    if let (Growth::Refine { dt_power }, Some(dt)) = (growth, number(&keys, "run.dt")) {
        set.push(format!(
            "run.dt={:?}",
            dt / (factors.into_iter().fold(1, usize::max) as f64).powi(dt_power)
        ));
    }
    changed(case, set, &[])
}

/// A case cannot go to another thread, but its text can.
pub fn parsed(catalog: &'static Catalog, text: &str) -> Result<Case> {
    Case::parse(catalog, Path::new(NAME), text.into(), &Overrides::default())
}

pub fn check_files(&Case { catalog, ref text, .. }: &Case) -> Result<()> {
    let check = || parsed(catalog, text)?.model.check_fields(&Pool::new(1)?).map(drop);
    // A thread can join only one pool, and a projection will need this one.
    std::thread::scope(|scope| scope.spawn(check).join()).expect("a panic ends the process")
}

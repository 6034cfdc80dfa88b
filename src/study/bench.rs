//! The models' standard workloads, run as a user would run them, checked, and held against the machine's ceilings.

mod ceilings;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

pub use self::ceilings::Ceilings;
use super::runs::{self, Spread};
use halite_base::text::{bytes, excerpt, rounded, suggestion};
use halite_base::{Context, Error, Result};
use halite_case::Overrides;
use halite_comm::Comm;
use halite_device::cpu::host;
use halite_driver::{Case, Machine, MachineOptions, fit};
use halite_grid::Precision;
use halite_model::Catalog;
use halite_model::study::{Check, Sizing, Workload};
use halite_output::Folder;

const USUAL_REPEATS: usize = 3;
/// These take long, and run only when they are named.
const ON_REQUEST: [&str; 2] = ["jacobi", "havdal"];
pub const MOST_SHRINK: usize = 256;

pub struct Options {
    /// Groups of workloads, or the part of their names before a hyphen.
    pub names: Vec<String>,
    pub machine: MachineOptions,
    /// The same, for `halite run`.
    pub words: Vec<String>,
    pub repeats: Option<usize>,
    pub seconds: f64,
    pub shrink: usize,
}

#[derive(Serialize)]
pub struct Findings {
    pub machine: String,
    pub ceilings: Ceilings,
    pub workloads: Vec<Row>,
    /// Of workloads that could not run, or gave a wrong result. Those have no row.
    pub failures: Vec<String>,
}

#[derive(Serialize)]
pub struct Row {
    workload: &'static str,
    name: String,
    updates_per_second: f64,
    /// The range of the repeats, over their median.
    spread: f64,
    gigabytes_per_second: f64,
    gigaflops: f64,
    /// Of the ceiling that it is nearer to.
    share: f64,
    ceiling: &'static str,
    repeats: usize,
    seconds: f64,
    seconds_mean: f64,
    seconds_deviation: f64,
    memory_bytes: u64,
    check: String,
}

pub fn run(catalog: &'static Catalog, options: &Options) -> Result<Findings> {
    // The GPU is given up again before the first run.
    let (machine, is_on_gpu, memory, chosen, ceilings) = {
        let machine = Machine::open(&Comm::alone(), catalog, options.machine).map_err(Error::into_refusal)?;
        let memory = machine
            .cuda
            .as_ref()
            .map_or(host::available_memory(), |cuda| cuda.free_memory().ok())
            .unwrap_or(u64::MAX);
        let is_on_gpu = machine.cuda.is_some();
        let chosen =
            choose(&catalog.workloads(&Sizing { is_on_gpu, shrink: 1, bytes: 1.0 }), &options.names)?;
        (machine.describe(), is_on_gpu, memory, chosen, Ceilings::measure(&machine, memory, options.shrink)?)
    };
    log::info!("{machine}");
    let scratch = tempfile::tempdir().or_refuse("cannot make a folder for the runs; set TMPDIR")?;
    let backend = ["--backend", if is_on_gpu { "cuda" } else { "cpu" }].map(String::from);
    let bench = Bench {
        folder: scratch.path(),
        words: [&options.words[..], &backend].concat(),
        repeats: options.repeats,
        is_on_gpu,
        ceilings,
    };
    let sizing = Sizing {
        is_on_gpu,
        shrink: options.shrink,
        bytes: ceilings.copy_gigabytes_per_second * 1e9 * options.seconds,
    };

    let mut findings = Findings { machine, ceilings, workloads: Vec::new(), failures: Vec::new() };
    for index in chosen {
        let row = sized_to_fit(catalog, index, sizing, memory).and_then(|(workload, case)| {
            bench
                .measure(&workload, &case)
                .map_err(|error| error.prefixed(format_args!("{}, {}", workload.group, workload.name)))
        });
        match row {
            Ok(row) => {
                log::info!(
                    "{}, {}: {} updates/s",
                    row.workload,
                    row.name,
                    rounded(row.updates_per_second, 3)
                );
                findings.workloads.push(row);
            }
            Err(error) => findings.failures.push(error.message),
        }
    }
    Ok(findings)
}

/// What the workloads of a GPU can be asked for by.
pub fn names(catalog: &Catalog) -> Vec<&'static str> {
    names_of(&catalog.workloads(&Sizing { is_on_gpu: true, shrink: 1, bytes: 0.0 }))
}

fn names_of(workloads: &[Workload]) -> Vec<&'static str> {
    let mut groups: Vec<_> =
        workloads.iter().map(|workload| workload.group).chain(["havdal", "all"]).collect();
    groups.dedup();
    groups
}

fn choose(workloads: &[Workload], names: &[String]) -> Result<Vec<usize>> {
    let is_called =
        |group: &str, name: &str| name == "all" || group == name || group.split('-').next() == Some(name);
    if let Some(name) =
        names.iter().find(|name| !workloads.iter().any(|workload| is_called(workload.group, name)))
    {
        return Err(Error::refused(format!(
            "this backend has no workload `{}`; {}",
            excerpt(name),
            suggestion(name, &names_of(workloads))
        )));
    }
    let is_chosen = |&index: &usize| match names {
        [] => !ON_REQUEST.iter().any(|name| is_called(workloads[index].group, name)),
        _ => names.iter().any(|name| is_called(workloads[index].group, name)),
    };
    Ok((0..workloads.len()).filter(is_chosen).collect())
}

fn memory_of(case: &Case) -> Result<u64> {
    Ok(fit::bytes_per_rank(&*case.model, &fit::split(&*case.model, 1, None)?))
}

fn sized_to_fit(
    catalog: &'static Catalog,
    index: usize,
    mut sizing: Sizing,
    memory: u64,
) -> Result<(Workload, Case)> {
    loop {
        let workload = catalog.workloads(&sizing).swap_remove(index);
        let overrides = Overrides { set: vec!["output.fields=[]".into()], unset: Vec::new() };
        let case = Case::parse(catalog, Path::new(workload.group), workload.case.clone(), &overrides)?;
        match memory_of(&case)? {
            needed if needed <= memory / 10 * 9 => return Ok((workload, case)),
            _ if sizing.shrink < MOST_SHRINK => sizing.shrink *= 2,
            _ => {
                return Err(Error::failed(format!(
                    "{} does not fit in the free {}; free some memory",
                    workload.group,
                    bytes(memory)
                )));
            }
        }
    }
}

struct Bench<'a> {
    folder: &'a Path,
    words: Vec<String>,
    repeats: Option<usize>,
    is_on_gpu: bool,
    ceilings: Ceilings,
}

impl Bench<'_> {
    fn run(&self, options: &[String]) -> Result<Value> {
        let (case, log, out) =
            (self.folder.join("case.toml"), self.folder.join("log"), Folder(self.folder.join("out")));
        out.clear()?;
        runs::carry_out(&runs::words(&case, &out, options)?, &log)?;
        runs::outcome(&out, &log)
    }

    fn measure(&self, workload: &Workload, case: &Case) -> Result<Row> {
        std::fs::write(self.folder.join("case.toml"), &case.text)
            .or_fail("cannot write the case; set TMPDIR")?;
        let repeats = self.repeats.or(workload.passes).unwrap_or(USUAL_REPEATS);
        let options: Vec<String> =
            self.words.iter().cloned().chain(workload.options.iter().map(|&word| word.into())).collect();
        let summaries = (0..repeats).map(|_| self.run(&options)).collect::<Result<Vec<_>>>()?;
        let check = self.verify(&workload.check, &options, &summaries)?;

        let (rate, seconds) =
            (Spread::of(&summaries, "updates_per_second"), Spread::of(&summaries, "solve_seconds"));
        let counted =
            ["gigabytes_per_second", "gigaflops"].map(|figure| Spread::of(&summaries, figure).median);
        let [gigabytes_per_second, gigaflops] =
            workload.work.map_or(counted, |work| work.map(|each| each * rate.median / 1e9));
        let most_gigaflops = match case.model.outline().state.precision {
            Precision::F64 => self.ceilings.gigaflops_f64,
            Precision::F32 => self.ceilings.gigaflops_f32,
        };
        let shares =
            [gigabytes_per_second / self.ceilings.copy_gigabytes_per_second, gigaflops / most_gigaflops];
        Ok(Row {
            workload: workload.group,
            name: workload.name.clone(),
            updates_per_second: rate.median,
            spread: rate.range / rate.median,
            gigabytes_per_second,
            gigaflops,
            share: shares[0].max(shares[1]),
            ceiling: if shares[0] >= shares[1] { "copy" } else { "flops" },
            repeats,
            seconds: seconds.median,
            seconds_mean: seconds.mean,
            seconds_deviation: seconds.deviation,
            memory_bytes: memory_of(case)?,
            check,
        })
    }

    /// Says what was found to hold.
    fn verify(&self, check: &Check, options: &[String], timed: &[Value]) -> Result<String> {
        let compare = |summary: &Value, result: &str, expected: &Value, tolerance: f64, whose: &str| {
            let found = &summary["results"][result];
            let error = found
                .as_f64()
                .or(found[0].as_f64())
                .zip(expected.as_f64())
                .map(|(found, expected)| (found / expected - 1.0).abs());
            match error {
                Some(error) if error <= tolerance => {
                    Ok(format!("{result} is within {} of {whose}", rounded(error, 1)))
                }
                None if found == expected && found.is_string() => Ok(format!("{result} is {whose}")),
                _ => Err(Error::failed(format!(
                    "{result} is {found}, but {whose} is {expected}; do not trust this machine or build"
                ))),
            }
        };
        timed.iter().try_for_each(|summary| {
            compare(summary, "checksum", &timed[0]["results"]["checksum"], 0.0, "the first repeat's")
                .map(drop)
        })?;
        match *check {
            Check::Known { result, value, tolerance } => {
                compare(&timed[0], result, &value.into(), tolerance, "the known value")
            }
            Check::Twin { shorter, result, tolerance } => {
                // The twin shares no loop with what was timed. A GPU's sizes are too large for the scalar path.
                let (simd, whose) =
                    if self.is_on_gpu { ("auto", "the CPU's") } else { ("scalar", "the scalar path's") };
                let plain =
                    self.run(&["--set", shorter, "--backend", "cpu", "--simd", simd].map(String::from))?;
                compare(
                    &self.run(&[options, &[format!("--set={shorter}")]].concat())?,
                    result,
                    &plain["results"][result],
                    tolerance,
                    whose,
                )
            }
        }
    }
}

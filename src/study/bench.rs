//! The models' standard workloads, run as a user would run them, checked, and held against the machine's ceilings.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::runs::{self, Spread};
use halite_base::text::{bytes, excerpt, joined, rounded, suggestion};
use halite_base::{Context, Error, Result};
use halite_case::Overrides;
use halite_comm::Comm;
use halite_device::Ceilings;
use halite_device::cpu::host;
use halite_driver::{Case, Machine, MachineOptions, fit};
use halite_grid::Precision;
use halite_model::Catalog;
use halite_model::study::{Known, Sizing, Twin, Workload};
use halite_output::Folder;

const USUAL_REPEATS: usize = 3;
const NO_OUTPUT: &str = "output.fields=[]";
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
        let ceilings = Ceilings::measure(&machine.cpu, machine.cuda.as_ref(), memory, options.shrink)?;
        (machine.describe(), is_on_gpu, memory, chosen, ceilings)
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
            let title = format!("{}, {}", workload.group, workload.name);
            let row = bench.measure(&workload, &case).map_err(|error| error.prefixed(&title))?;
            log::info!("{title}: {} updates/s", rounded(row.updates_per_second, 3));
            Ok(row)
        });
        match row {
            Ok(row) => findings.workloads.push(row),
            Err(error) => findings.failures.push(error.message),
        }
    }
    Ok(findings)
}

/// What the workloads of a GPU can be asked for by.
pub fn names(catalog: &Catalog) -> Vec<&'static str> {
    names_of(&catalog.workloads(&Sizing { is_on_gpu: true, shrink: 1, bytes: 0.0 }))
}

fn aliases(workload: &Workload) -> [&'static str; 2] {
    [workload.group.split('-').next().unwrap_or_default(), workload.group]
}

fn names_of(workloads: &[Workload]) -> Vec<&'static str> {
    let mut seen = HashSet::new();
    workloads.iter().flat_map(aliases).chain(["all"]).filter(|&name| seen.insert(name)).collect()
}

fn choose(workloads: &[Workload], names: &[String]) -> Result<Vec<usize>> {
    let valid = names_of(workloads);
    if let Some(name) = names.iter().find(|name| !valid.contains(&name.as_str())) {
        let advice = suggestion(name, &valid);
        return Err(Error::refused(format!("this backend has no workload `{}`; {advice}", excerpt(name))));
    }
    let is_chosen = |workload: &Workload| match names {
        [] => !workload.is_on_request,
        _ => names.iter().any(|name| name == "all" || aliases(workload).contains(&name.as_str())),
    };
    Ok((0..workloads.len()).filter(|&index| is_chosen(&workloads[index])).collect())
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
        let overrides = Overrides { set: vec![NO_OUTPUT.into()], unset: Vec::new() };
        let case = Case::parse(catalog, Path::new(workload.group), workload.case.clone(), &overrides)?;
        if memory_of(&case)? <= memory / 10 * 9 {
            return Ok((workload, case));
        }
        if sizing.shrink >= MOST_SHRINK {
            let (group, free) = (workload.group, bytes(memory));
            return Err(Error::failed(format!("{group} does not fit in the free {free}; free some memory")));
        }
        sizing.shrink *= 2;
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
    fn run(&self, options: &[String], set: &[String]) -> Result<Value> {
        let (case, log, out) =
            (self.folder.join("case.toml"), self.folder.join("log"), Folder(self.folder.join("out")));
        out.clear()?;
        let assignments = [NO_OUTPUT].into_iter().chain(set.iter().map(String::as_str));
        let overrides = assignments.map(|assignment| format!("--set={assignment}")).collect();
        runs::execute(&runs::timed_command(&case, &out, &[options.to_vec(), overrides].concat())?, &log)?;
        runs::outcome(&out, &log)
    }

    fn measure(&self, workload: &Workload, case: &Case) -> Result<Row> {
        std::fs::write(self.folder.join("case.toml"), &workload.case)
            .or_fail("cannot write the case; set TMPDIR")?;
        let repeats = self.repeats.or(workload.passes).unwrap_or(USUAL_REPEATS);
        let options: Vec<String> =
            self.words.iter().cloned().chain(workload.options.iter().map(|&word| word.into())).collect();
        let summaries = (0..repeats).map(|_| self.run(&options, &[])).collect::<Result<Vec<_>>>()?;
        let check = self.verify(workload, &options, &summaries)?;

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
            spread: (rate.most - rate.least) / rate.median,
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
    fn verify(&self, workload: &Workload, options: &[String], timed: &[Value]) -> Result<String> {
        for summary in timed {
            compare(summary, "checksum", &timed[0]["results"]["checksum"], 0.0, "the first repeat's")?;
        }
        let mut held = Vec::new();
        for Known { set, results, tolerance } in &workload.known {
            let summary = if set.is_empty() { timed[0].clone() } else { self.run(options, set)? };
            for &(result, value) in results {
                held.push(compare(&summary, result, &value.into(), *tolerance, "the known value")?);
            }
        }
        if let Some(Twin { shorter, result, tolerance }) = workload.twin {
            // A GPU's sizes are too large for the scalar path.
            let (simd, whose) =
                if self.is_on_gpu { ("auto", "the CPU's") } else { ("scalar", "the scalar path's") };
            let shorter = [shorter.to_owned()];
            let plain = self.run(&["--backend", "cpu", "--simd", simd].map(String::from), &shorter)?;
            let tuned = self.run(options, &shorter)?;
            held.push(compare(&tuned, result, &plain["results"][result], tolerance, whose)?);
        }
        Ok(joined(held, "; "))
    }
}

/// Says how near a run's result is to the one expected, or fails. A list stands for its first entry.
fn compare(summary: &Value, result: &str, expected: &Value, tolerance: f64, whose: &str) -> Result<String> {
    let found = &summary["results"][result];
    let numbers = found.as_f64().or(found[0].as_f64()).zip(expected.as_f64());
    match numbers.map(|(found, expected)| (found / expected - 1.0).abs()) {
        Some(error) if error <= tolerance => {
            Ok(format!("{result} is within {} of {whose}", rounded(error, 1)))
        }
        None if found == expected && found.is_string() => Ok(format!("{result} is {whose}")),
        _ => Err(Error::failed(format!(
            "{result} is {found}, but {whose} is {expected}; do not trust this machine or build"
        ))),
    }
}

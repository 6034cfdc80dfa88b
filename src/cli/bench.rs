//! `halite bench`.

use super::Report;
use super::arguments::{BackendArguments, Parsed, thread_count};
use halite_base::text::rounded;
use halite_base::{Error, Result};
use halite_device::Ceilings;
use halite_driver::MachineOptions;
use halite_model::Catalog;
use halite_study::Table;
use halite_study::bench::{self, MOST_SHRINK, Options};

#[derive(clap::Args)]
pub struct Arguments {
    /// The groups of workloads to time [default: all but the long ones]
    #[arg(value_name = "WORKLOAD")]
    names: Vec<String>,
    #[command(flatten)]
    backend: BackendArguments,
    /// Threads on the CPU [default: OMP_NUM_THREADS, else all cores]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<u16>,
    /// Timed runs of each workload [default: 3, unless a workload has its own count]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeats: Option<u16>,
    /// About how long a run would take at the memory's full speed, where steps can be added
    #[arg(long, value_name = "S", default_value_t = 1.0, value_parser = run_seconds)]
    seconds: f64,
    /// Divide the sides of all lattices by this, for a quick look
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=MOST_SHRINK as i64))]
    shrink: u16,
    /// Print all columns as CSV
    #[arg(long)]
    csv: bool,
    /// Print all columns and the ceilings as JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,
}

fn run_seconds(text: &str) -> Parsed<f64> {
    text.parse()
        .ok()
        .filter(|&seconds| seconds > 0.0 && seconds <= 3600.0)
        .ok_or("give seconds above 0, and at most 3600")
}

pub fn execute(catalog: &'static Catalog, arguments: Arguments) -> Result<Report> {
    let Arguments { names, backend, threads, repeats, seconds, shrink, csv, json } = arguments;
    let options = Options {
        names: names.iter().map(|name| name.to_lowercase()).collect(),
        machine: MachineOptions { threads: threads.map(usize::from), ..backend.machine() },
        words: backend.words().into_iter().chain(threads.map(|count| format!("--threads={count}"))).collect(),
        repeats: repeats.map(usize::from),
        seconds,
        shrink: shrink.into(),
    };
    let findings = bench::run(catalog, &options)?;
    let table = Table::of(&findings.workloads);
    let text = if json {
        serde_json::to_string_pretty(&findings).expect("findings are plain data") + "\n"
    } else if csv {
        table.to_csv()
    } else {
        let Ceilings { copy_gigabytes_per_second, gigaflops_f64, gigaflops_f32 } = findings.ceilings;
        let [copy, double, single] =
            [copy_gigabytes_per_second, gigaflops_f64, gigaflops_f32].map(|rate| rounded(rate, 3));
        let columns = [
            "workload",
            "name",
            "updates_per_second",
            "spread",
            "seconds",
            "gigabytes_per_second",
            "gigaflops",
            "share",
            "ceiling",
        ];
        let table = table.to_text(&columns, |name| {
            name.replace("gigabytes", "GB").replace("_per_second", "/s").replace("gigaflops", "Gflop/s")
        });
        format!("ceilings: copy {copy} GB/s; {double} Gflop/s in f64, {single} in f32\n\n{table}")
    };
    Ok(Report {
        failure: (!findings.failures.is_empty()).then(|| Error::failed(findings.failures.join("\n"))),
        ..text.into()
    })
}

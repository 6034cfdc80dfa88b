//! `halite run`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::arguments::{CaseArguments, MachineArguments};
use super::{aligned, result_rows};
use crate::comm::Comm;
use crate::driver::{self, RunOptions};
use crate::error::Result;
use crate::grid::AXIS_NAMES;
use crate::output::Folder;
use crate::text;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    case: CaseArguments,
    /// The folder for the results [default: out/<case name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace halite's own files in that folder
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    machine: MachineArguments,
    /// Send these periodic axes' halos by message even to the rank itself, to time the exchange on one GPU
    #[arg(long, value_name = "AXES", value_delimiter = ',', value_parser = AXIS_NAMES)]
    self_exchange: Vec<String>,
}

pub fn execute(world: &Comm, arguments: Arguments, started: Instant) -> Result<String> {
    let case = arguments.case.load(world)?;
    let options = RunOptions {
        folder: Folder(
            arguments.out.unwrap_or_else(|| Path::new("out").join(case.path.file_stem().unwrap_or_default())),
        ),
        overwrite: arguments.overwrite,
        machine: arguments.machine.machine(),
        split: arguments.case.split,
        halos: arguments.machine.halos(),
        self_exchange: AXIS_NAMES.map(|axis| arguments.self_exchange.iter().any(|named| named == axis)),
    };
    let summary = driver::run(world, &case, &options, started)?;

    let mut rows: Vec<_> = result_rows(&summary.results).collect();
    rows.push(("speed", format!("{:.3e} updates/s", summary.performance.updates_per_second)));
    rows.push(("finished in", text::duration(summary.performance.total_seconds)));
    rows.push(("results in", options.folder.0.display().to_string()));
    Ok(aligned(&rows))
}

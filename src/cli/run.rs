//! `halite run`.

use std::time::Instant;

use super::arguments::RunArguments;
use super::{Report, aligned, result_rows};
use crate::comm::Comm;
use crate::driver::{self, Ending};
use crate::error::Result;
use crate::text;

pub fn execute(world: &Comm, arguments: RunArguments, started: Instant) -> Result<Report> {
    let (case, options) = (arguments.case.load(world)?, arguments.options());
    let place = ("results in", options.folder.0.display().to_string());
    Ok(match driver::run(world, &case, &options, started)? {
        Ending::Finished(summary) => {
            let speed = ("speed", format!("{:.3e} updates/s", summary.performance.updates_per_second));
            let time = ("finished in", text::duration(summary.performance.total_seconds));
            aligned(&result_rows(&summary.results).chain([speed, time, place]).collect::<Vec<_>>()).into()
        }
        Ending::FinishedBefore(results) => {
            log::info!("the run has already finished; raise run.steps or run.end_time to extend it");
            aligned(&result_rows(&results).chain([place]).collect::<Vec<_>>()).into()
        }
        Ending::Stopped(message) => {
            log::info!("{message}");
            Report { text: String::new(), stopped_early: true }
        }
    })
}

//! `halite run`.

use std::time::Instant;

use super::arguments::RunArguments;
use super::{Report, aligned, result_rows};
use halite_base::{Result, text};
use halite_comm::Comm;
use halite_driver::{self as driver, Ending, Existing, RunOptions};
use halite_model::Catalog;
use halite_output::summary::Results;

pub fn execute(
    world: &Comm,
    catalog: &'static Catalog,
    arguments: RunArguments,
    started: Instant,
) -> Result<Report> {
    let options = arguments.options();
    let case = arguments.case.load(
        world,
        catalog,
        (options.existing == Existing::Resume).then_some(&options.folder),
    )?;
    world.among_first(options.split(&case, world.size())?.ranks(), |working| {
        Ok(report(
            driver::run(working, &case, &options, world.size() - working.size(), started)?,
            &options,
            case.model.unprinted_results(),
        ))
    })
}

fn report(ending: Ending, options: &RunOptions, unprinted: &[&str]) -> Report {
    let rows = |results: &Results| {
        Vec::from_iter(result_rows(results).into_iter().filter(|row| !unprinted.contains(&&*row.0)))
    };
    let place = ("results in".into(), options.folder.0.display().to_string());
    match ending {
        Ending::Finished(summary) => {
            let speed = ("speed".into(), format!("{:.3e} updates/s", summary.performance.updates_per_second));
            let time = ("finished in".into(), text::duration(summary.performance.total_seconds));
            aligned(&[rows(&summary.results), vec![speed, time, place]].concat()).into()
        }
        Ending::FinishedBefore(results) => {
            log::info!(
                "the run has already finished; --overwrite runs it again, and a larger run.steps or run.end_time extends a run through time"
            );
            aligned(&[rows(&results), vec![place]].concat()).into()
        }
        Ending::Stopped(message) => {
            log::info!("{message}");
            Report { text: String::new(), stopped_early: true, failure: None }
        }
    }
}

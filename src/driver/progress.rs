//! Progress on standard error: a bar on a terminal, a line every half minute in a log.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use halite_base::text;
use halite_case::tables::Moment;
use halite_model::Simulation;

const LINE_INTERVAL: Duration = Duration::from_secs(30);

const BAR_LENGTH: u64 = 1000;

pub struct Progress {
    bar: Option<ProgressBar>,
    first: Moment,
    end: Moment,
    started: Instant,
    last_line: Instant,
}

impl Progress {
    pub fn new(first: Moment, end: Moment) -> Self {
        let bar = (log::log_enabled!(log::Level::Info) && std::io::stderr().is_terminal()).then(|| {
            let style = ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is fixed");
            ProgressBar::new(BAR_LENGTH).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        Self { bar, first, end, started: Instant::now(), last_line: Instant::now() }
    }

    pub fn show(&mut self, now: Moment, simulation: &dyn Simulation) {
        let done = self
            .part_done(now)
            .max(simulation.as_solver().and_then(|solver| solver.part_done()).unwrap_or(0.0));
        let describe = || self.describe(now, done, simulation.updates(now.step - self.first.step));
        if let Some(bar) = &self.bar {
            bar.set_message(describe());
            bar.set_position((done * BAR_LENGTH as f64) as u64);
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            log::info!("{}", describe());
            self.last_line = Instant::now();
        }
    }

    fn part_done(&self, now: Moment) -> f64 {
        (now.step as f64 / self.end.step as f64).max(now.time / self.end.time)
    }

    fn describe(&self, now: Moment, done: f64, updates: u128) -> String {
        let seconds = self.started.elapsed().as_secs_f64();
        format!(
            "step {}, {:.1}% done, {:.2e} updates/s, {} left",
            now.step,
            100.0 * done,
            updates as f64 / seconds,
            text::duration(seconds * (1.0 - done) / (done - self.part_done(self.first)))
        )
    }
}

//! Progress on standard error: a bar on a terminal, a line every half minute in a log.

use std::io::IsTerminal;
use std::ops::Range;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::text;

const LINE_INTERVAL: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: Option<ProgressBar>,
    steps: Range<u64>,
    updates_per_step: u64,
    started: Instant,
    last_line: Instant,
}

impl Progress {
    pub fn new(steps: Range<u64>, updates_per_step: u64) -> Self {
        let bar = (log::log_enabled!(log::Level::Info) && std::io::stderr().is_terminal()).then(|| {
            let style = ProgressStyle::with_template("{wide_bar} {msg}").expect("the template is fixed");
            ProgressBar::new(steps.end).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        Self { bar, steps, updates_per_step, started: Instant::now(), last_line: Instant::now() }
    }

    pub fn show(&mut self, step: u64) {
        if let Some(bar) = &self.bar {
            bar.set_message(self.describe(step));
            bar.set_position(step);
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            log::info!("{}", self.describe(step));
            self.last_line = Instant::now();
        }
    }

    fn describe(&self, step: u64) -> String {
        let steps_per_second = (step - self.steps.start) as f64 / self.started.elapsed().as_secs_f64();
        format!(
            "step {step} of {}, {:.2e} updates/s, {} left",
            self.steps.end,
            steps_per_second * self.updates_per_step as f64,
            text::duration((self.steps.end - step) as f64 / steps_per_second)
        )
    }
}

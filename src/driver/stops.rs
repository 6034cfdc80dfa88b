//! When a run checkpoints, and when it stops early. All ranks decide alike, between batches.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use halite_base::text;
use halite_case::tables::Moment;
use halite_comm::{Comm, signals};
use halite_model::Model;

/// A job times its first checkpoint after this part of its wall time at the latest, to know how early it must stop.
const FIRST_CHECKPOINT_PART: f64 = 0.1;
const SLURM_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckpointEvery {
    Never,
    Steps(u64),
    Seconds(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct StopOptions {
    pub checkpoint_every: CheckpointEvery,
    /// From the start of the process. `None` takes Slurm's limit, if there is one.
    pub wall_seconds: Option<f64>,
    pub stop_after: Option<u64>,
}

pub struct Verdict {
    pub checkpoint: bool,
    /// Why the run stops here, short of its end.
    pub stop: Option<String>,
}

pub struct Stops {
    options: StopOptions,
    started: Instant,
    end: Moment,
    needs_last_checkpoint: bool,
    first_step: u64,
    /// Of the last verdict. A round of several items takes several steps at once.
    last_step: Option<u64>,
    last_checkpoint: Instant,
    /// What the last checkpoint of this job took.
    checkpoint_seconds: Option<f64>,
}

impl Stops {
    /// Collective.
    pub fn new(
        world: &Comm,
        mut options: StopOptions,
        model: &dyn Model,
        first_step: u64,
        started: Instant,
    ) -> Self {
        let slurm_limit =
            || world.on_root(|| Ok(slurm_seconds_left().map(|left| left + started.elapsed().as_secs_f64())));
        options.wall_seconds = options.wall_seconds.or_else(|| slurm_limit().ok().flatten());
        options.wall_seconds.inspect(|&limit| log::debug!("the wall time is {}", text::duration(limit)));
        Self {
            options,
            started,
            end: model.outline().length.end,
            needs_last_checkpoint: model.needs_last_checkpoint(),
            last_step: None,
            first_step,
            last_checkpoint: Instant::now(),
            checkpoint_seconds: None,
        }
    }

    /// Where, after `step`, a verdict must be taken.
    pub fn next_after(&self, step: u64) -> Moment {
        let next_checkpoint = match self.options.checkpoint_every {
            CheckpointEvery::Steps(every) => (step / every + 1).saturating_mul(every),
            _ => u64::MAX,
        };
        self.end.earlier(Moment {
            step: next_checkpoint.min(self.options.stop_after.unwrap_or(u64::MAX)),
            ..self.end
        })
    }

    /// `work_seconds` is the most that may pass before the next verdict, checkpoints aside. Collective.
    pub fn decide(&mut self, world: &Comm, step: u64, is_last: bool, work_seconds: f64) -> Verdict {
        let StopOptions { checkpoint_every, wall_seconds, stop_after } = self.options;
        let (has_stepped, last_step) = (step > self.first_step, self.last_step.replace(step));
        let next_verdict = self.started.elapsed().as_secs_f64() + work_seconds;
        let must_time = self.checkpoint_seconds.is_none()
            && wall_seconds.is_some_and(|limit| next_verdict >= FIRST_CHECKPOINT_PART * limit);
        let is_on_schedule = match checkpoint_every {
            CheckpointEvery::Never => false,
            CheckpointEvery::Steps(every) => last_step.is_some_and(|last| step / every > last / every),
            CheckpointEvery::Seconds(seconds) => self.last_checkpoint.elapsed().as_secs_f64() >= seconds,
        };
        let due = has_stepped && (is_on_schedule || (must_time && !is_last));
        let checkpoints_ahead = 1.5 + f64::from(due);
        let needed = next_verdict + checkpoints_ahead * self.checkpoint_seconds.unwrap_or(0.0);
        // A job takes at least one batch, which in a long step may finish none.
        let late = last_step.is_some()
            && wall_seconds.is_some_and(|limit| needed + (limit / 20.0).min(60.0) >= limit);
        let [signal, late, due] = world.max([signals::received(), late.into(), due.into()]);

        let stop = match (signals::name(signal), stop_after.filter(|&after| step >= after)) {
            _ if is_last => None,
            (Some(signal), _) => Some(format!("on {signal}")),
            (None, Some(after)) => Some(format!("as --stop-after is {after}")),
            (None, None) => (late == 1).then(|| {
                format!("to end within the wall time of {}", text::duration(wall_seconds.unwrap_or_default()))
            }),
        };
        let wanted = due == 1 || stop.is_some() || (is_last && self.needs_last_checkpoint);
        Verdict { checkpoint: wanted && checkpoint_every != CheckpointEvery::Never, stop }
    }

    pub fn note_checkpoint(&mut self, seconds: f64) {
        // A shared file system that was slow once may be so again.
        let slowest = self.checkpoint_seconds.map_or(seconds, |earlier| earlier.max(seconds));
        (self.last_checkpoint, self.checkpoint_seconds) = (Instant::now(), Some(slowest));
    }
}

/// Slurm gives a job's end in its environment from version 23.02 on; before that, `squeue` knows.
fn slurm_seconds_left() -> Option<f64> {
    let job = std::env::var("SLURM_JOB_ID").ok()?;
    if let Some(end) = std::env::var("SLURM_JOB_END_TIME").ok().and_then(|end| end.parse::<f64>().ok()) {
        return Some(end - std::time::UNIX_EPOCH.elapsed().ok()?.as_secs_f64()).filter(|&left| left > 0.0);
    }
    let mut squeue = Command::new("squeue");
    squeue.args(["--noheader", "--format=%L", &format!("--jobs={job}")]);
    let mut squeue = squeue.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let asked = Instant::now();
    while squeue.try_wait().ok()?.is_none() {
        if asked.elapsed() > SLURM_PATIENCE {
            squeue.kill().ok()?;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut answer = String::new();
    squeue.stdout?.read_to_string(&mut answer).ok()?;
    text::parse_duration(answer.lines().next()?)
}

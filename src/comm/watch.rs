//! Ends a job that makes no progress, and says who waited for what.
//!
//! No wait can have a time limit of its own, since a rank may rightly wait for hours while another one writes to a
//! slow disk. A job has stalled only when nobody works: every thread of every rank that still answers is in one and
//! the same wait for a message, a GPU or another thread. So the waits are marked, and all else counts as work.

mod courier;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use self::courier::Courier;
use super::{Comm, abort, mpi};
use crate::marks::Observer;
pub use crate::marks::{Enlisted, GpuWitness, Wait, enlist, waiting};
use crate::marks::{Report, Suspicion, lock};
use halite_base::text::{self, counted, joined};
use halite_base::{Context, Error, Exit, Result};

const LIMIT_VARIABLE: &str = "HALITE_STALL_TIME";
const DEFAULT_LIMIT_SECONDS: f64 = 600.0;
const LONGEST_TRIAL: Duration = Duration::from_secs(120);
/// The limit is counted in ticks and not read from a clock, so the time that a job is suspended does not count.
const TICKS: u32 = 50;
const MOST_NAMED: usize = 4;

static LIMIT: OnceLock<Duration> = OnceLock::new();

/// How long the trial of a route may take before that route is given up.
pub fn trial_patience() -> Duration {
    LIMIT.get().map_or(LONGEST_TRIAL, |&limit| LONGEST_TRIAL.min(limit / 2))
}

/// What this rank knows of the job.
struct Board {
    /// This rank's last report. It stays active until it has been sent.
    own: Report,
    /// The ranks that this one hears from.
    heard: Vec<Heard>,
    /// Since any of them, or this rank, last worked.
    idle_ticks: u32,
}

struct Heard {
    rank: usize,
    report: Report,
    silent_ticks: u32,
}

/// Watches the calling thread, and those that enlist. Dropping it is collective.
pub(super) struct Watch {
    _courier: Option<Courier>,
    _thread: Enlisted,
}

impl Watch {
    /// `None` if the user wants no limit, or MPI allows no second thread at all. Collective.
    pub(super) fn start(world: &Comm) -> Result<Option<Self>> {
        let limit = world.on_root(limit_seconds)?.map(Duration::from_secs_f64);
        let has_courier = world.min((world.size == 1 || mpi::allows_turns()).into()) == 1;
        let Some(limit) = limit.filter(|_| has_courier) else { return Ok(None) };
        let (tick, rank, last) = (*LIMIT.get_or_init(|| limit) / TICKS, world.rank, world.size - 1);
        // Rank 0 hears all. The last rank, which is the least likely to share its node, hears rank 0.
        let (senders, most_idle_ticks) = match rank {
            0 => (1..world.size, Some(TICKS)),
            _ if rank == last => (0..1, Some(TICKS + TICKS / 5)),
            _ => (0..0, None),
        };
        let heard = senders.map(|rank| Heard { rank, report: Report::WORKING, silent_ticks: 0 }).collect();
        let board = Arc::new(Mutex::new(Board { own: Report::WORKING, heard, idle_ticks: 0 }));
        let (thread, hosts) = (enlist(), world.all_gather(mpi::host_name()));

        // The judge never calls MPI, where it could get stuck with the rest.
        let (shared, mut observer) = (board.clone(), Observer::default());
        let judge = std::thread::Builder::new().spawn(move || {
            loop {
                std::thread::sleep(tick);
                let mut board = lock(&shared);
                board.note(observer.report());
                if most_idle_ticks.is_some_and(|most| board.idle_ticks >= most) {
                    abort::end_job(&board.verdict(rank, &hosts, limit), Exit::Failed);
                }
            }
        });
        world.agree(judge.or_fail("cannot start a thread to watch the job"))?;
        let courier = (world.size > 1).then(|| Courier::start(world, board, tick));
        Ok(Some(Self { _courier: courier, _thread: thread }))
    }
}

fn limit_seconds() -> Result<Option<f64>> {
    match std::env::var(LIMIT_VARIABLE).unwrap_or_default().trim() {
        "" => Ok(Some(DEFAULT_LIMIT_SECONDS)),
        "never" => Ok(None),
        other => text::parse_duration(other).filter(|&seconds| seconds >= 1.0).map(Some).ok_or_else(|| {
            Error::refused(format!(
                "{LIMIT_VARIABLE} is `{}`; set it to a time of a second or more, such as 90s or 30m, or to never",
                text::excerpt(other)
            ))
        }),
    }
}

impl Board {
    /// Takes in this rank's report on a tick.
    fn note(&mut self, report: Report) {
        self.idle_ticks = if report.is_active { 0 } else { self.idle_ticks.saturating_add(1) };
        self.own = Report { is_active: self.own.is_active || report.is_active, ..report };
        self.heard.iter_mut().for_each(|heard| heard.silent_ticks = heard.silent_ticks.saturating_add(1));
    }

    /// Names the ranks that are likeliest to be the cause first.
    fn verdict(&self, own_rank: usize, hosts: &[Option<String>], limit: Duration) -> String {
        let others = self.heard.iter().map(|Heard { rank, report, silent_ticks }| {
            if *silent_ticks > TICKS / 2 {
                (Suspicion::Silent, *rank, "does not answer")
            } else {
                (report.suspicion, *rank, &*report.words)
            }
        });
        let mut ranks: Vec<_> = others.chain([(self.own.suspicion, own_rank, &*self.own.words)]).collect();
        ranks.sort_unstable();
        let mut lines = Vec::from_iter(ranks.iter().take(MOST_NAMED).map(|(_, rank, words)| {
            let host = hosts[*rank].as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
            format!("rank {rank}{host} {words}")
        }));
        if ranks.len() > MOST_NAMED {
            lines.push(format!("and {}", counted(ranks.len() - MOST_NAMED, "more rank")));
        }
        format!(
            "the job has made no progress for {}: {}. Try those nodes with `halite info`, or leave them out, and go on \
             with --resume; if one wait may rightly last so long, raise {LIMIT_VARIABLE}",
            text::duration(limit.as_secs_f64()),
            joined(lines, "; ")
        )
    }
}

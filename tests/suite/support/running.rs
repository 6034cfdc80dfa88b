//! A job in the background, and signals to its own processes.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Job, Outcome};

const PATIENCE: Duration = Duration::from_secs(240);

#[track_caller]
pub fn await_condition(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        std::thread::sleep(Duration::from_micros(200) + start.elapsed() / 50);
    }
}

pub struct Running {
    /// Under `timeout`.
    child: Option<Child>,
    outcome: Outcome,
    started: Instant,
}

impl Running {
    pub(super) fn new(job: &Job, mut command: Command, out: &str) -> Self {
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let outcome = Outcome {
            command: format!("{:?} {:?}", command.get_args().collect::<Vec<_>>(), job.environment),
            status: None,
            stdout: String::new(),
            stderr: String::new(),
            seconds: 0.0,
            folder: job.path(out),
            _keeps_files: job.folder.clone(),
        };
        Self { child: Some(child), outcome, started: Instant::now() }
    }

    pub fn finish(mut self) -> Outcome {
        let output = self.child.take().unwrap().wait_with_output().unwrap();
        Outcome {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
            seconds: self.started.elapsed().as_secs_f64(),
            ..self.outcome.clone()
        }
    }

    pub fn await_summary(&self, holds: impl Fn(&Value) -> bool) {
        await_condition(|| {
            self.outcome.folder.join("summary.json").exists() && holds(&self.outcome.summary())
        });
    }

    /// Waits until this job is about to change its folder, or has ended.
    pub fn await_lock(&self) {
        let holds_lock = |&process: &i32| lock_file_state(process).is_some();
        let has_ended =
            || std::fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap().contains(") Z ");
        await_condition(|| descendants(self.id()).iter().any(holds_lock) || has_ended());
    }

    /// Each process is asked, as /proc/locks drops and repeats lines while other locks come and go.
    pub fn processes_that_share_the_lock(&self) -> usize {
        let states = descendants(self.id()).into_iter().filter_map(lock_file_state);
        states
            .filter(|state| state.lines().any(|line| line.starts_with("lock:") && line.contains("READ")))
            .count()
    }

    pub fn signal_rank(&self, rank: usize, signal: i32) {
        let processes = descendants(self.id());
        let is_rank = |process: &&i32| {
            let environment = std::fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
            processes.len() == 1
                || String::from_utf8_lossy(&environment).contains(&format!("OMPI_COMM_WORLD_RANK={rank}\0"))
        };
        processes.iter().filter(is_rank).for_each(|&process| send(process, signal));
    }

    pub fn kill_all(self) -> Outcome {
        descendants(self.id()).into_iter().rev().for_each(|process| send(process, libc::SIGKILL));
        self.finish()
    }

    fn id(&self) -> i32 {
        self.child.as_ref().unwrap().id() as i32
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.is_some() {
            descendants(self.id()).into_iter().for_each(|process| send(process, libc::SIGKILL));
        }
    }
}

fn descendants(process: i32) -> Vec<i32> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let listed: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = listed.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// What the kernel says of the folder's lock file, if this process has it open.
fn lock_file_state(process: i32) -> Option<String> {
    let mut files = std::fs::read_dir(format!("/proc/{process}/fd")).ok()?.flatten();
    let file = files.find(|file| file.path().read_link().is_ok_and(|path| path.ends_with(".halite.lock")))?;
    std::fs::read_to_string(format!("/proc/{process}/fdinfo/{}", file.file_name().display())).ok()
}

fn send(process: i32, signal: i32) {
    // SAFETY: the call touches no memory.
    unsafe { libc::kill(process, signal) };
}

//! Each write, sync, rename and close of a short job fails in turn, under `tests/failing-disk.c`.
//!
//! Each call meets one of the errors, and on several ranks some calls are left out. With `HALITE_TEST_FAULTS=all`,
//! every call of every rank meets every error, once and from then on.

use std::fs;

use crate::support::{Job, Outcome, has_mpi};

const ERRORS: [(i32, &str); 3] = [
    (libc::EIO, "Input/output error"),
    (libc::ENOSPC, "No space left on device"),
    (libc::EDQUOT, "Disk quota exceeded"),
];
/// Far more than a busy machine needs for these jobs, and far less than the limit that ends a hung one.
const PROMPT_SECONDS: f64 = 60.0;

/// A job whose folder `kept` lies on the failing disk.
pub struct Disk(Job);

impl Disk {
    pub fn under(job: &Job) -> Self {
        fs::write(job.path("failing-disk.c"), include_str!("../failing-disk.c")).unwrap();
        let words = ["-shared", "-fPIC", "-o", "failing-disk.so", "failing-disk.c", "-ldl"];
        assert!(job.tool("cc").args(words).status().unwrap().success());
        let path = |name| job.path("").canonicalize().unwrap().join(name).to_str().unwrap().to_owned();
        Self(
            job.env("LD_PRELOAD", &path("failing-disk.so"))
                .env("FAIL_FOLDER", &path("kept"))
                .env("OMPI_MCA_odls_base_sigkill_timeout", "0"),
        )
    }

    /// The calls that `work` makes on a rank, each as its kind and its file.
    pub fn calls(&self, rank: usize, work: impl Fn(&Job) -> Outcome) -> Vec<String> {
        let log = self.0.path("calls.log");
        fs::write(&log, "").unwrap();
        work(&self.0.env("FAIL_RANK", &rank.to_string()).env("FAIL_LOG", "calls.log")).succeeded();
        fs::read_to_string(log).unwrap().lines().map(String::from).collect()
    }

    /// Runs the job, and gives the calls of all ranks: each one's rank, kind, file and bytes.
    pub fn tally(&self) -> Vec<(usize, String, String, usize)> {
        self.0.env("FAIL_TALLY", "tally.log").resume().succeeded();
        let parse = |line: &str| {
            let [rank, call, file, bytes] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            (rank.parse().unwrap(), call.into(), file.into(), bytes.parse().unwrap())
        };
        fs::read_to_string(self.0.path("tally.log")).unwrap().lines().map(parse).collect()
    }

    /// The call is counted from 0.
    pub fn failing(&self, rank: usize, call: usize, with: &str) -> Job {
        self.0
            .env("FAIL_RANK", &rank.to_string())
            .env("FAIL_AT", &(call + 1).to_string())
            .env("FAIL_WITH", with)
    }

    /// Counts only the calls on one file, which come in one order even where two threads write.
    pub fn failing_in(&self, rank: usize, file: &str, call: usize, with: &str) -> Job {
        self.failing(rank, call, with).env("FAIL_FILE", file)
    }

    pub fn without_locks(&self) -> Job {
        self.0.env("FAIL_LOCKS", "1")
    }

    /// Fails one in `stride` of a rank's calls in turn. `work` starts from the same files each time, and `recover`
    /// checks what can be made of those that it leaves.
    fn sweep(&self, rank: usize, stride: usize, work: impl Fn(&Job) -> Outcome, recover: impl Fn()) {
        let is_exhaustive = std::env::var("HALITE_TEST_FAULTS").is_ok_and(|faults| faults == "all");
        let calls = self.calls(rank, &work);
        assert!(
            calls.iter().any(|call| call.starts_with("write"))
                && calls.iter().any(|call| call.starts_with("sync"))
        );
        let mut count = 0;
        for (number, call) in calls.iter().enumerate().step_by(if is_exhaustive { 1 } else { stride }) {
            for kind in (0..6).filter(|kind| is_exhaustive || *kind == number / stride % 6) {
                let (errno, cause) = ERRORS[kind % 3];
                let job = self.failing(rank, number, &errno.to_string());
                let failed = work(&if kind < 3 { job } else { job.env("FAIL_AGAIN", "1") });
                assert!(
                    failed.status == Some(1)
                        && failed.stderr.contains(cause)
                        && failed.seconds < PROMPT_SECONDS,
                    "{call}: status {:?} of {}\n{}",
                    failed.status,
                    failed.command,
                    failed.stderr
                );
                recover();
                count += 1;
            }
        }
        println!("rank {rank}: {count} failures among {} calls", calls.len());
    }
}

/// It has frames between its checkpoints, and enough of those for one to be removed.
pub fn short_run() -> Job {
    Job::melt(&[9, 8, 7], 6, "noise = 0.02\nparticles.threshold = -0.25")
        .set("output.every=3")
        .set("output.fields=['psi', 'psi_std']")
        .args(&["--checkpoint-every", "2steps", "--threads", "1"])
}

pub fn afresh(job: &Job) -> Outcome {
    fs::remove_dir_all(job.path("kept")).ok();
    job.resume()
}

pub fn assert_resumes_to(job: &Job, unbroken: &Outcome) {
    let resumed = job.resume().succeeded();
    resumed.assert_same_bits(unbroken);
    assert_eq!(resumed.text("fields.xdmf"), unbroken.text("fields.xdmf"));
    assert!(!resumed.warns("damaged") && !resumed.names().iter().any(|name| name.ends_with("part")));
}

/// Puts the folder `saved` in the place of `kept`.
fn restore(job: &Job) {
    fs::remove_dir_all(job.path("kept")).ok();
    assert!(
        job.tool("cp").args(["-r", "saved", "kept"]).env_remove("LD_PRELOAD").status().unwrap().success()
    );
}

fn gas_scan() -> Job {
    Job::of_text("model = 'gas'\ngrid.shape = [9]\ngas.delta = [0.5, 1.0]").args(&["--threads", "1"])
}

#[test]
fn any_failed_call_of_one_rank_ends_the_run_and_loses_nothing() {
    for job in [short_run(), gas_scan()] {
        let unbroken = job.run();
        Disk::under(&job).sweep(0, 1, afresh, || assert_resumes_to(&job, &unbroken));
    }
}

/// The split is along x, so the ranks trade cells before they write.
fn sweep_two_ranks(job: &Job, strides: [usize; 2]) {
    if has_mpi() {
        let (unbroken, disk) = (job.run(), Disk::under(&job.split("2x1x1")));
        for (rank, stride) in strides.into_iter().enumerate() {
            disk.sweep(rank, stride, afresh, || assert_resumes_to(job, &unbroken));
        }
    }
}

#[test]
fn any_failed_call_of_several_ranks_ends_the_run_and_loses_nothing() {
    sweep_two_ranks(&short_run(), [13, 1]);
}

#[test]
fn any_failed_call_of_several_ranks_that_compress_does_too() {
    sweep_two_ranks(&short_run().set("output.compression=1"), [31, 4]);
}

#[test]
fn a_failed_part_of_an_array_ends_all_ranks() {
    if has_mpi() {
        let job = gas_scan().split("1x1x2");
        let unbroken = job.run();
        Disk::under(&job).sweep(1, 2, afresh, || assert_resumes_to(&job, &unbroken));
    }
}

#[test]
fn any_failed_call_of_a_resume_or_a_mend_loses_nothing() {
    let job = short_run();
    let (unbroken, disk) = (job.run(), Disk::under(&job));
    let last_checkpoint = disk.calls(0, afresh).iter().position(|call| call.contains("checkpoint-6"));
    afresh(&disk.failing(0, last_checkpoint.unwrap(), "kill"));
    fs::rename(job.path("kept"), job.path("saved")).unwrap();

    let resume = |job: &Job| {
        restore(job);
        job.resume()
    };
    disk.sweep(0, 1, resume, || assert_resumes_to(&job, &unbroken));
    let mend = |job: &Job| {
        restore(job);
        job.without_arguments().command(&["mend", "kept"])
    };
    // The frame of step 6 came after the last checkpoint, so the old file is kept.
    let old = fs::read(job.path("saved/fields.h5")).unwrap();
    let recover = || {
        let read = |name| fs::read(job.path("kept").join(name));
        assert!(read("fields.h5").unwrap() == old || read("fields.h5.abandoned").unwrap() == old);
        assert_resumes_to(&job, &unbroken);
    };
    assert!(disk.calls(0, mend).contains(&"link fields.h5".into()));
    disk.sweep(0, 1, mend, recover);
    disk.sweep(
        0,
        1,
        |job| resume(&job.set("output.every=6")),
        || assert!(job.path("kept/fields.h5").exists()),
    );
}

#[test]
fn any_failed_call_of_track_or_plot_is_reported() {
    let job = short_run();
    job.run_into("frames").succeeded();
    for words in [["track", "frames", "--out", "kept"], ["plot", "frames", "--out", "kept"]] {
        let work = |job: &Job| {
            fs::remove_dir_all(job.path("kept")).ok();
            job.without_arguments().command(&words)
        };
        Disk::under(&job).sweep(0, 1, work, || {});
    }
}

#[test]
fn a_checkpoint_that_does_not_read_back_never_displaces_a_sound_one() {
    for ranks in [1, 2].into_iter().filter(|&ranks| ranks == 1 || has_mpi()) {
        let job = short_run();
        let (unbroken, disk) = (job.run(), Disk::under(&job.ranks(ranks)));
        let calls = disk.calls(ranks - 1, afresh);
        let writes = (0..calls.len()).filter(|&call| calls[call].starts_with("write checkpoint-6"));
        assert!(writes.clone().count() > 0);
        for call in writes {
            let failed = afresh(&disk.failing(ranks - 1, call, "silence"));
            failed.assert_error(1, &["checkpoint-6.h5"]);
            assert_eq!(failed.checkpoints(), [2, 4]);
            assert_resumes_to(&job, &unbroken);
        }
    }
}

//! A job in which nobody works any more ends and names the cause. One that only waits for a slow disk goes on.

use std::time::Duration;

use crate::failing_disk::Disk;
use crate::gpu::{imitated_gpu, sheared, shuffled};
use crate::support::{Job, await_condition, has_mpi, ranks_or_one};

fn endless(job: &Job) -> Job {
    job.set("run.steps=1e12").env("HALITE_STALL_TIME", "1s").env("OMPI_MCA_odls_base_sigkill_timeout", "0")
}

#[test]
fn a_frozen_rank_ends_the_job_and_is_named() {
    if !has_mpi() {
        return;
    }
    // With `never`, MPI lets only one thread in at a time.
    for (rank, background) in [(1, "always"), (0, "never")] {
        let running = endless(&sheared()).ranks(2).env("HALITE_BACKGROUND", background).start();
        running.await_summary(|summary| summary["status"] == "running");
        running.signal_rank(rank, libc::SIGSTOP);
        let run = running.finish();
        run.assert_error(
            1,
            &[&format!("no progress for 1.00 s: rank {rank} on "), "does not answer", "waits for"],
        );
    }
}

#[test]
fn a_gpu_that_hangs_ends_the_job_and_is_named() {
    let (Some(gpu), true) = (imitated_gpu(), has_mpi()) else { return };
    let job = endless(&shuffled(&sheared(), &gpu, 0));
    let run = job.env("CUDA_ON_CPU_HANG_AT", "40").try_run();
    run.assert_error(1, &["rank 0 waits for its own GPU"]);
    assert_eq!(run.summary()["status"], "failed");
    for (route, neighbors_wait) in [("peer", "rank 1 by peer"), ("staged", "a message to or from rank 1")] {
        let run = job.split("1x1x2").route(route).env_of_rank(1, "CUDA_ON_CPU_HANG_AT", "40").try_run();
        run.assert_error(1, &["s: rank 1 on ", neighbors_wait]);
    }
}

#[test]
fn a_slow_disk_is_no_stall() {
    let job = sheared().set("output.every=2").ranks(ranks_or_one(2)).env("HALITE_BACKGROUND", "always");
    let held = Disk::under(&job).failing_in(0, "fields.xdmf", 0, "wait").env("FAIL_UNTIL", "go");
    let running = held.env("HALITE_STALL_TIME", "1s").start();
    await_condition(|| job.path("kept/fields.h5").exists());
    std::thread::sleep(Duration::from_millis(2500));
    assert!(!job.path("kept/checkpoint-7.h5").exists(), "the disk held nothing up");
    std::fs::write(job.path("go"), "").unwrap();
    running.finish().succeeded();
}

#[test]
fn the_limit_must_be_a_time() {
    sheared()
        .env("HALITE_STALL_TIME", "soon")
        .try_run()
        .assert_refused(&["HALITE_STALL_TIME is `soon`", "never"]);
}

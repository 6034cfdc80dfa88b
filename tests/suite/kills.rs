//! `kill -9` at random moments. `HALITE_TEST_KILLS` sets how many each test makes.

use std::time::Duration;

use crate::restarts::eventful;
use crate::support::{Dice, Job, has_mpi, python};

/// Kills runs until `count` kills have struck, and holds each run's end to an unbroken one's.
fn kill_and_resume(seed: u64, rank_counts: &[usize]) {
    let count = std::env::var("HALITE_TEST_KILLS").map_or(6, |count| count.parse().unwrap());
    let (mut dice, mut kills, mut within_checkpoints) = (Dice(seed), 0, 0);
    while kills < count || within_checkpoints == 0 {
        assert!(kills < count + 100, "no kill strikes within a checkpoint");
        // Writing takes nearly all of this run's time.
        let job = eventful(150)
            .set("output.every=2")
            .set("output.series_every=1")
            .args(&["--checkpoint-every", "5steps"]);
        let job = job.set(&format!("output.compression={}", dice.below(2)));
        let unbroken = job.run();
        let frames = unbroken.list("step").len();
        for _ in 0..4 {
            let ranks = rank_counts[dice.below(rank_counts.len())];
            let running = job.ranks(ranks).start();
            running.await_lock();
            std::thread::sleep(Duration::from_secs_f64(dice.between(0.0, unbroken.seconds / 3.0)));
            let killed = if ranks > 1 && dice.below(3) == 0 {
                running.signal_rank(dice.below(ranks), libc::SIGKILL);
                running.finish()
            } else {
                running.kill_all()
            };
            if killed.status == Some(0) {
                break;
            }
            assert!(!matches!(killed.status, Some(1 | 2)), "{}", killed.stderr);
            kills += 1;
            within_checkpoints += usize::from(
                killed.names().iter().any(|name| name.starts_with("checkpoint") && name.ends_with("part")),
            );
        }
        let resumed = job.ranks(rank_counts[dice.below(rank_counts.len())]).resume().succeeded();
        resumed.assert_same_bits(&unbroken);
        assert!(resumed.warnings().iter().all(|warning| warning.contains("no sound checkpoint")));
        assert!(!resumed.names().iter().any(|name| name.contains("damaged")));
        assert_eq!(resumed.text("fields.xdmf").matches("<Time ").count(), frames);
        assert_eq!(resumed.checkpoints(), [145, 150]);
    }
    println!("{kills} kills, {within_checkpoints} of them within a checkpoint");
}

#[test]
fn one_rank_resumes_from_any_kill() {
    kill_and_resume(1, &[1]);
}

#[test]
fn several_ranks_resume_from_any_kill() {
    if has_mpi() {
        kill_and_resume(2, &[1, 2, 3, 3]);
    }
}

#[test]
fn a_resume_removes_the_checkpoint_that_a_kill_left_over() {
    let job = Job::melt(&[8, 8], 20, "").args(&["--checkpoint-every", "5steps"]);
    let oldest = job.args(&["--stop-after", "5"]).resume().stopped().folder.join("checkpoint-5.h5");
    let bytes = std::fs::read(&oldest).unwrap();
    job.args(&["--stop-after", "15"]).resume().stopped();
    std::fs::write(&oldest, bytes).unwrap();
    assert_eq!(job.set("run.steps=15").resume().succeeded().checkpoints(), [10, 15]);
}

#[test]
fn looking_at_the_frames_does_not_disturb_a_run() {
    let Some(mut python) = python() else { return };
    let job = Job::melt(&[24, 20, 16], 1 << 40, "noise = 0.01").set("output.every=1000");
    let running = job.start();
    let looked = python
        .args(["-c", include_str!("../watch_output.py")])
        .arg(job.path("kept/fields.h5"))
        .status()
        .unwrap();
    running.signal_rank(0, libc::SIGUSR1);
    let step = running.finish().stopped().checkpoints()[0];
    assert!(looked.success());
    let job = job.set(&format!("run.steps={}", step + 1));
    job.resume().succeeded().assert_same_bits(&job.run());
}

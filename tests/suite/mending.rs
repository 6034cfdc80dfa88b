//! Runs that were cut off: reading them as they are, mending them, and other programs that hold their files.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::failing_disk::{Disk, afresh, assert_resumes_to, short_run};
use crate::support::{Job, Outcome, await_condition, python, ranks_or_one};

fn mend(job: &Job) -> Outcome {
    let mut mended = job.without_arguments().command(&["mend", "kept"]);
    mended.folder = job.path("kept");
    mended
}

#[test]
fn a_run_killed_at_any_write_is_mended_to_its_last_checkpoint() {
    let job = short_run();
    let (unbroken, disk) = (job.run(), Disk::under(&job));
    let stopped_at = |step: u64| job.args(&["--stop-after", &step.to_string()]).try_run();
    let stopped = [stopped_at(2), stopped_at(4), stopped_at(6)];
    let calls = disk.calls(0, afresh);
    for call in (0..calls.len())
        .filter(|&call| !["open", "sync", "close"].iter().any(|kind| calls[call].starts_with(kind)))
    {
        let killed = afresh(&disk.failing(0, call, "kill"));
        assert!(!matches!(killed.status, Some(0..=2)), "{}", calls[call]);
        match killed.checkpoints().last() {
            Some(&step) => {
                let (mended, expected) = (mend(&job).succeeded(), &stopped[step as usize / 2 - 1]);
                for name in expected.file().member_names().unwrap() {
                    assert_eq!(mended.list(&name), expected.list(&name), "{name}, after {}", calls[call]);
                }
                assert_eq!(mended.text("fields.xdmf").matches("<Time ").count(), mended.frames().len());
                assert!(mended.result("steps") == step as f64 && mended.summary()["status"] == "stopped");
                assert!(mend(&job).succeeded().stdout.contains("nothing"));
            }
            None => mend(&job).assert_error(2, &["cannot mend"]),
        }
        assert_resumes_to(&job, &unbroken);
    }
}

#[test]
fn plot_and_track_read_a_killed_run_up_to_its_checkpoint_and_change_nothing() {
    let job = short_run().set("output.every=1").set("output.compression=1");
    let (disk, plain) = (Disk::under(&job), job.without_arguments());
    let last_checkpoint = disk.calls(0, afresh).iter().position(|call| call.contains("checkpoint-6"));
    let killed = afresh(&disk.failing(0, last_checkpoint.unwrap(), "kill"));
    // The worst that a kill or a crash can do: nothing that HDF5 rewrites is left.
    let fields = killed.folder.join("fields.h5");
    let mut bytes = fs::read(&fields).unwrap();
    let indexes: Vec<_> = (0..bytes.len() - 4).filter(|&at| &bytes[at..at + 4] == b"TREE").collect();
    indexes.into_iter().chain([0]).for_each(|at| bytes[at..at + 8].fill(0));
    fs::write(&fields, bytes).unwrap();
    assert!(hdf5::File::open(&fields).is_err());
    let before = killed.contents();
    job.args(&["--stop-after", "4"]).run_into("stopped").stopped();

    let read = |name: String| fs::read(job.path(name)).unwrap();
    for run in ["kept", "stopped"] {
        let plotted = plain.command(&["plot", run, "--out", &format!("{run}-plot")]).succeeded();
        assert_eq!(plotted.stderr.contains("checkpoint of step 4; `halite mend`"), run == "kept");
        plain.ranks(ranks_or_one(2)).command(&["track", run, "--out", &format!("{run}-tracks")]).succeeded();
    }
    let pictures: Vec<_> = fs::read_dir(job.path("stopped-plot/plots")).unwrap().flatten().collect();
    assert!(!pictures.is_empty());
    let pictures = pictures.iter().map(|picture| format!("plot/plots/{}", picture.file_name().display()));
    for name in pictures.chain(["tracks/detections.csv".into(), "tracks/fields.xdmf".into()]) {
        assert!(read(format!("kept-{name}")) == read(format!("stopped-{name}")), "{name}");
    }
    assert!(killed.contents() == before);
    assert_eq!(mend(&job).succeeded().list("step"), [0.0, 1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn mending_leaves_a_sound_or_a_busy_run_alone() {
    let job = short_run().set("run.steps=7");
    let finished = job.resume().succeeded();
    let before = finished.contents();
    assert!(mend(&job).succeeded().contents() == before);

    let running = job.set("run.steps=1e12").set("output.every=1e9").start();
    running.await_summary(|summary| summary["status"] == "running");
    let refused = mend(&job);
    refused.assert_error(2, &["in use by another"]);
    assert!(!refused.stderr.contains("--out"));
}

#[test]
fn a_writer_that_holds_the_file_across_a_resume_does_no_harm() {
    let script = "import h5py, sys\n\
                  with h5py.File(sys.argv[1], 'r+') as file:\n    print(flush=True)\n    sys.stdin.read()\n    \
                  file.attrs['note'] = 'mine' * 5000";
    for (locking, ranks) in [("TRUE", ranks_or_one(2)), ("FALSE", 1)] {
        let Some(mut python) = python() else { return };
        let job = short_run();
        job.args(&["--stop-after", "2"]).resume().stopped();
        python.args(["-c", script]).arg(job.path("kept/fields.h5")).env("HDF5_USE_FILE_LOCKING", locking);
        let mut writer = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(writer.stdout.take().unwrap()).read_line(&mut String::new()).unwrap(), 1);

        let resumed = job.ranks(ranks).resume().succeeded();
        assert!(writer.wait().unwrap().success());
        resumed.assert_same_bits(&job.run());
    }
}

#[test]
fn a_stale_head_from_an_unseen_writer_is_mended() {
    let job = short_run();
    let fields = job.args(&["--stop-after", "2"]).resume().stopped().folder.join("fields.h5");
    let superblock = fs::read(&fields).unwrap()[..96].to_vec();
    job.resume().succeeded();
    fs::write(&fields, [&superblock[..], &fs::read(&fields).unwrap()[96..]].concat()).unwrap();
    let unbroken = job.run();
    assert_eq!(mend(&job).succeeded().frames(), unbroken.frames());
    assert_resumes_to(&job, &unbroken);
}

#[test]
fn frames_that_a_resume_would_not_write_again_are_kept() {
    // The job dies before the checkpoint of that step.
    for (step, change) in [(2, "run.steps=6"), (6, "run.steps=5"), (6, "output.every=4")] {
        let job = short_run().set("output.every=1");
        let disk = Disk::under(&job);
        let checkpoint =
            disk.calls(0, afresh).iter().position(|call| call.contains(&format!("checkpoint-{step}")));
        let killed = afresh(&disk.failing(0, checkpoint.unwrap(), "kill"));
        assert_eq!(killed.frames().len(), step + 1);
        let frames = fs::read(killed.folder.join("fields.h5")).unwrap();

        let resumed = job.set(change).resume().succeeded();
        assert!(resumed.warns("fields.h5.abandoned"), "{change}");
        assert!(fs::read(killed.folder.join("fields.h5.abandoned")).unwrap() == frames);
        assert_eq!(resumed.last_frame(), job.set(change).run().last_frame());
    }
}

/// It has a frame of each step up to 6, and its last checkpoint is of step 4.
fn killed_run() -> (Job, Outcome) {
    let job = short_run().set("output.every=1");
    let disk = Disk::under(&job);
    let checkpoint = disk.calls(0, afresh).iter().position(|call| call.contains("checkpoint-6"));
    (job, afresh(&disk.failing(0, checkpoint.unwrap(), "kill")))
}

fn zero_first_block(run: &Outcome) {
    let mut bytes = fs::read(run.folder.join("fields.h5")).unwrap();
    bytes[..4096].fill(0);
    fs::write(run.folder.join("fields.h5"), bytes).unwrap();
}

#[test]
fn no_frame_after_the_checkpoint_is_thrown_away() {
    type Work = fn(&Job) -> Outcome;
    let works: [(Work, bool); 5] = [
        (|job| mend(job).succeeded(), true),
        (|job| job.args(&["--stop-after", "5"]).resume().stopped(), true),
        (|job| job.set("output.every=4").resume().succeeded(), true),
        (|job| job.set("run.steps=5").resume().succeeded(), true),
        (|job| job.resume().succeeded(), false),
    ];
    for (is_torn, (work, keeps)) in [false, true].into_iter().flat_map(|torn| works.map(|work| (torn, work)))
    {
        let (job, killed) = killed_run();
        if is_torn {
            zero_first_block(&killed);
        }
        let old = fs::read(killed.folder.join("fields.h5")).unwrap();
        let done = work(&job);
        assert_eq!(done.stderr.contains("fields.h5.abandoned"), keeps, "{}", done.command);
        assert!(fs::read(killed.folder.join("fields.h5.abandoned")).ok() == keeps.then_some(old));
    }
}

#[test]
fn plot_advises_no_mending_of_a_file_that_opens() {
    let plotted = killed_run().0.without_arguments().command(&["plot", "kept"]).succeeded();
    assert!(plotted.stderr.contains("checkpoint of step 4") && !plotted.stderr.contains("mend"));
}

#[test]
fn a_file_that_does_not_open_is_mended_whatever_the_summary_says() {
    let job = short_run();
    let stopped = job.args(&["--stop-after", "4"]).resume().stopped();
    let frames = stopped.frames();
    for has_summary in [true, false] {
        zero_first_block(&stopped);
        if !has_summary {
            fs::remove_file(stopped.folder.join("summary.json")).unwrap();
        }
        assert_eq!(mend(&job).succeeded().frames(), frames);
        assert!(mend(&job).succeeded().stdout.contains("nothing"));
    }
    job.without_arguments().command(&["plot", "kept"]).succeeded();
    assert_resumes_to(&job, &job.run());
}

#[test]
fn without_locks_mending_is_refused_and_a_resume_warns() {
    let (job, killed) = killed_run();
    let (unlocked, before) = (Disk::under(&job).without_locks(), killed.contents());
    mend(&unlocked).assert_error(2, &["cannot be locked", "--resume"]);
    assert!(killed.contents() == before);
    let resumed = unlocked.resume().succeeded();
    assert!(resumed.stderr.contains("only one job"));
    resumed.assert_same_bits(&job.run());
}

#[test]
fn without_hard_links_the_old_file_is_kept_all_the_same() {
    let (job, _) = killed_run();
    let link = Disk::under(&job).calls(0, mend).iter().position(|call| call == "link fields.h5");
    for errno in [libc::EPERM, libc::EOPNOTSUPP] {
        let (job, killed) = killed_run();
        let old = fs::read(killed.folder.join("fields.h5")).unwrap();
        let mended = mend(&Disk::under(&job).failing(0, link.unwrap(), &errno.to_string())).succeeded();
        assert!(fs::read(killed.folder.join("fields.h5.abandoned")).unwrap() == old);
        assert_eq!(mended.list("step"), [0.0, 1.0, 2.0, 3.0, 4.0]);
    }
}

#[test]
fn a_file_that_is_cut_short_under_a_job_ends_it_and_displaces_no_checkpoint() {
    let job = short_run();
    let stopped = job.args(&["--stop-after", "4"]).resume().stopped();
    let (fields, length) = (stopped.folder.join("fields.h5"), 2048);
    // The job makes this file anew once it has opened the fields.
    let xdmf = stopped.folder.join("fields.xdmf");
    fs::remove_file(&xdmf).unwrap();
    let endless = job.without_arguments().set("run.steps=1e12").set("output.series_every=1e9");
    let running = endless.set("output.every=1e9").args(&["--threads", "1"]).start();
    await_condition(|| xdmf.exists());
    fs::File::options().write(true).open(&fields).unwrap().set_len(length).unwrap();
    running.signal_rank(0, libc::SIGTERM);

    let failed = running.finish();
    failed.assert_error(1, &["fields.h5", "cut it short"]);
    assert_eq!((failed.checkpoints(), fs::metadata(&fields).unwrap().len()), (vec![2, 4], length));
    fs::remove_file(&fields).unwrap();
    assert_eq!(job.resume().succeeded().last_frame(), job.run().last_frame());
}

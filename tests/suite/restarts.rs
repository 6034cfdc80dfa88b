//! Checkpoints, stops and resumes. The truth is an unbroken run.

use std::fs;

use serde_json::json;

use crate::support::{Job, Outcome, await_condition, gpu, has_mpi, ranks_or_one};

/// Every option is on, and the flow begins after the first stop.
pub fn eventful(steps: u64) -> Job {
    let keys = "shear_rate = -0.02\nshear_start = 9\nshear_offset = 9.3\nnoise = 0.02\nwalls.z = ['x/90', 'cos(y)/9']\n\
                electric_strength = 0.03\nelectric_axis = 'z'\nparticles.threshold = -0.25";
    Job::melt(&[17, 13, 11], steps, keys).set("output.every=4").set("output.series_every=3")
}

fn stop_after(job: &Job, steps: &str) -> Outcome {
    job.args(&["--stop-after", steps]).resume().stopped()
}

#[test]
fn a_run_stopped_on_some_ranks_ends_on_others_with_the_same_bits() {
    for (first, second, compression) in
        [(3, 2, 0), (1, 3, 0), (2, 1, 0), (1, 1, 4), (3, 2, 4), (1, 2, 4), (2, 1, 4)]
    {
        let job = eventful(20).set(&format!("output.compression={compression}"));
        let stopped = stop_after(&job.ranks(ranks_or_one(first)), "7");
        assert_eq!((stopped.checkpoints(), stopped.list("step")), (vec![7], vec![0.0, 4.0]));
        assert_eq!(stopped.summary()["status"], "stopped");
        stop_after(&job, "12");

        let (resumed, unbroken) = (job.ranks(ranks_or_one(second)).resume().succeeded(), job.run());
        resumed.assert_same_bits(&unbroken);
        assert_eq!(resumed.text("fields.xdmf"), unbroken.text("fields.xdmf"));
        assert_eq!(resumed.steps_of_jobs(), [[0, 7], [7, 12], [12, 20]]);
        assert_eq!(resumed.summary()["performance"]["updates"], 17 * 13 * 11 * 8);
        assert_eq!(
            resumed.names(),
            [
                "case.toml",
                "checkpoint-12.h5",
                "checkpoint-20.h5",
                "fields.h5",
                "fields.xdmf",
                "fields.xdmf.h5",
                "summary.json"
            ]
        );
    }
}

#[test]
fn a_run_moves_between_gpu_and_cpu() {
    let Some(gpu) = gpu() else { return };
    let job = eventful(20);
    stop_after(&job.on(&gpu).ranks(ranks_or_one(2)), "7");
    stop_after(&job.ranks(ranks_or_one(3)), "11");
    job.on(&gpu).resume().succeeded().assert_same_bits(&job.run());
}

#[test]
fn checkpoints_follow_their_cadence() {
    let every = |cadence| eventful(23).args(&["--checkpoint-every", cadence]);
    assert_eq!(every("5steps").run().checkpoints(), [20, 23]);
    assert_eq!(every("12h").run().checkpoints(), [23]);
    assert_eq!(every("0.000001s").run().checkpoints(), [21, 23]);
    assert!(every("never").run().checkpoints().is_empty());
    every("500").try_run().assert_refused(&["500steps"]);
}

#[test]
fn a_finished_run_is_left_alone_or_extended() {
    let job = eventful(10);
    let first = job.resume().succeeded();
    let before = first.contents();
    let again = job.resume().succeeded();
    assert!(again.contents() == before && again.stdout.contains(&first.checksum()));
    job.set("run.steps=9").resume().assert_error(2, &["at step 10", "step 9"]);

    // The frame and the series entry of step 10 are off their schedules, and go.
    let longer = job.args(&["--unset", "run.steps"]).set("run.end_time=21");
    longer.resume().succeeded().assert_same_bits(&longer.run());
    let denser = job.set("run.steps=26").set("output.every=2").resume().succeeded();
    assert_eq!(denser.list("step"), [0.0, 4.0, 8.0, 12.0, 16.0, 20.0, 22.0, 24.0, 26.0]);
    let stored: hdf5::types::VarLenUnicode = denser.file().attr("case").unwrap().read_scalar().unwrap();
    assert_eq!(stored.as_str(), denser.text("case.toml"));
}

#[test]
fn a_changed_case_is_refused_by_its_key() {
    let job = eventful(20);
    let before = stop_after(&job, "7").contents();
    let changes: [(&str, &[&str]); 7] = [
        ("copolymer.tau=0.21", &["copolymer.tau was 0.2 and is now 0.21"]),
        ("grid.shape.2=12", &["grid.shape.2"]),
        ("precision=f32", &["precision"]),
        ("run.seed=1", &["run.seed"]),
        ("run.dt=0.5", &["run.dt"]),
        ("copolymer.walls.z.0=x/91", &["copolymer.walls.z.0"]),
        ("output.fields=['psi']", &["output.fields", "move fields.h5"]),
    ];
    for (assignment, words) in changes {
        let refused = job.set(assignment).resume();
        refused.assert_error(2, words);
        assert!(refused.contents() == before);
    }
    job.args(&["--unset", "copolymer.shear_rate"]).resume().assert_error(2, &["copolymer.shear"]);
    job.args(&["--unset", "copolymer.noise"]).resume().assert_error(2, &["copolymer.noise was 0.02"]);
    job.set("copolymer.u=0.38").set("copolymer.advection=Quartic").resume().succeeded();
    job.set("copolymer.tau=0.21").resume().assert_error(2, &["copolymer.tau"]);
}

#[test]
fn a_key_that_is_left_out_keeps_the_value_stored_with_the_run() {
    // To the resumed case, these are what the defaults of another release would be.
    let bare = Job::melt(&[8, 6, 5], 12, "particles.phase = 'negative'");
    let keys = [
        "copolymer.tau=0.25",
        "run.dt=0.5",
        "precision=f32",
        "output.every=5",
        "copolymer.particles.threshold=0.1",
    ];
    let full = keys.iter().fold(bare.clone(), |job, key| job.set(key));
    stop_after(&full, "3");
    let resumed = stop_after(&bare.ranks(ranks_or_one(2)), "7");
    assert!(resumed.stderr.contains("copolymer.tau = 0.25"), "{}", resumed.stderr);
    bare.set("copolymer.tau=0.2").resume().assert_error(2, &["copolymer.tau was 0.25 and is now 0.2"]);
    bare.resume().succeeded().assert_same_bits(&full.run());

    let by_time = bare.set("output.interval=1").set("run.steps=16").resume().succeeded();
    assert_eq!(by_time.list("step"), [0.0, 5.0, 10.0, 14.0, 16.0]);
    let sparse = full.args(&["--overwrite", "--stop-after", "7"]).run_into("kept").stopped();
    fs::copy(sparse.folder.join("case.toml"), bare.path("stored.toml")).unwrap();
    bare.command(&["run", "stored.toml", "--out", "kept", "--resume", "--unset", "output.every"]).succeeded();
    assert_eq!(sparse.list("step"), [0.0, 5.0, 12.0]);
    let anew = bare.args(&["--overwrite"]).run_into("kept").succeeded();
    anew.assert_same_bits(&bare.run());
}

#[test]
fn input_files_are_known_by_their_content() {
    let job = Job::melt(
        &[8, 6],
        20,
        "initial = { file = 'start/checkpoint-3.h5' }\nwalls.y = [0, { file = 'wall/fields.h5' }]",
    );
    let make = |folder: &str, seed: u64| {
        let source = Job::melt(&[8, 6], 3, &format!("initial_amplitude = 0.{seed}")).run();
        fs::remove_dir_all(job.path(folder)).ok();
        fs::rename(&source.folder, job.path(folder)).unwrap();
    };
    make("start", 1);
    make("wall", 2);
    let unbroken = job.run();
    stop_after(&job, "5");

    fs::rename(job.path("wall"), job.path("moved")).unwrap();
    make("wall", 3);
    job.resume().assert_error(2, &["copolymer.walls.y.1", "has changed"]);
    stop_after(&job.set("copolymer.walls.y.1.file=moved/fields.h5"), "9");

    fs::remove_dir_all(job.path("start")).unwrap();
    let mut resumed =
        job.command(&["run", "kept/case.toml", "--out", "kept", "--resume", "--backend", "cpu"]).succeeded();
    resumed.folder = job.path("kept");
    resumed.assert_same_bits(&unbroken);
}

#[test]
fn a_sweep_starts_from_a_checkpoint_with_its_offset() {
    let job = Job::melt(&[12, 10, 6], 30, "shear_rate = 0.015625");
    stop_after(&job, "11");
    let continued = job.set("copolymer.initial={ file = 'kept/checkpoint-11.h5' }").set("run.steps=19");
    assert_eq!(continued.run().checksum(), job.run().checksum());
    assert!(continued.set("copolymer.shear_offset=0").run().warnings()[0].contains("1.71875"));
}

#[test]
fn a_damaged_checkpoint_is_passed_over() {
    type Damage = fn(&mut Vec<u8>, [usize; 2]);
    let damages: [Damage; 5] = [
        |bytes, _| bytes.truncate(bytes.len() / 2),
        |bytes, _| bytes.clear(),
        |bytes, _| bytes[..2000].fill(0xA5),
        |bytes, [psi, _]| bytes[psi + 9000] ^= 1,
        |bytes, [_, record]| bytes[record + 9000] ^= 1,
    ];
    for (n, damage) in damages.into_iter().enumerate() {
        let job = eventful(20).args(&["--checkpoint-every", "5steps"]).ranks(ranks_or_one(1 + n % 2));
        let newest = stop_after(&job, "14").folder.join("checkpoint-14.h5");
        let places = ["psi", "resume_record"]
            .map(|name| hdf5::File::open(&newest).unwrap().dataset(name).unwrap().offset().unwrap() as usize);
        let mut bytes = fs::read(&newest).unwrap();
        damage(&mut bytes, places);
        fs::write(&newest, bytes).unwrap();

        let resumed = job.resume().succeeded();
        resumed.assert_same_bits(&job.run());
        assert!(
            matches!(&resumed.warnings()[..], [warning] if warning.contains("checkpoint-14.h5 is damaged")),
            "{}",
            resumed.stderr
        );
        assert_eq!(resumed.steps_of_jobs()[1], [10, 20]);
    }
}

#[test]
fn with_no_sound_checkpoint_the_run_starts_again_and_keeps_the_old_frames() {
    let job = eventful(20);
    let folder = stop_after(&job, "9").folder;
    let frames = fs::read(folder.join("fields.h5")).unwrap();
    fs::write(folder.join("checkpoint-9.h5"), "lost").unwrap();
    job.resume().succeeded().assert_same_bits(&job.run());
    assert!(fs::read(folder.join("fields.h5.abandoned")).unwrap() == frames);
}

#[test]
fn a_run_without_checkpoints_is_extended_from_the_start_and_keeps_the_old_frames() {
    let job = eventful(10).args(&["--checkpoint-every", "never"]);
    let first = job.resume().succeeded();
    assert!(job.resume().succeeded().stderr.contains("already finished"));
    for (steps, kept) in [(12, "fields.h5.abandoned"), (14, "fields.h5.abandoned-2")] {
        let frames = fs::read(first.folder.join("fields.h5")).unwrap();
        assert!(
            job.set(&format!("run.steps={steps}")).resume().succeeded().warnings()[0]
                .contains("starts again")
        );
        assert!(fs::read(first.folder.join(kept)).unwrap() == frames);
    }
}

#[test]
fn a_run_whose_folder_is_moved_fails_and_leaves_a_new_one_of_that_name_alone() {
    let job = eventful(1 << 40).set("output.every=1000").set("output.series_every=1000");
    let running = job.start();
    running.await_summary(|_| job.path("kept/fields.xdmf").exists());
    running.signal_rank(0, libc::SIGSTOP);
    fs::rename(job.path("kept"), job.path("moved")).unwrap();
    let new = job.set("run.steps=3").resume().succeeded();
    let summary = new.summary();
    running.signal_rank(0, libc::SIGCONT);
    running.finish().assert_error(1, &["moved or replaced"]);
    assert_eq!((new.summary(), new.checkpoints()), (summary, vec![3]));
}

#[test]
fn every_rank_holds_the_folders_lock() {
    if !has_mpi() {
        return;
    }
    let running = eventful(1 << 40).set("output.every=1e9").set("output.series_every=1e9").ranks(3).start();
    running.await_summary(|summary| summary["status"] == "running");
    assert_eq!(running.processes_that_share_the_lock(), 3);
}

#[test]
fn a_disk_that_fills_during_a_checkpoint_keeps_the_earlier_ones() {
    let job = Job::melt(&[80, 80, 80], 12, "").args(&["--checkpoint-every", "3steps"]).ranks(ranks_or_one(2));
    let mount = |options: &str| {
        job.tool("mount")
            .args(["-t", "tmpfs", "-o", options, "tmpfs", "kept"])
            .output()
            .unwrap()
            .status
            .success()
    };
    fs::create_dir(job.path("kept")).unwrap();
    // Room for the first frame and two checkpoints, of 4 MB each.
    if !mount("size=14m") {
        return crate::support::skip("it needs the right to mount a small tmpfs");
    }
    let failed = job.resume();
    let (checkpoints, names) = (failed.checkpoints(), failed.names());
    let resumed = mount("remount,size=40m").then(|| job.resume()).map(|run| (run.status, run.summary()));
    job.tool("umount").arg("kept").status().unwrap();
    failed.assert_error(1, &["no room", "checkpoint-9"]);
    assert!(checkpoints == [3, 6] && !names.iter().any(|name| name.ends_with("part")));
    assert_eq!(
        resumed.map(|(status, summary)| (status, summary["results"].clone())),
        Some((Some(0), job.run().summary()["results"].clone()))
    );
}

#[test]
fn a_moved_fields_file_is_followed_by_a_new_one_and_a_rewritten_one_is_refused() {
    let job = eventful(20);
    let fields = stop_after(&job, "9").folder.join("fields.h5");
    let original = fs::read(&fields).unwrap();

    fs::copy(job.set("run.seed=1").run().folder.join("fields.h5"), &fields).unwrap();
    job.resume().assert_error(2, &["rewritten", "move it away"]);
    fs::write(&fields, original).unwrap();
    hdf5::File::open_rw(&fields).unwrap().new_dataset_builder().with_data(&[1.0]).create("mine").unwrap();
    job.resume().assert_error(2, &["`mine` was added"]);

    fs::rename(&fields, job.path("first.h5")).unwrap();
    // This job dies before its new file is in any checkpoint.
    let doomed = job.set("run.steps=1e12").set("output.every=1e9").set("output.series_every=1e9").start();
    let frame_bytes = 8 * 17 * 13 * 11;
    await_condition(|| fields.metadata().is_ok_and(|file| file.len() > frame_bytes));
    assert_eq!(doomed.kill_all().checkpoints(), [9]);
    let resumed = job.resume().succeeded();
    assert_eq!(resumed.list("step"), [9.0, 12.0, 16.0, 20.0]);
    assert_eq!(resumed.frames()[1..], job.run().frames()[3..]);
}

#[test]
fn thousands_of_frames_and_entries_survive_a_resume() {
    let job = Job::melt(&[6, 4], 4500, "noise = 0.01").set("output.every=1");
    stop_after(&job, "4321");
    job.resume().succeeded().assert_same_bits(&job.run());
}

#[test]
fn large_aligned_chunks_survive_a_resume_on_another_split() {
    let job = Job::melt(&[256, 128, 64], 5, "").set("output.every=2");
    let stopped = stop_after(&job.ranks(ranks_or_one(2)), "3");
    assert_eq!(stopped.file().dataset("psi").unwrap().chunk_info(1).unwrap().addr % (1 << 20), 0);
    job.ranks(ranks_or_one(3)).resume().succeeded().assert_same_bits(&job.run());
}

#[test]
fn a_signal_to_any_one_rank_stops_all_with_a_checkpoint() {
    let job = eventful(1 << 40).set("output.every=1000").set("output.series_every=100");
    let mut step = 0;
    for (signal, ranks) in [(libc::SIGUSR1, 3), (libc::SIGTERM, 2), (libc::SIGHUP, 2), (libc::SIGINT, 1)] {
        let running = job.ranks(ranks_or_one(ranks)).start();
        running.await_summary(|summary| summary["status"] == "running");
        running.signal_rank(ranks_or_one(ranks) - 1, signal);
        let stopped = running.finish().stopped();
        assert_eq!(stopped.stderr.matches("stopped at step").count(), 1);
        step = stopped.steps_of_jobs().last().unwrap()[1];
        assert_eq!(stopped.checkpoints().last(), Some(&step));
    }
    let job = job.set(&format!("run.steps={}", step + 5));
    job.resume().succeeded().assert_same_bits(&job.run());
}

#[test]
fn under_nohup_a_hangup_does_not_stop_the_run() {
    let job = eventful(1 << 40).set("output.every=1e9").set("output.series_every=1e9");
    let running = job.args(&["--checkpoint-every", "20steps"]).under(&["nohup"]).start();
    running.await_summary(|summary| summary["status"] == "running");
    running.signal_rank(0, libc::SIGHUP);
    let summary: serde_json::Value =
        serde_json::from_slice(&fs::read(job.path("kept/summary.json")).unwrap()).unwrap();
    let later = summary["results"]["steps"].as_u64().unwrap() + 60;
    running.await_summary(|summary| {
        summary["status"] != "running" || summary["results"]["steps"].as_u64() > Some(later)
    });
    running.signal_rank(0, libc::SIGUSR1);
    assert!(running.finish().stopped().stderr.contains("on SIGUSR1"));
}

#[test]
fn a_second_interrupt_ends_a_rank_at_once() {
    if !has_mpi() {
        return;
    }
    let running = eventful(1 << 40).ranks(2).start();
    running.await_summary(|summary| summary["status"] == "running");
    // With the other rank held, no orderly stop can come first.
    running.signal_rank(0, libc::SIGSTOP);
    for _ in 0..2 {
        running.signal_rank(1, libc::SIGINT);
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    assert_eq!(running.finish().status, Some(128 + libc::SIGINT));
}

#[test]
fn a_wall_time_stops_the_run_with_a_checkpoint() {
    let job = eventful(1 << 40).set("output.every=1e9").set("output.series_every=1e9");
    // An end that has passed is ignored, so a busy machine needs time to start the run.
    let soon = (std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 10).to_string();
    for job in
        [job.env("SLURM_JOB_ID", "1").env("SLURM_JOB_END_TIME", &soon), job.args(&["--wall-time", "0:02"])]
    {
        let stopped = job.resume().stopped();
        let [first, last] = *stopped.steps_of_jobs().last().unwrap();
        assert!(
            stopped.stderr.contains("wall time") && first < last && stopped.checkpoints().contains(&last)
        );
        // The first job had the time to learn how long a checkpoint takes, long before its half hour was up.
        assert_eq!(stopped.checkpoints().len(), 2);
    }
}

#[test]
fn a_folder_takes_one_job_at_a_time_and_a_dead_one_frees_it() {
    let job = eventful(1 << 40).set("output.every=1e9").set("output.series_every=1e9");
    let running = job.ranks(ranks_or_one(2)).start();
    running.await_summary(|summary| summary["status"] == "running");
    job.resume().assert_error(2, &["in use by another"]);
    job.args(&["--overwrite"]).run_into("kept").assert_error(2, &["in use by another"]);
    running.kill_all();
    assert_eq!(stop_after(&job, "3").summary()["invocations"][0]["first_step"], json!(0));
}

#[test]
fn a_full_disk_fails_the_run_and_keeps_the_last_checkpoint() {
    for ranks in [1, ranks_or_one(3)] {
        // A frame is 4 MB. Open MPI itself needs files of up to 8 MB.
        let job = Job::melt(&[80, 80, 80], 12, "")
            .set("output.every=2")
            .args(&["--checkpoint-every", "3steps"])
            .ranks(ranks);
        let failed = job.limit_files_to(18_000_000).resume();
        failed.assert_error(1, &["no room", "fields.h5", "--resume"]);
        assert_eq!(
            (&failed.summary()["status"], failed.checkpoints(), failed.frames().len()),
            (&json!("failed"), vec![3, 6], 4)
        );
        job.resume().succeeded().assert_same_bits(&job.run());
    }
}

#[test]
fn output_that_cannot_fit_the_disk_gets_a_warning_at_the_start() {
    let stopped = stop_after(&Job::melt(&[64, 64, 64], 1 << 40, "").set("output.every=1"), "1");
    assert!(stopped.warnings()[0].contains("may not fit the disk"));
}

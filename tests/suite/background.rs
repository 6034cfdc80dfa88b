//! Analyses and frames on a thread beside the steps. The truth is the run in which they take turns.

use crate::failing_disk::{Disk, afresh, assert_resumes_to, short_run};
use crate::sediment::basin;
use crate::support::{Gpu, Job, await_condition, gpu, has_mpi, ranks_or_one};

fn beside(job: &Job) -> Job {
    job.env("HALITE_BACKGROUND", "always")
}

fn in_turn(job: &Job) -> Job {
    job.env("HALITE_BACKGROUND", "never")
}

#[test]
fn a_worker_changes_no_bit_wherever_the_run_ends() {
    let job = Job::melt(&[12, 10, 8], 40, "noise = 0.02\nshear_rate = 0.01\nparticles.threshold = -0.05")
        .set("output={every=8, series_every=3, precision='f32'}")
        .args(&["-v", "--checkpoint-every", "10steps"]);
    // The first three ends are on the schedule of the frames alone, of the series alone, and of neither.
    for (steps, ranks) in [(16, 1), (21, 2), (29, 1), (48, 3)] {
        let job = job.set(&format!("run.steps={steps}"));
        let expected = in_turn(&job).run();
        // Each job extends the run of the one before.
        let run = beside(&job).ranks(ranks_or_one(ranks)).resume().succeeded();
        run.assert_same_bits(&expected);
        assert!(run.stderr.contains("from a copy") && !expected.stderr.contains("from a copy"));

        let seconds = |part: &str| run.summary()["performance"][format!("{part}_seconds")].as_f64().unwrap();
        let parts: f64 = ["setup", "solve", "analysis", "output"].map(seconds).iter().sum();
        assert!(seconds("background") > 0.0 && (ranks > 1 || parts <= seconds("total")));
        assert_eq!(expected.summary()["performance"]["background_seconds"], 0.0);
    }
}

#[test]
fn an_mpi_without_threads_takes_turns() {
    if !has_mpi() {
        return;
    }
    let job = Job::melt(&[12, 10, 8], 9, "particles = {}").set("output={every=4, series_every=3}");
    let source = "int PMPI_Init_thread(int*, char***, int, int*);
        int MPI_Init_thread(int* count, char*** words, int asked, int* granted) {
            return PMPI_Init_thread(count, words, 1 /* MPI_THREAD_FUNNELED */, granted);
        }";
    std::fs::write(job.path("funneled.c"), source).unwrap();
    let words = ["-shared", "-fPIC", "-o", "funneled.so", "funneled.c"];
    assert!(job.tool("cc").args(words).status().unwrap().success());
    let funneled = beside(&job).env("LD_PRELOAD", job.path("funneled.so").to_str().unwrap());
    let run = funneled.ranks(2).args(&["-v"]).run();
    assert!(run.stderr.contains("lacks MPI_THREAD_MULTIPLE") && !run.stderr.contains("from a copy"));
    run.assert_same_bits(&job.run());
}

#[test]
fn a_copy_keeps_the_fields_of_a_frame_apart() {
    // Its fields lie on nodes and on cells, and are worked out in turn in one buffer.
    let fin = Job::of_text(include_str!("../../inputs/heat/fin.toml"))
        .set("grid.shape=[30, 12]")
        .set("run={ scheme = 'explicit', dt = 1e-3, steps = 7 }")
        .set("heat.initial=x*y*1e5")
        .set("heat.material.0.heat_capacity=2.4e6");
    let keys = "elevation = 'sin(x/3 + y*x/70)'\nsand_fraction = '0.5 + sin(x*y)/2'
        sand_diffusivity = 2\nmud_diffusivity = 3\nmud_source = 0.002";
    let basin = basin("shape = [19, 13]\nspacing = [2, 3]", "steps = 7\ndt = 0.1", keys);
    for (job, last_field) in [(fin, "heat_flux_y"), (basin, "deposit_thickness")] {
        let job = job.set("output={every=3, precision='f32'}").args(&["-v"]);
        let (expected, run) = (in_turn(&job).run(), beside(&job).ranks(ranks_or_one(2)).run());
        assert_eq!(run.file().dataset(last_field).unwrap().shape()[0], 4);
        assert!(run.stderr.contains("from a copy") && !expected.stderr.contains("from a copy"));
        run.assert_same_bits(&expected);
    }
}

#[test]
fn a_copy_on_the_gpu_takes_only_what_the_case_leaves_over() {
    // Only the imitation's memory can be set.
    let Some(gpu @ Gpu::OnCpu(_)) = gpu() else { return };
    // The field takes a little over a mebibyte.
    let job = Job::melt(&[64, 64, 32], 1, "");
    let report = job.command(&["check", "case.toml", "--json"]).json();
    let least = report["memory_bytes_per_rank"].as_u64().unwrap().div_ceil(1 << 20);
    let [tight, roomy] = [least, least + 2].map(|mebibytes| {
        beside(&job.on(&gpu)).args(&["-v"]).env("CUDA_ON_CPU_MEMORY_MB", &mebibytes.to_string()).run()
    });
    assert!(tight.stderr.contains("no room for a copy") && !tight.stderr.contains("from a copy"));
    assert!(roomy.stderr.contains("from a copy"));
    tight.assert_same_bits(&roomy);
}

#[test]
fn a_signal_finds_few_analyses_waiting() {
    let job = beside(&Job::melt(&[12, 10, 8], 1 << 40, "particles = {}").set("output.series_every=1"));
    let job = job.set("output.every=1e9");
    let running = Disk::under(&job).failing_in(0, "fields.xdmf", 0, "wait").env("FAIL_UNTIL", "go").start();
    await_condition(|| job.path("kept/fields.xdmf").exists());
    // Steps that are not held back get far ahead in this time.
    std::thread::sleep(std::time::Duration::from_millis(300));
    running.signal_rank(0, libc::SIGTERM);
    std::fs::write(job.path("go"), "").unwrap();
    // The entries of steps 1 and 2 wait behind the first frame, and step 3 waits for them.
    let checkpoints = running.finish().stopped().checkpoints();
    assert!(matches!(checkpoints[..], [..=4]), "{checkpoints:?}");
}

#[test]
fn steps_go_on_while_the_disk_holds_up_a_frame() {
    let job = Job::melt(&[12, 10, 8], 6, "particles = {}").set("output.series_every=2");
    let job = job.args(&["--checkpoint-every", "5steps"]);
    let on_gpu = gpu().map(|gpu| job.on(&gpu).args(&["--halo", "staged"]));
    for job in [job.clone()].into_iter().chain(on_gpu) {
        // The first frame cannot be finished until the run has come to its checkpoint.
        let disk = Disk::under(&beside(&job).ranks(ranks_or_one(2)));
        let held = disk.failing_in(0, "fields.xdmf", 0, "wait");
        let run = afresh(&held.env("FAIL_UNTIL", "kept/checkpoint-5.h5.halite-part")).succeeded();
        assert_eq!(run.list("series_step"), [0.0, 2.0, 4.0, 6.0]);
    }
}

/// The last frame is off the schedule, and so is written beside the last checkpoint.
fn sweep(ranks: usize, stride: usize) {
    let job = short_run().set("run.steps=5");
    let (unbroken, disk) = (job.run(), Disk::under(&beside(&job).ranks(ranks)));
    let calls = disk.calls(ranks - 1, afresh);
    let file_of = |call: usize| calls[call].split_once(' ').unwrap().1;
    for (turn, call) in (0..calls.len()).step_by(stride).enumerate() {
        let (file, with) = (file_of(call), if turn % 2 == 0 { libc::EIO.to_string() } else { "kill".into() });
        let number = (0..call).filter(|&earlier| file_of(earlier) == file).count();
        let failed = afresh(&disk.failing_in(ranks - 1, file, number, &with));
        if turn % 2 == 0 {
            assert!(failed.status == Some(1) && failed.stderr.contains("Input/output"), "{}", failed.stderr);
        }
        assert_ne!(failed.status, Some(0), "{}", calls[call]);
        assert_resumes_to(&beside(&job), &unbroken);
    }
}

#[test]
fn a_failed_call_or_a_kill_on_either_thread_loses_nothing() {
    sweep(1, 2);
    if has_mpi() {
        sweep(2, 5);
    }
}

#[test]
fn a_failure_of_the_worker_ends_a_run_that_would_go_on_for_long() {
    let job = beside(&short_run().without_arguments().set("run.steps=1e12").set("output.series_every=1e9"));
    let disk = Disk::under(&job.ranks(ranks_or_one(2)));
    let failed = afresh(&disk.failing_in(0, "fields.xdmf", 0, &libc::ENOSPC.to_string()));
    failed.assert_error(1, &["no room for", "fields.xdmf"]);
    assert_eq!(failed.summary()["status"], "failed");
}

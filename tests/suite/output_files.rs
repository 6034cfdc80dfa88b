//! The files that a run writes, and the folder that it writes them to.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use crate::support::{Job, assert_close, has_mpi, program, python, ranks_or_one};

#[test]
fn frames_and_series_keep_their_own_cadences() {
    let job = Job::melt(&[8, 6], 25, "");
    let steps = |job: Job| ["step", "series_step"].map(|name| job.run().list(name));
    assert_eq!(steps(job.clone()), [[0.0, 25.0]; 2]);
    assert_eq!(steps(job.set("output.every=10")), [[0.0, 10.0, 20.0, 25.0]; 2]);
    assert_eq!(
        steps(job.set("output.every=20").set("output.series_every=12")),
        [&[0.0, 20.0, 25.0][..], &[0.0, 12.0, 24.0, 25.0]]
    );
    assert_eq!(steps(job.set("run.dt=0.4").set("output.interval=3")), [[0.0, 8.0, 15.0, 23.0, 25.0]; 2]);
    assert_eq!(steps(job.set("run.steps=0")), [[0.0]; 2]);
    job.set("output.every=1")
        .set("output.interval=1")
        .try_run()
        .assert_refused(&["output.interval", "output.every"]);
    job.set("output.every=0").try_run().assert_refused(&["output.every", "1 or more"]);
}

#[test]
fn rounding_adds_no_step_or_frame() {
    let job =
        Job::melt(&[4, 4], 0, "").args(&["--unset", "run.steps"]).set("run.end_time=1000").set("run.dt=0.1");
    let run = job.set("precision=f32").set("output.interval=100").run();
    assert_eq!(run.list("step"), (0..=10).map(|n| f64::from(n * 1000)).collect::<Vec<_>>());
    assert_eq!((run.result("time"), run.result("steps")), (1000.0, 10_000.0));
}

#[test]
fn series_are_the_statistics_of_the_frames() {
    let run = Job::melt(&[9, 8, 7], 30, "shear_rate = -0.01\nshear_start = 5").set("output.every=10").run();
    for (n, frame) in run.frames().iter().enumerate() {
        assert_close(run.list("psi_mean")[n], frame.mean().unwrap(), 1e-15);
        assert_close(run.list("psi_std")[n], frame.std(0.0), 1e-14);
        assert_eq!(run.list("psi_min")[n], frame.fold(f64::MAX, |a, &b| a.min(b)));
        assert_eq!(run.list("psi_max")[n], frame.fold(f64::MIN, |a, &b| a.max(b)));
        assert_close(run.list("shear_offset")[n], [0.0, 8.6, 7.8, 7.0][n], 1e-14);
    }
}

#[test]
fn only_the_chosen_fields_are_written() {
    let job = Job::melt(&[8, 6], 5, "");
    let names = |run: &crate::support::Outcome| run.file().member_names().unwrap().join(" ");
    let (one, none) = (job.set("output.fields=['psi_std']").run(), job.set("output.fields=[]").run());
    assert_eq!(names(&one), "psi_std series_step series_time step time x y");
    assert_eq!(names(&none), "step time x y");
    assert!(one.summary()["results"].get("psi_mean").is_none() && one.result("psi_std") > 0.0);
    assert_eq!(none.checksum(), job.run().checksum());
}

#[test]
fn frames_may_be_stored_in_another_precision_and_compressed() {
    let job = Job::melt(&[33, 31, 29], 4, "initial = '0.5*(x > 9)'")
        .set("output.every=2")
        .set("output.fields=['psi']");
    let plain = job.run();
    let size = |run: &crate::support::Outcome| fs::metadata(run.folder.join("fields.h5")).unwrap().len();
    for split in ["1x1x1", "2x1x2", "1x3x1"].into_iter().filter(|&split| split == "1x1x1" || has_mpi()) {
        let small = job.set("output.precision=f32").set("output.compression=4").split(split).run();
        assert_eq!(
            small.list("psi"),
            plain.list("psi").iter().map(|&psi| f64::from(psi as f32)).collect::<Vec<_>>()
        );
        assert!(small.checksum() == plain.checksum() && size(&small) < size(&plain) / 5);
        assert_eq!(small.text("fields.xdmf").matches("Precision=\"4\"").count(), 3);
    }
    let single = job.set("precision=f32");
    assert_eq!(single.set("output.precision=f64").run().list("psi"), single.run().list("psi"));
    job.set("output.compression=10").try_run().assert_refused(&["output.compression", "0 to 9"]);
}

#[test]
fn the_summary_accounts_for_the_run() {
    let summary = Job::melt(&[8, 6, 5], 7, "")
        .env("SLURM_JOB_ID", "42")
        .args(&["--threads", "3", "--wall-time", "1h"])
        .run()
        .summary();
    let (performance, invocation) = (&summary["performance"], &summary["invocations"][0]);
    assert_eq!(summary["format_version"], 1);
    assert_eq!(
        [&summary["model"], &summary["status"], &invocation["job_id"]],
        ["copolymer", "finished", "42"]
    );
    assert_eq!(
        [&performance["updates"], &invocation["last_step"], &summary["environment"]["threads"]],
        [1680, 7, 3]
    );
    let seconds = |name: &str| performance[format!("{name}_seconds")].as_f64().unwrap();
    assert_eq!(performance["updates_per_second"], 1680.0 / seconds("solve"));
    assert!(["setup", "solve", "analysis", "output"].map(seconds).iter().sum::<f64>() <= seconds("total"));
}

#[test]
fn the_stored_case_runs_again_from_anywhere() {
    let job = Job::melt(&[8, 6, 5], 4, "shear_rate = 0.01\nnoise = 0.01\nwalls.z = [0.1, 'x/40']");
    job.run_into("a <b> & 'c\"").succeeded();
    let second =
        job.set("copolymer.initial={ file = \"a <b> & 'c\\\"/fields.h5\" }").set("output.every=3").run();
    let stored = fs::read_to_string(second.folder.join("case.toml")).unwrap();
    assert!(stored.contains("tau = 0.2"));
    let again = Job::of_text(&stored).run();
    again.assert_same_bits(&second);
    assert_eq!(fs::read_to_string(again.folder.join("case.toml")).unwrap(), stored);
    let attribute: hdf5::types::VarLenUnicode = again.file().attr("case").unwrap().read_scalar().unwrap();
    assert_eq!(attribute.as_str(), stored);
}

#[test]
fn nothing_is_replaced_without_overwrite_and_never_an_input() {
    let job = Job::melt(&[8, 6], 3, "");
    let first = job.command(&["run", "case.toml", "--backend", "cpu"]).succeeded();
    let (notes, fields) = (first.folder.join("case/notes.txt"), first.folder.join("case/fields.h5"));
    fs::write(&notes, "mine").unwrap();
    let before = fs::read(&fields).unwrap();

    job.run_into("out/case").assert_error(2, &["--overwrite"]);
    let replacing = job.args(&["--overwrite"]);
    replacing.set("copolymer.initial=log(0)").run_into("out/case").assert_error(2, &["finite"]);
    replacing
        .set("copolymer.initial={ file = 'out/case/fields.h5' }")
        .run_into("out/case")
        .assert_error(2, &["would replace"]);
    replacing.run_into(".").assert_error(2, &["case.toml", "not halite's own"]);
    replacing.run_into("case.toml/below").assert_error(2, &["cannot write in"]);
    assert_eq!(fs::read(&fields).unwrap(), before);

    assert_eq!(replacing.set("run.steps=4").run_into("out/case").succeeded().result("steps"), 4.0);
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
}

#[test]
fn a_folder_may_have_any_name() {
    // The shell puts the name in the place of the word DIR.
    let script = r#"for word; do shift; [ "$word" != DIR ] || word=$(printf "$NAME"); set -- "$@" "$word"; done; exec "$@""#;
    let long = ["a".repeat(250), "b".repeat(250)].join("/");
    for (escaped, name) in [(&*long, long.as_bytes()), (r"caf\351 \377", b"caf\xe9 \xff")] {
        let plain = Job::melt(&[8, 6, 5], 4, "").set("output.every=1");
        let job = plain.under(&["sh", "-c", script, "sh"]).env("NAME", escaped);
        let both = job.ranks(ranks_or_one(2));
        both.args(&["--stop-after", "2"]).run_into("DIR").stopped();
        let mut resumed = both.args(&["--resume"]).run_into("DIR").succeeded();
        for words in [&["plot", "DIR"][..], &["track", "DIR", "--out", "tracks"], &["mend", "DIR"]] {
            assert!(!job.without_arguments().command(words).succeeded().stderr.contains("fields.h5"));
        }
        resumed.folder = job.path("renamed");
        fs::rename(job.path(OsStr::from_bytes(name)), &resumed.folder).unwrap();
        resumed.assert_same_bits(&plain.run());
        assert_eq!(resumed.steps_of_jobs(), [[0, 2], [2, 4]]);

        let study = "scale case.toml --mode strong --ranks 1 --steps 2 --repeats 1 --backend cpu --out DIR";
        job.without_arguments().command(&study.split(' ').collect::<Vec<_>>()).succeeded();
        assert!(job.path(OsStr::from_bytes(name)).join("scaling.csv").exists());
        let mut submit = job.tool(&program());
        let script = submit.args(["submit", "case.toml", "--dry-run", "--out"]).arg(OsStr::from_bytes(name));
        let script = script.output().unwrap().stdout;
        assert!(script.windows(name.len()).any(|bytes| bytes == name));
    }
}

#[test]
fn what_is_not_computed_yet_is_nan() {
    let gas = Job::of_text("model = 'gas'\ngrid.shape = [9]\ngas.delta = [0.5, 1.0, 2.0]");
    let xray = Job::of_text(Job::of_text("").command(&["example", "edge-scan"]).stdout);
    for (job, name) in [(gas, "velocity"), (xray, "exit_intensity")] {
        let finished = job.run();
        let (places, values) = (finished.file().dataset(name).unwrap().shape()[0], finished.list(name));
        let steps = (finished.result("steps") as usize / places).to_string();
        for ranks in [1, ranks_or_one(2)] {
            let stopped =
                job.split(&format!("1x{ranks}")).args(&["--stop-after", &steps]).try_run().stopped();
            let found = stopped.list(name);
            let (first, rest) = found.split_at(values.len() / places);
            assert!(
                first.iter().all(|value| value.is_finite()) && rest.iter().all(|value| value.is_nan()),
                "{name}"
            );
        }
        assert!(values.iter().all(|value| value.is_finite()));
    }
}

#[test]
fn running_out_of_memory_is_an_error_with_a_remedy() {
    // The lattice fits in this limit, and the buffers that the frame is converted and compressed in do not all fit beside it.
    let job = Job::melt(&[256, 256, 128], 0, "")
        .set("precision=f32")
        .set("output.precision=f64")
        .args(&["--threads", "1"]);
    let mut failures = (100..600).step_by(25).map(|megabytes| {
        job.under(&["prlimit", &format!("--data={megabytes}000000")])
            .args(&["--overwrite"])
            .run_into("limited")
    });
    let failures: Vec<_> = failures.by_ref().take_while(|run| run.status != Some(0)).collect();
    for run in &failures {
        assert!(matches!(run.status, Some(1 | 2)) && run.stderr.contains("more nodes"), "{}", run.stderr);
    }
    assert!(failures.iter().any(|run| run.status == Some(1) && run.stderr.contains("out of memory")));
}

#[test]
fn xarray_and_vtk_open_the_output_after_it_has_moved() {
    for (shape, precision) in [(&[5, 7, 9][..], "f64"), (&[5, 7], "f32")] {
        let Some(mut python) = python() else { return };
        let job = Job::melt(shape, 3, "initial = '(x + 10*y + 100*z)/1024'")
            .set("output.every=2")
            .set("run.dt=0.5");
        let run = job.ranks(if has_mpi() { 2 } else { 1 }).set(&format!("precision={precision}")).run();
        fs::rename(&run.folder, job.path("moved away")).unwrap();
        let output = python
            .args(["-c", include_str!("../open_output.py")])
            .arg(job.path("moved away"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

/// Runs whose meshes are cut into pieces: on cells and on nodes, in 3D and 2D, with frames, and with items.
fn check_pieces(job: &Job, mut python: Command, readers: usize) {
    let heat = |shape: &str, keys: &str| {
        Job::of_text(format!(
            "model = 'heat'\ngrid = {{ shape = {shape}, size = 3 }}\n{keys}\nheat.boundary = [{{ temperature = 'x*y + x' }}]
            heat.material = [{{ conductivity = 1, source = 1 }}]"
        ))
    };
    let jobs = [
        job.clone(),
        heat("[5, 8]", "run = { dt = 0.5, end_time = 1 }\nheat.initial = 0\noutput.every = 1")
            .set("heat.material.0.heat_capacity=1"),
        heat("[3, 4, 8]", ""),
        Job::of_text("model = 'gas'\ngrid.shape = [6, 8]\ngas = { delta = [1, 2], speeds = 8, angles = 16 }"),
    ];
    let runs = jobs.each_ref().map(|job| job.env("HALITE_XDMF_CELLS", "30").run());
    let output = python
        .args(["-c", include_str!("../open_pieces.py")])
        .args(runs.iter().map(|run| &run.folder))
        .output()
        .unwrap();
    let (shown, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && shown.lines().count() >= readers * runs.len(), "{shown}{errors}");
}

/// It has more frames than the views that a run starts with.
fn melt_of_many_frames() -> Job {
    Job::melt(&[5, 6, 4], 9, "").set("output.every=1").set("output.compression=1").set("output.precision=f32")
}

#[test]
fn vtk_reads_a_large_frame_piece_by_piece() {
    let job = melt_of_many_frames();
    python().into_iter().for_each(|python| check_pieces(&job, python, 1));
}

#[test]
#[ignore = "needs HALITE_TEST_PARAVIEW, the path of a Python with ParaView and h5py"]
fn both_of_paraviews_readers_do() {
    check_pieces(&melt_of_many_frames(), Command::new(std::env::var("HALITE_TEST_PARAVIEW").unwrap()), 2);
}

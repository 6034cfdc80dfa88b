//! `check`, `example`, `info` and `completions`.

use std::process::Command;

use serde_json::json;

use crate::support::{Job, has_mpi, program, skip};

#[test]
fn every_example_is_listed_and_runs_without_a_warning() {
    let job = Job::of_text("");
    let list = job.command(&["example"]).succeeded().stdout;
    let names: Vec<&str> = list.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert!(["spheres", "lamellae", "cylinders", "sheared-film"].iter().all(|name| names.contains(name)));
    for name in names {
        let case = job.command(&["example", name]).succeeded().stdout;
        let own = Job::of_text(&case);
        let files = case.lines().filter_map(|line| line.split('#').next()?.split("{ file = \"").nth(1));
        for file in files.filter_map(|rest| rest.split('"').next()) {
            std::fs::write(own.path(file), job.command(&["example", file]).succeeded().stdout).unwrap();
        }
        let own = if case.contains("\nseries_every") { own.set("output.series_every=100") } else { own };
        let own = if case.contains("\n[equations]") { own.set("run.end_time=0.5") } else { own };
        let run = own
            .args(if case.contains("\nsteps") {
                &["--set=run.steps=300", "--set=output.every=100"]
            } else {
                &[]
            })
            .run();
        let least_steps = if case.contains("\nsteps") { 300.0 } else { 1.0 };
        assert!(run.warnings().is_empty() && run.result("steps") >= least_steps, "{name}: {}", run.stderr);
    }
    job.command(&["example", "sphere"]).assert_refused(&["did you mean `spheres`"]);
}

#[test]
fn the_sheared_examples_reach_their_published_volume_fractions() {
    for (name, fraction, tolerance) in [("lamellae", 0.47, 0.02), ("cylinders", 0.325, 0.015)] {
        let case = Job::of_text("").command(&["example", name]).stdout;
        let frame = Job::of_text(case).args(&["--threads", "1"]).run().last_frame();
        crate::support::assert_close(
            frame.mapv(|psi| f64::from(psi < 0.0)).mean().unwrap(),
            fraction,
            tolerance,
        );
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let job = Job::of_text("");
    let script = job.command(&["completions", "bash"]).succeeded().stdout;
    let ask = |words: &str| {
        format!(
            "COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _halite halite ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        )
    };
    let questions = ["halite su", "halite run --res", "halite example zone-p", "halite bench ja"];
    std::fs::write(job.path("ask"), [script, questions.map(ask).join("\n")].join("\n")).unwrap();
    assert_eq!(
        job.tool("bash").arg("ask").output().unwrap().stdout,
        b"submit\n--resume\nzone-plate\njacobi\n"
    );
}

#[test]
fn check_plans_a_lattice_far_larger_than_this_machine() {
    let job = Job::melt(&[4096; 3], 10_000_000_000, "initial = 'sin(x)'").set("output.every=1e9");
    let analyzed = job.args(&["--ranks", "64"]).command(&["check", "case.toml", "--json"]).succeeded().json();
    let job = job.set("output.fields=['psi']");
    let check = |arguments: &[&str]| job.args(arguments).command(&["check", "case.toml", "--json"]);
    let report = check(&["--ranks", "64", "--memory", "80GB"]).succeeded().json();
    assert_eq!((&report["split"], &report["frames"]), (&json!([1, 8, 8]), &json!(11)));
    let cells = 4096f64.powi(3);
    assert!(
        (1.0..1.05).contains(&(report["memory_bytes_per_rank"].as_f64().unwrap() / (cells * 16.0 / 64.0)))
    );
    // The analyses take little more.
    assert!(analyzed["memory_bytes_per_rank"].as_f64().unwrap() < 1.07 * cells * 16.0 / 64.0);
    assert!((1.0..1.001).contains(&(report["output_bytes"].as_f64().unwrap() / (cells * 8.0 * 11.0))));

    // Two fields are 1,099.5 GB, which leaves 14 such ranks too little for their halos.
    check(&["--ranks", "14", "--memory", "80GB"]).assert_refused(&["80.0 GB", "would fit on 15 ranks"]);
    check(&["--ranks", "15", "--memory", "80GB"]).succeeded();
}

#[test]
fn the_memory_estimate_covers_the_measured_peak() {
    if !cfg!(target_os = "linux") {
        return skip("it reads /proc");
    }
    let job = Job::melt(&[320, 320, 256], 3, "shear_rate = 0.001");
    let estimate =
        job.command(&["check", "case.toml", "--json"]).json()["memory_bytes_per_rank"].as_f64().unwrap();
    let mut command = Command::new(program());
    let mut child = command
        .args(["run", "case.toml", "--backend", "cpu", "-q"])
        // As for a user who asks for memory by the estimate, and so leaves none for a copy of a frame.
        .env("SLURM_MEM_PER_NODE", (estimate as u64).div_ceil(1 << 20).to_string())
        .current_dir(job.path(""))
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0f64;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kilobytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
        peak = peak.max(kilobytes.unwrap_or(0.0) * 1024.0);
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    let two_fields = 320.0 * 320.0 * 256.0 * 16.0;
    assert!(child.wait().unwrap().success());
    assert!(two_fields < peak && peak < estimate && estimate < two_fields * 1.1 + 200e6, "{peak} {estimate}");
}

#[test]
fn info_describes_the_build_and_each_rank() {
    let job = Job::of_text("").env("CUDA_VISIBLE_DEVICES", "");
    let info = job.command(&["info", "--json"]).succeeded().json();
    assert_eq!(info["mpi"].is_string(), cfg!(feature = "mpi"));
    assert!(
        info["gpus_unusable_because"].is_string() && info["hdf5"].is_string() && info["simd"].is_string()
    );
    if has_mpi() {
        let text = job.ranks(3).command(&["info"]).succeeded().stdout;
        assert_eq!((text.matches("HDF5").count(), text.matches("shared to rank").count()), (1, 6), "{text}");
    }
}

#[test]
fn quiet_runs_print_only_their_results() {
    let run = Job::melt(&[8, 8], 2, "").args(&["-q"]).run();
    assert!(run.stderr.is_empty() && run.stdout.contains(&run.checksum()));
}

//! `halite submit`, and jobs on the real Slurm of `tests/local-slurm`.

use std::fs;
use std::process::Command;

use crate::gpu::{imitated_gpu, sheared, shuffled};
use crate::restarts::eventful;
use crate::studies::column;
use crate::support::{Job, Outcome, await_condition, has_mpi, program, skip};

const AWKWARD_FOLDER: &str = r#"it's a "run" $(touch pwned) `id` #1 50%j"#;

/// The folder of the cluster's commands.
struct Slurm(String);

impl Slurm {
    fn find() -> Option<Self> {
        let folder = std::env::var("HALITE_TEST_SLURM").ok();
        if folder.is_none() {
            skip("it needs HALITE_TEST_SLURM, a started tests/local-slurm, which takes root");
        }
        folder.filter(|_| has_mpi()).map(|folder| Self(format!("{folder}/bin")))
    }

    fn ask(&self, command: &str, arguments: &[&str]) -> String {
        String::from_utf8(
            Command::new(format!("{}/{command}", self.0)).args(arguments).output().unwrap().stdout,
        )
        .unwrap()
    }

    fn reaching(&self, job: &Job) -> Job {
        let programs = std::path::Path::new(&program()).parent().unwrap().display().to_string();
        // The fake nodes share one host, where Open MPI must not take them for one node.
        let job = job
            .env("OMPI_MCA_btl", "self,tcp")
            .env("OMPI_MCA_btl_tcp_if_include", "lo")
            .env("CUDA_VISIBLE_DEVICES", "");
        job.env("PATH", &format!("{}:{programs}:{}", self.0, std::env::var("PATH").unwrap()))
    }

    /// Waits until no job of that name is left, sparing requeued ones their two minutes' wait.
    fn await_end(&self, name: &str) {
        await_condition(|| {
            let queue = self.ask("squeue", &["--noheader", "--format=%i %r %j"]);
            let jobs: Vec<&str> = queue.lines().filter_map(|line| line.strip_suffix(name)).collect();
            for id in jobs.iter().filter_map(|job| job.strip_suffix(" BeginTime ")) {
                // A node rejects a job that comes back within the second in which it left.
                std::thread::sleep(std::time::Duration::from_secs(2));
                self.ask("scontrol", &["update", &format!("jobid={id}"), "StartTime=now"]);
            }
            jobs.is_empty()
        });
    }
}

fn submit(job: &Job, folder: &str, options: &[&str]) -> Outcome {
    let mut outcome = job.args(options).command(&["submit", "case.toml", "--out", folder]);
    outcome.folder = job.path(folder);
    outcome
}

/// Long enough to be signalled while it runs.
fn lengthy() -> Job {
    eventful(9000).set("output.every=500").set("output.series_every=100")
}

fn signal_once_it_has_stepped(slurm: &Slurm, run: &Outcome, id: &str) {
    await_condition(|| run.folder.exists() && !run.checkpoints().is_empty());
    slurm.ask("scancel", &["--signal=USR1", id]);
}

#[test]
fn a_job_on_two_nodes_is_signalled_goes_on_by_itself_and_ends_with_the_bits_of_an_unbroken_run() {
    let Some(slurm) = Slurm::find() else { return };
    let unbroken = lengthy().run();
    for (folder, continuation) in [(AWKWARD_FOLDER, "requeue"), (r"back\slash%j", "resubmit")] {
        let job = slurm.reaching(&lengthy());
        fs::write(job.path("site.toml"), format!("continuation = '{continuation}'\nnodes = 2\ntime = '1h'"))
            .unwrap();
        let run = submit(
            &job,
            folder,
            &[
                "--site",
                "site.toml",
                "--gpus-per-node",
                "1",
                "--backend",
                "cpu",
                "--checkpoint-every",
                "500steps",
            ],
        )
        .succeeded();
        let id = run.stdout.trim();
        // The job has its own copy.
        fs::remove_file(job.path("case.toml")).unwrap();
        signal_once_it_has_stepped(&slurm, &run, id);
        slurm.await_end(folder);

        let log = run.text("slurm.log");
        assert_eq!((log.matches("starts at").count(), log.matches("on SIGUSR1").count()), (2, 1), "{log}");
        assert_eq!(run.summary()["status"], "finished", "{log}");
        run.assert_same_bits(&unbroken);
        let summary = run.summary();
        assert_eq!(
            (&summary["environment"]["ranks"], &summary["invocations"][0]["job_id"]),
            (&2.into(), &id.into())
        );
        assert_eq!(summary["invocations"][1]["job_id"] == id, continuation == "requeue");
        assert!(!run.folder.join("pwned").exists() && !job.path("pwned").exists());
    }
}

#[test]
fn a_job_gets_its_profiles_environment_and_none_of_the_job_that_submitted_it() {
    let Some(slurm) = Slurm::find() else { return };
    let job = slurm.reaching(&Job::melt(&[8, 8], 5, ""));
    // This value leaves a warning in the log.
    fs::write(
        job.path("site.toml"),
        "environment = ['HALITE_GRAPHS=arrived']\nnodes = 1\ntasks_per_node = 1\ntime = '1h'",
    )
    .unwrap();
    // srun would refuse these two together.
    let interactive =
        job.env("SLURM_JOB_ID", "9999").env("SLURM_MEM_PER_CPU", "9").env("SLURM_MEM_PER_NODE", "9");
    for (folder, job) in [("inside", interactive), ("sealed", job.env("SBATCH_EXPORT", "NONE"))] {
        let run = submit(&job, folder, &["--site", "site.toml"]).succeeded();
        slurm.await_end(folder);
        let log = run.text("slurm.log");
        assert!(log.contains("HALITE_GRAPHS is `arrived`") && run.summary()["status"] == "finished", "{log}");
    }
}

#[test]
fn the_plain_batch_script_requeues_too() {
    let Some(slurm) = Slurm::find() else { return };
    let job = slurm.reaching(&lengthy());
    let frozen = job.args(&["--stop-after", "1"]).resume().stopped();
    fs::write(job.path("job.sh"), include_str!("../../slurm/by-hand.sbatch")).unwrap();
    let options = [
        "--parsable",
        "--job-name=by-hand",
        "--ntasks-per-node=1",
        "job.sh",
        "kept/case.toml",
        "kept",
        "cpu",
    ];
    let id = String::from_utf8(job.tool("sbatch").args(options).output().unwrap().stdout).unwrap();
    // A job that is signalled before its first step is rightly not requeued, so wait for a second frame.
    await_condition(|| frozen.text("fields.xdmf").matches("<Time ").count() > 1);
    slurm.ask("scancel", &["--signal=USR1", id.trim()]);
    slurm.await_end("by-hand");
    let log = fs::read_to_string(job.path(format!("slurm-{}.out", id.trim()))).unwrap();
    assert_eq!(frozen.steps_of_jobs().len(), 3, "{log}");
    frozen.assert_same_bits(&job.run());
}

#[test]
fn a_job_that_fails_or_makes_no_progress_is_not_queued_again() {
    let Some(slurm) = Slurm::find() else { return };
    let job = slurm.reaching(&Job::melt(&[8, 8, 8], 50, ""));
    let failed =
        submit(&job.set("copolymer.initial=9*(x > 7)"), "diverges", &["--checkpoint-every", "1steps"])
            .succeeded();
    let stuck =
        submit(&job.set("run.steps=1e12"), "stuck", &["--wall-time", "1s", "--checkpoint-every", "never"])
            .succeeded();
    let paused = submit(
        &job.env("SBATCH_PARTITION", "absent"),
        "paused",
        &["--stop-after", "9", "--tasks-per-node", "2", "--partition", "local"],
    )
    .succeeded();
    // Slurm's GPUs here are only names.
    let without_cuda = submit(&job, "no-cuda", &["--gpus-per-node", "1"]).succeeded();
    for (run, name, words) in [
        (without_cuda, "no-cuda", "cuda backend cannot work"),
        (failed, "diverges", "not finite"),
        (stuck, "stuck", "no progress"),
        (paused, "paused", "--stop-after is 9"),
    ] {
        slurm.await_end(name);
        let log = run.text("slurm.log");
        assert!(log.matches("starts at").count() == 1 && log.contains(words), "{log}");
    }
    submit(&job.set("copolymer.b=0"), "stuck", &[]).assert_error(2, &["another case", "copolymer.b"]);
    let id = submit(&job, "held", &["--sbatch=--hold"]).succeeded().stdout;
    submit(&job, "held", &["--overwrite"])
        .assert_error(2, &[&format!("job {} is already queued", id.trim())]);
    slurm.ask("scancel", &[id.trim()]);

    // A suspended job is neither pending nor running, and a user's filter for squeue hides nothing.
    let (endless, job) = (job.set("run.steps=1e12"), job.env("SQUEUE_PARTITION", "absent"));
    let id = submit(&endless, "held", &["--overwrite"]).succeeded().stdout;
    let is_in = |state: &str| {
        slurm.ask("squeue", &["--noheader", "--format=%T", "--jobs", id.trim()]).trim() == state
    };
    await_condition(|| is_in("RUNNING"));
    slurm.ask("scontrol", &["suspend", id.trim()]);
    let second = submit(&job, "held", &["--overwrite"]);
    slurm.ask("scontrol", &["resume", id.trim()]);
    slurm.ask("scancel", &[id.trim()]);
    second.assert_error(2, &["already queued", "SUSPENDED"]);
    slurm.await_end("held");
    submit(&job, "nowhere", &["--partition", "absent"]).assert_refused(&["Slurm refuses", "absent"]);
}

#[test]
fn a_study_is_queued_as_a_job_for_each_count_and_collected_as_far_as_it_has_got() {
    let Some(slurm) = Slurm::find() else { return };
    let job = slurm.reaching(&Job::melt(&[8, 8, 8], 9, ""));
    let options = "--mode strong --ranks 1,2,3 --steps 9 --repeats 1 --launcher slurm --tasks-per-node 2 --sbatch=--hold";
    let queue = || {
        job.args(&options.split(' ').collect::<Vec<_>>()).command(&[
            "scale",
            "case.toml",
            "--overwrite",
            "--out",
            AWKWARD_FOLDER,
        ])
    };
    let collect = || job.command(&["scale", "--collect", AWKWARD_FOLDER]);
    let ids: Vec<String> = queue().succeeded().stdout.lines().map(String::from).collect();
    queue().assert_error(2, &["already queued"]);
    collect().assert_error(1, &["has not started"]);

    slurm.ask("scancel", &[&ids[1]]);
    slurm.ask("scontrol", &["release", &format!("{},{}", ids[0], ids[2])]);
    [1, 3].into_iter().for_each(|ranks| slurm.await_end(&format!("{AWKWARD_FOLDER}-{ranks}")));
    let said = collect().succeeded().stderr;
    let csv = fs::read_to_string(job.path(AWKWARD_FOLDER).join("scaling.csv")).unwrap();
    assert_eq!([column(&csv, "ranks"), column(&csv, "nodes")], [["1", "3"], ["1", "2"]], "{said}");
    assert!(said.contains("on 2 ranks has no result") && !job.path(AWKWARD_FOLDER).join("pwned").exists());
}

#[test]
fn the_plain_scripts_run_a_study_in_one_allocation() {
    let Some(slurm) = Slurm::find() else { return };
    let job = slurm.reaching(&Job::melt(&[8, 8, 8], 9, ""));
    for (script, cells) in [
        (include_str!("../../slurm/strong.sbatch"), "512"),
        (include_str!("../../slurm/weak.sbatch"), "1024"),
    ] {
        fs::write(job.path("job.sh"), script).unwrap();
        let options = "--job-name=in-one --output=log --ntasks-per-node=1 --gpus-per-node=1 job.sh case.toml study --overwrite --steps 9 --repeats 1 --backend cpu";
        assert!(job.tool("sbatch").args(options.split(' ')).output().unwrap().status.success());
        slurm.await_end("in-one");
        let (log, csv) =
            (fs::read_to_string(job.path("log")).unwrap(), fs::read_to_string(job.path("study/scaling.csv")));
        let csv = csv.expect(&log);
        assert_eq!([column(&csv, "nodes"), column(&csv, "cells")], [["1", "2"], ["512", cells]], "{log}");
    }
}

#[test]
fn gpus_take_peer_copies_within_a_node_and_nccl_between_nodes() {
    let (Some(slurm), Some(gpu)) = (Slurm::find(), imitated_gpu()) else { return };
    let srun = ["srun", "--mpi=pmix", "--nodes=2", "--ntasks-per-node=2", "--gpus-per-node=2"];
    let job = slurm.reaching(&shuffled(&sheared(), &gpu, 2)).under(&srun);
    let run = job.run();
    run.assert_same_bits(&sheared().run());
    assert_eq!(run.summary()["environment"]["halo_routes"], serde_json::json!(["peer", "nccl"]));
    assert!(run.warnings().is_empty(), "{}", run.stderr);
    let info = job.command(&["info", "--halo", "nccl"]).succeeded().stdout;
    assert!(
        info.contains("nccl within a node: latency") && info.contains("nccl between nodes: latency"),
        "{info}"
    );
}

#[test]
fn each_node_gets_a_compact_box_of_blocks_however_the_ranks_were_dealt() {
    let Some(slurm) = Slurm::find() else { return };
    let melt = Job::melt(&[8, 16, 8], 5, "noise = 0.01");
    let (expected, job) = (melt.run(), slurm.reaching(&melt).env("SLURM_PMIX_FENCE", "ring"));
    // Ranks count along y first, so neither way of dealing them gives a node the half with the shorter cut.
    let launches: [(&str, &str, &[usize]); 3] = [
        ("--ntasks-per-node=4 --distribution=cyclic", "1x4x2", &[0, 0, 1, 1, 0, 0, 1, 1]),
        ("--ntasks-per-node=4 --distribution=block", "1x4x2", &[0, 0, 1, 1, 0, 0, 1, 1]),
        ("--ntasks=3 --distribution=cyclic", "1x3x1", &[0, 0, 1]),
    ];
    for (launch, split, nodes) in launches {
        let line = format!(
            "--mpi=pmix --nodes=2 {launch} halite run case.toml --out {split} --overwrite --split {split}"
        );
        let output = job.tool("srun").args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut run = expected.clone();
        run.folder = job.path(split);
        run.assert_same_bits(&expected);
        let environment = &run.summary()["environment"];
        assert_eq!(environment["node_of_rank"], serde_json::json!(nodes));
        assert_eq!(environment["halo_routes"], serde_json::json!(["shared", "mpi"]));
    }
}

#[test]
fn a_run_learns_its_time_limit_from_slurm() {
    let Some(slurm) = Slurm::find() else { return };
    let job = slurm.reaching(&Job::melt(&[8, 8, 8], 1, ""));
    let output = job
        .tool("srun")
        .args(["--time=7", "--mpi=pmix", "halite", "run", "case.toml", "-v"])
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(log.contains("wall time is 7 min") || log.contains("wall time is 6 min 5"), "{log}");
}

#[test]
fn a_dry_run_prints_the_job_and_writes_nothing() {
    if !has_mpi() {
        return;
    }
    let job = Job::melt(&[64, 64, 64], 10, "");
    fs::write(job.path("site.toml"), include_str!("../../slurm/site.toml")).unwrap();
    let options = [
        "--dry-run",
        "--site",
        "site.toml",
        "--nodes",
        "3",
        "--time",
        "36h",
        "--account",
        "a'b",
        "--sbatch=--qos=long",
    ];
    let run =
        submit(&job.args(&["--halo", "staged", "--no-overlap", "--overwrite"]), "out", &options).succeeded();
    let wanted = [
        "--nodes=3\n",
        "--ntasks-per-node=4\n",
        "--gpus-per-node=4\n",
        "--time=1-12:00:00\n",
        r"--account='a'\''b'",
        "--signal=USR1@300\n",
        "'--exclusive'\n#SBATCH '--qos=long'\n",
        "export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring}\n",
        "module load 'gcc' 'openmpi'",
        "export 'HALITE_CACHE_DIR=/scratch/project/kernels'\n",
        "--cpus-per-task=8 ",
        " --cpu-bind=cores ",
        " --resume ",
        " --halo staged --no-overlap --backend cuda\n",
    ];
    assert!(wanted.iter().all(|text| run.stdout.contains(text)), "{}", run.stdout);
    let by_gres = submit(&job, "out", &["--dry-run", "--sbatch=--gres=gpu:a100:1"]).succeeded();
    assert!(by_gres.stdout.contains("--backend cuda"));
    assert!(!run.stdout.contains("overwrite") && !run.stdout.contains("#@") && !run.folder.exists());
}

#[test]
fn submit_checks_the_case_and_its_options_first() {
    let job = Job::melt(&[8, 8, 8], 10, "").args(&["--dry-run"]);
    fs::write(job.path("site.toml"), "\nmodule = ['cuda']").unwrap();
    let cases: [(&[&str], &[&str]); 6] = [
        (&["--set", "copolymer.initial=log(x - 1)"], &["NaN"]),
        (&["--memory", "1MB"], &["--memory is 1.0 MB"]),
        (&["--time", "soon"], &["12h"]),
        (&["--site", "site.toml"], &["site.toml:2", "`modules`"]),
        (&["--account", "a\nrm x"], &["control character"]),
        (&["--sbatch", "qos=long"], &["no option of sbatch"]),
    ];
    for (options, words) in cases {
        submit(&job, "out", options).assert_refused(words);
    }
    if has_mpi() {
        submit(&job, "out", &["--nodes", "5"]).assert_refused(&["cannot be split among 5"]);
    }
}

#[test]
fn separate_copies_of_one_rank_are_refused() {
    let job = Job::melt(&[8, 8], 1, "").env("OMPI_MCA_ess_singleton_isolated", "1").env("PMI_SIZE", "4");
    job.env("PMI_RANK", "0").try_run().assert_refused(&["4 separate copies"]);
    let other = job.env("PMI_RANK", "1").try_run();
    assert_eq!((other.status, &*other.stderr), (Some(2), ""));
    job.env("PMI_RANK", "0").command(&["check", "case.toml"]).succeeded();
}

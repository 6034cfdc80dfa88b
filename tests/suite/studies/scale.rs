use std::fs;

use serde_json::{Value, json};

use super::{column, numbers};
use crate::gpu::imitated_gpu;
use crate::support::{Job, Outcome, assert_close, gpu, has_mpi};

const SLAB: &str = "model = 'heat'\ngrid = { shape = [12, 10], spacing = 0.1 }\n\
    heat.material = [{ conductivity = 1, source = 1 }]\nheat.boundary = [{ temperature = 0 }]\n";
const BASIN: &str = "model = 'sediment'\ngrid = { shape = [20, 16], size = [40, 32] }\nrun.end_time = 5\n\
    sediment = { elevation = 'sin(x)', sand_fraction = 0.5, sand_diffusivity = 1, mud_diffusivity = 1, layers = 3 }";
const BEAM: &str = "model = 'xray'\ngrid = { shape = [32, 32, 40], spacing = 9 }\n\
    xray = { wavelength = 0.1, object = [{ sphere = { radius = 200 }, delta = 1e-5 }] }";

fn scale(job: &Job, options: &str) -> Outcome {
    job.args(&options.split(' ').collect::<Vec<_>>()).command(&["scale", "case.toml", "--out", "out"])
}

fn on_cpu(job: &Job, options: &str) -> Outcome {
    scale(job, &format!("--backend cpu --repeats 1 {options}"))
}

fn case_of(study: &Outcome, split: &str) -> toml::Value {
    toml::Value::Table(study.text(&format!("runs/{split}.toml")).parse().unwrap())
}

fn edit_summary(study: &Outcome, run: &str, edit: impl Fn(&mut Value)) {
    let name = format!("runs/{run}/summary.json");
    let mut summary = serde_json::from_str(&study.text(&name)).unwrap();
    edit(&mut summary);
    fs::write(study.folder.join(name), summary.to_string()).unwrap();
}

#[test]
fn a_warm_up_is_left_out_of_the_timings_and_changes_no_result() {
    let job = Job::melt(&[8, 8, 8], 30, "");
    let (warmed, short) = (job.args(&["--warmup", "11"]).run(), job.args(&["--warmup", "30"]).run());
    assert_eq!(
        [&warmed, &short].map(|run| run.summary()["performance"]["updates"].clone()),
        [512 * 19, 512 * 30]
    );
    warmed.assert_same_bits(&job.run());
}

#[test]
fn a_strong_study_compares_variants_and_its_figures_follow_their_definitions() {
    if !has_mpi() {
        return;
    }
    let job = Job::melt(&[16, 16, 16], 99_999, "shear_rate = 0.001");
    let study = scale(
        &job,
        "--backend cpu --mode strong --ranks 4,1,2 --overlap on,off --steps 20 --warmup 5 --repeats 2",
    )
    .succeeded();
    let csv = study.text("scaling.csv");
    let names = "ranks,nodes,threads,split,halo,overlap,cells,steps,seconds,seconds_spread,updates_per_second,speedup,efficiency,karp_flatt,halo_share,gpu_hours";
    assert!(csv.starts_with(names), "{csv}");
    assert_eq!(column(&csv, "split")[..4], ["1x1x1", "1x1x2", "1x1x4", "1x1x1"]);
    assert_eq!(column(&csv, "overlap")[2..4], ["true", "false"]);
    assert_eq!((numbers(&csv, "steps"), numbers(&csv, "threads")), (vec![20.0; 6], vec![1.0; 6]));
    let run = study.folder.join("runs/1x1x4-auto-1-threads-2");
    assert!(
        hdf5::File::open(run.join("fields.h5")).unwrap().dataset("psi").is_err()
            && !run.join("checkpoint-25.h5").exists()
    );
    assert!(study.text("report.html").contains("All runs gave the same checksum"));

    // Times that follow Amdahl's law with a serial share of 0.1.
    for (ranks, repeat) in [1, 2, 4].into_iter().flat_map(|ranks| [(ranks, 1), (ranks, 2)]) {
        let seconds = 10.0 * (0.1 + 0.9 / f64::from(ranks)) + f64::from(repeat) - 1.5;
        edit_summary(&study, &format!("1x1x{ranks}-auto-1-threads-{repeat}"), |summary| {
            (summary["performance"]["solve_seconds"], summary["performance"]["halo_wait_seconds"]) =
                (json!(seconds), json!(1.3));
        });
    }
    let collect = || job.command(&["scale", "--collect", "out"]);
    let said = collect().succeeded().stdout;
    let figures = ["seconds", "seconds_spread", "speedup", "efficiency", "karp_flatt", "halo_share"];
    for (name, expected) in figures.into_iter().zip([3.25, 1.0, 10.0 / 3.25, 2.5 / 3.25, 0.1, 0.4]) {
        assert_close(numbers(&study.text("scaling.csv"), name)[2], expected, 1e-7);
    }
    assert!(
        said.contains("0.1 by Amdahl's law")
            && said.contains("kept up to 2 ranks")
            && said.contains("fit, up to 3 ranks"),
        "{said}"
    );

    // The case has 99,999 steps, of which 20 took 3.25 s on four cores of one node.
    let production = study.text("production.csv");
    let hours = 99_999.0 * 3.25 / 20.0 / 3600.0;
    for (name, expected) in
        [("node_hours", hours), ("core_hours", 4.0 * hours), ("wall_hours_most", hours * 3.75 / 3.25)]
    {
        assert_close(numbers(&production, name)[2], expected, 1e-7);
    }
    job.command(&["scale", "--collect", "out", "--production-steps", "7200"]).succeeded();
    assert_close(numbers(&study.text("production.csv"), "wall_hours")[0], 1.0, 1e-7);
    let (page, today) =
        (study.text("report.html"), job.tool("date").args(["-u", "+%Y-"]).output().unwrap().stdout);
    for fact in [String::from_utf8(today).unwrap().trim(), "hardware threads", "MPI v", "image/svg+xml"] {
        assert!(page.contains(fact) || fact == "MPI v" && page.contains("MPICH"), "{fact}");
    }
    assert!(study.text("plots/speedup.svg").contains(">no overlap</text>"));

    let said = job.command(&["scale", "--collect", "out", "--efficiency", "0.5"]).succeeded().stdout;
    assert!(said.contains("50% is kept up to 4 ranks") && said.contains("of 7,200 steps"), "{said}");

    fs::remove_dir_all(study.folder.join("runs/1x1x1-auto-1-threads-no-overlap-1")).unwrap();
    edit_summary(&study, "1x1x1-auto-1-threads-no-overlap-2", |summary| {
        (summary["status"], summary["error"]) = (json!("failed"), json!("<lost>"))
    });
    assert!(collect().succeeded().stderr.contains("the point on 1 rank has no result"));
    assert_eq!(numbers(&study.text("scaling.csv"), "speedup")[3], 1.0);
    edit_summary(&study, "1x1x2-auto-1-threads-1", |summary| summary["results"]["checksum"] = json!("0"));
    collect().assert_error(1, &["one checksum"]);
}

#[test]
fn threads_widths_and_backends_share_one_baseline() {
    let gpu = gpu();
    let job = gpu.iter().fold(Job::melt(&[8, 4, 4], 9, ""), |job, gpu| job.on(gpu));
    let backends = if gpu.is_some() { "cpu,cuda" } else { "cpu" };
    let lists =
        format!("--mode strong --ranks 1 --repeats 1 --backend {backends} --simd scalar,auto --threads 2,1");
    let study = scale(&job, &format!("{lists} --steps 4")).succeeded();
    assert!(!study.stderr.contains("unlike devices"), "{}", study.stderr);
    let prefix = if gpu.is_some() { "1x1x1-cpu" } else { "1x1x1" };
    let on_cpu = ["scalar-auto-1", "scalar-auto-2", "auto-auto-1", "auto-auto-2"]
        .map(|run| format!("{prefix}-{run}-threads-1"));
    let runs = on_cpu.into_iter().chain(gpu.as_ref().map(|_| "1x1x1-cuda-auto-1".into()));
    for (run, seconds) in runs.zip([12.0, 8.0, 3.0, 2.0, 0.1]) {
        edit_summary(&study, &run, |summary| summary["performance"]["solve_seconds"] = json!(seconds));
    }
    let said = job.command(&["scale", "--collect", "out"]).succeeded().stdout;
    let (csv, count) = (study.text("scaling.csv"), 4 + usize::from(gpu.is_some()));
    assert_eq!(numbers(&csv, "speedup"), [1.0, 1.5, 4.0, 6.0, 120.0][..count]);
    assert_eq!(numbers(&csv, "efficiency"), [1.0, 0.75, 1.0, 0.75, 1.0][..count]);
    assert_eq!(column(&csv, "backend"), ["cpu", "cpu", "cpu", "cpu", "cuda"][..count]);
    assert_eq!(column(&csv, "simd")[0], "scalar");
    assert!(said.contains("0.33 by Amdahl's law") && said.contains("up to 1 thread"), "{said}");
    assert!(study.text("plots/comparison.svg").contains("auto, 2 threads: 6<"));

    // Left to itself, a study gives a GPU more steps than a core.
    let lists = "--mode strong --ranks 1 --repeats 1 --backend cpu,cuda --dry-run";
    let commands = scale(&job, lists).succeeded().stdout;
    assert_eq!(Vec::from_iter(commands.lines().map(|line| line.contains("--set=run.steps="))), [false, true]);
}

#[test]
fn a_weak_study_grows_each_model_and_keeps_the_cells_of_a_rank() {
    if !has_mpi() {
        return;
    }
    let weak = |job: Job, more: &str| on_cpu(&job, &format!("--mode weak --ranks 1,4 {more}")).succeeded();
    // Under shear the box must not grow taller.
    let melt = weak(Job::melt(&[8, 8, 8], 9, "shear_rate = 0.01"), "--steps 5");
    assert_eq!(
        (column(&melt.text("scaling.csv"), "split")[1].as_str(), numbers(&melt.text("scaling.csv"), "cells")),
        ("1x1x4", vec![512.0, 2048.0])
    );
    let basin = weak(Job::of_text(BASIN), "--steps 5");
    assert_eq!(case_of(&basin, "2x2")["grid"]["size"], vec![80.0, 64.0].into());
    let slab = weak(
        Job::of_text(format!("{SLAB}run = {{ scheme = 'explicit', dt = 0.002, end_time = 1 }}")),
        "--steps 5 --set heat.initial=0 --set heat.material.0.heat_capacity=1",
    );
    assert_eq!(
        (&case_of(&slab, "2x2")["run"]["dt"], numbers(&slab.text("scaling.csv"), "steps")),
        (&0.0005.into(), vec![5.0; 2])
    );
    let gas = weak(
        Job::of_text("model = 'gas'\ngrid.shape = [8, 8]\ngas = { delta = 1, speeds = 8, angles = 16 }"),
        "--steps 5",
    );
    assert!(
        gas.stderr.contains("timed whole") && gas.stderr.contains("cannot be kept equal"),
        "{}",
        gas.stderr
    );
    let beam = weak(
        Job::of_text("model = 'xray'\ngrid = { shape = [16, 16, 4], spacing = 9 }\nxray.wavelength = 0.1"),
        "--warmup 0",
    );
    assert_eq!(numbers(&beam.text("scaling.csv"), "cells"), [1024.0, 4096.0]);
    let [first, last] = numbers(&melt.text("scaling.csv"), "seconds")[..] else { panic!() };
    assert_close(numbers(&melt.text("scaling.csv"), "efficiency")[1] * last / first, 1.0, 1e-7);
}

#[test]
fn a_study_that_cannot_work_is_refused_before_it_runs() {
    let job = Job::melt(&[8, 8, 8], 9, "");
    let cases: [(&str, &[&str]); 8] = [
        ("--ranks 1,5", &["cannot be split among 5"]),
        ("--ranks 0,1", &["from 1 up"]),
        ("--ranks 1 --partition long", &["--launcher slurm"]),
        ("--ranks 1 --efficiency 80", &["0.8 or 80%"]),
        ("--project --latency 5 --bandwidth 9GB/s", &["5us"]),
        ("--project --latency 5us --bandwidth 25gb/s", &["200Gb/s"]),
        (
            "--project --latency 5us --bandwidth 9GB/s --node-bandwidth 1TB/s --tasks-per-node 1",
            &["--gpus-per-node"],
        ),
        ("--ranks 1 --memory 1MB", &["--memory is 1.0 MB"]),
    ];
    cases
        .into_iter()
        .for_each(|(options, words)| on_cpu(&job, &format!("--mode strong {options}")).assert_refused(words));
    on_cpu(&Job::of_text(BASIN), "--mode strong --project --latency 1us --bandwidth 1GB/s")
        .assert_refused(&["measure this case"]);
    let read = Job::melt(&[4, 4], 9, "initial = { file = 'psi.txt' }");
    fs::write(read.path("psi.txt"), "0 0.1 0 0\n".repeat(4)).unwrap();
    on_cpu(&read, "--mode weak --ranks 1,2").assert_refused(&["cannot be grown for 2 ranks", "psi.txt"]);
    job.command(&["scale", "--collect", "out"]).assert_refused(&["is no study"]);

    fs::create_dir_all(job.path("out/runs")).unwrap();
    on_cpu(&job, "--mode strong --ranks 1 --overwrite").assert_error(2, &["is not empty"]);
    fs::remove_dir(job.path("out/runs")).unwrap();
    let crowded = on_cpu(&job, "--mode strong --ranks 1 --steps 3 --threads 300").succeeded();
    assert!(crowded.stderr.contains("threads share cores"), "{}", crowded.stderr);
    on_cpu(&job, "--mode strong --ranks 1").assert_error(2, &["--overwrite"]);
    on_cpu(&job, "--mode strong --ranks 1 --halo peer --overwrite")
        .assert_error(1, &["no result", "route between GPUs"]);
    assert!(!job.path("out/scaling.csv").exists());
}

#[test]
fn a_projection_counts_the_real_messages_and_adds_what_the_interior_cannot_hide() {
    let links =
        "--latency 2ms --bandwidth 8Mb/s --tasks-per-node 2 --node-latency 1ms --node-bandwidth 3MB/s";
    let job = Job::melt(&[8, 4, 8], 9, "");
    let study = on_cpu(&job, &format!("--mode strong --ranks 1 --steps 9 --split 1x1x4 --project {links}"))
        .succeeded();
    let csv = study.text("projection.csv");
    assert_eq!(
        [numbers(&csv, "ranks")[..3].to_vec(), numbers(&csv, "nodes")[..3].to_vec()],
        [[1.0, 2.0, 4.0], [1.0, 1.0, 2.0]]
    );
    // Two layers of 8 × 4 cells go each way. Of four ranks, each has one neighbor on its node.
    assert_eq!(numbers(&csv, "message_bytes")[..3], [0.0, 1024.0, 1024.0]);
    assert_eq!(numbers(&csv, "network_bytes")[..3], [0.0, 0.0, 512.0]);
    let of_four = |name: &str| numbers(&csv, &format!("{name}_seconds"))[2];
    assert_close(numbers(&csv, "link_seconds")[1], 0.001 + 1024.0 / 3e6, 1e-7);
    assert_close(of_four("link"), 0.002 + 0.000_512, 1e-7);
    // The table's nine digits round these times by 1e-11.
    let hidden = of_four("link") - of_four("exposed_link");
    assert!(hidden > 0.0 && hidden < of_four("interior") + 1e-10, "{csv}");
    assert_close(
        of_four("projected"),
        of_four("compute") + of_four("exposed_link") + of_four("reduction"),
        1e-7,
    );
    assert!(numbers(&csv, "error")[0].is_finite(), "{csv}");
    assert!(
        study.stdout.contains("not a measurement") && study.text("report.html").contains("not a measurement")
    );
    assert!(study.stderr.contains("no projection for") && study.stderr.contains("4096"), "{}", study.stderr);
    assert_eq!(column(&study.text("production.csv"), "basis")[..2], ["measured", "projected"]);
}

#[test]
fn strata_are_timed_with_the_case() {
    let job = Job::of_text(format!("{BASIN}\nrun.scheme = 'conservative'"));
    let project = "--project --project-to 1 --latency 1us --bandwidth 1GB/s";
    let fixed = format!("--mode strong --ranks 1 --steps 9 --warmup 1 --set run.dt=0.01 {project}");
    let study = on_cpu(&job, &fixed).succeeded();
    assert_eq!(case_of(&study, "1x1")["sediment"]["layers"], 3.into());
    // Three layers take four steps each, of which the first is the warm-up.
    assert_eq!(numbers(&study.text("scaling.csv"), "steps"), [11.0]);
    assert_eq!(numbers(&study.text("production.csv"), "steps"), [501.0; 2]);

    let whole = case_of(&on_cpu(&job, "--mode strong --ranks 1 --overwrite").succeeded(), "1x1");
    assert_eq!(whole["sediment"]["layers"], 3.into());
    assert_eq!(whole["run"]["end_time"].clone().try_into::<f64>().unwrap(), 5.0);
}

#[test]
fn a_projection_joins_a_study_and_is_compared_only_with_like_layouts() {
    if !has_mpi() {
        return;
    }
    let job = Job::melt(&[8, 4, 4], 9, "");
    let measured = on_cpu(&job, "--mode weak --ranks 1,2 --steps 5").succeeded().text("scaling.csv");
    let project = |more: &str| {
        on_cpu(&job, &format!("--project --project-to 6 --latency 1us --bandwidth 1GB/s {more}"))
    };
    project("--mode strong").assert_error(2, &["another case or mode"]);
    project("--mode weak --set grid.shape=[8,8,8]").assert_error(2, &["another case or mode"]);

    // The two ranks that were measured shared a node.
    let apart = project("--mode weak --tasks-per-node 1").succeeded();
    let errors = numbers(&apart.text("projection.csv"), "error");
    assert!(errors[0].is_finite() && errors[1].is_nan(), "{errors:?}");
    assert!(apart.stderr.contains("on 2 ranks had other nodes"), "{}", apart.stderr);
    assert!(apart.text("plots/projected-efficiency.svg").contains(">measured<"));

    let study = project("--mode weak --tasks-per-node 3 --efficiency 1e-6").succeeded();
    let csv = study.text("projection.csv");
    assert_eq!(study.text("scaling.csv"), measured);
    assert_eq!(numbers(&csv, "ranks"), [1.0, 2.0, 3.0, 6.0]);
    assert!(numbers(&csv, "error")[1].is_finite() && !study.stderr.contains("other nodes"), "{csv}");
    let seconds = numbers(&csv, "projected_seconds");
    assert_close(numbers(&csv, "projected_efficiency")[3] * seconds[3] / seconds[2], 1.0, 1e-6);
    for words in ["grown 6 times, to 8x8x12 cells", "on 2 nodes with 6 ranks", "% relative to 3 ranks"] {
        assert!(study.stdout.contains(words), "{}", study.stdout);
    }
}

#[test]
fn a_projection_leaves_out_what_the_given_memory_cannot_hold() {
    let options = "--mode strong --project --project-to 4 --latency 1us --bandwidth 1GB/s --memory";
    // Two fields of 1024³ cells take 17 GB.
    let large = Job::melt(&[1024; 3], 9, "");
    let said = on_cpu(&large, &format!("{options} 12GB --dry-run")).succeeded().stdout;
    assert!(!said.contains("# 1 ") && said.contains("# 4 ") && said.contains("--memory is"), "{said}");
    on_cpu(&Job::melt(&[8; 3], 9, ""), &format!("{options} 1MB")).assert_error(1, &["--memory is 1.0 MB"]);
}

#[test]
fn a_gpu_projection_names_its_routes_and_is_staged_without_nccl() {
    let Some(gpu) = imitated_gpu() else { return };
    let job = Job::melt(&[8, 4, 4], 9, "").on(&gpu);
    let options = "--mode strong --project --project-to 2 --gpus-per-node 1 --latency 1us --bandwidth 1GB/s --overwrite";
    for (job, route) in [(job.clone(), "nccl"), (job.env("CUDA_ON_CPU_FAIL", "nccl"), "staged")] {
        let study = scale(&job, options).succeeded();
        assert_eq!(column(&study.text("projection.csv"), "route")[1], route);
        let page = study.text("report.html");
        assert!(page.contains(&format!("on several nodes were timed by the route {route}")));
        assert_eq!(page.contains("NCCL does not work here"), route == "staged");
    }
}

#[test]
fn solvers_and_transposes_are_projected_by_what_they_send() {
    let project = |case: &str, mode: &str| {
        let options = format!("--mode {mode} --project --latency 1ms --bandwidth 1GB/s --tasks-per-node 1");
        on_cpu(&Job::of_text(case), &options).succeeded().text("projection.csv")
    };
    // The automatic step is one number, which four ranks agree on in two rounds.
    let small = BASIN.replace("20, 16", "4, 4").replace(", layers = 3", "");
    let basin = project(&format!("{small}\nrun.scheme = 'conservative'"), "strong");
    assert_close(numbers(&basin, "reductions_per_step")[2], 1.0, 0.3);
    assert_close(
        numbers(&basin, "reduction_seconds")[2] / numbers(&basin, "reductions_per_step")[2],
        0.002,
        1e-3,
    );
    let sweeps = project(&format!("{SLAB}run.solver = 'jacobi'"), "strong");
    assert_close(numbers(&sweeps, "exchanges_per_step")[1], 1.0, 0.2);

    // At 4,096 ranks, coarse levels are spread over the ranks too, and have halos of their own.
    let multigrid = project(SLAB, "weak");
    let exchanges = numbers(&multigrid, "exchanges_per_step");
    assert!(
        exchanges.len() == 13 && exchanges[1] >= 4.0 && exchanges[12] > 2.0 * exchanges[1],
        "{multigrid}"
    );
    assert!(numbers(&multigrid, "reductions_per_step")[1] >= 2.0, "{multigrid}");

    // Each of P ranks sends 16 nx ny (P - 1) / P² bytes in a transpose, and every slice needs one.
    let beam = project(BEAM, "strong");
    assert_eq!(numbers(&beam, "message_bytes")[..4], [0.0, 4096.0, 3072.0, 1792.0]);
    assert_close(numbers(&beam, "exchanges_per_step")[2], 1.0, 0.1);
}

#[test]
fn a_dry_run_lists_the_splits_and_the_nodes_boxes_that_it_would_project() {
    let job = Job::melt(&[1024, 1024, 1024], 9, "");
    let options =
        "--project --latency 5us --bandwidth 200Gb/s --gpus-per-node 8 --node-bandwidth 300GB/s --dry-run";
    let planned = |mode: &str, ranks: &str| {
        let said = scale(&job, &format!("--mode {mode} {options}")).succeeded().stdout;
        let row = said.lines().find(|line| line.starts_with(&format!("# {ranks} "))).expect(&said);
        row.split_whitespace().skip(2).take(3).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(planned("strong", "8"), "1 1x2x4 1x2x4");
    // With x whole, a rank in the corner of its node would send a third more over the network.
    assert_eq!(planned("strong", "64"), "8 2x4x8 2x2x2");
    assert_eq!(planned("weak", "4096"), "512 1x64x64 1x4x2");
    assert!(!job.path("out").exists());
    let checked =
        job.command(&["check", "case.toml", "--ranks", "64", "--ranks-per-node", "8"]).succeeded().stdout;
    assert!(checked.contains("2x4x8 on 64 ranks") && checked.contains("boxes of 2x2x2"), "{checked}");
}

#[test]
fn gpu_routes_are_compared_and_a_shared_gpu_is_named() {
    let Some(gpu) = gpu().filter(|_| has_mpi()) else { return };
    let job = Job::melt(&[8, 4, 4], 9, "").on(&gpu);
    let options = "--backend cuda --device 0 --mode strong --ranks 2 --halo peer,staged --steps 4 --repeats 1 --project --project-to 2 --latency 1us --bandwidth 1GB/s";
    let study = scale(&job, options).succeeded();
    let csv = study.text("scaling.csv");
    assert_eq!(column(&csv, "routes"), ["peer", "staged"]);
    assert_close(numbers(&csv, "gpu_hours")[0] * 3600.0 / numbers(&csv, "seconds")[0], 1.0, 1e-7);
    assert!(
        study.stderr.contains("2 ranks share 1 GPU")
            && numbers(&study.text("projection.csv"), "pack_seconds")[1] > 0.0
    );
}

#[test]
fn a_gpu_counts_the_bytes_of_multigrid_and_transposes_as_a_cpu_does() {
    let Some(gpu) = gpu() else { return };
    for case in [SLAB, BEAM] {
        let job = Job::of_text(case.replace("32, 32, 40", "32, 32, 2")).on(&gpu);
        let [on_gpu, on_cpu] = ["cuda", "cpu"].map(|backend| {
            let links = "--latency 1ms --bandwidth 1GB/s --tasks-per-node 1";
            let options =
                format!("--mode strong --backend {backend} --overwrite --project --project-to 2 {links}");
            let csv = scale(&job, &options).succeeded().text("projection.csv");
            numbers(&csv, "message_bytes")[1] * numbers(&csv, "exchanges_per_step")[1]
        });
        assert!(on_cpu > 0.0);
        assert_close(on_gpu / on_cpu, 1.0, 0.1);
    }
}

//! Sweeps have the same bits for any ranks, threads, backend, kernel and restart.

use super::reference::{varied_steady_cases, varied_transients};
use super::{FIN, PLATE};
use crate::support::{Job, assert_close, gpu, has_mpi, ranks_or_one};

fn varied_sweeps() -> Vec<Job> {
    let [jacobi, _] =
        varied_steady_cases("solver = 'jacobi'\nstop = 'max_change'\ntolerance = 0.02\nreport_every = 3");
    let [_, sor] = varied_steady_cases("solver = 'sor'\ntolerance = 1e-4\nreport_every = 1");
    let [explicit, _] = varied_transients("scheme = 'explicit'");
    let [_, implicit] = varied_transients("solver = 'jacobi'\ntolerance = 1e-4");
    let fin = || Job::of_text(FIN).set("grid.shape=[150, 22]");
    vec![
        jacobi,
        sor.set("output.every=4"),
        explicit.set("precision=f32").set("output.series_every=1"),
        implicit.set("output.every=2"),
        fin().set("run={ solver = 'jacobi', stop = 'max_change', tolerance = 0.004, report_every = 1 }"),
        fin()
            .set("run={ scheme = 'explicit', dt = 1e-4, steps = 23 }")
            .set("heat.initial=x*y*1e5")
            .set("heat.material.0.heat_capacity=2.4e6"),
        fin().set("run={ solver = 'sor', stop = 'none', max_iterations = 30 }"),
    ]
}

#[test]
fn any_split_threads_and_vectors_give_the_same_bits() {
    for job in varied_sweeps() {
        let expected = job.run();
        job.args(&["--threads", "3", "--simd", "scalar"]).run().assert_same_bits(&expected);
        for job in [job.ranks(5), job.split("3x1").args(&["--no-overlap"]), job.split("2x2")]
            .into_iter()
            .filter(|_| has_mpi())
        {
            job.run().assert_same_bits(&expected);
        }
    }
}

#[test]
fn the_gpu_has_the_cpus_bits_on_every_route() {
    let Some(gpu) = gpu() else { return };
    for job in varied_sweeps() {
        let (expected, job) = (job.run(), job.on(&gpu).env("CUDA_ON_CPU_DEVICES", "4"));
        job.run().assert_same_bits(&expected);
        for (split, route) in [("1x2", "peer"), ("2x2", "staged")].into_iter().filter(|_| has_mpi()) {
            job.env("CUDA_ON_CPU_SEED", "3")
                .split(split)
                .args(&["--halo", route])
                .run()
                .assert_same_bits(&expected);
        }
    }
}

#[test]
fn a_restart_on_other_ranks_or_the_gpu_gives_the_same_bits() {
    for job in varied_sweeps() {
        job.ranks(ranks_or_one(3)).args(&["--stop-after", "2"]).resume().stopped();
        gpu().map_or(job.clone(), |gpu| job.on(&gpu)).args(&["--stop-after", "5"]).resume().stopped();
        job.ranks(ranks_or_one(2)).resume().succeeded().assert_same_bits(&job.run());
    }
}

#[test]
fn a_finished_run_is_extended() {
    let jobs = varied_sweeps();
    for (job, further) in [(&jobs[3], "run.steps=9"), (&jobs[6], "run.max_iterations=41")] {
        job.resume().succeeded();
        job.set(further).resume().succeeded().assert_same_bits(&job.set(further).run());
    }
}

#[test]
fn multigrid_restarts_from_the_temperature() {
    let [transient, _] = varied_transients("");
    // A transient has to learn its guesses again, in the four solves that are left.
    for (job, further) in [(Job::of_text(FIN), 3.0), (transient, 12.0)] {
        job.ranks(ranks_or_one(3)).args(&["--stop-after", "4"]).resume().stopped();
        let (resumed, unbroken) = (job.resume().succeeded(), job.run());
        assert_eq!(resumed.steps_of_jobs()[1][0], 4);
        assert_close(resumed.result("temperature_mean"), unbroken.result("temperature_mean"), 1e-6);
        assert!(resumed.result("iterations") <= unbroken.result("iterations") + further);
    }
}

#[test]
fn the_stencil_kernels_of_the_gpu_have_the_same_bits() {
    let Some(gpu) = gpu() else { return };
    let jobs = varied_sweeps();
    let cases = [
        ("plain", 3, 1),
        ("strided", 3, 2),
        ("shared", 0, 1),
        ("regrouped", 0, 1),
        ("regrouped", 0, 3),
        ("regrouped", 3, 2),
    ];
    for (kernel, job, ranks) in cases.map(|(kernel, job, ranks)| (kernel, &jobs[job], ranks_or_one(ranks))) {
        let named = job.set(&format!("run.kernel={kernel}")).set("run.tile=3").set("run.block=40");
        let run = named.on(&gpu).ranks(ranks).run();
        run.assert_same_bits(&job.run());
        assert_eq!(
            run.summary()["performance"]["regroup_seconds"].as_f64() > Some(0.0),
            kernel == "regrouped"
        );
    }
}

#[test]
fn dense_kernels_agree_on_the_cpu_and_the_gpu_while_other_ranks_wait() {
    let [job, _] = varied_steady_cases("solver = 'jacobi'\nstop = 'max_change'\ntolerance = 0.02");
    let expected = job.run();
    for kernel in ["dense", "dense_split", "dense_tiled"] {
        let job = job.set(&format!("run.kernel={kernel}")).set("run.block=64");
        for run in
            [job.ranks(ranks_or_one(3))].into_iter().chain(gpu().map(|gpu| job.on(&gpu))).map(|job| job.run())
        {
            assert_eq!(run.result("iterations"), expected.result("iterations"));
            assert_close(run.result("temperature_mean"), expected.result("temperature_mean"), 1e-12);
            assert_eq!(
                run.warnings().iter().any(|warning| warning.contains("others wait")),
                run.command.contains("mpirun")
            );
        }
    }
    let plate = Job::of_text(PLATE).set("run.kernel=dense").ranks(ranks_or_one(2));
    plate.args(&["--stop-after", "9"]).resume().stopped();
    assert_eq!(plate.resume().succeeded().result("iterations"), 153.0);
}

#[test]
fn a_varying_solid_has_the_same_bits_in_blocks_too_narrow_for_a_whole_brick() {
    let keys = "initial = 'sin(x*y)'\nboundary = [{ temperature = 1 }]\n\
                material = [{ conductivity = '2 + sin(x + 2*y + z)', heat_capacity = '9 + x', source = 'x*y' }]";
    for (shape, split) in [("41, 5", "3x1"), ("41, 3, 4", "3x1x1")].into_iter().filter(|_| has_mpi()) {
        let job = super::body(
            &format!("shape = [{shape}]\nspacing = 1"),
            "scheme = 'explicit'\ndt = 0.1\nsteps = 3",
            keys,
        );
        let (whole, narrow) = (job.run(), job.split(split).run());
        whole.assert_same_bits(&narrow);
        assert_eq!(whole.result("heat_generated"), narrow.result("heat_generated"));
    }
}

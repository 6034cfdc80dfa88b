//! How solves end.

use super::{FIN, PLATE, body};
use crate::support::{Job, assert_close, ranks_or_one};

fn coarse_fin() -> Job {
    Job::of_text(FIN).set("grid.shape=[50, 20]")
}

#[test]
fn a_case_that_is_already_solved_takes_no_iteration() {
    for (solver, shape) in [("multigrid", 9), ("sor", 9), ("multigrid", 1)] {
        let keys = "material = [{ conductivity = 1 }]\nboundary = [{ temperature = 7.5 }]";
        let run =
            body(&format!("shape = [{shape}, 4]\nspacing = 1"), &format!("solver = '{solver}'"), keys).run();
        assert_eq!(
            ["iterations", "relative_residual", "temperature_mean", "heat_imbalance"]
                .map(|name| run.result(name)),
            [0.0, 0.0, 7.5, 0.0]
        );
    }
}

#[test]
fn an_unconverged_run_says_so_writes_its_results_and_can_go_on() {
    for (solver, few) in [("multigrid", 3), ("sor", 50)] {
        let job = coarse_fin().set(&format!("run.solver={solver}")).ranks(ranks_or_one(2));
        let short = job.set(&format!("run.max_iterations={few}")).resume();
        short.assert_error(1, &["not converged", "run.max_iterations"]);
        assert!(
            short.summary()["status"] == "unconverged" && short.summary()["results"]["converged"] == false
        );
        assert!(
            short.list("temperature")[0] > 288.0
                && short.list("report_iteration").last() == Some(&f64::from(few))
        );
        let resumed = job.set("run.max_iterations=100000").resume().succeeded();
        assert_eq!(resumed.steps_of_jobs()[1][0], few as u64);
        assert_close(resumed.result("temperature_max"), job.run().result("temperature_max"), 1e-5);
        assert!(job.resume().succeeded().stderr.contains("already finished"));
    }
}

#[test]
fn an_unconverged_time_step_ends_the_run_and_is_not_checkpointed() {
    let job = coarse_fin()
        .set("run={ dt = 5, steps = 4 }")
        .set("heat.initial=288")
        .set("heat.material.0.heat_capacity=2.4e6");
    let run = job.set("run.max_iterations=2").resume();
    run.assert_error(1, &["not converged in step 1"]);
    assert!(run.summary()["status"] == "unconverged" && run.checkpoints().is_empty());
    job.set("run.max_iterations=500").resume().succeeded().assert_same_bits(&job.run());
}

#[test]
fn rounding_limits_a_weak_film_and_sweeps_in_f32() {
    let run = Job::of_text(FIN)
        .set("heat.boundary.0.heat_transfer_coefficient=0.1")
        .set("run.tolerance=1e-12")
        .run();
    assert!(run.summary()["results"]["roundoff_limited"] == true && run.result("relative_residual") > 1e-12);
    assert_close(run.named("heat_flow", "air"), -480.0, 1e-4);

    let keys = "material = [{ conductivity = 1, source = 1 }]\nboundary = [{ temperature = 0 }]";
    let job = body("shape = [12, 12]\nsize = 1", "solver = 'jacobi'", keys);
    let single = job.set("precision=f32").run();
    assert!(single.summary()["results"]["roundoff_limited"] == true);
    assert_close(single.result("temperature_max"), job.run().result("temperature_max"), 1e-6);
}

#[test]
fn doubtful_results_are_warned_of() {
    let stalled =
        Job::of_text(FIN).set("grid.shape=[10, 4]").set("precision=f32").set("run.solver=sor").run();
    assert!(stalled.result("iterations") < 1e4 && stalled.warnings()[0].contains("run in f64"));
    assert!(
        coarse_fin()
            .set("heat.boundary.0.heat_transfer_coefficient=1e30")
            .set("heat.boundary.0.ambient=288 + x")
            .run()
            .warnings()[0]
            .contains("do not balance")
    );
}

#[test]
fn transients_in_kelvin_settle_without_a_failure() {
    let keys = "initial = '300 + 10*cos(pi*x/8)'\nmaterial = [{ conductivity = 1, heat_capacity = 1 }]";
    let insulated = body("shape = [8, 3]\nspacing = 1", "dt = 90\nsteps = 400\nmax_iterations = 2000", keys);
    let cooled = insulated.set("heat.boundary=[{ heat_transfer_coefficient = 1, ambient = 288.15 }]");
    for (job, settled) in [(insulated, 300.0), (cooled, 288.15)] {
        for (job, tolerance) in [
            (job.clone(), 1e-6),
            (job.set("run.solver=sor"), 1e-6),
            (job.set("run.solver=sor").set("precision=f32"), 1e-3),
        ] {
            assert_close(job.run().result("temperature_max"), settled, tolerance);
        }
    }
}

#[test]
fn sweeps_stop_at_the_first_that_passes_and_report_their_history() {
    for (solver, stop) in [("jacobi", "residual"), ("sor", "residual"), ("sor", "max_change")] {
        let job = Job::of_text(PLATE).set(&format!(
            "run={{ solver = '{solver}', stop = '{stop}', tolerance = 1e-5, report_every = 1 }}"
        ));
        let run = job.run();
        let (measures, sweeps) = (run.list("report_measure"), run.result("iterations"));
        assert_eq!(measures.iter().position(|&measure| measure < 1e-5), Some(sweeps as usize - 1));
        assert_eq!(run.summary()["performance"]["updates"], 64 * sweeps as u64);
        let counted = job
            .set("run.stop=none")
            .set(&format!("run.max_iterations={sweeps}"))
            .set("run.report_every=10")
            .run();
        assert_eq!(counted.checksum(), run.checksum());
        assert_eq!(counted.list("report_iteration")[0], 10.0);
        assert!(stop != "residual" || (counted.list("report_measure")[0] / measures[9] - 1.0).abs() < 1e-14);
    }
}

#[test]
fn sor_picks_a_relaxation_near_the_best() {
    let job = coarse_fin().set("run.solver=sor");
    let sweeps = |job: &Job| job.run().result("iterations");
    assert!(sweeps(&job) < 0.2 * sweeps(&job.set("run.relaxation=1.9")));
}

#[test]
fn a_load_that_turns_infinite_fails_the_run() {
    for scheme in ["explicit", "backward_euler"] {
        let keys =
            "initial = 0\nmaterial = [{ conductivity = 1, heat_capacity = 9, source = 'sqrt(3.5 - t)' }]";
        let job =
            body("shape = [6, 6]\nspacing = 1", &format!("dt = 1\nsteps = 9\nscheme = '{scheme}'"), keys);
        job.ranks(ranks_or_one(2)).try_run().assert_error(1, &["not finite", "heat.material.0.source"]);
    }
}

#[test]
fn floating_parts_are_refused_or_dropped_across_ranks() {
    // The island touches the U only if it is moved to the U's corner. The U is anchored at the end of one arm.
    let keys = "material = [{ conductivity = 1 }, { void = true, box = { lower = [2, 2], upper = [10, 12] } }, { name = 'isle', conductivity = 2, box = { lower = [4, 4], upper = [7, 11] } }]
        boundary = [{ side = 'y_max', temperature = 3, box = { lower = [0, 0], upper = [2, 12] } }]";
    for job in [1, 4].map(|ranks| body("shape = [12, 12]\nspacing = 1", "", keys).ranks(ranks_or_one(ranks)))
    {
        job.try_run().assert_refused(&["`isle`", "(4.5, 4.5)", "floats"]);
        let dropping = job.set("heat.floating=drop");
        let run = dropping.run();
        assert!(run.warnings()[0].contains("21 cells") && run.result("nodes") == 169.0 - 70.0);
        dropping.set("heat.material.2.source='x - 5.5'").try_run().assert_refused(&["`isle`", "load"]);
    }
    let keys = "material = [{ conductivity = 1, box = { lower = [0, 0], upper = [1, 1] } }, { conductivity = 1, source = 1, box = { lower = [1, 1], upper = [2, 2] } }]
        boundary = [{ name = 'sink', side = 'x_min', temperature = 0 }]";
    assert_close(body("shape = [2, 2]\nspacing = 1", "", keys).run().named("heat_flow", "sink"), -1.0, 1e-7);
}

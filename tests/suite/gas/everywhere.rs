//! The same results on any ranks, on a GPU, and through restarts.

use super::reference::Case;
use super::{assert_results, flow};
use crate::support::{Dice, Gpu, Job, Outcome, assert_close, gpu, has_mpi, python, ranks_or_one};

fn list() -> Job {
    flow(&[19, 12], "delta = [30, 0, 2, 2, 0.3]\naccommodation = 0.8\ncollision = 'shakhov'\nangles = 16")
        .set("run.tolerance=1e-11")
}

#[track_caller]
fn assert_agree(run: &Outcome, expected: &Outcome) {
    for name in ["velocity", "heat_flux"] {
        assert_eq!(run.list(name).len(), expected.list(name).len());
        run.list(name)
            .into_iter()
            .zip(expected.list(name))
            .for_each(|(found, expected)| assert_close(found, expected, 1e-8));
    }
}

#[test]
fn ranks_that_share_the_velocities_follow_the_equations() {
    if !has_mpi() {
        return;
    }
    let dice = &mut Dice(3);
    for (shape, alpha, drive) in
        [([13, 9], 0.6, "pressure"), ([30, 0], 0.7, "wall"), ([8, 8], 1.0, "temperature")]
    {
        let case = Case::random(dice, shape).with(alpha, true, drive);
        let source = case.job().set("run.solver=source").set("run.tolerance=1e-11");
        case.check(&[case.job().ranks(2).run(), source.ranks(3).run(), case.job().ranks(7).run()], 1e-9);
    }
}

#[test]
fn a_list_equals_its_single_runs_however_it_is_dealt() {
    let whole = list().run();
    for (place, delta) in [(0, 30.0), (4, 0.3)] {
        let single = list().set(&format!("gas.delta={delta}")).run();
        assert_eq!(whole.list("velocity")[place * 260..][..260], single.list("velocity"));
        assert_eq!(whole.results("iterations")[place], single.results("iterations")[0]);
    }
    let performance = &whole.summary()["performance"];
    // 25 speeds are below 7; four directions and two distributions of each are marched.
    assert_eq!(
        performance["updates"].as_f64(),
        Some(whole.results("iterations").iter().sum::<f64>() * 228.0 * 25.0 * 8.0)
    );
    assert!(
        [
            &performance["sweep_seconds"]["min"],
            &performance["kernel_seconds"]["march"],
            &performance["gigaflops"]
        ]
        .iter()
        .all(|figure| figure.as_f64() > Some(0.0))
    );
    if has_mpi() {
        [2, 3, 7].into_iter().for_each(|ranks| list().ranks(ranks).run().assert_same_bits(&whole));
        assert_agree(&list().split("1x2x2").run(), &whole);
    }
}

#[test]
fn a_list_resumes_between_values() {
    let job = list();
    job.args(&["--stop-after", "1"]).resume().stopped();
    job.ranks(ranks_or_one(2)).args(&["--stop-after", "2"]).resume().stopped();
    job.resume().succeeded().assert_same_bits(&job.run());
}

#[test]
fn a_signal_abandons_the_value_under_way() {
    let running = flow(&[4096], "delta = [0.1, 5000]")
        .set("run.solver=source")
        .args(&["--checkpoint-every", "1steps"])
        .start();
    running.await_summary(|summary| summary["results"]["steps"] == 1);
    running.signal_rank(0, libc::SIGTERM);
    assert_eq!(running.finish().stopped().checkpoints(), [1]);
}

#[test]
fn the_wall_time_abandons_it_too() {
    let stopped = flow(&[4096], "delta = 5000")
        .set("run.solver=source")
        .args(&["--wall-time", "1s"])
        .resume()
        .stopped();
    assert!(stopped.stderr.contains("wall time") && stopped.result("steps") == 0.0);
}

#[test]
fn gpu_sweeps_follow_the_equations() {
    let Some(gpu) = gpu() else { return };
    let dice = &mut Dice(9);
    // One panel and several; plates with more cells than threads.
    for (shape, alpha, is_shakhov, drive, ranks) in [
        ([37, 11], 0.6, true, "pressure", 3),
        ([300, 5], 0.8, false, "temperature", 1),
        ([9, 9], 1.0, false, "pressure", 1),
        ([600, 0], 0.7, true, "wall", 2),
    ] {
        let case = Case::random(dice, shape).with(alpha, is_shakhov, drive);
        let job = case.job().on(&gpu);
        let source = job.set("run.solver=source").set("run.tolerance=1e-11");
        case.check(&[job.ranks(ranks_or_one(ranks)).run(), source.run()], 1e-9);
        if shape[0] == 300 {
            case.check(&[job.set("precision=f32").set("run.tolerance=1e-5").run()], 1e-4);
        }
    }
}

#[test]
fn gpu_corrections_take_the_cpus_sweeps() {
    let Some(gpu) = gpu() else { return };
    let mut jobs = vec![
        flow(&[34, 300], "delta = 200\nspeeds = 8\nangles = 8\naccommodation = 0.9"),
        // The driver queues the second δ while it writes the first, and the third has fewer rays.
        flow(&[600], "delta = [200, 3, 1e-3]"),
    ];
    jobs.extend(
        (gpu == Gpu::Real)
            .then(|| flow(&[1100, 900], "delta = 20\ncollision = 'shakhov'\naccommodation = 0.9")),
    );
    for job in jobs {
        let (run, expected) = (job.on(&gpu).run(), job.run());
        assert_close(run.results("iterations")[0], expected.results("iterations")[0], 1.0);
        assert_results(&run, "flow_rate", &expected.results("flow_rate"), 1e-7);
    }
}

#[test]
fn flows_open_in_xarray_and_paraview() {
    for job in [list(), flow(&[9], "delta = [1, 3]")] {
        let (Some(mut python), run) = (python(), job.run()) else { return };
        let output =
            python.args(["-c", include_str!("../../open_gas_output.py")]).arg(&run.folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

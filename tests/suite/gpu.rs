//! The CUDA backend, on a real GPU or on `tests/cuda-on-cpu`. The truth is the CPU backend's bits.

use serde_json::json;

use crate::copolymer::{exact_cases, varied_cases};
use crate::support::{Gpu, Job, gpu, has_mpi, ranks_or_one, skip};

/// With several GPUs, and with stream work reordered by `seed`, where the GPU is imitated.
pub fn shuffled(job: &Job, gpu: &Gpu, seed: usize) -> Job {
    job.on(gpu).env("CUDA_ON_CPU_DEVICES", "4").env("CUDA_ON_CPU_SEED", &seed.to_string())
}

pub fn imitated_gpu() -> Option<Gpu> {
    let gpu = gpu()?;
    if gpu == Gpu::Real {
        skip("it needs the GPUs and faults that cuda-on-cpu can imitate");
    }
    (gpu != Gpu::Real).then_some(gpu)
}

/// Blocks on up to four ranks have an interior, and split x makes links that carry data one way only.
pub fn sheared() -> Job {
    Job::melt(&[12, 24, 22], 7, "shear_rate = 0.02\nshear_offset = 5.5")
}

#[test]
fn exact_cases_have_the_cpus_bits() {
    let Some(gpu) = gpu() else { return };
    for (job, ..) in exact_cases() {
        let run = job.on(&gpu).run();
        run.assert_same_bits(&job.run());
        assert_eq!(run.summary()["environment"]["backend"], "cuda");
    }
}

#[test]
fn every_option_has_the_cpus_bits_on_any_split() {
    let Some(gpu) = gpu() else { return };
    for (job, splits) in varied_cases() {
        let expected = job.run();
        job.on(&gpu).run().assert_same_bits(&expected);
        for (seed, split) in splits.iter().enumerate().filter(|_| has_mpi()) {
            let route = ["peer", "staged"][seed % 2];
            shuffled(&job, &gpu, seed)
                .split(split)
                .args(&["--halo", route])
                .run()
                .assert_same_bits(&expected);
        }
    }
}

#[test]
fn every_route_has_the_same_bits_however_streams_are_ordered() {
    let (Some(gpu), true) = (gpu(), has_mpi()) else { return };
    let expected = sheared().run();
    // Imitated device memory is host memory, which any MPI can send.
    let routes =
        if gpu == Gpu::Real { &["peer", "staged"][..] } else { &["peer", "staged", "nccl", "direct"] };
    for (number, route) in routes.iter().enumerate() {
        // The routes that libraries carry share all but a few calls with the others, and take half of the splits.
        let splits =
            ["1x1x2", "1x1x4", "1x4x1", "2x2x1", "1x2x2", "1x1x3", "3x1x1", "1x2x1"].iter().enumerate();
        for (seed, split) in splits.filter(|(seed, _)| number < 2 || seed % 2 == 1) {
            let mut job = shuffled(&sheared(), &gpu, seed).split(split).route(route);
            if *route == "direct" {
                job = job.env("HALITE_CUDA_AWARE_MPI", "1");
            }
            let run = if seed == 7 { job.args(&["--no-overlap"]).run() } else { job.run() };
            run.assert_same_bits(&expected);
            assert_eq!(run.summary()["environment"]["halo_routes"], json!([route]));
        }
    }
}

#[test]
fn a_ring_of_four_keeps_its_bits_over_many_orders_of_work() {
    let (Some(gpu), true) = (imitated_gpu(), has_mpi()) else { return };
    let job = sheared().set("grid.shape=[16, 10, 4]").set("run.steps=40");
    let expected = job.run();
    for seed in 10..16 {
        shuffled(&job, &gpu, seed).split("4x1x1").run().assert_same_bits(&expected);
    }
}

#[test]
fn frames_leave_the_gpu_while_it_steps_on() {
    let Some(gpu) = gpu() else { return };
    let job = sheared().set("run.steps=40").set("output.every=7").set("output.series_every=10");
    let expected = job.run();
    let direct = (gpu != Gpu::Real && has_mpi()).then_some((2, "direct"));
    let routes = [(1, "auto"), (1, "auto"), (2, "peer"), (3, "staged")].into_iter().chain(direct);
    for (seed, (ranks, route)) in routes.enumerate() {
        let job = shuffled(&job, &gpu, seed).env("HALITE_BACKGROUND", "always");
        let job = if route == "direct" { job.env("HALITE_CUDA_AWARE_MPI", "1") } else { job };
        let run = job.ranks(ranks_or_one(ranks)).args(&["-v", "--halo", route]).run();
        run.assert_same_bits(&expected);
        assert_eq!(run.stderr.matches("from a copy").count(), 7);
    }
}

#[test]
fn a_wide_block_has_an_interior_along_x() {
    let (Some(gpu), true) = (gpu(), has_mpi()) else { return };
    for width in [260, 263] {
        let job = sheared().set(&format!("grid.shape=[{width}, 14, 5]")).set("run.steps=3");
        job.on(&gpu).split("2x1x1").run().assert_same_bits(&job.run());
    }
}

#[test]
fn a_long_blocks_outermost_tiles_are_its_border() {
    let (Some(gpu), true) = (gpu(), has_mpi()) else { return };
    for (seed, (shape, split)) in
        [([704, 7, 5], "2x1x1"), ([12, 802, 4], "1x2x1"), ([12, 7, 800], "1x1x2")].iter().enumerate()
    {
        let job = Job::melt(shape, 3, "");
        shuffled(&job, &gpu, seed).split(split).run().assert_same_bits(&job.run());
    }
}

#[test]
fn halos_sent_to_the_rank_itself_change_nothing() {
    let Some(gpu) = gpu() else { return };
    let expected = sheared().run();
    for route in ["peer", "nccl", "staged"] {
        let run = sheared().on(&gpu).args(&["--self-exchange", "z"]).route(route).run();
        run.assert_same_bits(&expected);
        assert_eq!(run.summary()["environment"]["halo_routes"], json!([route]));
    }
}

#[test]
fn an_axis_may_be_longer_than_a_cuda_grid() {
    let Some(gpu) = gpu() else { return };
    let job = Job::melt(&[4, 4, 70_000], 1, "");
    job.on(&gpu).run().assert_same_bits(&job.run());
}

#[test]
fn divergence_is_found_at_the_cpus_step() {
    let Some(gpu) = gpu() else { return };
    let job = Job::melt(&[8, 8, 8], 50, "initial = '9*(x > 7)*(y > 7)*(z > 7)'");
    let (run, expected) = (job.on(&gpu).try_run(), job.try_run());
    run.assert_error(1, &["not finite after step"]);
    assert_eq!(run.summary()["error"], expected.summary()["error"]);
}

#[test]
fn kernels_are_cached_and_a_damaged_cache_is_rebuilt() {
    let Some(gpu) = gpu() else { return };
    let job = Job::melt(&[8, 8, 8], 2, "");
    let job = job.on(&gpu).env("HALITE_CACHE_DIR", job.path("cache").to_str().unwrap()).args(&["-v"]);
    let first = job.run();
    assert!(first.stderr.contains("compiling") && !job.run().stderr.contains("compiling"));
    for entry in std::fs::read_dir(job.path("cache")).unwrap() {
        std::fs::write(entry.unwrap().path(), "no kernel at all").unwrap();
    }
    job.run().assert_same_bits(&first);
}

#[test]
fn what_cannot_work_is_refused() {
    let Some(gpu) = gpu() else { return };
    let job = sheared().on(&gpu);
    job.args(&["--device", "99"]).try_run().assert_refused(&["no GPU 99"]);
    job.args(&["--halo", "direct"])
        .env("HALITE_CUDA_AWARE_MPI", "0")
        .try_run()
        .assert_refused(&["CUDA-aware"]);
    job.set("grid.shape=[8192, 16, 1e6]").try_run().assert_refused(&["GPU's free memory", "would fit on"]);
    let hidden = job.env("CUDA_VISIBLE_DEVICES", "");
    hidden.try_run().assert_refused(&["no GPU is visible"]);
    assert_eq!(hidden.backend("auto").run().summary()["environment"]["backend"], "cpu");
    assert_eq!(job.backend("auto").run().summary()["environment"]["backend"], "cuda");
}

#[test]
fn each_rank_takes_its_own_gpu() {
    let (Some(gpu), true) = (imitated_gpu(), has_mpi()) else { return };
    let job = shuffled(&sheared(), &gpu, 0).ranks(3);
    let gpus = |devices: &serde_json::Value| {
        let uuids =
            devices.as_array().unwrap().iter().map(|device| device["uuid"].as_str().unwrap().to_owned());
        uuids.collect::<std::collections::BTreeSet<_>>().len()
    };
    assert_eq!(gpus(&job.run().summary()["environment"]["devices"]), 3);
    assert_eq!(gpus(&job.args(&["--device", "2"]).run().summary()["environment"]["devices"]), 1);
    let info = job.command(&["info", "--json"]).succeeded().json();
    assert_eq!(gpus(&info["ranks"]), 3);
    assert_eq!(
        info["ranks"][1]["halo_routes"],
        json!([{"rank": 0, "route": "peer"}, {"rank": 2, "route": "peer"}])
    );
}

#[test]
fn one_rank_without_a_gpu_puts_all_on_the_cpu() {
    let (Some(gpu), true) = (gpu(), has_mpi()) else { return };
    let job = sheared().on(&gpu).ranks(3).env_of_rank(2, "CUDA_VISIBLE_DEVICES", "");
    job.try_run().assert_refused(&["rank 2", "no GPU is visible"]);
    assert_eq!(job.backend("auto").run().summary()["environment"]["backend"], "cpu");
}

//! Routes between GPUs: NCCL, graphs, long messages, routes that do not work, and what `halite info` measures.

use serde_json::{Value, json};

use crate::gpu::{imitated_gpu, sheared, shuffled};
use crate::support::{Gpu, Job, Outcome, gpu, has_mpi};

fn routes(run: &Outcome) -> Value {
    run.summary()["environment"]["halo_routes"].clone()
}

#[test]
fn gpu_graphs_hold_the_exchanges_that_need_no_host() {
    let (Some(gpu), true) = (gpu(), has_mpi()) else { return };
    let job = sheared().set("grid.shape=[12, 14, 12]").set("run.steps=100");
    let expected = job.run();
    for (seed, route) in ["peer", "nccl", "staged"].into_iter().enumerate() {
        let run = shuffled(&job, &gpu, seed)
            .split("1x1x2")
            .route(route)
            .env("HALITE_GRAPHS", "always")
            .args(&["-v"])
            .run();
        run.assert_same_bits(&expected);
        assert_eq!((routes(&run), run.stderr.contains("run in graphs")), (json!([route]), route != "staged"));
    }
}

#[test]
fn long_gpu_messages_arrive_whole() {
    let (Some(gpu), true) = (gpu(), has_mpi()) else { return };
    // Each face is longer than a stage, and than what the pack writes to a peer by itself.
    let job = Job::melt(&[190, 180, 4], 2, "");
    let expected = job.run();
    for route in ["peer", "staged"] {
        shuffled(&job, &gpu, 3)
            .split("1x1x2")
            .route(route)
            .args(&["--no-overlap"])
            .run()
            .assert_same_bits(&expected);
    }
}

#[test]
fn a_gpu_route_that_fails_its_trial_is_left_with_one_warning() {
    let (Some(gpu), true) = (imitated_gpu(), has_mpi()) else { return };
    let (job, expected) = (shuffled(&sheared(), &gpu, 1), sheared().run());
    let failing = |faults| job.split("1x1x2").env("CUDA_ON_CPU_FAIL", faults);
    let on_rank_1 = |fault| job.split("1x1x4").env_of_rank(1, "CUDA_ON_CPU_FAIL", fault);
    let claiming = |faults| failing(faults).env("HALITE_CUDA_AWARE_MPI", "1");
    let cases = [
        (on_rank_1("ipc"), json!(["peer", "nccl"]), "share memory"),
        (on_rank_1("peer-writes"), json!(["peer", "nccl"]), "did not arrive"),
        (claiming("ipc-open,nccl"), json!(["direct"]), "NCCL could not connect"),
        (claiming("ipc,nccl,host-access"), json!(["staged"]), "its transport is not"),
        (failing("ipc,nccl-hang").env("HALITE_STALL_TIME", "3s"), json!(["staged"]), "within 1.50 s"),
    ];
    for (job, taken, cause) in cases {
        let run = job.run();
        run.assert_same_bits(&expected);
        assert_eq!(routes(&run), taken);
        assert!(run.warns(cause) && run.stderr.matches("warning: ").count() == 1, "{}", run.stderr);
    }
    failing("peer-writes")
        .route("peer")
        .try_run()
        .assert_refused(&["--halo peer cannot work", "did not arrive"]);
    let sharing = failing("").args(&["--halo", "nccl", "--device", "0"]);
    sharing.try_run().assert_refused(&["--halo nccl cannot work", "Duplicate GPU"]);
}

#[test]
fn info_times_each_gpu_route_and_survives_an_mpi_that_only_claims_to_take_device_memory() {
    let (Some(gpu), true) = (gpu(), has_mpi()) else { return };
    let job = shuffled(&sheared(), &gpu, 0).ranks(2).route("auto").env("HALITE_CUDA_AWARE_MPI", "1");
    let job = job.env("CUDA_ON_CPU_FAIL", "host-access");
    let info = job.command(&["info", "--json"]).succeeded().json();
    let measured = info["routes"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(measured.iter().map(|it| it["route"].clone())),
        json!(["peer", "nccl", "direct", "staged"])
    );
    for route in measured {
        assert_eq!(route["scope"], "node");
        match route["unusable_because"].as_str() {
            Some(cause) => {
                assert!(route["route"] == "direct" && cause.contains("its transport is not"), "{route}")
            }
            None => {
                // A real GPU may come with an MPI that does take device memory.
                assert!(route["route"] != "direct" || gpu == Gpu::Real);
                assert!(
                    route["latency_seconds"].as_f64() > Some(0.0)
                        && route["bytes_per_second"].as_f64() > Some(0.0)
                );
            }
        }
    }
}

//! Failures end the whole job, soon, with their cause.

use crate::support::{Job, gpu, has_mpi, program};

/// Far more than the job needs to start and stop, and far less than its steps would take.
const PROMPT_SECONDS: f64 = 60.0;

fn endless_faulty_job() -> Job {
    Job::of_toy("model = 'faulty'\ngrid.shape = [8, 8, 12]\nrun.steps = 1e12\nfaulty.rank = 1")
}

fn assert_one_rank_ends_the_job(job: &Job) {
    for fault in ["error", "panic", "worker-panic"] {
        let run = job.ranks(3).args(&["--threads", "2"]).set(&format!("faulty.fault={fault}")).try_run();
        run.assert_error(1, &["rank 1", "the case asked for this failure"]);
        assert!(run.seconds < PROMPT_SECONDS);
        assert_eq!(run.summary()["status"], "failed");
    }
}

#[test]
fn an_error_or_panic_on_one_rank_ends_the_job() {
    if has_mpi() {
        assert_one_rank_ends_the_job(&endless_faulty_job());
    }
}

#[test]
fn an_error_or_panic_on_one_gpu_rank_ends_the_job() {
    if let (Some(gpu), true) = (gpu(), has_mpi()) {
        assert_one_rank_ends_the_job(&endless_faulty_job().on(&gpu));
    }
}

#[test]
fn a_gpu_kernel_that_disagrees_with_the_host_does_not_load() {
    let Some(gpu) = gpu() else { return };
    let job = endless_faulty_job().set("run.steps=1").on(&gpu);
    for (fault, claim) in [
        ("swapped-fields", "the host needs OFFSET_OF(View, plane) == 8"),
        ("wider-count", "the host needs signature::alike<decltype(copy_boxes)"),
    ] {
        let run = job.set(&format!("faulty.fault={fault}")).try_run();
        assert!(run.status == Some(2) && run.stderr.contains(claim), "{}", run.stderr);
    }
}

#[test]
fn one_diverging_cell_stops_the_run_at_its_step_and_keeps_the_frames() {
    // The cubic term takes 1e30 to 1e90, 1e270, and beyond f64.
    let job =
        Job::melt(&[8, 8, 12], 1000, "initial = '1e30*(x > 7)*(y > 7)*(z == 9.5)'").set("output.every=2");
    for ranks in [1, 3].into_iter().filter(|&ranks| ranks == 1 || has_mpi()) {
        let run = job.ranks(ranks).try_run();
        run.assert_error(1, &["not finite after step 3"]);
        assert_eq!(run.summary()["status"], "failed");
        assert_eq!(run.list("step"), [0.0, 2.0]);
    }
}

#[test]
fn bad_input_that_one_rank_meets_is_refused_once() {
    if has_mpi() {
        Job::melt(&[8, 8, 12], 1, "initial = 'sqrt(11 - z)'")
            .ranks(3)
            .try_run()
            .assert_refused(&["rank 2", "NaN", "11.5"]);
        Job::melt(&[8, 8, 12], 1, "tua = 1").ranks(3).try_run().assert_refused(&["`tau`"]);
    }
}

#[test]
fn a_refusal_is_heard_though_the_first_rank_starts_late() {
    if has_mpi() {
        let job = Job::melt(&[8, 8, 12], 1, "tua = 1").ranks(3).late_rank(0);
        job.args(&["--bogus"]).try_run().assert_refused(&["--bogus"]);
        job.command(&["check", "case.toml"]).assert_refused(&["`tau`"]);
        job.command(&["bench"]).assert_refused(&["3 copies"]);
    }
}

#[test]
fn no_rank_ends_before_the_first_has_spoken() {
    // Rank 0 speaks into a full pipe, which is emptied late.
    let script = r#"
        if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then
            { timeout 0.2 cat /dev/zero; "$0" run case.toml 2>&1; } | { sleep 2; touch heard; tr -d '\0'; }
        else
            "$0" run case.toml
            [ -e heard ] && echo "rank 1 has waited"
        fi"#;
    if has_mpi() {
        // MPI_Finalize need not wait for the other ranks, and with this setting it does not.
        let job = Job::melt(&[8, 8, 12], 1, "tua = 1").env("OMPI_MCA_async_mpi_finalize", "1");
        let output = job.tool("mpirun").args(["-n", "2", "sh", "-c", script, &program()]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("`tau`") && said.contains("rank 1 has waited"), "{said}");
    }
}

#[test]
fn without_a_gpu_auto_says_why_and_cuda_is_refused() {
    let job = Job::melt(&[8, 8], 1, "").env("CUDA_VISIBLE_DEVICES", "");
    let run = job.backend("auto").run();
    assert!(run.stderr.contains("backend cpu") && run.stderr.contains(", as no "), "{}", run.stderr);
    job.backend("cuda").try_run().assert_refused(&["cuda backend cannot work", "--backend cpu"]);
    job.args(&["--halo", "staged"]).try_run().assert_refused(&["between GPUs"]);
    job.args(&["--device", "0"]).try_run().assert_refused(&["--device"]);
}

#[test]
fn a_case_too_large_for_the_machine_is_refused_with_the_ranks_it_needs() {
    Job::melt(&[20_000; 3], 1, "")
        .set("output.fields=['psi']")
        .try_run()
        .assert_refused(&["128 TB", "would fit on"]);
}

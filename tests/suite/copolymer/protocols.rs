//! Sub-steps, noise, schedules, oscillation and templates, against values that were computed independently.

use ndarray::ArrayD;

use crate::support::{Job, WAVES, assert_close, gpu, ranks_or_one};

/// Each case with its first cell's psi after 500 steps.
fn noisy_and_oscillating() -> [(Job, f64); 2] {
    let case = |shape: &[usize], keys: &str| Job::melt(shape, 500, &format!("initial = '{WAVES}'\n{keys}"));
    let protocol = "tau = '0.3+0.2*tanh(t/25-x)'\naffinity = '0.1*cos(pi*x/4)'\n\
                    oscillation = { amplitude = 0.2, period = 100 }";
    let oscillating = case(&[24, 20], protocol).set("output.series_every=10");
    [(case(&[24, 20, 16], "shear_rate = 0.003\nnoise = 0.02"), 0.2031012710), (oscillating, 0.2945856851)]
}

#[test]
fn exact_protocols_hold_in_both_precisions() {
    let runs = noisy_and_oscillating().map(|(job, first_cell)| {
        let run = job.run();
        assert_close(*run.last_frame().first().unwrap(), first_cell, 1e-9);
        assert_close(*job.set("precision=f32").run().last_frame().first().unwrap(), first_cell, 1e-4);
        run
    });
    let [noisy, oscillating] = &runs;
    assert_close(noisy.result("psi_std"), 0.3292825727, 1e-9);
    assert_close(oscillating.result("storage_modulus"), 0.0133669777, 1e-9);
    assert_close(oscillating.result("loss_modulus"), 0.0039979237, 1e-9);
    assert_eq!([noisy.result("substeps"), oscillating.result("substeps")], [1.0, 2.0]);
    assert_eq!(oscillating.list("cycle"), [1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_eq!(oscillating.list("loss_modulus")[4], oscillating.result("loss_modulus"));
    assert_close(oscillating.list("strain")[2], 0.2 * (0.4 * std::f64::consts::PI).sin(), 1e-15);
}

#[test]
fn exact_protocols_keep_their_bits_across_a_resume_on_ranks_and_on_a_gpu() {
    for (job, _) in noisy_and_oscillating() {
        let expected = job.run();
        let second = gpu().map_or(job.clone(), |gpu| job.on(&gpu));
        job.ranks(ranks_or_one(2)).args(&["--stop-after", "437"]).resume().stopped();
        second.resume().succeeded().assert_same_bits(&expected);
    }
}

#[test]
fn cycles_keep_their_numbers_and_moduli_in_a_new_file() {
    let job = Job::melt(&[12, 10], 64, "oscillation = { amplitude = 0.1, period = 16 }");
    let (whole, with_moduli) = (job.run(), "output.fields=['loss_modulus']");
    for (stop, first_fields, first_cycle) in
        [("32", with_moduli, 3), ("37", with_moduli, 3), ("37", "output.fields=[]", 4)]
    {
        let stopped =
            job.set(first_fields).args(&["--stop-after", stop, "--overwrite"]).run_into("kept").stopped();
        std::fs::remove_file(stopped.folder.join("fields.h5")).unwrap();
        let resumed = job.set(with_moduli).resume().succeeded();
        for name in ["cycle", "loss_modulus"] {
            assert_eq!(resumed.list(name), whole.list(name)[first_cycle - 1..]);
        }
    }
}

#[test]
fn check_finds_a_jump_of_strain_and_the_substeps_and_allows_a_ramp_to_zero() {
    let check = |keys: &str| Job::melt(&[8, 64], 300_000, keys).command(&["check", "case.toml", "--json"]);
    check("shear_strain = '0.1*(t > 5003)'").assert_refused(&["3.15", "6 times as many steps"]);
    let ramps = check("noise = '0.03 - t*1e-7'\ntau = '0.2 + t*1e-6'").succeeded();
    assert!(ramps.stdout.contains("\"substeps\": 2"), "{}", ramps.stdout);
}

#[test]
fn a_cadence_that_only_the_stored_case_has_can_be_unset() {
    let job = Job::melt(&[8, 8], 40, "");
    job.set("output.every=5").args(&["--stop-after", "10"]).resume().stopped();
    assert_eq!(
        job.args(&["--unset", "output.every"]).resume().succeeded().list("step"),
        [0.0, 5.0, 10.0, 40.0]
    );
}

#[test]
fn a_study_may_outlast_a_schedule() {
    let job = Job::melt(&[8, 8], 10, "tau = '0.2 - tanh(t)*t/50'\nnoise = '0.01*(1 - t/10)'");
    let words =
        ["scale", "case.toml", "--mode", "strong", "--ranks", "1", "--repeats", "1", "--steps", "200"];
    job.command(&words).succeeded();
}

#[test]
fn deep_domains_take_substeps_and_do_not_flip() {
    let job = Job::melt(&[128, 128], 2000, "f = 0.3\ntau = 0.3")
        .set("output.fields=['free_energy', 'domain_size']");
    let run = job.run();
    assert_close(run.result("free_energy"), -0.0601, 0.0006);
    assert_close(run.result("domain_size"), 5.79, 0.058);
    assert_eq!((run.result("substeps"), run.result("steps")), (2.0, 2000.0));
    assert_eq!(run.summary()["performance"]["updates"], 2 * 2000 * 128 * 128);
}

#[test]
fn a_strong_wall_or_post_takes_substeps_too() {
    let substeps = |keys: &str| Job::melt(&[12, 12], 0, keys).run().result("substeps");
    assert_eq!(substeps("walls.y = [0.2, 0.2]"), 1.0);
    // Only the corner, where two walls add up, is that deep.
    assert_eq!(substeps("walls.y = [0, 1.1]"), 1.0);
    assert_eq!(substeps("walls = { x = [1.1, 0], y = [0, 1.1] }"), 2.0);
    assert_eq!(substeps("post = [{ sphere = { center = [6, 6], radius = 2 }, affinity = 2.2 }]"), 2.0);
}

fn correlation(first: &ArrayD<f64>, second: &ArrayD<f64>) -> f64 {
    let [first, second] = [first, second].map(|psi| (psi - psi.mean().unwrap()) / psi.std(0.0));
    (first * second).mean().unwrap()
}

#[test]
fn a_run_that_starts_from_a_file_gets_new_noise() {
    let job = Job::melt(&[64, 64], 100, "tau = 0.05\nf = 0.5\nnoise = 0.02\ninitial = 0\nparticles = {}");
    let after = |stage: &crate::support::Outcome| {
        job.set(&format!("copolymer.initial={{ file = '{}' }}", stage.folder.join("fields.h5").display()))
    };
    let second = after(&job.run()).run();
    let (last, third_job) = (second.last_frame(), after(&second));
    let third = third_job.split(if ranks_or_one(2) == 2 { "2x1" } else { "1x1" }).run();
    assert_close(correlation(&last, &third.last_frame()), 0.0, 0.15);

    let terms =
        (0u64..).zip(&last).map(|(cell, &psi)| (2 * cell + 1).wrapping_mul((psi as f32).to_bits().into()));
    let start = terms.fold(0, u64::wrapping_add) % (1 << 63);
    assert!(third.text("case.toml").contains(&format!("noise_start = {start}\n")));
    third_job.args(&["--stop-after", "40"]).resume().stopped();
    third_job.resume().succeeded().assert_same_bits(&third);
    // A stage that is made from the case of the one before is the same stage.
    let file = format!("copolymer.initial={{ file = '{}' }}", second.folder.join("fields.h5").display());
    assert_eq!(Job::of_text(second.text("case.toml")).set(&file).run().checksum(), third.checksum());
    assert_eq!(third_job.set(&format!("copolymer.noise_start={start}")).run().checksum(), third.checksum());
}

#[test]
fn posts_add_their_affinity_to_the_cells_that_they_cover() {
    let posts = "post = [{ sphere = { center = [1, 8], radius = 2.2 }, affinity = 0.375 },\n\
                 { box = { lower = [0, 7], upper = [6, 9] }, affinity = -0.125 }]";
    let formula = "0.0625 + 0.375*((x-1)^2 + (y-8)^2 < 4.84) - 0.125*(x < 6)*(abs(y - 8) < 1)";
    let run = |keys: String| Job::melt(&[16, 14], 20, &keys).run().checksum();
    assert_eq!(run(format!("affinity = 0.0625\n{posts}")), run(format!("affinity = '{formula}'")));
}

#[test]
fn a_strain_formula_gives_the_flow_that_it_describes() {
    let run = |keys: &str| Job::melt(&[12, 10], 40, keys).run();
    let steady = run("shear_rate = 0.01\nshear_start = 8\noscillation = { amplitude = -0.1, period = 16 }");
    let formula = run("shear_strain = '3 + 0.01*max(0, t - 8) - 0.1*sin(2*pi*max(0, t - 8)/16)'");
    assert!(steady.last_frame().iter().zip(&formula.last_frame()).all(|(a, b)| (a - b).abs() < 1e-12));
    assert_close(formula.result("strain"), 0.32, 1e-14);
    assert_close(formula.result("shear_offset"), 3.2, 1e-13);
}

#[test]
fn a_breach_between_the_checked_steps_stops_the_run_at_its_step() {
    let job = Job::melt(&[4, 4], 40_000, "noise = '0.01 - (abs(t - 6) < 0.5)'");
    job.command(&["check", "case.toml"]).succeeded();
    job.try_run().assert_error(1, &["copolymer.noise", "step 6"]);
}

//! What the copolymer model refuses, and what it warns of.

use crate::support::Job;

#[test]
fn bad_keys_are_refused_by_name() {
    let cases: [(&str, &[&str]); 48] = [
        ("f = 1", &["copolymer.f", "between 0 and 1"]),
        ("f = 0", &["copolymer.f"]),
        ("tau = nan", &["copolymer.tau", "finite"]),
        ("v = -inf", &["copolymer.v", "finite"]),
        ("d = 0", &["copolymer.d", "above 0"]),
        ("u = -1", &["copolymer.u"]),
        ("b = -0.1", &["copolymer.b", "0 or more"]),
        ("noise = -1", &["copolymer.noise"]),
        ("initial_amplitude = -1", &["copolymer.initial_amplitude"]),
        ("electric_strength = -1", &["copolymer.electric_strength"]),
        ("initial = 0.1\ninitial_amplitude = 0.2", &["initial_amplitude", "copolymer.initial"]),
        ("initial = nan", &["copolymer.initial", "finite"]),
        ("initial = 'log(x - 3)'", &["copolymer.initial", "NaN", "(0.5, 0.5)"]),
        ("walls.y = ['1/(x - 2.5)', 0]", &["copolymer.walls.y.0", "inf", "(2.5, 0.5)"]),
        ("walls.x = [0, 0]\nshear_rate = 0.001", &["shear_rate", "walls.x"]),
        ("walls.x = [0, 0]\nshear_offset = 1", &["shear_offset", "walls"]),
        ("walls.y = [0, 0]\nshear_offset = 1", &["shear_offset", "walls"]),
        ("walls.z = [0, 0]", &["walls.z", "2D"]),
        ("walls.y = [0.2]", &["walls.y", "two affinities"]),
        ("walls.w = [0, 0]", &["walls.w", "unknown key"]),
        ("electric_strength = 0.01\nelectric_axis = 'z'", &["electric_axis", "2D"]),
        ("electric_axis = 'x'", &["electric_axis", "no effect"]),
        ("advection = 'centered'", &["advection", "no effect", "shear_rate"]),
        ("shear_start = 5", &["shear_start", "no effect"]),
        ("shear_rate = 0.001\nadvection = 'upwind'", &["upwind", "quartic"]),
        ("tau = 'x*y/100'", &["copolymer.tau", "one of x, y"]),
        ("tau = 'z/100'", &["copolymer.tau", "one of x, y"]),
        ("tau = '1/(x - 2.5)'", &["copolymer.tau", "inf", "step 0"]),
        ("tau = '0.2 - 9*t'", &["run.dt", "unstable"]),
        ("noise = 'x/100'", &["copolymer.noise", "only t"]),
        ("electric_strength = '0.01 - t'", &["electric_strength", "-0.99 in step 1", "0 or more"]),
        ("tau = '1e4*t'", &["run.dt", "step 1 would need", "1000"]),
        ("noise_start = 3", &["noise_start", "no effect"]),
        ("shear_strain = 't/100'\nshear_rate = 0.001", &["shear_strain", "shear_rate"]),
        ("shear_strain = 't/100'\nwalls.x = [0, 0]", &["shear_strain", "walls.x"]),
        ("shear_strain = 't'", &["run.dt", "Courant"]),
        ("shear_strain = 0.3", &["shear_strain", "formula in t"]),
        ("oscillation = { amplitude = 0, period = 99 }", &["oscillation.amplitude", "is 0"]),
        ("oscillation = { amplitude = 0.01, period = 7 }", &["oscillation", "7 steps"]),
        (
            "oscillation = { amplitude = 0.1, period = 99 }\n[output]\nseries_every = 13",
            &["series_every", "12 or less"],
        ),
        (
            "post = [{ sphere = { center = [4, 4], radius = 0.7 }, affinity = 1 }]",
            &["post.0", "covers no cell"],
        ),
        ("post = [{ affinity = 1 }]", &["post.0", "exactly one"]),
        ("[output]\nfields = ['loss_modulus']", &["loss_modulus", "oscillation"]),
        ("particles.search_range = 0", &["particles.search_range", "above 0"]),
        ("particles.mixed_size = -1", &["particles.mixed_size", "above 0"]),
        ("particles.phase = 'minor'", &["particles.phase", "negative"]),
        ("particles.slice = { axis = 'y', index = 1 }", &["particles.slice", "2D"]),
        ("[output]\nfields = ['label']", &["label", "[copolymer.particles]"]),
    ];
    for (keys, words) in cases {
        let job = Job::melt(&[8, 8], 1, keys);
        job.try_run().assert_refused(words);
        job.command(&["check", "case.toml"]).assert_refused(words);
    }
}

#[test]
fn bad_grids_and_runs_are_refused() {
    let job = Job::melt(&[8, 8, 8], 1, "initial = 0.1");
    let cases: [(&str, &[&str]); 13] = [
        ("grid.shape=[8, 3, 8]", &["grid.shape.1", "4 or more"]),
        ("grid.shape=[8]", &["grid.shape", "2 or 3"]),
        ("grid.shape=[1e6, 1e6, 1e6]", &["grid.shape", "2^48"]),
        ("grid.spacing=0.5", &["grid.spacing", "is 1"]),
        ("grid.size=[8, 8, 4]", &["grid.size", "is 1"]),
        ("copolymer.particles.slice={axis='z', index=8}", &["slice.index", "at most 7"]),
        ("copolymer.particles.slice={axis='x', index=0}", &["slice.axis", "y, z"]),
        ("copolymer.particles.slice={axis='y'}", &["slice.index", "missing"]),
        ("run.substeps=0", &["run.substeps", "1 or more"]),
        ("run.substeps=1001", &["run.substeps", "at most 1000"]),
        ("run.dt=0", &["run.dt", "above 0"]),
        ("run.steps=1.5", &["run.steps", "whole number"]),
        ("run.end_time=3", &["run.end_time", "run.steps"]),
    ];
    for (assignment, words) in cases {
        job.set(assignment).try_run().assert_refused(words);
    }
    job.set("grid.spacing=[1, 1.0, 1]").run();
    job.set("precision=f32").set("copolymer.initial=1e39").try_run().assert_refused(&["finite in f32"]);
}

#[test]
fn stability_limits_are_exact_and_name_a_dt_that_passes() {
    // The defaults give 0.562 in 3D and 0.71222 in 2D for each unit of dt; the fastest row here is 9.5 from the origin.
    let limits: [(&[usize], &str, f64, &str); 4] = [
        (&[8, 8, 8], "", 2.0 / 0.562, "unstable"),
        (&[8, 8], "", 2.0 / (4.0 / 3.0 * (2.0 / 3.0 - 0.14) + 0.01), "unstable"),
        (&[8, 8, 8], "electric_strength = 0.5", 2.0 / 2.562, "unstable"),
        (&[8, 20], "shear_rate = -0.1", 0.6 / 0.95, "Courant"),
    ];
    for (shape, keys, limit, word) in limits {
        let check = |dt: &str| {
            Job::melt(shape, 1, keys).set(&format!("run.dt={dt}")).command(&["check", "case.toml"])
        };
        check(&(limit * 0.9999).to_string()).succeeded();
        let refused = check(&(limit * 1.0001).to_string());
        refused.assert_refused(&["run.dt", word]);
        check(refused.stderr.rsplit("dt = ").next().unwrap().split(' ').next().unwrap()).succeeded();
    }
}

#[test]
fn doubtful_runs_get_one_warning() {
    let cases = [
        ("shear_rate = 0.02\nadvection = 'centered'", 2, "centered advection"),
        ("initial_amplitude = 0.1", 3000, "decayed to uniform"),
        ("shear_rate = 0\nshear_start = 5", 2, "no effect"),
    ];
    for (keys, steps, words) in cases {
        let run = Job::melt(&[16; 3], steps, keys).run();
        assert!(matches!(&run.warnings()[..], [warning] if warning.contains(words)), "{:?}", run.warnings());
        assert_eq!(run.stderr.matches("warning: ").count(), 1);
    }
    assert!(
        Job::melt(&[16; 3], 3000, "shear_rate = 0.002\nadvection = 'centered'").run().warnings().is_empty()
    );
}

//! Users' equations, against closed forms and published values.

mod everywhere;
mod gpu;
mod random_cases;
mod reference;
mod refusals;

use std::f64::consts::{PI, TAU};

use crate::support::{Job, Outcome, WAVES, assert_close, npy};

/// `keys` are the lines of `[equations]`.
fn case(grid: &str, run: &str, keys: &str) -> Job {
    Job::of_text(format!(
        "model = 'equations'\ngrid = {{ {grid} }}\nrun = {{ {run} }}\n[equations]\n{keys}\n"
    ))
}

fn last(run: &Outcome, name: &str) -> Vec<f64> {
    let values = run.list(name);
    values[values.len() - values.len() / run.list("time").len()..].to_vec()
}

/// The rows of the validation table that take few steps, wherever `place` runs them.
fn check_short_closed_forms(place: impl Fn(Job) -> Outcome) {
    let decay = case(
        &format!("shape = [16], size = {TAU}"),
        "steps = 100, dt = 0.01",
        "fields.u = { initial = 'sin(x)', rate = 'dxx(u)' }",
    );
    let string = case(
        "shape = [8]",
        "steps = 100, dt = 0.25",
        "fields.u = { initial = 'cos(pi*(x-0.5)/4)', acceleration = 'dxx(u)' }",
    );
    for (order, amplitude, first) in
        [(2, 0.3726130375, 0.9511287336), (4, 0.3679753329, 0.7126260585), (8, 0.3678795050, 0.6846428029)]
    {
        let order = format!("equations.order={order}");
        assert_close(last(&place(decay.set(&order)), "u")[3] / (3.5 * TAU / 16.0).sin(), amplitude, 1e-10);
        assert_close(last(&place(string.set(&order)), "u")[0], first, 1e-10);
    }
}

/// The other rows.
fn check_long_closed_forms(place: impl Fn(Job) -> Outcome) {
    let rate_of = |run: &Outcome, series: &str| {
        let (times, values) = (run.list("series_time"), run.list(series));
        let n = times.len() - 1;
        (values[n] / values[n - 1]).ln() / (times[n] - times[n - 1])
    };
    // The slowest mode between walls that lose heat has k·tan(k/2) = 1.
    let keys =
        "boundary.x = { robin = 1 }\nfields.u = { initial = 'cos(1.306542*(x-0.5))', rate = 'dxx(u)' }";
    assert_close(
        rate_of(&place(case("shape = [50], size = 1", "end_time = 0.1", keys)), "u_mean"),
        -1.70705,
        3e-4,
    );

    // A bistable front moves at (1 − 2a)/√2.
    let keys = "order = 4\nboundary.x = {}\nseries.place.integral = 'u'\n\
                fields.u = { initial = '1/(1 + exp((x - 30)/sqrt(2)))', rate = 'dxx(u) + u*(1-u)*(u-0.25)' }";
    let places = place(case("shape = [280], spacing = 0.25", "end_time = 20", keys)).list("place");
    assert_close((places[1] - places[0]) / 20.0, 2f64.sqrt() / 4.0, 1e-5);

    // Of two modes of the Brusselator, that of wavelength 2π grows, as its dispersion relation says.
    let keys = "order = 8\nseries.mode.mean = 'u*cos(x)'\nseries.other.mean = 'u*cos(x/2)'\n\
                fields.u = { initial = '3 + 1e-6*(cos(x) + cos(x/2))', rate = 'dxx(u) + 3 - 5.2*u + u^2*v' }\n\
                fields.v = { initial = 1.4, rate = '9*dxx(v) + 4.2*u - u^2*v' }";
    let turing = place(
        case(&format!("shape = [72], size = {}", 12.0 * PI), "end_time = 6", keys).set("output.interval=3"),
    );
    assert_close(rate_of(&turing, "mode"), 0.1131, 1e-4);
    assert!(rate_of(&turing, "other") < 0.0);

    // Euler's steps of an Ornstein–Uhlenbeck process have the variance 1/(2 − dt). So many cells find it to 0.8%.
    let noisy =
        place(case("shape = [32768]", "steps = 60, dt = 0.1", "fields.u = { rate = '-u', noise = 1 }"));
    assert_close(noisy.result("u_std").powi(2) * 1.9, 1.0, 0.025);
}

/// A step of 0.21 leaves a checkerboard that stays bounded.
fn check_the_audit(place: impl Fn(Job) -> Job) {
    let keys = "fields.u = { initial = '0.5 + 0.01*random(0)', rate = 'laplacian(u) + u - u^3' }";
    let job = place(case("shape = [16, 16]", "steps = 1024, scheme = 'euler'", keys));
    assert_close(job.set("run.dt=0.19").run().result("u_min"), 1.0, 1e-9);
    let unstable = job.set("run.dt=0.21").try_run();
    unstable.assert_error(1, &["u is unstable at step", "run.dt = 0.1"]);
    assert!(unstable.checkpoints().is_empty());
}

#[test]
fn equations_meet_their_closed_forms() {
    check_short_closed_forms(|job| job.run());
    check_long_closed_forms(|job| job.run());
    check_the_audit(|job| job);
}

/// The energies are those of NumPy and of py-pde.
fn check_pfhub(place: impl Fn(Job) -> Job, end_time: usize) {
    let example = Job::of_text("").command(&["example", "cahn-hilliard"]).stdout;
    let run = place(Job::of_text(example).set(&format!("run.end_time={end_time}"))).run();
    for (time, energy) in
        [(0, 319.04286), (20, 208.63200), (100, 129.61141)].into_iter().filter(|row| row.0 <= end_time)
    {
        assert_close(run.list("energy")[time], energy, 1e-5);
    }
    assert_close(run.result("c_mean"), run.list("c_mean")[0], 1e-14);
}

#[test]
fn equations_meet_the_pfhub_benchmark() {
    check_pfhub(|job| job.args(&["--threads", "1"]), 20);
}

#[test]
fn the_copolymer_as_equations_is_the_tuned_model() {
    // 80 L is the product of (1, 3, 1) along all axes, less 3 for each face and 107 at the center.
    let laplacian = |f: &str| {
        format!(
            "derived.{f}_x = 'at({f},-1,0,0) + at({f},1,0,0) + 3*{f}'\n\
             derived.{f}_xy = 'at({f}_x,0,-1,0) + at({f}_x,0,1,0) + 3*{f}_x'\n\
             derived.L_{f} = '(at({f}_xy,0,0,-1) + at({f}_xy,0,0,1) + 3*{f}_xy - 3*laplacian({f}) - 125*{f})*0.0125'\n"
        )
    };
    let keys = format!(
        "{}{}derived.gamma = 'psi*(0.14 - psi*(0.46 + 0.38*psi)) + 0.5*L_psi'\n\
         fields.psi = {{ initial = '{WAVES}', next = '0.99*psi - L_gamma' }}",
        laplacian("psi"),
        laplacian("gamma")
    );
    let restated = case("shape = [12, 10, 9]", "steps = 50", &keys).run().last_frame();
    let tuned = Job::melt(&[12, 10, 9], 50, &format!("initial = '{WAVES}'")).run().last_frame();
    assert!(tuned.std(0.0) > 0.02 && (restated - tuned).iter().all(|difference| difference.abs() < 1e-13));
}

#[test]
fn the_limit_of_equations_follows_the_chain_rule() {
    let limit = |run: &str, keys: &str| {
        let job = case("shape = [8, 9], spacing = 0.5", &format!("steps = 1{run}"), keys);
        job.command(&["check", "case.toml", "--json"]).succeeded().json()["stability"]["step_limit"]
            .as_f64()
            .unwrap()
    };
    let rate = |formula: &str| {
        2.0 / limit(", scheme = 'euler'", &format!("fields.u = {{ initial = 0.3, rate = '{formula}' }}"))
    };
    // Each term adds the magnitude of its slope, which a difference gives.
    type Function = fn(f64) -> f64;
    let terms: [(&str, Function); 16] = [
        ("sin(u)", f64::sin),
        ("cos(u)", f64::cos),
        ("tan(u)", f64::tan),
        ("asin(u)", f64::asin),
        ("acos(u)", f64::acos),
        ("atan(u)", f64::atan),
        ("sinh(u)", f64::sinh),
        ("cosh(u)", f64::cosh),
        ("tanh(u)", f64::tanh),
        ("exp(-u)", |u| (-u).exp()),
        ("log(u) + log10(u) + sqrt(u)", |u| u.ln() + u.log10() + u.sqrt()),
        ("u^2.5 + 3^u + u^3", |u| u.powf(2.5) + 3f64.powf(u) + u.powi(3)),
        ("2/u + atan2(2, u)", |u| 2.0 / u + 2f64.atan2(u)),
        ("u/7 + atan2(u, 2)", |u| u / 7.0 + u.atan2(2.0)),
        ("max(u, 1) + min(5*u, 2) + floor(u) + (u < 1)", |u| 5.0 * u),
        ("where(u > 1, 9*u, abs(u))", |u| u),
    ];
    let slopes: f64 = terms.iter().map(|(_, f)| (f(0.3 + 1e-5) - f(0.3 - 1e-5)).abs() / 2e-5).sum();
    assert_close(rate(&terms.map(|term| format!("({})", term.0)).join(" - ")), slopes, 1e-6);
    assert_close(
        rate("laplacian(laplacian(u)) + div_grad(x, u)*(y < 1)*(x > 1)*(x < 1.5)"),
        32.0 * 32.0 + 32.0 * 1.25,
        1e-9,
    );
    // A steep function of a gradient that is 0 sets no limit there.
    assert_close(rate("sqrt(dx(u)^2) + dxx(u)"), 16.0, 1e-12);
    assert_close(limit("", "fields.u.rate = 'v'\nfields.v.rate = '2*laplacian(u)'"), 2.6 / 8.0, 1e-12);
    assert_close(limit("", "fields.u.acceleration = '2*laplacian(u)'"), 2.0 / 8.0, 1e-12);
}

#[test]
fn the_default_step_of_equations_follows_sources_and_reactions() {
    let run = |end_time: u32, keys: &str| case("shape = [4]", &format!("end_time = {end_time}"), keys).run();
    let diffusion = run(1000, "fields.u.rate = 'dxx(u)'");
    assert_close(diffusion.result("dt") / diffusion.result("step_limit"), 0.5, 1e-3);
    // The stencil alone would allow steps of 10.
    let heated =
        |source: &str| run(1000, &format!("fields.u.rate = '0.01*dxx(u) + {source}'")).result("u_mean");
    assert_close(heated("exp(-((t - 503)/0.5)^2)"), PI.sqrt() / 2.0, 1e-9);
    assert_close(heated("exp(-(x - t + 300)^2)"), PI.sqrt(), 1e-9);
    assert_close(heated("(abs(t - 503) < 0.5)"), 1.0, 0.02);
    let spring = run(200, "fields.u = { initial = 1, rate = 'v' }\nfields.v.rate = '-u'");
    assert_close(spring.result("u_mean"), 200f64.cos(), 0.01);
    for end_time in [200, 2000] {
        let spring = run(end_time, "fields.u = { initial = 1, acceleration = '-u' }");
        assert_close(spring.result("u_mean"), f64::from(end_time).cos(), 0.011);
    }
    let noisy = case("shape = [32768]", "end_time = 4", "fields.u = { rate = '-u', noise = 1 }").run();
    assert_close(noisy.result("u_std").powi(2), 0.5, 0.015);
    // The reaction has no slope at the start.
    assert_close(heated("1 - u^2"), 1.0, 1e-9);
}

/// Each source is 0, or underflows, in the middle cell.
#[test]
fn the_default_step_of_equations_finds_a_pulse_anywhere() {
    let heat = |source: &str| {
        let keys = format!(
            "coefficients.far = '99*((x - 0.5)^2 + (y - 1.5)^2)'\nseries.heat.integral = 'u'\n\
             fields.u.rate = '0.01*laplacian(u) + {source}'"
        );
        case("shape = [8, 9]", "end_time = 400", &keys).args(&["--threads", "1"]).run().result("heat")
    };
    assert_close(heat("exp(-99*(x - 0.5)^2 - ((t - 203)/0.5)^2 - 99*(y - 1.5)^2)"), PI.sqrt() / 2.0, 1e-9);
    assert_close(heat("exp(-(far + (t - 203)^2)*4)"), PI.sqrt() / 2.0, 1e-9);
    assert_close(heat("(t > 202.5)*(x < 1)*(t < 203.5)"), 9.0, 0.2);
    assert_close(heat("(9*(x - 1.5)^2 + (t - 203)^2 + 9*(y - 6.5)^2 < 0.25)"), 1.0, 0.02);
}

#[test]
fn the_default_step_of_equations_suits_their_stiffest_time() {
    let job = |run: &str, factor: &str| {
        case("shape = [32]", run, &format!("fields.u = {{ initial = 'x < 8', rate = '{factor}*dxx(u)' }}"))
    };
    for factor in ["(1 + 3*exp(-((t - 500)/20)^2))", "where(abs(t - 500) < 15, 4, 1)", "t/250"] {
        let run = job("end_time = 1000", factor).run();
        assert_close(run.result("u_max"), 0.25, 1e-9);
        assert_close(run.result("dt"), 2.6 / 16.0 / 2.0, 1e-3);
    }
    // A run of so many steps need not suit times that it never reaches.
    let counted = job("steps = 100", "exp(t)").run();
    assert!((1.0..3.0).contains(&counted.result("time")) && counted.result("u_max") < 1.0);
}

#[test]
fn equations_are_scaled_projected_and_submitted() {
    let job = case(
        "shape = [8, 16]",
        "steps = 9",
        "fields.u = { initial = 'random(0)', rate = 'laplacian(u) - u^3' }",
    );
    let command = |words: &str| job.command(&words.split(' ').collect::<Vec<_>>()).succeeded();
    let study = "scale case.toml --backend cpu --repeats 1 --mode strong --ranks 1 --steps 9";
    let rows = |name: &str| std::fs::read_to_string(job.path(name)).unwrap();
    command(&format!("{study} --out measured"));
    assert_eq!(rows("measured/scaling.csv").lines().count(), 2);
    command(&format!("{study} --out projected --project --latency 1ms --bandwidth 1GB/s --tasks-per-node 1"));
    let projection = rows("projected/projection.csv");
    let cell = |row: usize, name: &str| -> f64 {
        let column = projection.lines().next().unwrap().split(',').position(|title| title == name).unwrap();
        projection.lines().nth(row).unwrap().split(',').nth(column).unwrap().parse().unwrap()
    };
    assert_eq!([cell(1, "message_bytes"), cell(2, "ranks")], [0.0, 2.0]);
    assert!(cell(2, "message_bytes") >= 128.0 && cell(2, "link_seconds") > 0.0, "{projection}");
    assert!(command("submit case.toml --out queued --nodes 2 --dry-run").stdout.contains("--nodes=2\n"));
}

#[test]
fn unstable_equations_never_finish() {
    let spike = |key: &str, formula: &str| format!("fields.u = {{ initial = 'x < 1', {key} = '{formula}' }}");
    // The equation stiffens with another field, long after its limit was found. A huge third field hides nothing.
    let aging = |formula: &str| format!("{}\nfields.age.rate = '1'\n", spike("rate", formula));
    let stiffening =
        aging("tanh((0.1 + age/50)*dxx(u)) + 1e-30*n") + "fields.n = { initial = 1e20, rate = '0' }";
    case("shape = [16]", "end_time = 400", &stiffening)
        .try_run()
        .assert_error(1, &["u is unstable at step", "stiffened"]);
    // This instability comes and goes between two audits.
    let passing = case("shape = [16]", "end_time = 1000", &aging("where(abs(age - 500) < 15, 4, 1)*dxx(u)"));
    passing.try_run().assert_error(1, &["u is unstable at step 2048", "leapt"]);
    // 1/(1 − t) has its pole in the last step.
    let pole = |end: &str| case("shape = [4]", end, "fields.u = { initial = 1, rate = 'u^2' }").try_run();
    for end in ["end_time = 1.005", "end_time = 1.0001"] {
        pole(end).assert_error(1, &["u is unstable at step 100", "blow up"]);
    }
    assert_close(pole("end_time = 0.95").succeeded().result("u_mean"), 20.0, 1e-3);
    let rootless = case("shape = [4]", "end_time = 1", &spike("rate", "dxx(u) - sqrt(u - 2)")).try_run();
    rootless.assert_error(2, &["equations.fields.u.rate is not finite at the start"]);
    let relay = case("shape = [4]", "end_time = 10", "fields.u.rate = 'dxx(u) + where(u < 1, 1, -1)'");
    relay.try_run().assert_error(1, &["raise run.max_step_error"]);
    let wave = case("shape = [16]", "steps = 40, dt = 1.01", &spike("acceleration", "dxx(u)")).try_run();
    wave.assert_error(1, &["u is unstable at step 32", "run.dt = 0.5"]);
    assert!(wave.warns("run.dt = 1.01 is above 1"));
    let map =
        case("shape = [16]", "steps = 9", &spike("next", "log(u + 2) - 2")).set("output.every=1").try_run();
    map.assert_error(1, &["u is not finite by step 3"]);
    assert!(map.list("u").iter().all(|value| value.is_finite()));
    assert!(
        case("shape = [16]", "steps = 5, dt = 0.5, scheme = 'euler'", &spike("rate", "-u"))
            .run()
            .warns("step error of u reached 0.14")
    );
}

#[test]
fn equations_take_files_and_store_what_is_asked() {
    let keys = "boundary.x = { value = 0 }\nparameters.push = { file = 'push.csv' }\ncoefficients.mass = { file = 'mass.npy' }\n\
                coefficients.twice = '2*mass'\nderived.root = 'sqrt(x)'\n\
                fields.Z = { initial = { file = 'start.txt' }, initial_rate = 3, acceleration = 'push/mass', units = 'm' }\n\
                series = { speed = { probe = 'velocity(Z)', point = [0.3] }, top.max = 'Z', Root.mean = 'root' }";
    let job = case("shape = [4], spacing = 0.1, origin = -0.1", "end_time = 0.3, dt = 0.1", keys);
    std::fs::write(job.path("push.csv"), "0,8\n0.3,8\n").unwrap();
    std::fs::write(job.path("start.txt"), "1\n2\n8\n4\n").unwrap();
    std::fs::write(job.path("mass.npy"), npy("|u1", false, "4,", vec![1, 2, 8, 4])).unwrap();
    let run = job.run();
    // Leapfrog is exact under a constant force.
    assert_close(run.result("speed"), 3.0 + 2.0 * 0.3, 1e-13);
    assert_close(run.result("top"), 8.0 + 3.0 * 0.3 + 0.3 * 0.3 / 2.0, 1e-13);
    assert_close(run.list("x")[0], -0.05, 1e-15);
    assert!(run.result("time") == 0.3 && run.list("Root")[1].is_nan() && !run.file().link_exists("twice"));
    let chosen = job.set("output.fields=['twice', 'root', 'Z']").run();
    assert_eq!((chosen.list("twice"), chosen.list("root").len()), (vec![2.0, 4.0, 16.0, 8.0], 8));
    job.set("run.end_time=0.4").try_run().assert_refused(&["equations.parameters.push"]);
    job.command(&["plot", "out0"]).succeeded();
    assert!(
        ["fields", "history", "series"]
            .iter()
            .all(|name| job.path(format!("out0/plots/{name}.png")).exists())
    );
}

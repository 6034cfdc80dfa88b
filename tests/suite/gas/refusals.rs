//! Input that is refused before anything is written, and input that is warned of.

use super::{MICROCHANNEL, flow};
use crate::support::Job;

#[test]
fn bad_input_is_refused_with_its_key() {
    let (plates, duct, channel) =
        (flow(&[16], "delta = 1"), flow(&[16, 8], "delta = 1"), Job::of_text(MICROCHANNEL));
    let (polygon, annulus) = (duct.set("gas.section=polygon"), duct.set("gas.section=annulus"));
    let listed = channel.set("gas.channel.inlet_pressure=[2, 1]");
    let heated = channel.set("gas.channel.inlet_temperature=300").set("gas.channel.outlet_temperature=400");
    for (job, change, words) in [
        (&plates, "grid.shape=[4, 4, 4]", &["grid.shape", "1 or 2"][..]),
        (&plates, "grid.shape=[1]", &["grid.shape", "2 or more"]),
        (&plates, "grid.size=0", &["grid.size"]),
        (&plates, "output.every=1", &["output.every"]),
        (&plates, "run.tolerance=0", &["run.tolerance"]),
        (&plates, "run.max_iterations=0", &["run.max_iterations"]),
        (&plates, "gas={}", &["gas.delta", "missing"]),
        (&plates, "gas.delta=[]", &["gas.delta", "empty"]),
        (&plates, "gas.delta=[1, -1]", &["gas.delta.1"]),
        (&plates, "gas.delta=nan", &["gas.delta", "finite"]),
        (&plates, "gas.delta=0", &["diverges"]),
        (&plates, "gas.delta=10001", &["at most 10000"]),
        (&plates.set("precision=f32"), "gas.delta=101", &["f64"]),
        (&plates, "gas.accommodation=0", &["gas.accommodation"]),
        (&plates, "gas.accommodation=1.1", &["gas.accommodation"]),
        (&plates, "gas.speeds=7", &["gas.speeds"]),
        (&plates, "gas.angles=8", &["gas.angles", "duct"]),
        (&plates, "gas.section=ellipse", &["gas.section", "duct"]),
        (&plates, "gas.collision=shakov", &["did you mean `shakhov`"]),
        (&duct, "gas.angles=10", &["multiple of 4"]),
        (&duct, "gas.drive=wall", &["plates"]),
        (&duct.set("gas.section=ellipse"), "run.solver=source", &["run.solver", "plates and rectangles"]),
        (&plates, "run.solver=chords", &["run.solver", "plates"]),
        (&duct, "gas.accommodation=1e-7", &["gas.accommodation", "at least"]),
        (&duct, "grid={size=1}", &["grid.size", "[width, height]"]),
        (&duct, "grid.size=[1e7, 1]", &["gas.section", "plates"]),
        (&duct, "gas.section=Tube", &["\"ellipse\"", "diameter twice"]),
        (&duct, "gas.radius_ratio=0.5", &["gas.radius_ratio", "annulus"]),
        (&annulus, "gas.delta=1", &["gas.radius_ratio", "missing"]),
        (&annulus, "gas.radius_ratio=0.9999", &["0.01 to 0.999"]),
        (&annulus.set("gas.radius_ratio=0.5"), "grid.size=[2, 1]", &["square"]),
        (&annulus.set("gas.radius_ratio=0.5"), "gas.delta=20001", &["at most 20000"]),
        (&listed, "gas.channel.outlet_pressure=[]", &["outlet_pressure", "empty"]),
        (&listed, "gas.channel.outlet_pressure=[1]", &["outlet_pressure", "list of 2"]),
        (&listed, "gas.channel.outlet_pressure=1.5", &["inlet_pressure.1", "swap"]),
        (&channel, "gas.channel.inlet_temperature=300", &["outlet_temperature", "missing"]),
        (&channel, "gas.channel.viscosity_exponent=0.5", &["no effect"]),
        (&heated, "gas.channel.temperature=300", &["remove one"]),
        (&heated, "gas.channel.viscosity_exponent=75", &["at most 1.5"]),
        (&duct, "gas.vertices=[[0, 0], [1, 0], [0, 1]]", &["polygon"]),
        (&polygon, "gas.speeds=8", &["gas.vertices", "missing"]),
        (&polygon, "gas.vertices=[[0, 0], [1, 0], [0.3, 0.3], [0, 1]]", &["convex"]),
        (&polygon, "gas.vertices=[[0, 0], [1, 1], [1, 0], [0, 1]]", &["cross"]),
        (&polygon, "gas.vertices=[[0.5, 1], [0.2, 0], [1, 0.6], [0, 0.6], [0.8, 0]]", &["cross"]),
        (&polygon, "gas.vertices=[[0, 0], [0.5, 0.5], [1, 1]]", &["no area"]),
        (&polygon, "gas.vertices=[[0, 0], [0, 0], [0, 0]]", &["no area"]),
        (&polygon, "gas.vertices=[[0, 0], [1.1, 0], [0, 1]]", &["gas.vertices.1", "outside"]),
        (&channel, "gas.delta=1", &["remove one"]),
        (&channel, "gas.drive=temperature", &["pressure"]),
        (&channel, "grid={shape=[8, 8]}", &["meters"]),
        (&channel, "gas.channel.outlet_pressure=2e5", &["above outlet_pressure"]),
        (&channel, "gas.channel.outlet_pressure=-1", &["outlet_pressure"]),
        (&channel, "gas.channel.species=neon", &["argon"]),
        (&channel, "gas.channel.points=0", &["points"]),
        (&channel, "gas.channel.temperature=0", &["temperature"]),
        (&channel.set("run.solver=accelerated"), "precision=f32", &["f64"]),
        (
            &channel.args(&["--unset", "gas.channel.species"]),
            "gas.channel.molar_mass=0.02",
            &["viscosity", "missing"],
        ),
    ] {
        job.set(change).try_run().assert_refused(words);
    }
    duct.set("grid.shape=[1e6, 1e6]").try_run().assert_refused(&["the case needs"]);
}

#[test]
fn doubtful_cases_are_warned_of() {
    for (job, words) in [
        (flow(&[16], "delta = 400\nspeeds = 128"), "δh = 20"),
        (
            flow(&[16, 16], "delta = 1\nsection = 'polygon'\nvertices = [[0, 0], [1, 0], [0, 0.5]]"),
            "0.500 of the grid's",
        ),
        (flow(&[64], "delta = 100").set("run={solver='source', tolerance=1e-6}"), "stops too early"),
        (
            flow(&[64], "delta = 1\naccommodation = 0.001").set("run={solver='source', tolerance=1e-5}"),
            "stops too early",
        ),
        (flow(&[64], "delta = 1").set("run.tolerance=1e8"), "stops too early"),
        (flow(&[64], "delta = 1").set("run.tolerance=1e-30"), "rounding"),
        (flow(&[64, 64], "delta = 100\nspeeds = 16"), "too few"),
        (flow(&[200_000], "delta = 1").set("precision=f32"), "in f32"),
        (flow(&[64], "delta = 1e-4\nspeeds = 128"), "raise gas.speeds"),
        (flow(&[64, 8], "delta = 0\nangles = 128").set("grid.size=[100, 1]"), "gas.angles"),
        (
            Job::of_text(MICROCHANNEL).set("gas.channel.molar_mass=28").set("gas.channel.inlet_pressure=1"),
            "kg/mol",
        ),
        (
            Job::of_text(MICROCHANNEL).set("gas.channel.temperature=20").set("gas.channel.inlet_pressure=1"),
            "kelvin",
        ),
    ] {
        assert!(job.command(&["check", "case.toml"]).succeeded().stderr.contains(words), "{words}");
    }
}

#[test]
fn a_stored_run_that_names_source_iteration_for_a_tube_goes_on() {
    let case = "# The case as halite ran it.\nmodel = 'gas'\ngrid.shape = [8, 8]\nrun.solver = 'source'\n\
                gas = { section = 'ellipse', delta = 2 }";
    let job = Job::of_text(case);
    std::fs::create_dir(job.path("kept")).unwrap();
    std::fs::write(job.path("kept/case.toml"), case).unwrap();
    let flow_rate = job.resume().succeeded().summary()["results"]["flow_rate"][0].as_f64().unwrap();
    crate::support::assert_close(flow_rate, 0.72914, 2e-4);
}

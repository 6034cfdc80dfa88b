//! Input that is refused before anything is written, and input that is warned of.

use super::{MICROCHANNEL, flow};
use crate::support::Job;

#[test]
fn bad_input_is_refused_with_its_key() {
    let (plates, duct, channel) =
        (flow(&[16], "delta = 1"), flow(&[16, 8], "delta = 1"), Job::of_text(MICROCHANNEL));
    let polygon = duct.set("gas.section=polygon");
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
        (&duct.set("gas.section=ellipse"), "gas.accommodation=0.9", &["exactly 1"]),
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
        (&channel, "gas.channel.outlet_pressure=1e5", &["above outlet_pressure"]),
        (&channel, "gas.channel.outlet_pressure=-1", &["outlet_pressure"]),
        (&channel, "gas.channel.species=neon", &["argon"]),
        (&channel, "gas.channel.points=0", &["points"]),
        (&channel, "gas.channel.temperature=0", &["temperature"]),
        (&channel, "precision=f32", &["f64"]),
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
        (flow(&[16], "delta = 400"), "δh = 20"),
        (flow(&[16, 16], "delta = 4\nsection = 'ellipse'"), "δh = 0.2"),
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
        (flow(&[64], "delta = 1e-4"), "gas.speeds to 1280"),
        (flow(&[64, 8], "delta = 0").set("grid.size=[100, 1]"), "gas.angles"),
        (Job::of_text(MICROCHANNEL).set("gas.channel.molar_mass=28"), "kg/mol"),
        (Job::of_text(MICROCHANNEL).set("gas.channel.temperature=20"), "kelvin"),
        (Job::of_text(MICROCHANNEL).set("gas.channel.length=1e-4"), "end effects"),
    ] {
        assert!(job.command(&["check", "case.toml"]).succeeded().stderr.contains(words), "{words}");
    }
}

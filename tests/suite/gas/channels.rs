//! Channels in SI units: conductances, pumps, their ends, and flows that are too fast.

use std::f64::consts::PI;

use super::sections::ACCURACY;
use super::{MICROCHANNEL, assert_results, flow};
use crate::support::{Job, assert_close, ranks_or_one};

const TUBE: &str = include_str!("../../../inputs/gas/tube.toml");
const PUMP: &str = include_str!("../../../inputs/gas/knudsen-pump.toml");

fn between(job: &Job, inlet: &str, outlet: &str) -> Job {
    job.set(&format!("gas.channel.inlet_pressure={inlet}"))
        .set(&format!("gas.channel.outlet_pressure={outlet}"))
}

fn coarse(case: &str) -> Job {
    Job::of_text(case).set("grid.shape=[4, 4]")
}

/// The references integrate along the channel with flow rates from collocation.
pub fn check_channels(place: impl Fn(Job) -> Job) {
    let tube = between(&place(Job::of_text(TUBE)), "100", "90");
    let (piece, whole) = (tube.set("gas.channel.ends=false").run(), tube.run());
    assert_close(piece.result("conductance") / 0.05329, 1.0, ACCURACY);
    assert_close(piece.result("end_factor"), 0.9833, 1e-4);
    assert_close(whole.result("conductance") / 0.0524, 1.0, ACCURACY);
    assert_close(whole.result("throughput") / whole.result("conductance"), 10.0, 1e-9);
    assert!(whole.warns("inertia takes 1.7%"), "{}", whole.stderr);
    // A piece of a line has no entrance at which to speed the gas up.
    assert!(piece.warnings().is_empty() && !piece.stdout.contains("heat_flow_rate"));

    let pump = between(&place(Job::of_text(PUMP)), "1e3", "1e3").set("gas.channel.ends=false").run();
    assert_close(pump.result("mass_flow") / 1.9671e-15, 1.0, ACCURACY);
    assert_close((pump.result("zero_flow_pressure_ratio") - 1.0) / 0.14145, 1.0, ACCURACY);
    assert!(
        pump.summary()["results"]["collision"] == "shakhov"
            && pump.summary()["results"]["conductance"].is_null()
    );

    let micro = place(Job::of_text(MICROCHANNEL)).set("gas.channel.ends=false").run();
    assert_close(micro.result("mass_flow") / 8.397e-10, 1.0, ACCURACY);
    assert_close(micro.result("throughput") / (8.397e-10 * 8.314462618 * 293.15 / 0.0280135), 1.0, ACCURACY);
}

#[test]
fn channels_have_their_reference_values() {
    check_channels(|job| job);
}

#[test]
#[ignore = "it repeats the tables under MPI"]
fn sections_and_channels_have_their_reference_values_on_three_ranks() {
    super::sections::check_sections(|job| job.ranks(3));
    check_channels(|job| job.ranks(3));
}

#[test]
fn an_orifice_is_refused_and_a_pump_of_molecules_is_warned_of() {
    coarse(TUBE).set("gas.channel.length=1e-4").try_run().assert_refused(&["gas.channel.length", "orifice"]);
    assert!(coarse(PUMP).set("gas.channel.species=air").run().warns("molecules"));
    assert!(!coarse(PUMP).run().warns("molecules"));
}

#[test]
fn a_conductance_curve_runs_from_clausing_to_poiseuille() {
    let job = coarse(TUBE).set("gas.channel.length=0.25");
    let run = between(&job, "[1e-6, 1e6, 0.5]", "[1e-6, 1e6, 0]").run();
    let conductance = run.results("conductance");
    // Cole (1977) gives a tube of 10 diameters the transmission probability 0.109304.
    let orifice = PI * 0.0125f64.powi(2) * (8.314462618 * 293.15 / (2.0 * PI * 0.0280135)).sqrt();
    assert_close(conductance[0] / (0.109304 * orifice), 1.0, 0.01);
    let viscous = PI * 0.0125f64.powi(4) * 1e6 / (8.0 * 17.52e-6 * (0.25 + 1.36 * 0.0125));
    assert_close(conductance[1] / viscous, 1.0, 1e-3);
    // A single pair is solved at its own pressures, without the table.
    assert_close(conductance[2] / between(&job, "0.5", "0").run().result("conductance"), 1.0, 1e-4);
    assert_eq!(run.results("mass_flow")[..2], [0.0; 2]);
    assert_eq!((run.list("conductance"), run.list("mean_pressure")), (conductance, vec![1e-6, 1e6, 0.25]));
    assert_eq!(run.list("outlet_pressure"), [1e-6, 1e6, 0.0]);

    job.without_arguments().command(&["plot", &run.folder.to_string_lossy()]).succeeded();
    assert!(run.folder.join("plots/channel.png").exists());
}

#[test]
fn a_pump_stalls_at_its_pressure_ratio_and_runs_backward_when_turned_around() {
    let job = coarse(PUMP).set("gas.channel.ends=false");
    let run = between(&job, "[1e-3, 1e4, 1e9, 1e4]", "[1e-3, 1e4, 1e9, 0]").run();
    let (flows, ratios) = (run.results("mass_flow"), run.results("zero_flow_pressure_ratio"));
    // Knudsen's law for free molecules; and Maxwell's creep, with Shakhov's coefficient of 1.175.
    assert_close(ratios[0] / (400.0f64 / 300.0).sqrt(), 1.0, 1e-4);
    let viscosity_over_temperature =
        22.29e-6 * (400f64.powf(0.81) - 300f64.powf(0.81)) / (0.81 * 293.15f64.powf(0.81));
    assert_close(flows[2] / (1.175 * PI * 0.25e-12 * viscosity_over_temperature / 1e-4), 1.0, ACCURACY);

    let stalled = between(&job, "1e4", &(1e4 * ratios[1]).to_string()).run();
    assert_close(stalled.result("mass_flow") / flows[1], 0.0, 1e-4);
    let turned = job.set("gas.channel.inlet_temperature=400").set("gas.channel.outlet_temperature=300");
    assert_results(&between(&turned, "[1e4, 1e-9]", "1e4").run(), "mass_flow", &[-flows[1], -flows[3]], 1e-4);
}

#[test]
fn swept_plates_pump_by_reciprocity_on_several_ranks_and_across_a_resume() {
    let job = Job::of_text(PUMP).set("grid.size=[1e-6]").set("gas={}").set(
        "gas.channel={species='argon', length=1e-2, inlet_temperature=300, outlet_temperature=300.3, inlet_pressure=[8e5], outlet_pressure=8e5, ends=false}",
    );
    job.args(&["--stop-after", "2"]).resume().stopped();
    let run = job.ranks(ranks_or_one(2)).resume().succeeded();
    let speed = (2.0 * 8.314462618 * 300.15 / 0.039948f64).sqrt();
    let delta = 8e5 * 1e-6 / (22.29e-6 * (300.15 / 293.15f64).powf(0.81) * speed);
    let creep =
        flow(&[128], &format!("drive = 'temperature'\ndelta = {delta}")).run().results("flow_rate")[0];
    assert_results(&run, "mass_flow", &[1e-12 / speed * creep * 8e5 / 300.15 * 0.3 / 1e-2], 1e-4);
}

#[test]
fn a_flow_that_is_not_slow_is_refused_and_leaves_no_results() {
    let choked = flow(
        &[64, 64],
        "channel = { species = 'nitrogen', length = 1, inlet_pressure = 1e5, outlet_pressure = 0 }",
    )
    .set("grid.size=[0.01, 0.01]");
    choked.try_run().assert_refused(&["not slow", "100000 Pa to 0 Pa", "turbulent"]);
    choked.command(&["check", "case.toml"]).assert_refused(&["not slow"]);

    // Only the solution shows that the second pair is too fast.
    let close = between(&coarse(TUBE), "[100, 100]", "[99, 25]");
    close.command(&["check", "case.toml"]).succeeded();
    close
        .ranks(ranks_or_one(2))
        .try_run()
        .assert_refused(&["not slow from 100 Pa to 25 Pa (", "inertia takes"]);

    let sonic = coarse(TUBE)
        .set("gas.channel={species='air', length=0.01, inlet_pressure=10, outlet_pressure=0, ends=false}");
    sonic.try_run().assert_refused(&["not slow", "inertia"]);

    let keys = "speeds = 32\nchannel = { species = 'nitrogen', length = 1, inlet_pressure = 23, outlet_pressure = 0 }";
    let swept = flow(&[64], keys).set("grid.size=0.025").try_run();
    swept.assert_error(2, &["not slow from 23 Pa to 0 Pa"]);
    assert!(swept.summary()["results"]["mass_flow"].is_null());
}

#[test]
fn a_stopped_run_of_the_first_release_solves_its_stairs_again() {
    let job = Job::of_text("");
    std::fs::write(job.path("stairs.tar.gz"), include_bytes!("../../release-1/stairs.tar.gz")).unwrap();
    assert!(job.tool("tar").args(["-xzf", "stairs.tar.gz"]).status().unwrap().success());
    let mut run =
        job.command(&["run", "case.toml", "--out", "run", "--resume", "--backend", "cpu"]).succeeded();
    run.folder = job.path("run");
    assert_eq!(run.steps_of_jobs(), [[0, 2], [2, 4]]);
    // It had no ends, and keeps to that.
    assert_close(run.result("conductance") / 0.05329, 1.0, ACCURACY);
    let anew = Job::of_text(run.text("case.toml")).run();
    assert_eq!(run.checksum(), anew.checksum());
    assert_eq!(format!("{:?}", run.list("velocity")), format!("{:?}", anew.list("velocity")));
}

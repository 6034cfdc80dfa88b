//! Case files as people write and save them, and overrides.

use crate::support::Job;

const CASE: &str = "model = \"copolymer\"\n\n[grid]\nshape = [8, 10]\n\n[run]\nsteps = 20\n\n\
                    [copolymer]  # naïve\nshear_rate = 0.01\nadvection = \"centered\"\nu = 1.0\n";

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let expected = Job::of_text(CASE).run();
    let utf16: Vec<u8> = format!("\u{FEFF}{CASE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let edited = [
        format!("\u{FEFF}{}", CASE.replace('\n', "\r\n")),
        CASE.replace('\n', "\r"),
        CASE.replace("1.0", "1").replace("20", "2e1").replace("[8, 10]", "[8.0, 1e1]"),
        CASE.replace("\"centered", "\"Centred").replace("\"copolymer", "\"COPOLYMER"),
        CASE.replace("steps = 20", "end_time = 20.2"),
    ];
    for bytes in edited.map(String::into_bytes).into_iter().chain([utf16]) {
        Job::of_text(bytes).run().assert_same_bits(&expected);
    }
}

#[test]
fn mistakes_are_shown_with_their_file_line_and_remedy() {
    let cases: [(&str, &str, &[&str]); 11] = [
        ("shear_rate", "sheer_rate", &["case.toml:10", "did you mean `shear_rate`"]),
        ("[grid]", "[gird]", &["case.toml:3", "did you mean `grid`"]),
        ("steps = 20", "steps = \"20\"", &["case.toml:7", "whole number"]),
        ("steps = 20", "", &["run.steps", "missing"]),
        ("u = 1.0", "u = 1,0", &["case.toml:12", "not valid TOML", "u = 1,0"]),
        ("u = 1.0", "u = 1.0\nu = 2.0", &["case.toml:13", "duplicate"]),
        ("u = 1.0", "initial = 'sin(2x)'", &["case.toml:12", "character 6"]),
        ("u = 1.0", "initial = 'sine(x)'", &["`sine`", "`sin"]),
        ("u = 1.0", "[output]\nfields = ['psi',\n 'phi']", &["case.toml:14", "`phi`", "`psi`"]),
        ("\"copolymer\"", "\"polymer\"", &["case.toml:1", "copolymer"]),
        ("model = \"copolymer\"", "", &["model", "missing"]),
    ];
    for (old, new, words) in cases {
        Job::of_text(CASE.replace(old, new)).try_run().assert_refused(words);
    }
    Job::of_text(CASE).command(&["run", "absent.toml"]).assert_refused(&["absent.toml"]);
    Job::of_text(b"\x89HDF\r\n\x1a\n\0\0").try_run().assert_refused(&["case.toml:1", "not valid text"]);
    let windows_1252: Vec<u8> = CASE.chars().map(|letter| letter as u8).collect();
    Job::of_text(windows_1252).try_run().assert_refused(&["case.toml:9", "not valid text", "UTF-8"]);
}

#[test]
fn the_size_limit_is_16_mib() {
    let padded = |length: usize| format!("{CASE}{}", "#".repeat(length - CASE.len()));
    Job::of_text(padded(16 << 20)).run();
    Job::of_text(padded((16 << 20) + 1)).try_run().assert_refused(&["16 MiB"]);
    Job::of_text(format!("a = {}", "[".repeat(1 << 20))).try_run().assert_refused(&["not valid TOML"]);
}

#[test]
fn overrides_give_what_editing_the_file_would() {
    let job = Job::of_text(CASE);
    let edited = CASE
        .replace("[8, 10]", "[8, 12]")
        .replace("centered", "quartic")
        .replace("u = 1.0", "walls.y = [0.1, 'x/40']");
    let overridden =
        job.set("grid.shape.1=12").set("copolymer.advection=quartic").set("copolymer.walls.y=[0.1, 0]");
    let overridden = overridden.set("copolymer.walls.y.1=x/40").args(&["--unset", "copolymer.u"]);
    overridden.run().assert_same_bits(&Job::of_text(edited).run());

    job.set("copolymer.tua=1").try_run().assert_refused(&["--set copolymer.tua", "`tau`"]);
    job.set("grid.shape.2=4").try_run().assert_refused(&["2 items"]);
    job.set("run.steps.x=4").try_run().assert_refused(&["no part `x`"]);
    job.set("run.steps").try_run().assert_refused(&["KEY=VALUE"]);
    job.args(&["--unset", "run.step"]).try_run().assert_refused(&["does not set", "steps"]);
}

#[test]
fn every_key_changes_the_result() {
    let job = Job::melt(&[8, 8, 8], 5, "shear_rate = 0.01\nelectric_strength = 0.01");
    let copolymer = [
        "tau=0.3",
        "f=0.45",
        "a=1",
        "v=2",
        "u=0.3",
        "d=0.4",
        "b=0",
        "initial=x/9",
        "initial_amplitude=0.5",
        "shear_rate=0.02",
        "shear_start=2",
        "shear_origin=1",
        "shear_offset=1",
        "advection=centered",
        "walls.y=[0, 0]",
        "walls.z=[0, 0]",
        "noise=0.01",
        "electric_strength=0.02",
        "electric_axis=x",
    ];
    let others = ["precision=f32", "run.steps=6", "run.dt=0.5", "run.seed=1"].map(String::from);
    let mut checksums = std::collections::BTreeSet::from([job.run().checksum()]);
    for assignment in copolymer.map(|key| format!("copolymer.{key}")).into_iter().chain(others) {
        assert!(checksums.insert(job.set(&assignment).run().checksum()), "{assignment}");
    }
}

//! What was released keeps working. `tests/release-1/README.md` describes the files.

use serde_json::Value;

use crate::sediment::percent_apart;
use crate::support::{Job, Outcome};

const MODELS: [&str; 5] = ["copolymer", "sediment", "heat", "gas", "xray"];
/// Multigrid and the gas stop at their cases' tolerance of 1e-10, and the rest agree to rounding.
const TOLERANCE: f64 = 1e-8;

fn lists(text: &str) -> impl Iterator<Item = (Vec<&str>, Vec<&str>)> {
    let halves = text.lines().map(|line| line.split_once(": ").unwrap());
    halves.map(|(owner, names)| (owner.split(' ').collect(), names.split(' ').collect()))
}

fn words(text: &str) -> Vec<&str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter)).collect()
}

#[test]
fn commands_keep_their_options() {
    for (command, options) in lists(include_str!("../release-1/options.txt")) {
        let help = Job::of_text("").command(&[command[0], "--help"]).succeeded().stdout;
        let defined = help.lines().filter(|line| line.trim_start().starts_with('-'));
        let defined: Vec<_> = defined.flat_map(words).collect();
        for option in options {
            assert!(defined.contains(&option), "halite {} has lost {option}", command[0]);
        }
    }
}

#[test]
fn cases_keep_their_keys() {
    for (owner, keys) in lists(include_str!("../release-1/keys.txt")) {
        let (case, table) = (Job::of_text("").command(&["example", owner[0]]).stdout, owner[1]);
        let job = owner[2..].iter().fold(Job::of_text(case), |job, assignment| job.set(assignment));
        let refusal = job.set(&format!("{table}.zzzzzzzz=1")).command(&["check", "case.toml"]);
        refusal.assert_refused(&[&format!("{table}.zzzzzzzz: unknown key; valid: ")]);
        let valid = words(refusal.stderr.split("valid: ").nth(1).unwrap());
        for key in keys {
            assert!(valid.contains(&key), "{table} has lost {key}");
        }
    }
}

/// A job whose folder holds the stored runs.
fn stored() -> Job {
    let job = Job::of_text("");
    std::fs::write(job.path("runs.tar.gz"), include_bytes!("../release-1/runs.tar.gz")).unwrap();
    assert!(job.tool("tar").args(["-xzf", "runs.tar.gz"]).status().unwrap().success());
    job
}

fn resume(job: &Job, folder: &str) -> Outcome {
    let mut run = job.command(&[
        "run",
        &format!("{folder}/case.toml"),
        "--out",
        folder,
        "--resume",
        "--backend",
        "cpu",
    ]);
    run.folder = job.path(folder);
    run
}

fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(entries) => entries.iter().flat_map(numbers).collect(),
        Value::Object(entries) => entries.values().flat_map(numbers).collect(),
        _ => Vec::from_iter(value.as_f64()),
    }
}

#[track_caller]
fn assert_agree(name: &str, found: &[f64], expected: &[f64]) {
    let scale = expected.iter().fold(1.0, |scale: f64, value| scale.max(value.abs()));
    let agree = |(a, b): (&f64, &f64)| (a - b).abs() <= TOLERANCE * scale || (a.is_nan() && b.is_nan());
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(agree),
        "{name}: {found:?} {expected:?}"
    );
}

#[test]
fn stopped_runs_resume_to_the_results_of_their_time() {
    let job = stored();
    for model in MODELS.into_iter().filter(|model| !["copolymer", "sediment"].contains(model)) {
        let resumed = resume(&job, &format!("stopped/{model}")).succeeded();
        assert!(resumed.steps_of_jobs()[1][0] > 0, "{model} started again");
        let mut then = resumed.clone();
        then.folder = job.path(format!("finished/{model}"));
        // Multigrid restarts from the temperature alone, and so takes another way to it.
        let is_of_way = |name: &str| {
            model == "heat" && ["report", "iteration", "steps"].iter().any(|word| name.contains(word))
        };
        for (name, value) in
            then.summary()["results"].as_object().unwrap().iter().filter(|(name, _)| !is_of_way(name))
        {
            assert_agree(name, &numbers(&resumed.summary()["results"][name]), &numbers(value));
        }
        // The gas's heat flux had a zigzag, which the tests of that model show to be removed.
        let has_changed = |name: &str| is_of_way(name) || (model == "gas" && name == "/heat_flux");
        for data in then.file().datasets().unwrap().iter().filter(|data| !has_changed(&data.name())) {
            if let Ok(expected) = data.read_raw() {
                assert_agree(&data.name(), &resumed.list(&data.name()), &expected);
            }
        }
    }
}

/// The stored basin has a sea, which today's steps follow more closely.
#[test]
fn a_stopped_basin_keeps_its_past_and_goes_on_with_todays_steps() {
    let job = stored();
    let resumed = resume(&job, "stopped/sediment").succeeded();
    let mut then = resumed.clone();
    then.folder = job.path("finished/sediment");
    let first_step = resumed.steps_of_jobs()[1][0] as usize;
    assert!(first_step > 0 && resumed.result("steps") > then.result("steps"));
    for name in ["elevation", "sand_fraction", "deposit_thickness"] {
        let past = (first_step / 8 + 1) * 12 * 8;
        assert_eq!(resumed.list(name)[..past], then.list(name)[..past], "{name}");
    }
    for name in ["time", "sand_supplied", "mud_supplied", "volume_deposited", "sand_deposited"] {
        assert_agree(name, &[resumed.result(name)], &[then.result(name)]);
    }
    // Its layers come out nearer to those of very short steps.
    let truth = Job::of_text(std::fs::read(job.path("stopped/sediment/case.toml")).unwrap())
        .set("run.max_dt=0.5")
        .run();
    let [now, then] = [&resumed, &then].map(|run| percent_apart(run, &truth, "layer_thickness"));
    assert!(now < then && then < 2.0, "{now} {then}");
}

/// The stored melt has noise, whose values are no longer those of its time.
#[test]
fn a_stopped_melt_keeps_its_past_and_goes_on_under_todays_noise() {
    let job = stored();
    let from_checkpoint = Job::of_text(std::fs::read(job.path("stopped/copolymer/case.toml")).unwrap())
        .set(&format!(
            "copolymer.initial={{ file = '{}' }}",
            job.path("stopped/copolymer/checkpoint-7.h5").display()
        ))
        .args(&[
            "--unset",
            "copolymer.shear_offset",
            "--set",
            "copolymer.noise_start=7",
            "--set",
            "run.steps=5",
        ])
        .run();
    let resumed = resume(&job, "stopped/copolymer").succeeded();
    assert_eq!(resumed.steps_of_jobs()[1], [7, 12]);
    let [found, expected] = [&resumed, &from_checkpoint].map(|run| Vec::from_iter(run.last_frame()));
    assert_agree("psi", &found, &expected);

    let mut then = resumed.clone();
    then.folder = job.path("finished/copolymer");
    for name in ["psi_std", "free_energy", "shear_stress", "volume_fraction"] {
        assert_eq!(resumed.list(name)[..4], then.list(name)[..4], "{name}");
    }
    assert_eq!(resumed.frames()[..2], then.frames()[..2]);
    for name in ["series_time", "shear_offset", "particle_time", "particle_track", "event_kind"] {
        assert_eq!(resumed.list(name), then.list(name), "{name}");
    }
}

#[test]
fn what_a_resumed_run_has_not_computed_yet_is_nan() {
    // Each run has finished the first of its two items.
    for (model, step, name) in [("gas", "1", "velocity"), ("xray", "6", "exit_intensity")] {
        let (job, folder) = (stored(), format!("stopped/{model}"));
        let read = || hdf5::File::open(job.path(&folder).join("fields.h5")).unwrap().dataset(name).unwrap();
        let before: Vec<f64> = read().read_raw().unwrap();
        let (first, second) = before.split_at(before.len() / 2);
        assert!(first.iter().any(|&value| value != 0.0) && second.iter().all(|&value| value == 0.0));
        let after = resume(&job.args(&["--stop-after", step]), &folder).stopped().list(name);
        assert!(after[..first.len()] == *first && after[first.len()..].iter().all(|value| value.is_nan()));
    }
}

#[test]
fn stored_output_is_plotted_tracked_collected_and_started_from() {
    let job = stored();
    for folder in MODELS.map(|model| format!("finished/{model}")).into_iter().chain(["tracks".into()]) {
        job.command(&["plot", &folder]).succeeded();
        assert!(std::fs::read_to_string(job.path(folder).join("report.html")).unwrap().contains("<img"));
    }
    job.command(&["track", "finished/copolymer", "--out", "again"]).succeeded();
    let read = |name: &str| std::fs::read_to_string(job.path(name)).unwrap();
    // The first release had wrapped positions in x, y and z.
    let column = |folder: &str, name: &str| {
        let table = read(&format!("{folder}/detections.csv"));
        let place = table.lines().next()?.split(',').position(|own| own == name)?;
        table
            .lines()
            .skip(1)
            .map(|line| line.split(',').nth(place)?.parse().ok())
            .collect::<Option<Vec<f64>>>()
    };
    for name in read("tracks/detections.csv").lines().next().unwrap().split(',') {
        let today = if name.len() == 1 { format!("wrapped_{name}") } else { name.into() };
        assert_agree(name, &column("again", &today).unwrap(), &column("tracks", name).unwrap());
    }
    let table = read("study/scaling.csv");
    std::fs::remove_file(job.path("study/scaling.csv")).unwrap();
    job.command(&["scale", "--collect", "study"]).succeeded();
    // Later columns follow those of the first release.
    let collected = read("study/scaling.csv");
    assert_eq!(collected.lines().count(), table.lines().count());
    assert!(
        collected.lines().zip(table.lines()).all(|(new, old)| new.starts_with(&format!("{old},"))),
        "{collected}"
    );

    let mut old = start_from_frame(&job).succeeded();
    let first = old.frames().remove(0);
    old.folder = job.path("finished/copolymer");
    assert_eq!(first, old.last_frame());
}

fn start_from_frame(job: &Job) -> Outcome {
    let start = "--set=copolymer.initial={file='fields.h5',name='psi'}";
    job.command(&["run", "finished/copolymer/case.toml", "--out", "out", "--backend", "cpu", start])
}

#[test]
fn files_of_a_newer_format_are_refused_by_name() {
    let job = stored();
    for name in ["stopped/copolymer/checkpoint-7.h5", "finished/copolymer/fields.h5"] {
        hdf5::File::open_rw(job.path(name))
            .unwrap()
            .attr("format_version")
            .unwrap()
            .write_scalar(&2)
            .unwrap();
    }
    for name in ["finished/gas/summary.json", "study/study.json"] {
        let mut file: Value = serde_json::from_slice(&std::fs::read(job.path(name)).unwrap()).unwrap();
        file["format_version"] = 2.into();
        std::fs::write(job.path(name), file.to_string()).unwrap();
    }
    for (outcome, name) in [
        (resume(&job, "stopped/copolymer"), "checkpoint-7.h5"),
        (start_from_frame(&job), "fields.h5"),
        (job.command(&["track", "finished/copolymer"]), "fields.h5"),
        (job.command(&["plot", "finished/gas"]), "summary.json"),
        (job.command(&["scale", "--collect", "study"]), "study.json"),
    ] {
        outcome.assert_error(2, &[name, "format version 2", "newer halite"]);
    }
}

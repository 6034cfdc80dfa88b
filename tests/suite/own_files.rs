//! No command removes or replaces a file that halite did not write.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Job;

/// Every file below a folder, with its bytes.
fn files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let of_one = |path: PathBuf| {
        if path.is_dir() { files(&path) } else { vec![(path.clone(), fs::read(path).unwrap())] }
    };
    paths.into_iter().flat_map(of_one).collect()
}

/// Writes what another program might, in the format that the name suggests.
fn plant(path: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::remove_file(path).ok();
    let text: &[u8] = match path.extension().unwrap().to_str().unwrap() {
        "h5" => {
            hdf5::File::create(path).unwrap().new_dataset_builder().with_data(&[1.0]).create("psi").unwrap();
            return;
        }
        "json" => br#"{"status": "finished", "model": "track", "format_version": 1}"#,
        "html" => b"<!DOCTYPE html>\n<p>My notes on halite's report</p>",
        "png" => b"\x89PNG\r\n\x1a\n",
        "csv" => b"frame,particle,x,y,mass\n0,1,2,3,4\n",
        "sbatch" => b"#!/bin/bash\nsrun halite run case.toml\n",
        _ => b"mine",
    };
    fs::write(path, text).unwrap();
}

/// In turn, each file that the command writes into `there` is another program's. The command is refused, and the
/// folder stays as it was.
fn assert_spares_each_name(job: &Job, words: &[&str], is_tried: impl Fn(&Path) -> bool) {
    job.command(words).succeeded();
    let written = files(&job.path("there"));
    assert!(written.iter().filter(|file| is_tried(&file.0)).count() > 1);
    for (path, bytes) in written.iter().filter(|file| is_tried(&file.0)) {
        plant(path);
        let before = files(&job.path("there"));
        let refused = job.command(words);
        assert_eq!(refused.status, Some(2), "{}: {}", path.display(), refused.stderr);
        assert!(files(&job.path("there")) == before, "{}", path.display());
        fs::write(path, bytes).unwrap();
    }
    job.command(words).succeeded();
}

fn melt() -> Job {
    Job::melt(&[8, 6], 3, "")
}

#[test]
fn run_spares_the_files_of_others() {
    let (job, words) = (melt(), ["run", "case.toml", "--out", "there", "--overwrite", "--backend", "cpu"]);
    assert_spares_each_name(&job, &words, |_| true);

    let bystanders =
        ["fields.h5.part", "summary.json.part", "fields.h5.lock", "report.html", "plots/psi.png"];
    bystanders.iter().for_each(|name| plant(&job.path("there").join(name)));
    job.command(&words).succeeded();
    plant(&job.path("there/checkpoint-1.h5"));
    let longer = job.set("run.steps=9").args(&["--checkpoint-every", "1steps", "--resume"]).run_into("there");
    assert_eq!(longer.clone().succeeded().checkpoints(), [1, 8, 9]);
    assert!(bystanders.iter().all(|name| longer.folder.join(name).exists()));
}

#[test]
fn plot_and_track_spare_the_files_of_others() {
    for command in
        [&["plot", "frames", "--out", "there"][..], &["track", "frames", "--out", "there", "--overwrite"]]
    {
        let job = melt();
        job.run_into("frames").succeeded();
        assert_spares_each_name(&job, command, |_| true);
    }
}

#[test]
fn scale_spares_the_files_of_others() {
    let job = melt();
    let words =
        "scale case.toml --mode strong --ranks 1 --steps 2 --backend cpu --out there --overwrite --repeats";
    let scale = |repeats| words.split(' ').chain([repeats]).collect::<Vec<_>>();
    // A log has no mark, and is known by the study that names it.
    assert_spares_each_name(&job, &scale("1"), |path| path.extension().unwrap() != "log");

    job.command(&scale("2")).succeeded();
    let run = |repeat| job.path(format!("there/runs/1x1-auto-1-threads-{repeat}"));
    let mine =
        [job.path("there/runs/notes.txt"), job.path("there/runs/mine/fields.h5"), run(1).join("notes.txt")];
    mine.iter().chain([&run(3).with_extension("log")]).for_each(|path| plant(path));
    job.command(&scale("3")).assert_error(2, &["threads-3.log"]);
    assert!(run(2).exists());
    job.command(&scale("1")).succeeded();
    assert!(
        mine.iter().all(|path| path.exists()) && !run(2).exists() && !run(2).with_extension("log").exists()
    );
}

#[test]
fn submit_spares_the_files_of_others() {
    for name in ["halite.sbatch", "case.toml", "fields.h5", "summary.json"] {
        let job = melt();
        plant(&job.path("there").join(name));
        job.command(&["submit", "case.toml", "--out", "there", "--overwrite", "--dry-run"])
            .assert_error(2, &[name, "not halite's own"]);
    }
}

#[test]
fn the_files_of_the_first_release_are_known_as_halites() {
    let job = melt();
    fs::write(job.path("runs.tar.gz"), include_bytes!("../release-1/runs.tar.gz")).unwrap();
    assert!(job.tool("tar").args(["-xzf", "runs.tar.gz"]).status().unwrap().success());
    job.command(&["track", "finished/copolymer", "--out", "tracks", "--overwrite"]).succeeded();
    for model in ["copolymer", "sediment", "heat", "gas", "xray"] {
        let replaced = job.args(&["--overwrite"]).run_into(&format!("stopped/{model}")).succeeded();
        assert_eq!(
            replaced.names(),
            ["case.toml", "checkpoint-3.h5", "fields.h5", "fields.xdmf", "fields.xdmf.h5", "summary.json"]
        );
    }
    let words =
        "scale case.toml --mode strong --ranks 1 --steps 2 --backend cpu --out study --overwrite --repeats 1";
    job.command(&words.split(' ').collect::<Vec<_>>()).succeeded();
    assert!(files(&job.path("study/runs")).iter().all(|file| !file.0.to_str().unwrap().contains("1x2x1")));
}

#[test]
fn a_picture_is_halites_only_under_the_name_that_it_was_given() {
    let job = melt().set("output.every=1");
    let plot =
        |words: &[&str]| job.without_arguments().command(&[&["plot", "there"], words].concat()).succeeded();
    let picture = |name: &str| job.path(format!("there/plots/{name}.png"));
    job.run_into("there").succeeded();
    plot(&["--animate"]);
    fs::copy(picture("slices"), picture("figure1")).unwrap();
    plot(&[]);
    assert!(picture("figure1").exists() && picture("slices-animated").exists());
    job.args(&["--overwrite"]).run_into("there").succeeded();
    assert_eq!(
        Vec::from_iter(files(&job.path("there/plots")).into_iter().map(|file| file.0)),
        [picture("figure1")]
    );
}

#[test]
fn a_resume_keeps_a_commented_case_and_does_not_advise_overwriting_anothers_file() {
    let job = melt();
    let stopped = job.args(&["--stop-after", "1"]).resume().stopped();
    let commented = format!("# For figure 2.\n{}", stopped.text("case.toml"));
    fs::write(job.path("kept/case.toml"), &commented).unwrap();
    assert_eq!(job.resume().succeeded().text("case.toml.edited"), commented);

    plant(&job.path("kept/fields.h5"));
    let refused = job.set("run.steps=4").resume();
    refused.assert_error(2, &["move it away"]);
    assert!(!refused.stderr.contains("--overwrite"));
}

//! Results on the map: `fields.h5` and `halite export`, as GDAL and rioxarray see them.

use std::path::Path;

use crate::sediment::basin;
use crate::support::{Job, Outcome, python};

const KEYS: &str = "elevation.file = 'utm.tif'\nsand_diffusivity = 1\nmud_diffusivity = 2\nsand_source = 0.5";

fn open_maps(job: &Job, words: &[&str]) -> Option<String> {
    let output = python()?
        .args(["-c", include_str!("../open_maps.py")])
        .args(words)
        .current_dir(job.path(""))
        .output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).ok()
}

fn export(job: &Job, run: &Outcome, options: &[&str]) -> Outcome {
    job.without_arguments().args(options).command(&["export", run.folder.to_str().unwrap()])
}

#[test]
fn results_and_exports_lie_where_their_terrain_does() {
    let job = basin("", "steps = 0\nmax_dt = 1", KEYS).args(&["--threads", "1"]);
    let Some(names) = open_maps(&job, &["make"]) else { return };
    let on = |file: &Path| job.set(&format!("sediment.elevation.file={file:?}"));
    let mut runs: Vec<(&str, Outcome)> =
        names.split_whitespace().map(|name| (name, on(name.as_ref()).run())).collect();

    // A run on another's output, or on an export, keeps both the place and the size of its cells.
    let mercator = runs.iter().find(|run| run.0 == "mercator.tif").unwrap().1.folder.join("fields.h5");
    open_maps(&job, &["age", mercator.to_str().unwrap(), "old.h5"]);
    for (name, first) in runs.clone() {
        export(&job, &first, &["--field", "elevation"]).succeeded();
        let chained = |file: &Path| on(file).set("sediment.elevation.name=elevation");
        let again = match name {
            "degrees.tif" | "feet.tif" | "kilometers.nc" => chained(&first.folder.join("fields.h5")),
            "mercator.tif" => chained("old.h5".as_ref()),
            "conic.tif" | "cassini.tif" => on(&first.folder.join("export/elevation.tif")),
            _ => continue,
        };
        let again = again.run();
        assert!((again.list("local_x")[0] / first.list("local_x")[0] - 1.0).abs() < 1e-12, "{name}");
        export(&job, &again, &[]).succeeded();
        runs.push((name, again));
    }

    std::fs::write(job.path("run.tar.gz"), include_bytes!("../release-1/map.tar.gz")).unwrap();
    assert!(job.tool("tar").args(["-xzf", "run.tar.gz"]).status().unwrap().success());
    let resume = ["run", "begun.toml", "--out", "begun", "--resume", "--backend", "cpu"];
    let mut begun = job.without_arguments().command(&resume).succeeded();
    begun.folder = job.path("begun");
    assert_eq!((begun.steps_of_jobs()[1][0], begun.list("local_y")), (1, vec![15.0, 45.0, 75.0]));
    export(&job, &begun, &["--frame", "0", "--field", "elevation"]).succeeded();
    std::fs::rename(job.path("begun/export/elevation-0000.tif"), job.path("begun/export/elevation.tif"))
        .unwrap();
    runs.push(("utm.tif", begun));

    let strata = job.args(&["--unset", "run.steps"]).set("run.end_time=6").set("sediment.layers=3");
    let strata = strata.set("output.precision=f32").run();
    let options = ["--frame", "0", "--field", "elevation,layer_thickness", "--well", "500119,4999999"];
    let notes = export(&job, &strata, &options).succeeded().stderr;
    assert!(
        notes.contains("not apply to `layer_thickness` or a well") && !notes.contains("finished"),
        "{notes}"
    );
    for timeless in [["--field", "layer_thickness"], ["--well", "500119,4999999"]] {
        export(&job, &strata, &[&timeless[..], &["--frame", "0"]].concat())
            .assert_error(2, &["remove --frame"]);
    }
    let large = job.set("sediment.elevation=x + y*y").set("grid={ shape = [600, 500], spacing = 2 }").run();
    export(&job, &large, &["--field", "elevation"]).succeeded();
    let folder = |run: &Outcome| run.folder.to_str().unwrap().to_owned();
    let mut words = vec!["check".to_owned(), folder(&strata), folder(&large)];
    words.extend(runs.iter().flat_map(|(name, run)| [name.to_string(), folder(run)]));
    open_maps(&job, &words.iter().map(String::as_str).collect::<Vec<_>>());

    export(&job, &strata, &["--well", "119,89", "--local"]).succeeded();
    assert_eq!(strata.text("export/well_119_89.csv"), strata.text("export/well_500119_4999999.csv"));
    export(&job, &strata, &["--well", "119,89"]).assert_error(2, &["x from 500000 to 500120", "--local"]);
}

#[test]
fn an_export_refuses_what_it_cannot_write_and_replaces_only_its_own_files() {
    let job = Job::melt(&[6, 5, 4], 2, "");
    let run = job.run();
    assert_eq!(export(&job, &run, &["--frame", "all"]).succeeded().stdout.matches("psi-000").count(), 2);
    export(&job, &run, &["--frame", "-1"]).succeeded();
    export(&job, &run, &[]).succeeded();
    export(&job, &run, &["--frame", "2"]).assert_error(2, &["no frame 2", "0 to 1"]);
    export(&job, &run, &["--field", "phi"]).assert_error(2, &["`phi`", "psi"]);
    export(&job, &run, &["--well", "-1,2"]).assert_error(2, &["`layers`"]);

    let (stopped, out) = (job.args(&["--stop-after", "1"]).try_run().stopped(), run.folder.join("export"));
    std::fs::write(out.join("psi-0002.tif"), "II*\0 a user's").unwrap();
    let again = export(&job, &stopped, &["--frame", "all", "--out", out.to_str().unwrap()]).succeeded();
    assert!(again.stderr.contains("stopped, not finished"), "{}", again.stderr);
    let names = ["psi.tif", "psi-0000.tif", "psi-0001.tif", "psi-0002.tif"];
    assert_eq!(names.map(|name| out.join(name).exists()), [true, true, false, true]);

    std::fs::remove_file(run.folder.join("export/psi-0000.tif")).unwrap();
    std::fs::write(run.folder.join("export/psi-0001.tif"), "II*\0 a user's").unwrap();
    export(&job, &run, &["--frame", "all"]).assert_error(2, &["psi-0001.tif is not halite's own"]);
    assert!(
        run.text("export/psi-0001.tif").ends_with("user's")
            && !run.folder.join("export/psi-0000.tif").exists()
    );
}

//! Terrain and pictures as other programs write them, against what those programs read.

use serde_json::Value;

use crate::support::{Job, Outcome, has_mpi, python, ranks_or_one};

const BASIN: &str = "model = 'sediment'\n[run]\nsteps = 0\nmax_dt = 1\n\
                     [sediment]\nelevation.file = 'none'\nsand_diffusivity = 1\nmud_diffusivity = 1\n";
/// Each stands for one way in which a rank finds its part of a file.
const ON_SEVERAL_RANKS: [&str; 9] = [
    "zstd-strips.tif",
    "lerc-tiles.tif",
    "bits-12.tif",
    "mask-True.tif",
    "mask-False.tif",
    "void-32768.tif",
    "trench.tif",
    "zstd.nc",
    "unfinished-deflate.tif",
];

/// Runs a script in the job's folder, and returns what it prints.
fn make_files(job: &Job, script: &str) -> Option<Vec<u8>> {
    let output = python()?.args(["-c", script]).current_dir(job.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(output.stdout)
}

fn assert_flavor(run: Outcome, flavor: &Value) {
    let list = |key: &str| flavor[key].as_array().into_iter().flatten();
    let may_refuse = list("or_refusal").filter(|_| !run.folder.join("fields.h5").exists());
    let words: Vec<&str> = list("refusal").chain(may_refuse).filter_map(Value::as_str).collect();
    if !words.is_empty() {
        return run.assert_refused(&words);
    }
    let run = run.succeeded();
    let spacing = ["local_x", "local_y"].map(|axis| 2.0 * run.list(axis)[0]).into();
    // Scales are rounded to f32, and the register gives the size of a unit to nine digits.
    for (key, found, tolerance) in [("spacing", spacing, 1e-6), ("heights", run.list("elevation"), 1e-9)] {
        assert_eq!(found.len(), list(key).count(), "{}", flavor["file"]);
        for (found, expected) in found.into_iter().zip(list(key)) {
            let is_right = expected
                .as_f64()
                .map_or(found.is_nan(), |expected| (found - expected).abs() <= tolerance * expected.abs());
            assert!(is_right, "{}: {key} has {found} for {expected}", flavor["file"]);
        }
    }
}

#[test]
fn terrain_is_read_as_gdal_and_proj_read_it() {
    let job = Job::of_text(BASIN).args(&["--threads", "1"]);
    let Some(table) = make_files(&job, include_str!("../make_terrain.py")) else { return };
    let flavors: Vec<Value> = serde_json::from_slice(&table).unwrap();
    let on = |file: &str| job.set(&format!("sediment.elevation.file='{file}'"));
    for flavor in &flavors {
        assert_flavor(on(flavor["file"].as_str().unwrap()).try_run(), flavor);
    }
    for file in ON_SEVERAL_RANKS.into_iter().filter(|_| has_mpi()) {
        let flavor = flavors.iter().find(|flavor| flavor["file"] == file).unwrap();
        assert_flavor(on(file).split("2x2").try_run(), flavor);
    }
    // A run's output is in meters upward, whatever its terrain's system was.
    for file in ["web-mercator.tif", "depth-wkt.nc"] {
        let first = on(file).run();
        let again = on(first.folder.join("fields.h5").to_str().unwrap())
            .set("sediment.elevation.name=elevation")
            .run();
        assert_eq!(again.list("elevation"), first.list("elevation"));
        assert!((again.list("local_x")[0] / first.list("local_x")[0] - 1.0).abs() < 1e-12);
    }
}

/// A melt that starts from one of the files of `make_volumes.py`.
fn with_volumes() -> Option<Job> {
    let job = Job::melt(&[11, 6, 12], 0, "initial.file = 'volume.npy'");
    make_files(&job, include_str!("../make_volumes.py")).map(|_| job)
}

fn starting_from(job: &Job, file: &str) -> Job {
    job.set(&format!("copolymer.initial.file='{file}'"))
}

#[test]
fn stacks_slices_and_labels_give_what_their_npy_file_does() {
    let Some(job) = with_volumes() else { return };
    let volumes = [
        "volume.tif",
        "boolean.tif",
        "imagej.tif",
        "imagej-large.tif",
        "ome.tif",
        "fax.tif",
        "tiffs",
        "pngs",
        "mixed/z*_c0.png",
        "tiffs/scan2_%04d.tif",
        "preview/rec%04d.tif",
        "one-channel.h5",
        "virtual.h5",
    ];
    let pictures = [
        "picture-boolean.tif",
        "picture-bits.png",
        "picture-indexed.png",
        "picture-indexed.tif",
        "picture-gray.tif",
    ];
    for (shape, npy, files) in [
        ("[11, 6, 12]", "volume.npy", &volumes[..]),
        ("[11, 6, 4]", "four.npy", &["four.tif", "pngs/[1-4].png"]),
        ("[11, 6, 4]", "movie.npy", &["movie.tif", "volumes"]),
        ("[11, 6]", "picture.npy", &pictures),
    ] {
        let job = job.set(&format!("grid.shape={shape}"));
        let expected = starting_from(&job, npy).run().last_frame();
        for file in files {
            let is_split = ["boolean.tif", "pngs", "movie.tif"].contains(file) && has_mpi();
            let job = if is_split { job.split("2x1x2") } else { job.clone() };
            assert_eq!(starting_from(&job, file).run().last_frame(), expected, "{file}");
        }
    }
    for (file, words) in [
        ("channels.tif", &["2 channels"][..]),
        ("ZCYX.tif", &["4 channels"]),
        ("ZTYX.tif", &["time before z"]),
        ("samples.ome.tif", &["several OME images"]),
        ("volumetric.tif", &["whole volume"]),
        ("orphan.h5", &["absent.h5", "missing"]),
        ("mixed", &["`z0_c0.png` and `z0_c1.png`", "pattern"]),
        ("gap", &["`6.tif` to `8.tif`", "missing"]),
        ("uneven", &["9.tif", "(6, 10)"]),
        ("tiffs/*.png", &["no file matches"]),
    ] {
        starting_from(&job, file).try_run().assert_refused(words);
    }
    starting_from(&job, "picture-colors.tif").set("grid.shape=[11, 6]").try_run().assert_refused(&["colors"]);
}

#[test]
fn heat_xrays_and_track_take_stacks_and_slices() {
    let Some(files) = with_volumes() else { return };
    let heat = "model = 'heat'\ngrid = { shape = [11, 6, 12], spacing = 1 }\n[heat]\n\
                material = [{ conductivity = 1 }, { conductivity = 9, mask = { file = 'FILE', value = 1 } }]\n\
                boundary = [{ side = 'x_min', temperature = 1 }, { side = 'x_max', temperature = 0 }]";
    let xray = "model = 'xray'\ngrid = { shape = [32, 16, 12], spacing = 1 }\n[xray]\nenergy = 8000\n\
                object = [{ box.size = [22, 12, 12], delta = 1e-3, fill.file = 'FILE' }]";
    for case in [heat, xray] {
        let run = |file: &str| Job::of_text(case.replace("FILE", files.path(file).to_str().unwrap())).run();
        let expected = run("volume.npy").checksum();
        for file in ["imagej.tif", "pngs", "one-channel.h5"] {
            assert_eq!(run(file).checksum(), expected, "{file}");
        }
    }
    let centers = |file: &str, ranks| {
        let words = ["track", file, "--threshold", "0.5", "--out", "out", "--overwrite"];
        files.ranks(ranks_or_one(ranks)).command(&words).succeeded().list("particle_center")
    };
    let expected = centers("volume.npy", 1);
    assert!(!expected.is_empty());
    for (file, ranks) in [("volume.tif", 1), ("tiffs", 2), ("one-channel.h5", 1), ("mixed/*_c0.png", 1)] {
        assert_eq!(format!("{:?}", centers(file, ranks)), format!("{expected:?}"), "{file}");
    }
}

#[test]
fn a_resumed_run_notices_changed_slices() {
    let Some(job) = with_volumes() else { return };
    let job = starting_from(&job, "pngs");
    job.set("run.steps=1").resume().succeeded();
    assert!(!job.set("run.steps=2").resume().succeeded().warns("has changed"));
    std::fs::copy(job.path("pngs/3.png"), job.path("pngs/7.png")).unwrap();
    assert!(job.set("run.steps=3").resume().succeeded().warns("has changed"));
}

#[test]
fn a_resumed_run_notices_changed_files_beside_a_raster_but_not_a_viewers_statistics() {
    let job = Job::of_text(BASIN).set("sediment.elevation.file='dem.tif'");
    let script = "import numpy, tifffile\n\
                  tifffile.imwrite('dem.tif', numpy.arange(30.0).reshape(5, 6))\n\
                  tifffile.imwrite('mask.tif', numpy.eye(5, 6) == 0)";
    let Some(_) = make_files(&job, script) else { return };
    let write = |name: &str, bytes: &[u8]| std::fs::write(job.path(name), bytes).unwrap();
    let band =
        |item: &str| format!("<PAMDataset><PAMRasterBand band='1'>{item}</PAMRasterBand></PAMDataset>");
    let world = b"30 0 0 -30 500000 5000000";
    write("dem.tfw", world);
    job.set("run.steps=1").resume().succeeded();
    for (name, bytes) in [
        ("dem.prj", &b"Projection UTM\nZunits FEET\nUnits METERS"[..]),
        ("dem.tif.aux.xml", band("<Scale>2</Scale>").as_bytes()),
        ("dem.tif.msk", &std::fs::read(job.path("mask.tif")).unwrap()),
        ("dem.tfw", b"30 0 0 -30 600000 5000000"),
    ] {
        write(name, bytes);
        job.set("run.steps=2")
            .resume()
            .assert_error(2, &["beside the file of sediment.elevation", "has changed"]);
        std::fs::remove_file(job.path(name)).unwrap();
    }
    write("dem.tfw", world);
    write("dem.tif.aux.xml", band("<Metadata><MDI key='STATISTICS_MEAN'>14.5</MDI></Metadata>").as_bytes());
    assert!(!job.set("run.steps=2").resume().succeeded().warns("has changed"));
}

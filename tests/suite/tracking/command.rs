//! What `halite track` reads, and what it refuses.

use ndarray::Array3;

use super::{bodies, stack, track, try_track};
use crate::support::{Job, npy};

fn dot() -> Job {
    stack(&[bodies([6, 5, 1], &[[[1, 2, 0], [2, 2, 0]]]), bodies([6, 5, 1], &[[[2, 2, 0], [3, 2, 0]]])])
}

#[test]
fn frames_are_read_in_any_layout() {
    let job = dot();
    assert_eq!(track(&job, "").list("particle_center"), [2.0, 2.5, 3.0, 2.5]);
    assert_eq!(track(&job, "--dimensions 3").list("particle_center"), [2.5, 2.5, 1.0]);
    assert_eq!(track(&job, "--phase negative --threshold 0.5").list("particle_size"), [28.0; 2]);
    assert!(
        track(&job, "--threshold 1").warns("--threshold")
            && track(&job, "--threshold -1e-3").warns("--threshold")
    );
    let dots = |x| bodies([30, 9, 1], &[1, 4, 7].map(|y| [[x, y, 0]; 2]));
    let fast = stack(&[dots(2), dots(22)]);
    assert!(
        track(&fast, "").warns("--search-range") && track(&fast, "--search-range 20.1").warnings().is_empty()
    );
    try_track(&job, "case.toml", "").assert_error(2, &["is a case"]);

    // With x first and time last, in a group, and with a gap in the data.
    let values = Array3::from_shape_fn((6, 5, 2), |(x, y, t)| {
        if y == 2 && (1 + t..3 + t).contains(&x) {
            7.0
        } else if x == 5 {
            f32::NAN
        } else {
            -1.0
        }
    });
    let file = hdf5::File::create(job.path("other.h5")).unwrap();
    let data = file.new_dataset_builder().with_data(&values).create("sample/density").unwrap();
    let names = ["x", "y", "time"].map(|name| name.parse::<hdf5::types::VarLenUnicode>().unwrap());
    data.new_attr_builder().with_data(&names).create("DIMENSION_LABELS").unwrap();
    file.new_dataset_builder().with_data(&values).create("sample/error").unwrap();
    drop((data, file));
    try_track(&job, "other.h5", "").assert_error(2, &["--name", "sample/density", "sample/error"]);
    assert_eq!(
        try_track(&job, "other.h5", "--name sample/density").succeeded().list("particle_center"),
        [2.0, 2.5, 3.0, 2.5]
    );
}

#[test]
fn bad_options_and_files_are_refused() {
    let job = dot();
    std::fs::write(job.path("line.npy"), npy("|u1", false, "3,", vec![0; 3])).unwrap();
    std::fs::write(job.path("cut.npy"), npy("|u1", false, "2, 30, 30", vec![0; 3])).unwrap();
    let cases: [(&str, &str, &[&str]); 12] = [
        ("none.npy", "", &["none.npy", "no file"]),
        ("line.npy", "", &["(3)", "(time, y, x)"]),
        ("cut.npy", "", &["ends before"]),
        ("stack.npy", "--slice z=0", &["2D", "--dimensions 3"]),
        ("stack.npy", "--dimensions 3 --slice z=2", &["no layer 2", "0 to 1"]),
        ("stack.npy", "--slice x=1", &["y or z"]),
        ("stack.npy", "--periodic xyz", &["2D"]),
        ("stack.npy", "--periodic y --shear-rate 0.1", &["x must be periodic"]),
        ("stack.npy", "--shear-offset 2", &["--periodic xy"]),
        ("stack.npy", "--shear-origin 2", &["--shear-rate"]),
        ("stack.npy", "--search-range 0", &["above 0"]),
        ("stack.npy", "--threshold nan", &["finite"]),
    ];
    for (file, options, words) in cases {
        try_track(&job, file, options).assert_refused(words);
    }
}

#[test]
fn it_replaces_only_its_own_results() {
    let job = Job::melt(&[8, 8], 2, "");
    let before = job.run_into("out").succeeded().contents();
    let refused = try_track(&job, "out", "");
    refused.assert_error(2, &["not from `halite track`"]);
    assert!(refused.contents() == before);

    job.command(&["track", "out/fields.h5"]).succeeded();
    assert!(job.path("out/out-tracks/detections.csv").exists());
    job.command(&["track", "out"]).assert_error(2, &["--overwrite"]);
    job.command(&["track", "out/checkpoint-2.h5"]).succeeded();
}

//! Tracking while a run goes on.

use ndarray::Array3;

use super::reference::Lattice;
use super::{Truth, try_track};
use crate::support::{Job, has_mpi, python, ranks_or_one};

/// Noise keeps many small particles coming and going.
fn restless(particles: &str) -> Job {
    let keys =
        format!("noise = 0.05\nshear_rate = 0.0213\nshear_offset = 3.3\nparticles = {{ {particles} }}");
    Job::melt(&[19, 12, 9], 12, &keys).set("output.every=3")
}

const FEW: &str = "threshold = -0.33";
const SLICED: &str = "threshold = 0.1, phase = 'positive', slice = { axis = 'z', index = 7 }";

#[test]
fn a_run_follows_the_naive_reference_on_any_split() {
    let cases = [
        (FEW, -0.33, None),
        (SLICED, 0.1, Some((2, 7))),
        ("threshold = -0.1, slice = { axis = 'y', index = 0 }", -0.1, Some((1, 0))),
    ];
    for (keys, threshold, slice) in cases {
        let (job, is_inside) = (restless(keys), |psi: &f64| (psi - threshold) * threshold > 0.0);
        let run = job.run();
        let mask = |psi: &ndarray::ArrayD<f64>| {
            Array3::from_shape_vec((9, 12, 19), psi.iter().map(is_inside).collect()).unwrap()
        };
        let lattices = run.list("shear_offset").into_iter().map(|offset| Lattice {
            size: [19, 12, 9],
            periodic: [true; 3],
            offset,
        });
        let drift = [-6.0, 1.0].map(|y| y * 3.0 * 0.0213);
        let truth = Truth {
            masks: run.frames().iter().map(mask).collect(),
            lattices: lattices.collect(),
            slice,
            drift,
            range: 4.0,
        };
        assert!(truth.assert_stored_in(&run) > 3);
        for split in ["3x2x1", "1x2x2"].into_iter().filter(|_| has_mpi()) {
            job.split(split).set("output.compression=1").run().assert_same_bits(&run);
        }
    }
}

#[test]
fn tracking_a_stored_run_gives_what_the_run_gave() {
    for (keys, ranks) in [(FEW, 1), (SLICED, 3)] {
        let job = restless(keys).set("copolymer.shear_start=4");
        let run = job.run();
        let again = try_track(&Job::of_text("").ranks(ranks_or_one(ranks)), run.folder.to_str().unwrap(), "")
            .succeeded();
        for name in again.file().member_names().unwrap().into_iter().filter(|name| !name.ends_with("step")) {
            let bits = |list: Vec<f64>| list.into_iter().map(f64::to_bits).collect::<Vec<_>>();
            assert_eq!(bits(again.list(&name)), bits(run.list(&name)), "{name}");
        }
        assert_eq!(again.result("merge_count"), run.result("merge_count"));
    }
}

#[test]
fn only_what_is_chosen_is_stored_and_it_does_not_change() {
    let job = restless(FEW).set("output.series_every=2");
    let all = job.run();
    let cases: [(&str, &[&str]); 5] = [
        ("particle_unwrapped", &["axis", "detection", "series_step", "series_time"]),
        ("event_kind", &["event", "series_step", "series_time"]),
        ("label", &["psi_shear_offset"]),
        ("structure_factor_xz", &["kx", "kz", "psi_shear_offset"]),
        ("euler_characteristic", &["series_step", "series_time"]),
    ];
    for (name, beside) in cases {
        let run = job.set(&format!("output.fields=['{name}']")).run();
        let mut expected = [beside, &[name, "step", "time", "x", "y", "z"]].concat();
        expected.sort();
        assert_eq!(run.file().member_names().unwrap(), expected);
        assert_eq!(format!("{:?}", run.list(name)), format!("{:?}", all.list(name)));
        assert_eq!(
            run.summary()["results"].get("track_count").is_some(),
            beside.contains(&"series_time") && beside.len() > 2
        );
    }
    // Frames between the entries of the series are labeled, but not linked.
    assert_eq!(job.set("output.every=12").run().list("particle_track"), all.list("particle_track"));
}

#[test]
fn a_checkpoint_with_damaged_tracks_is_passed_over() {
    let job = restless(FEW).args(&["--checkpoint-every", "3steps"]);
    let stopped = job.args(&["--stop-after", "6"]).resume().stopped();
    let file = hdf5::File::open_rw(stopped.folder.join("checkpoint-6.h5")).unwrap();
    file.dataset("resume_ledger").unwrap().write_slice(&[0xffu8], 9..10).unwrap();
    drop(file);
    let resumed = job.resume().succeeded();
    assert!(resumed.warns("extra state does not match"));
    resumed.assert_same_bits(&job.run());
}

#[test]
fn xarray_and_pandas_read_the_tables() {
    let Some(mut python) = python() else { return };
    let run = restless(SLICED).run();
    let again = try_track(&Job::of_text(""), run.folder.to_str().unwrap(), "").succeeded();
    let script = include_str!("../../open_tracks.py");
    let outcome = python.args(["-c", script]).arg(&run.folder).arg(&again.folder).output().unwrap();
    assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
}

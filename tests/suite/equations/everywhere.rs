//! The same bits on any threads, vectors and ranks, and across a resume.

use super::random_cases::random_case;
use super::{case, check_long_closed_forms, check_pfhub, check_short_closed_forms, check_the_audit};
use crate::support::{Job, assert_close, has_mpi};

pub fn resumed(first: &Job, stop: u64, second: &Job) -> crate::support::Outcome {
    // Variants of one case share its folder.
    std::fs::remove_dir_all(first.path("kept")).ok();
    first.args(&["--stop-after", &stop.to_string()]).resume().stopped();
    second.resume().succeeded()
}

/// Lattices that are cut into many tiles, with each way of taking steps.
#[test]
fn equations_have_the_same_bits_everywhere() {
    let lattices: [(u64, &[usize], &str); 5] = [
        (5, &[9000], "3x1"),
        (8, &[130, 70], "2x2"),
        (7, &[2100, 17], "2x1"),
        (13, &[40, 30, 21], "1x2x2"),
        (17, &[270, 41, 12], "2x1x1"),
    ];
    for (seed, shape, split) in lattices {
        let job =
            Job::of_text(random_case(seed).text()).set(&format!("grid.shape={shape:?}")).set("run.steps=19");
        let alone = job.args(&["--threads", "1"]).run();
        job.args(&["--threads", "3", "--simd", "avx2", "--self-exchange", "x"])
            .run()
            .assert_same_bits(&alone);
        if has_mpi() {
            resumed(&job.args(&["--threads", "1"]), 3, &job.split(split).args(&["--threads", "1"]))
                .assert_same_bits(&alone);
        }
    }
}

/// The stop lies between the two steps of an audit, and the step is not the case's own.
#[test]
fn resumed_equations_keep_their_step_audit_and_tracks() {
    let keys = "derived.edge = 'u + laplacian(u)'\nparticles = { field = 'edge', threshold = 0.15 }\n\
                series.mass.integral = 'u'\nseries.corner = { probe = 'edge', point = [23, 19] }\n\
                fields.u = { initial = 'sin(pi*x/6)*sin(pi*y/5)', rate = '0.01*laplacian(u) - upwind(u, 0.1, 0)' }";
    let job = case("shape = [24, 20]", "end_time = 10", keys).set("output.series_every=20");
    let (whole, ranks) = (job.run(), crate::support::ranks_or_one(2));
    assert_eq!(
        [whole.result("steps"), whole.result("time"), whole.result("track_count")],
        [100.0, 10.0, 8.0]
    );
    assert_close(whole.result("mass"), 0.0, 1e-12);
    resumed(&job, 31, &job.ranks(ranks)).assert_same_bits(&whole);
    let longer = job.set("run.end_time=30").resume().succeeded();
    assert_eq!([longer.result("steps"), longer.result("dt")], [300.0, 0.1]);
    // The second of these finds the run finished.
    for _ in 0..2 {
        assert_eq!(job.set("run.end_time=30.03").resume().succeeded().result("steps"), 301.0);
    }
}

#[test]
#[ignore = "it starts many jobs"]
fn equations_meet_their_closed_forms_on_ranks_and_across_a_resume() {
    let place = |job: Job| {
        std::fs::remove_dir_all(job.path("kept")).ok();
        resumed(&job.ranks(2), 33, &job.ranks(2))
    };
    check_short_closed_forms(place);
    check_long_closed_forms(place);
    check_the_audit(|job| job.ranks(2));
    check_pfhub(|job| job.ranks(2).args(&["--threads", "1"]), 100);
}

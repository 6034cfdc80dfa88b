//! CPU ranks under a real `mpirun`.

use crate::copolymer::{exact_cases, varied_cases};
use crate::support::{Job, has_mpi};

#[test]
fn exact_cases_have_the_same_bits_on_2_3_and_5_ranks() {
    if !has_mpi() {
        return;
    }
    for (job, ..) in exact_cases() {
        let expected = job.run();
        for ranks in [2, 3, 5] {
            let run = job.ranks(ranks).run();
            run.assert_same_bits(&expected);
            let environment = &run.summary()["environment"];
            assert_eq!(
                (&environment["ranks"], &environment["halo_routes"][0]),
                (&ranks.into(), &"shared".into())
            );
            assert_eq!(environment["devices"].as_array().unwrap().len(), ranks);
            assert_eq!(run.stdout.matches("checksum").count(), 1);
        }
    }
}

#[test]
fn every_option_has_the_same_bits_on_any_split() {
    if !has_mpi() {
        return;
    }
    for (job, splits) in varied_cases() {
        let job = job.set("output.every=5");
        let expected = job.run();
        for split in splits {
            job.split(split).run().assert_same_bits(&expected);
        }
        let through_mpi = job.split(splits[1]).env("HALITE_SHARED_HALOS", "never");
        let run = through_mpi.args(&["--no-overlap", "--threads", "2"]).run();
        run.assert_same_bits(&expected);
        assert_eq!(run.summary()["environment"]["halo_routes"][0], "mpi");
    }
}

#[test]
fn blocks_may_be_as_thin_as_their_halo_and_no_thinner() {
    if !has_mpi() {
        return;
    }
    let job = Job::melt(&[4, 5, 4], 9, "shear_rate = 0.1\nnoise = 0.01\nwalls.z = [0.1, 'x/20']");
    job.split("2x2x2").run().assert_same_bits(&job.run());
    job.split("1x3x1").try_run().assert_refused(&["along y", "halo", "at most 2"]);
    job.ranks(3).try_run().assert_refused(&["3 ranks", "use 2 ranks"]);
    job.ranks(2).args(&["--split", "2x2x1"]).try_run().assert_refused(&["4 blocks", "2 ranks"]);
}

#[test]
fn halos_sent_to_the_rank_itself_change_nothing() {
    for (job, _) in varied_cases() {
        job.args(&["--self-exchange", "x,y"]).run().assert_same_bits(&job.run());
    }
}

#[test]
fn forty_thousand_exchanges_exhaust_no_tag() {
    if has_mpi() {
        let job = Job::melt(&[6, 8], 40_000, "shear_rate = 0.001\nnoise = 0.01");
        job.ranks(2).run().assert_same_bits(&job.run());
    }
}

#[test]
fn ranks_may_write_a_frame_in_different_numbers_of_slabs() {
    if has_mpi() {
        // Rank 0's block is one plane more than a slab of 64 MiB, and rank 1's is exactly one.
        let job = Job::melt(&[512, 512, 65], 0, "initial = 'x + 1000*y + 1e6*z'");
        let frame = job.split("1x1x2").run().last_frame();
        let value = |index: ndarray::IxDyn| {
            index[2] as f64 + 1e3 * index[1] as f64 + 1e6 * index[0] as f64 + 500_500.5
        };
        assert!(frame.indexed_iter().all(|(index, &found)| found == value(index)));
    }
}

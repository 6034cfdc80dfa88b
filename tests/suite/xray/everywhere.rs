//! The same results on any ranks, on a GPU, and through restarts.

use super::reference::Case;
use super::{MATERIAL, assert_waves, beam};
use crate::support::{Dice, Gpu, Job, Outcome, gpu, has_mpi, npy, ranks_or_one};

/// Every array agrees within a share of its largest value.
#[track_caller]
fn assert_agree(run: &Outcome, expected: &Outcome, tolerance: f64) {
    let names = expected.file().member_names().unwrap();
    assert_eq!(run.file().member_names().unwrap(), names);
    for name in names.into_iter().filter(|name| name != "exchange") {
        let values = expected.wave(&name);
        let largest = values.iter().map(|value| value.norm()).fold(1.0, f64::max);
        assert_waves(&run.wave(&name), &values, tolerance * largest, &format!("{name}: {}", run.command));
    }
}

/// Five angles, with every kind of output and a reference that marches.
fn scan() -> Job {
    let keys = format!(
        "scan.angle = [0, 20, 45, 90, 133]\nabsorber.width = 12\ndownsample = [3, 2]\nfar_field = {{}}\ndetector.distances = [500]\n\
         object = [{{ box = {{ size = [30, 20, 40], center = [9, 0, 0] }}, delta = 3e-4 }}, {{ sphere.radius = 12, {MATERIAL} }}]"
    );
    beam(&[23, 18, 10], &[3.0, 3.0, 7.0], &keys).set("output.every=3")
}

#[test]
fn ranks_that_share_a_wave_follow_the_scheme() {
    if !has_mpi() {
        return;
    }
    let dice = &mut Dice(11);
    for (shape, propagator) in [
        ([17, 13, 6], "fresnel"),
        ([9, 22, 5], "exact"),
        ([31, 5, 7], "fresnel"),
        ([12, 12, 4], "projection"),
        ([16, 19, 3], "exact"),
    ] {
        let case = Case::random(dice, &shape).with_propagator(propagator);
        let alone = case.job().run();
        for ranks in [2, 3] {
            let run = case.job().ranks(ranks).run();
            case.check(&run, 1e-10);
            assert_eq!(
                (run.checksum(), &run.summary()["environment"]["split"][1]),
                (alone.checksum(), &ranks.into())
            );
        }
    }
    let flat = Case::random(dice, &[20, 5]);
    let run = flat.job().ranks(2).run();
    flat.check(&run, 1e-10);
    assert!(run.warns("others wait"));
}

#[test]
fn a_scan_equals_its_single_runs_however_it_is_dealt() {
    let whole = scan().run();
    for (point, angle) in [(1, 20), (4, 133)] {
        let single = scan().args(&["--unset", "xray.scan"]).set(&format!("xray.angle={angle}")).run();
        for name in ["exit_field", "far_field", "detector_field", "volume_intensity"] {
            let values = single.wave(name);
            assert_eq!(whole.wave(name)[point * values.len()..][..values.len()], values, "{name}");
        }
        assert_eq!(whole.summary()["results"]["transmission"][point], single.result("transmission"));
    }
    assert_eq!(whole.summary()["performance"]["updates"], 23 * 18 * 10 * 5);
    if has_mpi() {
        for job in [scan().ranks(2), scan().ranks(3), scan().split("1x2x2")] {
            let run = job.run();
            assert_agree(&run, &whole, 0.0);
            assert_eq!(run.summary()["results"], whole.summary()["results"]);
        }
        scan().split("2x1").try_run().assert_refused(&["1xAxB"]);
    }
}

#[test]
fn a_run_resumes_between_any_slices_on_any_ranks() {
    for propagator in ["fresnel", "exact"] {
        let job = scan().set(&format!("xray.propagator={propagator}"));
        let unbroken = job.run();
        for (ranks, step) in [(1, 1), (2, 10), (3, 22), (2, 26), (1, 27), (1, 31), (3, 43)] {
            let stopped =
                job.ranks(ranks_or_one(ranks)).args(&["--stop-after", &step.to_string()]).resume().stopped();
            assert!(stopped.result("steps") >= f64::from(step));
        }
        job.set("output.every=2").resume().assert_error(2, &["output.every"]);
        let resumed = if has_mpi() { job.split("1x2") } else { job }.resume().succeeded();
        assert_agree(&resumed, &unbroken, 0.0);
        assert_eq!(resumed.summary()["results"], unbroken.summary()["results"]);
    }
}

#[test]
fn fewer_teams_take_up_every_wave_where_it_was() {
    if !has_mpi() {
        return;
    }
    let job = scan().args(&["--checkpoint-every", "7steps"]);
    assert_eq!(job.ranks(4).args(&["--stop-after", "16"]).resume().stopped().checkpoints(), [8, 16]);
    job.ranks(2).args(&["--stop-after", "18"]).resume().stopped();
    job.args(&["--stop-after", "19"]).resume().stopped();
    let resumed = job.ranks(3).resume().succeeded();
    assert_agree(&resumed, &scan().run(), 0.0);
    assert_eq!(resumed.summary()["performance"]["updates"], 23 * 18 * (50 - 19));
}

#[test]
fn a_new_file_is_said_to_lack_the_earlier_points() {
    let job = scan();
    let stopped = job.args(&["--stop-after", "12"]).resume().stopped();
    std::fs::remove_file(stopped.folder.join("fields.h5")).unwrap();
    assert!(job.resume().succeeded().warns("first 12 steps"));
}

#[test]
fn a_killed_scan_and_one_with_a_damaged_checkpoint_lose_nothing() {
    let job = scan().set("grid.shape=[96, 80, 150]").set("grid.spacing=[1, 1, 0.4]").set("output.every=7");
    let (unbroken, job) = (job.run(), job.args(&["--checkpoint-every", "40steps"]));
    let stopped = job.args(&["--stop-after", "90"]).resume().stopped();
    let newest = stopped.folder.join("checkpoint-90.h5");
    let mut bytes = std::fs::read(&newest).unwrap();
    let place = hdf5::File::open(&newest).unwrap().dataset("wave").unwrap().offset().unwrap() as usize;
    bytes[place + 1000] ^= 1;
    std::fs::write(&newest, bytes).unwrap();
    assert!(job.args(&["--stop-after", "95"]).resume().stopped().warns("damaged"));
    for step in [200, 400] {
        let running = job.start();
        let later = |name: String| {
            name.strip_prefix("checkpoint-")?
                .strip_suffix(".h5")?
                .parse::<u64>()
                .ok()
                .filter(|&found| found >= step)
        };
        crate::support::await_condition(|| stopped.names().into_iter().any(|name| later(name).is_some()));
        running.kill_all();
    }
    assert_agree(&job.resume().succeeded(), &unbroken, 0.0);
}

#[test]
fn gpu_passes_follow_the_scheme() {
    let Some(gpu) = gpu() else { return };
    let dice = &mut Dice(21);
    let cases = [
        (&[24, 13, 6][..], "fresnel", 1),
        (&[17, 17, 7], "fresnel", 3),
        (&[11, 20, 5], "exact", 2),
        (&[18, 10, 4], "exact", 3),
        (&[37, 9], "exact", 1),
        (&[9, 6, 4], "projection", 1),
    ];
    for (shape, propagator, ranks) in cases {
        let case = Case::random(dice, shape).with_propagator(propagator);
        let job = case.job().on(&gpu).ranks(ranks_or_one(ranks));
        case.check(&job.route(if shape[0] == 17 { "nccl" } else { "peer" }).run(), 1e-10);
        if propagator == "fresnel" || shape[0] == 18 {
            case.check(&job.env("HALITE_CUFFT_ONLY", "1").args(&["--halo", "staged"]).run(), 1e-10);
        }
        if matches!(shape[0], 11 | 17 | 18) {
            case.check(&job.set("precision=f32").run(), case.single_tolerance());
        }
    }
    for _ in 0..if gpu == Gpu::Real { 6 } else { 0 } {
        let shape = [1 + dice.below(40), 1 + dice.below(40), 1 + dice.below(9)];
        let case = Case::random(dice, &shape);
        case.check(&case.job().on(&gpu).run(), 1e-10);
    }
}

#[test]
fn gpu_lines_of_every_kind_agree_with_the_cpu() {
    let Some(gpu) = gpu() else { return };
    // Three and four stages, padded and not, in halves, and a line too long for a block.
    let mut shapes = vec![[1260, 5, 4], [7411, 2, 3], [3, 7411, 4], [4, 7875, 2], [15_013, 2, 2]];
    shapes.extend(
        (gpu == Gpu::Real)
            .then_some([[2001, 4096, 5], [12_000, 509, 3], [7411, 750, 3]])
            .into_iter()
            .flatten(),
    );
    for shape in shapes {
        let keys = format!(
            "background.delta = 1e-5\nobject = [{{ ellipsoid = {{ radii = [900, 600, 70], rotation = [1, 2, 30] }}, {MATERIAL} }}]"
        );
        let job =
            beam(&shape, &[1.0, 1.5, 20.0], &keys).set("output.fields=['exit_field', 'projected_phase']");
        assert_agree(&job.on(&gpu).run(), &job.run(), 1e-10);
        if matches!(shape[0], 1260 | 4 | 2001) {
            let job = job.set("xray.propagator=exact");
            assert_agree(&job.on(&gpu).run(), &job.run(), 1e-10);
        }
    }
}

#[test]
fn gpu_voxels_zones_and_crowds_agree_with_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let dice = &mut Dice(5);
    let mut keys = "[[xray.object]]\nbox = { size = [50, 30, 40], rotation = [0, 25, 5] }\ndelta.file = 'voxels.h5'\nfill = 0.5\n\
                    [[xray.object]]\nzone_plate = { radius = 20, length = 9, zones = 5, center = [0, 0, 22] }\nbeta = 1e-4\n"
        .to_owned();
    // More than a block can list.
    for _ in 0..300 {
        let center = [dice.between(-35.0, 35.0), dice.between(-1.0, 1.0), dice.between(-26.0, -24.0)];
        keys += &format!(
            "[[xray.object]]\nsphere = {{ radius = 2.5, center = {center:?} }}\ndelta = {}\n",
            dice.between(0.0, 1e-3)
        );
    }
    let job = beam(&[24, 24, 6], &[3.0, 2.0, 10.0], &keys);
    let voxels = ndarray::Array3::from_shape_fn((4, 3, 5), |_| dice.between(0.0, 1e-3));
    hdf5::File::create(job.path("voxels.h5"))
        .unwrap()
        .new_dataset_builder()
        .with_data(&voxels)
        .create("delta")
        .unwrap();
    assert_agree(&job.on(&gpu).run(), &job.run(), 1e-10);
}

#[test]
fn a_gpu_scan_resumes_on_the_cpu_and_back() {
    let Some(gpu) = gpu() else { return };
    let job = scan().set("output.every=1");
    job.on(&gpu).ranks(ranks_or_one(2)).args(&["--stop-after", "8"]).resume().stopped();
    job.args(&["--stop-after", "25"]).resume().stopped();
    assert_agree(&job.on(&gpu).resume().succeeded(), &job.run(), 1e-10);
}

/// Two turns of a spectrum in a cone beam, with every kind of object and a noisy camera.
fn experiment() -> Job {
    let keys = "spectrum = { energies = [7e3, 8e3, 1e4], weights = [1, 3, 2] }\nscan.angle = [10, 50]\nabsorber.width = 9\n\
        source = { distance = 3e3, size = [4, 2] }\ndetector.distances = [2e3]\nbackground.delta = 1e-5\n\
        camera = { pixel = [7, 6], blur = 3, photons = 30, dark = 5, read_noise = 1, flats = 2 }\n\
        [[xray.object]]\nbox = { size = [30, 20, 24], rotation = [10, 0, 5] }\nfill.file = 'fill.npy'\ndelta = 3e-4\n\
        [[xray.object]]\ndifference = [{ sphere.radius = 9 }, { cone = { radii = [0, 8], length = 20 } }]\n\
        repeat = { count = 2, step = [14, 9, 0] }\nformula = 'Au'\ndensity = 19\n\
        [[xray.object]]\nbox = { size = [99, 99, 6], center = [0, 0, 31] }\nbeta = '1e-4 * (x + z > 0.3)'\nfixed = true";
    let job = beam(&[24, 18, 8], &[3.0, 3.0, 9.0], keys).args(&["--unset", "xray.wavelength"]);
    let fill = (0..60u8).flat_map(|n| (f32::from(n % 7) / 6.0).to_le_bytes()).collect();
    std::fs::write(job.path("fill.npy"), npy("<f4", false, "4, 3, 5", fill)).unwrap();
    job
}

#[test]
fn an_experiment_is_the_same_on_any_ranks_and_across_resumes() {
    let (job, whole) = (experiment(), experiment().run());
    // Three teams stop within their second energy. One then goes on, and stops between two energies.
    job.ranks(ranks_or_one(3)).args(&["--stop-after", "33"]).resume().stopped();
    let stopped = job.args(&["--stop-after", "38"]).resume().stopped();
    assert!(stopped.list("flat_counts").iter().all(|count| count.is_nan()));
    let resumed = if has_mpi() { job.split("1x2") } else { job }.resume().succeeded();
    assert_agree(&resumed, &whole, 0.0);
    assert_eq!(resumed.summary()["results"], whole.summary()["results"]);
}

#[test]
fn a_gpu_experiment_agrees_with_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let (job, whole) = (experiment().on(&gpu), experiment().run());
    job.args(&["--stop-after", "35"]).resume().stopped();
    assert_agree(&job.resume().succeeded(), &whole, 1e-10);
    if has_mpi() && gpu == Gpu::Real {
        assert_agree(&job.split("1x2").run(), &whole, 1e-10);
        let [job, whole] = [job, experiment()].map(|job| job.set("xray.camera.noise=false"));
        assert_agree(&job.set("precision=f32").run(), &whole.run(), 1e-4);
    }
}

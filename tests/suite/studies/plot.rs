use std::fs;
use std::io::Cursor;

use crate::support::{Job, Outcome, assert_close, npy, python};

fn plot(job: &Job, run: &Outcome, options: &[&str]) -> Outcome {
    let mut plotted = job.args(options).command(&["plot", run.folder.to_str().unwrap()]);
    plotted.folder = run.folder.clone();
    plotted
}

fn pictures(plotted: &Outcome) -> Vec<&str> {
    plotted.stdout.lines().filter_map(|line| line.rsplit('/').next()?.strip_suffix(".png")).collect()
}

/// Its width, its frames, and the colors of the first.
fn decode(plotted: &Outcome, name: &str) -> (usize, u32, Vec<[u8; 3]>) {
    let bytes = fs::read(plotted.folder.join(format!("plots/{name}.png"))).unwrap();
    let mut reader = png::Decoder::new(Cursor::new(bytes)).read_info().unwrap();
    let mut buffer = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut buffer).unwrap();
    let colors =
        buffer.chunks(frame.color_type.samples()).map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect();
    (frame.width as usize, reader.info().animation_control.map_or(1, |control| control.num_frames), colors)
}

#[test]
fn each_model_gets_its_pictures_and_a_page_that_holds_them() {
    let cases: [(&str, &[&str], &[&str]); _] = [
        (
            "spheres",
            &["run.steps=300", "grid.shape=[20,20,20]", "output.every=100", "copolymer.shear_rate=0.0002"],
            &[
                "domains",
                "slices",
                "series",
                "structure-factor",
                "rheology",
                "tracks",
                "trajectories",
                "histograms",
            ],
        ),
        ("delta", &["run.end_time=9"], &["relief", "deposits", "section", "series"]),
        ("rivers", &["run.end_time=9", "grid.shape=[30,20]"], &["rivers"]),
        ("fin", &[], &["temperature", "convergence"]),
        ("knudsen-minimum", &[], &["flow-rate", "profiles"]),
        ("square-duct", &["grid.shape=[8,8]"], &["flow-rate", "section"]),
        (
            "tomography",
            &["grid.shape=[32,8,1]", "xray.scan.angle.count=3", "xray.camera.pixel=8e3"],
            &["camera", "sinogram", "scan"],
        ),
        ("edge-scan", &["grid={shape=[32,32,5],spacing=[40,40,200]}"], &["exit", "scan"]),
    ];
    for (example, settings, wanted) in cases {
        let job = Job::of_text(Job::of_text("").command(&["example", example]).stdout);
        let plotted =
            plot(&job, &settings.iter().fold(job.clone(), |job, setting| job.set(setting)).run(), &[])
                .succeeded();
        let (page, names) = (plotted.text("report.html"), pictures(&plotted));
        assert!(
            wanted.iter().all(|name| names.contains(name)) && plotted.stderr.is_empty(),
            "{example}: {names:?} {}",
            plotted.stderr
        );
        assert_eq!(page.matches("src=\"data:image/png;base64,").count(), names.len());
        assert!(
            !page.contains("http:")
                && ["checksum", "solve_seconds", "model = "].iter().all(|word| page.contains(word))
        );
    }
}

#[test]
fn a_slice_has_x_across_and_y_up_and_an_animation_has_every_frame() {
    let job = Job::melt(&[40, 40], 3, "initial = '0.4*(x > 20)*(y > 20) - 0.4*(x < 20)*(y < 20)'")
        .set("run.dt=1e-9")
        .set("output.every=1");
    let plotted = plot(&Job::of_text(""), &job.run(), &["--animate"]).succeeded();
    let (width, frames, colors) = decode(&plotted, "slices");
    let middle_of = |wanted: [u8; 3]| {
        let is_near = |n: &usize| (0..3).all(|part| colors[*n][part].abs_diff(wanted[part]) < 4);
        let found: Vec<usize> = (0..colors.len()).filter(is_near).collect();
        assert!(found.len() > 50_000);
        [|n, width| n % width, |n, width| n / width].map(|place: fn(usize, usize) -> usize| {
            found.iter().map(|&n| place(n, width)).sum::<usize>() / found.len()
        })
    };
    // The published ends of viridis.
    let [low, high] = [[68, 1, 84], [253, 231, 37]].map(middle_of);
    assert!(high[0] > low[0] + 200 && high[1] + 200 < low[1], "{low:?} {high:?}");
    assert_eq!((frames, decode(&plotted, "slices-animated").1), (1, 4));
}

#[test]
fn laps_and_defects_have_their_colors_and_places() {
    // Okabe and Ito's blue and vermilion.
    const COLORS: [[u8; 3]; 2] = [[0, 114, 178], [213, 94, 0]];
    let lattice = "initial = '1-2*cos(pi*x/4+atan2(y-28,x-32))*cos(pi*y/7)-cos(2*pi*y/7)'";
    let job = Job::melt(
        &[64, 56],
        0,
        &format!("{lattice}\nparticles = {{}}\nwalls = {{ x = [0, 0], y = [0, 0] }}"),
    );
    let run = job.run();
    let plotted = plot(&job, &run, &[]).succeeded();
    assert!(pictures(&plotted).contains(&"order") && !pictures(&plotted).contains(&"rheology"));
    // The mean place of a color's pixels, to the left of the legend.
    let middles = |plotted: &Outcome, name, legend: usize| {
        let (width, _, colors) = decode(plotted, name);
        COLORS.map(|wanted| {
            // A thin line may cover only three quarters of a pixel.
            let is_near = |n: usize| (0..3).all(|part| colors[n][part].abs_diff(wanted[part]) < 66);
            let found: Vec<usize> = (0..colors.len()).filter(|&n| n % width < legend && is_near(n)).collect();
            let mean = |place: &dyn Fn(usize) -> usize| {
                found.iter().map(|&n| place(n) as f64).sum::<f64>() / found.len() as f64
            };
            [mean(&|n| n % width), mean(&|n| n / width)]
        })
    };
    let [seven, five] = middles(&plotted, "defects", 700);
    let (neighbors, centers) = (run.list("particle_neighbors"), run.list("particle_center"));
    let center =
        |count: f64, axis: usize| centers[2 * neighbors.iter().position(|&own| own == count).unwrap() + axis];
    let bond = (center(7.0, 1) - center(5.0, 1)).atan2(center(7.0, 0) - center(5.0, 0));
    assert_close((five[1] - seven[1]).atan2(seven[0] - five[0]), bond, 0.02);

    // The second dot starts in the right half, and comes in again on the left.
    let is_set = |frame: usize, y: usize, x: usize| (y, x) == (2, 9) || (y, x) == (12, (11 + 2 * frame) % 20);
    let movie = (0..9 * 400).map(|cell| u8::from(is_set(cell / 400, cell / 20 % 20, cell % 20))).collect();
    fs::write(job.path("movie.npy"), npy("|u1", false, "9, 20, 20", movie)).unwrap();
    let mut tracked = job.command(&["track", "movie.npy", "--periodic", "x", "--out", "tracked"]).succeeded();
    tracked.folder = job.path("tracked");
    let [first, second] = middles(&plot(&job, &tracked, &["--tracks", "2"]).succeeded(), "trajectories", 530);
    assert!(first[0] > second[0] + 150.0 && (first[1] - second[1]).abs() < 2.0, "{first:?} {second:?}");
    plot(&job, &tracked, &["--tracks", "2,3"]).assert_error(2, &["no track 3", "2 tracks"]);
    plot(&job, &job.set("output.fields=['psi']").run(), &["--tracks", "1"])
        .assert_error(2, &["--tracks", "particle_track"]);
}

#[test]
fn names_stay_text() {
    let name = "</pre><script>alert(\"1\")</script> & 温";
    let job = Job::of_text(format!(
        "model = 'heat'\ngrid = {{ shape = [6, 6], size = 1 }}\nrun = {{ dt = 0.1, steps = 3 }}\n[heat]\ninitial = 0\n\
         material = [{{ conductivity = 1, heat_capacity = 1 }}]\nboundary = [{{ name = '{name}', temperature = 1 }}]"
    ));
    let page = plot(&job, &job.run_into("<img src=x>").succeeded(), &[]).succeeded().text("report.html");
    assert!(
        !page.contains("<script")
            && !page.contains("<img src=x")
            && page.contains("&lt;/pre&gt;&lt;script&gt;alert(&quot;1&quot;)")
    );
}

#[test]
fn an_unfinished_or_damaged_run_gets_what_there_is_and_no_run_is_refused() {
    let job = Job::melt(&[12, 12, 12], 50, "");
    let failed = job.set("copolymer.initial=9*(x > 7)").try_run();
    assert!(plot(&job, &failed, &[]).succeeded().text("report.html").contains("not finite"));
    assert!(
        plot(&job, &job.set("output.fields=[]").run(), &[]).succeeded().stderr.contains("nothing to draw")
    );
    let stopped = job.args(&["--stop-after", "9"]).resume().stopped();
    let plotted = plot(&job, &stopped, &[]).succeeded();
    assert!(
        plotted.text("report.html").contains("Status: stopped") && pictures(&plotted).contains(&"slices")
    );
    job.resume().succeeded().assert_same_bits(&job.run());
    fs::write(stopped.folder.join("fields.h5"), "torn").unwrap();
    assert!(plot(&job, &stopped, &[]).succeeded().stderr.contains("cannot be read"));
    job.command(&["plot", "nowhere"]).assert_refused(&["nowhere", "halite run"]);
}

#[test]
fn a_stopped_list_or_scan_gives_and_draws_only_what_it_has_finished() {
    let duct = "model = 'gas'\ngrid.shape = [8, 8]\ngas = { delta = [1, 2, 3], speeds = 8, angles = 8 }";
    let scan = "model = 'xray'\ngrid = { shape = [32, 32, 10], spacing = 9 }\nxray.scan.energy = [7e3, 8e3, 9e3]\n\
                xray.object = [{ sphere.radius = 40, formula = 'Au', density = 19 }]";
    for (case, steps, shorter, result, picture) in [
        (duct, "2", "gas.delta=[1, 2]", "flow_rate", "section"),
        (scan, "25", "xray.scan.energy=[7e3, 8e3]", "transmission", "exit"),
    ] {
        let job = Job::of_text(case);
        let runs = [job.args(&["--stop-after", steps]).resume().stopped(), job.set(shorter).run()];
        assert_eq!(runs[0].results(result), runs[1].results(result));
        let [stopped, whole] = runs.map(|run| decode(&plot(&job, &run, &[]).succeeded(), picture));
        assert!(stopped == whole, "{picture}");
    }
    let job = Job::of_text(scan);
    let early = job.args(&["--stop-after", "5"]).resume().stopped();
    assert!(plot(&job, &early, &[]).succeeded().stderr.contains("nothing to draw"));
}

#[test]
fn a_lattice_of_terabytes_is_drawn_from_its_slices() {
    let Some(mut python) = python() else { return };
    let job = Job::melt(&[8, 8, 8], 1, "");
    let run = job.set("output.fields=['psi']").run();
    let script = "import netCDF4, sys\n\
        file = netCDF4.Dataset(sys.argv[1] + '/fields.h5', 'w')\n\
        for name, length in [('time', 4), ('z', 8192), ('y', 8192), ('x', 8192)]:\n \
        file.createDimension(name, length)\n \
        file.createVariable(name, 'f8', (name,))[:] = range(length)\n\
        file.createVariable('psi', 'f8', ('time', 'z', 'y', 'x'), chunksizes=(1, 1, 1024, 8192), fill_value=-0.2)\n\
        file.close()";
    assert!(python.args(["-c", script]).arg(&run.folder).status().unwrap().success());
    // The limit on memory shows that it holds no more than it draws.
    let limited = job
        .tool("prlimit")
        .args(["--data=500000000", &crate::support::program(), "plot"])
        .arg(&run.folder)
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&limited.stdout);
    assert!(
        said.contains("domains.png") && said.contains("slices.png"),
        "{}",
        String::from_utf8_lossy(&limited.stderr)
    );
}

#[test]
fn a_new_run_removes_the_old_report_and_none_of_the_users_files() {
    let job = Job::melt(&[8, 8], 2, "");
    let folder = plot(&job, &job.run_into("kept"), &[]).succeeded().folder;
    fs::write(folder.join("plots/mine.png"), "mine").unwrap();
    job.args(&["--overwrite"]).run_into("kept");
    let left: Vec<_> =
        fs::read_dir(folder.join("plots")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(left == ["mine.png"] && !folder.join("report.html").exists(), "{left:?}");
}

//! Voxel images: unknowns at the cells' centers, stairs, the two bounds, effective conductivities and powers.

use std::f64::consts::PI;

use serde_json::Value;

use super::{body, write_npy};
use crate::support::{Dice, Job, Outcome, assert_close, gpu, has_mpi, ranks_or_one};

const PLATES: &str = "boundary = [{ name = 'in', side = 'x_min', temperature = 1 }, { name = 'out', side = 'x_max', temperature = 0 }]";

/// With unit cells, whose materials pick values from `m.npy`.
fn image(shape: &[usize], keys: &str, value: impl FnMut([usize; 3]) -> f64) -> Job {
    let job = body(
        &format!("shape = {shape:?}\nspacing = 1"),
        "",
        &keys.replace("mask ", "mask.file = 'm.npy', mask.value "),
    );
    write_npy(&job, "m.npy", shape, value);
    job
}

/// On the CPU alone, and then on several ranks and on the GPU, where those are there.
fn everywhere(job: &Job, split: &str) -> Vec<Outcome> {
    let others = [has_mpi().then(|| job.split(split)), gpu().map(|gpu| job.on(&gpu))];
    [job.clone()].into_iter().chain(others.into_iter().flatten()).map(|job| job.run()).collect()
}

fn at(run: &Outcome, path: &str) -> Value {
    run.summary()["results"].pointer(path).unwrap_or_else(|| panic!("no result {path}")).clone()
}

fn number(run: &Outcome, path: &str) -> f64 {
    at(run, path).as_f64().unwrap()
}

const CELLS: [usize; 3] = [19, 5, 4];
const SPACING: [f64; 3] = [0.5, 0.3, 0.4];

/// Two solids (0 and 1) and a void (2) at random, periodic along y, with every kind of entry.
fn random_voxels(run: &str) -> (Job, Vec<usize>) {
    let mut dice = Dice(5);
    let mut materials: Vec<usize> = (0..CELLS.iter().product()).map(|_| dice.below(3)).collect();
    (materials[0], materials[19 * 4 + 7]) = (0, 1);
    let keys = "periodic = ['y']
        probes = { corner = [0.1, 0.05, 0.35], seam = [3.9, 1.45, 0.1] }
        material = [
            { name = 'a', conductivity = [2, 0.7, 5], power = 6 },
            { name = 'b', conductivity = '1 + y + z', source = 'x', mask = { file = 'm.npy', value = 1 } },
            { name = 'hole', void = true, mask = { file = 'm.npy', value = 2 } }]
        boundary = [
            { name = 'air', heat_transfer_coefficient = '1 + x', ambient = 'y', smooth = false },
            { name = 'plate', side = 'x_min', temperature = '2 + z' },
            { name = 'heater', side = 'z_max', power = 3 }]
        fixed = [{ name = 'rod', temperature = -1, box = { lower = [6, 0.3, 0], upper = [7, 0.9, 0.8] } }]";
    let job = body(&format!("shape = {CELLS:?}\nspacing = {SPACING:?}"), run, keys);
    write_npy(&job, "m.npy", &CELLS, |[i, j, k]| materials[(k * 5 + j) * 19 + i] as f64);
    (job, materials)
}

/// What a face of a cell leads to: a conductance, and a neighbor or else a temperature and an inflow of its own.
#[derive(Clone, Copy, Default)]
struct Face {
    conductance: f64,
    neighbor: Option<usize>,
    temperature: f64,
    inflow: f64,
    boundary: &'static str,
}

#[test]
fn random_voxels_are_those_of_a_naive_reference_on_any_ranks_and_the_gpu() {
    let (job, materials) = random_voxels("tolerance = 1e-12");
    let place = |n: usize| [n % 19, n / 19 % 5, n / 95];
    let center = |n: usize| -> [f64; 3] { std::array::from_fn(|a| (place(n)[a] as f64 + 0.5) * SPACING[a]) };
    let conductivity =
        |n: usize, a: usize| [[2.0, 0.7, 5.0][a], 1.0 + center(n)[1] + center(n)[2]][materials[n]];
    let is_rod =
        |n: usize| (12..14).contains(&place(n)[0]) && (1..3).contains(&place(n)[1]) && place(n)[2] < 2;
    let (volume, solid) = (0.06, Vec::from_iter((0..materials.len()).filter(|&n| materials[n] < 2)));
    let (of_a, on_top) =
        (solid.iter().filter(|&&n| materials[n] == 0).count(), solid.iter().filter(|&&n| n >= 285).count());
    let face = |n: usize, side: usize| {
        let (a, mut other, mut point) = (side / 2, place(n), center(n));
        other[a] = (other[a] + 2 * (side % 2)).wrapping_sub(1);
        other[1] = other[1].wrapping_add(5) % 5;
        point[a] += (side % 2) as f64 * SPACING[a] - SPACING[a] / 2.0;
        let (area, half) = (volume / SPACING[a], |n: usize| SPACING[a] / 2.0 / conductivity(n, a));
        let beyond = (other[a] < CELLS[a]).then(|| (other[2] * 5 + other[1]) * 19 + other[0]);
        match beyond.filter(|&m| materials[m] < 2) {
            Some(m) => {
                let halves =
                    [n, m].map(|it| if is_rod(it) && is_rod(n) != is_rod(m) { 0.0 } else { half(it) });
                Face { conductance: area / (halves[0] + halves[1]), neighbor: Some(m), ..Face::default() }
            }
            None if beyond.is_none() && side == 0 => Face {
                conductance: area / half(n),
                temperature: 2.0 + point[2],
                boundary: "plate",
                ..Face::default()
            },
            None if beyond.is_none() && side == 5 => {
                Face { inflow: 3.0 / on_top as f64, boundary: "heater", ..Face::default() }
            }
            None => {
                let conductance = area / (half(n) + 1.0 / (1.0 + point[0]));
                Face { conductance, temperature: point[1], boundary: "air", ..Face::default() }
            }
        }
    };
    let faces: Vec<[Face; 6]> = solid.iter().map(|&n| std::array::from_fn(|side| face(n, side))).collect();
    let inflow = |t: &[f64], n: usize, face: &Face| {
        face.inflow + face.conductance * (face.neighbor.map_or(face.temperature, |m| t[m]) - t[n])
    };
    let mut t = vec![-1.0; materials.len()];
    for (&n, faces) in (0..3000).flat_map(|_| solid.iter().zip(&faces)).filter(|(n, _)| !is_rod(**n)) {
        let source = [6.0 / of_a as f64, center(n)[0] * volume][materials[n]];
        let residual = source + faces.iter().map(|face| inflow(&t, n, face)).sum::<f64>();
        t[n] += residual / faces.iter().map(|face| face.conductance).sum::<f64>();
    }

    job.ranks(ranks_or_one(2)).args(&["--stop-after", "3"]).resume().stopped();
    for run in everywhere(&job, "2x2x1").into_iter().chain([job.resume().succeeded()]) {
        let (found, fluxes) =
            (run.list("temperature"), ["x", "y", "z"].map(|a| run.list(&format!("heat_flux_{a}"))));
        assert_eq!(found.iter().filter(|value| !value.is_nan()).count(), solid.len());
        for (&n, faces) in solid.iter().zip(&faces) {
            assert_close(found[n], t[n], 1e-8);
            for a in 0..3 {
                let through = inflow(&t, n, &faces[2 * a]) - inflow(&t, n, &faces[2 * a + 1]);
                assert_close(fluxes[a][n], through / 2.0 * SPACING[a] / volume, 1e-7);
            }
        }
        for name in ["air", "plate", "heater"] {
            let of_cell = |(&n, faces): (&usize, &[Face; 6])| {
                faces.iter().filter(|it| it.boundary == name).map(|it| inflow(&t, n, it)).sum::<f64>()
            };
            assert_close(run.named("heat_flow", name), solid.iter().zip(&faces).map(of_cell).sum(), 1e-7);
        }
        for (name, n, point) in [("corner", 0, [0.1, 0.05, 0.35]), ("seam", 19 * 4 + 7, [3.9, 1.45, 0.1])] {
            let slope = |a: usize| {
                let away = point[a] - center(n)[a];
                inflow(&t, n, &face(n, 2 * a + usize::from(away > 0.0))) * SPACING[a] / volume * away.abs()
                    / conductivity(n, a)
            };
            assert_close(run.named("probes", name), t[n] + (0..3).map(slope).sum::<f64>(), 1e-8);
        }
        assert_close(run.result("heat_imbalance"), 0.0, 1e-9);
        assert_close(run.named("volume", "a"), of_a as f64 * volume, 1e-12);
        assert_close(run.named("area", "heater"), on_top as f64 * 0.15, 1e-12);
        assert_close(run.named("surface_max", "plate"), 3.4, 1e-12);
    }
}

#[test]
fn sweeps_over_smooth_voxels_have_the_same_bits_on_any_ranks_and_the_gpu() {
    let job = random_voxels("solver = 'sor'\nstop = 'none'\nmax_iterations = 9")
        .0
        .set("heat.boundary.0.smooth=true");
    for job in [job.set("heat.periodic=[]"), job.set("heat.unknowns=nodes").set("run.solver=jacobi")] {
        let runs = everywhere(&job, "2x2x1");
        runs[1..].iter().for_each(|run| run.assert_same_bits(&runs[0]));
    }
}

#[test]
fn nothing_flows_through_corners_or_where_no_path_leads() {
    let keys =
        format!("material = [{{ conductivity = 1.7, mask = 1 }}]\n{}", PLATES.replace("= 1 ", "= 293.15 "));
    let wall = image(&[8, 8], &keys, |[i, j, _]| f64::from(i != 2 + j / 2));
    let chain = image(&[4, 4, 4], &keys, |[i, j, k]| f64::from(i == j && j == k));
    let gap = image(&[10, 3], &keys, |[i, j, _]| f64::from(j == 1 && i != 7));
    let film =
        "heat.boundary.1={ name = 'out', side = 'x_max', heat_transfer_coefficient = 0.3, ambient = 0.7 }";
    let runs = [chain.run(), gap.run(), gap.set("heat.unknowns=nodes").set(film).run()];
    for run in everywhere(&wall, "2x2").into_iter().chain(runs) {
        assert_eq!(
            [run.named("heat_flow", "in"), run.named("heat_flow", "out"), run.result("iterations")],
            [0.0; 3]
        );
        assert!(run.warnings().is_empty());
    }
    assert_eq!(
        at(&wall.run(), "/conductance"),
        serde_json::json!({ "lower": 0.0, "upper": 0.0, "estimate": 0.0 })
    );
    assert!(wall.set("heat.unknowns=nodes").run().named("heat_flow", "in") > 100.0);
}

/// A bar of 10 by 2 voxels lies on a plate. A grain floats inside the grid, and another on the heated side.
#[test]
fn a_power_goes_to_what_is_left_without_the_loose_grains() {
    let keys = "material = [{ name = 'bar', conductivity = 4, power = 6, mask = 1 }]
        boundary = [{ name = 'plate', side = 'x_min', temperature = 0 }, { side = 'x_max', power = 2 }]";
    let job = image(&[10, 6], keys, |[i, j, _]| f64::from(j < 2 || [(4, 4), (9, 3)].contains(&(i, j))));
    for run in everywhere(&job, "1x2") {
        assert_close(run.named("heat_flow", "plate"), -8.0, 1e-6);
        assert_close(run.result("temperature_max"), (6.0 / 2.0 + 2.0) * 10.0 / (4.0 * 2.0), 1e-6);
        assert!(run.warns("33% of heat.boundary.1") && !run.warns("`bar`"));
    }
    let die = "heat.material=[{ conductivity = 1, mask = 'y < 2' }, { name = 'die', conductivity = 1, power = 1, mask = '(y > 3)*(x > 3)' }]";
    job.set(die).try_run().assert_refused(&["`die`", "all of it floats"]);
}

/// A checkerboard conducts as the geometric mean of its phases (Keller 1964).
#[test]
fn the_bounds_of_a_checkerboard_have_its_conductance_as_their_mean() {
    let keys = format!(
        "material = [{{ conductivity = 1, mask = 0 }}, {{ conductivity = 100, mask = 1 }}]\n{PLATES}"
    );
    for (side, lower, upper) in [(8, 4.495, 22.25), (64, 6.339, 15.78)] {
        let job = image(&[4 * side; 2], &keys, |[i, j, _]| ((i / side + j / side) % 2) as f64);
        for run in if side == 8 { everywhere(&job, "1x3") } else { vec![job.run()] } {
            for (name, expected) in [("lower", lower), ("upper", upper), ("estimate", 10.0)] {
                assert_close(run.named("conductance", name) / expected, 1.0, 1e-3);
            }
            assert_close(run.named("heat_flow", "in"), run.named("conductance", "lower"), 1e-5);
        }
        assert!(job.set("heat.bounds=false").run().summary()["results"].get("conductance").is_none());
    }
}

#[test]
fn a_poor_conductor_behind_a_good_one_is_solved_too() {
    let keys =
        format!("material = [{{ conductivity = 1e-9 }}, {{ conductivity = 1, mask = 'x < 20' }}]\n{PLATES}");
    let run = body("shape = [60, 60]\nspacing = 1", "", &keys).run();
    for found in
        [run.named("heat_flow", "in"), run.named("conductance", "lower"), run.named("conductance", "upper")]
    {
        assert_close(found / 1.5e-9, 1.0, 1e-3);
    }
}

/// Its four solves take about 10, 10, 6 and 6 iterations, so no job here could finish one by itself.
#[test]
fn the_solves_for_axes_and_bounds_stop_and_resume_on_other_ranks_and_the_gpu() {
    let keys =
        "material = [{ conductivity = 1, mask = 0 }, { conductivity = 100, mask = 1 }]\neffective = {}";
    let job = image(&[32; 2], keys, |[i, j, _]| ((i / 8 + j / 8) % 2) as f64).set("output.every=2");
    let others = [job.ranks(ranks_or_one(2)), gpu().map_or(job.clone(), |gpu| job.on(&gpu))];
    let mut jobs = (1..30).map(|n| {
        let job = if n > 6 { others.get(n - 7).unwrap_or(&job) } else { &job };
        job.args(&["--stop-after", &(3 * n).to_string()]).resume()
    });
    let run =
        jobs.find(|run| run.summary()["status"] != "stopped").expect("each job gets further").succeeded();
    assert!(run.steps_of_jobs().len() > 8 && run.warnings().is_empty());
    for axis in ["x", "y"] {
        assert_close(number(&run, &format!("/effective/{axis}/estimate")), 10.0, 0.01);
    }
    // Only the run's own solve has frames.
    assert!(run.list("time").len() < 10 && run.result("iterations") < run.result("steps"));
}

#[test]
fn layers_conduct_in_series_and_in_parallel_and_a_winding_channel_by_its_length() {
    let layers = "material = [{ conductivity = 1 }, { conductivity = 9, mask = 'y < 2' }]\neffective = {}";
    let job = body("shape = [3, 8, 2]\nspacing = [0.5, 1, 2]", "", layers);
    let shapes =
        job.set("heat.material.1={ conductivity = 9, box = { lower = [0, 0, 0], upper = [2, 2, 4] } }");
    let (series, parallel) = (1.0 / (0.25 / 9.0 + 0.75), 0.25 * 9.0 + 0.75);
    for (job, has_bounds) in [
        (job.clone(), true),
        (job.set("heat.periodic=['x', 'y']"), true),
        (shapes.set("heat.periodic='y'"), false),
    ] {
        let run = job.run();
        for (axis, expected) in [("x", parallel), ("y", series), ("z", parallel)] {
            for name in if has_bounds { &["conductivity", "lower", "upper"][..] } else { &["conductivity"] } {
                assert_close(number(&run, &format!("/effective/{axis}/{name}")), expected, 1e-5);
            }
            assert_close(number(&run, &format!("/effective/{axis}/tortuosity")), parallel / expected, 1e-6);
        }
    }

    // Its 25 cells lie in a chain. A dead end and an island add to the solid alone.
    let is_channel =
        |i: usize, j: usize| (j == 1 && i <= 3) || (i == 3 && (1..=9).contains(&j)) || (j == 9 && i >= 3);
    let keys = "material = [{ conductivity = 2, mask = 1 }]\neffective = {}";
    let run = image(&[17, 12], keys, |[i, j, _]| {
        f64::from(is_channel(i, j) || [(9, 8), (12, 3)].contains(&(i, j)))
    })
    .run();
    assert_close(number(&run, "/effective/solid_fraction"), 27.0 / 204.0, 1e-15);
    assert_close(number(&run, "/effective/x/conductivity"), 2.0 / 25.0 * 17.0 / 12.0, 1e-8);
    assert_close(number(&run, "/effective/x/tortuosity"), 27.0 * 25.0 / 17.0 / 17.0, 1e-6);
    assert_eq!(
        (at(&run, "/effective/y/upper"), at(&run, "/effective/y/tortuosity")),
        (0.0.into(), Value::Null)
    );
}

#[test]
fn only_what_wraps_around_a_periodic_cell_conducts() {
    // A staircase of 16 cells closes after one period each way, so it carries 8/16 for a unit gradient along either axis.
    let keys = "periodic = ['x', 'y']\nmaterial = [{ conductivity = 1, mask = 1 }]\neffective = {}";
    let is_stairs = |i: usize, j: usize| (i + 8 - j) % 8 < 2;
    let stairs =
        image(&[8, 8], keys, |[i, j, _]| f64::from(is_stairs(i, j) || (j == 4 && [0, 7].contains(&i))));
    for run in everywhere(&stairs, "2x2") {
        for entry in ["0/0", "0/1", "1/0", "1/1"] {
            assert_close(number(&run, &format!("/effective/tensor/{entry}")), 1.0 / 16.0, 1e-8);
        }
        assert_eq!(run.result("nodes"), 16.0);
    }
    // This one touches all four sides, and is cut once.
    let cut = image(&[8, 8], keys, |[i, j, _]| f64::from(is_stairs(i, j) && (i, j) != (3, 3)));
    for run in everywhere(&cut, "2x1") {
        assert_eq!(at(&run, "/effective/tensor"), serde_json::json!([[0.0, 0.0], [0.0, 0.0]]));
    }
}

#[test]
fn a_masks_stairs_have_the_area_of_the_surface_that_they_stand_for() {
    let area = |cells: usize, mask: &str, smooth: bool| {
        let keys = format!(
            "material = [{{ conductivity = 1, mask = '{mask}' }}]\nboundary = [{{ name = 'air', temperature = 0, smooth = {smooth} }}]"
        );
        body(&format!("shape = {:?}\nspacing = 1", [cells; 3]), "", &keys).run().named("area", "air")
    };
    for (radius, tolerance) in [(4.0, 0.08), (12.0, 0.02)] {
        let ball = format!("(x - 14)^2 + (y - 14)^2 + (z - 14)^2 < {radius}^2");
        assert_close(area(28, &ball, true) / (4.0 * PI * radius * radius), 1.0, tolerance);
        assert!(area(28, &ball, false) > 1.45 * 4.0 * PI * radius * radius);
    }
    assert_close(area(14, "(abs(x - 7) < 5) * (abs(y - 7) < 4) * (abs(z - 7) < 2)", true) / 304.0, 1.0, 0.01);
}

#[test]
fn films_on_masks_cool_as_on_the_shapes_that_they_stand_for() {
    // The series solution for a sphere at a Biot number of 1/4 has 225.9 at the center.
    let keys = "initial = 850\nprobes.center = [0.011, 0.011, 0.011]
        material = [{ conductivity = 40, heat_capacity = 3.6e6, mask = '(x - 0.011)^2 + (y - 0.011)^2 + (z - 0.011)^2 < 1e-4' }]
        boundary = [{ heat_transfer_coefficient = 1000, ambient = 50 }]";
    let quench = body(
        "shape = [44, 44, 44]\nspacing = 0.0005",
        "dt = 1\nend_time = 20\ntolerance = 1e-5\nscheme = 'crank_nicolson'",
        keys,
    );
    assert_close(quench.set("output.fields=[]").run().named("probes", "center"), 225.9, 2.5);

    // The built-in heat sink, whose shapes give 73.9.
    let keys = "material = [{ conductivity = 205, mask = 1 }, { conductivity = 390, mask = 2 }]
        boundary = [{ heat_transfer_coefficient = 60, ambient = 25 }, { side = 'z_min' },
                    { side = 'z_min', power = 12, box = { center = [0.015, 0.015, 0], size = [0.01, 0.01, 0] } }]";
    let off_axis = |index: usize| (index % 20) as f64 - 9.5;
    let sink =
        image(
            &[60, 60, 50],
            keys,
            |[i, j, k]| if k < 8 { 2.0 } else { f64::from(off_axis(i).hypot(off_axis(j)) < 5.0) },
        );
    assert_close(
        sink.set("grid.spacing=0.0005").set("output.fields=[]").run().result("temperature_max"),
        73.9,
        1.0,
    );
}

#[test]
fn a_run_of_release_1_with_a_mask_resumes_on_its_nodes() {
    let job = Job::of_text("");
    std::fs::write(job.path("run.tar.gz"), include_bytes!("../../release-1/mask.tar.gz")).unwrap();
    assert!(job.tool("tar").args(["-xzf", "run.tar.gz"]).status().unwrap().success());
    let mut resumed =
        job.command(&["run", "wall.toml", "--out", "wall", "--resume", "--backend", "cpu"]).succeeded();
    resumed.folder = job.path("wall");
    assert_eq!(resumed.steps_of_jobs()[1][0], 40);
    assert_close(resumed.named("heat_flow", "hot"), 0.6075228, 1e-6);
}

#[test]
fn bad_images_and_powers_are_refused_by_name() {
    let job =
        image(&[4, 4], "material = [{ name = 'a', conductivity = 1, mask = 1 }]\neffective = {}", |_| 1.0);
    let plain = body(
        "shape = [4, 4]\nspacing = 1",
        "",
        &format!("material = [{{ name = 'a', conductivity = 1 }}]\n{PLATES}"),
    );
    let cases: &[(&Job, &[&str], &[&str])] = &[
        (&job, &["heat.boundary=[{ name = 'b' }]"], &["heat.effective", "`b`"]),
        (&job, &["heat.fixed=[{ temperature = 1 }]"], &["heat.effective", "heat.fixed.0"]),
        (&job, &["heat.material.0.power=1"], &["heat.effective", "load", "`a`"]),
        (
            &job,
            &["run={ dt = 1, steps = 1 }", "heat.initial=0", "heat.material.0.heat_capacity=1"],
            &["heat.effective", "run.dt"],
        ),
        (&job, &["heat.effective.axes=['z']"], &["axes.0", "unknown value"]),
        (&job, &["heat.effective.axes=[]"], &["axes", "empty"]),
        (&job, &["heat.material.0.mask=m.npy"], &["mask", "name a file"]),
        (&plain, &["heat.periodic=['x']"], &["boundary.0.side", "heat.periodic"]),
        (&plain, &["heat.material.0.power=1", "heat.material.0.source=1"], &["material.0.power", "source"]),
        (&plain, &["heat.boundary.0={ power = 1, flux = 1 }"], &["boundary.0.power", "flux"]),
        (&plain, &["heat.boundary.0={ power = 'x' }"], &["boundary.0.power", "`flux`"]),
        (
            &plain,
            &["heat.material=[{ conductivity = 1, power = 1 }, { conductivity = 1 }]"],
            &["material.0", "no volume"],
        ),
    ];
    for (job, assignments, words) in cases {
        assignments
            .iter()
            .fold((*job).clone(), |job, assignment| job.set(assignment))
            .try_run()
            .assert_refused(words);
    }
}

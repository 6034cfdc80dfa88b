//! Terrain files, curves, and what the sediment model refuses.

use std::fs;

use super::{basin, last};
use crate::support::{Job, assert_close, python, ranks_or_one};

const DIFFUSIVE: &str = "sand_diffusivity = 1\nmud_diffusivity = 2\n";

fn on_terrain(header: &str) -> Job {
    let job = basin("", "steps = 3", &format!("elevation = {{ file = 'dem.asc' }}\n{DIFFUSIVE}"));
    fs::write(
        job.path("dem.asc"),
        format!("ncols 3\nnrows 4\n{header}\nNODATA_value -9\n1 2 3\n4 -9 6\n7 8 9\n10 11 12\n"),
    )
    .unwrap();
    job
}

#[test]
fn a_terrain_file_gives_the_grid_the_mask_and_its_coordinates() {
    let job = on_terrain("xllcorner 500000\nyllcorner 4000000\ncellsize 30");
    let run = job.ranks(ranks_or_one(2)).run();
    assert_eq!(run.list("elevation")[..6], [10.0, 11.0, 12.0, 7.0, 8.0, 9.0]);
    assert!(last(&run, "elevation")[7].is_nan() && run.result("active_cells") == 11.0);
    assert_eq!(
        (run.list("local_x"), run.list("x")),
        (vec![15.0, 45.0, 75.0], vec![500_015.0, 500_045.0, 500_075.0])
    );
    assert_close(run.result("volume_deposited"), 0.0, 1e-9);
    assert_eq!(run.summary()["performance"]["updates"], 33);
    Job::of_text(run.text("case.toml")).run().assert_same_bits(&run);
    job.set("grid.shape=[4, 3]").try_run().assert_refused(&["sediment.elevation", "shape"]);
}

#[test]
fn coordinates_that_could_be_degrees_need_their_units() {
    let job = on_terrain("xllcorner 10\nyllcorner 59\ncellsize 0.5");
    job.try_run().assert_refused(&["units"]);
    let run = job.set("grid.units=degrees").run();
    let degree = 6_371_000.0 * 1f64.to_radians();
    assert_close(run.list("local_y")[0], 0.25 * degree, 1e-6);
    assert_close(run.list("local_x")[0], 0.125 * degree, 1e-6);
    Job::of_text(run.text("case.toml")).run().assert_same_bits(&run);
    let in_degrees = job.set("grid.units=degrees");
    in_degrees.set("grid.size=5").try_run().assert_refused(&["grid.units", "no effect"]);
    // As if an earlier release had derived this spacing from the units, and stored both.
    in_degrees.set("grid.spacing=5e4").args(&["--stop-after", "0"]).resume().stopped();
    assert_eq!(in_degrees.resume().succeeded().list("local_x")[0], 2.5e4);
    assert_eq!(job.set("grid.units=Metres").run().list("local_x")[0], 0.25);
}

#[test]
fn a_curve_is_interpolated_and_must_cover_the_run() {
    let keys = format!(
        "elevation = 'x - 4'\nmarine_mud_diffusivity = 0\nsea_level = '4*abs(t - 1) - 2'\n{DIFFUSIVE}"
    );
    let job = basin("shape = [8, 2]\nspacing = 1", "end_time = 2\ndt = 0.0625", &keys);
    fs::write(job.path("sea.csv"), "\u{FEFF}Jahr;Höhe\r\n0;2,0\r\n1;-2,0\r\n2;2,0\r\n").unwrap();
    let measured = job.set("sediment.sea_level={ file = 'sea.csv' }");
    measured.run().assert_same_bits(&job.run());
    measured.set("run.end_time=2.5").try_run().assert_refused(&["sea.csv", "0 to 2", "2.5"]);
    let river = job.set("sediment.influx=[{ side = 'west', mud = { file = 'sea.csv' } }]");
    river.try_run().assert_refused(&["influx.0.mud is -2 at t = 1"]);
    assert_ne!(job.set("sediment.sea_level=0").run().checksum(), job.run().checksum());
}

#[test]
fn an_influx_that_turns_negative_fails_the_run() {
    let keys = format!("elevation = 0\ninflux = [{{ side = 'west', mud = '1 - t' }}]\n{DIFFUSIVE}");
    let run =
        basin("shape = [8, 8]\nspacing = 9", "steps = 9\ndt = 0.5", &keys).ranks(ranks_or_one(2)).try_run();
    run.assert_error(1, &["sediment.influx.0.mud", "t = 1.5", "negative"]);
}

#[test]
fn bad_cases_are_refused_by_name() {
    let job = basin("shape = [8, 6]\nspacing = 10", "steps = 2", &format!("elevation = 'x'\n{DIFFUSIVE}"));
    let cases: [(&[&str], &[&str]); 30] = [
        (&["sediment.elevation=-3.4e38"], &["sediment.elevation", "no-data"]),
        (&["grid.spacing=1e-200"], &["1/spacing^2", "range of f64"]),
        (&["sediment.mud_compaction=1e-320"], &["mud_compaction", "range of f64"]),
        (
            &["sediment.mud_compaction=1e-200", "sediment.mud_source=1e200"],
            &["mud_source", "after compaction"],
        ),
        (
            &["sediment.mud_compaction=1e-200", "sediment.influx=[{ side = 'west', mud = 1e200 }]"],
            &["influx.0", "after compaction"],
        ),
        (&["output.fields=['layer_thickness']"], &["layer_thickness without sediment.layers"]),
        (&["sediment.sand_diffusivity=0", "sediment.mud_diffusivity=0"], &["nothing bounds it"]),
        (&["grid.shape=[8, 6, 4]"], &["grid.shape", "list of 2"]),
        (&["grid.units=meters"], &["grid.units", "no effect"]),
        (&["sediment.elevation=1/(x - 15)"], &["sediment.elevation", "inf", "(15, 5)"]),
        (&["sediment.elevation=sqrt(-1)"], &["no cell is free"]),
        (&["sediment.subsidence=sqrt(x - 9)"], &["sediment.subsidence", "NaN"]),
        (&["sediment.mud_diffusivity=9 - y"], &["mud_diffusivity", "not negative"]),
        (&["sediment.sand_source=-1"], &["sand_source", "not negative"]),
        (&["sediment.sand_fraction=1.1"], &["sand_fraction", "from 0 to 1"]),
        (&["sediment.top_layer_thickness=0"], &["top_layer_thickness", "above 0"]),
        (&["sediment.sea_level=3"], &["sea_level", "no effect"]),
        (&["sediment.marine_mud_diffusivity=1", "sediment.sea_level=x"], &["sea_level", "`x`"]),
        (&["sediment.marine_mud_diffusivity=8", "run.dt=3.2"], &["diffusive limit of 3.125"]),
        (&["run.dt=1", "run.max_dt=1"], &["run.max_dt", "run.dt"]),
        (&["run.end_time=1"], &["run.end_time", "run.steps"]),
        (&["sediment.fixed_sides=['nort']"], &["`north`"]),
        (&["sediment.influx=[{ sand = 1 }]"], &["influx.0.side", "missing"]),
        (&["sediment.influx=[{ side = 'west', range = [5, 5] }]"], &["influx.0.range"]),
        (&["sediment.influx=[{ side = 'west', range = [5, 61] }]"], &["0 to 60 m"]),
        (&["sediment.influx=[{ side = 'west', sand = -1 }]"], &["influx.0.sand", "negative"]),
        (
            &["sediment.influx=[{ side = 'west' }]", "sediment.fixed_sides=['x_min']"],
            &["influx.0 reaches no free cell"],
        ),
        (&["sediment.layers=3"], &["layers", "end_time"]),
        (&["sediment.layers=3", "run.scheme=classic"], &["layers", "classic"]),
        (&["sediment.basement_sand_fraction=1"], &["basement_sand_fraction", "no effect"]),
    ];
    for (assignments, words) in cases {
        let job = assignments.iter().fold(job.clone(), |job, assignment| job.set(assignment));
        job.try_run().assert_refused(words);
        job.command(&["check", "case.toml"]).assert_refused(words);
    }
    let still = job.set("sediment.sand_diffusivity=0").set("sediment.mud_diffusivity=0");
    assert_eq!(still.set("run.max_dt=4").run().result("time"), 8.0);
}

#[test]
fn xarray_opens_the_frames_and_the_strata() {
    let Some(mut python) = python() else { return };
    let job = on_terrain("xllcorner 500000\nyllcorner 4000000\ncellsize 30").args(&["--unset", "run.steps"]);
    let run = job.set("run.end_time=900").set("sediment.layers=5").ranks(ranks_or_one(2)).run();
    let looking = "import sys, xarray
data = xarray.open_dataset(sys.argv[1])
assert data.layer_sand_fraction.dims == ('layer', 'y', 'x') and data.basement_erosion.dims == ('y', 'x')
assert list(data.time.values) == [0, 900] and list(data.layer_thickness.layer_time.values) == [180, 360, 540, 720, 900]
assert data.source_y[0] == data.elevation.y[0] == 4000015 and data.elevation.units == 'm' and data.basement_erosion.isnull().sum() == 1";
    assert!(python.args(["-c", looking]).arg(run.folder.join("fields.h5")).status().unwrap().success());
}

#[test]
fn typographic_characters_are_named() {
    let job = |key: &str| basin("shape = [4, 3]\nspacing = 1", "steps = 1", &format!("{key}\n{DIFFUSIVE}"));
    job("elevation =\u{A0}1").try_run().assert_refused(&["no-break space"]);
    job("elevation = '1 \u{2013} x'").try_run().assert_refused(&["type `-`"]);
    job("elevation = '1e\u{2212}3'").try_run().assert_refused(&["type `-`"]);
}

#[test]
fn another_field_must_lie_where_the_terrain_does() {
    let job = on_terrain("xllcorner 500000\nyllcorner 4000000\ncellsize 30");
    let terrain = fs::read_to_string(job.path("dem.asc")).unwrap();
    fs::write(job.path("east.asc"), terrain.replace("500000", "500030")).unwrap();
    let with = |file: &str| job.set(&format!("sediment.mud_diffusivity={{ file = '{file}' }}"));
    with("east.asc").try_run().assert_refused(&["mud_diffusivity", "east.asc", "500045", "resample"]);

    let run = with("dem.asc").run();
    let own = |name: &str| {
        format!("sediment.{name}={{ file = {:?}, name = '{name}' }}", run.folder.join("fields.h5"))
    };
    job.command(&["check", "case.toml", "--set", &own("sand_fraction")]).succeeded();
    let on_output = |file: &str| {
        let field = format!("sediment.mud_diffusivity={{ file = '{file}' }}");
        job.command(&["check", "case.toml", "--set", &own("elevation"), "--set", &field])
    };
    on_output("dem.asc").succeeded();
    on_output("east.asc").assert_refused(&["resample"]);
}

#[test]
fn a_netcdf_4_terrain_gives_meters_and_passes_on_its_place() {
    let Some(mut python) = python() else { return };
    let job = basin("", "steps = 1", &format!("elevation = {{ file = 'dem.nc' }}\n{DIFFUSIVE}"));
    let saving = "import xarray
z = (('y', 'x'), [[10., 20, 30], [40, 50, 60]], {'units': 'ft', 'positive': 'down', 'grid_mapping': 'utm'})
utm = ((), 0, {'grid_mapping_name': 'transverse_mercator', 'false_easting': 5e5})
axes = {'x': ('x', [500., 501, 502], {'units': 'km'}), 'y': ('y', [4002., 4000], {'units': 'km'})}
xarray.Dataset({'z': z, 'utm': utm}, axes).to_netcdf('dem.nc', format='NETCDF4')";
    assert!(python.args(["-c", saving]).current_dir(job.path("")).status().unwrap().success());
    let run = job.run();
    assert_close(run.list("elevation")[0], -40.0 * 0.3048, 1e-12);
    assert_eq!(
        (run.list("source_x"), run.list("source_y")),
        (vec![500.0, 501.0, 502.0], vec![4000.0, 4002.0])
    );
    assert_eq!(run.list("local_y"), [1000.0, 3000.0]);
    let looking = "import sys, xarray
data = xarray.open_dataset(sys.argv[1])
crs = data[data.elevation.grid_mapping]
assert crs.grid_mapping_name == 'transverse_mercator' and crs.false_easting == 5e5 and data.source_x.units == 'km'";
    let mut python = crate::support::python().unwrap();
    assert!(python.args(["-c", looking]).arg(run.folder.join("fields.h5")).status().unwrap().success());
}

#[test]
fn a_deposit_that_rounding_loses_is_warned_of() {
    let keys = format!("elevation = 1e20\nmud_source = 1\n{DIFFUSIVE}");
    assert!(basin("shape = [4, 3]\nspacing = 9", "steps = 2\ndt = 0.5", &keys).run().warns("volume is off"));
}

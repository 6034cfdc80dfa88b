//! Files as py-pde 0.59 lays them out.

use hdf5::types::VarLenUnicode;
use ndarray::{ArrayD, Axis, stack};
use serde_json::{Value, json};

use super::try_track;
use crate::support::Job;

/// Each part of it is JSON text.
fn description(class: &str, grid: &Value, label: Option<&str>) -> Value {
    json!({ "class": json!(class).to_string(), "grid": grid.to_string(), "label": json!(label).to_string() })
}

fn set_text(object: &hdf5::Location, name: &str, text: &str) {
    let text: VarLenUnicode = text.parse().unwrap();
    object.new_attr::<VarLenUnicode>().create(name).unwrap().write_scalar(&text).unwrap();
}

/// As `FileStorage` with room for a third frame.
fn store(job: &Job, description: &Value, frame: &ArrayD<f64>) {
    let file = hdf5::File::create(job.path("pde.h5")).unwrap();
    let frames = stack(Axis(0), &[frame.view(), frame.view(), (frame * 0.0).view()]).unwrap();
    file.new_dataset_builder().with_data(&frames.as_standard_layout()).create("data").unwrap();
    file.new_dataset_builder().with_data(&[0.0, 2.5, 0.0]).create("times").unwrap();
    set_text(&file, "field_attributes", &description.to_string());
    set_text(&file, "data_length", "2");
}

/// Four cells on both sides of the ends of x.
fn body() -> ArrayD<f64> {
    ArrayD::from_shape_fn(&[12, 6][..], |at| f64::from(at[0] % 11 == 0 && at[1] / 2 == 1))
}

#[test]
fn a_storage_gives_its_axes_times_and_periodic_sides() {
    let (job, grid) =
        (Job::of_text(""), json!({ "shape": [12, 6], "periodic": [true, false], "class": "UnitGrid" }));
    let field = |class, label| description(class, &grid, label);
    let assert_finds_body = |options| {
        let run = try_track(&job, "pde.h5", options).succeeded();
        assert_eq!((run.list("particle_size"), run.list("particle_time")), (vec![4.0; 2], vec![0.0, 2.5]));
        assert_eq!(run.list("particle_center"), [0.0, 3.0, 0.0, 3.0]);
    };
    store(&job, &field("ScalarField", None), &body());
    assert_finds_body("");
    assert_eq!(try_track(&job, "pde.h5", "--periodic none").succeeded().result("particle_count"), 2.0);

    let members =
        [field("ScalarField", Some("u")), field("VectorField", Some("w")), field("ScalarField", Some("v"))];
    let (collection, empty) = (json!({ "fields": json!(members).to_string() }), body() * 0.0);
    store(
        &job,
        &collection,
        &stack(Axis(0), &[empty.view(), empty.view(), empty.view(), body().view()]).unwrap(),
    );
    assert_finds_body("--name v");
    try_track(&job, "pde.h5", "").assert_error(2, &["--name", "u, v"]);
    try_track(&job, "pde.h5", "--name w").assert_error(2, &["VectorField", "to_scalar"]);
    try_track(&job, "pde.h5", "--name data").assert_error(2, &["no field `data`", "u, w, v"]);

    store(&job, &collection, &body());
    try_track(&job, "pde.h5", "--name v").assert_error(2, &["save the file again"]);
    let curved = json!({ "shape": [12, 6], "class": "CylindricalSymGrid" });
    store(&job, &description("ScalarField", &curved, None), &body());
    try_track(&job, "pde.h5", "").assert_error(2, &["CylindricalSymGrid", "CartesianGrid"]);
}

#[test]
fn a_saved_member_on_a_cube_starts_a_run_the_right_way_round() {
    let job = Job::melt(&[4, 4, 4], 0, "initial = { file = 'pde.h5', name = 'c' }");
    let grid = json!({ "shape": [4, 4, 4], "periodic": [true, true, true], "class": "CartesianGrid" });
    let values = ArrayD::from_shape_fn(&[4, 4, 4][..], |at| (at[0] + 4 * at[1] + 16 * at[2]) as f64 / 128.0);
    let file = hdf5::File::create(job.path("pde.h5")).unwrap();
    for (name, label, sign) in [("field_0", "b", -1.0), ("field_1", "c", 1.0)] {
        let data = file.new_dataset_builder().with_data(&(&values * sign)).create(name).unwrap();
        for (part, text) in description("ScalarField", &grid, Some(label)).as_object().unwrap() {
            set_text(&data, part, text.as_str().unwrap());
        }
    }
    drop(file);
    assert!(job.run().list("psi").into_iter().eq((0..64).map(|cell| f64::from(cell) / 128.0)));
}

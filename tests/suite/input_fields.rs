//! Fields from HDF5 and `.npy` files.

use ndarray::{Array, Array3, Axis};

use crate::support::{Job, gpu, has_mpi, npy, python};

/// Small whole numbers, which every type holds, on 7 x 6 x 5 cells.
fn addresses() -> Array3<f64> {
    Array::from_shape_fn((5, 6, 7), |(z, y, x)| ((x + 7 * y + 42 * z) % 101) as f64)
}

fn reading(table: &str) -> Job {
    Job::melt(&[7, 6, 5], 0, &format!("initial = {{ {table} }}"))
}

#[test]
fn npy_files_of_any_type_and_order_are_read() {
    type Encoder = fn(&f64) -> Vec<u8>;
    let types: [(&str, Encoder); 6] = [
        ("<f8", |value| value.to_le_bytes().into()),
        (">f4", |&value| (value as f32).to_be_bytes().into()),
        ("<f2", |&value| half::f16::from_f64(value).to_le_bytes().into()),
        (">i2", |&value| (value as i16).to_be_bytes().into()),
        ("<i8", |&value| (value as i64).to_le_bytes().into()),
        ("|u1", |&value| vec![value as u8]),
    ];
    let job = reading("file = 'start.dat'");
    for (n, (descr, encode)) in types.into_iter().enumerate() {
        let values = if descr.contains('u') { addresses() } else { addresses() - 50.0 };
        let fortran = n % 2 == 1;
        let data = if fortran { values.t() } else { values.view() }.iter().flat_map(encode).collect();
        std::fs::write(job.path("start.dat"), npy(descr, fortran, "5, 6, 7", data)).unwrap();
        let job = if n < 2 && has_mpi() { job.split("2x1x2") } else { job.clone() };
        assert_eq!(job.run().last_frame(), values.into_dyn(), "{descr}");
    }
}

#[test]
fn the_gpu_widens_arrays_and_draws_its_start_as_the_cpu_does() {
    let Some(gpu) = gpu() else { return };
    let on_gpu = |job: &Job| job.on(&gpu).env("HALITE_GPU_SAMPLING_CELLS", "0");
    let job = reading("file = 'start.npy'");
    for descr in ["|u1", "<u2", ">u4", "<u8", "|i1", ">i2", "<i4", "<i8", "<f2", ">f4", "<f8"] {
        // Without their second bit, floats of either sign and order are small.
        let bytes = (0..210 * descr[2..].parse::<usize>().unwrap()).map(|n| (n * 37 % 251) as u8 & !0x40);
        std::fs::write(job.path("start.npy"), npy(descr, false, "5, 6, 7", bytes.collect())).unwrap();
        let split = if descr == ">i2" && has_mpi() { "2x1x1" } else { "1x1x1" };
        assert_eq!(on_gpu(&job).split(split).run().last_frame(), job.run().last_frame(), "{descr}");
    }
    let single = job.set("precision=f32");
    let random = single.args(&["--unset", "copolymer.initial"]).set("run.seed=5");
    on_gpu(&random).run().assert_same_bits(&random.run());
    let values = (0..210).flat_map(|n| if n < 100 { 0f64 } else { 1e39 }.to_le_bytes());
    std::fs::write(job.path("start.npy"), npy("<f8", false, "5, 6, 7", values.collect())).unwrap();
    on_gpu(&single).try_run().assert_refused(&["is 1e39 at (2.5, 2.5, 2.5)", "finite in f32"]);
}

#[test]
fn hdf5_variables_are_found_picked_and_unpacked() {
    let job = reading("file = 'start.h5'");
    let frames = ndarray::stack(Axis(0), &[(addresses() * 2.0).view(), addresses().view()]).unwrap();
    let file = hdf5::File::create(job.path("start.h5")).unwrap();
    file.new_dataset_builder().with_data(&[1.0, 2.0]).create("time").unwrap();
    let packed = file
        .new_dataset_builder()
        .with_data(&frames.mapv(|value| value as i16))
        .create("melt/packed")
        .unwrap();
    for (name, value) in [("scale_factor", 0.5), ("add_offset", -3.0)] {
        packed.new_attr::<f64>().create(name).unwrap().write_scalar(&value).unwrap();
    }
    file.flush().unwrap();
    assert_eq!(job.run().last_frame(), (addresses() / 2.0 - 3.0).into_dyn());
    let first_frame = job.set("copolymer.initial.frame=0");
    let first_frame = if has_mpi() { first_frame.split("1x3x1") } else { first_frame };
    assert_eq!(first_frame.run().last_frame(), (addresses() - 3.0).into_dyn());
    job.set("copolymer.initial.frame=2").try_run().assert_refused(&["no frame 2", "0 to 1"]);

    let plain = file.new_dataset_builder().with_data(&addresses()).create("plain").unwrap();
    file.flush().unwrap();
    job.try_run().assert_refused(&["several variables", "melt/packed", "plain"]);
    job.set("copolymer.initial.name=plane").try_run().assert_refused(&["did you mean `plain`"]);
    let job = job.set("copolymer.initial.name=plain");
    assert_eq!(job.run().last_frame(), addresses().into_dyn());

    plain.new_attr::<f64>().create("_FillValue").unwrap().write_scalar(&3.0).unwrap();
    file.flush().unwrap();
    job.try_run().assert_refused(&["NaN", "(3.5, 0.5, 0.5)"]);
    job.command(&["check", "case.toml"]).assert_refused(&["NaN"]);
}

#[test]
fn a_wall_takes_a_file_of_its_layer_or_of_the_grid() {
    let job = Job::melt(&[7, 6, 5], 4, "walls.y = ['(x + 8*z)/256', '(x - z)/256']");
    let at = |z: usize, x: usize, weight: f64| (x as f64 + 0.5 + weight * (z as f64 + 0.5)) / 256.0;
    let file = hdf5::File::create(job.path("walls.h5")).unwrap();
    file.new_dataset_builder()
        .with_data(&Array::from_shape_fn((5, 7), |(z, x)| at(z, x, 8.0)))
        .create("layer")
        .unwrap();
    let whole = Array::from_shape_fn((5, 6, 7), |(z, y, x)| at(z, x, 4.0 - y as f64));
    file.new_dataset_builder().with_data(&whole).create("whole").unwrap();
    file.close().unwrap();
    let from_files = job.set(
        "copolymer.walls.y=[{ file = 'walls.h5', name = 'layer' }, { file = 'walls.h5', name = 'whole' }]",
    );
    from_files.run().assert_same_bits(&job.run());
}

#[test]
fn named_axes_are_taken_at_their_word() {
    let Some(mut python) = python() else { return };
    let job = Job::melt(&[6, 6, 6], 3, "initial = '(x + 8*y + 64*z)/512'\nwalls.y = [0, '(x + 8*z)/512']");
    let saving = "import numpy, xarray
x, y, z = (xarray.DataArray(c := numpy.arange(6) + 0.5, {name: c}) for name in 'xyz')
psi = ((x + 8*y + 64*z) / 512).isel(y=slice(None, None, -1)).expand_dims(time=2, axis=2)
xarray.Dataset({'psi': psi, 'wall': (x + 8*z) / 512, 'stack': (0*z + 0*y + x)}).to_netcdf('xarray.nc')";
    assert!(python.args(["-c", saving]).current_dir(job.path("")).status().unwrap().success());
    let from_file = job
        .set("copolymer.initial={ file = 'xarray.nc', name = 'psi' }")
        .set("copolymer.walls.y.1={ file = 'xarray.nc', name = 'wall' }");
    let split = if has_mpi() { "1x2x2" } else { "1x1x1" };
    from_file.split(split).run().assert_same_bits(&job.run());
    let flat =
        Job::melt(&[6, 6], 0, &format!("initial = {{ file = {:?}, name = 'stack' }}", job.path("xarray.nc")));
    flat.try_run().assert_refused(&["over (z, y, x)", "over (y, x)"]);
}

#[test]
fn unusable_files_are_refused() {
    let job = reading("file = 'start.npy'");
    job.try_run().assert_refused(&["copolymer.initial", "start.npy", "cannot open"]);
    let zeros = || vec![0; 210 * 8];
    let cases: [(Vec<u8>, &[&str]); 8] = [
        (npy("<f8", false, "7, 6, 5", zeros()), &["(7, 6, 5)", "(5, 6, 7)", "transpose"]),
        (npy("<f8", false, "5, 6, 7", vec![0; 1000]), &["ends before"]),
        (npy("<c8", false, "5, 6, 7", zeros()), &["no real number"]),
        (npy("<f8", false, "4294967296, 4294967296, 7", zeros()), &["damaged"]),
        (npy("<f8", false, &"(".repeat(40), zeros()), &["damaged"]),
        (b"\x93NUMPY".into(), &["damaged"]),
        (b"\x89HDF\r\n\x1a\n and no more".into(), &["not a whole HDF5"]),
        (Vec::new(), &["is empty"]),
    ];
    for (bytes, words) in cases {
        std::fs::write(job.path("start.npy"), bytes).unwrap();
        job.try_run().assert_refused(words);
    }
}

//! The arrays of `fields.h5` and of checkpoints.

use std::f64::consts::TAU;
use std::ops::Range;

use super::params::{Camera, Params, Scan};
use super::physics::Window;
use super::planes::Slot;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{OUTPUT_KEYS, OutputKeys};
use halite_grid::{X, Y, Z};
use halite_output::{Array, ArrayAxis, ArrayLabel, Contents, Coordinates, Quantity};

pub const VOLUME: [&str; 2] = ["volume_field", "volume_intensity"];
pub const DETECTOR: [&str; 2] = ["detector_field", "detector_intensity"];
pub const PROJECTED: [&str; 2] = ["projected_phase", "projected_attenuation"];
pub const IMAGE: &str = "image";
/// The random numbers of each depend on its place here.
pub const COUNTS: [&str; 3] = ["counts", "flat_counts", "dark_counts"];
const PIXEL_AXES: [&str; 2] = ["pixel_x", "pixel_y"];
/// A spectrum has no one wave, and so none of these.
const COHERENT: [&str; 6] =
    ["exit_field", "reference_field", "exit_phase", PROJECTED[0], PROJECTED[1], DETECTOR[0]];

/// The planes of the volume.
#[derive(Clone, Copy, Debug)]
pub struct Depths {
    pub every: usize,
    pub slices: usize,
}

impl Depths {
    /// The number of the plane where a slice begins, if there is one.
    pub fn at(&self, slice: usize) -> Option<usize> {
        (slice.is_multiple_of(self.every) || slice == self.slices).then(|| slice.div_ceil(self.every))
    }

    /// The numbers of the planes that lie deeper than where a slice begins.
    pub fn beyond(&self, slice: usize) -> Range<usize> {
        slice / self.every + 1..self.slices.div_ceil(self.every) + 1
    }

    pub fn next_after(&self, slice: usize) -> usize {
        ((slice / self.every + 1) * self.every).min(self.slices)
    }
}

/// An axis of lengths.
fn in_nm(name: &'static str, long_name: &'static str, coordinates: Coordinates) -> ArrayAxis {
    ArrayAxis { quantity: Quantity::new(name, long_name, "nm"), coordinates, drawn_along: None }
}

fn counting(name: &'static str, long_name: &'static str, count: usize) -> ArrayAxis {
    let coordinates = Coordinates::even(count, 0.0, 1.0);
    ArrayAxis { quantity: Quantity::new(name, long_name, "1"), coordinates, drawn_along: None }
}

/// The middles of the blocks of samples along x and y.
fn block_axes(
    window: &Window,
    names: [&'static str; 2],
    long_name: &'static str,
    block: [usize; 2],
) -> [ArrayAxis; 2] {
    [X, Y].map(|n| {
        let (count, step) = (window.shape[n].div_ceil(block[n]), block[n] as f64 * window.spacing[n]);
        let middle =
            |first: usize, end: usize| window.position(n, first).midpoint(window.position(n, end - 1));
        let (first, last) = (middle(0, block[n]), middle((count - 1) * block[n], window.shape[n]));
        let coordinates = Coordinates::Even { count, first, step, last };
        ArrayAxis { drawn_along: Some(n), ..in_nm(names[n], long_name, coordinates) }
    })
}

pub fn read(
    root: &mut Section<'_>,
    params: &Params,
    warnings: &mut Vec<String>,
) -> Result<(OutputKeys, Contents, Option<Depths>)> {
    let (slices, every) = (params.window.slices, root.table("output", &OUTPUT_KEYS)?.count("every", 1)?);
    let planes = every.map(|every| Depths { every: slices.min(every as usize), slices });
    let is_coherent = params.scan.spectrum.is_empty();
    if planes.is_some() && !is_coherent {
        return Err(root.table("output", &OUTPUT_KEYS)?.refuse(
            "every",
            "stores one wave's volume, and so cannot be given with xray.spectrum; remove one",
        ));
    }
    let optional = [
        (is_coherent, &COHERENT[..], "one energy in place of xray.spectrum"),
        (params.camera.is_some(), &[IMAGE], "[xray.camera]"),
        (
            params.camera.as_ref().is_some_and(|camera| camera.counter.is_some()),
            &COUNTS,
            "xray.camera.photons",
        ),
        (planes.is_some(), &VOLUME, "output.every"),
        (params.far_field.is_some(), &["far_field"], "[xray.far_field]"),
        (params.detector.is_some(), &DETECTOR, "[xray.detector]"),
    ];
    for (_, names, needed) in optional.into_iter().filter(|option| !option.0) {
        OutputKeys::refuse_fields(root, names, needed)?;
    }
    if planes.is_none() {
        root.inline_table("xray", "a table")?.refuse_unused(&["downsample"], "output.every")?;
    }
    let mut contents = all_arrays(params, planes);
    contents.arrays.retain(|array| is_coherent || !COHERENT.contains(&array.quantity.name));
    let output = OutputKeys::read_for_arrays(root, &contents.choices(), params.precision, true, warnings)?;
    let mut contents = contents.chosen(&output);
    add_labels(&mut contents, params);
    let planes = planes.filter(|_| VOLUME.iter().any(|name| contents.has_array(name)));
    Ok((output, contents, planes))
}

/// All that the case could write.
fn all_arrays(params: &Params, planes: Option<Depths>) -> Contents {
    let (window, empty) = (&params.window, Contents::empty(params.grid, params.precision, ["nm", "1"]));
    let mut contents = Contents { has_frames: false, ..empty };
    add_scan(&mut contents, &params.scan);
    let mut add = |leading: Option<ArrayAxis>, [x, y]: [ArrayAxis; 2], arrays: &[(Quantity, bool)]| {
        let mut names = Vec::from_iter(contents.item_axis);
        for axis in [leading, (window.axes == 2).then_some(y), Some(x)].into_iter().flatten() {
            names.push(axis.quantity.name);
            contents.array_axes.retain(|old| old.quantity.name != axis.quantity.name);
            contents.array_axes.push(axis);
        }
        for &(quantity, is_complex) in arrays {
            contents.arrays.push(Array { quantity, axes: names.clone(), is_complex });
        }
    };
    let real = |name, long_name, units| (Quantity::new(name, long_name, units), false);
    let complex = |name, long_name| (Quantity::new(name, long_name, "1"), true);
    let samples = || block_axes(window, ["x", "y"], "position of the sample", [1, 1]);
    let at_exit = [
        complex("exit_field", "wave at the exit"),
        complex("reference_field", "wave at the exit without objects"),
        real("exit_intensity", "intensity at the exit", "1"),
        real("exit_phase", "phase at the exit", "rad"),
        real(PROJECTED[0], "phase gained along straight rays", "rad"),
        real(PROJECTED[1], "optical depth along straight rays", "1"),
    ];
    add(None, samples(), &at_exit);
    if let Some(far) = &params.far_field {
        let axes = [X, Y].map(|n| {
            let quantity = Quantity::new(["qx", "qy"][n], "transverse wavenumber", "nm-1");
            let step = TAU / (far.points[n] as f64 * window.spacing[n]);
            let coordinates = Coordinates::Multiples { range: far.kept[n].clone(), step };
            ArrayAxis { quantity, coordinates, drawn_along: Some(n) }
        });
        let units = ["nm rad-1", "nm2 sr-1"][window.axes - 1];
        add(None, axes, &[real("far_field", "differential cross-section", units)]);
    }
    if let Some(detector) = &params.detector {
        let distances = Coordinates::Listed(detector.distances.clone());
        let field = complex(DETECTOR[0], "wave at the detector");
        let intensity = real(DETECTOR[1], "intensity at the detector", "1");
        add(Some(in_nm("distance", "distance from the exit", distances)), samples(), &[field, intensity]);
    }
    if let Some(Depths { every, slices }) = planes {
        let (count, step) = (slices.div_ceil(every) + 1, every as f64 * window.thickness);
        let depths = Coordinates::Even { count, first: window.entry, step, last: window.depth(slices) };
        let z = ArrayAxis { drawn_along: Some(Z), ..in_nm("z", "position of the plane", depths) };
        let axes = block_axes(window, ["volume_x", "volume_y"], "middle of the block", params.downsample);
        let field = complex(VOLUME[0], "mean wave of a block");
        add(Some(z), axes, &[field, real(VOLUME[1], "mean intensity of a block", "1")]);
    }
    params.camera.iter().for_each(|camera| add_camera(&mut contents, params, camera));
    contents
}

fn add_scan(contents: &mut Contents, scan: &Scan) {
    if scan.keys.is_empty() {
        return;
    }
    contents.item_axis = Some("scan");
    contents.array_axes.push(counting("scan", "number of the scan point", scan.points.len()));
    for scanned in &scan.keys {
        let quantity = match scanned.key {
            "energy" => Quantity::new("scan_energy", "photon energy", "eV"),
            "angle" => Quantity::new("scan_angle", "turn of the objects about y", "degree"),
            "shift" => Quantity::new("scan_shift", "shift of the objects", "nm"),
            "shift_y" => Quantity::new("scan_shift_y", "further shift of the objects along y", "nm"),
            _ => Quantity::new("scan_shift_x", "further shift of the objects along x", "nm"),
        };
        let mut axes = vec!["scan"];
        if scanned.width() > 1 {
            contents.array_axes.push(counting("component", "x, y or z", 3));
            axes.push("component");
        }
        let array = Array { quantity, axes, is_complex: false };
        contents.array_labels.push(ArrayLabel { array, values: scanned.values.clone() });
    }
}

fn add_camera(contents: &mut Contents, params: &Params, camera: &Camera) {
    let window = &params.window;
    for axis in [X, Y] {
        let middle = camera.magnification * (window.origin[axis] + window.width(axis) / 2.0);
        let (count, step) = (camera.shape[axis], camera.pixel[axis]);
        let places = Coordinates::even(count, middle - (count - 1) as f64 / 2.0 * step, step);
        let pixels = in_nm(PIXEL_AXES[axis], "middle of the pixel, at the detector", places);
        contents.array_axes.push(ArrayAxis { drawn_along: Some(axis), ..pixels });
    }
    let mut arrays = vec![(IMAGE, "mean intensity of a pixel", contents.item_axis)];
    if let Some(counter) = &camera.counter {
        contents.array_axes.push(counting(
            "flat",
            "number of the flat",
            counter.flats * params.scan.flats.len(),
        ));
        contents.array_axes.push(counting("dark", "number of the dark", counter.darks));
        arrays.push((COUNTS[0], "counts of a pixel", contents.item_axis));
        arrays.push((COUNTS[1], "counts with only the fixed objects", Some("flat")));
        arrays.push((COUNTS[2], "counts without light", Some("dark")));
    }
    for (name, long_name, first) in arrays {
        let axes = first.into_iter().chain([PIXEL_AXES[Y], PIXEL_AXES[X]]).collect();
        contents.arrays.push(Array {
            quantity: Quantity::dimensionless(name, long_name),
            axes,
            is_complex: false,
        });
    }
}

/// What describes the arrays that the case has chosen.
fn add_labels(contents: &mut Contents, params: &Params) {
    if let Some(detector) = params.detector.as_ref().filter(|_| params.source.distance.is_some()) {
        let quantity = Quantity::dimensionless("magnification", "of the cone beam");
        let values =
            detector.distances.iter().map(|&it| params.source.magnification(&params.window, it)).collect();
        contents.array_labels.push(ArrayLabel {
            array: Array { quantity, axes: vec!["distance"], is_complex: false },
            values,
        });
    }
    if !params.scan.has("energy") {
        contents.root_numbers.push(("energy", params.scan.points[0].energy));
    }
    if params.scan.has("angle") && contents.has_array(COUNTS[0]) {
        let stored = ["data", "data_white", "data_dark"]
            .into_iter()
            .zip(COUNTS)
            .filter(|link| contents.has_array(link.1));
        contents.exchange = stored.map(<[_; 2]>::from).chain([["theta", "scan_angle"]]).collect();
    }
}

/// A plane that a checkpoint holds, in the order of its own lines.
#[derive(Clone, Copy)]
pub struct Carried {
    pub slot: Slot,
    pub array: &'static str,
    /// Where it begins in that array.
    pub first_sample: usize,
}

impl Carried {
    /// The wave, its reference if that marches, and a spectrum's means.
    pub fn all(params: &Params, marches_reference: bool) -> Vec<Self> {
        let whole = |slot, array| Self { slot, array, first_sample: 0 };
        let means = (0..params.mean_planes()).map(|plane| Self {
            slot: Slot::Means(plane),
            array: "means",
            first_sample: plane * params.window.samples(),
        });
        let reference = marches_reference.then_some(whole(Slot::Reference, "reference"));
        [whole(Slot::Wave, "wave")].into_iter().chain(reference).chain(means).collect()
    }
}

/// What a checkpoint holds of some `points` that are under way.
pub fn state(params: &Params, points: usize, marches_reference: bool) -> Contents {
    let array = |Carried { slot, array, .. }| {
        let (long_name, axis) = match slot {
            Slot::Means(_) => ("pairs of intensities, summed over the energies so far", "mean_sample"),
            _ => ("wave as the march stores it", "sample"),
        };
        Array {
            quantity: Quantity::dimensionless(array, long_name),
            axes: vec!["point", axis],
            is_complex: true,
        }
    };
    let firsts =
        Carried::all(params, marches_reference).into_iter().filter(|it| points > 0 && it.first_sample == 0);
    Contents {
        arrays: firsts.map(array).collect(),
        array_axes: vec![
            counting("point", "scan point of the round", points.max(1)),
            ArrayAxis::bare("sample", params.window.samples()),
            ArrayAxis::bare("mean_sample", params.mean_planes() * params.window.samples()),
        ],
        ..Contents::empty(params.grid, params.precision, ["nm", "1"])
    }
}

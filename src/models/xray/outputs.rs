//! The arrays of `fields.h5` and of checkpoints.

use std::f64::consts::TAU;
use std::ops::Range;

use super::params::{Params, Scan};
use super::physics::Window;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{OUTPUT_KEYS, OutputKeys};
use halite_grid::{X, Y, Z};
use halite_output::{Array, ArrayAxis, ArrayLabel, ArrayWriter, Contents, Coordinates, Quantity};

pub const VOLUME: [&str; 2] = ["volume_field", "volume_intensity"];
pub const DETECTOR: [&str; 2] = ["detector_field", "detector_intensity"];
pub const PROJECTED: [&str; 2] = ["projected_phase", "projected_attenuation"];
/// In checkpoints: the wave, and its reference if that marches beside it.
pub const WAVES: [&str; 2] = ["wave", "reference"];

/// The planes of the volume.
#[derive(Clone, Copy, Debug)]
pub struct Planes {
    pub every: usize,
    pub slices: usize,
}

impl Planes {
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
) -> Result<(OutputKeys, Contents, Option<Planes>)> {
    let (slices, every) = (params.window.slices, root.table("output", &OUTPUT_KEYS)?.count("every", 1)?);
    let planes = every.map(|every| Planes { every: slices.min(every as usize), slices });
    let optional = [
        (planes.is_some(), &VOLUME[..], "output.every"),
        (params.far_field.is_some(), &["far_field"], "[xray.far_field]"),
        (params.detector.is_some(), &DETECTOR, "[xray.detector]"),
    ];
    for (_, names, needed) in optional.into_iter().filter(|option| !option.0) {
        OutputKeys::refuse_fields(root, names, needed)?;
    }
    if planes.is_none() {
        root.inline_table("xray", "a table")?.refuse_unused(&["downsample"], "output.every")?;
    }
    let contents = all_arrays(params, planes);
    let output = OutputKeys::read_for_arrays(root, &contents.choices(), params.precision, true, warnings)?;
    let contents = contents.chosen(&output);
    let planes = planes.filter(|_| VOLUME.iter().any(|name| contents.has_array(name)));
    Ok((output, contents, planes))
}

/// All that the case could write.
fn all_arrays(params: &Params, planes: Option<Planes>) -> Contents {
    let (window, empty) = (&params.window, Contents::empty(params.grid, params.precision, ["nm", "1"]));
    let mut contents = Contents { has_frames: false, ..empty };
    add_scan(&mut contents, params);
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
    if let Some(Planes { every, slices }) = planes {
        let (count, step) = (slices.div_ceil(every) + 1, every as f64 * window.thickness);
        let depths = Coordinates::Even { count, first: window.entry, step, last: window.depth(slices) };
        let z = ArrayAxis { drawn_along: Some(Z), ..in_nm("z", "position of the plane", depths) };
        let axes = block_axes(window, ["volume_x", "volume_y"], "middle of the block", params.downsample);
        let field = complex(VOLUME[0], "mean wave of a block");
        add(Some(z), axes, &[field, real(VOLUME[1], "mean intensity of a block", "1")]);
    }
    contents
}

fn add_scan(contents: &mut Contents, params: &Params) {
    let Some(scan) = params.scan else { return };
    contents.item_axis = Some("scan");
    contents.array_axes.push(counting("scan", "number of the scan point", params.points.len()));
    let (points, mut axes) = (params.points.iter(), vec!["scan"]);
    let quantity = match scan {
        Scan::Energy => Quantity::new("scan_energy", "photon energy", "eV"),
        Scan::Angle => Quantity::new("scan_angle", "turn of the objects about y", "degree"),
        Scan::Shift => Quantity::new("scan_shift", "shift of the objects", "nm"),
    };
    let values = match scan {
        Scan::Energy => points.map(|point| point.energy).collect(),
        Scan::Angle => points.map(|point| point.angle).collect(),
        Scan::Shift => points.flat_map(|point| point.shift).collect(),
    };
    if scan == Scan::Shift {
        contents.array_axes.push(counting("component", "x, y or z", 3));
        axes.push("component");
    }
    contents.array_labels.push(ArrayLabel { array: Array { quantity, axes, is_complex: false }, values });
}

/// What a checkpoint holds of `points` waves that are under way: each in the order of its own lines.
pub fn state(params: &Params, points: usize) -> Contents {
    let axes = vec!["point", "sample"];
    let wave = |&name| Array {
        quantity: Quantity::new(name, "wave as the march stores it", "1"),
        axes: axes.clone(),
        is_complex: true,
    };
    Contents {
        arrays: WAVES[..if points == 0 { 0 } else { params.marching_waves() }].iter().map(wave).collect(),
        array_axes: vec![
            counting("point", "scan point of the round", points.max(1)),
            ArrayAxis::bare("sample", params.window.samples()),
        ],
        ..Contents::empty(params.grid, params.precision, ["nm", "1"])
    }
}

/// Writes the planes of one scan point.
pub struct PlaneWriter<'a, 'b> {
    pub file: &'a mut ArrayWriter<'b>,
    pub params: &'a Params,
    pub contents: &'a Contents,
    pub point: usize,
}

impl PlaneWriter<'_, '_> {
    /// A box of a plane, which may have a `place` on one more axis.
    pub fn write(
        &mut self,
        name: &str,
        place: Option<usize>,
        [columns, rows]: [Range<usize>; 2],
        values: &[f64],
    ) -> Result<()> {
        let leading =
            self.params.scan.map(|_| self.point).into_iter().chain(place).map(|index| index..index + 1);
        let ranges: Vec<_> =
            leading.chain((self.params.window.axes == 2).then_some(rows)).chain([columns]).collect();
        self.file.write(name, &ranges, values)
    }
}

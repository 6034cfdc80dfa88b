//! The arrays of `fields.h5` and of checkpoints.

use std::f64::consts::TAU;
use std::ops::Range;

use super::params::{Params, Scan};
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

    pub fn next_after(&self, slice: usize) -> usize {
        ((slice / self.every + 1) * self.every).min(self.slices)
    }
}

fn axis(
    name: &'static str,
    long_name: &'static str,
    units: &'static str,
    coordinates: Coordinates,
    drawn_along: Option<usize>,
) -> ArrayAxis {
    ArrayAxis { quantity: Quantity::new(name, long_name, units), coordinates, drawn_along }
}

fn counting(name: &'static str, long_name: &'static str, count: usize) -> ArrayAxis {
    axis(name, long_name, "1", Coordinates::even(count, 0.0, 1.0), None)
}

pub fn read(
    root: &mut Section<'_>,
    params: &Params,
    warnings: &mut Vec<String>,
) -> Result<(OutputKeys, Contents, Option<Planes>)> {
    let (window, slices) = (&params.window, params.window.slices);
    let planes = root
        .table("output", &OUTPUT_KEYS)?
        .count("every", 1)?
        .map(|every| Planes { every: slices.min(every as usize), slices });
    let optional = [
        (planes.is_some(), &VOLUME[..], "output.every"),
        (params.far_field.is_some(), &["far_field"], "[xray.far_field]"),
        (params.detector.is_some(), &DETECTOR, "[xray.detector]"),
    ];
    optional
        .iter()
        .filter(|option| !option.0)
        .try_for_each(|(_, names, needed)| OutputKeys::refuse_fields(root, names, needed))?;
    if planes.is_none() {
        root.inline_table("xray")
            .map_or(Ok(()), |xray| xray.refuse_unused(&["downsample"], "output.every"))?;
    }

    let mut contents =
        Contents { has_frames: false, ..Contents::empty(params.grid, params.precision, ["nm", "1"]) };
    add_scan(&mut contents, params);
    let mut add = |leading: Option<ArrayAxis>, [x, y]: [ArrayAxis; 2], arrays: &[(Quantity, bool)]| {
        let axes: Vec<ArrayAxis> =
            leading.into_iter().chain((window.axes == 2).then_some(y)).chain([x]).collect();
        let names: Vec<_> =
            contents.item_axis.into_iter().chain(axes.iter().map(|axis| axis.quantity.name)).collect();
        contents.arrays.extend(arrays.iter().map(|&(quantity, is_complex)| Array {
            quantity,
            axes: names.clone(),
            is_complex,
        }));
        contents.array_axes.retain(|old| axes.iter().all(|new| new.quantity.name != old.quantity.name));
        contents.array_axes.extend(axes);
    };
    let (real, complex) = (
        |name, long_name, units| (Quantity::new(name, long_name, units), false),
        |name, long_name| (Quantity::new(name, long_name, "1"), true),
    );
    let block_axes = |names: [&'static str; 2], long_name, block: [usize; 2]| {
        [X, Y].map(|n| {
            let (count, block) = (window.shape[n].div_ceil(block[n]), block[n]);
            let middle =
                |first: usize, end: usize| window.position(n, first).midpoint(window.position(n, end - 1));
            let (first, last) = (middle(0, block), middle((count - 1) * block, window.shape[n]));
            axis(
                names[n],
                long_name,
                "nm",
                Coordinates::Even { count, first, step: block as f64 * window.spacing[n], last },
                Some(n),
            )
        })
    };
    let samples = || block_axes(["x", "y"], "position of the sample", [1, 1]);
    add(
        None,
        samples(),
        &[
            complex("exit_field", "wave at the exit"),
            complex("reference_field", "wave at the exit without objects"),
            real("exit_intensity", "intensity at the exit", "1"),
            real("exit_phase", "phase at the exit", "rad"),
            real(PROJECTED[0], "phase gained along straight rays", "rad"),
            real(PROJECTED[1], "optical depth along straight rays", "1"),
        ],
    );
    if let Some(far) = &params.far_field {
        let axes = [X, Y].map(|n| {
            let step = TAU / (far.points[n] as f64 * window.spacing[n]);
            let coordinates = Coordinates::Multiples { range: far.kept[n].clone(), step };
            axis(["qx", "qy"][n], "transverse wavenumber", "nm-1", coordinates, Some(n))
        });
        add(
            None,
            axes,
            &[real("far_field", "differential cross-section", ["nm rad-1", "nm2 sr-1"][window.axes - 1])],
        );
    }
    if let Some(detector) = &params.detector {
        let distance = axis(
            "distance",
            "distance from the exit",
            "nm",
            Coordinates::Listed(detector.distances.clone()),
            None,
        );
        add(
            Some(distance),
            samples(),
            &[
                complex(DETECTOR[0], "wave at the detector"),
                real(DETECTOR[1], "intensity at the detector", "1"),
            ],
        );
    }
    if let Some(Planes { every, .. }) = planes {
        let (first, step, last) = (window.entry, every as f64 * window.thickness, window.depth(slices));
        let z = axis(
            "z",
            "position of the plane",
            "nm",
            Coordinates::Even { count: slices.div_ceil(every) + 1, first, step, last },
            Some(Z),
        );
        let axes = block_axes(["volume_x", "volume_y"], "middle of the block", params.downsample);
        add(
            Some(z),
            axes,
            &[complex(VOLUME[0], "mean wave of a block"), real(VOLUME[1], "mean intensity of a block", "1")],
        );
    }
    let output = OutputKeys::read_for_arrays(root, &contents.choices(), params.precision, true, warnings)?;
    let contents = contents.chosen(&output);
    let planes = planes.filter(|_| VOLUME.iter().any(|name| contents.has_array(name)));
    Ok((output, contents, planes))
}

fn add_scan(contents: &mut Contents, params: &Params) {
    let Some(scan) = params.scan else { return };
    contents.item_axis = Some("scan");
    contents.array_axes.push(counting("scan", "number of the scan point", params.shots.len()));
    let (shots, mut axes) = (params.shots.iter(), vec!["scan"]);
    let (quantity, values) = match scan {
        Scan::Energy => {
            (Quantity::new("scan_energy", "photon energy", "eV"), shots.map(|shot| shot.energy).collect())
        }
        Scan::Angle => (
            Quantity::new("scan_angle", "turn of the objects about y", "degree"),
            shots.map(|shot| shot.angle).collect(),
        ),
        Scan::Shift => {
            contents.array_axes.push(counting("component", "x, y or z", 3));
            axes.push("component");
            (
                Quantity::new("scan_shift", "shift of the objects", "nm"),
                shots.flat_map(|shot| shot.shift).collect(),
            )
        }
    };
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
    let [columns, rows] = params.window.shape;
    Contents {
        arrays: WAVES[..if points == 0 { 0 } else { params.marching_waves() }].iter().map(wave).collect(),
        array_axes: vec![
            counting("point", "scan point of the round", points.max(1)),
            ArrayAxis::bare("sample", columns * rows),
        ],
        ..Contents::empty(params.grid, params.precision, ["nm", "1"])
    }
}

/// Writes the planes of one scan point.
pub struct PlaneWriter<'a, 'b> {
    pub file: &'a mut ArrayWriter<'b>,
    pub params: &'a Params,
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

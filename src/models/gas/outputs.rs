//! The datasets of a gas run.

use std::ops::Range;

use crate::channel::{Channel, Flow, MEAN_PRESSURE};
use crate::params::Params;
use crate::results::{Rates, Solution};
use halite_base::Result;
use halite_grid::AXIS_NAMES;
use halite_output::{Array, ArrayAxis, ArrayLabel, ArrayWriter, Contents, Coordinates, Quantity};

pub const FIELDS: [Quantity; 2] = [
    Quantity::new("velocity", "bulk velocity along the channel", "1"),
    Quantity::new("heat_flux", "heat flux along the channel", "1"),
];
const END_PRESSURES: [Quantity; 2] = [
    Quantity::new("inlet_pressure", "pressure at the inlet", "Pa"),
    Quantity::new("outlet_pressure", "pressure at the outlet", "Pa"),
];

fn array(quantity: Quantity, axes: &[&'static str]) -> Array {
    Array { quantity, axes: axes.to_vec(), is_complex: false }
}

/// What can be written, and what a checkpoint holds.
pub fn available_and_state(params: &Params) -> (Contents, Contents) {
    let (grid, units) = (params.grid, if params.channel.is_some() { "m" } else { "1" });
    let delta = Quantity::dimensionless("delta", "rarefaction parameter");
    let state = Contents {
        has_frames: false,
        array_axes: vec![ArrayAxis::undrawn(delta, Coordinates::Listed(params.deltas.clone()))],
        ..Contents::empty(grid, params.precision, [units, "1"])
    };
    let mut contents = Contents { item_axis: Some(delta.name), ..state.clone() };
    contents.array_axes.extend((0..grid.dimensions).rev().map(|axis| ArrayAxis {
        quantity: Quantity::new(AXIS_NAMES[axis], "position of the node", units),
        coordinates: Coordinates::even(grid.shape[axis] + 1, 0.0, grid.spacing[axis]),
        drawn_along: Some(axis),
    }));
    let axes: Vec<_> = contents.array_axes.iter().map(|axis| axis.quantity.name).collect();
    contents.arrays.extend(FIELDS.map(|field| array(field, &axes)));
    contents.arrays.extend(Rates::columns(params).iter().map(|(rate, _)| array(*rate, &[delta.name])));

    if let Some(channel) = params.channel.as_ref().filter(|channel| channel.is_listed) {
        let along = [MEAN_PRESSURE.name];
        contents
            .array_axes
            .push(ArrayAxis::undrawn(MEAN_PRESSURE, Coordinates::Listed(channel.mean_pressures())));
        contents.array_labels.extend([0, 1].map(|end| ArrayLabel {
            array: array(END_PRESSURES[end], &along),
            values: channel.pressures.iter().map(|pair| pair[end]).collect(),
        }));
        contents.arrays.extend(channel.columns().into_iter().map(|(result, _)| array(result, &along)));
    }
    (contents, state)
}

/// Writes u and q of the δ at `place`.
pub fn write_fields(file: &mut ArrayWriter<'_>, params: &Params, place: usize, fields: &[f64]) -> Result<()> {
    let nodes = params.grid.used(&params.grid.shape).iter().rev().map(|cells| 0..cells + 1);
    let ranges: Vec<Range<usize>> = std::iter::once(place..place + 1).chain(nodes).collect();
    FIELDS
        .iter()
        .zip(fields.chunks(params.nodes()))
        .try_for_each(|(field, nodes)| file.write(field.name, &ranges, nodes))
}

/// Writes the rates of the δ from the place `first` on.
pub fn write_rates(
    file: &mut ArrayWriter<'_>,
    params: &Params,
    first: usize,
    solutions: &[Solution],
) -> Result<()> {
    Rates::columns(params).iter().try_for_each(|(quantity, rate)| {
        write_list(file, quantity, first, solutions.iter().map(|solution| rate(&solution.rates)).collect())
    })
}

pub fn write_flows(file: &mut ArrayWriter<'_>, channel: &Channel, flows: &[Flow]) -> Result<()> {
    channel
        .columns()
        .iter()
        .try_for_each(|(quantity, value)| write_list(file, quantity, 0, flows.iter().map(value).collect()))
}

fn write_list(file: &mut ArrayWriter<'_>, list: &Quantity, first: usize, values: Vec<f64>) -> Result<()> {
    file.write(list.name, std::slice::from_ref(&(first..first + values.len())), &values)
}

//! The datasets of a gas run.

use super::params::Params;
use halite_grid::{AXIS_NAMES, Precision};
use halite_output::{Array, ArrayAxis, Contents, Coordinates, Quantity};

pub const FIELDS: [Quantity; 2] = [
    Quantity::new("velocity", "bulk velocity along the channel", "1"),
    Quantity::new("heat_flux", "heat flux along the channel", "1"),
];

/// What can be written, and what a checkpoint holds.
pub fn available_and_state(params: &Params, precision: Precision) -> (Contents, Contents) {
    let (grid, units) = (params.grid, if params.channel.is_some() { "m" } else { "1" });
    let state = Contents {
        has_frames: false,
        array_axes: vec![ArrayAxis {
            quantity: Quantity::new("delta", "rarefaction parameter", "1"),
            coordinates: Coordinates::Listed(params.deltas.clone()),
            drawn_along: None,
        }],
        ..Contents::empty(grid, precision, [units, "1"])
    };
    let mut contents = Contents { item_axis: Some("delta"), ..state.clone() };
    contents.array_axes.extend((0..grid.dimensions).rev().map(|axis| ArrayAxis {
        quantity: Quantity::new(AXIS_NAMES[axis], "position of the node", units),
        coordinates: Coordinates::even(grid.shape[axis] + 1, 0.0, grid.spacing[axis]),
        drawn_along: Some(axis),
    }));
    let axes: Vec<_> = contents.array_axes.iter().map(|axis| axis.quantity.name).collect();
    contents.arrays = FIELDS.map(|quantity| Array { quantity, axes: axes.clone(), is_complex: false }).into();
    (contents, state)
}

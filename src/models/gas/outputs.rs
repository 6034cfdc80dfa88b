//! The datasets of a gas run.

use super::params::Params;
use super::physics::{Layout, around};
use halite_base::Result;
use halite_grid::AXIS_NAMES;
use halite_output::{Array, ArrayAxis, ArrayWriter, Contents, Coordinates, Quantity};

pub const FIELDS: [Quantity; 2] = [
    Quantity::new("velocity", "bulk velocity along the channel", "1"),
    Quantity::new("heat_flux", "heat flux along the channel", "1"),
];

/// What can be written, and what a checkpoint holds.
pub fn available_and_state(params: &Params) -> (Contents, Contents) {
    let (grid, units) = (params.grid, if params.channel.is_some() { "m" } else { "1" });
    let state = Contents {
        has_frames: false,
        array_axes: vec![ArrayAxis {
            quantity: Quantity::new("delta", "rarefaction parameter", "1"),
            coordinates: Coordinates::Listed(params.deltas.clone()),
            drawn_along: None,
        }],
        ..Contents::empty(grid, params.precision, [units, "1"])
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

/// Writes the moments of the δ at `place`, with NaN at the nodes that touch no gas.
pub fn write_fields(
    file: &mut ArrayWriter<'_>,
    layout: &Layout,
    fractions: &[f64],
    place: usize,
    mut moments: Vec<f64>,
) -> Result<()> {
    let Layout { nx, ny, .. } = *layout;
    let ranges: &[_] =
        if ny > 0 { &[place..place + 1, 0..ny + 1, 0..nx + 1] } else { &[place..place + 1, 0..nx + 1] };
    for (field, nodes) in FIELDS.iter().zip(moments.chunks_mut(layout.nodes())) {
        for (j, row) in nodes.chunks_mut(nx + 1).enumerate() {
            for (i, value) in row.iter_mut().enumerate() {
                if around(j, layout.rows()).all(|j| around(i, nx).all(|i| fractions[j * nx + i] == 0.0)) {
                    *value = f64::NAN;
                }
            }
        }
        file.write(field.name, ranges, nodes)?;
    }
    Ok(())
}

//! A section through a stack of layers.

use ndarray::{Array2, Axis as Along};

use super::spanning;
use crate::axis::Axis;
use crate::chart::{Chart, Content};
use crate::raster::Raster;
use crate::store::{Indices, Store};
use halite_base::Result;
use halite_output::figure::{Layers, Overlay};

/// Of the picture.
const SIZE: [usize; 2] = [672, 562];
/// The most values that are read at once.
const MOST_VALUES: usize = 1 << 22;
/// The section is chosen from this many places along each axis.
const SAMPLE_SIDE: usize = 64;

pub fn chart(store: Store<'_>, declared: &Layers) -> Option<Result<Chart>> {
    let [surface, thickness, color] =
        [declared.top, declared.thickness, declared.color].map(|name| store.variable(name));
    let (surface, thickness, color, [along, across, upward]) = (surface?, thickness?, color?, declared.axes);
    let ((x, width), height, layers) =
        (thickness.axis(along)?, thickness.length(across)?, thickness.length(upward)?);
    let draw = || {
        let rows = Indices::thinned(height, SAMPLE_SIDE);
        let sample = thickness.read(&[
            (across, rows),
            (along, Indices::thinned(width, SAMPLE_SIDE)),
            (upward, Indices::thinned(layers, SAMPLE_SIDE)),
        ])?;
        let volumes =
            sample.axis_iter(Along(0)).map(|row| row.iter().filter(|value| value.is_finite()).sum::<f64>());
        let row = rows.each().zip(volumes).max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |best| best.0);

        let columns = Indices::thinned(width, SIZE[0].min(MOST_VALUES / layers));
        let cut = [(along, columns), (across, Indices::range(row, 1)), (upward, Indices::range(0, layers))];
        let (tops, thicknesses, colors) =
            (surface.read(&cut[..2])?, thickness.read(&cut)?, color.read(&cut)?);
        // Each column's heights, from its surface down to its base.
        let stack = |column: usize| {
            let below = (0..layers).rev().scan(tops[[column, 0]], |height, layer| {
                *height -= thicknesses[[column, 0, layer]];
                Some(*height)
            });
            [tops[[column, 0]]].into_iter().chain(below).collect::<Vec<f64>>()
        };
        let stacks: Vec<_> = (0..columns.count).map(stack).collect();
        let heights =
            Axis::new(surface.label(), false).covering(stacks.iter().flatten().copied()).padded(0.04);
        let mut values = Array2::from_elem((SIZE[1], SIZE[0]), f64::NAN);
        for (pixel, mut values) in values.columns_mut().into_iter().enumerate() {
            let place = ((pixel as f64 + 0.5) * columns.count as f64 / SIZE[0] as f64 - 0.5)
                .clamp(0.0, (columns.count - 1) as f64);
            let (pair, share) = ([place.floor() as usize, place.ceil() as usize], place.fract());
            let stack: Vec<f64> =
                stacks[pair[0]].iter().zip(&stacks[pair[1]]).map(|(a, b)| a + share * (b - a)).collect();
            for (up, value) in values.iter_mut().enumerate() {
                let height = heights.range[0]
                    + (up as f64 + 0.5) / SIZE[1] as f64 * (heights.range[1] - heights.range[0]);
                let Some(layer) = layers
                    .checked_sub(stack.partition_point(|&top| top > height))
                    .filter(|&layer| layer < layers)
                else {
                    continue;
                };
                // Each side counts by how much of the layer it has.
                let sides = pair.into_iter().zip([1.0 - share, share]).map(|(column, share)| {
                    (share * thicknesses[[column, 0, layer]], colors[[column, 0, layer]])
                });
                let [sum, weight] = sides
                    .filter(|side| side.0 > 0.0)
                    .fold([0.0; 2], |[sum, weight], side| [sum + side.0 * side.1, weight + side.0]);
                *value = sum / weight;
            }
        }
        Ok(Chart {
            title: color.title(&[along, upward], Some((across, row))),
            axes: [spanning(&x, columns)?, heights],
            content: Content::Raster(
                Raster::new(values, Axis::new(color.label(), false), declared.palette, Overlay::None).into(),
            ),
            is_true_to_shape: false,
        })
    };
    Some(draw())
}

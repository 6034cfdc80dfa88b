//! Marks for no data that terrain files often hold without declaring them.

use std::ops::Range;

use ndarray::{ArrayD, Dimension, Slice};

use super::packing::as_stored_in_f32;
use super::variable::Variable;
use halite_base::Result;

/// As stored numbers, the highest first.
const MARKS: [f64; 5] = [-9999.0, -32767.0, -32768.0, -99999.0, -999999.0];
/// Ocean trenches do pass through −9999 m, so a mark this near to a neighbor's value is a true height.
const MAX_DROP: f64 = 1000.0;

/// Whether a value of an array that is neither scaled nor offset needs `read` to judge it.
#[inline]
pub fn may_mark_void(value: f64) -> bool {
    value <= MARKS[0] || value > f64::from(f32::MAX / 2.0)
}

/// Reads terrain with NaN for its voids. `plane` has the array's x and y axes.
pub fn read(variable: &dyn Variable, ranges: &[Range<usize>], plane: [usize; 2]) -> Result<ArrayD<f64>> {
    let packing = variable.packing();
    let scale = packing.scale.unwrap_or(1.0);
    // With an offset, writers spread true values over the whole range of their integers.
    let has_marks = packing.offset.is_none_or(|offset| offset == 0.0);
    let is_extreme =
        |value: f64| value.is_finite() && as_stored_in_f32(value)[1].abs() == f64::from(f32::MAX);
    let is_mark =
        |value: f64| is_extreme(value) || has_marks && MARKS.iter().any(|mark| mark * scale == value);
    let mut values = variable.read(ranges)?;
    if !values.iter().any(|&value| is_mark(value)) {
        return Ok(values);
    }
    // The neighbors come from the file, so that no cell depends on how the grid is split.
    let (mut wider, shape) = (ranges.to_vec(), variable.shape());
    for axis in plane {
        wider[axis] = ranges[axis].start.saturating_sub(1)..shape[axis].min(ranges[axis].end + 1);
    }
    let around = variable.read(&wider)?;
    for (place, value) in values.indexed_iter_mut().filter(|(_, value)| is_mark(**value)) {
        let neighbors = around.slice_each_axis(|along| {
            let axis = along.axis.index();
            let center = place.slice()[axis] + ranges[axis].start - wider[axis].start;
            Slice::from(center.saturating_sub(1)..along.len.min(center + 2))
        });
        if !neighbors.iter().any(|&other| !is_mark(other) && (other - *value).abs() <= MAX_DROP * scale.abs())
        {
            *value = f64::NAN;
        }
    }
    Ok(values)
}

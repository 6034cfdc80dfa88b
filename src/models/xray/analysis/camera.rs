//! The camera's image: the detector's intensity, blurred and averaged over pixels, one axis after the other.

use std::f64::consts::{LN_2, SQRT_2, TAU};

use super::Analysis;
use crate::outputs::IMAGE;
use crate::params::{Camera, Params};
use crate::planes::Slot;
use crate::sweep::{Bins, Placing, Sweep, View, Work};
use halite_base::Result;
use halite_grid::{X, Y};

/// Beyond this many deviations a Gaussian is below the rounding.
const TAIL: f64 = 8.5;

impl Analysis<'_, '_> {
    /// Of the real part of a plane of rows.
    pub(super) fn show_image(&mut self, camera: &Camera, intensity: Slot) -> Result<()> {
        let bins = [X, Y].map(|axis| bins(self.params, camera, axis));
        let [rows, columns] =
            [X, Y].map(|axis| Sweep::new(axis, self.params.window.shape[axis], Work::Bin(&bins[axis])));
        self.planes.sweep(&rows, intensity.into(), Slot::Camera, Placing::TRANSPOSED)?;
        self.planes.exchange(Slot::Camera)?;
        self.show_columns(IMAGE, &columns, Slot::Camera, camera.shape[Y], View::part(0, 1.0, 0.0))
    }
}

/// The weight of each cell in each pixel. Lengths here count cells from the window's edge.
fn bins(params: &Params, camera: &Camera, axis: usize) -> Bins {
    let (cells, pixels, spacing) =
        (params.window.shape[axis], camera.shape[axis], params.window.spacing[axis]);
    let is_periodic = params.detector.as_ref().is_some_and(|detector| detector.padding == 1);
    let width = camera.pixel[axis] / camera.magnification / spacing;
    let sigma = camera.blur[axis] / (8.0 * LN_2).sqrt() / spacing;
    // What the blur adds to the ramp max(t, 0). Keeping the two apart avoids the cancellation of large terms.
    let rounding = |t: f64| match t.abs() / sigma {
        x @ ..TAIL => sigma * ((-x * x / 2.0).exp() / TAU.sqrt() - x * libm::erfc(x / SQRT_2) / 2.0),
        _ => 0.0,
    };
    let band = cells.min((width + 2.0 * TAIL * sigma) as usize + 3);
    let mut bins = Bins { band, starts: Vec::with_capacity(pixels), weights: vec![0.0; pixels * band] };
    for (pixel, weights) in bins.weights.chunks_mut(band).enumerate() {
        let low = cells as f64 / 2.0 + (pixel as f64 - pixels as f64 / 2.0) * width;
        let high = low + width;
        let [first, last] =
            [low - TAIL * sigma, high + TAIL * sigma].map(|place| match place.floor() as i64 {
                cell if is_periodic => cell,
                cell => cell.clamp(0, cells as i64 - 1),
            });
        bins.starts.push(first.rem_euclid(cells as i64) as u32);
        // The share of the pixel's light that comes from below a place. The outermost cells reach on for ever.
        let below = |place: f64| {
            (place.clamp(low, high) - low + rounding(low - place) - rounding(high - place)) / width
        };
        let mut before = 0.0;
        for (offset, cell) in (first..=last).enumerate() {
            let with_cell = if cell == last { 1.0 } else { below((cell + 1) as f64) };
            weights[offset % band] += with_cell - before;
            before = with_cell;
        }
    }
    bins
}

//! What is made of the wave at the exit. It runs on the host, and no rank holds more than its own lines.

mod detector;
mod exit_wave;
mod far_field;

pub use self::exit_wave::ExitWave;
use self::exit_wave::{View, write_views};
use super::fourier::FftReal;
use super::outputs::PlaneWriter;
use super::results::Measurements;
use halite_base::Result;

const EXIT_VIEWS: [View; 3] =
    [("exit_field", None), ("exit_intensity", Some(|u| u.norm_sqr())), ("exit_phase", Some(|u| u.arg()))];

/// Writes the arrays that come from the exit wave. Gives `None` if that is not finite. Collective in the team.
pub fn analyze<T: FftReal>(
    exit: &ExitWave<'_, T>,
    file: &mut PlaneWriter<'_, '_>,
) -> Result<Option<Measurements>> {
    let (params, mut lines) = (exit.params, exit.lines(exit.slabs)?);
    let Some(mut measured) = exit.measure(&lines) else { return Ok(None) };
    write_views(&lines, exit.wave, &EXIT_VIEWS, None, file)?;
    write_views(&lines, exit.reference, &[("reference_field", None)], None, file)?;

    // Below this the scattered wave is rounding.
    let noise = (32.0 * T::EPSILON).powi(2) * params.window.slices as f64 * measured.power_out;
    if params.objects.is_empty() && measured.power_out > 0.0 || measured.scattered_power > noise {
        measured.nyquist_fraction = far_field::nyquist_fraction(exit, &mut lines)?;
    } else {
        measured.edge_fraction = 0.0;
    }
    detector::write(exit, &mut lines, file)?;
    lines.all_to_all.close()?;
    far_field::write(exit, file)?;
    Ok(Some(measured))
}

//! What may make a valid case's results wrong, as far as that is known before the march.

use super::params::{Material, Object, Params, Shot, uniform_value};
use super::physics::Propagator;
use super::scene::{is_in_view, place};
use halite_case::Form;
use halite_grid::{AXIS_NAMES, Z};
use halite_numerics::fourier::{next_fast_length, rough_part};

/// In g/cm³; just above osmium's.
const HIGHEST_DENSITY: f64 = 23.0;
/// A larger δ is more likely the index itself.
const LARGEST_DELTA: f64 = 0.5;
/// In eV. A lower energy is more likely in keV.
const LOWEST_ENERGY: f64 = 50.0;

pub fn warnings(params: &Params) -> Vec<String> {
    let soft = params.shots.iter().find(|shot| shot.energy < LOWEST_ENERGY).map(|shot| {
        format!(
            "photons of {:.3} eV are no X-rays; check that the energy is in eV, or the wavelength in nm",
            shot.energy
        )
    });
    let materials = params.objects.iter().map(|object| (&*object.key, &object.material));
    let unlikely = materials.chain([("xray.background", &params.background)]).find_map(of_material);
    soft.into_iter().chain(unlikely).chain(of_placement(params)).chain(of_sampling(params)).collect()
}

fn of_material((key, material): (&str, &Material)) -> Option<String> {
    match material {
        Material::Compound { density, .. } if *density > HIGHEST_DENSITY => {
            Some(format!("{key}.density is above that of any element; check that it is in g/cm³"))
        }
        Material::Given([delta, _]) if uniform_value(delta) > LARGEST_DELTA => {
            Some(format!("{key}.delta is far above that of any matter; check that it is 1 − n, and not n"))
        }
        _ => None,
    }
}

fn of_placement(params: &Params) -> impl Iterator<Item = String> {
    let window = &params.window;
    let is_seen = |object: &Object, shot: &Shot| is_in_view(window, &place(object, shot).1);
    let is_missed = |object: &Object| !params.shots.iter().any(|shot| is_seen(object, shot));
    let is_too_thin = |bounds: [[f64; 2]; 3]| {
        (0..window.axes).any(|axis| {
            bounds[axis][1] - bounds[axis][0] < window.spacing[axis] / params.rays[axis] as f64 * (1.0 - 1e-9)
        })
    };
    let is_cut = |bounds: [[f64; 2]; 3]| {
        let (first, slack) = (window.entry, 1e-6 * window.thickness);
        bounds[Z][0] < first - slack || bounds[Z][1] > first + window.slices as f64 * window.thickness + slack
    };
    let is_ever = |object: &Object, has_fault: &dyn Fn([[f64; 2]; 3]) -> bool| {
        params.shots.iter().any(|shot| is_seen(object, shot) && has_fault(place(object, shot).1))
    };
    let warning = |is_doubtful: &dyn Fn(&Object) -> bool, fault: &str, remedy: &str| {
        let mut doubtful = params.objects.iter().filter(|object| is_doubtful(object));
        let (first, others) = (doubtful.next()?, doubtful.count());
        let also = if others > 0 { format!(", like {others} more") } else { String::new() };
        Some(format!("{} {fault}{also}; {remedy}", first.key))
    };
    [
        warning(
            &is_missed,
            "misses the grid",
            "move it, or set grid.origin, which by default centers the grid on 0",
        ),
        warning(
            &|object| is_ever(object, &is_too_thin),
            "is thin enough to pass between the rays",
            "check that its sizes are in nm, and refine the grid or raise xray.rays",
        ),
        // Boxes and cylinders are often made too long on purpose.
        warning(
            &|object| object.shape.form == Form::Ball && is_ever(object, &is_cut),
            "is cut off at an end of the grid along z",
            "for all of it, add slices",
        ),
    ]
    .into_iter()
    .flatten()
}

fn of_sampling(params: &Params) -> Vec<String> {
    let (window, mut warnings) = (&params.window, Vec::new());
    let longest = params.shots.iter().map(|shot| shot.wavelength).fold(0.0, f64::max);
    let finest = window.spacing[..window.axes].iter().copied().fold(f64::INFINITY, f64::min);
    let thickest = 4.0 * finest * finest / longest;
    if window.thickness > thickest
        && !params.objects.is_empty()
        && params.propagator != Propagator::Projection
    {
        warnings.push(format!(
                "slices of {} nm are thicker than 4 spacing²/wavelength, {thickest:.3e} nm, so fine detail scatters wrongly; use more slices",
                window.thickness
            ));
    }
    let padded = params.detector.as_ref().filter(|detector| detector.padding > 1);
    let farthest = padded.map_or(0.0, |detector| detector.distances.iter().copied().fold(0.0, f64::max));
    let narrowest = (0..window.axes).map(|axis| window.width(axis)).fold(f64::INFINITY, f64::min);
    if narrowest * narrowest < 10.0 * longest * farthest {
        warnings.push(format!(
                "the detector at {farthest} nm has a Fresnel number of {:.2e}, and below 10 its errors reach 0.01; use xray.far_field, or widen the grid",
                narrowest * narrowest / (longest * farthest)
            ));
    }
    if params.absorber.is_some_and(|absorber| {
        window.spacing[..window.axes].iter().any(|&spacing| absorber.width < 2.0 * spacing)
    }) {
        warnings
            .push("xray.absorber is under two samples wide, and so absorbs next to nothing; widen it".into());
    }
    if params.objects.is_empty() && params.far_field.as_ref().is_some_and(|far| far.subtracts_reference) {
        warnings.push("without objects the wave is its own reference, so the far field is 0; set xray.far_field.subtract_reference = false".into());
    }
    for (axis, name) in AXIS_NAMES.iter().enumerate().take(window.axes) {
        let periods = |shot: &Shot| params.source.slopes[axis] * window.width(axis) / shot.wavelength;
        let broken = params.shots.iter().find(|shot| (periods(shot) - periods(shot).round()).abs() > 1e-6);
        if let Some(shot) = broken.filter(|_| params.source.is_plane() && params.absorber.is_none()) {
            let tilt = (periods(shot).round() * shot.wavelength / window.width(axis)).asin().to_degrees();
            warnings.push(format!(
                    "the tilted plane wave is not periodic along {name}, so the window's edge diffracts it; add an xray.absorber, or use the nearest periodic tilt, {tilt}"
                ));
        }
        let length = window.shape[axis];
        if rough_part(length) > 1 {
            warnings.push(format!(
                    "{length} samples along {name} have a prime factor above 7, which slows the transforms; {} would be faster",
                    next_fast_length(length)
                ));
        }
    }
    warnings
}

//! What may make a valid case's results wrong, as far as that is known before the march.

use super::intervals::Survey;
use super::params::{Geometry, Material, Object, PLANCK, Params, uniform_value};
use super::physics::Propagator;
use halite_base::text::{joined, rounded};
use halite_case::Form;
use halite_grid::{AXIS_NAMES, X, Z};
use halite_numerics::fourier::{next_fast_length, rough_part};

/// In g/cm³; just above osmium's.
const HIGHEST_DENSITY: f64 = 23.0;
/// A larger δ is more likely the index itself.
const LARGEST_DELTA: f64 = 0.5;
/// In eV. A lower energy is more likely in keV.
const LOWEST_ENERGY: f64 = 50.0;

/// `surveys` has one for each object.
pub fn warnings(params: &Params, surveys: &[Survey]) -> Vec<String> {
    let soft = params.scan.energies().find(|&energy| energy < LOWEST_ENERGY).map(|energy| {
        format!(
            "photons of {energy:.3} eV are no X-rays; check that the energy is in eV, or the wavelength in nm"
        )
    });
    let materials = params.objects.iter().map(|object| (&*object.key, &object.material));
    let unlikely = materials.chain([("xray.background", &params.background)]).find_map(of_material);
    soft.into_iter()
        .chain(unlikely)
        .chain(of_placement(params, surveys))
        .chain(of_sampling(params))
        .chain(of_experiment(params))
        .collect()
}

fn of_material((key, material): (&str, &Material)) -> Option<String> {
    match material {
        Material::Compound { density, .. } if *density > HIGHEST_DENSITY => {
            Some(format!("{key}.density is above that of any element; check that it is in g/cm³"))
        }
        Material::Index([delta, _]) if uniform_value(delta) > LARGEST_DELTA => {
            Some(format!("{key}.delta is far above that of any matter; check that it is 1 − n, and not n"))
        }
        _ => None,
    }
}

fn of_placement<'a>(params: &'a Params, surveys: &[Survey]) -> Vec<String> {
    let window = &params.window;
    let views = |object| {
        params.scan.points.iter().filter_map(move |point| Object::bounds_in_view(object, window, point))
    };
    let is_too_thin = |bounds: [[f64; 2]; 3]| {
        (0..window.axes).any(|axis| {
            bounds[axis][1] - bounds[axis][0] < window.spacing[axis] / params.rays[axis] as f64 * (1.0 - 1e-9)
        })
    };
    let mut warnings = Vec::new();
    let mut warn = |fault: &str, remedy: &str, has_fault: &dyn Fn(&'a Object, &Survey) -> bool| {
        let mut faulty =
            params.objects.iter().zip(surveys).filter(|(object, survey)| has_fault(object, survey));
        let (Some((first, _)), others) = (faulty.next(), faulty.count()) else { return };
        let also = if others > 0 { format!(", like {others} more") } else { String::new() };
        warnings.push(format!("{} {fault}{also}; {remedy}{}", first.key, centering(params, first)));
    };
    warn(
        "misses the grid",
        "move it, or set grid.origin, which by default centers the grid on 0",
        &|object, _| views(object).next().is_none(),
    );
    let remedy = "check that its sizes are in nm, and refine the grid or raise xray.rays";
    warn("is thin enough to pass between the rays", remedy, &|object, _| views(object).any(is_too_thin));
    // Boxes and cylinders are often made too long on purpose, but not those that turn before a camera.
    let is_tomography = params.scan.has("angle") && params.camera.is_some();
    let is_cut = |object: &'a Object, survey: &Survey| match &object.geometry {
        Geometry::Shape(shape) => {
            (shape.form == Form::Ball || (is_tomography && !object.is_fixed))
                && views(object).any(|bounds| window.cuts_off(bounds[Z]))
        }
        Geometry::Solid(_) => survey.is_cut_off,
    };
    warn("is cut off at an end of the grid along z", "for all of it, add slices", &is_cut);
    let is_too_wide = |object: &'a Object, survey: &Survey| match &object.geometry {
        Geometry::Shape(_) => views(object).any(|bounds| {
            let slack = window.spacing[X] / 2.0;
            bounds[X][0] < window.origin[X] - slack
                || bounds[X][1] > window.origin[X] + window.width(X) + slack
        }),
        Geometry::Solid(_) => survey.is_too_wide,
    };
    if is_tomography {
        let fault = "leaves the window along x at some angle, which truncates its sinogram";
        warn(fault, "for all of it, widen the grid", &|object, survey| {
            !object.is_fixed && is_too_wide(object, survey)
        });
    }
    warnings
}

/// CAD programs seldom draw a part around the origin, and their files do not show where it lies.
fn centering(params: &Params, object: &Object) -> String {
    let Geometry::Solid(solid) = &object.geometry else { return String::new() };
    let [low, high] = solid.bounds();
    let to_origin = [0, 1, 2].map(|axis| 0.0 - low[axis].midpoint(high[axis]));
    if solid.meshes().is_empty() || to_origin.iter().all(|shift| shift.abs() < params.window.finest_spacing())
    {
        return String::new();
    }
    let [low, high, to_origin] =
        [low, high, to_origin].map(|point| joined(point.map(|it| rounded(it, 6)), ", "));
    format!(
        ". It reaches from [{low}] to [{high}] nm, so adding [{to_origin}] to its `translate` would center it"
    )
}

fn of_sampling(params: &Params) -> Vec<String> {
    let (window, mut warnings) = (&params.window, Vec::new());
    let (longest, finest) = (params.longest_wavelength(), window.finest_spacing());
    let thickest = 4.0 * finest * finest / longest;
    let scatters = !params.objects.is_empty() && params.propagator != Propagator::Projection;
    if scatters && window.thickness > thickest {
        warnings.push(format!(
            "slices of {} nm are thicker than 4 spacing²/wavelength, {thickest:.3e} nm, so fine detail scatters wrongly; use more slices",
            window.thickness
        ));
    }
    let padded = params.detector.as_ref().filter(|detector| detector.padding > 1);
    let farthest = padded.map_or(0.0, |detector| detector.distances.iter().copied().fold(0.0, f64::max));
    let parallel = params.source.parallel_distance(window, farthest).abs() * f64::from(padded.is_some());
    let narrowest = (0..window.axes).map(|axis| window.width(axis)).fold(f64::INFINITY, f64::min);
    if narrowest * narrowest < 10.0 * longest * parallel {
        warnings.push(format!(
            "the detector at {farthest} nm has a Fresnel number of {:.2e}, and below 10 its errors reach 0.01; use xray.far_field, or widen the grid",
            narrowest * narrowest / (longest * parallel)
        ));
    }
    let coarsest = window.spacing[..window.axes].iter().copied().fold(0.0, f64::max);
    if params.absorber.is_some_and(|absorber| absorber.width < 2.0 * coarsest) {
        warnings
            .push("xray.absorber is under two samples wide, and so absorbs next to nothing; widen it".into());
    }
    if params.objects.is_empty() && params.far_field.as_ref().is_some_and(|far| far.subtracts_reference) {
        warnings.push("without objects the wave is its own reference, so the far field is 0; set xray.far_field.subtract_reference = false".into());
    }
    for (axis, name) in AXIS_NAMES.iter().enumerate().take(window.axes) {
        let periods = |wavelength: f64| params.source.slopes[axis] * window.width(axis) / wavelength;
        let mut wavelengths = params.scan.energies().map(|energy| PLANCK / energy);
        let broken = wavelengths.find(|&it| (periods(it) - periods(it).round()).abs() > 1e-6);
        if let Some(wavelength) = broken.filter(|_| params.source.is_plane() && params.absorber.is_none()) {
            let tilt = (periods(wavelength).round() * wavelength / window.width(axis)).asin().to_degrees();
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

fn of_experiment(params: &Params) -> Vec<String> {
    let (window, camera) = (&params.window, params.camera.as_ref());
    let pixel =
        |axis: usize| camera.map_or(window.spacing[axis], |camera| camera.pixel[axis] / camera.magnification);
    let parallax = (0..window.axes).find_map(|axis| {
        let outermost = window.origin[axis].abs().max((window.origin[axis] + window.width(axis)).abs());
        let parallax = outermost * window.length() / (2.0 * params.source.distance?);
        (parallax > pixel(axis)).then(|| format!(
            "the cone beam's parallax reaches {parallax:.3e} nm along {}, which is over a pixel, {:.3e} nm at the object, and the parallel march leaves it out; move the source away, or make the grid shorter or narrower",
            AXIS_NAMES[axis],
            pixel(axis)
        ))
    });
    let overhang = (0..window.axes).find_map(|axis| {
        let seen = camera?.shape[axis] as f64 * pixel(axis);
        (seen > window.width(axis) * (1.0 + 1e-9)).then(|| format!(
            "the camera sees {seen} nm of the object along {}, so some pixels lie outside the window of {} nm; widen the grid, or lower xray.camera.shape",
            AXIS_NAMES[axis],
            window.width(axis)
        ))
    });
    parallax.into_iter().chain(overhang).collect()
}

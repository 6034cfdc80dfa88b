//! From a declared panel and a run's output to a chart.

mod layers;
mod particles;
mod surface;

use ndarray::Ix2;

use super::axis::Axis;
use super::chart::{Chart, Content, Curve, Stroke};
use super::raster::Raster;
use super::store::{Indices, Store, Variable};
use halite_base::Result;
use halite_output::figure::{Curves, Image, Name, Panel};

/// The most values along a side of an image, of one that is cropped, and along a curve.
const IMAGE_SIDE: usize = 1024;
const CROPPED_SIDE: usize = 256;
const CURVE_POINTS: usize = 4096;
const FAMILY_CURVES: usize = 8;

/// None if the run has not stored what they need.
pub fn charts(store: Store<'_>, panel: &Panel) -> Result<Vec<Chart>> {
    let chart = match *panel {
        Panel::Image(ref declared) => image(store, declared),
        Panel::Curves(ref declared) => curves(store, declared),
        Panel::Results { names, labels, is_log } => results(store, names, labels, is_log).map(Ok),
        Panel::Surface(ref declared) => surface::chart(store, declared),
        Panel::Particles(ref names, view) => return particles::charts(store, names, view),
        Panel::Layers(ref declared) => layers::chart(store, declared),
        Panel::Either(ref panels) => {
            let mut drawn = panels.iter().map(|panel| charts(store, panel));
            return drawn.find(|charts| !charts.as_ref().is_ok_and(Vec::is_empty)).unwrap_or(Ok(Vec::new()));
        }
    };
    chart.into_iter().collect()
}

/// An axis that spans the cells around some of these coordinates.
fn spanning(coordinates: &Variable<'_>, places: Indices) -> Result<Axis> {
    let values = coordinates.list(&coordinates.name, places)?;
    let (first, last) = (values[0], values[values.len() - 1]);
    let half = if values.len() > 1 { (last - first) / (2 * values.len() - 2) as f64 } else { 0.5 };
    Ok(Axis::new(coordinates.label(), false).covering([first - half, last + half]))
}

fn image(store: Store<'_>, declared: &Image) -> Option<Result<Chart>> {
    let data = store.variable(declared.data)?;
    let axes = [data.axis(declared.axes[0])?, data.axis(declared.axes[1])?];
    let places = axes.each_ref().map(|&(_, length)| match declared.is_cropped {
        true => Indices::range(0, length.min(CROPPED_SIDE)),
        false => Indices::thinned(length, IMAGE_SIDE),
    });
    let at = declared
        .at
        .filter(|&(axis, place)| !declared.axes.contains(&axis) && Some(place) < data.length(axis));
    let draw = || {
        let layer = at.map(|(axis, place)| (axis, Indices::range(place, 1)));
        let chosen: Vec<_> =
            [(declared.axes[1], places[1]), (declared.axes[0], places[0])].into_iter().chain(layer).collect();
        let values = data
            .read(&chosen)?
            .to_shape(Ix2(places[1].count, places[0].count))
            .expect("those were the counts")
            .into_owned();
        let raster =
            Raster::new(values, Axis::new(data.label(), declared.is_log), declared.palette, declared.overlay);
        let is_corner = declared.is_cropped && axes.iter().any(|axis| axis.1 > CROPPED_SIDE);
        Ok(Chart {
            title: data.title(&declared.axes, at) + if is_corner { " (a corner)" } else { "" },
            axes: [spanning(&axes[0].0, places[0])?, spanning(&axes[1].0, places[1])?],
            content: Content::Raster(raster.into()),
            is_true_to_shape: axes[0].0.units() == axes[1].0.units(),
        })
    };
    Some(draw())
}

fn curves(store: Store<'_>, declared: &Curves) -> Option<Result<Chart>> {
    let (axis, abscissa) = (declared.axis, store.variable(declared.against.unwrap_or(declared.axis))?);
    let sets: Vec<_> = declared.data.iter().filter_map(|name| store.variable(name)).collect();
    let first = sets.first()?;
    let length = sets.iter().chain([&abscissa]).map(|data| data.length(axis)).min()??;
    let family = declared.family.and_then(|name| first.axis(name));
    let members: Vec<_> = match &family {
        Some((names, count)) => Indices::thinned(*count, FAMILY_CURVES)
            .each()
            .map(|place| (first, Some(place), names.place_name(place)))
            .collect(),
        None => sets
            .iter()
            .map(|data| (data, None, if sets.len() > 1 { data.long_name() } else { String::new() }))
            .collect(),
    };
    let draw = || {
        let (mut along, mut curves) = (abscissa.list(axis, Indices::range(0, length))?, Vec::new());
        // Loops would lose their shape if they were thinned, so only the last are drawn.
        let is_looped = !along.is_sorted() && !along.iter().rev().is_sorted();
        let skipped = if is_looped { length.saturating_sub(CURVE_POINTS) } else { 0 };
        let places = Indices::range(skipped, length - skipped);
        along.drain(..skipped);
        for (color, (data, place, label)) in members.into_iter().enumerate() {
            let member = declared.family.zip(place.map(|place| Indices::range(place, 1)));
            let values = data.read(&[(axis, places)].into_iter().chain(member).collect::<Vec<_>>())?;
            curves.push(Curve {
                label,
                points: envelope(along.iter().zip(values).map(|(&x, y)| [x, y]).collect()),
                stroke: Stroke::Solid,
                color,
            });
        }
        let shown: Vec<_> = [axis].into_iter().chain(declared.family).collect();
        let label = declared
            .title
            .map_or(first.label(), |title| first.label().replace(&first.name.replace('_', " "), title));
        let axes = [Axis::new(abscissa.label(), declared.is_log[0]), Axis::new(label, declared.is_log[1])];
        let title = declared.title.map_or(first.title(&shown, None), String::from);
        let mut chart = Chart::of_curves(title + if skipped > 0 { " (the end)" } else { "" }, axes, curves);
        // The data alone set the ranges.
        if let (Some(theory), Content::Curves(curves)) = (&declared.theory, &mut chart.content) {
            let [near_zero, value] = curves[0]
                .points
                .iter()
                .copied()
                .min_by(|a, b| a[0].abs().total_cmp(&b[0].abs()))
                .unwrap_or_default();
            let points = curves[0]
                .points
                .iter()
                .map(|&[x, _]| [x, value * (theory.shape)(x) / (theory.shape)(near_zero)])
                .collect();
            curves[0].label = "computed".into();
            curves.push(Curve { label: theory.label.clone(), points, stroke: Stroke::Dashed, color: 1 });
        }
        Ok(chart)
    };
    let is_blank = |chart: &Chart| chart.axes[1].range[0] > chart.axes[1].range[1] && store.frame.is_none();
    Some(draw()).filter(|chart| !chart.as_ref().is_ok_and(is_blank))
}

/// Thins a long curve to the lowest and highest point of each stretch. Even steps would alias an oscillation.
fn envelope(points: Vec<[f64; 2]>) -> Vec<[f64; 2]> {
    if points.len() <= CURVE_POINTS {
        return points;
    }
    let extremes = points.chunks(points.len().div_ceil(CURVE_POINTS / 2)).flat_map(|stretch| {
        let places = || (0..stretch.len()).filter(|&n| !stretch[n][1].is_nan());
        let by_value = |a: &usize, b: &usize| stretch[*a][1].total_cmp(&stretch[*b][1]);
        let [low, high] = [places().min_by(by_value), places().max_by(by_value)].map(|n| n.unwrap_or(0));
        [stretch[low.min(high)], stretch[low.max(high)]]
    });
    extremes.chain(points.last().copied()).collect()
}

fn results(store: Store<'_>, names: [Name; 2], labels: [Name; 2], is_log: [bool; 2]) -> Option<Chart> {
    let list = |name: Name| match store.results[name].as_array() {
        Some(values) => {
            Some(values.iter().map(|value| value.as_f64().unwrap_or(f64::NAN)).collect::<Vec<_>>())
        }
        None => store.variable(name).and_then(|data| {
            data.list(store.frame_axes[0], Indices::range(0, data.length(store.frame_axes[0])?)).ok()
        }),
    };
    let mut points: Vec<[f64; 2]> =
        list(names[0])?.into_iter().zip(list(names[1])?).map(<[f64; 2]>::from).collect();
    points.retain(|point| (0..2).all(|n| point[n].is_finite() && (point[n] > 0.0 || !is_log[n])));
    points.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let curves = vec![Curve { label: String::new(), points, stroke: Stroke::Solid, color: 0 }];
    (!curves[0].points.is_empty()).then(|| {
        Chart::of_curves(names[1].replace('_', " "), [0, 1].map(|n| Axis::new(labels[n], is_log[n])), curves)
    })
}

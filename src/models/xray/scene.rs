//! What the beam meets at one point of a scan, sorted so that a line of samples looks at few objects.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use num_complex::Complex64;

use super::chords::Chords;
use super::fourier::filter_over;
use super::intervals::Intervals;
use super::march::Screen;
use super::params::{Absorber, Object, Params, ScanPoint, uniform_value};
use super::physics::{Body, Fields, INSET, Propagator, Property, RULES, Rule, Window, midpoint};
use super::slabs::pieces;
use super::voxels::{Layout, Voxels};
use halite_base::{Error, Result};
use halite_case::FieldKind;
use halite_case::ray::GRAZING;
use halite_device::cpu::HostBuffer;
use halite_grid::{Region, X, Y, Z};
use halite_numerics::{Finder, Scope};

/// Objects are listed for at most this many runs of slices.
const MAX_RUNS: usize = 256;
/// Before the march, formulas are tried at about this many places.
const CHECKED_PLACES: usize = 1 << 21;
const FEW_BODIES: usize = 2;
const SHORT_STRETCH: usize = 16;
/// Along each axis of a body, for the size of its formulas.
const PROBED_PLACES: usize = 9;

pub struct Scene {
    pub window: Window,
    pub propagator: Propagator,
    pub k: f64,
    /// m of the background.
    pub background: Complex64,
    pub rays: [usize; 2],
    pub samples: Option<usize>,
    pub bodies: Vec<Body>,
    pub fields: Arc<Fields>,
    pub intervals: Arc<Intervals>,
    /// The slices in a run.
    pub run_length: usize,
    /// Where each run's bodies start in `listed`, and where the last one's end.
    pub list_starts: Vec<u32>,
    pub listed: Vec<u32>,
    /// exp(−σΔz), as a factor for each axis.
    pub damping: Option<[Vec<f64>; 2]>,
    /// The slices that do more than the background does, in ascending runs.
    active: Vec<Range<usize>>,
}

impl Fields {
    pub fn new(params: &Params, layout: Layout, voxels: HostBuffer<u8>) -> Self {
        Self { formulas: params.objects.iter().flat_map(Object::formulas).cloned().collect(), layout, voxels }
    }
}

/// Without its bounds and patches. Its formulas get the numbers after `formulas`.
fn body_of(
    object: &Object,
    point: &ScanPoint,
    [delta, beta]: [f64; 2],
    arrays: &[Voxels; 3],
    formulas: &mut usize,
) -> Body {
    let (mut body, shape) = (Body { varies: object.varies().into(), ..Body::zeroed() }, object.shape(point));
    let half_sizes = shape.map_or([1.0; 3], |shape| shape.half_sizes);
    match shape {
        Some(shape) => (body.chords, body.axes) = (Chords::of(&shape), shape.axes),
        None => body.is_traced = 1,
    }
    body.zone_density = object.zones as f64 / half_sizes[X].powi(2);
    body.adapts = object.changes_along_rays(point).into();
    body.properties = from_fn(|which| {
        let is_formula =
            object.fields()[which].is_some_and(|field| matches!(field.kind, FieldKind::Formula(_)));
        *formulas += usize::from(is_formula);
        let Voxels { counts, width, first_byte, .. } = arrays[which];
        let middles = counts.map(|count| count as f64 / 2.0);
        let densities = from_fn(|own| middles[own] / half_sizes[own]);
        let strides = from_fn(|own| match body.axes[own][Z] {
            slope if counts[own] > 1 && slope.abs() >= GRAZING => 1.0 / (slope * densities[own]),
            _ => 0.0,
        });
        let value = [delta, beta, uniform_value(&object.fill)][which];
        let formula = if is_formula { *formulas } else { 0 };
        Property {
            value,
            formula,
            width,
            first_byte,
            counts: counts.map(|count| count as i32),
            middles,
            densities,
            strides,
        }
    });
    body
}

/// The largest squared contrast at some places that lie in both a body and the grid. Where it misses a peak, the
/// integral only takes finer parts than it must.
fn largest_square(body: &Body, window: &Window, fields: &Fields, background: Complex64) -> f64 {
    let (body, [entry, exit]) = (body.without_voxels(), window.span(0..window.slices));
    let [columns, rows] = [X, Y].map(|axis| spread(&window.touching(axis, body.bounds[axis]), PROBED_PLACES));
    let rays = rows.iter().flat_map(|&row| columns.iter().map(move |&column| (column, row)));
    let mut largest = 0.0f64;
    for (x, y) in rays.map(|(column, row)| (window.position(X, column), window.position(Y, row))) {
        let Some([enter, leave]) = body.chords.crossing(x, y) else { continue };
        let (low, high) = (enter.max(entry), leave.min(exit));
        for place in (0..PROBED_PLACES).filter(|_| low < high) {
            let own = body.own_point([x, y, low + midpoint(place, PROBED_PLACES) * (high - low)]);
            largest = largest.max(body.contrast(fields, background, own).norm_sqr());
        }
    }
    largest
}

impl Scene {
    pub fn new(
        params: &Params,
        point: &ScanPoint,
        fields: &Arc<Fields>,
        intervals: &Arc<Intervals>,
    ) -> Result<Self> {
        let (window, mut formulas) = (params.window, 0);
        let [delta, beta] = params.background.constants(point.energy)?;
        let background = Complex64::new(beta, delta);
        let (mut bodies, mut spans) = (Vec::with_capacity(params.objects.len()), Vec::new());
        for (number, object) in params.objects.iter().enumerate() {
            let constants = object.material.constants(point.energy)?;
            let mut body = body_of(object, point, constants, &fields.layout.0[number], &mut formulas);
            let bounds = object.bounds_in_view(&window, point);
            body.bounds = bounds.unwrap_or([[f64::INFINITY, f64::NEG_INFINITY]; 3]);
            body.patches = intervals.patches.get(number).copied().unwrap_or_default();
            if body.adapts > 0 {
                body.largest_square = largest_square(&body, &window, fields, background);
            }
            spans.extend(bounds.map(|bounds| (number as u32, window.touching(Z, bounds[Z]))));
            bodies.push(body);
        }

        let run_length = window.slices.div_ceil(bodies.len().clamp(1, MAX_RUNS));
        let (mut list_starts, mut listed) = (vec![0], Vec::new());
        for run in pieces(0..window.slices, run_length) {
            let met = spans.iter().filter(|(_, span)| span.start < run.end && run.start < span.end);
            listed.extend(met.map(|span| span.0));
            list_starts.push(listed.len() as u32);
        }
        let everywhere = params.absorber.map(|_| 0..window.slices);
        Ok(Self {
            window,
            propagator: params.propagator,
            k: point.wavenumber(),
            background,
            rays: params.rays,
            samples: params.samples,
            bodies,
            fields: fields.clone(),
            intervals: intervals.clone(),
            run_length,
            list_starts,
            listed,
            damping: params.absorber.map(|absorber| from_fn(|axis| damping(&window, axis, absorber, point))),
            active: merged(spans.into_iter().map(|span| span.1).chain(everywhere).collect()),
        })
    }

    /// The slices from `first` on that need a pass.
    pub fn active_from(&self, first: usize) -> impl Iterator<Item = usize> {
        let later = &self.active[self.active.partition_point(|run| run.end <= first)..];
        later.iter().flat_map(move |run| run.start.max(first)..run.end)
    }

    /// Where in `listed` the bodies of a slice's run are.
    pub fn list_of(&self, slice: usize) -> Range<usize> {
        let run = slice / self.run_length;
        self.list_starts[run] as usize..self.list_starts[run + 1] as usize
    }

    /// −k S of the background alone.
    pub fn exponent(&self, screen: &Screen) -> Complex64 {
        -self.k * self.window.thickness * screen.background_slices as f64 * self.background
    }

    /// What propagates a line by some half slices, through transforms of `length`.
    pub fn filter(&self, along: usize, half_slices: i64, length: usize) -> Vec<Complex64> {
        let distance = self.window.distance(half_slices);
        let transfer =
            |index| self.propagator.transfer(self.k, distance, self.window.wavenumber(along, index).powi(2));
        filter_over(length, (0..self.window.shape[along]).map(transfer).collect())
    }

    /// Lists the bodies that may touch some slices of one run, within a box of samples. Gives the samples
    /// along each axis that any of them may touch.
    pub fn find_nearby(
        &self,
        slices: &Range<usize>,
        samples: &[Range<usize>; 2],
        nearby: &mut Vec<u32>,
    ) -> [Range<usize>; 2] {
        let mut touched = [usize::MAX; 2].map(|none| none..0);
        nearby.clear();
        for &number in &self.listed[self.list_of(slices.start)] {
            let overlap = |axis: usize| {
                let own = self.window.touching(axis, self.bodies[number as usize].bounds[axis]);
                let asked = samples.get(axis).unwrap_or(slices);
                Some(own.start.max(asked.start)..own.end.min(asked.end)).filter(|shared| !shared.is_empty())
            };
            if let (Some(_), Some(x), Some(y)) = (overlap(Z), overlap(X), overlap(Y)) {
                nearby.push(number);
                for (all, own) in touched.iter_mut().zip([x, y]) {
                    *all = all.start.min(own.start)..all.end.max(own.end);
                }
            }
        }
        touched
    }

    /// Halves a line's samples until few of the bodies in `nearby`, from `first` on, touch each stretch, and
    /// visits the stretches with those.
    pub fn each_stretch(
        &self,
        along: usize,
        samples: Range<usize>,
        nearby: &mut Vec<u32>,
        first: usize,
        visit: &mut dyn FnMut(Range<usize>, &[u32]),
    ) {
        let end = nearby.len();
        if end - first <= FEW_BODIES || samples.len() <= SHORT_STRETCH {
            return visit(samples, &nearby[first..]);
        }
        let middle = samples.start.midpoint(samples.end);
        for half in [samples.start..middle, middle..samples.end] {
            for n in first..end {
                let own = self.window.touching(along, self.bodies[nearby[n] as usize].bounds[along]);
                nearby.extend((own.start < half.end && half.start < own.end).then_some(nearby[n]));
            }
            self.each_stretch(along, half, nearby, end, visit);
            nearby.truncate(end);
        }
    }

    /// Refuses a formula that breaks its rule at one of the places where the march will evaluate it. It tries
    /// the outermost rays and midpoints of a spread of samples, whose count `scenes` such scenes share.
    pub fn check_formulas(&self, objects: &[Object], scenes: usize) -> Result<()> {
        let budget = CHECKED_PLACES / (scenes * self.fields.formulas.len()).max(1);
        let most = (budget as f64).powf(1.0 / (self.window.axes + 1) as f64).max(3.0) as usize;
        let [last_x, last_y] = self.rays.map(|rays| rays - 1);
        let mut corners = vec![[0, 0], [last_x, 0], [0, last_y], [last_x, last_y]];
        corners.dedup();
        let touched_by =
            |body: &Body| -> [_; 3] { from_fn(|axis| self.window.touching(axis, body.bounds[axis])) };
        let scope_of = |ranges: [Range<usize>; 3]| {
            Scope::new(&Region::new(ranges.map(|range| range.start as isize..range.end as isize)), [None; 2])
        };
        let finder = Finder::new(self.bodies.iter().map(touched_by).map(scope_of).zip(0..));
        let mut nearby = Vec::new();
        for (number, body) in self.bodies.iter().enumerate() {
            if body.properties.iter().all(|property| property.formula == 0) {
                continue;
            }
            let touched = touched_by(body);
            let [columns, rows, slices] = touched.each_ref().map(|all| spread(all, most));
            for (&slice, &row) in slices.iter().flat_map(|slice| rows.iter().map(move |row| (slice, row))) {
                nearby.clear();
                let line = scope_of([touched[X].clone(), row..row + 1, slice..slice + 1]);
                finder.each(&line, &mut |other| nearby.push(other as u32));
                let (span, mut checked) = (self.window.span(slice..slice + 1), Ok(()));
                for (&column, &ray) in columns.iter().flat_map(|x| corners.iter().map(move |ray| (x, ray))) {
                    let at = self.ray([column, row], ray);
                    self.each_piece(&nearby, at, span, |owner, piece| {
                        if owner == number && checked.is_ok() {
                            checked = self.check_piece(body, &objects[number].key, at, piece);
                        }
                    });
                }
                checked?;
            }
        }
        Ok(())
    }

    fn check_piece(&self, body: &Body, key: &str, [x, y]: [f64; 2], [low, high]: [f64; 2]) -> Result<()> {
        // The voxels are checked when they are loaded.
        let body = body.without_voxels();
        let outermost = self.samples.map_or(INSET, |samples| midpoint(0, samples));
        let middle = self.samples.is_none().then_some(0.5);
        for share in [outermost, 1.0 - outermost].into_iter().chain(middle) {
            let own @ [x, y, z] = body.own_point([x, y, low + share * (high - low)]);
            let mut values = body.values(&self.fields, own).into_iter().zip(&RULES);
            if let Some((value, Rule { key: name, wanted, .. })) =
                values.find(|(value, rule)| !rule.holds(*value))
            {
                let fault = format!("{key}.{name} is {value} at the object's own ({x:.6}, {y:.6}, {z:.6})");
                return Err(Error::refused(format!("{fault}; make it {wanted} all through the object")));
            }
        }
        Ok(())
    }
}

/// At most `most` of `all`, evenly apart, with both ends.
fn spread(all: &Range<usize>, most: usize) -> Vec<usize> {
    let count = all.len().min(most);
    (0..count).map(|n| all.start + n * (all.len() - 1) / (count - 1).max(1)).collect()
}

fn damping(window: &Window, axis: usize, absorber: Absorber, point: &ScanPoint) -> Vec<f64> {
    let Absorber { width, strength } = absorber;
    let (count, spacing) = (window.shape[axis], window.spacing[axis]);
    let peak = if axis < window.axes { strength * point.wavelength / (spacing * width) } else { 0.0 };
    let depth = |index: usize| (1.0 - spacing * (index.min(count - 1 - index) as f64 + 0.5) / width).max(0.0);
    (0..count).map(|index| (-peak * depth(index).powi(2) * window.thickness).exp()).collect()
}

fn merged(mut runs: Vec<Range<usize>>) -> Vec<Range<usize>> {
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        kept.end = if joins { kept.end.max(next.end) } else { kept.end };
        joins
    });
    runs
}

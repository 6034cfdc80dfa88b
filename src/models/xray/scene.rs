//! What the beam meets at one point of a scan, sorted so that a line of samples looks at few objects.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex64;

use super::chords::Chords;
use super::fourier::filter_over;
use super::march::Screen;
use super::params::{Absorber, Object, Params, ScanPoint, uniform_value};
use super::physics::{Body, Fields, Propagator, Property, RULES, Window, each_piece, midpoint};
use super::slabs::pieces;
use halite_base::{Error, Result};
use halite_case::{FieldKind, Frame, Shape};
use halite_grid::{Region, X, Y, Z};
use halite_numerics::{Finder, Scope};
use halite_readers::Array;

/// Objects are listed for at most this many runs of slices.
const MAX_RUNS: usize = 256;
/// Before the march, formulas are tried at about this many places.
const CHECKED_PLACES: usize = 1 << 21;
const FEW_BODIES: usize = 2;
const SHORT_STRETCH: usize = 16;
const SLAB_VOXELS: usize = 1 << 21;

pub struct Scene {
    pub window: Window,
    pub propagator: Propagator,
    pub k: f64,
    /// m of the background.
    pub background: Complex64,
    pub rays: [usize; 2],
    pub samples: usize,
    pub bodies: Vec<Body>,
    pub fields: Arc<Fields>,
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
    pub fn formulas_of(params: &Params) -> Self {
        let formulas =
            params.objects.iter().flat_map(Object::fields).filter_map(|field| match &field?.kind {
                FieldKind::Formula(formula) => Some(formula.clone()),
                _ => None,
            });
        Self { formulas: formulas.collect(), voxels: Vec::new() }
    }

    pub fn voxel_count(params: &Params) -> usize {
        let counts = params.objects.iter().flat_map(|object| object.voxels);
        counts.map(|[x, y, z]| x.saturating_mul(y).saturating_mul(z)).fold(0, usize::saturating_add)
    }

    /// Hands over the voxels of all objects in turn, a slab at a time, once they are checked.
    pub fn read_voxels(params: &Params, take: &mut dyn FnMut(&[f64])) -> Result<()> {
        for (field, (_, wanted, holds)) in
            params.objects.iter().flat_map(|object| object.fields().into_iter().zip(RULES))
        {
            let Some((key, FieldKind::File(name))) = field.map(|field| (&field.key, &field.kind)) else {
                continue;
            };
            let (array, size) = Array::open_voxels(name).map_err(|error| error.prefixed(key))?;
            for slab in Region::of_size(size).slabs(SLAB_VOXELS) {
                let mut values = vec![0.0; slab.cells()];
                array.read(&slab, &mut values).map_err(|error| error.prefixed(key))?;
                if let Some(n) = values.iter().position(|&value| !holds(value)) {
                    let [x, y, z] = slab.cell_at(n);
                    return Err(Error::refused(format!(
                        "{key} is {} at voxel (z, y, x) = ({z}, {y}, {x}); make every value {wanted}",
                        values[n]
                    )));
                }
                take(&values);
            }
        }
        Ok(())
    }

    pub fn load(params: &Params) -> Result<Self> {
        let mut voxels = Vec::with_capacity(Self::voxel_count(params));
        Self::read_voxels(params, &mut |values| voxels.extend_from_slice(values))?;
        Ok(Self { voxels, ..Self::formulas_of(params) })
    }
}

/// An object's shape where a point of a scan puts it, and its bounds along each axis.
pub fn place(object: &Object, point: &ScanPoint) -> (Shape, [[f64; 2]; 3]) {
    let shape = object.shape.placed(&Frame::new(point.shift, [0.0, point.angle.to_radians(), 0.0]));
    let [low, high] = shape.bounds();
    let slack = |axis: usize| 1e-11 * (low[axis].abs() + high[axis].abs());
    (shape, from_fn(|axis| [low[axis] - slack(axis), high[axis] + slack(axis)]))
}

pub fn is_in_view(window: &Window, bounds: &[[f64; 2]; 3]) -> bool {
    let meets_row = window.axes == 2 || (bounds[Y][0]..=bounds[Y][1]).contains(&0.0);
    meets_row && (0..3).all(|axis| !window.touching(axis, bounds[axis]).is_empty())
}

impl Scene {
    pub fn new(params: &Params, point: &ScanPoint, fields: &Arc<Fields>) -> Result<Self> {
        let (window, mut formulas, mut first_voxel) = (params.window, 0, 0);
        let (mut bodies, mut spans) = (Vec::with_capacity(params.objects.len()), Vec::new());
        for object in &params.objects {
            let (shape @ Shape { axes, half_sizes, .. }, bounds) = place(object, point);
            let [delta, beta] = object.material.constants(point.energy)?;
            let properties = from_fn(|which| {
                let (field, voxels) = (object.fields()[which], object.voxels[which]);
                let is_formula = field.is_some_and(|field| matches!(field.kind, FieldKind::Formula(_)));
                formulas += usize::from(is_formula);
                let formula = if is_formula { formulas } else { 0 };
                let value = [delta, beta, uniform_value(&object.fill)][which];
                let property = Property { value, formula, first_voxel, voxels };
                first_voxel += voxels.iter().product::<usize>();
                property
            });
            if is_in_view(&window, &bounds) {
                spans.push((bodies.len() as u32, window.touching(Z, bounds[Z])));
            }
            let (chords, zones, varies) = (Chords::of(&shape), object.zones as f64, object.varies().into());
            bodies.push(Body { chords, bounds, axes, half_sizes, zones, properties, varies });
        }

        let run_length = window.slices.div_ceil(bodies.len().clamp(1, MAX_RUNS));
        let (mut list_starts, mut listed) = (vec![0], Vec::new());
        for run in pieces(0..window.slices, run_length) {
            let met = spans.iter().filter(|(_, span)| span.start < run.end && run.start < span.end);
            listed.extend(met.map(|span| span.0));
            list_starts.push(listed.len() as u32);
        }
        let everywhere = params.absorber.map(|_| 0..window.slices);
        let [delta, beta] = params.background.constants(point.energy)?;
        Ok(Self {
            window,
            propagator: params.propagator,
            k: point.wavenumber(),
            background: Complex64::new(beta, delta),
            rays: params.rays,
            samples: params.samples,
            bodies,
            fields: fields.clone(),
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

    #[inline(always)]
    fn ray(&self, sample: [usize; 2], ray: [usize; 2]) -> [f64; 2] {
        let offset = |axis: usize| match self.rays[axis] {
            1 => 0.0,
            rays => (midpoint(ray[axis], rays) - 0.5) * self.window.spacing[axis],
        };
        from_fn(|axis| self.window.position(axis, sample[axis]) + offset(axis))
    }

    /// ∫(m − m_b) dz over a span of z, as the mean over a sample's rays.
    #[inline(always)]
    pub fn path(&self, nearby: &[u32], sample: [usize; 2], span: [f64; 2]) -> Complex64 {
        let mut sum = Complex64::ZERO;
        for ray in (0..self.rays[Y]).flat_map(|b| (0..self.rays[X]).map(move |a| [a, b])) {
            let at = self.ray(sample, ray);
            each_piece(&self.bodies, nearby, at, span, |number, [low, high]| {
                let body = &self.bodies[number];
                let mean = match body.varies {
                    0 => body.uniform_contrast(self.background),
                    _ => self.mean_contrast(body, at, [low, high]),
                };
                sum += (high - low) * mean;
            });
        }
        if self.rays == [1, 1] { sum } else { sum / (self.rays[X] * self.rays[Y]) as f64 }
    }

    /// Of a body that varies, over a piece of a ray.
    fn mean_contrast(&self, body: &Body, [x, y]: [f64; 2], [low, high]: [f64; 2]) -> Complex64 {
        let depths = (0..self.samples).map(|n| low + midpoint(n, self.samples) * (high - low));
        let contrasts = depths.map(|z| body.contrast(&self.fields, self.background, [x, y, z]));
        contrasts.sum::<Complex64>() / self.samples as f64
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
                    each_piece(&self.bodies, &nearby, at, span, |owner, piece| {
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
        // The voxels may not be loaded, and are checked when they are.
        let properties = body.properties.map(|property| Property { voxels: [0; 3], ..property });
        for part in [0, self.samples - 1].into_iter().take(self.samples) {
            let own @ [x, y, z] = body.own_point([x, y, low + midpoint(part, self.samples) * (high - low)]);
            let values = Body { properties, ..*body }.values(&self.fields, own);
            for (value, (name, wanted, holds)) in values.into_iter().zip(RULES) {
                if !holds(value) {
                    let fault =
                        format!("{key}.{name} is {value} at the object's own ({x:.6}, {y:.6}, {z:.6})");
                    return Err(Error::refused(format!("{fault}; make it {wanted} all through the object")));
                }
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

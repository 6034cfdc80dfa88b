//! What the beam meets at one point of a scan, sorted so that a line of samples looks at few objects.

use std::array::from_fn;
use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex64;

use super::march::Screen;
use super::params::{Absorber, Object, Params, Shot, uniform_value};
use super::physics::{Body, Given, Library, Propagator, RULES, Window, each_piece, midpoint};
use halite_base::{Error, Result};
use halite_case::{Chords, FieldKind, Shape};
use halite_grid::{Region, X, Y, Z};
use halite_numerics::fourier::filter_over;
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
    pub library: Arc<Library>,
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

impl Library {
    pub fn formulas_of(params: &Params) -> Self {
        let fields = params.objects.iter().flat_map(Object::fields).flatten();
        let formulas = fields.filter_map(|field| {
            if let FieldKind::Formula(formula) = &field.kind { Some(formula.clone()) } else { None }
        });
        Self { formulas: formulas.collect(), voxels: Vec::new() }
    }

    pub fn voxel_count(params: &Params) -> usize {
        let counts = params.objects.iter().flat_map(|object| object.voxels);
        counts.map(|[x, y, z]| x.saturating_mul(y).saturating_mul(z)).fold(0, usize::saturating_add)
    }

    /// Hands over the voxels of all objects in turn, a slab at a time, once they are checked.
    pub fn read_voxels(params: &Params, mut take: impl FnMut(&[f64])) -> Result<()> {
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
        Self::read_voxels(params, |values| voxels.extend_from_slice(values))?;
        Ok(Self { voxels, ..Self::formulas_of(params) })
    }
}

/// An object's shape where a point of a scan puts it, and its bounds along each axis.
pub fn place(object: &Object, shot: &Shot) -> (Shape, [[f64; 2]; 3]) {
    let shape = object.shape.moved(Y, shot.angle.to_radians(), shot.shift);
    let [low, high] = shape.bounds();
    let slack = |axis: usize| 1e-11 * (low[axis].abs() + high[axis].abs());
    (shape, from_fn(|axis| [low[axis] - slack(axis), high[axis] + slack(axis)]))
}

pub fn is_in_view(window: &Window, bounds: &[[f64; 2]; 3]) -> bool {
    let meets_row = window.axes == 2 || (bounds[Y][0]..=bounds[Y][1]).contains(&0.0);
    meets_row && (0..3).all(|axis| !window.touching(axis, bounds[axis]).is_empty())
}

impl Scene {
    pub fn new(params: &Params, shot: &Shot, library: &Arc<Library>) -> Result<Self> {
        let (window, mut formulas, mut first_voxel) = (params.window, 0, 0);
        let body = |object: &Object| {
            let ((shape, bounds), [delta, beta]) =
                (place(object, shot), object.material.constants(shot.energy)?);
            let givens: [Given; 3] = from_fn(|which| {
                let is_formula =
                    object.fields()[which].is_some_and(|field| matches!(field.kind, FieldKind::Formula(_)));
                formulas += usize::from(is_formula);
                let (value, voxels) =
                    ([delta, beta, uniform_value(&object.fill)][which], object.voxels[which]);
                let given =
                    Given { value, formula: if is_formula { formulas } else { 0 }, first_voxel, voxels };
                first_voxel += voxels.iter().product::<usize>();
                given
            });
            let (Shape { axes, half_sizes, .. }, zones) = (shape, object.zones as f64);
            Ok(Body {
                chords: Chords::of(&shape),
                bounds,
                axes,
                half_sizes,
                zones,
                givens,
                varies: object.varies().into(),
            })
        };
        let bodies: Vec<Body> = params.objects.iter().map(body).collect::<Result<_>>()?;
        let spans: Vec<(u32, Range<usize>)> = (0..)
            .zip(&bodies)
            .filter(|(_, body)| is_in_view(&window, &body.bounds))
            .map(|(number, body)| (number, window.touching(Z, body.bounds[Z])))
            .collect();

        let run_length = window.slices.div_ceil(bodies.len().clamp(1, MAX_RUNS));
        let (mut list_starts, mut listed) = (vec![0], Vec::new());
        for first in (0..window.slices).step_by(run_length) {
            listed.extend(
                spans
                    .iter()
                    .filter(|(_, span)| span.start < first + run_length && first < span.end)
                    .map(|span| span.0),
            );
            list_starts.push(listed.len() as u32);
        }
        let everywhere = params.absorber.map(|_| 0..window.slices);
        let [delta, beta] = params.background.constants(shot.energy)?;
        Ok(Self {
            window,
            propagator: params.propagator,
            k: TAU / shot.wavelength,
            background: Complex64::new(beta, delta),
            rays: params.rays,
            samples: params.samples,
            bodies,
            library: library.clone(),
            run_length,
            list_starts,
            listed,
            damping: params
                .absorber
                .map(|absorber| from_fn(|axis| damping(&window, axis, absorber, shot.wavelength))),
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
        let distance = half_slices as f64 * self.window.thickness / 2.0;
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
                let (own, asked) = (
                    self.window.touching(axis, self.bodies[number as usize].bounds[axis]),
                    samples.get(axis).unwrap_or(slices),
                );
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
        (nearby, first): (&mut Vec<u32>, usize),
        visit: &mut impl FnMut(Range<usize>, &[u32]),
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
            self.each_stretch(along, half, (nearby, end), visit);
            nearby.truncate(end);
        }
    }

    #[inline(always)]
    fn ray(&self, sample: [usize; 2], ray: [usize; 2]) -> [f64; 2] {
        let offset = |axis: usize| {
            if self.rays[axis] > 1 {
                (midpoint(ray[axis], self.rays[axis]) - 0.5) * self.window.spacing[axis]
            } else {
                0.0
            }
        };
        from_fn(|axis| self.window.position(axis, sample[axis]) + offset(axis))
    }

    /// ∫(m − m_b) dz over a span of z, as the mean over a sample's rays.
    #[inline(always)]
    pub fn path(&self, nearby: &[u32], sample: [usize; 2], span: [f64; 2]) -> Complex64 {
        let mut sum = Complex64::ZERO;
        for ray in (0..self.rays[Y]).flat_map(|b| (0..self.rays[X]).map(move |a| [a, b])) {
            let at @ [x, y] = self.ray(sample, ray);
            each_piece(&self.bodies, nearby, at, span, |number, [low, high]| {
                let body = &self.bodies[number];
                let contrast = |n| {
                    body.contrast(
                        &self.library,
                        self.background,
                        [x, y, low + midpoint(n, self.samples) * (high - low)],
                    )
                };
                sum += (high - low)
                    * match body.varies {
                        0 => body.uniform_contrast(self.background),
                        _ => (0..self.samples).map(contrast).sum::<Complex64>() / self.samples as f64,
                    };
            });
        }
        if self.rays == [1, 1] { sum } else { sum / (self.rays[X] * self.rays[Y]) as f64 }
    }

    /// Refuses a formula that breaks its rule at one of the places where the march will evaluate it. It tries
    /// the outermost rays and midpoints of a spread of samples, whose count `scenes` such scenes share.
    pub fn check_formulas(&self, objects: &[Object], scenes: usize) -> Result<()> {
        let has_formula = |body: &Body| body.givens.iter().any(|given| given.formula > 0);
        let budget = CHECKED_PLACES / (scenes * self.library.formulas.len()).max(1);
        let most = (budget as f64).powf(1.0 / (self.window.axes + 1) as f64).max(3.0) as usize;
        let mut corners = [[0, 0], [1, 0], [0, 1], [1, 1]]
            .map(|corner| from_fn(|axis| corner[axis] * (self.rays[axis] - 1)))
            .to_vec();
        corners.dedup();
        let (mut nearby, mut fault) = (Vec::new(), None);
        for (checked, body) in self.bodies.iter().enumerate().filter(|(_, body)| has_formula(body)) {
            let without_voxels =
                Body { givens: body.givens.map(|given| Given { voxels: [0; 3], ..given }), ..*body };
            let [columns, rows, slices]: [Vec<usize>; 3] = from_fn(|axis| {
                let all = self.window.touching(axis, body.bounds[axis]);
                let count = all.len().min(most);
                (0..count).map(|n| all.start + n * (all.len() - 1) / (count - 1).max(1)).collect()
            });
            for (&slice, &row) in slices.iter().flat_map(|slice| rows.iter().map(move |row| (slice, row))) {
                self.find_nearby(
                    &(slice..slice + 1),
                    &[self.window.touching(X, body.bounds[X]), row..row + 1],
                    &mut nearby,
                );
                for at @ [x, y] in columns
                    .iter()
                    .flat_map(|&column| corners.iter().map(move |&ray| self.ray([column, row], ray)))
                {
                    each_piece(
                        &self.bodies,
                        &nearby,
                        at,
                        [slice, slice + 1].map(|slice| self.window.depth(slice)),
                        |number, [low, high]| {
                            for part in [0, self.samples - 1].into_iter().take(if number == checked {
                                self.samples
                            } else {
                                0
                            }) {
                                let own =
                                    body.own_point([x, y, low + midpoint(part, self.samples) * (high - low)]);
                                let values = without_voxels.values(&self.library, own);
                                fault = fault.or((0..3)
                                    .find(|&which| !RULES[which].2(values[which]))
                                    .map(|which| (number, which, values[which], own)));
                            }
                        },
                    );
                }
            }
        }
        fault.map_or(Ok(()), |(number, which, value, [x, y, z])| {
            let ((name, wanted, _), key) = (RULES[which], &objects[number].key);
            Err(Error::refused(format!("{key}.{name} is {value} at the object's own ({x:.6}, {y:.6}, {z:.6}); make it {wanted} all through the object")))
        })
    }
}

fn damping(
    window: &Window,
    axis: usize,
    Absorber { width, strength }: Absorber,
    wavelength: f64,
) -> Vec<f64> {
    let (count, spacing) = (window.shape[axis], window.spacing[axis]);
    let peak = if axis < window.axes { strength * wavelength / (spacing * width) } else { 0.0 };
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

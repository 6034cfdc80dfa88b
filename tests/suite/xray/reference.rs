//! Random cases against the scheme as written: plain sums for transforms, two half steps in every slice,
//! and each shape's quadratic solved ray by ray.

use std::array::from_fn;
use std::f64::consts::TAU;

use num_complex::Complex64 as C;

use super::{WAVELENGTH, assert_waves, beam};
use crate::support::{Dice, Job, Outcome};

const K: f64 = TAU / WAVELENGTH;
type Point = [f64; 3];

struct Object {
    form: &'static str,
    center: Point,
    rotation: Point,
    halves: Point,
    m: C,
    /// Then the fill is (1 + sin(x/9 + y/7 - z/5))/2.
    is_graded: bool,
}

pub struct Case {
    shape: [usize; 2],
    spacing: [f64; 2],
    axes: usize,
    slices: usize,
    thickness: f64,
    propagator: &'static str,
    is_strang: bool,
    rays: usize,
    samples: usize,
    angle: f64,
    shift: Point,
    background: C,
    absorber: Option<f64>,
    waist: Option<f64>,
    tilt: [f64; 2],
    objects: Vec<Object>,
    padding: usize,
    distance: f64,
    every: usize,
    block: usize,
}

fn turned(mut point: Point, about: usize, degrees: f64) -> Point {
    let (a, b) = ((about + 1) % 3, (about + 2) % 3);
    let both = C::new(point[a], point[b]) * C::cis(degrees.to_radians());
    (point[a], point[b]) = (both.re, both.im);
    point
}

fn modes(count: usize) -> impl Iterator<Item = f64> + Clone {
    (0..count).map(move |n| n as f64 - (count / 2) as f64)
}

/// Entry (b, a) of the result is Σ values(y, x) exp(sign 2πi (to_x[a] from_x[x] / lengths[0] + likewise in y)).
fn transform(values: &[C], from: [Vec<f64>; 2], to: [Vec<f64>; 2], lengths: [usize; 2], sign: f64) -> Vec<C> {
    let sum = |axis: usize, at: f64, line: &mut dyn Iterator<Item = &C>| {
        line.zip(&from[axis])
            .map(|(value, from)| value * C::cis(sign * TAU * at * from / lengths[axis] as f64))
            .sum::<C>()
    };
    let rows: Vec<C> = values
        .chunks(from[0].len())
        .flat_map(|row| to[0].iter().map(|&at| sum(0, at, &mut row.iter())))
        .collect();
    let width = to[0].len();
    to[1]
        .iter()
        .flat_map(|&at| (0..width).map(move |a| (at, a)))
        .map(|(at, a)| sum(1, at, &mut rows[a..].iter().step_by(width)))
        .collect()
}

impl Case {
    pub fn random(dice: &mut Dice, shape: &[usize]) -> Self {
        let axes = shape.len() - 1;
        let object = |dice: &mut Dice| Object {
            form: ["box", "ellipsoid", "cylinder"][dice.below(3)],
            center: from_fn(|_| dice.between(-12.0, 12.0)),
            rotation: from_fn(|_| dice.between(-90.0, 90.0) * dice.below(2) as f64),
            halves: from_fn(|_| dice.between(6.0, 25.0)),
            m: C::new(dice.between(0.0, 2e-4), dice.between(-1e-3, 1e-3)) * dice.below(4).min(1) as f64,
            is_graded: dice.below(3) == 0,
        };
        let spacing = [dice.between(2.0, 4.0), if axes == 2 { dice.between(2.0, 4.0) } else { 1.0 }];
        Self {
            shape: [shape[0], if axes == 2 { shape[1] } else { 1 }],
            spacing,
            axes,
            slices: shape[axes],
            thickness: dice.between(8.0, 16.0),
            propagator: ["fresnel", "fresnel", "exact", "projection"][dice.below(4)],
            is_strang: dice.below(3) > 0,
            rays: 1 + dice.below(4) / 3,
            samples: 1 + dice.below(3),
            angle: dice.between(-50.0, 50.0),
            shift: from_fn(|_| dice.between(-4.0, 4.0)),
            background: C::new(2e-5, 7e-5) * dice.below(2) as f64,
            absorber: (dice.below(3) == 0).then_some(0.7 * *shape[..axes].iter().min().unwrap() as f64),
            waist: (dice.below(2) == 0).then(|| dice.between(10.0, 30.0)),
            tilt: from_fn(|axis| if axis < axes { dice.between(-0.4, 0.4) } else { 0.0 }),
            objects: (0..dice.below(4)).map(|_| object(dice)).collect(),
            padding: 1 + dice.below(3),
            distance: dice.between(100.0, 6000.0),
            every: 1 + dice.below(4),
            block: 1 + dice.below(4),
        }
    }

    pub fn with_propagator(self, propagator: &'static str) -> Self {
        Self { propagator, ..self }
    }

    pub fn job(&self) -> Job {
        let Self {
            propagator, rays, samples, angle, shift, background, padding, distance, block, axes, ..
        } = self;
        let mut keys = format!(
            "propagator = '{propagator}'\nsplitting = '{}'\nrays = {rays}\nsamples = {samples}\nangle = {angle}\nshift = {shift:?}\n\
             downsample = {block}\nbackground = {{ delta = {:e}, beta = {:e} }}\nsource.tilt = {:?}\nsource.phase = 0.3\n\
             detector = {{ distances = [0, {distance}], padding = {padding} }}\nfar_field.points = {:?}\n",
            if self.is_strang { "strang" } else { "lie" },
            background.im,
            background.re,
            &self.tilt[..*axes],
            &self.points()[..*axes]
        );
        keys.extend(self.absorber.map(|width| format!("absorber.width = {width}\n")));
        keys.extend(
            self.waist.map(|waist| {
                format!("source.kind = 'gaussian'\nsource.waist = {waist}\nsource.focus = 900\n")
            }),
        );
        for Object { form, center, rotation, halves, m, is_graded } in &self.objects {
            let sizes = match *form {
                "box" => format!("size = {:?}", halves.map(|half| 2.0 * half)),
                "ellipsoid" => format!("radii = {halves:?}"),
                _ => format!("radius = {}, length = {}", halves[0], 2.0 * halves[2]),
            };
            let fill = if *is_graded { "'(1 + sin(x/9 + y/7 - z/5))/2'" } else { "1" };
            keys += &format!(
                "[[xray.object]]\n{form} = {{ center = {center:?}, rotation = {rotation:?}, {sizes} }}\ndelta = {:e}\nbeta = {:e}\nfill = {fill}\n",
                m.im, m.re
            );
        }
        let (shape, spacing) = (
            [&self.shape[..*axes], &[self.slices]].concat(),
            [&self.spacing[..*axes], &[self.thickness]].concat(),
        );
        beam(&shape, &spacing, &keys).set(&format!("output.every={}", self.every))
    }

    fn points(&self) -> [usize; 2] {
        [2 * self.shape[0] + 1, self.shape[1] + 3 * (self.axes - 1)]
    }

    fn positions(&self) -> impl Iterator<Item = [f64; 2]> {
        let at = |axis: usize, index: usize| {
            (index as f64 + 0.5 - self.shape[axis] as f64 / 2.0) * self.spacing[axis]
        };
        (0..self.shape[0] * self.shape[1]).map(move |n| [at(0, n % self.shape[0]), at(1, n / self.shape[0])])
    }

    fn own(&self, object: &Object, point: Point) -> Point {
        let point = turned(from_fn(|axis| point[axis] - self.shift[axis]), 1, -self.angle);
        (0..3).rev().fold(from_fn(|axis| point[axis] - object.center[axis]), |point, about| {
            turned(point, about, -object.rotation[about])
        })
    }

    fn interval(&self, object: &Object, [x, y]: [f64; 2]) -> [f64; 2] {
        let halves = if object.form == "cylinder" {
            [object.halves[0], object.halves[0], object.halves[2]]
        } else {
            object.halves
        };
        let [start, next] = [0.0, 1.0].map(|z| self.own(object, [x, y, z]));
        let groups: &[&[usize]] = match object.form {
            "box" => &[&[0], &[1], &[2]],
            "ellipsoid" => &[&[0, 1, 2]],
            _ => &[&[0, 1], &[2]],
        };
        groups.iter().fold([-1e9, 1e9], |[enter, leave]: [f64; 2], group| {
            let sum = |term: &dyn Fn(f64, f64) -> f64| {
                group
                    .iter()
                    .map(|&n| term(start[n] / halves[n], (next[n] - start[n]) / halves[n]))
                    .sum::<f64>()
            };
            let (a, b, c) = (sum(&|_, d| d * d), sum(&|p, d| p * d), sum(&|p, _| p * p) - 1.0);
            match b * b - a * c {
                _ if a < 1e-24 && c < 0.0 => [enter, leave],
                square if a >= 1e-24 && square > 0.0 => {
                    [enter.max((-b - square.sqrt()) / a), leave.min((-b + square.sqrt()) / a)]
                }
                _ => [1e9, -1e9],
            }
        })
    }

    fn path(&self, objects: &[Object], at: [f64; 2], slice: usize) -> C {
        let low = (slice as f64 - self.slices as f64 / 2.0) * self.thickness;
        let (count, middle) =
            (self.rays.pow(self.axes as u32), |n: usize, of: usize| (n as f64 + 0.5) / of as f64);
        let mut sum = C::ZERO;
        for ray in 0..count {
            let offset = |axis: usize| {
                if axis < self.axes {
                    middle([ray % self.rays, ray / self.rays][axis], self.rays) - 0.5
                } else {
                    0.0
                }
            };
            let at @ [x, y] = from_fn(|axis| at[axis] + offset(axis) * self.spacing[axis]);
            let intervals: Vec<_> = objects.iter().map(|object| self.interval(object, at)).collect();
            let ends = intervals.iter().filter(|[enter, leave]| enter < leave).flatten();
            let mut cuts: Vec<f64> =
                ends.chain(&[-1e9, 1e9]).map(|z| z.clamp(low, low + self.thickness)).collect();
            cuts.sort_by(f64::total_cmp);
            for piece in cuts.windows(2) {
                let owner = intervals
                    .iter()
                    .rposition(|&[enter, leave]| (enter..leave).contains(&piece[0].midpoint(piece[1])));
                for part in 0..self.samples {
                    let m = owner.map_or(self.background, |n| {
                        let [x, y, z] = self.own(
                            &objects[n],
                            [x, y, piece[0] + middle(part, self.samples) * (piece[1] - piece[0])],
                        );
                        let fill = if objects[n].is_graded {
                            (1.0 + (x / 9.0 + y / 7.0 - z / 5.0).sin()) / 2.0
                        } else {
                            1.0
                        };
                        self.background + fill * (objects[n].m - self.background)
                    });
                    sum += m * (piece[1] - piece[0]) / (self.samples * count) as f64;
                }
            }
        }
        sum
    }

    fn places(&self) -> [Vec<f64>; 2] {
        self.shape.map(|count| (0..count).map(|n| n as f64).collect())
    }

    /// The wave, led on along x and then along y until it has `lengths`.
    fn continued(&self, wave: &[C], lengths: [usize; 2]) -> Vec<C> {
        let line = |own: Vec<C>, axis: usize| {
            let (count, added, spacing) = (own.len(), lengths[axis] - own.len(), self.spacing[axis]);
            let spoiled = 8.0 * (WAVELENGTH * self.slices as f64 * self.thickness).sqrt() / spacing;
            let guard = if self.waist.is_none() { (spoiled as usize).min(count / 16) } else { 0 };
            let turn = |samples: f64| C::cis(K * self.tilt[axis].to_radians().sin() * spacing * samples);
            let more = (0..added).map(|j| {
                let (t, j, g) = ((j as f64 + 0.5) / added as f64, j as f64, guard as f64);
                let w = t - (TAU * t).sin() / TAU;
                (1.0 - w) * own[count - 1 - guard] * turn(j + 1.0 + g)
                    + w * own[guard] * turn(j - added as f64 - g)
            });
            own.iter().copied().chain(more).collect::<Vec<_>>()
        };
        let rows: Vec<_> = wave.chunks(self.shape[0]).map(|row| line(row.to_vec(), 0)).collect();
        let columns: Vec<_> =
            (0..lengths[0]).map(|x| line(rows.iter().map(|row| row[x]).collect(), 1)).collect();
        (0..lengths[1]).flat_map(|y| columns.iter().map(move |column| column[y])).collect()
    }

    fn propagated(&self, wave: &[C], propagator: &str, distance: f64, padding: usize) -> Vec<C> {
        let lengths = [padding * self.shape[0], if self.axes == 2 { padding * self.shape[1] } else { 1 }];
        let all = || lengths.map(|count| modes(count).collect::<Vec<_>>());
        let padded = lengths.map(|count| (0..count).map(|n| n as f64).collect());
        let mut spectrum = transform(&self.continued(wave, lengths), padded, all(), lengths, -1.0);
        for (value, mode) in
            spectrum.iter_mut().zip(modes(lengths[1]).flat_map(|y| modes(lengths[0]).map(move |x| [x, y])))
        {
            let q: [f64; 2] = from_fn(|axis| TAU * mode[axis] / (lengths[axis] as f64 * self.spacing[axis]));
            let wraps = (0..2)
                .any(|axis| q[axis].abs() * distance / K > lengths[axis] as f64 * self.spacing[axis] / 2.0);
            let square = q[0] * q[0] + q[1] * q[1];
            *value *= match propagator {
                _ if wraps && padding > 1 => C::ZERO,
                "fresnel" => C::cis(-distance * square / (2.0 * K)),
                "exact" => C::cis(-distance * square / (K + (K * K - square).sqrt())),
                "drift" => C::cis(q[0] * self.drift(0) + q[1] * self.drift(1)),
                _ => C::ONE,
            } / (lengths[0] * lengths[1]) as f64;
        }
        transform(&spectrum, all(), self.places(), lengths, 1.0)
    }

    fn past_focus(&self) -> f64 {
        -(self.slices as f64) * self.thickness / 2.0 - 900.0
    }

    /// How far an exact Gaussian has strayed from Fresnel's at the entry.
    fn drift(&self, axis: usize) -> f64 {
        let [x, y] = self.tilt.map(|tilt| tilt.to_radians().sin());
        let drift = self.past_focus() * [x, y][axis] * (1.0 / (1.0 - x * x - y * y).sqrt() - 1.0);
        if self.waist.is_some() && self.propagator == "exact" { drift } else { 0.0 }
    }

    /// The wave where each slice begins, and at the exit.
    fn march(&self, objects: &[Object]) -> Vec<Vec<C>> {
        let past_focus = self.past_focus();
        let profile = |x: f64, axis: usize| {
            let s = self.tilt[axis].to_radians().sin();
            let gaussian = self.waist.map_or(C::ONE, |w| {
                let g = C::new(1.0, 2.0 * past_focus / (K * w * w));
                g.powf(-0.5)
                    * (-(x - s * past_focus).powi(2) / (w * w * g) - C::I * K * s * s * past_focus / 2.0)
                        .exp()
            });
            C::cis(K * s * x) * gaussian
        };
        let mut waves = vec![
            self.positions()
                .map(|at| {
                    (0..self.axes).map(|axis| profile(at[axis] - self.drift(axis), axis)).product::<C>()
                        * C::cis(0.3)
                })
                .collect::<Vec<_>>(),
        ];
        if self.waist.is_some() && self.propagator == "exact" {
            for (propagator, distance) in [("drift", 0.0), ("fresnel", -past_focus), ("exact", past_focus)] {
                waves[0] = self.propagated(&waves[0], propagator, distance, 1);
            }
        }
        let before = if self.is_strang { 0.5 } else { 1.0 };
        for slice in 0..self.slices {
            let mut wave = self.propagated(&waves[slice], self.propagator, before * self.thickness, 1);
            for (value, at) in wave.iter_mut().zip(self.positions()) {
                let sigma = |axis: usize, width: f64| {
                    let from_edge = self.shape[axis] as f64 * self.spacing[axis] / 2.0 - at[axis].abs();
                    6.0 * WAVELENGTH / (self.spacing[axis] * width)
                        * (1.0 - from_edge / width).max(0.0).powi(2)
                };
                let sigma =
                    self.absorber.map_or(0.0, |width| (0..self.axes).map(|axis| sigma(axis, width)).sum());
                *value *= (-K * self.path(objects, at, slice) - sigma * self.thickness).exp();
            }
            waves.push(self.propagated(&wave, self.propagator, (1.0 - before) * self.thickness, 1));
        }
        waves
    }

    fn block_means(&self, values: &[C]) -> Vec<C> {
        let [width, height] = self.shape;
        let mean = |x: usize, y: usize| {
            let block: Vec<C> = values
                .chunks(width)
                .skip(y)
                .take(self.block)
                .flat_map(|row| row.iter().skip(x).take(self.block))
                .copied()
                .collect();
            block.iter().sum::<C>() / block.len() as f64
        };
        (0..height)
            .step_by(self.block)
            .flat_map(|y| (0..width).step_by(self.block).map(move |x| mean(x, y)))
            .collect()
    }

    /// Every array and result of `run` is within `tolerance` of the scheme's, as a share of its largest value or of 1.
    pub fn check(&self, run: &Outcome, tolerance: f64) {
        let context = format!("{}\n{}", run.command, run.text("case.toml"));
        let compare = |name: &str, found: &[C], expected: &[C]| {
            assert_waves(
                found,
                expected,
                tolerance * expected.iter().map(|value| value.norm()).fold(1.0, f64::max),
                &format!("{name}: {context}"),
            );
        };
        let check = |name: &str, expected: &[C]| compare(name, &run.wave(name), expected);
        let squared = |wave: &[C]| wave.iter().map(|value| C::from(value.norm_sqr())).collect::<Vec<_>>();
        let less = |a: &[C], b: &[C]| a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>();
        let (waves, reference) = (self.march(&self.objects), self.march(&[]).pop().unwrap());
        let (exit, area) = (&waves[self.slices], self.spacing[0] * self.spacing[1]);
        check("exit_field", exit);
        check("exit_intensity", &squared(exit));
        check("reference_field", &reference);

        let sums: Vec<C> = self
            .positions()
            .map(|at| (0..self.slices).map(|slice| self.path(&self.objects, at, slice)).sum())
            .collect();
        check("projected_phase", &sums.iter().map(|sum| C::from(-K * sum.im)).collect::<Vec<_>>());
        check("projected_attenuation", &sums.iter().map(|sum| C::from(2.0 * K * sum.re)).collect::<Vec<_>>());
        let planes = || (0..self.slices).step_by(self.every).chain([self.slices]).map(|slice| &waves[slice]);
        check("volume_field", &planes().flat_map(|wave| self.block_means(wave)).collect::<Vec<_>>());
        check(
            "volume_intensity",
            &planes().flat_map(|wave| self.block_means(&squared(wave))).collect::<Vec<_>>(),
        );

        let carrier = if self.waist.is_none() { reference.clone() } else { vec![C::ZERO; exit.len()] };
        let propagator = if self.propagator == "exact" { "exact" } else { "fresnel" };
        let detected = [0.0, self.distance].into_iter().flat_map(|distance| {
            let rest = self.propagated(&less(exit, &carrier), propagator, distance, self.padding);
            rest.into_iter()
                .zip(self.propagated(&carrier, propagator, distance, 1))
                .map(|(rest, carrier)| rest + carrier)
        });
        check("detector_field", &detected.collect::<Vec<_>>());

        let scattered = less(exit, &reference);
        let spectrum = |wave: &[C], lengths: [usize; 2]| {
            transform(wave, self.places(), lengths.map(|count| modes(count).collect()), lengths, -1.0)
        };
        let amplitudes =
            |far: Vec<C>| far.into_iter().map(|value| C::from(value.re.sqrt())).collect::<Vec<_>>();
        let scale = (K / TAU).powi(self.axes as i32) * area * area;
        let far = run.wave("far_field").into_iter().map(|value| value / scale).collect();
        compare(
            "far_field",
            &amplitudes(far),
            &amplitudes(squared(&spectrum(&less(exit, &carrier), self.points()))),
        );

        let power = |wave: &[C]| area * squared(wave).iter().sum::<C>().re;
        let names = ["power_in", "power_out", "scattered_power", "absorbed_power"];
        let powers = [power(&waves[0]), power(exit), power(&scattered), power(&reference) - power(exit)];
        compare("powers", &names.map(|name| run.result(name).into()), &powers.map(C::from));
        let own = if self.objects.is_empty() { exit } else { &scattered };
        let share = |values: &[C], is_counted: &dyn Fn(usize, usize) -> bool| {
            let counted = (0..values.len()).filter(|n| {
                (0..self.axes)
                    .any(|axis| is_counted(self.shape[axis], [n % self.shape[0], n / self.shape[0]][axis]))
            });
            C::from(power(&counted.map(|n| values[n]).collect::<Vec<_>>()) / power(values))
        };
        if power(own) > 1e-3 * powers[0] {
            let outer =
                share(&spectrum(own, self.shape), &|count, index| 3 * index.abs_diff(count / 2) > count);
            let edge =
                share(own, &|count, index| index < count.div_ceil(20) || index >= count - count.div_ceil(20));
            compare(
                "fractions",
                &["nyquist_fraction", "edge_fraction"].map(|name| run.result(name).into()),
                &[outer, edge],
            );
        }
    }

    /// What rounding may cost in f32.
    pub fn single_tolerance(&self) -> f64 {
        1e-5 + 1e-6 * self.slices as f64
    }
}

#[test]
fn random_cases_follow_the_scheme() {
    let dice = &mut Dice(6);
    for n in 0..60 {
        let shape = [1 + dice.below(24), 1 + dice.below(20), 1 + dice.below(9)];
        let case = Case::random(dice, &shape[usize::from(n % 4 == 0)..]);
        case.check(&case.job().run(), 1e-10);
        if n % 5 == 0 {
            case.check(&case.job().set("precision=f32").run(), case.single_tolerance());
        }
    }
}

#[test]
fn lines_of_awkward_length_follow_the_scheme() {
    let dice = &mut Dice(7);
    for shape in [&[149, 3, 5][..], &[2, 151, 4], &[331, 6]] {
        let case = Case::random(dice, shape).with_propagator("fresnel");
        case.check(&case.job().run(), 1e-10);
    }
}

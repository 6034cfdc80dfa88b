//! Where each ray runs through the objects that are more than one convex shape. The host traces them once for each
//! place of the stage, and either backend looks them up.

use std::array::from_fn;
use std::ops::Range;

use super::march::Method;
use super::params::{Geometry, Object, Params, ScanPoint};
use super::physics::Patch;
use super::slabs::Slabs;
use halite_base::{Error, Result};
use halite_case::Frame;
use halite_case::ray::{Hits, Ray};
use halite_case::solid::Solid;
use halite_device::cpu::Pool;
use halite_grid::{X, Y};

/// A thread traces this many rays at once, and the threads together this many such runs.
const RUN_RAYS: usize = 1024;
const BATCH_RUNS: usize = 4096;
/// A survey has up to this many rays along each axis, at up to this many points of a scan.
const SURVEY_RAYS: usize = 24;
const SURVEY_POINTS: usize = 8;

#[derive(Default)]
pub struct Intervals {
    /// For each object, the rays in this rank's rows and in its columns.
    pub patches: Vec<[Patch; 2]>,
    /// Where each ray's intervals start in `ends`, and where the last one's stop.
    pub starts: Vec<u32>,
    /// The z at which a ray enters and leaves, in ascending order.
    pub ends: Vec<[f64; 2]>,
}

/// A solid where a point of the scan puts it.
struct Placed<'a> {
    params: &'a Params,
    solid: &'a Solid,
    frame: Frame,
    /// The samples that it may touch.
    samples: [Range<usize>; 2],
}

impl<'a> Placed<'a> {
    fn new(params: &'a Params, object: &'a Object, point: &ScanPoint) -> Option<Self> {
        let Geometry::Solid(solid) = &object.geometry else { return None };
        let bounds = object.bounds_in_view(&params.window, point)?;
        let samples = from_fn(|axis| params.window.touching(axis, bounds[axis]));
        Some(Self { params, solid, frame: object.frame(point), samples })
    }

    /// `ray` counts all rays along each axis.
    fn trace<'b>(&self, ray: [usize; 2], hits: &'b mut Hits) -> impl Iterator<Item = [f64; 2]> + use<'b> {
        let (window, rays) = (&self.params.window, self.params.rays);
        self.trace_at(
            from_fn(|axis| window.ray(axis, ray[axis] / rays[axis], ray[axis] % rays[axis], rays[axis])),
            hits,
        )
    }

    fn trace_at<'b>(&self, [x, y]: [f64; 2], hits: &'b mut Hits) -> impl Iterator<Item = [f64; 2]> + use<'b> {
        self.solid
            .trace_into(&self.frame.own_ray(&Ray { origin: [x, y, 0.0], direction: [0.0, 0.0, 1.0] }), hits);
        hits.spans().map(|span| [span.enter.at, span.leave.at])
    }

    fn rays_of(&self, samples: &[Range<usize>; 2]) -> [Range<usize>; 2] {
        from_fn(|axis| {
            samples[axis].start * self.params.rays[axis]..samples[axis].end * self.params.rays[axis]
        })
    }
}

impl Intervals {
    pub fn trace(params: &Params, point: &ScanPoint, slabs: &Slabs, pool: &Pool) -> Result<Self> {
        let mut intervals = Self { starts: vec![0], ..Self::default() };
        // A lone rank's rows hold its columns, and the other methods meet the objects only in rows.
        let line_axes = if slabs.ranks > 1 && Method::of(params) == Method::Alternating { 2 } else { 1 };
        for object in &params.objects {
            let (placed, mut patches) = (Placed::new(params, object, point), [Patch::default(); 2]);
            for (along, placed) in (0..line_axes).flat_map(|along| Some(along).zip(placed.as_ref())) {
                let (mut samples, own) = (placed.samples.clone(), slabs.own(along));
                samples[1 - along] =
                    samples[1 - along].start.max(own.start)..samples[1 - along].end.min(own.end);
                patches[along] = intervals.add(placed, placed.rays_of(&samples), pool)?;
            }
            intervals.patches.push(patches);
        }
        Ok(intervals)
    }

    fn add(&mut self, placed: &Placed<'_>, rays: [Range<usize>; 2], pool: &Pool) -> Result<Patch> {
        let (window, width, count) = (&placed.params.window, rays[X].len(), rays[X].len() * rays[Y].len());
        let (first, [entry, exit]) = (self.starts.len() - 1, window.span(0..window.slices));
        self.starts.reserve(count);
        for batch in super::slabs::pieces(0..count, RUN_RAYS * BATCH_RUNS) {
            let runs = pool.map(batch.len().div_ceil(RUN_RAYS), 1, |run| {
                let (mut hits, mut stops, mut ends) =
                    (Hits::default(), Vec::with_capacity(RUN_RAYS), Vec::new());
                for number in batch.clone().skip(run * RUN_RAYS).take(RUN_RAYS) {
                    let ray = [rays[X].start + number % width, rays[Y].start + number / width];
                    ends.extend(
                        placed.trace(ray, &mut hits).filter(|&[enter, leave]| leave > entry && enter < exit),
                    );
                    stops.push(ends.len() as u32);
                }
                (stops, ends)
            });
            for (stops, ends) in runs {
                if u32::try_from(self.ends.len() + ends.len()).is_err() {
                    return Err(Error::refused(
                        "a rank's rays cross the solids over four billion times; lower xray.rays, or use --split 1xA",
                    ));
                }
                self.starts.extend(stops.iter().map(|stop| self.ends.len() as u32 + stop));
                self.ends.extend(ends);
            }
        }
        let rays_per_length: [f64; 2] =
            from_fn(|axis| placed.params.rays[axis] as f64 / window.spacing[axis]);
        let corner = from_fn(|axis| window.origin[axis] + rays[axis].start as f64 / rays_per_length[axis]);
        Ok(Patch { corner, rays_per_length, counts: rays.map(|rays| rays.len() as f64), first })
    }

    /// The first interval of the ray at `place` that ends beyond `z`.
    #[inline]
    pub fn next(&self, patches: &[Patch; 2], place: [f64; 2], z: f64) -> Option<[f64; 2]> {
        let ray = patches[0].ray_at(place).or_else(|| patches[1].ray_at(place))?;
        let own = &self.ends[self.starts[ray] as usize..self.starts[ray + 1] as usize];
        own.get(own.partition_point(|interval| interval[1] <= z)).copied()
    }
}

/// What a few rays tell of a solid, at a few points of the scan.
#[derive(Clone, Copy, Default)]
pub struct Survey {
    /// Of its intervals, for all ranks of a team together.
    pub bytes: f64,
    /// Whether it reaches beyond an end of the grid along z.
    pub is_cut_off: bool,
    /// Whether it crosses an edge of the window along x.
    pub is_too_wide: bool,
}

impl Survey {
    pub fn of(params: &Params, object: &Object) -> Self {
        let (window, mut survey, mut hits) = (&params.window, Self::default(), Hits::default());
        for placed in
            params.scan.some_points(SURVEY_POINTS).filter_map(|point| Placed::new(params, object, point))
        {
            let (rays, mut found) = (placed.rays_of(&placed.samples), 0);
            let counts = rays.each_ref().map(|all| all.len().min(SURVEY_RAYS));
            for number in 0..counts[X] * counts[Y] {
                let place = [number % counts[X], number / counts[X]];
                let ray = from_fn(|axis| {
                    rays[axis].start + (2 * place[axis] + 1) * rays[axis].len() / (2 * counts[axis])
                });
                for interval in placed.trace(ray, &mut hits) {
                    survey.is_cut_off |= window.cuts_off(interval);
                    found += 1;
                }
            }
            for number in 0..2 * counts[Y] {
                let x =
                    window.origin[X] + window.spacing[X] * [-0.5, window.shape[X] as f64 + 0.5][number % 2];
                let rows = &placed.samples[Y];
                let y = window.position(Y, rows.start + (number | 1) * rows.len() / (2 * counts[Y]));
                survey.is_too_wide |= placed.trace_at([x, y], &mut hits).next().is_some();
            }
            let of_ray = 4.0 + 16.0 * f64::from(found) / (counts[X] * counts[Y]) as f64;
            survey.bytes = survey.bytes.max(of_ray * rays[X].len() as f64 * rays[Y].len() as f64);
        }
        survey
    }
}

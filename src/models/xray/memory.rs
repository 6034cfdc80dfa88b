//! What a rank needs of memory. The figures hold for either backend.

use super::cuda::{AHEAD_BYTES, are_tabled};
use super::params::Params;
use super::physics::{Body, Propagator};
use super::slabs::Slabs;
use halite_grid::{X, Y};

/// A thread's transforms work in four lines, and there are tables and filters besides.
const LINES_OF_THREAD: f64 = 4.0;
const LINES_OF_TABLES: f64 = 16.0;
/// The estimate does not know the threads.
const ASSUMED_THREADS: usize = 16;

pub struct Estimate<'a> {
    pub params: &'a Params,
    /// Rank 0's.
    pub slabs: Slabs,
    /// Of all rays through the solids.
    pub interval_bytes: f64,
}

impl Estimate<'_> {
    /// The bytes of one plane, and of the messages that transpose it.
    fn plane_bytes(&self, slabs: &Slabs) -> [f64; 2] {
        let block =
            slabs.share[X] as f64 * slabs.share[Y] as f64 * 2.0 * self.params.precision.bytes() as f64;
        [slabs.ranks as f64 * block, 2.0 * (slabs.ranks - 1) as f64 * block]
    }

    /// Those of the far field and the camera, each with the rows of its result.
    fn narrowed(&self) -> impl Iterator<Item = (Slabs, usize)> {
        let far_field = self.params.far_field.as_ref().map(|far| far.kept.each_ref().map(|kept| kept.len()));
        let shapes = far_field.into_iter().chain(self.params.camera.as_ref().map(|camera| camera.shape));
        shapes.map(|[width, rows]| (self.slabs.with_width(width), rows))
    }

    pub fn messages(&self) -> f64 {
        self.narrowed().map(|it| it.0).chain([self.slabs]).map(|slabs| self.plane_bytes(&slabs)[1]).sum()
    }

    /// On the backend.
    pub fn fields(&self) -> f64 {
        let (params, [plane, _]) = (self.params, self.plane_bytes(&self.slabs));
        let propagates = params.detector.is_some() || params.aims_gaussian();
        let further =
            [!params.objects.is_empty(), propagates, propagates && params.propagator == Propagator::Exact];
        let planes = 2 + further.into_iter().filter(|&is_needed| is_needed).count() + params.mean_planes();
        let results = self
            .narrowed()
            .map(|(slabs, rows)| self.plane_bytes(&slabs)[0] + 8.0 * slabs.share[X] as f64 * rows as f64);
        let screens = if are_tabled(params) { plane.max(AHEAD_BYTES as f64) } else { 0.0 };
        planes as f64 * plane
            + results.sum::<f64>()
            + screens
            + params.voxel_layout(true).bytes() as f64
            + self.on_both()
    }

    /// What the host holds even beside a GPU: the objects, their intervals, and the working space of padded lines.
    pub fn on_both(&self) -> f64 {
        let (params, shape) = (self.params, self.slabs.shape);
        let bodies = params.objects.len() * (size_of::<Body>() + 1024);
        // A rank of a team traces its rows and its columns, and holds the last point's until it has the next's.
        let intervals = 2.0 * self.interval_bytes * (2.0 / self.slabs.ranks as f64).min(1.0);
        let padding = params.detector.as_ref().map_or(0, |detector| detector.padding).max(3);
        let points = params.far_field.as_ref().map_or([0; 2], |far| far.points);
        let lines =
            |axis: usize| LINES_OF_TABLES + LINES_OF_THREAD * shape[1 - axis].min(ASSUMED_THREADS) as f64;
        let working = |axis: usize| 16.0 * lines(axis) * points[axis].max(padding * shape[axis]) as f64;
        bodies as f64 + intervals + working(X).max(working(Y))
    }
}

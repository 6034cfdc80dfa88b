//! What the march and the analysis ask of the CPU or of a GPU.

use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex64;

use super::lines::{Lines, Plane};
use super::march::{Pass, Stage};
use super::params::Params;
use super::physics::Fields;
use super::scene::Scene;
use super::sweep::{LineSums, Placing, Sweep, Tally, View};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_model::Backend;

/// The lines of a plane, less those of another.
pub struct Operand<'a, B: Backend, T: Real> {
    pub lines: &'a Lines<B, T>,
    pub plane: &'a Plane<B, T>,
    pub less: Option<&'a Plane<B, T>>,
}

/// Where the results of a sweep go.
pub enum Target<'a, B: Backend, T: Real> {
    Plane {
        lines: &'a Lines<B, T>,
        plane: &'a mut Plane<B, T>,
        placing: Placing,
    },
    /// A view of `count` entries, each with a value for all of this rank's lines.
    Reals {
        values: &'a mut B::Buffer<f64>,
        count: usize,
        view: View,
    },
    Sums {
        tally: Tally,
        sums: &'a mut Vec<LineSums>,
    },
}

pub trait Kernels<B: Backend, T: Real>: Sized + 'static {
    /// The lines that it interleaves.
    const TILE: usize;
    /// The sample-slices that take it a fraction of a second.
    const BATCH_UPDATES: usize;

    /// Also loads the voxels where it will read them.
    fn new(lines: &Lines<B, T>, params: &Params, pool: &Pool) -> Result<(Self, Fields)>;
    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()>;
    /// Without `from`, a pass that does not transpose works in place. One that does leaves the exchange to its caller.
    fn pass(
        &mut self,
        lines: &Lines<B, T>,
        pass: &Pass,
        from: Option<&Plane<B, T>>,
        to: &mut Plane<B, T>,
    ) -> Result<()>;
    fn sweep(&mut self, sweep: &Sweep<'_>, from: Operand<'_, B, T>, to: Target<'_, B, T>) -> Result<()>;
    /// Fills rows with the product of a profile along x and one along y.
    fn fill(
        &mut self,
        lines: &Lines<B, T>,
        profiles: &[Vec<Complex64>; 2],
        to: &mut Plane<B, T>,
    ) -> Result<()>;
    /// Of some rows, one after another. Without a view, each sample gives both its parts.
    fn view(
        &self,
        lines: &Lines<B, T>,
        from: &Plane<B, T>,
        rows: Range<usize>,
        view: Option<View>,
        to: &mut B::Buffer<f64>,
    ) -> Result<()>;
    /// Adds a view of each sample to one part of another plane's. Both are in rows.
    fn accumulate(
        &self,
        lines: &Lines<B, T>,
        from: &Plane<B, T>,
        view: View,
        to: &mut Plane<B, T>,
        part: usize,
    ) -> Result<()>;
    /// Fills rows with k ∫(m − m_b) dz through the whole grid.
    fn project(&self, lines: &Lines<B, T>, to: &mut Plane<B, T>) -> Result<()>;
    /// The means of Re u, Im u and |u|² over each of this rank's blocks, line by line, from value `start` of `to` on.
    fn block_means(
        &self,
        lines: &Lines<B, T>,
        plane: &Plane<B, T>,
        along: usize,
        to: &mut Plane<B, T>,
        start: usize,
    ) -> Result<()>;
}

/// The tables of one axis's latest distances. A march through matter needs only that of a whole slice.
pub struct Filters<Table>(Vec<(i64, Table)>);

impl<Table> Filters<Table> {
    pub const NONE: [Self; 2] = [Self(Vec::new()), Self(Vec::new())];
    const MOST: usize = 8;

    /// The tables for the stages of a pass that propagate.
    pub fn of(
        &mut self,
        stages: [Stage; 2],
        make: &dyn Fn(i64) -> Result<Table>,
    ) -> Result<[Option<&Table>; 2]> {
        let distances = stages.map(|stage| if let Stage::Propagate(by) = stage { Some(by) } else { None });
        if self.0.len() + 2 > Self::MOST {
            self.0.retain(|&(distance, _)| distance == 2 || distances.contains(&Some(distance)));
        }
        for distance in distances.into_iter().flatten() {
            if self.0.iter().all(|kept| kept.0 != distance) {
                self.0.push((distance, make(distance)?));
            }
        }
        Ok(distances.map(|distance| Some(&self.0.iter().find(|kept| Some(kept.0) == distance)?.1)))
    }
}

//! What a march asks of the CPU or of a GPU.

use std::sync::Arc;

use super::lines::{Lines, Plane};
use super::march::{Pass, Stage};
use super::params::Params;
use super::physics::Fields;
use super::scene::Scene;
use halite_base::Result;
use halite_device::Real;
use halite_model::Backend;

pub trait Kernels<B: Backend, T: Real>: Sized + 'static {
    /// The lines that it interleaves.
    const TILE: usize;
    /// The sample-slices that take it a fraction of a second.
    const BATCH_UPDATES: usize;

    fn new(lines: &Lines<B, T>, params: &Params, fields: &Fields) -> Result<Self>;
    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()>;
    /// Without `from`, a pass that does not transpose works in place. Collective.
    fn pass(
        &mut self,
        lines: &mut Lines<B, T>,
        pass: &Pass,
        from: Option<&Plane<B, T>>,
        to: &mut Plane<B, T>,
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

//! What a march asks of a backend.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use super::march::{Pass, Stage};
use super::params::Params;
use super::physics::Library;
use super::scene::Scene;
use halite_base::Result;
use halite_device::cpu::Cpu;
use halite_exchange::HasTransport;
use halite_grid::Sheet;
use halite_numerics::fourier::Spectral;
use halite_numerics::{Lines, Plane};

pub trait Backend<T: Spectral>: Sized + 'static {
    type Device: HasTransport;
    /// The lines that it interleaves.
    const TILE: usize;
    /// The sample-slices that take it a fraction of a second.
    const BATCH_UPDATES: usize;

    fn new(lines: &Lines<Self::Device, T>, params: &Params, library: &Library) -> Result<Self>;
    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()>;
    /// Without `from`, a pass that does not turn works in place. Collective.
    fn pass(
        &mut self,
        lines: &mut Lines<Self::Device, T>,
        pass: &Pass,
        from: Option<&Plane<Self::Device, T>>,
        to: &mut Plane<Self::Device, T>,
    ) -> Result<()>;
    /// Fills rows with k ∫(m − m_b) dz through the whole grid.
    fn project(&mut self, lines: &Lines<Self::Device, T>, to: &mut Plane<Self::Device, T>) -> Result<()>;
    /// The means of Re u, Im u and |u|² over each of this rank's blocks, line by line, from value `start` of `to` on.
    fn block_means(
        &mut self,
        lines: &Lines<Self::Device, T>,
        plane: (&Plane<Self::Device, T>, usize),
        block: [usize; 2],
        to: (&mut Plane<Self::Device, T>, usize),
    ) -> Result<()>;
    /// A plane of rows, laid out for the host.
    fn on_host<'a>(
        lines: &Lines<Self::Device, T>,
        plane: &'a Plane<Self::Device, T>,
        cpu: &Cpu,
    ) -> Result<impl Deref<Target = [T]> + use<'a, Self, T>>;
}

/// The coarse samples along a line and this rank's coarse lines.
pub fn block_counts(sheet: &Sheet, along: usize, block: [usize; 2]) -> [usize; 2] {
    [sheet.shape[along].div_ceil(block[along]), sheet.own(along).len().div_ceil(block[1 - along])]
}

/// The tables of one axis's latest distances. A march through matter needs only one.
pub struct Filters<Table>(HashMap<i64, Table>);

impl<Table> Default for Filters<Table> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Table> Filters<Table> {
    pub const MOST: usize = 8;

    /// The tables for the stages of a pass that carry.
    pub fn of(
        &mut self,
        stages: [Stage; 2],
        make: impl Fn(i64) -> Result<Table>,
    ) -> Result<[Option<&Table>; 2]> {
        let distances =
            stages.map(|stage| if let Stage::Carry(distance) = stage { Some(distance) } else { None });
        if self.0.len() + 2 > Self::MOST {
            self.0.retain(|distance, _| *distance == 2 || distances.contains(&Some(*distance)));
        }
        for distance in distances.into_iter().flatten() {
            if let std::collections::hash_map::Entry::Vacant(place) = self.0.entry(distance) {
                place.insert(make(distance)?);
            }
        }
        Ok(distances.map(|distance| self.0.get(&distance?)))
    }
}

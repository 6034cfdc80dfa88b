//! The affinity h of a block's cells: the template on the backend, and the range that sets the sub-steps.

use crate::scheme::{Scheme, Strip};
use crate::template::Template;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_model::Backend;

pub struct Affinities<B: Backend, T: Real> {
    /// Without the walls' share, and stored as ψ is. Its halos are not filled.
    pub template: Option<B::Buffer<T>>,
    /// The least and the greatest of any rank's cells, walls included, and of 0.
    pub range: [f64; 2],
}

impl<B: Backend, T: Real> Affinities<B, T> {
    /// Collective.
    pub fn of(
        comm: &Comm,
        backend: &B,
        pool: &Pool,
        template: Option<&Template>,
        scheme: &Scheme<T>,
    ) -> Result<Self> {
        let (block, mut magnitudes) = (scheme.block, [0.0_f64; 2]);
        let mut note = |cell, inside: T| {
            let h = scheme.walls_at(cell).fold(inside, |sum, wall| sum + wall).to_f64();
            magnitudes = [magnitudes[0].max(-h), magnitudes[1].max(h)];
        };
        if template.is_none() {
            scheme.wall_cells().for_each(|cell| note(cell, T::ZERO));
        }
        let fill = |template: &Template| {
            let mut field = backend.zeros(Strip::of(&block).end())?;
            template.fill::<T>(pool, &mut backend.stored(&mut field, block, 0), &mut |slab, values| {
                slab.relative_to(block.origin()).each_cell().zip(values).for_each(|(cell, &h)| note(cell, h));
            })?;
            Ok(field)
        };
        let template = comm.agree(template.map(fill).transpose())?;
        // Numbers without a sign are ordered as their bits are.
        let [below, above] = comm.max(magnitudes.map(|h| h.abs().to_bits())).map(f64::from_bits);
        Ok(Self { template, range: [-below, above] })
    }
}

//! The order of a spectrum's steps, told once for both backends.

use num_complex::Complex64;

use super::layout::{Batch, Layout, Packing, Portion};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::{Device, Real};
use halite_exchange::{HaloOptions, Halos, HasTransport, Plan};
use halite_grid::X;

/// A batch's values: complex, in f64, as [rank][sample][line].
pub type Lines<D> = <D as Device>::Buffer<f64>;

/// The work on one batch. Each step panics if a buffer is too short for the batch.
pub trait Transformer<D: Device, T: Real>: Sized {
    fn new(device: &D, layout: &Layout) -> Result<Self>;
    fn set_ramp(&mut self, ramp: Vec<Complex64>) -> Result<()>;
    fn pack(&self, from: &D::Buffer<T>, packing: Packing, batch: &Batch, to: &mut Lines<D>) -> Result<()>;
    fn transform(&self, axis: usize, exit: usize, batch: &Batch, lines: &mut Lines<D>) -> Result<()>;
    fn unpack(&self, from: &Lines<D>, batch: &Batch, to: &mut D::Buffer<T>) -> Result<()>;
}

pub trait HasTransformer: HasTransport {
    type Transformer<T: Real>: Transformer<Self, T>;
}

pub struct Spectrum<D: HasTransformer, T: Real> {
    layout: Layout,
    transformer: D::Transformer<T>,
    lines: Lines<D>,
    /// For each axis that is split.
    transposes: [Option<Halos<D, f64>>; 3],
}

impl<D: HasTransformer, T: Real> Spectrum<D, T> {
    /// Collective.
    pub fn connect(device: &D, comm: &Comm, layout: Layout, options: HaloOptions) -> Result<Self> {
        let (split, options) = (layout.split, HaloOptions { overlap: false, ..options });
        let mut transposes = [None, None, None];
        for axis in layout.axes().filter(|&axis| split.parts[axis] > 1) {
            let (mut place, ranks) = (split.place(comm.rank()), split.parts[axis]);
            let member = std::mem::take(&mut place[axis]);
            let plan = Plan::all_to_all(layout.batch_values(axis) / ranks, ranks, member);
            let team = comm.team(split.rank_at(place));
            transposes[axis] = Some(comm.agree(Halos::connect(device, &team, plan, options))?);
        }
        let transformer = comm.agree(D::Transformer::new(device, &layout))?;
        let values = layout.axes().map(|axis| layout.batch_values(axis)).max().unwrap_or(0);
        Ok(Self { layout, transformer, lines: comm.agree(device.zeros(values))?, transposes })
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Transforms (`field` − `center`) × `scale`, in a box whose image above has slid by `offset`, and
    /// gives `take` this rank's lines of a portion. All ranks must call it, but an error is this rank's alone.
    pub fn transform(
        &mut self,
        field: &D::Buffer<T>,
        spare: &mut D::Buffer<T>,
        [center, scale, offset]: [f64; 3],
        portion: &Portion,
        take: &mut dyn FnMut(&Lines<D>, &Batch) -> Result<()>,
    ) -> Result<()> {
        let Self { layout, transformer, lines, transposes } = self;
        if offset != 0.0 {
            transformer.set_ramp(layout.ramp(offset))?;
        }
        for axis in layout.axes() {
            let packing = Packing { center, scale, ..layout.packing(axis, portion, offset != 0.0) };
            let mut transpose =
                |lines: &mut _| transposes[axis].as_mut().map_or(Ok(()), |it| it.exchange(lines));
            for [before, after] in layout.batches(axis, portion) {
                transformer.pack(if axis == X { field } else { spare }, packing, &before, lines)?;
                transpose(lines)?;
                transformer.transform(axis, if axis == X { portion.number } else { 0 }, &before, lines)?;
                if axis == layout.last_axis() {
                    take(lines, &before)?;
                } else {
                    transpose(lines)?;
                    transformer.unpack(lines, &after, spare)?;
                }
            }
        }
        Ok(())
    }

    /// Collective.
    pub fn close(self) -> Result<()> {
        self.transposes.into_iter().flatten().try_for_each(Halos::close)
    }
}

//! The spectrum of a real field that ranks hold in blocks, in a box that may be sheared.
//!
//! Periodic axes get a Fourier transform and walled ones a cosine transform (DCT-II), both orthonormal.
//! The axes are taken in turn, a batch of lines at a time: the ranks along an axis trade their parts so
//! that each has some whole lines, transform those, and trade back. Between axes the coefficients lie in a
//! spare field, with z fastest and x slowest. The last axis's lines are handed over, and never stored.
//!
//! Both backends run the same `LineProgram`, so a coefficient has the same bits on any machine and split.

mod cpu;
mod cuda;
mod layout;
mod line;

use std::f64::consts::TAU;

use num_complex::Complex64;

pub use self::layout::{Batch, Layout, Portion};
use self::line::{LineProgram, cis};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::{Device, Real};
use halite_exchange::{HaloOptions, Halos, HasTransport, Plan};
use halite_grid::{X, Y};

/// What is done to values on their way into a batch. `Reading` in `kernels/spectrum.cu`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// A real value becomes (value − center) × scale.
    center: f64,
    scale: f64,
    /// A complex one is turned by the ramp to the power of its x mode times its row.
    first_mode: u64,
    first_row: u64,
    /// The cells along x, whose upper half are negative modes.
    width: u64,
    /// The ramp has its first 2^this powers, and then those of that one. 0 without a ramp.
    fine_bits: u32,
    is_complex: u32,
}

/// The work on one batch. Batches are complex, in f64, as [rank][sample][line].
pub trait Transformer<D: Device, T: Real>: Sized {
    /// There is a program for each axis, with the lines of its batches.
    fn new(device: &D, programs: Vec<(LineProgram, usize)>) -> Result<Self>;
    fn pack(
        &self,
        from: &D::Buffer<T>,
        reading: Reading,
        ramp: &D::Buffer<Complex64>,
        batch: &Batch,
        to: &mut D::Buffer<f64>,
    ) -> Result<()>;
    fn transform(&self, axis: usize, portion: usize, batch: &Batch, lines: &mut D::Buffer<f64>)
    -> Result<()>;
    fn unpack(&self, from: &D::Buffer<f64>, batch: &Batch, to: &mut D::Buffer<T>) -> Result<()>;
}

pub trait HasTransformer: HasTransport {
    type Transformer<T: Real>: Transformer<Self, T>;
}

pub struct Spectrum<D: HasTransformer, T: Real> {
    device: D,
    pub layout: Layout,
    transformer: D::Transformer<T>,
    lines: D::Buffer<f64>,
    ramp: D::Buffer<Complex64>,
    /// For each axis that is split.
    trades: Vec<Option<Halos<D, f64>>>,
}

impl<D: HasTransformer, T: Real> Spectrum<D, T> {
    /// Collective.
    pub fn connect(device: &D, comm: &Comm, layout: Layout, options: HaloOptions) -> Result<Self> {
        let (split, axes) = (layout.split, 0..layout.split.grid.dimensions);
        let connect = |axis: usize| {
            let mut place = split.place(comm.rank());
            let member = std::mem::take(&mut place[axis]);
            let plan =
                Plan::all_to_all(layout.batch_values(axis) / split.parts[axis], split.parts[axis], member);
            let team = comm.team(split.rank_at(place));
            comm.agree(Halos::connect(device, &team, plan, HaloOptions { overlap: false, ..options }))
        };
        let trades = axes
            .clone()
            .map(|axis| (split.parts[axis] > 1).then(|| connect(axis)).transpose())
            .collect::<Result<_>>()?;
        let programs = axes.clone().map(|axis| (layout.program(axis), layout.width(axis))).collect();
        Ok(Self {
            device: device.clone(),
            transformer: comm.agree(D::Transformer::new(device, programs))?,
            lines: comm.agree(device.zeros(axes.map(|axis| layout.batch_values(axis)).max().unwrap_or(0)))?,
            ramp: comm.agree(device.zeros(2 << layout.fine_bits()))?,
            trades,
            layout,
        })
    }

    /// Transforms (`field` − `center`) × `scale`, in a box whose image above has slid by `offset`, and
    /// gives `take` this rank's lines of a portion. All ranks must call it, but an error is this rank's alone.
    pub fn transform(
        &mut self,
        (field, spare): (&D::Buffer<T>, &mut D::Buffer<T>),
        [center, scale, offset]: [f64; 3],
        portion: &Portion,
        mut take: impl FnMut(&D::Buffer<f64>, &Batch) -> Result<()>,
    ) -> Result<()> {
        let Self { device, layout, transformer, lines, ramp, trades } = self;
        let shape = layout.split.grid.shape;
        let fine_bits = if offset == 0.0 { 0 } else { layout.fine_bits() };
        if fine_bits > 0 {
            let power =
                |exponent: u64| cis(TAU * (exponent as f64 * offset / (shape[X] * shape[Y]) as f64).fract());
            let powers = [0, fine_bits]
                .into_iter()
                .flat_map(|shift| (0..1 << fine_bits).map(move |n| power(n << shift)));
            device.write(ramp, 0, &powers.collect::<Vec<_>>())?;
        }
        let last_axis = trades.len() - 1;
        for (axis, trade) in trades.iter_mut().enumerate() {
            let reading = Reading {
                center,
                scale,
                first_mode: portion.modes.start as u64,
                first_row: layout.block.origin()[Y] as u64,
                width: shape[X] as u64,
                fine_bits: if axis == Y { fine_bits } else { 0 },
                is_complex: (axis != X).into(),
            };
            let mut trade =
                |lines: &mut D::Buffer<f64>| trade.as_mut().map_or(Ok(()), |trade| trade.exchange(lines));
            for [before, after] in layout.batches(axis, portion) {
                transformer.pack(if axis == X { field } else { spare }, reading, ramp, &before, lines)?;
                trade(lines)?;
                transformer.transform(axis, if axis == X { portion.number } else { 0 }, &before, lines)?;
                if axis == last_axis {
                    take(lines, &before)?;
                } else {
                    trade(lines)?;
                    transformer.unpack(lines, &after, spare)?;
                }
            }
        }
        Ok(())
    }

    /// Collective.
    pub fn close(self) -> Result<()> {
        self.trades.into_iter().flatten().try_for_each(Halos::close)
    }
}

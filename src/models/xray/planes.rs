//! The planes of a rank and all that can be done to them, in a form that names neither backend nor precision. So the
//! march and the analysis are told, and compiled, once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex64;

use super::fourier::FftReal;
use super::kernels::{Kernels, Operand, Target};
use super::lines::{Lines, Plane};
use super::march::Pass;
use super::params::Params;
use super::physics::Fields;
use super::scene::Scene;
use super::slabs::Slabs;
use super::sweep::{LineSums, Placing, Sweep, Tally, View};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::{Downloader, Memory, StoredField};
use halite_exchange::Connections;
use halite_grid::{Block, Boundary, Grid, Precision, Region, Split, X};
use halite_model::{Backend, Site};
use halite_numerics::fourier::{in_f64, rounded};

/// The name of a plane. Each is allocated when it is first written, and then kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Wave,
    Reference,
    Spare,
    /// The wave at a detector.
    Detected,
    /// The exact propagator's second spare plane.
    Filtered,
    /// Two of a spectrum's mean intensities.
    Means(usize),
    /// These two have the rows of the others, but the width of their results.
    FarField,
    Camera,
}

/// A plane, less another.
#[derive(Clone, Copy)]
pub struct Wave(pub Slot, pub Option<Slot>);

impl From<Slot> for Wave {
    fn from(slot: Slot) -> Self {
        Self(slot, None)
    }
}

/// Methods that transpose are collective in the team.
pub trait Planes {
    fn slabs(&self, slot: Slot) -> Slabs;
    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()>;
    /// `from` may be `to` if the pass does not transpose.
    fn pass(&mut self, pass: &Pass, from: Slot, to: Slot) -> Result<()>;
    fn swap(&mut self, first: Slot, second: Slot);
    fn copy(&mut self, from: Slot, to: Slot) -> Result<()>;
    /// Fills rows with the product of a profile along x and one along y.
    fn fill(&mut self, to: Slot, profiles: &[Vec<Complex64>; 2]) -> Result<()>;
    fn clear(&mut self, slot: Slot) -> Result<()> {
        self.fill(slot, &self.slabs(slot).shape.map(|length| vec![Complex64::ZERO; length]))
    }
    /// Fills rows with k ∫(m − m_b) dz through the whole grid.
    fn project(&mut self, to: Slot) -> Result<()>;
    /// Sets a chunk of lines, which come one after another.
    fn write(&mut self, to: Slot, along: usize, lines: &Range<usize>, values: &[Complex64]) -> Result<()>;
    fn read(&self, from: Slot, along: usize, lines: &Range<usize>) -> Result<Vec<Complex64>>;

    /// Each result has as many entries as a line of `to`.
    fn sweep(&mut self, sweep: &Sweep<'_>, from: Wave, to: Slot, placing: Placing) -> Result<()>;
    /// Completes a transpose.
    fn exchange(&mut self, slot: Slot) -> Result<()>;
    /// For each of this rank's lines.
    fn sums(&mut self, sweep: &Sweep<'_>, from: Wave, tally: Tally) -> Result<Vec<LineSums>>;
    /// Sets aside a view of `count` entries of each result, entry by entry, for `fetch`.
    fn reduce(&mut self, sweep: &Sweep<'_>, from: Slot, count: usize, view: View) -> Result<()>;
    fn fetch(&mut self, values: Range<usize>) -> Result<&[f64]>;
    /// Of a chunk of rows. Without a view, each sample gives both its parts.
    fn view(&mut self, from: Slot, rows: Range<usize>, view: Option<View>) -> Result<&[f64]>;
    /// Adds a view of each sample to the real (0) or imaginary (1) part of another plane of rows.
    fn accumulate(&mut self, from: Slot, view: View, to: Slot, part: usize) -> Result<()>;

    /// Puts the block means of a plane in the ring, from `start` on.
    fn block_means(&mut self, from: Slot, along: usize, start: usize) -> Result<()>;
    /// No queued work may be writing these values of the ring.
    fn fetch_ring(&mut self, values: Range<usize>) -> Result<&[u8]>;

    fn connections(&self) -> &Connections;
    fn drain(&self) -> Result<()>;
    fn take_wait_seconds(&mut self) -> Result<f64>;
    fn close(self: Box<Self>) -> Result<()>;
}

pub struct DevicePlanes<B: Backend, T: FftReal, K> {
    device: B,
    /// The grid's under `Slot::Wave`, and those of the slots that have others.
    lines: BTreeMap<Slot, Lines<B, T>>,
    kernels: K,
    planes: BTreeMap<Slot, Plane<B, T>>,
    /// Real values on their way to the file.
    reals: B::Buffer<f64>,
    /// The planes of the volume, likewise.
    ring: Plane<B, T>,
    downloader: Downloader,
}

impl<B: Backend, T: FftReal, K: Kernels<B, T>> DevicePlanes<B, T, K> {
    /// Collective.
    pub fn start(
        (device, site, team): (&B, &Site<'_>, &Comm),
        params: &Params,
        slabs: Slabs,
        ring_values: usize,
    ) -> Result<(Box<dyn Planes>, Fields)> {
        let widths = [
            (Slot::FarField, params.far_field.as_ref().map(|far| far.kept[X].len())),
            (Slot::Camera, params.camera.as_ref().map(|camera| camera.shape[X])),
        ];
        let narrowed = widths.into_iter().filter_map(|(slot, width)| Some((slot, slabs.with_width(width?))));
        let mut lines = BTreeMap::new();
        for (slot, slabs) in [(Slot::Wave, slabs)].into_iter().chain(narrowed) {
            lines.insert(slot, site.comm.agree(Lines::connect(device, site.cpu, team, slabs, site.halos))?);
        }
        let make = || {
            let (kernels, fields) = K::new(&lines[&Slot::Wave], params, &site.cpu.pool)?;
            let (reals, ring, downloader) =
                (device.zeros(1)?, device.zeros(ring_values)?, Downloader::default());
            let mut planes = Self {
                device: device.clone(),
                lines,
                kernels,
                planes: BTreeMap::new(),
                reals,
                ring,
                downloader,
            };
            [Slot::Wave, Slot::Spare].into_iter().try_for_each(|slot| planes.change(slot, |_, _| Ok(())))?;
            Ok((Box::new(planes) as Box<dyn Planes>, fields))
        };
        site.comm.agree(make())
    }

    /// Lends a plane beside the rest.
    fn change(
        &mut self,
        slot: Slot,
        work: impl FnOnce(&mut Self, &mut Plane<B, T>) -> Result<()>,
    ) -> Result<()> {
        let mut plane = self.planes.remove(&slot).map_or_else(|| self.lines[&layout_of(slot)].plane(), Ok)?;
        let outcome = work(self, &mut plane);
        self.planes.insert(slot, plane);
        outcome
    }

    fn make_room(&mut self, values: usize) -> Result<()> {
        if B::length(&self.reals) < values {
            self.reals = self.device.zeros(values)?;
        }
        Ok(())
    }
}

fn layout_of(slot: Slot) -> Slot {
    if matches!(slot, Slot::FarField | Slot::Camera) { slot } else { Slot::Wave }
}

fn operand<'a, B: Backend, T: FftReal>(
    lines: &'a BTreeMap<Slot, Lines<B, T>>,
    planes: &'a BTreeMap<Slot, Plane<B, T>>,
    Wave(slot, less): Wave,
) -> Operand<'a, B, T> {
    Operand { lines: &lines[&layout_of(slot)], plane: &planes[&slot], less: less.map(|less| &planes[&less]) }
}

/// The downloader takes the memory for a field of one row.
fn download<'a>(
    downloader: &'a mut Downloader,
    memory: Memory<'a>,
    precision: Precision,
    values: Range<usize>,
) -> Result<&'a [u8]> {
    let grid = Grid::of_cells([values.end.max(1), 1, 1], [1.0; 3], 2);
    let block = Block::new(&Split { grid, parts: [1; 3] }, 0, [Boundary::Periodic; 3], 0);
    let region = Region::new([values.start as isize..values.end as isize, 0..1, 0..1]);
    downloader.fetch(StoredField { block, precision, memory }, &region)
}

impl<B: Backend, T: FftReal, K: Kernels<B, T>> Planes for DevicePlanes<B, T, K> {
    fn slabs(&self, slot: Slot) -> Slabs {
        self.lines[&layout_of(slot)].slabs
    }

    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()> {
        self.kernels.set_scene(scene)
    }

    fn pass(&mut self, pass: &Pass, from: Slot, to: Slot) -> Result<()> {
        self.change(to, |own, to| {
            own.kernels.pass(&own.lines[&Slot::Wave], pass, own.planes.get(&from), to)
        })?;
        if pass.transposes { self.exchange(to) } else { Ok(()) }
    }

    fn swap(&mut self, first: Slot, second: Slot) {
        let swapped = [(first, self.planes.remove(&second)), (second, self.planes.remove(&first))];
        self.planes.extend(swapped.into_iter().filter_map(|(slot, plane)| Some((slot, plane?))));
    }

    fn copy(&mut self, from: Slot, to: Slot) -> Result<()> {
        self.change(to, |own, to| own.device.copy(&own.planes[&from], to))
    }

    fn fill(&mut self, to: Slot, profiles: &[Vec<Complex64>; 2]) -> Result<()> {
        self.change(to, |own, to| own.kernels.fill(&own.lines[&Slot::Wave], profiles, to))
    }

    fn project(&mut self, to: Slot) -> Result<()> {
        self.change(to, |own, to| own.kernels.project(&own.lines[&Slot::Wave], to))
    }

    fn write(&mut self, to: Slot, along: usize, lines: &Range<usize>, values: &[Complex64]) -> Result<()> {
        let values: Vec<_> = values.iter().copied().map(rounded).collect();
        self.change(to, |own, to| own.lines[&Slot::Wave].write(to, along, lines, &values))
    }

    fn read(&self, from: Slot, along: usize, lines: &Range<usize>) -> Result<Vec<Complex64>> {
        Ok(self.lines[&Slot::Wave]
            .read(&self.planes[&from], along, lines)?
            .iter()
            .copied()
            .map(in_f64)
            .collect())
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, from: Wave, to: Slot, placing: Placing) -> Result<()> {
        self.change(to, |own, plane| {
            let target = Target::Plane { lines: &own.lines[&layout_of(to)], plane, placing };
            own.kernels.sweep(sweep, operand(&own.lines, &own.planes, from), target)
        })
    }

    fn exchange(&mut self, slot: Slot) -> Result<()> {
        let both = self.lines.get_mut(&layout_of(slot)).zip(self.planes.get_mut(&slot));
        let (lines, plane) = both.expect("a plane is written before it is exchanged");
        lines.all_to_all.exchange(plane)
    }

    fn sums(&mut self, sweep: &Sweep<'_>, from: Wave, tally: Tally) -> Result<Vec<LineSums>> {
        let mut sums = Vec::new();
        self.kernels.sweep(
            sweep,
            operand(&self.lines, &self.planes, from),
            Target::Sums { tally, sums: &mut sums },
        )?;
        Ok(sums)
    }

    fn reduce(&mut self, sweep: &Sweep<'_>, from: Slot, count: usize, view: View) -> Result<()> {
        self.make_room(count * self.slabs(from).own(sweep.along).len())?;
        let target = Target::Reals { values: &mut self.reals, count, view };
        self.kernels.sweep(sweep, operand(&self.lines, &self.planes, from.into()), target)
    }

    fn fetch(&mut self, values: Range<usize>) -> Result<&[f64]> {
        if values.is_empty() {
            return Ok(&[]);
        }
        self.device.drain()?;
        let memory = self.device.memory(&mut self.reals, 0);
        download(&mut self.downloader, memory, Precision::F64, values).map(bytemuck::cast_slice)
    }

    fn view(&mut self, from: Slot, rows: Range<usize>, view: Option<View>) -> Result<&[f64]> {
        let count = rows.len() * self.slabs(from).shape[X] * if view.is_some() { 1 } else { 2 };
        self.make_room(count)?;
        self.kernels.view(&self.lines[&Slot::Wave], &self.planes[&from], rows, view, &mut self.reals)?;
        self.fetch(0..count)
    }

    fn accumulate(&mut self, from: Slot, view: View, to: Slot, part: usize) -> Result<()> {
        self.change(to, |own, to| {
            own.kernels.accumulate(&own.lines[&Slot::Wave], &own.planes[&from], view, to, part)
        })
    }

    fn block_means(&mut self, from: Slot, along: usize, start: usize) -> Result<()> {
        self.kernels.block_means(&self.lines[&Slot::Wave], &self.planes[&from], along, &mut self.ring, start)
    }

    fn fetch_ring(&mut self, values: Range<usize>) -> Result<&[u8]> {
        download(&mut self.downloader, self.device.memory(&mut self.ring, 0), T::PRECISION, values)
    }

    fn connections(&self) -> &Connections {
        &self.lines[&Slot::Wave].all_to_all.connections
    }

    fn drain(&self) -> Result<()> {
        self.device.drain()
    }

    fn take_wait_seconds(&mut self) -> Result<f64> {
        self.lines.values_mut().map(|lines| lines.all_to_all.take_wait_seconds()).sum()
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.lines.into_values().try_for_each(|lines| lines.all_to_all.close())
    }
}

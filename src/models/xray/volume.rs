//! The planes of the volume on their way to the file. A GPU fills some slots of a ring while the host empties others.

use std::collections::VecDeque;

use super::backend::{Backend, block_counts};
use super::outputs::{PlaneWriter, VOLUME};
use halite_base::Result;
use halite_device::{Device, Downloader};
use halite_grid::{Block, Boundary, Grid, Region, Sheet, Split, X, Y};
use halite_numerics::fourier::Spectral;
use halite_numerics::{Lines, Plane};

const RING_VALUES: usize = 1 << 22;
const MAX_SLOTS: usize = 1024;
/// The blocks that come to the host at once.
const LOT_BLOCKS: usize = 1 << 19;

pub struct Volume<D: Device, T: Spectral> {
    block: [usize; 2],
    ring: Plane<D, T>,
    slot_values: usize,
    slots: usize,
    first_slot: usize,
    /// The number of each plane in the ring, and the axis of its lines.
    staged: VecDeque<(usize, usize)>,
    /// How many of them are complete and may be read.
    sealed: usize,
    downloader: Downloader,
}

/// The values in a slot, and the slots. Whole planes get only one: the disk bounds them anyway.
pub fn ring_size(sheet: &Sheet, block: [usize; 2]) -> [usize; 2] {
    let blocks = [X, Y]
        .map(|along| block_counts(&Sheet { rank: 0, ..*sheet }, along, block).iter().product::<usize>());
    let slot = 3 * blocks[X].max(blocks[Y]);
    [slot, (RING_VALUES / slot).clamp(if block == [1, 1] { 1 } else { 2 }, MAX_SLOTS)]
}

impl<D: halite_exchange::HasTransport, T: Spectral> Volume<D, T> {
    pub fn new(lines: &Lines<D, T>, block: [usize; 2]) -> Result<Self> {
        let [slot_values, slots] = ring_size(&lines.sheet, block);
        let ring = lines.device.zeros(slot_values * slots)?;
        Ok(Self {
            block,
            ring,
            slot_values,
            slots,
            first_slot: 0,
            staged: VecDeque::new(),
            sealed: 0,
            downloader: Downloader::default(),
        })
    }

    /// Whether a batch may stage another plane. It leaves half the ring to the next.
    pub fn has_room(&self) -> bool {
        self.staged.len() < self.slots && self.staged.len() - self.sealed < self.slots.div_ceil(2)
    }

    /// A rank whose team rests gives no plane, and only keeps count.
    pub fn stage<B: Backend<T, Device = D>>(
        &mut self,
        number: usize,
        backend: &mut B,
        lines: &Lines<D, T>,
        plane: Option<(&Plane<D, T>, usize)>,
    ) -> Result<()> {
        let start = (self.first_slot + self.staged.len()) % self.slots * self.slot_values;
        self.staged.push_back((number, plane.map_or(X, |plane| plane.1)));
        plane.map_or(Ok(()), |plane| backend.block_means(lines, plane, self.block, (&mut self.ring, start)))
    }

    pub fn clear(&mut self) {
        (self.staged, self.sealed) = (VecDeque::new(), 0);
    }

    /// The device must be drained.
    pub fn seal(&mut self) -> bool {
        self.sealed = self.staged.len();
        self.sealed > 0
    }

    pub fn write_sealed(
        &mut self,
        lines: &Lines<D, T>,
        mut file: Option<&mut PlaneWriter<'_, '_>>,
    ) -> Result<()> {
        for (number, along) in self.staged.drain(..std::mem::take(&mut self.sealed)).collect::<Vec<_>>() {
            file.as_deref_mut().map_or(Ok(()), |file| self.write(lines, number, along, file))?;
            self.first_slot = (self.first_slot + 1) % self.slots;
        }
        Ok(())
    }

    fn write(
        &mut self,
        lines: &Lines<D, T>,
        number: usize,
        along: usize,
        file: &mut PlaneWriter<'_, '_>,
    ) -> Result<()> {
        let grid = Grid::of_cells([self.slot_values * self.slots, 1, 1], [1.0; 3], 2);
        let whole = Block::new(&Split { grid, parts: [1; 3] }, 0, [Boundary::Periodic; 3], 0);
        let ([width, count], first) = (
            block_counts(&lines.sheet, along, self.block),
            lines.sheet.own(along).start / self.block[1 - along],
        );
        let lot = (LOT_BLOCKS / width).max(1);
        for coarse in (0..count).step_by(lot).map(|start| start..count.min(start + lot)) {
            let [start, end] = [coarse.start, coarse.end]
                .map(|line| (self.first_slot * self.slot_values + 3 * width * line) as isize);
            let ring = lines.device.stored(&mut self.ring, whole, 0);
            let means: &[[T; 3]] =
                bytemuck::cast_slice(self.downloader.fetch(ring, &Region::new([start..end, 0..1, 0..1]))?);
            let across = first + coarse.start..first + coarse.end;
            let (ranges, order): (_, Vec<usize>) = match along {
                X => ([0..width, across], (0..means.len()).collect()),
                _ => (
                    [across, 0..width],
                    (0..width).flat_map(|row| (row..means.len()).step_by(width)).collect(),
                ),
            };
            for (name, parts) in VOLUME.into_iter().zip([0..2, 2..3]) {
                let values: Vec<f64> =
                    order.iter().flat_map(|&n| &means[n][parts.clone()]).map(|mean| mean.to_f64()).collect();
                file.write(name, Some(number), ranges.clone(), &values)?;
            }
        }
        Ok(())
    }
}

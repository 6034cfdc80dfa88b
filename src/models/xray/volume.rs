//! The planes of the volume on their way to the file. A GPU fills some slots of a ring while the host empties others.

use std::collections::VecDeque;

use super::outputs::{Depths, VOLUME};
use super::parts::{Part, PartWriter};
use super::slabs::{Slabs, pieces};
use super::waves::Waves;
use halite_base::Result;
use halite_device::Real;
use halite_grid::{Precision, X, Y};

const RING_VALUES: usize = 1 << 22;
const MAX_SLOTS: usize = 1024;
/// The blocks that come to the host at once.
const CHUNK_BLOCKS: usize = 1 << 19;

pub struct Volume {
    pub depths: Depths,
    slabs: Slabs,
    slot_values: usize,
    slots: usize,
    first_slot: usize,
    /// The number of each plane in the ring, and the axis of its lines.
    staged: VecDeque<(usize, usize)>,
    /// How many of them are complete and may be read.
    sealed: usize,
}

impl Volume {
    pub fn new(depths: Depths, slabs: Slabs, block: [usize; 2]) -> Self {
        let [rows, columns] = [X, Y].map(|along| Slabs { rank: 0, ..slabs }.coarse_counts(along, block));
        let slot_values = 3 * (rows[0] * rows[1]).max(columns[0] * columns[1]);
        // Whole planes get only one slot: the disk bounds them anyway.
        let slots = (RING_VALUES / slot_values).clamp(if block == [1, 1] { 1 } else { 2 }, MAX_SLOTS);
        Self { depths, slabs, slot_values, slots, first_slot: 0, staged: VecDeque::new(), sealed: 0 }
    }

    pub fn ring_values(&self) -> usize {
        self.slot_values * self.slots
    }

    /// Whether a batch may stage another plane. It leaves half the ring to the next.
    pub fn has_room(&self) -> bool {
        self.staged.len() < self.slots && self.staged.len() - self.sealed < self.slots.div_ceil(2)
    }

    /// Takes the plane where `slice` begins, if there is one. A rank whose team rests only keeps count.
    pub fn stage(&mut self, slice: usize, waves: &mut Waves, is_marching: bool) -> Result<()> {
        let Some(number) = self.depths.at(slice) else { return Ok(()) };
        let start = (self.first_slot + self.staged.len()) % self.slots * self.slot_values;
        self.staged.push_back((number, if is_marching { waves.block_means(slice, start)? } else { X }));
        Ok(())
    }

    pub fn clear(&mut self) {
        (self.staged, self.sealed) = (VecDeque::new(), 0);
    }

    /// The device must be drained.
    pub fn seal(&mut self) -> bool {
        self.sealed = self.staged.len();
        self.sealed > 0
    }

    /// The planes belong to a `point` of the scan, or else are dropped.
    pub fn write_sealed(
        &mut self,
        waves: &mut Waves,
        file: &mut PartWriter<'_, '_>,
        point: Option<usize>,
    ) -> Result<()> {
        for _ in 0..std::mem::take(&mut self.sealed) {
            point.map_or(Ok(()), |point| self.write_first(waves, file, point))?;
            self.staged.pop_front();
            self.first_slot = (self.first_slot + 1) % self.slots;
        }
        Ok(())
    }

    fn write_first(&mut self, waves: &mut Waves, file: &mut PartWriter<'_, '_>, item: usize) -> Result<()> {
        let ((number, along), precision) = (self.staged[0], file.params.precision);
        let [width, count] = self.slabs.coarse_counts(along, file.params.downsample);
        let first = self.slabs.own(along).start / file.params.downsample[1 - along];
        for lines in pieces(0..count, (CHUNK_BLOCKS / width).max(1)) {
            let place = |line: usize| self.first_slot * self.slot_values + 3 * width * line;
            let means = waves.planes.fetch_ring(place(lines.start)..place(lines.end))?;
            let arrays = match precision {
                Precision::F32 => in_rows::<f32>(bytemuck::cast_slice(means), along, width),
                Precision::F64 => in_rows::<f64>(bytemuck::cast_slice(means), along, width),
            };
            let across = first + lines.start..first + lines.end;
            let ranges = if along == X { [0..width, across] } else { [across, 0..width] };
            for (name, values) in VOLUME.into_iter().zip(arrays) {
                file.write(Part { name, item, place: Some(number), ranges: ranges.clone() }, &values)?;
            }
        }
        Ok(())
    }
}

/// The field and the intensity of lines of `width` blocks, row by row.
fn in_rows<T: Real>(means: &[[T; 3]], along: usize, width: usize) -> [Vec<f64>; 2] {
    let [mut field, mut intensity] = [2, 1].map(|parts| Vec::with_capacity(parts * means.len()));
    let stride = if along == X { 1 } else { width };
    for [re, im, square] in (0..stride).flat_map(|first| means[first..].iter().step_by(stride)) {
        field.extend([re.to_f64(), im.to_f64()]);
        intensity.push(square.to_f64());
    }
    [field, intensity]
}

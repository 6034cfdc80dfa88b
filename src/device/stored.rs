//! A stored field on either backend, and moving slabs of it to and from the host.

use super::Device;
use super::cpu::{Cpu, HostBuffer};
use super::cuda::{Cuda, DeviceBuffer, GpuSlice, PinnedBuffer, Stream};
use halite_base::Result;
use halite_comm::MessageMemory;
use halite_grid::{Block, BoxCopy, Precision, Region, View, X};

pub enum Memory<'a> {
    Host(&'a mut [u8]),
    Gpu(GpuSlice<'a>),
}

/// Regions are in global cells, and their values are dense, in C order.
pub struct StoredField<'a> {
    pub block: Block,
    pub precision: Precision,
    pub memory: Memory<'a>,
}

impl StoredField<'_> {
    pub fn write(&mut self, region: &Region, values: &[u8]) -> Result<()> {
        let (view, size) = self.bytes_of(region);
        match &mut self.memory {
            Memory::Host(field) => {
                BoxCopy { from: View::dense(0, size), to: view, size }.between(values, field)
            }
            Memory::Gpu(field) => field.upload_box(values, view, size)?,
        }
        Ok(())
    }

    /// Where a region lies and how large it is, with x counted in bytes.
    fn bytes_of(&self, region: &Region) -> (View, [usize; 3]) {
        let (local, bytes) = (region.relative_to(self.block.origin()), self.precision.bytes());
        assert_eq!(local.intersection(&self.block.padded()), local);
        let (View { start, row, plane }, mut size) = (self.block.view_from(local.start), local.size());
        size[X] *= bytes;
        (View { start: start * bytes, row: row * bytes, plane: plane * bytes }, size)
    }

    fn bytes(&self) -> usize {
        self.block.stored() * self.precision.bytes()
    }
}

/// Brings slabs to the host. From a GPU they come on a stream of their own, into pinned memory.
#[derive(Default)]
pub struct Downloader {
    host: Option<HostBuffer<u8>>,
    gpu: Option<(Stream, PinnedBuffer)>,
}

impl Downloader {
    /// No queued work may be writing to `field`.
    pub fn fetch<'a>(&'a mut self, field: StoredField<'a>, region: &Region) -> Result<&'a [u8]> {
        if region.is_empty() {
            return Ok(&[]);
        }
        let (view, size) = field.bytes_of(region);
        let (dense, bytes) = (View::dense(view.start, size), size.iter().product());
        match field.memory {
            Memory::Host(values) if view == dense => Ok(&values[view.start..][..bytes]),
            Memory::Host(values) => {
                let slab = self.host.take().filter(|slab| slab.len() >= bytes);
                let slab = self.host.insert(slab.map_or_else(|| HostBuffer::zeros(bytes), Ok)?);
                BoxCopy { from: view, to: View::dense(0, size), size }.between(values, slab);
                Ok(&slab[..bytes])
            }
            Memory::Gpu(field @ GpuSlice { cuda, .. }) => {
                let gpu = self.gpu.take().filter(|gpu| gpu.1.bytes() >= bytes);
                let make = || Ok((cuda.urgent_stream()?, PinnedBuffer::new(cuda, bytes)?));
                let (stream, slab) = self.gpu.insert(gpu.map_or_else(make, Ok)?);
                field.download_box(stream, view, size, slab)
            }
        }
    }
}

/// A second copy of a field on its backend, which can be read while the first is stepped.
pub struct Snapshot {
    block: Block,
    precision: Precision,
    copy: Room,
}

enum Room {
    Host(HostBuffer<u8>),
    Gpu(Cuda, DeviceBuffer<u8>),
}

impl Snapshot {
    /// `None` if there is no room.
    pub fn room_for(cuda: Option<&Cuda>, block: Block, precision: Precision) -> Option<Self> {
        let bytes = block.stored() * precision.bytes();
        let copy = match cuda {
            Some(cuda) => Room::Gpu(cuda.clone(), DeviceBuffer::zeros(cuda, bytes).ok()?),
            None => Room::Host(HostBuffer::zeros(bytes).ok()?),
        };
        Some(Self { block, precision, copy })
    }

    /// Returns once the copy is complete.
    pub fn take(&mut self, cpu: &Cpu, field: &StoredField<'_>) -> Result<()> {
        match (&field.memory, &mut self.copy) {
            (Memory::Host(values), Room::Host(copy)) => cpu.write(copy, 0, &values[..field.bytes()]),
            (Memory::Gpu(values), Room::Gpu(cuda, copy)) => {
                // SAFETY: `pointer` checks the field's length, and the copy ends below.
                unsafe { cuda.stream().copy(values.pointer(copy.len()), copy.pointer(), copy.len()) }?;
                cuda.stream().synchronize()
            }
            _ => unreachable!("a field stays on its backend"),
        }
    }

    pub fn field(&mut self) -> StoredField<'_> {
        let memory = match &mut self.copy {
            Room::Host(copy) => Memory::Host(copy),
            Room::Gpu(cuda, copy) => Memory::Gpu(GpuSlice::new(cuda, copy, 0)),
        };
        StoredField { block: self.block, precision: self.precision, memory }
    }
}

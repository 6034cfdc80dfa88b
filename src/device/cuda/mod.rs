//! The CUDA backend. The driver and NVRTC are loaded at run time, so the program starts without them.
//!
//! Only the thread that opened a card may use it, which the `Rc` inside every handle enforces.

mod box_copier;
mod cache;
mod card;
mod kernel;
mod layout;
mod memory;
mod nvrtc;
mod stream;

use std::rc::Rc;

use cudarc::driver::{DriverError, sys};

pub use self::box_copier::BoxCopier;
use self::card::Context;
pub use self::card::{Card, cards};
pub use self::kernel::{Argument, Kernel, Launch, Module};
pub use self::layout::{BlockLayout, TileLayout};
pub use self::memory::{Address, DeviceBuffer, IpcHandle, PeerMemory, PinnedBuffer};
pub(crate) use self::nvrtc::kernel_source;
pub use self::nvrtc::{Program, Source, version as nvrtc_version};
pub use self::stream::{Event, Stream};
use super::{Device, Real};
use crate::error::{Error, Result};
use crate::grid::{Block, Region, X, Y, Z};

#[derive(Clone)]
pub struct Cuda {
    context: Rc<Context>,
    /// Where all work is ordered, except an exchange in flight.
    pub stream: Stream,
}

impl Cuda {
    pub fn open(card: &Card) -> Result<Self> {
        let context = Rc::new(Context::open(card)?);
        Ok(Self { stream: Stream::new(&context, false)?, context })
    }

    pub fn card(&self) -> &Card {
        &self.context.card
    }

    pub fn free_memory(&self) -> Result<u64> {
        Ok(cudarc::driver::result::mem_get_info().or_cuda("ask for the free memory")?.0 as u64)
    }

    /// A stream whose kernels start ahead of the main stream's.
    pub fn urgent_stream(&self) -> Result<Stream> {
        Stream::new(&self.context, true)
    }

    /// Copies a region between a stored field and dense host values, and waits for it.
    fn copy_region<T: Real>(
        &self,
        field: Address,
        block: &Block,
        region: &Region,
        host: *mut T,
        upload: bool,
    ) -> Result<()> {
        use sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
        let (size, view, bytes) = (region.size(), block.view_from(region.start), size_of::<T>());
        let device = field.advanced(view.start * bytes).0;
        let on_device = (CU_MEMORYTYPE_DEVICE, view.row * bytes, view.plane / view.row);
        let on_host = (CU_MEMORYTYPE_HOST, size[X] * bytes, size[Y]);
        let (from, to) = if upload { (on_host, on_device) } else { (on_device, on_host) };
        let copy = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: from.0,
            srcHost: host.cast(),
            srcDevice: device,
            srcArray: std::ptr::null_mut(),
            reserved0: std::ptr::null_mut(),
            srcPitch: from.1,
            srcHeight: from.2,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: to.0,
            dstHost: host.cast(),
            dstDevice: device,
            dstArray: std::ptr::null_mut(),
            reserved1: std::ptr::null_mut(),
            dstPitch: to.1,
            dstHeight: to.2,
            WidthInBytes: size[X] * bytes,
            Height: size[Y],
            Depth: size[Z],
        };
        // SAFETY: the callers checked the host's length, and the copy ends before they return.
        let status = unsafe {
            // A pitch must be under 2 GiB, which a single row has no need of.
            match (size[Y] * size[Z], upload) {
                (1, true) => {
                    sys::cuMemcpyHtoDAsync_v2(device, host.cast(), copy.WidthInBytes, self.stream.raw())
                }
                (1, false) => {
                    sys::cuMemcpyDtoHAsync_v2(host.cast(), device, copy.WidthInBytes, self.stream.raw())
                }
                _ => sys::cuMemcpy3DAsync_v2(&copy, self.stream.raw()),
            }
        };
        status.result().or_cuda("copy a field")?;
        self.drain()
    }
}

impl Device for Cuda {
    type Buffer<T: Real> = DeviceBuffer<T>;
    type Queue = Stream;

    fn zeros<T: Real>(&self, length: usize) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::zeros(self, length)
    }

    fn write<T: Real>(
        &self,
        field: &mut DeviceBuffer<T>,
        block: &Block,
        region: &Region,
        values: &[T],
    ) -> Result<()> {
        assert_eq!(values.len(), region.cells());
        self.copy_region(field.address(), block, region, values.as_ptr().cast_mut(), true)
    }

    fn read<T: Real>(
        &self,
        field: &DeviceBuffer<T>,
        block: &Block,
        region: &Region,
        values: &mut [T],
    ) -> Result<()> {
        assert_eq!(values.len(), region.cells());
        self.copy_region(field.address(), block, region, values.as_mut_ptr(), false)
    }

    fn drain(&self) -> Result<()> {
        self.stream.synchronize()
    }
}

trait OrCuda<T> {
    fn or_cuda(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T> OrCuda<T> for std::result::Result<T, DriverError> {
    fn or_cuda(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let detail = error.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
            Error::failed(format!("CUDA could not {action}: {detail} ({:?})", error.0))
        })
    }
}

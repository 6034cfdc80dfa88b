//! The CUDA backend. The driver and NVRTC are loaded at run time, so the program starts without them.
//!
//! A thread other than the one that opened the GPU first calls [`Cuda::join`].

mod box_copier;
mod cache;
mod fft;
mod gpu;
mod graph;
mod kernel;
mod layout;
mod lists;
mod memory;
mod nccl;
mod nvrtc;
mod shadow;
mod signature;
mod stream;
mod strips;
mod transfer;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cudarc::driver::DriverError;
use include_dir::Dir;

pub use self::box_copier::BoxCopier;
pub use self::fft::LibraryFft;
pub use self::gpu::{Gpu, ask_for_few_queues, gpus};
pub use self::graph::Graph;
pub use self::kernel::{Kernel, Launch, Module};
pub use self::layout::{BlockLayout, TileLayout};
pub use self::memory::{DeviceBuffer, IpcHandle, PeerMemory, PinnedBuffer, Pointer};
pub use self::nccl::{Nccl, NcclId, version as nccl_version};
pub use self::nvrtc::{Program, version as nvrtc_version};
pub use self::shadow::Shadow;
pub use self::signature::{Assertions, CudaType, Parameters};
pub use self::stream::{Event, Flag, Stream};
pub use self::strips::Strips;
pub use self::transfer::GpuSlice;
use super::{Device, Memory, Real, Value};
use halite_base::{Error, Result};
use halite_comm::watch::{Wait, waiting};

#[derive(Clone)]
pub struct Cuda {
    gpu: Arc<Gpu>,
    kernels: &'static Dir<'static>,
    stream: Stream,
    /// Loaded when it is first needed.
    list_copier: Arc<OnceLock<lists::Copier>>,
}

impl Cuda {
    pub fn open(gpu: &Gpu, kernels: &'static Dir<'static>) -> Result<Self> {
        gpu.activate().or_cuda(format_args!("open GPU {}", gpu.number))?;
        let stream = Stream::new(gpu, false)?;
        Ok(Self { gpu: Arc::new(gpu.clone()), kernels, stream, list_copier: Arc::default() })
    }

    /// Lets the calling thread use this GPU too.
    pub fn join(&self) -> Result<()> {
        self.gpu.activate().or_cuda(format_args!("open GPU {}", self.gpu.number))
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Where all work is ordered, except an exchange in flight.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub fn free_memory(&self) -> Result<u64> {
        Ok(cudarc::driver::result::mem_get_info().or_cuda("ask for the free memory")?.0 as u64)
    }

    /// A stream whose kernels start ahead of the main stream's.
    pub fn urgent_stream(&self) -> Result<Stream> {
        Stream::new(&self.gpu, true)
    }
}

impl Device for Cuda {
    type Buffer<T: Value> = DeviceBuffer<T>;
    type Queue = Stream;

    fn queue(&self) -> Stream {
        self.stream.clone()
    }

    fn as_cuda(&self) -> Option<&Cuda> {
        Some(self)
    }

    fn drain(&self) -> Result<()> {
        self.stream.synchronize()
    }

    fn zeros<T: Value>(&self, length: usize) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::zeros(self, length)
    }

    fn length<T: Value>(buffer: &DeviceBuffer<T>) -> usize {
        buffer.len()
    }

    fn write<T: Value>(&self, buffer: &mut DeviceBuffer<T>, start: usize, values: &[T]) -> Result<()> {
        buffer.upload(start, values)
    }

    fn read<'a, T: Value>(&self, buffer: &'a DeviceBuffer<T>, range: Range<usize>) -> Result<Cow<'a, [T]>> {
        let mut values = vec![T::zeroed(); range.len()];
        buffer.download(range.start, &mut values).map(|()| values.into())
    }

    fn gather<T: Value>(&self, buffer: &DeviceBuffer<T>, places: &[usize]) -> Result<Vec<T>> {
        let list = self.zeros(places.len())?;
        lists::copy(self, buffer, places, &list, true)?;
        self.read(&list, 0..places.len()).map(Cow::into_owned)
    }

    fn scatter<T: Value>(&self, buffer: &mut DeviceBuffer<T>, places: &[usize], values: &[T]) -> Result<()> {
        lists::copy(self, buffer, places, &self.holding(values)?, false)
    }

    fn copy<T: Value>(&self, from: &DeviceBuffer<T>, to: &mut DeviceBuffer<T>) -> Result<()> {
        assert_eq!(from.len(), to.len());
        // SAFETY: both buffers have that many values, and the host reaches them only through this stream.
        unsafe { self.stream.copy(from.pointer(), to.pointer(), from.len()) }
    }

    fn memory<'a, T: Real>(&'a self, buffer: &'a mut DeviceBuffer<T>, start: usize) -> Memory<'a> {
        Memory::Gpu(GpuSlice::new(self, buffer, start))
    }
}

/// For a call that waits for the GPU. Any call that queues work may, since queues are finite.
fn blocking<T>(call: impl FnOnce() -> T) -> T {
    waiting(Wait::Gpu, call)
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

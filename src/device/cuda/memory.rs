//! Device memory, pinned host memory, and other processes' device memory.

use std::marker::PhantomData;
use std::rc::Rc;

use bytemuck::Pod;
use cudarc::driver::{result, sys};
use serde::{Deserialize, Serialize};

use super::{Context, Cuda, OrCuda, Stream};
use halite_base::Result;
use halite_base::text;
use halite_comm::MessageMemory;

/// A pointer, as kernels and copies take it.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct Address(pub(super) sys::CUdeviceptr);

impl Address {
    pub const NULL: Self = Self(0);

    pub fn advanced(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

pub struct DeviceBuffer<T> {
    address: Address,
    length: usize,
    /// Exported memory must outlive its importers, so only `unshare` lets it be freed.
    shared: bool,
    stream: Stream,
    values: PhantomData<T>,
}

impl<T: Copy> DeviceBuffer<T> {
    pub fn zeros(cuda: &Cuda, length: usize) -> Result<Self> {
        let bytes = (length * size_of::<T>()).max(1);
        // SAFETY: the memory is cleared before use. It is not pool memory, which IPC cannot share.
        let address = unsafe { result::malloc_sync(bytes) }
            .or_cuda(format_args!("allocate {} on the GPU", text::bytes(bytes as u64)))?;
        let stream = cuda.stream.clone();
        let mut buffer =
            Self { address: Address(address), length, shared: false, stream, values: PhantomData };
        buffer.clear_first(length)?;
        buffer.stream.synchronize()?;
        Ok(buffer)
    }

    pub fn holding(cuda: &Cuda, values: &[T]) -> Result<Self> {
        let buffer = Self::zeros(cuda, values.len())?;
        buffer.upload(0, values).map(|()| buffer)
    }

    /// Sets the values from `start` on, after the main stream's work, and waits for that.
    pub fn upload(&self, start: usize, values: &[T]) -> Result<()> {
        assert!(start + values.len() <= self.length);
        if !values.is_empty() {
            // SAFETY: the range was checked, and the copy ends before `values` is given back.
            unsafe { result::memcpy_htod_async(self.at(start).0, values, self.stream.raw()) }
                .or_cuda("upload")?;
        }
        self.stream.synchronize()
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// The address of a value.
    pub fn at(&self, index: usize) -> Address {
        assert!(index <= self.length);
        self.address.advanced(index * size_of::<T>())
    }

    pub fn len(&self) -> usize {
        self.length
    }

    /// Queues zeroing on the main stream.
    pub fn clear_first(&mut self, count: usize) -> Result<()> {
        assert!(count <= self.length);
        // SAFETY: the range was checked.
        unsafe { result::memset_d8_async(self.address.0, 0, count * size_of::<T>(), self.stream.raw()) }
            .or_cuda("clear memory")
    }

    /// The first `N` values, once the main stream's work is done.
    pub fn first<const N: usize>(&self) -> Result<[T; N]>
    where
        T: Pod,
    {
        let mut values = [T::zeroed(); N];
        self.download(0, &mut values).map(|()| values)
    }

    /// The values from `start` on, once the main stream's work is done.
    pub fn download(&self, start: usize, values: &mut [T]) -> Result<()>
    where
        T: Pod,
    {
        assert!(start + values.len() <= self.length);
        if !values.is_empty() {
            // SAFETY: the range was checked, and the copy ends before `values` is given back.
            unsafe { result::memcpy_dtoh_async(values, self.at(start).0, self.stream.raw()) }
                .or_cuda("download")?;
        }
        self.stream.synchronize()
    }

    /// A handle by which another process on this node can open the memory.
    pub fn share(&mut self) -> Result<IpcHandle> {
        let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
        // SAFETY: the address starts an allocation.
        unsafe { sys::cuIpcGetMemHandle(&mut handle, self.address.0) }
            .result()
            .or_cuda("share memory through IPC")?;
        self.shared = true;
        Ok(IpcHandle(bytemuck::cast_slice(&handle.reserved).to_vec()))
    }

    /// Declares that every other process has closed the memory.
    pub fn unshare(&mut self) {
        self.shared = false;
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        if !self.shared {
            // SAFETY: this is the only owner, and the call waits for the GPU's work.
            unsafe { result::free_sync(self.address.0) }.ok();
        }
    }
}

// SAFETY: the allocation stays in place until it is dropped.
unsafe impl<T> MessageMemory for DeviceBuffer<T> {
    const ON_HOST: bool = false;

    fn address(&mut self) -> *mut u8 {
        self.address.0 as *mut u8
    }

    fn bytes(&self) -> usize {
        self.length * size_of::<T>()
    }
}

/// Host memory that the GPU copies to and from without the processor's help.
pub struct PinnedBuffer {
    start: *mut u8,
    bytes: usize,
    _context: Rc<Context>,
}

impl PinnedBuffer {
    pub fn new(cuda: &Cuda, bytes: usize) -> Result<Self> {
        // SAFETY: no byte is read before a copy or MPI has written it.
        let start = unsafe { result::malloc_host(bytes.max(1), 0) }
            .or_cuda(format_args!("pin {} of host memory", text::bytes(bytes as u64)))?;
        Ok(Self { start: start.cast(), bytes, _context: cuda.context.clone() })
    }

    pub fn address(&self) -> Address {
        Address(self.start as u64)
    }

    pub fn len(&self) -> usize {
        self.bytes
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and the call waits for the GPU's work.
        unsafe { result::free_host(self.start.cast()) }.ok();
    }
}

// SAFETY: the allocation stays in place until it is dropped.
unsafe impl MessageMemory for PinnedBuffer {
    const ON_HOST: bool = true;

    fn address(&mut self) -> *mut u8 {
        self.start
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IpcHandle(Vec<u8>);

/// Another process's device memory, opened here.
pub struct PeerMemory {
    address: Address,
    _context: Rc<Context>,
}

impl PeerMemory {
    pub fn open(cuda: &Cuda, handle: &IpcHandle) -> Result<Self> {
        let mut raw = sys::CUipcMemHandle { reserved: [0; 64] };
        raw.reserved.copy_from_slice(bytemuck::cast_slice(&handle.0));
        let enable_peer_access = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        let mut address = 0;
        // SAFETY: the driver checks the handle.
        let status = unsafe { sys::cuIpcOpenMemHandle_v2(&mut address, raw, enable_peer_access) };
        status.result().or_cuda("open a neighbor's memory through IPC")?;
        Ok(Self { address: Address(address), _context: cuda.context.clone() })
    }

    pub fn address(&self) -> Address {
        self.address
    }
}

impl Drop for PeerMemory {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and the streams that write here have been drained.
        unsafe { sys::cuIpcCloseMemHandle(self.address.0) };
    }
}

//! Device memory, pinned host memory, and other processes' device memory.

use std::cell::Cell;
use std::marker::PhantomData;

use bytemuck::Pod;
use cudarc::driver::{result, sys};
use serde::{Deserialize, Serialize};

use super::{Cuda, OrCuda, Stream, blocking};
use halite_base::{Result, text};
use halite_comm::MessageMemory;

/// Where values lie, as kernels and copies take it. Like a raw pointer, it is safe to make and unsafe to use.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct Pointer<T>(pub(super) sys::CUdeviceptr, PhantomData<T>);

impl<T> Pointer<T> {
    pub const NULL: Self = Self(0, PhantomData);

    /// The place `count` values further on.
    pub fn offset(self, count: usize) -> Self {
        Self(self.0 + (count * size_of::<T>()) as u64, PhantomData)
    }

    pub fn cast<U>(self) -> Pointer<U> {
        Pointer(self.0, PhantomData)
    }
}

pub struct DeviceBuffer<T> {
    start: Pointer<T>,
    length: usize,
    /// Exported memory must outlive its importers, so only `unshare` lets it be freed.
    shared: Cell<bool>,
    stream: Stream,
}

impl<T: Copy> DeviceBuffer<T> {
    pub fn pointer(&self) -> Pointer<T> {
        self.start
    }

    /// Where a value lies.
    pub fn at(&self, index: usize) -> Pointer<T> {
        assert!(index <= self.length);
        self.start.offset(index)
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn zeros(cuda: &Cuda, length: usize) -> Result<Self> {
        let bytes = length.saturating_mul(size_of::<T>()).max(1);
        // SAFETY: the memory is cleared before use. It is not pool memory, which IPC cannot share.
        let address = blocking(|| unsafe { result::malloc_sync(bytes) })
            .or_cuda(format_args!("allocate {} on the GPU", text::bytes(bytes as u64)))?;
        let stream = cuda.stream.clone();
        let mut buffer = Self { start: Pointer(address, PhantomData), length, shared: false.into(), stream };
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
        assert!(start <= self.length && values.len() <= self.length - start);
        if !values.is_empty() {
            // SAFETY: the range was checked, and the copy ends before `values` is given back.
            blocking(|| unsafe { result::memcpy_htod_async(self.at(start).0, values, self.stream.raw()) })
                .or_cuda("upload")?;
        }
        self.stream.synchronize()
    }

    /// Queues zeroing on the main stream.
    pub fn clear_first(&mut self, count: usize) -> Result<()> {
        assert!(count <= self.length);
        // SAFETY: the range was checked.
        blocking(|| unsafe {
            result::memset_d8_async(self.start.0, 0, count * size_of::<T>(), self.stream.raw())
        })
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
        assert!(start <= self.length && values.len() <= self.length - start);
        if !values.is_empty() {
            // SAFETY: the range was checked, and the copy ends before `values` is given back.
            blocking(|| unsafe { result::memcpy_dtoh_async(values, self.at(start).0, self.stream.raw()) })
                .or_cuda("download")?;
        }
        self.stream.synchronize()
    }

    /// A handle by which another process on this node can open the memory.
    pub fn share(&self) -> Result<IpcHandle> {
        let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
        // SAFETY: the address starts an allocation.
        unsafe { sys::cuIpcGetMemHandle(&mut handle, self.start.0) }
            .result()
            .or_cuda("share memory through IPC")?;
        self.shared.set(true);
        Ok(IpcHandle(bytemuck::cast_slice(&handle.reserved).to_vec()))
    }

    /// Declares that every other process has closed the memory.
    ///
    /// # Safety
    /// It must be so, as the memory can then be freed.
    pub unsafe fn unshare(&self) {
        self.shared.set(false);
    }
}

impl<T> Drop for DeviceBuffer<T> {
    fn drop(&mut self) {
        if !self.shared.get() {
            // SAFETY: this is the only owner, and the call waits for the GPU's work.
            blocking(|| unsafe { result::free_sync(self.start.0) }).ok();
        }
    }
}

// SAFETY: the allocation stays in place until it is dropped.
unsafe impl<T> MessageMemory for DeviceBuffer<T> {
    const ON_HOST: bool = false;

    fn address(&mut self) -> *mut u8 {
        self.start.0 as *mut u8
    }

    fn bytes(&self) -> usize {
        self.length * size_of::<T>()
    }
}

/// Host memory that the GPU copies to and from without the processor's help.
pub struct PinnedBuffer {
    start: *mut u8,
    bytes: usize,
    _cuda: Cuda,
}

impl PinnedBuffer {
    pub fn new(cuda: &Cuda, bytes: usize) -> Result<Self> {
        // SAFETY: no byte is read before a copy, MPI or the host has written it.
        let start = blocking(|| unsafe { result::malloc_host(bytes.max(1), 0) })
            .or_cuda(format_args!("pin {} of host memory", text::bytes(bytes as u64)))?;
        Ok(Self { start: start.cast(), bytes, _cuda: cuda.clone() })
    }

    pub fn pointer(&self) -> Pointer<u8> {
        Pointer(self.start as u64, PhantomData)
    }

    /// Its first word, which a stream may be setting meanwhile.
    pub fn flag(&self) -> u32 {
        assert!(self.bytes >= size_of::<u32>());
        // SAFETY: the allocation is aligned and long enough, and a stream writes a word whole.
        unsafe { self.start.cast::<u32>().read_volatile() }
    }

    /// For the host to fill.
    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: the buffer owns these bytes, and whoever queues a copy of them vouches that the host leaves them alone.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

// SAFETY: the buffer owns its memory, which belongs to the process and not to a thread.
unsafe impl Send for PinnedBuffer {}
// SAFETY: a shared reference gives only the address.
unsafe impl Sync for PinnedBuffer {}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and the call waits for the GPU's work.
        blocking(|| unsafe { result::free_host(self.start.cast()) }).ok();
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
    start: Pointer<u8>,
    _cuda: Cuda,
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
        Ok(Self { start: Pointer(address, PhantomData), _cuda: cuda.clone() })
    }

    pub fn pointer(&self) -> Pointer<u8> {
        self.start
    }
}

impl Drop for PeerMemory {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and whoever queued a copy here has vouched that it is done.
        blocking(|| unsafe { sys::cuIpcCloseMemHandle(self.start.0) });
    }
}

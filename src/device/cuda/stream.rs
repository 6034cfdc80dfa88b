//! Streams, and the events and flags that order them.

use std::sync::Arc;

use cudarc::driver::{result, sys};

use super::{Cuda, Gpu, OrCuda, Pointer};
use halite_base::Result;

struct OwnedStream {
    raw: sys::CUstream,
    flushes_remote_writes: bool,
}

// SAFETY: the driver lets any thread use a stream, and the handle itself never changes.
unsafe impl Send for OwnedStream {}
// SAFETY: as above.
unsafe impl Sync for OwnedStream {}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        // SAFETY: this is the last handle; the driver finishes queued work first.
        unsafe { result::stream::destroy(self.raw) }.ok();
    }
}

#[derive(Clone)]
pub struct Stream(Arc<OwnedStream>);

impl Stream {
    pub(super) fn new(gpu: &Gpu, urgent: bool) -> Result<Self> {
        let (least, greatest) = result::stream::get_priority_range().or_cuda("list stream priorities")?;
        let priority = if urgent { greatest } else { least };
        let raw = result::stream::create_with_priority(result::stream::StreamKind::NonBlocking, priority);
        let raw = raw.or_cuda("create a stream")?;
        Ok(Self(Arc::new(OwnedStream { raw, flushes_remote_writes: gpu.flushes_remote_writes })))
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.0.raw
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { result::stream::synchronize(self.raw()) }.or_cuda("finish its work")
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { result::event::record(event.raw, self.raw()) }.or_cuda("record an event")
    }

    /// Holds this stream's later work until all that `other` has now is done.
    pub fn follow(&self, other: &Stream, through: &Event) -> Result<()> {
        other.record(through)?;
        // SAFETY: both handles are live.
        unsafe { sys::cuStreamWaitEvent(self.raw(), through.raw, 0) }.result().or_cuda("order two streams")
    }

    /// Copies between any two of device, pinned and peer memory.
    ///
    /// # Safety
    /// Both places must have `count` values, which the host leaves alone until the copy is done.
    pub unsafe fn copy<T>(&self, from: Pointer<T>, to: Pointer<T>, count: usize) -> Result<()> {
        let bytes = count * size_of::<T>();
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for both places.
        unsafe { sys::cuMemcpyAsync(to.0, from.0, bytes, self.raw()) }.result().or_cuda("copy memory")
    }

    /// Sets a 32-bit flag, after everything earlier in this stream has become visible.
    ///
    /// # Safety
    /// The flag must be allocated.
    pub unsafe fn raise_flag(&self, flag: Pointer<u32>, value: u32) -> Result<()> {
        // SAFETY: the caller vouches for the flag.
        unsafe { sys::cuStreamWriteValue32_v2(self.raw(), flag.0, value, 0) }.result().or_cuda("set a flag")
    }

    /// Holds this stream until a flag has reached `value`. The comparison survives wrapping around.
    ///
    /// # Safety
    /// The flag must be allocated.
    pub unsafe fn await_flag(&self, flag: Pointer<u32>, value: u32) -> Result<()> {
        use sys::CUstreamWaitValue_flags::{CU_STREAM_WAIT_VALUE_FLUSH, CU_STREAM_WAIT_VALUE_GEQ};
        let flush = if self.0.flushes_remote_writes { CU_STREAM_WAIT_VALUE_FLUSH as u32 } else { 0 };
        // SAFETY: the caller vouches for the flag.
        unsafe {
            sys::cuStreamWaitValue32_v2(self.raw(), flag.0, value, CU_STREAM_WAIT_VALUE_GEQ as u32 | flush)
        }
        .result()
        .or_cuda("await a flag")
    }
}

/// Making one takes a `Cuda`, as proof that this thread has opened a GPU.
pub struct Event {
    raw: sys::CUevent,
}

impl Event {
    pub fn new(_: &Cuda) -> Result<Self> {
        Self::with_flags(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    /// An event that also notes the time, and is slower to record.
    pub fn timed(_: &Cuda) -> Result<Self> {
        Self::with_flags(sys::CUevent_flags::CU_EVENT_DEFAULT)
    }

    fn with_flags(flags: sys::CUevent_flags) -> Result<Self> {
        Ok(Self { raw: result::event::create(flags).or_cuda("create an event")? })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { result::event::synchronize(self.raw) }.or_cuda("finish its work")
    }

    /// Both events must be timed, recorded and complete.
    pub fn seconds_since(&self, earlier: &Event) -> Result<f64> {
        // SAFETY: both events are live.
        let milliseconds =
            unsafe { result::event::elapsed(earlier.raw, self.raw) }.or_cuda("time two events")?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the only handle.
        unsafe { result::event::destroy(self.raw) }.ok();
    }
}

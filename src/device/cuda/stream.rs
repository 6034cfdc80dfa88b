//! Streams, and the events and flags that order them.

use std::sync::Arc;

use cudarc::driver::{result, sys};

use super::{Cuda, Gpu, OrCuda, Pointer, blocking};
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
        blocking(|| unsafe { result::stream::synchronize(self.raw()) }).or_cuda("finish its work")
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are live.
        blocking(|| unsafe { result::event::record(event.raw, self.raw()) }).or_cuda("record an event")
    }

    /// Holds this stream's later work until all that `other` has now is done.
    pub fn follow(&self, other: &Stream, through: &Event) -> Result<()> {
        other.record(through)?;
        // SAFETY: both handles are live.
        blocking(|| unsafe { sys::cuStreamWaitEvent(self.raw(), through.raw, 0) })
            .result()
            .or_cuda("order two streams")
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
        blocking(|| unsafe { sys::cuMemcpyAsync(to.0, from.0, bytes, self.raw()) })
            .result()
            .or_cuda("copy memory")
    }

    /// Queues waits for flags and writes to them, which happen in their order.
    ///
    /// # Safety
    /// The flags must be allocated.
    pub unsafe fn signal(&self, flags: impl IntoIterator<Item = Flag>) -> Result<()> {
        let mut operations =
            flags.into_iter().map(|flag| flag.operation(self.0.flushes_remote_writes)).peekable();
        while operations.peek().is_some() {
            let mut batch = [sys::CUstreamBatchMemOpParams { pad: [0; 6] }; FLAGS_IN_BATCH];
            let count =
                batch.iter_mut().zip(&mut operations).map(|(place, operation)| *place = operation).count();
            // SAFETY: the caller vouches for the flags, and the driver copies the batch.
            blocking(|| unsafe {
                sys::cuStreamBatchMemOp_v2(self.raw(), count as u32, batch.as_mut_ptr(), 0)
            })
            .result()
            .or_cuda("set or await a flag")?;
        }
        Ok(())
    }

    /// Whether its work goes into a graph.
    pub fn is_recording(&self) -> Result<bool> {
        let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is live.
        unsafe { sys::cuStreamIsCapturing(self.raw(), &mut status) }.result().or_cuda("describe a stream")?;
        Ok(status != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }
}

const FLAGS_IN_BATCH: usize = 32;

/// What a stream does with a word in device, pinned or peer memory.
#[derive(Clone, Copy)]
pub enum Flag {
    /// Holds the stream until the word has this value.
    Await(Pointer<u32>, u32),
    /// Sets it, once everything earlier in the stream has become visible.
    Set(Pointer<u32>, u32),
}

impl Flag {
    fn operation(self, flushes_remote_writes: bool) -> sys::CUstreamBatchMemOpParams {
        use sys::CUstreamBatchMemOpType::{CU_STREAM_MEM_OP_WAIT_VALUE_32, CU_STREAM_MEM_OP_WRITE_VALUE_32};
        use sys::CUstreamWaitValue_flags::{CU_STREAM_WAIT_VALUE_EQ, CU_STREAM_WAIT_VALUE_FLUSH};
        let flush = if flushes_remote_writes { CU_STREAM_WAIT_VALUE_FLUSH as u32 } else { 0 };
        let (operation, word, value, flags) = match self {
            Self::Await(word, value) => {
                (CU_STREAM_MEM_OP_WAIT_VALUE_32, word, value, CU_STREAM_WAIT_VALUE_EQ as u32 | flush)
            }
            Self::Set(word, value) => (CU_STREAM_MEM_OP_WRITE_VALUE_32, word, value, 0),
        };
        // Waits and writes have the same layout, in which each field starts a word.
        sys::CUstreamBatchMemOpParams { pad: [operation as u64, word.0, value.into(), flags.into(), 0, 0] }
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
        blocking(|| unsafe { result::event::synchronize(self.raw) }).or_cuda("finish its work")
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

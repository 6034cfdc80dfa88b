//! Launches that are recorded once, and then repeated at a quarter of the cost.

use cudarc::driver::sys;

use super::{OrCuda, Stream};
use crate::error::Result;

/// It keeps the arguments as they were, so the kernels and the memory that they name must outlive it.
pub struct Graph {
    raw: sys::CUgraphExec,
    stream: Stream,
}

impl Graph {
    /// Records, and does not run, what `work` queues on `stream`.
    pub fn record(stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (mut graph, mut raw) = (std::ptr::null_mut(), std::ptr::null_mut());
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is live, and the capture ends below whatever `work` returns.
        unsafe { sys::cuStreamBeginCapture_v2(stream.raw(), mode) }.result().or_cuda("record a graph")?;
        let queued = work();
        // SAFETY: the graph is used only if the capture gave one, and is not used once destroyed.
        unsafe {
            queued
                .and(sys::cuStreamEndCapture(stream.raw(), &mut graph).result().or_cuda("record a graph"))?;
            let made = sys::cuGraphInstantiateWithFlags(&mut raw, graph, 0);
            sys::cuGraphDestroy(graph);
            made.result().or_cuda("prepare a graph")?;
        }
        Ok(Self { raw, stream: stream.clone() })
    }

    pub fn launch(&self) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { sys::cuGraphLaunch(self.raw, self.stream.raw()) }.result().or_cuda("launch a graph")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the only handle; the driver finishes queued work first.
        unsafe { sys::cuGraphExecDestroy(self.raw) };
    }
}

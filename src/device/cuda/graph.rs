//! Launches that are recorded and then queued together, at a quarter of the cost.

use cudarc::driver::sys;

use super::{OrCuda, Stream, blocking};
use halite_base::Result;

/// `CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY`, without which an exchange would wait behind the interior.
const KEEP_PRIORITIES: u64 = 8;

struct Recording(sys::CUgraph);

impl Recording {
    fn of(stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (mut graph, mode) =
            (std::ptr::null_mut(), sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
        // SAFETY: the stream is live, and the capture ends below whatever `work` returns.
        unsafe { sys::cuStreamBeginCapture_v2(stream.raw(), mode) }.result().or_cuda("record a graph")?;
        let queued = work();
        // SAFETY: the graph is used only if the capture gave one.
        let ended = unsafe { sys::cuStreamEndCapture(stream.raw(), &mut graph) }
            .result()
            .or_cuda("record a graph")
            .map(|()| Self(graph));
        queued.and(ended)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // SAFETY: this is the only handle, and a graph that was prepared from it is a copy.
        unsafe { sys::cuGraphDestroy(self.0) };
    }
}

/// It keeps the arguments as they were.
pub struct Graph {
    raw: sys::CUgraphExec,
    stream: Stream,
}

impl Graph {
    /// Records, and does not run, what `work` queues on `stream`.
    pub fn record(stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        Self::prepare(stream, &Recording::of(stream, work)?)
    }

    /// Launches what `work` queues as a graph. If that differs from the last only in its arguments, it is quickly made.
    pub fn replay(last: &mut Option<Self>, stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let recording = Recording::of(stream, work)?;
        let graph = match last.take().filter(|graph| graph.update(&recording)) {
            Some(graph) => graph,
            None => Self::prepare(stream, &recording)?,
        };
        // SAFETY: the graph was recorded just now, from calls that vouched for their memory. CUDA refuses to
        // free any during a recording.
        unsafe { last.insert(graph).launch() }
    }

    fn prepare(stream: &Stream, recording: &Recording) -> Result<Self> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: the recording is live.
        blocking(|| unsafe { sys::cuGraphInstantiateWithFlags(&mut raw, recording.0, KEEP_PRIORITIES) })
            .result()
            .or_cuda("prepare a graph")?;
        Ok(Self { raw, stream: stream.clone() })
    }

    /// Whether it could. Launches that are already queued keep their arguments.
    fn update(&self, recording: &Recording) -> bool {
        let mut details = std::mem::MaybeUninit::uninit();
        // SAFETY: both handles are live, and the call only writes the details.
        blocking(|| unsafe { sys::cuGraphExecUpdate_v2(self.raw, recording.0, details.as_mut_ptr()) })
            .result()
            .is_ok()
    }

    /// # Safety
    /// The kernels and the memory that were recorded must still be there.
    pub unsafe fn launch(&self) -> Result<()> {
        // SAFETY: both handles are live.
        blocking(|| unsafe { sys::cuGraphLaunch(self.raw, self.stream.raw()) })
            .result()
            .or_cuda("launch a graph")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the only handle; the driver finishes queued work first.
        unsafe { sys::cuGraphExecDestroy(self.raw) };
    }
}

//! A fixed list of box copies, done by one launch of `kernels/copy_boxes.cu`.

use halite_base::Result;
use halite_comm::MessageMemory;
use halite_grid::{BoxCopy, Precision, View};

use super::{Cuda, DeviceBuffer, Kernel, Launch, Pointer, Program, Stream};
use crate::mirror;

const THREADS: usize = 256;
const CELLS_PER_THREAD: usize = 8;
/// Boxes are cut to this size, so that all take about as long.
const MAX_BOX_CELLS: usize = 1 << 16;
const MAX_GRID_HEIGHT: usize = 65_535;

mirror!(View as View { start, row, plane });
mirror!(BoxCopy as BoxCopy { from, to, size });

type CopyBoxes = Kernel<(Pointer<u8>, Pointer<u8>, Pointer<BoxCopy>, u32)>;

pub struct BoxCopier {
    /// `None` if there is nothing to copy.
    work: Option<(CopyBoxes, Launch, DeviceBuffer<BoxCopy>)>,
    /// How many bytes the copies reach into their source and their target.
    ends: [usize; 2],
}

impl BoxCopier {
    pub fn kernel(cuda: &Cuda, precision: Precision) -> Result<CopyBoxes> {
        let program = if precision == Precision::F32 { Program::new::<f32> } else { Program::new::<f64> };
        Kernel::load(cuda, program("copy_boxes.cu"), "copy_boxes")
    }

    pub fn new(cuda: &Cuda, precision: Precision, copies: &[BoxCopy]) -> Result<Self> {
        let boxes: Vec<BoxCopy> = copies.iter().flat_map(|copy| copy.pieces(MAX_BOX_CELLS)).collect();
        let ends = boxes.iter().fold([0; 2], |[from, to], copy| {
            [from.max(copy.from.end(copy.size)), to.max(copy.to.end(copy.size))]
        });
        let ends = ends.map(|end| end.saturating_mul(precision.bytes()));
        let Some(largest) = boxes.iter().map(BoxCopy::cells).max() else {
            return Ok(Self { work: None, ends });
        };
        let blocks = [largest.div_ceil(THREADS * CELLS_PER_THREAD), boxes.len().min(MAX_GRID_HEIGHT)];
        let launch = Launch { blocks, threads: [THREADS, 1] };
        Ok(Self {
            work: Some((Self::kernel(cuda, precision)?, launch, DeviceBuffer::holding(cuda, &boxes)?)),
            ends,
        })
    }

    /// # Safety
    /// Work on other streams must not write the boxes that it reads, nor touch those that it writes.
    pub unsafe fn launch<A: Copy, B: Copy>(
        &self,
        stream: &Stream,
        from: &DeviceBuffer<A>,
        to: &DeviceBuffer<B>,
    ) -> Result<()> {
        let Some((kernel, launch, boxes)) = &self.work else { return Ok(()) };
        assert!(self.ends[0] <= from.bytes() && self.ends[1] <= to.bytes());
        let arguments = (from.pointer().cast(), to.pointer().cast(), boxes.pointer(), boxes.len() as u32);
        // SAFETY: every box lies in its buffer, and the caller vouches for the other streams.
        unsafe { kernel.launch(stream, *launch, arguments) }
    }
}

//! A fixed list of box copies, done by one launch of `kernels/copy_boxes.cu`.

use halite_base::Result;
use halite_comm::MessageMemory;
use halite_grid::{BoxCopy, Precision, Region, View, X, Y, Z};

use super::{Cuda, DeviceBuffer, Kernel, Launch, Pointer, Program, Stream};
use crate::mirror;

const THREADS: usize = 256;
/// What a thread has in flight at once, if a box allows the widest loads.
const BYTES_PER_THREAD: usize = 64;
/// Boxes are cut to this size, so that all take about as long.
const MAX_BOX_BYTES: usize = 1 << 18;
const MAX_GRID_HEIGHT: usize = 65_535;

mirror!(View as View { start, row, plane });
mirror!(BoxCopy as BoxCopy { from, to, size });

type CopyBoxes = Kernel<(Pointer<u8>, Pointer<u8>, Pointer<BoxCopy>, u32)>;

pub struct BoxCopier {
    /// `None` if there is nothing to copy. Along x, the boxes are in bytes.
    work: Option<(CopyBoxes, Launch, DeviceBuffer<BoxCopy>)>,
    /// How many bytes the copies reach into their source and their target.
    ends: [usize; 2],
}

impl BoxCopier {
    pub fn kernel(cuda: &Cuda) -> Result<CopyBoxes> {
        Kernel::load(cuda, Program::new::<f32>("copy_boxes.cu"), "copy_boxes")
    }

    /// For `launch`.
    pub fn new(cuda: &Cuda, precision: Precision, copies: &[BoxCopy]) -> Result<Self> {
        let in_bytes = |copy: &BoxCopy| in_bytes(copy, precision);
        Self::of_bytes(cuda, copies.iter().map(in_bytes))
    }

    /// For `scatter`. Each box goes where `place` says, given the byte of the target at which it would start.
    pub fn scattering(
        cuda: &Cuda,
        precision: Precision,
        copies: &[BoxCopy],
        place: impl Fn(usize) -> Pointer<u8>,
    ) -> Result<Self> {
        let placed = |copy: BoxCopy| BoxCopy {
            to: View { start: place(copy.to.start).0 as usize, ..copy.to },
            ..copy
        };
        Self::of_bytes(cuda, copies.iter().map(|copy| placed(in_bytes(copy, precision))))
    }

    fn of_bytes(cuda: &Cuda, copies: impl Iterator<Item = BoxCopy>) -> Result<Self> {
        let boxes: Vec<BoxCopy> = copies.flat_map(pieces).collect();
        let ends = boxes.iter().fold([0; 2], |[from, to], copy| {
            [from.max(copy.from.end(copy.size)), to.max(copy.to.end(copy.size))]
        });
        let Some(largest) = boxes.iter().map(BoxCopy::cells).max() else {
            return Ok(Self { work: None, ends });
        };
        let blocks = [largest.div_ceil(THREADS * BYTES_PER_THREAD), boxes.len().min(MAX_GRID_HEIGHT)];
        let launch = Launch { blocks, threads: [THREADS, 1] };
        Ok(Self { work: Some((Self::kernel(cuda)?, launch, DeviceBuffer::holding(cuda, &boxes)?)), ends })
    }

    /// # Safety
    /// Work on other streams must not write the boxes that it reads, nor touch those that it writes.
    pub unsafe fn launch<A: Copy, B: Copy>(
        &self,
        stream: &Stream,
        from: &DeviceBuffer<A>,
        to: &DeviceBuffer<B>,
    ) -> Result<()> {
        assert!(self.ends[1] <= to.bytes());
        // SAFETY: every box lies in the target, and the caller vouches for the other streams.
        unsafe { self.queue(stream, from, to.pointer().cast()) }
    }

    /// # Safety
    /// As for `launch`, and each box's place must have room for it.
    pub unsafe fn scatter<A: Copy>(&self, stream: &Stream, from: &DeviceBuffer<A>) -> Result<()> {
        // SAFETY: the boxes hold their whole addresses, for which the caller vouches.
        unsafe { self.queue(stream, from, Pointer::NULL) }
    }

    unsafe fn queue<A: Copy>(&self, stream: &Stream, from: &DeviceBuffer<A>, to: Pointer<u8>) -> Result<()> {
        let Some((kernel, launch, boxes)) = &self.work else { return Ok(()) };
        assert!(self.ends[0] <= from.bytes());
        // SAFETY: every box lies in the source, and the caller vouches for the rest.
        unsafe {
            kernel.launch(stream, *launch, (from.pointer().cast(), to, boxes.pointer(), boxes.len() as u32))
        }
    }
}

fn in_bytes(copy: &BoxCopy, precision: Precision) -> BoxCopy {
    let bytes = |values: usize| values.saturating_mul(precision.bytes());
    let view = |view: View| View { start: bytes(view.start), row: bytes(view.row), plane: bytes(view.plane) };
    BoxCopy {
        from: view(copy.from),
        to: view(copy.to),
        size: [bytes(copy.size[X]), copy.size[Y], copy.size[Z]],
    }
}

/// Rows are cut only at multiples of the limit, which keeps their alignment.
fn pieces(copy: BoxCopy) -> impl Iterator<Item = BoxCopy> {
    Region::of_size(copy.size).pieces([MAX_BOX_BYTES, copy.size[Y], copy.size[Z]]).flat_map(move |strip| {
        let (from, to) = (copy.from.advanced(strip.start), copy.to.advanced(strip.start));
        BoxCopy { from, to, size: strip.size() }.pieces(MAX_BOX_BYTES)
    })
}

//! A fixed list of box copies, done by one launch of `kernels/copy_boxes.cu`.

use super::{Address, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, Stream};
use crate::Real;
use halite_base::Result;
use halite_grid::BoxCopy;

const THREADS: usize = 256;
const CELLS_PER_THREAD: usize = 8;
/// Boxes are cut to this size, so that all take about as long.
const MAX_BOX_CELLS: usize = 1 << 16;
const MAX_GRID_HEIGHT: usize = 65_535;

pub struct BoxCopier(Option<(Kernel, Launch, DeviceBuffer<BoxCopy>)>);

impl BoxCopier {
    pub fn program<T: Real>() -> Program {
        Program::new::<T>("copy_boxes.cu")
    }

    pub fn new<T: Real>(cuda: &Cuda, copies: &[BoxCopy]) -> Result<Self> {
        let boxes: Vec<BoxCopy> = copies.iter().flat_map(|copy| copy.pieces(MAX_BOX_CELLS)).collect();
        let Some(largest) = boxes.iter().map(BoxCopy::cells).max() else { return Ok(Self(None)) };
        let blocks = [largest.div_ceil(THREADS * CELLS_PER_THREAD), boxes.len().min(MAX_GRID_HEIGHT)];
        let kernel = Module::load(cuda, &Self::program::<T>())?.kernel("copy_boxes")?;
        Ok(Self(Some((
            kernel,
            Launch { blocks, threads: [THREADS, 1] },
            DeviceBuffer::holding(cuda, &boxes)?,
        ))))
    }

    pub fn launch(&self, stream: &Stream, from: Address, to: Address) -> Result<()> {
        let Some((kernel, launch, boxes)) = &self.0 else { return Ok(()) };
        let (list, count) = (boxes.address(), boxes.len() as u32);
        kernel.launch(stream, *launch, &mut [(&from).into(), (&to).into(), (&list).into(), (&count).into()])
    }
}

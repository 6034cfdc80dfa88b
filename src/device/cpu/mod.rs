//! The CPU backend: a thread pool, and vector instructions chosen at run time.

mod buffer;
pub mod host;
mod loops;
mod pool;
mod rows;
mod shared_memory;
pub mod simd;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

pub use self::buffer::HostBuffer;
pub use self::pool::{PerThread, Pool, TileWriter};
pub use self::rows::Rows;
pub use self::shared_memory::SharedMemory;
use self::simd::Simd;
use super::{Device, Memory, Real, Value};
use halite_base::Result;
use halite_grid::{Block, Region, Tiles, View, X, Y, Z};

/// The values that a thread clears or copies at once.
const PIECE: usize = 1 << 18;

#[derive(Clone)]
pub struct Cpu {
    pub pool: Arc<Pool>,
    pub simd: Simd,
}

impl Cpu {
    /// The calling thread becomes the pool's first, and can join no other pool.
    pub fn new(threads: usize, simd: Simd) -> Result<Self> {
        Ok(Self { pool: Arc::new(Pool::new(threads)?), simd })
    }
}

impl Device for Cpu {
    type Buffer<T: Value> = HostBuffer<T>;
    type Queue = ();

    fn queue(&self) {}

    fn zeros<T: Value>(&self, length: usize) -> Result<HostBuffer<T>> {
        let mut buffer = HostBuffer::zeros(length)?;
        // A page lies near the core that first touches it, and threads take contiguous shares of a block.
        let row = Region::of_size([length, 1, 1]);
        let pieces = Tiles::cut(&[row], |_| [PIECE, 1, 1]);
        let whole = View::dense(0, [length, 1, 1]);
        self.pool.write_tiles(
            &pieces,
            [&mut buffer],
            (whole, [0; 3], false),
            &mut || (),
            |_, [mut piece]| {
                piece.row(0, 0).fill(T::zeroed());
            },
        );
        Ok(buffer)
    }

    fn length<T: Value>(buffer: &HostBuffer<T>) -> usize {
        buffer.len()
    }

    fn write<T: Value>(&self, buffer: &mut HostBuffer<T>, start: usize, values: &[T]) -> Result<()> {
        let copy = |piece: usize, to: &mut [T]| to.copy_from_slice(&values[piece * PIECE..][..to.len()]);
        self.pool.for_chunks(&mut buffer[start..][..values.len()], PIECE, 1, copy);
        Ok(())
    }

    fn read<'a, T: Value>(&self, buffer: &'a HostBuffer<T>, range: Range<usize>) -> Result<Cow<'a, [T]>> {
        Ok(buffer[range].into())
    }

    fn gather<T: Value>(&self, buffer: &HostBuffer<T>, places: &[usize]) -> Result<Vec<T>> {
        let values = &buffer[..];
        Ok(places.iter().map(|&place| values[place]).collect())
    }

    fn scatter<T: Value>(&self, buffer: &mut HostBuffer<T>, places: &[usize], values: &[T]) -> Result<()> {
        let buffer = &mut buffer[..];
        places.iter().zip(values).for_each(|(&place, &value)| buffer[place] = value);
        Ok(())
    }

    fn copy<T: Value>(&self, from: &HostBuffer<T>, to: &mut HostBuffer<T>) -> Result<()> {
        self.write(to, 0, from)
    }

    fn memory<'a, T: Real>(&'a self, buffer: &'a mut HostBuffer<T>, start: usize) -> Memory<'a> {
        Memory::Host(bytemuck::cast_slice_mut(&mut buffer[start..]))
    }
}

impl Cpu {
    /// Has the threads fill `tiles` of stored fields; in 2D, of every field in each buffer, as its plane k.
    /// The calling thread runs `between` after each of its tiles.
    pub fn update_tiles<T: Real, const N: usize>(
        &self,
        tiles: &Tiles,
        buffers: [&mut [T]; N],
        block: &Block,
        between: &mut dyn FnMut(),
        work: impl Fn(usize, [TileWriter<'_, T>; N]) + Sync,
    ) {
        let corner = [X, Y, Z].map(|axis| -block.axes[axis].halo);
        let view = View::dense(0, block.axes.map(|axis| axis.stored()));
        self.pool.write_tiles(tiles, buffers, (view, corner, block.grid.dimensions == 2), between, work);
    }
}

//! Blocks and tiles as `kernels/block.cuh` declares them.

use halite_grid::{Block, Region};

#[repr(C)]
#[derive(Clone, Copy)]
struct AxisLayout {
    cells: i32,
    halo: i32,
    origin: i32,
    total: i32,
    edges: [i32; 2],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct BlockLayout([AxisLayout; 3]);

impl From<&Block> for BlockLayout {
    fn from(block: &Block) -> Self {
        Self(block.axes.map(|axis| AxisLayout {
            cells: axis.cells as i32,
            halo: axis.halo as i32,
            origin: axis.origin as i32,
            total: axis.total as i32,
            edges: axis.edges.map(|edge| edge as i32),
        }))
    }
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct TileLayout([[i32; 2]; 3]);

impl From<&Region> for TileLayout {
    fn from(tile: &Region) -> Self {
        Self(std::array::from_fn(|axis| [tile.start[axis] as i32, tile.end[axis] as i32]))
    }
}

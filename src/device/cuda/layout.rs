//! Blocks and tiles as `kernels/block.cuh` declares them.

use halite_grid::{Block, Region};

use crate::mirror;

mirror! {
    struct AxisLayout as Axis {
        cells: i32,
        halo: i32,
        origin: i32,
        total: i32,
        low: i32,
        high: i32,
    }

    pub struct BlockLayout as Block {
        x: AxisLayout,
        y: AxisLayout,
        z: AxisLayout,
    }
}

impl From<&Block> for BlockLayout {
    fn from(block: &Block) -> Self {
        // Kernels add these up in 32 bits, and rely on finding the length that `Block::stored` gives.
        assert!(
            block
                .axes
                .iter()
                .all(|axis| (0..1 << 30).contains(&axis.cells) && (0..1 << 28).contains(&axis.halo))
        );
        let [x, y, z] = block.axes.map(|axis| AxisLayout {
            cells: axis.cells as i32,
            halo: axis.halo as i32,
            origin: axis.origin as i32,
            total: axis.total as i32,
            low: axis.edges[0] as i32,
            high: axis.edges[1] as i32,
        });
        Self { x, y, z }
    }
}

mirror! {
    #[derive(bytemuck::Pod, bytemuck::Zeroable)]
    pub struct TileLayout as Tile {
        x0: i32,
        x1: i32,
        y0: i32,
        y1: i32,
        z0: i32,
        z1: i32,
    }
}

impl From<&Region> for TileLayout {
    fn from(tile: &Region) -> Self {
        let [[x0, y0, z0], [x1, y1, z1]] =
            [tile.start, tile.end].map(|corner| corner.map(|index| index as i32));
        Self { x0, x1, y0, y1, z0, z1 }
    }
}

//! What a rank's step depends on that never changes, prepared on the host for either backend.

use std::array::from_fn;

use crate::flow::Advection;
use crate::params::Params;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_exchange::Window;
use halite_grid::{Axis, Block, Boundary, BoxCopy, Region, View, X, Y, Z};
use halite_numerics::Sampler;

/// Two Laplacians reach this far, and so does quartic advection.
pub const HALO: usize = 2;

/// Fixed for the run.
pub struct Scheme<T> {
    pub block: Block,
    pub seed: u64,
    pub advection: Option<Advection>,
    pub has_seam: bool,
    pub tau_axis: Option<usize>,
    pub noise: bool,
    pub electric_axis: Option<usize>,
    /// The affinities of each wall that the block touches, over its face and one cell beyond: see `wall_place`.
    pub walls: [[Vec<T>; 2]; 3],
    /// The z walls' affinities along the rows Ny-1 and 0, whole, if the block is at the seam.
    pub seam_walls: [Vec<T>; 2],
}

impl<T: Real> Scheme<T> {
    pub fn new(params: &Params, block: Block, pool: &Pool) -> Result<Self> {
        let (mut walls, mut seam_walls) = <([[Vec<T>; 2]; 3], [Vec<T>; 2])>::default();
        let rounded = |values: Vec<f64>| values.into_iter().map(T::from_f64).collect::<Vec<T>>();
        for (field, wall) in params.fields() {
            let Some((axis, side)) = wall.filter(|&(axis, side)| block.axes[axis].ends_lattice(side)) else {
                continue;
            };
            let sampler = Sampler::open(field, params.grid, params.precision, Some(axis))?;
            walls[axis][side] = rounded(wall_table(&sampler, pool, &block, axis, side)?);
            if axis == Z && at_seam(&block).contains(&true) {
                for end in [1, 0] {
                    let row = params.grid.layer(Y, end).intersection(&params.grid.layer(Z, side));
                    seam_walls[side].extend(rounded(sampler.sample(pool, &row)?));
                }
            }
        }
        Ok(Self {
            block,
            seed: params.seed,
            advection: params.flow.advection,
            has_seam: params.flow.has_seam(),
            tau_axis: params.tau.axis(),
            noise: !params.noise.is_zero(),
            electric_axis: params.electric_axis,
            walls,
            seam_walls,
        })
    }

    /// The affinities of the walls that local cell `cell` lies on.
    #[inline]
    pub fn walls_at(&self, cell: [isize; 3]) -> impl Iterator<Item = T> {
        (0..3).filter_map(move |axis| {
            let side = self.block.axes[axis].wall_side(cell[axis])?;
            Some(self.walls[axis][side][self.wall_place(axis, cell)])
        })
    }

    /// The block's cells that lie on a wall, some of them more than once.
    pub fn wall_cells(&self) -> impl Iterator<Item = [isize; 3]> {
        let local = self.block.local();
        let ends = (0..3).flat_map(move |axis| [0, local.end[axis] - 1].map(|end| (axis, end)));
        let walls = ends.filter(|&(axis, end)| self.block.axes[axis].wall_side(end).is_some());
        walls.flat_map(move |(axis, end)| local.with(axis, end..end + 1).each_cell())
    }

    /// The place of local cell `cell` in the table of a wall across `normal`.
    #[inline]
    pub fn wall_place(&self, normal: usize, cell: [isize; 3]) -> usize {
        let ([first, second], axes) = (transverse(normal), &self.block.axes);
        let index = |axis: usize| cell[axis].clamp(-1, axes[axis].cells) + 1;
        (index(second) * (axes[first].cells + 2) + index(first)) as usize
    }
}

/// Whether the sheared boundary lies below and above the block.
pub fn at_seam(block: &Block) -> [bool; 2] {
    from_fn(|side| block.axes[Y].boundary == Boundary::Supplied && block.axes[Y].ends_lattice(side))
}

fn transverse(normal: usize) -> [usize; 2] {
    [[Y, Z], [X, Z], [X, Y]][normal]
}

/// The values of a wall's table.
pub fn wall_table_length(block: &Block, normal: usize) -> usize {
    transverse(normal).iter().map(|&axis| block.axes[axis].cells as usize + 2).product()
}

fn wall_table(
    sampler: &Sampler<'_>,
    pool: &Pool,
    block: &Block,
    normal: usize,
    side: usize,
) -> Result<Vec<f64>> {
    // The global cells that stand for the local cell before a block, its own cells, and the one after.
    let stretches = |axis: &Axis| {
        let image = |i: isize| match axis.boundary {
            Boundary::Wall => (axis.origin + i).clamp(0, axis.total - 1),
            _ => axis.global(i),
        };
        [(-1, 1), (0, axis.cells), (axis.cells, 1)].map(|(i, count)| (i + 1, image(i)..image(i) + count))
    };
    let [first, second] = transverse(normal);
    let mut table = vec![0.0; wall_table_length(block, normal)];
    let whole = View::dense(0, [block.axes[first].cells as usize + 2, 1, 1]);
    for (row, rows) in stretches(&block.axes[second]) {
        for (column, columns) in stretches(&block.axes[first]) {
            let size = [columns.len(), rows.len(), 1];
            let region = block.grid.layer(normal, side).with(first, columns).with(second, rows.clone());
            let values = sampler.sample(pool, &region)?;
            BoxCopy { from: View::dense(0, size), to: whole.advanced([column, row, 0]), size }
                .between(&values, &mut table);
        }
    }
    Ok(table)
}

/// The rows on both sides of the sheared boundary, whole along x, since a cell's partner there
/// moves with the offset. A block at the seam keeps them after its stored ψ.
///
/// For each stored plane the strip has ψ on the rows Ny-2, Ny-1, 0 and 1, and then room for a GPU's
/// noise on the faces below row 0. The block's inner ghost row gets the shifted ψ, and its outer one the shifted Γ:
/// Γ of a shifted ψ would not conserve mass.
#[derive(Clone, Copy)]
pub struct Strip {
    pub start: usize,
    pub width: usize,
    pub planes: usize,
}

impl Strip {
    pub const ROWS: usize = 5;

    pub fn of(block: &Block) -> Self {
        let planes = if at_seam(block).contains(&true) { block.axes[Z].stored() } else { 0 };
        Self { start: block.stored(), width: block.grid.shape[X], planes }
    }

    /// The length of ψ's buffer.
    pub fn end(&self) -> usize {
        self.start + self.planes * Self::ROWS * self.width
    }

    /// The cells of ψ that the strip holds, and their place in the buffer.
    pub fn window(&self, block: &Block) -> Option<Window> {
        let (planes, z) = (block.axes[Z].padded_range(), &block.axes[Z]);
        let start = self.start + z.slot(planes.start) * Self::ROWS * self.width;
        let to = View::dense(start, [self.width, Self::ROWS, 1]);
        let cells = Region::new([0..self.width as isize, -2..2, planes]).moved([0, 0, z.origin]);
        (self.planes > 0).then_some(Window { cells, to, field: 0 })
    }
}

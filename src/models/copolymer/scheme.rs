//! All that a rank's step depends on besides ψ, prepared on the host for either backend.

use std::array::from_fn;

use super::flow::{Flow, Shift};
use super::params::Params;
use super::physics::Coefficients;
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_device::{Real, mirror};
use halite_exchange::Window;
use halite_grid::{Axis, Block, Boundary, BoxCopy, Region, View, X, Y, Z};
use halite_numerics::Sampler;

/// Two Laplacians reach this far, and so does quartic advection.
pub const HALO: usize = 2;

/// Fixed for the run.
pub struct Scheme<T> {
    pub block: Block,
    pub coefficients: Coefficients<T>,
    pub seed: u64,
    pub flow: Flow,
    pub noise: bool,
    pub electric_axis: Option<usize>,
    /// The affinities of each wall that the block touches, over its face and one cell beyond: see `wall_place`.
    pub walls: [[Vec<T>; 2]; 3],
    /// The z walls' affinities along the rows Ny-1 and 0, whole, if the block is at the seam.
    pub seam_walls: [Vec<T>; 2],
    /// For each of the block's rows, at rest and then flowing: the weights of the old cells from two
    /// west to two east. The middle one includes the retention.
    pub row_weights: [Vec<[T; 5]>; 2],
}

mirror! {
    /// Changes with each step.
    pub struct Instant<T> as Instant {
        /// Steps already done.
        pub step: u64,
        /// Give row -1 from row Ny-1, and row Ny from row 0.
        pub shifts: [Shift<T>; 2],
    }
}

impl<T: Real> Scheme<T> {
    pub fn new(params: &Params, block: Block, pool: &Pool) -> Result<Self> {
        let (coefficients, flow) = (Coefficients::<T>::new(params), params.flow);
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
        let weights_at = |courant: f64| {
            let mut weights = flow.advection_weights::<T>(courant);
            weights[2] = coefficients.retention.to_f64() + (weights[2] - 1.0);
            weights.map(T::from_f64)
        };
        let rows =
            block.axes[Y].origin..block.axes[Y].origin + flow.advection.map_or(0, |_| block.axes[Y].cells);
        let row_weights =
            [vec![weights_at(0.0); rows.len()], rows.map(|j| weights_at(flow.courant(j))).collect()];
        let (seed, noise, electric_axis) = (params.seed, params.noise > 0.0, params.electric_axis);
        Ok(Self { block, coefficients, seed, flow, noise, electric_axis, walls, seam_walls, row_weights })
    }

    /// The place of local cell `cell` in the table of a wall across `normal`.
    #[inline]
    pub fn wall_place(&self, normal: usize, cell: [isize; 3]) -> usize {
        let ([first, second], axes) = (transverse(normal), &self.block.axes);
        let index = |axis: usize| cell[axis].clamp(-1, axes[axis].cells) + 1;
        (index(second) * (axes[first].cells + 2) + index(first)) as usize
    }
}

impl<T: Real> Instant<T> {
    pub fn new(flow: &Flow, step: u64) -> Self {
        Self { step, shifts: flow.shifts(step) }
    }

    /// Which of `Scheme::row_weights` applies.
    pub fn phase(&self, flow: &Flow) -> usize {
        (self.step >= flow.first_step).into()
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
/// For each stored plane the strip has ψ on the rows Ny-2, Ny-1, 0 and 1, and then room for Γ on
/// the rows Ny-1 and 0. The block's inner ghost row gets the shifted ψ, and its outer one the shifted Γ:
/// Γ of a shifted ψ would not conserve mass.
#[derive(Clone, Copy)]
pub struct Strip {
    pub start: usize,
    pub width: usize,
    pub planes: usize,
}

impl Strip {
    pub const ROWS: usize = 6;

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

//! The discrete equations, at one cell or node. The twin of `kernels/gas/physics.cuh`.
//!
//! With S₀ = δu + P/2 and S₁ = b, the reduced distributions obey
//!
//! ```text
//! c·∇Y + δY = S₀ + (e/2) S₁        u = ⟨Y⟩
//! c·∇Z + δZ = κ S₁                 q = ⟨eY + Z⟩
//! ```
//!
//! W = Y + Z is marched in place of Z, as its equation and its walls are Y's with another share of S₁. A *ray*
//! is one velocity of either. Only those that point up and to the right are marched, and their mirror images give the rest.

use crate::params::{Drive, Params, height};
use crate::physics::Forcing;
use halite_device::mirror;
use halite_grid::{X, Y};

/// Of a marched cell, in units of H.
pub fn widths(params: &Params) -> [f64; 2] {
    let [x, y] = [X, Y].map(|axis| params.grid.spacing[axis] / height(&params.grid));
    [x / params.scheme.refinement as f64, y]
}

mirror! {
    /// The unknowns are the cell means of u, then any of q, and then the reflected inflow, as
    /// [wall node][ray]. The wall nodes are the corner, the other nodes of x = 0, and the other nodes of y = 0.
    /// Each reflects the node across from it; the corner, the far end of y = 0.
    pub struct Layout as Layout {
        pub nx: usize,
        /// 0 between plates.
        pub ny: usize,
        /// This rank's, with padding.
        pub rays: usize,
        /// 0 in a duct with diffuse walls.
        pub wall_nodes: usize,
        /// The moments among the unknowns.
        pub solved_moments: usize,
        /// −1 if a mirror image is negated, as under the wall drive, and else 1.
        pub parity: f64,
    }
}

impl Layout {
    pub fn of(params: &Params, rays: usize) -> Self {
        let nx = params.grid.shape[X] * params.scheme.refinement;
        let ny = if params.is_duct() { params.grid.shape[Y] } else { 0 };
        let wall_nodes = match params.is_duct() {
            true if params.accommodation == 1.0 => 0,
            true => 1 + ny + nx,
            false => 1,
        };
        let parity = if params.drive == Drive::Wall { -1.0 } else { 1.0 };
        Self { nx, ny, rays, wall_nodes, solved_moments: 1 + usize::from(params.is_shakhov), parity }
    }

    pub fn rows(&self) -> usize {
        self.ny.max(1)
    }

    pub fn cells(&self) -> usize {
        self.nx * self.rows()
    }

    pub fn nodes(&self) -> usize {
        (self.nx + 1) * (self.ny + 1)
    }

    pub fn first_inflow(&self) -> usize {
        self.solved_moments * self.cells()
    }

    pub fn unknowns(&self) -> usize {
        self.first_inflow() + self.wall_nodes * self.rays
    }

    /// What a team adds up: two moments at the nodes, and at each wall node the residual's flux along x and y.
    pub fn sums(&self) -> usize {
        2 * (self.nodes() + self.wall_nodes)
    }

    /// A node and its mirror images, itself included.
    pub fn images(&self) -> f64 {
        if self.ny == 0 { 2.0 } else { 4.0 }
    }

    pub fn wall_position(&self, wall_node: usize) -> [usize; 2] {
        if wall_node <= self.ny { [0, wall_node] } else { [wall_node - self.ny, 0] }
    }

    /// The sum over a node's images. Its order makes the result symmetric to the bit.
    #[inline(always)]
    pub fn mirrored(&self, [i, j]: [usize; 2], value: impl Fn([usize; 2]) -> f64) -> f64 {
        let pair = |j: usize| value([i, j]) + self.parity * value([self.nx - i, j]);
        if self.ny == 0 { pair(j) } else { pair(j) + pair(self.ny - j) }
    }

    #[inline(always)]
    pub fn cell_mean(&self, [i, j]: [usize; 2], value: impl Fn([usize; 2]) -> f64) -> f64 {
        let pair = |j: usize| value([i, j]) + value([i + 1, j]);
        if self.ny == 0 { pair(j) / 2.0 } else { (pair(j) + pair(j + 1)) / 4.0 }
    }

    #[inline(always)]
    pub fn node(&self, [i, j]: [usize; 2]) -> usize {
        j * (self.nx + 1) + i
    }

    /// The right-hand side of the diffusion equation, from the residual of u in the cells and the fluxes at
    /// the wall nodes.
    #[inline(always)]
    pub fn diffusion_source(&self, [i, j]: [usize; 2], delta: f64, residual: &[f64], fluxes: &[f64]) -> f64 {
        let row = |j: usize| around(i, self.nx).map(move |i| j * self.nx + i);
        let inside: f64 = around(j, self.rows()).flat_map(row).map(|cell| residual[cell]).sum();
        let inside = inside / if self.ny == 0 { 2.0 } else { 4.0 };
        let flux_x = |j: usize| fluxes[2 * j];
        let flux_y = |i: usize| fluxes[2 * if i == 0 { 0 } else { self.ny + i } + 1];
        let mut at_wall = if self.ny == 0 && i == 0 { flux_x(0) } else { 0.0 };
        if self.ny > 0 && self.wall_nodes > 0 && i == 0 {
            at_wall += around(j, self.ny).map(|cell| flux_x(cell) + flux_x(cell + 1)).sum::<f64>() / 4.0;
        }
        if self.ny > 0 && self.wall_nodes > 0 && j == 0 {
            at_wall += around(i, self.nx).map(|cell| flux_y(cell) + flux_y(cell + 1)).sum::<f64>() / 4.0;
        }
        // The solution is symmetrized, which spreads these two walls' sources over all four.
        2.0 * delta * (delta * inside + self.images() * at_wall)
    }
}

/// The one or two cells beside a node, along an axis of `cells`.
#[inline(always)]
fn around(node: usize, cells: usize) -> std::ops::Range<usize> {
    node.saturating_sub(1)..(node + 1).min(cells)
}

mirror! {
    /// The numbers of one sweep.
    pub struct Terms as Terms {
        pub delta: f64,
        pub half_pressure: f64,
        pub theta: f64,
        /// b's share of q.
        pub of_heat_flux: f64,
        /// α u_wall at x = 0.
        pub wall: f64,
        /// 1 − α, negated where the mirror image is.
        pub reflection: f64,
        /// 1 if the sweep gives its change to the unknowns, and 0 if it gives their new values.
        pub minus_old: f64,
        pub tolerance: f64,
    }
}

impl Terms {
    pub fn of(params: &Params, delta: f64) -> Self {
        let (Forcing { half_pressure, theta, of_heat_flux }, alpha) =
            (Forcing::of(params, delta), params.accommodation);
        Self {
            delta,
            half_pressure,
            theta,
            of_heat_flux,
            wall: -f64::from(params.drive == Drive::Wall) * alpha / 2.0,
            reflection: if params.drive == Drive::Wall { alpha - 1.0 } else { 1.0 - alpha },
            minus_old: 0.0,
            tolerance: params.scheme.tolerance,
        }
    }

    /// S₀ and S₁.
    #[inline(always)]
    pub fn sources(&self, layout: &Layout, unknowns: &[f64], cell: usize) -> [f64; 2] {
        let heat_flux = if layout.solved_moments == 2 { unknowns[layout.cells() + cell] } else { 0.0 };
        [self.delta * unknowns[cell] + self.half_pressure, self.of_heat_flux * heat_flux - self.theta]
    }
}

mirror! {
    /// The march holds a ray's distribution times `scale`, which leaves three multiply-adds in an update:
    /// Y₁₁ = S + diagonal Y₀₀ + west Y₀₁ + south Y₁₀. Between plates it is Y₁ = Y₀ + (S + west Y₀), as f32
    /// cannot hold a factor that near to 1. Zeros make a ray of padding.
    #[derive(Default, bytemuck::Pod, bytemuck::Zeroable)]
    pub struct Ray as Ray {
        pub diagonal: f64,
        pub west: f64,
        pub south: f64,
        /// Its share of S₁.
        pub heat: f64,
        /// In u and in q, over the scale.
        pub weights: [f64; 2],
        pub scale: f64,
        /// An unknown is the inflow times this, so that plain sums of squares weigh the rays rightly.
        pub norm: f64,
        /// From an unknown to the march, and back.
        pub to_march: f64,
        pub from_march: f64,
        /// w|c|/h along x and y, over the norm.
        pub fluxes: [f64; 2],
    }
}

impl Ray {
    #[inline(always)]
    pub fn inflow(&self, terms: &Terms, unknown: f64) -> f64 {
        self.to_march * unknown + self.scale * terms.wall
    }

    /// The unknown's new value, or its change, from what the march brought to the wall.
    #[inline(always)]
    pub fn reflected(&self, terms: &Terms, outflow: f64, unknown: f64) -> f64 {
        terms.reflection * self.from_march * outflow - terms.minus_old * unknown
    }
}

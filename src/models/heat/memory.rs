//! The memory that a rank needs, and how much is left for a transient's guesses.

use super::assembly::{Assembly, fields_of};
use super::body::block_of;
use super::boundary_nodes::Piece;
use super::params::{Layout, Method, Params, Stop};
use super::rule::{CAPACITY, Exchange, SOURCE};
use super::simulation::further_vectors;
use super::stencil;
use super::vectors::MOST_READ;
use super::workspace::Workspace;
use halite_device::Real;
use halite_grid::{Block, Split};
use halite_model::{Backend, Needs};

/// A node's parent in the first coarse level.
const PARENT_BYTES: f64 = 4.0;
/// The rest of the levels, for each node that exists. Where materials vary from cell to cell, blocks split more.
const LEVEL_BYTES: [f64; 2] = [41.0, 56.0];
/// A cell's material, and a node's flags.
const BODY_BYTES: f64 = 3.0;
/// A fixed node's entries in the lists.
const FIXED_NODE_BYTES: f64 = 240.0;
/// Materials that are given by shapes have bricks of their own only along their surfaces.
const SURFACE_SHARE: f64 = 0.1;
/// A transient's corrections fill a rank's memory up to so much for each node, and so much besides. Each one fewer
/// costs about a tenth more iterations, so they may take a tenth more than the 250 bytes that all else keeps to.
const BUDGET_FOR_EACH_NODE: f64 = 275.0;
const BUDGET_BESIDES: f64 = 150e6;
/// Fewer would hardly make a guess.
const FEWEST_CORRECTIONS: usize = 3;

/// What a block has for each node that it stores.
#[derive(Clone, Copy)]
struct Filling {
    /// The nodes that exist.
    solid: f64,
    /// The bricks, which is 1 if no two segments share one.
    bricks: f64,
    /// Of the pieces of surface.
    surface_bytes: f64,
}

/// Of the largest rank, before anything is assembled.
pub fn needs(params: &Params, split: &Split) -> Needs {
    let (design, block) = (&params.design, block_of(split, 0, params.steps_per_pass(split)));
    let varies = design.masks().next().is_some()
        || design.is_nonlinear()
        || design.solids().any(|it| !it.1.is_uniform(&design.fields));
    let (bricks, bytes) = (if varies { 1.0 } else { SURFACE_SHARE }, params.precision.bytes());
    let filling = Filling { solid: 1.0, bricks, surface_bytes: bytes as f64 };
    let for_each_node =
        node_bytes(params, filling) + (bytes * room_for_corrections(params, &block, filling)) as f64;
    let fixed: usize = design.fixed.iter().map(|patch| patch.entry.bounds.cells()).sum();
    let lists = FIXED_NODE_BYTES * fixed.min(block.local().cells()) as f64;
    let received = if split.ranks() > 1 { block.stored() - block.local().cells() } else { 0 };
    Needs {
        fields: ((for_each_node * block.stored() as f64 + lists) as u64).min(1 << 62),
        messages: 2 * bytes as u64 * received as u64,
    }
}

/// As many as every rank has room for. Collective.
pub fn kept_corrections<B: Backend, T: Real>(work: &Workspace<B, T>, assembly: &Assembly<B, T>) -> usize {
    let stored = work.block.stored() as f64;
    let surface_bytes = assembly.boundary_nodes.pieces.len() * (size_of::<Piece>() + size_of::<Exchange>());
    let filling = Filling {
        solid: (assembly.totals.nodes as f64 / stored).min(1.0),
        bricks: work.arrays.lattice.brick_share(&work.params),
        surface_bytes: surface_bytes as f64 / stored,
    };
    work.comm.min(room_for_corrections(&work.params, &work.block, filling) as u64) as usize
}

/// Sweeps keep none, as they promise the same bits on any split and after a restart. Nor does a nonlinear case, whose
/// equations change.
fn room_for_corrections(params: &Params, block: &Block, filling: Filling) -> usize {
    if params.transient.is_none() || params.method != Method::Multigrid || params.design.is_nonlinear() {
        return 0;
    }
    let left = BUDGET_FOR_EACH_NODE + BUDGET_BESIDES / block.stored() as f64 - node_bytes(params, filling);
    (left as usize / params.precision.bytes()).clamp(FEWEST_CORRECTIONS, MOST_READ)
}

/// Without the corrections.
fn node_bytes(params: &Params, Filling { solid, bricks, surface_bytes }: Filling) -> f64 {
    let (design, bytes) = (&params.design, params.precision.bytes() as f64);
    let of_solver = match params.method {
        Method::Multigrid => {
            5.0 * bytes + PARENT_BYTES + solid * LEVEL_BYTES[usize::from(bricks > 2.0 * SURFACE_SHARE)]
        }
        _ => bytes * f64::from(params.stop != Stop::Never),
    };
    let of_named = params.named_kernel().map_or(0.0, |kernel| match kernel.layout {
        Layout::Regrouped => {
            2.0 * bytes * (1.0 + 2.0 / kernel.tile as f64).powi(params.grid.dimensions as i32)
        }
        // With voids, the matrix is held against the memory once the nodes are counted.
        _ if params.is_dense() && design.is_all_solid() => bytes * params.grid.cells() as f64,
        _ => 0.0,
    });
    let vectors = 2.0 + further_vectors(params) as f64;
    // Implicit steps keep a copy of the films.
    let columns = stencil::columns(params) + usize::from(params.implicit().is_some());
    let is_sampled = |&property: &usize| {
        let mut fields = design.solids().filter_map(|(_, solid)| fields_of(design, solid)[property]);
        fields.any(|id| !design.fields.is_uniform(id))
    };
    let sampled = size_of::<f64>() * [0, SOURCE, CAPACITY].into_iter().filter(is_sampled).count();
    (vectors + columns as f64 * bricks) * bytes
        + of_solver
        + of_named
        + surface_bytes
        + BODY_BYTES
        + sampled as f64
}

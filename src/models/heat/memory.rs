//! The memory that a rank needs, and how much is left for a transient's guesses.

use super::assembly::{Assembly, fields_of};
use super::body::block_of;
use super::boundary_nodes::Piece;
use super::effective::Aside;
use super::params::{Layout, Method, Params, Stop};
use super::rule::{CAPACITY, Exchange, SOURCE};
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
/// A transient's corrections fill a rank's memory up to so much for each of its nodes, or up to so much in all.
const BUDGET_FOR_EACH_NODE: f64 = 250.0;
const LEAST_BUDGET: f64 = 200e6;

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
    let mut for_each_node =
        node_bytes(params, filling) + (bytes * room_for_corrections(params, &block, filling)) as f64;
    if !Aside::all(params).is_empty() {
        // The run's own solve keeps its body and its two vectors meanwhile.
        let kept = body_bytes(params) + (2 * bytes) as f64;
        for_each_node = for_each_node.max(kept + node_bytes(&params.with_multigrid(), filling));
    }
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
    // A GPU leaves the pieces themselves to the host.
    let piece_bytes = size_of::<Exchange>() + work.backend.as_cuda().map_or(size_of::<Piece>(), |_| 0);
    let surface_bytes = assembly.boundary_nodes.pieces.len() * piece_bytes;
    let filling = Filling {
        solid: (assembly.totals.nodes as f64 / stored).min(1.0),
        bricks: work.arrays.lattice.brick_share(&work.params),
        surface_bytes: surface_bytes as f64 / stored,
    };
    work.comm.min(room_for_corrections(&work.params, &work.block, filling) as u64) as usize
}

/// An implicit step needs one as room. Sweeps get no more, as they promise the same bits on any split and after a
/// restart. Nor does a nonlinear case, whose equations change.
fn room_for_corrections(params: &Params, block: &Block, filling: Filling) -> usize {
    if params.transient.is_none() || params.method != Method::Multigrid || params.design.is_nonlinear() {
        return usize::from(params.implicit().is_some());
    }
    let budget = LEAST_BUDGET.max(BUDGET_FOR_EACH_NODE * block.local().cells() as f64);
    let left = budget / block.stored() as f64 - node_bytes(params, filling);
    (left as usize / params.precision.bytes()).clamp(1, MOST_READ)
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
    let of_loads =
        usize::from(design.fields.has_timed_loads()) + usize::from(design.has_shaped_timed_sources());
    // Besides `STATE` and `NEXT`, an implicit step has its old state and its history, and rounds have three.
    let vectors = 2 + of_loads + params.implicit().map_or(0, |_| 2) + 3 * usize::from(design.is_nonlinear());
    let values = vectors as f64 + stencil::columns(params) as f64 * bricks;
    values * bytes + of_solver + of_named + surface_bytes + body_bytes(params)
}

/// With the properties that vary from cell to cell.
fn body_bytes(Params { design, .. }: &Params) -> f64 {
    let is_sampled = |&property: &usize| {
        let mut fields = design.solids().filter_map(|(_, solid)| fields_of(design, solid)[property]);
        fields.any(|id| !design.fields.is_uniform(id))
    };
    BODY_BYTES + (size_of::<f64>() * [0, SOURCE, CAPACITY].into_iter().filter(is_sampled).count()) as f64
}

//! From a case to a block's equations, with the refusals that need all of them.

mod cells;
mod floating;
mod probes;
mod row;
mod start;

use std::f64::consts::PI;
use std::rc::Rc;

use self::cells::Varying;
use self::probes::ProbeShare;
use self::row::{Rows, Slab};
use super::body::{Body, block_of, on_any_rank, refuse_empty};
use super::boundary_nodes::BoundaryNodes;
use super::case_fields::{Rule, point_of};
use super::design::Design;
use super::params::{Method, Params};
use super::rows::{slabs, sum_rows};
use super::stencil::{self, BrickTable, LANES, LINKS, SINK, Stencil};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_exchange::Borders;
use halite_grid::{Split, X};
use halite_numerics::ExactSum;

/// What a thread assembles at once.
const PIECE_NODES: usize = 1 << 13;

/// Over a rank's own nodes and cells.
#[derive(Clone, Debug, Default)]
struct Sums {
    nodes: u64,
    cells: u64,
    generated: ExactSum,
    conductivity: [f64; 3],
    /// Of H times the ambient temperature at t = 0.
    ambient: ExactSum,
}

/// Over all ranks.
#[derive(Clone, Debug)]
pub struct Totals {
    pub nodes: u64,
    pub unknowns: u64,
    pub solid_cells: u64,
    /// By the sources that do not depend on t.
    pub generated: f64,
    pub mean_conductivity: [f64; 3],
    /// T_ref, unless nothing is fixed and there is no film.
    pub reference: Option<f64>,
    /// In a transient.
    pub explicit_limit: Option<f64>,
    /// ω of the sweeps.
    pub relaxation: f64,
}

/// What a run keeps on the host of a block's equations.
pub struct Assembly {
    pub params: Rc<Params>,
    pub body: Body,
    pub boundary_nodes: BoundaryNodes,
    pub probes: Vec<ProbeShare>,
    pub totals: Totals,
    pub warnings: Vec<String>,
}

impl Assembly {
    /// Gives the stencil too, for temperatures less T_ref. Collective.
    pub fn new(
        comm: &Comm,
        pool: &Pool,
        params: &Rc<Params>,
        split: &Split,
        halo: usize,
    ) -> Result<(Self, Stencil)> {
        let (design, block) = (&params.design, block_of(split, comm.rank(), halo));
        let borders = Borders::of_block(split, comm.rank(), &block);
        let mut body = Body::paint(comm, pool, design, block)?;
        let rows = Rows::new(params)?;
        let (mut stencil, mut boundary_nodes, mut sums) = comm.agree(assemble(pool, &rows, &body))?;
        let [solid_cells] = comm.sum([sums.cells]);
        if solid_cells == 0 {
            let why = "heat.material: no cell is solid, as voids cover them all; later materials win";
            return Err(Error::refused(why));
        }
        let (of_surfaces, of_regions) = rows.selects();
        let no_face = "no exposed face; a face must match all of its selectors, and shapes test its center";
        let no_node = "no node of the solid; widen its shapes";
        refuse_empty(comm, design.boundaries(), of_surfaces, no_face)?;
        refuse_empty(comm, design.fixed.iter().map(|patch| &patch.entry), of_regions, no_node)?;
        let mut warnings = warn_of_boundaries(comm, design, &boundary_nodes, &rows);

        if params.transient.is_none()
            && !comm.is_emulated()
            && floating::drop_or_refuse(comm, design, &borders, &mut body, &stencil, &boundary_nodes)?
        {
            drop(stencil);
            (stencil, boundary_nodes, sums) = comm.agree(assemble(pool, &rows, &body))?;
            let [kept] = comm.sum([sums.cells]);
            if kept == 0 {
                let why = "heat.floating: every part floats; fix a temperature, or add a film";
                return Err(Error::refused(why));
            }
            warnings.push(format!("{} cells in floating parts were dropped", solid_cells - kept));
        }
        let stored = body.stored_region();
        let selects = design.spots.iter().map(|spot| {
            let mut nodes = spot.entry.bounds.intersection(&body.own_nodes()).each_cell();
            let exists = |node| body.solid_cell_at(design, stored.index_of(node)).is_some();
            nodes.any(|node| spot.entry.contains(point_of(&params.grid, node)) && exists(node))
        });
        refuse_empty(comm, design.spots.iter().map(|spot| &spot.entry), selects.collect(), no_node)?;
        let probes = probes::locate(comm, design, &body)?;
        let totals = sums.over_ranks(comm, &boundary_nodes, explicit_limit(comm, pool, params, &stencil)?);
        let mut assembly = Self { params: params.clone(), body, boundary_nodes, probes, totals, warnings };

        assembly.totals.relaxation = match params.method {
            Method::Jacobi { relaxation, .. } | Method::Sor { relaxation: Some(relaxation) } => relaxation,
            Method::Sor { relaxation: None } => assembly.sor_relaxation(comm, pool, &stencil, &borders)?,
            Method::Explicit | Method::Multigrid => 1.0,
        };
        // Without a film, no load depends on T_ref.
        stencil.shift_loads(pool, assembly.totals.reference.unwrap_or(0.0));
        Ok((assembly, stencil))
    }

    /// The nodes whose values the results need: the contacts, the fixed nodes and those of the probes.
    pub fn output_nodes(&self) -> Vec<usize> {
        let contacts = self.boundary_nodes.contacts.iter().map(|contact| contact.node);
        let fixed = self.boundary_nodes.fixed.iter().map(|fixed| fixed.node);
        contacts.chain(fixed).chain(self.probes.iter().map(|share| share.node)).collect()
    }

    /// ω = 2/(1 + √(2μ)), with μ an estimate of the lowest eigenvalue of A/D. Collective.
    fn sor_relaxation(&self, comm: &Comm, pool: &Pool, stencil: &Stencil, borders: &Borders) -> Result<f64> {
        let (grid, implicit, steps) = (self.params.grid, self.params.implicit(), stencil.steps());
        let mut is_fixed = vec![false; stencil.block.stored()];
        self.boundary_nodes.fixed.iter().for_each(|fixed| is_fixed[fixed.node] = true);
        fill_ghosts(comm, borders, &mut is_fixed)?;
        let local = stencil.block.local();
        let sums = sum_rows(pool, &local, &|first @ [_, j, k], [sinks, diagonals]| {
            let lanes = local.range(X).map(|i| stencil.lane([i, j, k]));
            for (lane, node) in lanes.zip(stencil.block.view_from(first).start..).filter(|it| it.0.is_free())
            {
                let inertia =
                    implicit.map_or(0.0, |it| lane.get(LINKS + steps.len()) / (it.theta * it.clock.dt));
                let to_fixed = (0..steps.len()).filter(|&link| is_fixed[node.wrapping_add(steps[link])]);
                sinks.add(to_fixed.fold(lane.get(SINK) + inertia, |sum, link| sum + lane.get(LINKS + link)));
                diagonals.add(lane.diagonal(grid.dimensions) + inertia);
            }
        });
        let sums = ExactSum::over_ranks(comm, sums);
        let longest = grid.case_cells().shape.into_iter().max().unwrap_or(1) as f64;
        let lowest = (sums[0] / sums[1]).min(PI * PI / (2.0 * longest * longest));
        Ok(2.0 / (1.0 + (2.0 * lowest).sqrt()))
    }
}

/// Gives the nodes of other ranks the flags that those have set. Collective.
pub fn fill_ghosts(comm: &Comm, borders: &Borders, flags: &mut [bool]) -> Result<()> {
    let received = borders.exchange(comm, |node| u32::from(flags[node]))?;
    borders.received().zip(received).for_each(|(ghost, flag)| flags[ghost] = flag == 1);
    Ok(())
}

fn assemble(pool: &Pool, rows: &Rows<'_>, body: &Body) -> Result<(Stencil, BoundaryNodes, Sums)> {
    let files = rows.params.design.fields.open(&|_, rule| rule != Rule::Start)?;
    let mut stencil = Stencil::empty(body.block, stencil::columns(rows.params));
    let (mut table, mut boundary_nodes, mut sums) = <(BrickTable, BoundaryNodes, Sums)>::default();
    for nodes in slabs(body.own_nodes()) {
        let values = files.around(pool, &nodes)?;
        let cells = Varying::around(pool, rows.params, &rows.uniform, body, &nodes, &values)?;
        let slab = Slab { rows, body, values, cells };
        let pieces: Vec<_> = nodes.slabs(PIECE_NODES.max(nodes.size()[X])).collect();
        let pieces = pool.map(pieces.len(), 1, |piece| slab.assemble(&pieces[piece]));
        let pieces = pieces.into_iter().collect::<Result<Vec<_>>>()?;
        let length = stencil.columns * LANES;
        let runs = pieces.iter().flat_map(|piece| piece.runs.iter().zip(piece.bricks.chunks(length)));
        stencil.extend(pool, &mut table, runs.map(|(&(hash, segments), brick)| (hash, brick, segments)));
        for piece in pieces {
            boundary_nodes.contacts.extend(piece.boundary_nodes.contacts);
            boundary_nodes.fixed.extend(piece.boundary_nodes.fixed);
            boundary_nodes.timed_loads.extend(piece.boundary_nodes.timed_loads);
            boundary_nodes.timed_temperatures.extend(piece.boundary_nodes.timed_temperatures);
            sums = sums.plus(piece.sums);
        }
    }
    Ok((stencil, boundary_nodes, sums))
}

/// Of those whose faces all went to later ones, and those that pass heat through too large an area. Collective.
fn warn_of_boundaries(comm: &Comm, design: &Design, nodes: &BoundaryNodes, rows: &Rows<'_>) -> Vec<String> {
    let mut is_used = vec![false; design.boundaries().count()];
    nodes.contacts.iter().for_each(|contact| is_used[contact.boundary] = true);
    let is_unused = on_any_rank(comm, is_used).into_iter().map(|is_used| !is_used).collect();
    let unused = "has no effect, as later boundaries take all its faces; list general ones first";
    let stepped = "lies on a curved or slanted surface, whose staircase has too much area on any grid: 27% for a \
                   cylinder, 50% for a sphere; set its smooth = true to correct that, or false to keep it";
    let mut warnings = Vec::new();
    for (flags, what) in [(is_unused, unused), (on_any_rank(comm, rows.has_steps()), stepped)] {
        let flagged = design.boundaries().zip::<Vec<bool>>(flags).filter(|&(_, flag)| flag);
        warnings.extend(flagged.map(|(entry, _)| format!("{} {what}", entry.label())));
    }
    warnings
}

/// In a transient, the least C/D of a free node. It refuses an explicit step that is longer. Collective.
fn explicit_limit(comm: &Comm, pool: &Pool, params: &Params, stencil: &Stencil) -> Result<Option<f64>> {
    let Some(transient) = params.transient else { return Ok(None) };
    let (dt, dimensions) = (transient.clock.dt, params.grid.dimensions);
    let [least, _] =
        stencil.range_over_free(pool, |lane| lane.get(LINKS + 2 * dimensions) / lane.diagonal(dimensions));
    let limit = f64::from_bits(comm.min(least.to_bits()));
    if params.method == Method::Explicit && dt > limit * (1.0 + 1e-12) {
        return Err(Error::refused(format!(
            "run.dt is {dt}, above the explicit scheme's limit of {limit}; lower it, or choose an implicit scheme"
        )));
    }
    Ok(Some(limit))
}

impl Sums {
    fn plus(self, other: Self) -> Self {
        Self {
            nodes: self.nodes + other.nodes,
            cells: self.cells + other.cells,
            generated: self.generated.plus(other.generated),
            conductivity: std::array::from_fn(|axis| self.conductivity[axis] + other.conductivity[axis]),
            ambient: self.ambient.plus(other.ambient),
        }
    }

    /// Collective.
    fn over_ranks(
        mut self,
        comm: &Comm,
        boundary_nodes: &BoundaryNodes,
        explicit_limit: Option<f64>,
    ) -> Totals {
        let [nodes, solid_cells, fixed] =
            comm.sum([self.nodes, self.cells, boundary_nodes.fixed.len() as u64]);
        comm.sum_each(&mut self.conductivity);
        let temperatures = boundary_nodes.fixed.iter().map(|fixed| fixed.temperature).collect();
        let films = boundary_nodes.contacts.iter().map(|contact| contact.film).collect();
        let sums = ExactSum::over_ranks(comm, [self.generated, temperatures, self.ambient, films]);
        let (generated, temperatures, ambient, films) = (sums[0], sums[1], sums[2], sums[3]);
        let mean_ambient = (films > 0.0).then(|| ambient / films);
        let reference = if fixed > 0 { Some(temperatures / fixed as f64) } else { mean_ambient };
        let mean_conductivity = self.conductivity.map(|sum| sum / solid_cells as f64);
        Totals {
            nodes,
            unknowns: nodes - fixed,
            solid_cells,
            generated,
            mean_conductivity,
            reference,
            explicit_limit,
            relaxation: 1.0,
        }
    }
}

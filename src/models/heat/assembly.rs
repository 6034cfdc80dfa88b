//! From a case to a block's equations, with the refusals that need all of them.

mod cells;
mod floating;
mod probes;
mod row;

use std::f64::consts::PI;

use rayon::prelude::*;

pub use self::probes::ProbeShare;
use self::row::{Rows, Slab};
use super::body::{Body, on_any_rank, refuse_idle, slabs};
use super::design::{Design, Entry};
use super::given::{FieldId, Rule, point_of};
use super::params::{Method, Params};
use super::stencil::{Known, LINKS, SINK, Stencil};
use halite_base::{Error, Result};
use halite_case::Point;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_exchange::Borders;
use halite_grid::{Block, X};
use halite_numerics::ExactSum;

/// What a thread assembles at once.
const PIECE_NODES: usize = 1 << 13;

/// What a boundary or a fixed region has to do with one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Contact {
    /// An offset into a stored field.
    pub node: usize,
    /// A place among the design's accounts.
    pub account: usize,
    /// Its part of H, and of b apart from what depends on t.
    pub film: f64,
    pub load: f64,
}

/// A fixed node.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub node: usize,
    pub account: usize,
    /// At t = 0.
    pub temperature: f64,
    pub capacity: f64,
}

/// A formula in t, at one point, that adds to a node's load or is its temperature. The twin of `Term` in `forcing.cu`.
#[repr(C)]
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Term {
    pub node: usize,
    pub account: usize,
    pub field: FieldId,
    pub point: Point,
    pub factor: f64,
}

impl Term {
    pub fn value(&self, design: &Design, time: f64) -> f64 {
        let [x, y, z] = self.point;
        self.factor * design.givens.timed(self.field).expect("a term depends on t").evaluate([x, y, z, time])
    }
}

/// What heat flows and the forcing in t are computed from. Each list is in the order of its nodes.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub contacts: Vec<Contact>,
    pub held: Vec<Held>,
    pub timed_loads: Vec<Term>,
    pub timed_temperatures: Vec<Term>,
}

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
}

pub struct Assembly {
    pub body: Body,
    pub stencil: Stencil,
    pub ledger: Ledger,
    pub probes: Vec<ProbeShare>,
    pub totals: Totals,
    pub warnings: Vec<String>,
}

impl Assembly {
    /// Collective.
    pub fn new(comm: &Comm, pool: &Pool, params: &Params, block: Block, borders: &Borders) -> Result<Self> {
        let design = &params.design;
        let mut body = Body::paint(comm, pool, design, block)?;
        let rows = Rows::new(params)?;
        let (mut stencil, mut ledger, mut sums) = comm.agree(assemble(pool, &rows, &body))?;
        if comm.sum([sums.cells]) == [0] {
            return Err(Error::refused(
                "heat.material: no cell is solid, as voids cover them all; later materials win",
            ));
        }
        let (of_surfaces, of_regions) = rows.selects();
        let what = "no exposed face; a face must match all of its selectors, and shapes test its center";
        refuse_idle(comm, design.accounts(), of_surfaces, what)?;
        refuse_idle(
            comm,
            design.fixed.iter().map(|patch| &patch.entry),
            of_regions,
            "no node of the solid; widen its shapes",
        )?;
        let mut warnings = overridden(comm, params, &ledger);
        warnings.extend(stepped(comm, design, &rows));

        if params.transient.is_none()
            && !comm.is_emulated()
            && floating::drop_or_refuse(comm, design, borders, &mut body, &stencil, &ledger)?
        {
            let before = comm.sum([sums.cells])[0];
            drop(stencil);
            (stencil, ledger, sums) = comm.agree(assemble(pool, &rows, &body))?;
            match comm.sum([sums.cells])[0] {
                0 => {
                    return Err(Error::refused(
                        "heat.floating: every part floats; fix a temperature, or add a film",
                    ));
                }
                after => warnings.push(format!("{} cells in floating parts were dropped", before - after)),
            }
        }
        let selects = design.spots.iter().map(|spot| {
            let mut nodes = spot.entry.bounds.intersection(&body.own_nodes()).each_cell();
            let exists = |node| body.solid_cell_at(design, body.stored_region().index_of(node)).is_some();
            nodes.any(|node| spot.entry.contains(point_of(&params.grid, node)) && exists(node))
        });
        refuse_idle(
            comm,
            design.spots.iter().map(|spot| &spot.entry),
            selects.collect(),
            "no node of the solid; widen its shapes",
        )?;
        let (probes, totals) =
            (probes::locate(comm, design, &body)?, sums.over_ranks(comm, params, &stencil, &ledger)?);
        Ok(Self { body, stencil, ledger, probes, totals, warnings })
    }

    /// Readies the stencil for the case's method, on temperatures less T_ref. Collective.
    pub fn prepare(&mut self, comm: &Comm, pool: &Pool, params: &Params, borders: &Borders) -> Result<()> {
        let relaxation = match params.method {
            Method::Jacobi { relaxation, .. } | Method::Sor { relaxation: Some(relaxation) } => relaxation,
            Method::Sor { relaxation: None } => self.sor_relaxation(comm, pool, params, borders)?,
            Method::Explicit | Method::Multigrid => 1.0,
        };
        // Without a film, no load depends on T_ref.
        comm.agree(self.stencil.prepare(pool, params, relaxation, self.totals.reference.unwrap_or(0.0)))
    }

    /// ω = 2/(1 + √(2μ)), with μ an estimate of the lowest eigenvalue of A/D. Collective.
    fn sor_relaxation(&self, comm: &Comm, pool: &Pool, params: &Params, borders: &Borders) -> Result<f64> {
        let (stencil, grid, steps) = (&self.stencil, params.grid, self.stencil.steps());
        let mut is_held = vec![false; stencil.block.stored()];
        self.ledger.held.iter().for_each(|held| is_held[held.node] = true);
        for (ghost, flag) in borders.received().zip(borders.exchange(comm, |node| u32::from(is_held[node]))?)
        {
            is_held[ghost] = flag == 1;
        }
        let local = stencil.block.local();
        let add_row = |[mut sinks, mut diagonals]: [ExactSum; 2], row: usize| {
            let [_, j, k] = local.cell_at(row * local.size()[X]);
            for (lane, node) in local
                .range(X)
                .map(|i| stencil.lane([i, j, k]))
                .zip(stencil.block.view_from([0, j, k]).start..)
            {
                if lane.is_free() {
                    let inertia = params
                        .implicit()
                        .map_or(0.0, |it| lane.get(LINKS + steps.len()) / (it.theta * it.clock.dt));
                    let to_held = (0..steps.len()).filter(|&link| is_held[node.wrapping_add(steps[link])]);
                    sinks.add(
                        to_held.fold(lane.get(SINK) + inertia, |sum, link| sum + lane.get(LINKS + link)),
                    );
                    diagonals.add(lane.diagonal(grid.dimensions) + inertia);
                }
            }
            [sinks, diagonals]
        };
        let rows = (0..local.cells() / local.size()[X]).into_par_iter().fold(Default::default, add_row);
        let sums = pool.install(|| rows.reduce(Default::default, |[a, b], [c, d]| [a.plus(c), b.plus(d)]));
        let (sums, longest) =
            (ExactSum::over_ranks(comm, sums), grid.case_cells().shape.into_iter().max().unwrap_or(1) as f64);
        let lowest = (sums[0] / sums[1]).min(PI * PI / (2.0 * longest * longest));
        Ok(2.0 / (1.0 + (2.0 * lowest).sqrt()))
    }
}

fn assemble(pool: &Pool, rows: &Rows<'_>, body: &Body) -> Result<(Stencil, Ledger, Sums)> {
    let files = rows.params.design.givens.open(|_, rule| rule != Rule::Start)?;
    let (mut stencil, mut known) = (Stencil::empty(rows.params, body.block), Known::default());
    let (mut ledger, mut sums) = (Ledger::default(), Sums::default());
    for nodes in slabs(body.own_nodes()) {
        let slab = Slab::new(pool, rows, body, &nodes, files.around(pool, &nodes)?)?;
        let pieces: Vec<_> = nodes.slabs(PIECE_NODES.max(nodes.size()[X])).collect();
        let pieces: Vec<_> = pool.install(|| pieces.par_iter().map(|piece| slab.assemble(piece)).collect());
        let pieces = pieces.into_iter().collect::<Result<Vec<_>>>()?;
        let runs = pieces.iter().flat_map(|piece| {
            piece.runs.iter().zip(piece.bricks.chunks(piece.bricks.len() / piece.runs.len()))
        });
        stencil.extend(pool, &mut known, runs.map(|(&(hash, segments), brick)| (hash, brick, segments)));
        for piece in pieces {
            ledger.contacts.extend(piece.ledger.contacts);
            ledger.held.extend(piece.ledger.held);
            ledger.timed_loads.extend(piece.ledger.timed_loads);
            ledger.timed_temperatures.extend(piece.ledger.timed_temperatures);
            sums = sums.plus(piece.sums);
        }
    }
    Ok((stencil, ledger, sums))
}

/// Warns of the boundaries whose faces all went to later ones. Collective.
fn overridden(comm: &Comm, params: &Params, ledger: &Ledger) -> Vec<String> {
    let mut is_used = vec![false; params.design.accounts().count()];
    ledger.contacts.iter().for_each(|contact| is_used[contact.account] = true);
    let unused = params.design.accounts().zip(on_any_rank(comm, is_used)).filter(|(_, is_used)| !is_used);
    unused
        .map(|(entry, _)| {
            format!(
                "{} has no effect, as later boundaries take all its faces; list general ones first",
                entry.label()
            )
        })
        .collect()
}

/// Warns of the boundaries that pass heat through too large an area. Collective.
fn stepped(comm: &Comm, design: &Design, rows: &Rows<'_>) -> Vec<String> {
    let surfaces = design.accounts().zip(on_any_rank(comm, rows.has_steps()));
    let warning = |entry: &Entry| {
        format!(
            "{} lies on a curved or slanted surface, whose staircase has too much area on any grid: 27% for a \
             cylinder, 50% for a sphere; set its smooth = true to correct that, or false to keep it",
            entry.label()
        )
    };
    surfaces.filter(|surface| surface.1).map(|surface| warning(surface.0)).collect()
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

    /// Refuses an explicit step that is too long. Collective.
    fn over_ranks(
        mut self,
        comm: &Comm,
        params: &Params,
        stencil: &Stencil,
        ledger: &Ledger,
    ) -> Result<Totals> {
        let [nodes, cells, held] = comm.sum([self.nodes, self.cells, ledger.held.len() as u64]);
        comm.sum_each(&mut self.conductivity);
        let (temperatures, films) = (
            ledger.held.iter().map(|held| held.temperature),
            ledger.contacts.iter().map(|contact| contact.film),
        );
        let sums = ExactSum::over_ranks(
            comm,
            [self.generated, temperatures.collect(), self.ambient, films.collect()],
        );
        let reference =
            if held > 0 { Some(sums[1] / held as f64) } else { (sums[3] > 0.0).then(|| sums[2] / sums[3]) };
        let explicit_limit =
            params.transient.map(|_| f64::from_bits(!comm.max([!stencil.explicit_limit().to_bits()])[0]));
        if let (Method::Explicit, Some((transient, limit))) =
            (params.method, params.transient.zip(explicit_limit))
            && transient.clock.dt > limit * (1.0 + 1e-12)
        {
            return Err(Error::refused(format!(
                "run.dt is {}, above the explicit scheme's limit of {limit}; lower it, or choose an implicit scheme",
                transient.clock.dt
            )));
        }
        let mean_conductivity = self.conductivity.map(|sum| sum / cells as f64);
        Ok(Totals {
            nodes,
            unknowns: nodes - held,
            solid_cells: cells,
            generated: sums[0],
            mean_conductivity,
            reference,
            explicit_limit,
        })
    }
}

//! From a case to a block's equations, with the refusals that need all of them.
//!
//! All that has a value in each cell or node is made on the backend. The host sees only the nodes on the surface and
//! beside cut cells.

mod conduction;
mod faces;
mod paint;
mod parts;
mod probes;
mod readings;
mod start;
mod surface;
mod volumes;

use std::f64::consts::PI;
use std::rc::Rc;
use std::sync::Arc;

use self::conduction::Circuits;
pub use self::paint::fields_of;
use self::probes::ProbeShare;
pub use self::readings::State;
use self::surface::SurfaceSums;
use super::assembler::{Assembler, HasAssembler, Measures, Sharing};
use super::body::{Body, Regions, block_of, on_any_rank};
use super::boundary_nodes::BoundaryNodes;
use super::cut_rows::{Gauge, Rows};
use super::cuts;
use super::design::Entry;
use super::kernels::Lattice;
use super::params::{Method, Params};
use super::radiation::STEFAN_BOLTZMANN;
use super::rule::{CUT, Exchange, FIXED, IN_VOID, Interface, Metric, pair_key};
use super::selectors::Selectors;
use super::stencil::{self, LANES};
use halite_base::{Error, Result};
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_device::{Real, Value};
use halite_grid::Split;
use halite_model::Backend;
use halite_numerics::ExactSum;

/// Over all ranks.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub nodes: u64,
    pub unknowns: u64,
    /// Whether any node has a cut row, and whether plain solid fills the grid.
    pub is_cut: bool,
    pub is_all_solid: bool,
    /// Whether the extremes need the halos of the state.
    pub has_gauges: bool,
    /// By material, and of them all, with the parts that are dropped.
    pub volumes: Vec<f64>,
    pub painted_volume: f64,
    /// Without those parts.
    pub volume: f64,
    /// By boundary.
    pub areas: Vec<f64>,
    /// By the sources that do not depend on t.
    pub generated: f64,
    /// Over the painted volume.
    pub mean_conductivity: [f64; 3],
    /// T_ref, unless nothing is fixed and there is no film.
    pub reference: Option<f64>,
    /// In a transient.
    pub explicit_limit: Option<f64>,
    /// In a nonlinear case: the 2-norm of the pieces' films; and the temperature at which radiation alone would
    /// shed all sources and fluxes.
    pub film_norm: f64,
    pub shedding_temperature: f64,
    /// ω, for sweeps.
    pub relaxation: f64,
}

pub struct Assembly<B: Backend, T: Real> {
    pub params: Rc<Params>,
    pub comm: Comm,
    pub split: Split,
    pub backend: B,
    pub pool: Arc<Pool>,
    passes: Box<dyn Assembler<B, T>>,
    pub body: Body<B>,
    pub boundary_nodes: BoundaryNodes,
    /// By material, what multiplies its source: 1, or for a power 1 over its volume.
    pub source_scales: Vec<f64>,
    pub totals: Totals,
    pub warnings: Vec<String>,
    circuits: Circuits,
    /// The temperatures of the parts that need no solve.
    held: Vec<f64>,
    /// What makes flows of the fixed nodes' residuals, and probes of the temperatures.
    balances: B::Buffer<Exchange>,
    probe_nodes: B::Buffer<Exchange>,
    probe_pieces: Vec<ProbeShare>,
    gauges: Vec<Gauge>,
    /// For each brick, a segment that has it.
    owners: B::Buffer<u32>,
}

impl<B: HasAssembler, T: Real> Assembly<B, T> {
    /// Collective.
    pub fn new(
        comm: &Comm,
        backend: &B,
        pool: &Arc<Pool>,
        params: &Rc<Params>,
        split: &Split,
    ) -> Result<Self> {
        let halo = backend.as_cuda().map_or(1, |_| params.steps_per_pass(split));
        let (design, block) = (&params.design, block_of(split, comm.rank(), halo));
        let allocate = || -> Result<Self> {
            let interface = |&([first, second], resistance): &([u16; 2], f64)| Interface {
                key: pair_key(first, second),
                resistance,
            };
            let mut interfaces: Vec<_> = design.contacts.iter().map(interface).collect();
            interfaces.sort_by_key(|interface| interface.key);
            let source_scales = vec![1.0; design.materials.len()];
            let body = Body {
                block,
                metric: Metric::new(&block, design.gradient),
                materials: backend.zeros(0)?,
                table: backend.holding(&paint::table(design, &source_scales))?,
                properties: Default::default(),
                flags: backend.zeros(block.stored())?,
                interfaces: backend.holding(&interfaces)?,
                exchanges: backend.zeros(0)?,
                cut_rows: backend.zeros(0)?,
            };
            Ok(Self {
                params: params.clone(),
                comm: comm.clone(),
                split: *split,
                backend: backend.clone(),
                pool: pool.clone(),
                passes: backend.assembler(params.grid.dimensions)?,
                body,
                boundary_nodes: BoundaryNodes::default(),
                source_scales,
                totals: Totals::default(),
                warnings: Vec::new(),
                circuits: Circuits::default(),
                held: Vec::new(),
                balances: backend.zeros(0)?,
                probe_nodes: backend.zeros(0)?,
                probe_pieces: Vec::new(),
                gauges: Vec::new(),
                owners: backend.zeros(0)?,
            })
        };
        let mut assembly = comm.agree(allocate())?;
        let selectors = Selectors::new(params);
        let mut rows = cuts::rows(comm, pool, params, &selectors, &block)?;
        assembly.add_cells(&rows)?;
        assembly.add_surface(selectors, &rows)?;
        if params.transient.is_none() && !comm.is_emulated() {
            assembly.settle_parts(&mut rows)?;
        }
        (assembly.circuits.branches, assembly.circuits.depths) = (rows.branches, rows.depths);
        comm.agree(assembly.upload_pieces())?;
        assembly.locate_probes(rows.taps)?;
        assembly.keep_gauges(rows.gauges)?;
        assembly.measure().map(|()| assembly)
    }
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// The coefficients, for temperatures less T_ref. Collective.
    pub fn lattice(&mut self) -> Result<Lattice<B, T>> {
        let (block, comm) = (self.body.block, self.comm.clone());
        let mut build = || {
            let Sharing { index, owners, count } = if self.params.design.is_nonlinear() {
                let count = block.local().rows().count() * stencil::segments_in_row(&block);
                let each = Vec::from_iter(0..count as u32);
                Sharing { index: self.backend.holding(&each)?, owners: self.backend.holding(&each)?, count }
            } else {
                self.passes.share_bricks(&self.body)?
            };
            self.owners = owners;
            let bricks = self.backend.zeros(count * stencil::columns(&self.params) * LANES)?;
            let mut lattice = Lattice { block, bricks, index };
            // Without a film, no load depends on T_ref.
            self.refill(&mut lattice, self.totals.reference.unwrap_or(0.0)).map(|()| lattice)
        };
        comm.agree(build())
    }

    /// Sets a lattice's bricks again, for temperatures less `offset`.
    pub fn refill(&self, lattice: &mut Lattice<B, T>, offset: f64) -> Result<()> {
        self.passes.fill_bricks(
            &self.body,
            &self.owners,
            stencil::columns(&self.params),
            offset,
            &mut lattice.bricks,
        )
    }

    /// Collective.
    fn add_cells(&mut self, rows: &Rows) -> Result<()> {
        let (params, comm, stored) =
            (self.params.clone(), self.comm.clone(), self.body.block.stored_region());
        let mut is_met;
        (self.body.materials, is_met) = comm.agree(self.paint(&stored))?;
        rows.materials_met.iter().for_each(|&material| is_met[material] = true);
        let materials = params.design.materials.iter().map(|material| &material.entry);
        refuse_empty(
            &comm,
            materials,
            is_met,
            "no cell; its shapes must reach into the grid, and its mask hold the value",
        )?;
        let flagged = rows.nodes.iter().map(|node| (node.node, CUT | (u8::from(node.is_in_void) * IN_VOID)));
        let (nodes, flags): (Vec<_>, Vec<_>) = flagged.unzip();
        comm.agree(
            self.backend
                .scatter(&mut self.body.flags, &nodes, &flags)
                .and_then(|()| self.sample_properties()),
        )?;
        self.totals.is_cut = comm.max([nodes.len() as u64]) != [0];
        let census = self.count_volumes(rows)?;
        self.totals.painted_volume = census.total;
        self.totals.volumes.clone_from(&census.volumes);
        if self.totals.painted_volume == 0.0 {
            return Err(Error::refused(
                "heat.material: no cell is solid, as voids cover them all; later materials win",
            ));
        }
        self.add_sources(rows, census)
    }

    /// Collective.
    fn add_surface(&mut self, selectors: Selectors<'_>, rows: &Rows) -> Result<()> {
        let (params, comm) = (self.params.clone(), self.comm.clone());
        let (design, fixed_nodes) = (&params.design, comm.agree(self.find_faces(&selectors, rows))?);
        let mut of_surfaces = selectors.into_met();
        let of_regions = of_surfaces.split_off(design.surfaces.len());
        // The plates of an effective conductivity need not touch the solid.
        if design.effective.is_empty() {
            let no_face =
                "no exposed face; a face must match all of its selectors, and shapes test its center";
            refuse_empty(&comm, design.boundaries(), of_surfaces, no_face)?;
            let regions = design.fixed.iter().map(|patch| &patch.entry);
            refuse_empty(&comm, regions, of_regions, "no node of the solid; widen its shapes")?;
            let mut is_used = vec![false; design.boundaries().count()];
            self.boundary_nodes.pieces.iter().for_each(|piece| is_used[piece.boundary] = true);
            let unused = design.boundaries().zip(on_any_rank(&comm, is_used)).filter(|(_, is_used)| !is_used);
            let why = "has no effect, as later boundaries take all its faces; list general ones first";
            self.warnings.extend(unused.map(|(entry, _)| format!("{} {why}", entry.label())));
        }

        comm.agree(self.fix(&fixed_nodes).and_then(|()| self.update_depths()))?;
        self.measure_areas();
        let SurfaceSums { films, ambient, emitting, fluxes, .. } = self.load_surface()?;
        let temperatures = self.boundary_nodes.fixed.iter().map(|fixed| fixed.temperature).collect();
        let ([fixed], typical) = (comm.sum([fixed_nodes.len() as u64]), design.fields.typical_temperature());
        let sums = ExactSum::over_ranks(&comm, [films, ambient, temperatures, emitting, fluxes]);
        let (load, zero) = ((self.totals.generated + sums[4]).max(0.0), design.zero_in_kelvin());
        let fourth_power = (typical + zero).powi(4) + load / (STEFAN_BOLTZMANN * sums[3]);
        self.totals.shedding_temperature = fourth_power.sqrt().sqrt() - zero;
        // A body that radiates into space is far warmer than that, and its conductivity may vanish there.
        let radiation = STEFAN_BOLTZMANN * sums[3] * fourth_power.sqrt().sqrt().powi(3);
        let rise = if radiation > 0.0 { load / (sums[0] + radiation) } else { 0.0 };
        let mean_ambient = (sums[0] > 0.0).then(|| sums[1] / sums[0] + rise);
        self.totals.reference = if fixed > 0 { Some(sums[2] / fixed as f64) } else { mean_ambient };
        if fixed > 0 && (!params.grid.on_nodes || params.method == Method::Sor { relaxation: None }) {
            (0..2 * params.grid.dimensions).try_for_each(|face| self.tell_fixed(face / 2, face % 2))?;
        }
        Ok(())
    }

    /// Flags the halo's nodes that the neighbor across the opposite face has fixed. Collective.
    fn tell_fixed(&mut self, axis: usize, side: usize) -> Result<()> {
        let own = self.comm.agree(self.backend.gather(&self.body.flags, &self.layer(axis, side, 0)))?;
        let halo = self.layer(axis, 1 - side, 1).into_iter().zip(self.send_across(axis, side, own));
        let fixed: Vec<usize> = halo.filter(|(_, flags)| flags & FIXED != 0).map(|it| it.0).collect();
        self.comm.clone().agree(self.flag(&fixed, FIXED))
    }

    /// Counts the nodes, and finds the limit of an explicit step and the sweeps' ω. Collective.
    fn measure(&mut self) -> Result<()> {
        let (params, comm, totals) = (&self.params, &self.comm, &mut self.totals);
        let inertia = params.implicit().map_or(0.0, |transient| 1.0 / (transient.theta * transient.clock.dt));
        let sor_inertia = (params.method == Method::Sor { relaxation: None }).then_some(inertia);
        let Measures { nodes, unknowns, explicit_limit, sums } =
            comm.agree(self.passes.measure(&self.body, sor_inertia))?;
        let (sums, limit) =
            (ExactSum::over_ranks(comm, sums), f64::from_bits(comm.min(explicit_limit.to_bits())));
        [totals.nodes, totals.unknowns] = comm.sum([nodes, unknowns]);
        (totals.volume, totals.explicit_limit) = (sums[0], params.transient.map(|_| limit));
        totals.relaxation = match params.method {
            Method::Jacobi { relaxation, .. } | Method::Sor { relaxation: Some(relaxation) } => relaxation,
            // ω = 2/(1 + √(2μ)), with μ an estimate of the lowest eigenvalue of A/D.
            Method::Sor { relaxation: None } => {
                let longest = params.grid.case_cells().shape.into_iter().max().unwrap_or(1) as f64;
                2.0 / (1.0 + (2.0 * (sums[1] / sums[2]).min(PI * PI / (2.0 * longest * longest))).sqrt())
            }
            Method::Explicit | Method::Multigrid => 1.0,
        };

        if let Some(dt) = params.transient.map(|transient| transient.clock.dt)
            && params.method == Method::Explicit
            && dt > limit * (1.0 + 1e-12)
        {
            return Err(Error::refused(format!(
                "run.dt is {dt}, above the explicit scheme's limit of {limit}; lower it, or choose an implicit scheme"
            )));
        }
        let is_effective = !params.design.effective.is_empty();
        if totals.nodes == 0 && !is_effective {
            return Err(Error::refused("heat.floating: every part floats; fix a temperature, or add a film"));
        }
        // Nearly every scan has such parts.
        let dropped = ((totals.painted_volume - totals.volume) / params.grid.cell_volume()).round();
        match format!("{dropped} cells in floating parts were dropped") {
            _ if dropped < 1.0 => {}
            note if is_effective || !params.grid.on_nodes => log::info!("{note}"),
            warning => self.warnings.push(warning),
        }
        Ok(())
    }

    /// Adds a flag to some nodes, which all differ.
    fn flag(&mut self, nodes: &[usize], flag: u8) -> Result<()> {
        let flags: Vec<u8> =
            self.backend.gather(&self.body.flags, nodes)?.into_iter().map(|flags| flags | flag).collect();
        self.backend.scatter(&mut self.body.flags, nodes, &flags)
    }

    /// The nodes that lie `beyond` the block's outermost ones at its low or high face.
    fn layer(&self, axis: usize, side: usize, beyond: isize) -> Vec<usize> {
        let (own, stored) = (self.body.block.own_nodes(), self.body.block.stored_region());
        let index = [own.start[axis] - beyond, own.end[axis] - 1 + beyond][side];
        own.with(axis, index..index + 1).each_cell().map(|node| stored.index_of(node)).collect()
    }

    /// Gives values to the block across the low or high face, if any, and takes those from the opposite one. Collective.
    fn send_across<V: Value>(&self, axis: usize, side: usize, values: Vec<V>) -> Vec<V> {
        let (mut place, count) = (self.split.place(self.comm.rank()), self.split.parts[axis]);
        let mut parcels = vec![Vec::new(); self.comm.size()];
        if self.params.grid.periodic[axis] || !self.body.block.axes[axis].ends_lattice(side) {
            place[axis] = (place[axis] + count + 2 * side - 1) % count;
            parcels[self.split.rank_at(place)] = values;
        }
        self.comm.deliver(parcels).concat()
    }
}

/// Refuses the first entry that selected nothing on any rank. Collective.
fn refuse_empty<'a>(
    comm: &Comm,
    entries: impl Iterator<Item = &'a Entry>,
    selects: Vec<bool>,
    what: &str,
) -> Result<()> {
    // An emulated rank sees only its own part of the body.
    match entries.zip(on_any_rank(comm, selects)).find(|(_, selects)| !selects && !comm.is_emulated()) {
        Some((entry, _)) => Err(Error::refused(format!("{} selects {what}", entry.label()))),
        None => Ok(()),
    }
}

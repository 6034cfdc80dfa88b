//! Heat conduction, and Laplace and Poisson problems. `docs/heat.md` states the scheme and the solvers.

mod apron;
mod assembly;
mod backend;
mod body;
mod cpu;
mod cuda;
mod design;
mod given;
mod leaps;
mod multigrid;
mod named_kernels;
mod outputs;
mod params;
mod physics;
mod simulation;
mod solve;
mod stencil;
mod study;
mod sweeps;
mod workspace;

use self::assembly::Assembly;
use self::backend::Backend;
use self::body::slabs;
use self::multigrid::Multigrid;
use self::params::{Layout, Method, Params, Stop};
use self::simulation::start;
use self::sweeps::Sweeps;
use halite_base::Result;
use halite_case::Section;
use halite_comm::Comm;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_exchange::Borders;
use halite_grid::{Block, Boundary, Precision, Split, Z};
use halite_model::study::Scaling;
use halite_model::{Input, Model, ModelEntry, Needs, Outline, Simulation, Site};
use halite_numerics::Sampler;
use halite_output::summary::Results;

/// `check` assembles a lattice of up to this many nodes; of a larger one it only reads the files.
const CHECKED_NODES: u64 = 1 << 21;
/// For each node: the members and parents of the first coarsening, and the levels with the host's copies.
/// Where materials vary from cell to cell, blocks split more.
const LEVEL_BYTES: [f64; 2] = [60.0, 90.0];
/// The ledger's entries, and the values that are picked for the results.
const FIXED_NODE_BYTES: f64 = 130.0;
/// Materials that are given by shapes have bricks of their own only along their surfaces.
const SURFACE_SHARE: f64 = 0.1;

struct Heat {
    params: Params,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "heat", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut warnings = Vec::new();
    let params = Params::read(root, precision, &mut warnings)?;
    let (output, contents, state) = outputs::read(root, &params, precision)?;
    let outline = Outline {
        length: params.length(),
        output,
        contents,
        state,
        halo: 1,
        limits: Results::new(),
        warnings,
    };
    Ok(Box::new(Heat { params, outline }))
}

/// Every block has halos all round. No link leads to those off the grid.
fn block(split: &Split, rank: usize, halo: usize) -> Block {
    let boundary =
        |axis| if axis == Z && split.grid.dimensions == 2 { Boundary::Periodic } else { Boundary::Supplied };
    Block::new(split, rank, std::array::from_fn(boundary), halo)
}

impl Heat {
    fn start_on<B32, B64>(&self, site: &Site<'_>, device: &B64::Device) -> Result<Box<dyn Simulation>>
    where
        B64: Backend<f64>,
        B32: Backend<f32, Device = B64::Device>,
    {
        match (self.params.method, self.params.precision) {
            (Method::Multigrid, _) => start::<f64, B64>(self, site, device, Multigrid::start),
            (_, Precision::F64) => self.start_sweeps::<f64, B64>(site, device),
            (_, Precision::F32) => self.start_sweeps::<f32, B32>(site, device),
        }
    }

    fn start_sweeps<T: Real, B: Backend<T>>(
        &self,
        site: &Site<'_>,
        device: &B::Device,
    ) -> Result<Box<dyn Simulation>> {
        start::<T, B>(self, site, device, |stencil, _, work| Sweeps::start(&self.params, stencil, work))
    }
}

impl Model for Heat {
    fn scaling(&self) -> Scaling {
        study::scaling(&self.params)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn needs(&self, split: &Split) -> Needs {
        let (params, design, block) =
            (&self.params, &self.params.design, block(split, 0, self.params.steps_per_pass(split)));
        let bytes = params.precision.bytes() as f64;
        let varies = design.materials.iter().any(|material| {
            material.mask.is_some()
                || material
                    .solid
                    .as_ref()
                    .is_some_and(|solid| !solid.fields().all(|id| design.givens.is_uniform(id)))
        });
        let of_solver = match params.method {
            Method::Multigrid => 6.0 * bytes + LEVEL_BYTES[usize::from(varies)],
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
        let vectors = 3.0 + f64::from(design.has_timed_loads()) + f64::from(params.implicit().is_some());
        let bricks = stencil::columns(params) as f64 * bytes * if varies { 1.0 } else { SURFACE_SHARE };
        let for_each_node = vectors * bytes + bricks + of_solver + of_named + size_of::<u16>() as f64;
        let fixed: usize = design.fixed.iter().map(|patch| patch.entry.bounds.cells()).sum();
        let ledger = FIXED_NODE_BYTES * fixed.min(block.local().cells()) as f64;
        let received = if split.ranks() > 1 { block.stored() - block.local().cells() } else { 0 };
        Needs {
            fields: ((for_each_node * block.stored() as f64 + ledger) as u64).min(1 << 62),
            messages: (2.0 * bytes) as u64 * received as u64,
        }
    }

    fn most_ranks(&self) -> usize {
        if self.params.is_dense() { 1 } else { usize::MAX }
    }

    fn free_keys(&self) -> &'static [&'static str] {
        // There it is the number of sweeps in each step.
        if self.params.transient.is_some() && self.params.stop == Stop::Never {
            &[]
        } else {
            &["run.max_iterations"]
        }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let design = &self.params.design;
        let givens = design.givens.fields.iter().map(|(field, rule)| (field, *rule != given::Rule::Start));
        let masks = design.materials.iter().filter_map(|material| Some((&material.mask.as_ref()?.0, true)));
        givens
            .chain(masks)
            .filter_map(|(field, lasting)| Some(Input { key: &field.key, path: field.path()?, lasting }))
            .collect()
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        let (params, design) = (&self.params, &self.params.design);
        if params.grid.cells() > CHECKED_NODES {
            let files = design.givens.open(|_, _| true)?;
            for (mask, _) in design.materials.iter().filter_map(|material| material.mask.as_ref()) {
                Sampler::open(mask, params.grid.case_cells(), Precision::F64, None)?;
            }
            let mut to_read = slabs(params.grid.region()).take_while(|_| !files.is_empty());
            return to_read
                .try_for_each(|nodes| files.around(pool, &nodes).map(drop))
                .map(|()| Results::new());
        }
        let (comm, borders) = (Comm::alone(), Borders::default());
        let mut assembly = Assembly::new(
            &comm,
            pool,
            params,
            block(&Split { grid: params.grid, parts: [1; 3] }, 0, 1),
            &borders,
        )?;
        assembly.prepare(&comm, pool, params, &borders)?;
        assembly.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        assembly.body.starting_field(pool, design, 0.0, |_, _| Ok(()))?;
        let totals = assembly.totals;
        let mut limits = Results::from_iter([
            ("nodes".into(), totals.nodes.into()),
            ("unknowns".into(), totals.unknowns.into()),
        ]);
        limits.extend(totals.explicit_limit.map(|limit| ("explicit_limit".into(), limit.into())));
        let matrix_bytes = totals.nodes.pow(2) * params.precision.bytes() as u64;
        limits.extend(params.is_dense().then(|| ("dense_matrix_bytes".into(), matrix_bytes.into())));
        Ok(limits)
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        match site.cuda {
            Some(cuda) => self.start_on::<cuda::Passes, cuda::Passes>(site, cuda),
            None => self.start_on::<cpu::Passes, cpu::Passes>(site, site.cpu),
        }
    }
}

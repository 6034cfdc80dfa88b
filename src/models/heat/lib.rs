//! Heat conduction, and Laplace and Poisson problems. `docs/heat.md` states the scheme and the solvers.

mod assembler;
mod assembly;
mod body;
mod boundary_nodes;
mod case_fields;
mod check_interval;
mod cpu;
mod cuda;
mod cut_rows;
mod cuts;
mod design;
mod effective;
mod forcing;
mod kernels;
mod law;
mod multigrid;
mod outputs;
mod params;
mod physics;
mod radiation;
mod rows;
mod rule;
mod simulation;
mod solve;
mod stencil;
mod study;
mod sweeps;
mod timing;
mod vectors;
mod weighing;
mod workspace;

use std::rc::Rc;

use self::assembler::HasAssembler;
use self::assembly::Assembly;
use self::body::block_of;
use self::case_fields::Rule;
use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::effective::Ahead;
use self::forcing::HasForcing;
use self::kernels::Kernels;
use self::multigrid::{Algebra, CpuAlgebra, CudaAlgebra};
use self::params::{Layout, Method, Params, Stop};
use self::rows::slabs;
use self::simulation::{further_vectors, start};
use self::vectors::HasVectors;
use halite_base::Result;
use halite_case::Section;
use halite_comm::Comm;
use halite_device::Device;
use halite_device::cpu::simd::Simd;
use halite_device::cpu::{Cpu, Pool};
use halite_grid::{Precision, Split};
use halite_model::study::Scaling;
use halite_model::{Input, Model, ModelEntry, Needs, Outline, Simulation, Site};
use halite_numerics::Sampler;
use halite_output::summary::Results;

/// `check` assembles a lattice of up to this many nodes; of a larger one it only reads the files.
const CHECKED_NODES: u64 = 1 << 21;
/// For each node: the members and parents of the first coarsening, and the coarse levels.
/// Where materials vary from cell to cell, blocks split more.
const LEVEL_BYTES: [f64; 2] = [45.0, 60.0];
/// A cell's material, and a node's flags.
const BODY_BYTES: f64 = 3.0;
/// A fixed node's entries in the lists.
const FIXED_NODE_BYTES: f64 = 240.0;
/// Materials that are given by shapes have bricks of their own only along their surfaces.
const SURFACE_SHARE: f64 = 0.1;

struct Heat {
    params: Rc<Params>,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "heat", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut warnings = Vec::new();
    let params = Params::read(root, precision, &mut warnings)?;
    let (output, contents, state) = outputs::read(root, &params, precision)?;
    let length = params.length();
    let outline = Outline { length, output, contents, state, halo: 1, limits: Results::new(), warnings };
    Ok(Box::new(Heat { params: Rc::new(params), outline }))
}

impl Heat {
    /// The solver chooses the precision, so the engine's `start_on_backend!` does not serve.
    fn start_on<
        B: HasAssembler + HasForcing + HasVectors,
        Single: Kernels<B, f32>,
        Double: Kernels<B, f64>,
        A: Algebra<B>,
    >(
        &self,
        site: &Site<'_>,
        backend: &B,
    ) -> Result<Box<dyn Simulation>> {
        let Self { params, outline } = self;
        let ahead = Ahead::solve::<B, Double, A>(params, site, backend)?;
        match (params.method, params.precision) {
            (Method::Multigrid, _) => {
                start::<B, f64, Double>(params, outline, site, backend, multigrid::start::<B, A>, ahead)
            }
            (_, Precision::F64) => {
                start::<B, f64, Double>(params, outline, site, backend, sweeps::start, ahead)
            }
            (_, Precision::F32) => {
                start::<B, f32, Single>(params, outline, site, backend, sweeps::start, ahead)
            }
        }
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
        let (params, design) = (&self.params, &self.params.design);
        let (block, bytes) =
            (block_of(split, 0, params.steps_per_pass(split)), params.precision.bytes() as f64);
        let varies = design.masks().next().is_some()
            || design.is_nonlinear()
            || design.solids().any(|it| !it.1.is_uniform(&design.fields));
        let of_solver = match params.method {
            Method::Multigrid => 5.0 * bytes + LEVEL_BYTES[usize::from(varies)],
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
        let vectors = 3.0 + further_vectors(params) as f64;
        let bricks = stencil::columns(params) as f64 * bytes * if varies { 1.0 } else { SURFACE_SHARE };
        let is_sampled = |&property: &usize| {
            let mut fields =
                design.solids().filter_map(|(_, solid)| assembly::fields_of(design, solid)[property]);
            fields.any(|id| !design.fields.is_uniform(id))
        };
        let of_body = BODY_BYTES
            + (size_of::<f64>() * [0, rule::SOURCE, rule::CAPACITY].into_iter().filter(is_sampled).count())
                as f64;
        let for_each_node = vectors * bytes + bricks + of_solver + of_named + of_body;
        let fixed: usize = design.fixed.iter().map(|patch| patch.entry.bounds.cells()).sum();
        let lists = FIXED_NODE_BYTES * fixed.min(block.local().cells()) as f64;
        let received = if split.ranks() > 1 { block.stored() - block.local().cells() } else { 0 };
        Needs {
            fields: ((for_each_node * block.stored() as f64 + lists) as u64).min(1 << 62),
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

    fn earlier_defaults(&self) -> &'static str {
        "heat.unknowns = 'nodes'"
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let design = &self.params.design;
        let fields = design.fields.list.iter().map(|(field, rule)| (field, *rule != Rule::Start));
        let all = fields.chain(design.masks().map(|mask| (mask, true)));
        all.filter_map(|(field, lasting)| Some(Input { key: &field.key, path: field.path()?, lasting }))
            .chain(design.meshes().map(|(mesh, lasting)| Input { key: &mesh.key, path: &mesh.path, lasting }))
            .chain(design.fields.curves().map(|(key, path)| Input { key, path, lasting: true }))
            .collect()
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        let (params, design) = (&self.params, &self.params.design);
        if params.grid.cells() > CHECKED_NODES {
            let files = design.fields.open(&|_, _| true)?;
            for mask in design.masks() {
                Sampler::open(mask, params.grid.case_cells(), Precision::F64, None)?;
            }
            for nodes in slabs(params.grid.region()).take_while(|_| !files.is_empty()) {
                files.around(pool, &nodes)?;
            }
            return Ok(Results::new());
        }
        let split = Split { grid: params.grid, parts: [1; 3] };
        let cpu = Cpu { pool: Pool::apart(pool.threads())?.into(), simd: Simd::widest() };
        let mut assembly = Assembly::<_, f64>::new(&Comm::alone(), &cpu, &cpu.pool, params, &split, 1)?;
        cpu::check_range(pool, params, &mut assembly.lattice()?.bricks, assembly.totals.relaxation)?;
        assembly.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        assembly.set_start(&mut cpu.zeros(assembly.body.block.stored())?)?;
        let totals = assembly.totals;
        let mut limits = Results::new();
        limits.insert("nodes".into(), totals.nodes.into());
        limits.insert("unknowns".into(), totals.unknowns.into());
        limits.extend(totals.explicit_limit.map(|limit| ("explicit_limit".into(), limit.into())));
        let matrix_bytes = totals.nodes.pow(2) * params.precision.bytes() as u64;
        limits.extend(params.is_dense().then(|| ("dense_matrix_bytes".into(), matrix_bytes.into())));
        Ok(limits)
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        match site.cuda {
            Some(cuda) => self.start_on::<_, CudaKernels<f32>, CudaKernels<f64>, CudaAlgebra>(site, cuda),
            None => self.start_on::<_, CpuKernels<f32>, CpuKernels<f64>, CpuAlgebra>(site, site.cpu),
        }
    }
}

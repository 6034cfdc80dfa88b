//! Heat conduction, and Laplace and Poisson problems. `docs/heat.md` states the scheme and the solvers.

mod assembler;
mod assembly;
mod body;
mod boundary_nodes;
mod case_fields;
mod check_interval;
mod circuit;
mod cpu;
mod cuda;
mod cut_rows;
mod cuts;
mod design;
mod effective;
mod forcing;
mod kernels;
mod law;
mod lists;
mod memory;
mod multigrid;
mod outputs;
mod params;
mod physics;
mod radiation;
mod rule;
mod selectors;
mod simulation;
mod slab;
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
use self::case_fields::Rule;
use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::effective::Aside;
use self::forcing::HasForcing;
use self::kernels::Kernels;
use self::multigrid::{Algebra, CpuAlgebra, CudaAlgebra};
use self::params::{Method, Params, Stop};
use self::simulation::{Asides, Conduction};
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

struct Heat {
    params: Rc<Params>,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "heat", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut warnings = Vec::new();
    let params = Params::read(root, precision, &mut warnings)?;
    let (output, contents) = outputs::read(root, &params, precision)?;
    let (length, state) = (effective::length(&params), outputs::state(&params, None));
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
        let (params, has_report) = (&self.params, !self.outline.contents.final_lists.is_empty());
        let (comm, pool, split, halos) = (site.comm.clone(), site.cpu.pool.clone(), site.split, site.halos);
        let start_aside = {
            let (comm, backend, pool) = (comm.clone(), backend.clone(), pool.clone());
            move |params: Params| {
                let split = Split { grid: params.grid, ..split };
                let assembly = Assembly::new(&comm, &backend, &pool, &Rc::new(params), &split)?;
                Conduction::new::<Double>(assembly, halos, multigrid::start::<B, A>)
            }
        };
        let asides = if comm.is_emulated() { Vec::new() } else { Aside::all(params) };
        let asides = Asides::new(asides, Some(Box::new(start_aside)));
        if params.precision == Precision::F32 {
            let assembly = Assembly::new(&comm, backend, &pool, params, &split)?;
            return Ok(
                Conduction::new::<Single>(assembly, halos, sweeps::start)?.into_run(asides, has_report)
            );
        }
        let solver =
            if params.method == Method::Multigrid { multigrid::start::<B, A> } else { sweeps::start };
        let assembly = Assembly::new(&comm, backend, &pool, params, &split)?;
        Ok(Conduction::new::<Double>(assembly, halos, solver)?.into_run(asides, has_report))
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
        memory::needs(&self.params, split)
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
            for mask in design.masks() {
                Sampler::open(mask, params.grid.case_cells(), Precision::F64, None)?;
            }
            return design.fields.check_files(pool).map(|()| Results::new());
        }
        let split = Split { grid: params.grid, parts: [1; 3] };
        let cpu = Cpu { pool: Pool::apart(pool.threads())?.into(), simd: Simd::widest() };
        let mut assembly = Assembly::<_, f64>::new(&Comm::alone(), &cpu, &cpu.pool, params, &split)?;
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

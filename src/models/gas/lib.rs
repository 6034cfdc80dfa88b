//! Rarefied gas flow along long channels, by discrete velocities. `docs/gas.md` states the scheme and the solvers.

mod cpu;
mod cuda;
mod diffusion;
mod kernels;
mod outputs;
mod params;
mod physics;
mod results;
mod simulation;
mod solver;
mod study;
mod timing;
mod velocities;
mod warnings;

use self::cpu::CpuKernels;
use self::cuda::CudaKernels;
use self::kernels::Kernels;
use self::params::{Method, Params};
use self::physics::{Layout, Ray};
use self::simulation::Run;
use self::solver::cycle_length;
use self::velocities::Velocities;
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::{Length, OutputKeys};
use halite_grid::{Precision, Split, Teams};
use halite_model::study::Scaling;
use halite_model::{Backend, Model, ModelEntry, Needs, Outline, Simulation, Site, start_on_backend};
use halite_output::summary::Results;

/// For each node: χ, the sources, the sums, the moments and their copies, and the diffusion correction.
const NODE_VALUES: f64 = 14.0;
/// A backend's padding adds at most this many rays.
const PADDING_RAYS: usize = 24;

struct Gas {
    params: Params,
    rays: usize,
    outline: Outline,
}

pub const MODEL: ModelEntry =
    ModelEntry { name: "gas", read, figures: study::figures, workloads: study::workloads };

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let params = Params::read(root, precision)?;
    let (contents, state) = outputs::available_and_state(&params);
    let velocities = Velocities::of(&params);
    let mut warnings = warnings::of(&params, &velocities);
    let output = OutputKeys::read_for_arrays(root, &contents.choices(), precision, false, &mut warnings)?;
    let (length, contents) = (Length::of_steps(params.steps().len() as u64), contents.chosen(&output));
    let outline = Outline { length, output, contents, state, halo: 0, limits: Results::new(), warnings };
    Ok(Box::new(Gas { rays: velocities.rays(), params, outline }))
}

#[expect(clippy::extra_unused_type_parameters, reason = "only the kernels have the run's precision")]
fn start<B: Backend, T, K: Kernels<B>>(gas: &Gas, site: &Site, backend: &B) -> Result<Box<dyn Simulation>> {
    Ok(Box::new(Run::new::<K>(&gas.params, site, backend)?))
}

impl Gas {
    fn layout(&self, split: &Split) -> Layout {
        Layout::of(&self.params, self.rays.div_ceil(split.team_size()) + PADDING_RAYS)
    }
}

impl Model for Gas {
    fn scaling(&self) -> Scaling {
        study::scaling(&self.params)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    /// With a whole Krylov basis, though most runs fill a fifth of it.
    fn needs(&self, split: &Split) -> Needs {
        let (params, layout) = (&self.params, self.layout(split));
        let basis = match params.method {
            Method::Source => 0,
            Method::Accelerated => params.max_iterations.min(cycle_length(&layout) as u64 + 1),
        };
        let vectors = (2 + basis) as f64 * layout.unknowns() as f64;
        let values =
            vectors + 2.0 * (layout.wall_nodes * layout.rays) as f64 + NODE_VALUES * layout.nodes() as f64;
        let march = cpu::march_bytes(&layout).max(cuda::march_bytes(&layout, params.precision));
        let bytes = 8.0 * values + march + (3 * layout.rays * size_of::<Ray>()) as f64;
        Needs { fields: (bytes as u64).min(1 << 62), messages: 0 }
    }

    fn host_bytes_beside_gpu(&self, split: &Split) -> u64 {
        (8.0 * NODE_VALUES / 2.0 * self.layout(split).nodes() as f64) as u64
    }

    fn teams(&self) -> Option<Teams> {
        Some(Teams { items: self.outline.length.end.step as usize, noun: "δ value", largest: self.rays })
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        start_on_backend!(start, self, site)
    }
}

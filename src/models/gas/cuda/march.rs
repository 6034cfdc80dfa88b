//! The shape of the march on a GPU, and its kernels for one count of moments.

use crate::params::Params;
use crate::physics::Layout;
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Cuda, Gpu, Kernel, Module, Program};
use halite_grid::Precision;

/// One for each of a multiprocessor's schedulers.
const WARPS: usize = 4;
const SERVICE_THREADS: usize = 128;
const MOST_COLUMNS: usize = 8;
const PLATE_THREADS: usize = 256;
const PLATE_RAYS: usize = 2;
/// Between plates, each group of rays in a launch has moments of its own; in a duct, edges, which are smaller.
/// They get this much memory, or these many values for each cell.
const PARTIAL_BYTES: usize = 160 << 20;
const MOMENT_VALUES: usize = 24;
const EDGE_VALUES: usize = 4;
/// The sums of `add_exactly` in `duct.cu` are exact for this many terms.
const MOST_GROUPS: usize = 4096;
const MOST_ROWS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub panels: usize,
    /// Of a lane.
    columns: usize,
    /// Of a warp; between plates, of a block.
    rays: usize,
    /// The rays of a block.
    pub group: usize,
    /// The most values in a skewed array.
    pub skewed: usize,
}

impl Plan {
    /// A warp takes as few rays as still give each scheduler no more than one warp.
    pub fn new(layout: &Layout, has_heat: bool, multiprocessors: usize) -> Self {
        if layout.ny == 0 {
            return Self {
                panels: 1,
                columns: 1,
                rays: PLATE_RAYS,
                group: PLATE_RAYS,
                skewed: layout.nx.next_multiple_of(PLATE_THREADS),
            };
        }
        let panels = layout.nx.div_ceil(32 * MOST_COLUMNS);
        let columns = layout.nx.div_ceil(32 * panels);
        let rays =
            (layout.rays * panels).div_ceil(WARPS * multiprocessors).clamp(2, if has_heat { 4 } else { 6 });
        let panels = layout.nx.div_ceil(32 * columns);
        Self {
            panels,
            columns,
            rays,
            group: WARPS * rays,
            skewed: panels * 32 * columns * (layout.ny + 31).next_multiple_of(MOST_ROWS),
        }
    }

    /// Between plates, the skewed arrays that hold the groups' moments.
    fn sums_at_once(&self, layout: &Layout, bytes: usize) -> usize {
        ((PARTIAL_BYTES / bytes).max(MOMENT_VALUES * layout.cells()) / self.skewed)
            .max(2)
            .min(2 * layout.rays.div_ceil(self.group))
    }

    /// Of a group in a duct.
    fn edges(&self, layout: &Layout) -> usize {
        if self.panels == 1 { 0 } else { self.panels * layout.ny * self.group }
    }

    /// The most groups of rays in a launch.
    pub fn groups_at_once(&self, layout: &Layout, bytes: usize, moments: usize) -> usize {
        if layout.ny == 0 {
            return self.sums_at_once(layout, bytes) / moments;
        }
        ((PARTIAL_BYTES / bytes).max(EDGE_VALUES * layout.cells()) / self.edges(layout).max(1))
            .clamp(1, layout.rays.div_ceil(self.group).min(MOST_GROUPS))
    }

    /// Between plates, the groups' arrays; in a duct, two limbs for each moment.
    pub fn moment_bytes(&self, layout: &Layout, bytes: usize) -> usize {
        self.skewed
            * if layout.ny == 0 { self.sums_at_once(layout, bytes) * bytes } else { 4 * size_of::<f64>() }
    }

    pub fn edge_values(&self, layout: &Layout, bytes: usize) -> usize {
        self.groups_at_once(layout, bytes, 1) * self.edges(layout)
    }
}

pub fn march_bytes(layout: &Layout, precision: Precision) -> f64 {
    let (plan, bytes) = (Plan::new(layout, true, usize::MAX / WARPS), precision.bytes());
    let edges = Plan::new(layout, false, 1).edge_values(layout, bytes);
    bytes as f64 * (2.0 * plan.skewed as f64 + edges as f64) + plan.moment_bytes(layout, bytes) as f64
}

pub struct Kernels {
    pub sources: Kernel,
    pub march: Kernel,
    pub gather: Kernel,
    pub threads: usize,
}

impl Kernels {
    pub fn load<T: Real>(
        cuda: &Cuda,
        params: &Params,
        layout: &Layout,
        plan: &Plan,
        moments: usize,
    ) -> Result<Self> {
        let sources = 1 + usize::from(params.has_heat());
        let mut constants =
            vec![("NX", layout.nx), ("V", plan.rays), ("SOURCES", sources), ("MOMENTS", moments)];
        let (source, threads, shared_bytes) = if params.is_duct() {
            let row_bytes = size_of::<T>() * ((sources + WARPS * moments) * 32 * plan.columns + plan.group);
            let rows = rows_that_fit(cuda.gpu(), row_bytes);
            let is_plain = sources + moments == 2 && layout.places == 0;
            constants.extend([
                ("NY", layout.ny),
                ("C", plan.columns),
                ("WARPS", WARPS),
                ("ROWS", rows),
                ("REFLECTS", (layout.places > 0).into()),
                ("REGISTERS", if is_plain { 168 } else { 255 }),
            ]);
            ("gas/duct.cu", 32 * WARPS + SERVICE_THREADS, 2 * rows * row_bytes)
        } else {
            constants.push(("THREADS", PLATE_THREADS));
            ("gas/plates.cu", PLATE_THREADS, 0)
        };
        let program = Program::new::<T>(source);
        let module = Module::load(
            cuda,
            &constants.into_iter().fold(program, |program, (name, value)| program.define(name, value as i64)),
        )?;
        let march = module.kernel("march")?.with_shared_bytes(shared_bytes)?;
        Ok(Self { sources: module.kernel("sources")?, march, gather: module.kernel("gather")?, threads })
    }
}

/// A block has two buffers of this many steps.
fn rows_that_fit(gpu: &Gpu, row_bytes: usize) -> usize {
    [MOST_ROWS, 4, 2].into_iter().find(|rows| 2 * rows * row_bytes < gpu.shared_bytes).unwrap_or(1)
}

//! The shape of the march on a GPU, and its kernels for one count of moments.

use crate::sweep::physics::{Layout, Ray, Terms};
use halite_base::Result;
use halite_device::cuda::{Cuda, Pointer, Program};
use halite_device::{Real, kernels, mirror};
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
/// The fixed-point sums of `duct.cu` are exact for this many terms.
const MOST_GROUPS: usize = 4096;
const MOST_ROWS: usize = 8;

mirror! {
    /// How many sweeps of a batch have changed u, and this one's number.
    pub struct Batch as Batch {
        pub changes: Pointer<u32>,
        pub sweep: u32,
    }
}

kernels! {
    /// The kernels of `duct.cu` or `plates.cu`.
    pub struct MarchKernels<T> {
        sources(layout: Layout, terms: Terms, batch: Batch, from: Pointer<f64>, sources: Pointer<T>),
        march(layout: Layout, batch: Batch, sources: Pointer<T>, rays: Pointer<Ray>, first_ray: i64,
            inflow: Pointer<T>, outflow: Pointer<T>, tickets: Pointer<u32>, edges: Pointer<T>,
            partial_sums: Pointer<T>),
        gather(layout: Layout, batch: Batch, partial_sums: Pointer<T>, groups: u32, sums: Pointer<f64>),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// With whole groups of rays.
    pub layout: Layout,
    has_heat: bool,
    pub panels: usize,
    /// Of a lane.
    columns: usize,
    /// The rays and the threads of a block.
    pub group: usize,
    pub threads: usize,
    /// The most values in a skewed array.
    pub skewed: usize,
}

impl Plan {
    /// A warp takes as few rays as still give each scheduler no more than one warp.
    pub fn new(layout: Layout, has_heat: bool, multiprocessors: usize) -> Self {
        let padded = |group| Layout { rays: layout.rays.next_multiple_of(group), ..layout };
        if layout.ny == 0 {
            let (group, threads) = (PLATE_RAYS, PLATE_THREADS);
            let (layout, skewed) = (padded(group), layout.nx.next_multiple_of(threads));
            return Self { layout, has_heat, panels: 1, columns: 1, group, threads, skewed };
        }
        let panels = layout.nx.div_ceil(32 * MOST_COLUMNS);
        let (columns, most_rays) = (layout.nx.div_ceil(32 * panels), if has_heat { 4 } else { 6 });
        let group = WARPS * (layout.rays * panels).div_ceil(WARPS * multiprocessors).clamp(2, most_rays);
        let (panels, threads) = (layout.nx.div_ceil(32 * columns), 32 * WARPS + SERVICE_THREADS);
        let skewed = panels * 32 * columns * (layout.ny + 31).next_multiple_of(MOST_ROWS);
        Self { layout: padded(group), has_heat, panels, columns, group, threads, skewed }
    }

    /// The most groups of rays in a launch, with values of this many bytes.
    pub fn groups_at_once(&self, bytes: usize, moments: usize) -> usize {
        let room = |per_cell: usize| (PARTIAL_BYTES / bytes).max(per_cell * self.layout.cells());
        let groups = self.layout.rays / self.group;
        match self.layout.ny {
            0 => (room(MOMENT_VALUES) / self.skewed).clamp(2, 2 * groups) / moments,
            _ => (room(EDGE_VALUES) / self.edges().max(1)).clamp(1, groups.min(MOST_GROUPS)),
        }
    }

    /// Of a group in a duct.
    fn edges(&self) -> usize {
        if self.panels == 1 { 0 } else { self.panels * self.layout.ny * self.group }
    }

    /// Between plates, the groups' moments; in a duct, two limbs of eight bytes for each moment.
    pub fn partial_sum_values(&self, bytes: usize) -> usize {
        self.skewed * if self.layout.ny == 0 { self.groups_at_once(bytes, 1) } else { 4 * 8 / bytes }
    }

    pub fn edge_values(&self, bytes: usize) -> usize {
        self.groups_at_once(bytes, 1) * self.edges()
    }

    pub fn load<T: Real>(&self, cuda: &Cuda, moments: usize) -> Result<MarchKernels<T>> {
        let (Self { layout, columns, group, .. }, sources) = (*self, 1 + usize::from(self.has_heat));
        let mut constants = vec![("NX", layout.nx), ("SOURCES", sources), ("MOMENTS", moments)];
        let (mut program, shared_bytes) = if layout.ny > 0 {
            // A block has two buffers, each of some rows.
            let row_bytes = 2 * size_of::<T>() * ((sources + WARPS * moments) * 32 * columns + group);
            let fits = |rows: &usize| rows * row_bytes < cuda.gpu().shared_bytes;
            let rows = [MOST_ROWS, 4, 2].into_iter().find(fits).unwrap_or(1);
            let reflects = layout.wall_nodes > 0;
            let registers = if sources + moments == 2 && !reflects { 168 } else { 255 };
            constants.extend([("NY", layout.ny), ("C", columns), ("V", group / WARPS), ("WARPS", WARPS)]);
            constants.extend([("ROWS", rows), ("REFLECTS", reflects.into()), ("REGISTERS", registers)]);
            (Program::new::<T>("gas/duct.cu"), rows * row_bytes)
        } else {
            constants.extend([("V", group), ("THREADS", self.threads)]);
            (Program::new::<T>("gas/plates.cu"), 0)
        };
        for (name, value) in constants {
            program = program.define(name, value as i64);
        }
        let kernels = MarchKernels::load(cuda, program)?;
        Ok(MarchKernels { march: kernels.march.with_shared_bytes(shared_bytes)?, ..kernels })
    }
}

pub fn march_bytes(&layout: &Layout, precision: Precision) -> f64 {
    let (plan, bytes) = (Plan::new(layout, true, usize::MAX / WARPS), precision.bytes());
    let edges = Plan::new(layout, false, 1).edge_values(bytes);
    bytes as f64 * (2.0 * plan.skewed as f64 + edges as f64 + plan.partial_sum_values(bytes) as f64)
}

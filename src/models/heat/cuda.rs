//! The GPU backend: specializes `kernels/heat/` for a case, cuts the block into tiles, and launches.

mod march;
mod textures;

use self::march::March;
use super::apron::Apron;
use super::backend::{Arrays, Backend, Forcing, Lattice, NEXT, Pass, STATE, Vector};
use super::multigrid::GpuAlgebra;
use super::named_kernels::{self, AnyNamedSweep};
use super::params::{Method, Params};
use super::physics::Kind;
use super::stencil::{self, Stencil};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{
    Address, BlockLayout, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, Stream, TileLayout,
};
use halite_exchange::Part;
use halite_grid::{Block, Region, Tiles, Z};

/// By `Kind`.
const PASSES: [&str; 12] = [
    "pass_RELAX",
    "pass_RELAX_CHANGE",
    "pass_RELAX_VALUE",
    "pass_START",
    "pass_RESIDUAL",
    "pass_BALANCE",
    "pass_HISTORY",
    "pass_RESET",
    "pass_SHOW",
    "pass_ABSORB",
    "pass_NORM",
    "pass_ROUNDING",
];
const WARPS: usize = 4;
const LIST_THREADS: usize = 256;

/// `Stencil` in `physics.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct StencilLayout {
    block: BlockLayout,
    bricks: Address,
    index: Address,
}

/// `Pass` in `physics.cuh`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PassLayout<T> {
    from: Address,
    to: Address,
    loads: [Address; 2],
    tally: Address,
    scale: f64,
    number: T,
    has_own_load: i32,
    color: i32,
}

impl StencilLayout {
    pub fn new<T: Real>(Lattice { block, bricks, index }: &Lattice<Cuda, T>) -> Self {
        Self { block: block.into(), bricks: bricks.address(), index: index.address() }
    }
}

impl<T: Real> PassLayout<T> {
    pub fn new(pass: &Pass, arrays: &Arrays<Cuda, T>) -> Self {
        let address = |vector: Vector| arrays.vectors[vector].address();
        Self {
            from: address(pass.from),
            to: address(pass.to),
            loads: pass.loads.map(|load| load.map_or(Address::NULL, address)),
            tally: arrays.tallies.at(pass.tally).cast(),
            scale: pass.scale,
            number: T::from_f64(pass.number),
            has_own_load: pass.has_own_load.into(),
            color: pass.color.map_or(-1, |color| color as i32),
        }
    }
}

pub fn program<T: Real>(source: &'static str, params: &Params) -> Program {
    Program::new::<T>(source)
        .define("DIMENSIONS", params.grid.dimensions as i64)
        .define("COLUMNS", stencil::columns(params) as i64)
}

pub struct Passes {
    cuda: Cuda,
    block: Block,
    /// By `Kind`, each with the most blocks that it runs with.
    passes: Vec<(Kernel, usize)>,
    /// By lattice.
    parts: Vec<[DeviceBuffer<TileLayout>; 2]>,
    march: Option<March>,
    cell_sources: Kernel,
    node_sources: Kernel,
    add_terms: Kernel,
    pick: Kernel,
    occupancy: f64,
}

/// The case's formulas in t, as `forcing.cu` includes them.
fn formulas(params: &Params) -> String {
    let givens = &params.design.givens;
    let formulas = (0..givens.fields.len())
        .filter_map(|id| Some(format!("if (field == {id}) {{ {} }}\n", givens.timed(id)?.to_cuda())));
    let sources = params
        .design
        .timed_sources()
        .map(|(material, id)| format!("if (material == {material}) return {id};\n"));
    format!(
        "#include \"elementary.cuh\"\n\
         __device__ double formula(int field, double x, double y, double z, double t) {{\n{}return 0;\n}}\n\
         __device__ int source_of(int material) {{\n{}return -1;\n}}\n",
        formulas.collect::<String>(),
        sources.collect::<String>()
    )
}

/// Of a warp's tile: the most that fit the registers.
fn tile_rows(block: &Block) -> usize {
    if block.grid.dimensions == 2 { 4 } else { 3 }
}

impl<T: Real> Backend<T> for Passes {
    type Device = Cuda;
    type Algebra = GpuAlgebra;

    fn new(cuda: &Cuda, params: &Params, block: Block) -> Result<Self> {
        let has_loads = params.method == Method::Multigrid
            || params.implicit().is_some()
            || params.design.has_timed_loads();
        let passes = program::<T>("heat/pass.cu", params)
            .define("ROWS", tile_rows(&block) as i64)
            .define("WARPS", WARPS as i64)
            .define("BLOCKS", if has_loads { 6 } else { 8 })
            .define("HAS_LOADS", has_loads);
        let module = Module::load(cuda, &passes)?;
        let kernel = |name| {
            module
                .kernel(name)
                .and_then(|kernel| kernel.resident_blocks(32 * WARPS).map(|blocks| (kernel, blocks)))
        };
        let passes: Vec<_> = PASSES.into_iter().map(kernel).collect::<Result<_>>()?;
        let forcing =
            program::<T>("heat/forcing.cu", params).with_generated("heat/formulas.cuh", formulas(params));
        let forcing = Module::load(cuda, &forcing)?;
        Ok(Self {
            march: None,
            cuda: cuda.clone(),
            block,
            occupancy: passes[Kind::Relax as usize].0.occupancy(32 * WARPS)?,
            passes,
            parts: Vec::new(),
            cell_sources: forcing.kernel("cell_sources")?,
            node_sources: forcing.kernel("node_sources")?,
            add_terms: forcing.kernel("add_terms")?,
            pick: forcing.kernel("pick")?,
        })
    }

    fn add_lattice(&mut self, parts: [Vec<Region>; 2]) -> Result<()> {
        let [interior, border] = parts.map(|regions| {
            let mut tiles = Vec::new();
            // The warps of a thread block take planes that touch, and find each other's in the first-level cache.
            for stack in Tiles::cut(&regions, |_| [32, tile_rows(&self.block), WARPS]).iter() {
                tiles.extend(stack.range(Z).map(|k| TileLayout::from(&stack.with(Z, k..k + 1))));
            }
            DeviceBuffer::holding(&self.cuda, &tiles)
        });
        self.parts.push([interior?, border?]);
        Ok(())
    }

    fn pass(&self, pass: &Pass, arrays: &mut Arrays<Cuda, T>, part: Part<'_, Stream>) -> Result<()> {
        let ((kernel, resident), tiles) =
            (&self.passes[pass.kind as usize], part.of(&self.parts[pass.lattice]));
        let blocks =
            tiles.len().div_ceil(WARPS).min(if pass.kind.tallies() { *resident } else { usize::MAX });
        let (stencil, pass, list, count) = (
            StencilLayout::new(&arrays.lattices[pass.lattice]),
            PassLayout::new(pass, arrays),
            tiles.address(),
            tiles.len() as u32,
        );
        let arguments = &mut [(&stencil).into(), (&pass).into(), (&list).into(), (&count).into()];
        kernel.launch(part.queue, Launch { blocks: [blocks, 1], threads: [32, WARPS] }, arguments)
    }

    fn ready_march(
        &mut self,
        params: &Params,
        stencil: &Stencil,
        apron: &Apron,
        parts: impl Fn([usize; 3]) -> [Vec<Region>; 2],
    ) -> Result<()> {
        self.march = Some(March::new::<T>(&self.cuda, params, stencil, apron, parts)?);
        Ok(())
    }

    fn march(&self, passes: &[Pass], arrays: &mut Arrays<Cuda, T>, part: Part<'_, Stream>) -> Result<()> {
        self.march.as_ref().expect("a deep halo has readied it").launch(passes, arrays, part)
    }

    fn force(&self, forcing: Forcing, time: f64, arrays: &mut Arrays<Cuda, T>) -> Result<()> {
        let (stream, grid, address) =
            (&self.cuda.stream, self.block.grid, |vector: Vector| arrays.vectors[vector].address());
        let (terms, to, keeps_old, start) = match forcing {
            Forcing::Sources { to } => {
                let (stencil, materials, cells, to) = (
                    StencilLayout::new(&arrays.lattices[0]),
                    arrays.materials.address(),
                    address(NEXT),
                    address(to),
                );
                let [dx, dy, dz] = grid.spacing;
                let spacing = [dx, dy, dz, grid.cell_volume() / f64::from(1 << grid.dimensions)];
                let arguments = &mut [
                    (&stencil).into(),
                    (&materials).into(),
                    (&cells).into(),
                    (&spacing).into(),
                    (&time).into(),
                ];
                self.cell_sources.launch(
                    stream,
                    Launch::over(self.block.stored(), LIST_THREADS),
                    arguments,
                )?;
                let arguments = &mut [(&stencil).into(), (&cells).into(), (&to).into()];
                return self.node_sources.launch(
                    stream,
                    Launch::over(self.block.local().cells(), LIST_THREADS),
                    arguments,
                );
            }
            Forcing::Faces { to, keeps_old } => (&arrays.timed_loads, address(to), i32::from(keeps_old), 0.0),
            Forcing::Temperatures { offset } => (&arrays.timed_temperatures, address(STATE), 0, -offset),
        };
        let (list, count) = (terms.address(), terms.len());
        let arguments = &mut [
            (&list).into(),
            (&count).into(),
            (&to).into(),
            (&keeps_old).into(),
            (&start).into(),
            (&time).into(),
        ];
        self.add_terms.launch(stream, Launch::over(count, LIST_THREADS), arguments)
    }

    fn pick(&self, from: Vector, arrays: &mut Arrays<Cuda, T>) -> Result<()> {
        let (nodes, count, from, to) = (
            arrays.watched.address(),
            arrays.watched.len(),
            arrays.vectors[from].address(),
            arrays.picked.address(),
        );
        let arguments = &mut [(&nodes).into(), (&count).into(), (&from).into(), (&to).into()];
        self.pick.launch(&self.cuda.stream, Launch::over(count, LIST_THREADS), arguments)
    }

    fn named_sweep(
        &self,
        params: &Params,
        stencil: &Stencil,
        arrays: &Arrays<Cuda, T>,
    ) -> Result<Option<AnyNamedSweep<Cuda, T>>> {
        params
            .named_kernel()
            .map(|kernel| named_kernels::on_gpu(&self.cuda, params, kernel, stencil, arrays))
            .transpose()
    }

    fn occupancy(&self) -> Option<f64> {
        Some(self.march.as_ref().map_or(self.occupancy, |march| march.occupancy))
    }
}

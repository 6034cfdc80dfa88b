//! The GPU backend: specializes `kernels/copolymer/` for a case, cuts the block into tiles, and launches.

#![allow(unsafe_code)]

mod accumulator;
mod tiles;

use std::array::from_fn;

use self::accumulator::CudaAccumulator;
use self::tiles::Tiling;
use crate::kernels::Kernels;
use crate::scheme::{Scheme, Strip, at_seam};
use crate::spectrum::{Accumulator, Modes};
use crate::timetable::{Instant, Now};
use halite_base::Result;
use halite_device::cuda::{BlockLayout, Cuda, DeviceBuffer, Launch, Pointer, Program, Stream, TileLayout};
use halite_device::{Real, kernels, mirror};
use halite_exchange::{Halos, Part};
use halite_grid::{Boundary, Precision, X, Y, Z};

const WARPS: usize = 4;
/// With fewer cells to a multiprocessor, smaller tiles fill the GPU better.
const AMPLE_CELLS: usize = 1 << 18;
const SEAM_THREADS: usize = 128;
const ENERGY_THREADS: usize = 128;

mirror! {
    /// What the kernels are told of the scheme.
    struct SchemeLayout<T> as Scheme {
        block: BlockLayout,
        seed: u64,
        affinities: Pointer<T>,
        walls: [[Pointer<T>; 2]; 3],
        seam_walls: [Pointer<T>; 2],
        at_seam: [i32; 2],
    }
}

kernels! {
    struct Step<T> {
        step(
            old_psi: Pointer<T>, new_psi: Pointer<T>, tiles: Pointer<TileLayout>, tile_count: u32,
            lines: Pointer<T>, first_non_finite_step: Pointer<u64>, scheme: SchemeLayout<T>, now: Instant<T>,
        ),
    }
}

kernels! {
    struct Seam<T> {
        seam(psi: Pointer<T>, lines: Pointer<T>, scheme: SchemeLayout<T>, now: Instant<T>),
    }
}

kernels! {
    struct Energy<T> {
        energy(psi: Pointer<T>, energy: Pointer<T>, lines: Pointer<T>, scheme: SchemeLayout<T>, now: Instant<T>),
    }
}

pub struct CudaKernels<T: Real> {
    cuda: Cuda,
    scheme: Scheme<T>,
    layout: SchemeLayout<T>,
    step: Step<T>,
    seam: Option<Seam<T>>,
    /// Compiled when it is first needed.
    energy: Option<Energy<T>>,
    parts: [DeviceBuffer<TileLayout>; 2],
    first_non_finite_step: DeviceBuffer<u64>,
    /// What `layout` points to.
    template: Option<DeviceBuffer<T>>,
    _wall_tables: Vec<DeviceBuffer<T>>,
}

/// A tile's rows, and the thread blocks whose registers must fit a multiprocessor.
fn tile_shape<T: Real>(cuda: &Cuda, scheme: &Scheme<T>, has_template: bool) -> (usize, i64) {
    let is_ample = scheme.block.local().cells() >= AMPLE_CELLS * cuda.gpu().multiprocessors;
    let walled = scheme.block.axes.iter().any(|axis| axis.boundary == Boundary::Wall);
    // These options take many of a thread's registers.
    let is_crowded = scheme.noise || walled || has_template || scheme.electric_axis == Some(Z);
    match (scheme.block.grid.dimensions, T::PRECISION) {
        // With one plane to a tile, only other warps can work while a warp waits for memory.
        (2, _) if scheme.advection.is_some() => (6, 5),
        (2, _) => (8, 4),
        (_, Precision::F32) if !is_crowded && !scheme.has_seam => (6, 3),
        (_, Precision::F32) => (6, 1),
        (_, Precision::F64) if is_ample && !is_crowded => (5, 1),
        (_, Precision::F64) => (4, 1),
    }
}

fn program<T: Real>(source: &'static str, scheme: &Scheme<T>, has_template: bool) -> Program {
    let axes = &scheme.block.axes;
    let walled: [bool; 3] = from_fn(|axis| axes[axis].boundary == Boundary::Wall);
    let plane_is_small = axes[X].stored() * axes[Y].stored() <= i32::MAX as usize;
    Program::new::<T>(source)
        .define("THREE_D", scheme.block.grid.dimensions == 3)
        .define("SEAM", scheme.has_seam)
        .define("NOISE", scheme.noise)
        .define("WALLS_X", walled[X])
        .define("WALLS_Y", walled[Y])
        .define("WALLS_Z", walled[Z])
        .define("ADVECTION_REACH", scheme.advection.map_or(0, |scheme| scheme as i64))
        .define("ELECTRIC_AXIS", scheme.electric_axis.map_or(-1, |axis| axis as i64))
        .define("TAU_AXIS", scheme.tau_axis.map_or(-1, |axis| axis as i64))
        .define("TEMPLATE", has_template)
        .define("PAIRED_ACCESS", axes[X].cells % 2 == 0)
        .define_type("PlaneOffset", if plane_is_small { "int" } else { "i64" })
}

impl<T: Real> CudaKernels<T> {
    /// The start of a field, which must hold the block and the strip.
    fn checked(&self, field: &DeviceBuffer<T>) -> Pointer<T> {
        assert!(field.len() >= Strip::of(&self.scheme.block).end());
        field.pointer()
    }
}

impl<T: Real> Kernels<Cuda, T> for CudaKernels<T> {
    fn new(
        cuda: &Cuda,
        scheme: Scheme<T>,
        template: Option<DeviceBuffer<T>>,
        halos: &Halos<Cuda, T>,
    ) -> Result<Self> {
        let (block, (rows, blocks)) = (&scheme.block, tile_shape(cuda, &scheme, template.is_some()));
        let tiling = Tiling::new(cuda, &scheme, rows, halos);
        let step = program("copolymer/step.cu", &scheme, template.is_some())
            .define("ROWS", rows as i64)
            .define("WARPS", WARPS as i64)
            .define("BLOCKS", blocks)
            .define("NARROW_TILES", tiling.has_narrow_tiles());
        let step = Step::load(cuda, step)?;
        let resident = step.step.resident_blocks(32 * WARPS)? * WARPS;
        let [interior, border] = tiling.cut(resident).map(|tiles| DeviceBuffer::holding(cuda, &tiles));

        let upload = |tables: &[Vec<T>]| {
            tables.iter().map(|table| DeviceBuffer::holding(cuda, table)).collect::<Result<Vec<_>>>()
        };
        let wall_tables = upload(&[scheme.walls.as_flattened(), &scheme.seam_walls].concat())?;
        let layout = SchemeLayout {
            block: block.into(),
            seed: scheme.seed,
            affinities: template.as_ref().map_or(Pointer::NULL, DeviceBuffer::pointer),
            walls: from_fn(|axis| from_fn(|side| wall_tables[2 * axis + side].pointer())),
            seam_walls: from_fn(|side| wall_tables[6 + side].pointer()),
            at_seam: at_seam(block).map(i32::from),
        };
        let seam = at_seam(block).contains(&true).then(|| {
            Seam::load(
                cuda,
                program("copolymer/seam.cu", &scheme, template.is_some())
                    .define("THREADS", SEAM_THREADS as i64),
            )
        });
        Ok(Self {
            cuda: cuda.clone(),
            layout,
            step,
            seam: seam.transpose()?,
            energy: None,
            parts: [interior?, border?],
            first_non_finite_step: DeviceBuffer::holding(cuda, &[u64::MAX])?,
            template,
            _wall_tables: wall_tables,
            scheme,
        })
    }

    fn accumulator(&self, largest: &Modes, window_sums: usize) -> Result<Box<dyn Accumulator<Cuda>>> {
        Ok(Box::new(CudaAccumulator::new(&self.cuda, largest, window_sums)?))
    }

    fn update(
        &self,
        old: &DeviceBuffer<T>,
        new: &mut DeviceBuffer<T>,
        now: &Now<'_, Cuda, T>,
        part: Part<Stream>,
    ) -> Result<()> {
        let (old, new, tiles) = (self.checked(old), self.checked(new), part.of(&self.parts));
        let non_finite = self.first_non_finite_step.pointer();
        let arguments = (
            old,
            new,
            tiles.pointer(),
            tiles.len() as u32,
            now.lines.pointer(),
            non_finite,
            self.layout,
            now.instant,
        );
        let launch = Launch { blocks: [tiles.len().div_ceil(WARPS), 1], threads: [32, WARPS] };
        // SAFETY: both fields hold the block that the tiles and tables were made for. The two parts write
        // different tiles, and the interior's are too far in to read the halos that arrive meanwhile.
        unsafe { self.step.step.launch(part.queue, launch, arguments) }
    }

    fn fill_seam(&self, psi: &mut DeviceBuffer<T>, now: &Now<'_, Cuda, T>, stream: &Stream) -> Result<()> {
        let Some(Seam { seam }) = &self.seam else { return Ok(()) };
        let [x, _, z] = &self.scheme.block.axes;
        let segments = x.stored().div_ceil(SEAM_THREADS - 3) * z.stored();
        let launch = Launch { blocks: [segments, 2], threads: [SEAM_THREADS, 1] };
        // SAFETY: ψ holds the block and the strip. The kernel writes only ghost rows and the strip's noise, which
        // the interior does not read, and follows the halos on their stream.
        unsafe {
            seam.launch(stream, launch, (self.checked(psi), now.lines.pointer(), self.layout, now.instant))
        }
    }

    fn fill_energy(
        &mut self,
        psi: &DeviceBuffer<T>,
        energy: &mut DeviceBuffer<T>,
        now: &Now<'_, Cuda, T>,
    ) -> Result<()> {
        let arguments =
            (self.checked(psi), self.checked(energy), now.lines.pointer(), self.layout, now.instant);
        let Energy { energy: kernel } = match &mut self.energy {
            Some(loaded) => loaded,
            empty => {
                let program = Program::new::<T>("copolymer/energy.cu")
                    .define("TAU_AXIS", self.scheme.tau_axis.map_or(-1, |axis| axis as i64))
                    .define("TEMPLATE", self.template.is_some());
                empty.insert(Energy::load(&self.cuda, program)?)
            }
        };
        let blocks = self.scheme.block.local().cells().div_ceil(8 * ENERGY_THREADS);
        let blocks = blocks.min(kernel.resident_blocks(ENERGY_THREADS)?);
        let launch = Launch { blocks: [blocks, 1], threads: [ENERGY_THREADS, 1] };
        // SAFETY: both fields hold the block that the tables were made for, and no exchange is under way.
        unsafe { kernel.launch(self.cuda.stream(), launch, arguments) }
    }

    fn first_non_finite_step(&self) -> Result<u64> {
        self.first_non_finite_step.first().map(|[step]| step)
    }
}

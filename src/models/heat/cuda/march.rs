//! Several sweeps of a 2D lattice in one launch of `kernels/heat/march.cu`.

use std::array::from_fn;

use super::arguments::{PassLayout, program};
use super::padded_index::PaddedIndex;
use super::patterns::{Pattern, common_brick, stretches};
use crate::kernels::{Arrays, Lattice, NEXT, Pass, STATE, Sweeper};
use crate::params::{MOST_SWEEPS_PER_PASS, Method, Params};
use crate::physics::Kind;
use crate::stencil::{self, LANES, LINKS, LOAD, SINK, WEIGHT};
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cuda::{BlockLayout, Cuda, DeviceBuffer, Kernel, Pointer, Stream, Strips, TileLayout};
use halite_device::{Real, mirror};
use halite_exchange::{Halos, Part};
use halite_grid::{Region, Split, Y};

/// What `Window` in `march.cu` keeps of a node.
const WINDOW_COLUMNS: usize = 5;

mirror! {
    #[repr(align(8))]
    struct PatternedTile as PatternedTile {
        tile: TileLayout,
        pattern: i32,
    }

    struct Node<T> as Node {
        sink: T,
        load: T,
        weight: T,
        inertia: T,
        links: [T; 4],
    }

    struct Sweeps<T> as Sweeps {
        block: BlockLayout,
        bricks: Pointer<T>,
        added: Pointer<T>,
        own_bricks: u32,
        index: Pointer<u32>,
        tallies: [Pointer<u64>; MOST_SWEEPS_PER_PASS],
        colors: [i32; MOST_SWEEPS_PER_PASS],
        number: f64,
        common: Node<T>,
    }
}

type SweepsKernel<T> = Kernel<(Sweeps<T>, Pointer<T>, Pointer<T>, Pointer<PatternedTile>)>;

pub struct March<T> {
    /// The sweeps in a launch, which are as many as the halo is deep.
    depth: usize,
    kernel: SweepsKernel<T>,
    /// The same with the stopping measure, if a sweep can tally that.
    tallying: Option<SweepsKernel<T>>,
    index: DeviceBuffer<u32>,
    added: DeviceBuffer<T>,
    own_bricks: u32,
    common: Node<T>,
    parts: [DeviceBuffer<PatternedTile>; 2],
    occupancy: f64,
}

impl<T: Real> March<T> {
    /// For passes with no loads but the stencil's. Collective.
    pub fn new(
        cuda: &Cuda,
        comm: &Comm,
        split: &Split,
        params: &Params,
        lattice: &Lattice<Cuda, T>,
        halos: &Halos<Cuda, T>,
    ) -> Result<Self> {
        let (block, columns) = (&lattice.block, stencil::columns(params));
        let index = PaddedIndex::exchange(cuda, comm, split, lattice, columns)?;
        let (common, values) = common_brick(cuda, lattice, columns, &index)?.unzip();
        let depth = block.axes[Y].halo as usize;
        // Older GPUs cannot copy to shared memory in the background.
        let has_window = cuda.gpu().architecture >= 80 && !lattice.is_mostly_uniform(params);
        // With four cells a lane, too few windows would fit a multiprocessor to hide their latency.
        let (cells, ahead) = if has_window { (2, 2) } else { (4, 3) };
        let strips = Strips { cells, reach: depth, ahead, most_rows: 1024 };
        let window_bytes = (depth + strips.ahead) * WINDOW_COLUMNS * 32 * strips.cells * size_of::<T>();
        let load = |kind: Kind| {
            let program = strips
                .specialize::<T>(program::<T>("heat/march.cu", params), block)
                .define("MOST_STAGES", MOST_SWEEPS_PER_PASS as i64)
                .define("HAS_WINDOW", has_window)
                .define("PASS_KIND", kind as i64)
                .define("COLORED", matches!(params.method, Method::Sor { .. }));
            SweepsKernel::load(cuda, program, "sweeps")?.with_shared_bytes(if has_window {
                window_bytes
            } else {
                0
            })
        };
        let (kernel, measured) = (load(Kind::Relax)?, params.stop.kind_of_sweep());
        let parts = |margin| halos.parts(block, margin);
        let stretches = |strip| {
            if has_window {
                vec![(strip, Pattern::Varying)]
            } else {
                stretches(&index, common, depth, &strip)
            }
        };
        let tiles = strips.tiles(&kernel, parts, stretches, Pattern::cost)?;
        let layout = |(tile, pattern): &(Region, Pattern)| PatternedTile {
            tile: tile.into(),
            pattern: *pattern as i32,
        };
        let upload =
            |part: usize| DeviceBuffer::holding(cuda, &Vec::from_iter(tiles[part].iter().map(layout)));
        // Adding zero turns −0 into 0, as the general pass does with its load.
        let value = |column: usize| values.as_ref().map_or(T::ZERO, |values| values[column]) + T::ZERO;
        let links = from_fn(|link| value(LINKS + link));
        Ok(Self {
            depth,
            occupancy: kernel.occupancy(32)?,
            kernel,
            tallying: measured.tallies().then(|| load(measured)).transpose()?,
            index: DeviceBuffer::holding(cuda, &index.bricks)?,
            added: DeviceBuffer::holding(cuda, &index.added)?,
            own_bricks: (lattice.bricks.len() / (columns * LANES)) as u32,
            common: Node {
                sink: value(SINK),
                load: value(LOAD),
                weight: value(WEIGHT),
                inertia: T::ZERO,
                links,
            },
            parts: [upload(0)?, upload(1)?],
        })
    }

    /// The passes differ only in their colors and tallies.
    fn launch(&self, passes: &[Pass], arrays: &Arrays<Cuda, T>, part: Part<'_, Stream>) -> Result<()> {
        let (first, tiles) = (PassLayout::new(&passes[0], arrays), part.of(&self.parts));
        let pass = |n: usize| &passes[n.min(passes.len() - 1)];
        let sweeps = Sweeps {
            block: (&arrays.lattice.block).into(),
            bricks: arrays.lattice.bricks.pointer(),
            added: self.added.pointer(),
            own_bricks: self.own_bricks,
            index: self.index.pointer(),
            tallies: from_fn(|n| arrays.tallies.at(pass(n).tally).cast()),
            colors: from_fn(|n| pass(n).color.unwrap_or(0) as i32),
            number: passes[0].number,
            common: self.common,
        };
        assert!(passes.iter().all(|pass| pass.tally < arrays.tallies.len()));
        let kernel = self.tallying.as_ref().filter(|_| passes[0].kind.tallies()).unwrap_or(&self.kernel);
        let arguments = (sweeps, first.from, first.to, tiles.pointer());
        // SAFETY: a tile reaches no further than the halo, which the index and the vectors cover. The index
        // was made for this lattice, and the interior reads no halo that is in flight.
        unsafe { kernel.launch(part.queue, Strips::launch(tiles.len()), arguments) }
    }
}

impl<T: Real> Sweeper<Cuda, T> for March<T> {
    fn relax(
        &mut self,
        passes: &[Pass],
        arrays: &mut Arrays<Cuda, T>,
        halos: &mut Halos<Cuda, T>,
    ) -> Result<usize> {
        for passes in passes.chunks_exact(self.depth) {
            halos.overlap(
                arrays,
                |arrays| &mut arrays.vectors[STATE],
                |arrays, part| self.launch(passes, arrays, part),
            )?;
            arrays.vectors.swap(STATE, NEXT);
        }
        Ok(passes.len() / self.depth * self.depth)
    }

    fn occupancy(&self) -> Option<f64> {
        Some(self.occupancy)
    }
}

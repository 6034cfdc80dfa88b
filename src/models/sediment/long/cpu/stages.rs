//! Several stages of a long step over a tile that stays in the cache. The twin of `kernels/sediment/long/stages.cu`.

use crate::fields::{Array, Fields};
use crate::long::kernels::Stages;
use crate::long::physics::Stage;
use crate::stepper::Parts;
use halite_base::Result;
use halite_device::cpu::simd::widened;
use halite_device::cpu::{Cpu, PerThread, Rows};
use halite_exchange::Part;
use halite_grid::{Block, Region, Tiles, X, Y};

/// Five fields of this size fit a second-level cache, and few cells are computed beyond it.
const TILE: [usize; 2] = [256, 48];

pub struct StagePass {
    block: Block,
    /// The stages of a pass.
    reach: usize,
    parts: [Tiles; 2],
    /// The last stage and the one before it, over a tile and what it reaches.
    scratch: PerThread<[Rows<f64>; 2]>,
}

impl StagePass {
    pub fn new(cpu: &Cpu, block: Block, reach: usize, parts: Parts<'_>) -> Result<Self> {
        let even = |cells: usize, most: usize| cells.div_ceil(cells.div_ceil(most));
        let size = |region: &Region| [even(region.size()[X], TILE[X]), even(region.size()[Y], TILE[Y]), 1];
        let rows = || Rows::new(TILE[X] + 2 * reach, TILE[Y] + 2 * reach);
        let scratch = PerThread::new(&cpu.pool, || Ok([rows()?, rows()?]))?;
        Ok(Self {
            block,
            reach,
            parts: parts([reach, reach, 0]).map(|regions| Tiles::cut(&regions, size)),
            scratch,
        })
    }

    pub fn run(&self, cpu: &Cpu, stages: &Stages, fields: &mut Fields<Cpu>, part: Part<'_, ()>) {
        let (block, reach, field, simd) = (&self.block, self.reach, self.block.stored(), cpu.simd);
        let used =
            [Array::Offset, Array::NextOffset, Array::Conductance, Array::Budget].map(|array| array as usize);
        let [offsets, next, conductances, rises] = fields.arrays.get_disjoint_mut(used).expect("they differ");
        let (offsets, (eastern, northern), rises) = (&**offsets, conductances.split_at(field), &**rises);
        cpu.update_tiles(part.of(&self.parts), [next], block, part.progress, |thread, [mut result]| {
            let (tile, pitch, scratch) =
                (result.tile(), block.axes[X].stored(), &mut *self.scratch.of(thread));
            let [width, height] = [X, Y].map(|axis| tile.size()[axis] + 2 * reach);
            let corner = block.view_from(tile.start).start - reach * (pitch + 1);
            for (index, rows) in scratch.iter_mut().enumerate() {
                for j in 0..height {
                    match (&mut rows.row_mut(j)[..width], stages.is_first) {
                        (row, 1) => row.fill(0.0),
                        (row, _) => {
                            row.copy_from_slice(&offsets[index * field + corner + j * pitch..][..width])
                        }
                    }
                }
            }
            let [mut last, mut earlier] = scratch.each_mut();
            // Each stage needs a cell less all round.
            for (margin, &stage) in (1..=reach).zip(&stages.of) {
                for j in margin..height - margin {
                    let at = corner + j * pitch + margin;
                    let offsets =
                        [&last.row(j - 1)[margin..], &last.row(j)[margin - 1..], &last.row(j + 1)[margin..]];
                    let faces = [&eastern[at - 1..], &northern[at - pitch..], &northern[at..]];
                    let row = &mut earlier.row_mut(j)[margin..width - margin];
                    widened(
                        simd,
                        #[inline(always)]
                        move || take_stage(stage, offsets, faces, &rises[at..], row),
                    );
                }
                std::mem::swap(&mut last, &mut earlier);
            }
            for (index, rows) in [(0, last), (1, earlier)] {
                for (n, j) in (reach..).zip(tile.range(Y)) {
                    result.row(j, index).copy_from_slice(&rows.row(n)[reach..width - reach]);
                }
            }
        });
    }
}

/// Replaces a row of the stage before the last. The middle `offsets` and the first `faces` start one cell before it.
#[inline(always)]
fn take_stage(stage: Stage, offsets: [&[f64]; 3], faces: [&[f64]; 3], rises: &[f64], row: &mut [f64]) {
    let count = row.len();
    let (south, north, rises) = (&offsets[0][..count], &offsets[2][..count], &rises[..count]);
    let (west, own, east) = (&offsets[1][..count], &offsets[1][1..][..count], &offsets[1][2..][..count]);
    let (western, eastern) = (&faces[0][..count], &faces[0][1..][..count]);
    let (southern, northern) = (&faces[1][..count], &faces[2][..count]);
    for n in 0..count {
        let along_x = eastern[n] * (east[n] - own[n]) - western[n] * (own[n] - west[n]);
        let along_y = northern[n] * (north[n] - own[n]) - southern[n] * (own[n] - south[n]);
        row[n] = stage.next_offset(rises[n], along_x + along_y, own[n], row[n]);
    }
}

//! Which rank has which lines and modes of a spectrum, and where.

use std::f64::consts::TAU;
use std::ops::Range;

use num_complex::Complex64;

use super::line::{LineProgram, cis};
use halite_device::mirror;
use halite_grid::{Block, Boundary, Grid, Split, X, Y, Z};

/// A batch and its two copies stay in a GPU's second-level cache.
const BATCH_SAMPLES: usize = 1 << 19;
/// Lines come in multiples of this, where there are enough.
pub(super) const LANES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub split: Split,
    pub block: Block,
    place: [usize; 3],
}

/// The x modes that the spare field holds at once. On a periodic axis those are all from 0 to Nx/2, as
/// the others are their conjugates. A walled axis has twice as many, and so two portions.
#[derive(Clone, Debug)]
pub struct Portion {
    pub number: usize,
    /// This rank's.
    pub modes: Range<usize>,
    /// The lines of the last axis that this rank is handed. Line n has x mode n / `rows` of `modes`, and
    /// in 3D y mode n % `rows` of the block's.
    pub lines: Range<usize>,
    pub rows: usize,
}

impl Portion {
    /// Those of `modes`, counted from the first, that its lines have.
    pub fn columns(&self) -> Range<usize> {
        self.lines.start / self.rows..self.lines.end.div_ceil(self.rows)
    }
}

mirror! {
    /// Some of a block's lines along one axis.
    pub struct Batch as Batch {
        /// Line n starts at `start` + n % `inner` × `inner_stride` + n / `inner` × `outer_stride`.
        pub(super) start: usize,
        pub(super) inner: usize,
        pub(super) inner_stride: usize,
        pub(super) outer_stride: usize,
        pub(super) sample_stride: usize,
        /// Of each line, in this block and at most in any.
        pub(super) samples: usize,
        pub(super) share: usize,
        /// The block's lines, which are dealt to the ranks along the axis in stretches of `per_rank`.
        pub(super) lines: usize,
        per_rank: usize,
        pub(super) ranks: usize,
        rank: usize,
        /// The batch has up to `width` lines of each stretch, from `first` on.
        first: usize,
        pub width: usize,
    }

    /// What is done to values on their way into a batch.
    pub struct Packing as Packing {
        /// A real value becomes (value − center) × scale.
        pub(super) center: f64,
        pub(super) scale: f64,
        /// A complex one is turned by the ramp to the power of its x mode times its row.
        pub(super) first_mode: usize,
        pub(super) first_row: usize,
        /// The cells along x, whose upper half are negative modes.
        pub(super) width: usize,
        /// The ramp has its first 2^this powers, and then those of that one. 0 without a ramp.
        pub(super) fine_bits: u32,
        pub(super) is_complex: bool,
    }
}

impl Batch {
    pub(super) fn lines_for(&self, rank: usize) -> Range<usize> {
        let line = |n: usize| (rank * self.per_rank + n.min(self.per_rank)).min(self.lines);
        line(self.first)..line(self.first + self.width)
    }

    /// Those that this rank transforms.
    pub fn own_lines(&self) -> Range<usize> {
        self.lines_for(self.rank)
    }

    pub(super) fn line_start(&self, line: usize) -> usize {
        self.start + line % self.inner * self.inner_stride + line / self.inner * self.outer_stride
    }
}

impl Layout {
    pub fn new(split: Split, rank: usize, block: Block) -> Self {
        Self { split, block, place: split.place(rank) }
    }

    pub fn is_walled(&self, axis: usize) -> bool {
        self.block.axes[axis].boundary == Boundary::Wall
    }

    /// Whether an x mode stands for its conjugate too.
    pub fn has_conjugate(&self, mode: usize) -> bool {
        !self.is_walled(X) && mode > 0 && 2 * mode < self.split.grid.shape[X]
    }

    pub(super) fn axes(&self) -> Range<usize> {
        0..self.split.grid.dimensions
    }

    pub fn last_axis(&self) -> usize {
        self.split.grid.dimensions - 1
    }

    fn x_modes(&self, part: usize, portion: usize) -> Range<usize> {
        let grid = self.split.grid;
        let count = if self.is_walled(X) { grid.shape[X] } else { grid.shape[X] / 2 + 1 };
        let Range { start, end } =
            Split { grid: Grid { shape: [count; 3], ..grid }, ..self.split }.range(X, part);
        let (start, end) = (start as usize, end as usize);
        let middle = if self.is_walled(X) { (start + end).div_ceil(2) } else { end };
        if portion == 0 { start..middle } else { middle..end }
    }

    /// The first is the largest.
    pub fn portions(&self) -> Vec<Portion> {
        let last = self.last_axis();
        let rows = if last == Z { self.block.local().size()[Y] } else { 1 };
        let portion = |number: usize| {
            let modes = self.x_modes(self.place[X], number);
            let (lines, per_rank) = self.lines(last, modes.len());
            let [start, end] = [0, 1].map(|next| ((self.place[last] + next) * per_rank).min(lines));
            Portion { number, modes, lines: start..end, rows }
        };
        (0..1 + usize::from(self.is_walled(X))).map(portion).collect()
    }

    /// Along an axis: the block's, and each rank's share.
    fn lines(&self, axis: usize, x_modes: usize) -> (usize, usize) {
        let [_, rows, planes] = self.block.local().size();
        let lines = [rows * planes, x_modes * planes, x_modes * rows][axis];
        (lines, lines.div_ceil(self.split.parts[axis]))
    }

    /// The most that any portion hands to a rank of this block's team.
    pub fn most_lines(&self) -> usize {
        self.lines(self.last_axis(), self.x_modes(self.place[X], 0).len()).1
    }

    fn share(&self, axis: usize) -> usize {
        self.split.range(axis, 0).len()
    }

    /// The lines that a rank takes at once.
    pub(super) fn width(&self, axis: usize) -> usize {
        let per_rank = self.lines(axis, self.x_modes(self.place[X], 0).len()).1;
        let most = (BATCH_SAMPLES / LineProgram::length_for(self.split.grid.shape[axis])).max(1);
        match per_rank.div_ceil(per_rank.div_ceil(most)) {
            few @ ..LANES => few,
            // An odd multiple keeps a line's samples out of each other's cache sets.
            many => (many.div_ceil(LANES) | 1) * LANES,
        }
    }

    /// Real and imaginary parts.
    pub(super) fn batch_values(&self, axis: usize) -> usize {
        2 * self.split.parts[axis] * self.share(axis) * self.width(axis)
    }

    /// The real values that the spare field must have room for.
    pub fn spare_values(&self) -> usize {
        2 * self.x_modes(self.place[X], 0).len() * self.lines(X, 0).0
    }

    /// Of the batches, the messages and the tables.
    pub fn working_bytes(&self) -> u64 {
        let (mut batches, mut kept) = (0, 0);
        for axis in self.axes() {
            let (length, values) =
                (LineProgram::length_for(self.split.grid.shape[axis]), self.batch_values(axis));
            batches = batches.max(8 * values + 32 * length * self.width(axis));
            kept += 128 * length + 16 * values * usize::from(self.split.parts[axis] > 1);
        }
        (batches + kept) as u64
    }

    /// Two tables of 2^this powers reach the largest x mode times the last row.
    pub(super) fn fine_bits(&self) -> u32 {
        let shape = self.split.grid.shape;
        (shape[X] * shape[Y]).ilog2().div_ceil(2).max(1)
    }

    /// The powers of the phase that undoes the shear, in the two tables of `Packing`.
    pub(super) fn ramp(&self, offset: f64) -> Vec<Complex64> {
        let ([width, height, _], bits) = (self.split.grid.shape, self.fine_bits());
        let power = |exponent: u64| cis(TAU * (exponent as f64 * offset / (width * height) as f64).fract());
        (0..1 << bits).chain((0..1 << bits).map(|n| n << bits)).map(power).collect()
    }

    pub(super) fn packing(&self, axis: usize, portion: &Portion, has_ramp: bool) -> Packing {
        Packing {
            center: 0.0,
            scale: 1.0,
            first_mode: portion.modes.start,
            first_row: self.block.origin()[Y] as usize,
            width: self.split.grid.shape[X],
            fine_bits: if axis == Y && has_ramp { self.fine_bits() } else { 0 },
            is_complex: axis != X,
        }
    }

    pub(super) fn program(&self, axis: usize) -> LineProgram {
        let (length, share) = (self.split.grid.shape[axis], self.share(axis));
        // Each rank has `share` slots, and its own indices take the first of them.
        let dealt = |indices_of: &dyn Fn(usize) -> Range<usize>| -> Vec<_> {
            let slots = 0..self.split.parts[axis] * share;
            slots.map(|slot| indices_of(slot / share).nth(slot % share)).collect()
        };
        let cells = dealt(&|part| {
            let Range { start, end } = self.split.range(axis, part);
            start as usize..end as usize
        });
        let slots: Vec<usize> = (0..cells.len()).filter(|&slot| cells[slot].is_some()).collect();
        let x_modes = |portion: &Portion| dealt(&|part| self.x_modes(part, portion.number));
        let mut outputs = match axis {
            X => self.portions().iter().map(x_modes).collect(),
            _ if axis == self.last_axis() => vec![(0..length).map(Some).collect()],
            _ => vec![cells],
        };
        for modes in &mut outputs {
            modes.truncate(modes.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        }
        LineProgram::new(&slots, self.is_walled(axis), &outputs)
    }

    /// Each batch, as it lies before and after its transform.
    pub(super) fn batches(&self, axis: usize, portion: &Portion) -> impl Iterator<Item = [Batch; 2]> + use<> {
        let (size @ [_, rows, planes], modes) = (self.block.local().size(), portion.modes.len());
        let (lines, per_rank) = self.lines(axis, modes);
        let (inner, samples) = ([rows * planes, planes, 1][axis], [modes, rows, planes][axis]);
        let after = Batch {
            start: 0,
            inner,
            inner_stride: 1,
            outer_stride: samples * inner,
            sample_stride: inner,
            samples,
            share: self.share(axis),
            lines,
            per_rank,
            ranks: self.split.parts[axis],
            rank: self.place[axis],
            first: 0,
            width: self.width(axis),
        };
        let field = self.block.view_from([0; 3]);
        let before = match axis {
            X => Batch {
                start: field.start,
                inner: planes,
                inner_stride: field.plane,
                outer_stride: field.row,
                sample_stride: 1,
                samples: size[X],
                ..after
            },
            _ => after,
        };
        (0..per_rank)
            .step_by(after.width)
            .map(move |first| [before, after].map(|batch| Batch { first, ..batch }))
    }
}

//! A pass over one tile, in whole segments, which the compiler makes vectors of.

use std::array::from_fn;

use crate::kernels::{Pass, Tally};
use crate::physics::{Kind, LIMBS, Node, SQUARES, split_square, visit};
use crate::stencil::{self, LANES, LINKS, LOAD, SINK, WEIGHT};
use halite_device::Real;
use halite_device::cpu::TileWriter;
use halite_grid::{Block, X, Y, Z};
use halite_numerics::FixedPoint;

type Segment<T> = [T; LANES];

/// What the threads read during a pass.
pub struct Walk<'a, T> {
    pub pass: &'a Pass,
    pub block: &'a Block,
    pub columns: usize,
    pub bricks: &'a [Segment<T>],
    pub index: &'a [u32],
    pub inertia: T,
    pub from: &'a [T],
    pub loads: [Option<&'a [T]>; 2],
}

/// The inputs of one row, segment by segment. `N` is twice the dimensions.
struct Row<'a, T, const N: usize> {
    index: &'a [u32],
    centers: &'a [Segment<T>],
    around: [&'a [Segment<T>]; N],
    loads: [Option<&'a [Segment<T>]>; 2],
    /// 1 in the lanes that have the pass's color. Numbers of the width of T keep the masks in its vectors.
    is_due: Segment<T>,
}

/// A tally for each lane.
#[derive(Default)]
pub struct LaneTallies {
    largest: Segment<i64>,
    squares: [Segment<f64>; LIMBS],
}

impl LaneTallies {
    pub fn add_to(&self, [largest, squares @ ..]: &mut Tally) {
        for lane in 0..LANES {
            *largest = (self.largest[lane] as u64).max(*largest);
            FixedPoint::add(squares, &SQUARES.counts::<LIMBS>(from_fn(|limb| self.squares[limb][lane])));
        }
    }
}

/// A field has room for its last segment to be read whole.
#[inline(always)]
fn segments<T>(values: &[T], start: usize, count: usize) -> &[Segment<T>] {
    &values[start..].as_chunks().0[..count]
}

impl<T: Real> Walk<'_, T> {
    /// Only the loop along a row is compiled for each kind, as there are copies for each vector width too.
    #[inline(always)]
    pub fn tile<const N: usize>(&self, mut to: TileWriter<'_, T>) -> LaneTallies {
        let (tile, mut tallies) = (to.tile(), LaneTallies::default());
        for (j, k) in tile.rows() {
            let row = self.row::<N>([tile.start[X], j, k], tile.size()[X].div_ceil(LANES));
            let ((whole, rest), mut last) = (to.row(j, k).as_chunks_mut(), [T::ZERO; LANES]);
            macro_rules! for_kinds {
                ($($kind:ident)*) => {
                    match self.pass.kind {
                        $(Kind::$kind => self.visit_row(Kind::$kind, &row, whole, &mut last, &mut tallies),)*
                    }
                };
            }
            for_kinds!(Relax RelaxChange RelaxValue Residual Balance History Reset AddOffset SubtractOffset Norm Rounding);
            if !self.pass.kind.sums_squares() {
                rest.copy_from_slice(&last[..rest.len()]);
            }
        }
        tallies
    }

    #[inline(always)]
    fn row<const N: usize>(&self, first @ [i, j, k]: [isize; 3], count: usize) -> Row<'_, T, N> {
        let (block, view) = (self.block, self.block.view_from(first));
        let (at, steps) = (view.start, [1, view.row, view.plane]);
        let centers = segments(self.from, at, count);
        let mut around = [centers; N];
        for (link, around) in around.iter_mut().enumerate() {
            let start = if link % 2 == 0 { at - steps[link / 2] } else { at + steps[link / 2] };
            *around = segments(self.from, start, count);
        }
        let row_start = (k * block.axes[Y].cells + j) as usize * stencil::segments_in_row(block);
        let parity = (block.origin()[X] + block.origin()[Y] + block.origin()[Z] + j + k) as usize;
        let is_due = |lane: usize| self.pass.color.is_none_or(|color| (parity + lane) % 2 == color);
        let load = |n: usize| self.loads[n].map(|load| segments(load, at, count));
        let (index, loads) = (&self.index[row_start + i as usize / LANES..][..count], [load(0), load(1)]);
        Row {
            index,
            centers,
            around,
            loads,
            is_due: from_fn(|lane| if is_due(lane) { T::ONE } else { T::ZERO }),
        }
    }

    /// A last segment that is not whole goes to `last`.
    #[inline(always)]
    fn visit_row<const N: usize>(
        &self,
        kind: Kind,
        row: &Row<'_, T, N>,
        whole: &mut [Segment<T>],
        last: &mut Segment<T>,
        tallies: &mut LaneTallies,
    ) {
        let Self { bricks, columns, pass: &Pass { has_own_load, number, scale, .. }, .. } = *self;
        let (zeros, number) = (&[T::ZERO; LANES], T::from_f64(number));
        for (segment, &brick) in row.index.iter().enumerate() {
            let brick = &bricks[brick as usize * columns..][..columns];
            let (own, links) = (&brick[..LINKS], &brick[LINKS..][..N]);
            let capacity = brick.get(LINKS + N).unwrap_or(zeros);
            let (center, load) = (&row.centers[segment], if has_own_load { &own[LOAD] } else { zeros });
            let added = |n: usize| row.loads[n].map_or(zeros, |load| &load[segment]);
            let (added, mut values) = ([added(0), added(1)], *zeros);
            for lane in 0..LANES {
                let links = from_fn::<_, N, _>(|link| links[link][lane]);
                let node = Node {
                    sink: own[SINK][lane],
                    weight: own[WEIGHT][lane],
                    inertia: self.inertia * capacity[lane],
                    links,
                };
                let load = load[lane] + (added[0][lane] + added[1][lane]);
                let around = from_fn(|link| row.around[link][segment][lane]);
                let (value, tallied) =
                    visit(kind, &node, load, center[lane], around, number, row.is_due[lane] > T::ZERO);
                values[lane] = value;
                if kind.tallies() {
                    tallies.largest[lane] =
                        tallies.largest[lane].max(tallied.to_f64().abs().to_bits() as i64);
                }
                if kind.sums_squares() {
                    let parts = split_square(tallied.to_f64() * scale);
                    (0..LIMBS).for_each(|limb| tallies.squares[limb][lane] += parts[limb]);
                }
            }
            if !kind.sums_squares() {
                *whole.get_mut(segment).unwrap_or(last) = values;
            }
        }
    }
}

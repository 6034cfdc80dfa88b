//! The operations on the lattice, in whole segments, which the compiler makes vectors of. Segments without a
//! free node are skipped.

use super::{CpuAlgebra, PIECE, each, for_pieces};
use crate::kernels::Lattice;
use crate::multigrid::algebra::{BLACK, Gradients, Smoothing};
use crate::multigrid::level::DOTS;
use crate::stencil::{LANES, LINKS, SINK, WEIGHT, segments_in_row};
use halite_device::cpu::Cpu;
use halite_device::cpu::simd::widened;
use halite_grid::{X, Y, Z};

type Lanes = [f64; LANES];

/// 1 in the even lanes, and in the odd ones.
const ALTERNATING: [Lanes; 2] = {
    let (mut masks, mut lane) = ([[0.0; LANES]; 2], 0);
    while lane < LANES {
        masks[lane % 2][lane] = 1.0;
        lane += 1;
    }
    masks
};

struct Segment<'a> {
    /// The offset of its first node.
    start: usize,
    brick: &'a [Lanes],
    /// To the next node along each axis that has links.
    strides: &'a [usize],
    first_color: usize,
}

impl Segment<'_> {
    /// A field has room for its last segment to be read whole.
    #[inline(always)]
    fn read_at(values: &[f64], start: usize) -> Lanes {
        *values[start..].first_chunk().expect("the field has room")
    }

    #[inline(always)]
    fn read(&self, values: &[f64]) -> Lanes {
        Self::read_at(values, self.start)
    }

    /// −A v, in the difference form.
    #[inline(always)]
    fn inflow(&self, values: &[f64]) -> Lanes {
        let center = self.read(values);
        let mut sum: Lanes = each(|n| -self.brick[SINK][n] * center[n]);
        for (stride, [back, forth]) in self.strides.iter().zip(self.brick[LINKS..].as_chunks().0) {
            let behind = Self::read_at(values, self.start - stride);
            let ahead = Self::read_at(values, self.start + stride);
            sum = each(|n| sum[n] + back[n] * (behind[n] - center[n]) + forth[n] * (ahead[n] - center[n]));
        }
        sum
    }

    /// One over the diagonal in the free nodes of a color, and else 0.
    #[inline(always)]
    fn weights(&self, color: usize) -> Lanes {
        each(|n| self.brick[WEIGHT][n] * ALTERNATING[(self.first_color + color) % 2][n])
    }

    #[inline(always)]
    fn if_free(&self, values: Lanes) -> Lanes {
        each(|n| if self.brick[WEIGHT][n] > 0.0 { values[n] } else { 0.0 })
    }
}

/// Runs `visit(segment, its values in the outputs)`, and sums the products that it gives, which must be 0 unless
/// a node is free.
fn for_segments<const OUT: usize>(
    CpuAlgebra { cpu, columns: brick_columns }: &CpuAlgebra,
    Lattice { block, bricks, index }: &Lattice<Cpu, f64>,
    outputs: [&mut [f64]; OUT],
    visit: impl Fn(&Segment<'_>, [&mut Lanes; OUT], &mut [Lanes; DOTS]) + Sync,
) -> [f64; DOTS] {
    let (view, padded, simd) = (block.view_from([0; 3]), block.padded(), cpu.simd);
    let (width, segments, dimensions) =
        (block.local().size()[X], segments_in_row(block), block.grid.dimensions);
    let (strides, columns) = (&[1, view.row, view.plane][..dimensions], bricks.as_chunks::<LANES>().0);
    let (brick_columns, index) = (*brick_columns, &index[..]);
    let (outputs, length) = (outputs.map(|it| &mut it[..block.stored()]), PIECE.next_multiple_of(view.row));
    for_pieces(cpu, outputs, length, &|first, pieces| {
        widened(
            simd,
            #[inline(always)]
            || {
                let (mut sums, mut tails) = ([[0.0; LANES]; DOTS], [[0.0; LANES]; OUT]);
                for row in (block.axes[X].halo as usize..pieces[0].len()).step_by(view.row) {
                    let node @ [_, j, k] = padded.cell_at(first + row);
                    if !block.local().contains(node) {
                        continue;
                    }
                    let first_color =
                        (block.origin()[X] + block.origin()[Y] + block.origin()[Z] + j + k) as usize;
                    let numbers = &index[(k * block.axes[Y].cells + j) as usize * segments..][..segments];
                    let mut dead = None;
                    for (at, &number) in (row..).step_by(LANES).zip(numbers) {
                        let brick = &columns[number as usize * brick_columns..][..LINKS + 2 * dimensions];
                        if dead == Some(number)
                            || !brick[WEIGHT].iter().fold(false, |any, &it| any | (it > 0.0))
                        {
                            dead = Some(number);
                            continue;
                        }
                        // A last segment that is not whole works on a copy.
                        let lanes = (row + width - at).min(LANES);
                        let mut values = tails.each_mut();
                        for (values, piece) in values.iter_mut().zip(pieces.iter_mut()) {
                            match lanes {
                                LANES => {
                                    *values = piece[at..].first_chunk_mut().expect("the piece has whole rows")
                                }
                                _ => values[..lanes].copy_from_slice(&piece[at..at + lanes]),
                            }
                        }
                        visit(&Segment { start: first + at, brick, strides, first_color }, values, &mut sums);
                        if lanes < LANES {
                            for (piece, tail) in pieces.iter_mut().zip(&tails) {
                                piece[at..at + lanes].copy_from_slice(&tail[..lanes]);
                            }
                        }
                    }
                }
                sums.map(|lanes| lanes.iter().sum())
            },
        )
    })
}

pub fn take_residual(
    algebra: &CpuAlgebra,
    lattice: &Lattice<Cpu, f64>,
    from: &[f64],
    to: &mut Gradients<Cpu>,
) {
    for_segments(
        algebra,
        lattice,
        [&mut to.r, &mut to.z],
        #[inline(always)]
        |segment, [r, z], _| {
            *r = segment.read(from);
            let weights = segment.weights(BLACK);
            *z = each(|n| weights[n] * r[n]);
        },
    );
}

pub fn smooth(
    algebra: &CpuAlgebra,
    lattice: &Lattice<Cpu, f64>,
    smoothing: Smoothing,
    load: &[f64],
    from: &[f64],
    to: &mut [f64],
) {
    for_segments(
        algebra,
        lattice,
        [to],
        #[inline(always)]
        |segment, [to], _| {
            let (load, inflow) = (segment.read(load), segment.inflow(from));
            *to = match smoothing {
                Smoothing::Residual => segment.if_free(each(|n| load[n] + inflow[n])),
                Smoothing::Relax(color) => {
                    let (center, weights) = (segment.read(from), segment.weights(color));
                    each(|n| center[n] + weights[n] * (load[n] + inflow[n]))
                }
            };
        },
    );
}

pub fn multiply(
    algebra: &CpuAlgebra,
    lattice: &Lattice<Cpu, f64>,
    vectors: &mut Gradients<Cpu>,
) -> [f64; DOTS] {
    let (z, r, q) = (&vectors.z[..], &vectors.r[..], &vectors.q[..]);
    for_segments(
        algebra,
        lattice,
        [&mut vectors.w],
        #[inline(always)]
        |segment, [w], sums| {
            let (center, inflow) = (segment.if_free(segment.read(z)), segment.inflow(z));
            *w = segment.if_free(each(|n| -inflow[n]));
            for (sum, other) in sums.iter_mut().zip([*w, segment.read(r), segment.read(q)]) {
                *sum = each(|n| sum[n] + center[n] * other[n]);
            }
        },
    )
}

pub fn update(
    algebra: &CpuAlgebra,
    lattice: &Lattice<Cpu, f64>,
    [alpha, beta]: [f64; 2],
    x: &mut [f64],
    Gradients { r, p, q, z, w, .. }: &mut Gradients<Cpu>,
) -> [f64; DOTS] {
    let w = &w[..];
    for_segments(
        algebra,
        lattice,
        [x, r, p, q, z],
        #[inline(always)]
        |segment, [x, r, p, q, z], [squares, energies, _]| {
            let (w, weights) = (segment.read(w), segment.weights(BLACK));
            let direction: Lanes = each(|n| z[n] - beta * p[n]);
            let product: Lanes = each(|n| w[n] - beta * q[n]);
            let residual = segment.if_free(each(|n| r[n] - alpha * product[n]));
            *x = each(|n| x[n] + alpha * direction[n]);
            (*p, *q, *r, *z) = (direction, product, residual, each(|n| weights[n] * residual[n]));
            *squares = each(|n| squares[n] + residual[n] * residual[n]);
            let product = segment.if_free(product);
            *energies = each(|n| energies[n] + direction[n] * product[n]);
        },
    )
}

//! The operations on coarse levels, in whole slices, which the compiler makes vectors of.

use std::array::from_fn;

use super::{GRAIN, PIECE, each, for_pieces};
use crate::multigrid::algebra::{BLACK, RED, Smoothing};
use crate::multigrid::level::{
    DOTS, Groups, Matrix, SLICE, TRIAL_STEP, Vectors, column_of, combination, link_of,
};
use halite_device::cpu::Cpu;
use halite_device::cpu::simd::widened;

type Lanes = [f64; SLICE];

struct Slice<'a> {
    number: usize,
    color: usize,
    is_mixed: bool,
    slots: &'a [[u64; SLICE]],
    sinks: &'a Lanes,
    weights: &'a Lanes,
}

impl Slice<'_> {
    #[inline(always)]
    fn read(&self, values: &[f64]) -> Lanes {
        values.as_chunks().0[self.number]
    }

    /// −A v, in the difference form.
    #[inline(always)]
    fn inflow(&self, values: &[f64]) -> Lanes {
        let center = self.read(values);
        let mut sum: Lanes = each(|n| -self.sinks[n] * center[n]);
        for slot in self.slots {
            // Where no block has split, the neighbors of a slice lie side by side too.
            let first = column_of(slot[0]);
            let is_run =
                (0..SLICE).fold(0, |differences, n| differences | (column_of(slot[n]) ^ (first + n))) == 0;
            let around: Lanes = match values[first..].first_chunk() {
                Some(run) if is_run => *run,
                _ => each(|n| values[column_of(slot[n])]),
            };
            sum = each(|n| sum[n] + link_of(slot[n]) * (around[n] - center[n]));
        }
        sum
    }

    /// The red half sweep from zero.
    #[inline(always)]
    fn first_sweep(&self, load: Lanes) -> Lanes {
        if self.color == RED { each(|n| self.weights[n] * load[n]) } else { [0.0; SLICE] }
    }
}

/// Runs `visit(slice, its values in the outputs)`, and sums the products that it gives.
fn for_slices<const OUT: usize>(
    cpu: &Cpu,
    matrix: &Matrix<Cpu>,
    outputs: [&mut [f64]; OUT],
    visit: impl Fn(&Slice<'_>, [&mut Lanes; OUT], &mut [Lanes; DOTS]) + Sync,
) -> [f64; DOTS] {
    let (starts, slots, is_mixed) = (&matrix.starts[..], &matrix.slots[..], &matrix.is_mixed[..]);
    let (sinks, weights, simd) = (matrix.sinks.as_chunks().0, matrix.weights.as_chunks().0, cpu.simd);
    for_pieces(cpu, outputs.map(|output| &mut output[..matrix.nodes]), PIECE, &|first, pieces| {
        widened(
            simd,
            #[inline(always)]
            || {
                let (mut sums, count) = ([[0.0; SLICE]; DOTS], pieces[0].len() / SLICE);
                let mut outputs = pieces.each_mut().map(|piece| piece.as_chunks_mut().0.iter_mut());
                for number in first / SLICE..first / SLICE + count {
                    let slice = Slice {
                        number,
                        color: if number * SLICE < matrix.reds { RED } else { BLACK },
                        is_mixed: is_mixed[number] != 0,
                        slots: &slots[starts[number] as usize..starts[number + 1] as usize],
                        sinks: &sinks[number],
                        weights: &weights[number],
                    };
                    visit(&slice, from_fn(|n| outputs[n].next().expect("the pieces are alike")), &mut sums);
                }
                sums.map(|lanes| lanes.iter().sum())
            },
        )
    })
}

pub fn smooth(
    cpu: &Cpu,
    matrix: &Matrix<Cpu>,
    smoothing: Smoothing,
    load: &[f64],
    from: &[f64],
    to: &mut [f64],
) {
    for_slices(
        cpu,
        matrix,
        [to],
        #[inline(always)]
        |slice, [to], _| {
            *to = match smoothing {
                Smoothing::Relax(color) if color != slice.color => slice.read(from),
                Smoothing::Residual if slice.color == BLACK && !slice.is_mixed => [0.0; SLICE],
                _ => {
                    let (load, inflow, center) = (slice.read(load), slice.inflow(from), slice.read(from));
                    let residual = each(|n| load[n] + inflow[n]);
                    match smoothing {
                        Smoothing::Residual => residual,
                        Smoothing::Relax(_) => each(|n| center[n] + slice.weights[n] * residual[n]),
                    }
                }
            };
        },
    );
}

pub fn multiply(
    cpu: &Cpu,
    matrix: &Matrix<Cpu>,
    step: usize,
    is_last: bool,
    vectors: &mut Vectors<Cpu>,
) -> [f64; DOTS] {
    let (direction, first) = (&vectors.directions[step][..], &vectors.directions[0][..]);
    for_slices(
        cpu,
        matrix,
        [&mut vectors.load, &mut vectors.room],
        #[inline(always)]
        |slice, [load, room], sums| {
            // Red rows would give their load, but only to a rounding that the links of a weakly held part magnify.
            let inflow = slice.inflow(direction);
            let product = each(|n| -inflow[n]);
            let (own, first) = (slice.read(direction), slice.read(first));
            for (sum, (left, right)) in sums.iter_mut().zip([(own, product), (own, *load), (first, product)])
            {
                *sum = each(|n| sum[n] + left[n] * right[n]);
            }
            if !is_last {
                *load = each(|n| load[n] - TRIAL_STEP * product[n]);
                *room = slice.first_sweep(*load);
            }
        },
    )
}

pub fn restrict(cpu: &Cpu, groups: &Groups<Cpu>, matrix: &Matrix<Cpu>, from: &[f64], to: &mut Vectors<Cpu>) {
    let (starts, members) = (&groups.member_starts[..], &groups.members[..]);
    for_slices(
        cpu,
        matrix,
        [&mut to.load, &mut to.room],
        #[inline(always)]
        |slice, [load, room], _| {
            for (sum, ends) in load.iter_mut().zip(starts[slice.number * SLICE..].windows(2)) {
                let members = &members[ends[0] as usize..ends[1] as usize];
                *sum = members.iter().fold(0.0, |sum, &member| sum + from[member as usize]);
            }
            *room = slice.first_sweep(*load);
        },
    );
}

pub fn prolong(cpu: &Cpu, groups: &Groups<Cpu>, from: &mut Vectors<Cpu>, to: &mut [f64]) {
    let Vectors { directions: [first, second], room, dots, .. } = from;
    let ([a, b], first, second) = (combination([dots[0], dots[1]]), &first[..], &second[..]);
    cpu.pool.for_chunks(room, PIECE, 4 * GRAIN, |piece, sums| {
        for (sum, (first, second)) in
            sums.iter_mut().zip(first[piece * PIECE..].iter().zip(&second[piece * PIECE..]))
        {
            *sum = a * first + b * second;
        }
    });
    let (corrections, parents) = (&room[..], &groups.parents[..]);
    cpu.pool.for_chunks(&mut to[..groups.finer_nodes], PIECE, GRAIN, |piece, values| {
        for (value, &parent) in values.iter_mut().zip(&parents[piece * PIECE..]) {
            // `NO_PARENT` lies beyond all nodes.
            if let Some(correction) = corrections.get(parent as usize) {
                *value += correction;
            }
        }
    });
}

/// The inverse is symmetric, so its rows serve as columns.
pub fn solve(cpu: &Cpu, inverse: &[f64], load: &[f64], to: &mut [f64]) {
    to.fill(0.0);
    widened(
        cpu.simd,
        #[inline(always)]
        || {
            for (column, load) in inverse.chunks(load.len()).zip(load) {
                to.iter_mut().zip(column).for_each(|(sum, entry)| *sum += entry * load);
            }
        },
    );
}

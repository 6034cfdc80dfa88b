//! Multigrid's operations on the CPU. The twin of `kernels/heat/multigrid.cu`, up to the order of sums.

mod nested;

use std::array::from_fn;
use std::ops::Range;

use rayon::prelude::*;

use super::Algebra;
use super::coarsen::NO_PARENT;
use super::program::{ALPHA, BETA, DOTS, Matrix, Op, RHO, Vectors};
use super::regular::Nesting;
use crate::backend::Vector;
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer};

/// The entries that a thread takes at once. Sums are taken piece by piece, whatever the threads.
const PIECE: usize = 4096;
/// With fewer pieces than twice this, waking a thread costs more than it gives.
const FEWEST_PIECES: usize = 2;
/// The entries that are skipped together if none is free.
const STRETCH: usize = 128;
const LANES: usize = 8;

pub struct HostAlgebra {
    cpu: Cpu,
    batches: Vec<Vec<Op>>,
    partial_dots: Vec<[f64; DOTS]>,
}

impl Algebra<Cpu> for HostAlgebra {
    fn new(cpu: &Cpu) -> Result<Self> {
        Ok(Self { cpu: cpu.clone(), batches: Vec::new(), partial_dots: Vec::new() })
    }

    fn load(&mut self, batches: Vec<Vec<Op>>, _: &[HostBuffer<f64>], _: &[HostBuffer<u32>]) -> Result<()> {
        self.batches = batches;
        Ok(())
    }

    fn run(
        &mut self,
        batch: usize,
        vectors: &mut [HostBuffer<f64>],
        lists: &[HostBuffer<u32>],
    ) -> Result<()> {
        let Self { cpu, batches, partial_dots } = self;
        cpu.pool.install(|| batches[batch].iter().for_each(|&op| execute(op, vectors, lists, partial_dots)));
        Ok(())
    }
}

/// All vectors but the one that is being written.
struct Inputs<'a> {
    before: &'a [HostBuffer<f64>],
    after: &'a [HostBuffer<f64>],
}

impl<'a> Inputs<'a> {
    fn get(&self, vector: Vector) -> &'a [f64] {
        self.before.get(vector).unwrap_or_else(|| &self.after[vector - self.before.len() - 1])
    }
}

/// Has the threads run `work(inputs, first entry, entries)` over the first `count` entries of a vector.
fn fill(
    vectors: &mut [HostBuffer<f64>],
    to: Vector,
    count: usize,
    work: impl Fn(&Inputs<'_>, usize, &mut [f64]) + Sync,
) {
    let (before, rest) = vectors.split_at_mut(to);
    let (to, after) = rest.split_first_mut().expect("the vector exists");
    let inputs = Inputs { before, after };
    to[..count]
        .par_chunks_mut(PIECE)
        .with_min_len(FEWEST_PIECES)
        .enumerate()
        .for_each(|(piece, entries)| work(&inputs, piece * PIECE, entries));
}

/// −(A v) in one row, in the difference form.
fn flow_in<'a>(
    matrix: Matrix,
    inputs: &Inputs<'a>,
    lists: &'a [HostBuffer<u32>],
    values: &'a [f64],
) -> impl Fn(usize) -> f64 + 'a {
    let (starts, columns, links, sinks) =
        (&*lists[matrix.starts], &*lists[matrix.columns], inputs.get(matrix.links), inputs.get(matrix.sinks));
    #[inline(always)]
    move |node| {
        let (entries, center) = (starts[node] as usize..starts[node + 1] as usize, values[node]);
        let links = columns[entries.clone()].iter().zip(&links[entries]);
        links.fold(-sinks[node] * center, |sum, (&column, link)| {
            sum + link * (values[column as usize] - center)
        })
    }
}

/// The entries of a piece that need work.
fn stretches(free: Option<&[u32]>, piece: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (piece * PIECE..count.min((piece + 1) * PIECE)).step_by(STRETCH);
    starts
        .filter(move |start| {
            free.is_none_or(|free| free[start / 32..].iter().take(STRETCH / 32).any(|&bits| bits != 0))
        })
        .map(move |start| start..count.min(start + STRETCH))
}

fn dot(first: &[f64], second: &[f64]) -> f64 {
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
    let sums = first
        .iter()
        .zip(second)
        .fold([0.0; LANES], |sums, (a, b)| from_fn(|lane| sums[lane] + a[lane] * b[lane]));
    sums.into_iter().chain(first_rest.iter().zip(second_rest).map(|(a, b)| a * b)).sum()
}

/// In one loop, so that the vectors stream from memory together, and the sums do not wait for each other.
fn dots(of: &[f64], with: [&[f64]; DOTS]) -> [f64; DOTS] {
    let (whole, rest) = of.as_chunks::<LANES>();
    let (others, mut sums) =
        (with.map(|other| &other.as_chunks::<LANES>().0[..whole.len()]), [[0.0; LANES]; DOTS]);
    for (n, values) in whole.iter().enumerate() {
        for (sums, other) in sums.iter_mut().zip(others) {
            *sums = from_fn(|lane| sums[lane] + values[lane] * other[n][lane]);
        }
    }
    from_fn(|n| sums[n].iter().sum::<f64>() + dot(rest, &with[n][of.len() - rest.len()..]))
}

fn execute(
    op: Op,
    vectors: &mut [HostBuffer<f64>],
    lists: &[HostBuffer<u32>],
    partial_dots: &mut Vec<[f64; DOTS]>,
) {
    match op {
        Op::Relax { count, matrix, color, load, from, to } => {
            fill(vectors, to, count, |inputs, first, out| {
                let (load, weights, due) = (
                    inputs.get(load),
                    inputs.get(matrix.weights),
                    [0..matrix.reds, matrix.reds..count][color].clone(),
                );
                let Some(from) = from.map(|from| inputs.get(from)) else {
                    return (first..).zip(out).for_each(|(node, out)| {
                        *out = if due.contains(&node) { weights[node] * load[node] } else { 0.0 }
                    });
                };
                let flow = flow_in(matrix, inputs, lists, from);
                out.copy_from_slice(&from[first..][..out.len()]);
                for node in due.start.max(first)..due.end.min(first + out.len()) {
                    out[node - first] += weights[node] * (load[node] + flow(node));
                }
            })
        }
        Op::Residual { count, matrix, load, from, to } => fill(vectors, to, count, |inputs, first, out| {
            let (flow, load) =
                (flow_in(matrix, inputs, lists, inputs.get(from)), load.map(|load| inputs.get(load)));
            (first..)
                .zip(out)
                .for_each(|(node, out)| *out = load.map_or(0.0, |load| load[node]) + flow(node));
        }),
        Op::Restrict { count, starts, members, from, to } => {
            fill(vectors, to, count, |inputs, first, out| {
                let (from, members) = (inputs.get(from), &*lists[members]);
                for (ends, out) in lists[starts][first..].windows(2).zip(out) {
                    *out = members[ends[0] as usize..ends[1] as usize]
                        .iter()
                        .map(|&member| from[member as usize])
                        .sum();
                }
            })
        }
        Op::Prolong { count, parents, from, to } => fill(vectors, to, count, |inputs, first, out| {
            let from = inputs.get(from);
            for (&parent, out) in
                lists[parents][first..].iter().zip(out).filter(|(parent, _)| **parent != NO_PARENT)
            {
                *out += from[parent as usize];
            }
        }),
        Op::RestrictNested { nesting, from, to, .. } => {
            let [from, to] = vectors.get_disjoint_mut([from, to]).expect("they differ");
            nested::restrict(&bytemuck::cast_slice::<_, Nesting>(&lists[nesting])[0], from, to);
        }
        Op::ProlongNested { nesting, free, from, to, .. } => {
            let [from, to] = vectors.get_disjoint_mut([from, to]).expect("they differ");
            nested::prolong(&bytemuck::cast_slice::<_, Nesting>(&lists[nesting])[0], &lists[free], from, to);
        }
        Op::Pack { nodes, vector, start } => {
            let (own, outgoing) = vectors[vector].split_at_mut(start);
            outgoing.iter_mut().zip(&*lists[nodes]).for_each(|(value, &node)| *value = own[node as usize]);
        }
        Op::Solve { count, inverse, from, to } => fill(vectors, to, count, |inputs, first, out| {
            let rows = inputs.get(inverse).chunks(count).skip(first);
            out.iter_mut().zip(rows).for_each(|(out, row)| *out = dot(row, &inputs.get(from)[..count]));
        }),
        Op::Dots { count, free, of, with, scalars } => {
            let of_piece = |piece: usize| {
                let stretches = stretches(free.map(|free| &*lists[free]), piece, count);
                let each = stretches.map(|entries| {
                    dots(&vectors[of][entries.clone()], with.map(|other| &vectors[other][entries.clone()]))
                });
                each.fold([0.0; DOTS], |sums, dots| from_fn(|n| sums[n] + dots[n]))
            };
            (0..count.div_ceil(PIECE))
                .into_par_iter()
                .with_min_len(FEWEST_PIECES)
                .map(of_piece)
                .collect_into_vec(partial_dots);
            (0..DOTS).for_each(|n| vectors[scalars][n] = partial_dots.iter().map(|dots| dots[n]).sum());
        }
        Op::Decide { scalars, is_first } => {
            let scalars = &mut vectors[scalars];
            let (energy, along, overlap) =
                (-scalars[0], scalars[1], if is_first { 0.0 } else { -scalars[2] });
            scalars[BETA] = if scalars[RHO] > 0.0 { overlap / scalars[RHO] } else { 0.0 };
            scalars[RHO] = energy - scalars[BETA] * overlap;
            scalars[ALPHA] = if scalars[RHO] > 0.0 { along / scalars[RHO] } else { 0.0 };
        }
        Op::Update { count, free, vectors: names, is_first, is_last } => {
            update(vectors, names, free.map(|free| &*lists[free]), count, [is_first, is_last])
        }
    }
}

fn update(
    vectors: &mut [HostBuffer<f64>],
    Vectors { x, r, w, y, p, q, scalars, .. }: Vectors,
    free: Option<&[u32]>,
    count: usize,
    [is_first, is_last]: [bool; 2],
) {
    let (alpha, beta) = (vectors[scalars][ALPHA], vectors[scalars][BETA]);
    let all = vectors.get_disjoint_mut([x, r, w, y, p, q]).expect("they differ");
    let [x, r, w, y, p, q] = all.map(|vector| vector[..count].par_chunks_mut(PIECE));
    // Multiplying by 0 keeps the loops free of branches.
    let (kept, beta) = if is_first { (0.0, 0.0) } else { (1.0, beta) };
    let advance = |sum: &mut [f64], direction: &mut [f64], fresh: &[f64], kept: f64| {
        for ((sum, direction), fresh) in sum.iter_mut().zip(direction).zip(fresh) {
            *direction = fresh - beta * *direction;
            *sum = kept * *sum + alpha * *direction;
        }
    };
    (x, r, w, y, p, q).into_par_iter().with_min_len(FEWEST_PIECES).enumerate().for_each(
        |(piece, (x, r, w, y, p, q))| {
            for entries in stretches(free, piece, count) {
                let entries = || entries.start - piece * PIECE..entries.end - piece * PIECE;
                advance(&mut x[entries()], &mut p[entries()], &w[entries()], kept);
                if !is_last {
                    advance(&mut r[entries()], &mut q[entries()], &y[entries()], 1.0);
                }
            }
        },
    );
}

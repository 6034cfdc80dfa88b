//! Multigrid's operations on the CPU. The twin of `kernels/heat/multigrid.cu`, up to the order of sums.

mod nested;

use std::array::from_fn;
use std::ops::Range;

use super::coarsen::NO_PARENT;
use super::program::{ALPHA, Algebra, BETA, DOTS, Matrix, Op, RHO, Vectors};
use super::regular::Nesting;
use crate::kernels::{Inputs, Vector, split_off};
use halite_base::Result;
use halite_device::cpu::{Cpu, HostBuffer, Pool};

/// The entries that a thread takes at once. Sums are taken piece by piece, whatever the threads.
const PIECE: usize = 4096;
/// For fewer pieces, waking a thread costs more than it gives.
const GRAIN: usize = 3;
/// The entries that are skipped together if none is free.
const STRETCH: usize = 128;
const LANES: usize = 8;

pub struct CpuAlgebra {
    cpu: Cpu,
    batches: Vec<Vec<Op>>,
}

impl Algebra<Cpu> for CpuAlgebra {
    fn new(cpu: &Cpu) -> Result<Self> {
        Ok(Self { cpu: cpu.clone(), batches: Vec::new() })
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
        self.batches[batch].iter().for_each(|&op| execute(&self.cpu.pool, op, vectors, lists));
        Ok(())
    }
}

/// Has the threads run `work(inputs, first entry, entries)` over the first `count` entries of a vector.
fn fill(pool: &Pool, vectors: &mut [HostBuffer<f64>], to: Vector, count: usize, work: &Work<'_>) {
    let (to, inputs) = split_off(vectors, to);
    pool.for_chunks(&mut to[..count], PIECE, GRAIN, |piece, entries| work(&inputs, piece * PIECE, entries));
}

type Work<'a> = dyn Fn(&Inputs<'_, f64>, usize, &mut [f64]) + Sync + 'a;

/// −(A v) in one row, in the difference form.
fn flow_in<'a>(
    matrix: Matrix,
    inputs: &Inputs<'a, f64>,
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
    let is_any = |bits: &[u32]| bits.iter().take(STRETCH / 32).any(|&bits| bits != 0);
    let starts = (piece * PIECE..count.min((piece + 1) * PIECE)).step_by(STRETCH);
    let needed = starts.filter(move |start| free.is_none_or(|free| is_any(&free[start / 32..])));
    needed.map(move |start| start..count.min(start + STRETCH))
}

fn dot(first: &[f64], second: &[f64]) -> f64 {
    let ((first, first_rest), (second, second_rest)) =
        (first.as_chunks::<LANES>(), second.as_chunks::<LANES>());
    let add = |sums: [f64; LANES], (a, b): (&[f64; LANES], &[f64; LANES])| from_fn(|n| sums[n] + a[n] * b[n]);
    let sums = first.iter().zip(second).fold([0.0; LANES], add);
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

fn execute(pool: &Pool, op: Op, vectors: &mut [HostBuffer<f64>], lists: &[HostBuffer<u32>]) {
    let mut fill = |to, count, work: &Work<'_>| fill(pool, vectors, to, count, work);
    let nesting_at = |list: usize| &bytemuck::cast_slice::<_, Nesting>(&lists[list])[0];
    match op {
        Op::Relax { count, matrix, color, load, from, to } => fill(to, count, &|inputs, first, out| {
            let (load, weights) = (inputs.get(load), inputs.get(matrix.weights));
            let due = [0..matrix.reds, matrix.reds..count][color].clone();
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
        }),
        Op::Residual { count, matrix, load, from, to } => fill(to, count, &|inputs, first, out| {
            let flow = flow_in(matrix, inputs, lists, inputs.get(from));
            let load = load.map(|load| inputs.get(load));
            (first..).zip(out).for_each(|(node, out)| *out = load.map_or(0.0, |it| it[node]) + flow(node));
        }),
        Op::Restrict { count, starts, members, from, to } => fill(to, count, &|inputs, first, out| {
            let (from, members) = (inputs.get(from), &*lists[members]);
            for (ends, out) in lists[starts][first..].windows(2).zip(out) {
                *out = members[ends[0] as usize..ends[1] as usize].iter().map(|&n| from[n as usize]).sum();
            }
        }),
        Op::Prolong { count, parents, from, to } => fill(to, count, &|inputs, first, out| {
            let from = inputs.get(from);
            for (&parent, out) in lists[parents][first..].iter().zip(out).filter(|it| *it.0 != NO_PARENT) {
                *out += from[parent as usize];
            }
        }),
        Op::RestrictNested { nesting, from, to, .. } => {
            let (to, inputs) = split_off(vectors, to);
            nested::restrict(pool, nesting_at(nesting), inputs.get(from), to);
        }
        Op::ProlongNested { nesting, free, from, to, .. } => {
            let (to, inputs) = split_off(vectors, to);
            nested::prolong(pool, nesting_at(nesting), &lists[free], inputs.get(from), to);
        }
        Op::Pack { nodes, vector, start } => {
            let (own, outgoing) = vectors[vector].split_at_mut(start);
            outgoing.iter_mut().zip(&*lists[nodes]).for_each(|(value, &node)| *value = own[node as usize]);
        }
        Op::Solve { count, inverse, from, to } => fill(to, count, &|inputs, first, out| {
            let rows = inputs.get(inverse).chunks(count).skip(first);
            out.iter_mut().zip(rows).for_each(|(out, row)| *out = dot(row, &inputs.get(from)[..count]));
        }),
        Op::Dots { count, free, of, with, scalars } => {
            let partial = pool.map(count.div_ceil(PIECE), GRAIN, |piece| {
                let each = stretches(free.map(|free| &*lists[free]), piece, count).map(|entries| {
                    dots(&vectors[of][entries.clone()], with.map(|other| &vectors[other][entries.clone()]))
                });
                each.fold([0.0; DOTS], |sums, dots| from_fn(|n| sums[n] + dots[n]))
            });
            (0..DOTS).for_each(|n| vectors[scalars][n] = partial.iter().map(|dots| dots[n]).sum());
        }
        Op::StepSize { scalars, is_first } => {
            let scalars = &mut vectors[scalars];
            let (energy, along) = (-scalars[0], scalars[1]);
            let overlap = if is_first { 0.0 } else { -scalars[2] };
            scalars[BETA] = if scalars[RHO] > 0.0 { overlap / scalars[RHO] } else { 0.0 };
            scalars[RHO] = energy - scalars[BETA] * overlap;
            scalars[ALPHA] = if scalars[RHO] > 0.0 { along / scalars[RHO] } else { 0.0 };
        }
        Op::Update { count, free, vectors: names, is_first, is_last } => {
            update(pool, vectors, names, free.map(|free| &*lists[free]), count, [is_first, is_last])
        }
    }
}

fn update(
    pool: &Pool,
    vectors: &mut [HostBuffer<f64>],
    Vectors { x, r, w, y, p, q, scalars, .. }: Vectors,
    free: Option<&[u32]>,
    count: usize,
    [is_first, is_last]: [bool; 2],
) {
    let (alpha, beta) = (vectors[scalars][ALPHA], vectors[scalars][BETA]);
    let all = vectors.get_disjoint_mut([x, r, w, y, p, q]).expect("they differ");
    let mut chunks = all.map(|vector| vector[..count].chunks_mut(PIECE));
    let next_piece = |_| chunks.each_mut().map(|chunks| chunks.next().unwrap_or_default());
    let mut pieces: Vec<_> = (0..count.div_ceil(PIECE)).map(next_piece).collect();
    // Multiplying by 0 keeps the loops free of branches.
    let (kept, beta) = if is_first { (0.0, 0.0) } else { (1.0, beta) };
    let advance = |sum: &mut [f64], direction: &mut [f64], fresh: &[f64], kept: f64| {
        for ((sum, direction), fresh) in sum.iter_mut().zip(direction).zip(fresh) {
            *direction = fresh - beta * *direction;
            *sum = kept * *sum + alpha * *direction;
        }
    };
    pool.for_chunks(&mut pieces, 1, GRAIN, |piece, own| {
        let [x, r, w, y, p, q] = &mut own[0];
        for entries in stretches(free, piece, count) {
            let entries = || entries.start - piece * PIECE..entries.end - piece * PIECE;
            advance(&mut x[entries()], &mut p[entries()], &w[entries()], kept);
            if !is_last {
                advance(&mut r[entries()], &mut q[entries()], &y[entries()], 1.0);
            }
        }
    });
}

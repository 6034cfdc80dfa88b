//! One thread's march: vectors run across rays, and a tile's moments are summed in vectors before their lanes are.

use std::array::{from_fn, from_mut, from_ref};

use crate::physics::{Layout, Ray};
use halite_base::Result;
use halite_device::cpu::HostBuffer;
use halite_device::cpu::simd::{Lanes, MAX_LANES, VectorLoop};
use halite_device::{Number, Real};

/// A strip's last row stays in registers, and a tile's sums in the first cache.
const STRIP: usize = 8;
const BAND: usize = 16;

/// The rays that cross the grid together. Each keeps a column, so a narrow grid takes fewer.
pub fn lot_size(layout: &Layout) -> usize {
    (2 * layout.nx).max((1 << 18) / (layout.ny + 1)).next_multiple_of(MAX_LANES).min(512)
}

/// Some rays, and what their march needs and leaves.
pub struct Part<T> {
    /// Its first ray, and their number, which is a multiple of `MAX_LANES`.
    pub first: usize,
    pub count: usize,
    /// Each of a ray's six coefficients, for all rays.
    coefficients: [HostBuffer<T>; 6],
    /// Of a lot, as [vector][node][lane]: the column west of the strip, and the row south of the tile. Unlike a `Vec`, these
    /// keep each vector within a cache line.
    column: HostBuffer<T>,
    row: HostBuffer<T>,
    /// u and then q of the nodes downwind of each cell.
    pub moments: Vec<f64>,
    /// As [place][ray]. The march replaces the inflow by the outflow.
    pub edges: Vec<T>,
}

impl<T: Real> Part<T> {
    pub fn new(layout: &Layout, first: usize, count: usize) -> Result<Self> {
        let (lot, zeros) = (count.min(lot_size(layout)), HostBuffer::zeros);
        let [diagonal, west, south, heat, u, q] = from_fn(|_| zeros(count));
        Ok(Self {
            first,
            count,
            coefficients: [diagonal?, west?, south?, heat?, u?, q?],
            column: zeros(lot * (layout.ny + 1))?,
            row: zeros(lot * (STRIP + 1))?,
            moments: vec![0.0; 2 * layout.cells()],
            edges: vec![T::ZERO; layout.places * count],
        })
    }

    pub fn set_rays(&mut self, rays: &[Ray]) {
        for (n, ray) in rays[self.first..][..self.count].iter().enumerate() {
            let values = [ray.diagonal, ray.west, ray.south, ray.heat, ray.weights[0], ray.weights[1]];
            self.coefficients.iter_mut().zip(values).for_each(|(list, value)| list[n] = T::from_f64(value));
        }
    }
}

/// With `S` sources in each cell, and `M` moments.
pub struct March<'a, T, const S: usize, const M: usize> {
    pub layout: &'a Layout,
    pub sources: &'a [[T; 2]],
    pub part: &'a mut Part<T>,
}

impl<T: Real, const S: usize, const M: usize> VectorLoop<T> for March<'_, T, S, M> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<T, N>, const N: usize>(mut self, lanes: L) {
        self.part.moments[..M * self.layout.cells()].fill(0.0);
        if self.layout.ny == 0 {
            return self.between_plates(lanes);
        }
        for first in (0..self.part.count).step_by(lot_size(self.layout)) {
            let (lot, whole) =
                (first..self.part.count.min(first + lot_size(self.layout)), self.layout.nx / STRIP * STRIP);
            self.trade_column::<N>(&lot, true);
            for column in (0..whole).step_by(STRIP) {
                self.strip::<L, N, STRIP>(lanes, &lot, column);
            }
            for column in whole..self.layout.nx {
                self.strip::<L, N, 1>(lanes, &lot, column);
            }
            self.trade_column::<N>(&lot, false);
        }
    }
}

#[inline(always)]
fn vectors<T, const N: usize>(values: &mut [T]) -> &mut [[T; N]] {
    values.as_chunks_mut().0
}

#[inline(always)]
fn total<T: Real, L: Lanes<T, N>, const N: usize>(lanes: L, vector: L::Vector) -> f64 {
    let mut values = [T::ZERO; N];
    lanes.store(vector, &mut values);
    // By halves, so that the sums do not wait for each other. A loop over the halves would not be unrolled.
    let mut values = values.map(T::to_f64);
    let mut fold = |half: usize| {
        (0..half.min(N.saturating_sub(half))).for_each(|lane| values[lane] += values[lane + half])
    };
    fold(8);
    fold(4);
    fold(2);
    fold(1);
    values[0]
}

impl<T: Real, const S: usize, const M: usize> March<'_, T, S, M> {
    /// Fills the western column from the inflow, or the outflow from that column.
    #[inline(always)]
    fn trade_column<const N: usize>(&mut self, lot: &std::ops::Range<usize>, is_inflow: bool) {
        let (Part { column, edges, count, .. }, nodes) = (&mut *self.part, self.layout.ny + 1);
        if edges.is_empty() {
            return column.fill(T::ZERO);
        }
        for (vector, ray) in lot.clone().step_by(N).enumerate() {
            for node in 0..nodes {
                let (edge, held) =
                    (&mut edges[node * *count + ray..][..N], &mut column[(vector * nodes + node) * N..][..N]);
                if is_inflow { held.copy_from_slice(edge) } else { edge.copy_from_slice(held) }
            }
        }
    }

    #[inline(always)]
    fn strip<L: Lanes<T, N>, const N: usize, const C: usize>(
        &mut self,
        lanes: L,
        lot: &std::ops::Range<usize>,
        first_column: usize,
    ) {
        let (&Layout { nx, ny, .. }, Part { coefficients, column, row, moments, edges, count, .. }) =
            (self.layout, &mut *self.part);
        let (column, row, zero) = (vectors::<T, N>(column), vectors::<T, N>(row), lanes.splat(T::ZERO));
        let edge = |ray: usize, c: usize| (ny + 1 + first_column + c) * *count + ray;
        for (vector, ray) in lot.clone().step_by(N).enumerate() {
            let (row, corner) = (&mut row[vector * (STRIP + 1)..][..=C], &mut column[vector * (ny + 1)]);
            row[0] = *corner;
            for c in 0..C {
                row[c + 1] =
                    if edges.is_empty() { [T::ZERO; N] } else { from_fn(|lane| edges[edge(ray, c) + lane]) };
            }
            // The next strip's corner; after the last strip, what the grid's corner reflects.
            *corner = row[C];
        }
        for first_row in (0..ny).step_by(BAND) {
            let rows = BAND.min(ny - first_row);
            let (mut sums, mut sources) = ([[[zero; M]; C]; BAND], [[[T::ZERO; 2]; C]; BAND]);
            for (j, sources) in sources[..rows].iter_mut().enumerate() {
                sources.copy_from_slice(&self.sources[(first_row + j) * nx + first_column..][..C]);
            }
            for (vector, ray) in lot.clone().step_by(N).enumerate() {
                let mut k = [zero; 6];
                for (value, list) in k.iter_mut().zip(coefficients.iter()) {
                    *value = lanes.load(&list[ray..].as_chunks().0[0]);
                }
                let row = &mut row[vector * (STRIP + 1)..][..=C];
                let (mut corner, mut values) = (lanes.load(&row[0]), [zero; C]);
                for c in 0..C {
                    values[c] = lanes.load(&row[c + 1]);
                }
                let column = &mut column[vector * (ny + 1) + first_row + 1..][..rows];
                let (pairs, odd) = column.as_chunks_mut::<2>();
                for ((edges, sums), sources) in
                    pairs.iter_mut().zip(sums.as_chunks_mut().0).zip(sources.as_chunks().0)
                {
                    Self::rows::<L, N, C, 2>(lanes, &k, (&mut corner, &mut values), edges, sources, sums);
                }
                if let [edge] = odd {
                    let (sources, sums) = (from_ref(&sources[rows - 1]), from_mut(&mut sums[rows - 1]));
                    Self::rows::<L, N, C, 1>(
                        lanes,
                        &k,
                        (&mut corner, &mut values),
                        from_mut(edge),
                        sources,
                        sums,
                    );
                }
                lanes.store(corner, &mut row[0]);
                for c in 0..C {
                    lanes.store(values[c], &mut row[c + 1]);
                }
            }
            for (j, sums) in sums[..rows].iter().enumerate() {
                for m in 0..M {
                    for (moment, sums) in
                        moments[(m * ny + first_row + j) * nx + first_column..].iter_mut().zip(sums)
                    {
                        *moment += total(lanes, sums[m]);
                    }
                }
            }
        }
        for (vector, ray) in lot.clone().step_by(N).enumerate().filter(|_| self.layout.places > 0) {
            (0..C)
                .for_each(|c| edges[edge(ray, c)..][..N].copy_from_slice(&row[vector * (STRIP + 1) + c + 1]));
        }
    }

    /// Marches one or two rows of a strip, from the row of `values` and the node west of it. Along a row each update waits
    /// for the last, so the rows run together, each a column behind the one before.
    #[inline(always)]
    #[expect(unused_assignments, reason = "the last update has none after it")]
    fn rows<L: Lanes<T, N>, const N: usize, const C: usize, const R: usize>(
        lanes: L,
        &[diagonal, west, south, heat, weights @ ..]: &[L::Vector; 6],
        (corner, values): (&mut L::Vector, &mut [L::Vector; C]),
        edges: &mut [[T; N]; R],
        sources: &[[[T; 2]; C]; R],
        sums: &mut [[[L::Vector; M]; C]; R],
    ) {
        let (mut last, mut below_last) = ([*corner; R], [*corner; R]);
        for r in 0..R {
            last[r] = lanes.load(&edges[r]);
            below_last[r] = std::mem::replace(corner, last[r]);
        }
        macro_rules! update {
            ($r:expr, $c:expr) => {{
                let source = lanes.splat(sources[$r][$c][0]);
                let source = if S == 2 { heat.fma(lanes.splat(sources[$r][$c][1]), source) } else { source };
                last[$r] = west.fma(last[$r], south.fma(values[$c], diagonal.fma(below_last[$r], source)));
                below_last[$r] = std::mem::replace(&mut values[$c], last[$r]);
                for m in 0..M {
                    sums[$r][$c][m] = weights[m].fma(last[$r], sums[$r][$c][m]);
                }
            }};
        }
        update!(0, 0);
        for c in 1..C {
            update!(0, c);
            if R == 2 {
                update!(R - 1, c - 1);
            }
        }
        if R == 2 {
            update!(R - 1, C - 1);
        }
        for r in 0..R {
            lanes.store(last[r], &mut edges[r]);
        }
    }

    /// Each vector is one chain of multiply-adds, and the tiles are short enough for the processor to overlap several.
    #[inline(always)]
    fn between_plates<L: Lanes<T, N>, const N: usize>(&mut self, lanes: L) {
        const { assert!(MAX_LANES.is_multiple_of(N)) };
        let (nx, Part { coefficients: [_, west, _, heat, weights @ ..], moments, edges, .. }) =
            (self.layout.nx, &mut *self.part);
        for (tile, sources) in self.sources.chunks(BAND).enumerate() {
            let mut sums = [[lanes.splat(T::ZERO); M]; BAND];
            for (vector, edge) in vectors::<T, N>(edges).iter_mut().enumerate() {
                let (west, heat) =
                    (lanes.load(&west.as_chunks().0[vector]), lanes.load(&heat.as_chunks().0[vector]));
                let weights = [
                    lanes.load(&weights[0].as_chunks().0[vector]),
                    lanes.load(&weights[1].as_chunks().0[vector]),
                ];
                let mut last = lanes.load(edge);
                for (sums, sources) in sums.iter_mut().zip(sources) {
                    let source = lanes.splat(sources[0]);
                    let source = if S == 2 { heat.fma(lanes.splat(sources[1]), source) } else { source };
                    last = last + west.fma(last, source);
                    for m in 0..M {
                        sums[m] = weights[m].fma(last, sums[m]);
                    }
                }
                lanes.store(last, edge);
            }
            for (cell, sums) in sums[..sources.len()].iter().enumerate() {
                for m in 0..M {
                    moments[m * nx + tile * BAND + cell] = total(lanes, sums[m]);
                }
            }
        }
    }
}

//! One thread's march: vectors run across rays, and a tile's moments are summed in vectors before their lanes are.

use std::ops::Range;

use crate::sweep::physics::{Layout, Ray, Terms};
use halite_base::Result;
use halite_device::cpu::HostBuffer;
use halite_device::cpu::simd::{Lanes, MAX_LANES, Simd, VectorLoop};
use halite_device::{Number, Real};

/// A tile's last row stays in registers, and its sums in the first cache. A strip is a column of tiles.
const COLUMNS: usize = 8;
const ROWS: usize = 16;

/// One value for each of some rays. It holds whole vectors of any width, so only the inner loops need know that.
type Packet<T> = [T; MAX_LANES];

/// The rays that cross the grid together. Each keeps a column, so a narrow grid takes fewer.
pub fn rays_at_once(layout: &Layout) -> usize {
    (2 * layout.nx).max((1 << 18) / (layout.ny + 1)).next_multiple_of(MAX_LANES).min(512)
}

/// What all threads march through.
pub struct Quadrant<'a, T> {
    pub layout: Layout,
    pub simd: Simd,
    pub sources: &'a [[T; 2]],
    pub has_heat: bool,
    pub moments: usize,
}

/// One thread's rays, and what their march needs and leaves.
pub struct Marcher<T> {
    /// They fill whole packets.
    pub rays: Range<usize>,
    /// Unlike a `Vec`, a `HostBuffer` keeps each vector within a cache line.
    coefficients: HostBuffer<[Packet<T>; 6]>,
    /// Of the rays under way, as [packet][node]: the column west of the strip, and the row south of the tile.
    column: HostBuffer<Packet<T>>,
    row: HostBuffer<Packet<T>>,
    /// As [wall node][packet]. The march replaces the inflow by the outflow.
    edges: Vec<Packet<T>>,
    /// u and then q of the nodes downwind of each cell.
    pub moments: Vec<f64>,
}

impl<T: Real> Marcher<T> {
    pub fn new(layout: &Layout, rays: Range<usize>) -> Result<Self> {
        let packets = rays.len() / MAX_LANES;
        let at_once = packets.min(rays_at_once(layout) / MAX_LANES);
        Ok(Self {
            rays,
            coefficients: HostBuffer::zeros(packets)?,
            column: HostBuffer::zeros(at_once * (layout.ny + 1))?,
            row: HostBuffer::zeros(at_once * (COLUMNS + 1))?,
            edges: vec![[T::ZERO; MAX_LANES]; layout.wall_nodes * packets],
            moments: vec![0.0; 2 * layout.cells()],
        })
    }

    pub fn set_rays(&mut self, rays: &[Ray]) {
        for (n, ray) in rays[self.rays.clone()].iter().enumerate() {
            let values = [ray.diagonal, ray.west, ray.south, ray.heat, ray.weights[0], ray.weights[1]];
            for (packet, value) in self.coefficients[n / MAX_LANES].iter_mut().zip(values) {
                packet[n % MAX_LANES] = T::from_f64(value);
            }
        }
    }

    /// From the unknowns of all the rank's rays.
    pub fn set_inflow(&mut self, rays: &[Ray], terms: &Terms, unknowns: &[f64]) {
        let (first, edges) = (self.rays.start, self.edges.as_flattened_mut().chunks_mut(self.rays.len()));
        for (edge, unknowns) in edges.zip(unknowns.chunks(rays.len())) {
            for ((value, ray), &unknown) in edge.iter_mut().zip(&rays[first..]).zip(&unknowns[first..]) {
                *value = T::from_f64(ray.inflow(terms, unknown));
            }
        }
    }

    pub fn edge(&self, wall_node: usize) -> &[T] {
        &self.edges.as_flattened()[wall_node * self.rays.len()..][..self.rays.len()]
    }

    pub fn march(&mut self, quadrant: &Quadrant<'_, T>) {
        let (Layout { nx, ny, .. }, count) = (quadrant.layout, self.coefficients.len());
        self.moments[..quadrant.moments * quadrant.layout.cells()].fill(0.0);
        if ny == 0 {
            return self.march_strip(quadrant, 0..count, 0..nx);
        }
        let at_once = self.column.len() / (ny + 1);
        for first in (0..count).step_by(at_once) {
            let packets = first..count.min(first + at_once);
            // Takes the inflow at some wall nodes, or leaves the outflow in its place. Diffuse walls have neither.
            let swap = |edges: &mut [Packet<T>],
                        nodes: Range<usize>,
                        held: &mut [Packet<T>],
                        stride: usize| {
                for (node, edge) in edges.chunks_mut(count).skip(nodes.start).take(nodes.len()).enumerate() {
                    for (n, packet) in edge[packets.clone()].iter_mut().enumerate() {
                        std::mem::swap(packet, &mut held[n * stride + node]);
                    }
                }
            };
            self.column.fill([T::ZERO; MAX_LANES]);
            swap(&mut self.edges, 0..ny + 1, &mut self.column, ny + 1);
            for west in (0..nx).step_by(COLUMNS) {
                let east = nx.min(west + COLUMNS);
                self.row.fill([T::ZERO; MAX_LANES]);
                swap(&mut self.edges, ny + 1 + west..ny + 1 + east, &mut self.row[1..], COLUMNS + 1);
                // The next strip's corner; after the last strip, what the grid's corner reflects.
                for (row, column) in self.row.chunks_mut(COLUMNS + 1).zip(self.column.chunks_mut(ny + 1)) {
                    row[0] = std::mem::replace(&mut column[0], row[east - west]);
                }
                self.march_strip(quadrant, packets.clone(), west..east);
                swap(&mut self.edges, ny + 1 + west..ny + 1 + east, &mut self.row[1..], COLUMNS + 1);
            }
            swap(&mut self.edges, 0..ny + 1, &mut self.column, ny + 1);
        }
    }

    fn march_strip(&mut self, quadrant: &Quadrant<'_, T>, packets: Range<usize>, columns: Range<usize>) {
        let (simd, marcher) = (quadrant.simd, self);
        match (quadrant.has_heat, quadrant.moments) {
            (false, 1) => T::vectorize(simd, Strip::<T, 1, 1> { quadrant, marcher, packets, columns }),
            (false, _) => T::vectorize(simd, Strip::<T, 1, 2> { quadrant, marcher, packets, columns }),
            (true, _) => T::vectorize(simd, Strip::<T, 2, 2> { quadrant, marcher, packets, columns }),
        }
    }
}

/// Some columns of a duct, or all between plates, with `S` sources in each cell and `M` moments.
struct Strip<'a, T, const S: usize, const M: usize> {
    quadrant: &'a Quadrant<'a, T>,
    marcher: &'a mut Marcher<T>,
    packets: Range<usize>,
    columns: Range<usize>,
}

impl<T: Real, const S: usize, const M: usize> VectorLoop<T> for Strip<'_, T, S, M> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes<T, N>, const N: usize>(self, lanes: L) {
        let Self { quadrant, marcher, packets, columns } = self;
        let (Layout { nx, ny, .. }, zero) = (quadrant.layout, lanes.splat(T::ZERO));
        let (coefficients, per_packet) = (&marcher.coefficients[packets], MAX_LANES / N);
        let (column, row) = (&mut marcher.column[..], marcher.row.as_chunks_mut().0);
        let (cells, vectors) = (quadrant.layout.cells(), coefficients.len() * per_packet);
        if ny == 0 {
            // Each vector is one chain of multiply-adds, and the tiles are short enough for the processor to overlap several.
            for (tile, sources) in quadrant.sources.chunks(ROWS).enumerate() {
                let mut sums = [[zero; M]; ROWS];
                for vector in 0..vectors {
                    let rays = Rays::<T, L, N, S, M>::new(lanes, coefficients, vector);
                    let ([_, west, ..], edge) = (rays.coefficients, &mut marcher.edges[vector / per_packet]);
                    let mut last = rays.load(edge);
                    for (sums, &sources) in sums.iter_mut().zip(sources) {
                        last = rays.weigh(last + west.fma(last, rays.source(sources)), sums);
                    }
                    rays.store(last, edge);
                }
                add_totals(lanes, &sums[..sources.len()], &mut marcher.moments[tile * ROWS..], cells);
            }
            return;
        }
        for first_row in (0..ny).step_by(ROWS) {
            let (rows, width) = (ROWS.min(ny - first_row), COLUMNS.min(columns.len()));
            let first_cell = |j: usize| (first_row + j) * nx + columns.start;
            let (mut sums, mut sources) = ([[[zero; M]; COLUMNS]; ROWS], [[[T::ZERO; 2]; COLUMNS]; ROWS]);
            for (j, sources) in sources[..rows].iter_mut().enumerate() {
                sources[..width].copy_from_slice(&quadrant.sources[first_cell(j)..][..width]);
            }
            let paired = if width == COLUMNS { rows / 2 * 2 } else { 0 };
            for vector in 0..vectors {
                let rays = Rays::<T, L, N, S, M>::new(lanes, coefficients, vector);
                let (packet, row) = (vector / per_packet, &mut row[vector / per_packet]);
                let column = &mut column[packet * (ny + 1) + first_row + 1..][..rows];
                rays.pairs_of_rows(row, &mut column[..paired], &sources, &mut sums);
                // What the pairs leave over is an odd row, or a narrow strip.
                for j in paired..rows {
                    let (mut last, mut below) = (rays.load(&column[j]), [rays.load(&row[0]); 2]);
                    rays.store(last, &mut row[0]);
                    for c in 0..width {
                        below = [below[1], rays.load(&row[c + 1])];
                        last = rays.weigh(rays.cross(last, below, sources[j][c]), &mut sums[j][c]);
                        rays.store(last, &mut row[c + 1]);
                    }
                    rays.store(last, &mut column[j]);
                }
            }
            for (j, sums) in sums[..rows].iter().enumerate() {
                add_totals(lanes, &sums[..width], &mut marcher.moments[first_cell(j)..], cells);
            }
        }
    }
}

/// Adds the lanes of each cell's sums to its moments, which lie `stride` apart.
#[inline(always)]
fn add_totals<T: Real, L: Lanes<T, N>, const N: usize, const M: usize>(
    lanes: L,
    sums: &[[L::Vector; M]],
    moments: &mut [f64],
    stride: usize,
) {
    for (cell, sums) in sums.iter().enumerate() {
        for m in 0..M {
            let mut values = [T::ZERO; N];
            lanes.store(sums[m], &mut values);
            // By halves, so that the sums do not wait for each other. A loop over the halves would not be unrolled.
            let mut values = values.map(T::to_f64);
            let mut fold = |half: usize| {
                (0..half.min(N.saturating_sub(half))).for_each(|lane| values[lane] += values[lane + half])
            };
            fold(8);
            fold(4);
            fold(2);
            fold(1);
            moments[m * stride + cell] += values[0];
        }
    }
}

/// The rays that fill one vector.
struct Rays<T, L: Lanes<T, N>, const N: usize, const S: usize, const M: usize> {
    lanes: L,
    /// Which of their packet's vectors it is.
    part: usize,
    coefficients: [L::Vector; 6],
}

impl<T: Real, L: Lanes<T, N>, const N: usize, const S: usize, const M: usize> Rays<T, L, N, S, M> {
    #[inline(always)]
    fn new(lanes: L, packets: &[[Packet<T>; 6]], vector: usize) -> Self {
        const { assert!(MAX_LANES.is_multiple_of(N)) };
        let (packet, part) = (&packets[vector / (MAX_LANES / N)], vector % (MAX_LANES / N));
        let mut rays = Self { lanes, part, coefficients: [lanes.splat(T::ZERO); 6] };
        for (n, values) in packet.iter().enumerate() {
            rays.coefficients[n] = rays.load(values);
        }
        rays
    }

    #[inline(always)]
    fn load(&self, packet: &Packet<T>) -> L::Vector {
        self.lanes.load(&packet.as_chunks().0[self.part])
    }

    #[inline(always)]
    fn store(&self, vector: L::Vector, packet: &mut Packet<T>) {
        self.lanes.store(vector, &mut packet.as_chunks_mut().0[self.part]);
    }

    #[inline(always)]
    fn source(&self, sources: [T; 2]) -> L::Vector {
        let ([_, _, _, heat, ..], own) = (self.coefficients, self.lanes.splat(sources[0]));
        if S == 2 { heat.fma(self.lanes.splat(sources[1]), own) } else { own }
    }

    /// Adds a node's values to its sums, and passes them on.
    #[inline(always)]
    fn weigh(&self, values: L::Vector, sums: &mut [L::Vector; M]) -> L::Vector {
        for (m, sum) in sums.iter_mut().enumerate() {
            *sum = self.coefficients[4 + m].fma(values, *sum);
        }
        values
    }

    /// The north-eastern node of a duct's cell, from the north-western one and the two of the southern side.
    #[inline(always)]
    fn cross(&self, last: L::Vector, below: [L::Vector; 2], sources: [T; 2]) -> L::Vector {
        let [diagonal, west, south, ..] = self.coefficients;
        west.fma(last, south.fma(below[1], diagonal.fma(below[0], self.source(sources))))
    }

    /// Along a row each update waits for the last, so two rows run together, the upper a column behind the lower.
    #[inline(always)]
    fn pairs_of_rows(
        &self,
        row: &mut [Packet<T>; COLUMNS + 1],
        column: &mut [Packet<T>],
        sources: &[[[T; 2]; COLUMNS]; ROWS],
        sums: &mut [[[L::Vector; M]; COLUMNS]; ROWS],
    ) {
        let mut below = [self.lanes.splat(T::ZERO); COLUMNS + 1];
        for c in 0..COLUMNS + 1 {
            below[c] = self.load(&row[c]);
        }
        for (pair, ends) in column.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            let (sources, sums) = (&sources[2 * pair..][..2], &mut sums[2 * pair..][..2]);
            let mut lower = [self.load(&ends[0]); COLUMNS + 1];
            let mut upper = [self.load(&ends[1]); COLUMNS + 1];
            for c in 0..COLUMNS + 1 {
                if c < COLUMNS {
                    let new = self.cross(lower[c], [below[c], below[c + 1]], sources[0][c]);
                    lower[c + 1] = self.weigh(new, &mut sums[0][c]);
                }
                if c > 0 {
                    let new = self.cross(upper[c - 1], [lower[c - 1], lower[c]], sources[1][c - 1]);
                    upper[c] = self.weigh(new, &mut sums[1][c - 1]);
                }
            }
            self.store(lower[COLUMNS], &mut ends[0]);
            self.store(upper[COLUMNS], &mut ends[1]);
            below = upper;
        }
        for c in 0..COLUMNS + 1 {
            self.store(below[c], &mut row[c]);
        }
    }
}

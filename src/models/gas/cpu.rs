//! The sweep on CPU threads, which share the rays, and the passes over cells and nodes around it.

mod march;

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};
use rayon::prelude::*;

use self::march::{March, Part, lot_size};
use super::backend::{Backend, Phase, Sweep};
use super::diffusion::{Diffusion, Shape};
use super::params::Params;
use super::physics::{Layout, Ray, Terms};
use halite_base::Result;
use halite_device::cpu::simd::MAX_LANES;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_device::{Device, Real, Stopwatch};

/// Each has its own moments, so more would take more memory than the Krylov basis.
const MAX_PARTS: usize = 16;
/// Less is not worth waking a thread for.
const LEAST_UPDATES: usize = 1 << 19;
const PIECE: usize = 1 << 13;

pub fn march_bytes(layout: &Layout) -> f64 {
    let parts = MAX_PARTS.min(layout.rays / MAX_LANES);
    8.0 * (2.0 * (parts * layout.cells()) as f64
        + (layout.rays.min(parts * lot_size(layout)) * (layout.ny + 1)) as f64)
}

pub struct Sweeps<T> {
    cpu: Cpu,
    layout: Layout,
    has_heat: bool,
    shares: Vec<f64>,
    rays: Vec<Ray>,
    diffusion: Option<Diffusion>,
    parts: Vec<Part<T>>,
    sources: Vec<[T; 2]>,
    sums: HostBuffer<f64>,
    moments: Vec<f64>,
    /// The correction at the nodes, and its transform.
    correction: [Vec<f64>; 2],
    changes: usize,
    stopwatch: Stopwatch<Phase>,
}

/// The rows of `length` values that make a piece of work.
fn rows_in_piece(length: usize) -> usize {
    PIECE.div_ceil(length)
}

/// Runs `work(j, row)` for the rows of an array.
fn each_row<V: Send>(cpu: &Cpu, values: &mut [V], length: usize, work: impl Fn(usize, &mut [V]) + Sync) {
    let rows = values.par_chunks_mut(length).enumerate().with_min_len(rows_in_piece(length));
    cpu.pool.install(|| rows.for_each(|(j, row)| work(j, row)));
}

/// The image of an index in a quadrant that runs the other way along this axis.
fn flipped(index: usize, last: usize, is_flipped: bool) -> usize {
    if is_flipped { last - index } else { index }
}

impl<T: Real> Sweeps<T> {
    fn march_quadrant(&mut self, sweep: &Sweep, unknowns: &[f64], flips: [bool; 2]) -> Result<()> {
        let Self { cpu, layout, shares, rays, sources, .. } = self;
        let (layout, terms, simd, has_heat) = (&*layout, &sweep.terms, cpu.simd, self.has_heat);
        each_row(cpu, sources, layout.nx, |j, row| {
            for (i, sources) in row.iter_mut().enumerate() {
                let cell =
                    flipped(j, layout.rows() - 1, flips[1]) * layout.nx + flipped(i, layout.nx - 1, flips[0]);
                *sources = terms.sources(layout, shares[cell], unknowns, cell).map(T::from_f64);
            }
        });
        self.stopwatch.lap(Phase::Sources)?;

        let sources = &sources[..];
        let march = |part: &mut Part<T>| {
            for (edges, reflected) in
                part.edges.chunks_mut(part.count).zip(unknowns[layout.first_inflow()..].chunks(layout.rays))
            {
                let inflow = rays[part.first..]
                    .iter()
                    .zip(&reflected[part.first..])
                    .map(|(ray, &unknown)| ray.inflow(terms, unknown));
                edges.iter_mut().zip(inflow).for_each(|(edge, inflow)| *edge = T::from_f64(inflow));
            }
            match (has_heat, sweep.moments) {
                (false, 1) => T::vectorize(simd, March::<T, 1, 1> { layout, sources, part }),
                (false, _) => T::vectorize(simd, March::<T, 1, 2> { layout, sources, part }),
                (true, _) => T::vectorize(simd, March::<T, 2, 2> { layout, sources, part }),
            }
        };
        let parts = &mut self.parts;
        cpu.pool.install(|| parts.par_iter_mut().for_each(march));
        self.stopwatch.lap(Phase::March)?;

        let parts = &parts[..];
        each_row(cpu, &mut self.sums[..sweep.moments * layout.nodes()], layout.nx + 1, |row, sums| {
            let (moment, j) = (row / (layout.ny + 1), flipped(row % (layout.ny + 1), layout.ny, flips[1]));
            let Some(cell_row) = j.checked_sub(usize::from(layout.ny > 0)) else { return };
            for part in parts {
                let values = &part.moments[(moment * layout.rows() + cell_row) * layout.nx..][..layout.nx];
                match flips[0] {
                    true => sums.iter_mut().zip(values.iter().rev()).for_each(|(sum, value)| *sum += value),
                    false => sums[1..].iter_mut().zip(values).for_each(|(sum, value)| *sum += value),
                }
            }
        });
        self.stopwatch.lap(Phase::Moments)
    }

    /// Turns the outflow into the inflow of `result`, and adds the sums at the places.
    fn reflect(&mut self, terms: &Terms, unknowns: &[f64], result: &mut [f64]) {
        let (layout, rays, parts) = (&self.layout, &self.rays, &self.parts);
        let reflect = |(place, (result, unknowns)): (usize, (&mut [f64], &[f64]))| {
            let outflow = parts.iter().flat_map(|part| &part.edges[place * part.count..][..part.count]);
            let mut sums = [0.0; 4];
            for (((result, &unknown), ray), outflow) in result.iter_mut().zip(unknowns).zip(rays).zip(outflow)
            {
                *result = terms.reflection * ray.from_march * outflow.to_f64() - terms.less * unknown;
                let inflow = ray.inflow(terms, unknown);
                let added = [
                    ray.weights[0] * inflow,
                    ray.weights[1] * inflow,
                    ray.fluxes[0] * *result,
                    ray.fluxes[1] * *result,
                ];
                sums.iter_mut().zip(added).for_each(|(sum, term)| *sum += term);
            }
            sums
        };
        let places = result[layout.first_inflow()..]
            .par_chunks_mut(layout.rays)
            .zip(unknowns[layout.first_inflow()..].par_chunks(layout.rays));
        let totals: Vec<[f64; 4]> = self
            .cpu
            .pool
            .install(|| places.enumerate().with_min_len(rows_in_piece(layout.rays)).map(reflect).collect());
        for (place, [u, q, fluxes @ ..]) in totals.into_iter().enumerate() {
            let node = layout.node(layout.node_of_place(place));
            (self.sums[node], self.sums[layout.nodes() + node]) = (u, q);
            self.sums[2 * (layout.nodes() + place)..][..2].copy_from_slice(&fluxes);
        }
    }
}

/// to ← from × matrix, for `from` with any number of rows.
fn multiply(cpu: &Cpu, from: &[f64], matrix: ArrayView2<'_, f64>, to: &mut [f64]) {
    let (inner, columns) = matrix.dim();
    let rows = (to.len() / columns).div_ceil(cpu.pool.threads()).max(rows_in_piece(inner));
    let product = |(to, from): (&mut [f64], &[f64])| {
        let from = ArrayView2::from_shape((from.len() / inner, inner), from).expect("whole rows");
        general_mat_mul(
            1.0,
            &from,
            &matrix,
            0.0,
            &mut ArrayViewMut2::from_shape((from.nrows(), columns), to).expect("whole rows"),
        );
    };
    cpu.pool
        .install(|| to.par_chunks_mut(rows * columns).zip(from.par_chunks(rows * inner)).for_each(product));
}

/// Thomas's algorithm, for all modes at once.
fn solve_modes(Diffusion { sides, pivots, .. }: &Diffusion, values: &mut [f64]) {
    let modes = sides.len();
    for n in 0..values.len() {
        values[n] =
            (values[n] - if n < modes { 0.0 } else { sides[n % modes] * values[n - modes] }) * pivots[n];
    }
    for n in (0..values.len() - modes).rev() {
        values[n] -= sides[n % modes] * pivots[n] * values[n + modes];
    }
}

impl<T: Real> Backend<T> for Sweeps<T> {
    type Device = Cpu;
    const BATCH_UPDATES: u64 = 1 << 31;

    fn new(cpu: &Cpu, params: &Params, rays: usize, shares: &[f64]) -> Result<Self> {
        let layout = Layout::of(params, rays.next_multiple_of(MAX_LANES));
        let (units, shape) = (layout.rays / MAX_LANES, Shape::of(&layout));
        let count = (layout.cells().saturating_mul(rays) / LEAST_UPDATES)
            .clamp(1, cpu.pool.threads().min(MAX_PARTS).min(units));
        let start = |part: usize| part * units / count * MAX_LANES;
        Ok(Self {
            cpu: cpu.clone(),
            layout,
            has_heat: params.has_heat(),
            shares: shares.to_vec(),
            rays: Vec::new(),
            diffusion: None,
            parts: (0..count)
                .map(|part| Part::new(&layout, start(part), start(part + 1) - start(part)))
                .collect::<Result<_>>()?,
            sources: vec![[T::ZERO; 2]; layout.cells()],
            sums: cpu.zeros(layout.sums())?,
            moments: vec![0.0; 2 * layout.nodes()],
            correction: [shape.short, shape.modes].map(|width| vec![0.0; width * shape.long]),
            changes: 0,
            stopwatch: Stopwatch::new(None),
        })
    }

    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn prepare(&mut self, rays: Vec<Ray>, diffusion: Option<Diffusion>) -> Result<()> {
        self.parts.iter_mut().for_each(|part| part.set_rays(&rays));
        (self.rays, self.diffusion, self.changes) = (rays, diffusion, 0);
        self.moments.fill(0.0);
        Ok(())
    }

    fn march(
        &mut self,
        sweep: &Sweep,
        unknowns: &HostBuffer<f64>,
        result: &mut HostBuffer<f64>,
    ) -> Result<()> {
        if sweep.turn > self.changes {
            return Ok(());
        }
        self.sums.fill(0.0);
        (0..self.layout.quadrants()).try_for_each(|quadrant| {
            self.march_quadrant(sweep, unknowns, [quadrant % 2 == 1, quadrant >= 2])
        })?;
        self.reflect(&sweep.terms, unknowns, result);
        Ok(())
    }

    fn sums(&mut self) -> &mut HostBuffer<f64> {
        &mut self.sums
    }

    fn finish(
        &mut self,
        sweep: &Sweep,
        unknowns: &HostBuffer<f64>,
        result: &mut HostBuffer<f64>,
    ) -> Result<()> {
        if sweep.turn > self.changes {
            return Ok(());
        }
        let (layout, terms, sums, unknowns) = (&self.layout, &sweep.terms, &self.sums[..], &unknowns[..]);
        let (nodes, width) = (layout.nodes(), layout.nx + 1);
        let update = |(row, values): (usize, &mut [f64])| {
            let (sums, j, mut has_changed) =
                (&sums[row / (layout.ny + 1) * nodes..], row % (layout.ny + 1), false);
            for (i, value) in values.iter_mut().enumerate() {
                let new = layout.mirrored([i, j], |node| sums[layout.node(node)]);
                has_changed |= (new - std::mem::replace(value, new)).abs() > terms.tolerance * new.abs();
            }
            has_changed && row <= layout.ny
        };
        let rows = self.moments[..sweep.moments * nodes]
            .par_chunks_mut(width)
            .enumerate()
            .with_min_len(rows_in_piece(width));
        self.changes = sweep.turn
            + usize::from(self.cpu.pool.install(|| rows.map(update).reduce(|| false, |a, b| a || b)));

        let moments = &self.moments;
        each_row(&self.cpu, &mut result[..layout.first_inflow()], layout.nx, |row, cells| {
            let (moments, j) = (&moments[row / layout.rows() * nodes..], row % layout.rows());
            for (i, (cell, old)) in cells.iter_mut().zip(&unknowns[row * layout.nx..]).enumerate() {
                *cell = layout.cell_mean([i, j], |node| moments[layout.node(node)]) - terms.less * old;
            }
        });
        Ok(())
    }

    fn take_changes(&mut self) -> Result<usize> {
        Ok(std::mem::take(&mut self.changes))
    }

    fn correct(&mut self, terms: &Terms, residual: &mut HostBuffer<f64>) -> Result<()> {
        let Self { cpu, layout, rays, diffusion: Some(diffusion), correction: [nodes, modes], .. } = self
        else {
            return Ok(());
        };
        let (layout, shape, given) = (
            &*layout,
            Shape::of(layout),
            (&self.shares[..], &residual[..], &self.sums[2 * layout.nodes()..]),
        );
        each_row(cpu, nodes, shape.short, |along, row| {
            for (across, value) in row.iter_mut().enumerate() {
                *value = layout.diffusion_source(
                    if layout.nx <= layout.ny { [across, along] } else { [along, across] },
                    terms.delta,
                    given,
                );
            }
        });
        let vectors = ArrayView2::from_shape((shape.short, shape.modes), &diffusion.vectors)
            .expect("one entry for each node and mode");
        multiply(cpu, nodes, vectors, modes);
        solve_modes(diffusion, modes);
        multiply(cpu, modes, vectors.t(), nodes);

        // Rounding must not break the symmetry that the march assumes, or the iteration stalls.
        let phi = |node| layout.mirrored(node, |image| nodes[shape.place(image)]) / layout.images();
        let (cells, inflow) = residual.split_at_mut(layout.first_inflow());
        each_row(cpu, &mut cells[..layout.cells()], layout.nx, |j, row| {
            row.iter_mut().enumerate().for_each(|(i, cell)| *cell += layout.cell_mean([i, j], phi));
        });
        each_row(cpu, inflow, layout.rays, |place, row| {
            let added = terms.reflection.abs() * phi(layout.node_of_place(place));
            row.iter_mut().zip(rays.iter()).for_each(|(unknown, ray)| *unknown += ray.norm * added);
        });
        Ok(())
    }

    fn dots(
        &mut self,
        vector: &HostBuffer<f64>,
        basis: &[HostBuffer<f64>],
        over: Range<usize>,
    ) -> Result<Vec<f64>> {
        let all: Vec<&[f64]> = basis.iter().chain([vector]).map(|other| &other[over.clone()]).collect();
        let of_piece = |(piece, values): (usize, &[f64])| {
            all.iter()
                .map(|other| {
                    ndarray::aview1(values).dot(&ndarray::aview1(&other[piece * PIECE..][..values.len()]))
                })
                .collect()
        };
        let pieces: Vec<Vec<f64>> =
            self.cpu.pool.install(|| all[basis.len()].par_chunks(PIECE).enumerate().map(of_piece).collect());
        Ok((0..all.len()).map(|n| pieces.iter().map(|piece| piece[n]).sum()).collect())
    }

    fn combine(
        &mut self,
        vector: &mut HostBuffer<f64>,
        own: f64,
        basis: &[HostBuffer<f64>],
        shares: &[f64],
    ) -> Result<()> {
        each_row(&self.cpu, vector, PIECE, |piece, values| {
            values.iter_mut().for_each(|value| *value = if own == 0.0 { 0.0 } else { own * *value });
            for (other, share) in basis.iter().zip(shares) {
                values
                    .iter_mut()
                    .zip(&other[piece * PIECE..])
                    .for_each(|(value, other)| *value += share * other);
            }
        });
        Ok(())
    }

    fn moments(&self) -> Result<Vec<f64>> {
        Ok(self.moments.clone())
    }

    fn outflow(&self) -> Result<Vec<f64>> {
        Ok(self
            .parts
            .iter()
            .filter(|_| self.layout.ny == 0)
            .flat_map(|part| &part.edges)
            .map(|value| value.to_f64())
            .collect())
    }

    fn traffic(&self, moments: usize) -> f64 {
        let lots: usize = self.parts.iter().map(|part| part.count.div_ceil(lot_size(&self.layout))).sum();
        (self.layout.quadrants() * self.layout.cells()) as f64
            * (lots * (2 * size_of::<T>() + 16 * moments)) as f64
    }

    fn stopwatch(&mut self) -> &mut Stopwatch<Phase> {
        &mut self.stopwatch
    }
}

//! The sweep on CPU threads, which share the rays, and the passes over cells and nodes around it.

mod march;
mod passes;

use std::ops::Range;

use ndarray::aview1;

use self::march::{Marcher, Quadrant, rays_at_once};
use self::passes::{PIECE, for_rows};
use super::kernels::{Arrays, Kernels, Sweep};
use super::physics::{Layout, Ray, Terms};
use super::timing::Phase;
use crate::params::Params;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::simd::MAX_LANES;
use halite_device::cpu::{Cpu, HostBuffer};

/// Each has its own moments, so more would take more memory than the Krylov basis.
const MAX_MARCHERS: usize = 16;
/// Less is not worth waking a thread for.
const LEAST_UPDATES: usize = 1 << 19;

type Vector = HostBuffer<f64>;

pub fn march_bytes(layout: &Layout) -> f64 {
    let marchers = MAX_MARCHERS.min(layout.rays / MAX_LANES);
    let columns = layout.rays.min(marchers * rays_at_once(layout)) * (layout.ny + 1);
    8.0 * (2.0 * (marchers * layout.cells()) as f64 + columns as f64)
}

pub struct CpuKernels<T> {
    cpu: Cpu,
    layout: Layout,
    has_heat: bool,
    marchers: Vec<Marcher<T>>,
    sources: Vec<[T; 2]>,
    changes: usize,
}

impl<T: Real> CpuKernels<T> {
    fn find_sources(&mut self, terms: &Terms, from: &[f64]) {
        let layout = &self.layout;
        for_rows(&self.cpu.pool, &mut self.sources, layout.nx, |j, row| {
            for (cell, sources) in (j * layout.nx..).zip(row) {
                *sources = terms.sources(layout, from, cell).map(T::from_f64);
            }
        });
    }

    /// Adds the threads' moments to the nodes downwind of their cells.
    fn add_moments(&self, sums: &mut [f64]) {
        let (layout, marchers) = (&self.layout, &self.marchers);
        for_rows(&self.cpu.pool, sums, layout.nx + 1, |row, sums| {
            let (moment, j) = (row / (layout.ny + 1), row % (layout.ny + 1));
            let Some(cell_row) = j.checked_sub(usize::from(layout.ny > 0)) else { return };
            for marcher in marchers {
                let values = &marcher.moments[(moment * layout.rows() + cell_row) * layout.nx..][..layout.nx];
                sums[1..].iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
            }
        });
    }

    /// Turns the outflow into the result's inflow, and gives the sums at the wall nodes.
    fn reflect(&self, arrays: &mut Arrays<Cpu>, terms: &Terms, inflow: &[f64]) {
        let (layout, marchers, rays) = (&self.layout, &self.marchers, &arrays.rays[..]);
        let result = &mut arrays.result[layout.first_inflow()..];
        let totals = for_rows(&self.cpu.pool, result, layout.rays, |wall_node, result| {
            let (mut moments, mut fluxes) = ([0.0; 2], [0.0; 2]);
            for marcher in marchers {
                for (n, outflow) in marcher.rays.clone().zip(marcher.edge(wall_node)) {
                    let (ray, unknown) = (&rays[n], inflow[wall_node * layout.rays + n]);
                    result[n] = ray.reflected(terms, outflow.to_f64(), unknown);
                    for k in 0..2 {
                        moments[k] += ray.weights[k] * ray.inflow(terms, unknown);
                        fluxes[k] += ray.fluxes[k] * result[n];
                    }
                }
            }
            (moments, fluxes)
        });
        for (wall_node, (moments, fluxes)) in totals.into_iter().enumerate() {
            let node = layout.node(layout.wall_position(wall_node));
            [arrays.sums[node], arrays.sums[layout.nodes() + node]] = moments;
            arrays.sums[2 * (layout.nodes() + wall_node)..][..2].copy_from_slice(&fluxes);
        }
    }
}

impl<T: Real> Kernels<Cpu> for CpuKernels<T> {
    fn new(cpu: &Cpu, params: &Params, rays: usize) -> Result<(Self, Layout)> {
        let packets = rays.div_ceil(MAX_LANES);
        let layout = Layout::of(params, packets * MAX_LANES);
        let most = cpu.pool.threads().min(MAX_MARCHERS).min(packets);
        let count = (layout.cells().saturating_mul(rays) / LEAST_UPDATES).clamp(1, most);
        let first_ray = |n: usize| n * packets / count * MAX_LANES;
        let marchers = (0..count).map(|n| Marcher::new(&layout, first_ray(n)..first_ray(n + 1)));
        let (marchers, sources) = (marchers.collect::<Result<_>>()?, vec![[T::ZERO; 2]; layout.cells()]);
        let (cpu, has_heat) = (cpu.clone(), params.has_heat());
        Ok((Self { cpu, layout, has_heat, marchers, sources, changes: 0 }, layout))
    }

    fn set_rays(&mut self, rays: &[Ray]) {
        self.marchers.iter_mut().for_each(|marcher| marcher.set_rays(rays));
    }

    fn march(&mut self, arrays: &mut Arrays<Cpu>, sweep: &Sweep, from: &Vector) -> Result<()> {
        if sweep.number > self.changes {
            return Ok(());
        }
        let (layout, simd, &Sweep { ref terms, moments, .. }) = (self.layout, self.cpu.simd, sweep);
        let (rays, inflow) = (&arrays.rays[..], &from[layout.first_inflow()..]);
        arrays.sums.fill(0.0);
        self.find_sources(terms, from);
        arrays.stopwatch.lap(Phase::Sources)?;
        let quadrant = Quadrant { layout, simd, sources: &self.sources, has_heat: self.has_heat, moments };
        self.cpu.pool.for_chunks(&mut self.marchers, 1, 1, |_, marcher| {
            marcher[0].set_inflow(rays, terms, inflow);
            marcher[0].march(&quadrant);
        });
        arrays.stopwatch.lap(Phase::March)?;
        self.add_moments(&mut arrays.sums[..moments * layout.nodes()]);
        arrays.stopwatch.lap(Phase::Moments)?;
        self.reflect(arrays, terms, inflow);
        Ok(())
    }

    fn finish(&mut self, arrays: &mut Arrays<Cpu>, sweep: &Sweep, from: &Vector) -> Result<()> {
        if sweep.number <= self.changes {
            let has_changed = passes::finish(&self.cpu.pool, &self.layout, arrays, sweep, from);
            self.changes = sweep.number + usize::from(has_changed);
        }
        Ok(())
    }

    fn take_changes(&mut self) -> Result<usize> {
        Ok(std::mem::take(&mut self.changes))
    }

    fn correct(&self, arrays: &mut Arrays<Cpu>, terms: &Terms) -> Result<()> {
        passes::correct(&self.cpu.pool, &self.layout, arrays, terms);
        Ok(())
    }

    fn dots(&self, vector: &Vector, basis: &[Vector], over: Range<usize>) -> Result<Vec<f64>> {
        let all: Vec<&[f64]> = basis.iter().chain([vector]).map(|other| &other[over.clone()]).collect();
        let pieces: Vec<Vec<f64>> = self.cpu.pool.map(over.len().div_ceil(PIECE), 1, |piece| {
            let range = piece * PIECE..over.len().min((piece + 1) * PIECE);
            let values = aview1(&all[basis.len()][range.clone()]);
            all.iter().map(|other| values.dot(&aview1(&other[range.clone()]))).collect()
        });
        Ok((0..all.len()).map(|n| pieces.iter().map(|piece| piece[n]).sum()).collect())
    }

    fn combine(&self, to: &mut Vector, own: f64, terms: &[(f64, &Vector)]) -> Result<()> {
        for_rows(&self.cpu.pool, to, PIECE, |piece, values| {
            values.iter_mut().for_each(|value| *value = if own == 0.0 { 0.0 } else { own * *value });
            for (factor, other) in terms {
                let pairs = values.iter_mut().zip(&other[piece * PIECE..]);
                pairs.for_each(|(value, other)| *value += factor * other);
            }
        });
        Ok(())
    }

    fn outflow(&self) -> Result<Vec<f64>> {
        Ok(self.marchers.iter().flat_map(|marcher| marcher.edge(0)).map(|value| value.to_f64()).collect())
    }

    fn traffic(&self, moments: usize) -> f64 {
        let (layout, at_once) = (&self.layout, rays_at_once(&self.layout));
        let crossings: usize = self.marchers.iter().map(|marcher| marcher.rays.len().div_ceil(at_once)).sum();
        layout.cells() as f64 * (crossings * (2 * size_of::<T>() + 16 * moments)) as f64
    }
}

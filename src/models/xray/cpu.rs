//! The passes on CPU threads. A line goes through all stages of its pass while it is in cache.

mod sweeps;

use std::ops::Range;
use std::sync::Arc;

use num_complex::{Complex, Complex64};

use self::sweeps::Sweeper;
use super::fourier::{FftReal, Scratch, TOLERATED_ROUGHNESS, Transform, convolution_length};
use super::kernels::{Filters, Kernels, Operand, Target};
use super::lines::Lines;
use super::loading;
use super::march::{Method, Pass, Screen, Stage};
use super::params::Params;
use super::physics::{Body, Fields};
use super::scene::Scene;
use super::slabs::pieces;
use super::sweep::{Sweep, View};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::{Cpu, HostBuffer, PerThread, Pool};
use halite_grid::{X, Y};
use halite_numerics::fourier::{in_f64, rounded};

/// The samples that may take one path without each finding it.
const SHARED_SAMPLES: usize = 32;

pub struct CpuKernels<T> {
    transforms: [Transform<T>; 2],
    filters: [Filters<Vec<Complex<T>>>; 2],
    block: [usize; 2],
    scene: Option<Arc<Scene>>,
    nearby: PerThread<Vec<u32>>,
    sweeper: Sweeper<T>,
}

impl<T: FftReal> Kernels<Cpu, T> for CpuKernels<T> {
    const TILE: usize = 1;
    const BATCH_UPDATES: usize = 1 << 26;

    fn new(lines: &Lines<Cpu, T>, params: &Params, pool: &Pool) -> Result<(Self, Fields)> {
        let transforms = params.window.shape.map(|length| match Method::of(params) {
            Method::Spectral => Transform::new(length, lines.device.simd),
            _ => Transform::new(convolution_length(length, TOLERATED_ROUGHNESS), lines.device.simd),
        });
        let nearby = PerThread::new(&lines.device.pool, || Ok(Vec::new()))?;
        let (voxels, layout) = loading::load(&lines.device, params, pool)?;
        let (filters, sweeper) = (Filters::NONE, Sweeper::new());
        let kernels = Self { transforms, filters, block: params.downsample, scene: None, nearby, sweeper };
        Ok((kernels, Fields::new(params, layout, voxels)))
    }

    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()> {
        (self.scene, self.filters) = (Some(scene.clone()), Filters::NONE);
        Ok(())
    }

    fn pass(
        &mut self,
        lines: &Lines<Cpu, T>,
        pass: &Pass,
        from: Option<&HostBuffer<T>>,
        to: &mut HostBuffer<T>,
    ) -> Result<()> {
        let (scene, along) = (self.scene.as_deref().expect("a march starts with its scene"), pass.along);
        let (transform, nearby, slabs) = (&self.transforms[along], &self.nearby, lines.slabs);
        let stages = [pass.opening, pass.closing];
        let filters = self.filters[along].of(stages, &|distance| {
            Ok(scene.filter(along, distance, transform.len()).into_iter().map(rounded).collect())
        })?;
        let work = |index: usize, line: &mut [Complex<T>], scratch: &mut Scratch<T>| {
            let mut run = |n: usize, line: &mut [Complex<T>]| match stages[n] {
                Stage::Nothing => {}
                Stage::Propagate(_) => {
                    transform.convolve(line, filters[n].expect("it has a filter"), scratch)
                }
                Stage::Forward => transform.forward(line, scratch),
                Stage::Inverse => transform.inverse(line, scratch),
                Stage::PropagateBoth(by) => {
                    transform.convolve_by(line, scratch, &|column| propagate_both(scene, by, index, column))
                }
            };
            if let Some(from) = from {
                slabs.load(from, along, index, line);
            }
            run(0, line);
            if let Some(screen) = &pass.screen {
                transmit(scene, screen, along, index, line, &mut nearby.own());
            }
            run(1, line);
        };
        match pass.transposes {
            true => lines.transpose(to, along, false, &work),
            false => lines.update(to, along, &work),
        }
        Ok(())
    }

    fn sweep(&mut self, sweep: &Sweep<'_>, from: Operand<'_, Cpu, T>, to: Target<'_, Cpu, T>) -> Result<()> {
        self.sweeper.run(sweep, from, to);
        Ok(())
    }

    fn fill(
        &mut self,
        lines: &Lines<Cpu, T>,
        profiles: &[Vec<Complex64>; 2],
        to: &mut HostBuffer<T>,
    ) -> Result<()> {
        lines.update(to, X, &|row, line, _| {
            line.iter_mut()
                .zip(&profiles[X])
                .for_each(|(sample, along)| *sample = rounded(along * profiles[Y][row]));
        });
        Ok(())
    }

    fn view(
        &self,
        Lines { slabs, device, .. }: &Lines<Cpu, T>,
        from: &HostBuffer<T>,
        rows: Range<usize>,
        view: Option<View>,
        to: &mut HostBuffer<f64>,
    ) -> Result<()> {
        let row_values = slabs.shape[X] * if view.is_some() { 1 } else { 2 };
        device.pool.for_chunks(&mut to[..rows.len() * row_values], row_values, 1, |n, values| {
            for [columns, stored] in slabs.runs(X, &(rows.start + n..rows.start + n + 1)) {
                for (column, &sample) in columns.zip(bytemuck::cast_slice(&from[stored])) {
                    match (view, in_f64::<T>(sample)) {
                        (Some(view), u) => values[column] = view.of(u),
                        (None, u) => values[2 * column..][..2].copy_from_slice(&[u.re, u.im]),
                    }
                }
            }
        });
        Ok(())
    }

    fn accumulate(
        &self,
        lines: &Lines<Cpu, T>,
        from: &HostBuffer<T>,
        view: View,
        to: &mut HostBuffer<T>,
        part: usize,
    ) -> Result<()> {
        let slabs = lines.slabs;
        lines.update(to, X, &|row, line, _| {
            slabs.merge(from, X, row, line, |sum, sample| {
                let mut parts = [sum.re, sum.im];
                parts[part] = <T as Real>::from_f64(Real::to_f64(parts[part]) + view.of(in_f64(sample)));
                Complex::new(parts[0], parts[1])
            });
        });
        Ok(())
    }

    fn project(&self, lines: &Lines<Cpu, T>, to: &mut HostBuffer<T>) -> Result<()> {
        let (scene, nearby) = (self.scene.as_deref().expect("a march starts with its scene"), &self.nearby);
        lines.update(to, X, &|row, line, _| {
            let sums = path_through_grid(scene, row, &mut nearby.own());
            line.iter_mut().zip(sums).for_each(|(sample, sum)| *sample = rounded(scene.k * sum));
        });
        Ok(())
    }

    fn block_means(
        &self,
        Lines { slabs, device, .. }: &Lines<Cpu, T>,
        plane: &HostBuffer<T>,
        along: usize,
        to: &mut HostBuffer<T>,
        start: usize,
    ) -> Result<()> {
        let (block, [width, count]) = (self.block, slabs.coarse_counts(along, self.block));
        let means: &mut [[T; 3]] = bytemuck::cast_slice_mut(&mut to[start..][..3 * width * count]);
        device.pool.for_chunks(means, width, 1, |coarse, means| {
            let (mut line, mut sums) =
                (vec![rounded(Complex64::ZERO); slabs.shape[along]], vec![[0.0; 4]; width]);
            for index in slabs.own(along).skip(coarse * block[1 - along]).take(block[1 - along]) {
                slabs.load(plane, along, index, &mut line);
                for (sums, samples) in sums.iter_mut().zip(line.chunks(block[along])) {
                    for u in samples.iter().map(|&sample| in_f64(sample)) {
                        *sums = [sums[0] + u.re, sums[1] + u.im, sums[2] + u.norm_sqr(), sums[3] + 1.0];
                    }
                }
            }
            for (means, [re, im, intensity, count]) in means.iter_mut().zip(sums) {
                *means = [re, im, intensity].map(|sum| <T as Real>::from_f64(sum / count));
            }
        });
        Ok(())
    }
}

/// A line as a box of samples.
fn box_of(along: usize, index: usize, length: usize) -> [Range<usize>; 2] {
    [X, Y].map(|axis| if axis == along { 0..length } else { index..index + 1 })
}

/// ∫(m − m_b) dz for each sample of a row.
fn path_through_grid(scene: &Scene, row: usize, nearby: &mut Vec<u32>) -> Vec<Complex64> {
    let (window, mut sums) = (&scene.window, vec![Complex64::ZERO; scene.window.shape[X]]);
    for run in pieces(0..window.slices, scene.run_length) {
        let [columns, _] = scene.find_nearby(&run, &box_of(X, row, sums.len()), nearby);
        // Only midpoints make the sum depend on the slices.
        let varies =
            scene.samples.is_some() && nearby.iter().any(|&number| scene.bodies[number as usize].varies > 0);
        let slices = scene.active_from(run.start).take_while(|&slice| varies && slice < run.end);
        for slices in slices.map(|slice| slice..slice + 1).chain((!varies).then_some(run.clone())) {
            let span = window.span(slices);
            scene.each_stretch(X, columns.clone(), nearby, 0, &mut |columns, nearby| {
                columns.for_each(|column| sums[column] += scene.path(nearby, [column, row], span));
            });
        }
    }
    sums
}

fn propagate_both<T: FftReal>(scene: &Scene, half_slices: i64, index: usize, column: &mut [Complex<T>]) {
    let (window, length) = (&scene.window, column.len());
    let (distance, scale) = (window.distance(half_slices), 1.0 / (window.shape[X] * length) as f64);
    let qx_squared = window.wavenumber(X, index).powi(2);
    for row in 0..=length / 2 {
        let q_squared = qx_squared + window.wavenumber(Y, row).powi(2);
        let factor = rounded(scale * scene.propagator.transfer(scene.k, distance, q_squared));
        column[row] = column[row] * factor;
        if row > 0 && 2 * row < length {
            column[length - row] = column[length - row] * factor;
        }
    }
}

fn transmit<T: FftReal>(
    scene: &Scene,
    screen: &Screen,
    along: usize,
    index: usize,
    line: &mut [Complex<T>],
    nearby: &mut Vec<u32>,
) {
    let (exponent, length) = (scene.exponent(screen), line.len());
    let mut touched = 0..0;
    if let Some(slice) = screen.objects {
        let found = scene.find_nearby(&(slice..slice + 1), &box_of(along, index, length), nearby);
        touched = if nearby.is_empty() { touched } else { found[along].clone() };
        let span = scene.window.span(slice..slice + 1);
        // Neighbors mostly have the same path, and then share its exponential.
        let (mut last_path, mut factor) = (Complex64::ZERO, rounded(exponent.exp()));
        scene.each_stretch(along, touched.clone(), nearby, 0, &mut |places, nearby| {
            let path_at =
                |place| scene.path(nearby, if along == X { [place, index] } else { [index, place] }, span);
            // Through one uniform, convex body the path is concave, so if three samples share it, so do all between them.
            let is_plain = |body: &Body| body.varies == 0 && body.is_traced == 0;
            let is_concave =
                scene.rays == [1, 1] && matches!(nearby, &[only] if is_plain(&scene.bodies[only as usize]));
            let mut place = places.start;
            while place < places.end {
                let (path, far) = (path_at(place), places.end.min(place + SHARED_SAMPLES) - 1);
                let repeats = place > places.start && path == last_path && path != Complex64::ZERO;
                let end = if is_concave && repeats && path_at(far) == path { far } else { place } + 1;
                if path != last_path {
                    (last_path, factor) = (path, rounded((exponent - scene.k * path).exp()));
                }
                line[place..end].iter_mut().for_each(|sample| *sample = *sample * factor);
                place = end;
            }
        });
    }
    if exponent != Complex64::ZERO {
        let factor = rounded(exponent.exp());
        for untouched in [0..touched.start, touched.end..length] {
            line[untouched].iter_mut().for_each(|sample| *sample = *sample * factor);
        }
    }
    if let Some(damping) = scene.damping.as_ref().filter(|_| screen.absorbs) {
        for (sample, factor) in line.iter_mut().zip(&damping[along]) {
            *sample = *sample * <T as Real>::from_f64(factor * damping[1 - along][index]);
        }
    }
}

//! The passes on CPU threads. A line goes through its whole bracket while it is in cache.

use std::ops::{Deref, Range};
use std::sync::Arc;

use num_complex::{Complex, Complex64};
use rayon::prelude::*;

use super::backend::{Backend, Filters, block_counts};
use super::march::{Method, Pass, Screen, Stage};
use super::params::Params;
use super::physics::Library;
use super::scene::Scene;
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::{Cpu, HostBuffer, PerThread};
use halite_grid::{X, Y};
use halite_numerics::Lines;
use halite_numerics::fourier::{
    Scratch, Spectral, TOLERATED_ROUGHNESS, Transform, convolution_length, in_f64, rounded,
};

pub struct Sweeps<T> {
    transforms: [Transform<T>; 2],
    filters: [Filters<Vec<Complex<T>>>; 2],
    scene: Option<Arc<Scene>>,
    nearby: PerThread<Vec<u32>>,
}

impl<T: Spectral> Backend<T> for Sweeps<T> {
    type Device = Cpu;
    const TILE: usize = 1;
    const BATCH_UPDATES: usize = 1 << 26;

    fn new(lines: &Lines<Cpu, T>, params: &Params, _: &Library) -> Result<Self> {
        let transforms = params.window.shape.map(|length| {
            let is_carried = Method::of(params) != Method::Spectral;
            Transform::new(
                if is_carried { convolution_length(length, TOLERATED_ROUGHNESS) } else { length },
                lines.device.simd,
            )
        });
        Ok(Self {
            transforms,
            filters: Default::default(),
            scene: None,
            nearby: PerThread::new(&lines.device.pool, || Ok(Vec::new()))?,
        })
    }

    fn set_scene(&mut self, scene: &Arc<Scene>) -> Result<()> {
        (self.scene, self.filters) = (Some(scene.clone()), Default::default());
        Ok(())
    }

    fn pass(
        &mut self,
        lines: &mut Lines<Cpu, T>,
        pass: &Pass,
        from: Option<&HostBuffer<T>>,
        to: &mut HostBuffer<T>,
    ) -> Result<()> {
        let (scene, along) = (self.scene.as_deref().expect("a march starts with its scene"), pass.along);
        let (transform, nearby, sheet) = (&self.transforms[along], &self.nearby, lines.sheet);
        let make =
            |distance| Ok(scene.filter(along, distance, transform.len()).into_iter().map(rounded).collect());
        let filters = self.filters[along].of([pass.opening, pass.closing], make)?;
        let work = |index: usize, line: &mut [Complex<T>], scratch: &mut Scratch<T>| {
            let run = |stage,
                       filter: Option<&Vec<Complex<T>>>,
                       line: &mut [Complex<T>],
                       scratch: &mut Scratch<T>| match stage {
                Stage::Nothing => {}
                Stage::Carry(_) => {
                    transform.convolve(line, filter.expect("a distance has its filter"), scratch)
                }
                Stage::Forward => transform.forward(line, scratch),
                Stage::Inverse => transform.inverse(line, scratch),
                Stage::CarryBoth(distance) => {
                    transform.convolve_by(line, scratch, |column| carry_both(scene, distance, index, column))
                }
            };
            from.into_iter().for_each(|from| sheet.load(from, along, index, line));
            run(pass.opening, filters[0], line, scratch);
            if let Some(screen) = &pass.screen {
                transmit(scene, screen, (along, index), line, &mut nearby.own());
            }
            run(pass.closing, filters[1], line, scratch);
        };
        if pass.turns {
            return lines.turn(to, along, work);
        }
        lines.update(to, along, work);
        Ok(())
    }

    fn project(&mut self, lines: &Lines<Cpu, T>, to: &mut HostBuffer<T>) -> Result<()> {
        let (scene, nearby) = (self.scene.as_deref().expect("a march starts with its scene"), &self.nearby);
        let window = &scene.window;
        lines.update(to, X, |row, line, _| {
            let (mut sums, nearby) = (vec![Complex64::ZERO; line.len()], &mut *nearby.own());
            for first in (0..window.slices).step_by(scene.run_length) {
                let run = first..window.slices.min(first + scene.run_length);
                let [columns, _] = scene.find_nearby(&run, &box_of(X, row, line.len()), nearby);
                // Only where a material varies does the sum depend on the slices.
                let varies = nearby.iter().any(|&number| scene.bodies[number as usize].varies > 0);
                let slices = scene
                    .active_from(first)
                    .take_while(|&slice| varies && slice < run.end)
                    .map(|slice| [slice, slice + 1]);
                for span in slices.chain((!varies).then_some([run.start, run.end])) {
                    let span = span.map(|slice| window.depth(slice));
                    scene.each_stretch(X, columns.clone(), (nearby, 0), &mut |columns, nearby| {
                        columns.for_each(|column| sums[column] += scene.path(nearby, [column, row], span));
                    });
                }
            }
            line.iter_mut().zip(sums).for_each(|(sample, sum)| *sample = rounded(scene.k * sum));
        });
        Ok(())
    }

    fn block_means(
        &mut self,
        lines: &Lines<Cpu, T>,
        (plane, along): (&HostBuffer<T>, usize),
        block: [usize; 2],
        (to, start): (&mut HostBuffer<T>, usize),
    ) -> Result<()> {
        let sheet = &lines.sheet;
        let (own, [width, count]) = (sheet.own(along), block_counts(sheet, along, block));
        let average = |(coarse, means): (usize, &mut [T])| {
            let fine = own.clone().skip(coarse * block[1 - along]).take(block[1 - along]);
            let (mut line, mut sums) =
                (vec![rounded(Complex64::ZERO); sheet.shape[along]], vec![[0.0; 4]; width]);
            for index in fine {
                sheet.load(plane, along, index, &mut line);
                for (sums, samples) in sums.iter_mut().zip(line.chunks(block[along])) {
                    for sample in samples.iter().map(|&sample| in_f64(sample)) {
                        *sums = [
                            sums[0] + sample.re,
                            sums[1] + sample.im,
                            sums[2] + sample.norm_sqr(),
                            sums[3] + 1.0,
                        ];
                    }
                }
            }
            let values = sums
                .into_iter()
                .flat_map(|[re, im, intensity, count]| [re, im, intensity].map(|sum| sum / count));
            means.iter_mut().zip(values).for_each(|(mean, value)| *mean = <T as Real>::from_f64(value));
        };
        let coarse_lines = to[start..][..3 * width * count].par_chunks_mut(3 * width).enumerate();
        lines.device.pool.install(|| coarse_lines.for_each(average));
        Ok(())
    }

    fn on_host<'a>(
        _: &Lines<Cpu, T>,
        plane: &'a HostBuffer<T>,
        _: &Cpu,
    ) -> Result<impl Deref<Target = [T]> + use<'a, T>> {
        Ok(&plane[..])
    }
}

/// The samples that may take one path without each finding it.
const LEAP: usize = 32;

/// A line as a box of samples.
fn box_of(along: usize, index: usize, length: usize) -> [Range<usize>; 2] {
    [X, Y].map(|axis| if axis == along { 0..length } else { index..index + 1 })
}

fn carry_both<T: Spectral>(scene: &Scene, half_slices: i64, index: usize, column: &mut [Complex<T>]) {
    let (window, length) = (&scene.window, column.len());
    let (distance, scale) =
        (half_slices as f64 * window.thickness / 2.0, 1.0 / (window.shape[X] * length) as f64);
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

fn transmit<T: Spectral>(
    scene: &Scene,
    screen: &Screen,
    (along, index): (usize, usize),
    line: &mut [Complex<T>],
    nearby: &mut Vec<u32>,
) {
    let (exponent, length) = (scene.exponent(screen), line.len());
    let mut touched = 0..0;
    if let Some(slice) = screen.objects {
        let found = scene.find_nearby(&(slice..slice + 1), &box_of(along, index, length), nearby);
        touched = if nearby.is_empty() { touched } else { found[along].clone() };
        let span = [slice, slice + 1].map(|slice| scene.window.depth(slice));
        // Neighbors mostly have the same path, and then share its exponential.
        let (mut last_path, mut factor) = (Complex64::ZERO, rounded(exponent.exp()));
        scene.each_stretch(along, touched.clone(), (nearby, 0), &mut |places, nearby| {
            let path_at =
                |place| scene.path(nearby, if along == X { [place, index] } else { [index, place] }, span);
            // Through one uniform body the path is concave, so if three samples share it, so do all between them.
            let is_concave =
                scene.rays == [1, 1] && matches!(nearby, &[only] if scene.bodies[only as usize].varies == 0);
            let mut place = places.start;
            while place < places.end {
                let (path, far) = (path_at(place), places.end.min(place + LEAP) - 1);
                let leaps = is_concave
                    && place > places.start
                    && path == last_path
                    && path != Complex64::ZERO
                    && path_at(far) == path;
                if path != last_path {
                    (last_path, factor) = (path, rounded((exponent - scene.k * path).exp()));
                }
                let end = if leaps { far } else { place } + 1;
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

//! The transmissions of a few slices, computed ahead of the fused passes.
//!
//! A fused pass has few threads, each with many samples, so it cannot hide the loads of voxels or the length of a formula.
//! A kernel with a thread for each sample of several slices can.

use std::ops::Range;

use num_complex::Complex;

use super::arguments::{Ahead, Footprint, GpuScene, Samples, ScreenLayout};
use super::batched::{MAX_GRID_HEIGHT, SampleKernels, THREADS};
use crate::march::{Method, Pass, Screen};
use crate::params::Params;
use crate::scene::Scene;
use crate::slabs::Slabs;
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch};
use halite_grid::{X, Y};

/// So much is computed ahead, unless one slice takes more.
pub const AHEAD_BYTES: usize = 64 << 20;
/// The side of a thread block's square of samples.
const TILE_SIDE: usize = 16;

pub struct Screens<T> {
    slabs: Slabs,
    factors: DeviceBuffer<Complex<T>>,
    ahead: Ahead,
    /// How many slices the table has.
    slices: usize,
}

/// Whether a case's fused passes take their transmissions from a table.
pub fn are_tabled(params: &Params) -> bool {
    params.objects.iter().any(|object| object.varies() || object.is_traced())
}

impl<T: Real> Screens<T> {
    pub fn new(cuda: &Cuda, slabs: Slabs, params: &Params) -> Result<Self> {
        let all = slabs.stored().saturating_mul(params.window.slices);
        let factors =
            DeviceBuffer::zeros(cuda, (AHEAD_BYTES / size_of::<Complex<T>>()).clamp(slabs.stored(), all))?;
        let alternates = (Method::of(params) == Method::Alternating).into();
        Ok(Self { slabs, factors, ahead: Ahead { alternates, ..Ahead::default() }, slices: 0 })
    }

    pub fn set_scene(&mut self, scene: &Scene) {
        let touched = [X, Y].map(|axis| {
            let spans = scene.bodies.iter().map(|body| scene.window.touching(axis, body.bounds[axis]));
            let all =
                spans.filter(|span| !span.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            all.unwrap_or_default()
        });
        self.ahead.footprints = [X, Y].map(|along| {
            let (mut samples, own): ([Range<usize>; 2], _) = (touched.clone(), self.slabs.own(along));
            samples[1 - along] = samples[1 - along].start.max(own.start)..samples[1 - along].end.min(own.end);
            Footprint {
                first: samples.clone().map(|it| it.start as u32),
                counts: samples.map(|it| it.len() as u32),
            }
        });
        let areas = self.ahead.footprints.map(|it| it.counts[X] as usize * it.counts[Y] as usize);
        (self.ahead.pitch, self.slices) = (areas[0].max(areas[1]).max(1), 0);
    }

    /// Adds the factors of a pass's slice to its screen, once they are queued.
    pub fn add_to(
        &mut self,
        screen: &mut ScreenLayout<T>,
        kernels: &SampleKernels<T>,
        scene: &GpuScene<T>,
        pass: &Pass,
    ) -> Result<()> {
        let Some(Screen { objects: Some(slice), background_slices, .. }) =
            pass.screen.filter(|_| screen.count > 0)
        else {
            return Ok(());
        };
        let place = slice.wrapping_sub(self.ahead.first_slice);
        if place >= self.slices || (self.ahead.first_along + place * self.ahead.alternates) % 2 != pass.along
        {
            self.compute(kernels, scene, slice, pass.along)?;
        }
        screen.factors = self.factors.at((slice - self.ahead.first_slice) * self.ahead.pitch);
        screen.footprint = self.ahead.footprints[pass.along];
        // The table has this slice's background, but not that of the empty ones before it.
        let skipped = Screen { background_slices: background_slices - 1, ..Screen::default() };
        screen.inside = bytemuck::cast(scene.host.exponent(&skipped).exp());
        Ok(())
    }

    fn compute(
        &mut self,
        kernels: &SampleKernels<T>,
        scene: &GpuScene<T>,
        first: usize,
        along: usize,
    ) -> Result<()> {
        let most = (self.factors.len() / self.ahead.pitch).min(MAX_GRID_HEIGHT);
        self.slices = scene
            .host
            .active_from(first)
            .zip(first..first + most)
            .take_while(|(slice, next)| slice == next)
            .count();
        (self.ahead.first_slice, self.ahead.first_along) = (first, along);
        let threads = if self.slabs.shape[Y] == 1 { [THREADS, 1] } else { [TILE_SIDE; 2] };
        let tiles = |it: Footprint| {
            [X, Y].map(|axis| (it.counts[axis] as usize).div_ceil(threads[axis])).iter().product::<usize>()
        };
        let launch = Launch {
            blocks: [tiles(self.ahead.footprints[0]).max(tiles(self.ahead.footprints[1])), self.slices],
            threads,
        };
        let to: Samples<T> = self.factors.pointer();
        let arguments = (to, self.ahead, scene.layout, scene.list_starts.pointer(), scene.host.run_length);
        // SAFETY: the table has `pitch` factors for each of these slices, which is no less than either footprint has
        // samples, and the slices are active ones of the scene, which lists their bodies.
        unsafe { kernels.screens_ahead.launch(scene.cuda.stream(), launch, arguments) }
    }
}

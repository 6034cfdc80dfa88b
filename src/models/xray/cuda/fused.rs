//! A pass as one launch of `kernels/xray/fresnel.cu` or `exact.cu`.

use num_complex::Complex;

use super::arguments::{GpuScene, LinesLayout, Samples, SceneLayout, ScreenLayout, program, samples, upload};
use super::radices::Factoring;
use super::screens::are_tabled;
use crate::march::{Method, Pass, Stage};
use crate::params::Params;
use crate::scene::Scene;
use crate::slabs::Slabs;
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Cuda, DeviceBuffer, Kernel, Launch};

/// More than this pushes the lines that are being written out of the L2 cache.
const PREFETCHED_BYTES: usize = 20 << 20;

#[allow(clippy::type_complexity)]
enum PassKernel<T, S = Samples<T>> {
    Fresnel(Kernel<(S, S, S, S, S, SceneLayout, ScreenLayout<T>, LinesLayout, u32, u32)>),
    Exact(Kernel<(S, S, S, bool, bool, f64, SceneLayout, ScreenLayout<T>, LinesLayout, u32)>),
}

/// For the lines along one axis.
pub struct Fused<T> {
    slabs: Slabs,
    along: usize,
    factoring: Factoring,
    kernel: PassKernel<T>,
    twiddles: DeviceBuffer<Complex<T>>,
}

impl<T: Real> Fused<T> {
    /// `None` if a line is too long for a block, or if the exact propagator would have to pad it.
    pub fn new(cuda: &Cuda, slabs: Slabs, along: usize, params: &Params) -> Result<Option<Self>> {
        let (length, most_lines) = (slabs.shape[along], slabs.tile.div_ceil(2));
        let is_exact = Method::of(params) == Method::Spectral;
        let sizes = length..=if is_exact { length } else { 4 * length };
        let best = Factoring::best(sizes, 2 * size_of::<T>(), most_lines, cuda.gpu().shared_bytes);
        let Some(factoring) = best else { return Ok(None) };
        log::debug!("lines of {length} samples are fused as {factoring:?}");
        let source = if is_exact { "xray/exact.cu" } else { "xray/fresnel.cu" };
        let is_tabled = are_tabled(params);
        let program = factoring
            .defined_in(program::<T>(source, params, if is_tabled { &[] } else { &params.objects }))
            .define("TABLED", is_tabled)
            .define("ALONG", along as i64)
            .define("LENGTH", length as i64)
            .define("SHARE", slabs.share[along] as i64)
            .define("LINE_SHARE", slabs.share[1 - along] as i64)
            .define("TILE", slabs.tile as i64);
        let bytes = factoring.shared_bytes;
        let kernel = match is_exact {
            true => PassKernel::Exact(Kernel::load(cuda, program, "exact_pass")?.with_shared_bytes(bytes)?),
            false => {
                PassKernel::Fresnel(Kernel::load(cuda, program, "fresnel_pass")?.with_shared_bytes(bytes)?)
            }
        };
        Ok(Some(Self { slabs, along, twiddles: upload(cuda, factoring.twiddles())?, factoring, kernel }))
    }

    pub fn run(
        &self,
        scene: &mut GpuScene<T>,
        pass: &Pass,
        screen: ScreenLayout<T>,
        planes: [&DeviceBuffer<T>; 2],
    ) -> Result<()> {
        let Self { slabs, along, ref factoring, .. } = *self;
        assert_eq!((pass.along, scene.host.window.shape), (along, slabs.shape));
        let ([from, to], twiddles) = (planes.map(|plane| samples(&slabs, plane)), self.twiddles.pointer());
        let lines = LinesLayout::of(&slabs, along);
        let at_once = scene.cuda.gpu().multiprocessors * factoring.lines;
        let prefetches = at_once * slabs.shape[along] * size_of::<Complex<T>>() <= PREFETCHED_BYTES;
        // A block that looks beyond the last line fetches nothing.
        let ahead = if prefetches { at_once } else { slabs.own(along).len() } as u32;
        let blocks = [slabs.own(along).len().div_ceil(factoring.lines), 1];
        let grid = Launch { blocks, threads: [factoring.lines, factoring.threads] };
        let (layout, transposes) = (scene.layout, pass.transposes.into());
        match &self.kernel {
            PassKernel::Fresnel(kernel) => {
                // The kernel always convolves twice.
                let or_identity = |stage| if stage == Stage::Nothing { Stage::Propagate(0) } else { stage };
                let length = factoring.filter_length();
                let make = |scene: &Scene, by| factoring.arranged(&scene.filter(along, by, length));
                let stages = [pass.opening, pass.closing].map(or_identity);
                let [opening, closing] = scene.filters(along, stages, &make)?;
                let arguments =
                    (from, to, twiddles, opening, closing, layout, screen, lines, transposes, ahead);
                // SAFETY: the kernel was compiled for planes of these slabs, and for the factoring that made its
                // tables. A Fresnel march has only stages that propagate, so both filters exist.
                unsafe { kernel.launch(scene.cuda.stream(), grid, arguments) }
            }
            PassKernel::Exact(kernel) => {
                let (opens, closes) = (pass.opening == Stage::Inverse, pass.closing == Stage::Forward);
                let half_slices = if let Stage::PropagateBoth(by) = pass.opening { by } else { 0 };
                let distance = scene.host.window.distance(half_slices);
                let arguments = (from, to, twiddles, opens, closes, distance, layout, screen, lines, ahead);
                // SAFETY: the kernel was compiled for planes of these slabs, and for the factoring of its twiddles.
                unsafe { kernel.launch(scene.cuda.stream(), grid, arguments) }
            }
        }
    }
}

//! A pass as one launch of `kernels/xray/fresnel.cu`.

use num_complex::Complex;

use super::arguments::{GpuScene, LinesLayout, Samples, SceneLayout, ScreenLayout, program, samples, upload};
use super::radices::Factoring;
use crate::march::{Pass, Stage};
use crate::params::Params;
use crate::physics::Fields;
use crate::scene::Scene;
use crate::slabs::Slabs;
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Cuda, DeviceBuffer, Kernel, Launch};

type FresnelPass<T, S = Samples<T>> =
    Kernel<(S, S, S, S, S, SceneLayout, ScreenLayout<T>, LinesLayout, u32, u32)>;

/// For the lines along one axis.
pub struct Fused<T> {
    slabs: Slabs,
    along: usize,
    factoring: Factoring,
    kernel: FresnelPass<T>,
    twiddles: DeviceBuffer<Complex<T>>,
}

impl<T: Real> Fused<T> {
    /// `None` if a line is too long for a block.
    pub fn new(
        cuda: &Cuda,
        slabs: Slabs,
        along: usize,
        params: &Params,
        fields: &Fields,
    ) -> Result<Option<Self>> {
        let (length, most_lines) = (slabs.shape[along], slabs.tile.div_ceil(2));
        let best = Factoring::best(length, 2 * size_of::<T>(), most_lines, cuda.gpu().shared_bytes);
        let Some(factoring) = best else { return Ok(None) };
        log::debug!("lines of {length} samples are fused as {factoring:?}");
        let program = factoring
            .defined_in(program::<T>("xray/fresnel.cu", params, fields))
            .define("LENGTH", length as i64)
            .define("SHARE", slabs.share[along] as i64)
            .define("LINE_SHARE", slabs.share[1 - along] as i64)
            .define("TILE", slabs.tile as i64);
        let kernel =
            Kernel::load(cuda, program, "fresnel_pass")?.with_shared_bytes(factoring.shared_bytes)?;
        Ok(Some(Self { slabs, along, twiddles: upload(cuda, factoring.twiddles())?, factoring, kernel }))
    }

    pub fn run(&self, scene: &mut GpuScene<T>, pass: &Pass, planes: [&DeviceBuffer<T>; 2]) -> Result<()> {
        let Self { slabs, along, ref factoring, .. } = *self;
        assert_eq!((pass.along, scene.host.window.shape), (along, slabs.shape));
        // The kernel always convolves twice.
        let or_identity = |stage| if stage == Stage::Nothing { Stage::Propagate(0) } else { stage };
        let stages = [pass.opening, pass.closing].map(or_identity);
        let make =
            |scene: &Scene, by| factoring.arranged(&scene.filter(along, by, factoring.filter_length()));
        let [opening, closing] = scene.filters(along, stages, &make)?;
        let ([from, to], twiddles) = (planes.map(|plane| samples(&slabs, plane)), self.twiddles.pointer());
        let (screen, lines) = (scene.screen(pass), LinesLayout::of(&slabs, along));
        let ahead = (scene.cuda.gpu().multiprocessors * factoring.lines) as u32;
        let blocks = [slabs.own(along).len().div_ceil(factoring.lines), 1];
        let grid = Launch { blocks, threads: [factoring.lines, factoring.threads] };
        let arguments = (
            from,
            to,
            twiddles,
            opening,
            closing,
            scene.layout,
            screen,
            lines,
            pass.transposes.into(),
            ahead,
        );
        // SAFETY: the kernel was compiled for planes of these slabs, and for the factoring that made its tables.
        // A Fresnel march has only stages that propagate, so both filters exist.
        unsafe { self.kernel.launch(&scene.cuda.stream, grid, arguments) }
    }
}

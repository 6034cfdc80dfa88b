//! A pass as one launch of `kernels/xray/bracket.cu`.

use num_complex::Complex;

use super::arguments::{GpuScene, LinesLayout, program};
use super::radices::Factoring;
use super::upload;
use crate::backend::Filters;
use crate::march::{Pass, Stage};
use crate::params::Params;
use crate::physics::Library;
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Address, Cuda, DeviceBuffer, Kernel, Launch, Module, launch};
use halite_grid::Sheet;

/// For the lines along one axis.
pub struct Fused<T> {
    factoring: Factoring,
    kernel: Kernel,
    twiddles: DeviceBuffer<Complex<T>>,
    pub filters: Filters<DeviceBuffer<Complex<T>>>,
}

impl<T: Real> Fused<T> {
    /// `None` if a line is too long for a block.
    pub fn new(
        cuda: &Cuda,
        sheet: &Sheet,
        along: usize,
        params: &Params,
        library: &Library,
    ) -> Result<Option<Self>> {
        let (length, most_lines) = (sheet.shape[along], sheet.tile.div_ceil(2));
        let Some(factoring) =
            Factoring::best(length, 2 * size_of::<T>(), most_lines, cuda.gpu().shared_bytes)
        else {
            return Ok(None);
        };
        log::debug!("lines of {length} samples are fused as {factoring:?}");
        let radix = |stage: usize| factoring.radices.get(stage).copied().unwrap_or(1);
        let constants = [
            ("R0", radix(0)),
            ("R1", radix(1)),
            ("R2", radix(2)),
            ("R3", radix(3)),
            ("IN_HALVES", factoring.in_halves.into()),
            ("LINES", factoring.lines),
            ("THREADS", factoring.threads),
            ("BLOCKS", factoring.blocks),
            ("LENGTH", length),
            ("SHARE", sheet.share[along]),
            ("LINE_SHARE", sheet.share[1 - along]),
            ("TILE", sheet.tile),
        ];
        let program = program::<T>("xray/bracket.cu", params, library);
        let program =
            constants.into_iter().fold(program, |program, (name, value)| program.define(name, value as i64));
        let kernel =
            Module::load(cuda, &program)?.kernel("bracket")?.with_shared_bytes(factoring.shared_bytes)?;
        Ok(Some(Self {
            twiddles: upload(cuda, factoring.twiddles())?,
            factoring,
            kernel,
            filters: Filters::default(),
        }))
    }

    pub fn run(
        &mut self,
        cuda: &Cuda,
        scene: &GpuScene<T>,
        sheet: &Sheet,
        pass: &Pass,
        [from, to]: [Address; 2],
    ) -> Result<()> {
        let (factoring, along) = (&self.factoring, pass.along);
        // The kernel always convolves twice.
        let stages = [pass.opening, pass.closing]
            .map(|stage| if stage == Stage::Nothing { Stage::Carry(0) } else { stage });
        let make = |distance| {
            upload(cuda, factoring.arranged(&scene.host.filter(along, distance, factoring.filter_length())))
        };
        let [opening, closing] =
            self.filters.of(stages, make)?.map(|filter| filter.map_or(Address::NULL, DeviceBuffer::address));
        let (screen, lines) =
            (scene.screen(&pass.screen.unwrap_or_default(), along), LinesLayout::of(sheet, along));
        let (twiddles, turns, ahead) = (
            self.twiddles.address(),
            u32::from(pass.turns),
            (cuda.gpu().multiprocessors * factoring.lines) as u32,
        );
        let blocks = Launch {
            blocks: [sheet.own(along).len().div_ceil(factoring.lines), 1],
            threads: [factoring.lines, factoring.threads],
        };
        launch!(self.kernel, &cuda.stream, blocks; from, to, twiddles, opening, closing, scene.layout, screen, lines, turns, ahead)
    }
}

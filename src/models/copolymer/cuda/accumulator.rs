//! Adding up a spectrum on a GPU.

#![allow(unsafe_code)]

use num_complex::Complex64;

use crate::spectrum::Accumulator;
use crate::spectrum::modes::{Column, Constants, Modes, SEGMENT, Sums, TERMS, Totals, Wave};
use crate::spectrum::windows::Places;
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer, Program, Stream};
use halite_numerics::ExactSum;
use halite_numerics::spectrum::Batch;

const THREADS: usize = 128;
/// Neighboring threads add to different copies of the totals, so that they seldom wait for each other.
const MOST_COPIES: usize = 32;
const MOST_COPIED_SHELLS: usize = 1 << 17;

halite_device::kernels! {
    struct Accumulate {
        accumulate(
            values: Pointer<Complex64>, width: u32, first_line: usize, lines: u32, constants: Constants,
            columns: Pointer<Column>, waves: Pointer<Wave>, totals: Pointer<u64>, copies: u32,
            places: Places, window_sums: Pointer<u64>,
        ),
    }
}

pub struct CudaAccumulator {
    stream: Stream,
    kernel: Accumulate,
    columns: DeviceBuffer<Column>,
    waves: DeviceBuffer<Wave>,
    /// Each copy has the limbs of the terms, and then the shells.
    totals: DeviceBuffer<u64>,
    copies: usize,
    window_sums: DeviceBuffer<Sums>,
    downloaded: Vec<Sums>,
}

impl CudaAccumulator {
    pub fn new(cuda: &Cuda, largest: &Modes, window_sums: usize) -> Result<Self> {
        let shells = largest.constants.shells;
        let copies = (MOST_COPIED_SHELLS / shells).clamp(1, MOST_COPIES);
        Ok(Self {
            stream: cuda.stream().clone(),
            kernel: Accumulate::load(cuda, Program::new::<f64>("copolymer/accumulate.cu"))?,
            // No portion has more x modes than there are shells.
            columns: DeviceBuffer::zeros(cuda, shells)?,
            waves: DeviceBuffer::holding(cuda, &largest.waves)?,
            totals: DeviceBuffer::zeros(cuda, copies * (TERMS * ExactSum::WORDS + 3 * shells))?,
            copies,
            window_sums: DeviceBuffer::zeros(cuda, window_sums)?,
            downloaded: Vec::new(),
        })
    }
}

impl Accumulator<Cuda> for CudaAccumulator {
    fn begin(&mut self, modes: &Modes) -> Result<()> {
        self.totals.clear_first(self.totals.len())?;
        self.window_sums.clear_first(modes.window_sums())?;
        self.downloaded.resize(modes.window_sums(), [0; 2]);
        self.columns.upload(0, &modes.columns)
    }

    fn add(&mut self, modes: &Modes, lines: &DeviceBuffer<f64>, batch: &Batch) -> Result<()> {
        let (own, constants) = (batch.own_lines(), modes.constants);
        assert!(2 * constants.samples * batch.width <= lines.len() && modes.waves.len() == self.waves.len());
        let (places, window_sums) = match &modes.windows {
            Some(windows) => (windows.places, self.window_sums.pointer().cast()),
            None => (Places::default(), Pointer::NULL),
        };
        let arguments = (
            lines.pointer().cast(),
            batch.width as u32,
            own.start,
            own.len() as u32,
            constants,
            self.columns.pointer(),
            self.waves.pointer(),
            self.totals.pointer(),
            self.copies as u32,
            places,
            window_sums,
        );
        let launch = Launch::over(own.len() * constants.samples.div_ceil(SEGMENT), THREADS);
        // SAFETY: `Analysis` gives only batches of the portion that it began with, and `begin` found room for
        // that one's columns and windows. All portions have the same shells, and the lines were checked.
        unsafe { self.kernel.accumulate.launch(&self.stream, launch, arguments) }
    }

    fn finish(&mut self) -> Result<(Totals, &[Sums])> {
        let (mut words, mut totals) = (vec![0; self.totals.len()], Totals::default());
        self.totals.download(0, &mut words)?;
        for copy in words.chunks(words.len() / self.copies) {
            let terms = std::array::from_fn(|n| ExactSum::of_words(&copy[n * ExactSum::WORDS..]));
            totals.add(Totals { terms, shells: copy[TERMS * ExactSum::WORDS..].as_chunks().0.to_vec() });
        }
        self.window_sums.download(0, &mut self.downloaded)?;
        Ok((totals, &self.downloaded))
    }
}

//! Adding up a spectrum on a GPU.

use super::Tally;
use super::modes::{Column, Modes, SEGMENT, Sums, TERMS, Totals, Wave};
use super::projections::{Places, Windows};
use halite_base::Result;
use halite_device::cuda::{Address, Cuda, DeviceBuffer, Kernel, Launch, Module, Program, Stream, launch};
use halite_numerics::ExactSum;
use halite_numerics::spectrum::Batch;

const THREADS: usize = 128;
/// Neighboring threads add to different copies of the totals, so that they seldom wait for each other.
const MOST_COPIES: usize = 32;
const MOST_COPIED_SHELLS: usize = 1 << 17;

pub struct GpuTally {
    stream: Stream,
    tally: Kernel,
    columns: DeviceBuffer<Column>,
    waves: DeviceBuffer<Wave>,
    /// Each copy has the limbs of the terms, and then the shells.
    totals: DeviceBuffer<u64>,
    copies: usize,
    window_sums: DeviceBuffer<Sums>,
    downloaded: Vec<Sums>,
}

impl Tally<Cuda> for GpuTally {
    fn new(cuda: &Cuda, largest: &Modes, window_sums: usize) -> Result<Self> {
        let program = Program::new::<f64>("copolymer/tally.cu");
        let shells = largest.constants.shells;
        let copies = (MOST_COPIED_SHELLS / shells).clamp(1, MOST_COPIES);
        Ok(Self {
            stream: cuda.stream.clone(),
            tally: Module::load(cuda, &program)?.kernel("tally")?,
            // No portion has more x modes than there are shells.
            columns: DeviceBuffer::zeros(cuda, shells)?,
            waves: DeviceBuffer::holding(cuda, &largest.waves)?,
            totals: DeviceBuffer::zeros(cuda, copies * (TERMS * ExactSum::WORDS + 3 * shells))?,
            copies,
            window_sums: DeviceBuffer::zeros(cuda, window_sums)?,
            downloaded: Vec::new(),
        })
    }

    fn begin(&mut self, modes: &Modes, windows: Option<&Windows>) -> Result<()> {
        self.totals.clear_first(self.totals.len())?;
        self.window_sums.clear_first(windows.map_or(0, |windows| windows.places.end))?;
        self.columns.upload(0, &modes.columns)
    }

    fn add(
        &mut self,
        modes: &Modes,
        windows: Option<&Windows>,
        lines: &DeviceBuffer<f64>,
        batch: &Batch,
    ) -> Result<()> {
        let own = batch.own_lines();
        let (places, sums) = windows.map_or((Places::default(), Address::NULL), |windows| {
            (windows.places, self.window_sums.address())
        });
        launch!(self.tally, &self.stream, Launch::over(own.len() * modes.constants.samples.div_ceil(SEGMENT), THREADS);
            lines.address(), batch.width as u32, own.start, own.len() as u32, modes.constants, self.columns.address(),
            self.waves.address(), self.totals.address(), self.copies as u32, places, sums)
    }

    fn finish(&mut self, windows: Option<&Windows>) -> Result<(Totals, &[Sums])> {
        let mut words = vec![0; self.totals.len()];
        self.totals.download(0, &mut words)?;
        let copies = words.chunks(words.len() / self.copies).map(|copy| {
            let (terms, shells) = copy.split_at(TERMS * ExactSum::WORDS);
            Totals {
                terms: std::array::from_fn(|n| ExactSum::of_words(&terms[n * ExactSum::WORDS..])),
                shells: shells.as_chunks().0.to_vec(),
            }
        });
        self.downloaded.resize(windows.map_or(0, |windows| windows.places.end), [0; 2]);
        self.window_sums.download(0, &mut self.downloaded)?;
        Ok((copies.fold(Totals::default(), Totals::plus), &self.downloaded))
    }
}

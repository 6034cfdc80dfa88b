//! The analysis on a GPU. A sweep takes a few lines at a time, so that they stay in the L2 cache between its kernels.
//!
//! Its transforms are Stockham's, a launch for each factor, with Bluestein's algorithm for lengths that have a large one.
//! They take any length without being compiled for it, and start far sooner than cuFFT.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::ops::Range;

use num_complex::{Complex, Complex64};

use super::arguments::{LinesLayout, Samples, samples, upload};
use super::batched::{BATCH_BYTES, THREADS};
use crate::fourier::chirp_tables;
use crate::kernels::{Operand, Target};
use crate::slabs::{Slabs, pieces};
use crate::sweep::{LineSums, Sweep, Transfer, View, Work};
use halite_base::Result;
use halite_device::cuda::{Cuda, DeviceBuffer, Launch, Pointer, Program};
use halite_device::{Real, Value, kernels, mirror};
use halite_grid::X;
use halite_numerics::fourier::{next_fast_length, rough_part, rounded};

/// Those of `fourier_stage`, the best first.
const RADICES: [usize; 9] = [16, 10, 8, 7, 6, 5, 4, 3, 2];

/// Some of a rank's lines, one after another and `pitch` apart.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Bundle<T> {
    values: Samples<T>,
    first: u32,
    count: u32,
    pitch: u32,
}

mirror!(Bundle<T> as Bundle { values, first, count, pitch });

mirror! {
    /// `count` entries of a line of `length`, from `first` on and around its end.
    pub struct Crop as Crop {
        length: u32,
        first: u32,
        count: u32,
    }
}

kernels! {
    struct AnalysisKernels<T> {
        load_lines(to: Bundle<T>, lines: LinesLayout, from: Samples<T>, less: Samples<T>, own: Crop, continuation: Samples<T>, guard: u32),
        fourier_stage(from: Bundle<T>, to: Samples<T>, roots: Samples<T>, radix: u32, done: u32, is_inverse: bool),
        multiply(bundle: Bundle<T>, factors: Samples<T>, count: u32, conjugates: bool),
        transfer_columns(bundle: Bundle<T>, transfer: Transfer, first_line: u32),
        bin_lines(from: Bundle<T>, to: Samples<T>, kept: Crop, starts: Pointer<u32>, weights: Pointer<f64>, band: u32),
        store_lines(from: Bundle<T>, kept: Crop, lines: LinesLayout, to: Samples<T>, transposes: bool, adds: bool),
        store_reals(from: Bundle<T>, kept: Crop, view: View, to: Pointer<f64>, lines: u32),
        sum_lines(from: Bundle<T>, band: Crop, first_place: u64, to: Pointer<LineSums>),
        fill_rows(lines: LinesLayout, profiles: Pointer<Complex64>, to: Samples<T>),
        view_rows(lines: LinesLayout, from: Samples<T>, rows: Crop, view: View, is_whole: bool, to: Pointer<f64>),
        accumulate(lines: LinesLayout, from: Samples<T>, view: View, to: Pointer<T>),
    }
}

/// For transforms of one length.
struct Plan<T> {
    /// The length of its stages: the same, or one with small factors that holds Bluestein's convolution.
    pitch: usize,
    radices: Vec<usize>,
    roots: DeviceBuffer<Complex<T>>,
    /// The chirp, and the spectrum that convolves with its conjugate.
    chirp: Option<[DeviceBuffer<Complex<T>>; 2]>,
}

impl<T: Real> Plan<T> {
    fn new(cuda: &Cuda, length: usize) -> Result<Self> {
        let pitch = if rough_part(length) == 1 { length } else { next_fast_length(2 * length - 1) };
        let (mut rest, mut radices) = (pitch, Vec::new());
        while let Some(radix) = RADICES.into_iter().find(|&radix| rest.is_multiple_of(radix)) {
            radices.push(radix);
            rest /= radix;
        }
        let roots = (0..pitch).map(|n| Complex64::cis(-TAU * n as f64 / pitch as f64)).collect();
        let chirp = match (pitch > length).then(|| chirp_tables(length, pitch)) {
            Some([chirp, spectrum]) => Some([upload(cuda, chirp)?, upload(cuda, spectrum)?]),
            None => None,
        };
        Ok(Self { pitch, radices, roots: upload(cuda, roots)?, chirp })
    }
}

/// Device memory that grows to what is asked of it, since each allocation makes the GPU wait.
struct Room(DeviceBuffer<u8>);

impl Room {
    fn for_values<V>(&mut self, cuda: &Cuda, count: usize) -> Result<Pointer<V>> {
        if self.0.len() < count * size_of::<V>() {
            self.0 = DeviceBuffer::zeros(cuda, count * size_of::<V>())?;
        }
        Ok(self.0.pointer().cast())
    }

    fn holding<V: Value>(&mut self, cuda: &Cuda, values: &[V]) -> Result<Pointer<V>> {
        let pointer = self.for_values(cuda, values.len())?;
        self.0.upload(0, bytemuck::cast_slice(values)).map(|()| pointer)
    }
}

pub struct Sweeper<T: Real> {
    cuda: Cuda,
    kernels: AnalysisKernels<T>,
    plans: BTreeMap<usize, Plan<T>>,
    bundles: Room,
    tables: [Room; 2],
    sums: Room,
}

/// A bundle on its way through a sweep, and as much memory again for a step that cannot work in place.
struct Passage<'a, T: Real> {
    sweeper: &'a Sweeper<T>,
    bundle: Bundle<T>,
    other: Samples<T>,
}

fn crop(length: usize, kept: Range<usize>) -> Crop {
    Crop { length: length as u32, first: kept.start as u32, count: kept.len() as u32 }
}

impl<T: Real> Sweeper<T> {
    pub fn new(cuda: &Cuda) -> Result<Self> {
        let kernels = AnalysisKernels::load(cuda, Program::new::<T>("xray/analysis.cu").contracted())?;
        let room = || DeviceBuffer::zeros(cuda, 0).map(Room);
        Ok(Self {
            cuda: cuda.clone(),
            kernels,
            plans: BTreeMap::new(),
            bundles: room()?,
            tables: [room()?, room()?],
            sums: room()?,
        })
    }

    pub fn run(
        &mut self,
        sweep: &Sweep<'_>,
        from: Operand<'_, Cuda, T>,
        to: Target<'_, Cuda, T>,
    ) -> Result<()> {
        let (&Sweep { along, length, start, .. }, slabs, cuda) =
            (sweep, &from.lines.slabs, &self.cuda.clone());
        let transforms = !matches!(sweep.work, Work::Nothing | Work::Bin(_));
        if transforms && !self.plans.contains_key(&length) {
            self.plans.insert(length, Plan::new(cuda, length)?);
        }
        let (own, results) = (slabs.own(along), sweep.result_length());
        let pitch = if transforms { self.plans[&length].pitch } else { length.max(results) };
        let most_lines = (BATCH_BYTES / (pitch * size_of::<Complex<T>>())).clamp(1, own.len().max(1));
        let values = self.bundles.for_values::<Complex<T>>(cuda, 2 * most_lines * pitch)?;
        let sums = self.sums.for_values::<LineSums>(cuda, own.len())?;
        let tables = self.upload_tables(sweep, slabs.shape[along])?;
        let [plane, less] =
            [Some(from.plane), from.less].map(|plane| plane.map_or(Pointer::NULL, |it| samples(slabs, it)));
        let kept = |count: usize| {
            assert!(count <= results && sweep.first_kept < results);
            crop(results, sweep.first_kept..sweep.first_kept + count)
        };
        let (kernels, stream) = (&self.kernels, cuda.stream());
        for lines in pieces(0..own.len(), most_lines) {
            let bundle =
                Bundle { values, first: lines.start as u32, count: lines.len() as u32, pitch: pitch as u32 };
            let mut passage = Passage { sweeper: self, bundle, other: values.offset(most_lines * pitch) };
            let (place, guard) = (
                crop(length, start..start + slabs.shape[along]),
                sweep.continuation.map_or(0, |it| it.guard),
            );
            // SAFETY: both halves of the memory hold the bundle, the planes have the slabs' size, `upload_tables` has
            // checked the tables' lengths, and each target is checked to have room for all of this rank's lines.
            unsafe {
                let arguments = (
                    bundle,
                    LinesLayout::of(slabs, along),
                    plane,
                    less,
                    place,
                    tables.continuation,
                    guard as u32,
                );
                kernels.load_lines.launch(stream, passage.grid(pitch), arguments)?;
                passage.work(sweep, &tables, own.start)?;
                let bundle = passage.bundle;
                match &to {
                    Target::Plane { lines: to_lines, plane, placing } => {
                        let (slabs, count) = (&to_lines.slabs, to_lines.slabs.shape[along]);
                        assert_eq!(slabs.own(along), own);
                        let (layout, plane) = (LinesLayout::of(slabs, along), samples(slabs, plane));
                        let arguments =
                            (bundle, kept(count), layout, plane, placing.transposes, placing.adds);
                        kernels.store_lines.launch(stream, passage.grid(count), arguments)
                    }
                    Target::Reals { values, count, view } => {
                        assert!(count * own.len() <= values.len());
                        let arguments = (bundle, kept(*count), *view, values.pointer(), own.len() as u32);
                        kernels.store_reals.launch(stream, passage.grid(*count), arguments)
                    }
                    Target::Sums { tally, .. } => {
                        let first_place = tally.first_place.wrapping_add(own.start * results) as u64;
                        let grid = Launch {
                            blocks: [lines.len(), 1],
                            threads: [results.next_power_of_two().min(THREADS), 1],
                        };
                        kernels.sum_lines.launch(
                            stream,
                            grid,
                            (bundle, crop(results, tally.band.clone()), first_place, sums),
                        )
                    }
                }?;
            }
        }
        let Target::Sums { sums, .. } = to else { return Ok(()) };
        sums.resize(own.len(), LineSums::default());
        self.sums.0.download(0, bytemuck::cast_slice_mut(sums))
    }

    /// For lines of `own` samples.
    fn upload_tables(&mut self, sweep: &Sweep<'_>, own: usize) -> Result<Tables<T>> {
        let (cuda, [first, second]) = (&self.cuda, &mut self.tables);
        let narrowed = |table: &[Complex64]| table.iter().copied().map(rounded::<T>).collect::<Vec<_>>();
        let (continuation, filter, starts, weights) =
            (Pointer::NULL, Pointer::NULL, Pointer::NULL, Pointer::NULL);
        let mut tables = Tables { continuation, filter, starts, weights };
        assert!(sweep.start + own <= sweep.length);
        match sweep.work {
            Work::Bin(bins) => {
                assert!(bins.band <= own && bins.weights.len() == bins.band * bins.starts.len());
                assert!(
                    sweep.continuation.is_none() && bins.starts.iter().all(|&start| (start as usize) < own)
                );
                (tables.starts, tables.weights) =
                    (first.holding(cuda, &bins.starts)?, second.holding(cuda, &bins.weights)?);
            }
            Work::Filter(filter) => {
                assert_eq!(filter.len(), sweep.length);
                tables.filter = second.holding(cuda, &narrowed(filter))?;
            }
            _ => {}
        }
        if let Some(continuation) = sweep.continuation {
            assert!(
                continuation.guard < own && sweep.start + own + continuation.factors.len() == sweep.length
            );
            tables.continuation = first.holding(cuda, &narrowed(continuation.factors.as_flattened()))?;
        }
        Ok(tables)
    }

    fn over_rows(slabs: &Slabs, rows: usize) -> Launch {
        Launch::over(rows * slabs.shape[X], THREADS)
    }

    pub fn fill(
        &mut self,
        slabs: &Slabs,
        profiles: &[Vec<Complex64>; 2],
        to: &DeviceBuffer<T>,
    ) -> Result<()> {
        assert_eq!(profiles.each_ref().map(Vec::len), slabs.shape);
        let arguments = (
            LinesLayout::of(slabs, X),
            self.tables[0].holding(&self.cuda, &profiles.concat())?,
            samples(slabs, to),
        );
        // SAFETY: each thread writes a sample of this rank's rows, and the profiles were checked to cover the plane.
        unsafe {
            self.kernels.fill_rows.launch(
                self.cuda.stream(),
                Self::over_rows(slabs, slabs.own(X).len()),
                arguments,
            )
        }
    }

    pub fn view(
        &self,
        slabs: &Slabs,
        from: &DeviceBuffer<T>,
        rows: Range<usize>,
        view: Option<View>,
        to: &DeviceBuffer<f64>,
    ) -> Result<()> {
        let (own, values) = (slabs.own(X), rows.len() * slabs.shape[X] * if view.is_some() { 1 } else { 2 });
        assert!(own.start <= rows.start && rows.end <= own.end && values <= to.len());
        let (layout, chosen) =
            (LinesLayout::of(slabs, X), crop(own.len(), rows.start - own.start..rows.end - own.start));
        let arguments =
            (layout, samples(slabs, from), chosen, view.unwrap_or(View::PHASE), view.is_none(), to.pointer());
        // SAFETY: the rows were checked to be this rank's, and to fit.
        unsafe {
            self.kernels.view_rows.launch(self.cuda.stream(), Self::over_rows(slabs, rows.len()), arguments)
        }
    }

    pub fn accumulate(
        &self,
        slabs: &Slabs,
        from: &DeviceBuffer<T>,
        view: View,
        to: &DeviceBuffer<T>,
        part: usize,
    ) -> Result<()> {
        assert!(part < 2);
        let arguments =
            (LinesLayout::of(slabs, X), samples(slabs, from), view, samples(slabs, to).cast().offset(part));
        // SAFETY: each thread changes one part of a sample of this rank's rows.
        unsafe {
            self.kernels.accumulate.launch(
                self.cuda.stream(),
                Self::over_rows(slabs, slabs.own(X).len()),
                arguments,
            )
        }
    }
}

/// Those that a sweep does not have are null.
struct Tables<T> {
    continuation: Samples<T>,
    filter: Samples<T>,
    starts: Pointer<u32>,
    weights: Pointer<f64>,
}

/// Each unsafe method needs both memories to hold the bundle, and the tables and the plan to be those of its sweep.
impl<T: Real> Passage<'_, T> {
    /// With `threads` for each line.
    fn grid(&self, threads: usize) -> Launch {
        Launch::over(self.bundle.count as usize * threads, THREADS)
    }

    /// `first_line` is the rank's.
    unsafe fn work(&mut self, sweep: &Sweep<'_>, tables: &Tables<T>, first_line: usize) -> Result<()> {
        let (kernels, stream, length) = (&self.sweeper.kernels, self.sweeper.cuda.stream(), sweep.length);
        // SAFETY: the caller vouches for the bundle and the tables.
        unsafe {
            match sweep.work {
                Work::Nothing => Ok(()),
                Work::Forward => self.transform(length, false),
                Work::Inverse => self.transform(length, true),
                Work::Filter(_) => {
                    self.transform(length, false)?;
                    self.multiply(tables.filter, length, false)?;
                    self.transform(length, true)
                }
                Work::Exact(transfer) => {
                    self.transform(length, false)?;
                    let grid = self.grid(self.bundle.pitch as usize);
                    kernels.transfer_columns.launch(
                        stream,
                        grid,
                        (self.bundle, transfer, first_line as u32),
                    )?;
                    self.transform(length, true)
                }
                Work::Bin(bins) => {
                    let (from, count) = (self.bundle, bins.starts.len());
                    std::mem::swap(&mut self.bundle.values, &mut self.other);
                    let arguments = (
                        from,
                        self.bundle.values,
                        crop(length, 0..count),
                        tables.starts,
                        tables.weights,
                        bins.band as u32,
                    );
                    kernels.bin_lines.launch(stream, self.grid(count), arguments)
                }
            }
        }
    }

    unsafe fn transform(&mut self, length: usize, is_inverse: bool) -> Result<()> {
        let plan = &self.sweeper.plans[&length];
        // SAFETY: the caller vouches for the bundle, and the plan's tables have the lengths that are given here.
        unsafe {
            let Some([chirp, spectrum]) = &plan.chirp else { return self.stages(plan, is_inverse) };
            self.multiply(chirp.pointer(), length, is_inverse)?;
            self.stages(plan, false)?;
            self.multiply(spectrum.pointer(), plan.pitch, is_inverse)?;
            self.stages(plan, true)?;
            self.multiply(chirp.pointer(), length, is_inverse)
        }
    }

    unsafe fn stages(&mut self, plan: &Plan<T>, is_inverse: bool) -> Result<()> {
        let mut done = 1;
        for &radix in &plan.radices {
            let arguments =
                (self.bundle, self.other, plan.roots.pointer(), radix as u32, done as u32, is_inverse);
            // SAFETY: the caller vouches for both memories, and there is a root for each sample of the pitch.
            unsafe {
                self.sweeper.kernels.fourier_stage.launch(
                    self.sweeper.cuda.stream(),
                    self.grid(plan.pitch / radix),
                    arguments,
                )
            }?;
            std::mem::swap(&mut self.bundle.values, &mut self.other);
            done *= radix;
        }
        Ok(())
    }

    /// By `count` factors, and by 0 beyond them.
    unsafe fn multiply(&self, factors: Samples<T>, count: usize, conjugates: bool) -> Result<()> {
        let (grid, arguments) =
            (self.grid(self.bundle.pitch as usize), (self.bundle, factors, count as u32, conjugates));
        // SAFETY: the caller vouches for the bundle and the factors.
        unsafe { self.sweeper.kernels.multiply.launch(self.sweeper.cuda.stream(), grid, arguments) }
    }
}

//! A rank's arrays, and running passes over them. It is told once for both backends.

use std::rc::Rc;

use crate::case::Case;
use crate::kernels::{Banks, Kernels, Launch};
use crate::lowering::{Lowered, Scalar};
use crate::pass::{Array, Bank, Pass};
use crate::system::Values;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::cpu::Cpu;
use halite_device::{Real, StoredField};
use halite_exchange::{Halos, Part, Plan, Window};
use halite_grid::{Block, Region};
use halite_model::{Backend, Site};
use halite_numerics::{Sampler, fill_block};

/// The step of the draws in coefficients and starting values.
pub const BEFORE_ALL_STEPS: u64 = u64::MAX;

type MakeKernels<B, T> = fn(&B, &Pass, &Block, [Vec<Region>; 2]) -> Result<Box<dyn Kernels<B, T>>>;

/// A pass that is ready to run.
pub struct Ready<B: Backend, T: Real> {
    kernels: Box<dyn Kernels<B, T>>,
    scalars: Vec<Scalar>,
    /// Of the scalars, in the latest launch.
    values: Vec<T>,
    pub peaks: usize,
    has_rim: bool,
}

/// Where in the run a launch begins.
#[derive(Clone, Copy)]
pub struct Start {
    pub step: u64,
    /// Of a step, beyond that.
    pub fraction: f64,
    pub dt: f64,
}

impl Start {
    pub const FIXED: Self = Self { step: BEFORE_ALL_STEPS, fraction: 0.0, dt: 0.0 };

    /// For a pass that takes no step, and draws nothing.
    pub fn at(time: f64) -> Self {
        Self { step: 0, fraction: 1.0, dt: time }
    }
}

pub struct Lattice<B: Backend, T: Real> {
    pub case: Rc<Case>,
    pub comm: Comm,
    pub cpu: Cpu,
    pub backend: B,
    pub block: Block,
    /// With 0, each substep is a pass.
    pub steps_per_pass: usize,
    pub banks: Banks<B, T>,
    pub halos: Halos<B, T>,
    peaks: B::Buffer<u64>,
    make_kernels: MakeKernels<B, T>,
    /// t, and then each curve.
    point: Vec<f64>,
}

impl<B: Backend, T: Real> Lattice<B, T> {
    /// Allocates, connects, and sets the coefficients. Collective.
    pub fn new<K: Kernels<B, T>>(case: &Rc<Case>, site: &Site<'_>, backend: &B) -> Result<Self> {
        let (comm, split) = (site.comm, &site.split);
        let most = case.most_steps_per_pass(split);
        let pass_of = |steps| case.lowering(Case::ANY_DT).steps(steps, 1.0, true).pass;
        let thinnest = split.region(split.ranks() - 1).size();
        let wanted = if most == 0 { 0 } else { K::steps_per_pass(backend, &pass_of, thinnest, most) };
        let steps_per_pass =
            (comm.min(wanted as u64) as usize).clamp(usize::from(!case.may_split_steps()), most);

        let block_of = |rank| case.block(split, rank, site.self_exchange, steps_per_pass);
        let block = block_of(comm.rank());
        let connect = |arrays: usize| {
            let windows = |block: &Block| {
                let halos = Window::halos(block);
                (0..arrays)
                    .flat_map(|index| halos.iter().map(move |halo| halo.of_field(index, block)))
                    .collect()
            };
            Halos::connect(backend, comm, Plan::new(split, &block_of, &windows, comm.rank()), site.halos)
        };
        let mut buffers = Vec::new();
        for bank in Bank::ALL {
            buffers.push(comm.agree(backend.zeros(case.arrays_in(bank, steps_per_pass) * block.stored()))?);
        }
        let mut lattice = Self {
            case: case.clone(),
            comm: comm.clone(),
            cpu: site.cpu.clone(),
            backend: backend.clone(),
            block,
            steps_per_pass,
            banks: Banks(buffers.try_into().ok().expect("there is one for each bank")),
            halos: connect(case.system.fields.len())?,
            peaks: comm.agree(backend.zeros(0))?,
            make_kernels: |backend, pass, block, parts| Ok(Box::new(K::new(backend, pass, block, parts)?)),
            point: vec![0.0; 1 + case.system.curves.len()],
        };
        let coefficients = &case.system.coefficients;
        if !coefficients.is_empty() {
            let arrays = coefficients
                .iter()
                .enumerate()
                .map(|(index, values)| (Array { bank: Bank::Coefficients, index }, values));
            lattice.fill(&arrays.collect::<Vec<_>>())?;
            let mut halos = connect(coefficients.len())?;
            comm.or_abort(
                halos.exchange(&mut lattice.banks[Bank::Coefficients]).and_then(|()| backend.drain()),
            )?;
            halos.close()?;
        }
        Ok(lattice)
    }

    pub fn stored(&mut self, Array { bank, index }: Array) -> StoredField<'_> {
        self.backend.stored(&mut self.banks[bank], self.block, index)
    }

    /// Sets arrays from files, and then from formulas, which may read those. Collective.
    pub fn fill(&mut self, arrays: &[(Array, &Values)]) -> Result<()> {
        let (comm, pool, grid) = (self.comm.clone(), self.cpu.pool.clone(), self.block.grid);
        for (array, file) in arrays.iter().filter_map(|&(array, values)| Some((array, values.file()?))) {
            let sampler = Sampler::open(file, grid, T::PRECISION, None);
            comm.agree(
                sampler.and_then(|sampler| fill_block::<T>(&pool, &sampler, &mut self.stored(array))),
            )?;
        }
        let lowered = self.case.lowering(Case::ANY_DT).filling(arrays);
        if lowered.pass.stores.is_empty() { Ok(()) } else { self.run_once(lowered, Start::FIXED) }
    }

    /// An error is this rank's alone.
    pub fn prepare(&self, Lowered { pass, scalars }: Lowered) -> Result<Ready<B, T>> {
        let parts = if pass.recurs {
            self.halos.parts(&self.block, pass.rim())
        } else {
            [vec![self.block.local()], Vec::new()]
        };
        Ok(Ready {
            kernels: (self.make_kernels)(&self.backend, &pass, &self.block, parts)?,
            values: vec![T::ZERO; scalars.len()],
            scalars,
            peaks: pass.peaks.len(),
            has_rim: pass.rim() != [0; 3],
        })
    }

    fn set_scalars(&mut self, ready: &mut Ready<B, T>, start: Start) -> Result<()> {
        for (Scalar { formula, when }, value) in ready.scalars.iter().zip(&mut ready.values) {
            let time =
                ((start.step + u64::from(when.steps)) as f64 + start.fraction + when.fraction) * start.dt;
            self.point[0] = time;
            for (curve, value) in self.case.system.curves.iter().zip(&mut self.point[1..]) {
                *value = curve.at(time)?;
            }
            *value = T::from_f64(formula.evaluate(&self.point));
        }
        Ok(())
    }

    /// Runs or queues a step's pass, while the halos of the fields that it starts from travel. All ranks must call it,
    /// but an error is this rank's alone.
    pub fn run_step(&mut self, ready: &mut Ready<B, T>, start: Start, fields: Bank) -> Result<()> {
        self.set_scalars(ready, start)?;
        let (Self { banks, peaks, halos, case, .. }, Ready { kernels, values, .. }) = (self, ready);
        let mut launch =
            Launch { banks, scalars: values, seed: case.timing.seed, step: start.step, peaks, first_peak: 0 };
        halos.overlap(
            &mut launch,
            |launch| &mut launch.banks[fields],
            |launch, part| kernels.run(launch, part),
        )
    }

    /// The same for any other pass. Its peaks go to the words from `first_peak` on.
    pub fn run(&mut self, ready: &mut Ready<B, T>, start: Start, first_peak: usize) -> Result<()> {
        if ready.has_rim {
            self.halos.exchange(&mut self.banks[Bank::Current])?;
        }
        self.run_alone(ready, start, first_peak)
    }

    /// Without other ranks, on the halos as they are.
    pub fn run_alone(&mut self, ready: &mut Ready<B, T>, start: Start, first_peak: usize) -> Result<()> {
        assert!(first_peak + ready.peaks <= B::length(&self.peaks), "there is no room for the peaks");
        self.set_scalars(ready, start)?;
        let Self { banks, peaks, case, .. } = self;
        let mut launch = Launch {
            banks,
            scalars: &ready.values,
            seed: case.timing.seed,
            step: start.step,
            peaks,
            first_peak,
        };
        ready
            .kernels
            .run(&mut launch, Part { is_border: false, queue: &self.backend.queue(), progress: &mut || () })
    }

    /// Collective.
    pub fn run_once(&mut self, lowered: Lowered, start: Start) -> Result<()> {
        let mut ready = self.comm.agree(self.prepare(lowered))?;
        let outcome = self.run(&mut ready, start, 0).and_then(|()| self.forget_waits());
        self.comm.or_abort(outcome)
    }

    /// Waits for the device. What it has waited for halos was no part of a step.
    pub fn forget_waits(&mut self) -> Result<()> {
        self.backend.drain().and_then(|()| self.halos.take_wait_seconds()).map(drop)
    }

    /// No peak may be waiting to be taken. Collective.
    pub fn make_room_for_peaks(&mut self, count: usize) -> Result<()> {
        if B::length(&self.peaks) < count {
            self.peaks = self.comm.agree(self.backend.zeros(count))?;
        }
        Ok(())
    }

    /// The first peaks, over all ranks. Their words are cleared for the next. Collective.
    pub fn take_peaks(&mut self, count: usize) -> Result<Vec<f64>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        let mut words = self.comm.or_abort(self.backend.read(&self.peaks, 0..count))?.into_owned();
        self.comm.or_abort(self.backend.write(&mut self.peaks, 0, &vec![0; count]))?;
        self.comm.max_each(&mut words);
        Ok(words.into_iter().map(f64::from_bits).collect())
    }

    pub fn swap(&mut self, one: Bank, other: Bank) {
        self.banks.0.swap(one as usize, other as usize);
    }
}

//! The GPU backend, which prints each pass as a kernel.
//!
//! A pass that recurs is *marched*: its stages stay on the chip, in the shape that a cost model chooses. One that runs
//! seldom, or has too many stages for that, gets the *plain* kernel.

mod choice;
mod cost;
mod march;
mod plain;
mod printer;
mod program;
mod schedule;
mod shape;
mod work;

use self::choice::choose;
use self::cost::Estimator;
use self::march::March;
use self::plain::Plain;
pub use self::plain::SCRATCH_BYTES;
use self::program::Arguments;
use self::schedule::Schedule;
use crate::kernels::{Kernels, Launch};
use crate::pass::{Leaf, Pass};
use halite_base::Result;
use halite_device::Real;
use halite_device::cuda::{Cuda, DeviceBuffer, Stream};
use halite_exchange::Part;
use halite_grid::{Block, Region, X, Y, Z};

enum Method<T: Real> {
    March(March<T>),
    Plain(Box<Plain<T>>),
}

pub struct CudaKernels<T: Real> {
    method: Method<T>,
    arguments: Arguments<T>,
    /// How many values of each bank, and how many peaks, the pass reaches.
    bank_lengths: [usize; 6],
    peaks: usize,
    /// What `arguments` points to.
    _profiles: [DeviceBuffer<T>; 3],
}

/// The pass with y and z swapped. Kernels march along z, and a 2D lattice lies in memory as if its y were z.
fn turned(mut pass: Pass) -> Pass {
    for leaf in &mut pass.leaves {
        if let Leaf::Read { offset, .. } = leaf {
            offset.swap(Y, Z);
        }
    }
    for stage in &mut pass.stages {
        stage.ghosts.swap(Y, Z);
        stage.rim.swap(Y, Z);
        stage.depth.swap(Y, Z);
    }
    pass.profiles.iter_mut().for_each(|profile| profile.axis = [X, Z, Y][profile.axis]);
    pass
}

/// The values of the profiles along one axis, in the order of the pass.
fn profile_tables<T: Real>(pass: &Pass, block: &Block, axis: usize, margin: usize) -> Vec<T> {
    let along = (0..pass.profiles.len()).filter(|&profile| pass.profiles[profile].axis == axis);
    along.flat_map(|profile| pass.profile_values(profile, block, margin)).map(T::from_f64).collect()
}

fn bank_lengths(pass: &Pass, block: &Block) -> [usize; 6] {
    let loaded = pass.stages.iter().filter_map(|stage| stage.source.array());
    let mut lengths = [0; 6];
    for array in loaded.chain(pass.stores.iter().map(|&(array, _)| array)) {
        let length = &mut lengths[array.bank as usize];
        *length = (array.index + 1).saturating_mul(block.stored()).max(*length);
    }
    lengths
}

impl<T: Real> Kernels<Cuda, T> for CudaKernels<T> {
    fn steps_per_pass(
        cuda: &Cuda,
        pass_of: &dyn Fn(usize) -> Pass,
        mut size: [usize; 3],
        most: usize,
    ) -> usize {
        if let Some(wanted) = std::env::var("HALITE_STEPS_PER_PASS").ok().and_then(|it| it.parse().ok()) {
            return most.min(wanted);
        }
        let is_flat = size[Z] == 1 && pass_of(1).rim()[Z] == 0;
        if is_flat {
            size.swap(Y, Z);
        }
        let estimator = Estimator::new::<T>(cuda.gpu(), size);
        let passes: Vec<Pass> = (1..=most)
            .map(|steps| if is_flat { turned(pass_of(steps)) } else { pass_of(steps) })
            .take_while(|pass| !estimator.estimates(&Schedule::of(pass)).is_empty())
            .collect();
        let schedules: Vec<_> = passes.iter().map(Schedule::of).collect();
        // A kernel that fails to compile does so again in `new`, where all ranks hear of it.
        choose::<T>(cuda, &estimator, &schedules).ok().flatten().map_or(0, |choice| choice.place + 1)
    }

    fn new(cuda: &Cuda, pass: &Pass, block: &Block, mut parts: [Vec<Region>; 2]) -> Result<Self> {
        let (mut pass, mut block) = (pass.clone(), *block);
        if block.grid.dimensions == 2 {
            pass = turned(pass);
            block.axes.swap(Y, Z);
            for region in parts.iter_mut().flatten() {
                region.start.swap(Y, Z);
                region.end.swap(Y, Z);
            }
        }
        parts.iter_mut().for_each(|regions| regions.retain(|region| !region.is_empty()));
        let rim = pass.rim();
        assert!((0..3).all(|axis| block.axes[axis].halo == 0 || rim[axis] as isize <= block.axes[axis].halo));

        let margin = rim.into_iter().max().unwrap_or(0);
        let [x, y, z] =
            [X, Y, Z].map(|axis| DeviceBuffer::holding(cuda, &profile_tables(&pass, &block, axis, margin)));
        let profiles = [x?, y?, z?];

        let estimator = Estimator::new::<T>(cuda.gpu(), block.local().size()).stored_as(&block);
        let schedules = Vec::from_iter(pass.recurs.then(|| Schedule::of(&pass)));
        let method = match choose(cuda, &estimator, &schedules)? {
            Some(it) => {
                Method::March(March::new(cuda, &schedules[0], (it.kernel, it.estimate), &block, &parts)?)
            }
            None => Method::Plain(Box::new(Plain::new(cuda, &pass, &block, &parts)?)),
        };
        Ok(Self {
            method,
            arguments: Arguments::new(&block, &profiles, margin),
            bank_lengths: bank_lengths(&pass, &block),
            peaks: pass.peaks.len(),
            _profiles: profiles,
        })
    }

    fn run(&mut self, launch: &mut Launch<'_, Cuda, T>, part: Part<'_, Stream>) -> Result<()> {
        let banks = &launch.banks.0;
        assert!(banks.iter().zip(self.bank_lengths).all(|(bank, length)| bank.len() >= length));
        assert!(self.peaks == 0 || launch.first_peak + self.peaks <= launch.peaks.len());
        let arguments = Arguments {
            banks: banks.each_ref().map(DeviceBuffer::pointer),
            seed: launch.seed,
            step: launch.step,
            ..self.arguments
        };
        let peaks = launch.peaks.pointer().offset(launch.first_peak);
        #[allow(unsafe_code)]
        // SAFETY: the banks hold the pass's arrays, with halos as deep as its rim, and there is a word for each peak.
        // The two parts write different cells, and the interior is too far in to read the halos that arrive meanwhile.
        unsafe {
            match &self.method {
                Method::March(march) => march.queue(arguments, launch.scalars, &part),
                Method::Plain(plain) => plain.queue(arguments, launch.scalars, peaks, &part),
            }
        }
    }
}

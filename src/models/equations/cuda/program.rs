//! Compiling a printed kernel, and giving it its numbers. The twin of `kernels/equations/pass.cuh`.

#![allow(unsafe_code)]

use crate::kernels::MAX_SCALARS;
use halite_base::Result;
use halite_device::cuda::{
    BlockLayout, Cuda, CudaType, DeviceBuffer, Kernel, Launch, Pointer, Program, Stream,
};
use halite_device::{Real, mirror};
use halite_grid::Block;

/// A launch copies all of a kernel's parameters, so most kernels get a short list of numbers. The long one fills the 4 KB.
const FEW_NUMBERS: usize = 32;
pub const MOST_NUMBERS: usize = MAX_SCALARS + 48;

mirror! {
    pub struct Arguments<T> as Arguments {
        pub block: BlockLayout,
        pub banks: [Pointer<T>; 6],
        pub array_size: i64,
        pub profiles: [Pointer<T>; 3],
        pub profile_margin: i32,
        pub seed: u64,
        pub step: u64,
    }

    struct Numbers<Values> as Numbers {
        at: Values,
    }
}

impl<T: Real> Arguments<T> {
    /// Without what changes from launch to launch.
    pub fn new(block: &Block, profiles: &[DeviceBuffer<T>; 3], profile_margin: usize) -> Self {
        Self {
            block: block.into(),
            banks: [Pointer::NULL; 6],
            array_size: block.stored() as i64,
            profiles: profiles.each_ref().map(DeviceBuffer::pointer),
            profile_margin: profile_margin as i32,
            seed: 0,
            step: 0,
        }
    }
}

/// The text of `compute`, and the numbers that it takes: room for the scalars, and then constants.
pub struct Printed {
    pub text: String,
    pub numbers: Vec<f64>,
}

type With<T, Work, const N: usize> = Kernel<(Arguments<T>, Numbers<[T; N]>, Work)>;

enum Variant<T: Real, Work> {
    Few(With<T, Work, FEW_NUMBERS>),
    Many(With<T, Work, MOST_NUMBERS>),
}

/// `Work` is the parameter that tells it which cells to take.
pub struct PrintedKernel<T: Real, Work> {
    kernel: Variant<T, Work>,
    numbers: Vec<T>,
}

impl<T: Real, Work: CudaType> PrintedKernel<T, Work> {
    pub fn load(cuda: &Cuda, program: Program, printed: Printed, shared_bytes: usize) -> Result<Self> {
        let program = program.with_generated("equations/printed.cuh", printed.text);
        let kernel = if printed.numbers.len() <= FEW_NUMBERS {
            let program = program.define("NUMBERS", FEW_NUMBERS as i64);
            Variant::Few(Kernel::load(cuda, program, "pass")?.with_shared_bytes(shared_bytes)?)
        } else {
            let program = program.define("NUMBERS", MOST_NUMBERS as i64);
            Variant::Many(Kernel::load(cuda, program, "pass")?.with_shared_bytes(shared_bytes)?)
        };
        Ok(Self { kernel, numbers: printed.numbers.into_iter().map(T::from_f64).collect() })
    }

    pub fn resident_blocks(&self, threads: usize) -> Result<usize> {
        match &self.kernel {
            Variant::Few(kernel) => kernel.resident_blocks(threads),
            Variant::Many(kernel) => kernel.resident_blocks(threads),
        }
    }

    /// Each thread's registers, and the bytes that did not fit in them.
    pub fn registers(&self) -> Result<[usize; 2]> {
        match &self.kernel {
            Variant::Few(kernel) => kernel.registers(),
            Variant::Many(kernel) => kernel.registers(),
        }
    }

    fn numbers<const N: usize>(&self, scalars: &[T]) -> Numbers<[T; N]> {
        let mut at = [T::ZERO; N];
        at[..self.numbers.len()].copy_from_slice(&self.numbers);
        at[..scalars.len()].copy_from_slice(scalars);
        Numbers { at }
    }

    /// # Safety
    /// As for `Kernel::launch`.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        launch: Launch,
        (arguments, scalars, work): (Arguments<T>, &[T], Work),
    ) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            match &self.kernel {
                Variant::Few(kernel) => {
                    kernel.launch(stream, launch, (arguments, self.numbers(scalars), work))
                }
                Variant::Many(kernel) => {
                    kernel.launch(stream, launch, (arguments, self.numbers(scalars), work))
                }
            }
        }
    }
}

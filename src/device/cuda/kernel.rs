//! Loading and launching kernels.

use std::ffi::{CString, c_void};
use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::{result, sys};

use super::{Cuda, Gpu, OrCuda, Parameters, Program, Stream, blocking, cache};
use halite_base::Result;

pub struct Module {
    raw: sys::CUmodule,
    gpu: Arc<Gpu>,
}

// SAFETY: the driver lets any thread use a module, and the handle itself never changes.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

impl Module {
    /// Loads `program` from the cache, or else compiles and caches it.
    pub fn load(cuda: &Cuda, program: &Program) -> Result<Arc<Self>> {
        let architecture = cuda.gpu().architecture;
        let fingerprint = program.fingerprint(cuda.kernels, architecture)?;
        if let Some(Ok(module)) = cache::load(fingerprint).map(|image| Self::from_image(cuda, &image)) {
            log::debug!("{} comes from the kernel cache", program.path);
            return Ok(module);
        }
        log::debug!("compiling {}", program.path);
        let image = program.compile(cuda.kernels, architecture)?;
        cache::store(fingerprint, &image);
        Self::from_image(cuda, &image)
    }

    fn from_image(cuda: &Cuda, image: &[u8]) -> Result<Arc<Self>> {
        // SAFETY: the image is NVRTC's output, whole.
        let raw = blocking(|| unsafe { result::module::load_data(image.as_ptr().cast()) })
            .or_cuda("load a kernel")?;
        Ok(Arc::new(Self { raw, gpu: cuda.gpu.clone() }))
    }

    /// # Safety
    /// The program must have been `expecting` this kernel with these parameters.
    pub unsafe fn find<P>(self: &Arc<Self>, name: &'static str) -> Result<Kernel<P>> {
        let c_name = CString::new(name).expect("kernel names hold no NUL");
        // SAFETY: the module is live, and the kernel keeps it so.
        let raw =
            unsafe { result::module::get_function(self.raw, c_name) }.or_cuda(format_args!("find {name}"))?;
        Ok(Kernel { raw, name, shared_bytes: 0, module: self.clone(), parameters: PhantomData })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: no kernel of it is left.
        blocking(|| unsafe { result::module::unload(self.raw) }).ok();
    }
}

/// Declares the kernels of one source file as a struct, with a field for each and a function `load(cuda, program)`.
///
/// ```no_run
/// # use halite_device::cuda::Pointer;
/// halite_device::kernels! {
///     struct Axpy<T> {
///         add_scaled(factor: T, from: Pointer<T>, to: Pointer<T>, count: u64),
///     }
/// }
/// ```
#[macro_export]
macro_rules! kernels {
    ($(#[$note:meta])* $visibility:vis struct $name:ident $(<$generic:ident>)? {
        $($(#[$doc:meta])* $kernel:ident($($parameter:ident: $kind:ty),* $(,)?)),* $(,)?
    }) => {
        $(#[$note])*
        $visibility struct $name $(<$generic: $crate::Real>)? {
            $($(#[$doc])* pub $kernel: $crate::cuda::Kernel<($($kind,)*)>),*
        }

        impl $(<$generic: $crate::Real>)? $name $(<$generic>)? {
            pub fn load(cuda: &$crate::cuda::Cuda, program: $crate::cuda::Program) -> halite_base::Result<Self> {
                let program = program$(.expecting::<($($kind,)*)>(stringify!($kernel)))*;
                let module = $crate::cuda::Module::load(cuda, &program)?;
                #[allow(unsafe_code)]
                // SAFETY: the program compiled, so each kernel has the parameters that were expected of it.
                Ok(unsafe { Self { $($kernel: module.find(stringify!($kernel))?),* } })
            }
        }
    };
}

/// Thread blocks in the grid, and threads in a block, along x and y.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub blocks: [usize; 2],
    pub threads: [usize; 2],
}

impl Launch {
    /// A thread for each of `count` items.
    pub fn over(count: usize, threads: usize) -> Self {
        Self { blocks: [count.div_ceil(threads), 1], threads: [threads, 1] }
    }

    /// The part of a launch that is the same for all parameters, and so is compiled once.
    unsafe fn queue(
        self,
        (kernel, name, shared_bytes): (sys::CUfunction, &str, u32),
        stream: &Stream,
        arguments: &mut [*mut c_void],
    ) -> Result<()> {
        let [blocks, threads] = [self.blocks, self.threads].map(|sides| {
            let [x, y] = sides.map(|count| u32::try_from(count).unwrap_or(u32::MAX));
            (x, y, 1)
        });
        if self.blocks.contains(&0) {
            return Ok(());
        }
        // SAFETY: the kernel is live, and the driver copies the arguments before it returns.
        blocking(|| unsafe {
            result::launch_kernel(kernel, blocks, threads, shared_bytes, stream.raw(), arguments)
        })
        .or_cuda(format_args!("launch {name}"))
    }
}

/// A kernel whose parameters are known to be the tuple `P`.
///
/// ```compile_fail
/// # use halite_device::cuda::{Kernel, Launch, Pointer, Stream};
/// # fn misuse(kernel: Kernel<(Pointer<f64>, u32)>, stream: Stream, values: Pointer<f32>) {
/// unsafe { kernel.launch(&stream, Launch::over(8, 8), (values, 8)) };
/// # }
/// ```
pub struct Kernel<P> {
    raw: sys::CUfunction,
    name: &'static str,
    shared_bytes: u32,
    module: Arc<Module>,
    parameters: PhantomData<P>,
}

// SAFETY: as for its module. It holds no value of `P`.
unsafe impl<P> Send for Kernel<P> {}
// SAFETY: as above.
unsafe impl<P> Sync for Kernel<P> {}

impl<P: Parameters> Kernel<P> {
    /// For a program of which one kernel is needed. [`kernels!`](crate::kernels) loads several.
    pub fn load(cuda: &Cuda, program: Program, name: &'static str) -> Result<Self> {
        let module = Module::load(cuda, &program.expecting::<P>(name))?;
        // SAFETY: the program compiled, so the kernel has the parameters that were expected of it.
        unsafe { module.find(name) }
    }

    /// Queues the kernel, unless its grid is empty.
    ///
    /// # Safety
    /// With this grid and these arguments, the kernel must reach only memory that is allocated, and that
    /// work on other streams does not write meanwhile. Freeing a buffer waits for the kernel.
    pub unsafe fn launch(&self, stream: &Stream, launch: Launch, mut arguments: P) -> Result<()> {
        let mut addresses = arguments.addresses();
        // SAFETY: the arguments have the kernel's types, and the caller vouches for their values.
        unsafe { launch.queue((self.raw, self.name, self.shared_bytes), stream, addresses.as_mut()) }
    }
}

impl<P> Kernel<P> {
    /// Gives each thread block this much dynamic shared memory.
    pub fn with_shared_bytes(self, bytes: usize) -> Result<Self> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the kernel is live.
        unsafe { sys::cuFuncSetAttribute(self.raw, limit, bytes as i32) }
            .result()
            .or_cuda(format_args!("give {} its shared memory", self.name))?;
        Ok(Self { shared_bytes: bytes as u32, ..self })
    }

    /// Each thread's registers, and the bytes that did not fit in them.
    pub fn registers(&self) -> Result<[usize; 2]> {
        use sys::CUfunction_attribute::{CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CU_FUNC_ATTRIBUTE_NUM_REGS};
        let attribute = |attribute| {
            // SAFETY: the kernel is live.
            let value = unsafe { result::function::get_function_attribute(self.raw, attribute) };
            value.or_cuda("tell a kernel's registers").map(|value| value as usize)
        };
        Ok([attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?, attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?])
    }

    /// The share of the GPU's threads that this kernel can keep resident.
    pub fn occupancy(&self, threads: usize) -> Result<f64> {
        let gpu = &self.module.gpu;
        Ok((self.resident_blocks(threads)? * threads.next_multiple_of(32)) as f64
            / (gpu.multiprocessors * gpu.threads_per_multiprocessor) as f64)
    }

    /// How many thread blocks of this kernel the GPU runs at once.
    pub fn resident_blocks(&self, threads: usize) -> Result<usize> {
        // SAFETY: the kernel is live.
        let each = unsafe {
            result::occupancy::max_active_block_per_multiprocessor(
                self.raw,
                threads as i32,
                self.shared_bytes as usize,
            )
        };
        Ok(each.or_cuda("tell a kernel's occupancy")?.max(1) as usize * self.module.gpu.multiprocessors)
    }
}

//! Loading and launching kernels.

use std::ffi::{CString, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::rc::Rc;

use cudarc::driver::{result, sys};

use super::{Context, Cuda, OrCuda, Program, Stream, cache};
use halite_base::Result;

pub struct Module {
    raw: sys::CUmodule,
    context: Rc<Context>,
}

impl Module {
    /// Loads `program` from the cache, or else compiles and caches it.
    pub fn load(cuda: &Cuda, program: &Program) -> Result<Rc<Self>> {
        let architecture = cuda.gpu().architecture;
        let fingerprint = program.fingerprint(cuda.kernels, architecture)?;
        if let Some(Ok(module)) = cache::load(fingerprint).map(|image| Self::from_image(cuda, &image)) {
            log::debug!("{} comes from the kernel cache", program.name());
            return Ok(module);
        }
        log::debug!("compiling {}", program.name());
        let image = program.compile(cuda.kernels, architecture)?;
        cache::store(fingerprint, &image);
        Self::from_image(cuda, &image)
    }

    fn from_image(cuda: &Cuda, image: &[u8]) -> Result<Rc<Self>> {
        // SAFETY: the image is NVRTC's output, whole.
        let raw = unsafe { result::module::load_data(image.as_ptr().cast()) }.or_cuda("load a kernel")?;
        Ok(Rc::new(Self { raw, context: cuda.context.clone() }))
    }

    pub fn kernel(self: &Rc<Self>, name: &'static str) -> Result<Kernel> {
        let c_name = CString::new(name).expect("kernel names hold no NUL");
        // SAFETY: the module is live, and the kernel keeps it so.
        let raw =
            unsafe { result::module::get_function(self.raw, c_name) }.or_cuda(format_args!("find {name}"))?;
        Ok(Kernel { raw, name, shared_bytes: 0, module: self.clone() })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: no kernel of it is left.
        unsafe { result::module::unload(self.raw) }.ok();
    }
}

/// A kernel's argument: a value laid out as the kernel declares it.
#[repr(transparent)]
pub struct Argument<'a>(*mut c_void, PhantomData<&'a ()>);

impl<'a, T: Copy> From<&'a T> for Argument<'a> {
    fn from(value: &'a T) -> Self {
        Self(std::ptr::from_ref(value).cast_mut().cast(), PhantomData)
    }
}

/// For all of a kernel's arguments.
const MAX_ARGUMENT_BYTES: usize = 4096;

/// An array whose elements the kernel declares shorter than the host does.
#[repr(align(8))]
pub struct Shortened([MaybeUninit<u8>; MAX_ARGUMENT_BYTES]);

impl Shortened {
    pub fn new<T: Copy>(elements: &[T], bytes: usize) -> Self {
        // SAFETY: any bytes are a `MaybeUninit`, padding included.
        let whole = unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) };
        let mut packed = [MaybeUninit::uninit(); MAX_ARGUMENT_BYTES];
        for (n, element) in whole.chunks(size_of::<T>()).enumerate() {
            packed[n * bytes..][..bytes].copy_from_slice(&element[..bytes]);
        }
        Self(packed)
    }

    pub fn argument(&self) -> Argument<'_> {
        Argument(self.0.as_ptr().cast_mut().cast(), PhantomData)
    }
}

/// `launch!(kernel, stream, launch; arguments…)` queues a kernel.
#[macro_export]
macro_rules! launch {
    ($kernel:expr, $stream:expr, $launch:expr; $($argument:expr),* $(,)?) => {
        $kernel.launch($stream, $launch, &mut [$((&$argument).into()),*])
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
}

pub struct Kernel {
    raw: sys::CUfunction,
    name: &'static str,
    shared_bytes: u32,
    module: Rc<Module>,
}

impl Kernel {
    /// Gives each thread block this much dynamic shared memory.
    pub fn with_shared_bytes(self, bytes: usize) -> Result<Self> {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the kernel is live.
        unsafe { sys::cuFuncSetAttribute(self.raw, limit, bytes as i32) }
            .result()
            .or_cuda(format_args!("give {} its shared memory", self.name))?;
        Ok(Self { shared_bytes: bytes as u32, ..self })
    }

    /// Queues the kernel, unless its grid is empty. Rust cannot check `arguments` against the
    /// kernel's declaration; the tests that run every kernel beside its Rust twin do.
    pub fn launch(&self, stream: &Stream, launch: Launch, arguments: &mut [Argument<'_>]) -> Result<()> {
        let count = |n: usize| u32::try_from(n).unwrap_or(u32::MAX);
        let ([blocks_x, blocks_y], [threads_x, threads_y]) =
            (launch.blocks.map(count), launch.threads.map(count));
        if blocks_x == 0 || blocks_y == 0 {
            return Ok(());
        }
        let (arguments, no_extra) = (arguments.as_mut_ptr().cast(), std::ptr::null_mut());
        // SAFETY: the driver copies the arguments before it returns, and the kernel is our own source.
        let status = unsafe {
            sys::cuLaunchKernel(
                self.raw,
                blocks_x,
                blocks_y,
                1,
                threads_x,
                threads_y,
                1,
                self.shared_bytes,
                stream.raw(),
                arguments,
                no_extra,
            )
        };
        status.result().or_cuda(format_args!("launch {}", self.name))
    }

    /// The share of the GPU's threads that this kernel can keep resident.
    pub fn occupancy(&self, threads: usize) -> Result<f64> {
        let gpu = &self.module.context.gpu;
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
        Ok(each.or_cuda("tell a kernel's occupancy")?.max(1) as usize
            * self.module.context.gpu.multiprocessors)
    }
}

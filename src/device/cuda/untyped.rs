//! Launches whose arguments nothing checks, for the kernels that have no signature yet.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::rc::Rc;

use halite_base::Result;

use super::{DeviceBuffer, Kernel, Launch, Module, Pointer, Stream};

pub type Address = Pointer<u8>;
pub struct Untyped;

impl Address {
    pub fn advanced(self, bytes: usize) -> Self {
        self.offset(bytes)
    }
}

impl<T> DeviceBuffer<T> {
    pub fn address(&self) -> Address {
        self.pointer().cast()
    }
}

impl Module {
    pub fn kernel(self: &Rc<Self>, name: &'static str) -> Result<Kernel> {
        // SAFETY: nothing is promised of the parameters.
        unsafe { self.find(name) }
    }
}

impl Kernel<Untyped> {
    pub fn launch(&self, stream: &Stream, launch: Launch, arguments: &mut [Argument<'_>]) -> Result<()> {
        // SAFETY: the kernel is our own source.
        unsafe { self.launch_at(stream, launch, arguments.as_mut_ptr().cast()) }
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

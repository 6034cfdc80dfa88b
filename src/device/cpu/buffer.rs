//! Large arrays in host memory.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use bytemuck::Pod;
use memmap2::MmapMut;

use halite_base::{Context, Result, text};
use halite_comm::MessageMemory;

/// Page-aligned values, on huge pages where the system has them. Unlike a `Vec`, it reports a
/// failed allocation.
pub struct HostBuffer<T> {
    map: MmapMut,
    values: PhantomData<T>,
}

impl<T: Pod> HostBuffer<T> {
    pub fn zeros(length: usize) -> Result<Self> {
        let bytes = length.saturating_mul(size_of::<T>());
        let map = MmapMut::map_anon(bytes).or_fail(format_args!(
            "cannot allocate {}; use more nodes or a smaller grid",
            text::bytes(bytes as u64)
        ))?;
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::HugePage).ok();
        Ok(Self { map, values: PhantomData })
    }
}

macro_rules! atomic {
    ($($plain:ty = $atomic:ty),*) => {$(
        impl HostBuffer<$plain> {
            /// For threads that change the values together.
            pub fn atomics(&mut self) -> &[$atomic] {
                // SAFETY: an atomic has its integer's size and bits, a page's alignment serves it, and the values are borrowed alone.
                unsafe { std::slice::from_raw_parts(self.as_mut_ptr().cast(), self.len()) }
            }
        }
    )*};
}

atomic!(u8 = AtomicU8, u32 = AtomicU32, u64 = AtomicU64);

impl<T: Pod> Deref for HostBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map)
    }
}

impl<T: Pod> DerefMut for HostBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map)
    }
}

// SAFETY: a mapping stays in place until it is dropped.
unsafe impl<T> MessageMemory for HostBuffer<T> {
    const ON_HOST: bool = true;

    fn address(&mut self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    fn bytes(&self) -> usize {
        self.map.len()
    }
}

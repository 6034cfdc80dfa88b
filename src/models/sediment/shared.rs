//! Arrays whose cells any of the CPU's threads may read and write, as a GPU's threads do.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Fields one after another. Relaxed atomics compile to plain loads and stores.
pub struct Shared<'a, Atomic = AtomicU64> {
    values: &'a [Atomic],
    field: usize,
}

macro_rules! shared {
    ($new:ident, $value:ty, $atomic:ty) => {
        impl Copy for Shared<'_, $atomic> {}

        impl Clone for Shared<'_, $atomic> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<'a> Shared<'a, $atomic> {
            /// Each field has `field` values.
            pub fn $new(values: &'a mut [$value], field: usize) -> Self {
                let start = values.as_mut_ptr().cast::<$atomic>();
                assert!(start.is_aligned());
                // SAFETY: the atomics have the values' size, are aligned, take any bits, and keep the only borrow.
                Self { values: unsafe { std::slice::from_raw_parts(start, values.len()) }, field }
            }

            #[inline(always)]
            pub fn get(self, index: usize, at: usize) -> $value {
                bytemuck::cast(self.values[index * self.field + at].load(Relaxed))
            }

            #[inline(always)]
            pub fn set(self, index: usize, at: usize, value: $value) {
                self.values[index * self.field + at].store(bytemuck::cast(value), Relaxed);
            }
        }
    };
}

shared!(numbers, f64, AtomicU64);
shared!(words, u32, AtomicU32);

/// An input field, or its one value if it is not stored.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a [f64], pub f64);

impl Input<'_> {
    #[inline(always)]
    pub fn at(self, at: usize) -> f64 {
        self.0.get(at).copied().unwrap_or(self.1)
    }
}

//! The number types that physics is written for.

use std::fmt::Debug;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::cpu::simd::Vectorize;
use super::cuda::CudaType;
use halite_grid::Precision;

/// A real number, or a vector of them. Rust never fuses operations by itself, so a formula
/// gives the same bits for every implementation.
pub trait Number: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// `self * factor + term`, rounded once.
    fn fma(self, factor: Self, term: Self) -> Self;
}

pub trait Real:
    Number
    + Div<Output = Self>
    + PartialOrd
    + Neg<Output = Self>
    + Vectorize
    + CudaType
    + bytemuck::Pod
    + Debug
    + Send
    + Sync
{
    const PRECISION: Precision;
    const EPSILON: f64;
    const ZERO: Self;
    const ONE: Self;

    fn from_f64(value: f64) -> Self;
    fn from_f32(value: f32) -> Self;
    fn to_f64(self) -> f64;
    fn is_finite(self) -> bool;
    fn is_nan(self) -> bool;
}

macro_rules! real {
    ($type:ty, $precision:expr) => {
        impl Number for $type {
            #[inline(always)]
            fn fma(self, factor: Self, term: Self) -> Self {
                self.mul_add(factor, term)
            }
        }

        impl Real for $type {
            const PRECISION: Precision = $precision;
            const EPSILON: f64 = <$type>::EPSILON as f64;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                value.into()
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                <$type>::is_nan(self)
            }

            #[inline(always)]
            fn is_finite(self) -> bool {
                self.abs() < Self::INFINITY
            }
        }
    };
}

real!(f32, Precision::F32);
real!(f64, Precision::F64);

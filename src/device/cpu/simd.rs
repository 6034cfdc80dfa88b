//! Running one generic loop with the vector instructions that this processor has.

use std::marker::PhantomData;
use std::ops::{Add, Mul, Sub};

use fearless_simd::{Level, SimdBase, SimdFloat, dispatch, f32x4, f64x2, u8x16, u8x32};

use crate::{Number, Real};

/// Vector widths, narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Simd {
    Scalar,
    /// 128 bits: SSE, or NEON on Arm.
    Sse,
    Avx2,
    Avx512,
}

/// The most lanes that any vector has.
pub const MAX_LANES: usize = 16;

impl Simd {
    pub fn widest() -> Self {
        #[cfg(target_arch = "x86_64")]
        match Level::new() {
            Level::Avx512(_) => return Self::Avx512,
            Level::Avx2(_) => return Self::Avx2,
            _ => {}
        }
        if cfg!(target_arch = "x86_64") { Self::Scalar } else { Self::Sse }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Scalar => "scalar",
            Self::Sse if cfg!(target_arch = "aarch64") => "neon",
            Self::Sse => "sse",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }
}

/// Makes vectors of `N` values of `T`. Having one proves that the processor can use them.
pub trait Lanes<T, const N: usize>: Copy {
    type Vector: Number;

    fn splat(self, value: T) -> Self::Vector;
    fn load(self, values: &[T; N]) -> Self::Vector;
    fn store(self, vector: Self::Vector, values: &mut [T; N]);
    fn negative(self, vector: Self::Vector) -> Self::Vector;
    fn quotient(self, dividend: Self::Vector, divisor: Self::Vector) -> Self::Vector;
}

/// A loop to be compiled once for each vector width. `run`, and all that it calls, must be
/// `#[inline(always)]`, or it is compiled without the wider instructions.
pub trait VectorLoop<T> {
    type Output;

    fn run<L: Lanes<T, N>, const N: usize>(self, lanes: L) -> Self::Output;
}

pub trait Vectorize: Sized {
    /// Runs `work` with vectors no wider than `simd`.
    fn vectorize<W: VectorLoop<Self>>(simd: Simd, work: W) -> W::Output;
}

/// Runs plain code where the compiler may use this processor's vectors and fused multiply-add. The
/// closure, and all that it calls, must be `#[inline(always)]`.
pub fn widened<R>(simd: Simd, work: impl FnOnce() -> R) -> R {
    // Not through `Vectorize`, whose copy for each lane count would be the same code again.
    #[cfg(target_arch = "x86_64")]
    {
        use fearless_simd::Simd as _;
        let level = Level::new();
        match (simd, level.as_avx512(), level.as_avx2()) {
            (Simd::Avx512, Some(token), _) => return token.vectorize(work),
            (Simd::Avx2 | Simd::Avx512, _, Some(token)) => return token.vectorize(work),
            _ => {}
        }
    }
    let _ = simd;
    work()
}

/// Sets two `entries` for each byte, by its low and then its high four bits. No compiler finds the shuffle that does this.
pub fn look_up_nibbles(simd: Simd, table: [u8; 16], bytes: &[[u8; 32]], entries: &mut [[u8; 64]]) {
    #[inline(always)]
    fn shuffle<S: fearless_simd::Simd>(
        token: S,
        table: [u8; 16],
        bytes: &[[u8; 32]],
        entries: &mut [[u8; 64]],
    ) {
        let table = u8x32::block_splat(u8x16::load_array(token, table));
        for (&bytes, entries) in bytes.iter().zip(entries) {
            let bytes = u8x32::load_array(token, bytes);
            let (first, second) = (bytes & 15).interleave(bytes >> 4);
            table.swizzle_dyn_within_blocks(first).store_slice(&mut entries[..32]);
            table.swizzle_dyn_within_blocks(second).store_slice(&mut entries[32..]);
        }
    }
    let level = if simd == Simd::Scalar { Level::baseline() } else { Level::new() };
    dispatch!(level, token => shuffle(token, table, bytes, entries))
}

macro_rules! vectorize {
    ($real:ty, $narrow:ident, $medium:ident, $wide:ident, $lanes:literal) => {
        impl Vectorize for $real {
            fn vectorize<W: VectorLoop<Self>>(simd: Simd, work: W) -> W::Output {
                let level = Level::new();
                #[cfg(target_arch = "x86_64")]
                {
                    use fearless_simd::{$medium, $wide};
                    // Narrower vectors keep AVX2's fused multiply-add, which is slow to imitate.
                    match (simd, level.as_avx512(), level.as_avx2()) {
                        (Simd::Avx512, Some(token), _) => return run::<_, $wide<_>, _, { 4 * $lanes }>(token, work),
                        (Simd::Avx2 | Simd::Avx512, _, Some(token)) => {
                            return run::<_, $medium<_>, _, { 2 * $lanes }>(token, work);
                        }
                        (Simd::Sse, _, Some(token)) => return run::<_, $narrow<_>, _, $lanes>(token, work),
                        (Simd::Scalar, _, Some(token)) => return run_scalar(token, work),
                        _ => {}
                    }
                }
                let _ = level;
                dispatch!(Level::baseline(), token => {
                    // Without a fused multiply-add, vectors would only imitate it lane by lane.
                    #[cfg(not(target_arch = "x86_64"))]
                    if simd > Simd::Scalar {
                        return run::<_, $narrow<_>, _, $lanes>(token, work);
                    }
                    run_scalar(token, work)
                })
            }
        }
    };
}

vectorize!(f32, f32x4, f32x8, f32x16, 4);
vectorize!(f64, f64x2, f64x4, f64x8, 2);

fn run<S: fearless_simd::Simd, V: SimdFloat<S>, W: VectorLoop<V::Element>, const N: usize>(
    token: S,
    work: W,
) -> W::Output {
    token.vectorize(
        #[inline(always)]
        || work.run::<_, N>(VectorLanes::<S, V>(token, PhantomData)),
    )
}

fn run_scalar<S: fearless_simd::Simd, T: Real, W: VectorLoop<T>>(token: S, work: W) -> W::Output {
    token.vectorize(
        #[inline(always)]
        || work.run(OneLane),
    )
}

#[derive(Clone, Copy)]
struct OneLane;

impl<T: Real> Lanes<T, 1> for OneLane {
    type Vector = T;

    #[inline(always)]
    fn splat(self, value: T) -> T {
        value
    }

    #[inline(always)]
    fn load(self, values: &[T; 1]) -> T {
        values[0]
    }

    #[inline(always)]
    fn store(self, value: T, values: &mut [T; 1]) {
        // Keeps the compiler from vectorizing the loop after all.
        std::hint::black_box(());
        values[0] = value;
    }

    #[inline(always)]
    fn negative(self, value: T) -> T {
        -value
    }

    #[inline(always)]
    fn quotient(self, dividend: T, divisor: T) -> T {
        dividend / divisor
    }
}

#[derive(Clone, Copy)]
struct VectorLanes<S, V>(S, PhantomData<V>);

#[derive(Clone, Copy)]
struct Vector<S, V>(V, PhantomData<S>);

impl<S: fearless_simd::Simd, V: SimdFloat<S>, const N: usize> Lanes<V::Element, N> for VectorLanes<S, V> {
    type Vector = Vector<S, V>;

    #[inline(always)]
    fn splat(self, value: V::Element) -> Self::Vector {
        Vector(V::splat(self.0, value), PhantomData)
    }

    #[inline(always)]
    fn load(self, values: &[V::Element; N]) -> Self::Vector {
        Vector(V::from_slice(self.0, values), PhantomData)
    }

    #[inline(always)]
    fn store(self, vector: Self::Vector, values: &mut [V::Element; N]) {
        vector.0.store_slice(values);
    }

    #[inline(always)]
    fn negative(self, vector: Self::Vector) -> Self::Vector {
        Vector(-vector.0, PhantomData)
    }

    #[inline(always)]
    fn quotient(self, dividend: Self::Vector, divisor: Self::Vector) -> Self::Vector {
        Vector(dividend.0 / divisor.0, PhantomData)
    }
}

macro_rules! vector_operator {
    ($trait:ident, $method:ident) => {
        impl<S: fearless_simd::Simd, V: SimdFloat<S>> $trait for Vector<S, V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0), PhantomData)
            }
        }
    };
}

vector_operator!(Add, add);
vector_operator!(Sub, sub);
vector_operator!(Mul, mul);

impl<S: fearless_simd::Simd, V: SimdFloat<S>> Number for Vector<S, V> {
    #[inline(always)]
    fn fma(self, factor: Self, term: Self) -> Self {
        Self(self.0.mul_add_precise(factor.0, term.0), PhantomData)
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

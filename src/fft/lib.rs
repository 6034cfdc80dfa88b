//! rustfft's planner, for each precision.
//!
//! A crate that plans a transform compiles all of rustfft's algorithms, which takes longer than a whole model.
//! This one uses no other member, so it is built once, and no edit rebuilds it.

use std::sync::Arc;

use rustfft::algorithm::BluesteinsAlgorithm;
pub use rustfft::{Fft, FftDirection};
use rustfft::{FftNum, FftPlanner};

pub trait Planned: FftNum {
    /// A transform of `length`. If `padded` differs, it is Bluestein's algorithm over transforms of that length.
    fn plan(length: usize, padded: usize, direction: FftDirection) -> Arc<dyn Fft<Self>>;
}

macro_rules! planned {
    ($($real:ty),*) => {$(
        impl Planned for $real {
            #[inline(never)]
            fn plan(length: usize, padded: usize, direction: FftDirection) -> Arc<dyn Fft<Self>> {
                let inner = FftPlanner::new().plan_fft(padded, direction);
                if padded == length { inner } else { Arc::new(BluesteinsAlgorithm::new(length, inner)) }
            }
        }
    )*};
}

planned!(f32, f64);

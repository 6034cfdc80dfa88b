//! Numerical pieces that models share.

mod components;
pub mod eigen;
mod exact_sum;
mod finder;
mod fixed_point;
pub mod fourier;
pub mod gmres;
pub mod lagrange;
pub mod legendre;
pub mod normal;
pub mod random;
mod sample;
pub mod spectrum;
mod statistics;

pub use self::components::{Components, Forest};
pub use self::exact_sum::ExactSum;
pub use self::finder::{Finder, Scope};
pub use self::fixed_point::FixedPoint;
pub use self::sample::{Sampler, fill_block};
pub use self::statistics::{
    HasReducer, Statistics, Summary, cell_hash, extremes_over_ranks, from_ordered_key, sum_over_ranks,
};

//! Numerical pieces that models share.

pub mod lagrange;
pub mod random;
mod sample;
mod statistics;

pub use self::sample::{Sampler, fill_block};
pub use self::statistics::{HasReducer, Statistics, Summary, sum_over_ranks};

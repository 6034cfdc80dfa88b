//! The spectrum of a real field that ranks hold in blocks, in a box that may be sheared.
//!
//! Periodic axes get a Fourier transform and walled ones a cosine transform (DCT-II), both orthonormal.
//! The axes are taken in turn, a batch of lines at a time: the ranks along an axis transpose their parts so
//! that each has some whole lines, transform those, and transpose back. Between axes the coefficients lie in
//! a spare field, with z fastest and x slowest. The last axis's lines are handed over, and never stored.
//!
//! The line transform is our own, though the X-ray model uses rustfft and cuFFT. Those two round differently
//! from each other. Here both backends run the same `LineProgram`, so a coefficient has the same bits on any
//! machine and split, and a melt runs on a GPU without cuFFT.

mod cpu;
mod cuda;
mod layout;
mod line;
mod transformer;

pub use self::layout::{Batch, Layout, Portion};
pub use self::transformer::{HasTransformer, Spectrum};

//! cuFFT, which is loaded only when a case needs it.

use cudarc::cufft::{result, sys};
use num_complex::Complex;

use super::{Cuda, DeviceBuffer, blocking};
use crate::Real;
use halite_base::{Context, Error, Result};
use halite_grid::Precision;

/// Complex transforms of lines that lie one after another, in place and on the main stream.
pub struct LibraryFft {
    raw: sys::cufftHandle,
    precision: Precision,
    samples: usize,
    _cuda: Cuda,
}

impl LibraryFft {
    pub fn new(cuda: &Cuda, precision: Precision, length: usize, lines: usize) -> Result<Self> {
        // SAFETY: this loads NVIDIA's library, which every other call would panic without.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::refused(
                "this case needs cuFFT, which was not found; load a CUDA toolkit, put a folder with libcufft.so on \
                 LD_LIBRARY_PATH, or use --backend cpu",
            ));
        }
        let kind = match precision {
            Precision::F32 => sys::cufftType::CUFFT_C2C,
            Precision::F64 => sys::cufftType::CUFFT_Z2Z,
        };
        let what = format!("cuFFT cannot plan {lines} transforms of length {length}");
        let raw = result::plan_1d(length.try_into().or_fail(&what)?, kind, lines.try_into().or_fail(&what)?)
            .or_fail(&what)?;
        let plan = Self { raw, precision, samples: length * lines, _cuda: cuda.clone() };
        // SAFETY: both handles are live, and the plan keeps the stream so.
        unsafe { result::set_stream(raw, cuda.stream.raw().cast()) }.or_fail(&what).map(|()| plan)
    }

    /// Neither direction scales.
    pub fn launch<T: Real>(&self, lines: &DeviceBuffer<Complex<T>>, is_forward: bool) -> Result<()> {
        assert_eq!((T::PRECISION, lines.len()), (self.precision, self.samples));
        let (start, direction) = (lines.pointer().0, if is_forward { -1 } else { 1 });
        // SAFETY: the plan is live, and was made for lines of this size and precision.
        let status = blocking(|| unsafe {
            match self.precision {
                Precision::F32 => result::exec_c2c(self.raw, start as _, start as _, direction),
                Precision::F64 => result::exec_z2z(self.raw, start as _, start as _, direction),
            }
        });
        status.or_fail("cuFFT could not transform")
    }
}

impl Drop for LibraryFft {
    fn drop(&mut self) {
        // SAFETY: this is the only handle.
        unsafe { result::destroy(self.raw) }.ok();
    }
}

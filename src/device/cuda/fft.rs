//! cuFFT, which is loaded only when a case needs it.

use cudarc::cufft::{result, sys};

use super::{Cuda, Pointer, Stream};
use halite_base::{Context, Error, Result};
use halite_grid::Precision;

/// Complex transforms of lines that lie one after another, in place and on the main stream.
pub struct LibraryFft {
    raw: sys::cufftHandle,
    precision: Precision,
    _stream: Stream,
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
        let plan = Self { raw, precision, _stream: cuda.stream.clone() };
        // SAFETY: both handles are live, and the plan keeps the stream so.
        unsafe { result::set_stream(raw, cuda.stream.raw().cast()) }.or_fail(&what).map(|()| plan)
    }

    /// Neither direction scales.
    ///
    /// # Safety
    /// `lines` must have all the lines of the plan, in its precision.
    pub unsafe fn launch<T>(&self, lines: Pointer<T>, is_forward: bool) -> Result<()> {
        let direction = if is_forward { -1 } else { 1 };
        // SAFETY: the plan is live, and the caller vouches for the lines.
        let status = unsafe {
            match self.precision {
                Precision::F32 => result::exec_c2c(self.raw, lines.0 as _, lines.0 as _, direction),
                Precision::F64 => result::exec_z2z(self.raw, lines.0 as _, lines.0 as _, direction),
            }
        };
        status.or_fail("cuFFT could not transform")
    }
}

impl Drop for LibraryFft {
    fn drop(&mut self) {
        // SAFETY: this is the only handle.
        unsafe { result::destroy(self.raw) }.ok();
    }
}

//! Copies of a box between the GPU and dense host memory. Along x, everything is in bytes.

use cudarc::driver::sys;

use super::{Address, OrCuda, PinnedBuffer, Stream};
use halite_base::Result;
use halite_grid::{View, X, Y, Z};

impl Stream {
    pub fn upload_box(&self, values: &[u8], field: Address, view: View, size: [usize; 3]) -> Result<()> {
        assert_eq!(values.len(), size.iter().product::<usize>());
        self.copy_box(field, view, size, values.as_ptr().cast_mut(), true)
    }

    pub fn download_box<'a>(
        &self,
        field: Address,
        view: View,
        size: [usize; 3],
        to: &'a mut PinnedBuffer,
    ) -> Result<&'a [u8]> {
        let (start, bytes) = (to.address().0 as *mut u8, size.iter().product());
        assert!(bytes <= to.len());
        self.copy_box(field, view, size, start, false)?;
        // SAFETY: the copy has filled these bytes of a buffer that stays borrowed.
        Ok(unsafe { std::slice::from_raw_parts(start, bytes) })
    }

    /// Waits for the copy.
    fn copy_box(
        &self,
        field: Address,
        view: View,
        size: [usize; 3],
        host: *mut u8,
        upload: bool,
    ) -> Result<()> {
        use sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
        let device = field.advanced(view.start).0;
        let on_device = (CU_MEMORYTYPE_DEVICE, view.row, view.plane / view.row);
        let on_host = (CU_MEMORYTYPE_HOST, size[X], size[Y]);
        let (from, to) = if upload { (on_host, on_device) } else { (on_device, on_host) };
        let copy = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: from.0,
            srcHost: host.cast(),
            srcDevice: device,
            srcArray: std::ptr::null_mut(),
            reserved0: std::ptr::null_mut(),
            srcPitch: from.1,
            srcHeight: from.2,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: to.0,
            dstHost: host.cast(),
            dstDevice: device,
            dstArray: std::ptr::null_mut(),
            reserved1: std::ptr::null_mut(),
            dstPitch: to.1,
            dstHeight: to.2,
            WidthInBytes: size[X],
            Height: size[Y],
            Depth: size[Z],
        };
        // SAFETY: the callers checked the host's length, and the copy ends before they return.
        let status = unsafe {
            // A pitch must be under 2 GiB, which a single row has no need of.
            match (size[Y] * size[Z], upload) {
                (1, true) => sys::cuMemcpyHtoDAsync_v2(device, host.cast(), copy.WidthInBytes, self.raw()),
                (1, false) => sys::cuMemcpyDtoHAsync_v2(host.cast(), device, copy.WidthInBytes, self.raw()),
                _ => sys::cuMemcpy3DAsync_v2(&copy, self.raw()),
            }
        };
        status.result().or_cuda("copy a field")?;
        self.synchronize()
    }
}

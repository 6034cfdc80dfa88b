//! Copies of a box between the GPU and dense host memory. Along x, everything is in bytes.

use bytemuck::Pod;
use cudarc::driver::sys;
use halite_base::Result;
use halite_comm::MessageMemory;
use halite_grid::{View, X, Y, Z};

use super::{Cuda, DeviceBuffer, OrCuda, PinnedBuffer, Pointer, Stream, blocking};

/// Part of a buffer on the GPU, which stays borrowed.
pub struct GpuSlice<'a> {
    pub cuda: &'a Cuda,
    start: Pointer<u8>,
    bytes: usize,
}

impl<'a> GpuSlice<'a> {
    /// The buffer from value `start` on.
    pub fn new<T: Pod>(cuda: &'a Cuda, buffer: &'a mut DeviceBuffer<T>, start: usize) -> Self {
        Self { cuda, start: buffer.at(start).cast(), bytes: (buffer.len() - start) * size_of::<T>() }
    }

    /// The start of the slice, which must have `count` values.
    pub fn pointer<T>(&self, count: usize) -> Pointer<T> {
        assert!(count <= self.bytes / size_of::<T>());
        self.start.cast()
    }

    pub fn upload_box(&self, values: &[u8], view: View, size: [usize; 3]) -> Result<()> {
        assert_eq!(values.len(), View::dense(0, size).end(size));
        // SAFETY: the values fill the box, and an upload only reads them.
        unsafe { self.copy_box(&self.cuda.stream, view, size, values.as_ptr().cast_mut(), true) }
    }

    pub fn download_box<'b>(
        &self,
        stream: &Stream,
        view: View,
        size: [usize; 3],
        to: &'b mut PinnedBuffer,
    ) -> Result<&'b [u8]> {
        let (start, bytes) = (to.pointer().0 as *mut u8, View::dense(0, size).end(size));
        assert!(bytes <= to.bytes());
        // SAFETY: the buffer has room for the box, which the copy fills, and it stays borrowed.
        unsafe {
            self.copy_box(stream, view, size, start, false).map(|()| std::slice::from_raw_parts(start, bytes))
        }
    }

    /// Waits for the copy. `host` must have the box's bytes.
    unsafe fn copy_box(
        &self,
        stream: &Stream,
        view: View,
        size: [usize; 3],
        host: *mut u8,
        upload: bool,
    ) -> Result<()> {
        use sys::CUmemorytype::{CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST};
        let device = self.pointer::<u8>(view.end(size)).offset(view.start).0;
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
        // SAFETY: the box lies in the slice, the caller vouches for the host's bytes, and the copy ends below.
        let status = blocking(|| unsafe {
            // A pitch must be under 2 GiB, which a single row has no need of.
            match (size[Y] * size[Z], upload) {
                (1, true) => sys::cuMemcpyHtoDAsync_v2(device, host.cast(), copy.WidthInBytes, stream.raw()),
                (1, false) => sys::cuMemcpyDtoHAsync_v2(host.cast(), device, copy.WidthInBytes, stream.raw()),
                _ => sys::cuMemcpy3DAsync_v2(&copy, stream.raw()),
            }
        });
        status.result().or_cuda("copy a field")?;
        stream.synchronize()
    }
}

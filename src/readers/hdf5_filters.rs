//! HDF5's filters: one that the library lacks, and the names of those that it cannot apply.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::Once;

use hdf5::sync::sync;
use hdf5_sys::h5::{H5allocate_memory, H5free_memory};
use hdf5_sys::h5p::{H5Pget_filter2, H5Pget_nfilters};
use hdf5_sys::h5z::{H5Z_CLASS_T_VERS, H5Z_FLAG_REVERSE, H5Z_class2_t, H5Zfilter_avail, H5Zregister};

use super::zstandard;

/// The HDF Group's number for the filter.
const ZSTANDARD: i32 = 32015;

pub fn register_zstandard() {
    static ONCE: Once = Once::new();
    let class = H5Z_class2_t {
        version: H5Z_CLASS_T_VERS as _,
        id: ZSTANDARD,
        encoder_present: 0,
        decoder_present: 1,
        name: c"Zstandard".as_ptr(),
        can_apply: None,
        set_local: None,
        filter: Some(decompress_chunk),
    };
    // SAFETY: HDF5 copies the class, whose name and function are static.
    ONCE.call_once(|| _ = sync(|| unsafe { H5Zregister((&raw const class).cast()) }));
}

/// Replaces the buffer, and returns its new length, or zero for failure.
///
/// # Safety
/// `buffer` points to an allocation of HDF5's with `length` bytes of data, and `capacity` to its size.
unsafe extern "C" fn decompress_chunk(
    flags: c_uint,
    _: usize,
    _: *const c_uint,
    length: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    if flags & H5Z_FLAG_REVERSE == 0 {
        return 0;
    }
    // SAFETY: the caller promises this many bytes.
    let packed = unsafe { std::slice::from_raw_parts((*buffer).cast(), length) };
    // The format limits a chunk to 4 GiB.
    let Ok(bytes) = zstandard::decompress(packed, u32::MAX as usize) else { return 0 };
    // SAFETY: the new allocation has room for the bytes, and the old one is HDF5's and is not used again.
    unsafe {
        let chunk = H5allocate_memory(bytes.len(), 0);
        if chunk.is_null() {
            return 0;
        }
        chunk.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        H5free_memory(buffer.replace(chunk));
        *capacity = bytes.len();
    }
    bytes.len()
}

pub struct Filter {
    pub number: i32,
    /// As the file's writer stored it.
    pub name: String,
    pub is_available: bool,
}

/// The `hdf5` crate's own list has no names.
pub fn filters(data: &hdf5::Dataset) -> Vec<Filter> {
    let Ok(properties) = data.dcpl() else { return Vec::new() };
    let filter = |index: i32| {
        let (mut name, mut parameters) = ([0u8; 128], 0);
        let (list, room, start) = (properties.id(), name.len(), name.as_mut_ptr().cast());
        // SAFETY: the list is open, the name has the room that is stated, and no parameters are asked for.
        let (number, available) = unsafe {
            let number = H5Pget_filter2(
                list,
                index as _,
                null_mut(),
                &mut parameters,
                null_mut(),
                room,
                start,
                null_mut(),
            );
            (number, H5Zfilter_avail(number))
        };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        Filter {
            number,
            name: name.split(';').next().unwrap_or_default().into(),
            is_available: available > 0,
        }
    };
    // SAFETY: the list is open.
    sync(|| (0..unsafe { H5Pget_nfilters(properties.id()) }).map(filter).collect())
}

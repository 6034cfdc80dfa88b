//! The files that a virtual HDF5 data set takes its values from.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::path::Path;

use hdf5::dataset::Layout;
use hdf5::sync::sync;
use hdf5_sys::h5p::{H5Pget_virtual_count, H5Pget_virtual_filename};

const MAX_PATH_BYTES: usize = 4096;

/// The first that is missing. HDF5 would give the fill value in its place, and no error.
pub fn missing_source(data: &hdf5::Dataset) -> Option<String> {
    // With a prefix of the user's own, HDF5 looks in further folders.
    if data.layout() != Layout::Virtual || std::env::var_os("HDF5_VDS_PREFIX").is_some() {
        return None;
    }
    let home = data.filename();
    let folder = Path::new(&home).parent()?;
    let is_found = |name: &Path| {
        let bare = name.file_name().filter(|_| name.is_absolute()).map_or(name, Path::new);
        [name, bare, &folder.join(bare)].iter().any(|place| place.is_file())
    };
    // A dot is the data set's own file, and a name with `%` stands for as many files as there are.
    source_names(data).into_iter().find(|name| name != "." && !name.contains('%') && !is_found(name.as_ref()))
}

/// The crate's own list is empty if it cannot describe one of the selections.
fn source_names(data: &hdf5::Dataset) -> Vec<String> {
    let Ok(properties) = data.dcpl() else { return Vec::new() };
    let (mut count, mut name) = (0, [0u8; MAX_PATH_BYTES]);
    // SAFETY: the property list is open, and HDF5 writes one number.
    sync(|| unsafe { H5Pget_virtual_count(properties.id(), &raw mut count) });
    let name_of = |index| {
        // SAFETY: the property list is open, and HDF5 writes no more than the room that it is told of.
        let length = sync(|| unsafe {
            H5Pget_virtual_filename(properties.id(), index, name.as_mut_ptr().cast(), name.len())
        });
        Some(CStr::from_bytes_until_nul(&name).ok().filter(|_| length > 0)?.to_str().ok()?.to_owned())
    };
    (0..count).filter_map(name_of).collect()
}

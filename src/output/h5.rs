//! Small steps with HDF5, and the calls that the `hdf5` crate does not wrap: dimension scales and addresses.

use std::ffi::{CString, c_char, c_int, c_uint};
use std::path::Path;

use halite_base::Error;
use hdf5::types::VarLenUnicode;
use hdf5::{Dataset, File, H5Type, Location};
use hdf5_sys::h5i::hid_t;

/// HDF5 has renamed this constant between versions, but kept its value.
const OBJECT_REFERENCE: c_int = 0;

unsafe extern "C" {
    fn H5Rcreate(reference: *mut u64, place: hid_t, name: *const c_char, kind: c_int, space: hid_t) -> c_int;
    fn H5DSset_scale(axis: hid_t, name: *const c_char) -> c_int;
    fn H5DSattach_scale(data: hid_t, axis: hid_t, dimension: c_uint) -> c_int;
}

/// Runs raw calls under the crate's lock, and turns a negative status into HDF5's own message.
pub fn checked(call: impl FnOnce() -> c_int) -> hdf5::Result<()> {
    hdf5::sync::sync(|| match call() {
        0.. => Ok(()),
        _ => Err(hdf5::Error::query().unwrap_or_else(|error| error)),
    })
}

/// Makes `axis` a named dimension, as NetCDF and xarray know them.
pub fn make_dimension(axis: &Dataset, name: &str) -> hdf5::Result<()> {
    let name = CString::new(name).expect("our names hold no NUL");
    // SAFETY: the handle is live and the name is terminated.
    checked(|| unsafe { H5DSset_scale(axis.id(), name.as_ptr()) })
}

pub fn attach_dimensions(data: &Dataset, axes: &[&Dataset]) -> hdf5::Result<()> {
    // SAFETY: the handles are live.
    (0..).zip(axes).try_for_each(|(n, axis)| checked(|| unsafe { H5DSattach_scale(data.id(), axis.id(), n) }))
}

/// Where a data set's header lies in its file.
pub fn header_address(data: &Dataset) -> hdf5::Result<u64> {
    let mut address = 0u64;
    // SAFETY: an object reference is that address, in 8 bytes.
    checked(|| unsafe { H5Rcreate(&mut address, data.id(), c".".as_ptr(), OBJECT_REFERENCE, -1) })?;
    Ok(address)
}

pub fn write_list<T: H5Type>(
    file: &File,
    name: &str,
    (long_name, units): (&str, &str),
    values: &[T],
) -> hdf5::Result<Dataset> {
    let data = file.new_dataset::<T>().shape(values.len()).create(name)?;
    data.write_raw(values)?;
    describe(&data, long_name, units).map(|()| data)
}

pub fn describe(data: &Dataset, long_name: &str, units: &str) -> hdf5::Result<()> {
    set_text(data, "long_name", long_name)?;
    set_text(data, "units", units)
}

/// Creates the attribute, or changes it.
pub fn set_text(owner: &Location, name: &str, text: &str) -> hdf5::Result<()> {
    let text: VarLenUnicode = text.parse().map_err(|error| format!("{name}: {error}"))?;
    owner.attr(name).or_else(|_| owner.new_attr::<VarLenUnicode>().create(name))?.write_scalar(&text)
}

/// What the system refuses, perhaps on one node or for a moment, says nothing against the checkpoint.
pub(super) fn unreadable(path: &Path, error: hdf5::Error) -> Error {
    match error.to_string() {
        cause if cause.contains("errno") => {
            Error::refused(format!("cannot read {}: {cause}; resume once it can be read", path.display()))
        }
        cause => Error::failed(cause),
    }
}

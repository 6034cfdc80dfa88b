//! The HDF5 calls that the `hdf5` crate does not wrap: collective writes, dimension scales and addresses.

use std::ffi::{CString, c_char, c_int, c_uint};
use std::ops::Range;
use std::path::Path;

use halite_base::Error;
use hdf5::types::VarLenUnicode;
use hdf5::{Dataset, Dataspace, Datatype, H5Type, Hyperslab, Location, Selection, SliceOrIndex};
use hdf5_sys::h5d::H5Dwrite;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::H5Pcreate;

/// HDF5 has renamed this constant between versions, but kept its value.
const OBJECT_REFERENCE: c_int = 0;

unsafe extern "C" {
    fn H5Rcreate(reference: *mut u64, place: hid_t, name: *const c_char, kind: c_int, space: hid_t) -> c_int;
    fn H5DSset_scale(axis: hid_t, name: *const c_char) -> c_int;
    fn H5DSattach_scale(data: hid_t, axis: hid_t, dimension: c_uint) -> c_int;
}

/// Runs raw calls under the crate's lock, and turns a negative status into HDF5's own message.
fn checked(call: impl FnOnce() -> c_int) -> hdf5::Result<()> {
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

pub fn describe(data: &Dataset, long_name: &str, units: &str) -> hdf5::Result<()> {
    set_text(data, "long_name", long_name)?;
    set_text(data, "units", units)
}

/// Creates the attribute, or changes it.
pub fn set_text(owner: &Location, name: &str, text: &str) -> hdf5::Result<()> {
    let text: VarLenUnicode = text.parse().map_err(|error| format!("{name}: {error}"))?;
    owner.attr(name).or_else(|_| owner.new_attr::<VarLenUnicode>().create(name))?.write_scalar(&text)
}

/// How a file's ranks write: together, or one alone.
pub struct Transfer(hdf5::PropertyList);

impl Transfer {
    pub fn new(collective: bool) -> hdf5::Result<Self> {
        // SAFETY: the new handle is ours alone, and `from_id` checks that it is a valid list.
        let list: hdf5::PropertyList =
            hdf5::sync::sync(|| unsafe { hdf5::from_id(H5Pcreate(*hdf5::globals::H5P_DATASET_XFER)) })?;
        #[cfg(feature = "mpi")]
        if collective {
            use hdf5_sys::h5p::{H5FD_mpio_xfer_t::H5FD_MPIO_COLLECTIVE, H5Pset_dxpl_mpio};
            // SAFETY: the list is live and of the right class.
            checked(|| unsafe { H5Pset_dxpl_mpio(list.id(), H5FD_MPIO_COLLECTIVE) })?;
        }
        let _ = collective;
        Ok(Self(list))
    }

    /// Writes `values`, in C order, to the box `ranges`. Collective: a rank with nothing to write gives no values.
    pub fn write<T: H5Type>(
        &self,
        data: &Dataset,
        ranges: &[Range<usize>],
        values: &[T],
    ) -> hdf5::Result<()> {
        let size: Vec<usize> = ranges.iter().map(Range::len).collect();
        let (in_file, in_memory) = if values.is_empty() {
            let nothing = || Selection::Points(ndarray::Array2::zeros((0, 0)));
            (data.space()?.select(nothing())?, Dataspace::try_new(1)?.select(nothing())?)
        } else {
            assert_eq!(size.iter().product::<usize>(), values.len());
            let part = Hyperslab::from(ranges.iter().cloned().map(SliceOrIndex::from).collect::<Vec<_>>());
            // With the same shape on both sides, HDF5 maps chunks by boxes and not cell by cell.
            (data.space()?.select(part)?, Dataspace::try_new(size)?)
        };
        let element = Datatype::from_type::<T>()?;
        // SAFETY: the memory space selects exactly as many elements as `values` has.
        checked(|| unsafe {
            H5Dwrite(
                data.id(),
                element.id(),
                in_memory.id(),
                in_file.id(),
                self.0.id(),
                values.as_ptr().cast(),
            )
        })
    }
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

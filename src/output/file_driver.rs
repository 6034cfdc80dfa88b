//! An HDF5 file driver that works on an [`Overlay`], so that HDF5 itself never writes to a disk.
//!
//! HDF5 cannot be trusted with a failed write: it drops some, cannot close a file after others, and over MPI-IO leaves
//! the other ranks waiting. With this driver it only decides what goes where.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use hdf5::plist::FileAccessBuilder;
use hdf5::{Dataset, OpenMode};
use hdf5_sys::h5d::H5Dwrite_chunk;
use hdf5_sys::h5f::{
    H5F_ACC_RDONLY, H5F_ACC_RDWR, H5F_ACC_TRUNC, H5F_close_degree_t, H5F_mem_t, H5Fcreate, H5Fopen,
};
use hdf5_sys::h5fd::{
    H5FD_FEAT_AGGREGATE_METADATA, H5FD_FEAT_AGGREGATE_SMALLDATA, H5FD_FEAT_DATA_SIEVE, H5FD_FLMAP_DICHOTOMY,
    H5FDregister,
};
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_driver_info, H5Pset_driver};

use super::h5::checked;
use super::overlay::Overlay;

pub struct State {
    pub overlay: Overlay,
    /// Where in memory the bytes lie that stand in for a chunk, and where in the file HDF5 has put them.
    stand_in: Option<(usize, Option<u64>)>,
}

/// An HDF5 file on an overlay.
pub struct OverlaidFile {
    pub file: hdf5::File,
    state: Arc<Mutex<State>>,
}

impl OverlaidFile {
    pub fn open(overlay: Overlay, mode: OpenMode, access: &FileAccessBuilder) -> hdf5::Result<Self> {
        let (state, access) = (Arc::new(Mutex::new(State { overlay, stand_in: None })), access.finish()?);
        let (info, name) = (&raw const state, c"overlay".as_ptr());
        // SAFETY: the list copies the pointer to `state`, which only `open` follows, within the calls below.
        checked(|| unsafe { H5Pset_driver(access.id(), *DRIVER, (&raw const info).cast()) })?;
        let mut id = 0;
        checked(|| {
            // SAFETY: the list is live and the name is terminated.
            id = unsafe {
                match mode {
                    OpenMode::Read => H5Fopen(name, H5F_ACC_RDONLY, access.id()),
                    OpenMode::ReadWrite => H5Fopen(name, H5F_ACC_RDWR, access.id()),
                    _ => H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, access.id()),
                }
            };
            id.signum() as c_int
        })?;
        // SAFETY: the new handle is ours alone.
        Ok(Self { file: unsafe { hdf5::from_id(id) }?, state })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Enters a chunk of `bytes` in a data set's index, and gives the address where the caller must write it.
    pub fn place_chunk(&self, data: &Dataset, corner: &[u64], bytes: usize) -> hdf5::Result<u64> {
        assert_eq!(corner.len(), data.ndim());
        let room = Vec::<u8>::with_capacity(bytes);
        self.state().stand_in = Some((room.as_ptr().addr(), None));
        // SAFETY: there is a coordinate for each axis. HDF5 hands the bytes to `write` unread, which does not read them.
        let placed = checked(|| unsafe {
            H5Dwrite_chunk(data.id(), H5P_DEFAULT, 0, corner.as_ptr(), bytes, room.as_ptr().cast())
        });
        let address = self.state().stand_in.take().and_then(|stand_in| stand_in.1);
        placed.and(address.ok_or_else(|| "HDF5 gave a chunk no place".into()))
    }

    /// Leaves HDF5's last changes in the overlay. The file's data sets must have been dropped.
    pub fn close(self) -> hdf5::Result<Overlay> {
        self.file.close()?;
        let state = Arc::into_inner(self.state).ok_or("a data set is still open")?;
        Ok(state.into_inner().expect(NO_POISON).overlay)
    }
}

const NO_POISON: &str = "a panic ends the process";

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect(NO_POISON)
}

/// What HDF5 knows as `H5FD_t`.
#[repr(C)]
struct Handle {
    /// Room for the library's own members, which take 80 bytes.
    library: [u64; 32],
    state: Arc<Mutex<State>>,
    end_of_addresses: u64,
}

/// `H5FD_class_t`, which `hdf5-sys` declares wrongly. HDF5 1.14 gave it a head, four calls on vectors and two more
/// at its end. A call that is 0 is left to the library.
#[repr(C)]
struct Class<Head, const VECTOR_CALLS: usize, const LAST_CALLS: usize> {
    head: Head,
    name: *const c_char,
    max_address: u64,
    close_degree: H5F_close_degree_t,
    terminate_and_superblock: [usize; 4],
    info_bytes: usize,
    property_lists: [usize; 6],
    open: unsafe extern "C" fn(*const c_char, c_uint, hid_t, u64) -> Box<Handle>,
    close: extern "C" fn(Box<Handle>) -> c_int,
    compare: usize,
    query: extern "C" fn(*const Handle, &mut c_ulong) -> c_int,
    allocation: [usize; 3],
    get_end_of_addresses: extern "C" fn(&Handle, c_int) -> u64,
    set_end_of_addresses: extern "C" fn(&mut Handle, c_int, u64) -> c_int,
    get_end_of_file: extern "C" fn(&Handle, c_int) -> u64,
    get_handle: usize,
    read: unsafe extern "C" fn(&Handle, c_int, hid_t, u64, usize, *mut u8) -> c_int,
    write: unsafe extern "C" fn(&Handle, c_int, hid_t, u64, usize, *const u8) -> c_int,
    vectors: [usize; VECTOR_CALLS],
    flush: usize,
    truncate: extern "C" fn(&Handle, hid_t, bool) -> c_int,
    locks_and_control: [usize; LAST_CALLS],
    free_lists: [H5F_mem_t; 7],
}

static DRIVER: LazyLock<hid_t> = LazyLock::new(|| {
    // The version of the structure, and a number from the range that HDF5 leaves to private drivers.
    let head: [c_int; 2] = [1, 417];
    if hdf5::library_version() >= (1, 14, 0) { register::<_, 4, 4>(head) } else { register::<_, 0, 2>(()) }
});

fn register<Head, const VECTOR_CALLS: usize, const LAST_CALLS: usize>(head: Head) -> hid_t {
    let class = Class {
        head,
        name: c"halite".as_ptr(),
        max_address: i64::MAX as u64,
        close_degree: H5F_close_degree_t::H5F_CLOSE_WEAK,
        terminate_and_superblock: [0; 4],
        info_bytes: size_of::<*const c_void>(),
        property_lists: [0; 6],
        open,
        close,
        compare: 0,
        query,
        allocation: [0; 3],
        get_end_of_addresses,
        set_end_of_addresses,
        get_end_of_file,
        get_handle: 0,
        read,
        write,
        vectors: [0; VECTOR_CALLS],
        flush: 0,
        truncate,
        locks_and_control: [0; LAST_CALLS],
        free_lists: H5FD_FLMAP_DICHOTOMY,
    };
    // SAFETY: the structure has the layout of this version's, and the library copies it.
    unsafe { H5FDregister((&raw const class).cast()) }
}

unsafe extern "C" fn open(_: *const c_char, _: c_uint, access: hid_t, _: u64) -> Box<Handle> {
    // SAFETY: the list holds the pointer that `OverlaidFile::open` put there, and that call has not returned.
    let state = unsafe { &**H5Pget_driver_info(access).cast::<*const Arc<Mutex<State>>>() };
    Box::new(Handle { library: [0; 32], state: state.clone(), end_of_addresses: 0 })
}

extern "C" fn close(_: Box<Handle>) -> c_int {
    0
}

extern "C" fn query(_: *const Handle, features: &mut c_ulong) -> c_int {
    *features = (H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA | H5FD_FEAT_DATA_SIEVE).into();
    0
}

extern "C" fn get_end_of_addresses(handle: &Handle, _: c_int) -> u64 {
    handle.end_of_addresses
}

extern "C" fn set_end_of_addresses(handle: &mut Handle, _: c_int, address: u64) -> c_int {
    handle.end_of_addresses = address;
    0
}

extern "C" fn get_end_of_file(handle: &Handle, _: c_int) -> u64 {
    lock(&handle.state).overlay.length()
}

unsafe extern "C" fn read(
    handle: &Handle,
    _: c_int,
    _: hid_t,
    start: u64,
    count: usize,
    bytes: *mut u8,
) -> c_int {
    // SAFETY: HDF5 lends room for `count` bytes, which are initialized before they become a slice.
    let buffer = unsafe {
        bytes.write_bytes(0, count);
        std::slice::from_raw_parts_mut(bytes, count)
    };
    lock(&handle.state).overlay.read(start, buffer).map_or(-1, |()| 0)
}

unsafe extern "C" fn write(
    handle: &Handle,
    _: c_int,
    _: hid_t,
    start: u64,
    count: usize,
    bytes: *const u8,
) -> c_int {
    let State { overlay, stand_in } = &mut *lock(&handle.state);
    match stand_in {
        Some((memory, address)) if *memory == bytes.addr() => {
            *address = Some(start);
            overlay.leave_to_file(start..start + count as u64);
        }
        // SAFETY: HDF5 lends `count` bytes.
        _ => overlay.write(start, unsafe { std::slice::from_raw_parts(bytes, count) }),
    }
    0
}

extern "C" fn truncate(handle: &Handle, _: hid_t, _: bool) -> c_int {
    lock(&handle.state).overlay.set_length(handle.end_of_addresses);
    0
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn the_usual_driver_reads_a_chunk_where_this_one_placed_it() {
        let disk = tempfile::NamedTempFile::new().unwrap();
        let overlay = Overlay::of(disk.reopen().unwrap().into()).unwrap();
        let overlaid = OverlaidFile::open(overlay, OpenMode::Create, &FileAccessBuilder::new()).unwrap();
        let data = overlaid.file.new_dataset::<u8>().chunk(3).shape(6).create("values").unwrap();
        data.write_slice(&[1u8, 2, 3], ..3).unwrap();
        let address = overlaid.place_chunk(&data, &[3], 3).unwrap();
        drop(data);
        let mut overlay = overlaid.close().unwrap();
        assert_eq!(disk.as_file().metadata().unwrap().len(), 0);

        disk.as_file().write_all_at(&[4, 5, 6], address).unwrap();
        overlay.commit(|bytes, start| disk.as_file().write_all_at(bytes, start)).unwrap();
        let stored = hdf5::File::open(disk.path()).unwrap().dataset("values").unwrap();
        assert_eq!(stored.read_raw::<u8>().unwrap(), [1, 2, 3, 4, 5, 6]);
    }
}

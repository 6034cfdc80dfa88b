//! Memory that one process writes, and others of its node read.
//!
//! It has no name in any file system, so a kill leaves nothing behind, and a container's small `/dev/shm` does not limit it.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::SystemTime;

use memmap2::{MmapOptions, MmapRaw};
use serde::{Deserialize, Serialize};

/// All zero at first. It lasts as long as any process has it open.
pub struct SharedMemory(MmapRaw);

/// Where another process finds the memory, while its [`Offer`] lives.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedAddress {
    path: String,
    name: String,
}

pub struct Offer {
    pub address: SharedAddress,
    _file: File,
}

impl SharedMemory {
    pub fn create(bytes: usize) -> io::Result<(Self, Offer)> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let name = format!("halite-{}-{}", std::process::id(), now.as_nanos());
        let file = file_in_memory(&name)?;
        file.set_len(bytes as u64)?;
        let address =
            SharedAddress { path: format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()), name };
        Ok((Self(MmapRaw::map_raw(&file)?), Offer { address, _file: file }))
    }

    /// For reading only.
    pub fn open(SharedAddress { path, name }: &SharedAddress) -> io::Result<Self> {
        // In another container, the same number may be another process's.
        if !std::fs::read_link(path)?.to_string_lossy().contains(name) {
            return Err(io::ErrorKind::NotFound.into());
        }
        MmapOptions::new().map_raw_read_only(&File::open(path)?).map(Self)
    }

    /// Page-aligned.
    pub fn address(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

#[cfg(target_os = "linux")]
fn file_in_memory(name: &str) -> io::Result<File> {
    let name = std::ffi::CString::new(name)?;
    // SAFETY: the call only reads the name, which ends in a zero.
    match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { std::os::fd::FromRawFd::from_raw_fd(descriptor) }),
    }
}

#[cfg(not(target_os = "linux"))]
fn file_in_memory(_: &str) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

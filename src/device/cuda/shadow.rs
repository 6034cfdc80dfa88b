//! Host memory at the addresses of device memory, with which a library can be tried that may mistake one for the other.
//!
//! The driver reserves a device buffer's addresses in the process as pages without access, so the processor faults on
//! them. With access, those pages are ordinary memory that the GPU never sees. A library that takes the buffer for
//! host memory then moves the wrong bytes, which a check finds, where it would have crashed.

use std::ops::Range;

use super::DeviceBuffer;
use halite_base::{Context, Result};
use halite_comm::MessageMemory;

/// The pages that were opened. Dropping it closes them again.
pub struct Shadow(Vec<Range<usize>>);

impl Shadow {
    pub fn behind(buffers: [&DeviceBuffer<u8>; 2]) -> Result<Self> {
        const WHAT: &str = "cannot put host memory behind the GPU's";
        let maps = std::fs::read("/proc/self/maps").or_fail(WHAT)?;
        // SAFETY: the call touches no memory.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut shadow = Self(Vec::new());
        for reserved in String::from_utf8_lossy(&maps).lines().filter_map(reservation) {
            for buffer in buffers {
                let (start, bytes) = (buffer.pointer().0 as usize, buffer.bytes());
                let pages = reserved.start.max(start / page * page)
                    ..reserved.end.min((start + bytes).next_multiple_of(page));
                if !pages.is_empty() {
                    protect(&pages, libc::PROT_READ | libc::PROT_WRITE).or_fail(WHAT)?;
                    shadow.0.push(pages);
                }
            }
        }
        Ok(shadow)
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        for pages in &self.0 {
            protect(pages, libc::PROT_NONE).ok();
        }
    }
}

/// The addresses of a line of `/proc/self/maps`, if they are private and have no access.
fn reservation(line: &str) -> Option<Range<usize>> {
    let (start, end) = line.split_once(" ---p ")?.0.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

fn protect(pages: &Range<usize>, access: i32) -> std::io::Result<()> {
    // SAFETY: the pages only hold the place of device memory, so no value of the host's lives in them.
    match unsafe { libc::mprotect(pages.start as *mut _, pages.len(), access) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}

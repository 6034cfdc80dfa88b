//! The twin of `mpi.rs` in a build without MPI, where no runtime or group can exist.

use std::ffi::c_int;

pub use bytemuck::Pod as Summand;

pub enum Runtime {}

impl Runtime {
    pub fn start() -> Option<(Self, Group)> {
        None
    }
}

pub enum Group {}

impl Group {
    pub fn rank(&self) -> usize {
        match *self {}
    }

    pub fn size(&self) -> usize {
        match *self {}
    }

    pub fn node(&self) -> Self {
        match *self {}
    }

    pub fn part(&self, _: usize) -> Self {
        match *self {}
    }

    pub fn sleep_until_all_arrive(&self) {
        match *self {}
    }

    pub fn max(&self, _: &mut [u64]) {
        match *self {}
    }

    pub fn sum<T: Summand>(&self, _: &mut [T]) {
        match *self {}
    }

    pub fn broadcast(&self, _: usize, _: &mut Vec<u8>) {
        match *self {}
    }

    pub fn all_gather(&self, _: &[u8]) -> Vec<Vec<u8>> {
        match *self {}
    }

    pub fn all_to_all(&self, _: &[u64]) -> Vec<u64> {
        match *self {}
    }
}

#[derive(Default)]
pub struct Requests {}

impl Requests {
    pub unsafe fn send(&mut self, group: &Group, _: usize, _: *const u8, _: c_int) {
        match *group {}
    }

    pub unsafe fn receive(&mut self, group: &Group, _: usize, _: *mut u8, _: c_int) {
        match *group {}
    }

    pub fn progress(&mut self) {}

    pub fn wait(&mut self) {}
}

pub fn abort(status: i32) -> ! {
    std::process::exit(status)
}

pub fn library_version() -> Option<String> {
    None
}

pub fn is_cuda_aware() -> bool {
    false
}

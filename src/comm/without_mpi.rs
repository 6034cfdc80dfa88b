//! The twin of `mpi.rs` in a build without MPI, where no runtime or group can exist.

use std::ffi::c_int;

pub use bytemuck::Pod as Summand;

pub enum Runtime {}

impl Runtime {
    pub fn start(_has_threads: bool) -> Option<(Self, Group)> {
        None
    }
}

pub enum Group {}

/// Methods that can never be called.
macro_rules! absent {
    ($(fn $name:ident $(<$generic:ident>)? ($($parameter:ty),*) $(-> $result:ty)?;)*) => {$(
        pub fn $name $(<$generic>)? (&self, $(_: $parameter),*) $(-> $result)? {
            match *self {}
        }
    )*};
}

impl Group {
    absent! {
        fn rank() -> usize;
        fn size() -> usize;
        fn job_rank(usize) -> usize;
        fn node() -> Self;
        fn part(usize, usize) -> Self;
        fn sleeping_twin() -> Self;
        fn sleep_until_all_arrive();
        fn max(&mut [u64]);
        fn sum<T>(&mut [T]);
        fn broadcast(usize, &mut Vec<u8>);
        fn all_gather(&[u8]) -> Vec<Vec<u8>>;
        fn gather(&[u64]) -> Vec<u64>;
        fn scatter(&[u64]) -> u64;
        fn all_to_all(&[u64]) -> Vec<u64>;
        fn take_letter() -> Option<(usize, Vec<u8>)>;
        fn set_errors_fatal(bool);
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

    pub fn count(&self) -> usize {
        0
    }

    pub fn has_ended(&mut self, _: usize) -> bool {
        true
    }

    pub fn progress(&mut self) -> bool {
        true
    }

    pub fn wait_for(&mut self, _: usize) {}

    pub fn wait(&mut self) {}
}

pub fn abort(status: i32) -> ! {
    std::process::exit(status)
}

pub fn library_version() -> Option<String> {
    None
}

pub fn allows_threads() -> bool {
    false
}

pub fn allows_turns() -> bool {
    false
}

pub fn host_name() -> Option<String> {
    None
}

pub fn is_cuda_aware() -> bool {
    false
}

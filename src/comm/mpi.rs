//! The MPI calls. `without_mpi.rs` is this file's twin.

use std::ffi::{c_int, c_void};

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::ffi;
use mpi::topology::{Color, SimpleCommunicator};
pub use mpi::traits::Equivalence as Summand;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, Root};

/// Messages between two ranks keep their order, so one tag serves them all.
const TAG: c_int = 0;

pub struct Runtime {
    _universe: Universe,
}

impl Runtime {
    pub fn start() -> Option<(Self, Group)> {
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled)?;
        let world = Group(universe.world());
        Some((Self { _universe: universe }, world))
    }
}

pub struct Group(SimpleCommunicator);

impl Group {
    pub fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    pub fn node(&self) -> Self {
        Self(self.0.split_shared(self.0.rank()))
    }

    pub fn part(&self, number: usize) -> Self {
        Self(self.0.split_by_color(Color::with_value(number as c_int)).expect("every rank has a color"))
    }

    /// A blocking barrier would spin, and slow the ranks that still work.
    pub fn sleep_until_all_arrive(&self) {
        let mut barrier = self.0.immediate_barrier();
        while let Err(unfinished) = barrier.test() {
            barrier = unfinished;
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    pub fn max(&self, values: &mut [u64]) {
        // Some MPI libraries compare unsigned integers as signed, so send signed ones of the same order.
        let flip = |values: &mut [u64]| values.iter_mut().for_each(|value| *value ^= 1 << 63);
        flip(values);
        self.reduce::<i64>(bytemuck::cast_slice_mut(values), SystemOperation::max());
        flip(values);
    }

    pub fn sum<T: Summand + Copy>(&self, values: &mut [T]) {
        self.reduce(values, SystemOperation::sum());
    }

    fn reduce<T: Summand + Copy>(&self, values: &mut [T], operation: SystemOperation) {
        self.0.all_reduce_into(&values.to_vec()[..], values, operation);
    }

    pub fn broadcast(&self, from: usize, bytes: &mut Vec<u8>) {
        let root = self.0.process_at_rank(from as c_int);
        let mut length = bytes.len() as u64;
        root.broadcast_into(&mut length);
        bytes.resize(length as usize, 0);
        root.broadcast_into(&mut bytes[..]);
    }

    pub fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut counts = vec![0; self.size()];
        self.0.all_gather_into(&(bytes.len() as c_int), &mut counts[..]);
        let starts: Vec<c_int> =
            counts.iter().scan(0, |next, &count| Some(std::mem::replace(next, *next + count))).collect();
        let mut all = vec![0u8; counts.iter().map(|&count| count as usize).sum()];
        self.0
            .all_gather_varcount_into(bytes, &mut PartitionMut::new(&mut all[..], &counts[..], &starts[..]));
        starts
            .iter()
            .zip(&counts)
            .map(|(&start, &count)| all[start as usize..][..count as usize].to_vec())
            .collect()
    }

    pub fn all_to_all(&self, values: &[u64]) -> Vec<u64> {
        let mut received = vec![0; values.len()];
        self.0.all_to_all_into(values, &mut received[..]);
        received
    }
}

/// Sends and receives in flight. An MPI error in any of them ends the job, as MPI's default handler does.
#[derive(Default)]
pub struct Requests(Vec<ffi::MPI_Request>);

impl Requests {
    /// # Safety
    /// The bytes must stay valid and unchanged until `wait` returns.
    pub unsafe fn send(&mut self, group: &Group, to: usize, data: *const u8, bytes: c_int) {
        // SAFETY: the caller vouches for the bytes, and the handles are live.
        unsafe {
            let (mut request, comm) = (ffi::RSMPI_REQUEST_NULL, group.0.as_raw());
            ffi::MPI_Isend(data.cast(), bytes, ffi::RSMPI_UINT8_T, to as c_int, TAG, comm, &mut request);
            self.0.push(request);
        }
    }

    /// # Safety
    /// The bytes must stay valid and untouched until `wait` returns.
    pub unsafe fn receive(&mut self, group: &Group, from: usize, data: *mut u8, bytes: c_int) {
        // SAFETY: the caller vouches for the bytes, and the handles are live.
        unsafe {
            let (mut request, comm) = (ffi::RSMPI_REQUEST_NULL, group.0.as_raw());
            ffi::MPI_Irecv(data.cast(), bytes, ffi::RSMPI_UINT8_T, from as c_int, TAG, comm, &mut request);
            self.0.push(request);
        }
    }

    /// Lets MPI move data, which most libraries do only inside a call.
    pub fn progress(&mut self) {
        let mut done = 0;
        if !self.0.is_empty() {
            // SAFETY: the requests are live or null.
            unsafe {
                ffi::MPI_Testall(
                    self.0.len() as c_int,
                    self.0.as_mut_ptr(),
                    &mut done,
                    ffi::RSMPI_STATUSES_IGNORE,
                )
            };
        }
    }

    pub fn wait(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: the requests are live or null.
            unsafe {
                ffi::MPI_Waitall(self.0.len() as c_int, self.0.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE)
            };
            self.0.clear();
        }
    }
}

/// Ends every rank of the job. Any thread may call it.
pub fn abort(status: i32) -> ! {
    // SAFETY: neither call touches our memory. The alarm ends this rank, and so the job, should MPI
    // be too entangled to abort.
    unsafe {
        libc::alarm(5);
        ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status);
        libc::_exit(status)
    }
}

pub fn library_version() -> Option<String> {
    let text = mpi::environment::library_version().ok()?;
    let name = text.split(['\n', ',', '\0']).next()?;
    Some(name.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Whether MPI takes device pointers. `HALITE_CUDA_AWARE_MPI` answers for a library that cannot say.
pub fn is_cuda_aware() -> bool {
    let switch = |name: &str| std::env::var(name).ok().map(|value| value == "1");
    if let Some(answer) =
        ["HALITE_CUDA_AWARE_MPI", "MPICH_GPU_SUPPORT_ENABLED", "MV2_USE_CUDA"].into_iter().find_map(switch)
    {
        return answer;
    }
    // SAFETY: Open MPI and MPICH both declare this extension as `int f(void)`, callable once MPI runs.
    unsafe {
        let query = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
        !query.is_null()
            && mpi::is_initialized()
            && std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(query)() == 1
    }
}

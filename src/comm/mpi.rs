//! The MPI calls. `without_mpi.rs` is this file's twin.

use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::{Color, SimpleCommunicator};
pub use mpi::traits::Equivalence as Summand;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, Root};
use mpi::{Threading, ffi};

/// Messages between two ranks keep their order, so one tag serves them all.
const TAG: c_int = 0;
const LONGEST_SPIN: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(10);

pub struct Runtime {
    _universe: Universe,
}

impl Runtime {
    /// With `has_threads`, several threads ask to call MPI at once.
    pub fn start(has_threads: bool) -> Option<(Self, Group)> {
        let level = if has_threads { Threading::Multiple } else { Threading::Funneled };
        let (universe, _) = mpi::initialize_with_threading(level)?;
        let world = Group::of(universe.world());
        Some((Self { _universe: universe }, world))
    }
}

pub fn allows_threads() -> bool {
    mpi::environment::threading_support() == Threading::Multiple
}

pub struct Group {
    ranks: SimpleCommunicator,
    /// Whether a collective call sleeps until all ranks have come to it.
    sleeps: bool,
}

// SAFETY: the handle is a plain value that MPI looks after. Only a twin goes to a second thread, and there is one only
// where MPI allows threads.
unsafe impl Send for Group {}
// SAFETY: as above.
unsafe impl Sync for Group {}

impl Group {
    fn of(ranks: SimpleCommunicator) -> Self {
        Self { ranks, sleeps: false }
    }

    pub fn rank(&self) -> usize {
        self.ranks.rank() as usize
    }

    pub fn size(&self) -> usize {
        self.ranks.size() as usize
    }

    pub fn node(&self) -> Self {
        Self::of(self.ranks.split_shared(self.ranks.rank()))
    }

    pub fn part(&self, number: usize) -> Self {
        Self::of(
            self.ranks.split_by_color(Color::with_value(number as c_int)).expect("every rank has a color"),
        )
    }

    pub fn sleeping_twin(&self) -> Self {
        Self { ranks: self.ranks.duplicate(), sleeps: true }
    }

    /// A blocking barrier would spin, and slow the threads that still work. Naps add about an eighth to the wait.
    pub fn sleep_until_all_arrive(&self) {
        let (mut barrier, start) = (self.ranks.immediate_barrier(), Instant::now());
        while let Err(unfinished) = barrier.test() {
            barrier = unfinished;
            if start.elapsed() > LONGEST_SPIN {
                std::thread::sleep(LONGEST_NAP.min(start.elapsed() / 8));
            }
        }
    }

    /// The communicator, for a collective call.
    fn together(&self) -> &SimpleCommunicator {
        if self.sleeps {
            self.sleep_until_all_arrive();
        }
        &self.ranks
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
        self.together().all_reduce_into(&values.to_vec()[..], values, operation);
    }

    pub fn broadcast(&self, from: usize, bytes: &mut Vec<u8>) {
        let root = self.together().process_at_rank(from as c_int);
        let mut length = bytes.len() as u64;
        root.broadcast_into(&mut length);
        bytes.resize(length as usize, 0);
        root.broadcast_into(&mut bytes[..]);
    }

    pub fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut counts = vec![0; self.size()];
        self.together().all_gather_into(&(bytes.len() as c_int), &mut counts[..]);
        let starts: Vec<c_int> =
            counts.iter().scan(0, |next, &count| Some(std::mem::replace(next, *next + count))).collect();
        let mut all = vec![0u8; counts.iter().map(|&count| count as usize).sum()];
        self.ranks
            .all_gather_varcount_into(bytes, &mut PartitionMut::new(&mut all[..], &counts[..], &starts[..]));
        starts
            .iter()
            .zip(&counts)
            .map(|(&start, &count)| all[start as usize..][..count as usize].to_vec())
            .collect()
    }

    pub fn all_to_all(&self, values: &[u64]) -> Vec<u64> {
        let mut received = vec![0; values.len()];
        self.together().all_to_all_into(values, &mut received[..]);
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
            let (mut request, comm) = (ffi::RSMPI_REQUEST_NULL, group.ranks.as_raw());
            ffi::MPI_Isend(data.cast(), bytes, ffi::RSMPI_UINT8_T, to as c_int, TAG, comm, &mut request);
            self.0.push(request);
        }
    }

    /// # Safety
    /// The bytes must stay valid and untouched until `wait` returns.
    pub unsafe fn receive(&mut self, group: &Group, from: usize, data: *mut u8, bytes: c_int) {
        // SAFETY: the caller vouches for the bytes, and the handles are live.
        unsafe {
            let (mut request, comm) = (ffi::RSMPI_REQUEST_NULL, group.ranks.as_raw());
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

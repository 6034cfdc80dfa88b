//! The MPI calls. `without_mpi.rs` is this file's twin.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::{Color, SimpleCommunicator};
pub use mpi::traits::Equivalence as Summand;
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, MatchedReceiveVec, Root, Source};
use mpi::{Threading, ffi};

use super::marks::{Wait, waiting};

/// Messages between two ranks keep their order, so one tag serves them all.
const TAG: c_int = 0;
const LONGEST_SPIN: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// A probe that finds nothing may still have moved a message halfway in.
const PROBES: usize = 32;

/// Whether MPI allows only one thread in it at a time. Long waits then poll, so that the watch gets its turns.
static TAKES_TURNS: AtomicBool = AtomicBool::new(false);

fn takes_turns() -> bool {
    TAKES_TURNS.load(Ordering::Relaxed)
}

fn in_turn<T>(call: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = takes_turns().then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner));
    call()
}

pub struct Runtime {
    _universe: Universe,
}

impl Runtime {
    /// With `has_threads`, several threads ask to call MPI at once.
    pub fn start(has_threads: bool) -> Option<(Self, Group)> {
        let level = if has_threads { Threading::Multiple } else { Threading::Serialized };
        let (universe, granted) = mpi::initialize_with_threading(level)?;
        let ranks = ManuallyDrop::new(universe.world());
        let (rank, size) = (ranks.rank(), ranks.size());
        let world = Group { ranks, rank, job_ranks: (0..size).collect(), sleeps: false };
        // Polled calls match only each other, so all ranks must make the same kind.
        let mut lacks_threads = [u64::from(granted != Threading::Multiple)];
        world.max(&mut lacks_threads);
        TAKES_TURNS.store(lacks_threads == [1], Ordering::Relaxed);
        Some((Self { _universe: universe }, world))
    }
}

/// Whether several threads may be in MPI at once.
pub fn allows_threads() -> bool {
    !takes_turns()
}

/// Whether a second thread may call MPI at all.
pub fn allows_turns() -> bool {
    mpi::environment::threading_support() >= Threading::Serialized
}

pub fn host_name() -> Option<String> {
    mpi::is_initialized().then(|| in_turn(mpi::environment::processor_name).ok()).flatten()
}

pub struct Group {
    ranks: ManuallyDrop<SimpleCommunicator>,
    rank: c_int,
    /// Each member's number in the whole job.
    job_ranks: Vec<c_int>,
    /// Whether a collective call sleeps until all ranks have come to it.
    sleeps: bool,
}

// SAFETY: the handle is a plain value that MPI looks after. A second thread uses only a group of its own, and where MPI
// does not allow two at once, they take turns.
unsafe impl Send for Group {}
// SAFETY: as above.
unsafe impl Sync for Group {}

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        in_turn(|| unsafe { ManuallyDrop::drop(&mut self.ranks) });
    }
}

impl Group {
    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    pub fn size(&self) -> usize {
        self.job_ranks.len()
    }

    pub fn job_rank(&self, rank: usize) -> usize {
        self.job_ranks[rank] as usize
    }

    pub fn node(&self) -> Self {
        self.derive(|ranks| ranks.split_shared(self.rank))
    }

    /// The ranks that give the same number, in the order of their keys.
    pub fn part(&self, number: usize, key: usize) -> Self {
        let color = Color::with_value(number as c_int);
        self.derive(|ranks| {
            ranks.split_by_color_with_key(color, key as c_int).expect("every rank has a color")
        })
    }

    pub fn sleeping_twin(&self) -> Self {
        let mut twin = self.derive(SimpleCommunicator::duplicate);
        twin.sleeps = true;
        twin
    }

    fn derive(&self, make: impl FnOnce(&SimpleCommunicator) -> SimpleCommunicator) -> Self {
        self.together(|ranks| {
            let ranks = ManuallyDrop::new(make(ranks));
            let mut job_ranks = vec![0; ranks.size() as usize];
            ranks.all_gather_into(&self.job_ranks[self.rank()], &mut job_ranks[..]);
            Self { rank: ranks.rank(), ranks, job_ranks, sleeps: false }
        })
    }

    /// A blocking barrier would spin, and slow the threads that still work. Naps add about an eighth to the wait.
    pub fn sleep_until_all_arrive(&self) {
        waiting(Wait::Collective, || self.poll_until_all_arrive(true));
    }

    fn poll_until_all_arrive(&self, sleeps: bool) {
        let (mut barrier, start) = (in_turn(|| self.ranks.immediate_barrier()), Instant::now());
        while let Err(unfinished) = in_turn(|| barrier.test()) {
            barrier = unfinished;
            match start.elapsed() {
                waited if waited < LONGEST_SPIN => {}
                waited if sleeps => std::thread::sleep(LONGEST_NAP.min(waited / 8)),
                _ => std::thread::yield_now(),
            }
        }
    }

    fn together<T>(&self, collective_call: impl FnOnce(&SimpleCommunicator) -> T) -> T {
        waiting(Wait::Collective, || {
            if self.sleeps || takes_turns() {
                self.poll_until_all_arrive(self.sleeps);
            }
            in_turn(|| collective_call(&self.ranks))
        })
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
        self.together(|ranks| ranks.all_reduce_into(&values.to_vec()[..], values, operation));
    }

    pub fn broadcast(&self, from: usize, bytes: &mut Vec<u8>) {
        self.together(|ranks| {
            let (root, mut length) = (ranks.process_at_rank(from as c_int), bytes.len() as u64);
            root.broadcast_into(&mut length);
            bytes.resize(length as usize, 0);
            root.broadcast_into(&mut bytes[..]);
        });
    }

    pub fn all_gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        self.together(|ranks| {
            let mut counts = vec![0; self.size()];
            ranks.all_gather_into(&(bytes.len() as c_int), &mut counts[..]);
            let starts: Vec<c_int> =
                counts.iter().scan(0, |next, &count| Some(std::mem::replace(next, *next + count))).collect();
            let mut all = vec![0u8; counts.iter().map(|&count| count as usize).sum()];
            ranks.all_gather_varcount_into(
                bytes,
                &mut PartitionMut::new(&mut all[..], &counts[..], &starts[..]),
            );
            starts
                .iter()
                .zip(&counts)
                .map(|(&start, &count)| all[start as usize..][..count as usize].to_vec())
                .collect()
        })
    }

    /// Gives rank 0 the equally long `words` of all ranks, and the others none.
    pub fn gather(&self, words: &[u64]) -> Vec<u64> {
        let mut all = vec![0; if self.rank() == 0 { words.len() * self.size() } else { 0 }];
        self.together(|ranks| match ranks.process_at_rank(0) {
            root if ranks.rank() == 0 => root.gather_into_root(words, &mut all[..]),
            root => root.gather_into(words),
        });
        all
    }

    pub fn scatter(&self, words: &[u64]) -> u64 {
        let mut own = 0;
        self.together(|ranks| match ranks.process_at_rank(0) {
            root if ranks.rank() == 0 => root.scatter_into_root(words, &mut own),
            root => root.scatter_into(&mut own),
        });
        own
    }

    pub fn all_to_all(&self, values: &[u64]) -> Vec<u64> {
        let mut received = vec![0; values.len()];
        self.together(|ranks| ranks.all_to_all_into(values, &mut received[..]));
        received
    }

    /// A short message that has come from any rank, and its sender.
    pub fn take_letter(&self) -> Option<(usize, Vec<u8>)> {
        in_turn(|| {
            let found = (0..PROBES).find_map(|_| self.ranks.any_process().immediate_matched_probe())?;
            let (letter, status) = found.matched_receive_vec();
            Some((status.source_rank() as usize, letter))
        })
    }

    /// Whether an error in a message ends the job, as it does at first.
    pub fn set_errors_fatal(&self, are_fatal: bool) {
        // SAFETY: the handles are live.
        in_turn(|| unsafe {
            let handler = if are_fatal { ffi::RSMPI_ERRORS_ARE_FATAL } else { ffi::RSMPI_ERRORS_RETURN };
            ffi::MPI_Comm_set_errhandler(self.ranks.as_raw(), handler)
        });
    }
}

/// Sends and receives in flight, which are numbered as they start. An MPI error in any of them ends the job, as MPI's
/// default handler does.
#[derive(Default)]
pub struct Requests {
    /// One that has ended is null.
    handles: Vec<ffi::MPI_Request>,
    /// The other end of each, by its number in the job.
    partners: Vec<usize>,
}

// SAFETY: as for a group.
unsafe impl Send for Requests {}

impl Requests {
    /// # Safety
    /// The bytes must stay valid and unchanged until the request has ended.
    pub unsafe fn send(&mut self, group: &Group, to: usize, data: *const u8, bytes: c_int) {
        // SAFETY: the caller vouches for the bytes, and the handles are live.
        self.start(group.job_rank(to), |request| unsafe {
            ffi::MPI_Isend(
                data.cast(),
                bytes,
                ffi::RSMPI_UINT8_T,
                to as c_int,
                TAG,
                group.ranks.as_raw(),
                request,
            )
        });
    }

    /// # Safety
    /// The bytes must stay valid and untouched until the request has ended.
    pub unsafe fn receive(&mut self, group: &Group, from: usize, data: *mut u8, bytes: c_int) {
        // SAFETY: the caller vouches for the bytes, and the handles are live.
        self.start(group.job_rank(from), |request| unsafe {
            ffi::MPI_Irecv(
                data.cast(),
                bytes,
                ffi::RSMPI_UINT8_T,
                from as c_int,
                TAG,
                group.ranks.as_raw(),
                request,
            )
        });
    }

    fn start(&mut self, partner: usize, call: impl FnOnce(&mut ffi::MPI_Request) -> c_int) {
        // SAFETY: MPI's constants never change.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        in_turn(|| call(&mut request));
        self.handles.push(request);
        self.partners.push(partner);
    }

    pub fn count(&self) -> usize {
        self.handles.len()
    }

    /// Like every test, this lets MPI move data, which most libraries do only inside a call.
    pub fn has_ended(&mut self, number: usize) -> bool {
        let mut done = 0;
        // SAFETY: the request is live or null.
        in_turn(|| unsafe { ffi::MPI_Test(&mut self.handles[number], &mut done, ffi::RSMPI_STATUS_IGNORE) });
        done != 0
    }

    /// Whether all have ended. They are then forgotten.
    pub fn progress(&mut self) -> bool {
        let are_done = (0..self.count()).all(|number| self.has_ended(number));
        if are_done {
            self.forget();
        }
        are_done
    }

    pub fn wait_for(&mut self, number: usize) {
        waiting(Wait::Message(self.partners[number]), || {
            if takes_turns() {
                while !self.has_ended(number) {}
            } else {
                // SAFETY: the request is live or null.
                unsafe { ffi::MPI_Wait(&mut self.handles[number], ffi::RSMPI_STATUS_IGNORE) };
            }
        });
    }

    pub fn wait(&mut self) {
        (0..self.count()).for_each(|number| self.wait_for(number));
        self.forget();
    }

    fn forget(&mut self) {
        self.handles.clear();
        self.partners.clear();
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

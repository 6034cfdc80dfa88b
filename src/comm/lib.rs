//! Communication between ranks: the only code that names MPI.
//!
//! A process that no launcher started never initializes MPI. It is a job of one rank, exactly as
//! in a build without MPI, and so starts at once and needs no working MPI set-up.

#![allow(unsafe_code)]

mod abort;
mod channel;
mod emulation;
mod launcher;
mod marks;
#[cfg_attr(not(feature = "mpi"), path = "without_mpi.rs")]
mod mpi;
pub mod signals;
pub mod watch;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::abort::before_abort;
pub use self::channel::{Channel, Message, MessageMemory};
use self::emulation::Emulation;
pub use self::emulation::{ExchangeCounter, Exchanges, Reduction, Traffic};
pub use self::launcher::{LAUNCHER_VARIABLES, refuse_copies};
use self::mpi::Group;
pub use self::mpi::library_version;
use self::watch::Watch;
use halite_base::{Error, Result};

pub const HAS_MPI: bool = cfg!(feature = "mpi");

/// With `never`, a run's output has no thread of its own, and MPI is not asked to allow two threads at once.
pub const BACKGROUND_VARIABLE: &str = "HALITE_BACKGROUND";

/// How much later than the others a launcher's first copy may start, and still be heard.
const SPEAKERS_GRACE: Duration = Duration::from_secs(5);

/// Keeps MPI running. Dropping it is collective.
pub struct Job {
    watch: Cell<Option<Watch>>,
    world: Comm,
    runtime: Option<mpi::Runtime>,
}

impl Job {
    /// A process that needs no other ranks stays `alone`, also under a launcher.
    pub fn join(alone: bool) -> Self {
        let has_threads = !std::env::var(BACKGROUND_VARIABLE).is_ok_and(|value| value == "never");
        let start = || mpi::Runtime::start(has_threads);
        let (runtime, group) = (!alone && launcher::is_present()).then(start).flatten().unzip();
        let job = Self { watch: Cell::new(None), world: Comm::of(group), runtime };
        abort::watch(job.world.rank, job.world.size);
        signals::ignore_file_size_signal();
        job
    }

    pub fn world(&self) -> &Comm {
        &self.world
    }

    pub fn uses_mpi(&self) -> bool {
        self.runtime.is_some()
    }

    /// Whether this process is the one that speaks to the user. Of the separate copies that a
    /// mismatched launcher starts, that is the launcher's first.
    pub fn speaks(&self) -> bool {
        if self.world.size > 1 { self.world.is_root() } else { launcher::rank().unwrap_or(0) == 0 }
    }

    /// Tells the user of a failure that every process has met, once.
    ///
    /// A launcher ends all processes when one fails, so the silent ones must not end first. Ranks
    /// wait for each other as they drop the job; separate copies can only give the speaker time.
    pub fn tell_failure(&self, print: impl FnOnce() -> std::io::Result<()>) {
        if self.speaks() {
            print().ok();
        } else if self.world.size == 1 {
            std::thread::sleep(SPEAKERS_GRACE);
        }
    }

    /// Refuses a launch that started separate copies, which would all write to one folder.
    pub fn check_launch(&self) -> Result<()> {
        launcher::check(self.world.size, library_version())
    }

    /// From here on, a stall ends the job. Collective.
    pub fn watch(&self) -> Result<()> {
        Watch::start(&self.world).map(|watch| self.watch.set(watch))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // MPI_Finalize need not wait, and a rank that ends first could have the speaker killed.
        self.world.barrier();
    }
}

/// A group of ranks. Methods that say so are collective: every rank must call them, in one order.
#[derive(Clone)]
pub struct Comm {
    group: Option<Arc<Group>>,
    rank: usize,
    size: usize,
    emulation: Option<Emulation>,
}

impl Comm {
    fn of(group: Option<Group>) -> Self {
        let (rank, size) = group.as_ref().map_or((0, 1), |group| (group.rank(), group.size()));
        Self { group: group.map(Arc::new), rank, size, emulation: None }
    }

    /// A group of this process by itself.
    pub fn alone() -> Self {
        Self::of(None)
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_root(&self) -> bool {
        self.rank == 0 || self.is_emulated()
    }

    /// The number that the launcher gave to a rank of this group.
    pub fn job_rank(&self, rank: usize) -> usize {
        self.group.as_ref().map_or(rank, |group| group.job_rank(rank))
    }

    /// Whether MPI claims that messages may lie in device memory.
    pub fn is_cuda_aware(&self) -> bool {
        self.group.is_some() && mpi::is_cuda_aware()
    }

    /// The ranks that share this one's memory. Collective.
    pub fn node(&self) -> Self {
        Self::of(self.group.as_deref().map(Group::node))
    }

    /// The same ranks, for a second thread of each to use while the first uses this group. They sleep as they wait for
    /// each other, which leaves the cores to the first. `None` if MPI does not allow that. Collective.
    pub fn for_another_thread(&self) -> Option<Self> {
        let Some(group) = self.group.as_ref().filter(|_| self.size > 1) else { return Some(Self::alone()) };
        (self.min(mpi::allows_threads().into()) == 1).then(|| Self::of(Some(group.sleeping_twin())))
    }

    /// The ranks that give the same number, in their order. Collective.
    pub fn team(&self, number: usize) -> Self {
        Self::of(self.group.as_deref().map(|group| group.part(number, self.rank)))
    }

    /// The same ranks, of which this one is number `rank`. Collective.
    pub fn renumbered(&self, rank: usize) -> Self {
        Self::of(self.group.as_deref().map(|group| group.part(0, rank)))
    }

    /// Replaces each value by its maximum over the ranks. Collective.
    pub fn max<const N: usize>(&self, mut values: [u64; N]) -> [u64; N] {
        self.max_each(&mut values);
        values
    }

    /// Collective.
    pub fn min(&self, value: u64) -> u64 {
        !self.max([!value])[0]
    }

    /// As `max`, for a list. Collective.
    pub fn max_each(&self, values: &mut [u64]) {
        self.note_reduction(size_of_val(values));
        self.group.iter().for_each(|group| group.max(values));
    }

    /// The slowest rank's times. Collective.
    pub fn max_seconds<const N: usize>(&self, seconds: [f64; N]) -> [f64; N] {
        self.max(seconds.map(|time| (time * 1e9) as u64)).map(|nanoseconds| nanoseconds as f64 / 1e9)
    }

    /// Replaces each value by its sum over the ranks. Collective.
    pub fn sum<const N: usize>(&self, mut values: [u64; N]) -> [u64; N] {
        self.sum_each(&mut values);
        values
    }

    /// The same for a list. Integers wrap around. Collective.
    pub fn sum_each<T: mpi::Summand + Copy>(&self, values: &mut [T]) {
        self.note_reduction(size_of_val(values));
        self.group.iter().for_each(|group| group.sum(values));
    }

    /// Runs `work` on the first `count` ranks, while the others sleep. All get rank 0's outcome. Collective.
    pub fn among_first<T: Serialize + DeserializeOwned>(
        &self,
        count: usize,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let Some(group) = self.group.as_ref().filter(|_| count < self.size) else { return work(self) };
        let part = self.team((self.rank < count).into());
        let outcome = (self.rank < count).then(|| work(&part));
        group.sleep_until_all_arrive();
        self.broadcast(0, outcome.as_ref())
    }

    /// Collective.
    pub fn barrier(&self) {
        self.max([0]);
    }

    /// Every rank's value, in rank order. Collective; for set-up, not for stepping.
    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, value: T) -> Vec<T> {
        match &self.group {
            Some(group) => group.all_gather(&encode(&value)).iter().map(|bytes| decode(bytes)).collect(),
            None => vec![value],
        }
    }

    /// Gives parcel n to rank n, and returns what each rank had for this one. Collective.
    pub fn deliver<T: bytemuck::Pod>(&self, mut parcels: Vec<Vec<T>>) -> Vec<Vec<T>> {
        let Some(group) = self.group.as_ref().filter(|_| self.size > 1) else { return parcels };
        let own = std::mem::take(&mut parcels[self.rank]);
        let counts: Vec<u64> = parcels.iter().map(|parcel| parcel.len() as u64).collect();
        let (mut sent, mut received, mut messages) = (0, 0, Vec::new());
        for (rank, (out, back)) in counts.iter().zip(group.all_to_all(&counts)).enumerate() {
            let advance = |end: &mut usize, count: u64| {
                std::mem::replace(end, *end + count as usize * size_of::<T>())..*end
            };
            messages.push(Message {
                rank,
                send: advance(&mut sent, *out),
                receive: advance(&mut received, back),
            });
        }
        let outbox = parcels.into_iter().flatten().collect();
        let mut channel =
            Channel::new(self, messages.clone(), outbox, vec![T::zeroed(); received / size_of::<T>()]);
        channel.start();
        let inbox = channel.wait().1;
        let part = |Message { receive, .. }: &Message| {
            inbox[receive.start / size_of::<T>()..receive.end / size_of::<T>()].to_vec()
        };
        let mut delivered: Vec<_> = messages.iter().map(part).collect();
        delivered[self.rank] = own;
        delivered
    }

    /// Every rank's list, on rank 0; the others get empty ones. Collective.
    pub fn gather<T: bytemuck::Pod>(&self, list: Vec<T>) -> Vec<Vec<T>> {
        self.deliver([list].into_iter().chain(vec![Vec::new(); self.size - 1]).collect())
    }

    /// The same for a few words, at a cost to the other ranks that does not grow with their number.
    pub fn gather_words<const N: usize>(&self, words: [u64; N]) -> Vec<[u64; N]> {
        self.group.as_ref().map_or(vec![words], |group| group.gather(&words).as_chunks().0.to_vec())
    }

    /// Gives rank n the word n of rank 0's. Collective.
    pub fn scatter_words(&self, words: &[u64]) -> u64 {
        let Some(group) = &self.group else { return words[0] };
        assert!(self.rank > 0 || words.len() == self.size);
        group.scatter(words)
    }

    /// Runs `work` on rank 0 alone and gives every rank its outcome. Collective.
    pub fn on_root<T: Serialize + DeserializeOwned>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.broadcast(0, self.is_root().then(work).as_ref())
    }

    /// The verdict on a phase: if any rank failed, all return the first one's error. Collective.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        self.first_error(outcome.as_ref().err()).map_or(outcome, Err)
    }

    fn first_error(&self, own: Option<&Error>) -> Option<Error> {
        let failure = if own.is_some() { self.size - self.rank } else { 0 };
        let [earliest, any_succeeded] = self.max([failure as u64, own.is_none().into()]);
        let rank = (earliest > 0).then(|| self.size - earliest as usize)?;
        let error: Error = self.broadcast(rank, own);
        Some(if any_succeeded == 1 {
            error.prefixed(format_args!("rank {}", self.job_rank(rank)))
        } else {
            error
        })
    }

    /// For work that other ranks may be waiting inside, where no verdict can be reached: an error
    /// ends the whole job at once.
    pub fn or_abort<T>(&self, outcome: Result<T>) -> Result<T> {
        if let (Err(error), true) = (&outcome, self.size > 1 && !self.is_emulated()) {
            abort::end_job(&format!("rank {}: {error}", self.job_rank(self.rank)), error.exit);
        }
        outcome
    }

    fn broadcast<T: Serialize + DeserializeOwned>(&self, from: usize, value: Option<&T>) -> T {
        let mut bytes = value.map(encode).unwrap_or_default();
        if let Some(group) = &self.group {
            group.broadcast(from, &mut bytes);
        }
        decode(&bytes)
    }
}

fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    serde_json::to_vec(value).expect("values sent between ranks are plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    serde_json::from_slice(bytes).expect("all ranks run the same program")
}

//! A thread that works off tasks in order, while the thread that posts them goes on stepping.
//!
//! All ranks post the same tasks, and each task ends in a verdict, so the same one fails on every rank. Those after it
//! are skipped. Without the thread, a task runs as it is posted.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread::JoinHandle;
use std::time::Instant;

use halite_base::{Context, Error, Result};
use halite_comm::Comm;
use halite_comm::watch::{Wait, enlist, waiting};
use halite_device::cuda::Cuda;

/// A further task waits for room. The recorder sets tighter bounds on the slow ones, which are frames and deferred analyses.
const MOST_WAITING: usize = 8;

type Task = Box<dyn FnOnce() + Send>;

/// Tasks work on an `S`.
pub struct Worker<S> {
    shared: Arc<Shared<S>>,
    thread: Option<(SyncSender<Task>, JoinHandle<()>)>,
    posted: u64,
}

struct Shared<S> {
    state: Mutex<S>,
    failure: OnceLock<Error>,
    finished: Mutex<Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    tasks: u64,
    seconds: f64,
    longest_seconds: f64,
}

/// The outcome of a task, which is also that of any earlier one that failed.
pub struct Promise<T>(Receiver<Result<T>>);

impl<T> Promise<T> {
    pub fn kept(value: T) -> Self {
        let (answer, promise) = mpsc::sync_channel(1);
        answer.send(Ok(value)).ok();
        Self(promise)
    }

    /// To be called once.
    pub fn wait(&mut self) -> Result<T> {
        waiting(Wait::Worker, || self.0.recv()).expect("every task gives an outcome")
    }
}

impl<S: Send + 'static> Worker<S> {
    pub fn without_thread(state: S) -> Self {
        let shared = Shared { state: state.into(), failure: OnceLock::new(), finished: Mutex::default() };
        Self { shared: shared.into(), thread: None, posted: 0 }
    }

    /// From here on, tasks run on a thread of their own, which may use the GPU. Collective.
    pub fn start_thread(&mut self, world: &Comm, cuda: Option<Cuda>) -> Result<()> {
        let (queue, tasks) = mpsc::sync_channel::<Task>(MOST_WAITING);
        let thread = std::thread::Builder::new().spawn(move || tasks.into_iter().for_each(|task| task()));
        self.thread = Some((queue, world.agree(thread.or_fail("cannot start a thread for the output"))?));
        world.agree(self.post(move |_| Ok(cuda.map_or(Ok(()), |cuda| cuda.join())))?.wait()?)
    }

    pub fn has_thread(&self) -> bool {
        self.thread.is_some()
    }

    /// Without a thread, a task's failure is given at once.
    pub fn post<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
    ) -> Result<Promise<T>> {
        let (shared, (answer, promise)) = (self.shared.clone(), mpsc::sync_channel(1));
        // The poster need not ask for the outcome.
        let task = move || drop(answer.send(shared.run(work)));
        self.posted += 1;
        match &self.thread {
            Some((queue, _)) => {
                waiting(Wait::Worker, || queue.send(Box::new(task))).expect("the thread outlives its queue")
            }
            None => {
                task();
                self.shared.outcome()?;
            }
        }
        Ok(Promise(promise))
    }

    /// Waits for all tasks, and lends their state.
    pub fn idle(&mut self) -> Result<MutexGuard<'_, S>> {
        self.post(|_| Ok(()))?.wait()?;
        Ok(lock(&self.shared.state))
    }

    /// Fails if a task has, without waiting for those that are under way. Collective.
    pub fn check(&mut self, world: &Comm) -> Result<()> {
        // One rank may see the failure a moment before the others.
        let has_failed = self.has_thread() && world.max([self.shared.outcome().is_err().into()]) == [1];
        if has_failed { self.idle().map(drop) } else { Ok(()) }
    }

    /// Of the thread.
    pub fn busy_seconds(&self) -> f64 {
        self.tally().seconds
    }

    /// How long the thread may take over the tasks that it has, and two more.
    pub fn backlog_seconds(&self) -> f64 {
        let Tally { tasks, seconds, longest_seconds } = self.tally();
        (self.posted - tasks) as f64 * seconds / tasks.max(1) as f64 + 2.0 * longest_seconds
    }

    fn tally(&self) -> Tally {
        if self.has_thread() { *lock(&self.shared.finished) } else { Tally::default() }
    }

    /// Waits for all tasks, and gives the state even if one has failed.
    pub fn finish(self) -> S {
        if let Some((queue, thread)) = self.thread {
            drop(queue);
            waiting(Wait::Worker, || thread.join()).expect("a panic ends the job");
        }
        Arc::into_inner(self.shared)
            .expect("no task is left")
            .state
            .into_inner()
            .expect("a panic ends the job")
    }
}

impl<S> Shared<S> {
    fn outcome(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn run<T>(&self, work: impl FnOnce(&mut S) -> Result<T>) -> Result<T> {
        let (_enlisted, start) = (enlist(), Instant::now());
        let outcome = self.outcome().and_then(|()| work(&mut lock(&self.state)));
        let (seconds, mut finished) = (start.elapsed().as_secs_f64(), lock(&self.finished));
        finished.tasks += 1;
        finished.seconds += seconds;
        finished.longest_seconds = finished.longest_seconds.max(seconds);
        outcome.map_err(|error| self.failure.get_or_init(|| error).clone())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the job")
}

//! What each thread of this rank waits for. A mark costs two stores, so every launch and message can have one.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};

/// What may never come. Work on files, however slow, is none of these.
#[derive(Clone, Copy)]
pub enum Wait {
    Gpu,
    /// To or from the rank that has this number in the whole job.
    Message(usize),
    Collective,
    /// Another thread of this rank, which has enlisted.
    Worker,
}

impl Wait {
    /// Never 0, which stands for work.
    fn code(self) -> u32 {
        match self {
            Self::Gpu => 1,
            Self::Collective => 2,
            Self::Worker => 3,
            Self::Message(rank) => 4 + rank as u32,
        }
    }

    fn of_mark(mark: u64) -> Option<Self> {
        match mark as u32 {
            0 => None,
            1 => Some(Self::Gpu),
            2 => Some(Self::Collective),
            3 => Some(Self::Worker),
            code => Some(Self::Message(code as usize - 4)),
        }
    }
}

/// Each enlisted thread's mark: the number of waits that it has ended, above the code of the present one.
static MARKS: Mutex<Vec<Weak<AtomicU64>>> = Mutex::new(Vec::new());
thread_local!(static OWN_MARK: RefCell<Option<Arc<AtomicU64>>> = const { RefCell::new(None) });

/// While it lives, its thread's work keeps the job alive, and its waits are watched.
#[must_use]
pub struct Enlisted {
    is_outermost: bool,
    _stays_on_its_thread: PhantomData<*const ()>,
}

pub fn enlist() -> Enlisted {
    let is_outermost = OWN_MARK.with_borrow(Option::is_none);
    if is_outermost {
        let mark = Arc::default();
        add(&MARKS, &mark);
        OWN_MARK.set(Some(mark));
    }
    Enlisted { is_outermost, _stays_on_its_thread: PhantomData }
}

impl Drop for Enlisted {
    fn drop(&mut self) {
        if self.is_outermost {
            OWN_MARK.set(None);
        }
    }
}

/// Marks the calling thread for as long as `work` blocks it. Of nested waits, the outermost counts.
pub fn waiting<T>(wait: Wait, work: impl FnOnce() -> T) -> T {
    let is_marked = begin(wait);
    let outcome = work();
    if is_marked {
        end();
    }
    outcome
}

fn begin(wait: Wait) -> bool {
    OWN_MARK.with_borrow(|mark| {
        let working = mark.as_ref().filter(|mark| Wait::of_mark(mark.load(Relaxed)).is_none());
        working.map(|mark| mark.store(mark.load(Relaxed) | u64::from(wait.code()), Relaxed)).is_some()
    })
}

fn end() {
    OWN_MARK.with_borrow(|mark| {
        mark.iter().for_each(|mark| mark.store(((mark.load(Relaxed) >> 32) + 1) << 32, Relaxed));
    });
}

/// Knows, without a call to the GPU, whether that is held up by other ranks.
pub trait GpuWitness: Send + Sync {
    /// The number of the exchange that the GPU has begun and not ended, and with whom.
    fn unfinished_exchange(&self) -> Option<(u32, String)>;
}

static WITNESSES: Mutex<Vec<Weak<dyn GpuWitness>>> = Mutex::new(Vec::new());

impl dyn GpuWitness {
    /// Has it asked in a stall, for as long as it lives.
    pub fn summon(witness: Arc<Self>) {
        add(&WITNESSES, &witness);
    }
}

fn add<T: ?Sized>(list: &Mutex<Vec<Weak<T>>>, item: &Arc<T>) {
    let mut list = lock(list);
    list.retain(|item| item.strong_count() > 0);
    list.push(Arc::downgrade(item));
}

/// In the order in which ranks are likely to be the cause of a stall.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Suspicion {
    Silent,
    OwnGpu,
    /// The others go on as far as they can, so the cause is among those that are furthest behind.
    Exchange(u32),
    Message,
    Collective,
    None,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    /// Whether a thread has worked since the last report.
    pub is_active: bool,
    pub suspicion: Suspicion,
    pub words: String,
}

impl Report {
    pub const WORKING: Self = Self { is_active: true, suspicion: Suspicion::None, words: String::new() };
}

#[derive(Default)]
pub struct Observer {
    last_marks: Vec<u64>,
}

impl Observer {
    pub fn report(&mut self) -> Report {
        let marks: Vec<_> =
            lock(&MARKS).iter().filter_map(Weak::upgrade).map(|mark| mark.load(Relaxed)).collect();
        let has_moved = std::mem::replace(&mut self.last_marks, marks) != self.last_marks;
        let waits: Option<Vec<_>> = self.last_marks.iter().map(|&mark| Wait::of_mark(mark)).collect();
        match waits.filter(|_| !has_moved).and_then(|waits| waits.into_iter().map(describe).min()) {
            Some((suspicion, what)) => {
                Report { is_active: false, suspicion, words: format!("waits for {what}") }
            }
            None => Report::WORKING,
        }
    }
}

fn describe(wait: Wait) -> (Suspicion, String) {
    match wait {
        Wait::Gpu => match lock(&WITNESSES).iter().find_map(|it| it.upgrade()?.unfinished_exchange()) {
            Some((number, partners)) => {
                (Suspicion::Exchange(number), format!("its GPU's exchange with {partners}"))
            }
            None => (Suspicion::OwnGpu, "its own GPU".into()),
        },
        Wait::Message(rank) => (Suspicion::Message, format!("a message to or from rank {rank}")),
        Wait::Collective => (Suspicion::Collective, "the other ranks in a collective call".into()),
        Wait::Worker => (Suspicion::None, "its output thread".into()),
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the job")
}

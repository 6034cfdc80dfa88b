//! Ending the whole job from one rank: on an error that others cannot hear of, a panic, or a lack of memory.
//!
//! Unwinding would run collective destructors on one rank alone, and hang.

use std::alloc::{GlobalAlloc, Layout, System};
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::io::{Cursor, Write};
use std::sync::{Mutex, OnceLock};

use super::mpi;
use halite_base::Exit;

/// A disk that hangs must not keep the job alive, so the alarm ends a rank whose hook takes longer.
const HOOK_SECONDS: u32 = 10;

type AbortHook = Box<dyn FnOnce(&str) + Send>;
static ABORT_HOOK: Mutex<Option<AbortHook>> = Mutex::new(None);
/// This process's rank, and the number of ranks.
static PLACE: OnceLock<(usize, usize)> = OnceLock::new();

/// Sets what this rank does with the cause, should it have to abort the job.
pub fn before_abort(action: impl FnOnce(&str) + Send + 'static) {
    if let Ok(mut slot) = ABORT_HOOK.lock() {
        *slot = Some(Box::new(action));
    }
}

pub fn watch(rank: usize, size: usize) {
    PLACE.get_or_init(|| (rank, size));
    std::panic::set_hook(Box::new(move |panic| {
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let trace = trace.map(|trace| format!("\n{trace}")).unwrap_or_default();
        end_job(&format!("rank {rank}: a bug in halite ended the job: {panic}{trace}"), Exit::Failed)
    }));
}

pub fn end_job(cause: &str, exit: Exit) -> ! {
    tell_and_exit(format!("error: {cause}\n").as_bytes(), cause, exit)
}

/// The line goes out in one piece, so that those of several ranks do not mix.
fn tell_and_exit(line: &[u8], cause: &str, exit: Exit) -> ! {
    static FIRST_THREAD: Mutex<()> = Mutex::new(());
    thread_local!(static IS_ENDING: Cell<bool> = const { Cell::new(false) });
    // The hook may itself run out of memory. Other threads wait here for the end.
    if !IS_ENDING.replace(true) {
        std::mem::forget(FIRST_THREAD.lock());
        // SAFETY: the call reads only the line. It takes no lock that a waiting thread could hold.
        unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
        // SAFETY: the call touches none of our memory.
        unsafe { libc::alarm(HOOK_SECONDS) };
        if let Some(action) = ABORT_HOOK.try_lock().ok().and_then(|mut slot| slot.take()) {
            action(cause);
        }
    }
    if PLACE.get().is_some_and(|&(_, size)| size > 1) {
        mpi::abort(exit as i32);
    }
    // SAFETY: always safe. Exit handlers are skipped, as they may need locks that this thread holds.
    unsafe { libc::_exit(exit as i32) }
}

/// The system's allocator, with an error message where Rust would raise SIGABRT.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: each method passes on the system's memory, or does not return.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        granted(unsafe { System.realloc(memory, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

fn granted(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() { out_of_memory(bytes) } else { memory }
}

/// The message is put together on the stack.
#[cold]
fn out_of_memory(bytes: usize) -> ! {
    let (mut line, rank) = (Cursor::new([0; 256]), PLACE.get().map_or(0, |place| place.0));
    let remedy = "ask for more memory or more nodes, raise `ulimit -v`, or make the case smaller";
    writeln!(line, "error: rank {rank}: out of memory, as {bytes} more bytes were refused; {remedy}").ok();
    let line = &line.get_ref()[..line.position() as usize];
    tell_and_exit(line, str::from_utf8(&line["error: ".len()..]).unwrap_or_default().trim_end(), Exit::Failed)
}

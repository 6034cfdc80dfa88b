//! The signals that ask a run to stop. A handler only notes the request; the ranks agree on it between steps.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

const NAMES: [(c_int, &str); 4] = [
    (libc::SIGUSR1, "SIGUSR1"),
    (libc::SIGHUP, "SIGHUP"),
    (libc::SIGTERM, "SIGTERM"),
    (libc::SIGINT, "SIGINT"),
];
/// One interrupt often arrives twice: for the process, and for its group.
const ECHO_MILLISECONDS: u64 = 50;

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static FIRST_INTERRUPT_MILLISECONDS: AtomicU64 = AtomicU64::new(0);

pub fn listen() {
    // SAFETY: the handler uses only atomics and calls that are safe within a signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (note as *const () as usize, libc::SA_RESTART);
        for (signal, _) in NAMES {
            // `nohup` asks for the run to outlive its terminal.
            let mut before: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut before);
            if !(signal == libc::SIGHUP && before.sa_sigaction == libc::SIG_IGN) {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// Makes a write beyond `ulimit -f` an error that can be reported.
pub(super) fn ignore_file_size_signal() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// The number of the last signal that this rank got, or 0.
pub fn received() -> u64 {
    RECEIVED.load(Ordering::Relaxed) as u64
}

pub fn name(number: u64) -> Option<&'static str> {
    NAMES.iter().find(|signal| signal.0 as u64 == number).map(|signal| signal.1)
}

extern "C" fn note(signal: c_int) {
    RECEIVED.store(signal, Ordering::Relaxed);
    if signal != libc::SIGINT {
        return;
    }
    // SAFETY: POSIX allows all three calls within a signal.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        let now = time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000;
        let first =
            FIRST_INTERRUPT_MILLISECONDS.compare_exchange(0, now, Ordering::Relaxed, Ordering::Relaxed);
        if first.is_err_and(|first| now > first + ECHO_MILLISECONDS) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

//! NCCL, which is loaded only when a link needs it.
//!
//! cudarc's loader does not look for `libnccl.so.2`, which is the only name that NCCL's run-time packages have. So the
//! few calls are declared here.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Cuda, Pointer, Stream, blocking};
use halite_base::{Error, Result};
use halite_comm::Message;

/// 2.13 is the first with every call that is used here.
const OLDEST_VERSION: c_int = 21_300;
/// `ncclUint8`.
const BYTES: c_int = 1;

type Handle = *mut c_void;

#[repr(C)]
struct RawId([u8; 128]);

macro_rules! library {
    ($($field:ident = $symbol:literal: fn($($parameter:ty),*) -> $result:ty;)*) => {
        struct Library {
            $($field: unsafe extern "C" fn($($parameter),*) -> $result),*
        }

        impl Library {
            /// # Safety
            /// `library` must be NCCL, which stays loaded.
            unsafe fn find(library: *mut c_void) -> Option<Self> {
                // SAFETY: each symbol has the type that nccl.h gives it, and one that is missing is null.
                unsafe {
                    Some(Self {
                        $($field: std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($parameter),*) -> $result>>(
                            libc::dlsym(library, $symbol.as_ptr()),
                        )?),*
                    })
                }
            }
        }
    };
}

library! {
    version = c"ncclGetVersion": fn(*mut c_int) -> c_int;
    error_name = c"ncclGetErrorString": fn(c_int) -> *const c_char;
    last_error = c"ncclGetLastError": fn(Handle) -> *const c_char;
    unique_id = c"ncclGetUniqueId": fn(*mut RawId) -> c_int;
    init_rank = c"ncclCommInitRank": fn(*mut Handle, c_int, RawId, c_int) -> c_int;
    abort = c"ncclCommAbort": fn(Handle) -> c_int;
    group_start = c"ncclGroupStart": fn() -> c_int;
    group_end = c"ncclGroupEnd": fn() -> c_int;
    send = c"ncclSend": fn(u64, usize, c_int, c_int, Handle, *mut c_void) -> c_int;
    receive = c"ncclRecv": fn(u64, usize, c_int, c_int, Handle, *mut c_void) -> c_int;
}

impl Library {
    /// With its version.
    fn get() -> Result<&'static (Self, c_int)> {
        static LIBRARY: OnceLock<Result<(Library, c_int)>> = OnceLock::new();
        LIBRARY.get_or_init(Self::load).as_ref().map_err(Error::clone)
    }

    fn load() -> Result<(Self, c_int)> {
        let open = |name: &CStr| {
            // SAFETY: this loads NVIDIA's library, for good.
            Some(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) }).filter(|it| !it.is_null())
        };
        let handle = [c"libnccl.so.2", c"libnccl.so"].into_iter().find_map(open).ok_or_else(|| {
            Error::refused(
                "NCCL was not found (load its module, or put a folder with libnccl.so.2 on LD_LIBRARY_PATH)",
            )
        })?;
        let mut version = 0;
        // SAFETY: the library is NCCL, and the call writes one integer.
        let library = unsafe { Self::find(handle).filter(|library| (library.version)(&mut version) == 0) };
        let library = library.filter(|_| version >= OLDEST_VERSION);
        Ok((
            library.ok_or_else(|| Error::refused("this NCCL is too old (2.13 or newer is needed)"))?,
            version,
        ))
    }

    fn check(&self, status: c_int, action: &str) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: both calls give strings that NCCL keeps, and the second ignores its argument.
        let [name, detail] = unsafe {
            [(self.error_name)(status), (self.last_error)(std::ptr::null_mut())]
                .map(|text| CStr::from_ptr(text).to_string_lossy().trim().to_owned())
        };
        Err(Error::failed(format!(
            "NCCL could not {action}: {}",
            if detail.is_empty() { name } else { detail }
        )))
    }
}

/// NCCL's version, or how to get it.
pub fn version() -> Result<String> {
    Library::get().map(|(_, code)| format!("{}.{}.{}", code / 10_000, code / 100 % 100, code % 100))
}

/// What one rank makes and gives to the others, so that they can find each other.
#[derive(Clone, Serialize, Deserialize)]
pub struct NcclId(Vec<u8>);

impl NcclId {
    pub fn new() -> Result<Self> {
        let ((library, _), mut id) = (Library::get()?, RawId([0; 128]));
        // SAFETY: the call writes one identifier.
        library.check(unsafe { (library.unique_id)(&mut id) }, "start")?;
        Ok(Self(id.0.into()))
    }
}

/// A communicator. It lasts until the process ends, since destroying it would wait for every graph that names it.
#[derive(Clone, Copy)]
pub struct Nccl {
    library: &'static Library,
    raw: Handle,
}

// SAFETY: NCCL lets any thread use a communicator, and the callers of `exchange` vouch that only one does at a time.
unsafe impl Send for Nccl {}

impl Nccl {
    /// Collective. It never returns if a rank cannot be reached.
    pub fn join(cuda: &Cuda, id: &NcclId, rank: usize, size: usize) -> Result<Self> {
        cuda.join()?;
        let ((library, _), mut raw) = (Library::get()?, std::ptr::null_mut());
        let id = RawId(id.0[..].try_into().expect("all ranks run the same program"));
        // SAFETY: the call writes one handle.
        let status = unsafe { (library.init_rank)(&mut raw, size as c_int, id, rank as c_int) };
        library.check(status, "connect the ranks").map(|()| Self { library, raw })
    }

    /// Queues all sends and receives as one kernel. The first call with a rank waits until the two are connected.
    ///
    /// # Safety
    /// The boxes must hold the messages' ranges until the stream is done with them. The communicator must not have been
    /// aborted, nor be in use on another thread.
    pub unsafe fn exchange(
        self,
        stream: &Stream,
        [outbox, inbox]: [Pointer<u8>; 2],
        messages: &[Message],
    ) -> Result<()> {
        let Library { group_start, group_end, send, receive, .. } = self.library;
        let check = |status| self.library.check(status, "queue a message");
        // SAFETY: the caller vouches for the memory and the communicator. The group ends whatever fails in it.
        blocking(|| unsafe {
            check(group_start())?;
            let queued = messages.iter().try_for_each(|message| {
                let both = [(send, outbox, &message.send), (receive, inbox, &message.receive)];
                both.into_iter().filter(|(.., range)| !range.is_empty()).try_for_each(
                    |(call, start, range)| {
                        let (start, rank) = (start.offset(range.start).0, message.rank as c_int);
                        check(call(start, range.len(), BYTES, rank, self.raw, stream.raw().cast()))
                    },
                )
            });
            queued.and(check(group_end()))
        })
    }

    /// Ends its calls and kernels that still wait.
    ///
    /// # Safety
    /// No call may start on it afterwards.
    pub unsafe fn abort(self) -> Result<()> {
        // SAFETY: the caller vouches that this is the last use.
        self.library.check(unsafe { (self.library.abort)(self.raw) }, "stop")
    }
}

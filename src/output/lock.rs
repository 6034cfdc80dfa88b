//! Keeps a second job out of a folder, for exactly as long as any rank of the first lives.
//!
//! These are POSIX record locks, which cluster file systems honor across nodes and which end with
//! their process. Rank 0 holds one byte alone. All ranks share another, as they may outlive it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Folder;
use halite_base::{Context, Error, Result};
use halite_comm::Comm;

const NAME: &str = ".halite.lock";
const LEADER_BYTE: i64 = 0;
const RANKS_BYTE: i64 = 1;
/// The ranks of a killed `mpirun` live on for a second.
const PATIENCE: Duration = Duration::from_millis(1500);

pub struct Lock {
    file: Option<File>,
    /// On rank 0, which removes the file.
    path: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Job,
    Mending,
}

impl Lock {
    /// Makes the folder if there is none. Collective.
    pub fn take(comm: &Comm, folder: &Folder) -> Result<Self> {
        let path = folder.0.join(NAME);
        let leader = comm.agree(comm.is_root().then(|| lead(folder, &path, Purpose::Job)).transpose())?;
        let mut lock = Self { file: leader, path: comm.is_root().then(|| path.clone()) };
        let unseen = format!("cannot open {}; choose an --out that all nodes share", path.display());
        if let Some(file) =
            comm.agree((!comm.is_root()).then(|| File::open(&path).or_refuse(unseen)).transpose())?
        {
            // Where this fails, rank 0 has warned.
            lock_byte(&file, RANKS_BYTE, libc::F_RDLCK.into()).ok();
            lock.file = Some(file);
        }
        Ok(lock)
    }

    /// Mending would cut the file of a job that it cannot see, so it is refused where locks do not work.
    pub fn take_to_mend(folder: &Folder) -> Result<Self> {
        let path = folder.0.join(NAME);
        Ok(Self { file: Some(lead(folder, &path, Purpose::Mending)?), path: Some(path) })
    }

    /// Whether a job is at work in the folder. A process that holds the lock would lose it by asking.
    pub fn is_taken(folder: &Folder) -> bool {
        let holder = |file: File| ask(&file, libc::F_GETLK, RANKS_BYTE, libc::F_WRLCK.into());
        File::open(folder.0.join(NAME)).and_then(holder).is_ok_and(|kind| kind != i64::from(libc::F_UNLCK))
    }

    /// Whether the folder at its path is still the one that was locked. For rank 0.
    pub fn is_in_place(&self) -> bool {
        self.file.as_ref().zip(self.path.as_ref()).is_some_and(|(file, path)| is_at(file, path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.path.iter().filter(|_| self.is_in_place()).for_each(|path| drop(std::fs::remove_file(path)));
    }
}

pub(super) fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().ok().map(|file| file.ino()) == path.metadata().ok().map(|file| file.ino())
}

fn lead(folder: &Folder, path: &Path, purpose: Purpose) -> Result<File> {
    let (elsewhere, or_elsewhere) = match purpose {
        Purpose::Job => ("; choose another folder with --out", ", or choose another --out"),
        Purpose::Mending => ("", ""),
    };
    let unusable = format!("cannot write in {}{elsewhere}", folder.0.display());
    std::fs::create_dir_all(&folder.0).or_refuse(&unusable)?;
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .or_refuse(&unusable)?;
        match [LEADER_BYTE, RANKS_BYTE]
            .into_iter()
            .try_for_each(|byte| lock_byte(&file, byte, libc::F_WRLCK.into()))
        {
            // The job before may have removed the file since it was opened.
            Ok(()) if !is_at(&file, path) => {}
            Ok(()) => {
                return lock_byte(&file, RANKS_BYTE, libc::F_RDLCK.into())
                    .or_refuse(&unusable)
                    .map(|()| file);
            }
            Err(error) if matches!(error.raw_os_error(), Some(libc::EACCES | libc::EAGAIN)) => {}
            Err(error) if purpose == Purpose::Mending => {
                return Err(Error::refused(format!(
                    "{} cannot be locked ({error}), so a job may be at work in it; mend a copy on a file system with locks, or use --resume",
                    folder.0.display()
                )));
            }
            Err(error) => {
                log::warn!(
                    "{} cannot be locked ({error}); take care to run only one job in it",
                    folder.0.display()
                );
                return Ok(file);
            }
        }
        drop(file);
        std::thread::sleep(Duration::from_millis(50));
    }
    Err(Error::refused(format!(
        "{} is in use by another halite job; wait for that to end{or_elsewhere}",
        folder.0.display()
    )))
}

fn lock_byte(file: &File, byte: i64, kind: i64) -> io::Result<()> {
    ask(file, libc::F_SETLK, byte, kind).map(drop)
}

/// Gives the kind of lock that the system answers with.
fn ask(file: &File, command: i32, byte: i64, kind: i64) -> io::Result<i64> {
    // SAFETY: the call reads and fills a plain struct, for which zeros are valid.
    let (status, answer) = unsafe {
        let mut request: libc::flock = std::mem::zeroed();
        (request.l_type, request.l_start, request.l_len) = (kind as i16, byte, 1);
        (libc::fcntl(file.as_raw_fd(), command, &mut request), request.l_type)
    };
    if status == 0 { Ok(answer.into()) } else { Err(io::Error::last_os_error()) }
}

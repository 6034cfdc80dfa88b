//! Carries each rank's report to rank 0, and rank 0's sign of life to the last rank, on a thread of its own.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Board;
use crate::marks::{Report, lock};
use crate::mpi::{Group, Requests};
use crate::{Comm, decode, encode};

/// Dropping it is collective.
pub struct Courier(Option<(Sender<()>, JoinHandle<Mail>)>);

struct Mail {
    comm: Comm,
    /// What `sending` points to.
    letter: Vec<u8>,
    sending: Requests,
    sent: u64,
    received: u64,
}

impl Courier {
    /// Collective.
    pub fn start(world: &Comm, board: Arc<Mutex<Board>>, tick: Duration) -> Self {
        let (comm, (stop, stopped)) = (world.team(0), mpsc::channel());
        let mut mail = Mail { comm, letter: Vec::new(), sending: Requests::default(), sent: 0, received: 0 };
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
                mail.send(&board);
                mail.receive(&board);
            }
            mail
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Courier {
    /// MPI must not end with messages under way.
    fn drop(&mut self) {
        let Some((stop, thread)) = self.0.take() else { return };
        drop(stop);
        let mut mail = thread.join().expect("a panic ends the job");
        let Comm { rank, size, .. } = mail.comm;
        let [to_root, to_last] = mail.comm.sum(if rank == 0 { [0, mail.sent] } else { [mail.sent, 0] });
        let due = if rank == 0 { to_root } else { to_last * u64::from(rank == size - 1) };
        while mail.received < due {
            mail.received += u64::from(group(&mail.comm).take_letter().is_some());
        }
        mail.sending.wait();
    }
}

fn group(comm: &Comm) -> &Group {
    comm.group.as_deref().expect("several ranks have MPI")
}

impl Mail {
    fn send(&mut self, board: &Mutex<Board>) {
        if !self.sending.progress() {
            return;
        }
        let report = {
            let own = &mut lock(board).own;
            Report { is_active: std::mem::take(&mut own.is_active), ..own.clone() }
        };
        // As long as rank 0 answers, the verdict is its own.
        let (to, report) =
            if self.comm.is_root() { (self.comm.size - 1, Report::WORKING) } else { (0, report) };
        self.letter = encode(&report);
        // SAFETY: the letter is replaced or dropped only once it has gone.
        unsafe { self.sending.send(group(&self.comm), to, self.letter.as_ptr(), self.letter.len() as i32) };
        self.sent += 1;
    }

    fn receive(&mut self, board: &Mutex<Board>) {
        while let Some((rank, letter)) = group(&self.comm).take_letter() {
            self.received += 1;
            let (report, mut board): (Report, _) = (decode(&letter), lock(board));
            if report.is_active {
                board.idle_ticks = 0;
            }
            // The list starts with rank 1 on rank 0, and holds only rank 0 on the last rank.
            let heard = &mut board.heard[rank.saturating_sub(1)];
            (heard.report, heard.silent_ticks) = (report, 0);
        }
    }
}

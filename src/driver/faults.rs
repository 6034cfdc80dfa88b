//! Faults on demand, so that tests can show that one rank's failure ends a whole job.
//!
//! `HALITE_TEST_FAULT=KIND:RANK` strikes that rank once some steps are done.

use halite_base::{Error, Result};
use halite_device::cpu::Pool;

#[derive(Clone, Copy)]
pub enum Fault {
    Error,
    Panic,
    WorkerPanic,
}

impl Fault {
    pub fn planned_for(rank: usize) -> Option<Self> {
        let plan = std::env::var("HALITE_TEST_FAULT").ok()?;
        match plan.strip_suffix(&format!(":{rank}"))? {
            "error" => Some(Self::Error),
            "panic" => Some(Self::Panic),
            "worker-panic" => Some(Self::WorkerPanic),
            _ => None,
        }
    }

    pub fn strike(self, pool: &Pool) -> Result<()> {
        const CAUSE: &str = "HALITE_TEST_FAULT asked for this failure";
        match self {
            Self::Error => {}
            Self::Panic => panic!("{CAUSE}"),
            Self::WorkerPanic => {
                pool.on_each_thread(|thread| assert!(thread + 1 < pool.threads(), "{CAUSE}"))
            }
        }
        Err(Error::failed(CAUSE))
    }
}

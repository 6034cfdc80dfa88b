//! What `mpirun`, `srun` and their kin tell a process through its environment.

use halite_base::{Error, Result};

const SIZE_VARIABLES: [&str; 4] =
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
const RANK_VARIABLES: [&str; 7] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PMI_ID",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "ALPS_APP_PE",
];

pub const LAUNCHER_VARIABLES: [&[&str]; 2] = [&SIZE_VARIABLES, &RANK_VARIABLES];

fn first_number(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

fn size() -> Option<usize> {
    first_number(&SIZE_VARIABLES)
}

pub fn rank() -> Option<usize> {
    first_number(&RANK_VARIABLES).or_else(|| size().and_then(|_| first_number(&["SLURM_PROCID"])))
}

pub fn is_present() -> bool {
    first_number(&RANK_VARIABLES).is_some()
        || size() > Some(1)
        || first_number(&["HALITE_FORCE_MPI"]) == Some(1)
}

pub fn check(ranks: usize, library: Option<String>) -> Result<()> {
    let Some(launched) = size().filter(|&launched| launched > 1 && ranks == 1) else { return Ok(()) };
    let remedy = match library {
        Some(library) => format!(
            "use the launcher that belongs to {library}, or give srun its plug-in (--mpi=pmix for Open MPI, \
             --mpi=pmi2 for MPICH)"
        ),
        None => {
            "this halite was built without MPI; rebuild it with MPI, or start it without a launcher".into()
        }
    };
    Err(Error::refused(format!("the launcher started {launched} separate copies of one rank each; {remedy}")))
}

/// For a command that starts its own runs.
pub fn refuse_copies() -> Result<()> {
    match size() {
        Some(copies @ 2..) => Err(Error::refused(format!(
            "the launcher started {copies} copies of a command that starts its own runs; start it without one"
        ))),
        _ => Ok(()),
    }
}

//! Runs `halite` in a temporary folder, alone or under `mpirun`, and always under a time limit.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `HALITE_TEST_PROGRAM` | The program, if the tests have moved away from the build |
//! | `HALITE_TEST_TOYS` | The same for `halite-toys`, which is built from `tests/toys` |
//! | `HALITE_TEST_STRICT` | If set, a test that lacks anything but a real GPU fails, and is not skipped |
//! | `HALITE_TEST_GPU` | `real`, or the folder of a built `tests/cuda-on-cpu` |
//! | `HALITE_TEST_SLURM` | The folder of a started `tests/local-slurm` |
//! | `HALITE_TEST_PYTHON` | A Python with the packages of `tests/requirements.txt` |

mod outcome;
mod running;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use tempfile::TempDir;

pub use self::outcome::{Outcome, assert_close};
pub use self::running::{Running, await_condition};

const TIME_LIMIT_SECONDS: &str = "300";

/// Open MPI on one machine, with more ranks than cores.
const MPI_ENVIRONMENT: [(&str, &str); 8] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
];

pub const WAVES: &str = "0.6*sin(0.7*x + 1.3*y + 0.4*z)*cos(0.3*x*y - 1.1*z)";

pub fn program() -> String {
    std::env::var("HALITE_TEST_PROGRAM").unwrap_or_else(|_| built("halite"))
}

/// A program of the build that these tests belong to.
fn built(name: &str) -> String {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{} is missing; scripts/test builds it", path.display());
    path.to_str().unwrap().into()
}

/// Says that the calling test, or a part of it, is skipped. Where nothing may be lacking, the test fails.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("HALITE_TEST_STRICT").is_none(), "this test may not be skipped, but {reason}");
    announce_skip(reason);
}

/// Writes past the harness's capture.
fn announce_skip(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or_default());
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

pub fn has_mpi() -> bool {
    if !cfg!(feature = "mpi") {
        skip("its runs on several ranks need the build with MPI");
    }
    cfg!(feature = "mpi")
}

pub fn ranks_or_one(ranks: usize) -> usize {
    if ranks == 1 || has_mpi() { ranks } else { 1 }
}

#[derive(Clone, PartialEq)]
pub enum Gpu {
    Real,
    OnCpu(String),
}

pub fn gpu() -> Option<Gpu> {
    let named = std::env::var("HALITE_TEST_GPU").ok();
    if named.is_none() {
        skip("its GPU runs need HALITE_TEST_GPU");
    }
    named.map(|name| if name == "real" { Gpu::Real } else { Gpu::OnCpu(name) })
}

/// For what takes too long on the imitation. This is the only skip that is always allowed.
pub fn real_gpu() -> Option<Gpu> {
    let gpu = gpu()?;
    if gpu != Gpu::Real {
        announce_skip("it needs a real GPU");
    }
    (gpu == Gpu::Real).then_some(gpu)
}

pub fn python() -> Option<Command> {
    let named = std::env::var("HALITE_TEST_PYTHON").ok();
    if named.is_none() {
        skip("it needs HALITE_TEST_PYTHON");
    }
    named.map(Command::new)
}

/// A command to be run. Its clones share one folder, which holds `case.toml`.
#[derive(Clone)]
pub struct Job {
    program: String,
    folder: Rc<TempDir>,
    ranks: usize,
    backend: &'static str,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
    /// A rank, and a shell command that it alone runs first.
    odd_rank: Option<(usize, String)>,
    /// A command that starts each rank.
    wrapper: Vec<String>,
}

impl Job {
    pub fn of_text(case: impl AsRef<[u8]>) -> Self {
        let folder = Rc::new(TempDir::new().unwrap());
        std::fs::write(folder.path().join("case.toml"), case).unwrap();
        Self {
            program: program(),
            folder,
            ranks: 1,
            backend: "cpu",
            arguments: Vec::new(),
            environment: Vec::new(),
            odd_rank: None,
            wrapper: Vec::new(),
        }
    }

    /// A case of a model in `tests/toys`.
    pub fn of_toy(case: &str) -> Self {
        let program = std::env::var("HALITE_TEST_TOYS").unwrap_or_else(|_| built("examples/halite-toys"));
        Self { program, ..Self::of_text(case) }
    }

    /// A copolymer case; `keys` are the lines of its `[copolymer]` table.
    pub fn melt(shape: &[usize], steps: u64, keys: &str) -> Self {
        Self::of_text(format!(
            "model = \"copolymer\"\n[grid]\nshape = {shape:?}\n[run]\nsteps = {steps}\n[copolymer]\n{keys}\n"
        ))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn ranks(&self, ranks: usize) -> Self {
        Self { ranks, ..self.clone() }
    }

    /// Splits as in `1x2x3`, on that many ranks.
    pub fn split(&self, split: &str) -> Self {
        self.ranks(split.split('x').map(|parts| parts.parse::<usize>().unwrap()).product())
            .args(&["--split", split])
    }

    pub fn backend(&self, backend: &'static str) -> Self {
        Self { backend, ..self.clone() }
    }

    pub fn on(&self, gpu: &Gpu) -> Self {
        match gpu {
            Gpu::Real => self.backend("cuda"),
            Gpu::OnCpu(folder) => self
                .backend("cuda")
                .env("LD_LIBRARY_PATH", folder)
                .env("HALITE_CACHE_DIR", &format!("{folder}/kernels")),
        }
    }

    /// NCCL refuses ranks that share a GPU, unless it takes them for nodes of their own, which it joins over loopback.
    pub fn route(&self, route: &str) -> Self {
        let job = self.args(&["--halo", route]).env("NCCL_SOCKET_IFNAME", "lo").env("NCCL_IB_DISABLE", "1");
        let as_node = ["sh", "-c", "NCCL_HOSTID=rank$OMPI_COMM_WORLD_RANK exec \"$@\"", "sh"];
        if matches!(route, "nccl" | "auto") { job.under(&as_node) } else { job }
    }

    pub fn args(&self, arguments: &[&str]) -> Self {
        let mut job = self.clone();
        job.arguments.extend(arguments.iter().map(|argument| argument.to_string()));
        job
    }

    /// For another command than the one that the arguments were for.
    pub fn without_arguments(&self) -> Self {
        Self { arguments: Vec::new(), ..self.clone() }
    }

    pub fn set(&self, assignment: &str) -> Self {
        self.args(&["--set", assignment])
    }

    pub fn env(&self, name: &str, value: &str) -> Self {
        let mut job = self.clone();
        job.environment.push((name.into(), value.into()));
        job
    }

    pub fn env_of_rank(&self, rank: usize, name: &str, value: &str) -> Self {
        Self { odd_rank: Some((rank, format!("export {name}='{value}'"))), ..self.clone() }
    }

    /// As on a busy node.
    pub fn late_rank(&self, rank: usize) -> Self {
        Self { odd_rank: Some((rank, "sleep 0.5".into())), ..self.clone() }
    }

    /// As a full disk would.
    pub fn limit_files_to(&self, bytes: u64) -> Self {
        self.under(&["prlimit", &format!("--fsize={bytes}")])
    }

    /// Each rank is started by this command.
    pub fn under(&self, words: &[&str]) -> Self {
        Self { wrapper: words.iter().map(|word| word.to_string()).collect(), ..self.clone() }
    }

    /// Runs the case into a new folder, and expects it to finish.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        self.try_run().succeeded()
    }

    pub fn try_run(&self) -> Outcome {
        let out = (0..).map(|n| format!("out{n}")).find(|name| !self.path(name).exists()).unwrap();
        self.run_into(&out)
    }

    pub fn run_into(&self, out: &str) -> Outcome {
        self.spawn(&["run", "case.toml", "--out", out, "--backend", self.backend], out).finish()
    }

    /// Starts or resumes the run in the folder `kept`, in the background.
    pub fn start(&self) -> Running {
        self.spawn(&["run", "case.toml", "--out", "kept", "--resume", "--backend", self.backend], "kept")
    }

    pub fn resume(&self) -> Outcome {
        self.start().finish()
    }

    /// Runs any command, with this job's arguments after `words`.
    pub fn command(&self, words: &[&str]) -> Outcome {
        self.spawn(words, "out").finish()
    }

    /// Another program, in this job's folder and environment.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--kill-after=5", TIME_LIMIT_SECONDS, name]).current_dir(self.folder.path());
        for inherited in ["OMP_NUM_THREADS", "RUST_LOG", "RUST_BACKTRACE", "SLURM_JOB_ID"] {
            command.env_remove(inherited);
        }
        command.envs(MPI_ENVIRONMENT).envs(self.environment.clone());
        command
    }

    fn spawn(&self, words: &[&str], out: &str) -> Running {
        let mut line: Vec<String> = Vec::new();
        if self.ranks > 1 {
            line.extend(["mpirun".into(), "-n".into(), self.ranks.to_string()]);
        }
        if let Some((rank, prelude)) = &self.odd_rank {
            let script = format!("[ $OMPI_COMM_WORLD_RANK != {rank} ] || {prelude}; exec \"$@\"");
            line.extend(["sh".into(), "-c".into(), script, "sh".into()]);
        }
        line.extend(self.wrapper.clone());
        line.push(self.program.clone());
        let mut command = self.tool(&line[0]);
        command.args(&line[1..]).args(words).args(&self.arguments);
        Running::new(self, command, out)
    }
}

pub fn npy(descr: &str, fortran: bool, shape: &str, data: Vec<u8>) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!(
        "{:117}\n",
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &data].concat()
}

/// A seeded generator for property tests (Knuth's MMIX).
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % count
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.below(1 << 20) as f64 / f64::from(1 << 20)
    }
}

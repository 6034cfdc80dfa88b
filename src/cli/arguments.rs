//! Arguments that several commands take.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use halite_base::Result;
use halite_base::text::{joined, parse_duration};
use halite_case::Overrides;
use halite_comm::Comm;
use halite_device::cpu::simd::Simd;
use halite_driver::{Backend, Case, CheckpointEvery, Existing, MachineOptions, RunOptions, StopOptions};
use halite_exchange::{HaloOptions, Route};
use halite_grid::AXIS_NAMES;
use halite_model::Catalog;
use halite_output::Folder;
use halite_study::duration_seconds;

pub type Parsed<T> = std::result::Result<T, &'static str>;

pub const BACKENDS: [(&str, Backend); 2] = [("cpu", Backend::Cpu), ("cuda", Backend::Cuda)];
pub const WIDTHS: [(&str, Simd); 4] =
    [("scalar", Simd::Scalar), ("sse", Simd::Sse), ("avx2", Simd::Avx2), ("avx512", Simd::Avx512)];
pub const ROUTES: [(&str, Route); 4] =
    [("peer", Route::Peer), ("nccl", Route::Nccl), ("direct", Route::Direct), ("staged", Route::Staged)];

#[derive(Args)]
pub struct CaseArguments {
    /// The case file; `halite example` prints some
    pub case: PathBuf,
    #[command(flatten)]
    overrides: OverrideArguments,
    /// Ranks along x, y and z [default: the least halo traffic, above all between nodes; x stays whole where it can]
    #[arg(long, value_name = "AxB[xC]", value_parser = parse_split)]
    pub split: Option<std::vec::Vec<usize>>,
}

impl CaseArguments {
    /// `resumed` is the folder of a run that the case is to go on with.
    pub fn load(&self, world: &Comm, catalog: &'static Catalog, resumed: Option<&Folder>) -> Result<Case> {
        Case::load(world, catalog, (&self.case, &self.overrides.all()), resumed)
    }
}

#[derive(Args)]
pub struct OverrideArguments {
    /// Override a case key, as in run.steps=1000; the value is TOML, or else a bare string
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Remove a case key
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
}

impl OverrideArguments {
    pub fn all(&self) -> Overrides {
        Overrides { set: self.set.clone(), unset: self.unset.clone() }
    }
}

/// A word and what it stands for, unless the choice is left to the program.
#[derive(Clone, Copy)]
pub struct Choice<T>(Option<(&'static str, T)>);

impl<T> Choice<T> {
    pub fn word(self) -> Option<String> {
        self.0.map(|(word, _)| word.into())
    }

    /// With `choice` in place of `auto`.
    pub fn or(self, choice: (&'static str, T)) -> Self {
        Self(self.0.or(Some(choice)))
    }

    pub fn value(self) -> Option<T> {
        self.0.map(|(_, value)| value)
    }
}

pub fn auto_or<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = Choice<T>> {
    let words = ["auto"].into_iter().chain(choices.iter().map(|choice| choice.0));
    PossibleValuesParser::new(words)
        .map(|word| Choice(choices.iter().copied().find(|choice| choice.0.eq_ignore_ascii_case(&word))))
}

/// A file stands for its folder.
pub fn run_folder(path: PathBuf) -> Folder {
    Folder(
        path.parent().filter(|_| path.is_file()).map_or(path.clone(), |folder| Path::new(".").join(folder)),
    )
}

pub fn thread_count() -> clap::builder::RangedI64ValueParser<u16> {
    clap::value_parser!(u16).range(1..=4096)
}

pub fn words<const N: usize>(options: [(&str, Option<String>); N]) -> Vec<String> {
    options.into_iter().filter_map(|(name, value)| Some([format!("--{name}"), value?])).flatten().collect()
}

pub fn parse_split(text: &str) -> Parsed<Vec<usize>> {
    let parts: Option<Vec<usize>> =
        text.split(['x', 'X']).map(|part| part.parse().ok().filter(|&ranks| ranks > 0)).collect();
    parts.filter(|parts| (2..=3).contains(&parts.len())).ok_or("give the ranks along each axis, as in 1x2x4")
}

/// A count, which may be written as in 1e5.
pub fn step_count(text: &str) -> Parsed<u64> {
    let whole = text.trim().parse::<f64>().ok().filter(|&count| count >= 0.0 && count.fract() == 0.0);
    whole.map(|count| count as u64).ok_or("give a whole number of steps")
}

fn checkpoint_every(text: &str) -> Parsed<CheckpointEvery> {
    let text = text.trim().to_lowercase();
    let every = match text.strip_suffix("steps").or(text.strip_suffix("step")) {
        _ if text == "never" => Some(CheckpointEvery::Never),
        Some(count) => step_count(count).ok().filter(|&steps| steps > 0).map(CheckpointEvery::Steps),
        // It could count steps or minutes.
        None if text.parse::<f64>().is_ok() => None,
        None => parse_duration(&text).map(CheckpointEvery::Seconds),
    };
    every.ok_or("give a time as in 30m, a count as in 500steps, or never")
}

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub case: CaseArguments,
    /// The folder for the results [default: out/<case name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on from the newest sound checkpoint; start if there is none; do nothing if finished
    #[arg(long)]
    resume: bool,
    /// Replace halite's own files in the folder
    #[arg(long, conflicts_with = "resume")]
    overwrite: bool,
    /// A time, a count as in 500steps, or never
    #[arg(long, value_name = "T", default_value = "30m", value_parser = checkpoint_every)]
    checkpoint_every: CheckpointEvery,
    /// Stop in time to write a checkpoint: 90s, 30m, 12h or Slurm's forms [default: Slurm's limit]
    #[arg(long, value_name = "T", value_parser = duration_seconds)]
    wall_time: Option<f64>,
    /// Stop with a checkpoint once N steps of the whole run are done
    #[arg(long, value_name = "N", value_parser = step_count)]
    stop_after: Option<u64>,
    /// Leave this job's first N steps out of its timings
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = step_count)]
    warmup: u64,
    #[command(flatten)]
    machine: MachineArguments,
    /// Send these periodic axes' halos by message even to the rank itself, to time the exchange on one GPU
    #[arg(long, value_name = "AXES", value_delimiter = ',', value_parser = AXIS_NAMES)]
    self_exchange: Vec<String>,
}

impl RunArguments {
    pub fn options(&self) -> RunOptions {
        let default_folder = || Path::new("out").join(self.case.case.file_stem().unwrap_or_default());
        RunOptions {
            folder: Folder(self.out.clone().unwrap_or_else(default_folder)),
            existing: match (self.resume, self.overwrite) {
                (true, _) => Existing::Resume,
                (_, true) => Existing::Overwrite,
                _ => Existing::Refuse,
            },
            machine: self.machine.machine(),
            split: self.case.split.clone(),
            halos: self.machine.halos(),
            self_exchange: AXIS_NAMES.map(|axis| self.self_exchange.iter().any(|named| named == axis)),
            warmup: self.warmup,
            stops: StopOptions {
                checkpoint_every: self.checkpoint_every,
                wall_seconds: self.wall_time,
                stop_after: self.stop_after,
            },
        }
    }

    /// These arguments again, less the case, its overrides and the folder.
    pub fn words_for_each_job(&self) -> Vec<String> {
        let checkpoint_every = match self.checkpoint_every {
            CheckpointEvery::Never => "never".into(),
            CheckpointEvery::Steps(steps) => format!("{steps}steps"),
            CheckpointEvery::Seconds(seconds) => format!("{seconds}s"),
        };
        let MachineArguments { backend, threads, halo, no_overlap } = &self.machine;
        let options = [
            ("checkpoint-every", Some(checkpoint_every)),
            ("wall-time", self.wall_time.map(|seconds| format!("{seconds}s"))),
            ("stop-after", self.stop_after.map(|steps| steps.to_string())),
            ("split", self.case.split.as_ref().map(|parts| joined(parts, "x"))),
            ("warmup", Some(self.warmup).filter(|&steps| steps > 0).map(|steps| steps.to_string())),
            ("threads", threads.map(|count| count.to_string())),
            ("halo", halo.word()),
            ("self-exchange", Some(self.self_exchange.join(",")).filter(|axes| !axes.is_empty())),
        ];
        [words(options), backend.words(), Vec::from_iter(no_overlap.then(|| "--no-overlap".into()))].concat()
    }
}

#[derive(Args)]
pub struct BackendArguments {
    /// Where the arithmetic runs; auto takes the GPUs if every rank has one
    #[arg(long, ignore_case = true, default_value = "auto", value_parser = auto_or(&BACKENDS))]
    backend: Choice<Backend>,
    /// The GPU to use [default: by the rank's place on its node]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    /// Cap the vector instructions, for comparisons
    #[arg(long, ignore_case = true, default_value = "auto", value_parser = auto_or(&WIDTHS))]
    simd: Choice<Simd>,
}

#[derive(Args)]
pub struct MachineArguments {
    #[command(flatten)]
    backend: BackendArguments,
    /// Threads per rank [default: OMP_NUM_THREADS, else this rank's share of its cores]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<u16>,
    /// The route of halos between GPUs
    #[arg(long, ignore_case = true, default_value = "auto", value_parser = auto_or(&ROUTES))]
    halo: Choice<Route>,
    /// Finish the exchange of halos before the interior starts
    #[arg(long)]
    no_overlap: bool,
}

impl BackendArguments {
    pub fn machine(&self) -> MachineOptions {
        MachineOptions {
            backend: self.backend.value(),
            device: self.device,
            simd: self.simd.value(),
            threads: None,
        }
    }

    /// These arguments again.
    pub fn words(&self) -> Vec<String> {
        words([
            ("backend", self.backend.word()),
            ("device", self.device.map(|number| number.to_string())),
            ("simd", self.simd.word()),
        ])
    }
}

impl MachineArguments {
    pub fn machine(&self) -> MachineOptions {
        MachineOptions { threads: self.threads.map(usize::from), ..self.backend.machine() }
    }

    pub fn halos(&self) -> HaloOptions {
        HaloOptions { route: self.halo.value(), overlap: !self.no_overlap }
    }
}

//! `halite scale`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::Report;
use super::arguments::{
    BackendArguments, Choice, OverrideArguments, Parsed, ROUTES, auto_or, parse_split, step_count,
    thread_count,
};
use super::slurm_arguments::SlurmArguments;
use halite_base::text::{joined, parse_bytes};
use halite_base::{Context, Error, Result};
use halite_comm::Comm;
use halite_device::cuda;
use halite_driver::{Backend, Machine, MachineOptions};
use halite_exchange::Route;
use halite_model::Catalog;
use halite_study::scaling::{self, Cluster, Design, Launcher, Link, Mode, Plan, Variant};

const USUAL_EFFICIENCY: f64 = 0.8;

#[derive(clap::Args)]
pub struct Arguments {
    /// The case file. In a weak study its lattice is one rank's
    #[arg(required_unless_present = "collect")]
    case: Option<PathBuf>,
    /// Only gather the runs of the study in DIR, as far as they have got
    #[arg(long, value_name = "DIR", conflicts_with_all = ["case", "mode", "ranks", "project", "out", "split", "repeats", "steps", "warmup", "launcher", "overwrite"])]
    collect: Option<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, required_unless_present = "collect")]
    mode: Option<Mode>,
    /// The counts of ranks to run, as in 1,2,4,8
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = rank_count, required_unless_present_any = ["collect", "project", "split"])]
    ranks: Vec<usize>,
    /// The splits of some counts, as in 1x2x2,2x2x2. In a weak study the lattice grows by them
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_split)]
    split: Vec<std::vec::Vec<usize>>,
    /// The folder for the study [default: out/<case name>-<mode>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace an earlier study in the folder
    #[arg(long)]
    overwrite: bool,
    /// Runs of each point
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeats: u16,
    /// The steps that are timed [default: enough for some seconds]
    #[arg(long, value_name = "N", value_parser = timed_steps)]
    steps: Option<u64>,
    /// The steps before those [default: a tenth of them]
    #[arg(long, value_name = "N", value_parser = step_count)]
    warmup: Option<u64>,
    /// The report gives the size that keeps this efficiency [default: 0.8]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    efficiency: Option<f64>,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Launcher::Mpirun)]
    launcher: Launcher,
    /// One more word for mpirun or srun, as in --launcher-arg=--hostfile --launcher-arg=hosts
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    launcher_arg: Vec<String>,
    #[command(flatten)]
    overrides: OverrideArguments,
    #[command(flatten)]
    backend: BackendArguments,
    #[command(flatten)]
    variants: VariantArguments,
    #[command(flatten)]
    projection: ProjectionArguments,
    #[command(flatten)]
    slurm: SlurmArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Lists to compare")]
struct VariantArguments {
    /// Routes of halos between GPUs
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, default_value = "auto", value_parser = auto_or(&ROUTES))]
    halo: Vec<Choice<Route>>,
    /// Threads per rank [default: on CPUs, --cpus-per-task or 1]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = thread_count())]
    threads: Vec<u16>,
    /// Whether the interior is computed while halos travel
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, default_value = "on")]
    overlap: Vec<Switch>,
    /// The same as --overlap off
    #[arg(long, conflicts_with = "overlap")]
    no_overlap: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Projection")]
struct ProjectionArguments {
    /// Also project the efficiency to 4096 ranks, from one rank's times here
    #[arg(long, requires_all = ["latency", "bandwidth"])]
    project: bool,
    /// Of a message between ranks, as in 5us
    #[arg(long, value_name = "T", requires = "project", value_parser = latency_seconds)]
    latency: Option<f64>,
    /// Of each rank's link, one way, as in 25GB/s or 200Gb/s
    #[arg(long, value_name = "RATE", requires = "project", value_parser = bytes_per_second)]
    bandwidth: Option<f64>,
}

fn rank_count(text: &str) -> Parsed<usize> {
    text.trim().parse().ok().filter(|&ranks| ranks > 0).ok_or("give counts from 1 up, as in 1,2,4,8")
}

fn timed_steps(text: &str) -> Parsed<u64> {
    step_count(text).ok().filter(|&steps| steps > 0).ok_or("give a whole number of steps, from 1 up")
}

fn share(text: &str) -> Parsed<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / whole);
    share
        .filter(|&share| share > 0.0 && share <= 1.0)
        .ok_or("give a share above 0 and at most 1, as in 0.8 or 80%")
}

fn latency_seconds(text: &str) -> Parsed<f64> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("μs", 1e-6), ("ms", 1e-3), ("s", 1.0)];
    let seconds = units
        .into_iter()
        .find_map(|(name, unit)| Some(text.strip_suffix(name)?.trim().parse::<f64>().ok()? * unit));
    seconds
        .filter(|seconds| (0.0..=1.0).contains(seconds))
        .ok_or("give at most a second, with its unit, as in 5us or 800ns")
}

/// Networks are sold in bits, and a slip would be a factor of eight, so the unit must say which.
fn bytes_per_second(text: &str) -> Parsed<f64> {
    let amount = text.strip_suffix("/s").or(text.strip_suffix("ps")).unwrap_or(text);
    let in_bits = amount
        .strip_suffix("bit")
        .or(amount.strip_suffix('b').filter(|rest| rest.ends_with(char::is_uppercase)));
    let rate = match in_bits {
        Some(bits) => parse_bytes(bits).map(|bits| bits as f64 / 8.0),
        None => parse_bytes(amount).filter(|_| amount.ends_with('B')).map(|bytes| bytes as f64),
    };
    rate.ok_or("give bytes as in 25GB/s, or bits as in 200Gb/s")
}

impl VariantArguments {
    fn all(&self, usual_threads: Option<usize>) -> Vec<Variant> {
        let mut threads: Vec<_> = self.threads.iter().map(|&count| Some(count.into())).collect();
        if threads.is_empty() {
            threads.push(usual_threads);
        }
        let mut all = Vec::new();
        for halo in &self.halo {
            for &threads in &threads {
                for &switch in &self.overlap {
                    let overlap = switch == Switch::On && !self.no_overlap;
                    let variant = Variant { halo: halo.word().unwrap_or("auto".into()), threads, overlap };
                    if !all.contains(&variant) {
                        all.push(variant);
                    }
                }
            }
        }
        all
    }
}

pub fn execute(world: &Comm, catalog: &'static Catalog, arguments: Arguments) -> Result<Report> {
    let (Some(path), Some(mode)) = (&arguments.case, arguments.mode) else {
        return collect(&arguments.collect.unwrap_or_default(), arguments.efficiency, false);
    };
    let Arguments { launcher, overwrite, steps, warmup, .. } = arguments;
    let efficiency = arguments.efficiency.unwrap_or(USUAL_EFFICIENCY);
    let (is_dry, uses_slurm) = (arguments.slurm.dry_run, arguments.slurm.has_any());
    let (resources, site) = arguments.slurm.resolve()?;
    if uses_slurm && launcher == Launcher::Mpirun {
        return Err(Error::refused(
            "Slurm's options have no effect with mpirun; add --launcher slurm, or leave them out",
        ));
    }
    let link = arguments.projection.latency.zip(arguments.projection.bandwidth);
    let link = link.map(|(latency_seconds, bytes_per_second)| Link { latency_seconds, bytes_per_second });
    if link.is_some() && launcher == Launcher::Slurm {
        return Err(Error::refused(
            "--project times the machine that it runs on; run it on a compute node, without --launcher slurm",
        ));
    }
    let machine = arguments.backend.machine();
    let expects_gpus = match (machine.backend, launcher) {
        (Some(backend), _) => backend == Backend::Cuda,
        (None, Launcher::Slurm) => resources.gpus_per_node.is_some(),
        (None, _) => resources.gpus_per_node.is_some() || cuda::gpus().is_ok(),
    };
    // A rank that took its share of the cores would make one rank as fast as many.
    let variants =
        arguments.variants.all((!expects_gpus).then(|| resources.cpus_per_task.unwrap_or(1) as usize));
    let threads = variants[0].threads;

    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let usual_folder = || Path::new("out").join(format!("{name}-{}", format!("{mode:?}").to_lowercase()));
    let folder = std::path::absolute(arguments.out.unwrap_or_else(usual_folder)).or_refuse("--out")?;
    let (ranks, splits, repeats, options) =
        (arguments.ranks, arguments.split, arguments.repeats.into(), arguments.backend.words());
    let design =
        Design { mode, ranks, splits, variants, repeats, steps, warmup, efficiency, expects_gpus, options };
    let mut plan = Plan::new(&arguments.overrides.load(world, catalog, path)?, name.into(), design)?;
    let cluster = Cluster { launcher, launcher_arguments: arguments.launcher_arg, resources, site };
    plan.fit_to(&cluster)?;
    if link.is_some() {
        plan.check_projectable()?;
    }

    if is_dry {
        return plan.describe(&cluster, &folder).map(Report::from);
    }
    if launcher == Launcher::Slurm {
        let ids = plan.submit(&cluster, &folder, overwrite)?;
        log::info!(
            "submitted; when the jobs have run, or at any time before: halite scale --collect {}",
            folder.display()
        );
        return Ok((joined(ids, "\n") + "\n").into());
    }
    plan.run(&cluster, &folder, overwrite)?;
    if let Some(link) = link {
        plan.project(&Machine::open(world, catalog, MachineOptions { threads, ..machine })?, link, &folder)?;
    }
    collect(&folder, None, true)
}

fn collect(folder: &Path, efficiency: Option<f64>, all_have_run: bool) -> Result<Report> {
    scaling::collect(folder, efficiency, all_have_run)
        .map(|(text, failure)| Report { failure, ..text.into() })
}

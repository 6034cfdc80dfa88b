//! `halite scale`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::Report;
use super::arguments::{
    BACKENDS, Choice, OverrideArguments, Parsed, ROUTES, WIDTHS, auto_or, parse_split, step_count,
    thread_count, words,
};
use super::slurm_arguments::{SlurmArguments, asks_for_gpus};
use halite_base::text::{joined, parse_bytes};
use halite_base::{Context, Error, Result};
use halite_comm::Comm;
use halite_device::cpu::host;
use halite_device::cpu::simd::Simd;
use halite_device::cuda;
use halite_driver::{Backend, Case, Machine, MachineOptions};
use halite_exchange::{HaloOptions, Route};
use halite_model::Catalog;
use halite_study::scaling::{
    self, Cluster, Design, Launcher, Link, Mode, Network, Plan, Variant, Wishes, WithinNode,
};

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
    /// The steps of the production run, whose cost the report gives [default: the case's own]
    #[arg(long, value_name = "N", value_parser = timed_steps)]
    production_steps: Option<u64>,
    /// The GPU to use [default: by the rank's place on its node]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Launcher::Mpirun)]
    launcher: Launcher,
    /// One more word for mpirun or srun, as in --launcher-arg=--hostfile --launcher-arg=hosts
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    launcher_arg: Vec<String>,
    #[command(flatten)]
    overrides: OverrideArguments,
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
    /// Where the arithmetic runs. Speedup is relative to the first entry of each list
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, default_value = "auto", value_parser = auto_or(&BACKENDS))]
    backend: Vec<Choice<Backend>>,
    /// The widest vector instructions that a CPU may use
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, default_value = "auto", value_parser = auto_or(&WIDTHS))]
    simd: Vec<Choice<Simd>>,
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
    /// Also project the efficiency of many ranks, from the times of their blocks here. Without --ranks, it is added to the study in the folder. --gpus-per-node or --tasks-per-node gives the size of a node [default: as this machine]
    #[arg(long, requires_all = ["latency", "bandwidth"])]
    project: bool,
    /// The most ranks to project
    #[arg(long, value_name = "RANKS", default_value_t = 4096, requires = "project", value_parser = clap::value_parser!(u32).range(1..=65_536))]
    project_to: u32,
    /// Of a message between nodes, as in 5us
    #[arg(long, value_name = "T", requires = "project", value_parser = latency_seconds)]
    latency: Option<f64>,
    /// Of each rank's link to other nodes, one way, as in 25GB/s or 200Gb/s
    #[arg(long, value_name = "RATE", requires = "project", value_parser = bytes_per_second)]
    bandwidth: Option<f64>,
    /// Of each GPU's link to the others of its node, one way, as in 300GB/s [default: they use the network]
    #[arg(long, value_name = "RATE", requires = "project", value_parser = bytes_per_second)]
    node_bandwidth: Option<f64>,
    /// Of a message within a node [default: --latency]
    #[arg(long, value_name = "T", requires = "node_bandwidth", value_parser = latency_seconds)]
    node_latency: Option<f64>,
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

impl ProjectionArguments {
    fn network(&self, is_on_gpus: bool) -> Option<Network> {
        let link = Link { latency_seconds: self.latency?, bytes_per_second: self.bandwidth? };
        let within_node = match self.node_bandwidth {
            Some(bytes_per_second) => WithinNode::Link(Link {
                latency_seconds: self.node_latency.or(self.latency)?,
                bytes_per_second,
            }),
            None if is_on_gpus => WithinNode::Network,
            None => WithinNode::SharedMemory,
        };
        Some(Network { link, within_node })
    }
}

/// A variant, and how this process would run it.
struct Runnable {
    variant: Variant,
    machine: MachineOptions,
    halos: HaloOptions,
}

impl VariantArguments {
    /// Each combination, the baseline first. `auto` means GPUs if it `finds_gpus`.
    fn all(&self, finds_gpus: bool, cores_per_rank: usize) -> Vec<Runnable> {
        let is_on_gpus =
            |backend: &Choice<Backend>| backend.value().map_or(finds_gpus, |it| it == Backend::Cuda);
        let is_mixed = self.backend.iter().any(|backend| is_on_gpus(backend) != is_on_gpus(&self.backend[0]));
        let mut all: Vec<Runnable> = Vec::new();
        for backend in &self.backend {
            let expects_gpus = is_on_gpus(backend);
            // Where both backends run, each goes only through the lists that concern it.
            let (skips_cpu_lists, skips_routes) = (is_mixed && expects_gpus, is_mixed && !expects_gpus);
            let mut threads: Vec<_> = self.threads.iter().map(|&count| Some(usize::from(count))).collect();
            threads.sort_unstable();
            if threads.is_empty() || skips_cpu_lists {
                // A rank that took its share of the cores would make one rank as fast as many.
                threads = vec![(!expects_gpus).then_some(cores_per_rank)];
            }
            for (simd, halo) in pairs(unless(skips_cpu_lists, &self.simd), unless(skips_routes, &self.halo)) {
                for (threads, switch) in pairs(threads.clone(), self.overlap.clone()) {
                    let overlap = switch == Switch::On && !self.no_overlap;
                    let variant = Variant {
                        backend: (self.backend.len() > 1).then(|| word_of(Some(*backend))),
                        simd: (self.simd.len() > 1 && !skips_cpu_lists).then(|| word_of(simd)),
                        expects_gpus,
                        halo: word_of(halo),
                        threads,
                        overlap,
                    };
                    let machine = MachineOptions {
                        backend: backend.value(),
                        device: None,
                        simd: simd.and_then(Choice::value),
                        threads,
                    };
                    if all.iter().all(|other| other.variant != variant) {
                        all.push(Runnable {
                            variant,
                            machine,
                            halos: HaloOptions { route: halo.and_then(Choice::value), overlap },
                        });
                    }
                }
            }
        }
        all
    }

    /// What is the same in all variants, as options of `halite run`.
    fn common_words(&self) -> Vec<String> {
        let backend = self.backend[0].word().filter(|_| self.backend.len() == 1);
        let simd = self.simd[0].word().filter(|_| self.simd.len() == 1);
        words([("backend", backend), ("simd", simd)])
    }
}

fn word_of<T>(choice: Option<Choice<T>>) -> String {
    choice.and_then(Choice::word).unwrap_or("auto".into())
}

fn unless<T: Copy>(is_skipped: bool, list: &[T]) -> Vec<Option<T>> {
    if is_skipped { vec![None] } else { list.iter().copied().map(Some).collect() }
}

fn pairs<A: Copy, B: Copy>(outer: Vec<A>, inner: Vec<B>) -> Vec<(A, B)> {
    outer.into_iter().flat_map(|first| inner.iter().map(move |&second| (first, second))).collect()
}

/// The ranks of a variant that this machine has room for.
fn ranks_here(variant: &Variant) -> usize {
    match variant.expects_gpus {
        true => cuda::gpus().map_or(1, |gpus| gpus.len()),
        false => (host::parallelism() / variant.threads.unwrap_or(1)).max(1),
    }
}

pub fn execute(world: &Comm, catalog: &'static Catalog, arguments: Arguments) -> Result<Report> {
    let Arguments { launcher, overwrite, steps, warmup, efficiency, production_steps, device, .. } =
        arguments;
    let wishes = Wishes { efficiency, production_steps };
    let (Some(path), Some(mode)) = (&arguments.case, arguments.mode) else {
        return collect(&arguments.collect.unwrap_or_default(), wishes, false);
    };
    let projects = arguments.projection.project;
    let (is_dry, uses_slurm) = (arguments.slurm.dry_run, arguments.slurm.has_any(projects));
    let (resources, site) = arguments.slurm.resolve()?;
    if uses_slurm && launcher == Launcher::Mpirun {
        return Err(Error::refused(
            "Slurm's options have no effect with mpirun; add --launcher slurm, or leave them out",
        ));
    }
    if projects && launcher == Launcher::Slurm {
        return Err(Error::refused(
            "--project times the machine that it runs on; queue the study without it, and then add the projection on a compute node, without --launcher slurm and --ranks",
        ));
    }
    let mut variants = arguments.variants;
    if asks_for_gpus(&resources, &site) {
        // Otherwise a job whose CUDA is missing would hold its GPUs, and time the cores beside them.
        variants.backend.iter_mut().for_each(|backend| *backend = backend.or(BACKENDS[1]));
    }
    let asks_for_auto = variants.backend.iter().any(|backend| backend.value().is_none());
    let finds_gpus = asks_for_auto && launcher != Launcher::Slurm && cuda::gpus().is_ok();
    let runnables = variants.all(finds_gpus, resources.cpus_per_task.unwrap_or(1) as usize);
    let projected = runnables.iter().find(|it| it.variant.expects_gpus).unwrap_or(&runnables[0]);
    let network = arguments.projection.network(projected.variant.expects_gpus);

    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let usual_folder = || Path::new("out").join(format!("{name}-{}", format!("{mode:?}").to_lowercase()));
    let folder = std::path::absolute(arguments.out.unwrap_or_else(usual_folder)).or_refuse("--out")?;
    let design = Design {
        mode,
        ranks: arguments.ranks,
        splits: arguments.split,
        variants: runnables.iter().map(|it| it.variant.clone()).collect(),
        repeats: arguments.repeats.into(),
        steps,
        warmup,
        efficiency: efficiency.unwrap_or(USUAL_EFFICIENCY),
        production_steps,
        projects_to: projects.then_some(arguments.projection.project_to as usize),
        ranks_per_node: if projects { ranks_here(&projected.variant) } else { usize::MAX },
        device,
        options: variants.common_words(),
    };
    let case = Case::load(world, catalog, (path, &arguments.overrides.all()), None)?;
    let cluster = Cluster { launcher, launcher_arguments: arguments.launcher_arg, resources, site };
    let mut plan = Plan::new(case, name.into(), design, &cluster)?;
    plan.fit_to(&cluster)?;
    network.iter().try_for_each(|&network| plan.check_projectable(network))?;
    let joins_study = projects && !overwrite && plan.join_study(&folder)?;

    if is_dry {
        let projection = network.map(|network| plan.describe_projection(network)).unwrap_or_default();
        let runs = if joins_study { String::new() } else { plan.describe(&cluster, &folder)? };
        return Ok((runs + &projection).into());
    }
    if launcher == Launcher::Slurm {
        let ids = plan.submit(&cluster, &folder, overwrite)?;
        log::info!(
            "submitted; when the jobs have run, or at any time before: halite scale --collect {}",
            folder.display()
        );
        return Ok((joined(ids, "\n") + "\n").into());
    }
    if !joins_study {
        plan.run(&cluster, &folder, overwrite)?;
    }
    if let Some(network) = network {
        // Figures for GPUs must not come from a CPU that stood in for one.
        let backend = Some(if projected.variant.expects_gpus { Backend::Cuda } else { Backend::Cpu });
        let machine = Machine::open(world, catalog, MachineOptions { backend, device, ..projected.machine })?;
        plan.project((projected.variant.clone(), &machine, projected.halos), network, &folder)?;
    }
    collect(&folder, wishes, !joins_study)
}

fn collect(folder: &Path, wishes: Wishes, all_have_run: bool) -> Result<Report> {
    scaling::collect(folder, wishes, all_have_run).map(|(text, failure)| Report { failure, ..text.into() })
}

//! The command line: one file for each command, with arguments in and an exit status out.

mod arguments;
mod bench;
mod check;
mod completions;
mod example;
mod export;
mod info;
mod mend;
mod plot;
mod run;
mod scale;
mod slurm_arguments;
mod submit;
mod track;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::Instant;

use clap::error::ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand};
use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use log::{Level, LevelFilter};

use halite_base::{Context, Error, Result};
use halite_comm::{Job, signals};
pub use halite_model::Catalog;
use halite_output::summary::{self, Results};

/// Lattice simulation on MPI clusters with one GPU per rank.
#[derive(Parser)]
#[command(name = "halite", version, args_override_self = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// Say less on standard error; twice hides warnings too
    #[arg(short, long, global = true, display_order = 900, action = ArgAction::Count, conflicts_with = "verbose")]
    quiet: u8,
    /// Say more on standard error
    #[arg(short, long, global = true, display_order = 900, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Run a case, alone or under mpirun or srun
    Run(arguments::RunArguments),
    /// Queue a Slurm job that goes on, part after part, until the run finishes
    Submit(submit::Arguments),
    /// Validate a case without running it, and show what it needs
    Check(check::Arguments),
    /// Draw a run's pictures, and one page with them, its results and its case
    Plot(plot::Arguments),
    /// Write a run's fields as GeoTIFFs, and its strata at a point as a well
    Export(export::Arguments),
    /// Make the files of a killed or failed run sound again, as of its last checkpoint, without a step
    Mend(mend::Arguments),
    /// Find and track the domains in stored frames, halite's or another program's
    Track(track::Arguments),
    /// Measure how a case scales with the ranks, strongly or weakly
    Scale(Box<scale::Arguments>),
    /// Time the standard workloads against this machine's measured ceilings
    Bench(bench::Arguments),
    /// Print a built-in case, or list them
    Example(example::Arguments),
    /// Show the build and the GPUs; under a launcher, try and time each halo route
    Info(info::Arguments),
    /// Print the completions for a shell
    Completions(completions::Arguments),
}

/// The exit status for a temporary failure in `sysexits.h`.
const STOPPED_EARLY: u8 = 75;

/// What a command has for standard output.
#[derive(serde::Serialize, serde::Deserialize)]
struct Report {
    text: String,
    stopped_early: bool,
    /// What went wrong, if some of the work is worth printing all the same.
    failure: Option<Error>,
}

impl From<String> for Report {
    fn from(text: String) -> Self {
        Self { text, stopped_early: false, failure: None }
    }
}

/// The command line with the catalog's names, for help and completions. The commands check those names
/// themselves, more leniently than clap would.
fn described(catalog: &'static Catalog) -> clap::Command {
    let offer = |id: &'static str, names: Vec<&'static str>| {
        move |command: clap::Command| command.mut_arg(id, |it| it.value_parser(names))
    };
    let examples = example::names(catalog);
    let first = examples.first().unwrap_or(&"NAME");
    CommandLine::command()
        .after_help(format!("To start:  halite example {first} > case.toml && halite run case.toml"))
        .mut_subcommand("example", offer("name", examples))
        .mut_subcommand("bench", offer("names", halite_study::bench::names(catalog)))
}

/// Runs the `halite` command with this process's arguments. It must be all that the program's `main` does.
pub fn main(catalog: &'static Catalog) -> ExitCode {
    let started = Instant::now();
    let parsed = CommandLine::try_parse().map_err(|plain| match plain.kind() {
        kind @ (DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand) => {
            described(catalog).try_get_matches().err().filter(|help| help.kind() == kind).unwrap_or(plain)
        }
        _ => plain,
    });
    let command = parsed.as_ref().map(|line| &line.command);
    let listen = || matches!(command, Ok(Command::Run(_))).then(signals::listen);
    listen();
    let has_ranks = matches!(command, Ok(Command::Run(_) | Command::Track(_) | Command::Info(_)));
    let job = Job::join(!has_ranks);
    // MPICH takes SIGUSR1 for itself as it starts.
    listen();
    if !job.uses_mpi()
        && matches!(command, Ok(Command::Run(run)) if !run.options().self_exchange.contains(&true))
    {
        #[allow(unsafe_code)]
        // SAFETY: this function is all that `main` does, and so far only MPI could have started a thread.
        unsafe {
            halite_device::cuda::ask_for_few_queues()
        };
    }
    let line = match parsed {
        Ok(line) => line,
        Err(message) => {
            if message.use_stderr() {
                job.tell_failure(|| message.print());
            } else if job.speaks() {
                message.print().ok();
            }
            return ExitCode::from(message.exit_code() as u8);
        }
    };
    start_log(&line, job.speaks());

    let launch = match line.command {
        Command::Scale(_) | Command::Bench(_) => halite_comm::refuse_copies(),
        _ if has_ranks => job.check_launch().and_then(|()| job.watch()),
        _ => Ok(()),
    };
    let report = launch.and_then(|()| match line.command {
        Command::Run(arguments) => run::execute(job.world(), catalog, arguments, started),
        Command::Submit(arguments) => submit::execute(job.world(), catalog, arguments).map(Report::from),
        Command::Check(arguments) => check::execute(job.world(), catalog, arguments).map(Report::from),
        Command::Track(arguments) => {
            track::execute(job.world(), catalog, arguments, started).map(Report::from)
        }
        Command::Mend(arguments) => mend::execute(catalog, arguments).map(Report::from),
        Command::Plot(arguments) => plot::execute(catalog, arguments).map(Report::from),
        Command::Export(arguments) => export::execute(arguments).map(Report::from),
        Command::Scale(arguments) => scale::execute(job.world(), catalog, *arguments),
        Command::Bench(arguments) => bench::execute(catalog, arguments),
        Command::Example(arguments) => example::execute(catalog, arguments).map(Report::from),
        Command::Info(arguments) => info::execute(job.world(), catalog, arguments).map(Report::from),
        Command::Completions(arguments) => Ok(completions::execute(described(catalog), arguments).into()),
    });
    let printed = report.and_then(|report| {
        print(if job.speaks() { &report.text } else { "" })?;
        report.failure.map_or(Ok(report.stopped_early), Err)
    });
    match printed {
        Ok(stopped_early) => ExitCode::from(if stopped_early { STOPPED_EARLY } else { 0 }),
        Err(error) => {
            job.tell_failure(|| writeln!(std::io::stderr(), "error: {error}"));
            ExitCode::from(error.exit as u8)
        }
    }
}

fn print(report: &str) -> Result<()> {
    match std::io::stdout().write_all(&halite_study::bytes_of(report)) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.or_fail("cannot write to standard output"),
    }
}

fn start_log(line: &CommandLine, speaks: bool) {
    let level = match (line.quiet, line.verbose) {
        (0, 0) => LevelFilter::Info,
        (0, _) => LevelFilter::Debug,
        (1, _) => LevelFilter::Warn,
        _ => LevelFilter::Error,
    };
    let mut builder = env_logger::Builder::new();
    builder.filter_level(level).parse_default_env().format(|out, record| match record.level() {
        Level::Warn => writeln!(out, "warning: {}", record.args()),
        _ => writeln!(out, "{}", record.args()),
    });
    if speaks {
        builder.try_init().ok();
    }
}

/// Names and values, one pair to a line.
fn aligned(rows: &[(impl AsRef<str>, String)]) -> String {
    let width = rows.iter().map(|row| row.0.as_ref().chars().count()).max().unwrap_or(0);
    rows.iter().map(|(name, value)| format!("{:width$}  {value}\n", name.as_ref())).collect()
}

fn result_rows(results: &Results) -> Vec<(String, String)> {
    summary::rows(results, &|value| value.as_str().map_or_else(|| value.to_string(), String::from))
}

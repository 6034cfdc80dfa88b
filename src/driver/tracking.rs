//! Finding and tracking the domains of stored frames, as a run does with its own.

mod stack;

use std::path::PathBuf;
use std::time::Instant;

use self::stack::Stack;
pub use self::stack::StackOptions;
use super::{Backend, Machine, MachineOptions};
use halite_base::text::{bytes, counted, joined};
use halite_base::{Error, Result};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::cpu::host;
use halite_domains::{CSV_NAMES, Domains, outputs};
use halite_exchange::Connections;
use halite_grid::{Precision, Split};
use halite_model::Catalog;
use halite_output::summary::{Performance, Status, Summary};
use halite_output::{Contents, Due, FieldsFile, Folder, Labels, Lock, Signature, disk};

/// What stands for the model in the files.
const MODEL_NAME: &str = "track";
/// Labels are mostly runs of one number, which the quickest level shrinks well.
const COMPRESSION: u8 = 1;
const CSV_SIGNATURES: [Signature; 2] = [
    Signature { start: b"frame,particle,x,y", marks: &[",size,time,label,mixed,unwrapped_x,"] },
    Signature::starting("frame,time,kind,particle,partner\n"),
];
const PROGRESS_SECONDS: f64 = 30.0;

pub struct TrackOptions {
    pub stack: StackOptions,
    pub folder: Folder,
    pub overwrite: bool,
    pub stores_labels: bool,
    pub threads: Option<usize>,
    /// The command line, for the record.
    pub command: String,
}

/// Collective.
pub fn track(
    world: &Comm,
    catalog: &'static Catalog,
    options: &TrackOptions,
    started: Instant,
) -> Result<Summary> {
    let (mut stack, folder) = (world.agree(Stack::open(catalog, &options.stack))?, &options.folder);
    // A run that goes on may have shown some ranks a frame more.
    stack.instants.truncate(world.min(stack.instants.len() as u64) as usize);
    let (split, contents) = (Split::choose(stack.grid, world.size(), 1, None)?, contents(&stack, options));
    let machine = Machine::open(
        world,
        catalog,
        MachineOptions { backend: Some(Backend::Cpu), threads: options.threads, ..Default::default() },
    )?;
    world.agree(check_memory(
        &machine,
        Domains::host_bytes(&contents, &stack.settings, &split.region(0), 1),
    ))?;
    world.on_root(|| check_folder(options, &stack))?;
    let _lock = Lock::take(world, folder)?;

    let shape = joined(stack.grid.used(&stack.grid.shape), "x");
    log::info!(
        "{} of {shape} cells; {}; the last strain is {}",
        counted(stack.instants.len(), "frame"),
        stack.settings.describe(stack.grid.dimensions),
        stack.instants.last().map_or(0.0, |last| last.strain)
    );
    let mut summary =
        Summary::running(MODEL_NAME, String::new(), machine.environment(&split, &Connections::default()));
    summary.warn(std::mem::take(&mut stack.warnings));
    summary.performance.setup_seconds = started.elapsed().as_secs_f64();
    world.on_root(|| {
        csv_files(folder).iter().try_for_each(|(path, signature)| signature.remove(path))?;
        folder.clear()?;
        folder.write_summary(&summary)
    })?;

    let labels = Labels { model: MODEL_NAME, case: &options.command };
    let (mut file, _) = FieldsFile::open(world, folder, &split, &contents, labels, false)?;
    let outcome = track_frames(&machine, (&mut stack, split, &contents), (&mut file, folder), &mut summary);
    let closed = file.close();
    summary.fields_open = closed.is_err();
    let outcome = outcome.and(closed);
    let updates = u128::from(stack.grid.cells()) * stack.instants.len() as u128;
    summary.performance =
        Performance { total_seconds: started.elapsed().as_secs_f64(), ..summary.performance }
            .of_slowest(world, updates);
    summary.status = if outcome.is_ok() { Status::Finished } else { Status::Failed };
    summary.error = outcome.as_ref().err().map(Error::to_string);
    let written = world.on_root(|| folder.write_summary(&summary));
    outcome.and(written).map(|()| summary).map_err(|error| Error::failed(error.message))
}

fn contents(stack: &Stack, options: &TrackOptions) -> Contents {
    let mut contents =
        Contents { compression: COMPRESSION, ..Contents::empty(stack.grid, Precision::F64, ["1"; 2]) };
    outputs::declare_functionals(&mut contents);
    outputs::declare_particles(&mut contents, &stack.settings);
    contents.fields.retain(|_| options.stores_labels);
    contents
}

fn check_memory(machine: &Machine, needed: u64) -> Result<()> {
    match host::available_memory().map(|free| free / machine.node.size() as u64) {
        Some(free) if needed > free => Err(Error::refused(format!(
            "these frames need {} per rank, but a rank's share of its node's free memory is {}; use more nodes, or --slice",
            bytes(needed),
            bytes(free)
        ))),
        _ => Ok(()),
    }
}

fn csv_files(folder: &Folder) -> [(PathBuf, Signature); 2] {
    std::array::from_fn(|n| (folder.0.join(CSV_NAMES[n]), CSV_SIGNATURES[n]))
}

/// Only earlier tracks can be replaced, and never a run.
fn check_folder(TrackOptions { folder, overwrite, .. }: &TrackOptions, stack: &Stack) -> Result<()> {
    let holds_tracks = folder.summary().is_some_and(|summary| summary["model"] == MODEL_NAME);
    let tables = csv_files(folder);
    let mut files = folder.run_files().into_iter().chain(tables.iter().map(|table| table.0.clone()));
    match files.find(|path| path.symlink_metadata().is_ok()) {
        Some(file) if !(holds_tracks && *overwrite) => Err(Error::refused(format!(
            "{} already exists{} choose another --out",
            file.display(),
            if holds_tracks { "; add --overwrite, or" } else { ", and is not from `halite track`;" }
        ))),
        _ => folder.check_usable(&[&stack.path], false),
    }?;
    tables.iter().try_for_each(|(path, signature)| signature.claim(path))
}

/// Reading counts as solving. Collective.
fn track_frames(
    machine: &Machine,
    (stack, split, contents): (&mut Stack, Split, &Contents),
    (file, folder): (&mut FieldsFile, &Folder),
    summary: &mut Summary,
) -> Result<()> {
    let (world, pool) = (&machine.world, &machine.cpu.pool);
    // Rank 0's files, each with its length.
    let mut tables: Vec<_> =
        csv_files(folder).into_iter().filter(|_| world.is_root()).map(|file| (file, 0)).collect();
    let mut domains = Domains::new(world, pool, split, stack.settings, contents);
    let (frames, mut clock, mut last_shown) = (stack.instants.len(), Instant::now(), Instant::now());
    let mut lap =
        |total: &mut f64| *total += std::mem::replace(&mut clock, Instant::now()).elapsed().as_secs_f64();
    let (mut has_phases, mut has_particles) = (false, false);
    for (frame, now) in stack.instants.clone().into_iter().enumerate() {
        let mask = world.agree(stack.mask(pool, frame, split.region(world.rank())))?;
        lap(&mut summary.performance.solve_seconds);
        let entry = domains.examine(mask, now, Due::ALL);
        let share = entry.of(&outputs::FUNCTIONALS[0])[0];
        has_phases |= share > 0.0 && share < 1.0;
        has_particles |= entry.of(&outputs::COUNTS[0])[0] > 0.0;
        lap(&mut summary.performance.analysis_seconds);

        let moment = Moment { step: frame as u64, time: now.time };
        summary.results.extend(file.append_series(moment, &entry)?);
        file.append_frame(moment, &[], &mut domains)?;
        let mut lines = tables.iter_mut().zip(domains.csv_lines(frame, frame == 0));
        world.agree(lines.try_for_each(|(((path, signature), length), lines)| {
            let start = std::mem::replace(length, *length + lines.len() as u64);
            if frame == 0 {
                signature.write(path, lines)
            } else {
                disk::write_at(path, start, lines.as_bytes())
            }
        }))?;
        lap(&mut summary.performance.output_seconds);
        if last_shown.elapsed().as_secs_f64() > PROGRESS_SECONDS {
            log::info!("frame {} of {frames}", frame + 1);
            last_shown = Instant::now();
        }
    }
    world.agree(tables.iter().filter(|table| table.1 > 0).try_for_each(|((path, _), _)| disk::sync(path)))?;
    summary.results.extend(domains.results());
    summary.results.insert("frames".into(), frames.into());
    let lack = match (has_phases, has_particles) {
        (false, _) => Some("every frame lies wholly on one side of the threshold; check --threshold"),
        (_, false) => Some(
            "all domains percolate, so there are no tracks; if you expect particles, check --phase and --threshold",
        ),
        _ => None,
    };
    summary.warn(lack.map(String::from).into_iter().chain(domains.warning("raise --search-range")).collect());
    Ok(())
}

//! What a folder holds of earlier jobs, and whether a case may go on from there.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sources::Sources;
use super::{Case, RunOptions};
use halite_base::{Error, Exit, Result};
use halite_case::tables::{Length, Moment};
use halite_case::{Difference, differences};
use halite_comm::Comm;
use halite_model::{Input, Outline, Simulation};
use halite_output::checkpoint::{self, Record};
use halite_output::summary::Results;
use halite_output::{ArrayReader, Folder, Journal};
use halite_readers::{fingerprint, fingerprint_of_sidecars, root_names, root_text};

/// A resumed run may change these keys.
pub const FREE_KEYS: [&str; 5] =
    ["run.steps", "run.end_time", "output.every", "output.interval", "output.series_every"];

/// What to do with a run that is already in the folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    Refuse,
    Overwrite,
    Resume,
}

/// Rank 0's findings, for all ranks.
#[derive(Default, Serialize, Deserialize)]
pub struct History {
    /// The checkpoints whose records are sound, newest first.
    records: Vec<Record>,
    /// The results, if the run has finished and the case asks for no more.
    pub finished: Option<Results>,
    pub invocations: Vec<Value>,
    /// A hash of each file that the case reads, by its key.
    pub inputs: BTreeMap<String, u64>,
    pub warnings: Vec<String>,
}

/// Where a job begins.
pub struct Start {
    /// The checkpoint that the state came from.
    pub record: Option<Record>,
    /// Whether `fields.h5` goes on from that checkpoint.
    pub appends: bool,
    /// On rank 0, if it does.
    journal: Option<Journal>,
    existing: Existing,
    /// On rank 0: whether `fields.h5` has later frames that this job would not write again.
    keeps_later_frames: bool,
}

impl History {
    /// Refuses a folder that the case must not run in. Changes nothing.
    pub fn inspect(folder: &Folder, case: &Case, existing: Existing) -> Result<Self> {
        let inputs = case.model.inputs();
        folder.check_usable(
            &inputs.iter().map(|input| input.path).collect::<Vec<_>>(),
            existing == Existing::Resume,
        )?;
        let mut history = Self { inputs: fingerprints(&inputs), ..Self::default() };
        let files = folder.run_files();
        // A job that could not even store its case leaves only the summary that says so.
        let never_began =
            files.len() == 1 && folder.summary().is_some_and(|summary| summary["status"] == "failed");
        match (files.first().filter(|_| !never_began), existing) {
            (None, _) | (_, Existing::Overwrite) => Ok(()),
            (Some(file), Existing::Refuse) => Err(Error::refused(format!(
                "{} already exists; add --resume to go on with that run, or --overwrite, or choose another --out",
                file.display()
            ))),
            (Some(_), Existing::Resume) => history.read_run(folder, case),
        }?;
        Ok(history)
    }

    fn read_run(&mut self, folder: &Folder, case: &Case) -> Result<()> {
        for step in folder.checkpoints() {
            match checkpoint::read_record(&folder.checkpoint_path(step)) {
                Ok((record, _)) if record.step == step => self.records.push(record),
                Ok((record, _)) => {
                    self.pass_over(folder, step, Error::failed(format!("it holds step {}", record.step)))?
                }
                Err(cause) => self.pass_over(folder, step, cause)?,
            }
        }
        let newest = self.records.first().cloned();
        let Some(old_case) = newest.as_ref().map(|record| record.case.clone()).or_else(|| folder.case())
        else {
            return Err(refusal(folder, "it has neither a checkpoint nor a case.toml of halite's"));
        };
        self.check_unchanged(folder, case, &old_case, newest.as_ref())?;

        let (summary, Length { end, steps, is_steady, .. }) =
            (folder.summary().unwrap_or_default(), case.model.outline().length);
        let moment_of = |results: &Results| {
            let time = if is_steady { 0.0 } else { results.get("time")?.as_f64()? };
            Some(Moment { step: results.get("steps")?.as_u64()?, time })
        };
        let finished = summary["results"].as_object().filter(|_| summary["status"] == "finished");
        let reached =
            finished.into_iter().chain(newest.as_ref().map(|record| &record.results)).filter_map(moment_of);
        // A job's last step may lie past its own `end_time`.
        let is_same_job = summary["case_hash"] == case.hash();
        if let Some(Moment { step, time }) = reached.into_iter().find(|done| done.passes(end) && !is_same_job)
        {
            let cause = match is_steady {
                true => format!("it is at iteration {step}, beyond run.max_iterations"),
                false => format!(
                    "it is at step {step} and time {time}, and run.steps or run.end_time now ends at {end}"
                ),
            };
            return Err(refusal(folder, cause));
        }
        self.finished = finished
            .filter(|results| {
                moment_of(results).is_some_and(|done| done.reaches(end) || (is_steady && steps.is_none()))
            })
            .cloned();
        // Without a checkpoint, the folder's case.toml may be the very file that the user has edited.
        self.finished.take_if(|_| newest.is_none() && !is_same_job);
        self.invocations = summary["invocations"]
            .as_array()
            .cloned()
            .or(newest.map(|record| record.invocations))
            .unwrap_or_default();
        Ok(())
    }

    fn check_unchanged(
        &mut self,
        folder: &Folder,
        case: &Case,
        old_case: &str,
        newest: Option<&Record>,
    ) -> Result<()> {
        let reread = case.reread(&folder.case_path(), old_case);
        let has_fields = folder.fields_path().exists()
            && !newest.is_some_and(|record| folder.has_new_fields_since(record.step));
        let is_same = |key: &str| Some(self.inputs.get(key)? == newest?.inputs.get(key)?);
        // Older runs have no hash of the files beside a raster.
        let same_content =
            |input: &str| Some(is_same(input)? && is_same(&sidecars_key(input)) != Some(false));
        for Difference { key, old, new } in
            differences(reread.as_ref().map_or(old_case, |old| &old.text), &case.text)
        {
            let (is_output, only_moved) =
                (key.starts_with("output."), key.strip_suffix(".file").and_then(same_content) == Some(true));
            let Outline { length, contents, .. } = case.model.outline();
            let is_free = FREE_KEYS.contains(&&*key)
                && if is_output { contents.has_lattice() } else { length.may_change };
            if !(is_free
                || case.model.free_keys().contains(&&*key)
                || only_moved
                || (is_output && !has_fields))
            {
                let or_move = if is_output { ", or move fields.h5 away" } else { "" };
                return Err(refusal(
                    folder,
                    format!(
                        "it is of another case: {key} was {old} and is now {new}; change it back{or_move}"
                    ),
                ));
            }
        }
        let changed: Vec<_> =
            case.model.inputs().into_iter().filter(|input| same_content(input.key) == Some(false)).collect();
        for input in changed {
            let what = match is_same(input.key) {
                Some(true) => "a .prj, .aux.xml, .msk or world file beside the file",
                _ => "the file",
            };
            let change =
                format!("{what} of {}, {}, has changed since the run began", input.key, input.path.display());
            if input.lasting {
                return Err(refusal(folder, format!("{change}; put the old one back")));
            }
            self.warnings
                .push(format!("{change}; the run goes on from its checkpoint, and does not read it"));
        }
        Ok(())
    }

    fn pass_over(&mut self, folder: &Folder, step: u64, cause: Error) -> Result<()> {
        if cause.exit == Exit::Refused {
            return Err(cause);
        }
        self.warnings.push(format!(
            "{} is damaged and is passed over: {cause}",
            folder.checkpoint_path(step).display()
        ));
        Ok(())
    }

    /// Gives the simulation the state of the newest sound checkpoint, or else its initial one.
    /// Changes no file. Collective.
    pub fn load(
        &mut self,
        world: &Comm,
        folder: &Folder,
        case: &Case,
        options: &RunOptions,
        (simulation, sources): (&mut dyn Simulation, &Sources),
    ) -> Result<Start> {
        let existing = options.existing;
        for record in std::mem::take(&mut self.records) {
            match restore(world, &folder.checkpoint_path(record.step), case, &record, (simulation, sources)) {
                Ok(()) => {
                    let journal = world.agree(if world.is_root() {
                        usable_journal(folder, case, &record)
                    } else {
                        Ok(None)
                    })?;
                    let appends = world.max([journal.is_some().into()]) == [1];
                    let keeps_later_frames = journal.as_ref().is_some_and(|journal| {
                        has_frames_off_course(folder, (case, options.stops.stop_after), (&record, journal))
                    });
                    if keeps_later_frames {
                        let kept = Folder::aside_path(&folder.fields_path(), "abandoned");
                        self.warnings.push(format!("this job may not write the frames after step {} again, so the old file is kept as {}", record.step, kept.display()));
                    }
                    return Ok(Start {
                        record: Some(record),
                        appends,
                        journal,
                        existing,
                        keeps_later_frames,
                    });
                }
                Err(cause) => self.pass_over(folder, record.step, cause)?,
            }
        }
        simulation.initialize()?;
        let has_run = || folder.fields_path().exists() || !folder.checkpoints().is_empty();
        if existing == Existing::Resume && world.on_root(|| Ok(has_run()))? {
            self.warnings.push("there is no sound checkpoint, so the run starts again; any old frames are kept as fields.h5.abandoned".into());
        }
        Ok(Start { record: None, appends: false, journal: None, existing, keeps_later_frames: false })
    }
}

impl Start {
    pub fn step(&self) -> u64 {
        self.record.as_ref().map_or(0, |record| record.step)
    }

    /// Takes the folder to where this job begins, in an order that survives a kill at any point.
    /// `mark_running` replaces the summary. For rank 0.
    pub fn prepare(
        &self,
        folder: &Folder,
        case: &Case,
        mark_running: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        folder.tidy()?;
        if self.existing == Existing::Resume {
            let step = self.record.as_ref().map(|record| record.step);
            let damaged: Vec<u64> =
                folder.checkpoints().into_iter().filter(|&newer| Some(newer) > step).collect();
            if self.record.is_none() {
                folder.abandon_fields()?;
            }
            damaged
                .into_iter()
                .try_for_each(|newer| Folder::set_aside(&folder.checkpoint_path(newer), "damaged"))?;
        }
        if self.record.is_none() {
            folder.clear()?;
            return folder.write_case(&case.text).and_then(|()| mark_running());
        }
        mark_running()?;
        // A kill may have come between a checkpoint and the removal of the oldest.
        folder.retire_checkpoints_before(self.step())?;
        folder.write_case(&case.text)?;
        match &self.journal {
            Some(journal) => journal.roll_back(&folder.fields_path(), self.keeps_later_frames).map(drop),
            None => folder.start_new_fields(self.step()),
        }
    }
}

/// A file that many keys name is read once.
fn fingerprints(inputs: &[Input<'_>]) -> BTreeMap<String, u64> {
    let (mut by_path, mut by_key) = (BTreeMap::new(), BTreeMap::new());
    for &Input { key, path, .. } in inputs {
        let hashes =
            by_path.entry(path).or_insert_with(|| [fingerprint(path), fingerprint_of_sidecars(path)]);
        let named = [key.to_owned(), sidecars_key(key)].into_iter().zip(*hashes);
        by_key.extend(named.filter_map(|(key, hash)| Some((key, hash?))));
    }
    by_key
}

fn sidecars_key(key: &str) -> String {
    format!("{key} sidecars")
}

fn refusal(folder: &Folder, cause: impl std::fmt::Display) -> Error {
    let or_overwrite = if folder.check_usable(&[], false).is_ok() { "--overwrite or " } else { "" };
    Error::refused(format!(
        "cannot resume the run in {}: {cause}. To start anew, use {or_overwrite}another --out",
        folder.0.display()
    ))
}

/// Collective.
fn restore(
    world: &Comm,
    path: &Path,
    case: &Case,
    record: &Record,
    (simulation, sources): (&mut dyn Simulation, &Sources),
) -> Result<()> {
    let state = &case.model.outline().state;
    for (field, layer) in state
        .fields
        .iter()
        .flat_map(|field| state.layers_of(field).into_iter().map(move |layer| (field, layer)))
    {
        let stored = sources.stored(simulation, field, layer.unwrap_or(0));
        world.agree(
            stored.and_then(|mut stored| checkpoint::read_field(path, field.name, layer, &mut stored)),
        )?;
    }
    simulation.restore(record.step, &record.restart_data)?;
    if let Some(own) = simulation.as_root_state() {
        let read = || record.root_state_hash.map(|hash| checkpoint::read_root_state(path, hash)).transpose();
        world.on_root(|| own.restore_root_state(read()?.as_deref()))?;
    }
    if let Some(arrays) = simulation.as_array_state() {
        arrays.load_arrays(world.agree(ArrayReader::open(path))?)?;
    }
    if simulation.checksum().map_err(Error::into_refusal)? != record.checksum {
        return Err(Error::failed("its state does not match its checksum"));
    }
    Ok(())
}

/// The journal that takes `fields.h5` back to a checkpoint, or `None` if a new file is to start.
fn usable_journal(folder: &Folder, case: &Case, record: &Record) -> Result<Option<Journal>> {
    let path = folder.fields_path();
    if !path.exists() {
        return Ok(None);
    }
    let (_, journal) = checkpoint::read_record(&folder.checkpoint_path(record.step))?;
    let remedy = "move it away, and a new one starts";
    if !journal.fits(&path)? {
        return match folder.has_new_fields_since(record.step) {
            true => Ok(None),
            false => Err(refusal(
                folder,
                format!("fields.h5 was rewritten or replaced since the checkpoint; {remedy}"),
            )),
        };
    }
    match added_name(folder, case) {
        Some(name) => {
            Err(refusal(folder, format!("`{name}` was added to fields.h5, and would be lost; {remedy}")))
        }
        None => Ok(Some(journal)),
    }
}

/// Something at the root of `fields.h5` that halite did not put there.
pub fn added_name(folder: &Folder, case: &Case) -> Option<String> {
    let own = case.model.outline().contents.dataset_names();
    root_names(&folder.fields_path()).into_iter().find(|name| !own.contains(&&**name))
}

/// Whether `fields.h5` may have frames after the checkpoint that this job, by its end or its cadence, would not come to.
fn has_frames_off_course(
    folder: &Folder,
    (case, stop_after): (&Case, Option<u64>),
    (record, journal): (&Record, &Journal),
) -> bool {
    let path = folder.fields_path();
    let Some(last) = journal.last_dropped_frame(&path).filter(|last| last.step > record.step) else {
        return false;
    };
    let changes = |old: &str, table: &str| {
        differences(old, &case.text).iter().any(|change| change.key.starts_with(table))
    };
    if stop_after.is_some_and(|stop| last.step > stop) {
        return true;
    }
    if last == Moment::NEVER {
        // A torn file tells neither its last frame nor its case, so only the same job is sure to write it all again.
        let mut earlier = [record.case.clone()].into_iter().chain(folder.case());
        return earlier.any(|old| changes(&old, "output.") || changes(&old, "run."));
    }
    last.passes(case.model.outline().length.end)
        || changes(&root_text(&path, "case").unwrap_or_default(), "output.")
}

//! The pictures and the page of one run, finished or not.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::chart::{Chart, picture};
use super::page::Page;
use super::panels;
use super::store::{Indices, Store};
use halite_base::text::{counted, duration, excerpt, rounded};
use halite_base::version::refuse_newer;
use halite_base::{Error, Exit, Result};
use halite_device::cpu::{Pool, host};
use halite_model::Catalog;
use halite_output::figure::{Figure, Panel};
use halite_output::summary::rows;
use halite_output::{Folder, mending};
use halite_readers::open_to_read;

/// A page shows this much of a case, and of a list of results.
const MOST_CASE_LETTERS: usize = 200_000;
const MOST_VALUE_LETTERS: usize = 2000;

/// Gives the files that it wrote in `out`, the page last. An animation has at most `animation_frames`.
/// Without `tracks`, the longest are drawn.
pub fn plot(
    catalog: &Catalog,
    run: &Folder,
    out: &Path,
    animation_frames: Option<usize>,
    tracks: &[usize],
) -> Result<Vec<PathBuf>> {
    let mut summary = read_summary(run)?;
    let (model, case) = (summary["model"].as_str().unwrap_or_default(), run.case().unwrap_or_default());
    let keys = toml::Value::Table(case.parse().unwrap_or_default());
    let unknown = || {
        Error::refused(format!(
            "{}: this halite has no model `{}`; plot it with the one that ran it",
            run.0.display(),
            excerpt(model)
        ))
    };
    let figures = catalog.figures(model, &keys).ok_or_else(unknown)?;
    let mut panels = figures.iter().flat_map(|figure| &figure.panels);
    if !tracks.is_empty() && !panels.any(|panel| matches!(panel, Panel::Particles(..))) {
        return Err(Error::refused(format!("--tracks: the model `{model}` has no particles; leave it out")));
    }
    let pool = &Pool::new(host::parallelism())?;

    let name = run.0.canonicalize().unwrap_or_default();
    let mut page =
        Page::create(out, &format!("{}: {model}", name.file_name().unwrap_or_default().display()))?;
    page.paragraph(&describe(&summary));
    let warnings =
        [&summary["error"]].into_iter().chain(summary["warnings"].as_array().into_iter().flatten());
    warnings.filter_map(Value::as_str).for_each(|warning| page.warning(warning));

    let (file, cut_off) = mending::view(run).unzip();
    let (file, mut written) = (file.or_else(|| open_to_read(&run.fields_path()).ok()), Vec::new());
    let complain = |page: &mut Page, text: &str| {
        log::warn!("{text}");
        page.warning(text);
    };
    cut_off.iter().for_each(|note| complain(&mut page, note));
    // A kill can come between a checkpoint and the summary's update.
    if cut_off.is_some()
        && let Some((record, _)) = mending::last_checkpoint(run)?
    {
        summary["results"] = record.results.into();
    }
    if file.is_none() {
        complain(
            &mut page,
            "fields.h5 is missing or cannot be read; if the run is writing it, try again, and if it was killed before any checkpoint, resume it",
        );
    }
    for figure in &figures {
        let store = Store {
            file: file.as_ref(),
            results: &summary["results"],
            frame_axes: figure.frame_axes,
            written: figure.awaits.and_then(|name| match &summary["results"][name] {
                Value::Null => Some(0),
                result => result.as_array().map(Vec::len),
            }),
            labels: figure.labels,
            frame: None,
            tracks,
            pool,
        };
        match draw(store, figure, animation_frames) {
            Ok(drawn) => {
                drawn.iter().take(1).for_each(|_| page.heading(figure.title));
                for (name, png) in &drawn {
                    written.push(page.picture(name, figure.title, png));
                }
            }
            Err(error) if error.exit == Exit::Refused => return Err(error),
            Err(error) => complain(
                &mut page,
                &format!("{} is left out: {error}; if the run is writing, try again", figure.title),
            ),
        }
    }
    if written.is_empty() && file.is_some() {
        complain(
            &mut page,
            "there is nothing to draw: the run has stored no fields yet, or output.fields leaves them out",
        );
    }
    for (heading, key) in [("Results", "results"), ("Timings", "performance"), ("Machine", "environment")] {
        page.heading(heading);
        let rows = summary[key].as_object().map(|values| rows(values, &shown)).unwrap_or_default();
        page.table(
            &[],
            rows.into_iter().map(|(name, value)| [name, value.chars().take(MOST_VALUE_LETTERS).collect()]),
        );
    }
    if !case.is_empty() {
        page.heading("Case");
        page.listing(&case.chars().take(MOST_CASE_LETTERS).collect::<String>());
    }
    written.push(page.write()?);
    Ok(written)
}

pub(super) fn read_summary(run: &Folder) -> Result<Value> {
    let remedy = match run.0.is_dir() {
        true => "name the folder of a run that has started; `halite scale --collect` draws a study",
        false => "name the folder that `halite run` wrote, as in out/case",
    };
    let summary = run.summary().ok_or_else(|| {
        Error::refused(format!("{} has no summary.json of halite's; {remedy}", run.0.display()))
    })?;
    refuse_newer(run.0.join("summary.json").display(), summary["format_version"].as_u64()).map(|()| summary)
}

fn describe(summary: &Value) -> String {
    let (environment, jobs) =
        (&summary["environment"], summary["invocations"].as_array().map_or(&[][..], Vec::as_slice));
    let seconds = |job: &Value| job["performance"]["total_seconds"].as_f64().unwrap_or(0.0);
    format!(
        "Status: {}, after {} on {} ({}).{}",
        shown(&summary["status"]),
        duration(jobs.iter().map(seconds).sum::<f64>().max(seconds(summary))),
        counted(environment["ranks"].as_u64().unwrap_or(1) as usize, "rank"),
        shown(&environment["devices"][0]["name"]),
        if jobs.len() > 1 {
            format!(" It took {} jobs, and the timings are the last one's.", jobs.len())
        } else {
            String::new()
        }
    )
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => rounded(number.as_f64().unwrap_or_default(), 6),
        Value::Array(items) => items.iter().map(shown).collect::<Vec<_>>().join(", "),
        Value::Object(named) => {
            named.values().map(shown).filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}

/// The picture, and perhaps its animation, by name; neither if nothing was stored for it.
fn draw(
    store: Store<'_>,
    figure: &Figure,
    animation_frames: Option<usize>,
) -> Result<Vec<(String, Vec<u8>)>> {
    let charts = |frame| -> Result<Vec<Chart>> {
        let of_panels = figure.panels.iter().map(|panel| panels::charts(Store { frame, ..store }, panel));
        Ok(of_panels.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    };
    let last = charts(None)?;
    if last.is_empty() {
        return Ok(Vec::new());
    }
    let titles = |charts: &[Chart]| charts.iter().map(|chart| chart.title.clone()).collect::<Vec<_>>();
    let count =
        store.variable(figure.frame_axes[0]).and_then(|axis| axis.length(figure.frame_axes[0])).unwrap_or(0);
    // A chart's title names its frame, so one that stays the same has none.
    let frames = match animation_frames.filter(|_| count > 1) {
        Some(most) if titles(&charts(Some(0))?) != titles(&last) => Some(
            Indices::thinned(count, most).each().map(|frame| charts(Some(frame))).collect::<Result<_>>()?,
        ),
        _ => None,
    };
    let names = [figure.name.to_owned(), format!("{}-animated", figure.name)];
    let drawings = names.into_iter().zip([vec![last]].into_iter().chain(frames));
    drawings.map(|(name, frames)| picture(&name, frames).map(|png| (name, png))).collect()
}

//! A study's tables, pictures and page, from its folder as it is now.

use std::path::Path;

use super::Study;
use super::figures::{Figures, Row, Series};
use super::files::{self, MEASURED, PROJECTED, Part};
use super::projection::Projection;
use crate::Table;
use halite_base::text::{bytes, counted, joined, rounded};
use halite_base::{Error, Result};
use halite_report::{Axis, Chart, Curve, Page, Stroke, picture};

const GREY: usize = 6;

/// Gives the main figures as text, and an error if the runs disagree, or if `all_have_run` and some failed.
pub fn collect(
    folder: &Path,
    efficiency: Option<f64>,
    all_have_run: bool,
) -> Result<(String, Option<Error>)> {
    let mut study = Study::read(folder)?;
    study.efficiency = efficiency.unwrap_or(study.efficiency);
    let figures = Figures::gather(&study, folder);
    figures.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if figures.series.is_empty() && study.projection.is_none() {
        return Err(Error::failed(
            "the study has no result; mend the causes above, or collect it once its jobs have run",
        ));
    }
    let disagreement = (study.has_same_bits && figures.checksums.len() > 1).then(|| {
        Error::failed(format!(
            "the runs must give one checksum, but gave {}; do not trust this machine or build",
            joined(&figures.checksums, ", ")
        ))
    });
    files::claim_report(folder)?;
    let page = Page::create(folder, &format!("{:?} scaling of {}", study.mode, study.case_name))?;
    let mut report = Report { folder, page, text: String::new() };
    disagreement
        .iter()
        .map(|error| &error.message)
        .chain(&figures.warnings)
        .for_each(|warning| report.page.warning(warning));
    if !figures.series.is_empty() {
        report.add_measurements(&study, &figures)?;
    }
    if let Some(mut projection) = study.projection.take() {
        let measured = figures.series.iter().find(|series| series.variant == study.points[0].variant);
        report.add_projection(&mut projection, measured.map_or(&[], |series| &series.rows))?;
    }
    report.page.heading("Case");
    report.page.listing(&study.case);
    let finished: usize = figures.series.iter().flat_map(|series| &series.rows).map(|row| row.repeats).sum();
    let failed = study.points.len() * study.repeats - finished;
    let failure = (all_have_run && failed > 0)
        .then(|| Error::failed(format!("{} failed; mend the causes above", counted(failed, "run"))));
    Ok((format!("{}report: {}\n", report.text, report.page.write()?.display()), disagreement.or(failure)))
}

struct Report<'a> {
    folder: &'a Path,
    page: Page,
    text: String,
}

impl Report<'_> {
    fn say(&mut self, text: &str) {
        self.page.paragraph(text);
        self.text += &format!("{text}\n");
    }

    /// The text shows only `columns`.
    fn add_part(&mut self, part: Part, charts: Vec<Chart>, table: Table, columns: &[&str]) -> Result<()> {
        self.page.picture(part.name, part.name, &picture(part.name, vec![charts])?);
        part.table.write(&part.table_path(self.folder), table.to_csv())?;
        self.page.table(&table.names, table.cells(&table.names, 4));
        self.text += &(table.to_text(columns, str::to_owned) + "\n");
        Ok(())
    }

    fn add_measurements(&mut self, study: &Study, figures: &Figures) -> Result<()> {
        let rows: Vec<&Row> = figures.series.iter().flat_map(|series| &series.rows).collect();
        self.page.heading("Measured");
        self.page.paragraph(&format!(
            "On {}. Each time is the median of {}, of solving alone, after a warm-up of {}. Speedup is relative to the fewest ranks that ran.{}",
            joined(&figures.devices, " and "),
            counted(study.repeats, "run"),
            counted(study.warmup as usize, "step"),
            if study.has_same_bits && figures.checksums.len() == 1 { " All runs gave the same checksum." } else { "" }
        ));
        let columns = [
            "ranks",
            "threads",
            "split",
            "halo",
            "overlap",
            "cells",
            "seconds",
            "updates_per_second",
            "speedup",
            "efficiency",
            "halo_share",
        ];
        self.add_part(MEASURED, measured_charts(study, &figures.series), Table::of(&rows), &columns)?;
        for series in &figures.series {
            let Some(verdict) = series.verdict(study) else { continue };
            let whose = if figures.series.len() > 1 {
                format!("With {}: ", label(series, &figures.series))
            } else {
                String::new()
            };
            self.say(&(whose + &verdict));
        }
        Ok(())
    }

    fn add_projection(&mut self, projection: &mut Projection, measured: &[Row]) -> Result<()> {
        for row in &mut projection.rows {
            row.measured_seconds =
                measured.iter().find(|run| run.ranks == row.ranks).map(|run| run.seconds / run.steps as f64);
            row.error = row.measured_seconds.map(|seconds| row.projected_seconds / seconds - 1.0);
        }
        let Projection { link, device, rows } = &*projection;
        self.page.heading("Projection");
        self.say(&format!(
            "This is a projection, not a measurement: one rank's block was timed alone on {device}, and its halos are taken to cross a link of {} µs and {}/s.",
            rounded(link.latency_seconds * 1e6, 3),
            bytes(link.bytes_per_second as u64)
        ));
        if let Some(worst) =
            rows.iter().filter_map(|row| row.error).max_by(|a, b| a.abs().total_cmp(&b.abs()))
        {
            self.say(&format!("Against the measured points, its time errs by up to {:+.0}%.", 100.0 * worst));
        }
        let curve = |label: &str, color, stroke, value: &dyn Fn(&super::projection::Row) -> Option<f64>| {
            let points: Vec<_> =
                rows.iter().filter_map(|row| Some([row.ranks as f64, value(row)?])).collect();
            (!points.is_empty()).then(|| Curve { label: label.into(), points, stroke, color })
        };
        let efficiencies = [
            curve("ideal", GREY, Stroke::Dashed, &|_| Some(1.0)),
            curve("projection", 1, Stroke::Solid, &|row| Some(row.projected_efficiency)),
        ];
        let times = [
            curve("projection", 1, Stroke::Solid, &|row| Some(row.projected_seconds)),
            curve("measured", 0, Stroke::Solid, &|row| row.measured_seconds),
        ];
        let ranks = || rank_axis(rows.iter().map(|row| row.ranks));
        let charts = vec![
            Chart::of_curves(
                "Projected efficiency",
                [ranks(), Axis::new("efficiency", false).covering([0.0])],
                efficiencies.into_iter().flatten().collect(),
            ),
            Chart::of_curves(
                "Projected time of a step",
                [ranks(), Axis::new("time (s)", true)],
                times.into_iter().flatten().collect(),
            ),
        ];
        let columns =
            ["ranks", "split", "projected_seconds", "projected_efficiency", "measured_seconds", "error"];
        self.add_part(PROJECTED, charts, Table::of(rows), &columns)
    }
}

/// What sets a series apart from the others.
fn label(series: &Series, all: &[Series]) -> String {
    let parts = |series: &Series| {
        let variant = &series.variant;
        let threads = variant.threads.map(|threads| counted(threads, "thread")).unwrap_or_default();
        [
            format!("halo {}", variant.halo),
            threads,
            if variant.overlap { "overlap" } else { "no overlap" }.into(),
        ]
    };
    let telling = parts(series)
        .into_iter()
        .enumerate()
        .filter(|(n, part)| all.iter().any(|other| parts(other)[*n] != *part));
    Some(joined(telling.map(|part| part.1), ", "))
        .filter(|label| !label.is_empty())
        .unwrap_or("measured".into())
}

fn rank_axis(counts: impl Iterator<Item = usize>) -> Axis {
    let counts: std::collections::BTreeSet<usize> = counts.collect();
    Axis { ticks: counts.into_iter().map(|ranks| ranks as f64).collect(), ..Axis::new("ranks", true) }
}

fn measured_charts(study: &Study, all: &[Series]) -> Vec<Chart> {
    let longest = all.iter().rev().max_by_key(|series| series.rows.len()).unwrap_or(&all[0]);
    let ideal_rate = longest.rows[0].updates_per_second;
    let titles = ["Speedup", "Efficiency", "Rate", "Waiting for halos"];
    let axes = [
        Axis::new("speedup", true),
        Axis::new("efficiency", false).covering([0.0]),
        Axis::new("updates per second", true),
        Axis::new("share of the time", false),
    ];
    // `values` gives a row's value in each of the first charts, and is told its growth in ranks.
    let mut curves: [Vec<Curve>; 4] = Default::default();
    let mut add = |series: &Series, label: String, color, stroke, values: &dyn Fn(&Row, f64) -> Vec<f64>| {
        let rows = series
            .rows
            .iter()
            .map(|row| (row.ranks as f64, values(row, row.ranks as f64 / series.rows[0].ranks as f64)));
        for (chart, curves) in curves.iter_mut().enumerate() {
            let points =
                rows.clone().map(|(ranks, values)| Some([ranks, *values.get(chart)?])).collect::<Option<_>>();
            curves.extend(points.map(|points| Curve { label: label.clone(), points, stroke, color }));
        }
    };
    add(longest, "ideal".into(), GREY, Stroke::Dashed, &|_, growth| {
        vec![growth, 1.0, growth * ideal_rate, 0.0]
    });
    for (color, series) in all.iter().enumerate() {
        let measured =
            |row: &Row, _| vec![row.speedup, row.efficiency, row.updates_per_second, row.halo_share];
        add(series, label(series, all), color, Stroke::Solid, &measured);
        if let Some(fit) = series.fit(study.mode) {
            let name = if color == 0 { format!("{}'s law", fit.name()) } else { String::new() };
            add(series, name, color, Stroke::Dashed, &|_, growth| {
                vec![fit.speedup(growth), fit.speedup(growth) / growth]
            });
        }
    }
    let ranks = rank_axis(study.points.iter().map(|point| point.ranks));
    let chart = |((title, axis), curves)| Chart::of_curves(title, [ranks.clone(), axis], curves);
    titles.into_iter().zip(axes).zip(curves).map(chart).collect()
}

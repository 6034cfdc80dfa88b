//! A study's tables, figures and page, from its folder as it is now.

mod charts;
mod machine;
mod wording;

use std::path::Path;

use self::charts::Figure;
use super::Study;
use super::figures::{Figures, Row};
use super::files::{self, MEASURED, PRODUCTION, PROJECTED, Part};
use super::production::{self, Basis};
use super::projection::Projection;
use crate::Table;
use halite_base::text::{counted, joined};
use halite_base::{Error, Result};
use halite_report::{Page, drawing, picture};

/// A projection that errs by more against a measured point is no ground for a cost.
const TOLERATED_ERROR: f64 = 0.15;

/// What may be asked of a report anew, each time that it is collected. The study remembers it.
#[derive(Clone, Copy, Default)]
pub struct Wishes {
    pub efficiency: Option<f64>,
    pub production_steps: Option<u64>,
}

/// Gives the main figures as text, and an error if the runs disagree, or if `all_have_run` and some failed.
pub fn collect(folder: &Path, wishes: Wishes, all_have_run: bool) -> Result<(String, Option<Error>)> {
    let mut study = Study::read(folder)?;
    study.efficiency = wishes.efficiency.unwrap_or(study.efficiency);
    study.production_steps = wishes.production_steps.or(study.production_steps);
    if wishes.efficiency.is_some() || wishes.production_steps.is_some() {
        study.write(folder)?;
    }
    let mut figures = Figures::gather(&study, folder);
    let doubts = compare_projection(&mut study, &figures);
    figures.warnings.extend(doubts);
    figures.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if figures.series.is_empty() && study.projection.is_none() {
        return Err(Error::failed(
            "the study has no result; mend the causes above, or collect it once its jobs have run",
        ));
    }
    let disagreement = figures.differing_checksums().filter(|_| study.has_same_bits).map(|checksums| {
        Error::failed(format!(
            "the runs must give one checksum, but gave {}; do not trust this machine or build",
            joined(checksums, ", ")
        ))
    });

    files::claim_report(folder)?;
    files::remove_report(folder)?;
    let page = Page::create(folder, &format!("{:?} scaling of {}", study.mode, study.case_name))?;
    let mut report = Report { folder, study: &study, figures: &figures, page, text: String::new() };
    report.page.paragraph(wording::purpose(&study));
    let warnings = disagreement.iter().map(|error| &error.message).chain(&figures.warnings);
    warnings.for_each(|warning| report.page.warning(warning));
    report.page.heading("Hardware and software");
    report.page.table(&[], machine::facts(&study, &figures));
    if !figures.series.is_empty() {
        report.add_measurements()?;
    }
    study.projection.iter().try_for_each(|projection| report.add_projection(projection))?;
    report.add_production()?;
    report.page.heading("The case as it was timed");
    report.page.listing(&study.case);

    let failed = study.points.len() * study.repeats - figures.rows().map(|row| row.repeats).sum::<usize>();
    let failure = (all_have_run && failed > 0)
        .then(|| Error::failed(format!("{} failed; mend the causes above", counted(failed, "run"))));
    Ok((format!("{}report: {}\n", report.text, report.page.write()?.display()), disagreement.or(failure)))
}

/// Gives the projection's rows the measured times of its variant, where the layouts are the same. Gives warnings.
fn compare_projection(study: &mut Study, figures: &Figures) -> Vec<String> {
    let (Some(projection), Some(first)) = (&mut study.projection, study.points.first()) else {
        return Vec::new();
    };
    let own = projection.variant.as_ref().unwrap_or(&first.variant);
    let is_alike = |run: &&Row| {
        *own == super::Variant { threads: run.variant.threads.or(own.threads), ..run.variant.clone() }
    };
    let (mut unlike, mut warnings) = (Vec::new(), Vec::new());
    for row in &mut projection.rows {
        let Some(run) = figures.rows().filter(is_alike).find(|run| run.ranks == row.ranks) else { continue };
        if run.split == row.split && row.nodes.is_none_or(|nodes| nodes == run.holding.nodes) {
            let seconds = run.seconds / run.steps as f64;
            (row.measured_seconds, row.error) = (Some(seconds), Some(row.projected_seconds / seconds - 1.0));
        } else {
            unlike.push(row.ranks);
        }
    }
    if !unlike.is_empty() {
        warnings.push(format!(
            "the runs on {} ranks had other nodes or splits than the projection, and are not compared with it",
            joined(unlike, ", ")
        ));
    }
    if projection.rows.iter().filter_map(|row| row.error).any(|error| error.abs() > TOLERATED_ERROR) {
        warnings.push(format!(
            "the projection misses a measured time by over {:.0}%, so its costs are at least as uncertain",
            100.0 * TOLERATED_ERROR
        ));
    }
    warnings
}

struct Report<'a> {
    folder: &'a Path,
    study: &'a Study,
    figures: &'a Figures,
    page: Page,
    text: String,
}

impl Report<'_> {
    fn say(&mut self, text: &str) {
        self.page.paragraph(text);
        self.text += &format!("{text}\n");
    }

    /// The file has all columns. The page shows `columns`, and the text the first `in_text` of them.
    fn add_table(&mut self, part: Part, table: &Table, columns: &[&str], in_text: usize) -> Result<()> {
        part.table.write(&part.table_path(self.folder), table.to_csv())?;
        let [on_page, in_text] = [columns, &columns[..in_text]]
            .map(|names| Vec::from_iter(names.iter().copied().filter(|name| table.has_values(name))));
        self.page.table(
            &Vec::from_iter(on_page.iter().map(|name| wording::heading(name))),
            table.readable(&on_page),
        );
        if !in_text.is_empty() {
            let gap = if self.text.is_empty() { "" } else { "\n" };
            self.text += &format!("{gap}{}\n", table.to_text(&in_text, str::to_owned));
        }
        Ok(())
    }

    /// Each gets a file of its own, and they share one picture as an overview.
    fn add_figures(&mut self, part: Part, figures: Vec<Figure>) -> Result<()> {
        for Figure { name, caption, chart } in &figures {
            self.page.drawing(name, caption, drawing(name, chart));
        }
        if !figures.is_empty() {
            let charts = figures.into_iter().take(4).map(|figure| figure.chart).collect();
            self.page.attach(part.name, picture(part.name, vec![charts])?);
        }
        Ok(())
    }

    fn add_measurements(&mut self) -> Result<()> {
        let (study, figures) = (self.study, self.figures);
        self.page.heading("Measured");
        self.page.paragraph(&wording::method(study, figures));
        let table = Table::of(&Vec::from_iter(figures.rows()));
        let compared =
            ["backend", "simd", "halo", "overlap", "steps"].into_iter().filter(|name| table.varies(name));
        let of_time =
            ["seconds", "seconds_deviation", "updates_per_second", "speedup", "efficiency", "halo_share"];
        let mut columns: Vec<&str> = ["ranks", "nodes", "threads", "split", "cells"]
            .into_iter()
            .chain(compared)
            .chain(of_time)
            .collect();
        let in_text = columns.len();
        columns.extend(["karp_flatt", "node_hours", "gpu_hours", "core_hours"]);
        self.add_table(MEASURED, &table, &columns, in_text)?;
        for series in &figures.series {
            let Some(verdict) = series.verdict(study) else { continue };
            let whose =
                if series.label.is_empty() { String::new() } else { format!("With {}: ", series.label) };
            self.say(&(whose + &verdict));
        }
        self.add_figures(MEASURED, charts::measured(study, figures))
    }

    fn add_projection(&mut self, projection: &Projection) -> Result<()> {
        self.page.heading("Projected");
        let columns = [
            "ranks",
            "nodes",
            "split",
            "node_box",
            "projected_seconds",
            "projected_efficiency",
            "measured_seconds",
            "error",
            "route",
            "compute_seconds",
            "exposed_link_seconds",
            "reduction_seconds",
        ];
        let [origin, method] = wording::projection(projection);
        self.page.paragraph(&origin);
        self.page.paragraph(&method);
        self.add_table(PROJECTED, &Table::of(&projection.rows).without("demand"), &columns, 9)?;
        self.text += &format!("{origin}\n");
        let errors = projection.rows.iter().filter_map(|row| row.error);
        if let Some(worst) = errors.max_by(|a, b| a.abs().total_cmp(&b.abs())) {
            self.say(&format!("Against the measured points, its time errs by up to {:+.0}%.", 100.0 * worst));
        }
        self.add_figures(PROJECTED, charts::projected(projection))
    }

    fn add_production(&mut self) -> Result<()> {
        let estimates = production::estimates(self.study, self.figures);
        if estimates.is_empty() {
            self.text += "The case does not foresee its steps. For the cost of the production run, give --production-steps, also with --collect.\n";
            return Ok(());
        }
        self.page.heading("The production run");
        self.page.paragraph(&wording::production(self.study));
        for basis in [Basis::Measured, Basis::Projected] {
            if let Some(estimate) = production::recommended(self.study, &estimates, basis) {
                self.say(&wording::cost(self.study, estimate));
            }
        }
        let columns = [
            "basis",
            "variant",
            "ranks",
            "nodes",
            "shape",
            "cells",
            "steps",
            "efficiency",
            "baseline_ranks",
            "wall_hours",
            "node_hours",
            "gpu_hours",
            "core_hours",
            "memory_bytes_per_rank",
            "output_bytes",
            "checkpoint_bytes",
        ];
        self.add_table(PRODUCTION, &Table::of(&estimates), &columns, 0)?;
        self.add_figures(PRODUCTION, charts::production(&estimates))
    }
}

//! From the summaries of a study's runs to its figures, its fits and its warnings.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::{Mode, Point, Study, Variant};
use crate::runs::{self, Spread};
use halite_base::text::{counted, joined, rounded};

/// Shorter runs say more about the machine's noise than about its speed.
const LEAST_SECONDS: f64 = 0.05;
const NOISY_SPREAD: f64 = 0.25;

#[derive(Clone, Serialize)]
pub struct Row {
    pub ranks: usize,
    nodes: u64,
    threads: u64,
    split: String,
    halo: String,
    overlap: bool,
    pub cells: u64,
    pub steps: u64,
    pub seconds: f64,
    seconds_spread: f64,
    pub updates_per_second: f64,
    pub speedup: f64,
    pub efficiency: f64,
    karp_flatt: Option<f64>,
    pub halo_share: f64,
    gpu_hours: f64,
    pub repeats: usize,
    routes: String,
}

/// The points of one variant, by rising ranks. The first is the baseline.
pub struct Series {
    pub variant: Variant,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Figures {
    pub series: Vec<Series>,
    pub warnings: Vec<String>,
    pub devices: BTreeSet<String>,
    pub checksums: BTreeSet<String>,
}

fn texts<'a>(list: &'a Value, key: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    list.as_array().into_iter().flatten().filter_map(move |item| key.map_or(item, |key| &item[key]).as_str())
}

impl Figures {
    pub fn gather(study: &Study, folder: &Path) -> Self {
        let mut figures = Self { warnings: study.warnings.clone(), ..Self::default() };
        for point in &study.points {
            let Some(row) = figures.row(study, folder, point) else { continue };
            match figures.series.iter_mut().find(|series| series.variant == point.variant) {
                Some(series) => series.rows.push(row.against(&series.rows[0], study.mode)),
                None => figures.series.push(Series { variant: point.variant.clone(), rows: vec![row] }),
            }
        }
        let rows: Vec<Row> = figures.series.iter().flat_map(|series| series.rows.clone()).collect();
        if rows.iter().any(|row| row.steps != rows[0].steps) {
            figures.warn(
                "the solver took different numbers of steps, so efficiency is that of the time to a solution"
                    .into(),
            );
        }
        if rows.iter().any(|row| row.seconds < LEAST_SECONDS) {
            figures.warn(format!("some runs took under {LEAST_SECONDS} s, which is too short to time well; raise --steps, or take a larger case"));
        }
        if rows.iter().any(|row| row.seconds_spread > NOISY_SPREAD * row.seconds) {
            figures.warn(format!("the repeats of some points differ by over {}%; raise --steps or --repeats, or keep other jobs off the nodes", 100.0 * NOISY_SPREAD));
        }
        if figures.devices.len() > 1 {
            figures.warn(format!(
                "the runs were on unlike devices: {}; give --backend, or one partition",
                joined(&figures.devices, ", ")
            ));
        }
        figures
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn row(&mut self, study: &Study, folder: &Path, point: &Point) -> Option<Row> {
        let (ranks, mut summaries, mut causes) = (counted(point.ranks, "rank"), Vec::new(), Vec::new());
        for (run, log) in (0..study.repeats).map(|repeat| point.place(folder, repeat)) {
            match runs::outcome(&run, &log) {
                Ok(summary) => summaries.push(summary),
                Err(error) if log.exists() => causes.push(format!("{error} (see {})", log.display())),
                Err(error) => causes.push(error.message),
            }
        }
        if let Some(cause) = causes.first() {
            let lack = if summaries.is_empty() {
                "has no result".into()
            } else {
                format!("lacks {} of its repeats", causes.len())
            };
            self.warn(format!("the point on {ranks} {lack}: {cause}"));
        }
        for summary in &summaries {
            texts(&summary["warnings"], None).for_each(|warning| self.warn(warning.into()));
            self.devices.extend(texts(&summary["environment"]["devices"], Some("name")).map(String::from));
            self.checksums.extend(summary["results"]["checksum"].as_str().map(String::from));
        }
        let (first, seconds) = (summaries.first()?, Spread::of(&summaries, "solve_seconds"));
        let of_first = |figure: &str| first["performance"][figure].as_f64().unwrap_or(f64::NAN);
        let environment = &first["environment"];
        let distinct = |key| {
            texts(&environment["devices"], Some(key))
                .filter(|text| !text.is_empty())
                .collect::<BTreeSet<_>>()
                .len()
        };
        let gpus = distinct("uuid");
        if (1..point.ranks).contains(&gpus) {
            self.warn(format!(
                "{ranks} share {}, and take turns; their times say nothing about scaling",
                counted(gpus, "GPU")
            ));
        }
        if environment["shares_cores"] == true {
            self.warn(format!("on {ranks}, threads share cores; lower --ranks or --threads, or the times say little about scaling"));
        }
        Some(Row {
            ranks: point.ranks,
            nodes: point.nodes.unwrap_or(distinct("host") as u64),
            threads: environment["threads"].as_u64().unwrap_or(1),
            split: point.split.clone(),
            halo: point.variant.halo.clone(),
            overlap: point.variant.overlap,
            cells: point.cells,
            steps: first["results"]["steps"].as_u64().unwrap_or(0).saturating_sub(study.warmup),
            seconds: seconds.median,
            seconds_spread: seconds.range,
            updates_per_second: of_first("updates_per_second") * of_first("solve_seconds") / seconds.median,
            speedup: 1.0,
            efficiency: 1.0,
            karp_flatt: None,
            halo_share: Spread::of(&summaries, "halo_wait_seconds").median / seconds.median,
            gpu_hours: gpus as f64 * seconds.median / 3600.0,
            repeats: summaries.len(),
            routes: joined(texts(&environment["halo_routes"], None), "+"),
        })
    }
}

impl Mode {
    /// Of a run on `growth` times the baseline's ranks, which took `ratio` times its time.
    pub(super) fn efficiency(self, growth: f64, ratio: f64) -> f64 {
        if self == Self::Strong { 1.0 / (ratio * growth) } else { 1.0 / ratio }
    }
}

impl Row {
    fn against(self, baseline: &Self, mode: Mode) -> Self {
        let growth = self.ranks as f64 / baseline.ranks as f64;
        let efficiency = mode.efficiency(growth, self.seconds / baseline.seconds);
        let speedup = efficiency * growth;
        Self {
            speedup,
            efficiency,
            karp_flatt: Some((1.0 / speedup - 1.0 / growth) / (1.0 - 1.0 / growth)),
            ..self
        }
    }
}

/// The serial share of the baseline's time, by the law that suits a mode: Amdahl's (1967) or Gustafson's (1988).
#[derive(Clone, Copy)]
pub struct Fit {
    pub law: Mode,
    pub serial: f64,
}

impl Fit {
    pub fn name(self) -> &'static str {
        if self.law == Mode::Strong { "Amdahl" } else { "Gustafson" }
    }

    pub fn speedup(self, growth: f64) -> f64 {
        match self.law {
            Mode::Strong => 1.0 / (self.serial + (1.0 - self.serial) / growth),
            Mode::Weak => growth - self.serial * (growth - 1.0),
        }
    }

    /// The growth at which the efficiency has fallen to this.
    fn growth_at(self, efficiency: f64) -> Option<f64> {
        let growth = match self.law {
            Mode::Strong => 1.0 + (1.0 / efficiency - 1.0) / self.serial,
            Mode::Weak => self.serial / (self.serial - 1.0 + efficiency),
        };
        Some(growth).filter(|&growth| self.serial > 0.0 && growth.is_finite() && growth >= 1.0)
    }
}

impl Series {
    /// By least squares, in the form of the law that is linear in the serial share. `None` if that is no share.
    pub fn fit(&self, law: Mode) -> Option<Fit> {
        let points =
            self.rows[1..].iter().map(|row| match (law, row.ranks as f64 / self.rows[0].ranks as f64) {
                (Mode::Strong, growth) => [1.0 - 1.0 / growth, 1.0 / row.speedup - 1.0 / growth],
                (Mode::Weak, growth) => [growth - 1.0, growth - row.speedup],
            });
        let [products, squares] = points.fold([0.0; 2], |sums, [x, y]| [sums[0] + x * y, sums[1] + x * x]);
        Some(Fit { law, serial: products / squares }).filter(|fit| (0.0..=1.0).contains(&fit.serial))
    }

    /// The fits, and the size that keeps the study's efficiency, in words.
    pub fn verdict(&self, study: &Study) -> Option<String> {
        let kept = self
            .rows
            .iter()
            .take_while(|row| row.efficiency >= study.efficiency)
            .last()
            .filter(|_| self.rows.len() > 1)?;
        let measured = format!(
            "An efficiency of {}% is kept up to {}, with {} cells on each",
            rounded(100.0 * study.efficiency, 3),
            counted(kept.ranks, "rank"),
            kept.cells / kept.ranks as u64
        );
        let Some(fit) = self.fit(study.mode) else {
            return Some(format!(
                "No serial share fits: more ranks gained nothing, or more than their number. {measured}."
            ));
        };
        let share = |fit: Fit| format!("{} by {}'s law", rounded(fit.serial, 2), fit.name());
        let other = self.fit(if study.mode == Mode::Strong { Mode::Weak } else { Mode::Strong });
        let other = other.map_or(String::new(), |other| {
            format!(" ({}, which is meant for the other kind of study)", share(other))
        });
        let limit = match fit.growth_at(study.efficiency) {
            Some(growth) => format!(
                "by {}'s fit, up to {}",
                fit.name(),
                counted((growth * self.rows[0].ranks as f64) as usize, "rank")
            ),
            None => format!("{}'s fit sets no limit", fit.name()),
        };
        Some(format!("The serial share is {}{other}. {measured}; {limit}.", share(fit)))
    }
}

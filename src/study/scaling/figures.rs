//! From the summaries of a study's runs to its figures and its warnings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::holding::Holding;
use super::{Demand, Mode, Point, Study, Variant};
use crate::runs::{self, Spread};
use halite_base::text::{counted, joined};
use halite_output::summary::Platform;

/// Shorter runs say more about the machine's noise than about its speed.
const LEAST_SECONDS: f64 = 0.05;
const NOISY_SPREAD: f64 = 0.25;

#[derive(Clone, Serialize)]
pub struct Row {
    pub ranks: usize,
    nodes: u64,
    pub threads: u64,
    pub split: String,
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
    pub gpu_hours: f64,
    pub repeats: usize,
    pub routes: String,
    pub backend: String,
    /// Empty on a GPU.
    simd: String,
    pub seconds_least: f64,
    pub seconds_most: f64,
    seconds_mean: f64,
    seconds_deviation: f64,
    pub node_hours: f64,
    pub core_hours: f64,
    #[serde(skip)]
    pub variant: Variant,
    /// What sets its variant apart from the others.
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub holding: Holding,
    #[serde(skip)]
    pub demand: Demand,
    /// The time that is compared: of a step, or of a case that is timed whole.
    #[serde(skip)]
    pace: f64,
    #[serde(skip)]
    pub halo_share_range: [f64; 2],
}

/// What grows from row to row of a series: the ranks, or the threads if a study has one count of ranks.
#[derive(Clone, Copy, PartialEq)]
pub enum Along {
    Ranks,
    Threads,
}

impl Along {
    pub fn count(self, row: &Row) -> f64 {
        if self == Self::Ranks { row.ranks as f64 } else { row.threads as f64 }
    }

    pub fn count_per_rank(self, row: &Row) -> u64 {
        if self == Self::Ranks { 1 } else { row.threads }
    }

    pub fn noun(self) -> &'static str {
        if self == Self::Ranks { "rank" } else { "thread" }
    }

    /// More threads never get more cells.
    pub fn law(self, study: &Study) -> Mode {
        if self == Self::Ranks { study.mode } else { Mode::Strong }
    }
}

/// The points that differ only in what grows along it, in rising order.
pub struct Series {
    pub along: Along,
    /// Empty if it is the only one.
    pub label: String,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Figures {
    pub series: Vec<Series>,
    pub warnings: Vec<String>,
    /// Of each run that has finished.
    pub platforms: Vec<Platform>,
    pub versions: BTreeSet<String>,
    pub devices: BTreeSet<String>,
    /// By the steps that were taken.
    checksums: BTreeMap<u64, BTreeSet<String>>,
}

fn texts<'a>(list: &'a Value, key: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    list.as_array().into_iter().flatten().filter_map(move |item| key.map_or(item, |key| &item[key]).as_str())
}

impl Figures {
    pub fn gather(study: &Study, folder: &Path) -> Self {
        let mut figures = Self { warnings: study.warnings.clone(), ..Self::default() };
        figures.warnings.extend(study.projection.iter().flat_map(|projection| projection.warnings.clone()));
        let raw: Vec<Row> =
            study.points.iter().filter_map(|point| figures.row(study, folder, point)).collect();
        let differ =
            |value: fn(&Row) -> Option<usize>| BTreeSet::from_iter(raw.iter().filter_map(value)).len() > 1;
        let along = match !differ(|row| Some(row.ranks)) && differ(|row| row.variant.threads) {
            true => Along::Threads,
            false => Along::Ranks,
        };
        for row in &raw {
            let (label, row) = (row.label(&raw, along), row.compared(&raw, study.mode));
            match figures.series.iter_mut().find(|series| series.label == label) {
                Some(series) => series.rows.push(row),
                None => figures.series.push(Series { along, label, rows: vec![row] }),
            }
        }
        figures.warn_of_doubts(study, &raw);
        figures
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.series.iter().flat_map(|series| &series.rows)
    }

    /// Those of runs of one length, if they are not all the same.
    pub fn differing_checksums(&self) -> Option<&BTreeSet<String>> {
        self.checksums.values().find(|checksums| checksums.len() > 1)
    }

    pub fn has_one_length(&self) -> bool {
        self.checksums.len() == 1
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn warn_of_doubts(&mut self, study: &Study, rows: &[Row]) {
        let has_own_steps = study.points.iter().any(|point| point.steps.is_some());
        if !has_own_steps && rows.iter().any(|row| row.steps != rows[0].steps) {
            self.warn(
                "the solver took different numbers of steps, so efficiency is that of the time to a solution"
                    .into(),
            );
        }
        if rows.iter().any(|row| row.seconds < LEAST_SECONDS) {
            self.warn(format!("some runs took under {LEAST_SECONDS} s, which is too short to time well; raise --steps, or take a larger case"));
        }
        if rows.iter().any(|row| row.seconds_spread > NOISY_SPREAD * row.seconds) {
            self.warn(format!("the repeats of some points differ by over {}%; raise --steps or --repeats, or keep other jobs off the nodes", 100.0 * NOISY_SPREAD));
        }
        let compares_backends = rows.iter().any(|row| row.variant.backend.is_some());
        if self.devices.iter().filter(|name| !(compares_backends && *name == "cpu")).count() > 1 {
            self.warn(format!(
                "the runs were on unlike devices: {}; give --backend, or one partition",
                joined(&self.devices, ", ")
            ));
        }
        for row in rows.iter().filter(|row| !row.is_on_gpu()) {
            if let Some(asked) =
                row.variant.simd.as_ref().filter(|&asked| asked != "auto" && *asked != row.simd)
            {
                self.warn(format!("this processor lacks {asked}, so those runs used {}", row.simd));
            }
        }
    }

    /// Those of the runs that have finished.
    fn summaries(&mut self, study: &Study, folder: &Path, point: &Point) -> Vec<Value> {
        let (mut summaries, mut causes) = (Vec::new(), Vec::new());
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
            self.warn(format!("the point on {} {lack}: {cause}", counted(point.ranks, "rank")));
        }
        for summary in &summaries {
            let (environment, results) = (&summary["environment"], &summary["results"]);
            texts(&summary["warnings"], None).for_each(|warning| self.warn(warning.into()));
            self.devices.extend(texts(&environment["devices"], Some("name")).map(String::from));
            self.platforms.extend(Platform::deserialize(&environment["platform"]));
            self.versions.extend(summary["halite_version"].as_str().map(String::from));
            let checksums = self.checksums.entry(point.steps.map_or(0, |steps| steps.total())).or_default();
            checksums.extend(results["checksum"].as_str().map(String::from));
        }
        summaries
    }

    fn row(&mut self, study: &Study, folder: &Path, point: &Point) -> Option<Row> {
        let (ranks, summaries) = (counted(point.ranks, "rank"), self.summaries(study, folder, point));
        let (first, seconds) = (summaries.first()?, Spread::of(&summaries, "solve_seconds"));
        let environment = &first["environment"];
        let named = |key: &str| environment[key].as_str().unwrap_or_default().to_owned();
        let distinct = |key| {
            BTreeSet::from_iter(texts(&environment["devices"], Some(key)).filter(|text| !text.is_empty()))
                .len()
        };
        let (gpus, threads) = (distinct("uuid"), environment["threads"].as_u64().unwrap_or(1));
        if (1..point.ranks).contains(&gpus) {
            self.warn(format!(
                "{ranks} share {}, and take turns; their times say nothing about scaling",
                counted(gpus, "GPU")
            ));
        }
        if environment["shares_cores"] == true {
            self.warn(format!("on {ranks}, threads share cores; lower --ranks or --threads, or the times say little about scaling"));
        }
        let last_node =
            environment["node_of_rank"].as_array().into_iter().flatten().filter_map(Value::as_u64).max();
        let holding = Holding {
            nodes: last_node.map(|last| last + 1).or(point.nodes).unwrap_or(distinct("host") as u64),
            cores: if gpus == 0 { point.ranks as u64 * threads } else { 0 },
            gpus: gpus as u64,
        };
        let [node_hours, core_hours, gpu_hours] = holding.hours(seconds.median);
        let of_run =
            |summary: &Value, figure: &str| summary["performance"][figure].as_f64().unwrap_or(f64::NAN);
        let shares =
            summaries.iter().map(|run| of_run(run, "halo_wait_seconds") / of_run(run, "solve_seconds"));
        Some(Row {
            ranks: point.ranks,
            nodes: holding.nodes,
            threads,
            split: point.split.clone(),
            halo: point.variant.halo.clone(),
            overlap: point.variant.overlap,
            cells: point.cells,
            steps: first["results"]["steps"].as_u64().unwrap_or(0).saturating_sub(study.warmup_of(point)),
            seconds: seconds.median,
            seconds_spread: seconds.most - seconds.least,
            updates_per_second: of_run(first, "updates_per_second") * of_run(first, "solve_seconds")
                / seconds.median,
            speedup: 1.0,
            efficiency: 1.0,
            karp_flatt: None,
            halo_share: Spread::of(&summaries, "halo_wait_seconds").median / seconds.median,
            gpu_hours,
            repeats: summaries.len(),
            routes: joined(texts(&environment["halo_routes"], None), "+"),
            backend: named("backend"),
            simd: if gpus == 0 { named("simd") } else { String::new() },
            seconds_least: seconds.least,
            seconds_most: seconds.most,
            seconds_mean: seconds.mean,
            seconds_deviation: seconds.deviation,
            node_hours,
            core_hours,
            variant: point.variant.clone(),
            label: String::new(),
            holding,
            demand: point.demand,
            pace: seconds.median / point.steps.map_or(1, |steps| steps.timed) as f64,
            halo_share_range: [shares.clone().fold(1.0, f64::min), shares.fold(0.0, f64::max)],
        })
    }
}

impl Row {
    pub fn is_on_gpu(&self) -> bool {
        self.holding.gpus > 0
    }

    /// What a figure that falls as the time rises would be for the slowest and the fastest repeat.
    pub fn range_of(&self, figure: f64) -> [f64; 2] {
        [self.seconds_most, self.seconds_least].map(|seconds| figure * self.seconds / seconds)
    }

    /// Its ranks on GPUs, and else its threads.
    fn workers(&self) -> f64 {
        self.holding.cores.max(self.ranks as u64) as f64
    }

    /// With the figures that compare it to the first of `all` that is fit for that.
    fn compared(&self, all: &[Self], mode: Mode) -> Self {
        let first =
            |is_fit: &dyn Fn(&Variant) -> bool| all.iter().find(|row| is_fit(&row.variant)).unwrap_or(self);
        let speedup_over =
            |other: &Self| mode.speedup(self.ranks as f64 / other.ranks as f64, self.pace / other.pace);
        let own = &self.variant;
        // Each way to exchange halos has a baseline of its own, which all threads, widths and backends share.
        let baseline =
            first(&|it| it.overlap == own.overlap && (it.halo == own.halo || it.backend != own.backend));
        let least = first(&|it| *own == Variant { threads: own.threads, ..it.clone() });
        let (growth, gain) = (self.workers() / least.workers(), speedup_over(least));
        Self {
            speedup: speedup_over(baseline),
            efficiency: gain / growth,
            karp_flatt: (growth > 1.0).then(|| (1.0 / gain - 1.0 / growth) / (1.0 - 1.0 / growth)),
            label: self.label(all, Along::Ranks),
            ..self.clone()
        }
    }

    /// What sets the row's series apart from the others.
    fn label(&self, all: &[Self], along: Along) -> String {
        let words = |row: &Self| {
            let Variant { backend, simd, halo, threads, overlap, .. } = row.variant.clone();
            [
                backend,
                simd,
                (row.is_on_gpu() || halo != "auto").then(|| format!("halo {halo}")),
                threads.filter(|_| along == Along::Ranks).map(|threads| counted(threads, "thread")),
                Some(if overlap { "overlap" } else { "no overlap" }.into()),
            ]
        };
        let telling = words(self).into_iter().enumerate().filter_map(|(place, word)| {
            word.filter(|word| {
                all.iter().any(|row| words(row)[place].as_ref().is_some_and(|other| other != word))
            })
        });
        joined(telling, ", ")
    }
}

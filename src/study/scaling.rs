//! Strong and weak scaling studies. `docs/scaling.md` defines their figures and files.
//!
//! A study is planned whole into `study.json`. Its runs then leave their summaries in its folder, from
//! which it can be collected at any time.

mod cases;
mod figure_names;
mod figures;
mod files;
mod holding;
mod launch;
mod laws;
mod network;
mod plan;
mod production;
mod projection;
mod report;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::launch::{Cluster, Launcher};
pub use self::network::{Link, Network, WithinNode};
pub use self::plan::{Design, Plan, Variant};
use self::production::Demand;
pub use self::report::{Wishes, collect};
use halite_base::text::joined;
use halite_base::version::refuse_newer;
use halite_base::{Context, Result};
use halite_grid::Split;
use halite_output::Folder;

const STUDY_NAME: &str = "study.json";
const RUNS_NAME: &str = "runs";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The same lattice on more and more ranks
    Strong,
    /// The case's lattice on each rank
    Weak,
}

impl Mode {
    /// Of a run on `growth` times the baseline's ranks, which took `ratio` times its time.
    fn speedup(self, growth: f64, ratio: f64) -> f64 {
        if self == Self::Strong { 1.0 / ratio } else { growth / ratio }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Study {
    format_version: u32,
    mode: Mode,
    case_name: String,
    /// As it is timed, before it grows.
    case: String,
    repeats: usize,
    /// Of the points that have no steps of their own.
    warmup: u64,
    /// The efficiency that is to be kept.
    efficiency: f64,
    /// Whether all runs of equal length must give one checksum.
    has_same_bits: bool,
    /// Whether each run is the whole case, and so the production run itself.
    #[serde(default)]
    is_timed_whole: bool,
    /// In place of the case's own.
    production_steps: Option<u64>,
    warnings: Vec<String>,
    points: Vec<Point>,
    projection: Option<projection::Projection>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Point {
    ranks: usize,
    variant: Variant,
    split: String,
    cells: u64,
    /// Where the launcher was told.
    nodes: Option<u64>,
    /// A GPU needs many more than a CPU to be timed well.
    steps: Option<StepCounts>,
    #[serde(default)]
    demand: Demand,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct StepCounts {
    warmup: u64,
    timed: u64,
}

impl StepCounts {
    fn total(self) -> u64 {
        self.warmup.saturating_add(self.timed)
    }
}

impl Point {
    /// Where one of its runs is, and its log.
    fn place(&self, study: &Path, repeat: usize) -> (Folder, PathBuf) {
        let Variant { backend, simd, halo, threads, overlap, .. } = self.variant.clone();
        let words = [
            Some(self.split.clone()),
            backend,
            simd,
            Some(halo),
            threads.map(|count| format!("{count}-threads")),
            (!overlap).then(|| "no-overlap".into()),
            Some((repeat + 1).to_string()),
        ];
        let (runs, name) = (study.join(RUNS_NAME), joined(words.into_iter().flatten(), "-"));
        (Folder(runs.join(&name)), runs.join(name + ".log"))
    }
}

fn split_name(split: &Split) -> String {
    joined(split.grid.used(&split.parts), "x")
}

fn case_path(study: &Path, split: &str) -> PathBuf {
    study.join(RUNS_NAME).join(format!("{split}.toml"))
}

impl Study {
    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(STUDY_NAME);
        let remedy = format!("{} is no study; name the --out of a `halite scale`", path.display());
        let study: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&path).or_refuse(&remedy)?).or_refuse(&remedy)?;
        refuse_newer(path.display(), study["format_version"].as_u64())?;
        serde_json::from_value(study).or_refuse(remedy)
    }

    fn write(&self, folder: &Path) -> Result<()> {
        files::STUDY.write(
            &folder.join(STUDY_NAME),
            serde_json::to_string_pretty(self).expect("a study is plain data") + "\n",
        )
    }

    fn warmup_of(&self, point: &Point) -> u64 {
        point.steps.map_or(self.warmup, |steps| steps.warmup)
    }
}

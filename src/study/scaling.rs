//! Strong and weak scaling studies. `docs/scaling.md` defines their figures and files.
//!
//! A study is planned whole into `study.json`. Its runs then leave their summaries in its folder, from
//! which it can be collected at any time.

mod cases;
mod figures;
mod launch;
mod plan;
mod projection;
mod report;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::launch::{Cluster, Launcher};
pub use self::plan::{Design, Plan, Variant};
pub use self::projection::Link;
pub use self::report::collect;
use halite_base::text::joined;
use halite_base::version::refuse_newer;
use halite_base::{Context, Error, Result};
use halite_grid::Split;
use halite_output::Folder;
use halite_output::disk::replace;

const STUDY_NAME: &str = "study.json";
const RUNS_NAME: &str = "runs";
/// Of the two parts of a report, each with a table and a picture.
const MEASURED_NAME: &str = "scaling";
const PROJECTED_NAME: &str = "projection";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The same lattice on more and more ranks
    Strong,
    /// The case's lattice on each rank
    Weak,
}

#[derive(Serialize, Deserialize)]
pub struct Study {
    format_version: u32,
    mode: Mode,
    case_name: String,
    /// As it is timed, before it grows.
    case: String,
    repeats: usize,
    warmup: u64,
    /// The efficiency that is to be kept.
    efficiency: f64,
    /// Whether all runs must give one checksum.
    has_same_bits: bool,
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
}

impl Point {
    /// Where one of its runs is, and its log.
    fn place(&self, study: &Path, repeat: usize) -> (Folder, PathBuf) {
        let Variant { halo, threads, overlap } = &self.variant;
        let threads = threads.map(|count| format!("-{count}-threads")).unwrap_or_default();
        let name = format!(
            "{}-{halo}{threads}{}-{}",
            self.split,
            if *overlap { "" } else { "-no-overlap" },
            repeat + 1
        );
        let runs = study.join(RUNS_NAME);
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
        replace(
            &folder.join(STUDY_NAME),
            &(serde_json::to_string_pretty(self).expect("a study is plain data") + "\n"),
        )
    }
}

/// Refuses a folder in which the study would replace anything but an earlier study, and that only to `overwrite` it.
fn check_folder(folder: &Path, overwrite: bool) -> Result<()> {
    let is_empty = !folder.exists() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    let cause = match Study::read(folder) {
        _ if is_empty => return Ok(()),
        Ok(_) if overwrite => return Ok(()),
        Ok(_) => "holds a study; give --overwrite, --collect or another --out",
        Err(_) => "is not empty, and a study needs a folder of its own; choose another --out",
    };
    Err(Error::refused(format!("{} {cause}", folder.display())))
}

//! From what the user asks for to a list of points, each known to be a valid run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    MEASURED_NAME, Mode, PROJECTED_NAME, Point, RUNS_NAME, Study, case_path, cases, check_folder, split_name,
};
use halite_base::text::counted;
use halite_base::version::FORMAT_VERSION;
use halite_base::{Context, Error, Result};
use halite_driver::{Case, fit};
use halite_grid::Split;
use halite_output::disk::replace;
use halite_output::report_files;

/// Rough updates a second, on a core and on a GPU, from which the default steps follow.
const NOMINAL_RATES: [f64; 2] = [3e8, 1e11];
const MOST_RUNS: usize = 10_000;

/// One way to run every count of ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub halo: String,
    /// `None` leaves them to the run.
    pub threads: Option<usize>,
    pub overlap: bool,
}

/// What the user asks of a study.
pub struct Design {
    pub mode: Mode,
    pub ranks: Vec<usize>,
    /// For some of the counts.
    pub splits: Vec<Vec<usize>>,
    pub variants: Vec<Variant>,
    pub repeats: usize,
    pub steps: Option<u64>,
    pub warmup: Option<u64>,
    pub efficiency: f64,
    pub expects_gpus: bool,
    /// For every `halite run`.
    pub options: Vec<String>,
}

pub struct Plan {
    pub(super) study: Study,
    pub(super) design: Design,
    /// As it is timed, before it grows.
    pub(super) case: Case,
    /// By the text of their splits.
    pub(super) sized: BTreeMap<String, (Case, Split)>,
}

impl Plan {
    pub fn new(case: &Case, case_name: String, mut design: Design) -> Result<Self> {
        design
            .ranks
            .extend(design.splits.iter().map(|parts| parts.iter().copied().fold(1, usize::saturating_mul)));
        design.ranks.sort_unstable();
        design.ranks.dedup();
        crate::check_ranks(design.ranks.last().map_or(1, |&most| most as u64))?;
        if design.ranks.len() * design.variants.len() * design.repeats > MOST_RUNS {
            return Err(Error::refused(format!(
                "a study may have at most {MOST_RUNS} runs; shorten its lists or --repeats"
            )));
        }
        let (scaling, mut warnings) = (case.model.scaling(), Vec::new());
        let steps = design.steps.unwrap_or_else(|| usual_steps(case, &design));
        let warmup = if scaling.steps.is_some() { design.warmup.unwrap_or(steps.div_ceil(10)) } else { 0 };
        if scaling.steps.is_none() && design.steps.or(design.warmup).is_some() {
            warnings.push(
                "this case is timed whole, as its steps differ; --steps and --warmup have no effect".into(),
            );
        }
        let imbalance = scaling.imbalance.filter(|_| design.mode == Mode::Weak);
        warnings.extend(imbalance.map(|cause| format!("the work of a rank cannot be kept equal: {cause}")));

        let case = cases::timed(case, steps.saturating_add(warmup))?;
        let (mut sized, mut points) = (BTreeMap::new(), Vec::new());
        for &ranks in &design.ranks {
            let (case, split) = design.size(&case, ranks)?;
            // A file has one shape, so the first growth shows whether it is in the way.
            if design.mode == Mode::Weak
                && !case.model.inputs().is_empty()
                && points.iter().all(|point: &Point| point.ranks == 1)
            {
                cases::check_files(&case).map_err(cannot_grow(ranks))?;
            }
            let (name, cells) = (split_name(&split), case.model.outline().contents.grid.case_cells().cells());
            points.extend(design.variants.iter().map(|variant| Point {
                ranks,
                variant: variant.clone(),
                split: name.clone(),
                cells,
                nodes: None,
            }));
            sized.insert(name, (case, split));
        }
        let Design { mode, repeats, efficiency, .. } = design;
        let has_same_bits = scaling.has_same_bits && mode == Mode::Strong;
        let study = Study {
            format_version: FORMAT_VERSION,
            mode,
            case_name,
            case: case.text.clone(),
            repeats,
            warmup,
            efficiency,
            has_same_bits,
            warnings,
            points,
            projection: None,
        };
        Ok(Self { study, design, case, sized })
    }

    /// Writes the study and its cases, in place of any earlier one.
    pub(super) fn store(&self, folder: &Path, overwrite: bool) -> Result<()> {
        check_folder(folder, overwrite)?;
        report_files::remove(folder)?;
        let runs = folder.join(RUNS_NAME);
        let renew = || {
            let tables = [MEASURED_NAME, PROJECTED_NAME].map(|name| folder.join(format!("{name}.csv")));
            tables.iter().filter(|table| table.exists()).try_for_each(std::fs::remove_file)?;
            if runs.exists() {
                std::fs::remove_dir_all(&runs)?;
            }
            std::fs::create_dir_all(&runs)
        };
        renew().or_refuse(format_args!("cannot write in {}; choose another --out", folder.display()))?;
        self.study.write(folder)?;
        self.sized.iter().try_for_each(|(split, (case, _))| replace(&case_path(folder, split), &case.text))
    }
}

fn cannot_grow(ranks: usize) -> impl Fn(Error) -> Error {
    move |error| {
        error.prefixed(format_args!("the case cannot be grown for {}", counted(ranks, "rank"))).into_refusal()
    }
}

/// Enough for some seconds on the fewest ranks, and for a second on the most if that takes under ten.
fn usual_steps(case: &Case, design: &Design) -> u64 {
    let [fewest, most] = [design.ranks.first(), design.ranks.last()]
        .map(|ranks| *ranks.filter(|_| design.mode == Mode::Strong).unwrap_or(&1) as f64);
    // A step of a small lattice takes as long as its launch.
    let least_cells = if design.expects_gpus { 2e6 } else { 1e4 };
    let cells = (case.model.outline().contents.grid.cells() as f64 / fewest).max(least_cells);
    let passes = case.model.scaling().steps.map_or(1.0, |steps| steps.passes);
    let updates = (most / fewest).clamp(2.0, 10.0) * NOMINAL_RATES[usize::from(design.expects_gpus)];
    (updates / (cells * passes) / 10.0).ceil() as u64 * 10
}

impl Design {
    /// The case and its split on this many ranks.
    pub(super) fn size(&self, case: &Case, ranks: usize) -> Result<(Case, Split)> {
        let mut given = self.splits.iter().filter(|parts| parts.iter().product::<usize>() == ranks);
        let (asked, second) = (given.next(), given.next());
        if second.is_some() {
            return Err(Error::refused(format!(
                "--split has two for {}; compare splits in separate studies",
                counted(ranks, "rank")
            )));
        }
        let (case, parts) = match self.mode {
            Mode::Strong => (cases::changed(case, Vec::new(), &[])?, asked.cloned()),
            Mode::Weak if case.model.teams().is_some() => {
                let factors = cases::growth_for(ranks, &case.model.scaling());
                (
                    cases::grown(case, factors).map_err(cannot_grow(ranks))?,
                    Some(asked.cloned().unwrap_or(vec![1, ranks, 1])),
                )
            }
            Mode::Weak => {
                let of_asked =
                    |parts: &Vec<usize>| std::array::from_fn(|axis| parts.get(axis).copied().unwrap_or(1));
                let factors = asked.map_or_else(|| cases::growth_for(ranks, &case.model.scaling()), of_asked);
                (cases::grown(case, factors).map_err(cannot_grow(ranks))?, Some(factors.into()))
            }
        };
        let split = fit::split(&*case.model, ranks, parts.as_deref())?;
        match fit::warning_of_waiting(&split, ranks) {
            Some(cause) => Err(Error::refused(cause)),
            None => Ok((case, split)),
        }
    }
}

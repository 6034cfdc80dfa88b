//! From what the user asks for to a list of points, each known to be a valid run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Cluster, Mode, Point, RUNS_NAME, StepCounts, Study, case_path, cases, split_name};
use halite_base::text::{counted, joined};
use halite_base::version::FORMAT_VERSION;
use halite_base::{Context, Error, Result};
use halite_driver::{Case, fit};
use halite_grid::{NodeBoxes, Split};
use halite_output::CASE;

/// Rough updates a second, on a core and on a GPU, from which the default steps follow.
const NOMINAL_RATES: [f64; 2] = [3e8, 1e11];
const MOST_RUNS: usize = 10_000;

/// One way to run every count of ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// These two are `None` unless the study compares several.
    pub backend: Option<String>,
    pub simd: Option<String>,
    #[serde(default)]
    pub expects_gpus: bool,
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
    pub production_steps: Option<u64>,
    /// The most ranks of a projection. With one, the count of a split is run only if it is among `ranks`.
    pub projects_to: Option<usize>,
    /// Unless the cluster says how many.
    pub ranks_per_node: usize,
    /// For the runs on GPUs.
    pub device: Option<usize>,
    /// For every `halite run`.
    pub options: Vec<String>,
}

pub struct Plan {
    pub(super) study: Study,
    pub(super) design: Design,
    /// As it is timed, before it grows.
    pub(super) case: Case,
    /// As the user wrote it.
    pub(super) whole_case: Case,
    /// By the text of their splits.
    pub(super) sized: BTreeMap<String, Layout>,
    /// Of a rank on the cluster.
    memory_bytes: Option<u64>,
}

/// A case on some count of ranks.
pub(super) struct Layout {
    pub case: Case,
    pub split: Split,
    pub nodes: u64,
    pub boxes: NodeBoxes,
}

impl Layout {
    pub fn cells(&self) -> u64 {
        self.case.model.outline().contents.grid.case_cells().cells()
    }

    pub fn ranks_per_node(&self) -> usize {
        self.split.ranks().div_ceil(self.nodes as usize)
    }

    pub fn node_box(&self) -> String {
        joined(self.split.grid.used(&self.boxes.size), "x")
    }
}

impl Plan {
    pub fn new(whole_case: Case, case_name: String, mut design: Design, cluster: &Cluster) -> Result<Self> {
        if design.projects_to.is_none() {
            design.ranks.extend(design.counts_of_splits());
        }
        design.ranks.sort_unstable();
        design.ranks.dedup();
        crate::check_ranks(design.most_ranks() as u64)?;
        if let Some(ranks) = cluster.ranks_per_node(design.most_ranks()) {
            design.ranks_per_node = ranks as usize;
        }
        if design.ranks.len() * design.variants.len() * design.repeats > MOST_RUNS {
            return Err(Error::refused(format!(
                "a study may have at most {MOST_RUNS} runs; shorten its lists or --repeats"
            )));
        }
        let (scaling, mut warnings) = (whole_case.model.scaling(), Vec::new());
        if scaling.steps.is_none() && design.steps.or(design.warmup).is_some() {
            warnings.push(
                "this case is timed whole, as its steps differ; --steps and --warmup have no effect".into(),
            );
        }
        let imbalance = scaling.imbalance.filter(|_| design.mode == Mode::Weak);
        warnings.extend(imbalance.map(|cause| format!("the work of a rank cannot be kept equal: {cause}")));

        let first_steps = design.steps_of(&whole_case, &design.variants[0]);
        let case = cases::timed(&whole_case, first_steps.map_or(0, StepCounts::total))?;
        let Design { mode, repeats, efficiency, production_steps, .. } = design;
        let study = Study {
            format_version: FORMAT_VERSION,
            mode,
            case_name,
            case: case.text.clone(),
            repeats,
            warmup: 0,
            efficiency,
            has_same_bits: scaling.has_same_bits && mode == Mode::Strong,
            is_timed_whole: scaling.steps.is_none(),
            production_steps,
            warnings,
            points: Vec::new(),
            projection: None,
        };
        let memory_bytes = cluster.resources.memory_bytes;
        let mut plan = Self { study, design, case, whole_case, sized: BTreeMap::new(), memory_bytes };
        plan.design.ranks.clone().into_iter().try_for_each(|ranks| plan.add_points(ranks))?;
        Ok(plan)
    }

    /// One for each variant.
    fn add_points(&mut self, ranks: usize) -> Result<()> {
        let (layout, demand) = (self.design.layout(&self.case, ranks)?, self.demand(ranks));
        // A file has one shape, so the first growth shows whether it is in the way.
        if self.design.mode == Mode::Weak
            && !layout.case.model.inputs().is_empty()
            && self.study.points.iter().all(|point| point.ranks == 1)
        {
            cases::check_files(&layout.case).map_err(cannot_grow(ranks))?;
        }
        let split = split_name(&layout.split);
        self.study.points.extend(self.design.variants.iter().map(|variant| Point {
            ranks,
            variant: variant.clone(),
            split: split.clone(),
            cells: layout.cells(),
            nodes: None,
            steps: self.design.steps_of(&self.whole_case, variant),
            demand,
        }));
        self.sized.insert(split, layout);
        Ok(())
    }

    pub(super) fn check_memory(&self, Layout { case, split, .. }: &Layout) -> Result<()> {
        self.memory_bytes.map_or(Ok(()), |memory| fit::check(&*case.model, split, memory, "--memory"))
    }

    /// A plan with nothing to measure joins the study in the folder, to add its projection. Tells whether it did.
    pub fn join_study(&mut self, folder: &Path) -> Result<bool> {
        let Some(stored) = Study::read(folder).ok().filter(|_| self.study.points.is_empty()) else {
            return Ok(false);
        };
        let has_same_case = cases::parsed(self.case.catalog, &stored.case)
            .is_ok_and(|case| cases::are_alike([&case, &self.case]));
        if stored.mode != self.study.mode || !has_same_case {
            return Err(Error::refused(format!(
                "{} holds a study of another case or mode; give the same to add a projection to it, or choose another --out",
                folder.display()
            )));
        }
        self.design.ranks = stored.points.iter().map(|point| point.ranks).collect();
        self.design.ranks.dedup();
        self.study = stored;
        Ok(true)
    }

    /// Writes the study and its cases, in place of any earlier one.
    pub(super) fn store(&self, folder: &Path, overwrite: bool) -> Result<()> {
        self.study.check_folder(folder, overwrite)?;
        Study::read(folder).iter().try_for_each(|earlier| earlier.remove_files(folder))?;
        std::fs::create_dir_all(folder.join(RUNS_NAME))
            .or_refuse(format_args!("cannot write in {}; choose another --out", folder.display()))?;
        self.study.write(folder)?;
        self.sized
            .iter()
            .try_for_each(|(split, layout)| CASE.write(&case_path(folder, split), &layout.case.text))
    }
}

fn cannot_grow(ranks: usize) -> impl Fn(Error) -> Error {
    move |error| {
        error.prefixed(format_args!("the case cannot be grown for {}", counted(ranks, "rank"))).into_refusal()
    }
}

/// Enough for some seconds on the fewest ranks, and for a second on the most if that takes under ten.
fn usual_steps(case: &Case, design: &Design, expects_gpus: bool) -> u64 {
    let [fewest, most] = [design.ranks.first(), design.ranks.last()]
        .map(|ranks| *ranks.filter(|_| design.mode == Mode::Strong).unwrap_or(&1) as f64);
    // A step of a small lattice takes as long as its launch.
    let least_cells = if expects_gpus { 2e6 } else { 1e4 };
    let cells = (case.model.outline().contents.grid.cells() as f64 / fewest).max(least_cells);
    let passes = case.model.scaling().steps.map_or(1.0, |steps| steps.passes);
    let updates = (most / fewest).clamp(2.0, 10.0) * NOMINAL_RATES[usize::from(expects_gpus)];
    (updates / (cells * passes) / 10.0).ceil() as u64 * 10
}

impl Design {
    pub(super) fn most_ranks(&self) -> usize {
        self.ranks.last().copied().unwrap_or(1)
    }

    pub(super) fn counts_of_splits(&self) -> Vec<usize> {
        self.splits.iter().map(|parts| parts.iter().copied().fold(1, usize::saturating_mul)).collect()
    }

    /// `None` if the case is timed whole.
    fn steps_of(&self, case: &Case, variant: &Variant) -> Option<StepCounts> {
        case.model.scaling().steps?;
        let timed = self.steps.unwrap_or_else(|| usual_steps(case, self, variant.expects_gpus));
        let warmup = self.warmup.unwrap_or(timed.div_ceil(10));
        let taken = cases::steps_taken(case, warmup.saturating_add(timed));
        Some(StepCounts { warmup, timed: timed.max(taken.saturating_sub(warmup)) })
    }

    /// On the fewest nodes that hold the ranks.
    pub(super) fn layout(&self, case: &Case, ranks: usize) -> Result<Layout> {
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
        let nodes = ranks.div_ceil(self.ranks_per_node);
        let (split, boxes) =
            fit::split_on_nodes(&*case.model, [ranks, ranks.div_ceil(nodes)], parts.as_deref())?;
        match fit::warning_of_waiting(&split, ranks) {
            Some(cause) => Err(Error::refused(cause)),
            None => Ok(Layout { case, split, nodes: nodes as u64, boxes }),
        }
    }
}

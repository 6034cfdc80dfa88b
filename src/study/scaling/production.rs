//! The production run: the user's case at its full length, and what it would cost on each count of ranks.

use serde::{Deserialize, Serialize};

use super::figures::Figures;
use super::holding::{HOUR_SECONDS, Holding};
use super::{Mode, Plan, Study, cases};
use halite_base::text::joined;
use halite_case::tables::Moment;
use halite_driver::{fit, schedule};

/// What the case asks for as the user wrote it, on some count of ranks. What cannot be foreseen is `None`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Demand {
    steps: Option<u64>,
    memory_bytes_per_rank: Option<u64>,
    output_bytes: Option<u64>,
    checkpoint_bytes: Option<u64>,
    /// In a weak study, after it has grown.
    #[serde(default)]
    shape: [Option<u64>; 3],
}

impl Plan {
    pub(super) fn demand(&self, ranks: usize) -> Demand {
        let Ok(layout) = self.design.layout(&self.whole_case, ranks) else { return Demand::default() };
        let model = &*layout.case.model;
        Demand {
            steps: model.outline().length.steps,
            memory_bytes_per_rank: Some(fit::bytes_per_rank(model, &layout.split)),
            output_bytes: schedule::output_bytes(model.outline(), Moment::default()),
            checkpoint_bytes: Some(fit::checkpoint_bytes(model, &layout.split)),
            shape: cases::shape(&layout.case),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    Measured,
    Projected,
}

#[derive(Serialize)]
pub struct Estimate {
    pub basis: Basis,
    pub variant: String,
    pub ranks: usize,
    pub nodes: u64,
    pub cells: u64,
    pub steps: u64,
    pub efficiency: f64,
    pub wall_hours: f64,
    pub node_hours: f64,
    pub core_hours: f64,
    pub gpu_hours: f64,
    /// From the fastest and the slowest repeat.
    pub wall_hours_least: f64,
    pub wall_hours_most: f64,
    pub memory_bytes_per_rank: Option<u64>,
    pub output_bytes: Option<u64>,
    pub checkpoint_bytes: Option<u64>,
    pub shape: String,
    /// The ranks that `efficiency` is relative to.
    pub baseline_ranks: usize,
}

/// A measured or projected point, as far as an estimate needs it.
struct Pace {
    basis: Basis,
    variant: String,
    ranks: usize,
    cells: u64,
    efficiency: f64,
    baseline_ranks: usize,
    holding: Holding,
    /// The usual, the least and the most.
    step_seconds: [f64; 3],
    demand: Demand,
    /// Those that the whole case took.
    whole_steps: Option<u64>,
}

impl Pace {
    fn estimate(self, study: &Study) -> Option<Estimate> {
        let Self { basis, variant, ranks, cells, efficiency, holding, demand, .. } = self;
        let steps = study.production_steps.or(self.whole_steps).or(demand.steps)?;
        let [seconds, least, most] = self.step_seconds.map(|seconds| seconds * steps as f64);
        let [node_hours, core_hours, gpu_hours] = holding.hours(seconds);
        Some(Estimate {
            basis,
            variant,
            ranks,
            nodes: holding.nodes,
            cells,
            steps,
            efficiency,
            wall_hours: seconds / HOUR_SECONDS,
            node_hours,
            core_hours,
            gpu_hours,
            wall_hours_least: least / HOUR_SECONDS,
            wall_hours_most: most / HOUR_SECONDS,
            memory_bytes_per_rank: demand.memory_bytes_per_rank,
            // The frames of another length are not known.
            output_bytes: demand.output_bytes.filter(|_| demand.steps.is_none_or(|own| own == steps)),
            checkpoint_bytes: demand.checkpoint_bytes,
            shape: joined(demand.shape.into_iter().flatten(), "x"),
            baseline_ranks: self.baseline_ranks,
        })
    }
}

/// For every measured point and then every projected one, if the production run's steps are known.
pub fn estimates(study: &Study, figures: &Figures) -> Vec<Estimate> {
    let rows = figures.series.iter().flat_map(|series| series.rows.iter().map(|row| (row, &series.rows[0])));
    let measured = rows.map(|(row, baseline)| Pace {
        basis: Basis::Measured,
        variant: row.label.clone(),
        ranks: row.ranks,
        cells: row.cells,
        efficiency: row.efficiency,
        baseline_ranks: baseline.ranks,
        holding: row.holding,
        step_seconds: [row.seconds, row.seconds_least, row.seconds_most]
            .map(|seconds| seconds / row.steps.max(1) as f64),
        demand: row.demand,
        whole_steps: study.is_timed_whole.then_some(row.steps),
    });
    let projected = study.projection.iter().flat_map(|projection| {
        let threads = projection.variant.as_ref().and_then(|variant| variant.threads).unwrap_or(1);
        let [cores, gpus] = if projection.device == "cpu" { [threads, 0] } else { [0, 1] };
        projection.rows.iter().map(move |row| Pace {
            basis: Basis::Projected,
            variant: String::new(),
            ranks: row.ranks,
            cells: row.cells,
            efficiency: row.projected_efficiency,
            baseline_ranks: projection.baseline_ranks(),
            holding: Holding {
                nodes: row.nodes.unwrap_or(row.ranks as u64),
                cores: (cores * row.ranks) as u64,
                gpus: (gpus * row.ranks) as u64,
            },
            step_seconds: [row.projected_seconds; 3],
            demand: row.demand,
            whole_steps: projection.iterations,
        })
    });
    measured.chain(projected).filter_map(|pace| pace.estimate(study)).collect()
}

/// Of the estimates on this basis that keep the study's efficiency: the fastest, or in a weak study the largest.
pub fn recommended<'a>(study: &Study, estimates: &'a [Estimate], basis: Basis) -> Option<&'a Estimate> {
    let kept = estimates.iter().filter(|it| it.basis == basis && it.efficiency >= study.efficiency);
    let size = |estimate: &Estimate| if study.mode == Mode::Weak { estimate.cells } else { 0 };
    kept.max_by(|a, b| size(a).cmp(&size(b)).then(b.wall_hours.total_cmp(&a.wall_hours)))
}

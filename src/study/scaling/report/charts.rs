//! The figures of a study's report. Measured points are joined by solid lines, and projected ones by dashed lines.

use std::collections::BTreeSet;

use crate::scaling::Study;
use crate::scaling::figure_names::{
    COMPARISON, EFFICIENCY, HALO_WAITS, PRODUCTION, PROJECTED, RATE, SPEEDUP,
};
use crate::scaling::figures::{Along, Figures, Row, Series};
use crate::scaling::production::{Basis, Estimate};
use crate::scaling::projection::{self, Projection};
use halite_base::text::counted;
use halite_report::{Axis, Bar, Chart, Curve, GRAY, Stroke};

const PROJECTED_COLOR: usize = 1;
/// Bars get a logarithmic axis where the longest is this many times the shortest.
const WIDE_RANGE: f64 = 40.0;

pub struct Figure {
    pub name: &'static str,
    pub caption: String,
    pub chart: Chart,
}

/// The curves of one chart over counts of ranks or threads.
#[derive(Default)]
struct Plot(Vec<Curve>);

impl Plot {
    fn line(
        &mut self,
        label: &str,
        color: usize,
        stroke: Stroke,
        points: impl IntoIterator<Item = [f64; 2]>,
    ) {
        self.0.push(Curve { label: label.into(), points: points.into_iter().collect(), stroke, color });
    }

    /// Each point is a count, a value, and the ends of its error bar.
    fn measured(&mut self, label: &str, color: usize, points: Vec<(f64, f64, [f64; 2])>) {
        let label = if label.is_empty() { "measured" } else { label };
        self.line(label, color, Stroke::Solid, points.iter().map(|&(count, value, _)| [count, value]));
        let bars = points.iter().filter(|point| point.2[0] != point.2[1]);
        self.line(
            "",
            color,
            Stroke::ErrorBars,
            bars.flat_map(|&(count, _, ends)| ends.map(|end| [count, end])),
        );
    }

    fn projected(&mut self, label: &str, color: usize, points: impl Iterator<Item = [f64; 2]> + Clone) {
        self.line(label, color, Stroke::Dashed, points.clone());
        self.line("", color, Stroke::Dots(2.5), points);
    }

    fn figure(
        mut self,
        name: &'static str,
        [title, caption]: [&str; 2],
        counted: &str,
        values: Axis,
    ) -> Figure {
        self.0.retain(|curve| !curve.points.is_empty());
        let counts: BTreeSet<_> =
            self.0.iter().flat_map(|curve| &curve.points).map(|point| point[0] as u64).collect();
        let counts = Axis {
            ticks: counts.into_iter().map(|count| count as f64).collect(),
            ..Axis::new(counted, true)
        };
        Figure { name, caption: caption.into(), chart: Chart::of_curves(title, [counts, values], self.0) }
    }
}

/// Gray is kept for the ideal.
fn color_of(number: usize) -> usize {
    number + (number + 1) / 7
}

fn ranks_label(are_on_gpus: bool) -> &'static str {
    if are_on_gpus { "GPUs" } else { "ranks" }
}

fn efficiency_axis() -> Axis {
    Axis::new("parallel efficiency", false).covering([0.0, 1.0])
}

pub fn measured(study: &Study, figures: &Figures) -> Vec<Figure> {
    let growing: Vec<&Series> = figures.series.iter().filter(|series| series.rows.len() > 1).collect();
    let mut all = Vec::from_iter(comparison(figures));
    if !growing.is_empty() || all.is_empty() {
        let shown = if growing.is_empty() { figures.series.iter().collect() } else { growing };
        all.splice(..0, scaling(study, &shown));
    }
    all
}

fn scaling(study: &Study, all: &[&Series]) -> Vec<Figure> {
    let (first, along) = (&all[0].rows[0], all[0].along);
    let [mut speedups, mut efficiencies, mut rates, mut waits]: [Plot; 4] = Default::default();
    let most = all.iter().flat_map(|series| &series.rows).map(|row| along.count(row)).fold(1.0, f64::max);
    let ends = [along.count(first), most];
    let ideal = |value: f64| ends.map(|count| [count, value * count / ends[0]]);
    speedups.line("ideal", GRAY, Stroke::Thin, ideal(first.speedup));
    efficiencies.line("ideal", GRAY, Stroke::Thin, ends.map(|count| [count, 1.0]));
    rates.line("ideal", GRAY, Stroke::Thin, ideal(first.updates_per_second));

    for (number, series) in all.iter().enumerate() {
        let (color, label) = (color_of(number), &*series.label);
        let points = |figure: fn(&Row) -> f64| {
            series.rows.iter().map(|row| (along.count(row), figure(row), row.range_of(figure(row)))).collect()
        };
        speedups.measured(label, color, points(|row| row.speedup));
        efficiencies.measured(label, color, points(|row| row.efficiency));
        rates.measured(label, color, points(|row| row.updates_per_second));
        waits.measured(
            label,
            color,
            series.rows.iter().map(|row| (along.count(row), row.halo_share, row.halo_share_range)).collect(),
        );
        // Among many series, the fits would hide the measurements.
        if let Some(fit) = series.fit(along.law(study)).filter(|_| all.len() == 1) {
            let (name, counts) =
                (format!("fit of {}'s law", fit.name()), series.rows.iter().map(|row| along.count(row)));
            let gains = counts.map(|count| (count, fit.speedup(count / ends[0])));
            speedups.line(&name, 2, Stroke::Dashed, gains.clone().map(|(count, gain)| [count, gain]));
            efficiencies.line(
                &name,
                2,
                Stroke::Dashed,
                gains.map(|(count, gain)| [count, gain * ends[0] / count]),
            );
        }
    }

    let has_own_gpus =
        all.iter().flat_map(|series| &series.rows).all(|row| row.holding.gpus == row.ranks as u64);
    let counted = if along == Along::Threads { "threads" } else { ranks_label(has_own_gpus) };
    let mode = format!("{:?} scaling", along.law(study));
    let mut figures = vec![
        speedups.figure(
            SPEEDUP,
            [&format!("{mode}: speedup"), "Measured speedup."],
            counted,
            Axis::new("speedup", true),
        ),
        efficiencies.figure(
            EFFICIENCY,
            [&format!("{mode}: efficiency"), "Measured parallel efficiency."],
            counted,
            efficiency_axis(),
        ),
        rates.figure(
            RATE,
            [&format!("{mode}: rate"), "Measured rate of all ranks together."],
            counted,
            Axis::new("cell updates per second", true),
        ),
    ];
    if along == Along::Ranks {
        let words = [
            "Waiting for halos",
            "The share of the time in which a rank waits for its neighbors' data, on the rank that waits most.",
        ];
        figures.push(waits.figure(
            HALO_WAITS,
            words,
            counted,
            Axis::new("share of the time", false).covering([0.0, 0.1]),
        ));
    }
    figures
}

/// Of threads, vector widths and backends, on the fewest ranks.
fn comparison(figures: &Figures) -> Option<Figure> {
    let first = figures.rows().next()?;
    let hardware = |row: &Row| (row.variant.backend.clone(), row.variant.simd.clone(), row.variant.threads);
    figures.rows().find(|row| hardware(row) != hardware(first))?;
    let of_series = figures
        .series
        .iter()
        .enumerate()
        .flat_map(|(number, series)| series.rows.iter().map(move |row| (number, row)));
    let bars: Vec<Bar> = of_series
        .filter(|(_, row)| row.ranks == first.ranks)
        .map(|(number, row)| Bar {
            label: row.label.clone(),
            value: row.speedup,
            range: row.range_of(row.speedup),
            color: color_of(number),
        })
        .collect();
    let values = || bars.iter().map(|bar| bar.value);
    let (least, most) = (values().fold(f64::INFINITY, f64::min), values().fold(0.0, f64::max));
    let is_log = most > WIDE_RANGE * least;
    let axis = Axis::new("speedup", is_log).covering([if is_log { least / 2.0 } else { 0.0 }]);
    let title = format!("Speedup on {}", counted(first.ranks, "rank"));
    let caption = format!("Measured speedup over the first of these ({}).", first.label);
    Some(Figure { name: COMPARISON, caption, chart: Chart::of_bars(title, axis, bars) })
}

pub fn projected(projection: &Projection) -> Vec<Figure> {
    let (rows, counted) = (&projection.rows, ranks_label(projection.device != "cpu"));
    let points = |figure: fn(&projection::Row) -> Option<f64>| {
        rows.iter().filter_map(move |row| Some([row.ranks as f64, figure(row)?]))
    };
    let [mut efficiencies, mut times]: [Plot; 2] = Default::default();
    efficiencies.line("ideal", GRAY, Stroke::Thin, points(|_| Some(1.0)));
    efficiencies.projected("projected", PROJECTED_COLOR, points(|row| Some(row.projected_efficiency)));
    // The measured points can be shown only against the same baseline.
    let rate_of_rank =
        |row: &projection::Row| Some(row.cells as f64 / row.ranks as f64 / row.measured_seconds?);
    let baseline = rows.iter().find(|row| row.ranks == projection.baseline_ranks()).and_then(rate_of_rank);
    let measured = rows.iter().filter_map(|row| Some([row.ranks as f64, rate_of_rank(row)? / baseline?]));
    efficiencies.line("measured", 0, Stroke::Solid, measured);
    let computing = points(|row| Some(row.compute_seconds).filter(|&seconds| seconds > 0.0));
    times.line("computing alone", GRAY, Stroke::Thin, computing);
    times.projected("projected", PROJECTED_COLOR, points(|row| Some(row.projected_seconds)));
    times.line("measured", 0, Stroke::Solid, points(|row| row.measured_seconds));
    let is_weak = rows.iter().any(|row| row.cells != rows[0].cells);
    let time_axis = Axis::new("time of a step (s)", !is_weak).covering([0.0]);
    vec![
        efficiencies.figure(
            PROJECTED[0],
            ["Projected efficiency", "Projected parallel efficiency. The dashed line is no measurement."],
            counted,
            efficiency_axis(),
        ),
        times.figure(
            PROJECTED[1],
            [
                "Projected time of a step",
                "Projected time of a step. The part above the gray line is spent on the links.",
            ],
            counted,
            time_axis,
        ),
    ]
}

pub fn production(estimates: &[Estimate]) -> Vec<Figure> {
    if estimates.iter().all(|estimate| estimate.ranks == estimates[0].ranks) {
        return Vec::new();
    }
    let are_on_gpus = estimates.iter().all(|estimate| estimate.gpu_hours > 0.0);
    let cost = |estimate: &Estimate| if are_on_gpus { estimate.gpu_hours } else { estimate.node_hours };
    let mut variants: Vec<_> =
        estimates.iter().filter(|it| it.basis == Basis::Measured).map(|it| &it.variant).collect();
    variants.dedup();
    let plot = |figure: &dyn Fn(&Estimate) -> f64| {
        let mut plot = Plot::default();
        let projected = estimates.iter().filter(|it| it.basis == Basis::Projected);
        plot.projected(
            "projected",
            color_of(variants.len().max(PROJECTED_COLOR)),
            projected.map(|it| [it.ranks as f64, figure(it)]),
        );
        for (number, &variant) in variants.iter().enumerate() {
            let own = estimates.iter().filter(|it| it.basis == Basis::Measured && it.variant == *variant);
            let range = |it: &Estimate| {
                [it.wall_hours_least, it.wall_hours_most].map(|hours| figure(it) * hours / it.wall_hours)
            };
            let label = if variant.is_empty() { "from measured rates" } else { variant };
            plot.measured(
                label,
                color_of(number),
                own.map(|it| (it.ranks as f64, figure(it), range(it))).collect(),
            );
        }
        plot
    };
    let axis = |label: &str, figure: &dyn Fn(&Estimate) -> f64| {
        let values = || estimates.iter().map(figure);
        Axis::new(label, values().fold(0.0, f64::max) > 10.0 * values().fold(f64::INFINITY, f64::min))
            .covering([0.0])
    };
    let (counted, hours) = (ranks_label(are_on_gpus), |estimate: &Estimate| estimate.wall_hours);
    let unit = if are_on_gpus { "GPU-hours" } else { "node-hours" };
    vec![
        plot(&hours).figure(
            PRODUCTION[0],
            ["Time of the production run", "The time that the production run takes."],
            counted,
            axis("hours", &hours),
        ),
        plot(&cost).figure(
            PRODUCTION[1],
            ["Cost of the production run", "What the production run costs."],
            counted,
            axis(unit, &cost),
        ),
    ]
}

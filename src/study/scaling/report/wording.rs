//! The sentences of a study's report, for a reader who does not know the program.

use std::collections::BTreeSet;

use crate::scaling::figures::Figures;
use crate::scaling::production::{Basis, Estimate};
use crate::scaling::projection::Projection;
use crate::scaling::{Mode, Study};
use halite_base::text::{bytes, counted, duration, joined, rounded};

pub fn production(study: &Study) -> String {
    let lattice = match study.mode {
        Mode::Strong => "",
        Mode::Weak => {
            ", on a lattice that has grown with the ranks. Each count of ranks thus solves another problem"
        }
    };
    format!(
        "The production run is the case at its full length{lattice}. Its time is its steps times the time of a step \
         above. That is solving alone, so starting, analyses, frames and checkpoints come on top. In node-hours a node \
         counts whole, also where the run does not fill it. Core-hours and GPU-hours count only those in use."
    )
}

pub fn purpose(study: &Study) -> &'static str {
    match study.mode {
        Mode::Strong => {
            "This study solves one lattice on more and more processors. Ideally the time falls as their number rises. \
             A rank is one MPI process, with one GPU or some CPU threads."
        }
        Mode::Weak => {
            "This study lets the lattice grow with the ranks, so that each keeps its share. Ideally the time stays \
             the same. A rank is one MPI process, with one GPU or some CPU threads."
        }
    }
}

/// What stands above a column of the page.
pub fn heading(name: &str) -> String {
    let heading = match name {
        "simd" => "vectors",
        "seconds" => "time (s)",
        "seconds_deviation" => "standard deviation (s)",
        "halo_share" => "share of time in halo waits",
        "karp_flatt" => "Karp–Flatt metric",
        "node_hours" => "node-hours",
        "core_hours" => "core-hours",
        "gpu_hours" => "GPU-hours",
        "wall_hours" => "time (h)",
        "baseline_ranks" => "relative to ranks",
        "node_box" => "blocks of a node",
        "projected_seconds" => "projected step (s)",
        "measured_seconds" => "measured step (s)",
        "compute_seconds" => "computing (s)",
        "exposed_link_seconds" => "waiting for links (s)",
        "reduction_seconds" => "reductions (s)",
        other => &other.replace("_bytes", ""),
    };
    heading.replace('_', " ")
}

pub fn method(study: &Study, figures: &Figures) -> String {
    let mut sentences = vec![match study.repeats {
        1 => "Each point was run once, so there are no error bars.".into(),
        repeats => format!(
            "Each time is the median of {repeats} runs, and error bars reach from the fastest to the slowest."
        ),
    }];
    let counts = |count: &dyn Fn(u64, u64) -> u64| {
        let of_points = study.points.iter().filter_map(|point| point.steps);
        joined(BTreeSet::from_iter(of_points.map(|steps| count(steps.timed, steps.warmup))), " or ")
    };
    sentences.push(match counts(&|timed, _| timed) {
        timed if timed.is_empty() => "It is that of the slowest rank, for solving alone.".into(),
        timed => format!(
            "The time is that of the slowest rank for {timed} steps, after a warm-up of {}, without set-up or output.",
            counts(&|_, warmup| warmup)
        ),
    });
    if let Some(first) = figures.rows().next() {
        let variant = if first.label.is_empty() { String::new() } else { format!(" ({})", first.label) };
        sentences.push(format!(
            "Speedup is relative to {}{variant}, and efficiency is the speedup for each processor of the same kind.",
            counted(first.ranks, "rank")
        ));
    }
    if study.has_same_bits && figures.differing_checksums().is_none() {
        let which = if figures.has_one_length() { "" } else { " of equal length" };
        sentences
            .push(format!("All runs{which} gave the same checksum, so their results agree in every bit."));
    }
    sentences.join(" ")
}

/// Where it comes from, and how it was made.
pub fn projection(projection: &Projection) -> [String; 2] {
    let processor = projection.platform.as_ref().and_then(|platform| platform.processor.clone());
    let place = match &*projection.device {
        "cpu" => {
            format!("a node's blocks were timed side by side on {}", processor.unwrap_or("this CPU".into()))
        }
        gpu => format!("single ranks' blocks were timed on one {gpu}"),
    };
    let mut origin = format!(
        "This is a projection, not a measurement: {place}. {}",
        projection.network.describe(projection.ranks_per_node.unwrap_or(1))
    );
    origin += &format!(" Efficiency is relative to {}.", counted(projection.baseline_ranks(), "rank"));
    for (is_one_node, runs) in [(true, "on one node"), (false, "on several nodes")] {
        let rows = projection.rows.iter().filter(|row| (row.nodes == Some(1)) == is_one_node);
        let routes = BTreeSet::from_iter(rows.filter_map(|row| Some(row.route?.to_string())));
        if !routes.is_empty() {
            origin += &format!(" Runs {runs} were timed by the route {}.", joined(routes, " or "));
        }
    }
    if let Some(iterations) = projection.iterations {
        origin += &format!(
            " A step is an iteration of the solver, which is taken to need {iterations} on any ranks."
        );
    }
    let method = "Each block took its real steps, and packed and unpacked its real messages, which were counted. To that \
        time are added the time on the links that the block's interior does not hide, and that of the reductions. \
        Contention in the network, and the noise of a large machine, are left out.";
    [origin, method.into()]
}

/// With commas between the thousands.
fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

pub fn cost(study: &Study, estimate: &Estimate) -> String {
    let Estimate { ranks, nodes, steps, cells, variant, shape, .. } = estimate;
    let basis =
        if estimate.basis == Basis::Measured { "From the measured rate" } else { "By the projection" };
    let variant = if variant.is_empty() { String::new() } else { format!(" ({variant})") };
    let processors = match estimate.gpu_hours > 0.0 {
        true => format!("{} GPU-hours", rounded(estimate.gpu_hours, 3)),
        false => format!("{} core-hours", rounded(estimate.core_hours, 3)),
    };
    let output = estimate.output_bytes.map(|output| format!(" Its results take {}.", bytes(output)));
    let lattice = match study.mode == Mode::Weak && *ranks > 1 {
        true if shape.is_empty() => format!("the case grown {ranks} times, to {} cells,", grouped(*cells)),
        true => format!("the case grown {ranks} times, to {shape} cells,"),
        false => format!("{} cells", grouped(*cells)),
    };
    let seconds = 3600.0 * estimate.wall_hours;
    format!(
        "{basis}, the production run of {} {} on {lattice} takes {} on {} with {}{variant}. That is the {} choice that \
         keeps an efficiency of {}% relative to {}. It costs {} node-hours, or {processors}.{}",
        grouped(*steps),
        if *steps == 1 { "step" } else { "steps" },
        if seconds < 1.0 { format!("{} s", rounded(seconds, 2)) } else { duration(seconds) },
        counted(*nodes as usize, "node"),
        counted(*ranks, "rank"),
        if study.mode == Mode::Strong { "fastest" } else { "largest" },
        rounded(100.0 * study.efficiency, 3),
        counted(estimate.baseline_ranks, "rank"),
        rounded(estimate.node_hours, 3),
        output.unwrap_or_default()
    )
}

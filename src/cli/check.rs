//! `halite check`.

use serde_json::json;

use super::arguments::CaseArguments;
use super::{aligned, result_rows};
use halite_base::Result;
use halite_base::text::{bytes, counted, joined};
use halite_case::tables::Moment;
use halite_comm::Comm;
use halite_device::cpu::Pool;
use halite_driver::fit;
use halite_driver::schedule::{frame_count, output_bytes};
use halite_model::{Catalog, Outline};
use halite_study::size_bytes;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    case: CaseArguments,
    /// The ranks that the case will run on [default: those of --split, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=fit::MAX_RANKS as i64))]
    ranks: Option<u32>,
    /// How many of them share a node, on which the split depends [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    ranks_per_node: Option<u32>,
    /// The memory of one rank or its GPU, as in 80GB; the case is refused if it needs more
    #[arg(long, value_name = "SIZE", value_parser = size_bytes)]
    memory: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(world: &Comm, catalog: &'static Catalog, arguments: Arguments) -> Result<String> {
    let case = arguments.case.load(world, catalog, None)?;
    let (model, asked) = (&*case.model, arguments.case.split.as_deref());
    let Outline { length, contents, state, limits, warnings, .. } = model.outline();
    let ranks_of_split =
        || asked.unwrap_or_default().iter().fold(1usize, |ranks, &parts| ranks.saturating_mul(parts));
    let asked_ranks = arguments.ranks.map_or_else(ranks_of_split, |ranks| ranks as usize);
    let ranks_per_node = arguments.ranks_per_node.map_or(asked_ranks, |ranks| ranks as usize);
    let (split, boxes) = fit::split_on_nodes(model, [asked_ranks, ranks_per_node], asked)?;
    let (ranks, warnings) =
        (split.ranks(), [&warnings[..], fit::warning_of_waiting(&split, asked_ranks).as_slice()].concat());
    if let Some(memory) = arguments.memory {
        fit::check(model, &split, memory, "--memory")?;
    }
    let mut limits = limits.clone();
    limits.extend(world.on_root(|| model.check_fields(&Pool::new(1)?))?);
    warnings.iter().for_each(|warning| log::warn!("{warning}"));

    let (grid, block) = (contents.grid.case_cells(), split.region(0).size());
    let frames = frame_count(model.outline(), Moment::default());
    let (memory_bytes, output_bytes) =
        (fit::bytes_per_rank(model, &split), output_bytes(model.outline(), Moment::default()));
    let checkpoint_bytes = fit::checkpoint_bytes(model, &split);
    if arguments.json {
        let report = json!({
            "model": case.model_name,
            "precision": state.precision.name(),
            "shape": grid.used(&grid.shape),
            "cells": grid.cells(),
            "steps": length.steps,
            "ranks": ranks,
            "split": split.grid.used(&split.parts),
            "node_box": split.grid.used(&boxes.size),
            "largest_block": model.teams().is_none().then(|| grid.used(&block)),
            "memory_bytes_per_rank": memory_bytes,
            "frames": frames,
            "output_bytes": output_bytes,
            "checkpoint_bytes": checkpoint_bytes,
            "stability": limits,
            "warnings": warnings,
        });
        return Ok(format!("{report:#}\n"));
    }
    let times = |triple| joined(grid.used(triple), "x");
    let mut rows = vec![
        ("model", format!("{}, {}", case.model_name, state.precision.name())),
        ("grid", format!("{} cells", times(&grid.shape))),
        (if length.is_limit() { "ends by" } else { "ends at" }, length.end.to_string()),
        (
            "split",
            match model.teams() {
                Some(teams) => format!(
                    "{} at a time, each on {}",
                    counted(split.teams(), teams.noun),
                    counted(split.team_size(), "rank")
                ),
                None => format!(
                    "{} on {}, in blocks of at most {}",
                    times(&split.parts),
                    counted(ranks, "rank"),
                    times(&block)
                ),
            },
        ),
        ("memory", format!("{} per rank", bytes(memory_bytes))),
        (
            "output",
            match output_bytes.zip(frames) {
                Some((total, 0)) => bytes(total),
                Some((total, frames)) => format!("{} in {}", bytes(total), counted(frames as usize, "frame")),
                None => format!("{} for each frame", bytes(contents.bytes(1, 0))),
            },
        ),
        ("checkpoint", format!("{}, of which two are kept", bytes(checkpoint_bytes))),
    ];
    if ranks_per_node < ranks && model.teams().is_none() {
        rows.insert(4, ("nodes", format!("take boxes of {} blocks", times(&boxes.size))));
    }
    let limits = result_rows(&limits);
    rows.extend(limits.iter().map(|(name, value)| (name.as_str(), value.clone())));
    Ok(aligned(&rows))
}

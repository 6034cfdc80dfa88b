//! What a study would give on ranks that are not here, from the times of real blocks and a model of the links.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Barrier;

use serde::{Deserialize, Serialize};

use super::network::{Load, Network, WithinNode};
use super::plan::Layout;
use super::{Demand, Plan, Variant, cases, split_name};
use crate::Table;
use halite_base::text::{bytes, counted, joined};
use halite_base::{Error, Result};
use halite_case::tables::MAX_STEPS;
use halite_comm::Comm;
use halite_device::cpu::host;
use halite_driver::emulation::{self, EmulatedRank, Span, Timing};
use halite_driver::{Backend, Case, Machine, MachineOptions, fit};
use halite_exchange::{HaloOptions, Phase, Route};
use halite_output::summary::Platform;

/// Of multigrid, for a case that is too large to be solved here.
const USUAL_ITERATIONS: u64 = 20;

#[derive(Serialize, Deserialize)]
pub struct Projection {
    #[serde(flatten)]
    pub network: Network,
    pub ranks_per_node: Option<usize>,
    pub device: String,
    pub platform: Option<Platform>,
    /// `None` stands for the study's first.
    pub variant: Option<Variant>,
    /// Of a solver, which is taken to need as many on any ranks.
    pub iterations: Option<u64>,
    /// The ranks that its efficiency is relative to. `None` stands for the fewest.
    baseline_ranks: Option<usize>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub rows: Vec<Row>,
}

impl Projection {
    pub fn baseline_ranks(&self) -> usize {
        self.baseline_ranks.or(self.rows.first().map(|row| row.ranks)).unwrap_or(1)
    }
}

/// All times are for one step, and the bytes for one exchange.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    pub ranks: usize,
    pub split: String,
    pub cells: u64,
    message_bytes: usize,
    exchanges_per_step: f64,
    pack_seconds: f64,
    interior_seconds: f64,
    unpack_seconds: f64,
    border_seconds: f64,
    link_seconds: f64,
    pub projected_seconds: f64,
    pub projected_efficiency: f64,
    pub measured_seconds: Option<f64>,
    /// Of the projected time, relative to the measured one.
    pub error: Option<f64>,
    pub nodes: Option<u64>,
    node_box: String,
    /// By which a GPU's messages were timed.
    pub route: Option<Route>,
    /// Those of `message_bytes` that leave the node.
    network_bytes: usize,
    reductions_per_step: f64,
    /// These three make up `projected_seconds`.
    pub compute_seconds: f64,
    pub exposed_link_seconds: f64,
    pub reduction_seconds: f64,
    pub demand: Demand,
}

/// A rank's steps as they really run, and metered.
struct Timings {
    rank: usize,
    plain: Timing,
    metered: Timing,
}

/// How the ranks of a projection run.
struct Trial<'a> {
    machine: &'a Machine,
    halos: HaloOptions,
    span: Span,
    network: Network,
    /// Why NCCL first failed for blocks that another route could time.
    nccl_failure: OnceCell<Error>,
}

impl Plan {
    pub fn check_projectable(&self, network: Network) -> Result<()> {
        if matches!(network.within_node, WithinNode::Link(_)) && self.design.ranks_per_node == 1 {
            return Err(Error::refused(
                "--node-bandwidth joins the ranks of a node, and a node has only one; give --gpus-per-node",
            ));
        }
        for ranks in self.design.counts_of_splits() {
            if ranks as u64 > fit::MAX_RANKS {
                return crate::check_ranks(ranks as u64);
            }
            self.design.layout(&self.case, ranks)?;
        }
        match self.case.model.scaling().is_projectable {
            true => Ok(()),
            false => Err(Error::refused(
                "--project times some steps of a rank without the others, and this case can only be timed whole and on all its ranks; measure this case instead",
            )),
        }
    }

    /// The powers of two within a node, then whole nodes that double, and the counts that the user named.
    fn projected_counts(&self) -> BTreeSet<usize> {
        let named = [self.design.ranks.clone(), self.design.counts_of_splits()].concat();
        let most = self.design.projects_to.unwrap_or(1);
        let node = self.design.ranks_per_node.min(most);
        let doubling =
            |first: usize, last: usize| (0..=(last / first).ilog2()).map(move |power| first << power);
        doubling(1, node).chain(doubling(node, most)).chain(named).chain([most]).collect()
    }

    /// Refuses what the cluster's ranks could not hold, even if this machine can.
    fn projected_layout(&self, case: &Case, ranks: usize) -> Result<Layout> {
        let layout = self.design.layout(case, ranks)?;
        self.check_memory(&layout).map(|()| layout)
    }

    /// The least that one would ask for, and no less than the measured baseline. On CPUs that is a full node,
    /// as a lone rank has the whole node's memory to itself.
    fn baseline<'a>(&self, rows: &'a [Row], is_on_gpus: bool) -> Option<&'a Row> {
        let unit = if is_on_gpus { 1 } else { self.design.ranks_per_node };
        let least = self.design.ranks.first().map_or(unit, |&fewest| fewest.max(unit));
        rows.iter().find(|row| row.ranks >= least).or(rows.first())
    }

    /// What would be projected, as comments for a shell.
    pub fn describe_projection(&self, network: Network) -> String {
        #[derive(Serialize)]
        struct Planned {
            ranks: usize,
            nodes: u64,
            split: String,
            node_box: String,
            cells: u64,
            memory_per_rank: String,
        }
        let (rows, gaps) = each_count(self.projected_counts(), |ranks| {
            let layout = self.projected_layout(&self.case, ranks)?;
            Ok(Planned {
                ranks,
                nodes: layout.nodes,
                split: split_name(&layout.split),
                node_box: layout.node_box(),
                cells: layout.cells(),
                memory_per_rank: bytes(fit::bytes_per_rank(&*layout.case.model, &layout.split)),
            })
        });
        let table = Table::of(&rows);
        let columns: Vec<&str> = table.names.iter().map(String::as_str).collect();
        let text = format!(
            "The projection would time the blocks of these splits on this machine.\n{}\n{}{}",
            network.describe(self.design.ranks_per_node),
            table.to_text(&columns, str::to_owned),
            gaps.unwrap_or_default()
        );
        text.lines().map(|line| format!("# {line}\n")).collect()
    }

    /// Projects one variant, for which `machine` and `halos` stand. It replaces any that the stored study has.
    pub fn project(
        mut self,
        (variant, machine, halos): (Variant, &Machine, HaloOptions),
        network: Network,
        folder: &Path,
    ) -> Result<()> {
        let (case, length) = (cases::timed(&self.case, MAX_STEPS >> 12)?, self.case.model.outline().length);
        let mut warnings = Vec::new();
        let is_timed_whole = self.case.model.scaling().steps.is_none();
        let iterations = (is_timed_whole && length.is_limit()).then(|| {
            emulation::steps_to_solve(machine, &case, halos).unwrap_or_else(|error| {
                let guess = format!(
                    "the projection assumes {USUAL_ITERATIONS} iterations, as one rank cannot solve the case"
                );
                warnings.push(format!("{guess}: {error}"));
                USUAL_ITERATIONS
            })
        });
        let threads = self.design.ranks_per_node.saturating_mul(machine.cpu.pool.threads());
        if machine.cuda.is_none() && threads > host::parallelism().max(machine.cpu.pool.threads()) {
            warnings.push(format!(
                "a node is to have {threads} threads, but only {} could compete for the memory here, so the projection is too hopeful; run it on such a node",
                host::parallelism()
            ));
        }
        // Of independent items, one is timed.
        let items = case.model.teams().map_or(1, |teams| teams.items as u64);
        let span = match is_timed_whole {
            true => Span::First(iterations.unwrap_or(length.end.step / items)),
            false => Span::Enough,
        };
        let trial = Trial { machine, halos, span, network, nccl_failure: OnceCell::new() };
        let (mut rows, gaps) = each_count(self.projected_counts(), |ranks| {
            let row = trial.project(&self.projected_layout(&case, ranks)?)?;
            log::info!("projected {}", counted(ranks, "rank"));
            Ok(Row { demand: self.demand(ranks), ..row })
        });
        let Some(first) = self.baseline(&rows, machine.cuda.is_some()).cloned() else {
            let rest =
                if self.study.points.is_empty() { "" } else { "; --collect reports what was measured" };
            return Err(Error::failed(gaps.unwrap_or_default() + rest));
        };
        for row in &mut rows {
            let growth = row.ranks as f64 / first.ranks as f64;
            row.projected_efficiency =
                self.study.mode.speedup(growth, row.projected_seconds / first.projected_seconds) / growth;
        }
        warnings.extend(trial.warning_of_route(&rows).into_iter().chain(gaps));
        self.study.projection = Some(Projection {
            network,
            ranks_per_node: Some(self.design.ranks_per_node),
            device: machine.device_name().name,
            platform: Some(machine.platform()),
            variant: Some(Variant { threads: Some(machine.cpu.pool.threads()), ..variant }),
            iterations,
            baseline_ranks: Some(first.ranks),
            warnings,
            rows,
        });
        self.study.write(folder)
    }
}

/// The rows that can be made, and a warning of the others.
fn each_count<T>(counts: BTreeSet<usize>, row_of: impl Fn(usize) -> Result<T>) -> (Vec<T>, Option<String>) {
    let (mut rows, mut gaps) = (Vec::new(), Vec::new());
    for ranks in counts {
        match row_of(ranks) {
            Ok(row) => rows.push(row),
            Err(error) => gaps.push((ranks, error)),
        }
    }
    let counts = joined(gaps.iter().map(|gap| gap.0), ", ");
    (
        rows,
        gaps.first()
            .map(|(_, error)| format!("there is no projection for {counts} ranks; for the first, {error}")),
    )
}

impl Trial<'_> {
    /// The slowest rank sets the pace.
    fn project(&self, layout: &Layout) -> Result<Row> {
        let Layout { case, split, boxes, .. } = layout;
        // The first rank has the most cells and any seam, and one in the middle has the most neighbors.
        let middle = case.model.teams().map_or(boxes.middle_corner(split), |_| 0);
        let ranks = Vec::from_iter(BTreeSet::from([0, middle]));
        let timings = match self.machine.cuda {
            Some(_) => ranks.iter().map(|&rank| self.time_on_gpu(layout, rank)).collect(),
            None => self.time_on_cores(layout, &ranks)?,
        };
        // A rank may lie in a void, and refuse to start.
        let rows = timings.iter().flatten().map(|timings| self.row(layout, timings));
        let slowest = rows.max_by(|a, b| a.projected_seconds.total_cmp(&b.projected_seconds));
        slowest.ok_or_else(|| timings.into_iter().find_map(Result::err).expect("none has succeeded"))
    }

    fn emulated(&self, layout: &Layout, rank: usize) -> EmulatedRank {
        EmulatedRank { split: layout.split, boxes: layout.boxes, rank, halos: self.halos, span: self.span }
    }

    fn time_on_gpu(&self, layout: &Layout, rank: usize) -> Result<Timings> {
        let by = |route| {
            let emulated =
                EmulatedRank { halos: HaloOptions { route, ..self.halos }, ..self.emulated(layout, rank) };
            let time = |is_metered| emulated.time(self.machine, &layout.case, is_metered, &Barrier::new(1));
            Ok(Timings { rank, plain: time(false)?, metered: time(true)? })
        };
        match self.halos.route {
            // Between nodes a run would take NCCL if that works, and its kernels compete with the interior's.
            None if layout.nodes > 1 => by(Some(Route::Nccl)).or_else(|failure| {
                // Of the routes that are left, only this one is sure to work on the cluster.
                let timings = by(Some(Route::Staged))?;
                self.nccl_failure.get_or_init(|| failure);
                Ok(timings)
            }),
            route => by(route),
        }
    }

    /// Where a real run between nodes might take another route than was timed.
    fn warning_of_route(&self, rows: &[Row]) -> Option<String> {
        if let Some(failure) = self.nccl_failure.get() {
            return Some(format!(
                "NCCL does not work here, so the projection times runs between nodes by the slower route `staged`; if your runs will have NCCL, load it and project again. The cause: {failure}"
            ));
        }
        let leaves_node = rows.iter().any(|row| row.nodes > Some(1));
        (self.halos.route == Some(Route::Peer) && leaves_node).then(|| {
            "`peer` cannot join nodes, so the projection is too hopeful for more than one; leave out --halo".into()
        })
    }

    /// A node's ranks share its memory's bandwidth and its caches, so as many blocks step at once as it would hold.
    fn time_on_cores(&self, layout: &Layout, ranks: &[usize]) -> Result<Vec<Result<Timings>>> {
        let (Layout { case, split, .. }, cpu) = (layout, &self.machine.cpu);
        let copies = layout.ranks_per_node().min(host::parallelism() / cpu.pool.threads()).max(1);
        if let Some(free) = host::available_memory() {
            fit::check(
                &*case.model,
                split,
                free / copies as u64,
                "a rank's share of this machine's free memory",
            )?;
        }
        let options = MachineOptions {
            backend: Some(Backend::Cpu),
            device: None,
            simd: Some(cpu.simd),
            threads: Some(cpu.pool.threads()),
        };
        let (catalog, text, start) = (case.catalog, &case.text, &Barrier::new(copies));
        let time = |emulated: EmulatedRank| {
            let own =
                || Ok((Machine::open(&Comm::alone(), catalog, options)?, cases::parsed(catalog, text)?));
            let (machine, case): (Machine, Case) = own().inspect_err(|_: &Error| _ = start.wait())?;
            let metered = emulated.time(&machine, &case, true, start)?;
            Ok(Timings { rank: emulated.rank, plain: metered.clone(), metered })
        };
        let at_once = |ranks: &[usize]| {
            let all = ranks.iter().cycle().take(copies).map(|&rank| self.emulated(layout, rank));
            std::thread::scope(|scope| {
                let threads: Vec<_> = all.map(|emulated| scope.spawn(move || time(emulated))).collect();
                Vec::from_iter(
                    threads.into_iter().map(|thread| thread.join().expect("a panic ends the process")),
                )
            })
        };
        Ok(ranks.chunks(copies).flat_map(at_once).collect())
    }

    fn row(&self, layout: &Layout, Timings { rank, plain, metered }: &Timings) -> Row {
        let Layout { case, split, boxes, .. } = layout;
        // Teams take their items in rounds, and each slice of each item is a step.
        let share = case
            .model
            .teams()
            .map_or(1.0, |teams| teams.items.div_ceil(split.teams()) as f64 / teams.items as f64);
        let per_step = |total: f64| total * share / metered.steps as f64;
        let laps = |phase| metered.laps.iter().filter(move |lap| lap.0 == phase).map(|lap| lap.1);
        let [pack, interior, unpack, border] = [Phase::Pack, Phase::Interior, Phase::Unpack, Phase::Border]
            .map(|phase| per_step(laps(phase).sum()));
        let compute_seconds = plain.seconds * share / plain.steps as f64;
        // What the interior hides of the packing and the border, it cannot hide of the link too.
        let spare = (1.0 - (per_step(metered.seconds) - compute_seconds) / interior).clamp(0.0, 1.0);

        let mut row = Row::default();
        let (mut exchanges, mut all_bytes, mut network_bytes) = (0, 0, 0);
        for (number, plan) in
            metered.traffic.exchanges.iter().enumerate().filter(|it| !it.1.messages.is_empty())
        {
            let load = Load::of(&plan.messages, |other| boxes.are_together(split, [*rank, other]));
            let (count, wire) = (plan.count as usize, self.network.exchange_seconds(load));
            if let Some(round) = plan.reduction_round {
                row.reductions_per_step += if round == 0 { per_step(count as f64) } else { 0.0 };
                row.reduction_seconds += per_step(count as f64 * wire);
                continue;
            }
            let exposed = match metered.plan_of_laps == Some(number) {
                true => laps(Phase::Interior).map(|lap| (wire - spare * lap).max(0.0)).sum(),
                false => count as f64 * wire,
            };
            row.link_seconds += per_step(count as f64 * wire);
            row.exposed_link_seconds += per_step(exposed);
            exchanges += count;
            all_bytes += count * load.bytes();
            network_bytes += count * load.between_nodes;
        }
        for (&reduction, &count) in &metered.traffic.reductions {
            row.reductions_per_step += per_step(count as f64);
            row.reduction_seconds +=
                per_step(count as f64) * self.network.reduction_seconds(reduction, layout.ranks_per_node());
        }
        Row {
            ranks: split.ranks(),
            nodes: Some(layout.nodes),
            split: split_name(split),
            node_box: layout.node_box(),
            route: plain.route.filter(|_| self.machine.cuda.is_some()),
            cells: layout.cells(),
            message_bytes: all_bytes / exchanges.max(1),
            network_bytes: network_bytes / exchanges.max(1),
            exchanges_per_step: per_step(exchanges as f64),
            pack_seconds: pack,
            interior_seconds: interior,
            unpack_seconds: unpack,
            border_seconds: border,
            compute_seconds,
            projected_seconds: compute_seconds + row.exposed_link_seconds + row.reduction_seconds,
            ..row
        }
    }
}

//! Carrying out a study's runs: one after another from here, or as one Slurm job for each count of ranks.

use std::path::Path;

use super::{Plan, Point, Variant, case_path, cases, files};
use crate::slurm::{self, quoted};
use crate::{Request, Resources, SiteProfile, runs, sbatch, text_of};
use halite_base::text::{counted, joined};
use halite_base::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Launcher {
    /// One run after another, from here
    Mpirun,
    /// The same, as steps of the Slurm job that this is in
    Srun,
    /// Queue one job for each count of ranks
    Slurm,
}

pub struct Cluster {
    pub launcher: Launcher,
    pub launcher_arguments: Vec<String>,
    /// Its `nodes` are the most that a run may take.
    pub resources: Resources,
    pub site: SiteProfile,
}

impl Cluster {
    /// For a study of at most these ranks. `None` if the launcher is left to place them.
    pub(super) fn ranks_per_node(&self, most: usize) -> Option<u64> {
        let Resources { nodes, gpus_per_node, tasks_per_node, .. } = self.resources;
        let of_nodes = nodes.map(|nodes| (most as u64).div_ceil(nodes));
        gpus_per_node.or(tasks_per_node).or(of_nodes).or((self.launcher == Launcher::Slurm).then_some(1))
    }

    /// The fewest nodes that hold the ranks, and no more of each than they fill.
    fn resources_for(&self, ranks: usize, plan: &Plan) -> Result<Resources> {
        let Resources { nodes, gpus_per_node, cpus_per_task, .. } = self.resources;
        let (ranks, per_node) = (ranks as u64, self.ranks_per_node(plan.design.most_ranks()).unwrap_or(1));
        let needed = ranks.div_ceil(per_node);
        if let Some(nodes) = nodes.filter(|&nodes| nodes < needed) {
            return Err(Error::refused(format!(
                "{ranks} ranks take {needed} nodes, but --nodes is {nodes}; change one"
            )));
        }
        let threads = plan.design.variants.iter().filter_map(|variant| variant.threads).max();
        Ok(Resources {
            nodes: Some(needed),
            gpus_per_node: gpus_per_node.map(|_| ranks.div_ceil(needed)),
            tasks_per_node: Some(ranks.div_ceil(needed)),
            cpus_per_task: cpus_per_task.or(threads.map(|threads| threads as u64)),
            ..self.resources.clone()
        })
    }

    /// The words before the program's.
    fn launch(&self, point: &Point, plan: &Plan) -> Result<Vec<String>> {
        let words = match self.launcher {
            Launcher::Mpirun if !halite_comm::HAS_MPI => return Ok(Vec::new()),
            Launcher::Mpirun => {
                // Open MPI would bind all of a rank's threads to one core.
                let is_placed = self
                    .launcher_arguments
                    .iter()
                    .any(|word| word.contains("bind") || word.contains("map-by"));
                let unbind =
                    if point.variant.threads == Some(1) || is_placed { "" } else { "--bind-to none" };
                format!("mpirun {unbind} -n {}", point.ranks).split_whitespace().map(String::from).collect()
            }
            Launcher::Srun | Launcher::Slurm => {
                let mut words = slurm::srun(&self.resources_for(point.ranks, plan)?, &self.site);
                words.push(format!("--ntasks={}", point.ranks));
                words.extend(point.nodes.map(|nodes| format!("--nodes={nodes}")));
                words
            }
        };
        Ok([words, self.launcher_arguments.clone()].concat())
    }
}

impl Plan {
    fn command(&self, cluster: &Cluster, folder: &Path, point: &Point, repeat: usize) -> Result<Vec<String>> {
        let Variant { backend, simd, halo, threads, overlap, .. } = point.variant.clone();
        let device = self.design.device.filter(|_| backend.as_deref() != Some("cpu"));
        let values = [
            ("backend", backend),
            ("device", device.map(|device| device.to_string())),
            ("simd", simd),
            ("warmup", Some(self.study.warmup_of(point).to_string())),
            ("set", self.own_length(point)),
            ("split", Some(point.split.clone())),
            ("halo", Some(halo)),
            ("threads", threads.map(|threads| threads.to_string())),
        ];
        let mut options = self.design.options.clone();
        options.extend(values.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))));
        options.extend((!overlap).then(|| "--no-overlap".into()));
        let run =
            runs::timed_command(&case_path(folder, &point.split), &point.place(folder, repeat).0, &options)?;
        Ok([cluster.launch(point, self)?, run].concat())
    }

    /// The override for a point whose steps are not those of the stored cases.
    fn own_length(&self, point: &Point) -> Option<String> {
        let steps = point.steps.filter(|_| point.steps != self.study.points[0].steps)?;
        cases::length(&self.case, steps.total())
    }

    /// Finds now what would otherwise be refused after hours in the queue, and places the points on nodes.
    pub fn fit_to(&mut self, cluster: &Cluster) -> Result<()> {
        self.sized.values().try_for_each(|layout| self.check_memory(layout))?;
        if cluster.launcher != Launcher::Mpirun && cluster.ranks_per_node(self.design.most_ranks()).is_some()
        {
            for index in 0..self.study.points.len() {
                self.study.points[index].nodes =
                    cluster.resources_for(self.study.points[index].ranks, self)?.nodes;
            }
        }
        Ok(())
    }

    /// Repeats are the outer loop, so that a machine's drift touches all points alike.
    fn runs(&self) -> impl Iterator<Item = (&Point, usize)> {
        (0..self.study.repeats).flat_map(|repeat| self.study.points.iter().map(move |point| (point, repeat)))
    }

    /// What would be run or submitted.
    pub fn describe(&self, cluster: &Cluster, folder: &Path) -> Result<String> {
        match cluster.launcher {
            Launcher::Slurm => Ok(joined(self.jobs(cluster, folder)?.into_iter().map(|job| job.1), "\n")),
            _ => self
                .runs()
                .map(|(point, repeat)| {
                    Ok(slurm::command_line(&self.command(cluster, folder, point, repeat)?) + "\n")
                })
                .collect(),
        }
    }

    pub fn run(&self, cluster: &Cluster, folder: &Path, overwrite: bool) -> Result<()> {
        self.store(folder, overwrite)?;
        let count = self.runs().count();
        for (number, (point, repeat)) in self.runs().enumerate() {
            let outcome = |repeat| {
                let (run, log) = point.place(folder, repeat);
                runs::outcome(&run, &log)
            };
            if repeat > 0 && outcome(0).is_err() {
                continue;
            }
            runs::execute(&self.command(cluster, folder, point, repeat)?, &point.place(folder, repeat).1)?;
            let seconds =
                outcome(repeat).ok().and_then(|summary| summary["performance"]["solve_seconds"].as_f64());
            let said = seconds.map_or("failed".into(), |seconds| format!("{seconds:.3} s"));
            log::info!("run {} of {count}, on {}: {said}", number + 1, counted(point.ranks, "rank"));
        }
        Ok(())
    }

    /// Each job's name and script.
    fn jobs(&self, cluster: &Cluster, folder: &Path) -> Result<Vec<(String, String)>> {
        let job = |&ranks: &usize| {
            let name = format!("{}-{ranks}", folder.file_name().unwrap_or_default().display());
            let (log, resources) = (files::job_log(ranks), cluster.resources_for(ranks, self)?);
            let steps = self.runs().filter(|run| run.0.ranks == ranks).map(|(point, repeat)| {
                let log = quoted(&text_of(&point.place(folder, repeat).1));
                Ok(format!(
                    "{} >{log} 2>&1",
                    slurm::command_line(&self.command(cluster, folder, point, repeat)?)
                ))
            });
            let request = Request {
                name: &name,
                folder: &text_of(folder),
                log: &log,
                resources: &resources,
                site: &cluster.site,
            };
            let script = request.plain_script(steps.collect::<Result<_>>()?)?;
            Ok((name, script))
        };
        self.design.ranks.iter().map(job).collect()
    }

    /// Gives the jobs' ids.
    pub fn submit(&self, cluster: &Cluster, folder: &Path, overwrite: bool) -> Result<Vec<String>> {
        let jobs = self.jobs(cluster, folder)?;
        self.study.check_folder(folder, overwrite)?;
        for (name, script) in &jobs {
            slurm::refuse_predecessor(name, &text_of(folder))?;
            sbatch("--test-only", script)?;
        }
        self.store(folder, overwrite)?;
        let submit = |(ranks, (_, script)): (&usize, &(String, String))| {
            files::JOB.write(&files::job_path(folder, *ranks), slurm::bytes_of(script))?;
            slurm::submit(script)
        };
        self.design.ranks.iter().zip(&jobs).map(submit).collect()
    }
}

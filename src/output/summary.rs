//! `summary.json`. A number that is not finite is written as `null`.

use serde::{Deserialize, Serialize};

use halite_base::version::{FORMAT_VERSION, HALITE_VERSION};
use halite_comm::Comm;

/// Named results, in the order that they are shown.
pub type Results = serde_json::Map<String, serde_json::Value>;

/// Names and values as `shown`. Results that are given by name get a row each.
pub fn rows(results: &Results, shown: &impl Fn(&serde_json::Value) -> String) -> Vec<(String, String)> {
    let of_one = |(name, value): (&String, &serde_json::Value)| match value.as_object() {
        Some(named) => {
            rows(named, shown).into_iter().map(|(key, text)| (format!("{name}.{key}"), text)).collect()
        }
        None => vec![(name.clone(), shown(value))],
    };
    results.iter().flat_map(of_one).collect()
}

pub fn case_hash(case: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(case.as_bytes()))
}

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    format_version: u32,
    halite_version: &'static str,
    model: &'static str,
    case_hash: String,
    pub status: Status,
    /// Why the run failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether `fields.h5` has yet to be closed in good order.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fields_open: bool,
    pub results: Results,
    pub warnings: Vec<String>,
    pub performance: Performance,
    pub environment: Environment,
    /// Each an [`Invocation`], kept as the job that made it wrote it.
    pub invocations: Vec<serde_json::Value>,
}

impl Summary {
    pub fn warn(&mut self, warnings: Vec<String>) {
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        self.warnings.extend(warnings);
    }

    pub fn running(model: &'static str, case_hash: String, environment: Environment) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            halite_version: HALITE_VERSION,
            model,
            case_hash,
            status: Status::Running,
            error: None,
            fields_open: true,
            results: Results::new(),
            warnings: Vec::new(),
            performance: Performance::default(),
            environment,
            invocations: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Finished,
    Stopped,
    Unconverged,
    Failed,
}

/// Of one invocation. Each time is the slowest rank's.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Performance {
    pub updates: u128,
    pub updates_per_second: f64,
    pub setup_seconds: f64,
    pub solve_seconds: f64,
    /// A part of `solve_seconds`.
    pub halo_wait_seconds: f64,
    pub analysis_seconds: f64,
    pub output_seconds: f64,
    /// Of analysis and output beside the steps, and so no part of the times above.
    pub background_seconds: f64,
    pub total_seconds: f64,
    pub steps_per_pass: u64,
    #[serde(flatten)]
    pub of_model: Results,
}

impl Performance {
    /// From each rank's own times. Collective.
    pub fn of_slowest(mut self, comm: &Comm, updates: u128) -> Self {
        let Self {
            setup_seconds,
            solve_seconds,
            halo_wait_seconds,
            analysis_seconds,
            output_seconds,
            background_seconds,
            total_seconds,
            ..
        } = &mut self;
        let times = [
            setup_seconds,
            solve_seconds,
            halo_wait_seconds,
            analysis_seconds,
            output_seconds,
            background_seconds,
            total_seconds,
        ];
        let slowest = comm.max_seconds(times.each_ref().map(|time| **time));
        times.into_iter().zip(slowest).for_each(|(time, slowest)| *time = slowest);
        Self {
            updates,
            updates_per_second: if updates == 0 { 0.0 } else { updates as f64 / self.solve_seconds },
            ..self
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Environment {
    pub backend: &'static str,
    pub ranks: usize,
    pub threads: usize,
    pub shares_cores: bool,
    pub simd: &'static str,
    pub split: Vec<usize>,
    pub halo_routes: Vec<String>,
    /// One for each rank.
    pub devices: Vec<DeviceName>,
    pub node_of_rank: Vec<usize>,
    pub platform: Platform,
}

/// Rank 0's node and libraries, on the day that the job started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Platform {
    pub date: String,
    /// As Slurm names them.
    pub cluster: Option<String>,
    pub partition: Option<String>,
    pub processor: Option<String>,
    pub hardware_threads: u64,
    pub memory_bytes: u64,
    pub gpu: Option<String>,
    pub gpu_memory_bytes: Option<u64>,
    pub mpi: Option<String>,
    pub hdf5: String,
    pub nvrtc: Option<String>,
}

pub fn hdf5_version() -> String {
    halite_base::text::joined(<[u8; 3]>::from(hdf5::library_version()), ".")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceName {
    /// Empty for a CPU.
    pub uuid: String,
    pub name: String,
    pub host: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Invocation {
    pub job_id: Option<String>,
    pub first_step: u64,
    pub last_step: u64,
    pub performance: Performance,
}

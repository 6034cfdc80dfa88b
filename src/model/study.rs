//! What a model declares for scaling studies and benchmarks. `study` carries them out.

/// How a case is timed and grown.
pub struct Scaling {
    /// `None` if only the whole case can be timed.
    pub steps: Option<Steps>,
    /// Whether any split gives the same checksum.
    pub has_same_bits: bool,
    /// The entries of `grid.shape` that a weak study grows, the preferred first.
    pub growing_axes: &'static [usize],
    pub growth: Growth,
    /// Why ranks may have unequal work in a weak study.
    pub imbalance: Option<&'static str>,
    /// Whether a rank's work can be timed without the other ranks, as it does not depend on what they send.
    pub is_projectable: bool,
}

/// How to make a case take a given number of steps.
pub struct Steps {
    pub key: &'static str,
    /// Keys that must go.
    pub unset: &'static [&'static str],
    /// Further keys, as `--set` takes them.
    pub set: Vec<String>,
    /// About how many passes over the lattice a step takes.
    pub passes: f64,
}

impl Steps {
    pub const THROUGH_TIME: Self =
        Self { key: "run.steps", unset: &["run.end_time"], set: Vec::new(), passes: 1.0 };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    /// Cells keep their size.
    Extend,
    /// The body keeps its size, and `run.dt` shrinks by this power of the finest spacing.
    Refine { dt_power: i32 },
}

/// What a benchmark may ask of the machine.
#[derive(Clone, Copy)]
pub struct Sizing {
    pub is_on_gpu: bool,
    /// Divides the sides of a lattice.
    pub shrink: usize,
    /// What the memory can move in the time of one run.
    pub bytes: f64,
}

impl Sizing {
    pub fn side(&self, full: usize) -> usize {
        (full / self.shrink).max(8)
    }

    /// The steps that fill the time, if a step takes as long as moving `step_bytes`. On a small lattice, its launch takes longer.
    pub fn steps(&self, step_bytes: f64) -> u64 {
        ((self.bytes / step_bytes.max(if self.is_on_gpu { 2e7 } else { 1e6 })).ceil() as u64).max(4)
    }
}

#[derive(Clone)]
pub struct Workload {
    /// What the command line calls it, and others with it. The part before a hyphen names several groups at once.
    pub group: &'static str,
    /// Whether it takes so long that it runs only when it is named.
    pub is_on_request: bool,
    pub name: String,
    pub case: String,
    /// For `halite run`.
    pub options: Vec<&'static str>,
    /// The bytes and flops that an update cannot do without; `None` if the model counts its own.
    pub work: Option<[f64; 2]>,
    /// In place of the usual repeats.
    pub passes: Option<usize>,
    pub known: Vec<Known>,
    pub twin: Option<Twin>,
}

impl Workload {
    pub fn new(group: &'static str, name: String, case: String, known: Known) -> Self {
        let (options, known) = (Vec::new(), vec![known]);
        Self { group, is_on_request: false, name, case, options, work: None, passes: None, known, twin: None }
    }
}

/// An answer that owes nothing to the model's code, such as a closed form or a published value.
#[derive(Clone)]
pub struct Known {
    /// Overrides that make it the case's answer, and keep the case's kernels. With none, it is the timed runs' own.
    pub set: Vec<String>,
    pub results: Vec<(&'static str, f64)>,
    /// Relative.
    pub tolerance: f64,
}

/// With `shorter` set, the CPU's plainest path gives the same `result`, to this relative tolerance.
#[derive(Clone, Copy)]
pub struct Twin {
    pub shorter: &'static str,
    pub result: &'static str,
    pub tolerance: f64,
}

impl Twin {
    pub const fn same_bits(shorter: &'static str) -> Self {
        Self { shorter, result: "checksum", tolerance: 0.0 }
    }
}

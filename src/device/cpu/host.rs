//! What this machine offers a process: its name, its cores and its memory.

use std::io::{BufRead, BufReader};
use std::path::Path;

pub fn name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length passed leaves the last byte zero.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// The model of the processor, as its maker names it.
pub fn processor() -> Option<String> {
    // The whole file takes milliseconds on a large node.
    let lines = BufReader::new(std::fs::File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let line = lines.take(20).find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().into())
}

/// All that the node has, whatever this job may use: its hardware threads, and its bytes of memory.
pub fn node_size() -> [u64; 2] {
    // SAFETY: the call touches none of our memory.
    let ask = |name| unsafe { libc::sysconf(name) }.max(0) as u64;
    [ask(libc::_SC_NPROCESSORS_ONLN), ask(libc::_SC_PHYS_PAGES) * ask(libc::_SC_PAGESIZE)]
}

/// In UTC, as in 2024-02-29.
pub fn today() -> String {
    // SAFETY: zeros are a valid `tm`, and the calls write only to that.
    let date = unsafe {
        let mut date: libc::tm = std::mem::zeroed();
        libc::gmtime_r(&libc::time(std::ptr::null_mut()), &mut date);
        date
    };
    format!("{}-{:02}-{:02}", 1900 + date.tm_year, date.tm_mon + 1, date.tm_mday)
}

/// How many threads can run at once, allowing for binding and for a container's quota.
pub fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The numbers of the cores that this process may run on.
pub fn allowed_cores() -> Vec<usize> {
    let listed = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let mut cores = Vec::new();
        for span in entry(&status, "Cpus_allowed_list:")?.split(',') {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            cores.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
        }
        Some(cores)
    };
    listed().unwrap_or_else(|| (0..parallelism()).collect())
}

/// The bytes that this node's ranks can still take, within the limits of their control groups.
pub fn available_memory() -> Option<u64> {
    let meminfo = std::fs::read_to_string("/proc/meminfo").ok()?;
    let free = entry(&meminfo, "MemAvailable:")?.parse::<u64>().ok()? * 1024;
    Some(control_group_limit().map_or(free, |limit| limit.min(free)))
}

/// The bytes that the job asked Slurm for on this node. Some sites hold it to them without control groups.
pub fn granted_memory() -> Option<u64> {
    let number = |name| std::env::var(name).ok()?.parse::<u64>().ok().filter(|&number| number > 0);
    let by_cores = || Some(number("SLURM_MEM_PER_CPU")? * number("SLURM_CPUS_ON_NODE")?);
    number("SLURM_MEM_PER_NODE").or_else(by_cores).map(|mebibytes| mebibytes << 20)
}

fn entry<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()
}

fn control_group_limit() -> Option<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let limits = groups.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let group = Path::new(root).join(path.trim_start_matches('/'));
        let limit_of =
            |group: &Path| std::fs::read_to_string(group.join(file)).ok()?.trim().parse::<u64>().ok();
        group.ancestors().filter_map(limit_of).min()
    });
    limits.min()
}

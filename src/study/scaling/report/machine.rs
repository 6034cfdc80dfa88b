//! What a study ran on, and when.

use std::collections::BTreeSet;

use crate::scaling::Study;
use crate::scaling::figures::Figures;
use halite_base::text::{bytes, joined};
use halite_base::version::HALITE_VERSION;
use halite_output::summary::Platform;

/// Names and values. A fact that differs between the runs lists each value, and one that is not known is left out.
pub fn facts(study: &Study, figures: &Figures) -> Vec<[String; 2]> {
    let of_projection = study.projection.as_ref().and_then(|projection| projection.platform.as_ref());
    let distinct = |fact: fn(&Platform) -> Option<String>| -> BTreeSet<String> {
        figures.platforms.iter().chain(of_projection).filter_map(fact).collect()
    };
    let listed = |fact| joined(distinct(fact), "; ");
    let dates = distinct(|it| Some(it.date.clone()));
    let routes = figures.rows().flat_map(|row| row.routes.split('+')).filter(|route| !route.is_empty());
    let facts = [
        ("Date", joined(BTreeSet::from_iter(dates.first().into_iter().chain(dates.last())), " to ")),
        ("Cluster", listed(|it| it.cluster.clone())),
        ("Partition", listed(|it| it.partition.clone())),
        ("Processor", listed(|it| it.processor.clone())),
        (
            "Node",
            listed(|it| {
                Some(format!(
                    "{} hardware threads and {} of memory",
                    it.hardware_threads,
                    bytes(it.memory_bytes)
                ))
            }),
        ),
        ("GPU", listed(|it| Some(format!("{}, with {}", it.gpu.as_ref()?, bytes(it.gpu_memory_bytes?))))),
        // Runs of the first release name only their devices.
        ("Devices", joined(figures.devices.iter().filter(|_| figures.platforms.is_empty()), "; ")),
        ("Routes of halos", joined(BTreeSet::from_iter(routes), ", ")),
        (
            "halite",
            if figures.versions.is_empty() { HALITE_VERSION.into() } else { joined(&figures.versions, "; ") },
        ),
        ("MPI", listed(|it| it.mpi.clone())),
        ("CUDA (NVRTC)", listed(|it| it.nvrtc.clone())),
        ("HDF5", listed(|it| Some(it.hdf5.clone()))),
    ];
    facts.into_iter().filter(|fact| !fact.1.is_empty()).map(|(name, value)| [name.into(), value]).collect()
}

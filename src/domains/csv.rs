//! Detections and events as text, with the columns that trackpy and pandas expect.

use super::tracker::{Detection, Entry, Event};
use halite_grid::AXIS_NAMES;

pub const CSV_NAMES: [&str; 2] = ["detections.csv", "events.csv"];

/// A particle that percolates has no place and no track, and so no line. trackpy takes displacements from
/// `x`, `y` and `z`, so those are unwrapped.
pub fn lines(
    entry: &Entry,
    frame: usize,
    dimensions: usize,
    has_order: bool,
    has_heading: bool,
) -> [String; 2] {
    let mut writers = [(); 2].map(|()| csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new()));
    let [detections, events] = &mut writers;
    let mut write = || {
        if has_heading {
            let axes = |prefix| AXIS_NAMES.map(|axis| format!("{prefix}{axis}"))[..dimensions].to_vec();
            let [place, unwrapped, arm, wrapped] = ["", "unwrapped_", "arm_", "wrapped_"].map(axes);
            let order = &[("neighbors", "order")][..usize::from(has_order)];
            detections.serialize((
                "frame", "particle", place, "size", "time", "label", "mixed", unwrapped, arm, wrapped, order,
            ))?;
            events.write_record(["frame", "time", "kind", "particle", "partner"])?;
        }
        for detection in entry.detections.iter().filter(|detection| detection.track >= 0) {
            let Detection { time, label, particle, track, unwrapped, order } = detection;
            let [center, unwrapped, arm] =
                [&particle.center, unwrapped, &particle.arm].map(|vector| &vector[..dimensions]);
            let (size, mixed) = (particle.size, u8::from(particle.is_mixed));
            let order = &[(order.neighbors, order.modulus())][..usize::from(has_order)];
            detections.serialize((
                frame, track, unwrapped, size, time, label, mixed, unwrapped, arm, center, order,
            ))?;
        }
        entry.events.iter().try_for_each(|&Event { time, kind, track, partner }| {
            let kind = ["merge", "split", "birth", "death"][kind as usize - 1];
            events.serialize((frame, time, kind, track, partner))
        })
    };
    write().expect("all rows are equally long");
    writers.map(|writer| String::from_utf8_lossy(&writer.into_inner().expect("memory takes any text")).into())
}

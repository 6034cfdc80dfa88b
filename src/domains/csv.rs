//! Detections and events as text, with the columns that trackpy and pandas expect.

use super::tracker::Entry;
use halite_grid::AXIS_NAMES;

pub const CSV_NAMES: [&str; 2] = ["detections.csv", "events.csv"];

/// A particle that percolates has no place and no track, and so no line.
pub fn lines(entry: &Entry, frame: usize, dimensions: usize, has_heading: bool) -> [String; 2] {
    let mut writers = [(); 2].map(|()| csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new()));
    let ([detections, events], time) = (&mut writers, entry.time);
    let mut write = || {
        if has_heading {
            let axes = |prefix| AXIS_NAMES.map(|axis| format!("{prefix}{axis}"))[..dimensions].to_vec();
            let [center, unwrapped, arm] = ["", "unwrapped_", "arm_"].map(axes);
            detections
                .serialize(("frame", "particle", center, "size", "time", "label", "mixed", unwrapped, arm))?;
            events.write_record(["frame", "time", "kind", "particle", "partner"])?;
        }
        for (label, (particle, head)) in (1u64..).zip(&entry.detections) {
            let Some(head) = head else { continue };
            let [center, unwrapped, arm] =
                [&particle.center, &head.unwrapped, &particle.arm].map(|vector| &vector[..dimensions]);
            let (size, mixed) = (particle.size, u8::from(particle.is_mixed));
            detections.serialize((frame, head.track, center, size, time, label, mixed, unwrapped, arm))?;
        }
        entry.events.iter().try_for_each(|event| {
            let kind = ["merge", "split", "birth", "death"][event.kind as usize - 1];
            events.serialize((frame, time, kind, event.track, event.partner.map_or(-1, |track| track as i64)))
        })
    };
    write().expect("all rows are equally long");
    writers.map(|writer| String::from_utf8_lossy(&writer.into_inner().expect("memory takes any text")).into())
}

//! Detections and events as text, with the columns that trackpy and pandas expect.

use std::fmt::Write;

use super::tracker::Entry;
use halite_grid::AXIS_NAMES;

pub const CSV_NAMES: [&str; 2] = ["detections.csv", "events.csv"];

/// A particle that percolates has no place and no track, and so no line.
pub fn lines(entry: &Entry, frame: usize, dimensions: usize, has_heading: bool) -> [String; 2] {
    let (mut detections, mut events, time) = (String::new(), String::new(), entry.time);
    if has_heading {
        let [center, unwrapped, arm] = ["", "unwrapped_", "arm_"].map(|prefix| {
            AXIS_NAMES[..dimensions]
                .iter()
                .map(|axis| format!(",{prefix}{axis}"))
                .collect::<Vec<_>>()
                .concat()
        });
        detections = format!("frame,particle{center},size,time,label,mixed{unwrapped}{arm}\n");
        events = "frame,time,kind,particle,partner\n".into();
    }
    let mut write = || {
        for (label, (particle, head)) in (1..).zip(&entry.detections) {
            let Some(head) = head else { continue };
            write!(detections, "{frame},{}", head.track)?;
            particle.center[..dimensions].iter().try_for_each(|at| write!(detections, ",{at:?}"))?;
            write!(detections, ",{},{time:?},{label},{}", particle.size, u8::from(particle.is_mixed))?;
            head.unwrapped[..dimensions]
                .iter()
                .chain(&particle.arm[..dimensions])
                .try_for_each(|at| write!(detections, ",{at:?}"))?;
            detections.push('\n');
        }
        entry.events.iter().try_for_each(|event| {
            let (kind, partner) = (
                ["merge", "split", "birth", "death"][event.kind as usize - 1],
                event.partner.map_or(-1, |track| track as i64),
            );
            writeln!(events, "{frame},{time:?},{kind},{},{partner}", event.track)
        })
    };
    write().expect("a string takes any text");
    [detections, events]
}

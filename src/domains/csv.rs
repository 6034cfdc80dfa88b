//! Detections and events as text, with the columns that trackpy and pandas expect.

use csv::{Writer, WriterBuilder};

use super::tracker::{Detection, Entry, Event};
use halite_device::cpu::Pool;
use halite_grid::AXIS_NAMES;

pub const CSV_NAMES: [&str; 2] = ["detections.csv", "events.csv"];
/// The rows that a thread formats at once.
const GRAIN: usize = 1024;

fn text(write: impl FnOnce(&mut Writer<Vec<u8>>) -> csv::Result<()>) -> String {
    let mut writer = WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    write(&mut writer).expect("all rows are equally long");
    String::from_utf8(writer.into_inner().expect("memory takes any text"))
        .expect("it holds only numbers and names")
}

pub fn headings(dimensions: usize, has_order: bool) -> [String; 2] {
    let axes = |prefix| AXIS_NAMES.map(|axis| format!("{prefix}{axis}"))[..dimensions].to_vec();
    let [place, unwrapped, arm, wrapped] = ["", "unwrapped_", "arm_", "wrapped_"].map(axes);
    let order = &[("neighbors", "order")][..usize::from(has_order)];
    let detections =
        ("frame", "particle", place, "size", "time", "label", "mixed", unwrapped, arm, wrapped, order);
    [text(|writer| writer.serialize(detections)), "frame,time,kind,particle,partner\n".into()]
}

/// A particle that percolates has no place and no track, and so no line. trackpy takes displacements from
/// `x`, `y` and `z`, so those are unwrapped.
pub fn lines(pool: &Pool, entry: &Entry, frame: usize, dimensions: usize, has_order: bool) -> [String; 2] {
    let detection =
        |writer: &mut Writer<_>, Detection { time, label, particle, track, unwrapped, order }: &Detection| {
            let [center, unwrapped, arm] =
                [&particle.center, unwrapped, &particle.arm].map(|vector| &vector[..dimensions]);
            let (size, mixed) = (particle.size, u8::from(particle.is_mixed));
            let order = &[(order.neighbors, order.modulus())][..usize::from(has_order)];
            writer
                .serialize((frame, track, unwrapped, size, time, label, mixed, unwrapped, arm, center, order))
        };
    let event = |writer: &mut Writer<_>, &Event { time, kind, track, partner }: &Event| {
        let kind = ["merge", "split", "birth", "death"][kind as usize - 1];
        writer.serialize((frame, time, kind, track, partner))
    };
    let pieces = pool.map(entry.detections.len().div_ceil(GRAIN), 1, |piece| {
        let mut rows = entry.detections[piece * GRAIN..].iter().take(GRAIN).filter(|row| row.track >= 0);
        text(|writer| rows.try_for_each(|row| detection(writer, row)))
    });
    [pieces.concat(), text(|writer| entry.events.iter().try_for_each(|row| event(writer, row)))]
}

//! What is stored of domains.

use super::Settings;
use super::particles::Particle;
use super::space::Point;
use super::tracker::{Entry, Event, Head};
use halite_output::{ArrayAxis, Contents, Coordinates, Numbers, Quantity, Rows, Support};

pub const FUNCTIONALS: [Quantity; 4] = [
    Quantity::dimensionless("volume_fraction", "share of the cells that are in domains"),
    Quantity::dimensionless(
        "interface_area",
        "area of the domains' surface, in cell faces; in 2D their perimeter",
    ),
    Quantity::count("euler_characteristic", "Euler characteristic of the domains"),
    Quantity::dimensionless("mean_breadth", "mean breadth of the domains, in cells"),
];
pub const COUNTS: [Quantity; 4] = [
    Quantity::count("particle_count", "particles that do not percolate"),
    Quantity::count("percolating_count", "particles that meet their own image"),
    Quantity::dimensionless("percolating_fraction", "share of the domains' cells that percolate"),
    Quantity::count("mixed_count", "particles above the mixed size"),
];
pub const LABEL: Quantity = Quantity::count("label", "particle label; 0 is outside");

pub const DETECTION: Quantity = Quantity::count("detection", "number of the detection");
pub const EVENT: Quantity = Quantity::count("event", "number of the event");
const AXIS: Quantity = Quantity::dimensionless("axis", "0 is x, 1 is y, 2 is z");

const fn vector(name: &'static str, long_name: &'static str) -> Quantity {
    Quantity { axis: Some(AXIS.name), ..Quantity::dimensionless(name, long_name) }
}

/// How a column is read from a row. A scalar is the first of three.
enum Cell {
    Time,
    Label,
    OfDetection(fn(&Particle, Option<&Head>) -> Point),
    OfEvent(fn(&Event) -> f64),
}

const DETECTION_COLUMNS: [(Quantity, Cell); 8] = [
    (Quantity::dimensionless("particle_time", "time of the detection"), Cell::Time),
    (Quantity::count("particle_label", "label in that frame"), Cell::Label),
    (
        Quantity::count("particle_track", "track; -1 if it percolates"),
        Cell::OfDetection(|_, head| [head.map_or(-1.0, |head| head.track as f64); 3]),
    ),
    (
        Quantity::count("particle_size", "size, in cells"),
        Cell::OfDetection(|particle, _| [particle.size as f64; 3]),
    ),
    (
        Quantity::count("particle_mixed", "1 if it is above the mixed size"),
        Cell::OfDetection(|particle, _| [particle.is_mixed.into(); 3]),
    ),
    (vector("particle_center", "center, in cells"), Cell::OfDetection(|particle, _| particle.center)),
    (
        vector("particle_unwrapped", "the track's first center and all its displacements, in cells"),
        Cell::OfDetection(|_, head| head.map_or([f64::NAN; 3], |head| head.unwrapped)),
    ),
    (
        vector("particle_arm", "from the center of a mixed particle to a sub-center, in cells"),
        Cell::OfDetection(|particle, _| particle.arm),
    ),
];
const EVENT_COLUMNS: [(Quantity, Cell); 4] = [
    (Quantity::dimensionless("event_time", "time of the frame after the event"), Cell::Time),
    (
        Quantity::count("event_kind", "1 merge, 2 split, 3 birth, 4 death"),
        Cell::OfEvent(|event| f64::from(event.kind as u8)),
    ),
    (Quantity::count("event_track", "track that ends or starts"), Cell::OfEvent(|event| event.track as f64)),
    (
        Quantity::count("event_partner", "track that it merges into or splits from; -1 for none"),
        Cell::OfEvent(|event| event.partner.map_or(-1.0, |track| track as f64)),
    ),
];

/// Adds the functionals to `contents`.
pub fn declare_functionals(contents: &mut Contents) {
    contents.series.extend(&FUNCTIONALS[..contents.grid.dimensions + 1]);
}

/// Adds all that is known of particles.
pub fn declare_particles(contents: &mut Contents, settings: &Settings) {
    let support = settings
        .slice
        .map_or(Support::Lattice, |slice| Support::Layer { axis: slice.axis, index: slice.index });
    contents.fields.push(Quantity { support, ..LABEL });
    contents.series.extend(COUNTS);
    contents
        .number_axes
        .push(ArrayAxis::undrawn(AXIS, Coordinates::even(contents.grid.dimensions, 0.0, 1.0)));
    for (axis, columns) in [(DETECTION, &DETECTION_COLUMNS[..]), (EVENT, &EVENT_COLUMNS)] {
        contents.tables.push(Rows { axis, columns: columns.iter().map(|column| column.0).collect() });
    }
}

/// The names that `declare_particles` adds.
pub fn particle_names() -> Vec<&'static str> {
    let columns = DETECTION_COLUMNS.iter().chain(&EVENT_COLUMNS).map(|column| column.0);
    [LABEL].into_iter().chain(COUNTS).chain(columns).map(|quantity| quantity.name).collect()
}

pub fn has_any(contents: &Contents) -> bool {
    contents.has_any(FUNCTIONALS.iter().chain([&LABEL])) || has_tracks(contents)
}

pub(super) fn has_tracks(contents: &Contents) -> bool {
    contents.has_any(&COUNTS)
        || contents.tables.iter().any(|table| [DETECTION.name, EVENT.name].contains(&table.axis.name))
}

pub(super) fn add_columns(numbers: &mut Numbers, entry: &Entry, dimensions: usize) {
    for (columns, rows) in
        [(&DETECTION_COLUMNS[..], entry.detections.len()), (&EVENT_COLUMNS, entry.events.len())]
    {
        columns
            .iter()
            .for_each(|declared| numbers.add_list(declared.0, column(entry, declared, rows, dimensions)));
    }
}

fn column(entry: &Entry, (quantity, cell): &(Quantity, Cell), rows: usize, dimensions: usize) -> Vec<f64> {
    match cell {
        Cell::Time => vec![entry.time; rows],
        Cell::Label => (1..=rows).map(|label| label as f64).collect(),
        Cell::OfDetection(read) => {
            let width = quantity.axis.map_or(1, |_| dimensions);
            entry
                .detections
                .iter()
                .flat_map(|(particle, head)| read(particle, head.as_ref()).into_iter().take(width))
                .collect()
        }
        Cell::OfEvent(read) => entry.events.iter().map(read).collect(),
    }
}

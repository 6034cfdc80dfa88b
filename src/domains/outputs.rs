//! What is stored of domains.

use super::settings::Settings;
use super::space::Point;
use super::tracker::{Detection, Entry, Event};
use halite_device::cpu::Pool;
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
pub const MIXED_SIZE: Quantity =
    Quantity::dimensionless("mixed_size", "size above which a particle is mixed, in cells");
pub const ORDER: [Quantity; 5] = [
    Quantity::dimensionless("hexagonal_order", "global order; the modulus of the mean psi6"),
    Quantity::dimensionless("local_order", "local order; the mean modulus of psi6"),
    Quantity::count("defect_count", "all defects; particles with other than six neighbors"),
    Quantity::count("fivefold_count", "particles with five neighbors"),
    Quantity::count("sevenfold_count", "particles with seven neighbors"),
];
pub const LABEL: Quantity = Quantity::count("label", "particle label; 0 is outside");

pub const DETECTION: Quantity = Quantity::count("detection", "number of the detection");
pub const EVENT: Quantity = Quantity::count("event", "number of the event");
const AXIS: Quantity = Quantity::dimensionless("axis", "0 is x, 1 is y, 2 is z");

/// The values that are worth a thread's while.
const COLUMN_GRAIN: usize = 1 << 12;

const fn vector(name: &'static str, long_name: &'static str) -> Quantity {
    Quantity { axis: Some(AXIS.name), ..Quantity::dimensionless(name, long_name) }
}

/// A column, and how it is read from a row. A scalar is the first of three.
type Column<Row> = (Quantity, fn(&Row) -> Point);

const DETECTION_COLUMNS: [Column<Detection>; 8] = [
    (Quantity::dimensionless("particle_time", "time of the detection"), |it| [it.time; 3]),
    (Quantity::count("particle_label", "label in that frame"), |it| [it.label.into(); 3]),
    (Quantity::count("particle_track", "track; -1 if it percolates"), |it| [it.track as f64; 3]),
    (Quantity::count("particle_size", "size, in cells"), |it| [it.particle.size as f64; 3]),
    (Quantity::count("particle_mixed", "1 if it is above the mixed size"), |it| {
        [it.particle.is_mixed.into(); 3]
    }),
    (vector("particle_center", "center, in cells"), |it| it.particle.center),
    (vector("particle_unwrapped", "the track's first center and all its displacements, in cells"), |it| {
        it.unwrapped
    }),
    (vector("particle_arm", "from the center of a mixed particle to a sub-center, in cells"), |it| {
        it.particle.arm
    }),
];
/// Only particles in a plane have these.
const ORDER_COLUMNS: [Column<Detection>; 2] = [
    (Quantity::count("particle_neighbors", "Voronoi neighbors; 0 if it is left out"), |it| {
        [it.order.neighbors.into(); 3]
    }),
    (Quantity::dimensionless("particle_order", "modulus of psi6; NaN if it is left out"), |it| {
        [it.order.modulus(); 3]
    }),
];
const EVENT_COLUMNS: [Column<Event>; 4] = [
    (Quantity::dimensionless("event_time", "time of the frame after the event"), |it| [it.time; 3]),
    (Quantity::count("event_kind", "1 merge, 2 split, 3 birth, 4 death"), |it| [f64::from(it.kind as u8); 3]),
    (Quantity::count("event_track", "track that ends or starts"), |it| [it.track as f64; 3]),
    (Quantity::count("event_partner", "track that it merges into or splits from; -1 for none"), |it| {
        [it.partner as f64; 3]
    }),
];

fn tables(has_order: bool) -> [Rows; 2] {
    let columns = DETECTION_COLUMNS.iter().chain(ORDER_COLUMNS.iter().filter(|_| has_order));
    [
        Rows { axis: DETECTION, columns: columns.map(|column| column.0).collect() },
        Rows { axis: EVENT, columns: EVENT_COLUMNS.map(|column| column.0).into() },
    ]
}

/// Adds the functionals to `contents`.
pub fn declare_functionals(contents: &mut Contents) {
    contents.series.extend(&FUNCTIONALS[..contents.grid.dimensions + 1]);
}

/// Adds all that is known of particles.
pub fn declare_particles(contents: &mut Contents, settings: &Settings) {
    let layer = settings.slice.map(|slice| Support::Layer { axis: slice.axis, index: slice.index });
    contents.fields.push(Quantity { support: layer.unwrap_or(Support::Lattice), ..LABEL });
    let is_planar = contents.grid.dimensions == 2 || layer.is_some();
    contents.series.extend(COUNTS.iter().chain([&MIXED_SIZE]).chain(ORDER.iter().filter(|_| is_planar)));
    let axes = Coordinates::even(contents.grid.dimensions, 0.0, 1.0);
    contents.number_axes.push(ArrayAxis::undrawn(AXIS, axes));
    contents.tables.extend(tables(is_planar));
}

/// The names that `declare_particles` may add.
pub fn particle_names() -> Vec<&'static str> {
    let columns = tables(true).into_iter().flat_map(|table| table.columns);
    [LABEL, MIXED_SIZE]
        .into_iter()
        .chain(COUNTS)
        .chain(ORDER)
        .chain(columns)
        .map(|quantity| quantity.name)
        .collect()
}

pub fn has_any(contents: &Contents) -> bool {
    contents.has_any(&FUNCTIONALS) || has_particles(contents)
}

pub(super) fn has_particles(contents: &Contents) -> bool {
    contents.has_any([&LABEL]) || has_tracks(contents)
}

pub(super) fn has_tracks(contents: &Contents) -> bool {
    contents.has_any(COUNTS.iter().chain([&MIXED_SIZE]).chain(&ORDER))
        || contents.tables.iter().any(|table| [DETECTION.name, EVENT.name].contains(&table.axis.name))
}

pub(super) fn has_order(contents: &Contents) -> bool {
    contents.has_any(ORDER.iter().chain(ORDER_COLUMNS.iter().map(|column| &column.0)))
}

pub(super) fn add_columns(pool: &Pool, numbers: &mut Numbers, entry: &Entry, dimensions: usize) {
    fn lists<Row: Sync>(
        pool: &Pool,
        columns: &[Column<Row>],
        rows: &[Row],
        dimensions: usize,
    ) -> Vec<(Quantity, Vec<f64>)> {
        pool.map(columns.len(), COLUMN_GRAIN.div_ceil(rows.len().max(1)), |n| {
            let (quantity, read) = columns[n];
            let width = quantity.axis.map_or(1, |_| dimensions);
            let mut values = Vec::with_capacity(width * rows.len());
            rows.iter().for_each(|row| values.extend(read(row).into_iter().take(width)));
            (quantity, values)
        })
    }
    let columns = [&DETECTION_COLUMNS[..], &ORDER_COLUMNS].concat();
    let detections = lists(pool, &columns, &entry.detections, dimensions);
    for (quantity, values) in
        detections.into_iter().chain(lists(pool, &EVENT_COLUMNS, &entry.events, dimensions))
    {
        numbers.add_list(quantity, values);
    }
}

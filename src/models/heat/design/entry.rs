//! What every entry of a list has: a name, and the shapes that say where it applies.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::case_fields::point_text;
use halite_base::Result;
use halite_base::text::excerpt;
use halite_case::ray::{Crossing, Ray, Span};
use halite_case::solid::Solid as Composite;
use halite_case::{Point, Section, Shape};
use halite_grid::{Grid, Region};
use halite_output::MAX_NAME_BYTES;

/// Of each list. A cell names its material with 16 bits.
pub const MAX_ENTRIES: usize = 60_000;
/// Shapes and probes reach further by this part of the least spacing.
const SLACK: f64 = 1e-6;

pub fn slack(grid: &Grid) -> f64 {
    SLACK * grid.used(&grid.spacing).iter().copied().fold(f64::INFINITY, f64::min)
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// As in `heat.material.0`.
    pub key: String,
    pub name: String,
    /// Each is grown by the `slack`.
    shapes: Vec<Shape>,
    slack: f64,
    /// What it has besides plain shapes: meshes, groups and the like.
    pub composite: Option<Arc<Composite>>,
    /// Holds the global indices of all nodes, faces and cells that the shapes may.
    pub bounds: Region,
}

impl Entry {
    #[inline]
    pub fn contains(&self, point: Point) -> bool {
        self.shapes.iter().all(|shape| shape.contains(point))
            && self.composite.as_ref().is_none_or(|it| it.contains(point, self.slack.max(it.tolerance)))
    }

    /// The same with another slack.
    pub fn contains_within(&self, point: Point, slack: f64) -> bool {
        self.exact_shapes().all(|shape| shape.grown(slack).contains(point))
            && self.composite.as_ref().is_none_or(|it| it.contains(point, slack))
    }

    /// Without their slack.
    pub fn exact_shapes(&self) -> impl Iterator<Item = Shape> {
        self.shapes.iter().map(|shape| shape.grown(-self.slack))
    }

    /// From where to where a line along x lies in all the shapes, in ascending order.
    pub fn runs_along_x(&self, y: f64, z: f64) -> impl Iterator<Item = [f64; 2]> {
        let ray = Ray { origin: [0.0, y, z], direction: [1.0, 0.0, 0.0] };
        let [enter, leave] =
            [f64::NEG_INFINITY, f64::INFINITY].map(|at| Crossing { at, normal: ray.direction });
        let whole = Span { enter, leave };
        let convex = self.shapes.iter().try_fold(whole, |span, shape| span.intersection(shape.trace(&ray)?));
        let of_composite = convex.zip(self.composite.as_ref()).map(|(convex, composite)| {
            Vec::from_iter(composite.trace(&ray).spans().filter_map(|span| span.intersection(convex)))
        });
        let spans =
            convex.filter(|_| self.composite.is_none()).into_iter().chain(of_composite.into_iter().flatten());
        spans.map(|span| [span.enter.at, span.leave.at])
    }

    pub(super) fn everywhere(key: &str, name: &str, grid: &Grid) -> Self {
        let bounds = grid.case_cells().nodes().region();
        Self {
            key: key.into(),
            name: name.into(),
            shapes: Vec::new(),
            slack: slack(grid),
            composite: None,
            bounds,
        }
    }

    pub fn is_everywhere(&self) -> bool {
        self.shapes.is_empty() && self.composite.is_none()
    }

    pub fn label(&self) -> String {
        format!("{} (`{}`)", self.key, excerpt(&self.name))
    }
}

/// `names` are those that are taken.
pub fn read_list<T>(
    parent: &mut Section<'_>,
    list: &str,
    keys: &[&str],
    grid: Grid,
    names: &mut BTreeSet<String>,
    mut read: impl FnMut(&mut Section<'_>, Entry) -> Result<T>,
) -> Result<Vec<T>> {
    let wanted = format!("at most {MAX_ENTRIES} tables, each headed [[heat.{list}]]");
    let items = parent.items(list, &wanted, ..=MAX_ENTRIES)?.unwrap_or_default();
    let mut entries = Vec::new();
    for item in items {
        let key = parent.name(&item);
        let table = &mut parent.inline_table(&item, "a table")?;
        if let Some(key) =
            ["density", "specific_heat"].into_iter().find(|key| list == "material" && table.has(key))
        {
            return Err(table.refuse(
                key,
                "unknown key; give heat_capacity, the density times the specific heat, in J/(m³ K)",
            ));
        }
        table.allow_only(&[keys, &Composite::KINDS, &Composite::MOVES].concat())?;
        let entry = read_entry(table, key, item.replace('.', "_"), grid, names)?;
        entries.push(read(table, entry)?);
    }
    Ok(entries)
}

fn read_entry(
    table: &mut Section<'_>,
    key: String,
    default_name: String,
    grid: Grid,
    names: &mut BTreeSet<String>,
) -> Result<Entry> {
    let name = table.text("name")?.unwrap_or(default_name);
    check_name(table, "name", &name)?;
    if !names.insert(name.clone()) {
        return Err(table.refuse("name", format!("`{}` is taken; give each entry its own", excerpt(&name))));
    }
    let (shapes, composite) = Composite::read_all(table, grid.dimensions)?;
    let shapes: Vec<_> = shapes.into_iter().map(|shape| shape.grown(slack(&grid))).collect();
    composite.iter().filter(|_| table.has("mesh")).try_for_each(|it| check_place(table, it, grid))?;
    let boxes = shapes.iter().map(Shape::bounds).chain(composite.as_ref().map(Composite::bounds));
    let bounds = boxes.fold(grid.case_cells().nodes().region(), |bounds, [low, high]| {
        let index = |length: f64, axis: usize| (length / grid.spacing[axis]).clamp(-2.0, 1e10) as isize;
        let ranges = std::array::from_fn(|axis| index(low[axis], axis) - 1..index(high[axis], axis) + 2);
        bounds.intersection(&Region::new(ranges))
    });
    Ok(Entry { key, name, shapes, slack: slack(&grid), composite: composite.map(Arc::new), bounds })
}

/// A wrong scale or center is the usual first mistake, so the refusal says where the mesh has landed.
fn check_place(table: &Section<'_>, mesh: &Composite, grid: Grid) -> Result<()> {
    let cells = grid.case_cells().shape;
    let ([low, high], size) =
        (mesh.bounds(), std::array::from_fn(|axis| cells[axis] as f64 * grid.spacing[axis]));
    if (0..3).any(|axis| high[axis] < 0.0 || low[axis] > size[axis]) {
        let [low, high, size] = [low, high, size].map(|point| point_text(&grid, point));
        let why = format!(
            "reaches from {low} to {high}, outside the grid from (0, 0, 0) to {size}; correct its scale or center"
        );
        return Err(table.refuse("mesh", why));
    }
    Ok(())
}

pub fn check_name(table: &Section<'_>, key: &str, name: &str) -> Result<()> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(table.refuse(key, format!("a name must be one line of 1 to {MAX_NAME_BYTES} bytes")));
    }
    Ok(())
}

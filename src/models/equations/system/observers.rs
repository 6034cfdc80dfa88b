//! The keys `series` and `particles`.

use super::groups::{names_of, open};
use super::names::{Kind, Names, Place};
use super::{Form, Reduction, Series, lasting};
use crate::symbols::kinds;
use halite_base::Result;
use halite_base::text::{counted, joined};
use halite_case::formula::NodeId;
use halite_case::{Limit, Section};
use halite_domains::{self as domains, DEFAULT_SEARCH_RANGE, Phase};
use halite_grid::{AXIS_NAMES, Grid};

const REDUCTIONS: [&str; 5] = ["integral", "mean", "min", "max", "probe"];

impl Names {
    pub fn read_series(&mut self, table: &mut Section<'_>, form: Form) -> Result<Vec<Series>> {
        let mut all = Vec::new();
        for name in names_of(table, "series")? {
            let group = &mut open(table, "series")?;
            let Some(key) = REDUCTIONS.into_iter().find(|key| group.has_within(&name, key)) else {
                if group.has_table(&name) {
                    group.table(&name, &[&REDUCTIONS[..], &["point"]].concat())?;
                }
                return Err(group.mistyped(
                    &name,
                    "a table with `integral`, `mean`, `min`, `max` or `probe`, as in { mean = \"u^2\" }",
                ));
            };
            let series = &group.table(&name, &[&REDUCTIONS[..], &["point"]].concat())?;
            REDUCTIONS
                .iter()
                .filter(|&&other| other != key)
                .try_for_each(|other| series.refuse_both(key, other))?;
            let node = self.at(Place::Series).read_node(series, key)?;
            if form != Form::Acceleration && self.symbols.kinds(node) & kinds::VELOCITY != 0 {
                return Err(series.refuse(
                    key,
                    "`velocity` needs fields with an `acceleration`; write the field's rate in its place",
                ));
            }
            if key != "probe" {
                series.refuse_unused(&["point"], "`probe`")?;
            }
            let reduction = match key {
                "integral" => Reduction::Integral,
                "mean" => Reduction::Mean,
                "min" => Reduction::Min,
                "max" => Reduction::Max,
                _ => Reduction::Probe(self.read_cell(series)?),
            };
            all.push(Series { name: lasting(name), node, reduction });
        }
        Ok(all)
    }

    /// The cell that holds a probe's point. A point on a face belongs to the cell above, if there is one.
    fn read_cell(&self, series: &Section<'_>) -> Result<[isize; 3]> {
        let Grid { shape, spacing, dimensions, .. } = self.grid;
        let items = series.one_or_more("point");
        if items.len() != dimensions {
            return Err(series.mistyped("point", &format!("a list of {}", counted(dimensions, "coordinate"))));
        }
        let mut cell = [0; 3];
        for (axis, item) in items.iter().enumerate() {
            let (low, cells) = (self.origin[axis], shape[axis] as f64);
            let place = (series.number(item, Limit::Any)?.unwrap_or_default() - low) / spacing[axis];
            // Rounding must not move a point that lies on a face.
            let place = if (place - place.round()).abs() < 1e-9 { place.round() } else { place };
            if !(0.0..=cells).contains(&place) {
                let (name, high) = (AXIS_NAMES[axis], low + cells * spacing[axis]);
                return Err(series.refuse(
                    "point",
                    format_args!("lies outside the grid, where {name} runs from {low} to {high}; move it"),
                ));
            }
            cell[axis] = place.min(cells - 1.0) as isize;
        }
        Ok(cell)
    }

    pub fn read_particles(
        &self,
        table: &mut Section<'_>,
    ) -> Result<(&'static str, NodeId, domains::Settings)> {
        if self.grid.dimensions == 1 {
            return Err(table.refuse("particles", "need a grid of two or three axes; remove the table"));
        }
        let table = &mut table.table("particles", &[&["field"], &domains::KEYS[..]].concat())?;
        let changing = self.kinds.iter().filter(|(_, kind)| matches!(kind, Kind::Field | Kind::Derived));
        let names: Vec<&str> = changing.map(|(name, _)| name.as_str()).collect();
        let Some(name) = table.word("field", &names)?.map(|place| names[place]) else {
            return Err(
                table.refuse("field", format_args!("is missing; give one of {}", joined(&names, ", ")))
            );
        };
        let defaults = domains::Settings {
            threshold: 0.0,
            phase: Phase::Positive,
            periodic: self.walls.map(|has_walls| !has_walls),
            shear_origin: 0.0,
            slice: None,
            mixed_size: None,
            search_range: DEFAULT_SEARCH_RANGE,
        };
        Ok((lasting(name), self.nodes[name], defaults.read(table, &self.grid)?))
    }
}

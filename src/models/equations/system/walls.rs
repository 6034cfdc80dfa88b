//! The keys `boundary`, and the ghosts that they give.

use super::names::{Names, Place};
use crate::pass::Ghosts;
use crate::symbols::Symbol;
use halite_base::Result;
use halite_case::Section;
use halite_case::formula::NodeId;
use halite_grid::AXIS_NAMES;

const RULE: &str =
    "a rule such as { value = 0 } or { gradient = 0 }, or a list of two for the low and the high wall";

const RULE_KEYS: [&str; 3] = ["value", "gradient", "robin"];

/// Whether a table's `boundary` is itself a rule, which then holds on all walls.
fn is_one_rule(table: &Section<'_>) -> bool {
    RULE_KEYS.iter().any(|key| table.has_within("boundary", key))
}

impl Names {
    /// The rules of `equations.boundary`, which make the walls.
    pub fn read_walls(&mut self, table: &mut Section<'_>) -> Result<Ghosts> {
        let has_walls = |axis: usize| is_one_rule(table) || table.has_within("boundary", AXIS_NAMES[axis]);
        self.walls = std::array::from_fn(|axis| axis < self.grid.dimensions && has_walls(axis));
        self.read_ghosts(table, [None; 3])
    }

    /// A table's own `boundary` replaces the `inherited` rules, axis by axis.
    pub fn read_ghosts(&mut self, table: &mut Section<'_>, inherited: Ghosts) -> Result<Ghosts> {
        if !table.has("boundary") {
            return Ok(inherited);
        }
        let mut ghosts = inherited;
        if is_one_rule(table) {
            if self.walls == [false; 3] {
                return Err(table.refuse(
                    "boundary",
                    "all axes are periodic; give walls in equations.boundary, or remove the rule",
                ));
            }
            let (rule, walls) = (table.inline_table("boundary", RULE)?, self.walls);
            for axis in (0..3).filter(|&axis| walls[axis]) {
                ghosts[axis] = Some([self.read_rule(&rule, axis, 0)?, self.read_rule(&rule, axis, 1)?]);
            }
            return Ok(ghosts);
        }
        let table = &mut table.table("boundary", &AXIS_NAMES)?;
        for (axis, name) in AXIS_NAMES.into_iter().enumerate() {
            let sides = match &table.one_or_more(name)[..] {
                _ if !table.has(name) => continue,
                _ if axis >= self.grid.dimensions => {
                    return Err(table.refuse(name, "the grid lacks this axis; remove the rule"));
                }
                _ if !self.walls[axis] => {
                    let cause =
                        "this axis is periodic; give it walls in equations.boundary, or remove the rule";
                    return Err(table.refuse(name, cause));
                }
                [both] if both == name => [both.clone(), both.clone()],
                [low, high] => [low.clone(), high.clone()],
                _ => return Err(table.mistyped(name, RULE)),
            };
            let [low, high] =
                [0, 1].map(|side| self.read_rule(&table.inline_table(&sides[side], RULE)?, axis, side));
            ghosts[axis] = Some([low?, high?]);
        }
        Ok(ghosts)
    }

    /// A ghost's value, from that of its image U at the distance s.
    fn read_rule(&mut self, rule: &Section<'_>, axis: usize, side: usize) -> Result<NodeId> {
        rule.allow_only(&RULE_KEYS)?;
        rule.refuse_both("value", "gradient")?;
        rule.refuse_both("value", "robin")?;
        let [value, gradient, robin] =
            RULE_KEYS.map(|key| self.at(Place::Wall { axis, side }).read_node(rule, key));
        let (value, gradient, robin) = (value?, gradient?, robin?);
        self.require_not_negative(rule, "robin", robin)?;

        let (symbols, h, cells) = (&mut self.symbols, self.grid.spacing[axis], self.grid.shape[axis] as f64);
        let image = symbols.node(Symbol::Image);
        if rule.has("value") {
            // 2v − U
            let twice = symbols.scaled(2.0, value);
            return Ok(symbols.minus(twice, image));
        }
        // [(1 − ks/2)U + gs]/(1 + ks/2)
        let index = symbols.node(Symbol::Index(axis));
        let cells_apart = if side == 0 {
            symbols.line(-1.0, -2.0, index)
        } else {
            symbols.line(1.0 - 2.0 * cells, 2.0, index)
        };
        let distance = symbols.scaled(h, cells_apart);
        let loss = symbols.times(robin, distance);
        let [inner, outer] = [-0.5, 0.5].map(|factor| symbols.line(1.0, factor, loss));
        let rise = symbols.times(gradient, distance);
        let (weight, rise) = (symbols.over(inner, outer), symbols.over(rise, outer));
        let mirrored = symbols.times(weight, image);
        Ok(symbols.plus(mirrored, rise))
    }
}

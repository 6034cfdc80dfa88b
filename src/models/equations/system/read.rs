//! The keys of `[equations]`: their defaults, and what is refused.

use super::groups::{in_order, names_of, open};
use super::names::{Kind, MAX_REACH, Names, Place};
use super::{Equation, Form, Named, System, Values, lasting};
use crate::operators::ORDERS;
use crate::pass::Ghosts;
use crate::symbols::{Role, Symbol};
use halite_base::Result;
use halite_base::text::counted;
use halite_case::formula::NodeId;
use halite_case::{Section, TimeFunction};
use halite_grid::{AXIS_NAMES, Grid};

const MAX_FIELDS: usize = 32;
const MAX_CURVES: usize = 32;
const MAX_OPERATIONS: usize = 10_000;
/// Far above what a case within `MAX_OPERATIONS` needs. It bounds the memory that a case can take before it is refused.
const MAX_NODES: usize = 300_000;

pub const KEYS: [&str; 8] =
    ["fields", "parameters", "coefficients", "derived", "series", "boundary", "order", "particles"];
const FIELD_KEYS: [&str; 10] = [
    "initial",
    "rate",
    "acceleration",
    "next",
    "boundary",
    "units",
    "initial_rate",
    "damping",
    "noise",
    "conserved_noise",
];
const FORMS: [(&str, Form); 3] =
    [("rate", Form::Rate), ("acceleration", Form::Acceleration), ("next", Form::Next)];
const GROUPS: [(&str, Kind); 4] = [
    ("fields", Kind::Field),
    ("parameters", Kind::Parameter),
    ("coefficients", Kind::Coefficient),
    ("derived", Kind::Derived),
];

impl System {
    pub fn read(root: &mut Section<'_>, grid: Grid, origin: [f64; 3]) -> Result<Self> {
        let table = &mut root.table("equations", &KEYS)?;
        let order = table.count_or("order", 0..=u64::MAX, ORDERS[0])?;
        let order = ORDERS
            .iter()
            .position(|&known| known == order)
            .ok_or_else(|| table.mistyped("order", "2, 4 or 8"))?;
        let mut names = Names::new(grid, origin, order);
        names.declare(table)?;

        let curves = names.read_parameters(table)?;
        let ghosts = names.read_walls(table)?;
        let mut named = names.read_coefficients(table)?;
        names.read_fields(table, ghosts)?;
        named.extend(names.read_derived(table)?);
        let (form, fields) = names.read_equations(table)?;
        let series = names.read_series(table, form)?;
        let particles = table.has("particles").then(|| names.read_particles(table)).transpose()?;

        let Names {
            symbols,
            walls,
            coefficients,
            must_be_finite,
            must_not_be_negative,
            operators,
            slopes,
            has_draws,
            ..
        } = names;
        let roots = fields.iter().flat_map(|field| [field.right_side, field.noise]);
        let roots: Vec<_> = roots.chain(series.iter().map(|series| series.node)).collect();
        if symbols.operations(&roots) > MAX_OPERATIONS {
            return Err(table.refuse("fields", too_many_operations()));
        }
        Ok(Self {
            grid,
            walls,
            symbols,
            form,
            fields,
            curves,
            coefficients,
            named,
            series,
            must_be_finite,
            must_not_be_negative,
            operators,
            slopes,
            has_draws,
            particles,
        })
    }
}

fn too_many_operations() -> String {
    format!(
        "the equations have more than {MAX_OPERATIONS} operations; simplify them, or lower equations.order"
    )
}

impl Names {
    fn declare(&mut self, table: &mut Section<'_>) -> Result<()> {
        for (group, kind) in GROUPS {
            for name in names_of(table, group)? {
                if let Some(first) = self.kinds.insert(name.clone(), kind) {
                    let cause = format!("is already the name of a {}; rename one of them", first.noun());
                    return Err(open(table, group)?.refuse(&name, cause));
                }
            }
        }
        match names_of(table, "fields")?.len() {
            0 => {
                Err(table
                    .refuse("fields", "is missing; add a table such as [equations.fields.u], with a `rate`"))
            }
            1..=MAX_FIELDS => Ok(()),
            _ => {
                Err(table.refuse("fields", format_args!("may have at most {MAX_FIELDS} fields; remove some")))
            }
        }
    }

    /// A key's number or formula, or else 0.
    pub fn read_node(&mut self, table: &Section<'_>, key: &str) -> Result<NodeId> {
        let node = table.node(key, self)?.unwrap_or_else(|| self.symbols.number(0.0));
        if self.symbols.graph.len() > MAX_NODES || self.symbols.operations(&[node]) > MAX_OPERATIONS {
            return Err(table.refuse(key, too_many_operations()));
        }
        if let Some(value) = self.symbols.graph.value_of(node).filter(|value| !value.is_finite()) {
            return Err(table.refuse(key, format_args!("is {value}; give it a finite value")));
        }
        let reaches = self.symbols.reach(&[node]).into_iter().zip(self.grid.shape).zip(AXIS_NAMES);
        for ((reach, cells), axis) in reaches {
            let limit = match reach {
                _ if reach > MAX_REACH => {
                    format!("the most is {MAX_REACH}; lower equations.order, or nest fewer operators")
                }
                _ if reach > cells => {
                    format!("the grid has only {cells}; add cells, or lower equations.order")
                }
                _ => continue,
            };
            return Err(table
                .refuse(key, format_args!("reaches {} along {axis}, and {limit}", counted(reach, "cell"))));
        }
        Ok(node)
    }

    fn read_values(&mut self, table: &mut Section<'_>, key: &str) -> Result<Values> {
        if table.has_table(key) {
            return table.required_field(key).map(Values::File);
        }
        self.at(Place::Fixed).read_node(table, key).map(Values::Formula)
    }

    /// A file becomes an array at once.
    fn read_coefficient(&mut self, table: &mut Section<'_>, key: &str) -> Result<NodeId> {
        Ok(match self.read_values(table, key)? {
            Values::Formula(node) => node,
            file => self.array_of(file),
        })
    }

    /// A node that varies is checked once the run has its values.
    pub fn require_not_negative(&mut self, table: &Section<'_>, key: &str, node: NodeId) -> Result<()> {
        match self.symbols.graph.value_of(node) {
            Some(value) if value < 0.0 => return Err(table.mistyped(key, "0 or more")),
            Some(_) => {}
            None => self.must_not_be_negative.push((table.name(key), node)),
        }
        Ok(())
    }

    fn read_parameters(&mut self, table: &mut Section<'_>) -> Result<Vec<TimeFunction>> {
        let mut curves = Vec::new();
        for name in in_order(table, "parameters")? {
            let parameters = &mut open(table, "parameters")?;
            let node = if !parameters.has_table(&name) {
                self.at(Place::Uniform).read_node(parameters, &name)?
            } else if curves.len() < MAX_CURVES {
                curves.push(parameters.time_function_or(&name, 0.0)?);
                self.symbols.node(Symbol::Curve(curves.len() - 1))
            } else {
                return Err(parameters.refuse(
                    &name,
                    format_args!("a case may have at most {MAX_CURVES} curves; remove some"),
                ));
            };
            self.nodes.insert(name, node);
        }
        Ok(curves)
    }

    fn read_coefficients(&mut self, table: &mut Section<'_>) -> Result<Vec<Named>> {
        let mut named = Vec::new();
        for name in in_order(table, "coefficients")? {
            let node = self.read_coefficient(&mut open(table, "coefficients")?, &name)?;
            self.nodes.insert(name.clone(), node);
            named.push(Named { name: lasting(name), node, is_coefficient: true });
        }
        Ok(named)
    }

    /// The fields themselves, which the derived fields and the right sides use.
    fn read_fields(&mut self, table: &mut Section<'_>, inherited: Ghosts) -> Result<()> {
        for (index, name) in names_of(table, "fields")?.into_iter().enumerate() {
            let ghosts =
                self.read_ghosts(&mut open(table, "fields")?.table(&name, &FIELD_KEYS)?, inherited)?;
            let array = self.symbols.node(Symbol::Input(Role::Field, index));
            self.nodes.insert(name, self.symbols.node(Symbol::Mirrored(array, ghosts)));
        }
        Ok(())
    }

    fn read_derived(&mut self, table: &mut Section<'_>) -> Result<Vec<Named>> {
        let mut named = Vec::new();
        for name in in_order(table, "derived")? {
            let derived = &mut open(table, "derived")?;
            let node = if derived.has_table(&name) {
                self.read_mirrored(&mut derived.table(&name, &["formula", "boundary"])?)?
            } else {
                self.at(Place::WithDraws).read_node(derived, &name)?
            };
            self.nodes.insert(name.clone(), node);
            named.push(Named { name: lasting(name), node, is_coefficient: false });
        }
        Ok(named)
    }

    fn read_mirrored(&mut self, table: &mut Section<'_>) -> Result<NodeId> {
        if !table.has("formula") {
            return Err(table.refuse("formula", "is missing; give the derived field's formula, in quotes"));
        }
        let node = self.at(Place::WithDraws).read_node(table, "formula")?;
        if !table.has("boundary") {
            return Ok(node);
        }
        let plain = self.symbols.plain_ghosts(self.walls);
        let ghosts = self.read_ghosts(table, plain)?;
        Ok(self.symbols.node(Symbol::Mirrored(node, ghosts)))
    }

    fn read_equations(&mut self, table: &mut Section<'_>) -> Result<(Form, Vec<Equation>)> {
        let (mut common, mut equations) = (None, Vec::<Equation>::new());
        for name in names_of(table, "fields")? {
            let fields = &mut open(table, "fields")?;
            let Some(form) = FORMS.into_iter().find(|form| fields.has_within(&name, form.0)) else {
                return Err(fields.refuse(
                    &name,
                    "does not say how the field changes; give `rate`, `acceleration` or `next`",
                ));
            };
            let (field, (key, _)) = (&mut fields.table(&name, &FIELD_KEYS)?, *common.get_or_insert(form));
            FORMS
                .iter()
                .filter(|other| other.0 != form.0)
                .try_for_each(|other| field.refuse_both(form.0, other.0))?;
            if key != form.0 {
                let cause = format!(
                    "all fields must change in one way, and {} has `{key}`; give that",
                    equations[0].name
                );
                return Err(field.refuse(form.0, cause));
            }
            equations.push(self.read_equation(field, name, form)?);
        }
        Ok((common.expect("there is a field").1, equations))
    }

    fn read_equation(
        &mut self,
        table: &mut Section<'_>,
        name: String,
        (key, form): (&str, Form),
    ) -> Result<Equation> {
        if form != Form::Acceleration {
            table.refuse_unused(&["initial_rate", "damping"], "`acceleration`")?;
        }
        if form != Form::Rate {
            table.refuse_unused(&["noise", "conserved_noise"], "`rate`")?;
        }
        if !table.has("initial") {
            table.record("initial", 0.0);
        }
        let units = table.text("units")?.unwrap_or("1".into());
        if units.is_empty() || units.len() > 100 || units.contains(char::is_control) {
            return Err(table.mistyped("units", "a short line of text, such as \"mol/m3\""));
        }
        let place = if form == Form::Next { Place::WithDraws } else { Place::RightSide };
        let right_side = self.at(place).read_node(table, key)?;
        let damping = self.read_coefficient(table, "damping")?;
        let damping = self.in_steps(table.name("damping"), damping);
        self.require_not_negative(table, "damping", damping)?;
        Ok(Equation {
            node: self.nodes[&name],
            name: lasting(name),
            units: lasting(units),
            right_side,
            initial: self.read_values(table, "initial")?,
            initial_rate: self.read_values(table, "initial_rate")?,
            damping,
            noise: self.at(Place::RightSide).read_node(table, "noise")?,
            conserved_noise: self.at(Place::Uniform).read_node(table, "conserved_noise")?,
        })
    }
}

//! The fields that a case gives, what each may be, and their values on a slab of the lattice.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::law::Law;
use super::slab::slabs;
use super::timing::Timing;
use halite_base::text::joined;
use halite_base::{Error, Result};
use halite_case::{Field, FieldKind, Point, Section};
use halite_device::cpu::Pool;
use halite_grid::{Grid, Precision, Region};
use halite_numerics::Sampler;

/// The values of a file that are read at once, for a list of places.
const FILE_CELLS: u64 = 1 << 20;

/// A place among a case's fields.
pub type FieldId = usize;

/// What a field is for, which settles its values, whether it may use t, and the shape of its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Conductivity,
    Capacity,
    Film,
    Emissivity,
    /// Source and flux.
    Load,
    Ambient,
    FaceTemperature,
    FixedTemperature,
    Start,
}

impl Rule {
    pub fn accepts(self, value: f64) -> bool {
        value.is_finite()
            && match self {
                Self::Conductivity | Self::Capacity => value > 0.0,
                Self::Emissivity => value > 0.0 && value <= 1.0,
                Self::Film => value >= 0.0,
                _ => true,
            }
    }

    fn wanted(self) -> &'static str {
        match self {
            Self::Conductivity | Self::Capacity => "finite and above 0",
            Self::Emissivity => "above 0 and at most 1",
            Self::Film => "finite and not negative",
            _ => "finite",
        }
    }

    pub fn is_temperature(self) -> bool {
        self.is_on_nodes() || self == Self::Ambient
    }

    pub fn is_on_nodes(self) -> bool {
        matches!(self, Self::FaceTemperature | Self::FixedTemperature | Self::Start)
    }
}

#[derive(Clone, Debug)]
pub struct CaseFields {
    /// One that depends on t alone is listed as its value at t = 0, and one in T as its value at a typical temperature.
    pub list: Vec<(Field, Rule)>,
    timings: BTreeMap<FieldId, Timing>,
    laws: BTreeMap<FieldId, Law>,
    grid: Grid,
    cells: Grid,
    is_transient: bool,
}

impl CaseFields {
    pub fn new(grid: Grid, is_transient: bool) -> Self {
        Self {
            list: Vec::new(),
            timings: BTreeMap::new(),
            laws: BTreeMap::new(),
            grid,
            cells: grid.case_cells(),
            is_transient,
        }
    }

    pub fn read(&mut self, table: &mut Section<'_>, key: &str, rule: Rule) -> Result<Option<FieldId>> {
        let may_change =
            matches!(rule, Rule::Load | Rule::Ambient | Rule::FaceTemperature | Rule::FixedTemperature);
        let curve = if may_change || rule == Rule::Conductivity { table.curve(key)? } else { None };
        if may_change && curve.is_some() {
            return Err(table.refuse(
                key,
                "takes a curve in time as { file = \"...\" }; `curve` is for a conductivity in T",
            ));
        }
        if rule == Rule::Conductivity && curve.is_none() && table.names_curve(key, &self.grid_of(rule)) {
            let why = "names a table that does not fit the grid; give a curve in T as { curve = \"...\" }, \
                       as `file` takes a value for each cell";
            return Err(table.refuse(key, why));
        }
        let (id, blank) = (self.list.len(), Field { key: table.name(key), kind: FieldKind::Uniform(1.0) });
        let (mut field, timing) = if may_change && table.names_curve(key, &self.grid_of(rule)) {
            (blank, Some(Timing::Product(None, table.time_function_or(key, 0.0)?)))
        } else if let Some((path, curve)) = curve {
            if let Some(value) = curve.values.iter().find(|&&value| !rule.accepts(value)) {
                return Err(table
                    .refuse(key, format!("{} has the value {value}; all must be above 0", path.display())));
            }
            self.laws.insert(id, Law::Curve(path, curve));
            (blank, None)
        } else {
            let Some(field) = table.field_in(&["x", "y", "z", "t", "T"], key)? else { return Ok(None) };
            let timing = field.timed().map(|formula| Timing::of_formula(&field.key, formula));
            match field.kind {
                FieldKind::Formula(formula) if formula.uses("T") && rule == Rule::Conductivity => {
                    self.laws.insert(id, Law::Formula(formula));
                    (blank, timing)
                }
                FieldKind::Formula(formula) if formula.uses("T") => {
                    return Err(table.refuse(
                        key,
                        "cannot depend on the temperature T; only a conductivity can, and time is t",
                    ));
                }
                _ => (field, timing),
            }
        };
        if timing.is_some() && !may_change {
            let why = "cannot depend on t; only sources, fluxes, ambient and fixed temperatures can";
            return Err(table.refuse(key, why));
        }
        if timing.is_some() && !self.is_transient {
            return Err(table.refuse(key, "depends on t, but the case is steady; give run.dt, or remove t"));
        }
        if let Some(Timing::Product(None, course)) = &timing {
            field.kind = FieldKind::Uniform(course.at(0.0).map_err(Error::into_refusal)?);
        }
        if matches!(field.kind, FieldKind::Uniform(value) if !rule.accepts(value)) {
            return Err(table.mistyped(key, rule.wanted()));
        }
        self.list.push((field, rule));
        self.timings.extend(timing.map(|timing| (id, timing)));
        Ok(Some(id))
    }

    /// The mean of the temperatures that the case gives, each at the grid's middle, and but for those in files.
    pub fn typical_temperature(&self) -> f64 {
        let [x, y, z] = self.middle();
        let given =
            self.list.iter().filter(|(_, rule)| rule.is_temperature()).map(|(field, _)| match &field.kind {
                FieldKind::Uniform(value) => *value,
                FieldKind::Formula(formula) => formula.evaluate([x, y, z, 0.0, 0.0]),
                FieldKind::File(_) => f64::NAN,
            });
        let given: Vec<f64> = given.filter(|value| value.is_finite()).collect();
        given.iter().sum::<f64>() / given.len().max(1) as f64
    }

    fn middle(&self) -> Point {
        point_of(&self.cells, self.cells.shape.map(|cells| cells as isize / 2))
    }

    /// Lists each conductivity in T as a number, which chooses the homes of cut nodes and the axes that multigrid halves.
    pub fn list_typical_conductivities(&mut self) {
        let (middle, temperature) = (self.middle(), self.typical_temperature());
        for (&id, law) in &self.laws {
            let value = law.at(middle, temperature);
            self.list[id].0.kind =
                FieldKind::Uniform(if Rule::Conductivity.accepts(value) { value } else { 1.0 });
        }
    }

    /// The shape of a file.
    fn grid_of(&self, rule: Rule) -> Grid {
        if rule.is_on_nodes() { self.grid } else { self.cells }
    }

    pub fn required(&mut self, table: &mut Section<'_>, key: &str, rule: Rule) -> Result<FieldId> {
        self.read(table, key, rule)?
            .ok_or_else(|| table.refuse(key, "is missing; give a number, a formula or a file"))
    }

    /// How a field depends on t, if it does.
    #[inline]
    pub fn timed(&self, id: FieldId) -> Option<&Timing> {
        self.timings.get(&id)
    }

    pub fn timings(&self) -> impl Iterator<Item = (FieldId, &Timing)> {
        self.timings.iter().map(|(&id, timing)| (id, timing))
    }

    /// How a conductivity depends on T, if it does.
    pub fn law(&self, id: FieldId) -> Option<&Law> {
        self.laws.get(&id)
    }

    pub fn laws(&self) -> impl Iterator<Item = (FieldId, &Law)> {
        self.laws.iter().map(|(&id, law)| (id, law))
    }

    /// The keys that name a curve, each with its file.
    pub fn curves(&self) -> impl Iterator<Item = (&String, &PathBuf)> {
        let in_time = self.timings().filter_map(|(id, timing)| Some((id, timing.course()?.path()?)));
        let all = in_time.chain(self.laws().filter_map(|(id, law)| Some((id, law.path()?))));
        all.map(|(id, path)| (&self.list[id].0.key, path))
    }

    /// Whether b depends on t. With unknowns at the centers, a boundary's temperature is a load too.
    pub fn has_timed_loads(&self) -> bool {
        self.timings().any(|(id, _)| !(self.list[id].1.is_on_nodes() && self.grid.on_nodes))
    }

    pub fn depend_on_time(&self) -> bool {
        self.timings().next().is_some()
    }

    /// It may still depend on t.
    pub fn is_uniform(&self, id: FieldId) -> bool {
        self.uniform(id).is_some()
    }

    pub fn is_zero(&self, id: FieldId) -> bool {
        self.uniform(id) == Some(0.0) && self.timed(id).is_none()
    }

    pub fn uniform(&self, id: FieldId) -> Option<f64> {
        self.listed(id).filter(|_| self.law(id).is_none())
    }

    /// The number that stands for a field in the list, if one does.
    pub fn listed(&self, id: FieldId) -> Option<f64> {
        if let FieldKind::Uniform(value) = self.list[id].0.kind { Some(value) } else { None }
    }

    pub fn add_number(&mut self, key: &str, value: f64, rule: Rule) -> FieldId {
        self.list.push((Field { key: key.into(), kind: FieldKind::Uniform(value) }, rule));
        self.list.len() - 1
    }

    /// A field's values at t = 0, at `count` places. Each is a global node or cell for a file, and a point for a formula.
    pub fn at_places(
        &self,
        id: FieldId,
        pool: &Pool,
        count: usize,
        place: &(dyn Fn(usize) -> ([isize; 3], Point) + Sync),
    ) -> Result<Vec<f64>> {
        let (field, rule) = &self.list[id];
        let values = match &field.kind {
            FieldKind::Uniform(value) => vec![*value; count],
            FieldKind::Formula(formula) => pool.map(count, 1 << 10, |n| {
                let [x, y, z] = place(n).1;
                formula.evaluate([x, y, z, 0.0, 0.0])
            }),
            FieldKind::File(_) => {
                let grid = self.grid_of(*rule);
                let (sampler, mut values) =
                    (Sampler::open(field, grid, Precision::F64, None)?, vec![0.0; count]);
                let mut order: Vec<_> =
                    (0..count).map(|n| (grid.cell_number(place(n).0) / FILE_CELLS, n)).collect();
                order.sort_unstable();
                for near in order.chunk_by(|a, b| a.0 == b.0) {
                    let cells = near
                        .iter()
                        .map(|it| place(it.1).0)
                        .map(|start| Region { start, end: start.map(|index| index + 1) });
                    let region = cells.reduce(Region::hull).expect("a chunk has a place");
                    let read = sampler.sample_where(pool, &region, |_, _| true, "")?;
                    near.iter().for_each(|&(_, n)| values[n] = read[region.index_of(place(n).0)]);
                }
                values
            }
        };
        match values.iter().position(|&value| !rule.accepts(value)) {
            Some(n) => Err(self.unusable(id, values[n], place(n).1)),
            None => Ok(values),
        }
    }

    pub fn unusable(&self, id: FieldId, value: f64, point: Point) -> Error {
        let ((field, rule), point) = (&self.list[id], point_text(&self.grid, point));
        Error::refused(format!("{} is {value:?} at {point}; it must be {}", field.key, rule.wanted()))
    }

    /// Reads the files of some fields of the materials, in a region of global cells.
    pub fn in_cells(
        &self,
        pool: &Pool,
        wanted: impl Iterator<Item = FieldId>,
        cells: Region,
    ) -> Result<Values<'_>> {
        let mut arrays = BTreeMap::new();
        for id in wanted.filter(|&id| self.list[id].0.path().is_some()) {
            let sampler = Sampler::open(&self.list[id].0, self.cells, Precision::F64, None)?;
            arrays.insert(id, sampler.sample_where(pool, &cells, |_, _| true, "")?);
        }
        Ok(Values { fields: self, cells, arrays })
    }

    /// Reads every file through, and keeps none of it.
    pub fn check_files(&self, pool: &Pool) -> Result<()> {
        for (field, rule) in self.list.iter().filter(|(field, _)| field.path().is_some()) {
            let grid = self.grid_of(*rule);
            let sampler = Sampler::open(field, grid, Precision::F64, None)?;
            slabs(grid.region())
                .try_for_each(|it| sampler.sample_where(pool, &it, |_, _| true, "").map(drop))?;
        }
        Ok(())
    }
}

pub struct Values<'a> {
    fields: &'a CaseFields,
    cells: Region,
    arrays: BTreeMap<FieldId, Vec<f64>>,
}

impl Values<'_> {
    /// At t = 0, and at the center of a global cell.
    #[inline]
    pub fn at(&self, id: FieldId, cell: [isize; 3]) -> Result<f64> {
        let ((field, rule), point @ [x, y, z]) = (&self.fields.list[id], point_of(&self.fields.cells, cell));
        let value = match &field.kind {
            FieldKind::Uniform(value) => return Ok(*value),
            FieldKind::Formula(formula) => formula.evaluate([x, y, z, 0.0, 0.0]),
            FieldKind::File(_) => self.arrays[&id][self.cells.index_of(cell)],
        };
        if rule.accepts(value) { Ok(value) } else { Err(self.fields.unusable(id, value, point)) }
    }
}

/// Where a global node lies, or a cell's center if the grid is of cells.
#[inline]
pub fn point_of(grid: &Grid, place: [isize; 3]) -> Point {
    std::array::from_fn(|axis| grid.center(axis, place[axis]))
}

pub fn point_text(grid: &Grid, point: Point) -> String {
    format!("({})", joined(grid.used(&point).iter().map(|&length| length as f32), ", "))
}

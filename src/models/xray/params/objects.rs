//! `[[xray.object]]`: shapes and solids, and where a scan puts them.

use std::array::from_fn;
use std::sync::Arc;

use super::ScanPoint;
use super::material::{Lookup, MATERIAL_KEYS, Material, checked_field};
use crate::physics::{RULES, Window};
use crate::voxels::Voxels;
use halite_base::Result;
use halite_case::ray::GRAZING;
use halite_case::solid::Solid;
use halite_case::{Field, FieldKind, Form, Formula, Frame, Section, Shape};
use halite_grid::{AXIS_NAMES, Y, Z};

#[derive(Clone, Debug)]
pub enum Geometry {
    /// A ray meets it in one interval, which has a closed form.
    Shape(Shape),
    /// The host traces its intervals.
    Solid(Arc<Solid>),
}

#[derive(Clone, Debug)]
pub struct Object {
    pub key: String,
    pub geometry: Geometry,
    /// Of a zone plate.
    pub zones: u64,
    pub material: Material,
    pub fill: Field,
    /// For delta, beta and fill.
    pub voxels: [Voxels; 3],
    /// Whether it stands beside the stage, which then neither turns nor shifts it.
    pub is_fixed: bool,
}

impl Object {
    pub(super) fn read_all(xray: &mut Section<'_>, lookup: Lookup) -> Result<Vec<Self>> {
        let items = xray.one_or_more("object");
        let read = |item: &String| {
            let key = xray.name(item);
            Self::read(&mut xray.inline_table(item, "a table, under [[xray.object]]")?, key, lookup)
        };
        items.iter().map(read).collect()
    }

    fn read(table: &mut Section<'_>, key: String, lookup: Lookup) -> Result<Self> {
        let kinds = [&Solid::KINDS[..], &["zone_plate"]].concat();
        table.allow_only(&[&kinds[..], &Solid::MOVES, &MATERIAL_KEYS, &["fill", "fixed"]].concat())?;
        let kind = Solid::only_kind(table, &kinds)?;
        let (geometry, zones) = match kind {
            "zone_plate" => read_zone_plate(table)?,
            _ => match Solid::read_all(table, 3)? {
                (_, Some(solid)) => (Geometry::Solid(solid.into()), 0),
                (shapes, None) => (Geometry::Shape(shapes[0]), 0),
            },
        };
        if let Geometry::Shape(shape) = &geometry
            && !shape.half_sizes.iter().all(|half| (1e-100..1e100).contains(half))
        {
            return Err(table.refuse(kind, "must have sizes above 0, and between 1e-100 and 1e100 nm"));
        }
        let (material, fill) = (Material::read(table, lookup)?, checked_field(table, 2, 1.0)?);
        let is_fixed = table.flag("fixed")?.unwrap_or(false);
        let mut object = Self { key, geometry, zones, material, fill, voxels: Default::default(), is_fixed };
        for (which, key) in RULES.iter().map(|rule| rule.key).enumerate() {
            match (object.fields()[which].map(|field| &field.kind), &object.geometry) {
                (None | Some(FieldKind::Uniform(_)), _)
                | (Some(FieldKind::Formula(_)), Geometry::Shape(_)) => {}
                (_, Geometry::Solid(_)) => {
                    let remedy = "give a number, or use a lone box, sphere, ellipsoid or cylinder with its own center and rotation";
                    return Err(table.refuse(key, format_args!("cannot vary within this solid; {remedy}")));
                }
                (Some(FieldKind::File(name)), Geometry::Shape(Shape { form: Form::Box, .. })) => {
                    object.voxels[which] = Voxels::open(name).map_err(|cause| table.refuse(key, cause))?;
                }
                _ => return Err(table.refuse(key, "can be an array only on a box; use a box, or a formula")),
            }
        }
        Ok(object)
    }

    /// Where a point of a scan puts its coordinates.
    pub fn frame(&self, point: &ScanPoint) -> Frame {
        if self.is_fixed { ScanPoint::default().stage() } else { point.stage() }
    }

    /// Its shape at that point, unless it is a solid.
    pub fn shape(&self, point: &ScanPoint) -> Option<Shape> {
        if let Geometry::Shape(shape) = self.geometry { Some(shape.placed(&self.frame(point))) } else { None }
    }

    /// Along x, y and z, with room for rounding; `None` if the beam does not meet it at that point.
    pub fn bounds_in_view(&self, window: &Window, point: &ScanPoint) -> Option<[[f64; 2]; 3]> {
        let [low, high] = match &self.geometry {
            Geometry::Shape(shape) => shape.placed(&self.frame(point)).bounds(),
            Geometry::Solid(solid) => self.frame(point).bounds(solid.bounds()),
        };
        let slack = |axis: usize| 1e-11 * (low[axis].abs() + high[axis].abs());
        let bounds: [[f64; 2]; 3] = from_fn(|axis| [low[axis] - slack(axis), high[axis] + slack(axis)]);
        let meets_row = window.axes == 2 || (bounds[Y][0]..=bounds[Y][1]).contains(&0.0);
        let meets_grid = meets_row && (0..3).all(|axis| !window.touching(axis, bounds[axis]).is_empty());
        (meets_grid && (self.is_fixed || !point.is_flat)).then_some(bounds)
    }

    /// Whether a formula or its zones change along a ray at that point.
    pub fn changes_along_rays(&self, point: &ScanPoint) -> bool {
        let depends_on =
            |own: usize| self.zones > 0 && own != Z || self.formulas().any(|it| it.uses(AXIS_NAMES[own]));
        let is_crossed =
            |own: usize| self.shape(point).is_some_and(|shape| shape.axes[own][Z].abs() >= GRAZING);
        (0..3).any(|own| depends_on(own) && is_crossed(own))
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let kinds = self.fields().into_iter().flatten().map(|field| &field.kind);
        kinds.filter_map(|kind| if let FieldKind::Formula(formula) = kind { Some(formula) } else { None })
    }

    pub fn is_traced(&self) -> bool {
        matches!(self.geometry, Geometry::Solid(_))
    }

    pub fn varies(&self) -> bool {
        self.zones > 0
            || self.fields().iter().flatten().any(|field| !matches!(field.kind, FieldKind::Uniform(_)))
    }

    /// Delta, beta and fill, where the case gives them.
    pub fn fields(&self) -> [Option<&Field>; 3] {
        match &self.material {
            Material::Index([delta, beta]) => [Some(delta), Some(beta), Some(&self.fill)],
            Material::Compound { .. } => [None, None, Some(&self.fill)],
        }
    }
}

fn read_zone_plate(table: &mut Section<'_>) -> Result<(Geometry, u64)> {
    if let Some(key) = Solid::MOVES.into_iter().find(|key| table.has(key)) {
        return Err(
            table.refuse(key, "does not apply to a zone plate; give each its own center and rotation")
        );
    }
    let shape = Shape::read(table, "zone_plate", 3)?;
    let plate = table.inline_table("zone_plate", "a table")?;
    let zones =
        plate.count("zones", 1)?.ok_or_else(|| plate.refuse("zones", "is missing; give their number"))?;
    Ok((Geometry::Shape(shape), zones))
}

//! The HDF5 files of py-pde (Zwicker 2020), whose arrays lie over (time, member, x, y, z).
//!
//! A storage describes its one array, `data`, in the root's `field_attributes`. A saved field or collection
//! has an array for each member, with that description as its attributes. Each value in it is JSON text.

use std::ops::Range;
use std::path::Path;

use ::hdf5::types::VarLenUnicode;
use ::hdf5::{File, Location};
use ndarray::{ArrayD, Axis};
use serde_json::Value;

use super::cf::Cf;
use super::choice::Purpose;
use super::hdf5::{self, Dataset, open_to_read};
use super::variable::{Dimension, Variable};
use halite_base::text::{excerpt, joined, suggestion};
use halite_base::{Error, Result};

/// One field of a file.
struct Member {
    /// Its label, if it has one of its own, or else `key`.
    name: String,
    /// What py-pde calls its array in a saved field or collection.
    key: String,
    class: String,
    grid: Value,
    dataset: String,
    /// Its place in a stored collection's array.
    row: Option<usize>,
}

/// A scalar field on a Cartesian grid.
pub struct Field {
    data: Cf<Dataset>,
    row: Option<usize>,
    /// A storage's.
    times: Option<Vec<f64>>,
    cells: Vec<usize>,
    periodic: [bool; 3],
}

fn attribute(object: &Location, name: &str) -> Option<Value> {
    Some(object.attr(name).ok()?.read_scalar::<VarLenUnicode>().ok()?.as_str().into())
}

fn decoded(text: &Value) -> Value {
    text.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

impl Member {
    /// `entry` gives the parts of its description.
    fn described(key: String, dataset: String, entry: impl Fn(&str) -> Option<Value>) -> Option<Self> {
        let [class, grid, label] =
            ["class", "grid", "label"].map(|name| decoded(&entry(name).unwrap_or_default()));
        let name = label.as_str().filter(|label| !label.is_empty()).unwrap_or(&key).into();
        let class = class.as_str().unwrap_or("ScalarField").into();
        grid["shape"].is_array().then_some(Self { name, key, class, grid, dataset, row: None })
    }

    fn cells(&self) -> Vec<usize> {
        let lengths = self.grid["shape"].as_array().into_iter().flatten();
        lengths.map(|length| length.as_u64().unwrap_or(0) as usize).collect()
    }

    fn components(&self) -> usize {
        match &*self.class {
            "VectorField" => self.cells().len(),
            "Tensor2Field" => self.cells().len().pow(2),
            _ => 1,
        }
    }

    fn check(&self) -> Result<()> {
        let grid = self.grid["class"].as_str().unwrap_or("CartesianGrid");
        let fault = if !["UnitGrid", "CartesianGrid"].contains(&grid) || self.cells().len() > 3 {
            format!(
                "lies on py-pde's {}; move it to a CartesianGrid with `interpolate_to_grid`",
                excerpt(grid)
            )
        } else if self.class != "ScalarField" {
            format!("is a {} of py-pde's; save a scalar, as `to_scalar` gives", excerpt(&self.class))
        } else {
            return Ok(());
        };
        Err(Error::refused(format!("`{}` {fault}", excerpt(&self.name))))
    }
}

fn stored_members(description: &Value) -> Option<Vec<Member>> {
    let member = |key, parts: &Value| Member::described(key, "data".into(), |name| parts.get(name).cloned());
    let Value::Array(fields) = decoded(&description["fields"]) else {
        return Some(vec![member("data".into(), description)?]);
    };
    let mut next_row = 0;
    let placed = fields.iter().enumerate().map(|(n, parts)| {
        let member = Member { row: Some(next_row), ..member(format!("field_{n}"), parts)? };
        next_row += member.components();
        Some(member)
    });
    placed.collect()
}

/// If the user names an array, that alone decides whether the file is py-pde's.
fn saved_members(file: &File, name: Option<&str>) -> Vec<Member> {
    let member = |key: String| {
        let data = file.dataset(&key).ok()?;
        Member::described(key.clone(), key, |part| attribute(&data, part))
    };
    match name.filter(|name| file.dataset(name).is_ok()) {
        Some(name) => Vec::from_iter(member(name.into())),
        None => member("data".into())
            .into_iter()
            .chain((0..).map_while(|n| member(format!("field_{n}"))))
            .collect(),
    }
}

/// A storage may have room for more frames than it holds.
fn stored_times(file: &File) -> Option<Vec<f64>> {
    let mut times = file.dataset("times").ok()?.read_raw().ok()?;
    if let Some(count) = attribute(file, "data_length").and_then(|text| decoded(&text).as_u64()) {
        times.truncate(count as usize);
    }
    Some(times)
}

fn choose(mut members: Vec<Member>, name: Option<&str>, purpose: Purpose) -> Result<Member> {
    let labels: Vec<String> = members.iter().map(|member| member.name.clone()).collect();
    for member in &mut members {
        if labels.iter().filter(|&label| *label == member.name).count() > 1 {
            member.name = member.key.clone();
        }
    }
    let names: Vec<&str> = members.iter().map(|member| &*member.name).collect();
    let scalars: Vec<usize> = (0..members.len()).filter(|&n| members[n].class == "ScalarField").collect();
    let chosen = match name {
        Some(name) => {
            let by_key = || members.iter().position(|member| member.key == name);
            names.iter().position(|&own| own == name).or_else(by_key).ok_or_else(|| {
                Error::refused(format!(
                    "py-pde stored no field `{}`; {}",
                    excerpt(name),
                    suggestion(name, &names)
                ))
            })?
        }
        None if scalars.len() > 1 => {
            let key = if matches!(purpose, Purpose::Stack(_)) { "--name" } else { "`name`" };
            let listed = joined(scalars.iter().map(|&n| excerpt(names[n])), ", ");
            return Err(Error::refused(format!(
                "py-pde stored several fields; choose one with {key}: {listed}"
            )));
        }
        None => scalars.first().copied().unwrap_or(0),
    };
    members[chosen].check().map(|()| members.swap_remove(chosen))
}

/// `None` if py-pde did not write the file.
pub fn open(path: &Path, name: Option<&str>, purpose: Purpose) -> Result<Option<Field>> {
    let Ok(file) = open_to_read(path) else { return Ok(None) };
    let (members, times) =
        match attribute(&file, "field_attributes").and_then(|text| stored_members(&decoded(&text))) {
            Some(members) => (members, stored_times(&file)),
            None => (saved_members(&file, name), None),
        };
    drop(file);
    if members.is_empty() {
        return Ok(None);
    }
    let member = choose(members, name, purpose)?;
    let data = hdf5::open(path, Some(&member.dataset), purpose)?;
    let periodic = std::array::from_fn(|axis| member.grid["periodic"][axis] == true);
    let field = Field { data, row: member.row, times, cells: member.cells(), periodic };

    let (shape, least) =
        (field.data.shape(), field.times.iter().map(Vec::len).chain(field.row.map(|row| row + 1)));
    let fits = shape.strip_suffix(&field.cells[..]).is_some_and(|leading| {
        leading.len() == least.clone().count()
            && leading.iter().zip(least).all(|(&length, least)| length >= least)
    });
    if !fits {
        return Err(Error::refused(format!(
            "`{}` does not have the grid or the times that py-pde describes; save the file again",
            member.dataset
        )));
    }
    Ok(Some(field))
}

impl Field {
    /// Where a part of the member lies in the array.
    fn stored(&self, ranges: &[Range<usize>]) -> Vec<Range<usize>> {
        let (time, space) = ranges.split_at(usize::from(self.times.is_some()));
        [time, self.row.map(|row| row..row + 1).as_slice(), space].concat()
    }

    fn without_row(&self, values: ArrayD<f64>) -> ArrayD<f64> {
        if self.row.is_some() { values.remove_axis(Axis(usize::from(self.times.is_some()))) } else { values }
    }
}

impl Variable for Field {
    fn shape(&self) -> Vec<usize> {
        self.times.iter().map(Vec::len).chain(self.cells.clone()).collect()
    }

    fn dimensions(&self) -> Vec<Dimension> {
        let space = (0..self.cells.len()).map(|axis| Dimension::Space { axis, descending: false });
        self.times.iter().map(|_| Dimension::Time).chain(space).collect()
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        Ok(self.without_row(self.data.read(&self.stored(ranges))?))
    }

    fn read_imaginary(&self, ranges: &[Range<usize>]) -> Option<Result<ArrayD<f64>>> {
        Some(self.data.read_imaginary(&self.stored(ranges))?.map(|values| self.without_row(values)))
    }

    fn coordinates(&self, index: usize) -> Option<Vec<f64>> {
        self.times.clone().filter(|_| index == 0)
    }

    fn periodic(&self) -> [bool; 3] {
        self.periodic
    }
}

//! Data sets in HDF5 files, NetCDF-4 and halite's own output among them.

use std::ops::Range;
use std::path::Path;

use hdf5::types::{TypeDescriptor, VarLenArray};
use hdf5::{File, Group, Hyperslab, ObjectReference1, ReferencedObject, SliceOrIndex};
use ndarray::ArrayD;

use super::layout::shape_text;
use super::{Dimension, Layout, Variable, Wanted};
use crate::error::{Context, Error, Result};
use crate::grid::AXIS_NAMES;
use crate::text::{excerpt, joined, suggestion};

/// How far the search for a data set goes. Links can make a file's groups a loop.
const MAX_GROUPS: usize = 1000;

/// What NetCDF gives for a float that was never written.
const NETCDF_UNWRITTEN: f64 = 9.969_209_968_386_869e36;

pub struct Dataset {
    file: File,
    data: hdf5::Dataset,
}

/// A run may be writing the file, and many cluster file systems have no locks.
fn open_file(path: &Path) -> hdf5::Result<File> {
    File::with_options().with_fapl(|access| access.file_locking(false)).open(path)
}

/// The names at the root of a file; none if it cannot be read.
pub fn root_names(path: &Path) -> Vec<String> {
    open_file(path).and_then(|file| file.member_names()).unwrap_or_default()
}

impl Dataset {
    pub fn open(path: &Path, name: Option<&str>, wanted: Wanted) -> Result<Self> {
        let file = open_file(path)
            .or_refuse("this is not a whole HDF5, NetCDF-4 or .npy file; save the array as one of those")?;
        let data = match name {
            Some(name) => named(&file, name)?,
            None => only_fitting(&file, wanted)?,
        };
        if !is_numeric(&data) {
            return Err(Error::refused(format!(
                "`{}` does not hold real numbers of up to 64 bits; save floats",
                label(&data)
            )));
        }
        Ok(Self { file, data })
    }

    /// What a dimension scale's name and values say of its axis.
    fn dimension(&self, scale: &ObjectReference1) -> Option<Dimension> {
        let ReferencedObject::Dataset(scale) = self.file.dereference(scale).ok()? else { return None };
        let name = scale.name().rsplit('/').next()?.to_lowercase();
        let Some(axis) = AXIS_NAMES.iter().position(|&known| known == name) else {
            return ["time", "t"].contains(&&*name).then_some(Dimension::Time);
        };
        let descending = scale.read_slice_1d::<f64, _>(..2).is_ok_and(|first| first[0] > first[1]);
        Some(Dimension::Space { axis, descending })
    }

    fn attribute(&self, name: &str) -> Option<f64> {
        self.data.attr(name).ok()?.read_raw().ok()?.first().copied()
    }
}

impl Variable for Dataset {
    fn shape(&self) -> Vec<usize> {
        self.data.shape()
    }

    fn dimensions(&self) -> Vec<Dimension> {
        let scales = self
            .data
            .attr("DIMENSION_LIST")
            .and_then(|list| list.read_raw::<VarLenArray<ObjectReference1>>());
        let scales = scales.unwrap_or_default();
        let dimension = |axis: usize| self.dimension(scales.get(axis)?.first()?);
        (0..self.data.ndim()).map(|axis| dimension(axis).unwrap_or(Dimension::Unknown)).collect()
    }

    /// Unpacks as the CF conventions say; a missing value becomes NaN.
    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let part = Hyperslab::from(ranges.iter().cloned().map(SliceOrIndex::from).collect::<Vec<_>>());
        let mut values: ArrayD<f64> =
            self.data.read_slice(part).or_refuse(format_args!("cannot read `{}`", label(&self.data)))?;
        for missing in ["_FillValue", "missing_value"]
            .into_iter()
            .filter_map(|name| self.attribute(name))
            .chain([NETCDF_UNWRITTEN])
        {
            values.mapv_inplace(|value| if value == missing { f64::NAN } else { value });
        }
        if let Some(scale) = self.attribute("scale_factor") {
            values *= scale;
        }
        if let Some(offset) = self.attribute("add_offset") {
            values += offset;
        }
        Ok(values)
    }

    fn companion(&self, name: &str, frame: usize) -> Option<f64> {
        let values = self.file.dataset(&format!("{}_{name}", self.data.name())).ok()?;
        values.read_raw().ok()?.get(frame).copied()
    }
}

fn label(data: &hdf5::Dataset) -> String {
    data.name().trim_start_matches('/').to_owned()
}

fn is_numeric(data: &hdf5::Dataset) -> bool {
    use TypeDescriptor::{Boolean, Enum, Float, Integer, Unsigned};
    let descriptor = data.dtype().and_then(|dtype| dtype.to_descriptor());
    matches!(descriptor, Ok(Integer(_) | Unsigned(_) | Float(_) | Boolean | Enum(_)))
}

fn all_datasets(file: &File) -> Vec<hdf5::Dataset> {
    let mut groups: Vec<Group> = file.group("/").into_iter().collect();
    let mut next = 0;
    while next < groups.len() && groups.len() < MAX_GROUPS {
        groups.extend(groups[next].groups().unwrap_or_default());
        next += 1;
    }
    groups.iter().flat_map(|group| group.datasets().unwrap_or_default()).collect()
}

fn named(file: &File, name: &str) -> Result<hdf5::Dataset> {
    file.dataset(name).map_err(|_| {
        let names: Vec<String> = all_datasets(file).iter().take(50).map(label).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        Error::refused(format!("there is no variable `{}`; {}", excerpt(name), suggestion(name, &names)))
    })
}

fn only_fitting(file: &File, wanted: Wanted) -> Result<hdf5::Dataset> {
    let fits = |data: &hdf5::Dataset| {
        Layout::of(&Dataset { file: file.clone(), data: data.clone() }, wanted).is_some()
    };
    // A list with a class holds the coordinates of an axis.
    let arrays = all_datasets(file).into_iter().filter(|data| data.ndim() > 1 || data.attr("CLASS").is_err());
    let (mut fit, mut others): (Vec<_>, Vec<_>) = arrays.partition(|data| is_numeric(data) && fits(data));
    others.retain(|data| data.ndim() > 1);
    let listed = |all: &[hdf5::Dataset]| {
        joined(all.iter().take(20).map(|data| format!("{} {}", label(data), shape_text(&data.shape()))), ", ")
    };
    match (fit.len(), others.len()) {
        (1, _) => Ok(fit.remove(0)),
        // The caller says what is wrong with the one array that can be meant.
        (0, 1) => Ok(others.remove(0)),
        (0, _) => Err(Error::refused(format!(
            "no variable has the grid's shape, {} with x last; the file has {}",
            shape_text(&wanted.grid.file_shape()),
            if others.is_empty() { "no array with that many axes".into() } else { listed(&others) }
        ))),
        _ => Err(Error::refused(format!("several variables fit; choose one with `name`: {}", listed(&fit)))),
    }
}

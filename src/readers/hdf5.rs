//! Data sets in HDF5 files, NetCDF-4 and halite's own output among them.

use std::ops::Range;
use std::path::Path;

use hdf5::types::{
    FixedAscii, FixedUnicode, FloatSize, TypeDescriptor, VarLenArray, VarLenAscii, VarLenUnicode,
};
use hdf5::{File, Group, H5Type, Hyperslab, ObjectReference1, ReferencedObject, SliceOrIndex};
use ndarray::ArrayD;

use super::Attribute;
use super::cf::{Element, Stored};
use super::choice::Catalog;
use crate::error::{Context, Result};

/// How far the search for a data set goes. Links can make a file's groups a loop.
const MAX_GROUPS: usize = 1000;
/// Room for the longest descriptions of coordinate systems.
const MAX_TEXT_BYTES: usize = 1 << 14;
/// How NetCDF-4 marks a dimension that has no coordinates.
const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";

pub struct Datasets(File);

pub struct Dataset {
    file: File,
    data: hdf5::Dataset,
}

/// A run may be writing the file, and many cluster file systems have no locks.
pub fn open_to_read(path: &Path) -> hdf5::Result<File> {
    File::with_options().with_fapl(|access| access.file_locking(false)).open(path)
}

/// The names at the root of a file; none if it cannot be read.
pub fn root_names(path: &Path) -> Vec<String> {
    open_to_read(path).and_then(|file| file.member_names()).unwrap_or_default()
}

impl Datasets {
    pub fn open(path: &Path) -> Result<Self> {
        open_to_read(path).map(Self).or_refuse(
            "this is not a whole HDF5, NetCDF, .npy, GeoTIFF, PNG or text file; save the array as one of those",
        )
    }
}

impl Catalog for Datasets {
    type Entry = Dataset;

    fn named(&self, name: &str) -> Option<Dataset> {
        Some(Dataset { file: self.0.clone(), data: self.0.dataset(name).ok()? })
    }

    fn all(&self) -> Vec<Dataset> {
        let mut groups: Vec<Group> = self.0.group("/").into_iter().collect();
        let mut next = 0;
        while next < groups.len() && groups.len() < MAX_GROUPS {
            groups.extend(groups[next].groups().unwrap_or_default());
            next += 1;
        }
        let all = groups.iter().flat_map(|group| group.datasets().unwrap_or_default());
        all.map(|data| Dataset { file: self.0.clone(), data }).collect()
    }
}

impl Stored for Dataset {
    fn name(&self) -> String {
        self.data.name().trim_start_matches('/').to_owned()
    }

    fn shape(&self) -> Vec<usize> {
        self.data.shape()
    }

    fn element(&self) -> Option<Element> {
        Some(match self.data.dtype().ok()?.to_descriptor().ok()? {
            TypeDescriptor::Integer(bytes) => Element::Signed { bits: 8 * bytes as i32 },
            TypeDescriptor::Unsigned(bytes) => Element::Unsigned { bits: 8 * bytes as i32 },
            TypeDescriptor::Float(FloatSize::U4) => Element::Single,
            TypeDescriptor::Float(_) | TypeDescriptor::Boolean | TypeDescriptor::Enum(_) => {
                Element::OtherReal
            }
            _ => return None,
        })
    }

    fn attribute_names(&self) -> Vec<String> {
        self.data.attr_names().unwrap_or_default()
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        let stored = self.data.attr(name).ok()?;
        match stored.dtype().ok()?.to_descriptor().ok()? {
            TypeDescriptor::FixedAscii(_) => text(&stored, FixedAscii::<MAX_TEXT_BYTES>::as_bytes),
            TypeDescriptor::FixedUnicode(_) => text(&stored, FixedUnicode::<MAX_TEXT_BYTES>::as_bytes),
            TypeDescriptor::VarLenAscii => text(&stored, VarLenAscii::as_bytes),
            TypeDescriptor::VarLenUnicode => text(&stored, VarLenUnicode::as_bytes),
            _ => stored.read_raw().ok().map(Attribute::Numbers),
        }
    }

    fn axis(&self, index: usize) -> Option<(String, Option<Self>)> {
        let scales =
            self.data.attr("DIMENSION_LIST").ok()?.read_raw::<VarLenArray<ObjectReference1>>().ok()?;
        let ReferencedObject::Dataset(data) = self.file.dereference(scales.get(index)?.first()?).ok()? else {
            return None;
        };
        let scale = Self { file: self.file.clone(), data };
        let name = scale.name().rsplit('/').next()?.to_owned();
        Some((name, Some(scale).filter(|scale| !scale.text("NAME").starts_with(BARE_DIMENSION))))
    }

    fn is_coordinate(&self) -> bool {
        self.data.ndim() <= 1 && self.data.attr("CLASS").is_ok()
    }

    fn sibling(&self, name: &str) -> Option<Self> {
        let path = self.data.name();
        let data = self.file.dataset(&format!("{}/{name}", path.rsplit_once('/')?.0)).ok()?;
        Some(Self { file: self.file.clone(), data })
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let part = Hyperslab::from(ranges.iter().cloned().map(SliceOrIndex::from).collect::<Vec<_>>());
        let values = if ranges.is_empty() { self.data.read_dyn() } else { self.data.read_slice(part) };
        values.or_refuse(format_args!("cannot read `{}`", self.name()))
    }
}

fn text<T: H5Type>(stored: &hdf5::Attribute, bytes: fn(&T) -> &[u8]) -> Option<Attribute> {
    let texts = (stored.size() == 1).then(|| stored.read_raw::<T>().ok())??;
    Some(Attribute::Text(String::from_utf8_lossy(bytes(texts.first()?)).into()))
}

//! Data sets in HDF5 files, NetCDF-4 and halite's own output among them.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::rc::Rc;

use hdf5::dataset::Layout;
use hdf5::types::{
    FixedAscii, FixedUnicode, FloatSize, TypeDescriptor, VarLenArray, VarLenAscii, VarLenUnicode,
};
use hdf5::{File, Group, H5Type, Hyperslab, Location, ObjectReference1, ReferencedObject, SliceOrIndex};
use ndarray::ArrayD;

use super::attribute::{Attribute, Attributes};
use super::cf::{Cf, Element, Stored};
use super::choice::{Catalog, Purpose, choose};
use super::hdf5_filters::{filters, register_zstandard};
use super::virtual_sources::missing_source;
use halite_base::version::refuse_newer;
use halite_base::{Context, Error, Result};

/// How far the search for a data set goes.
const MAX_GROUPS: usize = 1000;
/// Room for the longest descriptions of coordinate systems.
const MAX_TEXT_BYTES: usize = 1 << 14;
/// How NetCDF-4 marks a dimension that has no coordinates.
const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable";
/// For the inflated chunks of one field.
const MAX_CACHE_BYTES: usize = 256 << 20;
/// A prime, as HDF5 advises, well above the chunks in a row.
const CACHE_SLOTS: usize = 100_003;

#[derive(Clone)]
struct Datasets {
    file: File,
    /// By `identity`. HDF5 searches the whole file for the path of a dimension's scale.
    scale_paths: Rc<RefCell<HashMap<String, String>>>,
    /// The name of an object whose format the library does not know.
    too_new: Rc<Cell<Option<String>>>,
}

pub struct Dataset {
    home: Datasets,
    data: hdf5::Dataset,
    path: String,
}

/// A run may be writing the file, and many cluster file systems have no locks.
pub fn open_to_read(path: &Path) -> hdf5::Result<File> {
    open_with_cache(path, None)
}

fn open_with_cache(path: &Path, cache_bytes: Option<usize>) -> hdf5::Result<File> {
    // A damaged file can crash the library, and then only this line names it.
    log::debug!("opening {} with the HDF5 library", path.display());
    register_zstandard();
    let mut options = File::with_options();
    options.fapl().file_locking(false);
    if let Some(bytes) = cache_bytes {
        options.fapl().chunk_cache(CACHE_SLOTS, bytes, 0.0);
    }
    if path.to_str().is_some() {
        return options.open(path);
    }
    // The crate takes only names in UTF-8, which the name of a descriptor always is.
    let file = std::fs::File::open(path)
        .map_err(|error| format!("{error}, errno {}", error.raw_os_error().unwrap_or(0)))?;
    options.open(format!("/dev/fd/{}", file.as_raw_fd()))
}

/// The names at the root of a file; none if it cannot be read.
pub fn root_names(path: &Path) -> Vec<String> {
    open_to_read(path).and_then(|file| file.member_names()).unwrap_or_default()
}

/// An attribute of a file's root, as halite writes them.
pub fn root_text(path: &Path, name: &str) -> Option<String> {
    Some(open_to_read(path).ok()?.attr(name).ok()?.read_scalar::<VarLenUnicode>().ok()?.to_string())
}

/// The numbers of an attribute or a data set at a file's root, if halite wrote that file.
pub fn root_numbers(path: &Path, name: &str) -> Option<Vec<f64>> {
    let file = open_to_read(path).ok().filter(|file| file.attr("halite_version").is_ok())?;
    file.attr(name).and_then(|stored| stored.read_raw()).or_else(|_| file.dataset(name)?.read_raw()).ok()
}

pub fn open(path: &Path, name: Option<&str>, purpose: Purpose) -> Result<Cf<Dataset>> {
    let file = Datasets::open(path, None)?;
    let variable = choose(&file, name, purpose);
    // The search passes over what it cannot open, which may be the very array that was meant.
    let variable = file.too_new.take().map_or(variable, |name| Err(too_new(&format!("`{name}`"))))?;
    drop(file);
    if variable.0.is_unwritten() {
        return Err(Error::refused(format!(
            "`{}` has a shape, but no values were ever written to it; save the file again",
            variable.0.name()
        )));
    }
    if let Some(source) = missing_source(&variable.0.data) {
        return Err(Error::refused(format!(
            "`{}` is a virtual data set whose source, {source}, is missing; copy that file along with this one",
            variable.0.name()
        )));
    }
    let dimensions = match purpose {
        Purpose::Field(wanted) | Purpose::Wave(wanted) => wanted.grid.dimensions,
        Purpose::Stack(_) => 3,
        _ => return Ok(variable),
    };
    let Some(bytes) = variable.0.cache_bytes(dimensions) else { return Ok(variable) };
    // The cache is sized when a file is first opened, so all of it must be closed.
    drop(variable);
    choose(&Datasets::open(path, Some(bytes))?, name, purpose)
}

/// A variable of a file that is already open.
pub fn choose_in(file: File, name: Option<&str>, purpose: Purpose) -> Result<Cf<Dataset>> {
    choose(&Datasets { file, scale_paths: Rc::default(), too_new: Rc::default() }, name, purpose)
}

fn is_too_new(error: &hdf5::Error) -> bool {
    error.stack().is_some_and(|causes| causes.iter().any(|cause| cause.desc().contains("version number")))
}

fn too_new(what: &str) -> Error {
    let (major, minor, release) = hdf5::library_version();
    Error::refused(format!(
        "{what} is in a newer format than halite's HDF5 library, {major}.{minor}.{release}, reads; save it in an older \
         one, as with h5py's `libver=\"earliest\"`, or build halite with a newer library"
    ))
}

/// The same for every link to one object. HDF5's own token cannot be hashed.
fn identity(object: &Location) -> Option<String> {
    object.loc_info().ok().map(|info| format!("{} {:?}", info.fileno, info.token))
}

impl Datasets {
    fn entry(&self, data: hdf5::Dataset) -> Dataset {
        Dataset { home: self.clone(), path: data.name(), data }
    }

    fn opened<T>(&self, name: &str, object: hdf5::Result<T>) -> Option<T> {
        if object.as_ref().is_err_and(is_too_new) {
            self.too_new.set(Some(name.into()));
        }
        object.ok()
    }

    /// Opened by name, as HDF5 must otherwise search the whole file for each one's path.
    fn members<T>(&self, group: &Group, open: fn(&Group, &str) -> hdf5::Result<T>) -> Vec<T> {
        group
            .member_names()
            .iter()
            .flatten()
            .filter_map(|name| self.opened(name, open(group, name)))
            .collect()
    }

    fn open(path: &Path, cache_bytes: Option<usize>) -> Result<Self> {
        let file = match open_with_cache(path, cache_bytes) {
            Err(error) if is_too_new(&error) => return Err(too_new("this is not a whole HDF5 file, or it")),
            file => file.or_refuse("this is not a whole HDF5 file; copy or save it again")?,
        };
        let version = file.attr("halite_version").and(file.attr("format_version"));
        refuse_newer("it", version.and_then(|version| version.read_scalar()).ok())?;
        Ok(Self { file, scale_paths: Rc::default(), too_new: Rc::default() })
    }
}

impl Catalog for Datasets {
    type Entry = Dataset;

    fn named(&self, name: &str) -> Option<Dataset> {
        self.opened(name, self.file.dataset(name)).map(|data| self.entry(data))
    }

    fn all(&self) -> Vec<Dataset> {
        let mut seen = HashSet::new();
        let mut is_new = |object: &Location| identity(object).is_none_or(|key| seen.insert(key));
        let mut groups: Vec<Group> = self.file.group("/").into_iter().filter(|root| is_new(root)).collect();
        let mut next = 0;
        while next < groups.len() && groups.len() < MAX_GROUPS {
            groups
                .extend(self.members(&groups[next], Group::group).into_iter().filter(|group| is_new(group)));
            next += 1;
        }
        let all = groups.iter().flat_map(|group| self.members(group, Group::dataset));
        all.filter(|data| is_new(data)).map(|data| self.entry(data)).collect()
    }
}

impl Dataset {
    fn values<T: H5Type>(&self, ranges: &[Range<usize>]) -> Result<ArrayD<T>> {
        let part = Hyperslab::from(ranges.iter().cloned().map(SliceOrIndex::from).collect::<Vec<_>>());
        let values = if ranges.is_empty() { self.data.read_dyn() } else { self.data.read_slice(part) };
        let is_failure = values.is_err();
        match is_failure
            .then(|| filters(&self.data).into_iter().find(|filter| !filter.is_available))
            .flatten()
        {
            Some(filter) => Err(Error::refused(format!(
                "`{}` is compressed with the HDF5 filter `{}` (number {}), which halite does not have; save it with \
                 gzip, as with `h5repack -f GZIP=4`, or set HDF5_PLUGIN_PATH to the filter's folder",
                self.name(),
                filter.name,
                filter.number
            ))),
            None => values.or_refuse(format_args!("cannot read `{}`", self.name())),
        }
    }

    /// A virtual data set has its values elsewhere, and one with no frame yet needs none.
    fn is_unwritten(&self) -> bool {
        matches!(self.data.layout(), Layout::Contiguous | Layout::Chunked)
            && !self.shape().contains(&0)
            && self.data.storage_size() == 0
    }

    /// Room for the two rows of compressed chunks that a slab may straddle, whichever way slabs run, so
    /// that each chunk is inflated once.
    fn cache_bytes(&self, dimensions: usize) -> Option<usize> {
        let chunk = self.data.chunk().filter(|_| !filters(&self.data).is_empty())?;
        let counts = self.shape().into_iter().zip(&chunk).map(|(length, &side)| length.div_ceil(side.max(1)));
        let mut counts: Vec<usize> = counts.rev().take(dimensions).collect();
        counts.sort_unstable();
        let factors = counts.into_iter().skip(1).chain(chunk);
        Some(factors.fold(2 * self.data.dtype().ok()?.size(), usize::saturating_mul).min(MAX_CACHE_BYTES))
    }
}

impl Attributes for Dataset {
    fn attribute_names(&self) -> Vec<String> {
        self.data.attr_names().unwrap_or_default()
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        let stored = self.data.attr(name).ok()?;
        match texts(&stored) {
            Some(mut texts) => texts.pop().filter(|_| texts.is_empty()).map(Attribute::Text),
            None => stored.read_raw().ok().map(Attribute::Numbers),
        }
    }

    fn is_float_attribute(&self, name: &str) -> bool {
        matches!(
            self.data.attr(name).and_then(|stored| stored.dtype()?.to_descriptor()),
            Ok(TypeDescriptor::Float(_))
        )
    }
}

impl Stored for Dataset {
    fn name(&self) -> String {
        self.path.trim_start_matches('/').to_owned()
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

    fn axis(&self, index: usize) -> Option<(String, Option<Self>)> {
        let scales =
            self.data.attr("DIMENSION_LIST").ok()?.read_raw::<VarLenArray<ObjectReference1>>().ok()?;
        let ReferencedObject::Dataset(data) = self.home.file.dereference(scales.get(index)?.first()?).ok()?
        else {
            return None;
        };
        let path =
            self.home.scale_paths.borrow_mut().entry(identity(&data)?).or_insert_with(|| data.name()).clone();
        let scale = Self { home: self.home.clone(), data, path };
        let name = scale.name().rsplit('/').next()?.to_owned();
        Some((name, Some(scale).filter(|scale| !scale.text("NAME").starts_with(BARE_DIMENSION))))
    }

    fn label(&self, index: usize) -> Option<String> {
        texts(&self.data.attr("DIMENSION_LABELS").ok()?)?.into_iter().nth(index)
    }

    fn is_coordinate(&self) -> bool {
        self.data.ndim() <= 1 && self.data.attr("CLASS").is_ok()
    }

    fn sibling(&self, name: &str) -> Option<Self> {
        self.home.named(&format!("{}/{name}", self.path.rsplit_once('/')?.0))
    }

    fn is_complex(&self) -> bool {
        let Ok(TypeDescriptor::Compound(parts)) = self.data.dtype().and_then(|kind| kind.to_descriptor())
        else {
            return false;
        };
        parts
            .fields
            .iter()
            .map(|part| (&*part.name, matches!(part.ty, TypeDescriptor::Float(_))))
            .eq([("r", true), ("i", true)])
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        if self.is_complex() {
            Ok(self.values(ranges)?.mapv(|value: Parts| value.r))
        } else {
            self.values(ranges)
        }
    }

    fn read_imaginary(&self, ranges: &[Range<usize>]) -> Option<Result<ArrayD<f64>>> {
        self.is_complex().then(|| Ok(self.values(ranges)?.mapv(|value: Parts| value.i)))
    }
}

/// As h5py saves a complex number.
#[repr(C)]
#[derive(Clone, Copy, H5Type)]
struct Parts {
    r: f64,
    i: f64,
}

/// None unless the attribute holds text.
fn texts(stored: &hdf5::Attribute) -> Option<Vec<String>> {
    fn read<T: H5Type>(stored: &hdf5::Attribute, bytes: fn(&T) -> &[u8]) -> Option<Vec<String>> {
        Some(stored.read_raw().ok()?.iter().map(|text| String::from_utf8_lossy(bytes(text)).into()).collect())
    }
    match stored.dtype().ok()?.to_descriptor().ok()? {
        TypeDescriptor::FixedAscii(_) => read(stored, FixedAscii::<MAX_TEXT_BYTES>::as_bytes),
        TypeDescriptor::FixedUnicode(_) => read(stored, FixedUnicode::<MAX_TEXT_BYTES>::as_bytes),
        TypeDescriptor::VarLenAscii => read(stored, VarLenAscii::as_bytes),
        TypeDescriptor::VarLenUnicode => read(stored, VarLenUnicode::as_bytes),
        _ => None,
    }
}

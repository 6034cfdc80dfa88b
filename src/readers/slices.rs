//! A folder or pattern of numbered files, as one array with a leading axis.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ndarray::{ArrayD, Axis};

use super::layout::shape_text;
use super::placement::Placement;
use super::variable::{Dimension, Variable};
use halite_base::{Context, Error, Result};

/// What counts as a slice in a folder. A pattern may match any format.
const SLICE_EXTENSIONS: [&str; 4] = ["tif", "tiff", "png", "npy"];
/// What programs leave beside a raster.
const SIDECAR_EXTENSIONS: [&str; 8] = ["xml", "msk", "ovr", "prj", "tfw", "pgw", "wld", "log"];

type Open = Box<dyn Fn(&Path) -> Result<Box<dyn Variable>>>;

/// Whether a path is a folder, or has wildcards in its last part and is no file's own name.
pub fn names_slices(path: &Path) -> bool {
    path.is_dir() || (!path.exists() && pattern_of(path).0.contains(['*', '?', '[']))
}

pub fn has_slices(path: &Path) -> bool {
    names_slices(path) && matching_names(path).is_ok()
}

/// With `%04d` and its like as `*`, and what stands before and after that number.
fn pattern_of(path: &Path) -> (String, Option<[&str; 2]>) {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let ends = name.split_once('%').and_then(|(start, rest)| {
        Some([start, rest.trim_start_matches(|letter: char| letter.is_ascii_digit()).strip_prefix('d')?])
    });
    (ends.map_or(name.into(), |ends| ends.join("*")), ends)
}

/// Whether a name has more than digits in the place of `%d`, as the previews that scanners leave among slices do.
fn lacks_number(name: &str, [start, end]: [&str; 2]) -> bool {
    let middle = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    middle.is_some_and(|middle| middle.parse::<u64>().is_err())
}

/// The slices, in the order of their numbers.
pub fn list(path: &Path) -> Result<Vec<PathBuf>> {
    let (folder, names) = matching_names(path)?;
    Ok(in_numbered_order(&names)?.into_iter().map(|name| folder.join(name)).collect())
}

/// At least one, sorted, with their folder.
fn matching_names(path: &Path) -> Result<(&Path, Vec<String>)> {
    let (pattern_text, ends) = pattern_of(path);
    let (folder, pattern) = match path.is_dir() {
        true => (path, None),
        false => {
            let folder =
                path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
            (folder, Some(glob::Pattern::new(&pattern_text).or_refuse("this is no valid pattern")?))
        }
    };
    let is_slice = |name: &String| {
        let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
        !name.starts_with('.')
            && match &pattern {
                Some(pattern) => {
                    pattern.matches(name)
                        && !ends.is_some_and(|ends| lacks_number(name, ends))
                        && !SIDECAR_EXTENSIONS.contains(&&*extension)
                }
                None => SLICE_EXTENSIONS.contains(&&*extension),
            }
    };
    let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.or_refuse("cannot list the folder (paths are relative to the case file)")?;
    let mut names: Vec<String> =
        entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).filter(is_slice).collect();
    if names.is_empty() {
        return Err(Error::refused(match pattern {
            Some(_) => "no file matches this pattern (paths are relative to the case file)",
            None => "this folder has no TIFF, PNG or .npy slices; name the file that holds the values",
        }));
    }
    names.sort();
    Ok((folder, names))
}

/// The names must differ in one number alone, which must rise in even steps.
fn in_numbered_order(names: &[String]) -> Result<Vec<&str>> {
    let [first, .., last] = names else { return Ok(vec![&names[0]]) };
    let shared = first
        .char_indices()
        .zip(last.chars())
        .find(|((_, a), b)| a != b)
        .map_or(first.len(), |found| found.0.0);
    let is_digit = |letter: char| letter.is_ascii_digit();
    let start = first[..shared].trim_end_matches(is_digit);
    let end = first[start.len()..].trim_start_matches(is_digit);
    let mut numbered = Vec::new();
    for name in names {
        let number = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)?.parse::<u64>().ok());
        numbered.push((number.ok_or_else(|| {
            let other = if name == first { last } else { name };
            Error::refused(format!(
                "`{first}` and `{other}` differ in more than one number; choose the slices with a pattern, such as `slice_%d.tif`"
            ))
        })?, &**name));
    }
    numbered.sort_unstable();
    let step = numbered.windows(2).map(|pair| pair[1].0 - pair[0].0).min().unwrap_or(1);
    match numbered.windows(2).find(|pair| pair[1].0 - pair[0].0 != step.max(1)) {
        Some(pair) => Err(Error::refused(format!(
            "the slices' numbers do not rise evenly from `{}` to `{}`; add any that are missing, or number them anew",
            pair[0].1, pair[1].1
        ))),
        None => Ok(numbered.into_iter().map(|slice| slice.1).collect()),
    }
}

pub struct Slices {
    paths: Vec<PathBuf>,
    open: Open,
    first: Box<dyn Variable>,
    /// A slice may be asked for slab by slab.
    latest: RefCell<Option<(usize, Box<dyn Variable>)>>,
}

impl Slices {
    pub fn open(path: &Path, open: Open) -> Result<Self> {
        let paths = list(path)?;
        let first = open(&paths[0]).map_err(|error| error.prefixed(paths[0].display()))?;
        Ok(Self { paths, open, first, latest: RefCell::default() })
    }

    fn read_slice(&self, index: usize, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let slice = match self.latest.take().filter(|latest| latest.0 == index) {
            Some((_, slice)) => slice,
            None => (self.open)(&self.paths[index])?,
        };
        if slice.shape() != self.first.shape() || slice.dimensions() != self.first.dimensions() {
            return Err(Error::refused(format!(
                "its shape, {}, or its axes differ from those of the first slice, {}; save all slices alike",
                shape_text(&slice.shape()),
                shape_text(&self.first.shape())
            )));
        }
        if slice.read_imaginary(&vec![0..0; ranges.len()]).is_some() {
            return Err(Error::refused("slices may not be complex; save the wave as one array"));
        }
        let values = slice.read(ranges);
        self.latest.replace(Some((index, slice)));
        values
    }
}

impl Variable for Slices {
    fn shape(&self) -> Vec<usize> {
        [vec![self.paths.len()], self.first.shape()].concat()
    }

    /// Plain pictures are stacked as the pages of one TIFF file are.
    fn dimensions(&self) -> Vec<Dimension> {
        let own = self
            .first
            .dimensions()
            .into_iter()
            .map(|own| if self.first.is_plain_picture() { Dimension::Unknown } else { own });
        [Dimension::Unknown].into_iter().chain(own).collect()
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let mut values = ArrayD::zeros(ranges.iter().map(Range::len).collect::<Vec<_>>());
        for (index, mut slice) in ranges[0].clone().zip(values.axis_iter_mut(Axis(0))) {
            slice.assign(
                &self
                    .read_slice(index, &ranges[1..])
                    .map_err(|error| error.prefixed(self.paths[index].display()))?,
            );
        }
        Ok(values)
    }

    fn periodic(&self) -> [bool; 3] {
        self.first.periodic()
    }

    fn check_axis(&self, index: usize) -> Result<()> {
        index.checked_sub(1).map_or(Ok(()), |index| self.first.check_axis(index))
    }

    fn placement(&self, axes: [usize; 2]) -> Result<Placement> {
        if axes.contains(&0) {
            Ok(Placement::default())
        } else {
            self.first.placement(axes.map(|index| index - 1))
        }
    }
}

//! ESRI ASCII grids: a header of keys and values, then rows from the north.

use std::collections::BTreeMap;
use std::path::Path;

use super::cells::{DecimalMarks, Separator, content, number};
use super::lines::lines;
use super::packing::as_stored_in_f32;
use super::placement::{Georeference, MapAxis};
use super::raster::{Metadata, Raster};
use super::whole::WholeGrid;
use halite_base::text::{excerpt, suggestion};
use halite_base::{Error, Result};
use halite_grid::{AXIS_NAMES, X, Y};

const KEYS: [&str; 10] = [
    "ncols",
    "nrows",
    "xllcorner",
    "yllcorner",
    "xllcenter",
    "yllcenter",
    "cellsize",
    "dx",
    "dy",
    "nodata_value",
];
/// How far down the header may start.
const MAX_TITLE_LINES: usize = 30;
/// The format's own default.
const NO_DATA: f64 = -9999.0;

/// Spreadsheets put tabs or semicolons between values.
fn words(line: &str) -> impl Iterator<Item = &str> {
    content(line)
        .split(|letter: char| letter.is_whitespace() || letter == ';')
        .filter(|word| !word.is_empty())
}

/// The key that a line starts with, in the spelling of `KEYS`, and the rest.
fn entry(line: &str) -> (String, &str) {
    let line = content(line).trim();
    let (key, rest) =
        line.split_at(line.find([' ', '\t', '\u{A0}', ';', ',', '=', ':']).unwrap_or(line.len()));
    let key = key.to_lowercase().replace("centre", "center");
    let is_separator = |letter: char| letter.is_whitespace() || ";,=:".contains(letter);
    let value = rest.trim_start_matches(is_separator);
    // After another separator, as in `cellsize ,5`, a comma is a decimal mark.
    let separators = rest[..rest.len() - value.len()]
        .strip_suffix(',')
        .filter(|before| !before.is_empty() && !before.contains(','));
    let rest = separators.map_or(value, |before| &rest[before.len()..]).trim_end_matches(is_separator);
    (if key == "nodata" { "nodata_value".into() } else { key }, rest)
}

/// Whether the text has a header's size in it. Any other key could be a table's title.
pub fn is_grid(path: &Path) -> Result<bool> {
    for line in lines(path)?.take(MAX_TITLE_LINES + KEYS.len()) {
        if KEYS[..2].contains(&&*entry(&line?.1).0) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn open(path: &Path, file_bytes: u64) -> Result<Raster> {
    let mut lines = lines(path)?.peekable();
    let (mut header, mut marks) = (Header::default(), DecimalMarks::default());
    while let Some(line) = lines.next_if(|line| !line.as_ref().is_ok_and(|line| header.ends_at(&line.1))) {
        let (line, text) = line?;
        header.add(&text).map_err(|error| error.prefixed(format_args!("line {line}")))?;
        let (key, value) = entry(&text);
        if KEYS.contains(&&*key) {
            marks.note(line, value);
        }
    }
    let size = [header.count("ncols")?, header.count("nrows")?];
    // A value takes at least a digit and a space.
    if size[X].saturating_mul(size[Y]) as u64 > file_bytes / 2 {
        return Err(too_few(size));
    }
    let map_axes = [header.map_axis(X, size[X])?, header.map_axis(Y, size[Y])?];
    let no_data = header.0.get("nodata_value").copied().unwrap_or(NO_DATA);
    let values = WholeGrid::new(size, move || read_values(lines, size, no_data, marks));
    let georeference = Some(Georeference { map_axes, descending: [false, true] });
    Raster::open(path, Box::new(values), Metadata { georeference, ..Metadata::default() })
}

#[derive(Default)]
struct Header(BTreeMap<String, f64>);

impl Header {
    fn ends_at(&self, line: &str) -> bool {
        let starts_row = |word: &str| {
            number(word).is_some()
                || word.starts_with(|letter: char| letter.is_ascii_digit() || letter == '-')
        };
        !self.0.is_empty() && words(line).next().is_some_and(starts_row)
    }

    fn add(&mut self, line: &str) -> Result<()> {
        let (key, text) = entry(line);
        let is_known = KEYS.contains(&&*key);
        if key.is_empty() || (!is_known && self.0.is_empty()) {
            return Ok(());
        }
        let fault = match number(text) {
            _ if !is_known => {
                format!("`{}` is no key of the header; {}", excerpt(&key), suggestion(&key, &KEYS))
            }
            _ if self.0.contains_key(&key) => format!("`{key}` is given twice; keep one"),
            Some(value) if value.is_finite() || key == "nodata_value" => {
                self.0.insert(key, value);
                return Ok(());
            }
            _ => format!("`{key}` is `{}`; give one plain number", excerpt(text)),
        };
        Err(Error::refused(fault))
    }

    fn count(&self, key: &str) -> Result<usize> {
        let count = self.0.get(key).filter(|&&count| count >= 1.0 && count.fract() == 0.0);
        let fault = || Error::refused(format!("the header needs `{key}`, a whole number above zero"));
        count.map(|&count| count as usize).ok_or_else(fault)
    }

    /// The value of one of two keys, and whether it is the first.
    fn either(&self, first: &str, second: &str) -> Result<(f64, bool)> {
        match (self.0.get(first), self.0.get(second)) {
            (Some(&value), None) => Ok((value, true)),
            (None, Some(&value)) => Ok((value, false)),
            _ => Err(Error::refused(format!("the header needs exactly one of `{first}` and `{second}`"))),
        }
    }

    fn map_axis(&self, axis: usize, cells: usize) -> Result<MapAxis> {
        let name = AXIS_NAMES[axis];
        let (step, _) = self.either("cellsize", &format!("d{name}"))?;
        let (start, is_corner) = self.either(&format!("{name}llcorner"), &format!("{name}llcenter"))?;
        MapAxis::stated(if is_corner { start + step / 2.0 } else { start }, step, cells, "")
    }
}

/// Rows may be broken over lines in any way.
fn read_values(
    lines: impl Iterator<Item = Result<(usize, String)>>,
    size: [usize; 2],
    no_data: f64,
    mut marks: DecimalMarks,
) -> Result<Vec<f64>> {
    let [columns, rows] = size;
    // Grids are often printed from f32, with other digits in the header than in the rows.
    let [_, single] = as_stored_in_f32(no_data);
    let has_no_data =
        |value: f64| value == no_data || (single != 0.0 && as_stored_in_f32(value)[1] == single);
    let mut separator = Separator::Spaces;
    let mut values = Vec::with_capacity(columns * rows);
    let mut lines_are_columns = columns != rows && columns > 1 && rows > 1;
    for line in lines {
        let ((line, text), before) = (line?, values.len());
        let refuse = |cause: String| Error::refused(format!("line {line}: {cause}"));
        for word in words(&text) {
            let value = number(word).ok_or_else(|| {
                refuse(format!("`{}` is not a number; put spaces between plain numbers", excerpt(word)))
            })?;
            if values.len() == columns * rows {
                return Err(refuse(format!(
                    "there are more values than the header's {columns} by {rows}; correct `ncols` and `nrows`"
                )));
            }
            marks.note(line, word);
            values.push(if has_no_data(value) { f64::NAN } else { value });
        }
        if content(&text).contains(';') {
            separator = Separator::Semicolon;
        }
        lines_are_columns &= [0, rows].contains(&(values.len() - before));
    }
    if values.len() < columns * rows {
        return Err(too_few(size));
    }
    if lines_are_columns && columns % rows != 0 {
        return Err(Error::refused(format!(
            "every line has {rows} values, but `ncols` is {columns}; swap `ncols` and `nrows`"
        )));
    }
    marks.check(separator).map(|()| values)
}

fn too_few([columns, rows]: [usize; 2]) -> Error {
    Error::refused(format!(
        "the file ends before the header's {columns} by {rows} values do; copy or save it again"
    ))
}

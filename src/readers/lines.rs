//! The lines of a text file.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use halite_base::{Context, Error, Result};

/// Each line with its number, from 1. Only numbers are taken from them, so stray bytes may become U+FFFD.
pub fn lines(path: &Path) -> Result<impl Iterator<Item = Result<(usize, String)>> + use<>> {
    let file = File::open(path).or_refuse("cannot read the file")?;
    let text =
        DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(file);
    let lines = BufReader::new(text).lines().flat_map(|line| match line {
        Ok(line) if line.contains('\r') => line.split('\r').map(|line| Ok(line.into())).collect(),
        line => vec![line],
    });
    Ok(lines.zip(1..).map(|(line, number)| match line.or_refuse("cannot read the file")? {
        line if line.contains('\0') => Err(Error::refused(format!(
            "line {number} is not text, and this is not a whole HDF5, NetCDF, .npy, TIFF or PNG file; save the \
             values as one of those, or as UTF-8 text"
        ))),
        line => Ok((number, line)),
    }))
}

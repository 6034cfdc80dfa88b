//! Tells a file's format by its content, and opens it.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use netcdf_reader::NcFormat;

use super::choice::{Purpose, choose};
use super::slices::{Slices, names_slices};
use super::table::Table;
use super::variable::Variable;
use super::{ArrayName, esri, geotiff, hdf5, netcdf, npy, picture, py_pde};
use halite_base::{Context, Error, Result};

const CANNOT_OPEN: &str = "cannot open the file (paths are relative to the case file)";

#[derive(Clone, Copy)]
pub enum Format {
    Hdf5,
    NetCdf(NcFormat),
    Npy,
    Tiff,
    Png,
    Esri,
    /// Also what no other format claims.
    Table,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let refuse = |cause: &str| Err(Error::refused(cause));
        if !path.metadata().or_refuse(CANNOT_OPEN)?.is_file() {
            return refuse("this is not a regular file; name the file that holds the values");
        }
        let (file, mut start) = (File::open(path).or_refuse(CANNOT_OPEN)?, Vec::new());
        (&file).take(512).read_to_end(&mut start).or_refuse(CANNOT_OPEN)?;
        Ok(match start[..] {
            [] => return refuse("the file is empty; copy or save it again"),
            _ if start.starts_with(npy::SIGNATURE) => Self::Npy,
            [b'C', b'D', b'F', 1, ..] => Self::NetCdf(NcFormat::Classic),
            [b'C', b'D', b'F', 2, ..] => Self::NetCdf(NcFormat::Offset64),
            [b'C', b'D', b'F', 5, ..] => Self::NetCdf(NcFormat::Cdf5),
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [b'P', b'K', 1..=8, ..] => {
                return refuse(
                    "this is a zip, .npz or spreadsheet archive; unpack it, or save the array alone, with \
                     numpy.save or as CSV",
                );
            }
            [0x1F, 0x8B, ..] => return refuse("this is a gzip archive; unpack it with gunzip"),
            _ if has_hdf5_signature(&file) => Self::Hdf5,
            _ if esri::is_grid(path)? => Self::Esri,
            _ => Self::Table,
        })
    }
}

/// Anything may come before it, in a block whose size is a power of two.
fn has_hdf5_signature(file: &File) -> bool {
    let read = |offset: u64| {
        let mut bytes = [0; 4];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    [0].into_iter().chain((9..63).map(|power| 1 << power)).map_while(read).any(|bytes| &bytes == b"\x89HDF")
}

pub fn open_variable(name: &ArrayName, purpose: Purpose) -> Result<Box<dyn Variable>> {
    let variable = name.variable.clone();
    let open = move |path: &Path| open_file(path, variable.as_deref(), purpose);
    if names_slices(&name.path) {
        Ok(Box::new(Slices::open(&name.path, Box::new(open))?))
    } else {
        open(&name.path)
    }
}

fn open_file(path: &Path, variable: Option<&str>, purpose: Purpose) -> Result<Box<dyn Variable>> {
    let format = Format::of(path)?;
    let file_bytes = path.metadata().or_refuse(CANNOT_OPEN)?.len();
    Ok(match format {
        Format::Hdf5 => match py_pde::open(path, variable, purpose)? {
            Some(field) => Box::new(field),
            None => Box::new(hdf5::open(path, variable, purpose)?),
        },
        Format::NetCdf(version) => {
            Box::new(choose(&netcdf::Classic::open(path, version, file_bytes)?, variable, purpose)?)
        }
        _ if variable.is_some() => {
            return Err(Error::refused("a file of this format holds one unnamed array; give no name"));
        }
        Format::Npy => Box::new(npy::Npy::open(path, file_bytes, purpose.takes_complex())?),
        Format::Tiff => Box::new(geotiff::open(path)?),
        Format::Png => Box::new(picture::open(path, file_bytes)?),
        Format::Esri => Box::new(esri::open(path, file_bytes)?),
        Format::Table => Box::new(Table::read(path, "give every row the same number")?.into_grid()?),
    })
}

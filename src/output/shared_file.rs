//! An HDF5 file that all ranks write together: what `fields.h5` and checkpoints have in common.

use std::array::from_fn;
use std::borrow::Cow;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hdf5::plist::FileAccessBuilder;
use hdf5::plist::dataset_create::FillTime;
use hdf5::{Dataset, File, H5Type, OpenMode};

use super::h5::{self, Transfer};
use super::place::CELL_AXIS_NAMES;
use super::{Contents, Quantity, Support, disk};
use halite_base::text::joined;
use halite_base::version::{FORMAT_VERSION, HALITE_VERSION};
use halite_base::{Context, Error, Result};
use halite_comm::Comm;
use halite_grid::{AXIS_NAMES, Grid, Precision, Region, Split, X, Y, Z};

/// The most that a rank reads or writes in one call, and the largest chunk. Far below MPI-IO's
/// 2 GiB and HDF5's 4 GiB.
const SLAB_BYTES: usize = 64 << 20;
/// The stripes of parallel file systems are multiples of this.
pub const ALIGNMENT: u64 = 1 << 20;
/// Room for the metadata that a write adds.
const SLACK_BYTES: u64 = 64 << 10;

/// Of some cells, in C order.
pub enum Values<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
    Whole(Vec<i32>),
}

impl<'a> Values<'a> {
    pub fn of_bytes(precision: Precision, bytes: &'a [u8]) -> Self {
        match precision {
            _ if bytes.is_empty() => Self::Whole(Vec::new()),
            Precision::F32 => Self::F32(bytemuck::cast_slice(bytes).into()),
            Precision::F64 => Self::F64(bytemuck::cast_slice(bytes).into()),
        }
    }

    fn converted<T>(&self, convert: impl Fn(f64) -> T) -> Vec<T> {
        match self {
            Self::F32(values) => values.iter().map(|&value| convert(value.into())).collect(),
            Self::F64(values) => values.iter().map(|&value| convert(value)).collect(),
            Self::Whole(values) => values.iter().map(|&value| convert(value.into())).collect(),
        }
    }
}

/// Where the values of fields come from.
pub trait Slabs {
    /// The values of some global cells of this rank's block, in C order. Collective: all ranks are
    /// asked equally often, some for an empty region.
    fn fetch(&mut self, field: &Quantity, layer: usize, region: &Region) -> Result<Values<'_>>;
}

/// What a file says of its run.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub model: &'a str,
    pub case: &'a str,
}

/// Every method is collective, and an error inside HDF5 ends a job of several ranks at once.
pub struct SharedFile {
    pub comm: Comm,
    pub path: PathBuf,
    pub transfer: Transfer,
    pub file: File,
    /// On rank 0.
    inode: Option<u64>,
}

impl SharedFile {
    pub fn open(
        comm: &Comm,
        path: &Path,
        mode: OpenMode,
        tune: impl FnOnce(&mut FileAccessBuilder),
    ) -> Result<Self> {
        let mut options = File::with_options();
        // Without HDF5's lock, readers can look at the file during the run.
        comm.share_file(options.fapl().file_locking(false));
        tune(options.fapl());
        let open = || Ok((options.open_as(path, mode)?, Transfer::new(comm.size() > 1)?));
        let opened: hdf5::Result<_> = open();
        let (file, transfer) =
            comm.or_abort(opened.or_fail(format_args!("cannot open {} for writing", path.display())))?;
        Ok(Self {
            comm: comm.clone(),
            path: path.to_owned(),
            transfer,
            file,
            inode: comm.is_root().then(|| inode(path)).flatten(),
        })
    }

    pub fn guard<T>(&self, outcome: hdf5::Result<T>) -> Result<T> {
        self.comm.or_abort(
            outcome.or_fail(format_args!("cannot write {} (is the disk full?)", self.path.display())),
        )
    }

    /// Claims the disk space for a write first. A full disk then fails all ranks in good order, where
    /// a collective write might hang, or lose the error.
    pub fn reserve(&self, bytes: u64) -> Result<()> {
        self.comm.on_root(|| match inode(&self.path) == self.inode {
            true => disk::reserve(&self.path, bytes + bytes / 1000 + SLACK_BYTES),
            false => Err(Error::failed(format!(
                "{} was moved or replaced during the run; --resume goes on from the last checkpoint",
                self.path.display()
            ))),
        })
    }

    /// Writes the root attributes and the lattice's coordinates.
    pub fn label(&self, labels: Labels<'_>, contents: &Contents) -> hdf5::Result<()> {
        let file = &self.file;
        file.new_attr::<i32>().create("format_version")?.write_scalar(&FORMAT_VERSION)?;
        for (name, text) in
            [("halite_version", HALITE_VERSION), ("model", labels.model), ("case", labels.case)]
        {
            h5::set_text(file, name, text)?;
        }
        if !contents.has_lattice() {
            return Ok(());
        }
        self.write_coordinates(contents.grid, AXIS_NAMES, contents.length_units)?;
        if contents.all_fields().any(|field| field.support == Support::Cells) {
            self.write_coordinates(contents.grid.case_cells(), CELL_AXIS_NAMES, contents.length_units)?;
        }
        contents.number_axes.iter().try_for_each(|axis| axis.write(self))?;
        if contents.layers > 0 {
            let numbers: Vec<i64> = (0..contents.layers as i64).collect();
            h5::make_dimension(&self.write_list("layer", ("layer, oldest first", "1"), &numbers)?, "layer")?;
        }
        Ok(())
    }

    fn write_coordinates(&self, grid: Grid, names: [&str; 3], units: &str) -> hdf5::Result<()> {
        let place = if grid.on_nodes { "node" } else { "cell center" };
        (0..grid.dimensions).rev().try_for_each(|axis| {
            let words = (&*format!("{place} along {}", AXIS_NAMES[axis]), units);
            self.write_axis(names[axis], words, grid.shape[axis], |i| grid.center(axis, i as isize))
        })
    }

    pub fn write_axis(
        &self,
        name: &str,
        (long_name, units): (&str, &str),
        count: usize,
        coordinate: impl Fn(usize) -> f64,
    ) -> hdf5::Result<()> {
        let data = self.file.new_dataset::<f64>().shape(count).create(name)?;
        for start in (0..count).step_by(SLAB_BYTES / 8) {
            let range = start..count.min(start + SLAB_BYTES / 8);
            let own = range.clone().filter(|_| self.comm.is_root());
            self.transfer.write(&data, &[range], &own.map(&coordinate).collect::<Vec<_>>())?;
        }
        h5::describe(&data, long_name, units)?;
        h5::make_dimension(&data, name)
    }

    /// A list of any length that rank 0 gives.
    pub fn write_bytes(&self, name: &str, length: usize, bytes: &[u8]) -> hdf5::Result<()> {
        let data = self.file.new_dataset::<u8>().shape(length).create(name)?;
        (0..length).step_by(SLAB_BYTES).try_for_each(|start| {
            let range = start..length.min(start + SLAB_BYTES);
            self.transfer.write(
                &data,
                std::slice::from_ref(&range),
                bytes.get(range.clone()).unwrap_or_default(),
            )
        })
    }

    pub fn write_list<T: H5Type>(
        &self,
        name: &str,
        (long_name, units): (&str, &str),
        values: &[T],
    ) -> hdf5::Result<Dataset> {
        let data = self.file.new_dataset::<T>().shape(values.len()).create(name)?;
        self.transfer.write(
            &data,
            std::slice::from_ref(&(0..values.len())),
            if self.comm.is_root() { values } else { &[] },
        )?;
        h5::describe(&data, long_name, units).map(|()| data)
    }

    /// Creates and writes a field that has no time axis.
    pub fn write_whole_field(
        &self,
        field: &Quantity,
        contents: &Contents,
        split: &Split,
        source: &mut dyn Slabs,
    ) -> Result<()> {
        let create = || {
            let names = field
                .layered
                .then_some("layer")
                .into_iter()
                .chain(contents.place_of(field).axes.into_iter().map(|axis| axis.1));
            let axes = names.map(|name| self.file.dataset(name)).collect::<hdf5::Result<Vec<_>>>()?;
            let shape: Vec<usize> = axes.iter().map(|axis| axis.size()).collect();
            let data = self.field_builder(field, contents).shape(shape).create(field.name)?;
            describe_field(&data, field, contents, &axes.iter().collect::<Vec<_>>()).map(|()| data)
        };
        let (data, rounds) =
            (self.guard(create())?, rounds(split, self.comm.rank(), slab_size(&split.region(0))));
        contents
            .layers_of(field)
            .into_iter()
            .try_for_each(|layer| self.write_field(&data, (field, layer), contents, &rounds, source))
    }

    pub fn field_builder(&self, field: &Quantity, contents: &Contents) -> hdf5::DatasetBuilderEmpty {
        let builder = match contents.precision {
            _ if field.is_whole => self.file.new_dataset::<i32>(),
            Precision::F32 => self.file.new_dataset::<f32>(),
            Precision::F64 => self.file.new_dataset::<f64>(),
        };
        builder.fill_time(FillTime::Never)
    }

    /// Writes this rank's block of a field, or of one frame or layer of it, in the order of `rounds`.
    pub fn write_field(
        &self,
        data: &Dataset,
        (field, frame): (&Quantity, Option<usize>),
        contents: &Contents,
        rounds: &[Region],
        source: &mut dyn Slabs,
    ) -> Result<()> {
        let (layer, place) = (frame.filter(|_| field.layered).unwrap_or(0), contents.place_of(field));
        for slab in rounds {
            let slab = &slab.intersection(&place.region);
            let frame = frame.map(|frame| frame..frame + 1);
            let ranges: Vec<_> = frame.into_iter().chain(place.file_ranges(slab)).collect();
            // HDF5 would convert too, but slowly, and no longer collectively.
            let transfer = &self.transfer;
            self.guard(match (source.fetch(field, layer, slab)?, contents.precision) {
                (Values::Whole(values), _) if field.is_whole => transfer.write(data, &ranges, &values),
                (values, _) if field.is_whole => {
                    transfer.write(data, &ranges, &values.converted(|value| value as i32))
                }
                (Values::F32(values), Precision::F32) => transfer.write(data, &ranges, &values),
                (Values::F64(values), Precision::F64) => transfer.write(data, &ranges, &values),
                (values, Precision::F32) => {
                    transfer.write(data, &ranges, &values.converted(|value| value as f32))
                }
                (values, Precision::F64) => transfer.write(data, &ranges, &values.converted(|value| value)),
            })?;
        }
        Ok(())
    }

    /// Returns once the file is on the disk. Its data sets must have been dropped.
    pub fn close(self) -> Result<()> {
        let Self { comm, path, file, inode: own, .. } = self;
        comm.or_abort(
            file.flush()
                .and_then(|()| file.close())
                .or_fail(format_args!("cannot finish {}", path.display())),
        )?;
        comm.barrier();
        comm.on_root(|| if inode(&path) == own { disk::settle(&path) } else { Ok(()) })
    }
}

fn inode(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|file| file.ino())
}

pub fn describe_field(
    data: &Dataset,
    field: &Quantity,
    contents: &Contents,
    axes: &[&Dataset],
) -> hdf5::Result<()> {
    h5::describe(data, field.long_name, field.units)?;
    // xarray keeps these with a frame that is saved on its own.
    let lists =
        contents.axis_lists.iter().filter(|list| field.layered || list.axis != "layer").map(|list| list.name);
    let coordinates = joined(contents.frame_scalars.iter().map(|scalar| scalar.name).chain(lists), " ");
    if !coordinates.is_empty() {
        h5::set_text(data, "coordinates", &coordinates)?;
    }
    if !contents.grid_mapping.is_empty() {
        h5::set_text(data, "grid_mapping", "crs")?;
    }
    h5::attach_dimensions(data, axes)
}

/// A region's ranges, slowest axis first.
pub fn file_ranges(grid: &Grid, region: &Region) -> Vec<Range<usize>> {
    (0..grid.dimensions).rev().map(|axis| region.start[axis] as usize..region.end[axis] as usize).collect()
}

/// The size of even slabs of a region, in either precision.
pub fn slab_size(region: &Region) -> [usize; 3] {
    region.slab_size(SLAB_BYTES / 8, [X, Y, Z])
}

/// The slabs that a rank writes, some of them empty. All ranks have equally many, and all parts of
/// a chunk fall in the same round, so a compressed chunk is written once.
pub fn rounds(split: &Split, rank: usize, chunk: [usize; 3]) -> Vec<Region> {
    let chunks_over = |axis: usize, cells: Range<isize>| {
        cells.start as usize / chunk[axis]..(cells.end as usize).div_ceil(chunk[axis])
    };
    let most: [usize; 3] = from_fn(|axis| {
        (0..split.parts[axis]).map(|part| chunks_over(axis, split.range(axis, part)).len()).max().unwrap_or(1)
    });
    let block = split.region(rank);
    let slab_of = |round: Region| {
        let cells = from_fn(|axis| {
            let first = chunks_over(axis, block.range(axis)).start;
            let index = first + (round.start[axis] as usize + most[axis] - first % most[axis]) % most[axis];
            (index * chunk[axis]) as isize..((index + 1) * chunk[axis]) as isize
        });
        block.intersection(&Region::new(cells))
    };
    Region::of_size(most).pieces([1; 3]).map(slab_of).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn rounds_cover_each_block_and_visit_each_chunk_once() {
        let grid = Grid::of_shape([17, 13, 11]);
        for parts in [[1, 1, 1], [1, 1, 5], [2, 3, 2], [5, 1, 3]] {
            for chunk in [[17, 13, 11], [17, 13, 2], [17, 4, 1], [5, 3, 4]] {
                let (split, mut round_of_chunk) = (Split { grid, parts }, BTreeMap::new());
                for rank in 0..split.ranks() {
                    let slabs = rounds(&split, rank, chunk);
                    assert_eq!(slabs.len(), rounds(&split, 0, chunk).len());
                    assert_eq!(slabs.iter().map(Region::cells).sum::<usize>(), split.region(rank).cells());
                    for (round, slab) in slabs.iter().enumerate().filter(|(_, slab)| !slab.is_empty()) {
                        let index: [_; 3] = from_fn(|axis| slab.start[axis] as usize / chunk[axis]);
                        assert_eq!(*round_of_chunk.entry(index).or_insert(round), round);
                    }
                }
            }
        }
    }
}

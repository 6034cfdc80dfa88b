//! `fields.xdmf.h5`: a virtual data set for each piece of each attribute in each step, and the nodes' positions.

use std::collections::BTreeSet;
use std::ops::Range;

use hdf5::plist::FileAccessBuilder;
use hdf5::{File, Hyperslab, OpenMode, SliceOrIndex};

use super::meshes::{Attribute, Kind, Mesh, Role};
use crate::folder::FIELDS_NAME;
use crate::shared_file::SharedFile;
use crate::{Folder, h5};
use halite_base::Result;
use halite_base::text::joined;
use halite_base::version::HALITE_VERSION;
use halite_comm::Comm;
use halite_grid::{AXIS_NAMES, Precision, Region};

/// A box of a data set in `fields.h5`.
pub struct View {
    pub name: String,
    /// Along the mesh's axes.
    pub shape: Vec<usize>,
    /// Along the data set's.
    ranges: Vec<Range<usize>>,
}

impl View {
    pub fn of(mesh: &Mesh, attribute: &Attribute, piece: &Region, step: usize) -> Self {
        let along = |axis: usize| {
            piece.start[axis] as usize..piece.end[axis] as usize - usize::from(!attribute.is_on_nodes)
        };
        let range = |&(role, _): &(Role, usize)| match role {
            Role::Step => step..step + 1,
            Role::Along(axis) => along(axis),
            Role::At(place) => place..place + 1,
        };
        let ranges: Vec<_> = attribute.axes.iter().map(range).collect();
        Self {
            name: format!("{}-{}", attribute.data_set, joined(ranges.iter().map(|range| range.start), "-")),
            shape: mesh.axes().iter().map(|&axis| along(axis).len()).collect(),
            ranges,
        }
    }

    fn create(&self, file: &File, attribute: &Attribute) -> hdf5::Result<()> {
        // HDF5 gives the fill value for whatever `fields.h5` lacks.
        let builder = match attribute.precision {
            None => file.new_dataset::<i32>().fill_value(-1),
            Some(Precision::F32) => file.new_dataset::<f32>().fill_value(f32::NAN),
            Some(Precision::F64) => file.new_dataset::<f64>().fill_value(f64::NAN),
        };
        // A part that is all of its data set would stay so as frames are added, so a later frame is counted too.
        let length = |(&(_, length), range): (&(Role, usize), &Range<usize>)| {
            length.max(range.end + usize::from(length == 0))
        };
        let lengths: Vec<_> = attribute.axes.iter().zip(&self.ranges).map(length).collect();
        let part = Hyperslab::from(self.ranges.iter().cloned().map(SliceOrIndex::from).collect::<Vec<_>>());
        let builder = builder.virtual_map(FIELDS_NAME, attribute.data_set, lengths, part, &self.shape, ..);
        builder.shape(&self.shape).create(&*self.name).map(drop)
    }
}

/// Of the data set with the positions of a piece's nodes along one axis.
pub fn positions_name(mesh: &Mesh, piece: &Region, axis: usize) -> String {
    format!("{}-nodes-{}-{}", mesh.name, AXIS_NAMES[axis], piece.start[axis])
}

/// Replaces the file whole, so that neither a viewer nor a kill can meet half of it.
pub fn write(folder: &Folder, meshes: &[Mesh], steps: usize) -> Result<()> {
    folder.make_way_for_views()?;
    let shared =
        SharedFile::open(&Comm::alone(), &folder.views_path(), OpenMode::Create, &FileAccessBuilder::new())?;
    shared.keep(|structure| {
        h5::set_text(&structure.file, "halite_version", HALITE_VERSION)?;
        meshes.iter().try_for_each(|mesh| add_mesh(&structure.file, mesh, steps))
    })?;
    shared.close()
}

fn add_mesh(file: &File, mesh: &Mesh, steps: usize) -> hdf5::Result<()> {
    let mut listed = BTreeSet::new();
    for piece in &mesh.pieces {
        for &axis in mesh.axes().iter().filter(|_| !matches!(mesh.kind, Kind::Even(_))) {
            let name = positions_name(mesh, piece, axis);
            if listed.insert(name.clone()) {
                let positions = &mesh.positions[axis][piece.start[axis] as usize..piece.end[axis] as usize];
                file.new_dataset_builder().with_data(positions).create(&*name)?;
            }
        }
        for attribute in &mesh.attributes {
            let changes = attribute.axes.iter().any(|axis| axis.0 == Role::Step);
            for step in 0..if changes { steps } else { 1 } {
                View::of(mesh, attribute, piece, step).create(file, attribute)?;
            }
        }
    }
    Ok(())
}

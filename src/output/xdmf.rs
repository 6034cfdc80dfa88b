//! `fields.xdmf`, which shows the frames of `fields.h5` to ParaView and VisIt.
//!
//! The readers of XDMF 2 and 3 have no way in common to read a part of a data set: given a hyperslab, both load far
//! more than they show. So each piece of each frame is a whole, *virtual* data set in `fields.xdmf.h5`, which takes its
//! values from `fields.h5`. The text holds only numbers and plain names, so nothing in it needs escaping.

mod meshes;
mod text;
mod views;

use self::meshes::Mesh;
use self::text::FRAME_NAME;
use super::folder::{XDMF, XDMF_HEAD};
use super::{Contents, Folder, disk};
use halite_base::Result;

const START: &str = "<Grid Name=\"frames\" GridType=\"Collection\" CollectionType=\"Temporal\">\n";
const TAIL: &str = "</Grid>\n</Domain></Xdmf>\n";
/// The files grow with their number, so they show only the first.
const MAX_ITEMS: usize = 10_000;
/// A run starts with views for about this many pieces, of frames that are yet to come.
const FIRST_PIECES: usize = 16;

/// Drops the later frames from a folder's file. It needs no case, whose input files may be gone.
pub fn keep_frames(folder: &Folder, frames: usize) -> Result<()> {
    let text = std::fs::read_to_string(folder.xdmf_path()).unwrap_or_default();
    let first_dropped = text.match_indices(&format!("<Grid Name=\"{FRAME_NAME}\"")).nth(frames);
    first_dropped
        .map_or(Ok(()), |(end, _)| XDMF.write(&folder.xdmf_path(), format!("{}{TAIL}", &text[..end])))
}

/// A viewer's time goes through *steps*, which are the frames or the items of a run.
pub struct Xdmf {
    folder: Folder,
    meshes: Vec<Mesh>,
    steps: usize,
    steps_with_views: usize,
    tail_start: u64,
}

impl Xdmf {
    /// `times` are those of the frames so far.
    pub fn create(folder: &Folder, contents: &Contents, mut times: Vec<f64>) -> Result<Self> {
        if !contents.has_frames {
            let items = contents.item_axis.map_or(1, |name| contents.axis(name).coordinates.len());
            times = (0..items.min(MAX_ITEMS)).map(|item| item as f64).collect();
        }
        let (meshes, steps) = (meshes::of(contents), times.len());
        let pieces = meshes.iter().map(|mesh| mesh.pieces.len()).sum::<usize>().max(1);
        let steps_with_views =
            if contents.has_frames { (2 * steps).max(FIRST_PIECES.div_ceil(pieces)) } else { steps };
        views::write(folder, &meshes, steps_with_views)?;

        let mut text = format!("{XDMF_HEAD}{START}");
        text.extend(times.iter().enumerate().map(|(step, &time)| text::step(&meshes, step, time)));
        let tail_start = text.len() as u64;
        XDMF.write(&folder.xdmf_path(), text + TAIL)?;
        Ok(Self { folder: folder.clone(), meshes, steps, steps_with_views, tail_start })
    }

    /// Leaves the earlier frames' text alone, and doubles the views when they run out, so that many frames cost no more
    /// than linear time.
    pub fn append(&mut self, time: f64) -> Result<()> {
        if self.steps == self.steps_with_views {
            self.steps_with_views *= 2;
            views::write(&self.folder, &self.meshes, self.steps_with_views)?;
        }
        let frame = text::step(&self.meshes, self.steps, time);
        disk::write_at(&self.folder.xdmf_path(), self.tail_start, format!("{frame}{TAIL}").as_bytes())?;
        self.steps += 1;
        self.tail_start += frame.len() as u64;
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        disk::sync(&self.folder.xdmf_path())
    }
}

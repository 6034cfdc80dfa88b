//! Where a folder's report and pictures lie, and how they are told from a user's files.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Signature, disk};
use halite_base::Result;

pub const PAGE_NAME: &str = "report.html";
pub const PICTURES_NAME: &str = "plots";
/// Each page and picture names its maker.
pub const MAKER: &str = "halite's report";
pub const PAGE: Signature = Signature {
    start: b"<!DOCTYPE html>",
    marks: &["<meta name=\"generator\" content=\"halite's report\">"],
};
pub const PICTURE: Signature = Signature { start: b"\x89PNG", marks: &["Software\0halite's report"] };
pub const DRAWING: Signature = Signature { start: b"<svg ", marks: &["<metadata>Made by halite's report."] };

pub fn drawing_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(PICTURES_NAME).join(format!("{name}.svg"))
}

pub fn drawing_comment(name: &str) -> String {
    format!("Written as {name}.svg.")
}

pub fn picture_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(PICTURES_NAME).join(format!("{name}.png"))
}

/// A picture holds this comment, which tells it from a copy under another name.
pub fn picture_comment(name: &str) -> String {
    format!("Written as {name}.png.")
}

/// Refuses a folder in which a report with these pictures would replace another's file.
pub fn claim(folder: &Path, pictures: &[&str]) -> Result<()> {
    PAGE.claim(&folder.join(PAGE_NAME))?;
    pictures.iter().try_for_each(|name| PICTURE.claim(&picture_path(folder, name)))
}

/// Removes the report, which would else pass for that of the folder's new data.
pub fn remove(folder: &Path) -> Result<()> {
    for picture in fs::read_dir(folder.join(PICTURES_NAME)).into_iter().flatten().flatten() {
        let file_name = picture.file_name();
        let (signature, comment) = match file_name.to_string_lossy().rsplit_once('.') {
            Some((name, "png")) => (PICTURE, picture_comment(name)),
            Some((name, "svg")) => (DRAWING, drawing_comment(name)),
            _ => continue,
        };
        if signature.is_on_with(&picture.path(), &comment)? {
            disk::remove(&picture.path())?;
        }
    }
    PAGE.remove(&folder.join(PAGE_NAME))
}

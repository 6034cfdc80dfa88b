//! Where a folder's report and pictures lie, and how they are told from a user's files.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use halite_base::{Context, Result};

pub const PAGE_NAME: &str = "report.html";
pub const PICTURES_NAME: &str = "plots";
/// Each page and picture names its maker within its first bytes.
pub const MAKER: &str = "halite's report";
const FIRST_BYTES: u64 = 256;

fn is_ours(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(FIRST_BYTES).read_to_end(&mut start)).is_ok()
        && start.windows(MAKER.len()).any(|bytes| bytes == MAKER.as_bytes())
}

/// Removes the report, which would else pass for that of the folder's new data.
pub fn remove(folder: &Path) -> Result<()> {
    let pictures =
        fs::read_dir(folder.join(PICTURES_NAME)).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut ours = pictures.chain([folder.join(PAGE_NAME)]).filter(|path| is_ours(path));
    ours.try_for_each(|path| fs::remove_file(&path).or_fail(format_args!("cannot remove {}", path.display())))
}

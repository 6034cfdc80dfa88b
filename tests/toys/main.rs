//! The engine with two toy models in place of the real ones, for the tests alone.

mod faulty;
#[path = "../../docs/guide/front.rs"]
mod front;

use halite_cli::Catalog;
use include_dir::{Dir, DirEntry, File};

macro_rules! kernels {
    ($($name:literal),*) => {
        Dir::new("", &[$(DirEntry::File(File::new($name, include_bytes!(concat!("../../kernels/", $name))))),*])
    };
}

static CATALOG: Catalog = Catalog {
    models: &[front::MODEL, faulty::MODEL],
    // Only those that move halos, so that an edit to a model's kernel does not rebuild this program.
    kernels: kernels!("block.cuh", "copy_boxes.cu", "signature.cuh"),
    examples: Dir::new("", &[]),
    job_template: "",
};

fn main() -> std::process::ExitCode {
    halite_cli::main(&CATALOG)
}

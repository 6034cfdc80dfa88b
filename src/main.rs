//! The program: the engine, with its models and its built-in files.
//!
//! Nothing else names a model or embeds a file, so an edit to one rebuilds no other member.

use halite_cli::Catalog;
use include_dir::include_dir;

static CATALOG: Catalog = Catalog {
    models: &[
        halite_copolymer::MODEL,
        halite_sediment::MODEL,
        halite_heat::MODEL,
        halite_gas::MODEL,
        halite_xray::MODEL,
        halite_equations::MODEL,
    ],
    kernels: include_dir!("$CARGO_MANIFEST_DIR/kernels"),
    examples: include_dir!("$CARGO_MANIFEST_DIR/inputs"),
    job_template: include_str!("../slurm/template.sh"),
};

fn main() -> std::process::ExitCode {
    halite_cli::main(&CATALOG)
}

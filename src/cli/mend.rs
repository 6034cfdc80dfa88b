//! `halite mend`.

use std::path::PathBuf;

use halite_base::Result;
use halite_model::Catalog;
use halite_output::Folder;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of a run
    #[arg(value_name = "DIR")]
    run: PathBuf,
}

pub fn execute(catalog: &'static Catalog, Arguments { run }: Arguments) -> Result<String> {
    Ok(match halite_driver::mend(catalog, &Folder(run))? {
        Some(step) => {
            format!("the files are as at the checkpoint of step {step}; --resume goes on from there\n")
        }
        None => "the files were closed in good order, so there is nothing to mend\n".into(),
    })
}

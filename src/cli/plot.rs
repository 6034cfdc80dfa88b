//! `halite plot`.

use std::path::PathBuf;

use super::arguments::run_folder;
use halite_base::Result;
use halite_model::Catalog;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of a run, finished or not, or of `halite track`
    #[arg(value_name = "DIR")]
    run: PathBuf,
    /// Where report.html and the folder plots go [default: DIR]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also make an animated PNG of each picture that has frames
    #[arg(long)]
    animate: bool,
    /// The most frames of an animation, spread evenly over the run
    #[arg(long, value_name = "N", default_value_t = 50, requires = "animate", value_parser = clap::value_parser!(u16).range(2..=500))]
    frames: u16,
    /// The tracks whose trajectories are drawn, as in 9,70 [default: the five longest]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tracks: Vec<usize>,
}

pub fn execute(
    catalog: &'static Catalog,
    Arguments { run, out, animate, frames, tracks }: Arguments,
) -> Result<String> {
    let run = run_folder(run);
    let out = out.unwrap_or(run.0.clone());
    let written = halite_report::plot(catalog, &run, &out, animate.then_some(frames.into()), &tracks)?;
    Ok(written.iter().map(|path| format!("{}\n", path.display())).collect())
}

//! `halite export`.

use std::path::PathBuf;

use super::arguments::{Parsed, run_folder};
use halite_base::Result;
use halite_report::{Exports, Frames};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of a run
    #[arg(value_name = "DIR")]
    run: PathBuf,
    /// A field to write as a GeoTIFF; repeatable [default: all, unless wells are asked for]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    field: Vec<String>,
    /// The frame, counted from 0, or from the end if negative; or `all` [default: the last]
    #[arg(long, value_name = "N", value_parser = frames, allow_negative_numbers = true)]
    frame: Option<Frames>,
    /// Write the layers under this point of the map as CSV; repeatable
    #[arg(long, value_name = "X,Y", value_parser = point, allow_hyphen_values = true)]
    well: Vec<[f64; 2]>,
    /// The wells' points are in meters from the grid's corner, as points in a case are
    #[arg(long, requires = "well")]
    local: bool,
    /// Where the files go [default: DIR/export]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn frames(text: &str) -> Parsed<Frames> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(Frames::All);
    }
    text.parse().map(Frames::One).map_err(|_| "give a frame's number, or `all`")
}

fn point(text: &str) -> Parsed<[f64; 2]> {
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    let point = text.split_once(',').and_then(|(x, y)| Some([number(x)?, number(y)?]));
    point.ok_or("give x and y, or longitude and latitude, as in 500250,4999120")
}

pub fn execute(Arguments { run, field, frame, well, local, out }: Arguments) -> Result<String> {
    let run = run_folder(run);
    let out = out.unwrap_or(run.0.join("export"));
    let wanted = Exports { fields: field, frames: frame, wells: well, wells_are_local: local };
    Ok(halite_report::export(&run, &out, &wanted)?
        .iter()
        .map(|path| format!("{}\n", path.display()))
        .collect())
}

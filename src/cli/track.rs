//! `halite track`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::arguments::{Parsed, thread_count};
use super::{aligned, result_rows};
use halite_base::Result;
use halite_base::text::{duration, joined};
use halite_comm::Comm;
use halite_domains::{PHASES, Phase, Slice};
use halite_driver::tracking::{self, StackOptions, TrackOptions};
use halite_grid::{AXIS_NAMES, Y, Z};
use halite_model::Catalog;
use halite_output::Folder;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
#[command(after_help = "For a run of halite's, the defaults are those of its case. Lengths are in cells.")]
pub struct Arguments {
    /// A run's folder, an HDF5, NetCDF, .npy or TIFF file over (time, y, x) or (time, z, y, x), or numbered frames
    file: PathBuf,
    /// The variable, if the file has several
    #[arg(long)]
    name: Option<String>,
    /// The axes of one frame; 3 reads three unnamed axes as one volume
    #[arg(long, value_name = "2|3", value_parser = clap::value_parser!(u8).range(2..=3))]
    dimensions: Option<u8>,
    /// The folder for the results [default: out/<file name>-tracks]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace earlier tracks in the folder
    #[arg(long)]
    overwrite: bool,
    /// Particles are strictly beyond this value [default: 0]
    #[arg(long, value_name = "VALUE", value_parser = finite, allow_hyphen_values = true)]
    threshold: Option<f64>,
    /// Their side of the threshold: negative or positive [default: positive]
    #[arg(long, value_parser = phase)]
    phase: Option<Phase>,
    /// Look in one layer, as in y=17 or z=0, counted from 0; or none
    #[arg(long, value_name = "AXIS=INDEX", value_parser = slice)]
    slice: Option<std::option::Option<Slice>>,
    /// As in xz; or none [default: those of a py-pde file, else none]
    #[arg(long, value_name = "AXES", value_parser = axes)]
    periodic: Option<[bool; 3]>,
    /// The time between frames [default: the file's times, else 1]
    #[arg(long, value_name = "T", value_parser = positive)]
    dt: Option<f64>,
    /// Of a flow along x that varies along y [default: 0]
    #[arg(long, value_name = "RATE", value_parser = finite, allow_hyphen_values = true)]
    shear_rate: Option<f64>,
    /// The y of zero velocity [default: the middle]
    #[arg(long, value_name = "Y", value_parser = finite, allow_hyphen_values = true)]
    shear_origin: Option<f64>,
    /// The time when the flow begins [default: 0]
    #[arg(long, value_name = "T", value_parser = finite, allow_hyphen_values = true)]
    shear_start: Option<f64>,
    /// How far the image above had slid by then [default: 0]
    #[arg(long, value_name = "CELLS", value_parser = finite, allow_hyphen_values = true)]
    shear_offset: Option<f64>,
    /// A particle above this size is two that have fused [default: 1.5 times each frame's median]
    #[arg(long, value_name = "CELLS", value_parser = positive)]
    mixed_size: Option<f64>,
    /// How far a particle may move between frames, besides with the flow [default: 4]
    #[arg(long, value_name = "CELLS", value_parser = positive)]
    search_range: Option<f64>,
    /// Do not store each frame's labels
    #[arg(long)]
    no_labels: bool,
    /// Threads per rank [default: OMP_NUM_THREADS, else this rank's share of its cores]
    #[arg(long, value_name = "N", value_parser = thread_count())]
    threads: Option<u16>,
}

fn finite(text: &str) -> Parsed<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("give a finite number")
}

fn positive(text: &str) -> Parsed<f64> {
    finite(text).ok().filter(|&number| number > 0.0).ok_or("give a finite number above 0")
}

fn phase(text: &str) -> Parsed<Phase> {
    PHASES
        .iter()
        .find(|phase| text.eq_ignore_ascii_case(phase.0))
        .map(|phase| phase.1)
        .ok_or("give negative or positive")
}

fn slice(text: &str) -> Parsed<Option<Slice>> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    let slice = text.split_once(['=', ':']).and_then(|(name, index)| {
        let axis = [Y, Z].into_iter().find(|&axis| name.trim().eq_ignore_ascii_case(AXIS_NAMES[axis]))?;
        Some(Slice { axis, index: index.trim().parse().ok()? })
    });
    slice.map(Some).ok_or("give a layer across y or z, as in y=17, or none")
}

fn axes(text: &str) -> Parsed<[bool; 3]> {
    let letters = text.to_lowercase();
    let is_valid = letters == "none" || letters.chars().all(|letter| "xyz, ".contains(letter));
    is_valid.then(|| AXIS_NAMES.map(|axis| letters.contains(axis))).ok_or("give the axes, as in xz, or none")
}

/// A run's `fields.h5` goes by the name of its folder.
fn default_folder(file: &Path) -> PathBuf {
    let whole = file.canonicalize().unwrap_or(file.into());
    let run = whole.parent().filter(|folder| Folder(folder.into()).fields_path() == whole);
    let name =
        if whole.is_dir() { whole.file_name() } else { run.map_or(whole.file_stem(), Path::file_name) };
    let name = name.unwrap_or_default().to_string_lossy().replace(['*', '?'], "");
    Path::new("out").join(format!("{name}-tracks"))
}

pub fn execute(
    world: &Comm,
    catalog: &'static Catalog,
    arguments: Arguments,
    started: Instant,
) -> Result<String> {
    let options = TrackOptions {
        folder: Folder(arguments.out.unwrap_or_else(|| default_folder(&arguments.file))),
        overwrite: arguments.overwrite,
        stores_labels: !arguments.no_labels,
        threads: arguments.threads.map(usize::from),
        command: format!(
            "# halite {}",
            joined(std::env::args_os().skip(1).map(|word| word.display().to_string()), " ")
        ),
        stack: StackOptions {
            path: arguments.file,
            variable: arguments.name,
            dimensions: arguments.dimensions.map(usize::from),
            threshold: arguments.threshold,
            phase: arguments.phase,
            slice: arguments.slice,
            periodic: arguments.periodic,
            dt: arguments.dt,
            shear_rate: arguments.shear_rate,
            shear_origin: arguments.shear_origin,
            shear_start: arguments.shear_start,
            shear_offset: arguments.shear_offset,
            mixed_size: arguments.mixed_size,
            search_range: arguments.search_range,
        },
    };
    let summary = tracking::track(world, catalog, &options, started)?;
    let ending = [
        ("finished in".into(), duration(summary.performance.total_seconds)),
        ("results in".into(), options.folder.0.display().to_string()),
    ];
    Ok(aligned(&[&result_rows(&summary.results)[..], &ending].concat()))
}

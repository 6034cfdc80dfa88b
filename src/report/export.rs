//! A run's fields as GeoTIFFs, and its strata as wells.

mod geotiff;
mod well;

use std::path::{Path, PathBuf};

use hdf5::File;
use serde_json::Value;

use self::geotiff::Raster;
use self::well::Strata;
use super::run::read_summary;
use super::store::{Store, Variable};
use halite_base::text::{excerpt, joined, suggestion};
use halite_base::{Context, Error, Result};
use halite_device::cpu::Pool;
use halite_output::{Folder, mending};
use halite_readers::{Map, open_to_read};

#[derive(Clone, Copy)]
pub enum Frames {
    /// A negative number counts from the end.
    One(i64),
    All,
}

/// What to write. With neither fields nor wells, it is every field.
pub struct Exports {
    pub fields: Vec<String>,
    /// Without any, a field's last frame is written, under the field's bare name.
    pub frames: Option<Frames>,
    pub wells: Vec<[f64; 2]>,
    /// Whether the wells' places are in meters from the grid's corner, and not on the map.
    pub wells_are_local: bool,
}

/// Gives the files that it wrote in `out`. It writes none unless it can write all.
pub fn export(run: &Folder, out: &Path, wanted: &Exports) -> Result<Vec<PathBuf>> {
    let summary = read_summary(run)?;
    let (file, pool) = (open_fields(run)?, &Pool::new(1)?);
    let (results, frame_axes) = (&Value::Null, &["time"]);
    let store = Store {
        file: Some(&file),
        results,
        labels: &[],
        frame_axes,
        written: None,
        frame: None,
        tracks: &[],
        pool,
    };
    let (mut rasters, mut wells, mut series) = (Vec::new(), Vec::new(), Vec::new());
    for name in chosen_fields(store, &file, wanted)? {
        let field = store.variable(&name).expect("it was chosen among those that are stored");
        let map = map_of(&file, &field)?;
        for frame in chosen_frames(&field, wanted.frames)? {
            rasters.push((out.join(raster_name(&name, frame)), name.clone(), frame, map.clone()));
        }
        series.extend(field.length("time").map(|count| (name, count)));
    }
    if wanted.frames.is_some() {
        check_frames_apply(wanted, &series)?;
    }
    if !wanted.wells.is_empty() {
        let strata = Strata::open(store, &run.case().unwrap_or_default())?;
        let map = map_of(&file, &strata.thickness)?;
        for &point @ [x, y] in &wanted.wells {
            let cell = strata.cell_at(&map, point, wanted.wells_are_local)?;
            wells.push((out.join(format!("well_{x}_{y}.csv")), strata.well(cell, point)?));
        }
    }
    rasters.iter().try_for_each(|raster| geotiff::SIGNATURE.claim(&raster.0))?;
    wells.iter().try_for_each(|well| well::SIGNATURE.claim(&well.0))?;
    std::fs::create_dir_all(out).or_refuse(format_args!("cannot make the folder {}", out.display()))?;
    for (path, name, frame, map) in &rasters {
        let field = Store { frame: *frame, ..store }.variable(name).expect("it was found above");
        Raster::new(field, map).write(path)?;
    }
    wells.iter().try_for_each(|(path, text)| well::SIGNATURE.write(path, text))?;
    if matches!(wanted.frames, Some(Frames::All)) {
        remove_later_frames(out, &series)?;
    }
    if let Some(status) = summary["status"].as_str().filter(|&status| status != "finished") {
        log::warn!("the run is {}, not finished, so these are not its final results", excerpt(status));
    }
    Ok(rasters.into_iter().map(|raster| raster.0).chain(wells.into_iter().map(|well| well.0)).collect())
}

fn raster_name(field: &str, frame: Option<usize>) -> String {
    frame.map_or_else(|| format!("{field}.tif"), |frame| format!("{field}-{frame:04}.tif"))
}

/// `series` are the chosen fields that have frames, with their counts.
fn check_frames_apply(wanted: &Exports, series: &[(String, usize)]) -> Result<()> {
    let fields = wanted.fields.iter().filter(|&name| series.iter().all(|other| other.0 != *name));
    let wells = (!wanted.wells.is_empty()).then(|| "a well".to_owned());
    let timeless = joined(fields.map(|name| format!("`{name}`")).chain(wells), " or ");
    if series.is_empty() {
        let timeless = if timeless.is_empty() { "this run's fields" } else { &timeless };
        return Err(Error::refused(format!("the run stores no frames of {timeless}; remove --frame")));
    }
    if !timeless.is_empty() {
        log::warn!("--frame does not apply to {timeless}, of which the run stores no frames");
    }
    Ok(())
}

/// Those of an earlier, longer run would pass for the end of this one.
fn remove_later_frames(out: &Path, series: &[(String, usize)]) -> Result<()> {
    let is_later = |file: &str| {
        let (name, frame) = file.strip_suffix(".tif")?.rsplit_once('-')?;
        let (frame, (_, count)) = (frame.parse().ok()?, series.iter().find(|field| field.0 == name)?);
        Some(frame >= *count && file == raster_name(name, Some(frame)))
    };
    let files = out.read_dir().or_fail(format_args!("cannot list {}", out.display()))?.flatten();
    let mut later = files.filter(|file| file.file_name().to_str().and_then(is_later) == Some(true));
    later.try_for_each(|file| geotiff::SIGNATURE.remove(&file.path()))
}

/// A killed run's file is read as it was at its last checkpoint.
fn open_fields(run: &Folder) -> Result<File> {
    if let Some((file, note)) = mending::view(run) {
        log::warn!("{note}");
        return Ok(file);
    }
    open_to_read(&run.fields_path()).map_err(|_| {
        Error::refused(format!(
            "{} is missing or cannot be read; if the run is writing it, try again, and if it was killed, resume it",
            run.fields_path().display()
        ))
    })
}

fn chosen_fields(store: Store<'_>, file: &File, wanted: &Exports) -> Result<Vec<String>> {
    if wanted.fields.is_empty() && !wanted.wells.is_empty() {
        return Ok(Vec::new());
    }
    let mut stored = file.member_names().or_fail("cannot list fields.h5")?;
    stored.retain(|name| store.variable(name).is_some_and(|field| geotiff::can_hold(&field)));
    if stored.is_empty() {
        return Err(Error::refused("the run has stored no field over x and y; check its output.fields"));
    }
    if let Some(name) = wanted.fields.iter().find(|name| !stored.contains(name)) {
        let advice = suggestion(name, &stored.iter().map(String::as_str).collect::<Vec<_>>());
        return Err(Error::refused(format!(
            "the run has stored no field `{}` over x and y; {advice}",
            excerpt(name)
        )));
    }
    stored.retain(|name| wanted.fields.is_empty() || wanted.fields.contains(name));
    Ok(stored)
}

/// `None` stands for the last frame, and for a field that has no frames.
fn chosen_frames(field: &Variable<'_>, frames: Option<Frames>) -> Result<Vec<Option<usize>>> {
    Ok(match frames.zip(field.length("time")) {
        None => vec![None],
        Some((Frames::All, count)) => (0..count).map(Some).collect(),
        Some((Frames::One(frame), count)) => vec![Some(halite_readers::frame_index(frame, count)?)],
    })
}

fn map_of(file: &File, field: &Variable<'_>) -> Result<Map> {
    let mut map = Map::of_field(file.clone(), &field.name)?
        .ok_or_else(|| Error::refused(format!("{} has no coordinates in fields.h5", field.name)))?;
    // A single cell does not show its size, but in meters its center lies half of that from the corner.
    for (axis, (name, _)) in
        map.axes.iter_mut().zip(field.axes().iter().rev()).filter(|(axis, _)| axis.step == 0.0)
    {
        let centers = field.axis(name).map(|(centers, _)| centers.read(&[])).transpose()?;
        axis.step = centers.map_or(0.0, |centers| 2.0 * centers.sum());
    }
    Ok(map)
}

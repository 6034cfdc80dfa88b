//! `[xray.scan]` and `[xray.spectrum]`: the points of a run, and the energies of each.

use std::f64::consts::TAU;

use halite_base::{Error, Result};
use halite_case::{Frame, Limit, Point, Section, read_text};
use halite_grid::{X, Y};

/// Energy times wavelength, in eV nm.
pub const PLANCK: f64 = 1239.841984;
/// From the slowest to the fastest.
const SCANNED: [&str; 5] = ["energy", "angle", "shift", "shift_y", "shift_x"];
/// Every point has its results in the summary and in each checkpoint.
const MAX_POINTS: usize = 1 << 22;

/// What may differ between the marches of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ScanPoint {
    pub wavelength: f64,
    pub energy: f64,
    pub angle: f64,
    pub shift: Point,
    /// Whether only the fixed objects are in the beam.
    pub is_flat: bool,
}

impl ScanPoint {
    pub fn wavenumber(&self) -> f64 {
        TAU / self.wavelength
    }

    pub fn at_energy(self, energy: f64) -> Self {
        Self { energy, wavelength: PLANCK / energy, ..self }
    }

    /// Where the stage puts the objects that are not fixed.
    pub fn stage(&self) -> Frame {
        Frame::new(self.shift, [0.0, self.angle.to_radians(), 0.0])
    }
}

/// One energy of a spectrum. The weights add up to 1.
#[derive(Clone, Copy, Debug)]
pub struct SpectralLine {
    pub energy: f64,
    pub weight: f64,
}

/// A key of the scan, with its value at each point; a `shift` has three.
#[derive(Clone, Debug)]
pub struct Scanned {
    pub key: &'static str,
    pub values: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Scan {
    /// With a spectrum, a point has its mean energy and wavelength.
    pub points: Vec<ScanPoint>,
    /// None without `[xray.scan]`.
    pub keys: Vec<Scanned>,
    /// The points of the flats: one for each entry of a scanned energy, or else one.
    pub flats: Vec<ScanPoint>,
    /// Empty without `[xray.spectrum]`.
    pub spectrum: Vec<SpectralLine>,
}

impl Scan {
    pub(super) fn read(xray: &mut Section<'_>) -> Result<Self> {
        let (lists, is_zipped) = if xray.has("scan") { read_lists(xray)? } else { Default::default() };
        let energies = lists.iter().find(|list| list.key == "energy").map(|list| &list.values);
        let rivals = lists.iter().map(|list| (list.key, list.key));
        for (key, rival) in rivals.chain(energies.map(|_| ("energy", "wavelength"))) {
            if xray.has(rival) {
                return Err(
                    xray.refuse(rival, format_args!("cannot be given with xray.scan.{key}; remove one"))
                );
            }
        }
        if energies.is_some() && xray.has("spectrum") {
            return Err(xray.refuse("spectrum", "cannot be given with xray.scan.energy; remove one"));
        }
        ["energy", "wavelength"].into_iter().try_for_each(|key| xray.refuse_both(key, "spectrum"))?;
        xray.refuse_both("energy", "wavelength")?;
        let spectrum = if xray.has("spectrum") { read_spectrum(xray)? } else { Vec::new() };

        let mean = |value: fn(f64) -> f64| spectrum.iter().map(|line| line.weight * value(line.energy)).sum();
        let (energy, wavelength) = match (
            xray.number("energy", Limit::Positive)?,
            xray.number("wavelength", Limit::Positive)?,
        ) {
            (Some(energy), _) => (energy, PLANCK / energy),
            (_, Some(wavelength)) => (PLANCK / wavelength, wavelength),
            _ if energies.is_some() || !spectrum.is_empty() => (mean(|it| it), mean(|it| PLANCK / it)),
            _ => return Err(xray.refuse("energy", "is missing; give `energy` in eV or `wavelength` in nm")),
        };
        let angle = xray.number("angle", Limit::Any)?.unwrap_or(0.0);
        let shift = xray.vector("shift", 3, Limit::Any)?.unwrap_or_default();
        let plain = ScanPoint { wavelength, energy, angle, shift, is_flat: false };

        let flat = ScanPoint { is_flat: true, ..plain };
        let flats = energies.map_or(vec![flat], |all| all.iter().map(|&it| flat.at_energy(it)).collect());
        let (count, keys) = combined(&lists, is_zipped).map_err(|cause| xray.refuse("scan", cause))?;
        let points = (0..count).map(|point| keys.iter().fold(plain, |rest, key| key.applied(point, rest)));
        Ok(Self { points: points.collect(), keys, flats, spectrum })
    }

    /// A point's place on the dimension `scan`, if there is one.
    pub fn index(&self, point: usize) -> Option<usize> {
        (!self.keys.is_empty()).then_some(point)
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.iter().any(|scanned| scanned.key == key)
    }

    /// The points of the scan, and then the flats.
    pub fn items(&self) -> usize {
        self.points.len() + self.flats.len()
    }

    /// How often each item is marched: once for each energy.
    pub fn marches(&self) -> usize {
        self.spectrum.len().max(1)
    }

    /// What one of an item's marches sees.
    pub fn beam(&self, item: usize, march: usize) -> ScanPoint {
        let point = *self.points.get(item).unwrap_or_else(|| &self.flats[item - self.points.len()]);
        self.spectrum.get(march).map_or(point, |line| point.at_energy(line.energy))
    }

    pub fn weight(&self, march: usize) -> f64 {
        self.spectrum.get(march).map_or(1.0, |line| line.weight)
    }

    /// Of every march, though not always as often.
    pub fn energies(&self) -> impl Iterator<Item = f64> {
        let of_points = self.points.iter().filter(|_| self.spectrum.is_empty()).map(|point| point.energy);
        of_points.chain(self.spectrum.iter().map(|line| line.energy))
    }

    /// The lowest and the highest.
    pub fn energy_range(&self) -> [f64; 2] {
        self.energies().fold([f64::INFINITY, 0.0], |[low, high], energy| [energy.min(low), energy.max(high)])
    }

    /// At most `most` points, spread over the scan.
    pub fn some_points(&self, most: usize) -> impl ExactSizeIterator<Item = &ScanPoint> + Clone {
        self.points.iter().step_by(self.points.len().div_ceil(most))
    }
}

impl Scanned {
    pub fn width(&self) -> usize {
        if self.key == "shift" { 3 } else { 1 }
    }

    fn len(&self) -> usize {
        self.values.len() / self.width()
    }

    fn entry(&self, index: usize) -> &[f64] {
        &self.values[index * self.width()..][..self.width()]
    }

    fn applied(&self, index: usize, mut point: ScanPoint) -> ScanPoint {
        let entry = self.entry(index);
        match self.key {
            "energy" => point = point.at_energy(entry[0]),
            "angle" => point.angle = entry[0],
            "shift" => point.shift.copy_from_slice(entry),
            "shift_y" => point.shift[Y] += entry[0],
            _ => point.shift[X] += entry[0],
        }
        point
    }
}

/// The lists as they are given, and whether they are paired entry by entry.
fn read_lists(xray: &mut Section<'_>) -> Result<(Vec<Scanned>, bool)> {
    let mut table = xray.table("scan", &[&SCANNED[..], &["combine"]].concat())?;
    let mut lists = Vec::new();
    for key in SCANNED {
        let values = match key {
            _ if !table.has(key) => continue,
            "shift" => {
                let items = table.items(key, "a list that is not empty", 1..)?.unwrap_or_default();
                let read = |item: &String| Ok(table.vector(item, 3, Limit::Any)?.unwrap_or_default());
                items.iter().map(read).collect::<Result<Vec<_>>>()?.concat()
            }
            "energy" => read_numbers(&mut table, key, Limit::Positive)?,
            _ => read_numbers(&mut table, key, Limit::Any)?,
        };
        lists.push(Scanned { key, values });
    }
    let is_zipped = table.choice("combine", &[("grid", false), ("zip", true)])?;
    if lists.is_empty() {
        return Err(xray.refuse("scan", format_args!("needs a list or a range: {}", SCANNED.join(", "))));
    }
    Ok((lists, is_zipped))
}

/// The number of points, and each key's value at each.
fn combined(lists: &[Scanned], is_zipped: bool) -> std::result::Result<(usize, Vec<Scanned>), String> {
    if is_zipped {
        return match lists.iter().find(|list| list.len() != lists[0].len()) {
            None => Ok((lists[0].len(), lists.to_vec())),
            Some(other) => Err(format!(
                "`{}` has {} entries and `{}` has {}; make them equal, or set combine = \"grid\"",
                lists[0].key,
                lists[0].len(),
                other.key,
                other.len()
            )),
        };
    }
    let count = lists.iter().map(Scanned::len).fold(1, usize::saturating_mul);
    if count > MAX_POINTS {
        return Err(format!(
            "has more than {MAX_POINTS} points; shorten its lists, or set combine = \"zip\""
        ));
    }
    let mut stride = count;
    let spread = |list: &Scanned| {
        stride /= list.len();
        let values = (0..count).flat_map(|point| list.entry(point / stride % list.len()));
        Scanned { key: list.key, values: values.copied().collect() }
    };
    Ok((count, lists.iter().map(spread).collect()))
}

/// A list, or a range with the numbers of NumPy's `linspace`.
fn read_numbers(table: &mut Section<'_>, key: &str, limit: Limit) -> Result<Vec<f64>> {
    const WANTED: &str = "a list that is not empty, or a range { start, stop, count }";
    if table.one_or_more(key) != [key] {
        let items = table.items(key, WANTED, 1..)?.ok_or_else(|| table.mistyped(key, WANTED))?;
        return items.iter().map(|item| Ok(table.number(item, limit)?.unwrap_or_default())).collect();
    }
    let mut range = table.inline_table(key, WANTED)?;
    range.allow_only(&["start", "stop", "count", "endpoint"])?;
    if let Some(key) = ["start", "stop", "count"].into_iter().find(|key| !range.has(key)) {
        return Err(range.refuse(key, "is missing; a range has start, stop and count"));
    }
    let (start, stop) = (range.number_or("start", limit, 0.0)?, range.number_or("stop", limit, 0.0)?);
    let count = range.count_or("count", 1..=MAX_POINTS as u64, 1)? as usize;
    let has_end = range.flag("endpoint")?.unwrap_or(true);
    range.record("endpoint", has_end);
    let intervals = (count - usize::from(has_end)).max(1);
    let step = (stop - start) / intervals as f64;
    if !step.is_finite() {
        return Err(range.refuse("stop", "is too far from `start` to compute with; narrow the range"));
    }
    Ok((0..count).map(|n| if n == intervals { stop } else { n as f64 * step + start }).collect())
}

/// Entries without weight are left out, as they would add nothing.
fn read_spectrum(xray: &mut Section<'_>) -> Result<Vec<SpectralLine>> {
    let mut table = xray.table("spectrum", &["energies", "weights", "file"])?;
    ["energies", "weights"].into_iter().try_for_each(|key| table.refuse_both(key, "file"))?;
    let pairs =
        if table.has("file") { read_spectrum_file(&mut table)? } else { read_spectrum_lists(&mut table)? };
    let largest = pairs.iter().map(|pair| pair[1]).fold(0.0, f64::max);
    if largest == 0.0 {
        return Err(xray.refuse("spectrum", "has only weights of 0; give some energy a weight"));
    }
    let total: f64 = pairs.iter().map(|pair| pair[1] / largest).sum();
    let weighted = pairs.into_iter().filter(|pair| pair[1] > 0.0);
    Ok(weighted.map(|[energy, weight]| SpectralLine { energy, weight: weight / largest / total }).collect())
}

fn read_spectrum_lists(table: &mut Section<'_>) -> Result<Vec<[f64; 2]>> {
    let energies = read_numbers(table, "energies", Limit::Positive)?;
    let weights = match table.has("weights") {
        true => read_numbers(table, "weights", Limit::NotNegative)?,
        false => vec![1.0; energies.len()],
    };
    if weights.len() != energies.len() {
        return Err(table.mistyped("weights", &format!("a list of {}, like the energies", energies.len())));
    }
    Ok(energies.into_iter().zip(weights).map(<[f64; 2]>::from).collect())
}

fn read_spectrum_file(table: &mut Section<'_>) -> Result<Vec<[f64; 2]>> {
    let path = table.file_path()?;
    let check = |(line, [energy, weight]): (usize, [f64; 2])| {
        let is_usable =
            (0.0..f64::INFINITY).contains(&weight) && energy.is_finite() && (energy > 0.0 || weight == 0.0);
        is_usable.then_some([energy, weight]).ok_or_else(|| {
            Error::refused(format!(
                "line {line} has {energy} and {weight}; give an energy in eV above 0, and a weight of 0 or more"
            ))
        })
    };
    let rows = halite_readers::read_pairs(&path, "keep two columns, energy and weight");
    let pairs = rows.and_then(|rows| {
        let text = read_text(&path, "spectrum")?;
        let titles: Vec<_> = text.lines().take(rows.first().map_or(0, |row| row.0 - 1)).collect();
        let unit = titles.into_iter().rev().find_map(energy_unit).unwrap_or(1.0);
        rows.into_iter().map(|(line, [energy, weight])| check((line, [energy * unit, weight]))).collect()
    });
    pairs.map_err(|error| table.refuse("file", error.prefixed(path.display())))
}

/// The first that a heading names, in eV. Programs for tube spectra write keV.
fn energy_unit(heading: &str) -> Option<f64> {
    let units = [("eV", 1.0), ("keV", 1e3), ("MeV", 1e6)];
    let mut words = heading.split(|letter: char| !letter.is_alphabetic());
    words.find_map(|word| Some(units.into_iter().find(|unit| unit.0.eq_ignore_ascii_case(word))?.1))
}

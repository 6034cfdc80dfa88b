//! Reading just the parts of `fields.h5` that a picture shows.

use hdf5::types::{FixedUnicode, TypeDescriptor, VarLenArray, VarLenUnicode};
use hdf5::{Dataset, File, Hyperslab, ObjectReference1, ReferencedObject, Selection, SliceOrIndex};
use ndarray::{Array2, ArrayD};
use serde_json::Value;

use super::axis::superscript;
use halite_base::text::rounded;
use halite_base::{Context, Result};
use halite_device::cpu::Pool;
use halite_output::MAX_NAME_BYTES;
use halite_output::figure::Name;

/// Evenly spaced places along an axis.
#[derive(Clone, Copy)]
pub struct Indices {
    pub start: usize,
    pub step: usize,
    pub count: usize,
}

impl Indices {
    pub fn range(start: usize, count: usize) -> Self {
        Self { start, step: 1, count }
    }

    /// At most `most` of `length`, the last among them.
    pub fn thinned(length: usize, most: usize) -> Self {
        let step = length.div_ceil(most.max(1)).max(1);
        Self { start: length.saturating_sub(1) % step, step, count: length.div_ceil(step) }
    }

    pub fn each(self) -> impl Iterator<Item = usize> + Clone {
        (self.start..).step_by(self.step).take(self.count)
    }
}

/// A run's output, at one frame.
#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub file: Option<&'a File>,
    pub results: &'a Value,
    pub labels: &'a [(Name, Name)],
    pub frame_axes: &'a [Name],
    /// How many places along the first of them are written, if not all.
    pub written: Option<usize>,
    /// Along the first of them, if not the last place.
    pub frame: Option<usize>,
    /// The tracks that the user has chosen, if any.
    pub tracks: &'a [usize],
    pub pool: &'a Pool,
}

pub struct Variable<'a> {
    store: Store<'a>,
    data: Dataset,
    pub name: String,
    /// With their lengths, slowest first.
    axes: Vec<(String, usize)>,
}

impl<'a> Store<'a> {
    /// `None` if it was not stored, or is still empty.
    pub fn variable(self, name: &str) -> Option<Variable<'a>> {
        // Where x and y are a map's, distances on the ground are listed beside them.
        let file = self.file?;
        let local = ["x", "y"].contains(&name).then(|| format!("local_{name}"));
        let data =
            file.dataset(local.as_deref().filter(|local| file.link_exists(local)).unwrap_or(name)).ok()?;
        let scale =
            |references: &VarLenArray<ObjectReference1>| match file.dereference(references.first()?).ok()? {
                ReferencedObject::Dataset(axis) => {
                    Some((axis.name().trim_start_matches('/').to_owned(), axis.size()))
                }
                _ => None,
            };
        let scales: Vec<_> = match data.attr("DIMENSION_LIST") {
            Ok(list) => list.read_raw().ok()?.iter().map(scale).collect::<Option<_>>()?,
            Err(_) => vec![(name.to_owned(), data.size())],
        };
        // While a run goes on, a frame may be ahead of its time.
        let axes: Vec<_> = scales
            .into_iter()
            .zip(data.shape())
            .map(|((name, listed), stored)| {
                let written = self.written.filter(|&written| written == 0 || name == self.frame_axes[0]);
                (name, listed.min(stored).min(written.unwrap_or(usize::MAX)))
            })
            .collect();
        (axes.len() == data.ndim() && axes.iter().all(|axis| axis.1 > 0)).then(|| Variable {
            store: self,
            data,
            name: name.into(),
            axes,
        })
    }
}

impl<'a> Variable<'a> {
    pub fn length(&self, axis: &str) -> Option<usize> {
        self.axes.iter().find(|own| own.0 == axis).map(|own| own.1)
    }

    /// With their lengths, slowest first.
    pub fn axes(&self) -> &[(String, usize)] {
        &self.axes
    }

    /// Whether it holds real numbers.
    pub fn is_real(&self) -> bool {
        let stored = self.data.dtype().and_then(|stored| stored.to_descriptor());
        matches!(stored, Ok(TypeDescriptor::Float(_) | TypeDescriptor::Integer(_)))
    }

    /// Whether it is stored in f32.
    pub fn is_single(&self) -> bool {
        self.data.dtype().is_ok_and(|stored| stored.is::<f32>())
    }

    pub fn text(&self, attribute: &str) -> String {
        self.data
            .attr(attribute)
            .and_then(|text| text.read_scalar::<VarLenUnicode>())
            .map(|text| text.to_string())
            .unwrap_or_default()
    }

    pub fn long_name(&self) -> String {
        self.text("long_name").split(';').next().unwrap_or_default().into()
    }

    /// With raised powers; empty for a pure number.
    pub fn units(&self) -> String {
        let raised = |unit: &str| {
            let letters = unit.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '-');
            letters.to_owned()
                + &unit[letters.len()..]
                    .parse()
                    .ok()
                    .filter(|_| !letters.is_empty())
                    .map(superscript)
                    .unwrap_or_default()
        };
        self.text("units").split(' ').map(raised).collect::<Vec<_>>().join(" ")
    }

    /// For an axis of a chart.
    pub fn label(&self) -> String {
        if let Some((_, label)) = self.store.labels.iter().find(|(name, _)| *name == self.name) {
            return (*label).into();
        }
        let name = if self.name == "series_time" { "time".into() } else { self.name.replace('_', " ") };
        match self.units() {
            units if units.is_empty() => name,
            units => format!("{name} ({units})"),
        }
    }

    fn default_place(&self, (axis, length): &(String, usize)) -> usize {
        match self.store.frame_axes.iter().position(|name| name == axis) {
            Some(0) => self.store.frame.unwrap_or(usize::MAX).min(length - 1),
            Some(_) => length - 1,
            None => length / 2,
        }
    }

    /// The chosen places, with the axes in the order given; and the default place along every other axis.
    pub fn read(&self, chosen: &[(&str, Indices)]) -> Result<ArrayD<f64>> {
        let position = |axis: &(String, usize)| chosen.iter().position(|choice| choice.0 == axis.0);
        let slices = self.axes.iter().map(|axis| match position(axis).map(|n| chosen[n].1) {
            Some(Indices { start, step, count }) => SliceOrIndex::SliceCount { start, step, block: 1, count },
            None => SliceOrIndex::Index(self.default_place(axis)),
        });
        let values: ArrayD<f64> = self
            .data
            .read_slice(Hyperslab::from(slices.collect::<Vec<_>>()))
            .or_fail(format_args!("cannot read {}", self.name))?;
        let kept: Vec<usize> = self.axes.iter().filter_map(position).collect();
        let mut order: Vec<usize> = (0..kept.len()).collect();
        order.sort_by_key(|&n| kept[n]);
        Ok(values.permuted_axes(order))
    }

    pub fn list(&self, axis: &str, places: Indices) -> Result<Vec<f64>> {
        Ok(self.read(&[(axis, places)])?.into_iter().collect())
    }

    /// Some rows of a table's column. If it has a second axis, each row gives these places along that.
    pub fn at_rows(&self, rows: &[usize], places: &[usize]) -> Result<Vec<f64>> {
        let width = places.len().max(1);
        let index = |(n, axis): (usize, usize)| if axis == 0 { rows[n / width] } else { places[n % width] };
        let points = Array2::from_shape_fn((rows.len() * width, 1 + places.len().min(1)), index);
        let values = self.data.read_slice_1d(Selection::Points(points));
        Ok(values.or_fail(format_args!("cannot read {}", self.name))?.to_vec())
    }

    /// For an axis: what one of its places is called.
    pub fn place_name(&self, place: usize) -> String {
        match self.list(&self.axes[0].0, Indices::range(place, 1)) {
            Ok(value) => format!(
                "{} = {} {}",
                self.name.replace("series_", "").replace('_', " "),
                rounded(value[0], 6),
                self.units()
            )
            .trim_end()
            .into(),
            Err(_) => self
                .data
                .read_slice_1d::<FixedUnicode<MAX_NAME_BYTES>, _>(place..place + 1)
                .map(|name| name[0].to_string())
                .unwrap_or_default(),
        }
    }

    /// Its long name, and where it was cut along the axes that are not `shown`.
    pub fn title(&self, shown: &[&str], at: Option<(&str, usize)>) -> String {
        let cuts = self.axes.iter().rev().filter(|axis| !shown.contains(&&*axis.0)).filter_map(|axis| {
            let place = at.filter(|at| at.0 == axis.0).map_or(self.default_place(axis), |at| at.1);
            let labels = self.store.labels.iter().filter_map(|(name, _)| self.store.variable(name));
            let mut along = labels.filter(|label| label.axes == [axis.clone()]);
            Some(along.next().or_else(|| self.store.variable(&axis.0))?.place_name(place))
        });
        [self.long_name()].into_iter().chain(cuts).collect::<Vec<_>>().join(", ")
    }

    /// The coordinates along one of its axes.
    pub fn axis(&self, name: &str) -> Option<(Variable<'a>, usize)> {
        self.store.variable(name).zip(self.length(name))
    }
}

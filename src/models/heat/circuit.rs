//! Links and depths beside cuts, as circuits that follow the temperatures without a new look at the shapes.
//!
//! Rays are traced once, with each conductivity in T at its listed value. What they find is kept as resistors, in
//! which each such material has a term of its own. Rays through the same materials become one resistor, whose terms
//! are their means by current. That is exact for one material and for layers, and otherwise to first order.

use std::array::from_fn;
use std::ops::Add;

use super::body::UNPAINTED;
use super::design::Design;
use halite_case::Point;

/// A circuit tells so many materials in T apart. Any further one counts as the last.
const LAWS: usize = 3;
/// A node outside its home gives a term below 0, which may take away no more than all but this share of the others.
const LEAST_SHARE: f64 = 0.01;

/// Resistances in series: first those that are constant, and then one for each material in T.
#[derive(Clone, Copy, Debug, Default)]
pub struct Series([f64; 1 + LAWS]);

#[derive(Clone, Copy, Debug)]
pub struct Resistor {
    pub series: Series,
    materials: [u16; LAWS],
    /// Of the flow, and where the conductivities are taken.
    direction: Point,
    point: Point,
}

/// Gives the materials of one circuit their terms.
#[derive(Clone, Copy)]
pub struct Wiring<'a> {
    /// By material.
    has_law: &'a [bool],
    materials: [u16; LAWS],
}

/// Rays side by side.
#[derive(Default)]
pub struct Parallel {
    pub conductance: f64,
    /// For each set of terms that any rays have: their conductance, and the sum of that times each term's share.
    groups: Vec<(f64, Series)>,
    constant: f64,
}

impl Series {
    #[inline]
    pub fn constant(resistance: f64) -> Self {
        Self(from_fn(|term| if term == 0 { resistance } else { 0.0 }))
    }

    #[inline]
    pub fn total(self) -> f64 {
        self.0.iter().sum()
    }

    #[inline]
    pub fn times(self, factor: f64) -> Self {
        Self(self.0.map(|term| term * factor))
    }

    #[inline]
    pub fn varies(self) -> bool {
        self.0[1..] != [0.0; LAWS]
    }
}

impl Add for Series {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(from_fn(|term| self.0[term] + other.0[term]))
    }
}

impl<'a> Wiring<'a> {
    pub fn new(has_law: &'a [bool]) -> Self {
        Self { has_law, materials: [UNPAINTED; LAWS] }
    }

    #[inline]
    pub fn series(&mut self, material: u16, resistance: f64) -> Series {
        if self.has_law.get(usize::from(material)) != Some(&true) {
            return Series::constant(resistance);
        }
        let known = self.materials.iter().position(|&it| it == material || it == UNPAINTED);
        known.inspect(|&law| self.materials[law] = material);
        Series(from_fn(|term| if term == 1 + known.unwrap_or(LAWS - 1) { resistance } else { 0.0 }))
    }

    pub fn resistor(&self, series: Series, direction: Point, point: Point) -> Resistor {
        Resistor { series, materials: self.materials, direction, point }
    }
}

impl Parallel {
    /// A ray of some section, whose series is that of a unit of area.
    #[inline]
    pub fn add(&mut self, section: f64, series: Series) {
        let (resistance, terms_of) = (series.total(), |series: Series| series.0.map(|term| term != 0.0));
        if resistance <= 0.0 || resistance.is_infinite() {
            return;
        }
        let conductance = section / resistance;
        self.conductance += conductance;
        if !series.varies() {
            return self.constant += conductance;
        }
        let shares = series.times(conductance / resistance);
        match self.groups.iter_mut().find(|group| terms_of(group.1) == terms_of(shares)) {
            Some(group) => *group = (group.0 + conductance, group.1 + shares),
            None => self.groups.push((conductance, shares)),
        }
    }

    /// Together they conduct as the rays do.
    pub fn branches(&self) -> impl Iterator<Item = Series> {
        let constant = (self.constant > 0.0).then(|| Series::constant(self.constant.recip()));
        let groups = self.groups.iter().map(|&(sum, shares)| shares.times(sum.recip()).times(sum.recip()));
        constant.into_iter().chain(groups)
    }
}

impl Resistor {
    /// Where each conductivity is the mean of those at two temperatures.
    fn terms_at(&self, design: &Design, temperatures: [f64; 2]) -> [f64; 1 + LAWS] {
        let gain = |field| {
            let Some(law) = design.fields.law(field) else { return 1.0 };
            // A node outside the material may have a temperature that its law does not cover.
            let usable = |at| Some(law.at(self.point, at)).filter(|value| *value > 0.0 && value.is_finite());
            let [first, second] = temperatures.map(usable);
            let mean = first.or(second).zip(second.or(first)).map(|(a, b)| a.midpoint(b));
            mean.zip(design.fields.listed(field)).map_or(1.0, |(now, listed)| now / listed)
        };
        from_fn(|term| {
            let (resistance, solid) = (self.series.0[term], || design.solid(self.materials[term - 1]));
            let Some(solid) = (term > 0 && resistance != 0.0).then(solid).flatten() else {
                return resistance;
            };
            let along =
                |(&field, part): (&usize, f64)| if part == 0.0 { 0.0 } else { part * part * gain(field) };
            match solid.conductivity[..] {
                [field] => resistance / gain(field),
                _ => resistance / solid.conductivity.iter().zip(self.direction).map(along).sum::<f64>(),
            }
        })
    }

    pub fn resistance_at(&self, design: &Design, temperature: f64) -> f64 {
        self.terms_at(design, [temperature; 2]).iter().sum()
    }

    pub fn conductance_at(&self, design: &Design, temperatures: [f64; 2]) -> f64 {
        let terms = self.terms_at(design, temperatures);
        let least = LEAST_SHARE * terms.iter().map(|term| term.max(0.0)).sum::<f64>();
        terms.iter().sum::<f64>().max(least).recip()
    }
}

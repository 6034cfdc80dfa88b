//! Which of a file's variables is meant.

use std::collections::HashSet;

use super::cf::{Cf, Stored};
use super::layout::{Layout, Wanted, shape_text};
use super::variable::Variable;
use halite_base::text::{excerpt, joined, suggestion};
use halite_base::{Error, Result};

/// A file of named variables.
pub trait Catalog {
    type Entry: Stored;
    fn named(&self, name: &str) -> Option<Self::Entry>;
    fn all(&self) -> Vec<Self::Entry>;
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Field(Wanted),
    /// Any shape over x and y.
    Terrain,
    /// A field that may be complex.
    Wave(Wanted),
    /// Any shape over x, z and perhaps y.
    Voxels,
    /// Frames of any shape, with this many axes in space if the user says so.
    Stack(Option<usize>),
}

impl Purpose {
    pub fn takes_complex(self) -> bool {
        matches!(self, Self::Wave(_))
    }

    /// How a variable's axes lie, if its shape serves.
    pub fn layout(self, variable: &dyn Variable) -> Option<Layout> {
        match self {
            Self::Field(wanted) | Self::Wave(wanted) => Layout::of(variable, wanted),
            Self::Terrain => Layout::of_plane(variable),
            Self::Voxels => Layout::of_voxels(variable),
            Self::Stack(dimensions) => Layout::of_stack(variable, dimensions),
        }
    }

    pub fn shape_error(self, variable: &dyn Variable) -> Error {
        let remedy = match self {
            Self::Field(wanted) | Self::Wave(wanted) => return wanted.shape_error(variable),
            Self::Terrain => "terrain lies over (y, x) or (time, y, x), with 1 to 16777216 cells along each",
            Self::Voxels => "save voxels over (z, y, x) or (z, x)",
            Self::Stack(Some(2)) => "save frames over (time, y, x) for 2 dimensions",
            Self::Stack(Some(_)) => "save frames over (time, z, y, x) for 3 dimensions",
            Self::Stack(None) => "save frames over (time, y, x) or (time, z, y, x)",
        };
        Error::refused(format!("the array has shape {}; {remedy}", shape_text(&variable.shape())))
    }

    fn takes(self, stored: &impl Stored) -> bool {
        stored.element().is_some() || (self.takes_complex() && stored.is_complex())
    }
}

pub fn choose<C: Catalog>(file: &C, name: Option<&str>, purpose: Purpose) -> Result<Cf<C::Entry>> {
    let variable = match name {
        Some(name) => Cf(file.named(name).ok_or_else(|| no_such_variable(name, &file.all()))?),
        None => only_fitting(file.all(), purpose)?,
    };
    if !purpose.takes(&variable.0) {
        let name = variable.0.name();
        return Err(Error::refused(format!(
            "`{name}` does not hold real numbers of up to 64 bits; save floats"
        )));
    }
    Ok(variable)
}

fn no_such_variable(name: &str, all: &[impl Stored]) -> Error {
    let names: Vec<String> = all.iter().take(50).map(Stored::name).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    Error::refused(format!("there is no variable `{}`; {}", excerpt(name), suggestion(name, &names)))
}

fn only_fitting<S: Stored>(all: Vec<S>, purpose: Purpose) -> Result<Cf<S>> {
    let fits = |variable: &Cf<S>| purpose.takes(&variable.0) && purpose.layout(variable).is_some();
    // The bounds and positions of cells are not data.
    let helpers =
        joined(all.iter().flat_map(|stored| ["bounds", "coordinates"].map(|key| stored.text(key))), " ");
    let helpers: HashSet<&str> = helpers.split_whitespace().collect();
    let is_data = |stored: &S| !stored.is_coordinate() && !helpers.contains(&*stored.name());
    let (mut fit, mut others): (Vec<_>, Vec<_>) = all.into_iter().filter(is_data).map(Cf).partition(fits);
    others.retain(|variable| variable.0.shape().len() > 1);
    let listed = |all: &[Cf<S>]| {
        let entry = |Cf(stored): &Cf<S>| format!("{} {}", stored.name(), shape_text(&stored.shape()));
        if all.is_empty() {
            "no array with that many axes".into()
        } else {
            joined(all.iter().take(20).map(entry), ", ")
        }
    };
    let fault = match (fit.len(), others.len(), purpose) {
        (1, ..) => return Ok(fit.remove(0)),
        // The caller says what is wrong with the one array that can be meant.
        (0, 1, _) => return Ok(others.remove(0)),
        (0, _, Purpose::Voxels) => {
            format!("no variable lies over z and x, or z, y and x; the file has {}", listed(&others))
        }
        (0, _, Purpose::Field(wanted) | Purpose::Wave(wanted)) => format!(
            "no variable has the grid's shape, {} with x last; the file has {}",
            shape_text(&wanted.grid.file_shape()),
            listed(&others)
        ),
        (0, _, Purpose::Terrain | Purpose::Stack(_)) => {
            format!("no variable lies over y and x; the file has {}", listed(&others))
        }
        (.., Purpose::Stack(_)) => format!("several variables fit; choose one with --name: {}", listed(&fit)),
        _ => format!("several variables fit; choose one with `name`: {}", listed(&fit)),
    };
    Err(Error::refused(fault))
}

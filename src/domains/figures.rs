//! The pictures of domains and tracks.

use super::outputs::{COUNTS, FUNCTIONALS, LABEL};
use halite_output::Quantity;
use halite_output::figure::{Curves, Figure, Image, Palette, Panel};

/// Each over time.
pub fn series() -> impl Iterator<Item = Panel> {
    let ([volume, _, euler, _], [particles, _, percolating, _]) = (FUNCTIONALS, COUNTS);
    let over_time = |series: Quantity| Panel::Curves(Curves::new(&[series.name], "series_time"));
    [volume, euler, particles, percolating].into_iter().map(over_time)
}

pub fn particles() -> Figure {
    let labels =
        |up| Panel::Image(Image { is_cropped: true, ..Image::new(LABEL.name, ["x", up], Palette::Labels) });
    let tracks = Panel::Tracks { time: "particle_time", track: "particle_track", center: "particle_center" };
    Figure::new("tracks", "Particles and tracks", [Panel::Either(vec![labels("y"), labels("z")]), tracks])
}

/// Of what `halite track` stores.
pub fn all() -> Vec<Figure> {
    vec![particles(), Figure::new("series", "Series", series())]
}

//! The pictures of domains and tracks.

use super::outputs::{COUNTS, FUNCTIONALS, LABEL, MIXED_SIZE, ORDER};
use halite_output::Quantity;
use halite_output::figure::{Curves, Detections, Figure, Image, Palette, Panel, ParticleView};

const DETECTIONS: Detections = Detections {
    time: "particle_time",
    track: "particle_track",
    center: "particle_center",
    unwrapped: "particle_unwrapped",
    size: "particle_size",
    mixed: "particle_mixed",
    neighbors: "particle_neighbors",
    mixed_size: MIXED_SIZE.name,
};

fn over_time(series: &[Quantity], title: Option<&'static str>) -> Panel {
    let names: Vec<_> = series.iter().map(|series| series.name).collect();
    Panel::Curves(Curves { title, ..Curves::new(&names, "series_time") })
}

/// Each over time.
pub fn series() -> impl Iterator<Item = Panel> {
    let ([volume, _, euler, _], [particles, _, percolating, _]) = (FUNCTIONALS, COUNTS);
    [volume, euler, particles, percolating].into_iter().map(|series| over_time(&[series], None))
}

pub fn particles() -> [Figure; 5] {
    let labels =
        |up| Panel::Image(Image { is_cropped: true, ..Image::new(LABEL.name, ["x", up], Palette::Labels) });
    let view = |view| Panel::Particles(DETECTIONS, view);
    let (order, defects) = ORDER.split_at(2);
    [
        Figure::new(
            "tracks",
            "Particles and tracks",
            [Panel::Either(vec![labels("y"), labels("z")]), view(ParticleView::Trails)],
        ),
        Figure::new("trajectories", "Trajectories", [view(ParticleView::Trajectories)]),
        Figure::new("histograms", "Displacements and sizes", [view(ParticleView::Histograms)]),
        Figure::new(
            "order",
            "Order",
            [over_time(order, Some("hexagonal order")), over_time(defects, Some("defects"))],
        ),
        Figure {
            frame_axes: &["series_time"],
            ..Figure::new("defects", "Defects", [view(ParticleView::Defects)])
        },
    ]
}

/// Of what `halite track` stores.
pub fn all() -> Vec<Figure> {
    particles().into_iter().chain([Figure::new("series", "Series", series())]).collect()
}

//! What a model declares of its pictures. `report` draws them, and leaves out what a run has not stored.

pub type Name = &'static str;

pub struct Figure {
    /// Of its file.
    pub name: Name,
    pub title: Name,
    pub panels: Vec<Panel>,
    /// Along these axes a panel shows the last place, and along any other the middle. An animation runs along the first.
    pub frame_axes: &'static [Name],
    /// If its data sets have their full size from the start: a result that tells how much of them is written. A list
    /// has an entry for each place along the first frame axis, and a number comes with the whole.
    pub awaits: Option<Name>,
    /// Variables, each with what labels an axis better than its name and units do. In titles, one that lies along another axis stands for it.
    pub labels: &'static [(Name, Name)],
}

impl Figure {
    pub fn new(name: Name, title: Name, panels: impl IntoIterator<Item = Panel>) -> Self {
        Self {
            name,
            title,
            panels: panels.into_iter().collect(),
            frame_axes: &["time", "series_time"],
            awaits: None,
            labels: &[],
        }
    }
}

pub enum Panel {
    Image(Image),
    Curves(Curves),
    /// One list of the results against another, or against a data set; with the axes' labels.
    Results {
        names: [Name; 2],
        labels: [Name; 2],
        is_log: [bool; 2],
    },
    Surface(Surface),
    Particles(Detections, ParticleView),
    Layers(Layers),
    /// The first of these that can be drawn.
    Either(Vec<Panel>),
}

/// All but `Labels` are perceptually uniform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Palette {
    Viridis,
    Inferno,
    Cividis,
    /// Around zero.
    Diverging,
    /// For numbers that only tell things apart; 0 is nothing.
    Labels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlay {
    None,
    Contours,
    /// Shading as of hills.
    Relief,
}

#[derive(Clone)]
pub struct Image {
    pub data: Name,
    /// Across, and up.
    pub axes: [Name; 2],
    pub palette: Palette,
    pub is_log: bool,
    pub overlay: Overlay,
    /// Whether a large array shows a corner, as its pattern would not survive being thinned.
    pub is_cropped: bool,
    /// A place on one more axis.
    pub at: Option<(Name, usize)>,
}

impl Image {
    pub fn new(data: Name, axes: [Name; 2], palette: Palette) -> Self {
        Self { data, axes, palette, is_log: false, overlay: Overlay::None, is_cropped: false, at: None }
    }

    /// Without its second axis it becomes a curve.
    pub fn or_curve(self) -> Panel {
        let curve = Curves { is_log: [false, self.is_log], ..Curves::new(&[self.data], self.axes[0]) };
        Panel::Either(vec![Panel::Image(self), Panel::Curves(curve)])
    }
}

pub struct Curves {
    pub data: Vec<Name>,
    pub axis: Name,
    /// A list along the axis to plot against, in place of its coordinates.
    pub against: Option<Name>,
    /// An axis with a curve for each place, or for some of them.
    pub family: Option<Name>,
    pub is_log: [bool; 2],
    /// What several data sets have in common.
    pub title: Option<Name>,
    pub theory: Option<Theory>,
}

impl Curves {
    pub fn new(data: &[Name], axis: Name) -> Self {
        Self {
            data: data.to_vec(),
            axis,
            against: None,
            family: None,
            is_log: [false; 2],
            title: None,
            theory: None,
        }
    }
}

/// A curve that is scaled to the data's value at 0.
pub struct Theory {
    pub label: String,
    pub shape: Box<dyn Fn(f64) -> f64>,
}

/// A view of the cells that are beyond a threshold, in a corner of the lattice.
pub struct Surface {
    pub data: Name,
    pub threshold: f64,
    /// 1 for the cells above it, −1 for those below.
    pub sign: f64,
    /// The cells that are cut off both ends of each axis.
    pub margins: [usize; 3],
}

/// The names of a table's columns, which has a row for each particle of each entry.
pub struct Detections {
    pub time: Name,
    pub track: Name,
    pub center: Name,
    pub unwrapped: Name,
    pub size: Name,
    pub mixed: Name,
    pub neighbors: Name,
    /// The series that tells above what size a particle is mixed.
    pub mixed_size: Name,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ParticleView {
    /// The last positions of many tracks.
    Trails,
    /// The whole of a few tracks, wrapped and unwrapped.
    Trajectories,
    /// Of the displacements along each axis, and of the sizes.
    Histograms,
    /// One entry's particles, by their number of neighbors.
    Defects,
}

/// A section through a stack of layers, where they are thickest.
pub struct Layers {
    /// The height of the last layer's upper side.
    pub top: Name,
    pub thickness: Name,
    pub color: Name,
    /// Along the section, across it, and through the layers from the lowest.
    pub axes: [Name; 3],
    pub palette: Palette,
}

/// A value of a case as it was run, by its dotted key.
pub fn key<'a>(case: &'a toml::Value, path: &str) -> Option<&'a toml::Value> {
    path.split('.').try_fold(case, |value, part| {
        part.parse::<usize>().map_or_else(|_| value.get(part), |index| value.get(index))
    })
}

pub fn number(case: &toml::Value, path: &str) -> Option<f64> {
    key(case, path).and_then(|value| value.as_float().or(value.as_integer().map(|whole| whole as f64)))
}

//! What a canvas draws, as SVG. Text stays text, so that it can be searched and edited.

use super::ink::{Color, INK, Pixel};
use super::page::escaped;
use halite_base::text::joined;
use halite_output::report_files::{MAKER, drawing_comment};

pub struct Svg {
    size: [u32; 2],
    elements: String,
}

fn hex([red, green, blue]: Color) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// It breaks at a spot that is not finite.
fn path(spots: impl IntoIterator<Item = Pixel>) -> String {
    let mut is_down = false;
    let steps = spots.into_iter().filter_map(|[x, y]| {
        let was_down = std::mem::replace(&mut is_down, (x + y).is_finite());
        is_down.then(|| format!("{}{x:.1} {y:.1}", if was_down { 'L' } else { 'M' }))
    });
    joined(steps, " ")
}

impl Svg {
    pub fn new(size: [u32; 2]) -> Self {
        Self { size, elements: String::new() }
    }

    pub fn line(
        &mut self,
        spots: impl IntoIterator<Item = Pixel>,
        color: Color,
        width: f32,
        dash: Option<[f32; 2]>,
    ) {
        let dash = dash.map(|[on, off]| format!(r#" stroke-dasharray="{on} {off}""#)).unwrap_or_default();
        self.add_path(spots, &format!(r#"fill="none" stroke="{}" stroke-width="{width}"{dash}"#, hex(color)));
    }

    pub fn fill(&mut self, outline: impl IntoIterator<Item = Pixel>, color: Color, cover: f32) {
        self.add_path(outline, &format!(r#"fill="{}" fill-opacity="{cover}""#, hex(color)));
    }

    fn add_path(&mut self, spots: impl IntoIterator<Item = Pixel>, style: &str) {
        let path = path(spots);
        if !path.is_empty() {
            self.elements += &format!("<path d=\"{path}\" {style}/>\n");
        }
    }

    pub fn dot(&mut self, [x, y]: Pixel, radius: f32, color: Color) {
        if (x + y).is_finite() {
            self.elements +=
                &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius}\" fill=\"{}\"/>\n", hex(color));
        }
    }

    /// The text is turned by `degrees` about `at`, and its baseline lies `drop` below that.
    pub fn text(
        &mut self,
        text: &str,
        ([x, y], degrees): (Pixel, f32),
        [font_size, drop]: [f32; 2],
        anchor: f32,
    ) {
        let anchor = ["start", "middle", "end"][(2.0 * anchor).round() as usize];
        self.elements += &format!(
            "<text transform=\"translate({x:.1} {y:.1}) rotate({degrees})\" y=\"{drop:.1}\" font-size=\"{font_size:.1}\" text-anchor=\"{anchor}\">{}</text>\n",
            escaped(text)
        );
    }

    pub fn finish(self, name: &str) -> String {
        let ([width, height], ink) = (self.size, hex(INK));
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
             font-family=\"DejaVu Sans, Verdana, sans-serif\" fill=\"{ink}\" stroke-linecap=\"round\" stroke-linejoin=\"round\">\n\
             <metadata>Made by {MAKER}. {}</metadata>\n<rect width=\"{width}\" height=\"{height}\" fill=\"white\"/>\n{}</svg>\n",
            drawing_comment(name),
            self.elements
        )
    }
}

//! Lines, marks, pixels and text on a picture, and its PNG or SVG.

use ab_glyph::{Font, FontRef, ScaleFont};
use tiny_skia::{FillRule, LineCap, LineJoin, Paint, Path, PathBuilder, Pixmap, StrokeDash, Transform};

use super::ink::{Color, INK, PAPER, Pixel};
use super::svg::Svg;
use halite_base::{Context, Result};
use halite_output::report_files::{MAKER, picture_comment};

pub const TEXT_SIZE: f32 = 16.0;
const FRAMES_PER_SECOND: u16 = 8;

pub struct Canvas {
    surface: Surface,
    font: FontRef<'static>,
}

enum Surface {
    Pixels(Pixmap),
    /// It takes no single pixels.
    Vectors(Svg),
}

fn paint([red, green, blue]: Color) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, 255);
    paint
}

/// It breaks at a spot that is not finite.
fn path_through(spots: impl IntoIterator<Item = Pixel>) -> Option<Path> {
    let (mut path, mut is_down) = (PathBuilder::new(), false);
    for [x, y] in spots {
        match (std::mem::replace(&mut is_down, (x + y).is_finite()), is_down) {
            (true, true) => path.line_to(x, y),
            (false, true) => path.move_to(x, y),
            _ => {}
        }
    }
    path.finish()
}

fn fill_path(pixels: &mut Pixmap, path: Option<Path>, color: Color) {
    if let Some(path) = path {
        pixels.fill_path(&path, &paint(color), FillRule::Winding, Transform::identity(), None);
    }
}

impl Canvas {
    pub fn new([width, height]: [u32; 2]) -> Self {
        let mut pixels = Pixmap::new(width, height).expect("a picture has a modest size");
        pixels.fill(tiny_skia::Color::WHITE);
        Self::on(Surface::Pixels(pixels))
    }

    pub fn for_svg(size: [u32; 2]) -> Self {
        Self::on(Surface::Vectors(Svg::new(size)))
    }

    fn on(surface: Surface) -> Self {
        Self {
            surface,
            font: FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is built in"),
        }
    }

    fn pixels(&self) -> &Pixmap {
        let Surface::Pixels(pixels) = &self.surface else { unreachable!("the canvas was made for SVG") };
        pixels
    }

    pub fn into_svg(self, name: &str) -> String {
        let Surface::Vectors(svg) = self.surface else { unreachable!("the canvas was made for PNG") };
        svg.finish(name)
    }

    /// Lays a color over a pixel, if there is one at that place.
    pub fn blend(&mut self, [x, y]: [i32; 2], color: Color, cover: f32) {
        let Surface::Pixels(pixels) = &mut self.surface else { return };
        let width = pixels.width() as i32;
        if (0..width).contains(&x) && (0..pixels.height() as i32).contains(&y) {
            for (old, new) in pixels.data_mut()[4 * (y * width + x) as usize..].iter_mut().zip(color) {
                *old = (f32::from(*old) + cover.min(1.0) * (f32::from(new) - f32::from(*old))).round() as u8;
            }
        }
    }

    /// Lays paper over a box, through which a little still shows.
    pub fn veil(&mut self, [left, top]: Pixel, [width, height]: [f32; 2]) {
        const COVER: f32 = 0.85;
        if let Surface::Vectors(svg) = &mut self.surface {
            let (right, bottom) = (left + width, top + height);
            return svg.fill([[left, top], [right, top], [right, bottom], [left, bottom]], PAPER, COVER);
        }
        for (x, y) in (0..width as i32).flat_map(|x| (0..height as i32).map(move |y| (x, y))) {
            self.blend([left as i32 + x, top as i32 + y], PAPER, COVER);
        }
    }

    /// The line breaks at a spot that is not finite.
    pub fn line(
        &mut self,
        spots: impl IntoIterator<Item = Pixel>,
        color: Color,
        width: f32,
        dash: Option<[f32; 2]>,
    ) {
        let pixels = match &mut self.surface {
            Surface::Pixels(pixels) => pixels,
            Surface::Vectors(svg) => return svg.line(spots, color, width, dash),
        };
        let dash = dash.and_then(|lengths| StrokeDash::new(lengths.to_vec(), 0.0));
        let stroke = tiny_skia::Stroke {
            width,
            dash,
            line_cap: LineCap::Round,
            line_join: LineJoin::Round,
            ..Default::default()
        };
        if let Some(path) = path_through(spots) {
            pixels.stroke_path(&path, &paint(color), &stroke, Transform::identity(), None);
        }
    }

    pub fn fill(&mut self, outline: impl IntoIterator<Item = Pixel>, color: Color) {
        match &mut self.surface {
            Surface::Pixels(pixels) => fill_path(pixels, path_through(outline), color),
            Surface::Vectors(svg) => svg.fill(outline, color, 1.0),
        }
    }

    pub fn dot(&mut self, [x, y]: Pixel, radius: f32, color: Color) {
        match &mut self.surface {
            Surface::Pixels(pixels) => fill_path(pixels, PathBuilder::from_circle(x, y, radius), color),
            Surface::Vectors(svg) => svg.dot([x, y], radius, color),
        }
    }

    pub fn text_width(&self, text: &str, size: f32) -> f32 {
        let font = self.font.as_scaled(size);
        text.chars().map(|letter| font.h_advance(font.glyph_id(letter))).sum()
    }

    /// As much of a text as fits, on one line.
    pub fn fitted(&self, text: &str, size: f32, room: f32) -> String {
        let mut letters: Vec<char> =
            text.chars().take(200).map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
        while letters.len() > 1 && self.text_width(&String::from_iter(&letters), size) > room {
            letters.splice(letters.len() - 2.., ['…']);
        }
        String::from_iter(letters)
    }

    /// `at` is at half the letters' height, and at the share `anchor` of the text's length.
    pub fn text(&mut self, text: &str, at: Pixel, size: f32, anchor: f32) {
        self.write(text, (at, false), size, anchor);
    }

    /// Centered, and read from below.
    pub fn vertical_text(&mut self, text: &str, at: Pixel) {
        self.write(text, (at, true), TEXT_SIZE, 0.5);
    }

    fn write(&mut self, text: &str, (at, is_vertical): (Pixel, bool), size: f32, anchor: f32) {
        let drop = (0.3 * size).round();
        if let Surface::Vectors(svg) = &mut self.surface {
            // Our size is the height of a line, and SVG's that of the em square.
            let font_size = size * self.font.units_per_em().unwrap_or(1.0) / self.font.height_unscaled();
            return svg.text(text, (at, if is_vertical { -90.0 } else { 0.0 }), [font_size, drop], anchor);
        }
        let [left, top] = at.map(|at| at.round() as i32);
        let place = |[along, down]: [i32; 2]| {
            if is_vertical { [left + down, top - along] } else { [left + along, top + down] }
        };
        let (font, mut pen) = (self.font.clone().into_scaled(size), -anchor * self.text_width(text, size));
        for id in text.chars().map(|letter| font.glyph_id(letter)) {
            if let Some(glyph) = font.outline_glyph(id.with_scale_and_position(size, (pen, drop))) {
                let corner = glyph.px_bounds().min;
                glyph.draw(|x, y, cover| {
                    self.blend(place([corner.x as i32 + x as i32, corner.y as i32 + y as i32]), INK, cover)
                });
            }
            pen += font.h_advance(id);
        }
    }
}

/// Of `count` canvases of one size; more than one make an animation, which browsers play.
pub fn png(name: &str, count: usize, canvases: impl Iterator<Item = Canvas>) -> Result<Vec<u8>> {
    let (mut bytes, mut canvases) = (Vec::new(), canvases.peekable());
    let encode = || {
        let first = canvases.peek().expect("a picture has a frame").pixels();
        let mut encoder = png::Encoder::new(&mut bytes, first.width(), first.height());
        encoder.set_color(png::ColorType::Rgb);
        encoder.add_text_chunk("Software".into(), MAKER.into())?;
        encoder.add_text_chunk("Comment".into(), picture_comment(name))?;
        if count > 1 {
            encoder.set_animated(count as u32, 0)?;
            encoder.set_frame_delay(1, FRAMES_PER_SECOND)?;
        }
        let mut writer = encoder.write_header()?;
        for canvas in canvases {
            let (pixels, _) = canvas.pixels().data().as_chunks();
            let colors: Vec<Color> = pixels.iter().map(|&[red, green, blue, _]| [red, green, blue]).collect();
            writer.write_image_data(colors.as_flattened())?;
        }
        writer.finish()
    };
    encode().or_fail("cannot make a picture").map(|()| bytes)
}

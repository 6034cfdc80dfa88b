//! Lines, marks, pixels and text on a picture, and its PNG.

use ab_glyph::{Font, FontRef, ScaleFont};
use tiny_skia::{FillRule, LineCap, LineJoin, Paint, Path, PathBuilder, Pixmap, StrokeDash, Transform};

use halite_base::{Context, Result};
use halite_output::report_files::{MAKER, picture_comment};

pub type Color = [u8; 3];
/// In pixels, from the top left.
pub type Pixel = [f32; 2];

pub const INK: Color = [34, 34, 38];
pub const PAPER: Color = [255; 3];
pub const TEXT_SIZE: f32 = 16.0;
const FRAMES_PER_SECOND: u16 = 8;

pub struct Canvas {
    pixels: Pixmap,
    font: FontRef<'static>,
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

impl Canvas {
    pub fn new([width, height]: [u32; 2]) -> Self {
        let mut pixels = Pixmap::new(width, height).expect("a picture has a modest size");
        pixels.fill(tiny_skia::Color::WHITE);
        Self { pixels, font: FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is built in") }
    }

    /// Lays a color over a pixel, if there is one at that place.
    pub fn blend(&mut self, [x, y]: [i32; 2], color: Color, cover: f32) {
        let width = self.pixels.width() as i32;
        if (0..width).contains(&x) && (0..self.pixels.height() as i32).contains(&y) {
            for (old, new) in self.pixels.data_mut()[4 * (y * width + x) as usize..].iter_mut().zip(color) {
                *old = (f32::from(*old) + cover.min(1.0) * (f32::from(new) - f32::from(*old))).round() as u8;
            }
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
        let dash = dash.and_then(|lengths| StrokeDash::new(lengths.to_vec(), 0.0));
        let stroke = tiny_skia::Stroke {
            width,
            dash,
            line_cap: LineCap::Round,
            line_join: LineJoin::Round,
            ..Default::default()
        };
        if let Some(path) = path_through(spots) {
            self.pixels.stroke_path(&path, &paint(color), &stroke, Transform::identity(), None);
        }
    }

    pub fn fill(&mut self, outline: impl IntoIterator<Item = Pixel>, color: Color) {
        if let Some(path) = path_through(outline) {
            self.pixels.fill_path(&path, &paint(color), FillRule::Winding, Transform::identity(), None);
        }
    }

    pub fn dot(&mut self, [x, y]: Pixel, radius: f32, color: Color) {
        if let Some(circle) = PathBuilder::from_circle(x, y, radius) {
            self.pixels.fill_path(&circle, &paint(color), FillRule::Winding, Transform::identity(), None);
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
        self.write(text, (size, anchor), |[along, down]| {
            [at[0].round() as i32 + along, at[1].round() as i32 + down]
        });
    }

    /// Centered, and read from below.
    pub fn vertical_text(&mut self, text: &str, at: Pixel) {
        self.write(text, (TEXT_SIZE, 0.5), |[along, down]| {
            [at[0].round() as i32 + down, at[1].round() as i32 - along]
        });
    }

    fn write(&mut self, text: &str, (size, anchor): (f32, f32), place: impl Fn([i32; 2]) -> [i32; 2]) {
        let (font, mut pen) = (self.font.clone().into_scaled(size), -anchor * self.text_width(text, size));
        for id in text.chars().map(|letter| font.glyph_id(letter)) {
            if let Some(glyph) =
                font.outline_glyph(id.with_scale_and_position(size, (pen, (0.3 * size).round())))
            {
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
        let first = &canvases.peek().expect("a picture has a frame").pixels;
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
            let (pixels, _) = canvas.pixels.data().as_chunks();
            let colors: Vec<Color> = pixels.iter().map(|&[red, green, blue, _]| [red, green, blue]).collect();
            writer.write_image_data(colors.as_flattened())?;
        }
        writer.finish()
    };
    encode().or_fail("cannot make a picture").map(|()| bytes)
}

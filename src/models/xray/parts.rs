//! The parts of arrays on their way into `fields.h5`.

use std::ops::Range;

use super::outputs::{COUNTS, IMAGE};
use super::params::{Camera, Params};
use halite_base::Result;
use halite_device::cpu::Pool;
use halite_grid::{X, Y};
use halite_output::{ArrayWriter, Contents};

/// A box of a plane.
pub struct Part {
    pub name: &'static str,
    /// A point of the scan, or a flat.
    pub item: usize,
    /// On one more axis.
    pub place: Option<usize>,
    /// Its columns and rows.
    pub ranges: [Range<usize>; 2],
}

/// What takes the parts and their values.
pub type Sink<'a> = &'a mut dyn FnMut(Part, &[f64]) -> Result<()>;

pub struct PartWriter<'a, 'b> {
    pub file: &'a mut ArrayWriter<'b>,
    pub params: &'a Params,
    pub contents: &'a Contents,
    pub pool: &'a Pool,
}

impl PartWriter<'_, '_> {
    pub fn write(&mut self, part: Part, values: &[f64]) -> Result<()> {
        if let Some(camera) = self.params.camera.as_ref().filter(|_| part.name == IMAGE) {
            return if values.is_empty() { Ok(()) } else { self.write_image(camera, &part, values) };
        }
        let Part { name, item, place, ranges: [columns, rows] } = part;
        let leading = self.params.scan.index(item).into_iter().chain(place).map(|index| index..index + 1);
        let ranges: Vec<_> =
            leading.chain((self.params.window.axes == 2).then_some(rows)).chain([columns]).collect();
        self.file.write(name, &ranges, values)
    }

    /// With the frames of counts that come from it. The darks go with the first point.
    fn write_image(
        &mut self,
        camera: &Camera,
        Part { item, ranges, .. }: &Part,
        image: &[f64],
    ) -> Result<()> {
        let (scan, [columns, rows]) = (&self.params.scan, ranges);
        let box_of = |frame: Option<usize>| -> Vec<_> {
            frame.map(|frame| frame..frame + 1).into_iter().chain([rows.clone(), columns.clone()]).collect()
        };
        let flat = item.checked_sub(scan.points.len());
        if flat.is_none() {
            self.file.write(IMAGE, &box_of(scan.index(*item)), image)?;
        }
        let Some(counter) = &camera.counter else { return Ok(()) };
        let frames = [
            if flat.is_none() { *item..item + 1 } else { 0..0 },
            flat.map_or(0..0, |flat| flat * counter.flats..(flat + 1) * counter.flats),
            0..if *item == 0 { counter.darks } else { 0 },
        ];
        let mut counts = vec![0.0; image.len()];
        for (data_set, frames) in
            frames.into_iter().enumerate().filter(|it| self.contents.has_array(COUNTS[it.0]))
        {
            for frame in frames {
                self.pool.for_chunks(&mut counts, columns.len(), 1, |row, counts| {
                    let first_pixel = (ranges[Y].start + row) * camera.shape[X] + columns.start;
                    for (column, (count, &lit)) in
                        counts.iter_mut().zip(&image[row * columns.len()..]).enumerate()
                    {
                        *count = counter.count(
                            if data_set == 2 { 0.0 } else { lit },
                            [data_set, frame, first_pixel + column],
                        );
                    }
                });
                let index = if data_set == 0 { scan.index(frame) } else { Some(frame) };
                self.file.write(COUNTS[data_set], &box_of(index), &counts)?;
            }
        }
        Ok(())
    }
}

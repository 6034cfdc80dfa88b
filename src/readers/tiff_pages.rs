//! A TIFF file as one picture, or as a stack of them.

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;

use ndarray::{Array2, ArrayD, Axis, Zip};
use tiff_reader::{Ifd, OpenOptions, ParseBudgets, TiffFile};

use super::packing::{ends_early, has_colors};
use super::tiff_blocks::{Cache, DAMAGED, Image};
use super::variable::Variable;
use halite_base::{Context, Error, Result};
use halite_grid::{X, Y};

const SUBFILE_TYPE: u16 = 254;
const OVERVIEW: u64 = 1;
const MASK: u64 = 4;
const DESCRIPTION: u16 = 270;
const EXTRA_SAMPLES: u16 = 338;
const IMAGE_DEPTH: u16 = 32997;
const PIXEL_SCALE: u16 = 33550;
const RGB: u16 = 2;
const MAX_PAGES: usize = 1 << 20;

struct Page {
    image: Image,
    /// The bands that hold its values: one, or three colors that must be equal.
    bands: Range<usize>,
    /// An image and its band, which is zero where there are no data.
    mask: Option<(Image, usize)>,
}

pub struct Pages {
    pub file: TiffFile,
    pages: Vec<Page>,
    /// The lengths of the axes before y and x.
    stack_shape: Vec<usize>,
    /// The value in strips and tiles that the writer left out.
    pub left_out: f64,
    cache: RefCell<Cache>,
}

impl Pages {
    pub fn open(path: &Path) -> Result<Self> {
        let parse_budgets = ParseBudgets { max_ifds: MAX_PAGES, ..ParseBudgets::default() };
        let file = TiffFile::open_with_options(path, OpenOptions { parse_budgets, ..OpenOptions::default() })
            .or_refuse(DAMAGED)?;
        let first = file.ifd(0).or_refuse(DAMAGED)?;
        let description = first.tag(DESCRIPTION).and_then(|tag| tag.value.as_str()).unwrap_or_default();
        let stated_shape = stated_shape(description)?;
        let mut pages = pages(&file, description.starts_with("{\"shape\""))?;
        let count = stated_shape.iter().fold(1usize, |count, &length| count.saturating_mul(length));
        // Beyond 4 GiB, ImageJ writes only the first page's header. But a page that was cut out of a stack
        // may have kept the stack's description.
        if pages.len() == 1 && !description.contains("<OME") && pages[0].image.following(&file, 1).is_ok() {
            for index in 1..count.min(MAX_PAGES) {
                pages.push(Page {
                    image: pages[0].image.following(&file, index)?,
                    bands: pages[0].bands.clone(),
                    mask: None,
                });
            }
        }
        let stack_shape = match pages.len() {
            _ if pages.iter().all(|page| page.image.is_empty()) => return Err(ends_early()),
            1 => Vec::new(),
            found if found == count => stated_shape,
            // ImageJ counts all of a file's pages, whereas tifffile can append more.
            found if found < count && description.starts_with("ImageJ=") => return Err(ends_early()),
            found if found > count && description.matches("<Pixels ").count() > 1 => {
                return Err(Error::refused("the file holds several OME images; save one of them alone"));
            }
            found => vec![found],
        };
        Ok(Self { file, pages, stack_shape, left_out: 0.0, cache: RefCell::default() })
    }

    pub fn is_single(&self) -> bool {
        self.pages[0].image.is_single
    }

    fn read_page(&self, page: &Page, window: [&Range<usize>; 2]) -> Result<Array2<f64>> {
        let read = |image: &Image, band, left_out| {
            image.read(&self.file, &mut self.cache.borrow_mut(), band, window, left_out)
        };
        let mut values = read(&page.image, page.bands.start, self.left_out)?;
        for band in page.bands.clone().skip(1) {
            if read(&page.image, band, self.left_out)? != values {
                return Err(has_colors());
            }
        }
        if let Some((image, band)) = &page.mask {
            Zip::from(&mut values).and(&read(image, *band, 0.0)?).for_each(|value, &mask| {
                if mask == 0.0 {
                    *value = f64::NAN;
                }
            });
        }
        Ok(values)
    }
}

impl Variable for Pages {
    fn shape(&self) -> Vec<usize> {
        let size = self.pages[0].image.size;
        [&self.stack_shape[..], &[size[Y], size[X]]].concat()
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let (outer, [rows, columns]) = ranges.split_last_chunk().expect("a picture has two axes");
        let mut numbers = vec![0];
        for (range, length) in outer.iter().zip(&self.stack_shape) {
            numbers = numbers
                .iter()
                .flat_map(|number| range.clone().map(move |index| number * length + index))
                .collect();
        }
        let mut values = ndarray::Array3::zeros((0, rows.len(), columns.len()));
        for number in numbers {
            values
                .push(Axis(0), self.read_page(&self.pages[number], [rows, columns])?.view())
                .expect("pages are of one size");
        }
        let shape: Vec<usize> = ranges.iter().map(Range::len).collect();
        Ok(values.into_shape_with_order(shape).expect("one value for each cell"))
    }
}

/// Without overviews. tifffile stores an array of three or four pages as the planes of one in color.
fn pages(file: &TiffFile, is_from_tifffile: bool) -> Result<Vec<Page>> {
    let mut pages: Vec<Page> = Vec::new();
    let is_map = file.ifds()[0].tag(PIXEL_SCALE).is_some();
    for (index, ifd) in file.ifds().iter().enumerate() {
        let kind =
            ifd.tag(SUBFILE_TYPE).and_then(|tag| tag.value.as_u64()).filter(|_| index > 0).unwrap_or(0);
        let size = [ifd.width() as usize, ifd.height() as usize];
        let is_another_size = pages.first().is_some_and(|first| first.image.size != size);
        // Some programs do not mark the overviews of a map.
        if kind & OVERVIEW != 0 || (is_another_size && is_map) {
            continue;
        }
        if is_another_size {
            return Err(Error::refused(format!(
                "page {} has another size than page 1; save pages of one size",
                index + 1
            )));
        }
        if ifd.tag(IMAGE_DEPTH).is_some_and(|depth| depth.value.as_u64() != Some(1)) {
            return Err(Error::refused("a page holds a whole volume; save one page for each slice"));
        }
        let image = Image::new(file, ifd)?;
        match pages.last_mut() {
            Some(page) if kind & MASK != 0 => page.mask = Some((image, 0)),
            _ if is_from_tifffile && image.is_planar => {
                pages.extend((0..image.bands).map(|band| Page {
                    image: image.clone(),
                    bands: band..band + 1,
                    mask: None,
                }));
            }
            _ => pages.push(page(ifd, image)?),
        }
    }
    Ok(pages)
}

fn page(ifd: &Ifd, image: Image) -> Result<Page> {
    let colors = if ifd.photometric_interpretation() == Some(RGB) { 3 } else { 1 };
    let has_alpha =
        ifd.tag(EXTRA_SAMPLES).is_some_and(|tag| matches!(tag.value.as_u16_slice(), Some([1 | 2])));
    if image.bands != colors + usize::from(has_alpha) {
        return Err(Error::refused(format!(
            "the raster has {} bands; save the values alone, as with `gdal_translate -b 1`",
            image.bands
        )));
    }
    Ok(Page { mask: has_alpha.then(|| (image.clone(), colors)), image, bands: 0..colors })
}

/// The axes before y and x that have several entries, as ImageJ, OME or tifffile describe them.
fn stated_shape(description: &str) -> Result<Vec<usize>> {
    let after = |key: &str, end: char| description.split_once(key)?.1.split(end).next();
    let count =
        |key: &str, end: char| after(key, end).and_then(|count| count.trim().parse().ok()).unwrap_or(1);
    let [frames, slices, channels] = if description.starts_with("ImageJ=") {
        let counts = ["\nframes=", "\nslices=", "\nchannels="].map(|key| count(key, '\n'));
        if counts == [1; 3] { [1, count("\nimages=", '\n'), 1] } else { counts }
    } else if description.contains("<OME") {
        [" SizeT=\"", " SizeZ=\"", " SizeC=\""].map(|key| count(key, '"'))
    } else if let Some(lengths) = after("{\"shape\": [", ']') {
        let lengths: Vec<usize> =
            lengths.split(',').filter_map(|length| length.trim().parse().ok()).collect();
        check_axes(after("\"axes\": \"", '"').unwrap_or_default(), &lengths)?;
        let is_truncated = description.contains("\"truncated\": true");
        let outer = lengths.split_last_chunk::<2>().filter(|(outer, _)| outer.len() > 1 || is_truncated);
        return Ok(outer
            .map(|(outer, _)| outer.iter().copied().filter(|&length| length > 1).collect())
            .unwrap_or_default());
    } else {
        [1; 3]
    };
    let time_is_faster =
        after(" DimensionOrder=\"", '"').is_some_and(|order| order.find('T') < order.find('Z'));
    if time_is_faster {
        check_axes("ZTC", &[slices, frames, channels])?;
    }
    check_axes("TZC", &[frames, slices, channels])?;
    Ok([frames, slices, channels].into_iter().filter(|&length| length > 1).collect())
}

/// Refuses a stack whose channels would be taken for z or time, or those for each other. `axes` has a letter for
/// each length, slowest first.
fn check_axes(axes: &str, lengths: &[usize]) -> Result<()> {
    let long: Vec<_> = axes.chars().zip(lengths).filter(|&(_, &length)| length > 1).collect();
    match ['T', 'Z', 'C'].map(|letter| long.iter().position(|axis| axis.0 == letter)) {
        [time, z, Some(channel)] if time.or(z).is_some() => {
            Err(Error::refused(format!("the stack has {} channels; save one channel alone", long[channel].1)))
        }
        [Some(time), Some(z), _] if z < time => {
            Err(Error::refused("the stack's pages run through time before z; save it in the order XYZCT"))
        }
        _ => Ok(()),
    }
}

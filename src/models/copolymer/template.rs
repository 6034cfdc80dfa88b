//! What attracts one block inside the melt: a field of affinities, and posts.

use std::array::from_fn;

use halite_base::Result;
use halite_case::{Field, FieldKind, Limit, Section, Shape};
use halite_device::cpu::Pool;
use halite_device::{Real, StoredField};
use halite_grid::{Grid, Region};
use halite_numerics::Sampler;

/// The most cells that the host holds at once.
const SLAB_CELLS: usize = 1 << 21;

#[derive(Clone, Debug)]
struct Post {
    shape: Shape,
    /// The cells whose centers it may cover.
    bounds: Region,
    affinity: f64,
}

impl Post {
    fn read(table: &mut Section<'_>, item: &str, grid: Grid) -> Result<Self> {
        let example = "a table such as { sphere = { center = [8, 8], radius = 3 }, affinity = 0.3 }";
        let post = &mut table.inline_table(item, example)?;
        post.allow_only(&[&Shape::KEYS[..], &["affinity"]].concat())?;
        let affinity = post.number("affinity", Limit::Any)?;
        let affinity =
            affinity.ok_or_else(|| post.refuse("affinity", "is missing; about 0.3 pins a domain"))?;
        let Ok([shape]) = <[Shape; 1]>::try_from(Shape::read_all(post, grid.dimensions)?) else {
            return Err(table.refuse(item, format_args!("needs exactly one of {}", Shape::KEYS.join(", "))));
        };
        let [low, high] = shape.bounds();
        let around = from_fn(|axis| (low[axis] - 1.0).floor() as isize..(high[axis] + 1.0).ceil() as isize);
        let post = Self { shape, bounds: Region::new(around).intersection(&grid.region()), affinity };
        if post.cells(grid, &grid.region()).next().is_none() {
            return Err(table.refuse(item, "covers no cell's center; widen it, or move it into the grid"));
        }
        Ok(post)
    }

    /// Those that it covers in `region`.
    fn cells(&self, grid: Grid, region: &Region) -> impl Iterator<Item = [isize; 3]> {
        let cells = self.bounds.intersection(region).each_cell();
        cells.filter(move |cell| self.shape.contains(from_fn(|axis| grid.center(axis, cell[axis]))))
    }
}

#[derive(Clone, Debug)]
pub struct Template {
    pub field: Field,
    posts: Vec<Post>,
}

impl Template {
    pub fn read(table: &mut Section<'_>, grid: Grid) -> Result<Option<Self>> {
        let items = table.items("post", "a list of tables, each under [[copolymer.post]]", ..)?;
        let posts = items.iter().flatten().map(|item| Post::read(table, item, grid));
        let posts: Vec<Post> = posts.collect::<Result<_>>()?;
        let field = table.field("affinity")?;
        let field = field.unwrap_or(Field { key: table.name("affinity"), kind: FieldKind::Uniform(0.0) });
        let is_neutral = posts.is_empty() && matches!(field.kind, FieldKind::Uniform(0.0));
        Ok((!is_neutral).then_some(Self { field, posts }))
    }

    pub fn post_affinities(&self) -> impl Iterator<Item = f64> {
        self.posts.iter().map(|post| post.affinity)
    }

    /// Sets a block's own cells, and shows each slab's values to `visit`.
    pub fn fill<T: Real>(
        &self,
        pool: &Pool,
        field: &mut StoredField<'_>,
        visit: &mut dyn FnMut(&Region, &[T]),
    ) -> Result<()> {
        let (grid, mut room) = (field.block.grid, Vec::new());
        let sampler = Sampler::open(&self.field, grid, T::PRECISION, None)?;
        for slab in field.block.local().moved(field.block.origin()).slabs(SLAB_CELLS) {
            let mut values = sampler.sample(pool, &slab)?;
            for post in &self.posts {
                post.cells(grid, &slab).for_each(|cell| values[slab.index_of(cell)] += post.affinity);
            }
            let rounded = pool.rounded::<T>(&values, &mut room);
            visit(&slab, rounded);
            field.write(&slab, bytemuck::cast_slice(rounded))?;
        }
        Ok(())
    }
}

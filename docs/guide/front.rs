//! A population that spreads and grows: ∂u/∂t = ∇²u + r·u·(1 − u) (Fisher 1937), in a periodic box.

use halite_base::{Error, Result};
use halite_case::tables::{self, Clock, Moment, OutputKeys};
use halite_case::{Field, Limit, Section};
use halite_comm::Comm;
use halite_device::Device;
use halite_device::cpu::{Cpu, HostBuffer, Pool, TileWriter};
use halite_exchange::{Connections, Halos, Part, Plan, Window};
use halite_grid::{Block, Boundary, Precision, Split, Tiles, X, Y, Z};
use halite_model::study::{Growth, Known, Scaling, Sizing, Steps, Workload};
use halite_model::{Conclusion, FieldSource, Fields, Series, Simulation};
use halite_model::{Input, Model, ModelEntry, Needs, Outline, Site};
use halite_numerics::{Sampler, Statistics, fill_block};
use halite_output::figure::{Figure, Image, Palette, Panel};
use halite_output::summary::Results;
use halite_output::{Contents, Due, Numbers, Quantity};
use serde_json::Value;

pub const MODEL: ModelEntry = ModelEntry { name: "front", read, figures, workloads };

const DENSITY: Quantity = Quantity::dimensionless("density", "population density");
const MEAN: Quantity = Quantity::dimensionless("mean_density", "mean population density");

fn next_density(u: f64, neighbors: [f64; 6], rate: f64, dt: f64) -> f64 {
    u + dt * (neighbors.iter().sum::<f64>() - 6.0 * u + rate * u * (1.0 - u))
}

#[derive(Clone)]
struct Front {
    outline: Outline,
    clock: Clock,
    rate: f64,
    initial: Field,
}

fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let grid = tables::unit_grid(root, 1)?;
    if (grid.dimensions, precision) != (3, Precision::F64) {
        return Err(root.refuse("model", "needs three axes and f64; change grid.shape or precision"));
    }
    let clock = Clock::read(&mut root.table("run", &["steps", "end_time", "dt"])?, 0.1)?;
    let table = &mut root.table("front", &["rate", "initial"])?;
    let (rate, initial) = (table.number_or("rate", Limit::Positive, 1.0)?, table.required_field("initial")?);

    let state = Contents { fields: vec![DENSITY], ..Contents::empty(grid, precision, ["1", "1"]) };
    let available = Contents { series: vec![MEAN], ..state.clone() };
    let output = OutputKeys::read(root, &available.choices(), precision)?;
    let (contents, length) = (available.chosen(&output), clock.length());
    let outline =
        Outline { length, output, contents, state, halo: 1, limits: Results::new(), warnings: vec![] };
    Ok(Box::new(Front { outline, clock, rate, initial }))
}

fn figures(_case: &toml::Value) -> Vec<Figure> {
    let slice = Image::new(DENSITY.name, ["x", "y"], Palette::Viridis);
    vec![Figure::new("density", "Density", [Panel::Image(slice)])]
}

fn workloads(sizing: &Sizing) -> Vec<Workload> {
    let side = 2 * sizing.side(128);
    let steps = sizing.steps(16.0 * side.pow(3) as f64);
    let case = format!(
        "model = 'front'\ngrid.shape = {:?}\nrun.steps = {steps}\nfront.initial = 'sin(pi*x) > 0'",
        [side; 3]
    );
    // A step turns stripes of 1 and 0 into 0.8 and 0.2, and the next adds dt·r·0.8·0.2 to their mean.
    let set = vec!["run.steps=2".into(), "output.fields=['mean_density']".into()];
    let known = Known { set, results: vec![(MEAN.name, 0.516)], tolerance: 1e-12 };
    vec![Workload { work: Some([16.0, 13.0]), ..Workload::new("front", format!("{side}^3"), case, known) }]
}

fn block_of(split: &Split, rank: usize) -> Block {
    Block::new(split, rank, [Boundary::Periodic; 3], 1)
}

impl Model for Front {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn scaling(&self) -> Scaling {
        let (steps, growth, growing_axes) = (Some(Steps::THROUGH_TIME), Growth::Extend, &[Z, Y]);
        Scaling { steps, growth, growing_axes, has_same_bits: true, imbalance: None, is_projectable: true }
    }

    fn needs(&self, split: &Split) -> Needs {
        let block = block_of(split, 0);
        let [stored, own] = [block.stored(), block.local().cells()].map(|values| 8 * values as u64);
        Needs { fields: 2 * stored, messages: 2 * (stored - own) }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        Vec::from_iter(self.initial.path().map(|path| Input { key: &self.initial.key, path, lasting: false }))
    }

    fn check_fields(&self, pool: &Pool) -> Result<Results> {
        let grid = self.outline.state.grid;
        Sampler::open(&self.initial, grid, Precision::F64, None)?.check(pool, &grid.region())?;
        Ok(Results::new())
    }

    fn start(&self, site: &Site<'_>) -> Result<Box<dyn Simulation>> {
        if site.cuda.is_some() {
            return Err(Error::refused("this model has no GPU kernel; use --backend cpu"));
        }
        let (comm, cpu, block) =
            (site.comm.clone(), site.cpu.clone(), block_of(&site.split, site.comm.rank()));
        let plan = Plan::new(&site.split, &|rank| block_of(&site.split, rank), &Window::halos, comm.rank());
        let halos = Halos::connect(&cpu, &comm, plan, site.halos)?;
        let tiles = halos.parts(&block, [1; 3]).map(|part| Tiles::cut(&part, |_| [4096, 16, 16]));
        let [u, next] = [(); 2].map(|()| comm.agree(cpu.zeros(block.stored())));
        let (u, next, statistics) = (u?, next?, comm.agree(Statistics::new(&cpu, &block))?);
        Ok(Box::new(Run {
            model: self.clone(),
            comm,
            cpu,
            block,
            halos,
            tiles,
            statistics,
            u,
            next,
            step: 0,
        }))
    }
}

struct Run {
    model: Front,
    comm: Comm,
    cpu: Cpu,
    block: Block,
    halos: Halos<Cpu, f64>,
    /// Of the interior, and of the border.
    tiles: [Tiles; 2],
    statistics: Statistics<Cpu, f64>,
    u: HostBuffer<f64>,
    next: HostBuffer<f64>,
    step: u64,
}

fn update_tile(model: &Front, block: &Block, u: &[f64], mut writer: TileWriter<'_, f64>) {
    let (tile, at) = (writer.tile(), |i, j, k| u[block.row_start(j, k) + block.axes[X].slot(i)]);
    for (j, k) in tile.rows() {
        for (i, new) in tile.range(X).zip(writer.row(j, k)) {
            let around = [-1, 1].map(|d| [at(i + d, j, k), at(i, j + d, k), at(i, j, k + d)]);
            *new = next_density(at(i, j, k), bytemuck::cast(around), model.rate, model.clock.dt);
        }
    }
}

impl Run {
    /// Collective.
    fn mean(&mut self) -> Result<f64> {
        Ok(self.statistics.summarize(&self.comm, (&self.u, 0))?.mean)
    }
}

impl Simulation for Run {
    fn connections(&self) -> &Connections {
        &self.halos.connections
    }

    fn initialize(&mut self) -> Result<()> {
        let Self { model, comm, cpu, block, u, .. } = self;
        let sampler = comm.agree(Sampler::open(&model.initial, block.grid, Precision::F64, None))?;
        comm.agree(fill_block::<f64>(&cpu.pool, &sampler, &mut cpu.stored(u, *block, 0)))
    }

    fn restart_data(&self) -> Value {
        Value::Null
    }

    fn restore(&mut self, step: u64, _restart_data: &Value) -> Result<()> {
        self.step = step;
        Ok(())
    }

    fn moment(&self) -> Moment {
        self.model.clock.moment(self.step)
    }

    fn updates(&self, steps: u64) -> u128 {
        u128::from(steps) * u128::from(self.block.grid.cells())
    }

    fn advance(&mut self, target: Moment) -> Result<()> {
        while !self.moment().reaches(target) {
            let Self { model, cpu, block, halos, tiles, u, next, .. } = self;
            let update = |u: &mut HostBuffer<f64>, part: Part<'_, ()>| {
                let tiles = part.of(tiles);
                cpu.update_tiles(tiles, [next], block, part.progress, |_, [to]| {
                    update_tile(model, block, u, to)
                });
                Ok(())
            };
            halos.overlap(u, |u| u, update)?;
            std::mem::swap(u, next);
            self.step += 1;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<f64> {
        if !self.mean()?.is_finite() {
            return Err(Error::failed("the density is not finite; lower run.dt"));
        }
        self.comm.or_abort(self.halos.take_wait_seconds())
    }

    fn checksum(&mut self) -> Result<u64> {
        self.statistics.checksum(&self.comm, (&self.u, 0))
    }

    fn conclude(&mut self) -> Result<Conclusion> {
        Ok(Conclusion::default())
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.halos.close()
    }

    fn as_fields(&mut self) -> Option<&mut dyn Fields> {
        Some(self)
    }

    fn as_series(&mut self) -> Option<&mut dyn Series> {
        Some(self)
    }
}

impl Fields for Run {
    fn sources(&self) -> Vec<FieldSource> {
        vec![FieldSource::stored(DENSITY, |run: &mut Self, _layer| {
            Ok(run.cpu.stored(&mut run.u, run.block, 0))
        })]
    }
}

impl Series for Run {
    fn analyze(&mut self, _due: Due) -> Result<Numbers> {
        Ok([(MEAN, self.mean()?)].into())
    }
}

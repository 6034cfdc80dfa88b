//! The arrays that a rank keeps, and filling them from the case.

use crate::inputs::{InputReader, Slab, slabs};
use crate::listed::listed;
use crate::params::{InputField, InputField::*, Params, unfixed_columns};
use crate::totals::Totals;
use halite_base::Result;
use halite_comm::Comm;
use halite_device::Device;
use halite_device::cpu::Pool;
use halite_grid::{Block, Region, X, Y};

/// The bits of a cell's kind. A cell that is inactive or off the grid has none.
pub const ACTIVE: u8 = 1;
pub const FREE: u8 = 2;
/// An influx or an inflow may feed it.
pub const FED: u8 = 4;

listed! {
    /// A buffer, which holds fields one after another. One whose halos are exchanged holds two. The twin of `Array`
    /// in `scheme.cuh`.
    pub enum Array {
        /// Elevation and sand fraction.
        State,
        /// The state that an explicit step makes, or the volumes through a long step's east and north faces. Between
        /// steps it is room for derived fields.
        Next,
        /// Each layer's thickness and sand, and then the erosion of the basement.
        Record,
        /// The thickness and the sand of a cell's highest stratum, and the sand beneath that. See `record.rs`.
        Exposed,
        /// The rest serve long steps. This has the deposit, and the last step's gains of sand and mud in a year.
        /// A fixed cell has, in their place, the depths that explicit steps have brought it.
        Gains,
        /// The rate of each entry.
        Tectonics,
        /// Of the east and the north face.
        Conductance,
        /// Likewise, of the diffusivity of sand to that of mud.
        Ratio,
        /// The last two stages.
        Offset,
        NextOffset,
        /// The rise of the surface, and the top layer's sand. The passes say what each holds after them.
        Budget,
        /// What a cell tells its neighbors of the sand that it sends, and the stamps of the sweeps.
        Relay,
        /// The water level, and the distance to where water leaves that level.
        Water,
        /// The discharge, and the sum of the weights that share it among the faces.
        Flow,
        /// The rivers' power, and the depth of lakes.
        Power,
    }
}

impl Array {
    pub fn fields(self, params: &Params) -> usize {
        let only_if = |is_used, count| if is_used { count } else { 0 };
        match self {
            Self::State | Self::Next => 2,
            Self::Record => params.record_fields(),
            Self::Exposed => only_if(params.pace.layers > 0, 3),
            Self::Gains => only_if(params.is_long(), 3),
            Self::Tectonics => params.tectonics.len(),
            Self::Ratio => only_if(params.is_long() && !params.has_uniform_ratio(), 2),
            Self::Water | Self::Flow | Self::Power => only_if(params.rivers.is_some(), 2),
            _ => only_if(params.is_long(), 2),
        }
    }
}

pub struct Fields<D: Device> {
    /// By `InputField`. A buffer is empty unless its field is stored.
    pub inputs: Vec<D::Buffer<f64>>,
    /// By `Array`.
    pub arrays: Vec<D::Buffer<f64>>,
    /// With a record: the number of a cell's highest stratum, and a bit for each layer beneath it that is not empty.
    pub marks: D::Buffer<u32>,
    /// For long steps.
    pub kinds: D::Buffer<u8>,
}

impl<D: Device> std::ops::Index<Array> for Fields<D> {
    type Output = D::Buffer<f64>;

    fn index(&self, array: Array) -> &Self::Output {
        &self.arrays[array as usize]
    }
}

impl<D: Device> std::ops::IndexMut<Array> for Fields<D> {
    fn index_mut(&mut self, array: Array) -> &mut Self::Output {
        &mut self.arrays[array as usize]
    }
}

/// How many fields `Fields::marks` has.
pub fn mark_fields(params: &Params) -> usize {
    if params.pace.layers == 0 { 0 } else { 1 + params.pace.layers.div_ceil(32) as usize }
}

pub fn bytes_per_cell(params: &Params) -> usize {
    let inputs = InputField::ALL.into_iter().filter(|&field| params.stores(field)).count();
    let arrays: usize = Array::ALL.iter().map(|array| array.fields(params)).sum();
    8 * (inputs + arrays) + 4 * mark_fields(params) + usize::from(params.is_long())
}

impl<D: Device> Fields<D> {
    pub fn zeros(params: &Params, device: &D, block: Block) -> Result<Self> {
        let zeros = |count: usize| device.zeros(count * block.stored());
        Ok(Self {
            inputs: InputField::ALL
                .iter()
                .map(|&it| zeros(params.stores(it).into()))
                .collect::<Result<_>>()?,
            arrays: Array::ALL.iter().map(|it| zeros(it.fields(params))).collect::<Result<_>>()?,
            marks: device.zeros(mark_fields(params) * block.stored())?,
            kinds: device.zeros(usize::from(params.is_long()) * block.stored())?,
        })
    }

    pub fn swap(&mut self, one: Array, other: Array) {
        self.arrays.swap(one as usize, other as usize);
    }

    pub fn copy(&mut self, device: &D, from: Array, to: Array) -> Result<()> {
        let [from, to] = self.arrays.get_disjoint_mut([from as usize, to as usize]).expect("they differ");
        device.copy(from, to)
    }

    /// Sets the inputs and the state to what the case gives, halos included. Gives the totals of the whole grid.
    /// Collective.
    pub fn load(
        &mut self,
        params: &Params,
        (comm, pool): (&Comm, &Pool),
        device: &D,
        block: Block,
    ) -> Result<Totals> {
        let own = block.local().moved(block.origin());
        let mut reader = comm.agree(InputReader::open(params, pool))?;
        reader.find_lowest_outlet(comm, own)?;
        let (mut totals, mut values, padded) =
            (Totals::default(), Vec::new(), block.padded().moved(block.origin()));
        comm.agree(slabs(padded).try_for_each(|region| {
            let slab = reader.read(&region)?;
            totals.add_cells(params, pool, slab, &region.intersection(&own));
            // A slab is whole rows, or a part of one, so its cells are stored one after another.
            let start = padded.index_of(region.start);
            let mut write = |field: usize, buffer: &mut D::Buffer<f64>, index: usize| {
                slab.copy_part(pool, field, &region, &mut values);
                device.write(buffer, index * block.stored() + start, &values)
            };
            for field in InputField::ALL.into_iter().filter(|&field| params.stores(field)) {
                write(field as usize, &mut self.inputs[field as usize], 0)?;
            }
            write(InitialElevation as usize, &mut self[Array::State], 0)?;
            write(InitialFraction as usize, &mut self[Array::State], 1)?;
            for entry in 0..params.tectonics.len() {
                write(InputField::COUNT + entry, &mut self[Array::Tectonics], entry)?;
            }
            if params.rivers.is_some() {
                // No water stands in the halos off the grid, which no sweep visits.
                device.write(&mut self[Array::Water], start, &vec![f64::INFINITY; region.cells()])?;
            }
            if params.is_long() {
                device.write(&mut self.kinds, start, &kinds(params, pool, slab, &region))?;
            }
            Ok(())
        }))?;
        if !params.is_long() {
            // The next state needs the same NaN off the grid.
            comm.agree(self.copy(device, Array::State, Array::Next))?;
        }
        Ok(totals.over_ranks(params, comm))
    }
}

fn kinds(params: &Params, pool: &Pool, slab: &Slab, region: &Region) -> Vec<u8> {
    let mut kinds = vec![0; region.cells()];
    pool.for_chunks(&mut kinds, region.size()[X], 1, |n, row| {
        let y = region.start[Y] + n as isize;
        let (first, unfixed) = (
            slab.region.index_of([region.start[X], y, 0]),
            unfixed_columns(&params.free_box, region.range(X), y),
        );
        for ((n, x), kind) in (first..).zip(region.range(X)).zip(row) {
            let is_free = unfixed.contains(&x) && !slab.is_marked_fixed(n);
            *kind = if slab.is_active(n) { ACTIVE | if is_free { FREE } else { 0 } } else { 0 };
        }
    });
    let along_sides =
        params.influxes.iter().flat_map(|influx| influx.cells().intersection(region).each_cell());
    for cell in along_sides.chain(params.inflows.iter().map(|inflow| inflow.position.cell)) {
        if region.contains(cell) && slab.is_free(params, cell) {
            kinds[region.index_of(cell)] |= FED;
        }
    }
    kinds
}

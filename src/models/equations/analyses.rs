//! Series, and the fields that are worked out only to be stored. Both use the arrays that the next step will overwrite.

use std::collections::hash_map::{Entry, HashMap};

use crate::lattice::{Lattice, Ready, Start};
use crate::pass::{Array, Bank};
use crate::system::Reduction;
use halite_base::Result;
use halite_case::formula::NodeId;
use halite_device::Real;
use halite_model::Backend;
use halite_numerics::Statistics;
use halite_output::{Numbers, Quantity};

const SPARE: Array = Array { bank: Bank::Next, index: 0 };

/// Series that are taken after one pass, or from the fields themselves.
struct Batch<B: Backend, T: Real> {
    pass: Option<Ready<B, T>>,
    series: Vec<(Quantity, Reduction, Array)>,
}

pub struct Analyses<B: Backend, T: Real> {
    statistics: Statistics<B, T>,
    batches: Vec<Batch<B, T>>,
    /// The passes that put a formula into `SPARE`, by its node and by whether it is fixed in time.
    painters: HashMap<(NodeId, bool), Ready<B, T>>,
    /// What that holds.
    painted: Option<(NodeId, bool)>,
}

/// The array of a formula that is a field alone.
fn array_of<B: Backend, T: Real>(lattice: &Lattice<B, T>, node: NodeId) -> Option<Array> {
    let index = lattice.case.system.fields.iter().position(|field| field.node == node)?;
    Some(Array { bank: Bank::Current, index })
}

impl<B: Backend, T: Real> Analyses<B, T> {
    /// For what the output has. An error is this rank's alone.
    pub fn new(lattice: &Lattice<B, T>, dt: f64) -> Result<Self> {
        let case = &lattice.case;
        let (mut direct, mut formulas, mut computed) = (Vec::new(), Vec::new(), Vec::new());
        for (series, &quantity) in case.system.series.iter().zip(&case.outputs.series) {
            // Reductions pass over NaN, so it is stored as the infinity that they cannot miss.
            let stand_in = if series.reduction == Reduction::Min { f64::NEG_INFINITY } else { f64::INFINITY };
            match array_of(lattice, series.node) {
                _ if !case.outline.contents.has_any([&quantity]) => {}
                Some(array) => direct.push((quantity, series.reduction, array)),
                None => {
                    let formula = (series.node, stand_in);
                    formulas.extend((!formulas.contains(&formula)).then_some(formula));
                    computed.push((quantity, series.reduction, formula));
                }
            }
        }
        let arrays_in =
            |bank| (0..case.arrays_in(bank, lattice.steps_per_pass)).map(move |index| Array { bank, index });
        let spare: Vec<Array> =
            [Bank::Next, Bank::Halved, Bank::NextOther].into_iter().flat_map(arrays_in).collect();
        let mut batches = vec![Batch { pass: None, series: direct }];
        for formulas in formulas.chunks(spare.len()) {
            let stores: Vec<_> = spare
                .iter()
                .zip(formulas)
                .map(|(&array, &(node, stand_in))| (array, node, Some(stand_in)))
                .collect();
            let series = computed.iter().filter_map(|&(quantity, reduction, formula)| {
                Some((quantity, reduction, spare[formulas.iter().position(|&own| own == formula)?]))
            });
            let pass = lattice.prepare(case.lowering(dt).analysis(&stores, false))?;
            batches.push(Batch { pass: Some(pass), series: series.collect() });
        }
        let statistics = Statistics::new(&lattice.backend, &lattice.block)?;
        Ok(Self { statistics, batches, painters: HashMap::new(), painted: None })
    }

    /// Collective.
    pub fn entry(&mut self, lattice: &mut Lattice<B, T>, now: Start) -> Result<Numbers> {
        let (mut entry, case, comm) = (Numbers::default(), lattice.case.clone(), lattice.comm.clone());
        for (index, quantities) in case.outputs.statistics.iter().enumerate() {
            if case.outline.contents.has_any(quantities) {
                let summary = self.statistics.summarize(&comm, (&lattice.banks[Bank::Current], index))?;
                entry.add_scalars(quantities.iter().copied().zip([
                    summary.mean,
                    summary.std,
                    summary.min,
                    summary.max,
                ]));
            }
        }
        for Batch { pass, series } in &mut self.batches {
            if let Some(pass) = pass {
                self.painted = None;
                comm.or_abort(lattice.run(pass, now, 0))?;
            }
            for &(quantity, reduction, array) in series.iter() {
                let (field, grid) = ((&lattice.banks[array.bank], array.index), lattice.block.grid);
                let value = match reduction {
                    Reduction::Integral => self.statistics.total(&comm, field)? * grid.cell_volume(),
                    Reduction::Mean => self.statistics.total(&comm, field)? / grid.cells() as f64,
                    Reduction::Min => self.statistics.range(&comm, field)?[0],
                    Reduction::Max => self.statistics.range(&comm, field)?[1],
                    Reduction::Probe(cell) => probe(lattice, array, cell)?,
                };
                entry.add_scalars([(quantity, if value.is_finite() { value } else { f64::NAN })]);
            }
        }
        comm.or_abort(lattice.forget_waits()).map(|()| entry)
    }

    /// The array that holds a formula's values. The fields must have their halos. An error is this rank's alone.
    pub fn paint(&mut self, lattice: &mut Lattice<B, T>, node: NodeId, now: Start) -> Result<Array> {
        if let Some(array) = array_of(lattice, node) {
            return Ok(array);
        }
        let key @ (_, is_fixed) = (node, now.step == Start::FIXED.step);
        let painter = match self.painters.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(room) => {
                let lowered = lattice.case.lowering(now.dt).analysis(&[(SPARE, node, None)], is_fixed);
                room.insert(lattice.prepare(lowered)?)
            }
        };
        if self.painted.replace(key) != Some(key) {
            lattice.run_alone(painter, now, 0)?;
            lattice.backend.drain()?;
        }
        Ok(SPARE)
    }

    /// Steps overwrite the spare arrays.
    pub fn forget_painted(&mut self) {
        self.painted = None;
    }

    /// A hash of the state. Collective.
    pub fn checksum(&mut self, lattice: &Lattice<B, T>) -> Result<u64> {
        let outputs = &lattice.case.outputs;
        let mut checksum = 0u64;
        for (bank, arrays) in [(Bank::Current, outputs.fields.len()), (Bank::Other, outputs.previous.len())] {
            for index in 0..arrays {
                let own = self.statistics.checksum(&lattice.comm, (&lattice.banks[bank], index))?;
                checksum = checksum.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(own);
            }
        }
        Ok(checksum)
    }
}

/// The value in a global cell. Collective.
fn probe<B: Backend, T: Real>(lattice: &Lattice<B, T>, array: Array, cell: [isize; 3]) -> Result<f64> {
    let (block, comm) = (&lattice.block, &lattice.comm);
    let local = std::array::from_fn(|axis| cell[axis] - block.origin()[axis]);
    let mut bits = 0;
    if block.local().contains(local) {
        let place = array.index * block.stored() + block.view_from(local).start;
        bits = comm.or_abort(lattice.backend.read(&lattice.banks[array.bank], place..place + 1))?[0]
            .to_f64()
            .to_bits();
    }
    Ok(f64::from_bits(comm.max([bits])[0]))
}

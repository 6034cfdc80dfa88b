//! The forcing on the CPU. The twin of `kernels/heat/forcing.cu`.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::{ForcingKernels, HasForcing, Row, Table};
use crate::body::{Body, Regions};
use crate::boundary_nodes::Term;
use crate::case_fields::{Rule, point_of};
use crate::params::Params;
use crate::rule::CUT;
use crate::slab::{Slab, write_rows};
use halite_base::Result;
use halite_case::Point;
use halite_device::Real;
use halite_device::cpu::{Cpu, HostBuffer, Pool};
use halite_grid::{Block, Region, X};

/// Is given a run's material and offsets, the xs of its cells, a point on their line, and their values. It may find a fault
/// at one of those offsets.
type Visit<'a, V> = dyn Fn(u16, Range<usize>, &[f64], Point, &mut [V]) -> Option<usize> + Sync + 'a;

struct CpuForcing {
    pool: Arc<Pool>,
    params: Rc<Params>,
    block: Block,
    table: Rc<Table>,
}

impl HasForcing for Cpu {
    fn forcing<T: Real>(
        &self,
        params: &Rc<Params>,
        block: Block,
    ) -> Result<Box<dyn ForcingKernels<Self, T>>> {
        Ok(Box::new(CpuForcing {
            pool: self.pool.clone(),
            params: params.clone(),
            block,
            table: Rc::default(),
        }))
    }
}

impl CpuForcing {
    fn by_material(&self) -> &[Row] {
        &self.table.rows[self.params.design.fields.list.len()..]
    }

    /// Visits the runs of one material in a region of global cells, and gives the first offset that a visit finds.
    fn each_run<V: Send>(
        &self,
        (materials, region): (&[u16], &Region),
        to: &mut [V],
        visit: &Visit<'_, V>,
    ) -> Option<usize> {
        let (stored, cells) = (self.block.stored_region(), self.block.grid.case_cells());
        let xs: Vec<f64> = region.range(X).map(|x| cells.center(X, cells.wrapped([x, 0, 0])[X])).collect();
        let slab = Slab::new(region, &stored);
        let fault = write_rows(&self.pool, &slab, to, |_, start, to| {
            let (point, mut end) = (point_of(&cells, cells.wrapped(stored.cell_at(start))), 0);
            let fault = materials[start..][..xs.len()].chunk_by(|a, b| a == b).find_map(|run| {
                end += run.len();
                let own = end - run.len()..end;
                visit(run[0], start + own.start..start + own.end, &xs[own.clone()], point, &mut to[own])
            });
            fault.map(|cell| cell - start)
        });
        fault.map(|place| slab.offset(place))
    }

    /// From a node's offset back to those of the cells that it is a corner of, or the center.
    fn steps_back(body: &Body<Cpu>) -> Vec<usize> {
        match body.metric.on_nodes {
            true => body.metric.around[..1 << body.block.grid.dimensions]
                .iter()
                .map(|step| step.unsigned_abs())
                .collect(),
            false => vec![0],
        }
    }

    fn sum_terms<V: Real>(
        &self,
        terms: &[Term],
        place: fn(&Term) -> usize,
        to: &mut [V],
        start: Option<f64>,
    ) {
        let (table, params) = (&*self.table, &*self.params);
        let mut values =
            self.pool.map(terms.len(), super::GRAIN, |n| table.value(params, &terms[n])).into_iter();
        for terms in terms.chunk_by(|a, b| place(a) == place(b)) {
            let to = &mut to[place(&terms[0])];
            let start = start.unwrap_or(to.to_f64());
            *to = V::from_f64(values.by_ref().take(terms.len()).fold(start, |sum, value| sum + value));
        }
    }
}

impl<T: Real> ForcingKernels<Cpu, T> for CpuForcing {
    fn set_table(&mut self, table: &Rc<Table>) -> Result<()> {
        self.table = table.clone();
        Ok(())
    }

    fn sample_cells(&self, body: &Body<Cpu>, cells: &mut HostBuffer<T>) -> Result<()> {
        let (table, rows, fields) = (&*self.table, self.by_material(), &self.params.design.fields);
        self.each_run(
            (&body.materials, &self.block.stored_region()),
            cells,
            &|material, _, xs, [_, y, z], cells| {
                let row = rows.get(usize::from(material)).filter(|row| row.count > 0)?;
                let (formula, mut sums, mut values) =
                    (fields.timed(row.field)?.formula(), vec![0.0; xs.len()], vec![1.0; xs.len()]);
                for &[time, weight] in table.samples_of(row) {
                    formula.inspect(|formula| formula.evaluate_row(xs, [y, z, time], &mut values));
                    sums.iter_mut().zip(&values).for_each(|(sum, value)| *sum += weight * value);
                }
                cells.iter_mut().zip(sums).for_each(|(cell, sum)| *cell = T::from_f64(sum));
                None
            },
        );
        Ok(())
    }

    fn spread(&self, body: &Body<Cpu>, cells: Option<&HostBuffer<T>>, to: &mut HostBuffer<T>) -> Result<()> {
        let nodes = Slab::new(&self.block.local(), &self.block.padded());
        let (steps_back, rows) = (Self::steps_back(body), self.by_material());
        let (materials, flags, cells) = (&body.materials[..], &body.flags[..], cells.map(|cells| &cells[..]));
        write_rows(&self.pool, &nodes, to, |_, first, loads| {
            loads.fill(T::ZERO);
            for back in &steps_back {
                let (start, mut end) = (first - back, 0);
                for run in materials[start..][..loads.len()].chunk_by(|a, b| a == b) {
                    end += run.len();
                    let Some(row) = rows.get(usize::from(run[0])).filter(|row| row.factor != 0.0) else {
                        continue;
                    };
                    for n in (end - run.len()..end).filter(|n| flags[start + back + n] & CUT == 0) {
                        let value = cells.map_or(1.0, |cells| cells[start + n].to_f64());
                        loads[n] = loads[n] + T::from_f64(row.factor * value);
                    }
                }
            }
            None
        });
        Ok(())
    }

    fn add_terms(&self, terms: &HostBuffer<Term>, to: &mut HostBuffer<T>, start: Option<f64>) -> Result<()> {
        self.sum_terms(terms, |term| term.node, to, start);
        Ok(())
    }

    fn sum_by_piece(&self, terms: &HostBuffer<Term>, to: &mut HostBuffer<f64>) -> Result<()> {
        self.sum_terms(terms, |term| term.piece, to, Some(0.0));
        Ok(())
    }

    fn conduct(
        &self,
        body: &mut Body<Cpu>,
        axis: usize,
        temperatures: &HostBuffer<T>,
    ) -> Result<Option<usize>> {
        let (design, corners, temperatures) =
            (&self.params.design, Self::steps_back(body), &temperatures[..]);
        let Some(to) = &mut body.properties[axis] else { return Ok(None) };
        // The last stored cell along an axis lacks its upper corners, and no own node needs it.
        let (stored, grid) = (self.block.stored_region(), self.block.grid);
        let end = std::array::from_fn(|axis| {
            stored.end[axis] - isize::from(grid.on_nodes && axis < grid.dimensions)
        });
        let mean = |cell: usize| {
            let known = corners
                .iter()
                .rev()
                .map(|step| temperatures[cell + step].to_f64())
                .filter(|value| !value.is_nan());
            let [sum, count] = known.fold([0.0; 2], |[sum, count], value| [sum + value, count + 1.0]);
            sum / count
        };
        Ok(self.each_run(
            (&body.materials, &Region { end, ..stored }),
            to,
            &|material, cells, xs, [_, y, z], to| {
                let law = design.fields.law(design.solid(material)?.conductivity_along(axis))?;
                let (means, mut values) = (Vec::from_iter(cells.clone().map(mean)), vec![0.0; xs.len()]);
                law.along(xs, [y, z], &means, &mut values);
                (0..xs.len()).filter(|&n| !means[n].is_nan()).find_map(|n| {
                    let is_usable = Rule::Conductivity.accepts(values[n]);
                    to[n] = if is_usable { values[n] } else { means[n] };
                    (!is_usable).then_some(cells.start + n)
                })
            },
        ))
    }
}

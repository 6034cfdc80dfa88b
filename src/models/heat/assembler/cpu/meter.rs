//! The passes that read results.

use super::runs::{no_sums, rule_of, total};
use crate::assembler::{CellField, Extremes, Meter, NO_VALUES, widened};
use crate::body::{Body, Regions, UNPAINTED};
use crate::rule::{Exchange, IN_VOID};
use crate::slab::{GRAIN, Slab, fold_rows, write_rows};
use halite_base::Result;
use halite_device::Real;
use halite_device::cpu::{Cpu, HostBuffer};
use halite_numerics::ExactSum;

impl<T: Real> Meter<Cpu, T> for Cpu {
    fn cell_field(
        &self,
        body: &Body<Cpu>,
        field: CellField,
        state: &HostBuffer<T>,
        to: &mut HostBuffer<T>,
    ) -> Result<()> {
        let (rule, stored, state) = (rule_of(body).0, body.block.stored_region(), &state[..]);
        write_rows(&self.pool, &Slab::new(&body.block.own_cells(), &stored), to, |_, first, to| {
            let [x, y, z] = stored.cell_at(first);
            for ((to, cell), x) in to.iter_mut().zip(first..).zip(x..) {
                *to = T::from_f64(match field {
                    CellField::Flux(axis) => rule.flux(cell, [x, y, z], axis, |node| {
                        state[node].to_f64() - state[node + rule.metric.steps[axis]].to_f64()
                            + rule.metric.fall[axis]
                    }),
                    _ if rule.materials[cell] == UNPAINTED
                        || (rule.is_solid(cell) && rule.is_dropped(cell)) =>
                    {
                        -1.0
                    }
                    _ => rule.materials[cell].into(),
                });
            }
            None
        });
        Ok(())
    }

    fn integrate(&self, body: &Body<Cpu>, state: &HostBuffer<T>, wants_links: bool) -> Result<Vec<ExactSum>> {
        let ((rule, nodes), state) = (rule_of(body), &state[..]);
        let axes = if wants_links { body.block.grid.dimensions } else { 0 };
        let shares = fold_rows(
            &self.pool,
            &nodes,
            || no_sums(5),
            |sums, row| {
                rule.each_run(row, &mut |run, terms| {
                    for node in run.filter(|_| terms.volume != 0.0) {
                        let value = state[node].to_f64();
                        sums[0].add(terms.volume * value);
                        for axis in 0..axes {
                            let fall = value - state[node + rule.metric.steps[axis]].to_f64()
                                + rule.metric.fall[axis];
                            sums[1].add(terms.links[2 * axis + 1] * fall * fall);
                            sums[2 + axis].add(terms.links[2 * axis + 1] * fall);
                        }
                    }
                });
            },
        );
        Ok(total(5, shares.into_iter()))
    }

    fn extremes(&self, body: &Body<Cpu>, state: &HostBuffer<T>) -> Result<Extremes> {
        let ((rule, nodes), state) = (rule_of(body), &state[..]);
        let shares = fold_rows(
            &self.pool,
            &nodes,
            || NO_VALUES,
            |range, row| {
                for (node, value) in row.clone().zip(&state[row]).map(|(node, value)| (node, value.to_f64()))
                {
                    if (value < range[0] || value > range[1])
                        && rule.flags[node] & IN_VOID == 0
                        && rule.exists(node)
                    {
                        *range = widened(*range, [value; 2]);
                    }
                }
            },
        );
        Ok(shares.into_iter().fold(NO_VALUES, widened))
    }

    fn flows(
        &self,
        exchanges: &HostBuffer<Exchange>,
        timed: Option<&HostBuffer<f64>>,
        (values, offset): (&HostBuffer<T>, f64),
        boundaries: usize,
    ) -> Result<(Vec<ExactSum>, Vec<Extremes>)> {
        let (exchanges, timed, values) = (&exchanges[..], timed.map(|timed| &timed[..]), &values[..]);
        let list = Slab { start: 0, row: GRAIN, plane: 0, size: [GRAIN, exchanges.len().div_ceil(GRAIN), 1] };
        let start = || (no_sums(boundaries), vec![NO_VALUES; boundaries]);
        let shares = fold_rows(&self.pool, &list, start, |(sums, ranges), row| {
            for n in row.start..row.end.min(exchanges.len()) {
                let Exchange { node, boundary, film, load, resistance } = exchanges[n];
                let value = values[node].to_f64();
                let inflow = (load - film * offset) - film * value + timed.map_or(0.0, |timed| timed[n]);
                sums[boundary].add(inflow);
                ranges[boundary] = widened(ranges[boundary], [value + resistance * inflow; 2]);
            }
        });
        let ranges =
            (0..boundaries).map(|n| shares.iter().map(|share| share.1[n]).fold(NO_VALUES, widened)).collect();
        Ok((total(boundaries, shares.into_iter().map(|share| share.0)), ranges))
    }
}

//! The rate of the initial state, found on the host so that `check` can show the first step.

use super::Slab;
use crate::params::{Given, Params, unfixed_columns};
use crate::physics::{Cross, Mix, blend, rate, wetness};
use crate::scheme::{Instant, constants};
use halite_base::Result;
use halite_grid::{Region, X, Y};

impl Slab {
    /// The largest rate of the initial state in `region`, which sets the first automatic step.
    pub fn first_rate(&self, params: &Params, region: &Region) -> Result<f64> {
        let (constants, mut now) = (constants::<f64>(params), Instant::<f64>::new(params));
        now.set_forcing(params, 0, 0.0, &vec![0.0; params.influxes.len()])?;
        let given =
            |given: Given, n: usize| self.values[given as usize].get(n).copied().or(params.uniform(given));
        let (h, pitch) = (&self.values[Given::FirstElevation as usize], self.region.size()[X]);
        let k = |n: usize| {
            let wet = wetness(&constants, now.sea_level[0], h[n]);
            let [a, b] = [(Given::Sand, Given::SeaSand), (Given::Mud, Given::SeaMud)].map(|(land, sea)| {
                let land = given(land, n).unwrap_or(0.0);
                given(sea, n).map_or(land, |sea| blend(land, sea, wet))
            });
            a.max(b)
        };
        let cell_rate = |cell: [isize; 2]| {
            let n = self.index(cell);
            let cross = |value: &dyn Fn(usize) -> f64| Cross {
                center: value(n),
                around: [n - 1, n + 1, n - pitch, n + pitch].map(value),
            };
            let [sand, mud, subsidence] = [Given::SandSource, Given::MudSource, Given::Subsidence]
                .map(|field| given(field, n).unwrap_or(0.0));
            let supply =
                now.rivers.iter().zip(&params.influxes).fold(Mix { sand, mud }, |sum, (river, influx)| Mix {
                    sand: sum.sand + river.supply[0].sand * influx.cover(cell),
                    mud: sum.mud + river.supply[0].mud * influx.cover(cell),
                });
            if h[n].is_nan() {
                0.0
            } else {
                rate(&constants, &cross(&|n| h[n]), &cross(&k), supply, subsidence)
            }
        };
        let row = |y| unfixed_columns(&params.free_box, region.range(X), y).map(move |x| [x, y]);
        Ok(region.range(Y).flat_map(row).map(cell_rate).fold(0.0, f64::max))
    }
}

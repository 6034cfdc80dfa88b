//! The model against plain loops that follow `docs/sediment.md`, cell by cell, on random cases.
//!
//! The loops share nothing with the program. They find each face from both sides, keep no halos, and fuse no
//! operations.

use super::{basin, last};
use crate::support::{Dice, Job, Outcome, gpu, npy};

const SIDES: [&str; 4] = ["west", "east", "south", "north"];
/// The sea rises throughout.
const END_TIME: f64 = 0.78;
/// Diffusivities stay under 3 after compaction, cells are over 1 wide, and drops are less than the top layer. So
/// rates stay under 4 * 3 * 2, and this step is safe. It divides neither the run nor a layer, so steps must land.
const FIXED_DT: f64 = 0.03;
/// With this, no history changes fast enough within one step to shorten it.
const TOLERANCE: f64 = 0.5;

/// What a case has. Its numbers, its inactive cells and its sides are random.
#[derive(Clone, Copy, Debug, Default)]
struct Kind {
    classic: bool,
    automatic: bool,
    sea: bool,
    /// Whether the sea's time to vary bounds the step. If not, a wide shore leaves that to the rate.
    quiet: bool,
    layers: usize,
    has_fixed_cells: bool,
}

/// Pairs hold sand, and then mud.
struct River {
    side: usize,
    range: [f64; 2],
    mean_flux: [f64; 2],
}

struct Case {
    kind: Kind,
    shape: [usize; 2],
    spacing: [f64; 2],
    elevation: Vec<f64>,
    sand_fraction: Vec<f64>,
    basement_fraction: Vec<f64>,
    land: [Vec<f64>; 2],
    marine: [Vec<f64>; 2],
    source: [Vec<f64>; 2],
    subsidence: Vec<f64>,
    fixed: Vec<f64>,
    compaction: [f64; 2],
    top_layer: f64,
    transition_depth: f64,
    fixed_side: Option<usize>,
    rivers: Vec<River>,
}

impl Case {
    fn random(kind: Kind, dice: &mut Dice) -> Self {
        // A GPU's strip is at most 64 cells wide, so every case has two.
        let shape = [65 + dice.below(9), 6 + dice.below(6)];
        let spacing = [(); 2].map(|()| dice.between(1.0, 1.6));
        let mut field =
            |low, high| -> Vec<f64> { (0..shape[0] * shape[1]).map(|_| dice.between(low, high)).collect() };
        let mut case = Self {
            kind,
            shape,
            spacing,
            elevation: field(-0.7, 0.7),
            sand_fraction: field(0.05, 0.95),
            basement_fraction: field(0.0, 1.0),
            land: [field(0.2, 2.0), field(0.2, 2.0)],
            marine: [field(0.0, 1.0), field(0.0, 2.0)],
            source: [field(0.0, 0.1), field(0.0, 0.2)],
            subsidence: field(-0.5, 0.5),
            fixed: field(0.0, 1.0)
                .into_iter()
                .map(|draw| f64::from(kind.has_fixed_cells && draw < 0.1))
                .collect(),
            compaction: [dice.between(0.7, 0.9), dice.between(1.1, 1.5)],
            top_layer: dice.between(2.0, 3.0),
            transition_depth: dice.between(0.3, 0.9) * if kind.automatic && !kind.quiet { 30.0 } else { 1.0 },
            fixed_side: Some(dice.below(5)).filter(|&side| side < 4),
            rivers: Vec::new(),
        };
        for h in &mut case.elevation {
            if dice.below(12) == 0 {
                *h = f64::NAN;
            }
        }
        for side in (0..4).filter(|&side| Some(side) != case.fixed_side) {
            let length = shape[1 - side / 2] as f64 * spacing[1 - side / 2];
            let range = [dice.between(0.0, 0.3) * length, dice.between(0.7, 1.0) * length];
            case.rivers.push(River { side, range, mean_flux: [(); 2].map(|()| dice.between(0.1, 0.6)) });
        }
        case
    }

    fn job(&self) -> Job {
        let Self { kind, shape, spacing, compaction, .. } = self;
        let mut fields = vec![
            ("elevation", &self.elevation),
            ("sand_fraction", &self.sand_fraction),
            ("sand_diffusivity", &self.land[0]),
            ("mud_diffusivity", &self.land[1]),
            ("sand_source", &self.source[0]),
            ("mud_source", &self.source[1]),
            ("subsidence", &self.subsidence),
        ];
        let mut keys = vec![
            format!("sand_compaction = {}\nmud_compaction = {}", compaction[0], compaction[1]),
            format!("top_layer_thickness = {}\nlayers = {}", self.top_layer, kind.layers),
        ];
        keys.extend(self.fixed_side.map(|side| format!("fixed_sides = ['{}']", SIDES[side])));
        if kind.sea {
            fields.push(("marine_sand_diffusivity", &self.marine[0]));
            fields.push(("marine_mud_diffusivity", &self.marine[1]));
            keys.push(format!("sea_level = 'sin(2*t) - 0.5'\ntransition_depth = {}", self.transition_depth));
        }
        if kind.has_fixed_cells {
            fields.push(("fixed_cells", &self.fixed));
        }
        if kind.layers > 0 {
            fields.push(("basement_sand_fraction", &self.basement_fraction));
        }
        keys.extend(fields.iter().map(|(key, _)| format!("{key} = {{ file = '{key}.npy' }}")));
        for River { side, range, mean_flux: [sand, mud] } in &self.rivers {
            keys.push(format!("[[sediment.influx]]\nside = '{}'\nrange = {range:?}", SIDES[*side]));
            keys.push(format!("sand = '{sand}*(1 + cos(4*t))'\nmud = '{mud}*(1 + cos(4*t))'"));
        }
        let scheme = if kind.classic { "classic" } else { "conservative" };
        let dt = if kind.automatic { format!("tolerance = {TOLERANCE}") } else { format!("dt = {FIXED_DT}") };
        let run = format!("end_time = {END_TIME}\nscheme = '{scheme}'\n{dt}");
        let job = basin(&format!("shape = {shape:?}\nspacing = {spacing:?}"), &run, &keys.join("\n"));
        for (key, values) in fields {
            let (shape, data) =
                (format!("{}, {}", shape[1], shape[0]), bytemuck::cast_slice(values).to_vec());
            std::fs::write(job.path(format!("{key}.npy")), npy("<f8", false, &shape, data)).unwrap();
        }
        // An entry of the series would end a pass of several steps.
        job.set("output.series_every=1000")
    }

    fn place(&self, cell: usize) -> [usize; 2] {
        [cell % self.shape[0], cell / self.shape[0]]
    }

    fn lies_on(&self, cell: usize, side: usize) -> bool {
        self.place(cell)[side / 2] == [0, self.shape[side / 2] - 1][side % 2]
    }

    fn is_free(&self, cell: usize) -> bool {
        !self.elevation[cell].is_nan()
            && self.fixed[cell] == 0.0
            && !self.fixed_side.is_some_and(|side| self.lies_on(cell, side))
    }

    /// The active cell beyond a side of this one, if there is one.
    fn neighbor(&self, cell: usize, side: usize) -> Option<usize> {
        if self.lies_on(cell, side) {
            return None;
        }
        let stride = [1, self.shape[0]][side / 2];
        Some(if side.is_multiple_of(2) { cell - stride } else { cell + stride })
            .filter(|&n| !self.elevation[n].is_nan())
    }

    /// The neighbor behind each open face, with its weight w.
    fn faces(&self, cell: usize) -> Vec<(usize, f64)> {
        (0..4)
            .filter_map(|side| Some((self.neighbor(cell, side)?, self.spacing[side / 2].powi(-2))))
            .collect()
    }

    /// a or b.
    fn diffusivity(&self, grain: usize, cell: usize, h: f64, time: f64) -> f64 {
        let depth = (2.0 * time).sin() - 0.5 - h;
        let wet = if self.kind.sea { (depth / self.transition_depth).clamp(0.0, 1.0) } else { 0.0 };
        ((1.0 - wet) * self.land[grain][cell] + wet * self.marine[grain][cell]) / self.compaction[grain]
    }

    /// The time in which the sea, on average, varies by the tolerance times its size.
    fn sea_time(&self) -> f64 {
        let rise = (2.0 * END_TIME).sin();
        TOLERANCE * self.transition_depth.max(rise / 2.0) * END_TIME / rise
    }

    /// qs or qm.
    fn supply(&self, grain: usize, cell: usize, time: f64) -> f64 {
        let mut supply = self.source[grain][cell];
        for river in self.rivers.iter().filter(|river| self.lies_on(cell, river.side)) {
            let along = 1 - river.side / 2;
            let start = self.place(cell)[along] as f64 * self.spacing[along];
            let meters =
                (river.range[1].min(start + self.spacing[along]) - river.range[0].max(start)).max(0.0);
            let flux = river.mean_flux[grain] * (1.0 + (4.0 * time).cos());
            supply += flux * meters / (self.spacing[0] * self.spacing[1]);
        }
        supply / self.compaction[grain]
    }
}

#[derive(Clone, Copy, Default)]
struct Layer {
    thickness: f64,
    sand: f64,
}

struct Reference<'a> {
    case: &'a Case,
    free: Vec<usize>,
    time: f64,
    steps: u32,
    h: Vec<f64>,
    s: Vec<f64>,
    /// Each cell's layers, oldest first.
    record: Vec<Vec<Layer>>,
    basement_erosion: Vec<f64>,
    supplied: [f64; 2],
    /// Whether erosion has reached a layer that was no longer open.
    has_cut_old_layer: bool,
}

/// Each cell's a and b, or its qs and qm.
type Pairs = Vec<[f64; 2]>;

impl<'a> Reference<'a> {
    fn run(case: &'a Case) -> Self {
        let cells = case.elevation.len();
        let mut run = Self {
            case,
            free: (0..cells).filter(|&cell| case.is_free(cell)).collect(),
            time: 0.0,
            steps: 0,
            h: case.elevation.clone(),
            s: case.sand_fraction.clone(),
            record: vec![vec![Layer::default(); case.kind.layers]; cells],
            basement_erosion: vec![0.0; cells],
            supplied: [0.0; 2],
            has_cut_old_layer: false,
        };
        let stops = case.kind.layers.max(1);
        for layer in 0..stops {
            let stop = END_TIME * (layer + 1) as f64 / stops as f64;
            while run.time < stop {
                run.step(layer, stop);
            }
        }
        run
    }

    fn step(&mut self, open_layer: usize, stop: f64) {
        let (case, time, cells) = (self.case, self.time, 0..self.h.len());
        let k: Pairs =
            cells.clone().map(|c| [0, 1].map(|g| case.diffusivity(g, c, self.h[c], time))).collect();
        let supplies = |time| -> Pairs {
            cells.clone().map(|cell| [0, 1].map(|grain| case.supply(grain, cell, time))).collect()
        };
        let longest = if case.kind.automatic {
            let stable = (0.9 / self.largest_rate(&k, &supplies(time))).min(TOLERANCE * END_TIME / 5.0);
            assert_eq!(case.sea_time() / 20.0 < stable, case.kind.quiet);
            stable.min(case.sea_time() / 20.0)
        } else {
            FIXED_DT
        };
        let lands = stop - time <= longest * (1.0 + 1e-6);
        let dt = if lands { stop - time } else { longest };
        let q = supplies(if case.kind.automatic { time + dt / 2.0 } else { time });
        if case.kind.classic {
            self.classic(dt, &k, &q);
        } else {
            self.conservative(dt, &k, &q, open_layer);
        }
        for &cell in &self.free {
            self.h[cell] -= dt * case.subsidence[cell];
            for (supplied, supply) in self.supplied.iter_mut().zip(q[cell]) {
                *supplied += dt * supply * case.spacing[0] * case.spacing[1];
            }
        }
        self.time = if lands { stop } else { time + dt };
        self.steps += 1;
    }

    fn largest_rate(&self, k: &Pairs, q: &Pairs) -> f64 {
        let (case, mut largest) = (self.case, 0f64);
        for &c in &self.free {
            let mut rate = (q[c][0] + q[c][1] + case.subsidence[c].abs()) / case.top_layer;
            for (n, w) in case.faces(c) {
                let mean = (k[c][0].max(k[c][1]) + k[n][0].max(k[n][1])) / 2.0;
                rate += w * mean * (1.0 + (self.h[c] - self.h[n]).max(0.0) / case.top_layer);
            }
            largest = largest.max(rate);
        }
        largest
    }

    fn conservative(&mut self, dt: f64, k: &Pairs, q: &Pairs, open_layer: usize) {
        let (case, h, s) = (self.case, self.h.clone(), self.s.clone());
        for c in self.free.clone() {
            let [mut sand_gain, mut mud_gain] = q[c].map(|supply| dt * supply);
            for (n, w) in case.faces(c) {
                let upper = if h[n] > h[c] { s[n] } else { s[c] };
                sand_gain += dt * w * (k[c][0] + k[n][0]) / 2.0 * upper * (h[n] - h[c]);
                mud_gain += dt * w * (k[c][1] + k[n][1]) / 2.0 * (1.0 - upper) * (h[n] - h[c]);
            }
            let rise = sand_gain + mud_gain;
            let mut sand = case.top_layer * s[c] + sand_gain;
            let mut mud = case.top_layer * (1.0 - s[c]) + mud_gain;
            if case.kind.layers > 0 && rise < 0.0 {
                let freed = self.erode(c, -rise, open_layer);
                sand += freed;
                mud += -rise - freed;
            }
            self.h[c] += rise;
            self.s[c] = sand / (sand + mud);
            if case.kind.layers > 0 && rise > 0.0 {
                self.record[c][open_layer].thickness += rise;
                self.record[c][open_layer].sand += self.s[c] * rise;
            }
        }
    }

    /// Gives the sand that is freed.
    fn erode(&mut self, cell: usize, mut depth: f64, open_layer: usize) -> f64 {
        let mut freed = 0.0;
        for (number, layer) in self.record[cell].iter_mut().enumerate().rev() {
            let taken = depth.min(layer.thickness);
            if taken > 0.0 {
                let sand = layer.sand * taken / layer.thickness;
                *layer = Layer { thickness: layer.thickness - taken, sand: layer.sand - sand };
                freed += sand;
                depth -= taken;
                self.has_cut_old_layer |= number < open_layer;
            }
        }
        self.basement_erosion[cell] += depth;
        freed + depth * self.case.basement_fraction[cell]
    }

    fn classic(&mut self, dt: f64, k: &Pairs, q: &Pairs) {
        let (case, h, s) = (self.case, self.h.clone(), self.s.clone());
        let p = |cell: usize| k[cell][0] * s[cell];
        let mixed = |cell: usize| p(cell) + k[cell][1] * (1.0 - s[cell]);
        for &c in &self.free {
            self.h[c] += dt * (q[c][0] + q[c][1]);
            for (n, w) in case.faces(c) {
                self.h[c] += dt * w * (mixed(c) + mixed(n)) / 2.0 * (h[n] - h[c]);
            }
        }
        let risen = &self.h;
        for &c in &self.free {
            let mut gain = q[c][0];
            for axis in 0..2 {
                // Behind a closed face, the cell meets its own values.
                let [low, high] = [0, 1].map(|end| case.neighbor(c, 2 * axis + end).unwrap_or(c));
                let slope = (risen[high] - risen[low]) / 2.0;
                let upwind = if slope > 0.0 { p(high) - p(c) } else { p(c) - p(low) };
                let curvature = risen[high] - 2.0 * risen[c] + risen[low];
                gain += (upwind * slope + p(c) * curvature) / case.spacing[axis].powi(2);
            }
            self.s[c] = (case.top_layer * s[c] + dt * gain) / (case.top_layer + risen[c] - h[c]);
        }
    }

    fn assert_matches(&self, run: &Outcome, label: &str) {
        let (case, cells) = (self.case, self.h.len());
        // Values are of order 1, and a step rounds each about ten times. The schemes are stable, and continuous
        // where they switch sides, so at worst the errors of all steps add up.
        let tolerance = 10.0 * f64::from(self.steps) * f64::EPSILON;
        let compare = |name: &str, found: &[f64], expected: &dyn Fn(usize) -> f64| {
            assert_eq!(found.len(), cells, "{label}: {name}");
            for (cell, &found) in found.iter().enumerate() {
                let expected = if case.elevation[cell].is_nan() { f64::NAN } else { expected(cell) };
                let agrees = (found - expected).abs() <= tolerance || (found.is_nan() && expected.is_nan());
                assert!(agrees, "{label}: {name} at {:?} is {found}, not {expected}", case.place(cell));
            }
        };
        let deposit = |cell: usize| match case.is_free(cell) {
            true => self.h[cell] - case.elevation[cell] + case.subsidence[cell] * END_TIME,
            false => 0.0,
        };
        assert_eq!(run.result("steps"), f64::from(self.steps), "{label}");
        compare("elevation", &last(run, "elevation"), &|cell| self.h[cell]);
        compare("sand fraction", &last(run, "sand_fraction"), &|cell| self.s[cell]);
        compare("deposit", &last(run, "deposit_thickness"), &deposit);

        let cell_area = case.spacing[0] * case.spacing[1];
        let total =
            |thickness: &dyn Fn(usize) -> f64| self.free.iter().map(|&c| thickness(c) * cell_area).sum();
        let mut volumes = vec![
            ("sand_supplied", self.supplied[0]),
            ("mud_supplied", self.supplied[1]),
            ("volume_deposited", total(&deposit)),
        ];
        if case.kind.layers > 0 {
            assert!(
                self.has_cut_old_layer && self.basement_erosion.iter().any(|&depth| depth > 0.1),
                "{label}"
            );
            compare("basement erosion", &run.list("basement_erosion"), &|cell| self.basement_erosion[cell]);
            let (thickness, fraction) = (run.list("layer_thickness"), run.list("layer_sand_fraction"));
            // The fraction of a very thin layer is ill-conditioned, but its sand is not.
            let sand =
                thickness.iter().zip(fraction).map(|(&it, part)| if it > 0.0 { it * part } else { it });
            let sand: Vec<f64> = sand.collect();
            for layer in 0..case.kind.layers {
                let places = layer * cells..(layer + 1) * cells;
                compare("a layer", &thickness[places.clone()], &|cell| self.record[cell][layer].thickness);
                compare("a layer's sand", &sand[places], &|cell| self.record[cell][layer].sand);
            }
            let sand_gained = |cell: usize| {
                let buried: f64 = self.record[cell].iter().map(|layer| layer.sand).sum();
                let dug_up = self.basement_erosion[cell] * case.basement_fraction[cell];
                case.top_layer * (self.s[cell] - case.sand_fraction[cell]) + buried - dug_up
            };
            volumes.push(("sand_deposited", total(&sand_gained)));
        }
        for (name, expected) in volumes {
            // A volume sums one thickness for each cell, and each may be off by the tolerance.
            let (found, allowed) = (run.result(name), tolerance * cells as f64 * cell_area);
            assert!((found - expected).abs() <= allowed, "{label}: {name} is {found}, not {expected}");
        }
    }
}

fn kinds() -> [Kind; 6] {
    let plain = Kind::default();
    [
        Kind { sea: true, has_fixed_cells: true, ..plain },
        Kind { automatic: true, sea: true, quiet: true, layers: 3, has_fixed_cells: true, ..plain },
        Kind { classic: true, automatic: true, sea: true, ..plain },
        Kind { layers: 40, has_fixed_cells: true, ..plain },
        Kind { classic: true, has_fixed_cells: true, ..plain },
        Kind { automatic: true, sea: true, layers: 3, ..plain },
    ]
}

fn check(kind: Kind, seed: u64, place: impl Fn(Job) -> Job) {
    let case = Case::random(kind, &mut Dice(seed));
    Reference::run(&case).assert_matches(&place(case.job()).run(), &format!("{kind:?}, seed {seed}"));
}

#[test]
fn random_basins_follow_the_plain_loops_on_the_cpu() {
    for (seed, kind) in (0..18).zip(kinds().into_iter().cycle()) {
        check(kind, seed, |job| job);
    }
}

#[test]
fn random_basins_follow_the_plain_loops_on_the_gpu() {
    let Some(gpu) = gpu() else { return };
    // Each case compiles kernels of its own, which takes longer than its run.
    for (seed, &kind) in (100..).zip(&kinds()[..4]) {
        check(kind, seed, |job| job.on(&gpu));
    }
}

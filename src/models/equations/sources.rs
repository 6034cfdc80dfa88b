//! How what drives the fields changes in time, so that the default step neither passes over it nor is too long for it.

use std::collections::{BTreeSet, HashMap};

use crate::symbols::{Symbol, Symbols, kinds};
use crate::system::System;
use halite_case::formula::{Binary, Formula, Graph, Node, NodeId, Unary};
use halite_case::{History, TimeFunction};

/// A history's rises and falls are counted in such parts of its range.
const PARTS: usize = 4;
/// So many of them take a rise and a fall. A lone jump or ramp has fewer, and no step can pass over it.
const SWING: usize = 6;
/// A history's extremes are sought at so many times for each rise or fall through its range, and at most at so many.
const SAMPLES_PER_RANGE: f64 = 256.0;
const MOST_SAMPLES: f64 = 65536.0;
/// A formula in t and the place is followed in at most so many cells.
const MOST_CELLS: usize = 64;

/// What sources, parameters and walls' values do in a run.
pub struct Drive {
    /// The shortest time in which one goes up and down again.
    pub shortest_swing: f64,
    /// The times at which one is least or greatest.
    pub extremes: Vec<f64>,
}

impl Drive {
    /// From t = 0 to `end`.
    pub fn of(system: &System, end: f64) -> Self {
        let formulas = timed_formulas(system)
            .into_iter()
            .map(|formula| TimeFunction::of_formula(String::new(), formula));
        let (mut shortest_swing, mut extremes) = (f64::INFINITY, Vec::new());
        for function in formulas.chain(system.curves.iter().cloned()) {
            // A formula that is not finite at some time may stand where it is then not used.
            let Ok(history) = function.history(end) else { continue };
            let [low, high] = history.range();
            // What varies only by rounding is constant.
            if high - low > 1e-9 * high.abs().max(low.abs()) {
                shortest_swing = shortest_swing.min(swing(&history, end));
                extremes.extend(times_of_extremes(&history, end));
            }
        }
        extremes.sort_by(f64::total_cmp);
        extremes.dedup();
        Self { shortest_swing, extremes }
    }
}

/// Whether anything in the steps depends on t.
pub fn is_driven(system: &System) -> bool {
    roots_and_their_nodes(system).1.iter().any(|&id| system.symbols.kinds(id) & kinds::TIME != 0)
}

fn times_of_extremes(history: &History, end: f64) -> [f64; 2] {
    let ([low, high], variation) = (history.range(), history.variation(0.0, end));
    let count = (SAMPLES_PER_RANGE * variation / (high - low)).min(MOST_SAMPLES);
    let value = |time: f64| history.mean(time, time);
    let (mut least, mut greatest, mut before) = (end, end, 0.0f64);
    for sample in 1..=count as usize + 1 {
        let next = history.time_to_vary(0.0, sample as f64 / count * variation).min(end);
        // A plateau lies between the times of its two jumps.
        for time in [before.midpoint(next), next] {
            least = if value(time) < value(least) { time } else { least };
            greatest = if value(time) > value(greatest) { time } else { greatest };
        }
        before = next;
    }
    [least, greatest]
}

fn swing(history: &History, end: f64) -> f64 {
    let [low, high] = history.range();
    let part = (high - low) / PARTS as f64;
    // Counting from half a part leaves out the long tails of a pulse.
    let time = |parts: usize| history.time_to_vary(0.0, (parts as f64 + 0.5) * part);
    let firsts = 0..((history.variation(0.0, end) / part) as usize).saturating_sub(SWING - 1);
    firsts
        .map(|first| time(first + SWING) - time(first))
        .filter(|&time| time > 0.0)
        .fold(f64::INFINITY, f64::min)
}

fn roots_and_their_nodes(system: &System) -> (Vec<NodeId>, Vec<NodeId>) {
    let roots: Vec<NodeId> = system
        .fields
        .iter()
        .flat_map(|field| [field.right_side, field.noise, field.conserved_noise])
        .collect();
    let needed = Graph::walk(&roots, |id, found| found.extend(system.symbols.operands_and_rules(id)));
    (roots, needed)
}

/// 1 for a node in t alone, 2 for one in t and the place, and 0 for the rest.
fn class(symbols: &Symbols, id: NodeId) -> u8 {
    match symbols.kinds(id) {
        kinds::TIME => 1,
        own => 2 * u8::from(own & (kinds::TIME | kinds::CELL | kinds::CURVE) == kinds::TIME),
    }
}

/// The largest parts of the steps' formulas that depend on t alone, or on t and the place, there taken in some cells.
fn timed_formulas(system: &System) -> Vec<Formula> {
    let (symbols, (roots, needed)) = (&mut system.symbols.clone(), roots_and_their_nodes(system));
    let mut largest = BTreeSet::from_iter(roots);
    for &id in &needed {
        let operands = symbols.operands_and_rules(id).into_iter();
        largest.extend(operands.filter(|&operand| class(symbols, operand) != class(symbols, id)));
    }
    let factors = timed_factors(symbols, &needed);
    // A pulse may also be spread over a product or an exponent that holds a field or a coefficient.
    let parts = needed.iter().filter(|&&id| largest.contains(&id) || class(symbols, id) == 0);
    let parts: BTreeSet<NodeId> = parts.map(|id| factors[id]).filter(|&id| class(symbols, id) > 0).collect();

    let (shape, mut timed) = (system.grid.shape, BTreeSet::new());
    for id in parts {
        for cell in telling_cells(symbols, id, shape) {
            timed.insert(in_cell(symbols, id, cell));
        }
    }
    // A factor may overflow where the whole does not.
    for id in largest {
        if class(symbols, id) == 2 {
            timed.insert(in_cell(symbols, id, shape.map(|cells| cells / 2)));
        }
    }
    timed.into_iter().map(|id| Formula::of_node(&symbols.graph, id, &["t"], |_| 0)).collect()
}

/// Each node without its factors that are fixed in time, which may be 0 in most cells. exp(a + b) is a product too.
fn timed_factors(symbols: &mut Symbols, needed: &[NodeId]) -> HashMap<NodeId, NodeId> {
    // `terms` has each node without its fixed terms.
    let (mut factors, mut terms) = (HashMap::new(), HashMap::new());
    for &id in needed {
        let is_number = |id: NodeId| symbols.kinds(id) == 0;
        let (factor, term) = match symbols.graph.node(id) {
            _ if symbols.kinds(id) & kinds::TIME == 0 => (symbols.number(1.0), symbols.number(0.0)),
            _ if symbols.is_uniform(id) => (id, id),
            Node::Unary(Unary::Exp, a) => (symbols.graph.unary(Unary::Exp, terms[&a]), id),
            Node::Unary(Unary::Negative, a) => (factors[&a], symbols.scaled(-1.0, terms[&a])),
            Node::Binary(Binary::Add, a, b) => (id, symbols.plus(terms[&a], terms[&b])),
            Node::Binary(Binary::Subtract, a, b) => (id, symbols.minus(terms[&a], terms[&b])),
            Node::Binary(Binary::Multiply, a, b) => {
                let [first, second] = match (is_number(a), is_number(b)) {
                    (true, _) => [a, terms[&b]],
                    (_, true) => [terms[&a], b],
                    _ => [a, b],
                };
                (symbols.times(factors[&a], factors[&b]), symbols.times(first, second))
            }
            Node::Binary(Binary::Divide, a, b) => {
                let dividend = if is_number(b) { terms[&a] } else { a };
                (symbols.over(factors[&a], factors[&b]), symbols.over(dividend, b))
            }
            _ => (id, id),
        };
        factors.insert(id, factor);
        terms.insert(id, term);
    }
    factors
}

/// The cells in which a formula may act: along each axis the middle, and the extremes of its parts in that axis alone.
fn telling_cells(symbols: &Symbols, root: NodeId, shape: [usize; 3]) -> Vec<[usize; 3]> {
    let mut places = shape.map(|cells| vec![cells / 2]);
    let mixed = symbols.needed_for(&[root]).into_iter().filter(|&id| symbols.only_axis(id).is_none());
    for part in mixed.flat_map(|id| symbols.operands(id)) {
        let Some(axis) = symbols.only_axis(part) else { continue };
        let profile = Formula::of_node(&symbols.graph, part, &["index"], |_| 0);
        let values: Vec<f64> = (0..shape[axis]).map(|index| profile.evaluate([index as f64])).collect();
        let by_value = |a: &usize, b: &usize| values[*a].total_cmp(&values[*b]);
        for place in [(0..shape[axis]).min_by(by_value), (0..shape[axis]).max_by(by_value)] {
            let new = place.filter(|place| !places[axis].contains(place));
            places[axis].extend(new);
        }
    }
    while places.iter().map(Vec::len).product::<usize>() > MOST_CELLS {
        places.iter_mut().max_by_key(|places| places.len()).and_then(Vec::pop);
    }
    let [xs, ys, zs] = &places;
    xs.iter().flat_map(|&x| ys.iter().flat_map(move |&y| zs.iter().map(move |&z| [x, y, z]))).collect()
}

fn in_cell(symbols: &mut Symbols, id: NodeId, cell: [usize; 3]) -> NodeId {
    let indices =
        [0, 1, 2].map(|axis| (symbols.node(Symbol::Index(axis)), symbols.number(cell[axis] as f64)));
    symbols.replaced(id, indices.into())
}

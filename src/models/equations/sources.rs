//! How fast what drives the fields changes in time, so that the default step does not pass over it.

use crate::symbols::{Symbol, kinds};
use crate::system::System;
use halite_case::formula::{Formula, Graph, NodeId};
use halite_case::{History, TimeFunction};

/// A history's rises and falls are counted in such parts of its range.
const PARTS: usize = 4;
/// So many of them take a rise and a fall. A lone jump or ramp has fewer, and no step can pass over it.
const SWING: usize = 6;

/// The shortest time, up to `end`, in which a source, a parameter or a wall's value goes up and down again.
pub fn shortest_swing(system: &System, end: f64) -> f64 {
    let formulas =
        timed_formulas(system).into_iter().map(|formula| TimeFunction::of_formula(String::new(), formula));
    // A formula that is not finite at some time may stand where it is then not used.
    let histories =
        formulas.chain(system.curves.iter().cloned()).filter_map(|function| function.history(end).ok());
    histories.map(|history| swing(&history, end)).fold(f64::INFINITY, f64::min)
}

fn swing(history: &History, end: f64) -> f64 {
    let [low, high] = history.range();
    // What varies only by rounding is constant.
    if high - low <= 1e-9 * high.abs().max(low.abs()) {
        return f64::INFINITY;
    }
    let part = (high - low) / PARTS as f64;
    // Counting from half a part leaves out the long tails of a pulse.
    let time = |parts: usize| history.time_to_vary(0.0, (parts as f64 + 0.5) * part);
    let firsts = 0..((history.variation(0.0, end) / part) as usize).saturating_sub(SWING - 1);
    firsts
        .map(|first| time(first + SWING) - time(first))
        .filter(|&time| time > 0.0)
        .fold(f64::INFINITY, f64::min)
}

/// The largest parts of the steps' formulas that depend on t alone, or on t and the place, there taken in the middle cell.
fn timed_formulas(system: &System) -> Vec<Formula> {
    let mut symbols = system.symbols.clone();
    let roots: Vec<NodeId> = system
        .fields
        .iter()
        .flat_map(|field| [field.right_side, field.noise, field.conserved_noise])
        .collect();
    let needed = Graph::walk(&roots, |id, found| found.extend(symbols.operands_and_rules(id)));
    // 1 for a node in t alone, and 2 for one in t and the place.
    let class = |id: NodeId| match symbols.kinds(id) {
        kinds::TIME => 1,
        own => 2 * u8::from(own & (kinds::TIME | kinds::CELL | kinds::CURVE) == kinds::TIME),
    };
    let mut largest = roots.clone();
    for &id in &needed {
        largest.extend(
            symbols.operands_and_rules(id).into_iter().filter(|&operand| class(operand) != class(id)),
        );
    }
    largest.retain(|&id| class(id) > 0);
    largest.sort();
    largest.dedup();

    let middle = [0, 1, 2].map(|axis| {
        (symbols.node(Symbol::Index(axis)), symbols.number((system.grid.shape[axis] / 2) as f64))
    });
    let formula = |id| {
        let in_middle = symbols.replaced(id, middle.into());
        Formula::of_node(&symbols.graph, in_middle, &["t"], |_| 0)
    };
    largest.into_iter().map(formula).collect()
}

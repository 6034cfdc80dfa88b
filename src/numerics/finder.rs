//! Finds the few entries of a long list that may apply at a place, without going through the list.

use std::array::from_fn;

use halite_grid::Region;

/// Those of the lattice, and two of labels.
const AXES: usize = 5;
/// So few entries are tried one by one.
const LEAF_ENTRIES: usize = 8;

/// A region of the lattice together with two labels, such as the materials on either side of a face.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    start: [isize; AXES],
    end: [isize; AXES],
}

impl Scope {
    /// A label that is `None` stands for all.
    #[inline]
    pub fn new(region: &Region, labels: [Option<u32>; 2]) -> Self {
        let [first, second] =
            labels.map(|label| label.map_or(0..1 << u32::BITS, |label| label as isize..label as isize + 1));
        let Region { start: [x, y, z], end: [x_end, y_end, z_end] } = *region;
        Self {
            start: [x, y, z, first.start, second.start],
            end: [x_end, y_end, z_end, first.end, second.end],
        }
    }

    #[inline]
    pub fn at(place: [isize; 3], labels: [Option<u32>; 2]) -> Self {
        Self::new(&Region { start: place, end: place.map(|index| index + 1) }, labels)
    }

    #[inline]
    fn meets(&self, other: &Self) -> bool {
        (0..AXES).all(|axis| self.start[axis].max(other.start[axis]) < self.end[axis].min(other.end[axis]))
    }

    fn hull(self, other: Self) -> Self {
        Self {
            start: from_fn(|axis| self.start[axis].min(other.start[axis])),
            end: from_fn(|axis| self.end[axis].max(other.end[axis])),
        }
    }

    /// The starts, and then the ends.
    fn limit(&self, index: usize) -> isize {
        [self.start, self.end][index / AXES][index % AXES]
    }
}

/// A bounding volume hierarchy over entries, each a scope and its place in the case's list.
pub struct Finder(Tree);

enum Tree {
    Leaf(Vec<(Scope, usize)>),
    Halves(Box<[(Scope, Finder); 2]>),
}

impl Finder {
    pub fn new(entries: impl Iterator<Item = (Scope, usize)>) -> Self {
        Self::of(&mut entries.collect::<Vec<_>>())
    }

    /// Halves the entries by the limit in which they differ most, which also parts wide scopes from narrow ones.
    fn of(entries: &mut [(Scope, usize)]) -> Self {
        if entries.len() <= LEAF_ENTRIES {
            return Self(Tree::Leaf(entries.to_vec()));
        }
        let spread = |&index: &usize| {
            let limits = entries.iter().map(|entry| entry.0.limit(index));
            limits.clone().max().zip(limits.min()).map(|(most, least)| most - least)
        };
        let (index, middle) = ((0..2 * AXES).max_by_key(spread).unwrap_or(0), entries.len() / 2);
        entries.select_nth_unstable_by_key(middle, |entry| entry.0.limit(index));
        let halves: [_; 2] = entries.split_at_mut(middle).into();
        Self(Tree::Halves(Box::new(
            halves
                .map(|half| (half.iter().map(|entry| entry.0).fold(half[0].0, Scope::hull), Self::of(half))),
        )))
    }

    /// Visits the entries that meet a scope, in no particular order.
    pub fn each(&self, scope: &Scope, visit: &mut impl FnMut(usize)) {
        match &self.0 {
            Tree::Leaf(entries) => {
                entries.iter().filter(|entry| entry.0.meets(scope)).for_each(|entry| visit(entry.1));
            }
            Tree::Halves(halves) => {
                halves.iter().filter(|half| half.0.meets(scope)).for_each(|half| half.1.each(scope, visit));
            }
        }
    }

    pub fn has_any(&self, scope: &Scope) -> bool {
        match &self.0 {
            Tree::Leaf(entries) => entries.iter().any(|entry| entry.0.meets(scope)),
            Tree::Halves(halves) => halves.iter().any(|half| half.0.meets(scope) && half.1.has_any(scope)),
        }
    }

    /// The latest in the list of those that meet a scope and apply.
    pub fn last(&self, scope: &Scope, mut applies: impl FnMut(usize) -> bool) -> Option<usize> {
        let mut last = None;
        self.each(scope, &mut |entry| {
            if Some(entry) > last && applies(entry) {
                last = Some(entry);
            }
        });
        last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The scopes that a search compares with its own.
    fn work(finder: &Finder, scope: &Scope) -> usize {
        match &finder.0 {
            Tree::Leaf(entries) => entries.len(),
            Tree::Halves(halves) => {
                2 + halves
                    .iter()
                    .filter(|half| half.0.meets(scope))
                    .map(|half| work(&half.1, scope))
                    .sum::<usize>()
            }
        }
    }

    #[test]
    fn a_search_finds_all_that_meet_it_and_tries_few_others() {
        const COUNT: u32 = 10_000;
        let (whole, place) =
            (Region::of_size([100, 100, 1]), |n: u32| [n as isize % 100, n as isize / 100, 0]);
        // Entries by place, by the first label and by the second, mixed.
        let entries = (0..COUNT).flat_map(|n| {
            [
                Scope::at(place(n), [None; 2]),
                Scope::new(&whole, [Some(n), None]),
                Scope::new(&whole, [None, Some(n)]),
            ]
        });
        let finder = Finder::new(entries.zip(0..));
        for n in (0..COUNT).step_by(37) {
            let [first, second] = [7 * n % COUNT, 13 * n % COUNT];
            let (scope, mut found) = (Scope::at(place(n), [Some(first), Some(second)]), Vec::new());
            finder.each(&scope, &mut |entry| found.push(entry));
            found.sort_unstable();
            let mut expected = [3 * n, 3 * first + 1, 3 * second + 2].map(|entry| entry as usize);
            expected.sort_unstable();
            assert_eq!(found, expected);
            assert_eq!(finder.last(&scope, |entry| entry != expected[2]), Some(expected[1]));
            assert!(work(&finder, &scope) < 500, "{}", work(&finder, &scope));
        }
        assert!(!finder.has_any(&Scope::at([100, 0, 0], [None; 2])));
    }
}

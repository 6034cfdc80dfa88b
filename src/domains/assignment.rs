//! The cheapest way to give rows columns of their own, by shortest augmenting paths on a sparse graph
//! (Jonker and Volgenant 1987).
//!
//! Rows join one by one. Each column has a price, at which every row that has joined holds its cheapest
//! choice. A new row's search stays within its connected group, and ends at the first free column, so most
//! rows cost a few operations.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// 2⁶⁴ over the golden ratio, whose multiples spread evenly.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A column that a row may take. They are ordered by cost, and then by index.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Candidate {
    pub cost: f64,
    pub index: usize,
}

#[derive(Clone, Copy)]
struct Link {
    row: usize,
    cost: f64,
}

#[derive(Clone, Copy)]
struct Column {
    holder: Option<Link>,
    price: f64,
    /// The length of the shortest path to it in this search, and that path's last link.
    distance: f64,
    via: Link,
    is_settled: bool,
}

/// Where a path ends: a row takes a free column, or is left over.
#[derive(Clone, Copy)]
struct End {
    distance: f64,
    link: Link,
    column: Option<usize>,
}

struct Solver<'a> {
    candidates: &'a [Vec<Candidate>],
    penalty: f64,
    columns: Vec<Column>,
    column_of_row: Vec<Option<usize>>,
    /// By the bits of their distances, which rise as those do.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    reached: Vec<usize>,
}

/// The row of each column, such that the links' costs, and `penalty` for each row that is left over, have
/// the least sum. Each row lists its candidates by rising cost.
pub fn assign(candidates: &[Vec<Candidate>], columns: usize, penalty: f64) -> Vec<Option<usize>> {
    // Any penalty above the sum of all links chooses alike, and a vast one would swallow their digits.
    let dearest_sum: f64 = candidates.iter().filter_map(|row| row.last()).map(|last| last.cost).sum();
    let via = Link { row: 0, cost: 0.0 };
    let free = Column { holder: None, price: 0.0, distance: f64::INFINITY, via, is_settled: false };
    let mut solver = Solver {
        candidates,
        penalty: penalty.min(2.0 * dearest_sum + 1.0),
        columns: vec![free; columns],
        column_of_row: vec![None; candidates.len()],
        queue: BinaryHeap::new(),
        reached: Vec::new(),
    };
    let mut waiting: Vec<usize> = (0..candidates.len()).filter(|&row| !solver.settles_at_once(row)).collect();
    // Rows that come in a sweep across the box would each search all that lies ahead of them.
    waiting.sort_unstable_by_key(|&row| (row as u64).wrapping_mul(SCATTER));
    for row in waiting {
        let end = solver.shortest_path(row);
        solver.raise_prices(end.distance);
        solver.augment(end);
    }
    solver.columns.iter().map(|column| Some(column.holder?.row)).collect()
}

impl Solver<'_> {
    /// While all prices are zero, a row needs no search if it has no candidate, or if its cheapest is free.
    fn settles_at_once(&mut self, row: usize) -> bool {
        let Some(&Candidate { cost, index }) = self.candidates[row].first() else { return true };
        let is_free = self.columns[index].holder.is_none();
        if is_free {
            self.columns[index].holder = Some(Link { row, cost });
            self.column_of_row[row] = Some(index);
        }
        is_free
    }

    /// Dijkstra's search, in which a row that loses its column looks for another.
    fn shortest_path(&mut self, row: usize) -> End {
        let mut end = End { distance: f64::INFINITY, link: Link { row, cost: 0.0 }, column: None };
        self.scan(row, 0.0, &mut end);
        while let Some(Reverse((_, index))) = self.queue.pop() {
            let column = &mut self.columns[index];
            if column.distance >= end.distance && !column.is_settled {
                break;
            }
            if !std::mem::replace(&mut column.is_settled, true) {
                let holder = column.holder.expect("a free column ends a path");
                let start = column.distance - (holder.cost + column.price);
                self.scan(holder.row, start, &mut end);
            }
        }
        self.queue.clear();
        end
    }

    /// Extends the paths by each choice of a row, whose paths have the length `start` before that choice.
    fn scan(&mut self, row: usize, start: f64, end: &mut End) {
        for &Candidate { cost, index } in &self.candidates[row] {
            let (column, link) = (&mut self.columns[index], Link { row, cost });
            let distance = (start + (cost + column.price)).max(0.0);
            if column.is_settled || distance >= column.distance.min(end.distance) {
                continue;
            }
            if column.holder.is_none() {
                *end = End { distance, link, column: Some(index) };
                continue;
            }
            if column.distance.is_infinite() {
                self.reached.push(index);
            }
            (column.distance, column.via) = (distance, link);
            self.queue.push(Reverse((distance.to_bits(), index)));
        }
        // A link at the very range, whose square may round up, is still taken.
        let distance = start + self.penalty * (1.0 + 4.0 * f64::EPSILON);
        if distance < end.distance {
            *end = End { distance, link: Link { row, cost: self.penalty }, column: None };
        }
    }

    fn raise_prices(&mut self, length: f64) {
        for index in self.reached.drain(..) {
            let column = &mut self.columns[index];
            column.price += (length - column.distance).max(0.0);
            (column.distance, column.is_settled) = (f64::INFINITY, false);
        }
    }

    /// From the end back, each row of the path moves on, and leaves its column to the row before.
    fn augment(&mut self, End { mut link, mut column, .. }: End) {
        loop {
            if let Some(index) = column {
                self.columns[index].holder = Some(link);
            }
            column = std::mem::replace(&mut self.column_of_row[link.row], column);
            let Some(left) = column else { return };
            link = self.columns[left].via;
        }
    }
}

//! Rows of numbers in plain text, as spreadsheets, scripts and people write them.

use std::path::Path;

use super::cells::{DecimalMarks, Separator, Splitter, content, number};
use super::lines::lines;
use super::whole::WholeGrid;
use halite_base::text::{counted, excerpt};
use halite_base::{Error, Result};

const MAX_TITLE_ROWS: usize = 1000;

#[derive(Default)]
pub struct Table {
    pub columns: usize,
    /// Row after row. An empty cell is NaN.
    pub values: Vec<f64>,
    /// The line of each row.
    pub lines: Vec<usize>,
    /// The cells of the last row of words above the numbers, without the empty ones.
    pub heading: Vec<String>,
    /// For each column, how many of its cells are not empty.
    filled: Vec<usize>,
    /// The first line between rows that has separators and nothing else.
    empty_row_line: Option<usize>,
    /// Whether the first row, and the first column, are written 0, 1, 2 and so on, as pandas labels them.
    counts: [bool; 2],
    /// Whether the heading names every column but the first.
    heading_has_corner: bool,
}

/// The rows of a table of two columns, each with its line. The `remedy` is for a table with other columns.
pub fn read_pairs(path: &Path, remedy: &str) -> Result<Vec<(usize, [f64; 2])>> {
    let table = Table::read(path, remedy)?;
    if table.columns != 2 {
        return Err(Error::refused(format!("the table has {}; {remedy}", counted(table.columns, "column"))));
    }
    Ok(table.lines.into_iter().zip(table.values.as_chunks().0.iter().copied()).collect())
}

impl Table {
    /// `if_ragged` is the remedy for rows of different lengths.
    pub fn read(path: &Path, if_ragged: &str) -> Result<Self> {
        let (mut table, mut marks) = (Self::default(), DecimalMarks::default());
        let (mut first_separator, mut empty_row_line) = (None, None);
        let (mut titles, mut splitter) = (Vec::new(), Splitter::default());
        for line in lines(path)? {
            let (line, text) = line?;
            let separator = Separator::of(content(&text));
            let cells = splitter.split(content(&text), separator);
            if cells.iter().all(|cell| cell.is_empty()) {
                if cells.len() > 1 && first_separator.is_some() {
                    empty_row_line.get_or_insert(line);
                }
                continue;
            }
            let value = |cell: &&str| if cell.is_empty() { Some(f64::NAN) } else { number(cell) };
            let row: Vec<_> = cells.iter().map(value).collect();
            if let Some(column) = row.iter().position(Option::is_none) {
                if first_separator.is_some() || titles.len() == MAX_TITLE_ROWS {
                    return Err(not_a_number(line, cells[column]));
                }
                titles.push(Title { line, first_word: cells[column].into(), text: content(&text).into() });
                continue;
            }
            if !first_separator.get_or_insert(separator).goes_with(separator) && cells.len() > 1 {
                return Err(Error::refused(format!(
                    "line {line} separates its values in another way than line {}; use one separator, and none \
                     between thousands",
                    table.lines[0]
                )));
            }
            cells.iter().for_each(|cell| marks.note(line, cell));
            table.empty_row_line = empty_row_line;
            table.push(line, &cells, row.into_iter().flatten(), if_ragged)?;
        }
        let Some(separator) = first_separator else {
            let none = "the file has no row of numbers alone";
            return Err(match titles.pop() {
                Some(title) => not_a_number(title.line, &title.first_word).prefixed(none),
                None => Error::refused(format!("{none}; save it again")),
            });
        };
        let is_row = |title: &&Title| resembles_row(&splitter.split(&title.text, separator), table.columns);
        if let Some(row) = titles.iter().find(is_row) {
            return Err(not_a_number(row.line, &row.first_word));
        }
        let heading = titles.last().map(|title| splitter.split(&title.text, separator)).unwrap_or_default();
        table.heading_has_corner = heading.len() == table.columns
            && table.filled[0] == table.lines.len()
            && heading[0].is_empty()
            && !heading[1..].contains(&"");
        table.heading = heading.into_iter().filter(|cell| !cell.is_empty()).map(excerpt).collect();
        marks.check(separator)?;
        table.drop_empty_margins();
        Ok(table)
    }

    fn push(
        &mut self,
        line: usize,
        cells: &[&str],
        values: impl Iterator<Item = f64>,
        if_ragged: &str,
    ) -> Result<()> {
        if self.lines.is_empty() {
            (self.columns, self.filled) = (cells.len(), vec![0; cells.len()]);
            self.counts = [cells.iter().enumerate().all(|(index, cell)| cell.parse() == Ok(index)), true];
        }
        self.counts[1] &= cells[0].parse() == Ok(self.lines.len());
        if cells.len() != self.columns {
            return Err(Error::refused(format!(
                "line {line} has {}, but line {} has {}; {if_ragged}, and with decimal commas separate \
                 them by semicolons",
                counted(cells.len(), "value"),
                self.lines[0],
                self.columns
            )));
        }
        self.filled.iter_mut().zip(cells).for_each(|(count, cell)| *count += usize::from(!cell.is_empty()));
        self.values.extend(values);
        self.lines.push(line);
        Ok(())
    }

    /// Spreadsheets pad rows with separators.
    fn drop_empty_margins(&mut self) {
        let start = self.filled.iter().take_while(|&&count| count == 0).count();
        let end = self.columns - self.filled.iter().rev().take_while(|&&count| count == 0).count();
        let mut columns = (0..self.columns).cycle();
        self.values.retain(|_| columns.next().is_some_and(|column| (start..end).contains(&column)));
        self.values.shrink_to_fit();
        (self.columns, self.filled) = (end - start, self.filled[start..end].to_vec());
    }

    /// The table as one value for each cell of a grid, unless it seems to be something else.
    pub fn into_grid(self) -> Result<WholeGrid> {
        let rows = self.lines.len();
        let cause = if let Some(line) = self.empty_row_line {
            format!(
                "line {line} has only empty cells; delete it, or write NaN in each for a row without data"
            )
        } else if self.has_empty_corner() {
            "the first cell is empty, so the first row and column seem to be labels; delete them, or \
             write NaN in that cell"
                .into()
        } else if self.lists_points() {
            "this seems to list points as x, y and value; save a grid, as with `gdal_translate -of AAIGrid`, \
             or a .npy file"
                .into()
        } else if self.counts[0] && self.columns > 1 && self.heading.len() != self.columns {
            "the first row counts 0, 1, ..., so it seems to be labels; delete it, as with pandas' `header=False`, \
             or write 0.0 in its first cell if it holds values".into()
        } else if self.heading_has_corner {
            "the first column has no heading, so it seems to be labels; delete it, as with pandas' `index=False`, \
             or delete the headings if it holds values".into()
        } else if self.counts[1] && rows > 1 {
            "the first column counts 0, 1, ..., so it seems to be labels; delete it, as with pandas' \
             `index=False`, or write 0.0 in its first cell if it holds values"
                .into()
        } else {
            return Ok(WholeGrid::new([self.columns, rows], || Ok(self.values)));
        };
        Err(Error::refused(cause))
    }

    /// Whether the first cell is empty, and either no other is or the first row and column are in order.
    fn has_empty_corner(&self) -> bool {
        let is_only_gap = self.filled.iter().sum::<usize>() + 1 == self.values.len();
        let column: Vec<f64> = self.values.iter().copied().step_by(self.columns).skip(1).collect();
        let are_labels = |cells: &[f64]| {
            !cells.iter().any(|cell| cell.is_nan())
                && (cells.is_sorted_by(|a, b| a < b) || cells.is_sorted_by(|a, b| a > b))
        };
        self.values[0].is_nan()
            && self.filled[0] + 1 == self.lines.len()
            && (is_only_gap || (are_labels(&self.values[1..self.columns]) && are_labels(&column)))
    }

    /// Whether two columns are headed as coordinates, or the first two of three run through a lattice,
    /// which may have holes.
    fn lists_points(&self) -> bool {
        let is_headed = |names: &[&str]| {
            self.heading.iter().any(|cell| {
                let word = cell.split([' ', '(', '[']).next().unwrap_or_default();
                names.iter().any(|name| word.eq_ignore_ascii_case(name))
            })
        };
        let (rows, _) = self.values.as_chunks::<3>();
        let is_lattice = |slow: usize, fast: usize| {
            let runs = || rows.chunk_by(|a, b| a[slow] == b[slow]);
            let ascends = |run: &[[f64; 3]]| run.is_sorted_by(|a, b| a[fast] < b[fast]);
            let descends = |run: &[[f64; 3]]| run.is_sorted_by(|a, b| a[fast] > b[fast]);
            let mut places: Vec<u64> = rows.iter().map(|row| row[fast].to_bits()).collect();
            places.sort_unstable();
            places.dedup();
            (2..=rows.len() / 2).contains(&runs().count())
                && places.len() < rows.len()
                && (runs().all(ascends) || runs().all(descends))
        };
        let names_coordinates = is_headed(&["x", "lon", "long", "longitude", "easting"])
            && is_headed(&["y", "lat", "latitude", "northing"]);
        (names_coordinates && self.heading.len() == self.columns)
            || (self.columns == 3 && (is_lattice(0, 1) || is_lattice(1, 0)))
    }
}

/// A line with words in it, above the numbers.
struct Title {
    line: usize,
    text: String,
    first_word: String,
}

/// Whether a title may be a row of numbers with a typing error in it, or a remark after it.
pub fn resembles_row(cells: &[&str], columns: usize) -> bool {
    let numbers = cells.iter().take(columns).filter(|cell| starts_as_number(cell)).count();
    numbers == columns || (cells.len() == columns && 2 * numbers >= columns)
}

pub fn starts_as_number(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+', '.', '\u{2212}']).starts_with(|letter: char| letter.is_ascii_digit())
}

pub fn not_a_number(line: usize, cell: &str) -> Error {
    Error::refused(format!(
        "line {line}: `{}` is not a number; write plain numbers, without units or marks between thousands, \
         and start other lines with #",
        excerpt(cell)
    ))
}

//! Rows of numbers in plain text, as spreadsheets, scripts and people write them.

use std::path::Path;

use super::cells::{DecimalMarks, Separator, content, number};
use super::lines::Lines;
use super::raster::Raster;
use crate::error::{Error, Result};
use crate::text::{counted, excerpt};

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
    hollow_line: Option<usize>,
}

impl Table {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut table, mut marks) = (Self::default(), DecimalMarks::default());
        let (mut first_separator, mut hollow_line) = (None, None);
        let mut titles = Vec::new();
        for line in Lines::open(path)? {
            let (line, text) = line?;
            let separator = Separator::of(content(&text));
            let cells = separator.split(content(&text));
            if cells.iter().all(|cell| cell.is_empty()) {
                if cells.len() > 1 && first_separator.is_some() {
                    hollow_line.get_or_insert(line);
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
            table.hollow_line = hollow_line;
            table.push(line, &cells, row.into_iter().flatten())?;
        }
        let Some(separator) = first_separator else {
            let none = "the file has no row of numbers alone";
            return Err(match titles.pop() {
                Some(title) => not_a_number(title.line, &title.first_word).prefixed(none),
                None => Error::refused(format!("{none}; save it again")),
            });
        };
        if let Some(slip) = titles.iter().find(|title| title.resembles_row(separator, table.columns)) {
            return Err(not_a_number(slip.line, &slip.first_word));
        }
        let heading = titles.last().into_iter().flat_map(|title| separator.split(&title.text));
        table.heading = heading.filter(|cell| !cell.is_empty()).map(excerpt).collect();
        marks.check(separator)?;
        table.drop_empty_margins();
        Ok(table)
    }

    fn push(&mut self, line: usize, cells: &[&str], values: impl Iterator<Item = f64>) -> Result<()> {
        if self.lines.is_empty() {
            (self.columns, self.filled) = (cells.len(), vec![0; cells.len()]);
        }
        if cells.len() != self.columns {
            return Err(Error::refused(format!(
                "line {line} has {}, but line {} has {}; give every row the same number, and with decimal \
                 commas separate them by semicolons",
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
    pub fn into_raster(self) -> Result<Raster> {
        let rows = self.lines.len();
        let only_corner_is_empty =
            self.values[0].is_nan() && self.filled.iter().sum::<usize>() + 1 == self.values.len();
        let doubt = if let Some(line) = self.hollow_line {
            format!(
                "line {line} has only empty cells; delete it, or write NaN in each for a row without data"
            )
        } else if only_corner_is_empty && self.filled[0] < rows {
            "only the first cell is empty, so the first row and column seem to be labels; delete them, or \
             write NaN in that cell"
                .into()
        } else if self.lists_points() {
            "this seems to list points as x, y and value; save a grid, as with `gdal_translate -of AAIGrid`, \
             or a .npy file"
                .into()
        } else {
            return Ok(Raster::of_table([self.columns, rows], self.values));
        };
        Err(Error::refused(doubt))
    }

    /// Whether the first two of three columns run through a lattice.
    fn lists_points(&self) -> bool {
        let (rows, _) = self.values.as_chunks::<3>();
        let is_lattice = |slow: usize, fast: usize| {
            let run = rows.iter().take_while(|row| row[slow] == rows[0][slow]).count();
            (2..rows.len()).contains(&run)
                && rows[0][fast] != rows[1][fast]
                && rows.iter().enumerate().all(|(index, row)| row[fast] == rows[index % run][fast])
        };
        self.columns == 3 && (is_lattice(0, 1) || is_lattice(1, 0))
    }
}

/// A line with words in it, above the numbers.
struct Title {
    line: usize,
    text: String,
    first_word: String,
}

impl Title {
    /// Whether it may be a row of numbers with a slip in it, or a remark after it.
    fn resembles_row(&self, separator: Separator, columns: usize) -> bool {
        let cells = separator.split(&self.text);
        let numbers = cells.iter().take(columns).filter(|cell| starts_as_number(cell)).count();
        numbers == columns || (cells.len() == columns && 2 * numbers >= columns)
    }
}

fn starts_as_number(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+', '.', '\u{2212}']).starts_with(|letter: char| letter.is_ascii_digit())
}

fn not_a_number(line: usize, cell: &str) -> Error {
    Error::refused(format!(
        "line {line}: `{}` is not a number; write plain numbers, without units or marks between thousands, \
         and start other lines with #",
        excerpt(cell)
    ))
}

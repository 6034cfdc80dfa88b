//! Two chosen columns of a text table, whose other columns may hold anything.

use std::path::Path;

use super::cells::{DecimalMarks, Separator, Splitter, content, number};
use super::lines::lines;
use super::table::{not_a_number, resembles_row, starts_as_number};
use halite_base::text::{counted, excerpt, joined};
use halite_base::{Error, Result};

#[derive(Clone, Debug)]
pub enum Column {
    /// From 1.
    Number(usize),
    Heading(String),
}

impl Column {
    fn place_under(&self, heading: &[String]) -> Option<usize> {
        match self {
            Self::Number(number) => Some(number - 1),
            Self::Heading(name) => {
                let in_any_case = |cell: &String| cell.to_lowercase() == name.trim().to_lowercase();
                heading.iter().position(|cell| cell == name).or_else(|| heading.iter().position(in_any_case))
            }
        }
    }
}

#[derive(Default)]
pub struct TwoColumns {
    /// Each with its line. A cell without data is NaN.
    pub rows: Vec<(usize, [f64; 2])>,
    /// Of all columns, if the table has one.
    pub heading: Vec<String>,
    /// Of the two columns, from 0.
    pub places: [usize; 2],
    /// How many columns the table has, without empty ones at its right.
    pub width: usize,
}

impl TwoColumns {
    pub fn read(path: &Path, columns: &[Column; 2]) -> Result<Self> {
        let (mut table, mut splitter, mut marks) =
            (Self::default(), Splitter::default(), DecimalMarks::default());
        let is_named = columns.iter().any(|column| matches!(column, Column::Heading(_)));
        let places_under =
            |heading: &[String]| Some([columns[0].place_under(heading)?, columns[1].place_under(heading)?]);
        // The first row's line, separator and number of cells.
        let mut first_row: Option<(usize, Separator, usize)> = None;
        // Titles that may be rows with a typing error, with their numbers of cells.
        let mut doubtful = Vec::new();
        for line in lines(path)? {
            let (line, text) = line?;
            let separator = match first_row {
                Some((_, separator, _)) => separator,
                None => likely_separator(&mut splitter, content(&text), places_under(&table.heading)),
            };
            let cells = splitter.split(content(&text), separator);
            if first_row.is_none() {
                let places = places_under(&table.heading);
                let is_numeric = |place: &usize| cells.get(*place).is_some_and(|cell| starts_as_number(cell));
                let Some(places) = places.filter(|places| places.iter().all(is_numeric)) else {
                    let time = places.and_then(|places| cells.get(places[0]));
                    if resembles_row(&cells, cells.len().max(1))
                        || time.is_some_and(|time| number(time).is_some())
                    {
                        let mut chosen = places.iter().flatten().filter_map(|&place| cells.get(place));
                        let word = chosen.find(|cell| !cell.is_empty() && number(cell).is_none());
                        doubtful.extend(word.map(|word| (cells.len(), not_a_number(line, word))));
                    } else if !(is_named && places.is_some()) {
                        // Units may stand under the headings, and NumPy writes its headings as a comment.
                        let words = text.trim_start_matches(['#', '%', '!', '/']);
                        let words = splitter.split(words, Separator::among_words(words));
                        if words.iter().filter(|word| !word.is_empty()).count() > 1 {
                            table.heading = words.into_iter().map(String::from).collect();
                        }
                    }
                    continue;
                };
                if let Some((_, error)) = doubtful.drain(..).find(|(count, _)| *count == cells.len()) {
                    return Err(error);
                }
                table.places = places;
            }
            if cells.iter().all(|cell| cell.is_empty()) {
                continue;
            }
            let (first_line, _, count) = *first_row.get_or_insert((line, separator, cells.len()));
            // With these separators, a gap or a decimal comma would shift the columns.
            if cells.len() != count && matches!(separator, Separator::Spaces | Separator::Comma) {
                return Err(Error::refused(format!(
                    "line {line} has {}, but line {first_line} has {count}; give every row the same number, with NaN \
                     for no data",
                    counted(cells.len(), "value")
                )));
            }
            let mut pair = [f64::NAN; 2];
            for (value, place) in pair.iter_mut().zip(table.places) {
                if let Some(cell) = cells.get(place).filter(|cell| !cell.is_empty()) {
                    *value = number(cell).ok_or_else(|| not_a_number(line, cell))?;
                    marks.note(line, cell);
                }
            }
            table.rows.push((line, pair));
            table.width =
                table.width.max(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        }
        let Some((_, separator, _)) = first_row else {
            return Err(no_rows(columns, &table.heading));
        };
        marks.check(separator)?;
        table.checked(is_named, separator)
    }

    fn checked(self, is_named: bool, separator: Separator) -> Result<Self> {
        let [time, value] = self.places.map(|place| place + 1);
        let headings = self.heading.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let is_shifted = match separator {
            Separator::Spaces => headings != self.width,
            _ => headings < self.width,
        };
        Err(Error::refused(if time == value {
            format!("`time_column` and `column` both mean column {time}; give each its own")
        } else if is_named && is_shifted {
            format!(
                "{} stand over {}; choose the columns by number",
                counted(headings, "heading"),
                counted(self.width, "column")
            )
        } else {
            return Ok(self);
        }))
    }
}

/// A row's words may hold any separator, so one that puts numbers in the chosen places counts most.
fn likely_separator(splitter: &mut Splitter, line: &str, places: Option<[usize; 2]>) -> Separator {
    let guess = Separator::among_words(line);
    let gives_numbers = |separator: &Separator| {
        let cells = splitter.split(line, *separator);
        places.is_some_and(|places| {
            places.iter().all(|&place| cells.get(place).and_then(|cell| number(cell)).is_some())
        })
    };
    [guess, Separator::Semicolon, Separator::Tab, Separator::Comma]
        .into_iter()
        .find(gives_numbers)
        .unwrap_or(guess)
}

fn no_rows(columns: &[Column; 2], heading: &[String]) -> Error {
    let missing = columns.iter().find_map(|column| match column {
        Column::Heading(name) if column.place_under(heading).is_none() => Some(excerpt(name)),
        _ => None,
    });
    let choices = if heading.is_empty() { String::new() } else { format!(", or one of {}", listed(heading)) };
    Error::refused(match missing {
        Some(name) => format!("no column is headed `{name}`; give its number{choices}"),
        None => format!("no row has numbers in both chosen columns; give others by number{choices}"),
    })
}

/// Headings with their numbers.
pub fn listed(heading: &[String]) -> String {
    let named = (1..).zip(heading).filter(|(_, name)| !name.is_empty());
    joined(named.take(40).map(|(number, name)| format!("{number} `{}`", excerpt(name))), ", ")
}

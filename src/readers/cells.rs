//! The cells of a line of text, and numbers as people and programs spell them.

use std::collections::VecDeque;

use csv::{Reader, ReaderBuilder, StringRecord};

use halite_base::text::excerpt;
use halite_base::{Error, Result};

const NO_DATA: [&str; 5] = ["na", "n/a", "#n/a", "null", "-nan(ind)"];
/// What spreadsheets write for a failed formula. These start as comments do.
const FORMULA_ERRORS: [&str; 7] = ["#N/A", "#DIV/0", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "###"];
/// Ends the text files of some old Windows programs.
const END_OF_FILE: char = '\u{1A}';

/// A comma counts as a decimal mark. Words for no data give NaN.
pub fn number(cell: &str) -> Option<f64> {
    let respelled = || cell.replace(',', ".").replace('\u{2212}', "-").replace(['d', 'D'], "e").parse().ok();
    let no_data = || NO_DATA.iter().any(|word| cell.eq_ignore_ascii_case(word)).then_some(f64::NAN);
    cell.parse().ok().or_else(respelled).or_else(no_data)
}

/// Whether the mark in a number could as well set off thousands, as in 12,500.
fn could_be_grouped(cell: &str) -> bool {
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    cell.trim_start_matches(['-', '+', '\u{2212}']).split_once([',', '.']).is_some_and(|(high, low)| {
        (1..=3).contains(&high.len())
            && !high.starts_with('0')
            && low.len() == 3
            && digits(high)
            && digits(low)
    })
}

/// A line without its comment.
pub fn content(line: &str) -> &str {
    let start = line.trim_start();
    let is_formula_error = FORMULA_ERRORS.iter().any(|error| start.starts_with(error))
        && start.contains(|letter: char| letter.is_ascii_digit())
        && (!start.starts_with("##") || start.trim_start_matches('#').starts_with([',', ';', '\t']));
    let is_comment = ["#", "%", "//", "!"].iter().any(|mark| start.starts_with(mark));
    if is_comment && !is_formula_error && !start.starts_with("#N/A") {
        return "";
    }
    line.split_once(" # ").map_or(line, |(content, _)| content).trim_end_matches(END_OF_FILE)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Separator {
    Semicolon = b';',
    Comma = b',',
    Tab = b'\t',
    Spaces = b' ',
}

impl Separator {
    pub fn of(line: &str) -> Self {
        let unquoted = line.split('"').step_by(2).collect::<Vec<_>>().join("0");
        let has_loose_comma =
            || unquoted.split_whitespace().any(|word| word.starts_with(',') || word.ends_with(','));
        let has_tab = unquoted.contains('\t');
        if unquoted.contains(';') {
            Self::Semicolon
        } else if unquoted.contains(',') && (!(has_tab || unquoted.trim().contains(' ')) || has_loose_comma())
        {
            Self::Comma
        } else if has_tab && unquoted.split('\t').all(|cell| !cell.trim().contains(' ')) {
            Self::Tab
        } else {
            Self::Spaces
        }
    }

    /// For a line whose cells may hold several words.
    pub fn among_words(line: &str) -> Self {
        let is_of_word = |letter: char| letter.is_alphabetic() || "()[]".contains(letter);
        let mut joined = String::new();
        for piece in line.split(' ') {
            if !(joined.ends_with(is_of_word) || piece.starts_with(is_of_word)) {
                joined.push(' ');
            }
            joined += piece;
        }
        Self::of(&joined)
    }

    /// Tabs and spaces look alike, so people mix them.
    pub fn goes_with(self, other: Self) -> bool {
        self == other || [self, other].iter().all(|separator| matches!(separator, Self::Tab | Self::Spaces))
    }
}

/// Gives the CSV parser a line at a time, since titles, comments and rows each have their own separators.
#[derive(Default)]
pub struct Splitter {
    parser: Option<(Separator, Reader<VecDeque<u8>>)>,
    record: StringRecord,
}

impl Splitter {
    pub fn split(&mut self, line: &str, separator: Separator) -> Vec<&str> {
        // An unclosed quote leaves a parser at the end of its input.
        self.parser.take_if(|(old, parser)| *old != separator || parser.is_done());
        let (_, parser) = self.parser.get_or_insert_with(|| {
            let mut options = ReaderBuilder::new();
            (
                separator,
                options.delimiter(separator as u8).has_headers(false).flexible(true).from_reader([].into()),
            )
        });
        // CSV knows a quote only at the very start of a cell, where people put spaces.
        let line = match separator {
            Separator::Spaces => line.replace('\t', " "),
            _ => line.split_inclusive('"').flat_map(without_spaces_before_quote).collect(),
        };
        parser.get_mut().extend(line.as_bytes().iter().chain(b"\n"));
        parser.read_record(&mut self.record).expect("text in memory can be read");
        self.record
            .iter()
            .map(str::trim)
            .filter(|cell| separator != Separator::Spaces || !cell.is_empty())
            .collect()
    }
}

fn without_spaces_before_quote(piece: &str) -> [&str; 2] {
    piece.strip_suffix('"').map_or([piece, ""], |start| [start.trim_end_matches(' '), "\""])
}

/// What a file's numbers show of its decimal mark.
#[derive(Default)]
pub struct DecimalMarks {
    /// The first number with each, and its line.
    point: Option<(usize, String)>,
    comma: Option<(usize, String)>,
    surely_decimal: bool,
}

impl DecimalMarks {
    pub fn note(&mut self, line: usize, cell: &str) {
        if cell.contains(['.', ',']) {
            let first = if cell.contains('.') { &mut self.point } else { &mut self.comma };
            first.get_or_insert_with(|| (line, excerpt(cell)));
            self.surely_decimal = self.surely_decimal || !could_be_grouped(cell);
        }
    }

    /// Semicolons go with decimal commas, and other separators with points.
    pub fn check(&self, separator: Separator) -> Result<()> {
        let unusual = if separator == Separator::Semicolon { &self.point } else { &self.comma };
        let cause = match (&self.point, &self.comma, unusual) {
            (Some((point_line, point)), Some((comma_line, comma)), _) => {
                format!(
                    "line {point_line} has `{point}`, but line {comma_line} has `{comma}`; use one decimal mark"
                )
            }
            (.., Some((line, cell))) if !self.surely_decimal => format!(
                "line {line}: `{cell}` may have decimals or thousands; use decimal points with spaces between \
                 values"
            ),
            _ => return Ok(()),
        };
        Err(Error::refused(format!("{cause}, and no mark between thousands")))
    }
}

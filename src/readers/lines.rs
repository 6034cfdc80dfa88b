//! Text in any of the encodings and line ends that editors save, a line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use halite_base::{Context, Error, Result};

const CANNOT_READ: &str = "cannot read the file";

/// Yields each line with its number, from 1. A file that ends with a line end has an empty last line.
pub struct Lines {
    /// `None` after the last line.
    utf8: Option<Box<dyn BufRead>>,
    number: usize,
}

/// Whether a file that starts so can be text.
pub(super) fn is_text(start: &[u8]) -> bool {
    utf16_unit(start).is_some() || !start.contains(&0)
}

fn utf16_unit(start: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match start {
        [0xFF, 0xFE, ..] => Some(u16::from_le_bytes),
        [0xFE, 0xFF, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

impl Lines {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Self::new(BufReader::new(File::open(path).or_refuse(CANNOT_READ)?))
    }

    pub fn new(mut reader: impl BufRead + 'static) -> Result<Self> {
        let utf8: Box<dyn BufRead> = match utf16_unit(reader.fill_buf().or_refuse(CANNOT_READ)?) {
            Some(unit) => Box::new(Cursor::new(from_utf16(reader, unit).or_refuse(CANNOT_READ)?)),
            None => Box::new(reader),
        };
        Ok(Self { utf8: Some(utf8), number: 0 })
    }

    fn read_line(&mut self, mut reader: Box<dyn BufRead>) -> Result<String> {
        let mut line = Vec::new();
        loop {
            let buffer = reader.fill_buf().or_refuse(CANNOT_READ)?;
            let length = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r' | 0));
            let (length, end) = (length.unwrap_or(buffer.len()), length.map(|length| buffer[length]));
            line.extend_from_slice(&buffer[..length]);
            reader.consume(length + usize::from(end.is_some()));
            match end {
                None if length == 0 => break,
                None => {}
                Some(0) => {
                    let cause = format!("line {} is not text; save the file again, as UTF-8", self.number);
                    return Err(Error::refused(cause));
                }
                Some(end) => {
                    if end == b'\r' && reader.fill_buf().or_refuse(CANNOT_READ)?.starts_with(b"\n") {
                        reader.consume(1);
                    }
                    self.utf8 = Some(reader);
                    break;
                }
            }
        }
        let line = String::from_utf8_lossy(&line);
        Ok(if self.number == 1 { line.trim_start_matches('\u{FEFF}').into() } else { line.into() })
    }
}

impl Iterator for Lines {
    type Item = Result<(usize, String)>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.utf8.take()?;
        self.number += 1;
        Some(self.read_line(reader).map(|line| (self.number, line)))
    }
}

fn from_utf16(mut reader: impl Read, unit: fn([u8; 2]) -> u16) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    let units = bytes.as_chunks().0.iter().map(|&pair| unit(pair));
    Ok(char::decode_utf16(units).map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
}

//! A case's text, and where in it a key stands.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use halite_base::text::excerpt;
use halite_base::{Context, Error, Result};

const MAX_BYTES: u64 = 16 << 20;

/// Reads a TOML file with any line ends, in UTF-8 or in the encoding that its byte-order mark names.
pub fn read_text(path: &Path, kind: &str) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .or_refuse(format_args!("cannot read the {kind} {}", path.display()))?;
    if bytes.len() as u64 > MAX_BYTES {
        let cause = format!("a {kind} may have at most 16 MiB; put large fields in HDF5 or .npy files");
        return Err(Error::refused(cause).prefixed(path.display()));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_faulty = |line: &str| line.contains('\0') || (is_malformed && line.contains('\u{FFFD}'));
    match text.lines().position(is_faulty) {
        None => Ok(text),
        Some(index) => Err(Error::refused(format!(
            "{}:{}: this line is not valid text; a {kind} is TOML, so save it in the UTF-8 encoding",
            path.display(),
            index + 1
        ))),
    }
}

#[derive(Clone)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
    /// The keys that the command line set.
    pub overridden: Vec<String>,
    /// Whether the case goes on with a stored run.
    pub is_resumed: bool,
}

impl Source {
    /// Where a dotted key was given, for the start of a message.
    pub fn locate(&self, key: &str) -> String {
        let within = |inner: &str, outer: &str| inner == outer || inner.starts_with(&format!("{outer}."));
        let by_override = |set: &String| format!("{} (--set {})", self.path.display(), excerpt(set));
        if let Some(set) = self.overridden.iter().rfind(|set| within(key, set)) {
            return by_override(set);
        }
        match (self.offset_of(key), self.overridden.iter().rfind(|set| within(set, key))) {
            (Some(offset), _) => self.place_at(offset),
            (None, Some(set)) => by_override(set),
            (None, None) => self.path.display().to_string(),
        }
    }

    pub fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.text.split('\n').nth(self.lines_before(offset)).unwrap_or_default();
        let (place, cause) = (self.place_at(offset), error.message().trim_end());
        // These come with text pasted from a page, and look like any space.
        let advice = if line.contains(['\u{A0}', '\u{2007}', '\u{202F}']) {
            "; the line has a no-break space, so type a plain space in its place"
        } else {
            ""
        };
        Error::refused(format!(
            "{place}: this is not valid TOML: {cause}, in `{}`{advice}",
            excerpt(line.trim())
        ))
    }

    fn lines_before(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn place_at(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.lines_before(offset) + 1)
    }

    /// Parses the text again, this time keeping positions: only messages need them.
    fn offset_of(&self, key: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, None);
        for part in key.split('.') {
            let (start, inner) = match value {
                DeValue::Table(table) => table
                    .iter()
                    .find(|(name, _)| name.get_ref() == part)
                    .map(|(name, inner)| (name.span().start, inner)),
                DeValue::Array(items) => {
                    items.get(part.parse::<usize>().ok()?).map(|item| (item.span().start, item))
                }
                _ => None,
            }?;
            (offset, value) = (Some(start), inner.get_ref());
        }
        offset
    }
}

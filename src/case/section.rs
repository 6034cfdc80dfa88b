//! One table of a case: typed access to its keys, and messages that say where a key stands.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;

use toml::{Table, Value};

use super::source::Source;
use halite_base::text::{excerpt, suggestion};
use halite_base::{Error, Result};

/// What a finite number must also satisfy.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Any,
    Positive,
    NotNegative,
    /// Strictly between 0 and 1.
    Fraction,
}

pub struct Section<'a> {
    source: &'a Source,
    /// The dotted path of this table, with a final dot unless it is the root.
    prefix: String,
    table: &'a mut Table,
}

impl<'a> Section<'a> {
    pub(super) fn root(source: &'a Source, table: &'a mut Table) -> Self {
        Self { source, prefix: String::new(), table }
    }

    /// The table under `key`, which may hold only the `valid` keys. An absent one is empty.
    pub fn table(&mut self, key: &str, valid: &[&str]) -> Result<Section<'_>> {
        if self.get(key).is_some_and(|value| !value.is_table()) {
            return Err(self.mistyped(key, "a table"));
        }
        let prefix = format!("{}{key}.", self.prefix);
        let entry = self.table.entry(key).or_insert_with(|| Table::new().into());
        let section =
            Section { source: self.source, prefix, table: entry.as_table_mut().expect("checked above") };
        section.allow_only(valid)?;
        Ok(section)
    }

    pub fn allow_only(&self, valid: &[&str]) -> Result<()> {
        match self.table.keys().find(|key| !valid.contains(&key.as_str())) {
            Some(key) => Err(self.refuse(key, format_args!("unknown key; {}", suggestion(key, valid)))),
            None => Ok(()),
        }
    }

    /// Whether the case goes on with a stored run, which may have a value that a new run is refused.
    pub fn is_resumed(&self) -> bool {
        self.source.is_resumed
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn has_text(&self, key: &str) -> bool {
        self.get(key).is_some_and(Value::is_str)
    }

    pub fn has_table(&self, key: &str) -> bool {
        self.get(key).is_some_and(Value::is_table)
    }

    /// Whether `key` holds a table that has the `inner` key.
    pub fn has_within(&self, key: &str, inner: &str) -> bool {
        self.get(key).is_some_and(|value| value.get(inner).is_some())
    }

    /// The value of a key, or of an item of its list, as in `shape.0`.
    pub(super) fn get(&self, key: &str) -> Option<&Value> {
        let item = || {
            key.rsplit_once('.').and_then(|(list, index)| self.get(list)?.get(index.parse::<usize>().ok()?))
        };
        self.table.get(key).or_else(item)
    }

    /// Records the value that is used for `key`.
    pub fn record(&mut self, key: &str, value: impl Into<Value>) {
        match key.split_once('.') {
            Some((list, index)) => {
                self.table[list][index.parse::<usize>().expect("an item's index")] = value.into()
            }
            None => drop(self.table.insert(key.into(), value.into())),
        }
    }

    /// The inline table at `key`, which may be an item of a list. Any other value is not what is `wanted`.
    pub fn inline_table(&mut self, key: &str, wanted: &str) -> Result<Section<'_>> {
        if !self.get(key).is_some_and(Value::is_table) {
            return Err(self.mistyped(key, wanted));
        }
        let value = match key.split_once('.') {
            Some((list, index)) => &mut self.table[list][index.parse::<usize>().expect("an item's index")],
            None => &mut self.table[key],
        };
        Ok(Section {
            source: self.source,
            prefix: format!("{}{key}.", self.prefix),
            table: value.as_table_mut().expect("checked above"),
        })
    }

    pub(super) fn case_path(&self) -> &Path {
        &self.source.path
    }

    /// A key's full name, for messages.
    pub fn name(&self, key: &str) -> String {
        format!("{}{}", self.prefix, excerpt(key))
    }

    /// This parses the whole case again to find the key's line, so make no error that is not returned.
    pub fn refuse(&self, key: &str, cause: impl Display) -> Error {
        Error::refused(format!(
            "{}: {}: {cause}",
            self.source.locate(&format!("{}{key}", self.prefix)),
            self.name(key)
        ))
    }

    pub fn mistyped(&self, key: &str, wanted: &str) -> Error {
        let found = self.get(key).map_or("nothing".into(), |value| excerpt(&value.to_string()));
        let is_quoted = self.get(key).and_then(Value::as_str).is_some_and(|text| text.parse::<f64>().is_ok());
        let remedy = if is_quoted { "; remove the quotes" } else { "" };
        self.refuse(key, format_args!("must be {wanted}, not {found}{remedy}"))
    }

    pub fn refuse_both(&self, first: &str, second: &str) -> Result<()> {
        if self.has(first) && self.has(second) {
            return Err(
                self.refuse(second, format_args!("cannot be given with {}; remove one", self.name(first)))
            );
        }
        Ok(())
    }

    fn typed<T>(
        &self,
        key: &str,
        wanted: &str,
        convert: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(|value| convert(value).ok_or_else(|| self.mistyped(key, wanted))).transpose()
    }

    pub fn number(&self, key: &str, limit: Limit) -> Result<Option<f64>> {
        let (wanted, holds): (_, fn(f64) -> bool) = match limit {
            Limit::Any => ("a finite number", |_| true),
            Limit::Positive => ("a finite number above 0", |x| x > 0.0),
            Limit::NotNegative => ("a finite number, 0 or more", |x| x >= 0.0),
            Limit::Fraction => ("a number between 0 and 1, both excluded", |x| x > 0.0 && x < 1.0),
        };
        self.typed(key, wanted, |value| {
            let number = as_number(value)?;
            (number.is_finite() && holds(number)).then_some(number)
        })
    }

    pub fn number_or(&mut self, key: &str, limit: Limit, default: f64) -> Result<f64> {
        let number = self.number(key, limit)?.unwrap_or(default);
        self.record(key, number);
        Ok(number)
    }

    /// A list of `length` numbers, filled up with zeros.
    pub fn vector(&self, key: &str, length: usize, limit: Limit) -> Result<Option<[f64; 3]>> {
        let Some(items) = self.items(key, &format!("a list of {length} numbers"), length..=length)? else {
            return Ok(None);
        };
        let mut vector = [0.0; 3];
        for (entry, item) in vector.iter_mut().zip(items) {
            *entry = self.number(&item, limit)?.unwrap_or_default();
        }
        Ok(Some(vector))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.typed(key, "true or false", Value::as_bool)
    }

    pub fn keys(&self) -> Vec<String> {
        self.table.keys().cloned().collect()
    }

    /// The keys of a list's items, or the key itself if it holds one value, or none if it is absent.
    pub fn one_or_more(&self, key: &str) -> Vec<String> {
        match self.get(key) {
            None => Vec::new(),
            Some(Value::Array(items)) => item_keys(key, items.len()),
            Some(_) => vec![key.into()],
        }
    }

    /// Refuses any of `keys`, which have no effect without what is `needed`.
    pub fn refuse_unused(&self, keys: &[&str], needed: &str) -> Result<()> {
        match keys.iter().find(|key| self.has(key)) {
            Some(key) => {
                Err(self
                    .refuse(key, format_args!("has no effect without {needed}; give that, or remove this")))
            }
            None => Ok(()),
        }
    }

    pub fn integer(&self, key: &str) -> Result<Option<i64>> {
        self.typed(key, "a whole number", whole_number)
    }

    pub fn count(&self, key: &str, least: u64) -> Result<Option<u64>> {
        let convert =
            |value: &Value| u64::try_from(whole_number(value)?).ok().filter(|&count| count >= least);
        self.typed(key, &format!("a whole number, {least} or more"), convert)
    }

    pub fn count_or(&mut self, key: &str, range: RangeInclusive<u64>, default: u64) -> Result<u64> {
        let count = self.count(key, *range.start())?.unwrap_or(default);
        if count > *range.end() {
            return Err(self.mistyped(key, &format!("at most {}", range.end())));
        }
        self.record(key, count as i64);
        Ok(count)
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        self.typed(key, "text in quotes", |value| value.as_str().map(str::to_owned))
    }

    /// The place of the key's word in `words`. Letter case and British spelling do not matter.
    pub fn word(&self, key: &str, words: &[&str]) -> Result<Option<usize>> {
        let Some(given) = self.text(key)? else { return Ok(None) };
        let word = plain_word(&given);
        let unknown = || {
            self.refuse(
                key,
                format_args!("unknown value `{}`; {}", excerpt(&given), suggestion(&word, words)),
            )
        };
        // Users' own names may differ only in their letter case.
        let place_of = |word: &str| words.iter().position(|&candidate| candidate == word);
        place_of(given.trim()).or_else(|| place_of(&word)).map(Some).ok_or_else(unknown)
    }

    /// One of `choices`; the first is the default.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let words: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
        let (word, chosen) = choices[self.word(key, &words)?.unwrap_or(0)];
        self.record(key, word);
        Ok(chosen)
    }

    /// The keys of a list's items, for the other methods.
    pub fn items(
        &self,
        key: &str,
        wanted: &str,
        lengths: impl std::ops::RangeBounds<usize>,
    ) -> Result<Option<Vec<String>>> {
        self.typed(key, wanted, |value| {
            let length = value.as_array().map(Vec::len).filter(|length| lengths.contains(length))?;
            Some(item_keys(key, length))
        })
    }
}

fn item_keys(list: &str, length: usize) -> Vec<String> {
    (0..length).map(|index| format!("{list}.{index}")).collect()
}

pub(super) fn as_number(value: &Value) -> Option<f64> {
    value.as_float().or_else(|| Some(value.as_integer()? as f64))
}

pub(super) fn plain_word(given: &str) -> String {
    given.trim().to_lowercase().replace("centred", "centered").replace("metres", "meters")
}

fn whole_number(value: &Value) -> Option<i64> {
    let exact = |number: &f64| number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    value.as_integer().or_else(|| Some(value.as_float().filter(exact)? as i64))
}

//! A parsed case with the command line's overrides applied.

use std::path::Path;

use toml::{Table, Value};

use super::Section;
use super::source::Source;
use halite_base::text::{counted, excerpt, suggestion};
use halite_base::{Error, Result};

const MAX_KEY_PARTS: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Each is `KEY=VALUE`.
    pub set: Vec<String>,
    /// Applied before `set`.
    pub unset: Vec<String>,
}

#[derive(Clone)]
pub struct Document {
    source: Source,
    table: Table,
}

impl Document {
    pub fn parse(path: &Path, text: String, overrides: &Overrides) -> Result<Self> {
        let mut source = Source { path: path.to_owned(), text, overridden: Vec::new(), is_resumed: false };
        let mut root = Value::Table(source.text.parse().map_err(|error| source.syntax_error(&error))?);
        for key in &overrides.unset {
            unset(&mut root, key)
                .map_err(|cause| Error::refused(format!("--unset {}: {cause}", excerpt(key))))?;
        }
        for assignment in &overrides.set {
            let key = set(&mut root, assignment);
            source.overridden.push(
                key.map_err(|cause| Error::refused(format!("--set {}: {cause}", excerpt(assignment))))?,
            );
        }
        let Value::Table(table) = root else { unreachable!("overrides change only what is inside the root") };
        Ok(Self { source, table })
    }

    /// Gives each key that the case leaves out the value that it has in the case `stored`, but for the dotted keys in `except`.
    pub fn inherit(&mut self, stored: &str, except: &[&str]) {
        self.source.is_resumed = true;
        let mut stored = Value::Table(stored.parse().unwrap_or_default());
        // The stored case need not have these keys.
        except.iter().for_each(|key| drop(unset(&mut stored, key)));
        let mut own = Value::Table(std::mem::take(&mut self.table));
        inherit(&mut own, stored);
        self.table = std::mem::take(own.as_table_mut().expect("it was made a table"));
    }

    /// Whether the case sets a key of one of its top tables, as in `run.steps`.
    pub fn sets(&self, key: &str) -> bool {
        key.split_once('.').and_then(|(table, key)| self.table.get(table)?.get(key)).is_some()
    }

    pub fn root(&mut self) -> Section<'_> {
        Section::root(&self.source, &mut self.table)
    }

    pub fn to_toml(&self) -> String {
        let mut table = self.table.clone();
        put_values_first(&mut table);
        table.to_string()
    }
}

/// Puts each table's values before its inner tables, as TOML's text has them. The writer would otherwise move
/// all of its text once for each table with a default that was recorded last.
fn put_values_first(table: &mut Table) {
    let has_heading = |value: &Value| match value {
        Value::Array(items) => !items.is_empty() && items.iter().all(Value::is_table),
        other => other.is_table(),
    };
    let (mut headed, values): (Vec<_>, Vec<_>) =
        std::mem::take(table).into_iter().partition(|(_, value)| has_heading(value));
    for (_, value) in &mut headed {
        match value {
            Value::Array(items) => {
                items.iter_mut().filter_map(Value::as_table_mut).for_each(put_values_first)
            }
            other => other.as_table_mut().into_iter().for_each(put_values_first),
        }
    }
    table.extend(values.into_iter().chain(headed));
}

fn inherit(own: &mut Value, stored: Value) {
    match (own, stored) {
        (Value::Table(own), Value::Table(stored)) => {
            for (key, stored) in stored {
                match own.get_mut(&key) {
                    Some(own) => inherit(own, stored),
                    None => drop(own.insert(key, stored)),
                }
            }
        }
        (Value::Array(own), Value::Array(stored)) if own.len() == stored.len() => {
            own.iter_mut().zip(stored).for_each(|(own, stored)| inherit(own, stored))
        }
        _ => {}
    }
}

type Outcome<T> = std::result::Result<T, String>;

fn key_parts(key: &str) -> Outcome<Vec<&str>> {
    let parts: Vec<&str> = key.split('.').map(str::trim).collect();
    if parts.len() > MAX_KEY_PARTS || parts.contains(&"") {
        return Err("write the key as in run.steps".into());
    }
    Ok(parts)
}

fn index_in(items: &[Value], part: &str) -> Outcome<usize> {
    let index = part.parse().ok().filter(|&index: &usize| index < items.len());
    index.ok_or_else(|| {
        format!("the list has {}, counted from 0, and no `{}`", counted(items.len(), "item"), excerpt(part))
    })
}

/// Follows `parts` down from `value`, making the tables that are missing.
fn descend<'a>(mut value: &'a mut Value, parts: &[&str]) -> Outcome<&'a mut Value> {
    for part in parts {
        value = match value {
            Value::Table(table) => table.entry(*part).or_insert_with(|| Table::new().into()),
            Value::Array(items) => {
                let index = index_in(items, part)?;
                &mut items[index]
            }
            other => {
                return Err(format!(
                    "a {} has no part `{}`; set the whole value",
                    other.type_str(),
                    excerpt(part)
                ));
            }
        };
    }
    Ok(value)
}

/// Returns the key.
fn set(root: &mut Value, assignment: &str) -> Outcome<String> {
    let (key, text) = assignment.split_once('=').ok_or("write KEY=VALUE, as in run.steps=1000")?;
    let (parts, text) = (key_parts(key)?, text.trim());
    *descend(root, &parts)? = match (text.parse(), text.parse::<f64>()) {
        (Ok(value), _) => value,
        // As `bc` prints a fraction, without the zero that TOML wants.
        (Err(_), Ok(number)) if number.is_finite() => number.into(),
        _ => text.into(),
    };
    Ok(parts.join("."))
}

fn unset(root: &mut Value, key: &str) -> Outcome<()> {
    let parts = key_parts(key)?;
    let (last, parents) = parts.split_last().expect("a key has a part");
    match descend(root, parents)? {
        Value::Array(items) => drop(items.remove(index_in(items, last)?)),
        Value::Table(table) if table.contains_key(*last) => drop(table.remove(*last)),
        Value::Table(table) if !table.is_empty() => {
            let present: Vec<&str> = table.keys().take(50).map(String::as_str).collect();
            return Err(format!("the case does not set this key; {}", suggestion(last, &present)));
        }
        _ => return Err("the case does not set this key; leave out this --unset".into()),
    }
    Ok(())
}

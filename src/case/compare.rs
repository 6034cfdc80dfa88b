//! Where two cases differ.

use toml::{Table, Value};

use super::section::as_number;
use halite_base::text::excerpt;

pub struct Difference {
    /// Dotted, as `--set` takes it.
    pub key: String,
    pub old: String,
    pub new: String,
}

/// Takes two cases as `Document::to_toml` gives them.
pub fn differences(old: &str, new: &str) -> Vec<Difference> {
    let [old, new] = [old, new].map(|text| Value::Table(text.parse::<Table>().unwrap_or_default()));
    let mut found = Vec::new();
    compare("", Some(&old), Some(&new), &mut found);
    found
}

fn compare(key: &str, old: Option<&Value>, new: Option<&Value>, found: &mut Vec<Difference>) {
    let inner = |part: &str| if key.is_empty() { part.to_owned() } else { format!("{key}.{part}") };
    match (old, new) {
        (Some(Value::Table(old)), Some(Value::Table(new))) => {
            for part in new.keys().chain(old.keys().filter(|part| !new.contains_key(*part))) {
                compare(&inner(part), old.get(part), new.get(part), found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(&inner(&index.to_string()), Some(old), Some(new), found);
            }
        }
        (Some(old), Some(new)) if old == new => {}
        (Some(old), Some(new))
            if !old.same_type(new) && as_number(old).is_some() && as_number(old) == as_number(new) => {}
        _ => {
            let [old, new] =
                [old, new].map(|value| value.map_or("not set".into(), |value| excerpt(&value.to_string())));
            found.push(Difference { key: key.into(), old, new });
        }
    }
}

//! Quantities and lists, as messages show them and as users write them.

use std::fmt::Display;

pub fn bytes(count: u64) -> String {
    let mut value = count as f64;
    for unit in ["B", "kB", "MB", "GB", "TB"] {
        if value < 999.5 {
            let decimals = usize::from(value < 99.95 && unit != "B");
            return format!("{value:.decimals$} {unit}");
        }
        value /= 1000.0;
    }
    format!("{value:.1} PB")
}

pub fn duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        0..60 => format!("{seconds:.2} s"),
        60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// To this many significant digits, with an exponent only where that is shorter.
pub fn rounded(value: f64, digits: usize) -> String {
    let value: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if value == 0.0 || (1e-3..1e6).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The start of a user's text, short enough for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Advice on a word that is none of the `valid` ones: the nearest, and the whole list.
pub fn suggestion(word: &str, valid: &[&str]) -> String {
    let word = excerpt(word).to_lowercase();
    let likeness =
        |candidate: &str| strsim::normalized_damerau_levenshtein(&word, &excerpt(candidate).to_lowercase());
    let list = joined(valid, ", ");
    match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if valid.len() > 1 && likeness(nearest) < 0.5 => {
            format!("valid: {list} (the nearest in spelling is `{nearest}`)")
        }
        Some(nearest) if valid.len() > 1 => format!("did you mean `{nearest}`? (valid: {list})"),
        _ => format!("valid: {list}"),
    }
}

pub const SIZE_FORMS: &str = "a size with its unit, as in 80GB or 512MiB";
pub const TIME_FORMS: &str =
    "a time as in 90s, 30m, 12h, 2d or 1h30m, or in one of Slurm's forms, as in 1-12:00:00";

pub fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = text[digits.len()..].strip_suffix('b').unwrap_or(&text[digits.len()..]);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|&known| known == prefix)
        .filter(|_| digits.len() < text.len());
    let size =
        power.zip(digits.trim().parse::<f64>().ok()).map(|(power, number)| number * base.powi(power as i32));
    size.filter(|&size| size >= 1.0).map(|size| size as u64)
}

/// A time above zero, in seconds. As in Slurm, a bare number counts minutes.
pub fn parse_duration(text: &str) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let seconds =
        if text.ends_with(char::is_alphabetic) { seconds_with_units(&text) } else { slurm_seconds(&text) };
    seconds.filter(|&seconds| seconds > 0.0 && seconds < 1e12)
}

fn seconds_with_units(text: &str) -> Option<f64> {
    let text = text.replace("min", "m");
    let terms = text.split_inclusive(char::is_alphabetic).map(|term| {
        let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
        let (number, unit) =
            units.into_iter().find_map(|(letter, unit)| Some((term.strip_suffix(letter)?, unit)))?;
        number.trim().parse::<f64>().ok().filter(|&number| number >= 0.0).map(|number| number * unit)
    });
    terms.sum()
}

fn slurm_seconds(text: &str) -> Option<f64> {
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
    let parts: Vec<&str> = days.into_iter().chain(clock.split(':')).collect();
    let units: &[f64] = match (days, parts.len()) {
        (Some(_), 2..=4) => &[86_400.0, 3600.0, 60.0, 1.0],
        (None, 3) => &[3600.0, 60.0, 1.0],
        (None, 1 | 2) => &[60.0, 1.0],
        _ => return None,
    };
    parts.iter().zip(units).map(|(part, unit)| Some(f64::from(part.parse::<u32>().ok()?) * unit)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        assert_eq!(
            ["80GB", "1.5 g", "512MiB"].map(parse_bytes),
            [80_000_000_000, 1_500_000_000, 512 << 20].map(Some)
        );
        assert_eq!(["80", "GB", "-1GB", "80XB", "nan", "8é"].map(parse_bytes), [None; 6]);
    }

    #[test]
    fn times_take_units_and_all_of_slurms_forms() {
        assert_eq!(
            ["90s", "30min", "1.5H", "2d", "1h30m"].map(parse_duration),
            [90.0, 1800.0, 5400.0, 172_800.0, 5400.0].map(Some)
        );
        let slurm = ["5", "5:30", "2:05:30", "1-2", "1-2:05", "1-2:05:30"];
        assert_eq!(slurm.map(parse_duration), [300.0, 330.0, 7530.0, 93_600.0, 93_900.0, 93_930.0].map(Some));
        assert_eq!(
            ["", "0", "-5", "h", "5x", "1:2:3:4", "UNLIMITED", "1h30", "5é"].map(parse_duration),
            [None; 9]
        );
    }
}

//! Environment variables that overrule a choice of the driver.

use halite_base::text;

/// Whether `variable` says always or never. Without either, the choice is the caller's.
pub fn forced(variable: &str) -> Option<bool> {
    match std::env::var(variable).ok()?.as_str() {
        "always" => Some(true),
        "never" => Some(false),
        "auto" | "" => None,
        other => {
            let other = text::excerpt(other);
            log::warn!("{variable} is `{other}`, which is ignored; set it to always or never");
            None
        }
    }
}

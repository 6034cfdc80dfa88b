//! `halite example`.

use super::aligned;
use crate::error::{Error, Result};
use crate::text::{excerpt, suggestion};

macro_rules! example {
    ($model:literal, $name:literal) => {
        ($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/inputs/", $model, "/", $name, ".toml")))
    };
}

/// Each case's first line is a comment that describes it.
const EXAMPLES: [(&str, &str); 19] = [
    example!("copolymer", "sheared-melt"),
    example!("copolymer", "spheres"),
    example!("copolymer", "lamellae"),
    example!("copolymer", "cylinders"),
    example!("copolymer", "sheared-film"),
    example!("sediment", "lake"),
    example!("sediment", "delta"),
    example!("heat", "fin"),
    example!("heat", "plate"),
    example!("heat", "heat-sink"),
    example!("heat", "thermal-bridge"),
    example!("heat", "capacitor"),
    example!("gas", "knudsen-minimum"),
    example!("gas", "square-duct"),
    example!("gas", "microchannel"),
    example!("xray", "xray-sphere"),
    example!("xray", "waveguide"),
    example!("xray", "zone-plate"),
    example!("xray", "edge-scan"),
];

pub fn names() -> [&'static str; EXAMPLES.len()] {
    EXAMPLES.map(|example| example.0)
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The case to print; without it, the cases are listed
    name: Option<String>,
}

pub fn execute(arguments: Arguments) -> Result<String> {
    let Some(name) = arguments.name else {
        let description =
            |text: &str| text.lines().next().unwrap_or_default().trim_start_matches("# ").to_owned();
        return Ok(aligned(&EXAMPLES.map(|(name, text)| (name, description(text)))));
    };
    match EXAMPLES.iter().find(|example| example.0.eq_ignore_ascii_case(name.trim_end_matches(".toml"))) {
        Some((_, text)) => Ok(text.to_string()),
        None => Err(Error::refused(format!(
            "there is no example `{}`; {}",
            excerpt(&name),
            suggestion(&name, &names())
        ))),
    }
}

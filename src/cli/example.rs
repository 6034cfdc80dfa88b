//! `halite example`.

use super::aligned;
use halite_base::text::{excerpt, suggestion};
use halite_base::{Error, Result};
use halite_model::Catalog;

/// The name and text of each built-in case and of each file that they read, model by model.
fn files(catalog: &'static Catalog) -> impl Iterator<Item = (&'static str, &'static str)> {
    let folders = catalog.models.iter().filter_map(|model| catalog.examples.get_dir(model.name));
    let files = folders.flat_map(|folder| folder.files());
    files.filter_map(|file| Some((file.path().file_name()?.to_str()?, file.contents_utf8()?)))
}

fn examples(catalog: &'static Catalog) -> impl Iterator<Item = (&'static str, &'static str)> {
    files(catalog).filter_map(|(name, text)| Some((name.strip_suffix(".toml")?, text)))
}

pub fn names(catalog: &'static Catalog) -> Vec<&'static str> {
    examples(catalog).map(|example| example.0).collect()
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The case to print, or a file that one names; without it, the cases are listed
    name: Option<String>,
}

pub fn execute(catalog: &'static Catalog, arguments: Arguments) -> Result<String> {
    let Some(name) = arguments.name else {
        let description =
            |text: &str| text.lines().next().unwrap_or_default().trim_start_matches("# ").to_owned();
        return Ok(aligned(&Vec::from_iter(examples(catalog).map(|(name, text)| (name, description(text))))));
    };
    match examples(catalog).chain(files(catalog)).find(|file| file.0.eq_ignore_ascii_case(&name)) {
        Some((_, text)) => Ok(text.to_string()),
        None => Err(Error::refused(format!(
            "there is no example `{}`; {}",
            excerpt(&name),
            suggestion(&name, &names(catalog))
        ))),
    }
}

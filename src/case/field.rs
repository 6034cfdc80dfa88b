//! A value that may vary over the lattice: a number, a formula, or an array in a file.

use toml::Value;

use super::{Formula, Limit, Section};
use crate::error::Result;
use crate::readers::ArrayName;

#[derive(Clone, Debug)]
pub struct Field {
    /// Its key in the case, for messages.
    pub key: String,
    pub kind: FieldKind,
}

#[derive(Clone, Debug)]
pub enum FieldKind {
    Uniform(f64),
    Formula(Formula),
    File(ArrayName),
}

impl Section<'_> {
    pub fn field(&mut self, key: &str) -> Result<Option<Field>> {
        let kind = match self.get(key) {
            None => return Ok(None),
            Some(Value::Integer(_) | Value::Float(_)) => {
                FieldKind::Uniform(self.number(key, Limit::Any)?.unwrap_or_default())
            }
            Some(Value::String(text)) => FieldKind::Formula(Formula::parse(text).map_err(|cause| {
                let names_file = [".h5", ".hdf5", ".nc", ".npy"].iter().any(|end| text.ends_with(end));
                self.refuse(
                    key,
                    if names_file { "text is a formula; name a file as { file = \"...\" }" } else { &cause },
                )
            })?),
            Some(_) => match self.inline_table(key) {
                Some(mut table) => FieldKind::File(table.array_name()?),
                None => return Err(self.mistyped(key, "a number, a formula in quotes or { file = \"...\" }")),
            },
        };
        Ok(Some(Field { key: self.name(key), kind }))
    }

    fn array_name(&mut self) -> Result<ArrayName> {
        self.allow_only(&["file", "name", "frame"])?;
        let file =
            self.text("file")?.ok_or_else(|| self.refuse("file", "is missing; give the array's path"))?;
        let path = self.case_path().parent().unwrap_or(".".as_ref()).join(file);
        let path = std::path::absolute(path).map_err(|cause| self.refuse("file", cause))?;
        self.record("file", path.to_string_lossy().as_ref());
        Ok(ArrayName { path, variable: self.text("name")?, frame: self.integer("frame")? })
    }
}

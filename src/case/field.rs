//! A value that may vary over the lattice: a number, a formula, or an array in a file.

use std::path::PathBuf;

use toml::Value;

use super::formula::{NodeId, Scope, parse};
use super::{Formula, Limit, Section};
use halite_base::Result;
use halite_readers::ArrayName;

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

impl Field {
    /// Its formula, if that depends on t.
    pub fn timed(&self) -> Option<&Formula> {
        let FieldKind::Formula(formula) = &self.kind else { return None };
        formula.uses("t").then_some(formula)
    }

    /// Fields that agree in this have the same values, and so need to be sampled only once.
    pub fn identity(&self) -> String {
        match &self.kind {
            FieldKind::Formula(formula) => formula.to_cuda(),
            other => format!("{other:?}"),
        }
    }

    pub fn path(&self) -> Option<&PathBuf> {
        if let FieldKind::File(name) = &self.kind { Some(&name.path) } else { None }
    }
}

impl Section<'_> {
    pub fn field_or(&mut self, key: &str, default: f64) -> Result<Field> {
        if !self.has(key) {
            self.record(key, default);
        }
        self.required_field(key)
    }

    pub fn required_field(&mut self, key: &str) -> Result<Field> {
        self.field(key)?.ok_or_else(|| self.refuse(key, "is missing; give a number, a formula or a file"))
    }

    pub fn field(&mut self, key: &str) -> Result<Option<Field>> {
        self.field_in(&["x", "y", "z"], key)
    }

    /// A field whose formula may use `variables`.
    pub fn field_in(&mut self, variables: &[&str], key: &str) -> Result<Option<Field>> {
        let kind = match self.get(key) {
            None => return Ok(None),
            Some(Value::Integer(_) | Value::Float(_)) => {
                FieldKind::Uniform(self.number(key, Limit::Any)?.unwrap_or_default())
            }
            Some(Value::String(_)) => FieldKind::Formula(self.formula(variables, key)?),
            Some(_) => {
                let mut table =
                    self.inline_table(key, "a number, a formula in quotes or { file = \"...\" }")?;
                table.allow_only(&["file", "name", "frame"])?;
                FieldKind::File(table.array_name()?)
            }
        };
        Ok(Some(Field { key: self.name(key), kind }))
    }

    /// The formula in a key's text.
    pub(super) fn formula(&self, variables: &[&str], key: &str) -> Result<Formula> {
        self.parsed(key, |text| Formula::parse_in(variables, text))
    }

    /// A key's number or formula, as a node in the graph of `scope`.
    pub fn node(&self, key: &str, scope: &mut dyn Scope) -> Result<Option<NodeId>> {
        match self.get(key) {
            Some(Value::String(_)) => self.parsed(key, |text| parse(scope, text)).map(Some),
            None | Some(Value::Integer(_) | Value::Float(_)) => {
                Ok(self.number(key, Limit::Any)?.map(|number| scope.graph().constant(number)))
            }
            Some(_) => Err(self.mistyped(key, "a number, or a formula in quotes")),
        }
    }

    fn parsed<T>(&self, key: &str, parse: impl FnOnce(&str) -> std::result::Result<T, String>) -> Result<T> {
        let text = self.text(key)?.unwrap_or_default();
        let names_file =
            [".h5", ".hdf5", ".nc", ".npy", ".tif", ".csv"].iter().any(|end| text.ends_with(end));
        let advice = names_file.then_some("text is a formula; name a file as { file = \"...\" }");
        parse(&text).map_err(|cause| self.refuse(key, advice.unwrap_or(&cause)))
    }

    /// The absolute path under the key `file`.
    pub fn file_path(&mut self) -> Result<PathBuf> {
        self.path("file")
    }

    /// The absolute path under `key`.
    pub(super) fn path(&mut self, key: &str) -> Result<PathBuf> {
        let file = self.text(key)?.ok_or_else(|| self.refuse(key, "is missing; give the file's path"))?;
        let path = std::path::absolute(self.beside_case(&file)).map_err(|cause| self.refuse(key, cause))?;
        self.record(key, path.to_string_lossy().as_ref());
        Ok(path)
    }

    pub(super) fn beside_case(&self, file: &str) -> PathBuf {
        self.case_path().parent().unwrap_or(".".as_ref()).join(file)
    }

    /// From the keys `file`, `name` and `frame`.
    pub fn array_name(&mut self) -> Result<ArrayName> {
        let path = self.file_path()?;
        Ok(ArrayName { path, variable: self.text("name")?, frame: self.integer("frame")? })
    }
}

//! The one error type: a message for the user, and the exit status that goes with it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// Something failed while running.
    Failed = 1,
    /// The command cannot be carried out as given, and nothing was written.
    Refused = 2,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub exit: Exit,
    pub message: String,
}

impl Error {
    pub fn refused(message: impl Into<String>) -> Self {
        Self { exit: Exit::Refused, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, message: message.into() }
    }

    pub fn prefixed(self, prefix: impl Display) -> Self {
        Self { message: format!("{prefix}: {}", self.message), ..self }
    }

    /// The same cause, met before anything was written.
    pub fn into_refusal(self) -> Self {
        Self::refused(self.message)
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// Turns a library's error into ours, saying what could not be done.
pub trait Context<T> {
    fn or_refuse(self, what: impl Display) -> Result<T>;
    fn or_fail(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn or_refuse(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error::refused(format!("{what}: {cause}")))
    }

    fn or_fail(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failed(format!("{what}: {cause}")))
    }
}

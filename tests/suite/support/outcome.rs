//! What a command printed and wrote.

use std::path::PathBuf;
use std::rc::Rc;

use ndarray::{ArrayD, Axis};
use serde_json::Value;

#[derive(Clone)]
pub struct Outcome {
    pub command: String,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub seconds: f64,
    pub folder: PathBuf,
    pub(super) _keeps_files: Rc<tempfile::TempDir>,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{}\n{}", self.command, self.stderr);
        self
    }

    #[track_caller]
    pub fn stopped(self) -> Self {
        assert_eq!(self.status, Some(75), "{}\n{}", self.command, self.stderr);
        self
    }

    /// The command ended with `status` and one error, which has all of `words`.
    #[track_caller]
    pub fn assert_error(&self, status: i32, words: &[&str]) {
        let context = format!("{}\n{}", self.command, self.stderr);
        assert_eq!(self.status, Some(status), "{context}");
        assert_eq!(self.stderr.matches("error: ").count(), 1, "{context}");
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {context}");
        }
    }

    #[track_caller]
    pub fn assert_refused(&self, words: &[&str]) {
        self.assert_error(2, words);
        assert!(!self.folder.exists(), "a refused command wrote files: {}", self.command);
    }

    /// Of the files in the run's folder, sorted.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = std::fs::read_dir(&self.folder)
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn contents(&self) -> Vec<(String, Vec<u8>)> {
        self.names()
            .into_iter()
            .map(|name| (name.clone(), std::fs::read(self.folder.join(name)).unwrap()))
            .collect()
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.join(name)).unwrap()
    }

    /// Their steps, oldest first.
    pub fn checkpoints(&self) -> Vec<u64> {
        let mut steps: Vec<u64> = self
            .names()
            .iter()
            .filter_map(|name| name.strip_prefix("checkpoint-")?.strip_suffix(".h5")?.parse().ok())
            .collect();
        steps.sort();
        steps
    }

    pub fn steps_of_jobs(&self) -> Vec<[u64; 2]> {
        let steps = |job: &Value| ["first_step", "last_step"].map(|name| job[name].as_u64().unwrap());
        self.summary()["invocations"].as_array().unwrap().iter().map(steps).collect()
    }

    pub fn summary(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.folder.join("summary.json")).unwrap()).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn result(&self, name: &str) -> f64 {
        self.summary()["results"][name].as_f64().unwrap()
    }

    /// An entry of a result that is given by name.
    pub fn named(&self, result: &str, name: &str) -> f64 {
        self.summary()["results"][result][name].as_f64().unwrap()
    }

    pub fn checksum(&self) -> String {
        self.summary()["results"]["checksum"].as_str().unwrap().into()
    }

    pub fn warnings(&self) -> Vec<String> {
        serde_json::from_value(self.summary()["warnings"].clone()).unwrap()
    }

    pub fn warns(&self, words: &str) -> bool {
        self.warnings().iter().any(|warning| warning.contains(words))
    }

    /// A result that is a list. `null` is NaN.
    pub fn results(&self, name: &str) -> Vec<f64> {
        self.summary()["results"][name]
            .as_array()
            .unwrap()
            .iter()
            .map(|value| value.as_f64().unwrap_or(f64::NAN))
            .collect()
    }

    pub fn file(&self) -> hdf5::File {
        hdf5::File::with_options()
            .with_fapl(|access| access.file_locking(false))
            .open(self.folder.join("fields.h5"))
            .unwrap()
    }

    pub fn list(&self, name: &str) -> Vec<f64> {
        self.file().dataset(name).unwrap().read_raw().unwrap()
    }

    pub fn frames(&self) -> Vec<ArrayD<f64>> {
        let all: ArrayD<f64> = self.file().dataset("psi").unwrap().read_dyn().unwrap();
        all.axis_iter(Axis(0)).map(|frame| frame.to_owned()).collect()
    }

    pub fn last_frame(&self) -> ArrayD<f64> {
        self.frames().pop().unwrap()
    }

    /// Every stored number and every result has the bits of `other`'s.
    #[track_caller]
    pub fn assert_same_bits(&self, other: &Self) {
        let names = self.file().member_names().unwrap();
        assert_eq!(names, other.file().member_names().unwrap());
        for name in names.into_iter().filter(|name| !["probe", "boundary"].contains(&&**name)) {
            let (ours, theirs) = (self.list(&name), other.list(&name));
            assert_eq!(ours.len(), theirs.len(), "{name}: {}", self.command);
            let differing = (0..ours.len()).find(|&n| ours[n].to_bits() != theirs[n].to_bits());
            assert_eq!(differing.map(|n| (n, ours[n], theirs[n])), None, "{name}: {}", self.command);
        }
        assert_eq!(self.summary()["results"], other.summary()["results"], "{}", self.command);
    }
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not within {tolerance:e} of {expected}");
}

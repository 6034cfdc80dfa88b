//! Compiling the built-in kernel sources, specialized for a case.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;

use cudarc::nvrtc::{result, sys};

use include_dir::Dir;

use super::{Assertions, Parameters};
use crate::Real;
use halite_base::{Context, Error, Result};

/// One source file, and the definitions that specialize it.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) path: &'static str,
    generated: BTreeMap<&'static str, String>,
    definitions: Vec<String>,
    contracts: bool,
    assertions: Assertions,
}

impl Program {
    /// `path` is that of a file under `kernels/`.
    pub fn new<T: Real>(path: &'static str) -> Self {
        Self { path, ..Self::default() }.with_definition("real", T::declare(&mut Assertions::default()))
    }

    /// Only numbers and our own names can be defined, so no user's text reaches a kernel.
    pub fn define(self, name: &'static str, value: impl Into<i64>) -> Self {
        self.with_definition(name, value.into())
    }

    pub fn define_type(self, name: &'static str, value: &'static str) -> Self {
        self.with_definition(name, value)
    }

    /// Lets the compiler fuse multiplies and adds, for a model that promises no equal bits.
    pub fn contracted(self) -> Self {
        Self { contracts: true, ..self }
    }

    /// Adds a header that was printed from parsed formulas.
    pub fn with_generated(mut self, name: &'static str, text: String) -> Self {
        self.generated.insert(name, text);
        self
    }

    /// Makes the program compile only if it has the kernel `name`, with the parameters `P`.
    pub fn expecting<P: Parameters>(mut self, name: &str) -> Self {
        let parameters = P::declare(&mut self.assertions).join(", ");
        self.assertions.require(format!("signature::alike<decltype({name}), void({parameters})>"));
        self
    }

    fn with_definition(mut self, name: &str, value: impl Display) -> Self {
        self.definitions.push(format!("-D{name}={value}"));
        self
    }

    /// The source with the host's assertions at its end, and then each header that it includes.
    fn files(&self, kernels: &Dir<'_>) -> Result<Vec<(String, String)>> {
        let (mut paths, mut files) = (vec![self.path.to_owned()], Vec::new());
        while let Some(path) = paths.get(files.len()).cloned() {
            let built_in = || kernels.get_file(&path)?.contents_utf8();
            let text = self.generated.get(&*path).map(String::as_str).or_else(built_in);
            let mut text =
                text.ok_or_else(|| Error::failed(format!("this program lacks kernels/{path}")))?.to_owned();
            if files.is_empty() {
                text += &self.assertions.to_cuda();
            }
            for header in text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next())
            {
                if !paths.iter().any(|path| path == header) {
                    paths.push(header.into());
                }
            }
            files.push((path, text));
        }
        Ok(files)
    }

    fn options(&self, architecture: u32) -> Vec<String> {
        // Without contraction a kernel rounds exactly as its Rust twin does.
        let fixed = [
            format!("--gpu-architecture=sm_{architecture}"),
            format!("--fmad={}", self.contracts),
            "--std=c++17".into(),
            "-default-device".into(),
        ];
        [&fixed[..], &self.definitions].concat()
    }

    /// A hash of everything that the compiled image depends on.
    pub(super) fn fingerprint(&self, kernels: &Dir<'_>, architecture: u32) -> Result<u128> {
        let inputs = format!("{:?}", (version()?, self.options(architecture), self.files(kernels)?));
        Ok(xxhash_rust::xxh3::xxh3_128(inputs.as_bytes()))
    }

    /// Machine code for one architecture. Needs no driver.
    pub(super) fn compile(&self, kernels: &Dir<'_>, architecture: u32) -> Result<Vec<u8>> {
        let version = version()?;
        let what = format!("NVRTC {version} cannot compile {} for sm_{architecture}", self.path);
        let c_text = |text: &str| CString::new(text).expect("kernel sources hold no NUL");
        let mut headers: Vec<_> =
            self.files(kernels)?.iter().map(|(name, text)| (c_text(name), c_text(text))).collect();
        let (name, text) = headers.remove(0);
        let (names, texts): (Vec<_>, Vec<_>) =
            headers.iter().map(|(name, text)| (name.as_ptr(), text.as_ptr())).unzip();

        let mut program = std::ptr::null_mut();
        // SAFETY: the strings outlive the program, which is destroyed below and not used after.
        unsafe {
            let count = headers.len() as i32;
            sys::nvrtcCreateProgram(
                &mut program,
                text.as_ptr(),
                name.as_ptr(),
                count,
                texts.as_ptr(),
                names.as_ptr(),
            )
            .result()
            .or_fail(&what)?;
            let image = match result::compile_program(program, &self.options(architecture)) {
                Ok(()) => machine_code(program).or_fail(&what),
                Err(error) => {
                    let log = result::get_program_log(program).unwrap_or_default();
                    let log = CStr::from_bytes_until_nul(bytemuck::cast_slice(&log)).unwrap_or_default();
                    let remedy = "use a CUDA toolkit that knows this GPU, or --backend cpu";
                    Err(Error::failed(format!("{what} ({error}); {remedy}\n{}", log.to_string_lossy())))
                }
            };
            result::destroy_program(program).ok();
            image
        }
    }
}

/// # Safety
/// `program` must be live and compiled.
unsafe fn machine_code(program: sys::nvrtcProgram) -> std::result::Result<Vec<u8>, result::NvrtcError> {
    let mut size = 0;
    // SAFETY: the buffer has the size that NVRTC asks for.
    unsafe {
        sys::nvrtcGetCUBINSize(program, &mut size).result()?;
        let mut image = vec![0u8; size];
        sys::nvrtcGetCUBIN(program, image.as_mut_ptr().cast::<c_char>()).result()?;
        Ok(image)
    }
}

/// NVRTC's version, or how to get it.
pub fn version() -> Result<String> {
    static VERSION: std::sync::OnceLock<Result<String>> = std::sync::OnceLock::new();
    let probe = || {
        // SAFETY: this loads NVIDIA's library, which every other call would panic without.
        if !unsafe { sys::is_culib_present() } {
            return Err(Error::refused(
                "NVRTC was not found; load a CUDA toolkit, or put a folder with libnvrtc.so on LD_LIBRARY_PATH (a lone libnvrtc.so.13 needs a link of that name)",
            ));
        }
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the call writes two integers.
        unsafe { sys::nvrtcVersion(&mut major, &mut minor) }
            .result()
            .or_fail("NVRTC does not tell its version")?;
        Ok(format!("{major}.{minor}"))
    };
    VERSION.get_or_init(probe).clone()
}

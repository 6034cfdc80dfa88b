//! Compiling the built-in kernel sources, specialized for a case.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;

use cudarc::nvrtc::{result, sys};

use crate::device::Real;
use crate::error::{Context, Error, Result};

/// A file under `kernels/`: its path there, and its text.
pub type Source = (&'static str, &'static str);

/// Builds a file under `kernels/` into the binary.
macro_rules! kernel_source {
    ($path:literal) => {
        ($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $path)))
    };
}

pub(crate) use kernel_source;

const SHARED_HEADERS: [Source; 3] =
    [kernel_source!("block.cuh"), kernel_source!("elementary.cuh"), kernel_source!("random.cuh")];

/// One source file, and the definitions that specialize it.
#[derive(Clone, Debug)]
pub struct Program {
    source: Source,
    headers: Vec<(&'static str, Cow<'static, str>)>,
    definitions: Vec<String>,
    contracts: bool,
}

impl Program {
    pub fn new<T: Real>(source: Source, headers: &[Source]) -> Self {
        let headers = SHARED_HEADERS.iter().chain(headers).map(|&(name, text)| (name, text.into())).collect();
        Self { source, headers, definitions: Vec::new(), contracts: false }.define_type("real", T::CUDA_NAME)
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

    pub fn with_header(mut self, (name, text): Source) -> Self {
        self.headers.push((name, text.into()));
        self
    }

    /// Adds a header that was printed from parsed formulas.
    pub fn with_generated(mut self, name: &'static str, text: String) -> Self {
        self.headers.push((name, text.into()));
        self
    }

    fn with_definition(mut self, name: &str, value: impl Display) -> Self {
        self.definitions.push(format!("-D{name}={value}"));
        self
    }

    pub fn name(&self) -> &'static str {
        self.source.0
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
    pub(super) fn fingerprint(&self, architecture: u32) -> Result<u128> {
        let inputs = format!("{:?}", (version()?, self.options(architecture), self.source, &self.headers));
        Ok(xxhash_rust::xxh3::xxh3_128(inputs.as_bytes()))
    }

    /// Machine code for one architecture. Needs no driver.
    pub fn compile(&self, architecture: u32) -> Result<Vec<u8>> {
        let version = version()?;
        let what = format!("NVRTC {version} cannot compile {} for sm_{architecture}", self.name());
        let c_text = |text: &str| CString::new(text).expect("kernel sources hold no NUL");
        let (name, text) = (c_text(self.source.0), c_text(self.source.1));
        let headers: Vec<_> = self.headers.iter().map(|(name, text)| (c_text(name), c_text(text))).collect();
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
                    let remedy = "use a CUDA toolkit that knows this card, or --backend cpu";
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

//! Finding the GPUs, and saying why there are none.

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use serde::{Deserialize, Serialize};

use super::OrCuda;
use halite_base::{Error, Result};

/// The first driver with every call that is used here.
const OLDEST_DRIVER: i32 = 12000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    /// Its number among the GPUs that this process sees. Other ranks may number it differently.
    pub number: usize,
    pub uuid: String,
    pub name: String,
    pub memory_bytes: u64,
    /// As in `sm_90`.
    pub architecture: u32,
    pub multiprocessors: usize,
    pub threads_per_multiprocessor: usize,
    /// The most that one thread block can have.
    pub shared_bytes: usize,
    /// Whether a wait can make other GPUs' earlier writes visible, as it then must.
    pub flushes_remote_writes: bool,
}

/// Asks the driver for two hardware queues, unless the user has chosen. Its usual eight take a tenth of a second longer to
/// open and close, and only the streams of halo exchanges need them.
///
/// # Safety
/// The process must have no other thread.
pub unsafe fn ask_for_few_queues() {
    const VARIABLE: &str = "CUDA_DEVICE_MAX_CONNECTIONS";
    if std::env::var_os(VARIABLE).is_none() {
        // SAFETY: no other thread can be reading the environment.
        unsafe { std::env::set_var(VARIABLE, "2") };
    }
}

/// The visible GPUs; at least one.
pub fn gpus() -> Result<Vec<Gpu>> {
    // SAFETY: this loads NVIDIA's library, which every other call would panic without.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::refused("no NVIDIA driver is installed (libcuda.so was not found)"));
    }
    let none_visible =
        || Error::refused("no GPU is visible; check CUDA_VISIBLE_DEVICES and the job's GPU request");
    match result::init() {
        Err(error) if error.0 == sys::CUresult::CUDA_ERROR_NO_DEVICE => return Err(none_visible()),
        Err(error) if error.0 == sys::CUresult::CUDA_ERROR_STUB_LIBRARY => {
            return Err(Error::refused(
                "a toolkit's stub hides the NVIDIA driver; take its stubs folder off LD_LIBRARY_PATH",
            ));
        }
        // A driver that did not start may not name its errors.
        Err(error) => return Err(Error::refused(format!("the NVIDIA driver did not start ({:?})", error.0))),
        Ok(()) => {}
    }
    let mut version = 0;
    // SAFETY: the call writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().or_cuda("tell its version")?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::refused(format!(
            "the NVIDIA driver is for CUDA {major}.{minor}; 12.0 or newer is needed"
        )));
    }
    match result::device::get_count().or_cuda("count the GPUs")? {
        0 => Err(none_visible()),
        count => {
            (0..count).map(|number| describe(number).or_cuda(format_args!("describe GPU {number}"))).collect()
        }
    }
}

fn describe(number: i32) -> std::result::Result<Gpu, result::DriverError> {
    let device = result::device::get(number)?;
    // SAFETY: the driver gave us `device`.
    let attribute = |attribute| unsafe { result::device::get_attribute(device, attribute) };
    let mut uuid = sys::CUuuid { bytes: [0; 16] };
    // SAFETY: as above. This version of the call tells the instances of a divided GPU apart.
    let memory_bytes = unsafe {
        sys::cuDeviceGetUuid_v2(&mut uuid, device).result()?;
        result::device::total_mem(device)? as u64
    };
    let hex: String = uuid.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Gpu {
        number: number as usize,
        uuid: format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]),
        name: result::device::get_name(device)?,
        memory_bytes,
        architecture: (10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
            as u32,
        multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
        shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
        flushes_remote_writes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_CAN_FLUSH_REMOTE_WRITES) == Ok(1),
        threads_per_multiprocessor: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?
            as usize,
    })
}

impl Gpu {
    /// Makes its primary context current on this thread. That lasts until the process ends, because a
    /// CUDA-aware MPI may use it as late as its own shutdown.
    pub(super) fn activate(&self) -> std::result::Result<(), result::DriverError> {
        let device = result::device::get(self.number as i32)?;
        // SAFETY: the driver gave us `device`, and the context is never released.
        unsafe { result::ctx::set_current(result::primary_ctx::retain(device)?) }
    }
}

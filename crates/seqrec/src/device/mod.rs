//! Devices by the names that users type.
//!
//! Burn starts a device on first use, and panics if it cannot. So each is looked for, started and
//! tried here first.

#[cfg(feature = "cuda")]
mod cuda;
mod name;
#[cfg(feature = "remote")]
mod remote;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use burn::tensor::{Device, Tensor};
use seqrec_kernels::{DeviceError, cpu, is_cpu, to_host};
use serde::Serialize;

use self::name::Name;
#[cfg(feature = "remote")]
pub use self::remote::serve_devices;

/// Why a named device cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
#[non_exhaustive]
pub enum Unavailable {
    #[error("unknown device `{0}`: use auto, cpu, wgpu[:N], cuda[:N] or remote:HOST:PORT[/N]")]
    Unknown(String),
    #[error("this build has no {0} backend: build it with `--features {0}`, or use --device auto")]
    NotBuiltIn(&'static str),
    #[error("no {backend} device was found: {remedy}, or use --device cpu")]
    NoneFound { backend: &'static str, remedy: &'static str },
    #[error("there is no {name}: the last device of that backend is {last}")]
    NoSuchIndex { name: String, last: String },
    #[error("{name} does not work ({cause}): {remedy}, or use --device cpu")]
    Broken { name: String, cause: String, remedy: &'static str },
    #[error("{0} has no free memory: stop what is using it, or use --device cpu")]
    Full(String),
    #[error("{0} is named twice")]
    Repeated(String),
}

/// What a device is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its full name, such as `cuda:0`.
    pub name: String,
    /// The part as its driver names it, and what compiles its kernels. Only GPUs have one.
    pub hardware: Option<String>,
    /// Whether it is a GPU driver that runs on the CPU. Its timings are not those of a GPU.
    pub is_software: bool,
}

impl DeviceInfo {
    /// Describes a device. One that was not opened by name gets Burn's name for it.
    pub fn of(device: &Device) -> Self {
        let device = device.clone().without_autodiff();
        let opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let known = opened.iter().find(|known| known.device == device);
        known.map(|known| known.info.clone()).unwrap_or_else(|| {
            let name = if is_cpu(&device) { Name::Cpu.to_string() } else { format!("{device:?}") };
            Self { name, hardware: None, is_software: false }
        })
    }
}

impl std::fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let software = if self.is_software { "; a software adapter, not a GPU" } else { "" };
        match &self.hardware {
            Some(hardware) => write!(f, "{} ({hardware}{software})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone)]
struct Opened {
    device: Device,
    info: DeviceInfo,
}

/// A process can start each device only once.
static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

/// The device called `name`: `cpu`, `wgpu[:N]`, `cuda[:N]`, `remote:HOST:PORT[/N]`, or `auto` for
/// the best one that works. That is never a software adapter.
pub fn device_named(name: &str) -> Result<Device, Unavailable> {
    open(name.parse()?)
}

/// The devices in a list such as `cuda:0,cuda:1`.
pub fn devices_named(list: &str) -> Result<Vec<Device>, Unavailable> {
    let names: Vec<Name> = list.split(',').map(str::parse).collect::<Result<_, _>>()?;
    let mut devices = Vec::new();
    for device in names.into_iter().map(open) {
        let device = device?;
        if devices.contains(&device) {
            return Err(Unavailable::Repeated(DeviceInfo::of(&device).name));
        }
        devices.push(device);
    }
    Ok(devices)
}

/// The names of devices, as [`devices_named`] takes them.
pub fn device_names(devices: &[Device]) -> String {
    devices.iter().map(|device| DeviceInfo::of(device).name).collect::<Vec<_>>().join(",")
}

/// The backends of this machine's own devices that are built in, best first.
pub fn built_in_backends() -> Vec<&'static str> {
    let all = [("cuda", cfg!(feature = "cuda")), ("wgpu", cfg!(feature = "wgpu"))];
    let all = all.into_iter().chain([("cpu", cpu().is_some())]);
    all.filter_map(|(name, is_built_in)| is_built_in.then_some(name)).collect()
}

fn best() -> Result<Device, Unavailable> {
    #[cfg(feature = "cuda")]
    if let Ok(device) = open(Name::Cuda(0)) {
        return Ok(device);
    }
    #[cfg(feature = "wgpu")]
    if let Some(Ok(device)) = wgpu::has_real_adapter().then(|| open(Name::Wgpu(0))) {
        return Ok(device);
    }
    open(Name::Cpu)
}

fn open(name: Name) -> Result<Device, Unavailable> {
    let start = || match &name {
        #[cfg(feature = "wgpu")]
        Name::Wgpu(index) => wgpu::start(*index),
        #[cfg(feature = "cuda")]
        Name::Cuda(index) => cuda::start(*index),
        #[cfg(feature = "remote")]
        Name::Remote(address, index) => remote::connect(address, *index),
        other => Err(Unavailable::NotBuiltIn(other.backend())),
    };
    match name {
        Name::Auto => return best(),
        Name::Cpu => return cpu().ok_or(Unavailable::NotBuiltIn("cpu")),
        _ => {}
    }
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = opened.iter().find(|known| known.info.name == name.to_string()) {
        return Ok(known.device.clone());
    }
    let start_and_try = || {
        let started: Opened = start()?;
        let one = Tensor::<1>::from_floats([1.0], &started.device);
        // A kernel whose compiler panics is dropped without an error, so the answer is looked at.
        match to_host(one.clone() + one) {
            Ok(sum) if sum == [2.0] => Ok(started),
            Ok(_) => Err(name.broken("it cannot run kernels")),
            Err(cause) => Err(name.broken(cause)),
        }
    };
    let started = catch_unwind(AssertUnwindSafe(start_and_try)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        Err(name.broken(message.or(panic.downcast_ref().copied()).unwrap_or("it cannot start")))
    })?;
    opened.push(started.clone());
    Ok(started.device)
}

impl Name {
    /// The feature that builds it in.
    fn backend(&self) -> &'static str {
        match self {
            Self::Auto | Self::Cpu => "cpu",
            Self::Wgpu(_) => "wgpu",
            Self::Cuda(_) => "cuda",
            Self::Remote(..) => "remote",
        }
    }

    fn remedy(&self) -> &'static str {
        match self {
            Self::Cuda(_) if cfg!(feature = "cuda-cpp") => {
                "install or update the NVIDIA driver and the CUDA toolkit"
            }
            Self::Cuda(_) => "install or update the NVIDIA driver",
            Self::Remote(..) => "run `seqrec serve-device` there",
            _ => "install or update the GPU's Vulkan, Metal or DirectX 12 driver",
        }
    }

    fn broken(&self, cause: impl std::fmt::Display) -> Unavailable {
        if DeviceError::of(&cause) == DeviceError::OutOfMemory {
            return Unavailable::Full(self.to_string());
        }
        let cause = cause.to_string().lines().next().unwrap_or_default().to_owned();
        Unavailable::Broken { name: self.to_string(), cause, remedy: self.remedy() }
    }

    /// For an index past the `count` devices that `named` names.
    #[cfg(any(feature = "wgpu", feature = "cuda"))]
    fn missing(&self, count: usize, named: fn(usize) -> Self) -> Unavailable {
        match count.checked_sub(1).map(|last| named(last).to_string()) {
            Some(last) => Unavailable::NoSuchIndex { name: self.to_string(), last },
            None => Unavailable::NoneFound { backend: self.backend(), remedy: self.remedy() },
        }
    }
}

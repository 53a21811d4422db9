//! NVIDIA cards.

use burn::tensor::{Device, DeviceType};

use super::{DeviceInfo, Name, Opened, Unavailable};

const COMPILER: &str = if cfg!(feature = "cuda-cpp") { "NVRTC" } else { "LLVM" };

pub(super) fn start(index: usize) -> Result<Opened, Unavailable> {
    // Without a driver the list is empty.
    let (name, count) = (Name::Cuda(index), Device::enumerate(DeviceType::Cuda).len());
    if index >= count {
        return Err(name.missing(count, Name::Cuda));
    }
    let device = Device::cuda(index);
    let hardware = device.identity().map(|identity| format!("{}, {COMPILER}", identity.name));
    Ok(Opened { device, info: DeviceInfo { name: name.to_string(), hardware, is_software: false } })
}

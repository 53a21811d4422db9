//! Adapters of Vulkan, Metal and DirectX 12.

use burn::backend::{CubeDevice, DispatchDevice, WgpuDeviceKind};
use burn::tensor::wgpu::WgpuInitError;
use burn::tensor::{Device, DeviceKind, DeviceType};

use super::{DeviceInfo, Name, Opened, Unavailable};

/// Discrete cards first, and a software adapter last.
fn adapters() -> Vec<DeviceKind> {
    let devices = Device::enumerate(DeviceType::Wgpu);
    let ranked = devices.iter().filter_map(|device| {
        let DispatchDevice::Cube(CubeDevice::Wgpu(adapter)) = device.as_dispatch() else {
            return None;
        };
        Some(match adapter.kind {
            WgpuDeviceKind::DiscreteGpu(n) => (0, DeviceKind::DiscreteGpu(n)),
            WgpuDeviceKind::IntegratedGpu(n) => (1, DeviceKind::IntegratedGpu(n)),
            WgpuDeviceKind::VirtualGpu(n) => (2, DeviceKind::VirtualGpu(n)),
            WgpuDeviceKind::Cpu => (3, DeviceKind::Cpu),
            _ => return None,
        })
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.dedup();
    ranked.into_iter().map(|(_, kind)| kind).collect()
}

pub(super) fn has_real_adapter() -> bool {
    adapters().first().is_some_and(|best| *best != DeviceKind::Cpu)
}

pub(super) fn start(index: usize) -> Result<Opened, Unavailable> {
    let (name, adapters) = (Name::Wgpu(index), adapters());
    let kind = adapters.get(index).ok_or_else(|| name.missing(adapters.len(), Name::Wgpu))?;
    let (device, api) = match Device::wgpu_options().device_kind(kind.clone()).init_with_setup() {
        Ok((device, setup)) => (device, format!(", {:?}", setup.backend)),
        // The program around this library has already started it.
        Err(WgpuInitError::Registration { .. }) => (Device::wgpu(kind.clone()), String::new()),
        Err(cause) => return Err(name.broken(cause)),
    };
    let hardware = device.identity().map(|identity| identity.name + &api);
    let is_software = *kind == DeviceKind::Cpu;
    Ok(Opened { device, info: DeviceInfo { name: name.to_string(), hardware, is_software } })
}

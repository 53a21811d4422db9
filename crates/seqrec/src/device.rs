//! Devices by the names that users type.

use burn::tensor::Device;

use crate::Error;

/// The device called `name`: `cpu`, or `auto` for the best one that is built in.
pub fn device_named(name: &str) -> Result<Device, Error> {
    match name.to_lowercase().as_str() {
        #[cfg(feature = "cpu")]
        "cpu" | "auto" => Ok(Device::flex()),
        _ => Err(Error::UnknownDevice(name.to_owned())),
    }
}

/// The name of a device, for reports.
pub fn device_name(device: &Device) -> String {
    match device_named("cpu") {
        Ok(cpu) if cpu == device.clone().without_autodiff() => "cpu".to_owned(),
        _ => format!("{device:?}"),
    }
}

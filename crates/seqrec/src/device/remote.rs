//! Devices on other machines, through Burn's remote backend over WebSocket.

use std::net::TcpListener;

use burn::remote::RemoteHost;
use burn::server::{RemoteServer, ServeError, WebSocketTransport};
use burn::tensor::Device;

use super::{DeviceInfo, Name, Opened, Unavailable};

pub(super) fn connect(address: &str, index: usize) -> Result<Opened, Unavailable> {
    let name = Name::Remote(address.to_owned(), index);
    let host = RemoteHost::websocket(&format!("ws://{address}"));
    let device = Device::remote_options(&host).device_index(index).init();
    let info = DeviceInfo { name: name.to_string(), hardware: None, is_software: false };
    Ok(Opened { device: device.map_err(|cause| name.broken(cause))?, info })
}

/// Lets other machines compute on `devices`, until Ctrl-C.
///
/// There is no authentication or encryption: whoever can reach `listener` can use the devices.
pub fn serve_devices(devices: &[Device], listener: TcpListener) -> Result<(), ServeError> {
    RemoteServer::new(devices.iter().cloned()).serve(WebSocketTransport::from_listener(listener))
}

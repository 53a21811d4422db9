//! What users type for a device.

use std::fmt;
use std::str::FromStr;

use super::Unavailable;

/// One device, as it is named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Name {
    Auto,
    Cpu,
    Wgpu(usize),
    Cuda(usize),
    /// `HOST:PORT`, and the place among that server's devices.
    Remote(String, usize),
}

impl FromStr for Name {
    type Err = Unavailable;

    fn from_str(text: &str) -> Result<Self, Unavailable> {
        let lower = text.trim().to_lowercase();
        let (kind, rest) = lower.split_once(':').unwrap_or((&lower, "0"));
        let name = match kind {
            "auto" if kind == lower => Some(Self::Auto),
            "cpu" if kind == lower => Some(Self::Cpu),
            "wgpu" => rest.parse().ok().map(Self::Wgpu),
            "cuda" => rest.parse().ok().map(Self::Cuda),
            "remote" => {
                let (address, index) = rest.split_once('/').unwrap_or((rest, "0"));
                let has_port = address
                    .rsplit_once(':')
                    .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
                index.parse().ok().filter(|_| has_port).map(|n| Self::Remote(address.to_owned(), n))
            }
            _ => None,
        };
        name.ok_or_else(|| Unavailable::Unknown(text.to_owned()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Wgpu(index) => write!(f, "wgpu:{index}"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Remote(address, 0) => write!(f, "remote:{address}"),
            Self::Remote(address, index) => write!(f, "remote:{address}/{index}"),
        }
    }
}

//! Reading tensors back. A device works behind the program, so this is where its failures show.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};

use burn::tensor::{Device, Tensor, TensorData, Transaction};

use crate::matrix::Matrix;

pub(crate) static READ_BACKS: AtomicU64 = AtomicU64::new(0);

/// Why a device gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum DeviceError {
    #[error("the device ran out of memory")]
    OutOfMemory,
    #[error("the device failed: {0}")]
    Failed(String),
}

impl DeviceError {
    /// Sums up one of Burn's errors. They are text: causes within causes, and backtraces.
    pub fn of(error: impl Display) -> Self {
        let text = error.to_string();
        let allocations =
            ["out of device memory", "out of memory", "out_of_memory", "can't allocate"];
        if allocations.iter().any(|phrase| text.to_lowercase().contains(phrase)) {
            return Self::OutOfMemory;
        }
        // The remote backend's way of saying so.
        if text.contains("RecvError") {
            return Self::Failed("the connection to its server was lost".to_owned());
        }
        let deepest = text.rsplit("Caused by:").next().unwrap_or_default();
        Self::Failed(deepest.trim().lines().next().unwrap_or_default().to_owned())
    }
}

/// The device whose tensors are in the host's memory, if it is built in.
pub fn cpu() -> Option<Device> {
    cfg_select! {
        feature = "cpu" => Some(Device::flex()),
        _ => None,
    }
}

/// Whether `device` is [`cpu`].
pub fn is_cpu(device: &Device) -> bool {
    cpu().is_some_and(|cpu| cpu == device.clone().without_autodiff())
}

/// A tensor's values, row by row.
pub fn to_host<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>, DeviceError> {
    if is_cpu(&tensor.device()) {
        return values(tensor.into_data());
    }
    Ok(all_to_host(vec![tensor])?.remove(0))
}

/// The values of several tensors of one device, with one wait for it.
pub fn all_to_host<const D: usize>(tensors: Vec<Tensor<D>>) -> Result<Vec<Vec<f32>>, DeviceError> {
    if tensors.first().is_none_or(|tensor| is_cpu(&tensor.device())) {
        return tensors.into_iter().map(to_host).collect();
    }
    READ_BACKS.fetch_add(1, Ordering::Relaxed);
    let tensors = tensors.into_iter().map(Tensor::without_autodiff);
    let read = tensors.fold(Transaction::default(), Transaction::register).try_execute();
    read.map_err(DeviceError::of)?.into_iter().map(values).collect()
}

fn values(data: TensorData) -> Result<Vec<f32>, DeviceError> {
    data.try_into_vec_as().map_err(DeviceError::of)
}

/// Values in the host's memory, which may be a tensor's own.
pub struct HostValues(pub(crate) Matrix);

impl Deref for HostValues {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.values()
    }
}

impl From<Vec<f32>> for HostValues {
    fn from(values: Vec<f32>) -> Self {
        let dims = [1, values.len()];
        Self(Matrix::from_vec(values, dims))
    }
}

/// On the CPU nothing is copied.
pub(crate) fn to_matrix(tensor: Tensor<2>) -> Result<Matrix, DeviceError> {
    #[cfg(feature = "cpu")]
    if crate::op::has_cpu_kernel(&tensor) {
        return Ok(crate::flex::matrix_of(tensor));
    }
    let dims = tensor.dims();
    Ok(Matrix::from_vec(to_host(tensor)?, dims))
}

//! Adam's state, when it stays on a GPU from one call to the next.
//!
//! On other devices the constructor returns `None`, and callers do the same work on the host.

use burn::tensor::{Device, Tensor};

use crate::{Adam, AdamState, DeviceError};

/// A parameter as it goes to the device. Every row must have caught up.
#[derive(Clone, Copy, Debug)]
pub struct ResidentParameter<'a> {
    /// Its weights and moments.
    pub state: &'a AdamState,
    /// Its shape.
    pub dims: [usize; 2],
    /// Whether its gradient comes for chosen rows only.
    pub by_rows: bool,
}

/// A `[1, 1]` loss, and the gradient of each parameter that it depends on.
pub type LossAndGradients = (Tensor<2>, Vec<Option<Tensor<2>>>);

/// Parameters with their moments, which Adam updates in place.
pub trait ResidentAdam: Send + Sync {
    /// The parameter at `place`. This is no copy: the next step changes it.
    fn weights(&self, place: usize) -> Tensor<2>;

    /// As [`crate::on_tape`], on this device and without waiting for it.
    fn on_tape(&self, leaves: &[Tensor<2>], compute: &dyn Fn() -> Tensor<2>) -> LossAndGradients;

    /// Takes step number `step`, from 1, and does not wait for it. A parameter that is updated by
    /// rows has a gradient for its list in `rows`, which is ascending and distinct. All its other
    /// rows count as zero.
    fn step(&mut self, adam: &Adam, step: u32, rows: &[&[u32]], gradients: Vec<Option<Tensor<2>>>);

    /// Copies the weights and moments into `states`, which are in the parameters' order.
    fn read(&self, states: &mut [&mut AdamState]) -> Result<(), DeviceError>;
}

/// Puts parameters on `device`, if it is a GPU with tuned kernels.
pub fn resident_adam(
    device: &Device,
    parameters: &[ResidentParameter],
) -> Option<Box<dyn ResidentAdam>> {
    crate::gpu::resident_adam(device, parameters)
}

//! State that stays on a GPU from one call to the next.
//!
//! On other devices the constructors return `None`, and callers do the same work on the host.

use std::fmt::Debug;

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

/// Parameters with their moments, which Adam updates in place.
pub trait ResidentAdam: Send + Sync {
    /// The parameter at `place`. This is no copy: the next step changes it.
    fn weights(&self, place: usize) -> Tensor<2>;

    /// Takes step number `step`, from 1, and does not wait for it. A parameter that is updated by
    /// rows has a gradient for `rows`, which are ascending and distinct. All others count as zero.
    fn step(&mut self, adam: &Adam, step: u32, rows: &[u32], gradients: Vec<Option<Tensor<2>>>);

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

/// A table that is ranked where it is, so that scores never reach the host.
///
/// A row's score is its dot product with a query, plus its offset. `queries` is `[queries, dim]`,
/// and `hidden` has, for each query, the ascending rows to leave out. A result is `None` if some
/// dot product is not finite.
pub trait ResidentTable: Debug + Send + Sync {
    /// For each query, how many rows score at least its bar.
    fn count_at_least(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        bars: &[f32],
    ) -> Result<Option<Vec<u32>>, DeviceError>;

    /// For each query, the `k` best rows of each stretch of the table, stretch by stretch. Of equal
    /// scores, the earlier row comes first.
    fn best(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        k: usize,
    ) -> Result<Option<Vec<ScoredRows>>, DeviceError>;
}

/// Rows with their scores.
pub type ScoredRows = Vec<(u32, f32)>;

/// Ranks `table` on its device, if that is a GPU with tuned kernels. An offset of minus infinity
/// hides a row from every query.
pub fn resident_table(
    table: &Tensor<2>,
    offsets: Option<&[f32]>,
) -> Option<Box<dyn ResidentTable>> {
    crate::gpu::resident_table(table, offsets)
}

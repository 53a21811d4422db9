//! Comparing queries with every row of a table, without ever holding all their scores.

mod on_host;

use std::fmt::Debug;

use burn::tensor::Tensor;

use crate::DeviceError;

/// A table that is ready to be ranked.
///
/// A row's score is its dot product with a query, plus its offset, and is the same in each method.
/// `queries` is `[queries, dim]`, and `hidden` has, for each query, the ascending rows to leave
/// out. A result is `None` if some dot product is not finite, or is close to overflowing.
pub trait RankedTable: Debug + Send + Sync {
    /// The same table, which is not copied, with other offsets.
    fn with_offsets(&self, offsets: &[f32]) -> Box<dyn RankedTable>;

    /// Each query's dot products with its own few rows. The offsets are not added.
    fn products(&self, queries: Tensor<2>, rows: &[Vec<u32>])
    -> Result<Vec<Vec<f32>>, DeviceError>;

    /// For each query, how many rows score at least its bar.
    fn count_at_least(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        bars: &[f32],
    ) -> Result<Option<Vec<u32>>, DeviceError>;

    /// For each query, some rows among which are its `k` best. Of equal scores, the earlier row
    /// comes first.
    fn best(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        k: usize,
    ) -> Result<Option<Vec<ScoredRows>>, DeviceError>;
}

/// Rows with their scores.
pub type ScoredRows = Vec<(u32, f32)>;

/// Ranks `table` on its device, if that is a GPU with tuned kernels, and otherwise on the host:
/// queries are far smaller than their scores. An offset of minus infinity hides a row from
/// [`RankedTable::best`].
pub fn ranked_table(
    table: &Tensor<2>,
    offsets: Option<&[f32]>,
) -> Result<Box<dyn RankedTable>, DeviceError> {
    Ok(match crate::gpu::ranked_table(table, offsets) {
        Some(on_gpu) => on_gpu,
        None => Box::new(on_host::OnHost::new(table.clone(), offsets)?),
    })
}

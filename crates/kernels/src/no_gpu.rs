//! What stands in for the `gpu` module in a build without a GPU backend.

use burn::tensor::{Device, Tensor};

use crate::{RankedTable, ResidentAdam, ResidentParameter};

pub(crate) trait Kernel {}

impl<O> Kernel for O {}

#[derive(Debug)]
pub(crate) enum SegmentsOnGpu {}

#[derive(Debug)]
pub(crate) enum RunsOnGpu {}

pub(crate) fn launches() -> u64 {
    0
}

pub(crate) fn resident_adam(_: &Device, _: &[ResidentParameter]) -> Option<Box<dyn ResidentAdam>> {
    None
}

pub(crate) fn ranked_table(_: &Tensor<2>, _: Option<&[f32]>) -> Option<Box<dyn RankedTable>> {
    None
}

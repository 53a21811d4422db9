//! The baselines' ops, which have no GPU kernel. Their definitions run instead.

use super::gradient::Gradient;
use super::matrix::Matrix;
use super::{Kernel, Known};
use crate::bpr_max::BprMax;
use crate::gru::GruOp;
use crate::recent::{RecentMax, WeightedSums};
use crate::relu::Relu;

macro_rules! uncovered {
    ($($op:ty),+) => {$(
        impl Kernel for $op {
            type Kept = std::convert::Infallible;

            fn is_covered(&self) -> bool {
                false
            }

            fn launch(&self, _: &[Matrix]) -> (Matrix, Self::Kept) {
                unreachable!("only a covered op is launched")
            }

            fn launch_backward(&self, kept: Self::Kept, _: Matrix, _: Known) -> Vec<Gradient> {
                match kept {}
            }
        }
    )+};
}

uncovered!(BprMax, GruOp, RecentMax, Relu, WeightedSums);

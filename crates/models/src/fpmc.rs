//! FPMC: Rendle, Freudenthaler and Schmidt-Thieme, "Factorizing Personalized Markov Chains for
//! Next-Basket Recommendation", WWW 2010.
//!
//! `score = p_user . q_item + a_last . c_item + b_item`. For an unknown user the first term is zero,
//! which leaves the Markov chain.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::side_by_side;

use crate::config::factor_settings;
use crate::layers::{OutputLayer, UserEmbedding, item_rows, item_table};
use crate::model::personal_output;
use crate::{Initializer, Model, ModelConfig};

/// Builds an [`Fpmc`].
pub type FpmcConfig = ModelConfig<FpmcSettings>;

factor_settings!(FpmcSettings, Fpmc, "The width of each of the two factorisations.");

/// The FPMC model. A row of its output table is `q` and `c`, side by side.
#[derive(Module, Debug)]
pub struct Fpmc {
    users: UserEmbedding,
    as_last: Param<Tensor<2>>,
    output: OutputLayer,
}

impl Fpmc {
    fn new(dim: usize, stats: &TrainingStats, init: &mut Initializer) -> Self {
        Self {
            users: UserEmbedding::new(stats, dim, init),
            as_last: item_table(stats, dim, init),
            output: OutputLayer::new(stats, 2 * dim, init),
        }
    }
}

impl Model for Fpmc {
    personal_output!(as_last);

    fn forward(&self, batch: &Batch) -> Tensor<2> {
        side_by_side(self.users.forward(batch), item_rows(self.as_last.val(), batch, 1.0))
    }

    fn max_len(&self) -> usize {
        1
    }
}

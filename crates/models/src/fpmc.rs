//! FPMC: Rendle, Freudenthaler and Schmidt-Thieme, "Factorizing Personalized Markov Chains for
//! Next-Basket Recommendation", WWW 2010.
//!
//! `score = p_user . q_item + a_last . c_item + b_item`. For an unknown user the first term is zero,
//! which leaves the Markov chain.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::side_by_side;
use serde::{Deserialize, Serialize};

use crate::config::check_dim;
use crate::layers::{OutputLayer, UserEmbedding, item_rows, item_table};
use crate::model::personal_output;
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig};

/// Builds an [`Fpmc`].
pub type FpmcConfig = ModelConfig<FpmcSettings>;

/// The size of an [`Fpmc`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FpmcSettings {
    /// The width of each of the two factorisations.
    pub dim: usize,
}

impl Default for FpmcSettings {
    fn default() -> Self {
        Self { dim: 50 }
    }
}

impl Architecture for FpmcSettings {
    type Model = Fpmc;

    fn check(&self) -> Result<(), InvalidSetting> {
        check_dim(self.dim)
    }

    fn reads_users(&self) -> bool {
        true
    }

    fn reads_time(&self) -> bool {
        false
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Fpmc {
        Fpmc {
            users: UserEmbedding::new(stats, self.dim, init),
            as_last: item_table(stats, self.dim, init),
            output: OutputLayer::new(stats, 2 * self.dim, init),
        }
    }
}

/// The FPMC model. A row of its output table is `q` and `c`, side by side.
#[derive(Module, Debug)]
pub struct Fpmc {
    users: UserEmbedding,
    as_last: Param<Tensor<2>>,
    output: OutputLayer,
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

//! BPR: Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009.
//!
//! Matrix factorisation, `score = p_user . q_item + b_item`. It reads no event, so an unknown user
//! gets the items with the highest bias.

use burn::module::Module;
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use serde::{Deserialize, Serialize};

use crate::config::check_dim;
use crate::layers::{OutputLayer, UserEmbedding};
use crate::model::personal_output;
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig};

/// Builds a [`Bpr`].
pub type BprConfig = ModelConfig<BprSettings>;

/// The size of a [`Bpr`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BprSettings {
    /// The width of every vector.
    pub dim: usize,
}

impl Default for BprSettings {
    fn default() -> Self {
        Self { dim: 50 }
    }
}

impl Architecture for BprSettings {
    type Model = Bpr;

    fn check(&self) -> Result<(), InvalidSetting> {
        check_dim(self.dim)
    }

    fn reads_users(&self) -> bool {
        true
    }

    fn reads_time(&self) -> bool {
        false
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Bpr {
        let users = UserEmbedding::new(stats, self.dim, init);
        Bpr { users, output: OutputLayer::new(stats, self.dim, init) }
    }
}

/// The BPR model.
#[derive(Module, Debug)]
pub struct Bpr {
    users: UserEmbedding,
    output: OutputLayer,
}

impl Model for Bpr {
    personal_output!();

    fn forward(&self, batch: &Batch) -> Tensor<2> {
        self.users.forward(batch)
    }

    fn max_len(&self) -> usize {
        1
    }

    fn reads_items(&self) -> bool {
        false
    }
}

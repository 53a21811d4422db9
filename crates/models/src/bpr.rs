//! BPR: Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009.
//!
//! Matrix factorisation, `score = p_user . q_item + b_item`. It reads no event, so an unknown user
//! gets the items with the highest bias.

use burn::module::Module;
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};

use crate::config::factor_settings;
use crate::layers::{OutputLayer, UserEmbedding};
use crate::model::personal_output;
use crate::{Initializer, Model, ModelConfig};

/// Builds a [`Bpr`].
pub type BprConfig = ModelConfig<BprSettings>;

factor_settings!(BprSettings, Bpr, "The width of every vector.");

/// The BPR model.
#[derive(Module, Debug)]
pub struct Bpr {
    users: UserEmbedding,
    output: OutputLayer,
}

impl Bpr {
    fn new(dim: usize, stats: &TrainingStats, init: &mut Initializer) -> Self {
        let users = UserEmbedding::new(stats, dim, init);
        Self { users, output: OutputLayer::new(stats, dim, init) }
    }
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

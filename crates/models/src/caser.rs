//! Caser: Tang and Wang, "Personalized Top-N Sequential Recommendation via Convolutional Sequence
//! Embedding", WSDM 2018.
//!
//! The last few items' vectors are an image. Horizontal and vertical filters read it, and the query
//! is what they found beside the user's own vector, which for an unknown user is zero.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{
    Activation, Dropout, add, dropout, linear, recent_max, recent_rows, relu, side_by_side,
    weighted_sums,
};
use serde::{Deserialize, Serialize};

use crate::config::check_size;
use crate::layers::{Linear, OutputLayer, UserEmbedding, item_rows, item_table};
use crate::model::personal_output;
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig, Pass};

/// Builds a [`Caser`].
pub type CaserConfig = ModelConfig<CaserSettings>;

/// The size of a [`Caser`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaserSettings {
    /// The width of the items' and the users' vectors.
    pub dim: usize,
    /// The length of a training window.
    pub max_len: usize,
    /// The dropout on what the filters found.
    pub dropout: f64,
    /// How many of the last items the filters read (`L`).
    pub recent: usize,
    /// Horizontal filters, for each height from 1 to `recent`.
    pub horizontal: usize,
    /// Vertical filters.
    pub vertical: usize,
}

impl Default for CaserSettings {
    fn default() -> Self {
        Self { dim: 50, max_len: 50, dropout: 0.5, recent: 5, horizontal: 16, vertical: 4 }
    }
}

impl Architecture for CaserSettings {
    type Model = Caser;

    fn check(&self) -> Result<(), InvalidSetting> {
        check_size(self.dim, self.max_len, self.dropout)?;
        InvalidSetting::unless_in("model.recent", self.recent, 1..=32)?;
        InvalidSetting::unless_in("model.horizontal", self.horizontal, 1..=1024)?;
        InvalidSetting::unless_in("model.vertical", self.vertical, 1..=64)
    }

    fn reads_users(&self) -> bool {
        true
    }

    fn reads_time(&self) -> bool {
        false
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Caser {
        let Self { dim, max_len, recent, horizontal, vertical, .. } = *self;
        let features = recent * horizontal + vertical * dim;
        let heights = (1..=recent).map(|height| Horizontal {
            filters: Linear::fan_in([height * dim, horizontal], init),
            to_state: init.uniform([horizontal, dim], (features as f64).sqrt().recip()),
        });
        Caser {
            horizontal: heights.collect(),
            vertical: init.uniform([vertical, recent], (recent as f64).sqrt().recip()),
            to_state: Linear::fan_in([vertical * dim, dim], init),
            items: item_table(stats, dim, init),
            users: UserEmbedding::new(stats, dim, init),
            output: OutputLayer::new(stats, 2 * dim, init),
            dropout: self.dropout as f32,
            max_len,
        }
    }
}

/// The Caser model.
#[derive(Module, Debug)]
pub struct Caser {
    items: Param<Tensor<2>>,
    horizontal: Vec<Horizontal>,
    vertical: Param<Tensor<2>>,
    to_state: Linear,
    users: UserEmbedding,
    output: OutputLayer,
    dropout: f32,
    max_len: usize,
}

/// The filters of one height, and their rows of the layer that reads all filters.
#[derive(Module, Debug)]
struct Horizontal {
    filters: Linear,
    to_state: Param<Tensor<2>>,
}

impl Model for Caser {
    personal_output!(items);

    fn forward(&self, batch: &Batch) -> Tensor<2> {
        let x = item_rows(self.items.val(), batch, 1.0);
        let (Pass { segments, mut noise, .. }, recent) =
            (Pass::new(batch, &x), self.horizontal.len());
        let whole = recent_rows(x.clone(), recent, &segments);
        let image = |height| match height == recent {
            true => whole.clone(),
            false => recent_rows(x.clone(), height, &segments),
        };
        let mut dropped = |found| dropout(found, noise.per_event(self.dropout));

        let mut state =
            self.to_state.forward(dropped(weighted_sums(image(recent), self.vertical.val())));
        for (Horizontal { filters, to_state }, height) in self.horizontal.iter().zip(1..) {
            // A filter's value at an event serves every image that has that event.
            let found = filters.activated(image(height), Activation::Relu, Dropout::NONE);
            let pooled = dropped(recent_max(found, recent + 1 - height, &segments));
            let share = linear(pooled, to_state.val(), None, Activation::Identity, Dropout::NONE);
            state = add(state, share);
        }
        side_by_side(relu(state), self.users.forward(batch))
    }

    fn max_len(&self) -> usize {
        self.max_len
    }
}

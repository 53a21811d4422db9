//! The floor: every user gets the items with the most training events.

use burn::module::{Module, ParamId};
use burn::tensor::{Tensor, TensorData};
use seqrec_data::{Batch, TrainingStats};
use serde::{Deserialize, Serialize};

use crate::{Architecture, Initializer, InvalidSetting, Model};

/// [`Pop`] has no settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PopSettings {}

impl Architecture for PopSettings {
    type Model = Pop;

    fn check(&self) -> Result<(), InvalidSetting> {
        Ok(())
    }

    fn reads_time(&self) -> bool {
        false
    }

    fn is_trained(&self) -> bool {
        false
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Pop {
        let counts: Vec<f32> = stats.item_counts.iter().map(|&count| count as f32).collect();
        Pop {
            counts: Tensor::from_data(TensorData::new(counts, [stats.items(), 1]), init.device()),
        }
    }
}

/// Scores an item by its training count. It has no parameters, so there is nothing to train.
#[derive(Module, Debug)]
pub struct Pop {
    counts: Tensor<2>,
}

impl Model for Pop {
    fn forward(&self, batch: &Batch) -> Tensor<2> {
        Tensor::ones([batch.items.len(), 1], &self.counts.device())
    }

    fn output_table(&self) -> Tensor<2> {
        self.counts.clone()
    }

    fn max_len(&self) -> usize {
        1
    }

    fn item_parameters(&self) -> Vec<ParamId> {
        Vec::new()
    }
}

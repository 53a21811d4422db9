//! GRU4Rec+: Hidasi and Karatzoglou, "Recurrent Neural Networks with Top-k Gains for Session-based
//! Recommendations", CIKM 2018.
//!
//! GRU4Rec with one table for its input and its output. The paper's other two ideas are not layers:
//! the BPR-max loss, and many negatives that a batch shares (`seqrec_train::Loss::BprMax`).

use burn::module::Module;
use seqrec_data::TrainingStats;
use serde::{Deserialize, Serialize};

use crate::model::model_by_variant;
use crate::{Architecture, Gru4Rec, Gru4RecSettings, Initializer, InvalidSetting, ModelConfig};

/// Builds a [`Gru4RecPlus`].
pub type Gru4RecPlusConfig = ModelConfig<Gru4RecPlusSettings>;

/// The size of a [`Gru4RecPlus`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gru4RecPlusSettings {
    /// The size of the network.
    #[serde(flatten)]
    pub size: Gru4RecSettings,
}

impl Architecture for Gru4RecPlusSettings {
    type Model = Gru4RecPlus;

    fn check(&self) -> Result<(), InvalidSetting> {
        self.size.check()
    }

    fn reads_time(&self) -> bool {
        false
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Gru4RecPlus {
        Gru4RecPlus::Tied(self.size.build_with(None, stats, init))
    }
}

/// The GRU4Rec+ model.
#[derive(Module, Debug)]
pub enum Gru4RecPlus {
    /// GRU4Rec with one item table.
    Tied(Gru4Rec),
}

model_by_variant!(Gru4RecPlus: Tied);

//! SeTsRec: "An Improved Sequential Recommendation Algorithm based on Short-Sequence Enhancement
//! and Temporal Self-Attention Mechanism", Complexity 2022.
//!
//! This is its forward model: TiSASRec with ELU. The paper's other two ideas are not layers. A
//! reverse model puts pseudo events in front of short histories (`seqrec_eval::Augmenter`), and
//! negatives follow popularity (`seqrec_data::NegativeSampler`).

use burn::module::Module;
use seqrec_data::TrainingStats;
use seqrec_kernels::Activation;
use serde::{Deserialize, Serialize};

use crate::model::model_by_variant;
use crate::{
    Architecture, Initializer, InvalidSetting, ModelConfig, ModelSettings, SasRec, TiSasRec,
    TiSasRecSettings,
};

/// Builds a [`SeTsRec`].
pub type SeTsRecConfig = ModelConfig<SeTsRecSettings>;

/// The settings of SeTsRec's forward model and of its augmentation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeTsRecSettings {
    /// The size of the forward model, and so of the reverse one.
    #[serde(flatten)]
    pub forward: TiSasRecSettings,
    /// Without it the forward model is SASRec: the "augmentation only" ablation.
    pub time_aware: bool,
    /// Events put in front of a short history. With none, this is the "time only" ablation.
    pub pseudo_items: usize,
    /// A history with fewer events is short. The reverse model learns from the others.
    pub short_below: usize,
    /// Whether predictions made at pseudo events carry a loss. If not, they are context only.
    pub pseudo_loss: bool,
    /// How long the reverse model is trained.
    pub reverse_epochs: usize,
}

impl Default for SeTsRecSettings {
    fn default() -> Self {
        Self {
            forward: TiSasRecSettings::default(),
            time_aware: true,
            pseudo_items: 3,
            short_below: 10,
            pseudo_loss: false,
            reverse_epochs: 60,
        }
    }
}

impl SeTsRecSettings {
    /// The reverse model, a SASRec of the forward model's size.
    pub fn reverse_model(&self, stats: &TrainingStats) -> ModelConfig<ModelSettings> {
        let settings = ModelSettings::SasRec(self.forward.size.clone());
        ModelConfig { settings, stats: stats.clone(), seed: 0 }
    }
}

impl Architecture for SeTsRecSettings {
    type Model = SeTsRec;

    fn check(&self) -> Result<(), InvalidSetting> {
        self.forward.check()?;
        InvalidSetting::unless_in("model.pseudo_items", self.pseudo_items, 0..=100)?;
        InvalidSetting::unless_in("model.short_below", self.short_below, 2..)?;
        InvalidSetting::unless_in("model.reverse_epochs", self.reverse_epochs, 1..)
    }

    fn reads_time(&self) -> bool {
        self.time_aware
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> SeTsRec {
        if self.time_aware {
            SeTsRec::TimeAware(self.forward.build_with(Activation::Elu, stats.items(), init))
        } else {
            SeTsRec::Timeless(self.forward.size.build(stats, init))
        }
    }
}

/// SeTsRec's forward model.
#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant, reason = "a program holds only a few models")]
pub enum SeTsRec {
    /// The paper's model.
    TimeAware(TiSasRec),
    /// The "augmentation only" ablation.
    Timeless(SasRec),
}

model_by_variant!(SeTsRec: TimeAware, Timeless);

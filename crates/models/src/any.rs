//! The list of built-in models.

use burn::module::Module;
use seqrec_data::TrainingStats;
use serde::{Deserialize, Serialize};

use crate::model::model_by_variant;
use crate::*;

macro_rules! built_in_models {
    ($($model:ident($settings:ident), $name:literal, $summary:literal;)+) => {
        /// Any built-in model.
        #[derive(Module, Debug)]
        #[allow(clippy::large_enum_variant, reason = "a program holds only a few models")]
        pub enum AnyModel {$(#[doc = $summary] $model($model),)+}

        model_by_variant!(AnyModel: $($model),+);

        $(impl TryFrom<AnyModel> for $model {
            type Error = OtherModel;

            fn try_from(model: AnyModel) -> Result<Self, OtherModel> {
                match model {
                    AnyModel::$model(model) => Ok(model),
                    other => Err(OtherModel { wanted: $name, found: other.name() }),
                }
            }
        })+

        impl AnyModel {
            /// The name that users type.
            pub fn name(&self) -> &'static str {
                match self {$(Self::$model(_) => $name,)+}
            }
        }

        /// The settings of any built-in model: the `[model]` table of a config.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "name")]
        pub enum ModelSettings {$(#[doc = $summary] #[serde(rename = $name)] $model($settings),)+}

        impl ModelSettings {
            /// Every model, with its default settings.
            pub fn all() -> Vec<Self> {
                vec![$(Self::$model($settings::default())),+]
            }

            /// The name that users type.
            pub fn name(&self) -> &'static str {
                match self {$(Self::$model(_) => $name,)+}
            }

            /// The model in one line.
            pub fn summary(&self) -> &'static str {
                match self {$(Self::$model(_) => $summary,)+}
            }
        }

        impl Architecture for ModelSettings {
            type Model = AnyModel;

            fn check(&self) -> Result<(), InvalidSetting> {
                match self {$(Self::$model(settings) => settings.check(),)+}
            }

            fn reads_time(&self) -> bool {
                match self {$(Self::$model(settings) => settings.reads_time(),)+}
            }

            fn reads_request_time(&self) -> bool {
                match self {$(Self::$model(settings) => settings.reads_request_time(),)+}
            }

            fn reads_users(&self) -> bool {
                match self {$(Self::$model(settings) => settings.reads_users(),)+}
            }

            fn reads_categories(&self) -> bool {
                match self {$(Self::$model(settings) => settings.reads_categories(),)+}
            }

            fn is_trained(&self) -> bool {
                match self {$(Self::$model(settings) => settings.is_trained(),)+}
            }

            fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> AnyModel {
                match self {$(Self::$model(settings) => AnyModel::$model(settings.build(stats, init)),)+}
            }
        }
    };
}

built_in_models! {
    Tempo(TempoSettings), "tempo", "Our own: a mean of the history and attention, both weighted by recency";
    TlstsRec(TlstsRecSettings), "tlstsrec", "Gated long- and short-term time encoders, and an item decoder";
    SeTsRec(SeTsRecSettings), "setsrec", "Pseudo-history for short users, and interval-aware attention";
    SasRec(SasRecSettings), "sasrec", "Self-attention over items, without time";
    TiSasRec(TiSasRecSettings), "tisasrec", "SASRec with time intervals; SeTsRec's parent";
    Tat4SRec(Tat4SRecSettings), "tat4srec", "One time encoder and an item decoder; TLSTSRec's parent";
    Hstu(HstuSettings), "hstu", "Gated attention without a softmax, with biases for time and distance";
    Fdsa(FdsaSettings), "fdsa", "Two SASRecs, over the items and over their categories";
    Gru4RecPlus(Gru4RecPlusSettings), "gru4rec-plus", "GRU4Rec with one item table and the BPR-max loss";
    Gru4Rec(Gru4RecSettings), "gru4rec", "A recurrent network over the items";
    Caser(CaserSettings), "caser", "Convolutions over the last few items, and a vector for each user";
    TransRec(TransRecSettings), "transrec", "The last item, translated by a vector for each user";
    Fpmc(FpmcSettings), "fpmc", "Matrix factorisation, and a Markov chain on the last item";
    Bpr(BprSettings), "bpr", "Matrix factorisation, without order";
    Pop(PopSettings), "pop", "The most popular items, for everyone";
}

/// A model that is not of the kind that was asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the model is {found}, not {wanted}")]
pub struct OtherModel {
    wanted: &'static str,
    found: &'static str,
}

/// A name that is no built-in model's.
#[derive(Clone, Debug, thiserror::Error)]
#[error("unknown model `{name}`; the models are {}", known.join(", "))]
pub struct UnknownModel {
    name: String,
    known: Vec<&'static str>,
}

impl ModelSettings {
    /// The default settings of the model with this name, in any letter case.
    pub fn named(name: &str) -> Result<Self, UnknownModel> {
        Self::all().into_iter().find(|model| model.name().eq_ignore_ascii_case(name)).ok_or_else(
            || UnknownModel {
                name: name.to_owned(),
                known: Self::all().iter().map(Self::name).collect(),
            },
        )
    }
}

//! Next-item models as Burn modules.
//!
//! A [`Model`] maps a packed [`seqrec_data::Batch`] to one query vector per event, and has a table
//! to score them against. Each model has a file with its equations, and a settings type. A
//! [`ModelConfig`] joins those settings to the constants fitted on training data, and its `init`
//! builds the model, with T-Fixup where the paper asks for it. [`AnyModel`] is any of the built-in
//! models, and [`Weights`] and [`archive`] store them.
//!
//! The modules nest in your own and train with Burn's optimizers. Dropout is on when the weights
//! are on an autodiff device, and in our trainer.
//!
//! ```
//! use burn::tensor::Device;
//! use seqrec_data::{Batch, Event, History, ItemId, Timestamp, TrainingStats};
//! use seqrec_models::{Model, TlstsRecConfig, TlstsRecSettings};
//!
//! let event = |item, micros| Event { item: ItemId(item), time: Timestamp::from_micros(micros) };
//! let events = [event(4, 0), event(7, 60_000_000), event(2, 90_000_000)];
//! let histories = [History::new(&events)];
//!
//! let model = TlstsRecConfig::new(&TrainingStats::fit(&histories, 10))
//!     .with_settings(TlstsRecSettings { dim: 16, ..Default::default() })
//!     .init(&Device::flex())?;
//! assert_eq!(model.forward(&Batch::of(&histories, model.max_len())).dims(), [3, 16]);
//! # Ok::<(), seqrec_models::InvalidSetting>(())
//! ```

mod any;
pub mod archive;
mod bpr;
mod caser;
mod config;
mod fdsa;
mod fpmc;
mod gru4rec;
mod gru4rec_plus;
mod hstu;
mod init;
pub mod layers;
mod model;
mod pop;
mod sasrec;
mod setsrec;
mod tat4srec;
mod tempo;
mod tisasrec;
mod tlstsrec;
mod transrec;
mod weights;

pub use any::{AnyModel, ModelSettings, OtherModel, UnknownModel};
pub use bpr::{Bpr, BprConfig, BprSettings};
pub use caser::{Caser, CaserConfig, CaserSettings};
pub use config::{Architecture, InvalidSetting, ModelConfig};
pub use fdsa::{Fdsa, FdsaConfig, FdsaSettings};
pub use fpmc::{Fpmc, FpmcConfig, FpmcSettings};
pub use gru4rec::{Gru4Rec, Gru4RecConfig, Gru4RecSettings};
pub use gru4rec_plus::{Gru4RecPlus, Gru4RecPlusConfig, Gru4RecPlusSettings};
pub use hstu::{Hstu, HstuConfig, HstuSettings};
pub use init::{Initializer, TFixup};
pub use model::{Model, Pass};
pub use pop::{Pop, PopSettings};
pub use sasrec::{SasRec, SasRecConfig, SasRecSettings};
pub use seqrec_kernels::DeviceError;
pub use setsrec::{SeTsRec, SeTsRecConfig, SeTsRecSettings};
pub use tat4srec::{Tat4SRec, Tat4SRecConfig, Tat4SRecSettings};
pub use tempo::{Tempo, TempoConfig, TempoSettings};
pub use tisasrec::{TiSasRec, TiSasRecConfig, TiSasRecSettings};
pub use tlstsrec::{
    Streams, TimeEncoderDecoder, TimeWindow, TlstsRec, TlstsRecConfig, TlstsRecSettings,
};
pub use transrec::{TransRec, TransRecConfig, TransRecSettings};
pub use weights::{Array, Parameter, Weights, WeightsError, parameters, replace_parameters};

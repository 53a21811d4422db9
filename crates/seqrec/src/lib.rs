//! Time-aware next-item recommendation on [Burn](https://burn.dev).
//!
//! A [`Recommender`] is a trained model with all that it needs to serve a [`Request`]. It is loaded
//! from a model file, or made by an `Experiment` (feature `train`), which trains the model that a
//! `Config` describes and fills a `RunFolder`.
//!
//! ```no_run
//! use seqrec::{Device, Recommender, Request, Timestamp};
//!
//! let recommender = Recommender::load("model.seqrec", &Device::flex())?;
//! let history = [("leek-1a", Timestamp::from_seconds(1_704_067_200)?)];
//! for suggestion in recommender.recommend(&Request::new(history).top(10))?.items {
//!     println!("{} {}", suggestion.item, suggestion.score);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The parts are re-exported for use in other Burn projects: [`data`], [`models`], [`eval`] and
//! `train`. Work is spread over the current rayon thread pool.

mod device;
mod error;
mod evaluation;
#[cfg(feature = "train")]
mod experiment;
mod model_file;
mod recommender;
mod request;

pub use burn;
pub use burn::tensor::Device;
pub use device::{device_name, device_named};
pub use error::Error;
pub use evaluation::Evaluation;
#[cfg(feature = "train")]
pub use experiment::{
    Config, ConfigError, DataSettings, DataStore, Experiment, Overrides, Phase, Progress, Report,
    RunFolder, latest_run, resumed_config,
};
pub use recommender::Recommender;
pub use request::{Recommendations, Request, Suggestion};
pub use seqrec_data as data;
pub use seqrec_data::Timestamp;
pub use seqrec_eval as eval;
pub use seqrec_eval::SeenItems;
pub use seqrec_models as models;
#[cfg(feature = "train")]
pub use seqrec_train as train;

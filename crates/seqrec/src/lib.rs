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
//! The parts are re-exported for use in other Burn projects: [`data`], [`kernels`], [`models`], [`eval`] and
//! `train`. Work on the CPU is spread over the current rayon thread pool. The features `wgpu`,
//! `cuda` and `remote` add devices, which [`device_named`] opens.

#[cfg(feature = "train")]
mod bench;
mod device;
mod error;
mod evaluation;
#[cfg(feature = "train")]
mod experiment;
mod model_file;
#[cfg(feature = "train")]
mod parity;
mod recommender;
mod request;
mod similar;

#[cfg(feature = "train")]
pub use bench::{Benchmark, Measurement};
pub use burn;
pub use burn::tensor::Device;
#[cfg(feature = "remote")]
pub use device::serve_devices;
pub use device::{
    DeviceInfo, Unavailable, built_in_backends, device_named, device_names, devices_named,
};
pub use error::Error;
pub use evaluation::Evaluation;
#[cfg(feature = "train")]
pub use experiment::{
    Config, ConfigError, DataSettings, DataStore, Experiment, Overrides, Phase, Progress, Report,
    RunFolder, latest_run, resumed_config,
};
#[cfg(feature = "train")]
pub use parity::{Parity, check_parity};
pub use recommender::Recommender;
pub use request::{ItemList, Recommendations, Request, Suggestion};
pub use seqrec_data as data;
pub use seqrec_data::Timestamp;
pub use seqrec_eval as eval;
pub use seqrec_eval::SeenItems;
pub use seqrec_kernels as kernels;
pub use seqrec_kernels::{DeviceError, use_plain_definitions};
pub use seqrec_models as models;
#[cfg(feature = "train")]
pub use seqrec_train as train;

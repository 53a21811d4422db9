//! Time-aware next-item recommendation on [Burn](https://burn.dev).
//!
//! A [`Recommender`] is a trained model with all that it needs to serve a [`Request`]. It is loaded
//! from a model file, or made by an `Experiment` (feature `train`), which trains the model that a
//! `Config` describes.
//!
//! ```
//! use seqrec::data::{Filter, Log};
//! use seqrec::models::ModelSettings;
//! use seqrec::{Config, Experiment, Recommender, Request, Timestamp, device_named};
//!
//! let mut log = Log::default();
//! for user in 0..60 {
//!     for step in 0..6 {
//!         let item = format!("track-{}", (user + step) % 20);
//!         log.push(&user.to_string(), &item, Timestamp::from_seconds(1_700_000_000 + step)?);
//!     }
//! }
//! let (dataset, device) = (log.into_dataset(&Filter::default())?, device_named("cpu")?);
//! let config = Config::for_log(&dataset, ModelSettings::named("sasrec")?);
//! let (trained, report) = Experiment::new(&config, &dataset, &device).train(|_progress| {})?;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.seqrec");
//! trained.save(&path)?;
//!
//! let recommender = Recommender::load(&path, &device)?;
//! let history = [("track-3", "2024-03-01".parse()?), ("track-4", "2024-03-02".parse()?)];
//! let answer = recommender.recommend(&Request::new(history).top(3))?;
//! assert!(answer.items.iter().any(|next| next.item == "track-5"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The parts are re-exported for use in other Burn projects: [`data`], [`kernels`], [`models`], [`eval`] and
//! `train`. Work on the CPU is spread over the current rayon thread pool. The feature `learner`
//! adds Burn's `Learner` and an `EventBatcher` for it. The features `wgpu`,
//! `cuda` and `remote` add devices, which [`device_named`] opens.

#[cfg(feature = "learner")]
mod batcher;
#[cfg(feature = "train")]
mod bench;
#[cfg(feature = "train")]
pub mod compare;
mod device;
mod error;
mod evaluation;
#[cfg(feature = "train")]
mod experiment;
#[cfg(feature = "train")]
pub mod frames;
mod model_file;
#[cfg(feature = "train")]
mod parity;
mod recommender;
mod request;
mod similar;
#[cfg(feature = "train")]
pub mod study;
mod vectors;

#[cfg(feature = "learner")]
pub use batcher::{EventBatcher, TrainingBatch};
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
    RunFolder, RunSettings, as_typed, latest_run, resumed_config,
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
#[cfg(any(feature = "train", feature = "learner"))]
pub use seqrec_train as train;
pub use vectors::ItemVector;

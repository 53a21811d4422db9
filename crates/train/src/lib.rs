//! Training any [`seqrec_models::Model`] on histories.
//!
//! [`Examples`] turns histories into batches with negatives. A [`Trainer`] takes Adam steps on
//! them, each split over the threads of the current rayon pool or over devices.
//! [`Trainer::fit`] is the loop, and a [`Supervisor`] supplies what surrounds it: validation, storage, progress and stopping. A
//! [`Checkpoint`] continues a run bit for bit.
//!
//! ```
//! use burn::tensor::Device;
//! use seqrec_data::{Filter, LeaveOneOut, TrainingStats, demo_log};
//! use seqrec_models::SasRecConfig;
//! use seqrec_train::{Examples, TrainSettings, Trainer};
//!
//! let dataset = demo_log().into_dataset(&Filter::default())?;
//! let histories = LeaveOneOut::new(&dataset).training();
//! let stats = TrainingStats::fit(&histories, dataset.items().len());
//! let model = SasRecConfig::new(&stats).init(&Device::flex())?;
//!
//! let settings = TrainSettings { epochs: 2, ..Default::default() };
//! let outcome = Trainer::new(&model, Examples::new(histories), &stats, &settings)?.fit(&mut ())?;
//! assert!(outcome.history[1].loss < outcome.history[0].loss);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod average;
mod batcher;
mod checkpoint;
mod clip;
mod error;
mod examples;
mod feed;
mod fit;
mod loss;
mod optimizer;
mod piece;
mod resident;
mod reverse;
mod settings;
#[cfg(test)]
mod tests;
mod trainer;

pub use checkpoint::{Changed, Checkpoint, Identity};
pub use error::TrainError;
pub use examples::Examples;
pub use fit::{Best, Ending, EpochRecord, Outcome, Status, Supervisor};
pub use loss::{Loss, Rivals, Targets};
pub use reverse::ReverseData;
pub use seqrec_models::TFixup;
pub use settings::TrainSettings;
pub use trainer::Trainer;

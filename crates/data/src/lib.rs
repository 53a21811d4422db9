//! Event logs on their way to a model. Nothing here depends on Burn.
//!
//! Rows of (user, item, time) go into a [`Log`]. A [`Filter`] turns that into a [`Dataset`] of
//! time-ordered histories, a [`Split`] divides those, and a [`Batch`] packs their last windows
//! end to end. Ids are strings outside and dense integers inside; times are integers throughout.
//!
//! With the feature `files`, the module `files` reads users' logs through Polars, and reads and
//! downloads the published datasets. An [`Audit`] describes a dataset.
//!
//! ```
//! use seqrec_data::{Batch, Filter, LeaveOneOut, Log, Timestamp};
//!
//! let mut log = Log::default();
//! for (item, second) in [("tea", 30), ("kettle", 10), ("cups", 20), ("milk", 40)] {
//!     log.push("ann", item, Timestamp::from_seconds(second)?);
//! }
//! let dataset = log.into_dataset(&Filter::default())?;
//! let batch = Batch::of(&LeaveOneOut::new(&dataset).training(), 50);
//! assert_eq!(dataset.items().name(batch.items[0]), "kettle");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod audit;
mod batch;
mod categories;
mod dataset;
mod demo;
#[cfg(feature = "files")]
pub mod files;
mod filter;
mod gaps;
mod history;
mod ids;
mod known;
mod log;
mod origin;
mod parts;
mod random;
mod sampler;
mod split;
mod stats;
mod synthetic;
mod time;

pub use audit::{Audit, Bar, percent};
pub use batch::{Batch, NoiseKey};
pub use categories::{Categories, ItemCategories};
pub use dataset::{Counts, Dataset};
pub use demo::demo_log;
pub use filter::{EmptyDataset, Filter};
pub use gaps::Gaps;
pub use history::{Event, History, ItemSet};
pub use ids::{ItemId, UserId, Vocabulary};
pub use known::{KnownDataset, PublishedCounts, UnknownDataset};
pub use log::Log;
pub use origin::{Origin, TakenColumns};
pub use parts::{Coverage, Parts};
pub use random::{Purpose, Random, random};
pub use sampler::{NegativeSampler, sample_candidates};
pub use split::{Case, EmptyPeriod, LeaveOneOut, Split, Stage};
pub use stats::{TimeScales, TrainingStats};
pub use synthetic::synthetic_log;
pub use time::{AmbiguousTimes, InvalidTime, TimeFormat, TimeReader, Timestamp, second_or_date};

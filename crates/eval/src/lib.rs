//! From a model's vectors to rankings and metrics.
//!
//! A [`Scorer`] is the one scoring path: validation, the test and recommendations all go through
//! it. [`evaluate`] ranks held-out targets with it and returns [`Figures`]. An [`Augmenter`] gives
//! short histories their SeTsRec pseudo events before they are scored. [`differences`] says which
//! differences between rankers are more than chance.
//!
//! ```
//! use burn::tensor::Device;
//! use seqrec_data::{Filter, LeaveOneOut, Stage, TrainingStats, demo_log};
//! use seqrec_eval::{EvalSettings, Scorer, evaluate};
//! use seqrec_models::{ModelConfig, PopSettings};
//!
//! let dataset = demo_log().into_dataset(&Filter::default())?;
//! let split = LeaveOneOut::new(&dataset);
//! let stats = TrainingStats::fit(&split.training(), dataset.items().len());
//! let scorer = Scorer::new(&ModelConfig::<PopSettings>::new(&stats).init(&Device::flex())?, None);
//! let cases = split.cases(Stage::Test);
//! let figures = evaluate(&scorer, &cases, Stage::Test, &EvalSettings::default())?;
//! assert!(figures.all.sampled.hr_10 >= figures.all.full.hr_10);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod augment;
mod metrics;
mod protocol;
mod rank;
mod ranker;
mod scorer;
mod statistics;
mod top_k;

pub use augment::Augmenter;
pub use metrics::{Metric, Metrics};
pub use protocol::{EvalSettings, Protocol, Ranking, SeenItems, SplitKind};
pub use rank::{Figures, Group, Ranked, evaluate, rank, sampled_metrics, validation_score};
pub use scorer::{ScoreError, Scorer};
pub use statistics::{Difference, Lead, Spread, differences};
pub use top_k::{ScoredItem, keep_best};

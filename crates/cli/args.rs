//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use seqrec::data::KnownDataset;
use seqrec::data::files::Download;
use seqrec::{DataStore, SeenItems};

use crate::commands::{
    bench::BenchArgs, check::CheckArgs, compare::CompareArgs, export::ExportArgs,
    recommend::RecommendArgs, serve_device::ServeArgs, similar::SimilarArgs, study::StudyArgs,
    study::TimeArgs,
};
use crate::compute::{ComputeArgs, ThreadArgs};
use crate::source::{FormatArgs, SourceArgs};

/// Time-aware next-item recommendation: TLSTSRec, SeTsRec and their parents.
#[derive(Parser)]
#[command(
    name = "seqrec",
    version,
    after_help = "Start with `seqrec train demo`, or `seqrec inspect` on a log of your own"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model, measure it, and write a run folder
    #[command(after_help = "Examples:
  seqrec train demo
  seqrec train events.parquet --keep event=view,cart --refit
  seqrec train newer.csv --from runs/events-tempo-1/model.seqrec
  seqrec train beauty --model sasrec --set model.dim=64 --set train.epochs=50
  seqrec train steam --max-time 20m
  seqrec train steam --resume
  seqrec train runs/demo-tlstsrec-1/config.toml")]
    Train(TrainArgs),
    /// Measure a model file on the test events of a log or dataset
    Evaluate(EvaluateArgs),
    /// Set finished runs side by side, and test which differences are more than chance
    #[command(after_help = "Examples:
  seqrec compare runs/beauty-*
  seqrec compare runs/beauty-* --against sasrec --ranking full --format latex")]
    Compare(CompareArgs),
    /// Run a grid of models, settings and seeds, and report on it
    #[command(after_help = "Examples:
  seqrec study tlstsrec --dry-run
  seqrec study setsrec --quick
  seqrec study mine.toml --format markdown

A short study file:
  data = \"events.csv\"
  models = [\"pop\", \"sasrec\", \"tempo\"]
  grid.model.dim = [32, 64]
  seeds = [0, 1, 2]")]
    Study(StudyArgs),
    /// Train one model with real times, shuffled gaps and none, and say whether time helps
    DoesTimeHelp(TimeArgs),
    /// Recommend the next items for a history, or for the users of a log
    #[command(after_help = "Examples:
  seqrec recommend model.seqrec --history leek-1a@2024-03-01,leek-1c@2024-03-02,leek-1b@2024-04-20
  seqrec recommend model.seqrec --log demo --user 7 -k 5
  seqrec recommend model.seqrec --log events.csv --items products.csv --out top10.parquet")]
    Recommend(RecommendArgs),
    /// List the items that are most like an item
    Similar(SimilarArgs),
    /// Write a model's item and user vectors as Parquet, and its weights as safetensors
    Export(ExportArgs),
    /// Audit a log or dataset: its size, its times, its faults, and what they mean for results
    Inspect(InspectArgs),
    /// Download a dataset
    Fetch(FetchArgs),
    /// List the models, or show one's settings
    Models(ModelsArgs),
    /// Compare the backends' speed and memory, on a synthetic log
    #[command(after_help = "Examples:
  seqrec bench
  seqrec bench --device cpu --device cuda --model tlstsrec --batch-size 128,1024 --length 50,200
  seqrec bench --model tlstsrec --users 334730 --items 13047 --events 3700000 --epoch")]
    Bench(BenchArgs),
    /// Check that a device gives the CPU's results
    Check(CheckArgs),
    /// Let other machines compute on this one's devices. There is no authentication
    ServeDevice(ServeArgs),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example, for ~/.bashrc:
  source <(seqrec completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct TrainArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    /// The model; see `seqrec models` [default: tempo, or that of the dataset's paper]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Tell the model when each item is asked for (tempo, hstu). Its figures are then of another kind
    #[arg(long)]
    pub request_time: bool,
    /// The items' categories, for fdsa: a table with columns such as item_id and category
    #[arg(long, value_name = "FILE")]
    pub items: Option<PathBuf>,
    /// Then train again on every event, for the epochs that validation chose
    #[arg(long)]
    pub refit: bool,
    /// Continue from this model: its items keep their vectors, and new ones are added
    #[arg(long, value_name = "MODEL_FILE")]
    pub from: Option<PathBuf>,
    /// Fix the initial weights, order, negatives and dropout [default: 0]
    #[arg(long)]
    pub seed: Option<u64>,
    /// The run folder, which must be new or empty [default: the next runs/DATASET-MODEL-N]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Continue the run in --out, or else the latest matching one in runs/
    #[arg(long)]
    pub resume: bool,
    /// End training after this long (90, 45s, 20m, 1h30m), then evaluate the best model
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub max_time: Option<Duration>,
    /// Leave the test events unread, as when choosing settings
    #[arg(long)]
    pub no_test: bool,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    pub mirror: MirrorArgs,
    #[command(flatten)]
    pub compute: ComputeArgs,
    /// Print the metrics as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct EvaluateArgs {
    /// A model.seqrec file
    pub model_file: PathBuf,
    /// A log's files or folder, or a dataset's name [default: the model's training data]
    #[arg(value_name = "LOG|DATASET")]
    pub sources: Vec<PathBuf>,
    #[command(flatten)]
    pub seen: SeenArgs,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    pub compute: ComputeArgs,
    /// Print the metrics as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct InspectArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    pub threads: ThreadArgs,
    /// Print the audit as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct FetchArgs {
    /// steam, ml-1m or beauty; for userbehavior, says where to get it
    pub dataset: KnownDataset,
    /// Use a download that fails its check
    #[arg(long)]
    pub accept_mismatch: bool,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    pub mirror: MirrorArgs,
    /// Print the file's path as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ModelsArgs {
    /// Show this model's preset, with every key that --set takes
    pub model: Option<String>,
    /// The dataset whose preset is shown
    #[arg(long, default_value = "demo", requires = "model")]
    pub dataset: KnownDataset,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct DataArgs {
    /// The folder that holds DATASET/FILE
    #[arg(long, value_name = "DIR", env = "SEQREC_DATA_DIR", default_value = "datasets")]
    data_dir: PathBuf,
}

impl DataArgs {
    pub fn store(&self, download: Option<Download>) -> DataStore {
        DataStore { dir: self.data_dir.clone(), download }
    }
}

#[derive(Args)]
pub struct MirrorArgs {
    /// Download from URL/FILE, not from the publisher
    #[arg(long, value_name = "URL", env = "SEQREC_MIRROR")]
    mirror: Option<String>,
}

impl MirrorArgs {
    pub fn download(&self, accept_mismatch: bool) -> Download {
        Download { mirror: self.mirror.clone(), accept_mismatch, ..Download::default() }
    }
}

#[derive(Args)]
pub struct SeenArgs {
    /// Let items that are already in the history be recommended, whatever the model's own rule
    #[arg(long, conflicts_with = "exclude_seen")]
    include_seen: bool,
    /// Never recommend them, whatever the model's own rule
    #[arg(long)]
    exclude_seen: bool,
}

impl SeenArgs {
    pub fn or(&self, own_rule: SeenItems) -> SeenItems {
        match (self.include_seen, self.exclude_seen) {
            (true, _) => SeenItems::Include,
            (_, true) => SeenItems::Exclude,
            _ => own_rule,
        }
    }
}

pub fn duration(text: &str) -> Result<Duration> {
    Ok(match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    })
}

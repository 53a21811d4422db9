//! The command line.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand};
use seqrec::data::KnownDataset;
use seqrec::data::files::Download;
use seqrec::{DataSettings, DataStore, Overrides, SeenItems};

use crate::commands::{
    bench::BenchArgs, check::CheckArgs, serve_device::ServeArgs, similar::SimilarArgs,
};
use crate::compute::ComputeArgs;

/// Time-aware next-item recommendation: TLSTSRec, SeTsRec and their parents.
#[derive(Parser)]
#[command(name = "seqrec", version, after_help = "Start with: seqrec train demo")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Train a model, measure it, and write a run folder
    #[command(after_help = "Examples:
  seqrec train demo
  seqrec train beauty --model sasrec --set model.dim=64 --set train.epochs=50
  seqrec train steam --max-time 20m
  seqrec train steam --resume
  seqrec train runs/demo-tlstsrec-1/config.toml")]
    Train(TrainArgs),
    /// Measure a model file on a dataset's test events
    Evaluate(EvaluateArgs),
    /// Recommend the next items for a history, or for the users of a dataset
    #[command(after_help = "Examples:
  seqrec recommend model.seqrec --history leek-1a@2024-03-01,leek-1c@2024-03-02,leek-1b@2024-04-20
  seqrec recommend model.seqrec --log demo --user 7 -k 5")]
    Recommend(RecommendArgs),
    /// List the items that are most like an item
    Similar(SimilarArgs),
    /// Count a dataset's events, users and items, before and after its filter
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
    /// The model; see `seqrec models` [default: that of the dataset's paper]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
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
}

#[derive(Args)]
pub struct EvaluateArgs {
    /// A model.seqrec file
    pub model_file: PathBuf,
    /// A dataset's name, or a file in the format of the model's dataset [default: its training data]
    pub dataset: Option<PathBuf>,
    #[command(flatten)]
    pub seen: SeenArgs,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    pub compute: ComputeArgs,
    /// Print the metrics as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct RecommendArgs {
    /// A model.seqrec file
    pub model_file: PathBuf,
    /// The events so far. A time is Unix seconds or ISO 8601; a model that reads no time needs none
    #[arg(long, value_name = "ID@TIME,ID@TIME", required_unless_present = "log", conflicts_with_all = ["log", "user"])]
    pub history: Option<String>,
    /// Take histories from a dataset, or from a file in the format of the model's dataset
    #[arg(long, value_name = "DATASET|FILE")]
    pub log: Option<PathBuf>,
    /// The user of --log to recommend for [default: every user]
    #[arg(long, value_name = "ID", requires = "log")]
    pub user: Option<String>,
    /// How many items
    #[arg(short, long = "top", default_value = "10")]
    pub k: NonZeroUsize,
    /// Choose among these items only
    #[arg(long, value_name = "ID,ID", value_delimiter = ',')]
    pub allow: Option<Vec<String>>,
    /// Never recommend these items
    #[arg(long, value_name = "ID,ID", value_delimiter = ',')]
    pub deny: Option<Vec<String>>,
    #[command(flatten)]
    pub seen: SeenArgs,
    #[command(flatten)]
    pub data: DataArgs,
    #[command(flatten)]
    pub compute: ComputeArgs,
    /// Print one line of JSON for each user
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InspectArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub data: DataArgs,
    /// Print the counts as JSON
    #[arg(long)]
    pub json: bool,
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
pub struct SourceArgs {
    /// demo, steam, userbehavior, ml-1m, beauty, or a config.toml
    #[arg(value_name = "DATASET|CONFIG")]
    source: PathBuf,
    /// Change a setting, such as train.epochs=10; `seqrec models NAME` lists the keys
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl SourceArgs {
    /// The settings that were asked for.
    pub fn overrides(&self) -> Result<Overrides> {
        let mut overrides = Overrides::default();
        if self.source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            overrides = Overrides::read(&self.source)?;
        } else {
            match self.source.to_string_lossy().parse::<KnownDataset>() {
                Ok(dataset) => overrides.set(&format!("data.dataset={dataset}"))?,
                Err(unknown) if self.source.is_file() => bail!(
                    "{unknown}. To read a file in the format of one of them, name that dataset \
                     and add --set data.file=PATH"
                ),
                Err(unknown) if self.source.join("config.toml").is_file() => bail!(
                    "{unknown}. To continue the run in that folder, name its dataset and add \
                     --resume --out FOLDER; to rerun it, name its config.toml"
                ),
                Err(unknown) => bail!(unknown),
            }
        }
        self.set.iter().try_for_each(|assignment| overrides.set(assignment))?;
        Ok(overrides)
    }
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

/// The data that `argument` names, for a model that was trained on `trained`.
pub fn data_named(argument: Option<&Path>, trained: DataSettings) -> Result<DataSettings> {
    let Some(argument) = argument else { return Ok(trained) };
    Ok(match argument.to_string_lossy().parse::<KnownDataset>() {
        Ok(dataset) if dataset == trained.dataset => DataSettings { file: None, ..trained },
        // Ids such as 42 are in several datasets, and would match by accident.
        Ok(dataset) => bail!(
            "the model was trained on {}, and does not know {dataset}'s items",
            trained.dataset
        ),
        Err(unknown) if !argument.exists() => {
            bail!("{} is not a file; {unknown}", argument.display())
        }
        Err(_) if trained.dataset == KnownDataset::Demo => {
            bail!(
                "the model was trained on demo, which has no file format to read {} in",
                argument.display()
            )
        }
        Err(_) => DataSettings { file: Some(argument.to_owned()), ..trained },
    })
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

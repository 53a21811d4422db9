//! Times the library as a program that embeds it would see it: with the system's allocator, and
//! called from outside rayon's pool. It prints one JSON object, and `just bench` runs it.

mod machine;
mod requests;
mod training;

use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, Subcommand};
use flate2::read::MultiGzDecoder;
use seqrec::data::{Dataset, LeaveOneOut, Stage};
use seqrec::eval::{Scorer, evaluate, sampled_metrics};
use seqrec::{Config, DataStore, Device, Recommender};
use serde_json::{Value, json};

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    work: Option<Work>,
    /// A model file. Its run's config names the data.
    #[arg(long, global = true, default_value = "model.seqrec")]
    model: PathBuf,
    #[arg(long, global = true, env = "SEQREC_DATA_DIR", default_value = "datasets")]
    data_dir: PathBuf,
    /// `cargo bench` passes this.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Work {
    /// The machine's peak rate of multiply-adds on all threads.
    Peak,
    /// A step of our trainer, and one of Burn's `Learner`.
    Steps,
    /// Evaluating every user.
    Evaluation,
    /// Single and batched requests of 50 events.
    Requests,
    /// Unpacking a gzip file with the library that the readers use, and nothing else.
    Unpack { file: PathBuf },
}

/// The median milliseconds of `rounds` calls.
fn median_ms<T>(rounds: usize, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        let started = Instant::now();
        std::hint::black_box(work()?);
        times.push(1e3 * started.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(times[rounds / 2])
}

fn time_evaluation(recommender: &Recommender, dataset: &Dataset) -> Result<Value> {
    let (model, settings) = (recommender.model(), recommender.eval_settings());
    let cases = || LeaveOneOut::new(dataset).cases(Stage::Test);
    let scorer = || Scorer::new(model, None);
    Ok(json!({
        "sampled": median_ms(3, || Ok(sampled_metrics(&scorer(), &cases(), Stage::Test, settings)?))?,
        "full": median_ms(3, || Ok(evaluate(&scorer(), &cases(), Stage::Test, settings)?))?,
    }))
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let recommender = || Recommender::load(&cli.model, &Device::flex());
    let with_data = || -> Result<_> {
        let recommender = recommender()?;
        let config = Config::from_toml(recommender.config())?;
        let dataset = DataStore::new(&cli.data_dir).load(&config.data, &mut |_| {})?;
        Ok((recommender, config, dataset))
    };
    let figures = match cli.work.as_ref().unwrap_or(&Work::Peak) {
        Work::Peak => json!({ "gflops": machine::peak_gflops() }),
        Work::Steps => {
            with_data().and_then(|(model, config, data)| training::time(&model, &config, &data))?
        }
        Work::Evaluation => {
            with_data().and_then(|(model, _, data)| time_evaluation(&model, &data))?
        }
        Work::Unpack { file } => {
            let mut unpacked =
                BufReader::with_capacity(1 << 20, MultiGzDecoder::new(File::open(file)?));
            json!({ "seconds": median_ms(1, || Ok(io::copy(&mut unpacked, &mut io::sink())?))? / 1e3 })
        }
        Work::Requests => requests::time(&recommender()?)?,
    };
    println!("{figures}");
    Ok(())
}

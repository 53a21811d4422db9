//! Trains from events in memory and from a Polars frame, and writes nothing.
//!
//!     cargo run --release --example in_memory

use std::error::Error;

use seqrec::data::files::polars::df;
use seqrec::data::files::{LogFormat, read_frame};
use seqrec::data::{Filter, Log};
use seqrec::models::ModelSettings;
use seqrec::{Config, Experiment, Progress, Recommender, Request, Timestamp, device_named};

/// (listener, track, Unix second): each listener plays a stretch of one long playlist.
fn plays() -> impl Iterator<Item = (String, String, i64)> + Clone {
    (0..1200).map(|n| {
        (
            format!("listener-{}", n / 8),
            format!("track-{}", (n / 8 + n % 8) % 40),
            1_700_000_000 + n,
        )
    })
}

fn log_of_rows() -> Log {
    plays()
        .map(|(user, item, second)| {
            (user, item, Timestamp::from_micros(second * Timestamp::SECOND))
        })
        .collect()
}

fn log_of_frame() -> Result<Log, Box<dyn Error>> {
    let (users, items, seconds): (Vec<_>, Vec<_>, Vec<_>) = plays().collect();
    let frame = df!("user_id" => users, "track_id" => items, "timestamp" => seconds)?;
    Ok(read_frame(&frame, &LogFormat::default())?)
}

fn train(log: Log) -> Result<Recommender, Box<dyn Error>> {
    let dataset = log.into_dataset(&Filter::default())?;
    let mut config = Config::for_log(&dataset, ModelSettings::named("sasrec")?);
    config.train.epochs = 60;
    let experiment = Experiment::new(&config, &dataset, &device_named("cpu")?);
    let (recommender, report) = experiment.train(|progress| {
        if let Progress::Epoch(_, record, _) = progress
            && let Some(score) = record.validation
        {
            println!("epoch {}: validation NDCG@10 {score:.3}", record.epoch);
        }
    })?;
    println!("best epoch: {}", report.best_epoch);
    Ok(recommender)
}

fn next_tracks() -> Result<Vec<String>, Box<dyn Error>> {
    let next = [log_of_rows(), log_of_frame()?].into_iter().map(|log| {
        let request = Request::in_order(["track-3", "track-4", "track-5"]).top(1);
        Ok(train(log)?.recommend(&request)?.items.remove(0).item)
    });
    next.collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("after tracks 3, 4 and 5: {:?}", next_tracks()?);
    Ok(())
}

#[test]
fn both_learn_the_playlist() {
    assert_eq!(next_tracks().unwrap(), ["track-6", "track-6"]);
}

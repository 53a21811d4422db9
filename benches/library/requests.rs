//! Requests for the top ten after 50 events.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::RngExt;
use seqrec::data::{ItemId, Purpose, random};
use seqrec::kernels::to_host;
use seqrec::models::Model;
use seqrec::{Recommender, Request, Timestamp};
use serde_json::{Value, json};

use crate::{machine, median_ms};

const TIME: Duration = Duration::from_secs(1);

fn requests(recommender: &Recommender) -> Result<Vec<Request>> {
    let (items, mut rng) = (recommender.items(), random(0, Purpose::Synthetic, [1, 0]));
    let mut request = |_| {
        let events = (0..50).map(|_| {
            let item = items.name(ItemId(rng.random_range(0..items.len() as u32)));
            Ok((item, Timestamp::from_seconds(rng.random_range(1_300_000_000..1_400_000_000))?))
        });
        Ok(Request::new(events.collect::<Result<Vec<_>>>()?))
    };
    (0..480).map(&mut request).collect()
}

/// Each request's milliseconds, ascending.
fn latencies(recommender: &Recommender, requests: &[Request]) -> Result<Vec<f64>> {
    let (started, mut times) = (Instant::now(), Vec::new());
    for request in requests.iter().cycle().take_while(|_| started.elapsed() < TIME) {
        times.push(median_ms(1, || Ok(recommender.recommend(request)?))?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times)
}

pub fn time(recommender: &Recommender) -> Result<Value> {
    let requests = requests(recommender)?;
    recommender.recommend(&requests[0])?;
    let alone = latencies(recommender, &requests)?;
    let table = to_host(recommender.model().output_table())?;
    let read_ms = median_ms(21, || Ok(machine::read(&table)))?;
    let together = rayon::broadcast(|_| latencies(recommender, &requests).map(|times| times.len()));
    let batched_ms = median_ms(3, || Ok(recommender.recommend_all(&requests)?))?;
    Ok(json!({
        "p50": alone[alone.len() / 2],
        "p99": alone[alone.len() * 99 / 100],
        "read": read_ms,
        "scaling": together.into_iter().sum::<Result<usize>>()? as f64 / alone.len() as f64,
        "batched": batched_ms / requests.len() as f64,
        "batched_gflops": (2 * table.len() * requests.len()) as f64 / batched_ms / 1e6,
    }))
}

//! A log of any size for benchmarks. It has a real log's skew, and nothing to learn.

use rand::RngExt;

use crate::{Counts, Log, Purpose, Split, Timestamp, random};

/// A seeded log with these counts, but with at least three events for each user, and no more items
/// than events.
///
/// History lengths are exponential, and items follow Zipf's law. A third of the gaps are zero, and
/// the others are spread evenly in their logarithm from a second to a year.
pub fn synthetic_log(size: Counts) -> Log {
    const YEAR: f64 = 365.0 * 86_400.0;
    let mut rng = random(0, Purpose::Synthetic, [0, 0]);
    let shares: Vec<f64> = (0..size.users).map(|_| -(1.0 - rng.random::<f64>()).ln()).collect();
    let spare = size.events.saturating_sub(Split::MIN_EVENTS * size.users) as f64;
    let scale = spare / shares.iter().sum::<f64>();
    // Every item occurs, at even distances through the log.
    let distance = (size.events / size.items.max(1)).max(1);

    let (mut log, mut given, mut events) = (Log::default(), 0.0, 0);
    for (user, share) in shares.iter().enumerate() {
        let extra = (given + share * scale).round() - f64::round(given);
        given += share * scale;
        let (user, mut second) = (user.to_string(), 0);
        for _ in 0..Split::MIN_EVENTS + extra as usize {
            let item = match events / distance {
                item if events % distance == 0 && item < size.items => item,
                _ => ((size.items + 1) as f64).powf(rng.random()) as usize - 1,
            };
            log.push(&user, &item.to_string(), Timestamp::from_micros(second * Timestamp::SECOND));
            second += if rng.random_ratio(1, 3) { 0 } else { YEAR.powf(rng.random()) as i64 };
            events += 1;
        }
    }
    log
}

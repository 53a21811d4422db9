//! Seeded generators, one for each use.
//!
//! A generator is a function of the seed and of where it is used, never of what ran before it.
//! So threads, resuming and unrelated settings change no draw.

use rand::SeedableRng;
use xxhash_rust::xxh3::xxh3_64;

/// The generator, whose output is the same on every platform.
pub type Random = rand_pcg::Pcg64Mcg;

/// What random numbers are wanted for.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// The demo log.
    Demo = 0,
    /// Initial weights.
    Weights = 1,
    /// The order of an epoch.
    Shuffle = 2,
    /// Training negatives.
    Negatives = 3,
    /// Dropout keys.
    Dropout = 4,
    /// The sampled items that a target is ranked among.
    Candidates = 5,
    /// The seed of SeTsRec's reverse model.
    ReverseModel = 6,
    /// The benchmarks' log.
    Synthetic = 7,
    /// The negatives that a whole batch shares.
    SharedNegatives = 8,
    /// Where a long history is cut into windows.
    Windows = 9,
    /// Shuffled gaps.
    Gaps = 10,
}

/// The generator for one purpose at one place, such as (step, user).
pub fn random(seed: u64, purpose: Purpose, place: [u64; 2]) -> Random {
    let words = [seed, purpose as u64, place[0], place[1]].map(u64::to_le_bytes);
    Random::seed_from_u64(xxh3_64(words.as_flattened()))
}

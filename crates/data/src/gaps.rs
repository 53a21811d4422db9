//! Taking the information out of times, to learn what it is worth.

use rand::seq::{IndexedRandom, SliceRandom};
use serde::{Deserialize, Serialize};

use crate::{Dataset, History, Purpose, random};

/// The gaps between events that a model is given. Their order is always the real one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gaps {
    /// The log's own.
    #[default]
    Real,
    /// The training gaps of all users, dealt out at random. Held-out events draw from those too.
    Shuffled,
    /// Every gap is zero.
    None,
}

impl Gaps {
    /// `dataset` with these gaps. `training` has each user's first events.
    pub(crate) fn apply(self, dataset: &Dataset, training: &[History], seed: u64) -> Dataset {
        let mut pool = match self {
            Self::Real => return dataset.clone(),
            Self::None => Vec::new(),
            Self::Shuffled => {
                let pairs = training.iter().flat_map(|history| history.events.array_windows());
                pairs.map(|[before, after]| after.time.since(before.time)).collect()
            }
        };
        pool.shuffle(&mut random(seed, Purpose::Gaps, [0, 0]));
        let mut dealt = pool.iter();
        dataset.with_gaps(|user, place| {
            let gap = match place < training[user.index()].events.len() {
                true => dealt.next(),
                false => {
                    pool.choose(&mut random(seed, Purpose::Gaps, [user.0.into(), place as u64]))
                }
            };
            gap.copied().unwrap_or(0)
        })
    }
}

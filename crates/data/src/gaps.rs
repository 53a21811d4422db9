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
    /// `dataset` with these gaps, unless they are its own. `training` gives each user's first events.
    pub(crate) fn apply<'a>(
        self,
        dataset: &Dataset,
        training: impl FnOnce() -> Vec<History<'a>>,
        seed: u64,
    ) -> Option<Dataset> {
        let training = match self {
            Self::Real => return None,
            Self::None => return Some(dataset.with_gaps(|_, _| 0)),
            Self::Shuffled => training(),
        };
        let pairs = training.iter().flat_map(|history| history.events.array_windows());
        let mut pool = Vec::from_iter(pairs.map(|[before, after]| after.time.since(before.time)));
        pool.shuffle(&mut random(seed, Purpose::Gaps, [0, 0]));
        let mut dealt = pool.iter();
        Some(dataset.with_gaps(|user, place| {
            let gap = match place < training[user.index()].events.len() {
                true => dealt.next(),
                false => {
                    pool.choose(&mut random(seed, Purpose::Gaps, [user.0.into(), place as u64]))
                }
            };
            gap.copied().unwrap_or(0)
        }))
    }
}

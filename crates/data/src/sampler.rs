//! Drawing items that a user has not had.

use std::borrow::Cow;

use rand::RngExt;
use rand_distr::Distribution;
use rand_distr::weighted::WeightedAliasIndex;

use crate::{ItemId, ItemSet, Purpose, Random, Stage, TrainingStats, UserId, random};

/// Draws training negatives in proportion to a power of their training counts.
#[derive(Clone, Debug)]
pub struct NegativeSampler {
    items: usize,
    weighted: Option<(WeightedAliasIndex<f64>, Vec<f64>)>,
    /// The sum of the items' weights, which are 1 if there are none.
    total: f64,
}

impl NegativeSampler {
    /// Every unseen item is equally likely.
    pub fn uniform(items: usize) -> Self {
        Self { items, weighted: None, total: items as f64 }
    }

    /// An unseen item's chance follows [`TrainingStats::popularity`]. Exponent 0 is uniform.
    ///
    /// # Panics
    /// If the exponent is so large, or not a number, that the weights are not finite.
    pub fn by_popularity(stats: &TrainingStats, exponent: f64) -> Self {
        let weighted = (exponent != 0.0).then(|| {
            let weights = stats.popularity(exponent);
            (WeightedAliasIndex::new(weights.clone()).expect("finite, positive weights"), weights)
        });
        let total =
            weighted.as_ref().map_or(stats.items() as f64, |(_, weights)| weights.iter().sum());
        Self { items: stats.items(), weighted, total }
    }

    /// Endless negatives for the item `next`: outside `seen`, or with `None` any other item.
    pub fn negatives(
        &self,
        next: ItemId,
        seen: Option<&ItemSet>,
        rng: &mut Random,
    ) -> impl Iterator<Item = Option<ItemId>> {
        let excluded = seen.map_or_else(|| Cow::Owned(ItemSet::from_iter([next])), Cow::Borrowed);
        std::iter::repeat_with(move || self.sample(&excluded, rng))
    }

    /// Draws `count` items from the whole catalogue, with replacement. Gives each distinct one, in
    /// order, with the logarithm of how often it came over how often it was expected to.
    pub fn shared(&self, count: usize, rng: &mut Random) -> Vec<(ItemId, f32)> {
        let nothing = ItemSet::default();
        let mut drawn: Vec<_> = (0..count).filter_map(|_| self.sample(&nothing, rng)).collect();
        drawn.sort_unstable();
        let distinct = drawn.chunk_by(ItemId::eq).map(|same| {
            let weight =
                self.weighted.as_ref().map_or(1.0, |(_, weights)| weights[same[0].index()]);
            (same[0], (same.len() as f64 * self.total / (count as f64 * weight)).ln() as f32)
        });
        distinct.collect()
    }

    /// An item outside `seen`, or `None` if the user has seen the whole catalogue.
    pub fn sample(&self, seen: &ItemSet, rng: &mut Random) -> Option<ItemId> {
        const TRIES: usize = 64;
        let unseen = self.items - seen.as_slice().len();
        if unseen == 0 {
            return None;
        }
        let Some((alias, weights)) = &self.weighted else {
            return Some(seen.nth_outside(rng.random_range(0..unseen)));
        };
        let mut draws = (0..TRIES).map(|_| ItemId(alias.sample(rng) as u32));
        draws.find(|&item| !seen.contains(item)).or_else(|| {
            // The user has seen nearly all of the weight, so the rest is walked through.
            let mut rest = (0..unseen).map(|n| seen.nth_outside(n));
            let total: f64 = rest.clone().map(|item| weights[item.index()]).sum();
            let mut left = rng.random::<f64>() * total;
            let reached = rest.clone().find(|item| {
                left -= weights[item.index()];
                left < 0.0
            });
            reached.or(rest.next_back())
        })
    }
}

/// Up to `count` distinct items outside `excluded`, drawn uniformly, for a target to be ranked
/// among. They depend on the user and the stage, and on no model, epoch or training seed.
pub fn sample_candidates(
    user: UserId,
    stage: Stage,
    excluded: &ItemSet,
    items: usize,
    count: usize,
) -> Vec<ItemId> {
    let pool = items - excluded.as_slice().len();
    let mut rng = random(0, Purpose::Candidates, [user.0.into(), u64::from(stage == Stage::Test)]);
    let drawn = rand::seq::index::sample(&mut rng, pool, count.min(pool));
    drawn.into_iter().map(|n| excluded.nth_outside(n)).collect()
}

//! Ranking held-out targets. An item that ties with the target counts as ahead of it.

use rayon::prelude::*;
use seqrec_data::{Case, ItemId, ItemSet, Stage, sample_candidates};
use seqrec_models::Model;
use serde::Serialize;

use crate::scorer::Queries;
use crate::{EvalSettings, Metrics, Ranking, ScoreError, Scorer, SeenItems};

/// Both protocols' metrics over some users.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    /// How many users.
    pub users: usize,
    /// The target among sampled unseen items.
    pub sampled: Metrics,
    /// The target among the whole catalogue, under the seen-item rule.
    pub full: Metrics,
}

/// The result of [`evaluate`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figures {
    /// Every evaluated user.
    #[serde(flatten)]
    pub all: Group,
    /// Users whose target is new to them. Present only if some targets are repeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_targets: Option<Group>,
    /// Users whose target is already in their history, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_targets: Option<Group>,
    /// Users with fewer unseen items than were to be sampled. They are ranked among all of those.
    pub users_with_small_pool: usize,
}

/// Where one user's target came, counting from 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranked {
    /// Among the sampled unseen items.
    pub sampled: usize,
    /// Among the whole catalogue, unless the seen-item rule hides it.
    pub full: Option<usize>,
    /// The best items of the whole catalogue, if they were asked for.
    pub top: Vec<ItemId>,
    score: f32,
    is_repeat: bool,
    has_small_pool: bool,
}

/// Ranks every case's target among sampled candidates and among the whole catalogue.
pub fn evaluate<M: Model>(
    scorer: &Scorer<M>,
    cases: &[Case],
    stage: Stage,
    settings: &EvalSettings,
) -> Result<Figures, ScoreError> {
    Ok(Figures::of(&rank(scorer, cases, stage, settings, 0)?))
}

/// The ranks behind [`evaluate`], each with the user's `top` best items.
pub fn rank<M: Model>(
    scorer: &Scorer<M>,
    cases: &[Case],
    stage: Stage,
    settings: &EvalSettings,
    top: usize,
) -> Result<Vec<Ranked>, ScoreError> {
    scorer.in_groups(
        cases,
        |case| &case.history,
        |cases, queries| {
            let (mut ranked, excluded) = rank_sampled(scorer, cases, &queries, stage, settings)?;
            let hidden = match settings.seen_items {
                SeenItems::Exclude => excluded,
                SeenItems::Include => {
                    cases.iter().map(|case| [case.target].into_iter().collect()).collect()
                }
            };
            rank_fully(&queries, &hidden, settings.seen_items, &mut ranked)?;
            if top > 0 {
                let seen = cases.iter().map(|case| settings.seen_items.hidden(&case.history));
                let lists = queries.best(&Vec::from_iter(seen), top.min(scorer.items()))?;
                for (user, list) in ranked.iter_mut().zip(lists) {
                    user.top = list.iter().map(|scored| scored.item).collect();
                }
            }
            Ok(ranked)
        },
    )
}

impl Figures {
    /// The means over these users.
    pub fn of(ranked: &[Ranked]) -> Self {
        let group = |keep: fn(&&Ranked) -> bool| {
            let ranked = ranked.iter().filter(keep);
            Group {
                users: ranked.clone().count(),
                sampled: Metrics::of_ranks(ranked.clone().map(|user| Some(user.sampled))),
                full: Metrics::of_ranks(ranked.map(|user| user.full)),
            }
        };
        let has_repeats = ranked.iter().any(|user| user.is_repeat);
        Self {
            all: group(|_| true),
            new_targets: has_repeats.then(|| group(|user| !user.is_repeat)),
            repeated_targets: has_repeats.then(|| group(|user| user.is_repeat)),
            users_with_small_pool: ranked.iter().filter(|user| user.has_small_pool).count(),
        }
    }
}

/// What epochs are chosen by: NDCG@10 of validation `cases`, in the ranking that `settings` name.
pub fn validation_score<M: Model>(
    scorer: &Scorer<M>,
    cases: &[Case],
    settings: &EvalSettings,
) -> Result<f64, ScoreError> {
    let metrics = match settings.choose_by {
        Ranking::Sampled => sampled_metrics(scorer, cases, Stage::Validation, settings)?,
        Ranking::Full => evaluate(scorer, cases, Stage::Validation, settings)?.all.full,
    };
    Ok(metrics.ndcg_10)
}

/// The sampled half of [`evaluate`], whose cost does not grow with the catalogue.
pub fn sampled_metrics<M: Model>(
    scorer: &Scorer<M>,
    cases: &[Case],
    stage: Stage,
    settings: &EvalSettings,
) -> Result<Metrics, ScoreError> {
    let ranked = scorer.in_groups(
        cases,
        |case| &case.history,
        |cases, queries| Ok(rank_sampled(scorer, cases, &queries, stage, settings)?.0),
    )?;
    Ok(Metrics::of_ranks(ranked.iter().map(|user| Some(user.sampled))))
}

/// Also gives what each user's candidates were drawn outside of: the seen items and the target.
fn rank_sampled<M: Model>(
    scorer: &Scorer<M>,
    cases: &[Case],
    queries: &Queries,
    stage: Stage,
    settings: &EvalSettings,
) -> Result<(Vec<Ranked>, Vec<ItemSet>), ScoreError> {
    let (wanted, catalogue) = (settings.negatives, scorer.items());
    // Only a device's large groups are worth sharing out.
    let candidates = cases.par_iter().with_min_len(256).map(|case| {
        let seen = case.history.events.iter().map(|event| event.item);
        let is_repeat = seen.clone().any(|item| item == case.target);
        let excluded: ItemSet = seen.chain([case.target]).collect();
        let mut items = sample_candidates(case.user, stage, &excluded, catalogue, wanted);
        items.push(case.target);
        (items, (is_repeat, excluded))
    });
    let (items, (repeats, excluded)): (Vec<_>, (Vec<_>, Vec<_>)) = candidates.unzip();
    let scores = queries.ranker.scores(&queries.values, &items)?;
    let ranked = scores.iter().zip(repeats).map(|(scores, is_repeat)| {
        let score = scores[scores.len() - 1];
        let sampled = scores.iter().filter(|&&other| other >= score).count();
        Ranked {
            sampled,
            full: None,
            top: Vec::new(),
            score,
            is_repeat,
            has_small_pool: scores.len() <= wanted,
        }
    });
    Ok((ranked.collect(), excluded))
}

fn rank_fully(
    queries: &Queries,
    hidden: &[ItemSet],
    seen_items: SeenItems,
    ranked: &mut [Ranked],
) -> Result<(), ScoreError> {
    let targets: Vec<f32> = ranked.iter().map(|user| user.score).collect();
    let ahead = queries.ranker.count_at_least(&queries.values, hidden, &targets)?;
    for (user, ahead) in ranked.iter_mut().zip(ahead) {
        let is_hidden = user.is_repeat && seen_items == SeenItems::Exclude;
        user.full = (!is_hidden).then_some(ahead as usize + 1);
    }
    Ok(())
}

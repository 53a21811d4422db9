//! Ranks, top-k and pseudo events, on models whose scores are known.

use burn::module::{Module, ParamId};
use burn::tensor::{Device, Tensor, TensorData};
use rand::RngExt;
use seqrec_data::*;
use seqrec_eval::*;
use seqrec_kernels::lookup;
use seqrec_models::{Model, SeTsRecSettings};

/// Scores an item by `score(last item, item)`.
#[derive(Module, Debug)]
struct Transitions {
    scores: Tensor<2>,
}

impl Transitions {
    fn new(items: u32, mut score: impl FnMut(u32, u32) -> f32) -> Self {
        let values: Vec<f32> =
            (0..items * items).map(|pair| score(pair / items, pair % items)).collect();
        Self {
            scores: Tensor::from_data(
                TensorData::new(values, [items as usize; 2]),
                &Device::flex(),
            ),
        }
    }
}

impl Model for Transitions {
    fn forward(&self, batch: &Batch) -> Tensor<2> {
        lookup(self.scores.clone(), batch.items.iter().map(|item| item.0).collect(), 1.0)
    }

    fn output_table(&self) -> Tensor<2> {
        Tensor::eye(self.scores.dims()[0], &Device::flex())
    }

    fn max_len(&self) -> usize {
        50
    }

    fn item_parameters(&self) -> Vec<ParamId> {
        Vec::new()
    }
}

fn events(pairs: &[(u32, i64)]) -> Vec<Event> {
    pairs
        .iter()
        .map(|&(item, time)| Event { item: ItemId(item), time: Timestamp::from_micros(time) })
        .collect()
}

fn case(user: u32, events: &[Event], target: u32) -> Case<'_> {
    Case { user: UserId(user), history: History::new(events), target: ItemId(target) }
}

fn figures(
    model: &Transitions,
    cases: &[Case],
    seen_items: SeenItems,
) -> Result<Figures, ScoreError> {
    evaluate(
        &Scorer::new(model, None),
        cases,
        Stage::Test,
        &EvalSettings { seen_items, ..EvalSettings::default() },
    )
}

#[test]
fn metrics_of_known_ranks() {
    let metrics = Metrics::of_ranks([1, 3, 11].into_iter().map(Some));
    assert_eq!((metrics.hr_5, metrics.hr_10, metrics.ndcg_10), (2.0 / 3.0, 2.0 / 3.0, 0.5));
    assert!((metrics.mrr - 47.0 / 99.0).abs() < 1e-15);
    let edges = Metrics::of_ranks([Some(5), Some(6), Some(10), None].into_iter());
    assert_eq!((edges.hr_5, edges.hr_10, edges.ndcg_5), (0.25, 0.75, 0.25 / 6f64.log2()));
}

#[test]
fn a_constant_scorer_comes_last_and_every_user_is_counted() {
    let history = events(&[(0, 0)]);
    let cases: Vec<_> = (0..10_001).map(|user| case(user, &history, 1 + user % 119)).collect();
    let all = figures(&Transitions::new(120, |_, _| 1.0), &cases, SeenItems::Exclude).unwrap().all;
    assert_eq!((all.users, all.sampled.hr_10, all.full.hr_10), (10_001, 0.0, 0.0));
    assert!(
        (all.sampled.mrr - 1.0 / 101.0).abs() < 1e-12 && (all.full.mrr - 1.0 / 119.0).abs() < 1e-12
    );
}

#[test]
fn a_nan_score_or_an_empty_history_is_an_error() {
    let history = events(&[(0, 0)]);
    let broken = Transitions::new(20, |_, item| if item == 7 { f32::NAN } else { 0.0 });
    assert_eq!(
        figures(&broken, &[case(0, &history, 1)], SeenItems::Exclude),
        Err(ScoreError::NotFinite)
    );
    let top =
        Scorer::new(&broken, None).top_k(&[History::new(&history)], 3, |_| ItemSet::default());
    assert_eq!(top, Err(ScoreError::NotFinite));
    assert_eq!(
        figures(&broken, &[case(0, &[], 1)], SeenItems::Exclude),
        Err(ScoreError::EmptyHistory)
    );
}

#[test]
fn a_repeated_target_follows_the_seen_item_rule_and_is_counted() {
    // Item 0 is best, then 1, and so on. One user repeats 0 after (0, 1), and one moves on to 2.
    let (model, history) =
        (Transitions::new(30, |_, item| -(item as f32)), events(&[(0, 0), (1, 1)]));
    let cases = [case(0, &history, 0), case(1, &history, 2)];
    for (rule, repeated_mrr, new_mrr) in
        [(SeenItems::Exclude, 0.0, 1.0), (SeenItems::Include, 1.0, 1.0 / 3.0)]
    {
        let figures = figures(&model, &cases, rule).unwrap();
        let (repeated, new) = (figures.repeated_targets.unwrap(), figures.new_targets.unwrap());
        assert_eq!(
            (repeated.users, repeated.full.mrr, new.users, new.full.mrr),
            (1, repeated_mrr, 1, new_mrr)
        );
        assert_eq!((figures.all.sampled.mrr, figures.users_with_small_pool), (1.0, 2));
    }
}

#[test]
fn top_k_and_full_ranks_agree_with_sorting() {
    const ITEMS: u32 = 700;
    let mut rng = random(1, Purpose::Demo, [0, 0]);
    // Few distinct scores, so that there are many ties.
    let scores: Vec<f32> = (0..ITEMS * ITEMS).map(|_| rng.random_range(-60..60) as f32).collect();
    let prior: Vec<f32> = (0..ITEMS).map(|item| (item % 3) as f32).collect();
    let raw = |last: u32, item: u32| scores[(last * ITEMS + item) as usize];
    let scorer = Scorer::new(&Transitions::new(ITEMS, raw), Some(prior.clone()));
    let logs: Vec<_> =
        (0..150).map(|_| events(&[0; 9].map(|time| (rng.random_range(0..ITEMS), time)))).collect();
    let histories: Vec<_> = logs.iter().map(|events| History::new(events)).collect();

    let sorted = |history: &History| {
        let score = |item: ItemId| raw(history.events[8].item.0, item.0) + prior[item.index()];
        let unseen = (0..ITEMS).map(ItemId).filter(|&item| !history.seen().contains(item));
        let mut all: Vec<_> = unseen.map(|item| ScoredItem { item, score: score(item) }).collect();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all
    };
    let sorted: Vec<_> = histories.iter().map(sorted).collect();
    for k in [0, 1, 10, 400, usize::MAX] {
        let lists = scorer.top_k(&histories, k, |user| histories[user].seen()).unwrap();
        assert!(
            lists.iter().zip(&sorted).all(|(list, all)| list[..] == all[..k.min(all.len())]),
            "k = {k}"
        );
    }

    let cases: Vec<_> =
        (0..150).map(|user| case(user as u32, &logs[user], sorted[user][user].item.0)).collect();
    let ranks = sorted
        .iter()
        .enumerate()
        .map(|(user, all)| Some(all.partition_point(|other| other.score >= all[user].score)));
    let figures = evaluate(&scorer, &cases, Stage::Test, &EvalSettings::default()).unwrap();
    assert_eq!(figures.all.full, Metrics::of_ranks(ranks));
    assert_eq!((figures.repeated_targets, figures.users_with_small_pool), (None, 0));
}

#[test]
fn hidden_items_go_before_the_best_are_chosen() {
    let (model, history) = (Transitions::new(50, |_, item| item as f32), events(&[(1, 0)]));
    let all_but_two = |_| (0..50).filter(|item| ![0, 2].contains(item)).map(ItemId).collect();
    let top = Scorer::new(&model, None).top_k(&[History::new(&history)], 10, all_but_two).unwrap();
    assert_eq!(top[0].iter().map(|scored| scored.item.0).collect::<Vec<_>>(), [2, 0]);
}

#[test]
fn short_histories_get_the_right_pseudo_items_and_times() {
    // Before an item comes the nearest smaller one, and never a larger one.
    let reverse =
        Transitions::new(
            12,
            |later, item| if item < later { item as f32 } else { -(item as f32) - 1.0 },
        );
    let mut stats = TrainingStats::fit(&[], 12);
    stats.item_counts = vec![0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 0, 0];
    let settings = SeTsRecSettings { pseudo_items: 3, short_below: 5, ..Default::default() };
    let logs = [
        events(&[(9, 100), (11, 100), (7, 107), (0, 110)]),
        events(&[(5, 100)]),
        events(&[(3, 0), (4, 0), (5, 0), (7, 30)]),
        events(&[(9, 1), (9, 2), (9, 3), (9, 4), (9, 5)]),
    ];
    let mut histories: Vec<_> = logs.iter().map(|events| History::new(events)).collect();
    Augmenter::new(&reverse, &stats, &settings).augment(&mut histories).unwrap();

    // 7 is seen and 6 is unknown to the reverse model. The mean gap is 10/3, rounded down each time.
    assert_eq!(histories[0].pseudo, events(&[(4, 90), (5, 94), (8, 97)]));
    // One event has no mean gap.
    assert_eq!(histories[1].pseudo, events(&[(7, 100), (3, 100), (4, 100)]));
    // Only two known items are left, and times may be negative.
    assert_eq!(histories[2].pseudo, events(&[(9, -20), (8, -10)]));
    assert_eq!(histories[3].pseudo, []);
    assert_eq!(histories[1].seen().as_slice(), [ItemId(5)]);
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(4),
        failure_persistence: None,
        ..Default::default()
    })]

    /// With so few different scores, most are tied.
    #[test]
    fn top_k_is_the_start_of_a_stable_sort_of_what_is_allowed_and_not_hidden(
        items in proptest::collection::vec((-3..3_i8, proptest::bool::weighted(0.7), proptest::bool::weighted(0.2)), 1..150),
        k in 0..160_usize,
    ) {
        let chosen = |test: fn(&(i8, bool, bool)) -> bool| -> ItemSet {
            (0..).map(ItemId).zip(&items).filter(|(_, item)| test(item)).map(|(id, _)| id).collect()
        };
        let model = Transitions::new(items.len() as u32, |_, item| items[item as usize].0.into());
        let scorer = Scorer::new(&model, None).restricted_to(&chosen(|item| item.1));
        let found = scorer.top_k(&[History::new(&events(&[(0, 0)]))], k, |_| chosen(|item| item.2)).unwrap();

        let mut expected = chosen(|item| item.1 && !item.2).as_slice().to_vec();
        expected.sort_by_key(|item| -items[item.index()].0);
        expected.truncate(k);
        assert_eq!(Vec::from_iter(found[0].iter().map(|scored| scored.item)), expected);
    }
}

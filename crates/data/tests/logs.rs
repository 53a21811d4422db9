//! From rows to histories, splits, fitted constants, batches and samples.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use seqrec_data::*;

const SECOND: i64 = Timestamp::SECOND;

fn filtered<U: ToString, I: ToString>(
    rows: impl IntoIterator<Item = (U, I, i64)>,
    filter: &Filter,
) -> Result<Dataset, EmptyDataset> {
    let mut log = Log::default();
    for (user, item, second) in rows {
        log.push(&user.to_string(), &item.to_string(), Timestamp::from_seconds(second).unwrap());
    }
    log.into_dataset(filter)
}

fn dataset<U: ToString, I: ToString>(rows: impl IntoIterator<Item = (U, I, i64)>) -> Dataset {
    filtered(rows, &Filter::default()).unwrap()
}

fn names<'a>(dataset: &'a Dataset, events: &[Event]) -> Vec<&'a str> {
    events.iter().map(|event| dataset.items().name(event.item)).collect()
}

fn events(seconds: &[i64]) -> Vec<Event> {
    let event = |(&second, item)| Event {
        item: ItemId(item),
        time: Timestamp::from_micros(second * SECOND),
    };
    seconds.iter().zip(0..).map(event).collect()
}

fn set(items: impl IntoIterator<Item = u32>) -> ItemSet {
    items.into_iter().map(ItemId).collect()
}

#[test]
fn times_one_second_apart_sort_rightly_at_todays_dates() {
    let data =
        dataset([("u", "c", 1_700_000_003), ("u", "a", 1_700_000_001), ("u", "b", 1_700_000_002)]);
    assert_eq!(names(&data, data.history(UserId(0))), ["a", "b", "c"]);
}

#[test]
fn of_forty_events_in_one_second_the_last_row_is_the_test_target() {
    let data = dataset((0..40).map(|row| ("u", (row * 7) % 40, 5)));
    let target = |stage| data.items().name(LeaveOneOut::new(&data).cases(stage)[0].target);
    assert_eq!([target(Stage::Validation), target(Stage::Test)], ["26", "33"]);
}

#[test]
fn ids_come_back_unchanged() {
    let ids = ["0", "007", "7", "NA", "9007199254740993", "9007199254740992", "雪だるま", " 7"];
    let data = dataset(ids.iter().zip(0..).map(|(id, second)| (id, id, second)));
    assert_eq!(data.counts(), Counts { events: 8, users: 8, items: 8 });
    for id in ids {
        assert_eq!(names(&data, data.history(data.users().get(id).unwrap())), [id]);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_order_of_rows_with_distinct_times_changes_nothing(
        mut rows in prop::collection::vec((0..9, 0..20), 1..80)
            .prop_map(|pairs| pairs.into_iter().zip(0i64..).map(|((u, i), t)| (u, i, t)).collect::<Vec<_>>())
            .prop_shuffle(),
    ) {
        let shuffled = dataset(rows.clone());
        rows.sort_by_key(|row| row.2);
        let sorted = dataset(rows.clone());
        prop_assert!(shuffled.histories().eq(sorted.histories()));
        prop_assert_eq!(shuffled.fingerprint(), sorted.fingerprint());
        rows[0].2 -= 1;
        prop_assert_ne!(dataset(rows).fingerprint(), sorted.fingerprint());
    }

    #[test]
    fn the_split_puts_every_event_in_one_place(rows in prop::collection::vec((0..9, 0..20, 0i64..9), 1..60)) {
        let data = dataset(rows);
        let split = LeaveOneOut::new(&data);
        let (validation, test) = (split.cases(Stage::Validation), split.cases(Stage::Test));
        for ((user, events), training) in data.histories().zip(split.training()) {
            let cases: Vec<_> = validation.iter().chain(&test).filter(|case| case.user == user).collect();
            prop_assert_eq!(cases.len(), if events.len() < 3 { 0 } else { 2 });
            prop_assert_eq!(training.events, &events[..events.len() - cases.len()]);
            for (case, place) in cases.iter().zip(training.len()..) {
                prop_assert_eq!((case.history.events, case.target), (&events[..place], events[place].item));
            }
        }
    }

    #[test]
    fn candidates_are_distinct_unseen_and_repeatable(
        excluded in prop::collection::vec(0u32..150, 0..120).prop_map(set),
        user in 0u32..1000,
    ) {
        let draw = |user, stage| sample_candidates(UserId(user), stage, &excluded, 150, 100);
        let drawn = draw(user, Stage::Test);
        let pool = 150 - excluded.as_slice().len();
        prop_assert_eq!(drawn.iter().collect::<HashSet<_>>().len(), pool.min(100));
        prop_assert_eq!(drawn.len(), pool.min(100));
        prop_assert!(drawn.iter().all(|&item| item.0 < 150 && !excluded.contains(item)));
        prop_assert_eq!(&drawn, &draw(user, Stage::Test));
        prop_assert_ne!(&drawn, &draw(user, Stage::Validation));
        prop_assert_ne!(&drawn, &draw(user + 1, Stage::Test));
    }
}

#[test]
fn one_pass_and_a_core_differ() {
    // Dropping the rare item leaves `c` with one event, which only a second pass sees.
    let rows = [
        ("a", "x", 1),
        ("a", "y", 2),
        ("b", "x", 1),
        ("b", "y", 2),
        ("c", "x", 1),
        ("c", "rare", 2),
    ];
    let counts = |iterate| {
        filtered(rows, &Filter { min_events: 2, iterate, ..Filter::default() }).unwrap().counts()
    };
    assert_eq!(counts(false), Counts { events: 5, users: 3, items: 2 });
    assert_eq!(counts(true), Counts { events: 4, users: 2, items: 2 });
}

#[test]
fn userbehaviors_filter_drops_bad_times_then_lengths_then_later_users() {
    let filter = Filter { max_users: Some(2), ..KnownDataset::UserBehavior.filter() };
    let (start, end) = (filter.from.unwrap(), filter.until.unwrap());
    let mut rows = vec![(1, 0, start - 1), (1, 0, end), (1, 0, -5)];
    for (user, length) in [(1, 19), (100, 20), (2, 301), (30, 300), (4, 20)] {
        rows.extend((0..length).map(|n| (user, user * 1000 + n, start + n)));
    }
    let data = filtered(rows, &filter).unwrap();
    assert_eq!(data.users().names().collect::<Vec<_>>(), ["4", "30"]);
    assert_eq!(data.counts(), Counts { events: 320, users: 2, items: 320 });
}

#[test]
fn a_filter_that_leaves_nothing_says_so() {
    let error =
        filtered([("u", "i", 1)], &Filter { min_events: 9, ..Filter::default() }).unwrap_err();
    assert!(
        error.to_string().contains("1 events, 1 users, 1 items")
            && error.to_string().contains("min_events=9")
    );
}

#[test]
fn constants_come_from_real_events() {
    let (long, short) = (events(&[0, 10, 10, 30, 130]), events(&[1000, 1040]));
    let with_pseudo = History { pseudo: events(&[-9000]), ..History::new(&short) };
    let stats = TrainingStats::fit(&[History::new(&long), with_pseudo], 6);
    assert_eq!(stats.item_counts, [2, 2, 1, 1, 1, 0]);
    assert_eq!(stats.time_scales.longest_span, 130e6);
    assert_eq!(stats.time_scales.longest_gap, 100e6);
    // The positive gaps are 10, 20, 40 and 100, and the 90th percentile is 70% of the last step.
    assert!((stats.time_scales.long_gap - 82e6).abs() < 1e-3);
}

#[test]
fn time_features_restart_inside_each_window() {
    let (cut, real) = (events(&[0, 1, 100, 100, 160, 180]), events(&[50, 50, 90]));
    let batch = Batch::of(
        &[History::new(&cut), History { pseudo: events(&[48]), ..History::new(&real) }],
        4,
    );
    let seconds = |values: Vec<i64>| values.iter().map(|value| value / SECOND).collect::<Vec<_>>();
    assert_eq!(batch.windows().collect::<Vec<_>>(), [0..4, 4..8]);
    assert_eq!(seconds(batch.elapsed()), [0, 0, 60, 80, 0, 2, 2, 42]);
    assert_eq!(seconds(batch.gaps()), [0, 0, 60, 20, 0, 2, 0, 40]);
    // The gap from the pseudo event sets no unit.
    assert_eq!(
        seconds(batch.smallest_gaps()),
        [86_400, 86_400, 60, 20, 86_400, 86_400, 86_400, 40]
    );
}

#[test]
fn a_batch_holds_its_events_and_no_padding() {
    let three = events(&[1, 2, 3]);
    let batch = Batch::of(&[History::new(&three)], 4000);
    assert_eq!((batch.items.len(), batch.times().len()), (3, 3));
    assert_eq!(batch.positions(4000), [3997, 3998, 3999]);
}

fn stats(item_counts: &[u32]) -> TrainingStats {
    TrainingStats { item_counts: item_counts.to_vec(), ..TrainingStats::fit(&[], 0) }
}

#[test]
fn negatives_follow_their_distribution() {
    let cases: [(&[u32], f64, [f64; 5]); 4] = [
        (&[16, 99, 4, 0, 9], 0.0, [1.0, 0.0, 1.0, 1.0, 1.0]),
        (&[16, 99, 4, 0, 9], 0.5, [4.0, 0.0, 2.0, 1.0, 3.0]),
        (&[16, 99, 4, 0, 9], 1.0, [16.0, 0.0, 4.0, 1.0, 9.0]),
        // The seen item has nearly all the weight, so redrawing gives up.
        (&[16, 4_000_000_000, 4, 0, 9], 1.0, [16.0, 0.0, 4.0, 1.0, 9.0]),
    ];
    for (counts, exponent, weights) in cases {
        let sampler = NegativeSampler::by_popularity(&stats(counts), exponent);
        let (mut rng, seen, mut drawn) =
            (random(1, Purpose::Negatives, [0, 0]), set([1]), [0.0; 5]);
        (0..50_000).for_each(|_| drawn[sampler.sample(&seen, &mut rng).unwrap().index()] += 1.0);
        for (drawn, weight) in drawn.iter().zip(weights) {
            let expected = 50_000.0 * weight / weights.iter().sum::<f64>();
            assert!(
                (drawn - expected).abs() <= 4.0 * expected.sqrt(),
                "{drawn} for {expected} at {exponent}"
            );
        }
    }
}

#[test]
fn candidates_are_uniform() {
    let mut drawn = [0.0f64; 40];
    for user in 0..6000 {
        let candidates = sample_candidates(UserId(user), Stage::Test, &set(10..20), 40, 10);
        candidates.iter().for_each(|item| drawn[item.index()] += 1.0);
    }
    assert!(
        drawn[..10].iter().chain(&drawn[20..]).all(|count| (count - 2000.0).abs() < 150.0),
        "{drawn:?}"
    );
}

#[test]
fn a_user_who_has_seen_everything_gets_no_negative() {
    for exponent in [0.0, 1.0] {
        let sampler = NegativeSampler::by_popularity(&stats(&[5, 5, 5]), exponent);
        let mut rng = random(1, Purpose::Negatives, [0, 0]);
        assert_eq!(sampler.sample(&set(0..3), &mut rng), None);
        assert_eq!(sampler.sample(&set([0, 2]), &mut rng), Some(ItemId(1)));
    }
}

#[test]
fn the_demos_next_item_follows_the_time_so_far() {
    let data = demo_log().into_dataset(&Filter::default()).unwrap();
    for (_, events) in data.histories() {
        assert_eq!(History::new(events).seen().as_slice().len(), events.len());
        for pair in events.windows(2) {
            let stage = 1 + pair[0].time.since(events[0].time) / Timestamp::DAY / 20;
            let name = data.items().name(pair[1].item);
            assert_eq!(name.trim_matches(|c: char| !c.is_ascii_digit()), stage.to_string());
        }
    }
}

#[test]
fn order_and_duplicates_hold_across_more_than_a_million_rows() {
    let ids: Vec<_> = (0..1100).map(|n| n.to_string()).collect();
    let pair = |n: usize| (&ids[n % 1000], &ids[n / 1000 % 1100]);
    let log = Log::without_times((0..1_200_000).map(pair));
    let data = log.into_dataset(&Filter { drop_duplicates: true, ..Filter::default() }).unwrap();
    assert_eq!(data.counts().events, 1_100_000);
    assert_eq!(names(&data, data.history(UserId(999))), ids);
}

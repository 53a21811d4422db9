//! Splits, and the audit.

mod seeded;

use proptest::prelude::*;
use seqrec_data::*;

fn dataset<U: ToString, I: ToString>(rows: impl IntoIterator<Item = (U, I, i64)>) -> Dataset {
    let rows = rows
        .into_iter()
        .map(|(user, item, second)| (user.to_string(), item.to_string(), at(second)));
    rows.collect::<Log>().into_dataset(&Filter::default()).unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_seconds(second).unwrap()
}

/// Each case as `user: history > target`.
fn written(parts: &Parts, stage: Stage) -> Vec<String> {
    let cases = parts.cases(stage).0.into_iter().map(|case| {
        let history: String =
            case.history.iter().map(|event| parts.items().name(event.item)).collect();
        format!(
            "{}: {history} > {}",
            parts.dataset().users().name(case.user),
            parts.items().name(case.target)
        )
    });
    cases.collect()
}

#[test]
fn a_split_by_time_counts_new_users_and_items_and_puts_a_boundary_event_in_the_later_period() {
    let old =
        [("old", "a", 1), ("old", "b", 9), ("old", "a", 10), ("old", "z", 20), ("old", "b", 21)];
    let others = [
        ("gone", "a", 2),
        ("new", "a", 20),
        ("new", "b", 22),
        ("one", "a", 25),
        ("odd", "a", 3),
        ("odd", "y", 30),
    ];
    let data = dataset(old.into_iter().chain(others));
    let parts = Parts::new(&data, Split::by_time(&data, Some(at(10)), Some(at(20))).unwrap());
    assert_eq!(Vec::from_iter(parts.items().names()), ["a", "b"]);
    assert_eq!(written(&parts, Stage::Validation), ["old: ab > a"]);
    assert_eq!(written(&parts, Stage::Test), ["new: a > b", "old: aba > b"]);
    let Coverage {
        users_without_target,
        users_too_short,
        users_with_unknown_target,
        new_users,
        new_items,
        ..
    } = parts.cases(Stage::Test).1;
    assert_eq!(
        [users_without_target, users_too_short, users_with_unknown_target, new_users, new_items],
        [1, 1, 1, 2, 2]
    );

    let later = parts.with_trained_until(Some(at(21)));
    assert_eq!(written(&later, Stage::Test), ["new: a > b"]);
    assert_eq!(later.cases(Stage::Test).1.users_with_trained_target, 1);
}

#[test]
fn a_period_with_no_event_is_refused() {
    let data = dataset((0..30).map(|n| (n % 3, n, 5)));
    assert!(
        Split::by_time(&data, None, None).unwrap_err().to_string().contains("no training event")
    );
}

#[test]
fn another_catalogue_never_promotes_an_earlier_event_to_target() {
    let catalogue = dataset([(0, "a", 0), (0, "b", 0)]);
    let data = dataset(
        [(1, "a"), (1, "b"), (1, "a"), (1, "x"), (2, "a"), (2, "x"), (2, "b")]
            .map(|(user, item)| (user, item, 0)),
    );
    let parts = Parts::with_catalogue(&data, Split::LeaveOneOut, catalogue.items());
    assert_eq!(written(&parts, Stage::Test), ["2: a > b"]);
    assert_eq!(written(&parts, Stage::Validation), ["1: ab > a"]);
}

#[test]
fn the_audit_measures_and_explains() {
    const DAY: i64 = 86_400;
    let start = 19_000 * DAY;
    let ann = [("a", 0), ("b", 1), ("c", 2), ("d", 2)]
        .map(|(item, day)| ("ann", item, start + day * DAY));
    let bob = [("a", 0), ("a", 0), ("b", 9), ("a", 50)]
        .map(|(item, day)| ("bob", item, start + day * DAY));
    let data =
        dataset([&ann[..], &bob, &[("cy", "a", 0), ("cy", "b", start + 900 * DAY)]].concat());
    let audit = Audit::of(&data, Split::LeaveOneOut, 50, at(start + 100 * DAY));

    let counts = |bars: &[Bar]| Vec::from_iter(bars.iter().map(|bar| bar.count));
    assert_eq!(counts(&audit.history_lengths), [0, 1, 2, 0, 0, 0, 0, 0, 0]);
    assert_eq!(counts(&audit.gaps), [2, 0, 0, 0, 0, 2, 1, 1, 1]);
    assert_eq!([audit.tied_times, audit.duplicates, audit.repeated_items], [0.2, 0.1, 0.2]);
    assert_eq!([audit.tied_test_targets, audit.repeated_test_targets], [0.5, 0.5]);
    assert_eq!((audit.time_resolution, audit.implausible_times), (Some("day"), 2));
    let findings = audit.findings.join("\n");
    assert!(
        findings.contains("50% of test targets share a time with the event before them"),
        "{findings}"
    );
    assert!(findings.contains("2 events are from before 1990 or in the future"), "{findings}");
}

proptest! {
    #![proptest_config(seeded::cases(500))]

    #[test]
    fn training_ends_before_validation_and_every_user_is_counted_once(
        rows in prop::collection::vec((0..12, 0..15, 0..40_i64), 1..120),
        is_by_time: bool,
    ) {
        let data = dataset(rows);
        let Ok(split) = (if is_by_time { Split::by_time(&data, None, None) } else { Ok(Split::LeaveOneOut) }) else { return Ok(()) };
        let parts = Parts::new(&data, split);
        let training = parts.training();
        for stage in [Stage::Validation, Stage::Test] {
            let (cases, left) = parts.cases(stage);
            let left_out = left.users_without_target + left.users_too_short + left.users_with_unknown_target;
            prop_assert_eq!(cases.len() + left_out, data.users().len());
            for case in cases {
                let events = data.history(case.user);
                let place = split.target(events, stage).unwrap();
                prop_assert_eq!(parts.items().name(case.target), data.items().name(events[place].item));
                prop_assert!(place >= training[case.user.index()].len());
                prop_assert!(case.history.events.starts_with(training[case.user.index()].events));
                let known = events[..place].iter().filter(|event| parts.items().get(data.items().name(event.item)).is_some());
                prop_assert_eq!(case.history.len(), known.count());
                if let Split::ByTime { validation_from, test_from } = split {
                    prop_assert!(events[place].time >= validation_from);
                    prop_assert_eq!(events[place].time >= test_from, stage == Stage::Test);
                }
            }
        }
        if let Split::ByTime { validation_from, .. } = split {
            let early = data.histories().flat_map(|(_, events)| events).filter(|event| event.time < validation_from);
            prop_assert_eq!(training.iter().map(History::len).sum::<usize>(), early.count());
            prop_assert!(TrainingStats::fit(&training, parts.items().len()).item_counts.iter().all(|&count| count > 0));
        }
    }
}

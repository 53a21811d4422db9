//! What a dataset is like.

mod findings;

use serde::Serialize;

use crate::{Dataset, Event, ItemId, Split, Stage, Timestamp};

const SECOND: i64 = Timestamp::SECOND;
const DAY: i64 = Timestamp::DAY;
/// Logs are younger than 1990.
const EARLIEST_PLAUSIBLE: Timestamp = Timestamp::from_micros(631_152_000 * SECOND);

/// Each bar's label, and the value that starts the next one.
const LENGTHS: [(&str, i64); 9] = [
    ("1", 2),
    ("2", 3),
    ("3-4", 5),
    ("5-9", 10),
    ("10-19", 20),
    ("20-49", 50),
    ("50-99", 100),
    ("100-499", 500),
    ("500+", i64::MAX),
];
const GAPS: [(&str, i64); 9] = [
    ("0", 1),
    ("under 1 s", SECOND),
    ("under 1 min", 60 * SECOND),
    ("under 1 h", 3600 * SECOND),
    ("under 1 day", DAY),
    ("under 1 week", 7 * DAY),
    ("under 30 days", 30 * DAY),
    ("under 1 year", 365 * DAY),
    ("longer", i64::MAX),
];
const RESOLUTIONS: [(&str, i64); 5] = [
    ("day", DAY),
    ("hour", 3600 * SECOND),
    ("minute", 60 * SECOND),
    ("second", SECOND),
    ("millisecond", 1000),
];

/// One bar of a histogram.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Bar {
    /// The values that it covers.
    pub label: &'static str,
    /// How many there are.
    pub count: usize,
}

/// Measurements of a dataset after its filter. Shares are between 0 and 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// Users by their number of events.
    pub history_lengths: Vec<Bar>,
    /// The middle user's number of events.
    pub median_length: usize,
    /// The times between a user's consecutive events. Empty if the log has no times.
    pub gaps: Vec<Bar>,
    /// The earliest and the latest time, in ISO 8601.
    pub time_span: Option<[String; 2]>,
    /// The largest unit that every time is a whole number of, counted from the earliest.
    pub time_resolution: Option<&'static str>,
    /// The share of events that have the time of their user's event before.
    pub tied_times: f64,
    /// That share among the test targets.
    pub tied_test_targets: f64,
    /// The share of events whose user, item and time are those of an earlier one.
    pub duplicates: f64,
    /// The share of events whose user has had their item before.
    pub repeated_items: f64,
    /// That share among the test targets.
    pub repeated_test_targets: f64,
    /// Events from before 1990, or from after tomorrow.
    pub implausible_times: usize,
    /// The share of users with no test target.
    pub users_without_target: f64,
    /// The share of items with under five events.
    pub rare_items: f64,
    /// The share of events that the most popular hundredth of the items have.
    pub top_items_share: f64,
    /// What these mean for the results, in sentences.
    pub findings: Vec<String>,
}

fn histogram(bars: &[(&'static str, i64)], values: impl Iterator<Item = i64>) -> Vec<Bar> {
    let mut counted: Vec<_> = bars.iter().map(|&(label, _)| Bar { label, count: 0 }).collect();
    for value in values {
        counted[bars.partition_point(|&(_, end)| end <= value).min(bars.len() - 1)].count += 1;
    }
    counted
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// A share as a percentage that is 0% or 100% only if it is exactly that.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        small if small > 0.0 && small < 0.1 => "under 0.1%".to_owned(),
        large if large > 99.5 && large < 100.0 => "over 99%".to_owned(),
        few if few > 0.0 && few < 9.95 => format!("{few:.1}%"),
        many => format!("{many:.0}%"),
    }
}

fn duplicates(events: &[Event]) -> usize {
    let tied = events.chunk_by(|a, b| a.time == b.time).filter(|tied| tied.len() > 1);
    tied.map(|tied| tied.len() - crate::History::new(tied).seen().as_slice().len()).sum()
}

impl Audit {
    /// Audits `dataset` for a model that reads `max_len` events, at the time `now`.
    pub fn of(dataset: &Dataset, split: Split, max_len: usize, now: Timestamp) -> Self {
        let (counts, has_times) = (dataset.counts(), !dataset.origin().lacks_times);
        let histories = dataset.histories().map(|(_, events)| events);
        let mut lengths: Vec<_> = histories.clone().map(<[Event]>::len).collect();
        lengths.sort_unstable();
        let mut per_item = vec![0; counts.items];
        histories.clone().flatten().for_each(|event| per_item[event.item.index()] += 1);
        per_item.sort_unstable();

        let timed = histories.clone().filter(|_| has_times);
        let times = timed.clone().flatten().map(|event| event.time);
        let span = times.clone().min().zip(times.clone().max());
        let pairs = timed.clone().flat_map(|events| events.windows(2));
        let gaps = histogram(&GAPS, pairs.map(|pair| pair[1].time.since(pair[0].time)));
        let plausible =
            EARLIEST_PLAUSIBLE..=Timestamp::from_micros(now.micros().saturating_add(DAY));
        let targets = histories.filter_map(|events| {
            let place = split.target(events, Stage::Test)?;
            Some((&events[..place], events[place]))
        });
        let target_count = targets.clone().count();
        let target_share = |test: fn(&[Event], ItemId, Timestamp) -> bool| {
            let passing =
                targets.clone().filter(|(before, target)| test(before, target.item, target.time));
            share(passing.count(), target_count)
        };

        let mut audit = Self {
            history_lengths: histogram(&LENGTHS, lengths.iter().map(|&length| length as i64)),
            median_length: lengths[lengths.len() / 2],
            time_span: span.map(|(first, last)| [first.to_string(), last.to_string()]),
            time_resolution: span.map(|(first, _)| {
                let divides =
                    |(_, unit): &(_, i64)| times.clone().all(|time| time.since(first) % unit == 0);
                RESOLUTIONS.into_iter().find(divides).map_or("microsecond", |(name, _)| name)
            }),
            tied_times: share(gaps[0].count, counts.events),
            tied_test_targets: match has_times {
                true => target_share(|before, _, time| {
                    before.last().is_some_and(|last| last.time == time)
                }),
                false => 0.0,
            },
            gaps: if has_times { gaps } else { Vec::new() },
            duplicates: share(timed.map(duplicates).sum(), counts.events),
            repeated_items: dataset.repeat_share(),
            repeated_test_targets: target_share(|before, item, _| {
                before.iter().any(|event| event.item == item)
            }),
            implausible_times: times.filter(|time| !plausible.contains(time)).count(),
            users_without_target: share(counts.users - target_count, counts.users),
            rare_items: share(per_item.partition_point(|&events| events < 5), counts.items),
            top_items_share: share(
                per_item.iter().rev().take(counts.items.div_ceil(100)).sum(),
                counts.events,
            ),
            findings: Vec::new(),
        };
        let unread =
            lengths.iter().map(|length| length.saturating_sub(max_len.saturating_add(3))).sum();
        audit.findings = audit.explain(dataset, split, share(unread, counts.events));
        audit
    }
}

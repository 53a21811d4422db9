//! What a dataset is like, and what that means for results on it.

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

fn is_placeholder(id: &&str) -> bool {
    ["null", "\\n", "na", "n/a", "#n/a", "nan", "none", "undefined", "(not set)"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(id))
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

    /// `unread` is the share of events that come before their user's last training window.
    fn explain(&self, dataset: &Dataset, split: Split, unread: f64) -> Vec<String> {
        let counts = dataset.counts();
        let dropped = 1.0 - share(counts.events, dataset.unfiltered().events);
        let is_rounded =
            |id: &&str| id.contains("E+") && id.replace(',', ".").parse::<f64>().is_ok();
        let rounded = dataset.users().names().chain(dataset.items().names()).find(is_rounded);
        let without_target = match split {
            Split::LeaveOneOut => "of users have under 3 events, so they are not evaluated",
            _ => "of users have no event in the test period, so they are not evaluated",
        };
        let shares = [
            (
                dropped,
                0.2,
                "of the events are dropped by the filter, and the results say nothing of those",
            ),
            (self.users_without_target, 0.01, without_target),
            (
                self.tied_test_targets,
                0.01,
                "of test targets share a time with the event before them, so file order decides them",
            ),
            (
                self.duplicates,
                0.001,
                "of events are exact duplicates, which are easy to predict and raise the figures if seen items are included; if they are a fault of the export, --set data.drop_duplicates=true",
            ),
            (
                self.repeated_test_targets,
                0.01,
                "of test targets are items that their user has had before; where seen items are excluded these are misses, so they are also reported apart",
            ),
            (
                self.rare_items,
                0.25,
                "of items have under 5 events, so little can be learnt about them; --set data.min_item_events=5 drops them",
            ),
            (
                if counts.items >= 100 { self.top_items_share } else { 0.0 },
                0.25,
                "of events are of the top 1% of items, so compare any model with --model pop",
            ),
            (
                unread,
                0.25,
                "of events come before their user's last training window, and are not trained on; a larger model.max_len reads more",
            ),
        ];
        let others = [
            dataset.origin().lacks_times.then(|| {
                "The log has no times, so file order is taken for time order, and only the models that read no time can be trained".to_owned()
            }),
            match self.implausible_times {
                0 => None,
                all if all == counts.events => Some("No time is a plausible date. That does no harm if they count from a start of their own; otherwise check --time-col and --time-format".to_owned()),
                some => Some(format!("{some} events are from before 1990 or in the future. They are misplaced in their histories and stretch the time scales; data.from and data.until drop them")),
            },
            rounded.map(|id| format!("Ids such as {id:?} look rounded by a spreadsheet, which merges different ids; export that column again as text")),
            (dataset.origin().runs_backwards && self.tied_times > 0.0).then(|| {
                "The file runs from the latest event to the earliest, so events with equal times are probably taken backwards; --newest-first turns them round".to_owned()
            }),
            dataset.users().names().chain(dataset.items().names()).find(is_placeholder).map(|id| {
                format!("The id {id:?} may stand for a missing value, and is taken as one user or item; --keep COLUMN!=VALUE drops its rows")
            }),
            dataset.histories().find(|(_, events)| counts.users >= 100 && events.len() * 10 > counts.events).map(|(user, events)| {
                let (id, share) = (dataset.users().name(user), percent(share(events.len(), counts.events)));
                format!("The user {id:.60?} has {share} of the events. If that is a robot or everyone who was not logged in, data.max_events drops it")
            }),
            dataset.items().names().all(|id| id.ends_with(".0")).then(|| {
                "Every item id ends in .0, as when pandas stores whole numbers as floats. Ids are text, so 7.0 will not match a 7 elsewhere".to_owned()
            }),
            (counts.items <= 200).then(|| format!("There are only {} items, so the sampled ranking has few others to draw on; go by the full one", counts.items)),
        ];
        let shares = shares.into_iter().filter(|(share, least, _)| share >= least);
        let shares = shares.map(|(share, _, meaning)| format!("{} {meaning}", percent(share)));
        others.into_iter().flatten().chain(shares).collect()
    }
}

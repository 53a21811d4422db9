//! What an audit's measurements mean for results.

use super::{Audit, percent, share};
use crate::{Dataset, Split};

fn is_placeholder(id: &&str) -> bool {
    ["null", "\\n", "na", "n/a", "#n/a", "nan", "none", "undefined", "(not set)"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(id))
}

/// Signs that the ids are not what they should be.
fn about_ids(dataset: &Dataset) -> Vec<String> {
    let (counts, mut found) = (dataset.counts(), Vec::new());
    let ids = || dataset.users().names().chain(dataset.items().names());
    if let Some(id) = ids().find(is_placeholder) {
        found.push(format!(
            "The id {id:?} may stand for a missing value, and is taken as one user or \
             item; --keep COLUMN!=VALUE drops its rows"
        ));
    }
    if let Some(id) =
        ids().find(|id| id.contains("E+") && id.replace(',', ".").parse::<f64>().is_ok())
    {
        found.push(format!(
            "Ids such as {id:?} look rounded by a spreadsheet, which merges different \
             ids; export that column again as text"
        ));
    }
    if dataset.items().names().all(|id| id.ends_with(".0")) {
        found.push(
            "Every item id ends in .0, as when pandas stores whole numbers as floats. Ids \
             are text, so 7.0 will not match a 7 elsewhere"
                .to_owned(),
        );
    }
    let mut busy = dataset.histories().filter(|(_, events)| events.len() * 10 > counts.events);
    if let (Some((user, events)), 100..) = (busy.next(), counts.users) {
        let (id, share) = (dataset.users().name(user), share(events.len(), counts.events));
        found.push(format!(
            "The user {id:.60?} has {} of the events. If that is a robot or everyone who \
             was not logged in, data.max_events drops it",
            percent(share)
        ));
    }
    found
}

impl Audit {
    /// `unread` is the share of events that come before their user's last training window.
    pub(super) fn explain(&self, dataset: &Dataset, split: Split, unread: f64) -> Vec<String> {
        let mut found = [self.about_times(dataset), about_ids(dataset)].concat();
        if let items @ ..=200 = dataset.counts().items {
            found.push(format!(
                "There are only {items} items, so the sampled ranking has few others to draw \
                 on; go by the full one"
            ));
        }
        let shares = self.shares(dataset, split, unread).into_iter();
        let notable = shares.filter(|(share, least, _)| share >= least);
        found.extend(notable.map(|(share, _, meaning)| format!("{} {meaning}", percent(share))));
        found
    }

    fn about_times(&self, dataset: &Dataset) -> Vec<String> {
        let mut found = Vec::new();
        if dataset.origin().lacks_times {
            found.push(
                "The log has no times, so file order is taken for time order, and only the \
                 models that read no time can be trained"
                    .to_owned(),
            );
        }
        if dataset.origin().runs_backwards && self.tied_times > 0.0 {
            found.push(
                "The file runs from the latest event to the earliest, so events with equal \
                 times are probably taken backwards; --newest-first turns them round"
                    .to_owned(),
            );
        }
        match self.implausible_times {
            0 => {}
            all if all == dataset.counts().events => found.push(
                "No time is a plausible date. That does no harm if they count from a start of \
                 their own; otherwise check --time-col and --time-format"
                    .to_owned(),
            ),
            some => found.push(format!(
                "{some} events are from before 1990 or in the future. They are misplaced in \
                 their histories and stretch the time scales; data.from and data.until drop \
                 them"
            )),
        }
        found
    }

    /// Each share, the least that is worth a mention, and what it is a share of.
    fn shares(&self, dataset: &Dataset, split: Split, unread: f64) -> [(f64, f64, &str); 8] {
        let counts = dataset.counts();
        let dropped = 1.0 - share(counts.events, dataset.unfiltered().events);
        let without_target = match split {
            Split::LeaveOneOut => "of users have under 3 events, so they are not evaluated",
            _ => "of users have no event in the test period, so they are not evaluated",
        };
        [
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
                "of events are exact duplicates, which are easy to predict and raise the \
                 figures if seen items are included; if they are a fault of the export, --set \
                 data.drop_duplicates=true",
            ),
            (
                self.repeated_test_targets,
                0.01,
                "of test targets are items that their user has had before; where seen items \
                 are excluded these are misses, so they are also reported apart",
            ),
            (
                self.rare_items,
                0.25,
                "of items have under 5 events, so little can be learnt about them; --set \
                 data.min_item_events=5 drops them",
            ),
            (
                if counts.items >= 100 { self.top_items_share } else { 0.0 },
                0.25,
                "of events are of the top 1% of items, so compare any model with --model pop",
            ),
            (
                unread,
                0.25,
                "of events come before their user's last training window, and are not trained \
                 on; a larger model.max_len reads more",
            ),
        ]
    }
}

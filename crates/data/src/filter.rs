//! Which rows of a log are kept.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Counts, Log, Timestamp};

/// Drops rows, in the order of these fields. The default keeps everything.
///
/// A repeated (user, item) pair counts each time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Drops events before this Unix second.
    #[serde(deserialize_with = "crate::second_or_date")]
    pub from: Option<i64>,
    /// Drops events from this Unix second on.
    #[serde(deserialize_with = "crate::second_or_date")]
    pub until: Option<i64>,
    /// Drops a row whose user, item and time are those of an earlier row.
    pub drop_duplicates: bool,
    /// Drops users, and unless `min_item_events` is set also items, with fewer events.
    pub min_events: usize,
    /// Drops items with fewer events.
    pub min_item_events: Option<usize>,
    /// Drops users with more events.
    pub max_events: Option<usize>,
    /// Applies the three counts again until nothing changes (a k-core), not just once.
    pub iterate: bool,
    /// Keeps this many of the remaining users, those with the smallest ids.
    pub max_users: Option<usize>,
}

/// A log in which no event passes the filter.
#[derive(Clone, Debug, thiserror::Error)]
#[error("no events are left: the log has {unfiltered}, and the filter is: {filter}")]
pub struct EmptyDataset {
    /// The counts before the filter.
    pub unfiltered: Counts,
    /// The filter.
    pub filter: Box<Filter>,
}

impl Filter {
    fn min_item_events(&self) -> usize {
        self.min_item_events.unwrap_or(self.min_events)
    }

    pub(crate) fn apply(&self, log: &mut Log) {
        let period = self.from.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX);
        log.rows.retain(|row| period.contains(&row.time.micros().div_euclid(Timestamp::SECOND)));

        if self.drop_duplicates {
            let mut seen = foldhash::HashSet::default();
            log.rows.retain_in_order(|row| seen.insert((row.user, row.item, row.time.micros())));
        }

        let lengths = self.min_events..=self.max_events.unwrap_or(usize::MAX);
        let counts_anything =
            self.min_events.max(self.min_item_events()) > 1 || self.max_events.is_some();
        while counts_anything && let before @ 1.. = log.rows.len() {
            let (users, items) = log.events_per_user_and_item();
            log.rows.retain(|row| {
                lengths.contains(&users[row.user as usize])
                    && items[row.item as usize] >= self.min_item_events()
            });
            if !self.iterate || log.rows.len() == before {
                break;
            }
        }

        if let Some(max_users) = self.max_users {
            let (events, _) = log.events_per_user_and_item();
            let mut kept = vec![false; events.len()];
            log.users.sorted(&events).iter().take(max_users).for_each(|&user| kept[user] = true);
            log.rows.retain(|row| kept[row.user as usize]);
        }
    }
}

/// The rules in force, by their settings' names.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = [
            self.from.map(|time| format!("from={time}")),
            self.until.map(|time| format!("until={time}")),
            self.drop_duplicates.then(|| "drop_duplicates=true".to_owned()),
            (self.min_events > 1).then(|| format!("min_events={}", self.min_events)),
            self.min_item_events.map(|count| format!("min_item_events={count}")),
            self.max_events.map(|count| format!("max_events={count}")),
            self.iterate.then(|| "iterate=true".to_owned()),
            self.max_users.map(|count| format!("max_users={count}")),
        ];
        let rules: Vec<_> = rules.into_iter().flatten().collect();
        f.write_str(&if rules.is_empty() { "none".to_owned() } else { rules.join(", ") })
    }
}

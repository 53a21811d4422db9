//! Every user's history, filtered and in time order.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{Event, Filter, ItemId, Timestamp, UserId, Vocabulary};

/// The size of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Rows.
    pub events: usize,
    /// Distinct users.
    pub users: usize,
    /// Distinct items.
    pub items: usize,
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} events, {} users, {} items", self.events, self.users, self.items)
    }
}

/// Histories in time order; tied events are in the order of the log. Made by [`crate::Log`].
#[derive(Clone, Debug)]
pub struct Dataset {
    users: Vocabulary<UserId>,
    items: Vocabulary<ItemId>,
    events: Vec<Event>,
    /// Where each user's events start, and where the last one's end.
    bounds: Vec<usize>,
    filter: Filter,
    unfiltered: Counts,
}

impl Dataset {
    /// Sorts (user index, event) pairs by user and time. Both sorts are stable.
    pub(crate) fn group(
        users: Vocabulary<UserId>,
        items: Vocabulary<ItemId>,
        rows: impl Iterator<Item = (usize, Event)> + Clone,
        filter: Filter,
        unfiltered: Counts,
    ) -> Self {
        let mut bounds = vec![0; users.len() + 1];
        rows.clone().for_each(|(user, _)| bounds[user + 1] += 1);
        for user in 0..users.len() {
            bounds[user + 1] += bounds[user];
        }
        let blank = Event { item: ItemId(0), time: Timestamp::from_micros(0) };
        let (mut events, mut next) = (vec![blank; bounds[users.len()]], bounds.clone());
        for (user, event) in rows {
            events[next[user]] = event;
            next[user] += 1;
        }
        for pair in bounds.windows(2) {
            events[pair[0]..pair[1]].sort_by_key(|event| event.time);
        }
        Self { users, items, events, bounds, filter, unfiltered }
    }

    /// The users' ids.
    pub fn users(&self) -> &Vocabulary<UserId> {
        &self.users
    }

    /// The catalogue.
    pub fn items(&self) -> &Vocabulary<ItemId> {
        &self.items
    }

    /// The counts after the filter.
    pub fn counts(&self) -> Counts {
        Counts { events: self.events.len(), users: self.users.len(), items: self.items.len() }
    }

    /// The filter that made it.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// The counts before the filter.
    pub fn unfiltered(&self) -> Counts {
        self.unfiltered
    }

    /// One user's events, oldest first.
    pub fn history(&self, user: UserId) -> &[Event] {
        &self.events[self.bounds[user.index()]..self.bounds[user.index() + 1]]
    }

    /// Every user's events.
    pub fn histories(&self) -> impl ExactSizeIterator<Item = (UserId, &[Event])> {
        (0..self.users.len() as u32).map(|user| (UserId(user), self.history(UserId(user))))
    }

    /// A hash of every id, time and order. It does not depend on how the file was stored.
    pub fn fingerprint(&self) -> String {
        let mut hash = Xxh3::new();
        for name in self.users.names().chain(self.items.names()) {
            hash.update(&(name.len() as u64).to_le_bytes());
            hash.update(name.as_bytes());
        }
        self.bounds.iter().for_each(|&bound| hash.update(&(bound as u64).to_le_bytes()));
        for event in &self.events {
            hash.update(&event.item.0.to_le_bytes());
            hash.update(&event.time.micros().to_le_bytes());
        }
        format!("{:016x}", hash.digest())
    }

    /// The same users with the ids of another catalogue, for a model that was trained on it.
    ///
    /// Events of items outside `catalogue` are dropped. A user whose last event is one of them
    /// loses every event, so that an earlier one cannot pass for the test target; their number is
    /// returned.
    pub fn restricted_to(&self, catalogue: &Vocabulary<ItemId>) -> (Self, usize) {
        let known: Vec<_> = self.items.names().map(|name| catalogue.get(name)).collect();
        let renamed = |event: &Event| Some(Event { item: known[event.item.index()]?, ..*event });
        let ends_known =
            |user: &u32| self.history(UserId(*user)).last().and_then(renamed).is_some();
        let kept = (0..self.users.len() as u32).filter(ends_known);
        let emptied = self.users.len() - kept.clone().count();
        let rows = kept.flat_map(|user| {
            let events = self.history(UserId(user)).iter().filter_map(renamed);
            events.map(move |event| (user as usize, event))
        });
        (
            Self::group(
                self.users.clone(),
                catalogue.clone(),
                rows,
                self.filter.clone(),
                self.unfiltered,
            ),
            emptied,
        )
    }
}

//! Every user's history, filtered and in time order.

use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{Categories, Event, Filter, ItemId, Origin, Timestamp, UserId, Vocabulary};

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
/// Clones share their events.
#[derive(Clone, Debug)]
pub struct Dataset {
    users: Vocabulary<UserId>,
    items: Vocabulary<ItemId>,
    events: Arc<Vec<Event>>,
    /// Where each user's events start, and where the last one's end.
    bounds: Vec<usize>,
    filter: Filter,
    unfiltered: Counts,
    origin: Origin,
    categories: Option<Categories>,
}

impl Dataset {
    /// Sorts (user index, event) pairs by user and time. Both sorts are stable.
    pub(crate) fn group(
        users: Vocabulary<UserId>,
        items: Vocabulary<ItemId>,
        rows: impl Iterator<Item = (usize, Event)> + Clone,
        filter: Filter,
        unfiltered: Counts,
        origin: Origin,
    ) -> Self {
        let mut bounds = vec![0; users.len() + 1];
        rows.clone().for_each(|(user, _)| bounds[user + 1] += 1);
        for user in 0..users.len() {
            bounds[user + 1] += bounds[user];
        }
        let blank = Event { item: ItemId(0), time: Timestamp::from_micros(0) };
        let (mut events, mut next) = (vec![blank; bounds[users.len()]], bounds.clone());
        rows.for_each(|(user, event)| {
            events[next[user]] = event;
            next[user] += 1;
        });
        let mut rest = &mut events[..];
        let histories: Vec<_> =
            bounds.windows(2).flat_map(|pair| rest.split_off_mut(..pair[1] - pair[0])).collect();
        histories.into_par_iter().for_each(|history| history.sort_by_key(|event| event.time));
        let events = Arc::new(events);
        Self { users, items, events, bounds, filter, unfiltered, origin, categories: None }
    }

    /// Gives its items categories, for a model that reads them. They are not in its fingerprint.
    pub fn with_categories(self, categories: Categories) -> Self {
        Self { categories: Some(categories), ..self }
    }

    /// Its items' categories, if it was given any.
    pub fn categories(&self) -> Option<&Categories> {
        self.categories.as_ref()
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

    /// Where its rows came from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// One user's events, oldest first.
    pub fn history(&self, user: UserId) -> &[Event] {
        &self.events[self.bounds[user.index()]..self.bounds[user.index() + 1]]
    }

    /// Every user's events.
    pub fn histories(&self) -> impl ExactSizeIterator<Item = (UserId, &[Event])> + Clone {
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
        for event in self.events.iter() {
            hash.update(&event.item.0.to_le_bytes());
            hash.update(&event.time.micros().to_le_bytes());
        }
        format!("{:016x}", hash.digest())
    }

    /// The share of events whose user has had their item before.
    pub fn repeat_share(&self) -> f64 {
        let mut latest_user = vec![None; self.items.len()];
        let events = self
            .histories()
            .flat_map(|(user, events)| events.iter().map(move |event| (user, event)));
        let repeats = events
            .filter(|(user, event)| latest_user[event.item.index()].replace(*user) == Some(*user));
        repeats.count() as f64 / self.events.len() as f64
    }

    /// The same events, each but a user's first at `gap(user, place)` after the one before.
    pub(crate) fn with_gaps(&self, mut gap: impl FnMut(UserId, usize) -> i64) -> Self {
        let mut changed = self.events.to_vec();
        for (&[start, end], user) in self.bounds.array_windows().zip((0..).map(UserId)) {
            let events = &mut changed[start..end];
            for place in 1..events.len() {
                let time = events[place - 1].time.micros().saturating_add(gap(user, place));
                events[place].time = Timestamp::from_micros(time);
            }
        }
        Self { events: Arc::new(changed), ..self.clone() }
    }

    /// The same users with the ids of another catalogue, without the events of other items.
    /// `renamed` has each item's id there.
    pub(crate) fn translated(
        &self,
        catalogue: Vocabulary<ItemId>,
        renamed: &[Option<ItemId>],
    ) -> Self {
        let rows = self.histories().flat_map(|(user, events)| {
            events.iter().filter_map(move |event| {
                Some((user.index(), Event { item: renamed[event.item.index()]?, ..*event }))
            })
        });
        let Self { users, filter, unfiltered, origin, .. } = self;
        Self::group(users.clone(), catalogue, rows, filter.clone(), *unfiltered, origin.clone())
    }
}

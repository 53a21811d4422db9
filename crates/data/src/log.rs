//! Rows as they were read.

use std::hash::BuildHasher;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::ids::id_order;
use crate::{Counts, Dataset, EmptyDataset, Event, Filter, ItemId, Origin, Timestamp, Vocabulary};

/// Rows of (user, item, time) in any order. Rows with equal times keep the order they came in.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub(crate) users: Interner,
    pub(crate) items: Interner,
    pub(crate) rows: Vec<Row>,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub user: u32,
    pub item: u32,
    pub time: Timestamp,
}

impl Log {
    /// Adds a row. Ids are compared as they are: `007` and `7` differ.
    pub fn push(&mut self, user: &str, item: &str, time: Timestamp) {
        self.rows.push(Row { user: self.users.number(user), item: self.items.number(item), time });
    }

    /// A log of (user, item) rows that have an order but no times. Only the models that read no
    /// time can be trained on it.
    pub fn without_times(
        rows: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let rows = rows.into_iter().map(|(user, item)| (user, item, Timestamp::from_micros(0)));
        Self { origin: Origin { lacks_times: true, ..Origin::default() }, ..rows.collect() }
    }

    /// Where the rows came from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The counts before any filter.
    pub fn counts(&self) -> Counts {
        Counts { events: self.rows.len(), users: self.users.len(), items: self.items.len() }
    }

    /// Applies the filter and puts each user's events in time order.
    pub fn into_dataset(mut self, filter: &Filter) -> Result<Dataset, EmptyDataset> {
        let unfiltered = self.counts();
        filter.apply(&mut self);
        if self.rows.is_empty() {
            return Err(EmptyDataset { unfiltered, filter: Box::new(filter.clone()) });
        }
        let (per_user, per_item) = self.events_per_user_and_item();
        let (users, user_ids) = self.users.renumber(&per_user);
        let (items, item_ids) = self.items.renumber(&per_item);
        let events = self.rows.iter().map(|row| {
            let event = Event { item: ItemId(item_ids[row.item as usize]), time: row.time };
            (user_ids[row.user as usize] as usize, event)
        });
        Ok(Dataset::group(users, items, events, filter.clone(), unfiltered, self.origin))
    }

    pub(crate) fn events_per_user_and_item(&self) -> (Vec<usize>, Vec<usize>) {
        let (mut users, mut items) = (vec![0; self.users.len()], vec![0; self.items.len()]);
        for row in &self.rows {
            users[row.user as usize] += 1;
            items[row.item as usize] += 1;
        }
        (users, items)
    }
}

impl<User: AsRef<str>, Item: AsRef<str>> FromIterator<(User, Item, Timestamp)> for Log {
    fn from_iter<I: IntoIterator<Item = (User, Item, Timestamp)>>(rows: I) -> Self {
        let mut log = Self::default();
        rows.into_iter()
            .for_each(|(user, item, time)| log.push(user.as_ref(), item.as_ref(), time));
        log
    }
}

/// Numbers strings in the order that they first appear.
///
/// A string is known by its 128-bit hash alone, so a lookup misses the cache once and not three
/// times. Among a billion ids, two share a hash with a chance of 1e-21.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interner {
    numbers: foldhash::HashMap<[u64; 2], u32>,
    names: Vec<Box<str>>,
}

impl Interner {
    /// The seed is random, so that no file can be made to have two ids with one hash.
    fn key(&self, name: &str) -> [u64; 2] {
        let hash = xxh3_128_with_seed(name.as_bytes(), self.numbers.hasher().hash_one(0));
        [hash as u64, (hash >> 64) as u64]
    }

    fn number_by(&mut self, key: [u64; 2], name: &str) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.names.push(name.into());
            self.names.len() as u32 - 1
        })
    }

    fn number(&mut self, name: &str) -> u32 {
        self.number_by(self.key(name), name)
    }

    /// The same for many. With the hashing out of the way, their lookups wait for memory together.
    #[cfg(feature = "files")]
    pub fn number_all<'a>(&mut self, names: impl Iterator<Item = &'a str> + Clone) -> Vec<u32> {
        let keys: Vec<_> = names.clone().map(|name| self.key(name)).collect();
        let known: Vec<_> = keys.iter().map(|key| self.numbers.get(key).copied()).collect();
        let all = known.into_iter().zip(keys).zip(names);
        all.map(|((known, key), name)| known.unwrap_or_else(|| self.number_by(key, name))).collect()
    }

    fn len(&self) -> usize {
        self.names.len()
    }

    /// The numbers of the ids that have events, in the order of their strings.
    pub fn sorted(&self, events: &[usize]) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..self.len()).filter(|&n| events[n] > 0).collect();
        numbers.par_sort_unstable_by(|&a, &b| id_order(&self.names[a], &self.names[b]));
        numbers
    }

    /// The vocabulary of the ids that have events, and each old number's place in it.
    fn renumber<Id>(&self, events: &[usize]) -> (Vocabulary<Id>, Vec<u32>) {
        let sorted = self.sorted(events);
        let mut places = vec![u32::MAX; self.len()];
        for (place, &number) in sorted.iter().enumerate() {
            places[number] = place as u32;
        }
        (Vocabulary::from_sorted(sorted.iter().map(|&n| self.names[n].clone()).collect()), places)
    }
}

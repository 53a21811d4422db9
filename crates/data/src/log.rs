//! Rows as they were read.

use indexmap::IndexSet;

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
#[derive(Clone, Debug, Default)]
pub(crate) struct Interner {
    names: IndexSet<Box<str>, foldhash::fast::RandomState>,
    /// Files are often grouped by user or by item, and then this saves the hashing.
    latest: usize,
}

impl Interner {
    pub fn number(&mut self, name: &str) -> u32 {
        if self.names.get_index(self.latest).is_none_or(|latest| **latest != *name) {
            self.latest = match self.names.get_index_of(name) {
                Some(known) => known,
                None => self.names.insert_full(name.into()).0,
            };
        }
        self.latest as u32
    }

    fn len(&self) -> usize {
        self.names.len()
    }

    /// The numbers of the ids that have events, in the order of their strings.
    pub fn sorted(&self, events: &[usize]) -> Vec<usize> {
        let mut numbers: Vec<usize> = (0..self.len()).filter(|&n| events[n] > 0).collect();
        numbers.sort_unstable_by(|&a, &b| id_order(&self.names[a], &self.names[b]));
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

//! Rows as they were read.

mod interner;
mod rows;

use self::interner::Interner;
use self::rows::{Row, Rows};
use crate::{Categories, Counts, Dataset, EmptyDataset, Event, Filter, ItemId, Origin, Timestamp};

/// Rows of (user, item, time) in any order. Rows with equal times keep the order they came in.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub(crate) users: Interner,
    pub(crate) items: Interner,
    pub(crate) rows: Rows,
    pub(crate) origin: Origin,
    pub(crate) categories: Option<Categories>,
}

/// Some rows that were parsed apart from the log, and whose ids have no numbers yet.
#[cfg(feature = "files")]
#[derive(Default)]
pub(crate) struct Parsed {
    users: interner::Strings,
    items: interner::Strings,
    pub times: Vec<Timestamp>,
}

#[cfg(feature = "files")]
impl Parsed {
    pub fn push(&mut self, user: &str, item: &str, time: Timestamp) {
        self.users.push(user);
        self.items.push(item);
        self.times.push(time);
    }

    pub fn append_to(self, log: &mut Log) {
        let (users, items) =
            rayon::join(|| log.users.number_all(&self.users), || log.items.number_all(&self.items));
        for ((user, item), time) in users.into_iter().zip(items).zip(self.times) {
            log.rows.push(Row { user, item, time });
        }
    }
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
        self.users.close();
        self.items.close();
        filter.apply(&mut self);
        if self.rows.len() == 0 {
            return Err(EmptyDataset { unfiltered, filter: Box::new(filter.clone()) });
        }
        let (per_user, per_item) = self.events_per_user_and_item();
        let (users, user_ids) = self.users.renumber(&per_user);
        let (items, item_ids) = self.items.renumber(&per_item);
        let events = self.rows.iter().map(|row| {
            let event = Event { item: ItemId(item_ids[row.item as usize]), time: row.time };
            (user_ids[row.user as usize] as usize, event)
        });
        let dataset = Dataset::group(users, items, events, filter.clone(), unfiltered, self.origin);
        Ok(self.categories.into_iter().fold(dataset, Dataset::with_categories))
    }

    pub(crate) fn events_per_user_and_item(&self) -> (Vec<usize>, Vec<usize>) {
        let (mut users, mut items) = (vec![0; self.users.len()], vec![0; self.items.len()]);
        rayon::join(
            || self.rows.iter().for_each(|row| users[row.user as usize] += 1),
            || self.rows.iter().for_each(|row| items[row.item as usize] += 1),
        );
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

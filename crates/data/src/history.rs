//! What one user did.

use crate::{ItemId, Timestamp, UserId};

/// An item at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// What was rated, viewed or bought.
    pub item: ItemId,
    /// When.
    pub time: Timestamp,
}

/// Events in time order, as a model's input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History<'a> {
    /// Invented events that come before the real ones (SeTsRec), oldest first.
    pub pseudo: Vec<Event>,
    /// The real events, oldest first.
    pub events: &'a [Event],
    /// When the next item is asked for. With none, that is the time of the last event.
    pub request_time: Option<Timestamp>,
    /// Whose it is, among the users of a model that has a vector for each. With none, it has none.
    pub user: Option<UserId>,
}

impl<'a> History<'a> {
    /// A history of real events alone.
    pub fn new(events: &'a [Event]) -> Self {
        Self { pseudo: Vec::new(), events, request_time: None, user: None }
    }

    /// The same for a known user.
    pub fn of_user(user: UserId, events: &'a [Event]) -> Self {
        Self { user: Some(user), ..Self::new(events) }
    }

    /// The number of events, pseudo ones included.
    pub fn len(&self) -> usize {
        self.pseudo.len() + self.events.len()
    }

    /// Whether there are no events.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The pseudo events, then the real ones.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.pseudo.iter().chain(self.events)
    }

    /// The items that the user really had.
    pub fn seen(&self) -> ItemSet {
        self.events.iter().map(|event| event.item).collect()
    }
}

/// Distinct items, in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ItemSet(Box<[ItemId]>);

impl ItemSet {
    /// The items, ascending.
    pub fn as_slice(&self) -> &[ItemId] {
        &self.0
    }

    /// Whether `item` is in the set.
    pub fn contains(&self, item: ItemId) -> bool {
        self.0.binary_search(&item).is_ok()
    }

    /// The item that has `n` smaller items outside the set, and is outside it too.
    pub(crate) fn nth_outside(&self, n: usize) -> ItemId {
        // A search without branches, since none could be predicted.
        let is_below = |place: usize| self.0[place].index() - place <= n;
        let (mut below, mut left) = (0, self.0.len());
        while left > 1 {
            let half = left / 2;
            below = std::hint::select_unpredictable(is_below(below + half), below + half, below);
            left -= half;
        }
        ItemId((n + below + usize::from(left == 1 && is_below(below))) as u32)
    }
}

impl FromIterator<ItemId> for ItemSet {
    fn from_iter<I: IntoIterator<Item = ItemId>>(items: I) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        items.sort_unstable();
        items.dedup();
        Self(items.into())
    }
}

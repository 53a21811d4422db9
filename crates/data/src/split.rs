//! Training, validation and test parts of a dataset.

use crate::{Dataset, History, ItemId, UserId};

/// Which held-out event is the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The last event but one.
    Validation,
    /// The last event. Its history includes the validation event.
    Test,
}

/// A history and the item that came next.
#[derive(Clone, Debug)]
pub struct Case<'a> {
    /// Whose history it is.
    pub user: UserId,
    /// Every event before the target.
    pub history: History<'a>,
    /// The held-out item.
    pub target: ItemId,
}

/// Holds out each user's last event for the test, and the one before it for validation.
#[derive(Clone, Copy, Debug)]
pub struct LeaveOneOut<'a> {
    dataset: &'a Dataset,
}

impl<'a> LeaveOneOut<'a> {
    /// A user with fewer events has none held out, and is not evaluated.
    pub const MIN_EVENTS: usize = 3;

    /// Splits a dataset, without copying it.
    pub fn new(dataset: &'a Dataset) -> Self {
        Self { dataset }
    }

    /// Every user's events before the held-out ones.
    pub fn training(&self) -> Vec<History<'a>> {
        let histories = self.dataset.histories().map(|(_, events)| {
            let held_out = if events.len() >= Self::MIN_EVENTS { 2 } else { 0 };
            History::new(&events[..events.len() - held_out])
        });
        histories.collect()
    }

    /// One case for each user with enough events.
    pub fn cases(&self, stage: Stage) -> Vec<Case<'a>> {
        let from_end = if stage == Stage::Test { 1 } else { 2 };
        let long_enough = self.dataset.histories().filter(|(_, e)| e.len() >= Self::MIN_EVENTS);
        let cases = long_enough.map(|(user, events)| {
            let (before, after) = events.split_at(events.len() - from_end);
            Case { user, history: History::new(before), target: after[0].item }
        });
        cases.collect()
    }
}

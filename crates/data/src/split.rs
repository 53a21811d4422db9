//! Training, validation and test parts of a dataset.

use std::fmt;

use crate::{Dataset, Event, History, ItemId, Timestamp, UserId};

/// Which held-out event is the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The one that chooses the epoch.
    Validation,
    /// A later one. Its history includes the validation events.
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

/// Which events are held out. A user has at most one target in each stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Each user's last event is for the test, and the one before it for validation.
    LeaveOneOut,
    /// Training ends at one moment for everyone. A target is the user's last event in its period,
    /// and an event on a boundary is in the later period.
    ByTime {
        /// The start of the validation period.
        validation_from: Timestamp,
        /// Its end, and the start of the test period.
        test_from: Timestamp,
    },
    /// Every event is trained on.
    Nothing,
}

/// A dataset whose times leave a period of a split empty.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the split by time leaves no {period} event: the times run from {first} to \
         {last}, and the split is {split}"
)]
pub struct EmptyPeriod {
    period: &'static str,
    first: Timestamp,
    last: Timestamp,
    split: Split,
}

impl Split {
    /// Under leave-one-out, a user with fewer events has none held out.
    pub const MIN_EVENTS: usize = 3;

    /// A split by time. Unless they are given, the test period has the last tenth of the events,
    /// and the validation period a ninth of the others. Equal times stay together.
    pub fn by_time(
        dataset: &Dataset,
        validation_from: Option<Timestamp>,
        test_from: Option<Timestamp>,
    ) -> Result<Self, EmptyPeriod> {
        let events = dataset.histories().flat_map(|(_, events)| events);
        let mut times: Vec<_> = events.map(|event| event.time).collect();
        times.sort_unstable();
        let before = |time| times.partition_point(|&other| other < time);
        let test_from = test_from.unwrap_or(match validation_from {
            Some(time) => times[before(time).midpoint(times.len()).min(times.len() - 1)],
            None => times[times.len() * 9 / 10],
        });
        let validation_from = validation_from.unwrap_or(times[before(test_from) * 8 / 9]);
        let split = Self::ByTime { validation_from, test_from };

        let bounds = [0, before(validation_from), before(test_from), times.len()];
        let mut periods = ["training", "validation", "test"].into_iter().zip(bounds.windows(2));
        match periods.find(|(_, bounds)| bounds[0] >= bounds[1]) {
            Some((period, _)) => {
                Err(EmptyPeriod { period, first: times[0], last: times[times.len() - 1], split })
            }
            None => Ok(split),
        }
    }

    /// How many of a user's events are for training, and how many come before the test's.
    pub(crate) fn bounds(self, events: &[Event]) -> [usize; 2] {
        match self {
            Self::LeaveOneOut if events.len() >= Self::MIN_EVENTS => {
                [2, 1].map(|n| events.len() - n)
            }
            Self::LeaveOneOut | Self::Nothing => [events.len(); 2],
            Self::ByTime { validation_from, test_from } => [validation_from, test_from]
                .map(|start| events.partition_point(|event| event.time < start)),
        }
    }

    /// The place of a user's target among their events, if they have one.
    pub fn target(self, events: &[Event], stage: Stage) -> Option<usize> {
        let [training, before_test] = self.bounds(events);
        match stage {
            Stage::Validation => (training..before_test).last(),
            Stage::Test => (before_test..events.len()).last(),
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeaveOneOut => f.write_str("leave-one-out"),
            Self::ByTime { validation_from, test_from } => {
                write!(f, "by time, validation from {validation_from} and test from {test_from}")
            }
            Self::Nothing => f.write_str("none"),
        }
    }
}

/// [`Split::LeaveOneOut`] over a dataset's own catalogue, which needs no copy and no account.
#[derive(Clone, Copy, Debug)]
pub struct LeaveOneOut<'a> {
    dataset: &'a Dataset,
}

impl<'a> LeaveOneOut<'a> {
    /// Splits a dataset.
    pub fn new(dataset: &'a Dataset) -> Self {
        Self { dataset }
    }

    /// Every user's events before the held-out ones.
    pub fn training(&self) -> Vec<History<'a>> {
        let histories = self.dataset.histories().map(|(user, events)| {
            History::of_user(user, &events[..Split::LeaveOneOut.bounds(events)[0]])
        });
        histories.collect()
    }

    /// One case for each user with enough events.
    pub fn cases(&self, stage: Stage) -> Vec<Case<'a>> {
        let cases = self.dataset.histories().filter_map(|(user, events)| {
            let (before, after) = events.split_at(Split::LeaveOneOut.target(events, stage)?);
            Some(Case { user, history: History::of_user(user, before), target: after[0].item })
        });
        cases.collect()
    }
}

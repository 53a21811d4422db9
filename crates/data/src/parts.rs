//! A split's histories and cases, for a model with a catalogue of its own.

use std::borrow::Cow;

use serde::Serialize;

use crate::{
    Case, Dataset, Event, Gaps, History, ItemId, Split, Stage, Timestamp, UserId, Vocabulary,
};

/// Who is not among a stage's cases, and who is new. Each user who is left out counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// Under a split by time, users with no event in the stage's period.
    pub users_without_target: usize,
    /// Users with too few events of known items to have both a history and a target.
    pub users_too_short: usize,
    /// Users whose target is not in the model's catalogue.
    pub users_with_unknown_target: usize,
    /// Users whose target is so early that the model may have been trained on it.
    pub users_with_trained_target: usize,
    /// The latest such time.
    #[serde(skip)]
    pub trained_until: Option<Timestamp>,
    /// Users with a target and no training event. Those with an earlier event are evaluated.
    pub new_users: usize,
    /// Items outside the catalogue among the events of the stage's period.
    pub new_items: usize,
}

impl Coverage {
    /// The users who are left out, for each reason that has any.
    pub fn reasons(&self) -> Vec<String> {
        // In a log with no times, every time is 0.
        let until = self.trained_until.filter(|time| time.micros() != 0);
        let until = until.map_or(String::new(), |time| format!(", from {time} or before"));
        let reasons = [
            (self.users_without_target, "no event in the period"),
            (self.users_too_short, "too few events (leave-one-out takes 3 events, of known items)"),
            (self.users_with_unknown_target, "a target that the model does not know"),
            (
                self.users_with_trained_target,
                &format!("a target that the model may have been trained on{until}"),
            ),
        ];
        let reasons = reasons.into_iter().filter(|(users, _)| *users > 0);
        reasons.map(|(users, reason)| format!("{users} with {reason}")).collect()
    }
}

/// A dataset under a split, in the ids of the catalogue that a model has or will have.
#[derive(Clone, Debug)]
pub struct Parts<'a> {
    whole: &'a Dataset,
    /// Without the events of items outside the catalogue.
    known: Cow<'a, Dataset>,
    is_known: Vec<bool>,
    /// The users of the model, who need not be the dataset's.
    users: Vocabulary<UserId>,
    split: Split,
    trained_until: Option<Timestamp>,
    request_times: bool,
}

impl<'a> Parts<'a> {
    /// Under a split by time the catalogue is the training period's items, since a model cannot
    /// know of later ones. Otherwise it is the dataset's, as in the papers.
    pub fn new(dataset: &'a Dataset, split: Split) -> Self {
        if !matches!(split, Split::ByTime { .. }) {
            return Self::with_catalogue(dataset, split, dataset.items());
        }
        let mut is_listed = vec![false; dataset.items().len()];
        for (_, events) in dataset.histories() {
            let training = &events[..split.bounds(events)[0]];
            training.iter().for_each(|event| is_listed[event.item.index()] = true);
        }
        let names = dataset.items().names().zip(is_listed).filter(|(_, is_listed)| *is_listed);
        let catalogue = Vocabulary::from_sorted(names.map(|(name, _)| name.into()).collect());
        Self::with_catalogue(dataset, split, &catalogue)
    }

    /// Events of items outside `catalogue` are dropped from histories, and are no targets.
    pub fn with_catalogue(
        whole: &'a Dataset,
        split: Split,
        catalogue: &Vocabulary<ItemId>,
    ) -> Self {
        let (known, is_known) = if whole.items() == catalogue {
            (Cow::Borrowed(whole), vec![true; catalogue.len()])
        } else {
            let renamed: Vec<_> = whole.items().names().map(|name| catalogue.get(name)).collect();
            let is_known = renamed.iter().map(Option::is_some).collect();
            (Cow::Owned(whole.translated(catalogue.clone(), &renamed)), is_known)
        };
        let users = whole.users().clone();
        Self { whole, known, is_known, users, split, trained_until: None, request_times: false }
    }

    /// Numbers each history's user among `users`. Anyone else is unknown.
    pub fn with_users(self, users: Vocabulary<UserId>) -> Self {
        Self { users, ..self }
    }

    /// Gives the histories other gaps. The split still follows the real times.
    pub fn with_gaps(self, gaps: Gaps, seed: u64) -> Self {
        let changed = gaps.apply(&self.known, || self.training(), seed);
        Self { known: changed.map_or(self.known, Cow::Owned), ..self }
    }

    /// Leaves out the targets up to this time, which the model may have been trained on.
    pub fn with_trained_until(self, trained_until: Option<Timestamp>) -> Self {
        Self { trained_until, ..self }
    }

    /// Sets whether each case's history has its target's time, as its request time.
    pub fn with_request_times(self, request_times: bool) -> Self {
        Self { request_times, ..self }
    }

    /// The dataset, whatever the catalogue.
    pub fn dataset(&self) -> &'a Dataset {
        self.whole
    }

    /// The split.
    pub fn split(&self) -> Split {
        self.split
    }

    /// The catalogue.
    pub fn items(&self) -> &Vocabulary<ItemId> {
        self.known.items()
    }

    /// The users that the histories are numbered among.
    pub fn users(&self) -> &Vocabulary<UserId> {
        &self.users
    }

    fn history<'e>(&self, user: UserId, events: &'e [Event]) -> History<'e> {
        let name = self.whole.users().name(user);
        // Nearly always they are the dataset's own, and then no index is built.
        let is_same = user.index() < self.users.len() && self.users.name(user) == name;
        let user = if is_same { Some(user) } else { self.users.get(name) };
        History { user, ..History::new(events) }
    }

    /// The real time of the latest training event.
    pub fn training_ends(&self) -> Option<Timestamp> {
        let histories = self.whole.histories().map(|(_, events)| events);
        histories
            .filter_map(|events| Some(events[..self.split.bounds(events)[0]].last()?.time))
            .max()
    }

    /// The known ones among a user's first `count` events.
    fn first(&self, user: UserId, count: usize) -> &[Event] {
        let events = self.whole.history(user)[..count].iter();
        &self.known.history(user)
            [..events.filter(|event| self.is_known[event.item.index()]).count()]
    }

    /// Every user's events before the held-out ones.
    pub fn training(&self) -> Vec<History<'_>> {
        let histories = self.whole.histories();
        histories
            .map(|(user, events)| {
                self.history(user, self.first(user, self.split.bounds(events)[0]))
            })
            .collect()
    }

    /// One case for each user who can be evaluated, and an account of the others.
    pub fn cases(&self, stage: Stage) -> (Vec<Case<'_>>, Coverage) {
        let (mut cases, mut coverage) =
            (Vec::new(), Coverage { trained_until: self.trained_until, ..Coverage::default() });
        let mut is_new = vec![false; self.is_known.len()];
        for (user, events) in self.whole.histories() {
            let Some(place) = self.split.target(events, stage) else {
                match self.split {
                    Split::LeaveOneOut => coverage.users_too_short += 1,
                    _ => coverage.users_without_target += 1,
                }
                continue;
            };
            let [training, before_test] = self.split.bounds(events);
            let period = &events[if stage == Stage::Test { before_test } else { training }..=place];
            for item in period.iter().map(|event| event.item.index()) {
                is_new[item] = !self.is_known[item];
            }
            coverage.new_users += usize::from(training == 0);
            if self.trained_until.is_some_and(|until| events[place].time <= until) {
                coverage.users_with_trained_target += 1;
            } else if !self.is_known[events[place].item.index()] {
                coverage.users_with_unknown_target += 1;
            } else if let [history @ .., target] = self.first(user, place + 1)
                && !history.is_empty()
            {
                let request_time = self.request_times.then_some(target.time);
                let history = History { request_time, ..self.history(user, history) };
                cases.push(Case { user, history, target: target.item });
            } else {
                coverage.users_too_short += 1;
            }
        }
        coverage.new_items = is_new.into_iter().filter(|&is_new| is_new).count();
        (cases, coverage)
    }
}

//! Windows of several histories, end to end, and their time features.

use std::ops::Range;

use crate::{History, ItemId, Timestamp, UserId};

/// Fixes a batch's dropout masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoiseKey {
    /// Differs from step to step.
    pub key: u64,
    /// Where this batch starts, if it is a part of a larger one.
    pub first_event: u32,
}

/// A model's input: real events with no padding, and where each window ends.
///
/// Durations are worked out here, in integer microseconds, and each uses only the events of its
/// window up to its own. [`Batch::request_times`] is the one exception.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// Each event's row in the item table.
    pub items: Vec<ItemId>,
    /// Each window's row in the user table, if its user has one.
    pub users: Vec<Option<UserId>>,
    /// The dropout masks to train with. Without a key, each forward pass draws its own.
    pub noise: Option<NoiseKey>,
    catalogue_ids: Vec<ItemId>,
    times: Vec<Timestamp>,
    windows: Vec<Window>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Window {
    events: Range<usize>,
    pseudo: usize,
    /// The request time of its last event.
    asked: Timestamp,
}

impl Batch {
    /// The last `max_len` events of each history. An empty history adds no window.
    pub fn of<'a>(histories: impl IntoIterator<Item = &'a History<'a>>, max_len: usize) -> Self {
        let mut batch = Self::default();
        for history in histories {
            batch.push(history, history.len().saturating_sub(max_len)..history.len());
        }
        batch
    }

    /// Adds a window: the events of `history` at the places `range`, pseudo ones counted.
    pub fn push(&mut self, history: &History, range: Range<usize>) {
        let start = self.items.len();
        let invented = history.pseudo.len();
        let pseudo = &history.pseudo[range.start.min(invented)..range.end.min(invented)];
        let real = history.events.iter().skip(range.start.saturating_sub(invented));
        let events = pseudo.iter().chain(real.take(range.len() - pseudo.len()));
        self.items.extend(events.clone().map(|event| event.item));
        self.catalogue_ids.extend_from_slice(&self.items[start..]);
        self.times.extend(events.map(|event| event.time));
        if self.items.len() > start {
            let pseudo = history.pseudo.len().saturating_sub(range.start);
            let next = history.iter().nth(range.end).map(|event| event.time);
            let asked = next.or(history.request_time).unwrap_or(self.times[self.times.len() - 1]);
            self.windows.push(Window { events: start..self.items.len(), pseudo, asked });
            self.users.push(history.user);
        }
    }

    /// The events of each window.
    pub fn windows(&self) -> impl ExactSizeIterator<Item = Range<usize>> + '_ {
        self.windows.iter().map(|window| window.events.clone())
    }

    /// Each event's item in the whole catalogue, also where a trainer has renumbered `items`.
    pub fn catalogue_ids(&self) -> &[ItemId] {
        &self.catalogue_ids
    }

    /// Each event's time.
    pub fn times(&self) -> &[Timestamp] {
        &self.times
    }

    /// When the item after each event is asked for: at the time of the history's next event or,
    /// after its last, at its request time. Only for the protocol in which that time is known.
    pub fn request_times(&self) -> Vec<Timestamp> {
        let windows = self.windows.iter().flat_map(|Window { events, asked, .. }| {
            self.times[events.start + 1..events.end].iter().chain([asked])
        });
        windows.zip(&self.times).map(|(&asked, &time)| asked.max(time)).collect()
    }

    /// Each event's slot when its window is aligned to the right of `max_len` slots.
    ///
    /// # Panics
    /// If a window is longer than that.
    pub fn positions(&self, max_len: usize) -> Vec<u32> {
        let slots = self.windows().flat_map(|events| {
            max_len.checked_sub(events.len()).expect("a window is longer than max_len")..max_len
        });
        slots.map(|slot| slot as u32).collect()
    }

    /// The time since the window's first event.
    pub fn elapsed(&self) -> Vec<i64> {
        let windows = self.windows().map(|events| &self.times[events]);
        windows.flat_map(|times| times.iter().map(|time| time.since(times[0]))).collect()
    }

    /// The time since the event before, and 0 for a window's first.
    pub fn gaps(&self) -> Vec<i64> {
        let pairs = self.windows().flat_map(|events| {
            events.clone().map(move |event| (event, event.saturating_sub(1).max(events.start)))
        });
        pairs.map(|(event, before)| self.times[event].since(self.times[before])).collect()
    }

    /// The smallest positive gap between real events so far, or a day if there has been none.
    pub fn smallest_gaps(&self) -> Vec<i64> {
        let mut gaps = self.gaps();
        for Window { events, pseudo, .. } in &self.windows {
            let mut smallest: Option<i64> = None;
            for (place, gap) in gaps[events.clone()].iter_mut().enumerate() {
                if *gap > 0 && place > *pseudo {
                    smallest = Some(smallest.map_or(*gap, |known| known.min(*gap)));
                }
                *gap = smallest.unwrap_or(Timestamp::DAY);
            }
        }
        gaps
    }
}

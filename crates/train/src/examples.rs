//! The histories to train on, and their windows.

use std::ops::Range;

use rayon::prelude::*;
use seqrec_data::{History, ItemId, ItemSet};

use crate::TrainSettings;

/// The histories to train on. In a window of one, every event predicts the next.
#[derive(Clone, Debug)]
pub struct Examples<'a> {
    histories: Vec<History<'a>>,
    pseudo_loss: bool,
}

impl<'a> Examples<'a> {
    /// Pseudo events, if there are any, are context and carry no loss.
    pub fn new(histories: Vec<History<'a>>) -> Self {
        Self { histories, pseudo_loss: false }
    }

    /// Sets whether the predictions made at pseudo events carry a loss.
    pub fn with_pseudo_loss(self, pseudo_loss: bool) -> Self {
        Self { pseudo_loss, ..self }
    }

    /// Makes each history's first event a target too, for a model that does not read its input.
    pub(crate) fn with_first_targets(mut self) -> Self {
        for History { pseudo, events, .. } in &mut self.histories {
            *pseudo = events.iter().take(1).copied().collect();
        }
        self.with_pseudo_loss(true)
    }

    /// Those that have something to predict.
    pub(crate) fn prepared(self, max_len: usize, settings: &TrainSettings) -> Vec<Example<'a>> {
        let examples = self.histories.into_par_iter().filter_map(|history| {
            let end = history.len().checked_sub(1)?;
            let first_scored = if self.pseudo_loss { 0 } else { history.pseudo.len() };
            // One more than would cover it, so that the cuts can move.
            let is_cut = settings.all_windows && end > max_len;
            let windows = if is_cut { end.div_ceil(max_len) + usize::from(max_len > 1) } else { 1 };
            let seen = (!settings.seen_negatives).then(|| Seen::new(&history, settings));
            (first_scored < end).then_some(Example { history, first_scored, windows, seen })
        });
        examples.collect()
    }
}

pub(crate) struct Example<'a> {
    pub history: History<'a>,
    /// The first place whose prediction carries a loss.
    pub first_scored: usize,
    /// How many windows it gives in an epoch.
    pub windows: usize,
    /// The items that cannot be negatives, unless any can.
    pub seen: Option<Seen>,
}

impl Example<'_> {
    /// The places of the inputs of window `number`. The first cut is at `offset`, from 1 to
    /// `max_len`. No window is empty.
    pub fn inputs(&self, number: usize, max_len: usize, offset: usize) -> Range<usize> {
        let end = self.history.len() - 1;
        if self.windows == 1 {
            return end.saturating_sub(max_len)..end;
        }
        let cut = |number: usize| {
            (number * max_len + offset).saturating_sub(max_len).min(end + number - self.windows)
        };
        cut(number)..cut(number + 1)
    }
}

/// A history's items, pseudo ones among them.
pub(crate) struct Seen {
    pub items: ItemSet,
    /// The place of each one's first event. Only shared negatives need them.
    pub first_places: Box<[u32]>,
}

impl Seen {
    fn new(history: &History, settings: &TrainSettings) -> Self {
        let mut firsts: Vec<(ItemId, u32)> =
            history.iter().map(|event| event.item).zip(0..).collect();
        firsts.sort_unstable();
        firsts.dedup_by_key(|first| first.0);
        let places =
            firsts.iter().filter(|_| settings.loss.shares_negatives()).map(|first| first.1);
        Self { first_places: places.collect(), items: firsts.iter().map(|first| first.0).collect() }
    }
}

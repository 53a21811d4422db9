//! SeTsRec's pseudo-history for short users.

use seqrec_data::{Event, History, Timestamp, TrainingStats};
use seqrec_models::{AnyModel, Model, SeTsRecSettings};

use crate::{ScoreError, Scorer};

/// Puts events in front of short histories, with a model that predicts backwards in time.
///
/// It reads only the history that it is given, so a held-out target cannot leak into it.
#[derive(Clone, Debug)]
pub struct Augmenter<M = AnyModel> {
    reverse: Scorer<M>,
    short_below: usize,
    pseudo_items: usize,
}

impl<M: Model> Augmenter<M> {
    /// `stats` are those of the histories that `reverse` learnt from. It never offers other items.
    pub fn new(reverse: &M, stats: &TrainingStats, settings: &SeTsRecSettings) -> Self {
        let known = stats.item_counts.iter().map(|&n| if n > 0 { 0.0 } else { f32::NEG_INFINITY });
        Self {
            reverse: Scorer::new(reverse, Some(known.collect())),
            short_below: settings.short_below,
            pseudo_items: settings.pseudo_items,
        }
    }

    /// The reverse model.
    pub fn reverse_model(&self) -> &M {
        self.reverse.model()
    }

    /// Gives each short history its pseudo events: again and again, the best item that it lacks.
    pub fn augment<'a, 'events: 'a>(
        &self,
        histories: impl IntoIterator<Item = &'a mut History<'events>>,
    ) -> Result<(), ScoreError> {
        let is_short =
            |history: &&mut History| (1..self.short_below).contains(&history.events.len());
        let mut short: Vec<_> = histories.into_iter().filter(is_short).collect();
        short.iter_mut().for_each(|history| history.pseudo.clear());
        for _ in 0..self.pseudo_items {
            let reversed: Vec<Vec<Event>> =
                short.iter().map(|history| history.iter().rev().copied().collect()).collect();
            let reversed: Vec<_> = reversed.iter().map(|events| History::new(events)).collect();
            let best = self.reverse.top_k(&reversed, 1, |user| reversed[user].seen())?;
            for (history, best) in short.iter_mut().zip(best) {
                if let [best] = best[..] {
                    let time = steps_back(history.events, history.pseudo.len() + 1);
                    history.pseudo.insert(0, Event { item: best.item, time });
                }
            }
        }
        Ok(())
    }
}

/// `steps` of the user's mean gap before their first event.
fn steps_back(events: &[Event], steps: usize) -> Timestamp {
    let (first, gaps) = (events[0].time, events.len() - 1);
    let span = i128::from(events[gaps].time.since(first));
    let back = i64::try_from(steps as i128 * span / gaps.max(1) as i128).unwrap_or(i64::MAX);
    Timestamp::from_micros(first.micros().saturating_sub(back))
}

//! Serving recommendations.

use std::cmp::Reverse;

use seqrec_data::{Event, History, ItemId, Vocabulary};
use seqrec_eval::{Augmenter, EvalSettings, ScoreError, ScoredItem, Scorer};
use seqrec_models::{AnyModel, ModelSettings};

use crate::model_file::Description;
use crate::{Error, Recommendations, Request, Suggestion};

/// A trained model with its item ids and fitted constants. It needs no data, and is `Send + Sync`.
#[derive(Clone, Debug)]
pub struct Recommender {
    pub(crate) description: Description,
    pub(crate) scorer: Scorer<AnyModel>,
    pub(crate) augmenter: Option<Augmenter>,
}

impl Description {
    pub fn scorer(&self, model: &AnyModel) -> Scorer<AnyModel> {
        let prior = (self.prior_exponent != 0.0).then(|| {
            let weights = self.model.stats.popularity(self.prior_exponent);
            weights.iter().map(|weight| weight.ln() as f32).collect()
        });
        Scorer::new(model, prior)
    }
}

/// Gives short histories their pseudo events, if there is a reverse model.
pub(crate) fn augment<'a, 'events: 'a>(
    augmenter: Option<&Augmenter>,
    histories: impl IntoIterator<Item = &'a mut History<'events>>,
) -> Result<(), ScoreError> {
    augmenter.map_or(Ok(()), |augmenter| augmenter.augment(histories))
}

impl Recommender {
    pub(crate) fn new(
        description: Description,
        model: &AnyModel,
        augmenter: Option<Augmenter>,
    ) -> Self {
        Self { scorer: description.scorer(model), description, augmenter }
    }

    /// The Burn module.
    pub fn model(&self) -> &AnyModel {
        self.scorer.model()
    }

    /// The kind of model and its settings.
    pub fn settings(&self) -> &ModelSettings {
        &self.description.model.settings
    }

    /// The items that it knows.
    pub fn items(&self) -> &Vocabulary<ItemId> {
        &self.description.items
    }

    /// Its own seen-item rule and number of sampled candidates.
    pub fn eval_settings(&self) -> &EvalSettings {
        &self.description.eval
    }

    /// The config that it was trained with, as TOML.
    pub fn config(&self) -> &str {
        &self.description.config
    }

    /// The fingerprint of the dataset that it was trained on.
    pub fn fingerprint(&self) -> &str {
        &self.description.fingerprint
    }

    /// The best next items for one history.
    pub fn recommend(&self, request: &Request) -> Result<Recommendations, Error> {
        Ok(self.recommend_all(std::slice::from_ref(request))?.remove(0))
    }

    /// The same for many histories at once, which is faster. No answer depends on the others.
    pub fn recommend_all(&self, requests: &[Request]) -> Result<Vec<Recommendations>, Error> {
        let (events, mut answers): (Vec<_>, Vec<_>) =
            requests.iter().map(|request| self.resolve(request)).unzip();
        let (served, fallbacks): (Vec<usize>, _) =
            (0..requests.len()).partition(|&n| !events[n].is_empty());
        let longest = |among: &[usize]| among.iter().map(|&n| requests[n].top).max().unwrap_or(0);

        let mut histories: Vec<_> = served.iter().map(|&n| History::new(&events[n])).collect();
        augment(self.augmenter.as_ref(), &mut histories)?;
        let hidden = |place: usize| answers[served[place]].seen_items.hidden(&histories[place]);
        let lists = self.scorer.top_k(&histories, longest(&served), hidden)?;
        let popular = self.most_popular(longest(&fallbacks));

        for (&n, list) in served.iter().zip(&lists).chain(fallbacks.iter().map(|n| (n, &popular))) {
            let named = list.iter().take(requests[n].top).map(|&ScoredItem { item, score }| {
                Suggestion { item: self.items().name(item).to_owned(), score }
            });
            answers[n].items = named.collect();
        }
        Ok(answers)
    }

    /// A request's known events, and its answer but for the items.
    fn resolve(&self, request: &Request) -> (Vec<Event>, Recommendations) {
        let (mut events, mut unknown_items) = (Vec::new(), Vec::new());
        for (name, time) in &request.history {
            match self.items().get(name) {
                Some(item) => events.push(Event { item, time: *time }),
                None => unknown_items.push(name.clone()),
            }
        }
        let seen_items = request.seen_items.unwrap_or(self.eval_settings().seen_items);
        let popularity_fallback = events.is_empty();
        (
            events,
            Recommendations { items: Vec::new(), seen_items, unknown_items, popularity_fallback },
        )
    }

    fn most_popular(&self, count: usize) -> Vec<ScoredItem> {
        if count == 0 {
            return Vec::new();
        }
        let mut counts: Vec<_> = self.description.model.stats.item_counts.iter().zip(0..).collect();
        counts.sort_by_key(|&(events, _)| Reverse(events));
        let best = counts.iter().take(count);
        best.map(|&(&events, item)| ScoredItem { item: ItemId(item), score: events as f32 })
            .collect()
    }
}

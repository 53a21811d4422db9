//! Serving recommendations.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use seqrec_data::{Dataset, Event, Gaps, History, ItemId, ItemSet, Timestamp, Vocabulary};
use seqrec_eval::{Augmenter, EvalSettings, ScoreError, ScoredItem, Scorer};
use seqrec_models::{AnyModel, Architecture, ModelSettings};

use crate::model_file::Description;
use crate::{Error, ItemList, Recommendations, Request, Suggestion};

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

/// The model's input for a request that has been resolved.
pub(crate) fn history_of<'a>(events: &'a [Event], answer: &Recommendations) -> History<'a> {
    History { request_time: answer.request_time, user: answer.user, ..History::new(events) }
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

    /// A request with all of a user's events in `dataset`. It fails if the model reads times and
    /// the dataset has none, or the dataset has no such user.
    pub fn request_for(&self, dataset: &Dataset, user: &str) -> Result<Request, Error> {
        crate::evaluation::check_times(self.settings(), dataset)?;
        let id = dataset.users().get(user).ok_or_else(|| Error::UnknownUser(user.to_owned()))?;
        let events = dataset.history(id).iter();
        let events = events.map(|event| (dataset.items().name(event.item), event.time));
        Ok(Request::new(events).user(user))
    }

    /// The best next items for one history.
    pub fn recommend(&self, request: &Request) -> Result<Recommendations, Error> {
        Ok(self.recommend_all(std::slice::from_ref(request))?.remove(0))
    }

    /// The same for many histories at once, which is faster. No answer depends on the others.
    pub fn recommend_all(&self, requests: &[Request]) -> Result<Vec<Recommendations>, Error> {
        let (events, mut answers) = self.resolve_all(requests)?;
        // Lists are told apart by address, so that a shared one costs the same for any number.
        let key = |list: &Option<ItemList>| list.as_ref().map(|list| Arc::as_ptr(&list.0).addr());
        let (mut by_allowed, mut denied) = (BTreeMap::<_, Vec<usize>>::new(), BTreeMap::new());
        for (n, request) in requests.iter().enumerate() {
            by_allowed.entry(key(&request.allowed)).or_default().push(n);
            denied.entry(key(&request.denied)).or_insert_with(|| self.known(&request.denied));
        }
        let denied: Vec<&[ItemId]> = requests
            .iter()
            .map(|request| {
                denied[&key(&request.denied)].as_ref().map_or(&[][..], ItemSet::as_slice)
            })
            .collect();

        for group in by_allowed.into_values() {
            let allowed = self.known(&requests[group[0]].allowed);
            let (served, fallbacks): (Vec<usize>, _) =
                group.into_iter().partition(|&n| !events[n].is_empty());
            let mut histories: Vec<_> =
                served.iter().map(|&n| history_of(&events[n], &answers[n])).collect();
            augment(self.augmenter.as_ref(), &mut histories)?;
            let hidden = |place: usize| {
                let seen = answers[served[place]].seen_items.hidden(&histories[place]);
                seen.as_slice().iter().chain(denied[served[place]]).copied().collect()
            };
            let restricted = allowed.as_ref().map(|allowed| self.scorer.restricted_to(allowed));
            let longest = served.iter().map(|&n| requests[n].top).max().unwrap_or(0);
            let scorer = restricted.as_ref().unwrap_or(&self.scorer);
            for (&n, list) in served.iter().zip(scorer.top_k(&histories, longest, hidden)?) {
                answers[n].items = self.named(list, requests[n].top);
            }

            let needed = fallbacks.iter().map(|&n| requests[n].top.saturating_add(denied[n].len()));
            let popular =
                needed.max().map_or(Vec::new(), |count| self.most_popular(count, &allowed));
            for n in fallbacks {
                let shown =
                    popular.iter().filter(|each| denied[n].binary_search(&each.item).is_err());
                answers[n].items = self.named(shown.copied(), requests[n].top);
            }
        }
        Ok(answers)
    }

    fn known(&self, list: &Option<ItemList>) -> Option<ItemSet> {
        list.as_ref().map(|list| list.0.iter().filter_map(|id| self.items().get(id)).collect())
    }

    pub(crate) fn named(
        &self,
        items: impl IntoIterator<Item = ScoredItem>,
        count: usize,
    ) -> Vec<Suggestion> {
        let named = items.into_iter().take(count).map(|ScoredItem { item, score }| Suggestion {
            item: self.items().name(item).to_owned(),
            score,
        });
        named.collect()
    }

    /// Each request's known events, and its answer but for the items.
    pub(crate) fn resolve_all(
        &self,
        requests: &[Request],
    ) -> Result<(Vec<Vec<Event>>, Vec<Recommendations>), Error> {
        let now = self.settings().reads_request_time().then(|| SystemTime::now().into());
        requests.iter().map(|request| self.resolve(request, now)).collect()
    }

    fn resolve(
        &self,
        request: &Request,
        now: Option<Timestamp>,
    ) -> Result<(Vec<Event>, Recommendations), Error> {
        if let (Some(at), Some(&(_, last))) = (now.and(request.at), request.history.last())
            && at < last
        {
            return Err(Error::EarlyRequest { at, last });
        }
        let (mut events, mut unknown_items) = (Vec::new(), Vec::new());
        for (name, time) in &request.history {
            match self.items().get(name) {
                Some(item) => events.push(Event { item, time: *time }),
                None => unknown_items.push(name.clone()),
            }
        }
        let mut request_time = now.map(|now| request.at.unwrap_or(now));
        if let (Gaps::None, Some(&Event { time, .. })) = (self.description.gaps, events.last()) {
            events.iter_mut().for_each(|event| event.time = time);
            request_time = request_time.and(Some(time));
        }
        let users = self.description.users.as_ref();
        let user = users.zip(request.user.as_ref()).and_then(|(users, name)| users.get(name));
        let answer = Recommendations {
            items: Vec::new(),
            seen_items: request.seen_items.unwrap_or(self.eval_settings().seen_items),
            unknown_items,
            popularity_fallback: events.is_empty(),
            unknown_user: users.is_some() && user.is_none(),
            user,
            request_time,
        };
        Ok((events, answer))
    }

    fn most_popular(&self, count: usize, allowed: &Option<ItemSet>) -> Vec<ScoredItem> {
        let counts = self.description.model.stats.item_counts.iter().zip((0..).map(ItemId));
        let mut counts: Vec<_> = counts
            .filter(|&(_, item)| allowed.as_ref().is_none_or(|set| set.contains(item)))
            .collect();
        let order = |&(&events, item): &(_, ItemId)| (Reverse(events), item);
        if count < counts.len() {
            counts.select_nth_unstable_by_key(count, order);
            counts.truncate(count);
        }
        counts.sort_unstable_by_key(order);
        counts.iter().map(|&(&events, item)| ScoredItem { item, score: events as f32 }).collect()
    }
}

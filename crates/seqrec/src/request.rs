//! What a recommender is asked, and what it answers.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use seqrec_data::UserId;

use crate::{SeenItems, Timestamp};

/// Item ids to allow or deny. Clones share the list, and a batch of requests looks it up once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemList(pub(crate) Arc<[String]>);

impl<S: Into<String>> FromIterator<S> for ItemList {
    fn from_iter<I: IntoIterator<Item = S>>(ids: I) -> Self {
        Self(ids.into_iter().map(Into::into).collect())
    }
}

/// One user's history, and how many items to recommend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub(crate) history: Vec<(String, Timestamp)>,
    pub(crate) user: Option<String>,
    pub(crate) at: Option<Timestamp>,
    pub(crate) top: usize,
    pub(crate) seen_items: Option<SeenItems>,
    pub(crate) allowed: Option<ItemList>,
    pub(crate) denied: Option<ItemList>,
}

impl Request {
    /// Asks for 10 items after these (item, time) events. They may be in any order; equal times
    /// keep the order given.
    pub fn new(history: impl IntoIterator<Item = (impl Into<String>, Timestamp)>) -> Self {
        let mut history: Vec<_> =
            history.into_iter().map(|(item, time)| (item.into(), time)).collect();
        history.sort_by_key(|&(_, time)| time);
        Self {
            history,
            user: None,
            at: None,
            top: 10,
            seen_items: None,
            allowed: None,
            denied: None,
        }
    }

    /// The same for items that have an order but no times, oldest first. It suits the models that
    /// read no time; to the others the events are simultaneous.
    pub fn in_order(items: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(items.into_iter().map(|item| (item, Timestamp::from_micros(0))))
    }

    /// Says whose history it is. Only a model with a vector for each user reads that, and without
    /// it, or for a user who was not in training, goes by the history alone.
    pub fn user(self, id: impl Into<String>) -> Self {
        Self { user: Some(id.into()), ..self }
    }

    /// Says when the request is made; the default is now. It must not be before the history's last
    /// event. Only a model that was trained with `model.request_time` reads it.
    pub fn at(self, time: Timestamp) -> Self {
        Self { at: Some(time), ..self }
    }

    /// Asks for `count` items. Fewer come back if the lists and the seen-item rule leave fewer.
    pub fn top(self, count: usize) -> Self {
        Self { top: count, ..self }
    }

    /// Overrides the model's own rule for items that are already in the history.
    pub fn seen_items(self, rule: SeenItems) -> Self {
        Self { seen_items: Some(rule), ..self }
    }

    /// Chooses among these items only. Ids that the model does not know are ignored.
    pub fn allow(self, items: &ItemList) -> Self {
        Self { allowed: Some(items.clone()), ..self }
    }

    /// Never recommends these items, even if they are allowed.
    pub fn deny(self, items: &ItemList) -> Self {
        Self { denied: Some(items.clone()), ..self }
    }
}

/// A recommended item.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Suggestion {
    /// Its id, as it was in the training log.
    pub item: String,
    /// Higher is better. Scores are comparable only within one list.
    pub score: f32,
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recommendations {
    /// Best first.
    pub items: Vec<Suggestion>,
    /// The rule that was applied.
    pub seen_items: SeenItems,
    /// The history's items that the model does not know. They were ignored.
    pub unknown_items: Vec<String>,
    /// The history had no known item, so these are the most popular items, scored by their
    /// training counts.
    pub popularity_fallback: bool,
    /// The model has a vector for each user, and none for this one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unknown_user: bool,
    #[serde(skip)]
    pub(crate) user: Option<UserId>,
    /// The time that the model was told, if it reads that.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_date")]
    pub request_time: Option<Timestamp>,
}

fn as_date<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(serializer)
}

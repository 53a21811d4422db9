//! What kind of thing each item is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{ItemId, Vocabulary};

/// Items' categories, by their ids as in a log. Collect it from (item, category) pairs; an item may
/// have several or none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Categories(Arc<BTreeMap<String, BTreeSet<String>>>);

impl<Item: Into<String>, Category: Into<String>> FromIterator<(Item, Category)> for Categories {
    fn from_iter<I: IntoIterator<Item = (Item, Category)>>(pairs: I) -> Self {
        let mut by_item = BTreeMap::<_, BTreeSet<_>>::new();
        for (item, category) in pairs {
            by_item.entry(item.into()).or_default().insert(category.into());
        }
        Self(Arc::new(by_item))
    }
}

impl Categories {
    /// The categories of one item.
    pub fn of(&self, item: &str) -> impl Iterator<Item = &str> {
        self.0.get(item).into_iter().flatten().map(String::as_str)
    }

    /// A hash of the categories of these items.
    pub fn fingerprint(&self, items: &Vocabulary<ItemId>) -> String {
        let mut hash = Xxh3::new();
        for item in items.names() {
            hash.update(format!("{:?}", Vec::from_iter(self.of(item))).as_bytes());
        }
        format!("{:016x}", hash.digest())
    }
}

/// The categories of a catalogue's items, numbered for a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemCategories {
    /// Sorted.
    names: Arc<[String]>,
    of_items: Arc<[Vec<u32>]>,
}

impl ItemCategories {
    /// Numbers the categories that `items` have.
    pub fn new(categories: &Categories, items: &Vocabulary<ItemId>) -> Self {
        let names = BTreeSet::from_iter(items.names().flat_map(|item| categories.of(item)));
        let names: Arc<[String]> = names.into_iter().map(String::from).collect();
        let of_items = items.names().map(|item| numbers(&names, categories.of(item))).collect();
        Self { names, of_items }
    }

    /// For a catalogue that has grown from `known` to `items`. Known items keep their categories,
    /// and new ones get those of theirs that already have a number.
    pub fn grown(
        &self,
        known: &Vocabulary<ItemId>,
        items: &Vocabulary<ItemId>,
        categories: &Categories,
    ) -> Self {
        let of_items = items.names().map(|item| match known.get(item) {
            Some(id) => self.of(id).to_vec(),
            None => numbers(&self.names, categories.of(item)),
        });
        Self { names: Arc::clone(&self.names), of_items: of_items.collect() }
    }

    /// The number of distinct categories.
    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// The numbers of an item's categories.
    pub fn of(&self, item: ItemId) -> &[u32] {
        &self.of_items[item.index()]
    }

    /// Whether they are for a catalogue of this size, and whole, as they are unless a file was damaged.
    pub fn fit(&self, items: usize) -> bool {
        let is_named = |&number: &u32| (number as usize) < self.count();
        self.of_items.len() == items && self.of_items.iter().flatten().all(is_named)
    }
}

fn numbers<'a>(names: &[String], wanted: impl Iterator<Item = &'a str>) -> Vec<u32> {
    let places = wanted.filter_map(|name| names.binary_search_by_key(&name, String::as_str).ok());
    places.map(|place| place as u32).collect()
}

//! Dense ids, and the strings that they stand for.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

macro_rules! dense_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// The id as an index.
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Vocabulary<$name> {
            /// The string that `id` stands for. Panics if `id` is from a larger vocabulary.
            pub fn name(&self, id: $name) -> &str {
                &self.names[id.index()]
            }

            /// The dense id of a string, if it is known.
            pub fn get(&self, name: &str) -> Option<$name> {
                self.place(name).map($name)
            }
        }
    };
}

dense_id! {
    /// An item's row in the catalogue.
    ItemId
}
dense_id! {
    /// A user's place in a dataset.
    UserId
}

/// Shorter ids first, so that plain numbers are in numeric order.
pub(crate) fn id_order(a: &str, b: &str) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}

/// The strings behind dense ids.
///
/// They are numbered in sorted order, so the order of a file's rows changes no id.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Vocabulary<Id> {
    names: Arc<[Box<str>]>,
    /// Made for the first lookup. A search would take a sixth of a request's time.
    #[serde(skip)]
    index: Arc<OnceLock<(RandomState, HashTable<u32>)>>,
    #[serde(skip)]
    id: PhantomData<Id>,
}

impl<Id> PartialEq for Vocabulary<Id> {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
    }
}

impl<Id> Eq for Vocabulary<Id> {}

impl<Id> Vocabulary<Id> {
    pub(crate) fn from_sorted(names: Vec<Box<str>>) -> Self {
        Self { names: names.into(), index: Arc::default(), id: PhantomData }
    }

    fn place(&self, name: &str) -> Option<u32> {
        let name_at = |&place: &u32| &*self.names[place as usize];
        let (hasher, places) = self.index.get_or_init(|| {
            let (hasher, mut places) =
                (RandomState::default(), HashTable::with_capacity(self.len()));
            let hash = |place: &u32| hasher.hash_one(name_at(place));
            for place in 0..self.len() as u32 {
                places.insert_unique(hash(&place), place, hash);
            }
            (hasher, places)
        });
        places.find(hasher.hash_one(name), |place| name_at(place) == name).copied()
    }

    /// The ids of both.
    pub fn union(&self, other: &Self) -> Self {
        let mut names: Vec<_> = self.names.iter().chain(&*other.names).cloned().collect();
        names.sort_by(|a, b| id_order(a, b));
        names.dedup();
        Self::from_sorted(names)
    }

    /// Whether the strings are distinct and in order, as they are unless a file was damaged.
    pub fn is_sorted(&self) -> bool {
        self.names.is_sorted_by(|a, b| id_order(a, b).is_lt())
    }

    /// The number of ids.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether there are no ids.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The strings, in the order of their ids.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(AsRef::as_ref)
    }
}
